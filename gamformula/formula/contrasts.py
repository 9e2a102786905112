"""The contrasts that `C()` asks for, and how they apply once the factor's levels are known.

An expression is also evaluated on parts of the data and on new rows, which may lack levels. So `C()` only records
the request, and nothing is checked against the levels until the terms are coded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula.levels import match_levels
from gamformula.linalg import Array

Scheme = Literal["treatment", "polynomial", "sum", "helmert", "successive", "matrix"]


@dataclass(frozen=True, eq=False)
class Contrasts:
    """How a factor is to be coded.

    Attributes
    ----------
    scheme : str
    base : int or str
        The reference of treatment contrasts: a level's name, or its position counted from 1. The last is -1.
    scores : tuple of float
        Where polynomial contrasts place the levels; evenly, if empty.
    labels : tuple of str
        What the columns' names call the levels, as in ``contr.treatment(4)``; their own names, if empty.
    matrix : ndarray, optional
        The user's own, with a row for each level.
    row_names, column_names : tuple of str
        Those of the matrix, if it has any.
    count : int, optional
        R's `how.many`.
    """

    scheme: Scheme
    base: int | str = 1
    scores: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()
    matrix: Array | None = None
    row_names: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    count: int | None = None

    def check(self, levels: Sequence[str]) -> None:
        """Refuse contrasts that were written for other levels."""
        size = len(levels)
        stated = len(self.scores or self.labels) if self.matrix is None else len(self.matrix)
        if stated not in (0, size):
            raise Unsuitable(
                f"these contrasts are for {stated:,} levels, but the rows used have {size:,}: {listing(levels)}"
            )
        if self.width(size) >= size:
            raise Unsuitable(f"how.many is {self.count}, but {size} levels have at most {size - 1} contrasts")
        is_numbering = self.labels == numbering(size)
        if not is_numbering and set(self.labels) == set(levels) and self.labels != tuple(levels):
            raise Unsuitable(
                f"the levels are in the order {listing(levels)}, so these names would go to the wrong ones. "
                "To reorder them, use factor(g, levels=)."
            )

    def width(self, size: int) -> int:
        """Return the number of columns for a factor with `size` levels."""
        return size - 1 if self.count is None else self.count

    def reference(self, levels: Sequence[str]) -> int:
        """Return the position of the reference level, counted from 0."""
        if isinstance(self.base, str):
            (place,) = match_levels([self.base], levels)
            if place < 0:
                raise Unsuitable(
                    f"there is no level {self.base!r} among {listing(levels)}.{suggest(self.base, levels)}"
                )
            return int(place)
        if self.base > len(levels):
            raise Unsuitable(
                f"base={self.base} is a position, and there are {len(levels)} levels. For a name, write "
                f'base="{self.base}".'
            )
        return len(levels) - 1 if self.base == -1 else self.base - 1

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        """Return what R appends to the factor's expression to name each column."""
        labels, width = list(self.labels or levels), self.width(len(levels))
        match self.scheme:
            case "treatment":
                del labels[self.reference(levels)]
            case "polynomial":
                labels = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, len(levels)))]
            case "successive":
                labels = [f"{later}-{earlier}" for earlier, later in pairwise(labels)]
            case "matrix" if len(self.column_names) == width - 1 > 0:
                labels = [*self.column_names, ""]  # R leaves the columns that it adds unnamed
            case _:
                labels = [*self.column_names, *numbering(width)[len(self.column_names) :]]
        if len(set(labels[:width])) < width:
            raise Unsuitable(f"each contrast needs a name of its own, but they are {listing(labels[:width])}")
        return labels[:width]

    def own_matrix(self, levels: Sequence[str]) -> Array:
        """Return the user's matrix, cut or extended to its width.

        Any columns added are orthonormal, and orthogonal to the constant and to those given.
        """
        assert self.matrix is not None
        width = self.width(len(levels))
        given = self.matrix[self._row_order(levels), :width]
        with_constant = np.column_stack([np.ones(len(levels)), given])
        lengths = np.linalg.norm(with_constant, axis=0)
        if np.linalg.matrix_rank(with_constant / np.where(lengths > 0, lengths, 1)) <= given.shape[1]:
            raise Unsuitable(
                "a column of the contrast matrix is constant, or follows from the others and a constant. "
                "Leave it out."
            )
        complement = np.linalg.qr(with_constant, mode="complete")[0][:, with_constant.shape[1] :]
        return np.column_stack([given, complement])[:, :width]

    def _row_order(self, levels: Sequence[str]) -> Array:
        """Find each level's row of the matrix."""
        if not self.row_names:
            return np.arange(len(levels))
        rows = match_levels(levels, self.row_names)
        if (rows < 0).any():
            raise Unsuitable(
                f"the contrasts' index has {listing(self.row_names)}, and lacks the level "
                f"{levels[int(rows.argmin())]!r}. To match rows to levels by position, pass an array."
            )
        return rows


def numbering(count: int) -> tuple[str, ...]:
    """Return the labels "1", "2" and so on."""
    return tuple(map(str, range(1, count + 1)))
