"""The two variables of a distributed lag: an expression's values in earlier rows, and how much earlier those are."""

from dataclasses import dataclass, replace

import numpy as np

from gamformula.formula.spacing import Step
from gamformula.formula.syntax import Name, Node
from gamformula.formula.values import Numeric
from gamformula.linalg import Array


@dataclass(frozen=True, eq=False)
class Lags(Node):
    """A matrix with the lags from `first` to `last` in every row."""

    first: int
    last: int

    @property
    def lags(self) -> Array:
        return np.arange(self.first, self.last + 1)

    @property
    def axis(self) -> Node:
        """The covariate that each entry is a value of."""
        return Name(self.source, self.start, self.end, "lag")

    def _print(self) -> str:
        return f"lags {self.first} to {self.last}"


@dataclass(frozen=True, eq=False)
class Lagged(Lags):
    """A matrix with the values of the `operand` at those lags.

    Attributes
    ----------
    groups : tuple of Node
        Factors whose combinations are separate series.
    time : Node, optional
        Without it, the rows of a series are one step apart in the table's order.
    step : Step
        The length of one lag.
    """

    operand: Node
    groups: tuple[Node, ...]
    time: Node | None
    step: Step

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand, *self.groups, *([self.time] if self.time else []))

    @property
    def axis(self) -> Node:
        return self.operand

    def column_name(self, name: str) -> str:
        """Return the name under which the `Past` of one of the operand's columns is kept."""
        return f"{name} at {self._window}"

    @property
    def _window(self) -> str:
        time = f" of {self.time.label}" if self.time else ""
        groups = f" within {':'.join(node.label for node in self.groups)}" if self.groups else ""
        return super()._print() + time + groups

    def _print(self) -> str:
        return self.column_name(self.operand.label)


def axis_of(node: Node) -> Node:
    """Return the covariate along which a variable is shown. For most, that is the variable itself."""
    return node.axis if isinstance(node, Lags) else node


@dataclass(frozen=True)
class Past(Numeric):
    """What the column `source` held in each row's earlier rows."""

    source: str = ""

    def take(self, rows: Array | slice) -> "Past":
        return replace(self, values=self.values[rows])
