"""The columns of a smooth or a random effect, with any `by` variable."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.bases import Basis
from gamformula.design.columns import Moments
from gamformula.formula.rows import Rows, points
from gamformula.linalg import Array
from gamformula.matrix import Axis, Cellwise, Dense, Indexed, Matrix

_LONGEST_TABLE = 512  # pairs of indexed parts cost the product of their table lengths
_WIDEST_DENSE_BY = 64
_NARROWEST_CELLWISE, _ROWS_PER_CELL = 60, 12


@dataclass(frozen=True)
class By:
    """A `by` variable. `levels` is zero if it is numeric; an ordered factor skips its first level.

    `label` names the smooth as written, before any level.
    """

    key: str
    label: str
    levels: int = 0
    skipped: int = 0

    def placed(self, rows: Rows, wanted: list[bool]) -> tuple[Array, Array]:
        """Return which copy of the term each row belongs to, and what multiplies it there."""
        if not self.levels:
            return 0, rows.numbers(self.key)
        copy = rows.codes(self.key) - self.skipped
        return np.maximum(copy, 0), np.array([*wanted, False])[copy]


@dataclass(frozen=True)
class SmoothColumns:
    """A basis evaluated at some variables: one copy, or one for each level of a factor.

    Attributes
    ----------
    labels : tuple of str
        A term for each copy.
    keys : tuple of str
    basis : Basis
    by : By, optional
    ranges : ndarray, shape (2, covariates)
        The smallest and largest training values.
    repeats : bool
        Whether points recur enough to be worth evaluating once each.
    norm : float, optional
        As for `Moments`, if it need not be measured on the rows.
    level_ranges : ndarray, shape (2, covariates, levels), optional
        The `ranges` within each level of a `by` factor.
    """

    labels: tuple[str, ...]
    keys: tuple[str, ...]
    basis: Basis
    by: By | None
    ranges: Array
    repeats: bool
    norm: float | None = None
    level_ranges: Array | None = None

    @property
    def width(self) -> int:
        return len(self.labels) * self.basis.width

    @property
    def extrapolates(self) -> list[bool]:
        """Say for each variable whether it has values beyond the data."""
        return self.basis.extrapolates(len(self.keys))

    def needs(self, wanted: Collection[str]) -> list[str]:
        return [*self.keys, *([self.by.key] if self.by else [])]

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        x, places = points(rows, self.keys), np.arange(self.width)
        if not self._is_cellwise(len(x)):
            table, index, moments = self.tabulated(x, measure)
            return [(places, self.multiplied(table, index, rows, wanted))], moments
        first, *others = (
            Axis(*axis.local(values)) for axis, values in zip(self.basis.axes(), x.T, strict=True)
        )
        matrix, moments = Cellwise((first, *others)), Moments()
        if measure:
            moments = Moments(matrix.rmatvec(np.ones(len(x))), float(self.basis.row_sums(x).max()))
        if self.by:
            matrix = Cellwise(
                (first._replace(powers=first.powers * rows.numbers(self.by.key)[:, None]), *others)
            )
        return [(places, matrix)], moments

    def _is_cellwise(self, rows: int) -> bool:
        """Whether the basis has so many more functions than monomials that `Cellwise` storage pays."""
        if (
            self.width < _NARROWEST_CELLWISE
            or (self.by and self.by.levels)
            or not (axes := self.basis.axes())
        ):
            return False
        cells, monomials = np.prod([axis.taylor.shape[:2] for axis in axes], axis=0)
        squares = max(axis.taylor[0].size ** 2 * len(axis.taylor) for axis in axes)
        return self.width >= 3 * monomials and rows >= max(_ROWS_PER_CELL * cells, squares // self.width)

    def product(self, rows: Rows, coefficients: Array) -> Array:
        """Multiply the columns by coefficients without forming them. There must be no factor `by`."""
        x = points(rows, self.keys)
        x, index = _distinct(x) if self.repeats else (x, slice(None))
        values = self.basis.combine(x, coefficients)[index]
        return values * rows.numbers(self.by.key) if self.by else values

    def tabulated(self, x: Array, measure: bool) -> tuple[Array, Array | None, Moments]:
        """Evaluate the basis. If points repeat, do so once for each, and give each row's place among them."""
        index = None
        if self.repeats:
            x, index = _distinct(x)
        table, moments = self.basis.evaluate(x), Moments()
        if measure:
            counts = np.ones(len(x)) if index is None else np.bincount(index)
            moments = Moments(np.dot(counts, table), self.norm or self._largest_row(table))
        return table, index, moments

    def _largest_row(self, table: Array) -> float:
        functions = table if self.basis.coordinates is None else table @ self.basis.coordinates
        return float((np.abs(functions) @ np.ones(self.basis.size)).max())

    def probe_points(self) -> Array:
        """Return fixed points that fill the covariates' ranges, for studying the functions without data."""
        shape = (10 * self.basis.width + 200, len(self.keys))
        random, found = np.random.default_rng(0), np.zeros((0, shape[1]))
        for _ in range(1000):  # a basis's domain may be a small part of the ranges
            x = random.uniform(self.ranges[0], self.ranges[1], shape)
            if len(found := np.vstack([found, x[~self.basis.outside(x)]])) >= len(x):
                break
        return found

    def multiplied(self, table: Array, index: Array | None, rows: Rows, wanted: Collection[str]) -> Matrix:
        """Apply `by` to what `tabulated` gave."""
        by = self.by
        scale = rows.numbers(by.key)[:, None] if by and not by.levels else None
        if index is not None and len(table) <= _LONGEST_TABLE and not (by and by.levels):
            return Indexed(index, len(table), table, scale)
        values = table if index is None else table[index]
        if not (by and by.levels):
            return Dense(values if scale is None else values * scale)
        chosen = sparse.diags_array(
            [[float(label in wanted) for label in self.labels]],
            offsets=[-by.skipped],
            shape=(by.levels, len(self.labels)),
        )
        matrix = Indexed(rows.codes(by.key), by.levels, chosen.tocsr(), values)
        return Dense(matrix.toarray()) if self.width <= _WIDEST_DENSE_BY else matrix


@dataclass(frozen=True)
class RandomColumns:
    """An indicator for each combination of some factors' levels, times any numeric variables.

    Attributes
    ----------
    labels, keys, by
        As for `SmoothColumns`.
    sizes : tuple of int
        The number of levels of each variable; zero if it is numeric.
    """

    labels: tuple[str, ...]
    keys: tuple[str, ...]
    sizes: tuple[int, ...]
    by: By | None

    @property
    def cells(self) -> int:
        return math.prod(size for size in self.sizes if size)

    @property
    def width(self) -> int:
        return len(self.labels) * self.cells

    def needs(self, wanted: Collection[str]) -> list[str]:
        return [*self.keys, *([self.by.key] if self.by else [])]

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        index, stride, scale = np.zeros(len(rows), dtype=np.intp), 1, np.ones(len(rows))
        for key, size in zip(self.keys, self.sizes, strict=True):
            if size:
                index, stride = index + stride * np.maximum(rows.codes(key), 0), stride * size
            scale = scale * (rows.codes(key) >= 0 if size else rows.numbers(key))
        moments = Moments(norm=float(np.abs(scale).max(initial=0)))
        if self.by:
            copy, multiples = self.by.placed(rows, [label in wanted for label in self.labels])
            index, scale = index + stride * copy, scale * multiples
        factors = None if (scale == 1).all() else scale[:, None]
        return [(np.arange(self.width), Indexed(index, self.width, factors=factors))], moments


def _distinct(x: Array) -> tuple[Array, Array]:
    """Return the distinct rows of `x`, and each row's place among them."""
    index, values = pd.factorize(x[:, 0])
    for column in x.T[1:]:
        codes, others = pd.factorize(column)
        index, values = pd.factorize(index * len(others) + codes)
    representative = np.empty(len(values), dtype=np.intp)
    representative[index] = np.arange(len(x))
    return x[representative], index
