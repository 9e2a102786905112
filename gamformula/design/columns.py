"""What the sources of a model's columns have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.matrix import Matrix


@dataclass(frozen=True)
class Moments:
    """What constraints and penalty scales need to know about a smooth's functions over the rows.

    Attributes
    ----------
    sums : ndarray
        The sum of each evaluated column, before `by`.
    norm : float
        The largest sum of absolute values in a row. R scales penalties by its square.
    common_total : tuple of float
        For a functional term, bounds on a total that every row's weights have. They cross if there is none.
    """

    sums: Array = 0.0
    norm: float = 0.0
    common_total: tuple[float, float] = (-np.inf, np.inf)

    def __add__(self, other: "Moments") -> "Moments":
        lows, highs = zip(self.common_total, other.common_total, strict=True)
        return Moments(np.add(self.sums, other.sums), max(self.norm, other.norm), (max(lows), min(highs)))


class Columns(Protocol):
    """A frozen recipe for some columns of the model matrix. One source can serve several terms."""

    @property
    def width(self) -> int:
        """The number of columns."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The terms that it serves."""

    def needs(self, wanted: Collection[str]) -> list[str]:
        """Return the keys of the variables that the wanted terms use."""

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        """Evaluate the columns, as zero for unwanted terms: each part's column numbers and values.

        The moments are computed only if `measure` is set.
        """
