"""What the structures share: independent groups of rows, and parameters that the search can vary freely."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from gamformula.errors import Unsuitable
from gamformula.fit.error_structure import ErrorStructure, Whitened
from gamformula.fit.processes import Places, Process
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, split_rows

# The correlations between neighbours from which a search may start. A wiggly trend with little correlation
# and a smooth one with much can be rival optima.
STARTING_CORRELATIONS = np.array([0.0, -0.6, 0.5, 0.8, 0.96, 0.995])
HIGHEST_CORRELATION = 1 - 1e-6  # between neighbours
AT_LIMIT = 0.05  # a free parameter this near to a bound has reached it


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows of a fit, *arranged* group by group. Errors in different groups are independent.

    Attributes
    ----------
    order : ndarray of int
        The position of each arranged row among the rows of the fit.
    firsts : ndarray of bool
        Whether each arranged row is the first of its group.
    """

    order: Array
    firsts: Array

    @classmethod
    def of(cls, codes: Array, keys: Sequence[Array] = ()) -> Self:
        """Put the smallest groups first, and sort each by some keys, or else leave it in the table's order."""
        sizes = np.bincount(codes)[codes]
        order = np.lexsort([*reversed(keys), codes, sizes])
        return cls(order, np.diff(codes[order], prepend=-1) != 0)

    @cached_property
    def edges(self) -> Array:
        """Where each group starts, and where the last ends."""
        return np.append(np.flatnonzero(self.firsts), len(self.firsts))

    @cached_property
    def sizes(self) -> Array:
        return np.diff(self.edges)

    def edges_within(self, run: slice) -> Array:
        """Return the `edges` of a run of whole groups, counted from its start."""
        first, last = np.searchsorted(self.edges, [run.start, run.stop])
        return self.edges[first : last + 1] - run.start

    def restored(self, arranged: Array) -> Array:
        """Put arranged values back in the order of the fit's rows."""
        values = np.empty_like(arranged)
        values[self.order] = arranged
        return values


class Correlation(ErrorStructure, ABC):
    """Errors that are correlated within groups.

    Attributes
    ----------
    groups : Groups
    names : tuple of str
        nlme's names for the parameters.
    free : ndarray
        θ: the parameters on a scale where every value is allowed, and a change of one is large.
    held : ndarray or None
        The parameters as the user gave them, if they are not to be estimated.
    taken_as_known : bool
        Whether inference ignores the uncertainty in estimated parameters.
    """

    independent = False
    taken_as_known = False
    names: tuple[str, ...]

    def __init__(self, title: str, groups: Groups) -> None:
        self._title = title
        self.groups = groups
        self.free: Array = self.starts()[0]
        self.held: Array | None = None

    @abstractmethod
    def whiten(self, values: Array, run: slice) -> Whitened:
        """Whiten the columns of `values`, which belong to a run of arranged rows that is taken to start a group."""

    @abstractmethod
    def to_values(self, free: Array) -> Array:
        """Convert θ to nlme's units."""

    @abstractmethod
    def to_free(self, values: Array) -> Array:
        """Convert nlme's units to θ, which is not finite for values that are out of range."""

    @property
    @abstractmethod
    def allowed(self) -> str:
        """The range of the values, in words."""

    @abstractmethod
    def starts(self) -> list[Array]:
        """Return values of θ among which to look for the start of a search. C is regular at the first."""

    @abstractmethod
    def bounds(self) -> tuple[Array, Array]:
        """Return the box in which to search for θ."""

    @abstractmethod
    def process(self) -> Process:
        """Return the errors' distribution at these parameters, for use on other rows."""

    @property
    def points(self) -> Array:
        """The times or coordinates of the arranged rows, as the `process` takes them."""
        return np.zeros((len(self.groups.order), 0))

    def places(self) -> Places:
        """Return the places of the fit's rows, in the table's order."""
        return Places(self.groups.restored(self.groups.firsts.cumsum()), self.groups.restored(self.points))

    def runs(self, most: int) -> list[slice]:
        """Split the arranged rows into runs of about `most`, or longer where it takes that to end a group."""
        edges = self.groups.edges
        wanted = [run.stop for run in split_rows(edges[-1], most)]
        stops = np.unique(edges[np.searchsorted(edges, wanted)])
        return [slice(*ends) for ends in pairwise([0, *stops.tolist()])]

    def overlap(self, run: slice) -> int:
        """Return how many of the rows before one of the `runs` must be whitened with it, and then dropped."""
        return 0

    def at(self, free: Array) -> Self:
        """Return the structure at another θ."""
        moved = copy(self)
        moved.free = free
        return moved

    def holding(self) -> Self:
        """Return the structure with its parameters held where they are."""
        structure = copy(self)
        structure.held = np.array(list(self.parameters.values()))
        return structure

    def given(self, values: Array | None, fixed: bool) -> Self:
        """Return the structure with values in nlme's units: to be held if `fixed`, and otherwise to start from."""
        if values is None:
            return self
        if len(values) != len(self.names):
            raise Unsuitable(
                f"`value` needs {len(self.names)}: {', '.join(self.names)}; it has {len(values)}"
            )
        free = self.to_free(values)
        if not np.isfinite(free).all():
            raise Unsuitable(f"`value` must be {self.allowed}")
        if not fixed:
            return self.at(free.clip(*self.bounds()))
        structure = self.at(free)
        structure.held = values
        return structure

    @property
    def title(self) -> str:
        return self._title

    @property
    def parameters(self) -> dict[str, float]:
        values = self.to_values(self.free) if self.held is None else self.held
        return dict(zip(self.names, values.tolist(), strict=True))

    @property
    def estimated(self) -> int:
        return len(self.free) if self.held is None else 0

    @property
    def inflation(self) -> float:
        """The number of rows, over the number 1ᵀC⁻¹1 of independent ones that would fix a mean as well."""
        ones = np.ones(len(self.groups.order))
        return max(len(ones) / np.sum(self.standardised(ones).values ** 2), 1.0)

    def standardised(self, residuals: Array) -> Whitened:
        arranged = residuals[self.groups.order, None]
        parts, log_determinant = [], 0.0
        for run in self.runs(SHARD_ROWS):
            overlap = self.overlap(run)
            longer = slice(run.start - overlap, run.stop)
            whitened = self.whiten(arranged[longer], longer)
            parts.append(whitened.values[overlap:, 0])
            log_determinant += whitened.log_determinant
        return Whitened(self.groups.restored(np.concatenate(parts)), log_determinant)

    def remarks(self) -> list[str]:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.parameters.items())
        source = "estimated" if self.estimated else "given"
        return [f"{self.title} errors: {values} ({source}), in {self._extent()}."]

    def _extent(self) -> str:
        count = len(self.groups.sizes)
        return f"{count:,} group{'s' * (count > 1)}"


class Series(Correlation):
    """A structure whose groups are time series.

    Parameters
    ----------
    gaps : ndarray
        How long each arranged row comes after the one before; zero where a series starts.
    unit : str
        The unit of those in words, if the times were dates or durations.
    """

    def __init__(self, title: str, groups: Groups, gaps: Array, unit: str = "") -> None:
        self.gaps = gaps
        self.unit = unit
        super().__init__(title, groups)

    @property
    def points(self) -> Array:
        return self.gaps.cumsum(dtype=float)[:, None]

    def _extent(self) -> str:
        series = f"{len(self.groups.sizes):,} series"
        return f"{series} with time in units of {self.unit}" if self.unit else series

    def _not_stationary(self, what: str) -> list[str]:
        return [
            f"{what}, so the errors do not look stationary. Add a trend or raise its k, or model the differences."
        ]
