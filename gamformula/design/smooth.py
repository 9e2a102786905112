"""The columns of a smooth or a random effect, with any `by` variable."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.bases import Basis
from gamformula.bases.soap import PinnedFilm
from gamformula.data.base import Chunk, Data
from gamformula.design.by import By
from gamformula.design.columns import Centring, Moments, Parameterisation, PenalisedColumns
from gamformula.design.coordinates import split_null_space
from gamformula.design.curve import Curve
from gamformula.design.level_ranges import outside_level_notes
from gamformula.design.spec import SmoothSpec
from gamformula.formula.distinct import distinct_codes
from gamformula.formula.rows import Rows, points
from gamformula.formula.values import Factor
from gamformula.linalg import Array, orthogonal_complement
from gamformula.matrix import Axis, Cellwise, Dense, Indexed, Matrix
from gamformula.parallel import split_rows

_LONGEST_TABLE = 512  # pairs of indexed parts cost the product of their table lengths
_FEW_POINTS = 8  # are quicker to evaluate than to search for repeats
_WIDEST_DENSE_BY = 64
_NARROWEST_CELLWISE, _ROWS_PER_CELL = 60, 12


@dataclass(frozen=True)
class SmoothColumns(PenalisedColumns):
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

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.basis, self.keys, self.ranges)

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        x = points(rows, self.keys)
        if self._is_cellwise(len(x)):
            matrix, moments = self._cellwise(x, rows, measure)
        else:
            table, index, moments = self.tabulated(x, measure)
            matrix = self.multiplied(table, index, rows, wanted)
        return [(np.arange(self.width), matrix)], moments

    def product(self, rows: Rows, wanted: Collection[str], coefficients: Array) -> Array:
        if self.by and self.by.levels:
            return super().product(rows, wanted, coefficients)
        x = points(rows, self.keys)
        if self.repeats and len(x) > _FEW_POINTS:
            x, index = _distinct(x)
            values = self.basis.combine(x, coefficients)[index]
        else:
            values = self.basis.combine(x, coefficients)
        return values * rows.numbers(self.by.key) if self.by else values

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        # Times a variable that varies, the constant function is no longer the intercept.
        spans_intercept = all(key in constant for key in self.multipliers)
        found = self.constrained(spec, moments, spans_intercept, select)
        return replace(found, centring=self._centring(spec))

    def _centring(self, spec: SmoothSpec) -> Centring:
        if spec.zero_at is not None or self.multipliers:
            return "none"
        return "approximate" if self.basis.centred or spec.id is not None else "exact"

    def constrained(
        self, spec: SmoothSpec, moments: Moments, spans_intercept: bool, select: bool
    ) -> Parameterisation:
        """Scale the penalties, and absorb the constraint: zero at `pc`, or else a zero sum if one is needed."""
        basis = self.basis
        from_public = np.eye(basis.size) if basis.coordinates is None else basis.coordinates
        fixed = [spec.margins[at].fixed for at in basis.penalty_margins()]
        roots = [
            moments.norm * root for root, skip in zip(basis.scaled_roots(), fixed, strict=True) if not skip
        ]

        constraint = None
        if spec.zero_at is not None:
            constraint = _point_constraint(basis, spec)
        elif spans_intercept and not basis.centred:
            constraint = moments.sums
        if constraint is not None and not spec.unconstrained:
            # With Cβ = 0, β = Zb for the columns Z that are orthogonal to C (Wood 2017, section 5.4.1).
            allowed = orthogonal_complement((constraint @ from_public)[:, None])
            from_public = from_public @ allowed
            roots = [root @ allowed for root in roots]

        if select and roots:
            null_space, _ = split_null_space(roots, from_public.shape[1])
            if null_space.size:
                roots.append(null_space.T)
        return Parameterisation(from_public, tuple(roots), basis.penalty_names())

    @property
    def known_mean(self) -> float | None:
        return self.basis.known_mean if isinstance(self.basis, PinnedFilm) else None

    def known_part(self, rows: Rows, wanted: Collection[str]) -> Array:
        if not isinstance(self.basis, PinnedFilm) or not len(rows):
            return super().known_part(rows, wanted)
        values = self.basis.known_part(points(rows, self.keys))
        return values * self.by.placed(rows, [own in wanted for own in self.labels])[1] if self.by else values

    def outside(self, rows: Rows) -> Array:
        if not self.basis.has_outside:
            return super().outside(rows)
        runs = split_rows(len(rows))
        return np.concatenate([self.basis.outside(points(rows.take(run), self.keys)) for run in runs])

    def extrapolation_notes(self, rows: Rows, wanted: Collection[str]) -> list[str]:
        notes = super().extrapolation_notes(rows, wanted)
        if notes or self.by is None or self.level_ranges is None:
            return notes
        return outside_level_notes(self.curve, self.by, self.labels, self.level_ranges, rows, wanted)

    def rows_on_curve(self, rows: Rows, label: str) -> Array:
        if any(isinstance(rows.variables[key], Factor) for key in self.keys):
            return super().rows_on_curve(rows, label)
        if self.by and self.by.levels:
            level = self.by.skipped + self.labels.index(label)
            return np.flatnonzero(rows.codes(self.by.key) == level)
        return np.arange(len(rows))

    def _is_cellwise(self, rows: int) -> bool:
        """Whether the basis has so many more functions than monomials that `Cellwise` storage pays."""
        if self.width < _NARROWEST_CELLWISE or (self.by and self.by.levels):
            return False
        axes = self.basis.axes()
        if not axes:
            return False
        cells, monomials = np.prod([axis.taylor.shape[:2] for axis in axes], axis=0)
        squares = max(axis.taylor[0].size ** 2 * len(axis.taylor) for axis in axes)
        return self.width >= 3 * monomials and rows >= max(_ROWS_PER_CELL * cells, squares // self.width)

    def _cellwise(self, x: Array, rows: Rows, measure: bool) -> tuple[Matrix, Moments]:
        """Evaluate the basis as a polynomial in each cell of its knots, times any numeric `by`."""
        first, *others = (
            Axis(*axis.local(values)) for axis, values in zip(self.basis.axes(), x.T, strict=True)
        )
        matrix = Cellwise((first, *others))
        moments = Moments()
        if measure:
            moments = Moments(matrix.rmatvec(np.ones(len(x))), float(self.basis.row_sums(x).max()))
        if self.by:
            scaled = first._replace(powers=first.powers * rows.numbers(self.by.key)[:, None])
            matrix = Cellwise((scaled, *others))
        return matrix, moments

    def tabulated(self, x: Array, measure: bool) -> tuple[Array, Array | None, Moments]:
        """Evaluate the basis. If points repeat, do so once for each, and give each row's place among them."""
        index = None
        if self.repeats and len(x) > _FEW_POINTS:
            x, index = _distinct(x)
        table, moments = self.basis.evaluate(x), Moments()
        if measure:
            counts = np.ones(len(x)) if index is None else np.bincount(index)
            moments = Moments(np.dot(counts, table), self.norm or self._largest_row(table))
        return table, index, moments

    def _largest_row(self, table: Array) -> float:
        functions = table if self.basis.coordinates is None else table @ self.basis.coordinates
        return float((np.abs(functions) @ np.ones(self.basis.size)).max())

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
class RandomColumns(PenalisedColumns):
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

    random = True

    @property
    def cells(self) -> int:
        return math.prod(size for size in self.sizes if size)

    @property
    def width(self) -> int:
        return len(self.labels) * self.cells

    @property
    def independent_block(self) -> int:
        return 1

    @property
    def multipliers(self) -> tuple[str, ...]:
        slopes = (key for key, size in zip(self.keys, self.sizes, strict=True) if not size)
        return (*slopes, *super().multipliers)

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        index = np.zeros(len(rows), dtype=np.intp)
        scale = np.ones(len(rows))
        stride = 1
        for key, size in zip(self.keys, self.sizes, strict=True):
            if size:
                codes = rows.codes(key)
                index += stride * np.maximum(codes, 0)
                scale *= codes >= 0  # an unseen level has no effect
                stride *= size
            else:
                scale *= rows.numbers(key)
        moments = Moments(norm=float(np.abs(scale).max(initial=0)))
        if self.by:
            copy, multiples = self.by.placed(rows, [label in wanted for label in self.labels])
            index += stride * copy
            scale *= multiples
        factors = None if (scale == 1).all() else scale[:, None]
        return [(np.arange(self.width), Indexed(index, self.width, factors=factors))], moments

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        ridge = np.full(self.cells, moments.norm)
        return Parameterisation(self.cells, (ridge,))


def with_known_mean(smooth: SmoothColumns, data: Data, count: int) -> SmoothColumns:
    """Measure the mean of any known part of a smooth over the `count` rows."""
    if not isinstance(smooth.basis, PinnedFilm):
        return smooth
    mean = data.sum(partial(_known_total, smooth)) / count
    return replace(smooth, basis=replace(smooth.basis, known_mean=mean))


def _known_total(smooth: SmoothColumns, chunk: Chunk) -> float:
    return float(smooth.known_part(chunk.rows, smooth.labels).sum())


def _point_constraint(basis: Basis, spec: SmoothSpec) -> Array | None:
    """Return the columns at the point `pc`, unless every function is zero there already."""
    point = np.array([spec.zero_at])
    if basis.outside(point).any():
        raise spec.node.error("the point given as pc is outside the region where this smooth is defined")
    return basis.evaluate(point)[0] if basis.functions(point).any() else None


def _distinct(x: Array) -> tuple[Array, Array]:
    """Return the distinct rows of `x`, and each row's place among them."""
    index, values = distinct_codes(x[:, 0], sort=False)
    if x.shape[1] == 1:
        return values[:, None], index
    for column in x.T[1:]:
        codes, others = distinct_codes(column, sort=False)
        index, values = pd.factorize(index * len(others) + codes)
    representative = np.empty(len(values), dtype=np.intp)
    representative[index] = np.arange(len(x))
    return x[representative], index
