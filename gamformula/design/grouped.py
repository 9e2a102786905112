"""A smooth for each group: random curves (fs), and deviations that sum to zero (sz)."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from gamformula.bases import Basis
from gamformula.design.by import By
from gamformula.design.columns import Moments, Parameterisation, PenalisedColumns
from gamformula.design.coordinates import split_null_space
from gamformula.design.curve import Curve
from gamformula.design.spec import SmoothSpec
from gamformula.errors import UnsuitableData, listing
from gamformula.formula.rows import Rows, Use, points
from gamformula.formula.values import Factor, Numeric, is_whole, mostly_numbers
from gamformula.linalg import Array
from gamformula.matrix import Indexed, Matrix

_MOST_DEVIATIONS = 5000  # coefficients; the constraint couples them all, so the work grows as their cube


@dataclass(frozen=True)
class GroupedColumns(PenalisedColumns):
    """A copy of one basis for each combination of some factors' levels.

    Attributes
    ----------
    labels, keys, by, ranges
        As for `SmoothColumns`. A factor's range is that of its codes.
    sizes : tuple of int
        The number of levels of each variable; zero if it is numeric.
    inner : Basis
        The basis, of the numeric variables. For random curves it is in its natural form.
    zero_sum : bool
        Whether the curves sum to zero over each factor's levels, the last level's being implied.
    """

    labels: tuple[str, ...]
    keys: tuple[str, ...]
    sizes: tuple[int, ...]
    inner: Basis
    by: By | None
    ranges: Array
    zero_sum: bool

    @property
    def curves(self) -> int:
        """The number of curves, in each term, that have coefficients of their own."""
        return math.prod(size - self.zero_sum for size in self.sizes if size)

    @property
    def block(self) -> int:
        """The number of columns of each curve."""
        return self.inner.width if self.zero_sum else self.inner.size

    @property
    def width(self) -> int:
        return len(self.labels) * self.curves * self.block

    @property
    def independent_block(self) -> int:
        return 0 if self.zero_sum else self.block

    @property
    def curve(self) -> Curve:
        numeric = [at for at, size in enumerate(self.sizes) if not size]
        keys = tuple(self.keys[at] for at in numeric)
        groups = tuple(key for key in self.keys if key not in keys)
        return Curve(self.inner, keys, self.ranges[:, numeric], groups)

    @cached_property
    def contrasts(self) -> Array:
        """The map from the curves with coefficients to those of all groups, if they sum to zero."""
        each: list[Array] = [np.vstack([np.eye(n - 1), -np.ones(n - 1)]) for n in self.sizes if n]
        return reduce(np.kron, each)

    @cached_property
    def contrasts_root(self) -> Array:
        """A square matrix that gives the same sum of squares over all groups as `contrasts` does."""
        return np.linalg.qr(self.contrasts, mode="r")

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        x = points(rows, self.curve.keys)
        values = self.inner.evaluate(x) if self.zero_sum else self.inner.functions(x)
        moments = Moments()
        if measure:
            functions = self.inner.functions(x) if self.zero_sum else values
            moments = Moments(norm=float(np.abs(functions).sum(axis=1).max()))
        index = np.zeros(len(rows), dtype=np.intp)
        scale = np.ones(len(rows))
        groups = 1
        for key, size in zip(self.keys, self.sizes, strict=True):
            if size:
                codes = rows.codes(key)
                index = index * size + np.maximum(codes, 0)
                scale *= codes >= 0  # an unseen level has no curve
                groups *= size
        if self.by:
            copy, multiples = self.by.placed(rows, [label in wanted for label in self.labels])
            index += groups * copy
            scale *= multiples
        copies = len(self.labels)
        table = None
        if self.zero_sum:
            table = sparse.block_diag([sparse.csr_array(self.contrasts)] * copies, "csr")
        matrix = Indexed(index, groups * copies, table, np.multiply(values, scale[:, None], order="C"))
        return [(np.arange(self.width), matrix)], moments

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        if not self.zero_sum:
            ridges = tuple(moments.norm * ridge for ridge in self._ridges())
            return Parameterisation(self.curves * self.block, ridges)
        inner = self.inner
        roots = []
        if not spec.margins[0].fixed:
            roots = [moments.norm * root for root in self._deviation_roots(shared=spec.id is not None)]
        if select and roots:
            null_space, _ = split_null_space(inner.roots, inner.size)
            if null_space.size:
                roots.append(self._selection_root(null_space))
        each_curve = np.eye(inner.size) if inner.coordinates is None else inner.coordinates
        from_public = np.kron(np.eye(self.curves), each_curve)
        return Parameterisation(from_public, tuple(roots), metric=self._symmetric_metric())

    def _ridges(self) -> list[Array]:
        """Mark what each penalty of random curves covers: the wiggly functions, then each other one."""
        wiggly = len(self.inner.roots[0])
        owners = np.maximum(np.arange(self.block) - wiggly + 1, 0)
        return [np.tile(owners == owner, self.curves) for owner in np.unique(owners)]

    def _deviation_roots(self, shared: bool) -> list[Array]:
        """Return the penalty roots of curves that sum to zero: one for each group, or one for all."""
        rows = [self.contrasts_root] if shared else self.contrasts[:, None]
        (root,) = self.inner.scaled_roots()
        return [np.kron(row, root) for row in rows]

    def _selection_root(self, free: Array) -> Array:
        """Return the root of a ridge on the unpenalised functions, `free`, of curves that sum to zero.

        mgcv's ridge skips each factor's last level, so its fit depends on which that is. This one is the
        average of mgcv's over the choice of that level, and is the same as mgcv's for two levels.
        """
        share = self.curves / len(self.contrasts)
        return np.sqrt(share) * np.kron(self.contrasts_root, free.T)

    def _symmetric_metric(self) -> Array:
        """Measure curves that sum to zero over all the groups, the implied ones too.

        The search for smoothing parameters then starts alike whichever level is last. Their criterion often
        has several optima.
        """
        return np.kron(self.contrasts_root, np.eye(self.block))


def without_factors(spec: SmoothSpec, rows: Rows) -> SmoothSpec:
    """Return the smooth that each group gets. Only the data can tell which variables give the groups."""
    if not spec.grouping:
        return spec
    factors = [use for use in spec.covariates if isinstance(rows.variables[use.key], Factor)]
    numbers = tuple(use for use in spec.covariates if use not in factors)
    with spec.node.blamed():
        if not factors:
            _refuse_no_factor(spec, rows)
        if not numbers or (spec.grouping == "fs" and len(factors) > 1):
            _refuse_factors(spec, factors, rows)
    return replace(spec, margins=(replace(spec.margins[0], uses=numbers),))


def check_deviations(source: GroupedColumns) -> None:
    """Refuse curves that sum to zero if their basis has several penalties, or if they are too many."""
    if len(source.inner.roots) != 1:
        raise UnsuitableData(f'bs="sz" needs a basis with one penalty, not {len(source.inner.roots)}')
    if source.width > _MOST_DEVIATIONS:
        raise UnsuitableData(
            f'this would have {source.width:,} coefficients, and the limit for bs="sz" is '
            f'{_MOST_DEVIATIONS:,}. Lower k, or use bs="fs", which suits many groups.'
        )


def _refuse_no_factor(spec: SmoothSpec, rows: Rows) -> None:
    codes = [use.node.label for use in spec.covariates if is_whole(rows.variables[use.key])]
    advice = f'Add the groups, as in s({spec.covariates[0].node.label}, group, bs="{spec.grouping}").'
    if codes and len(spec.covariates) > 1:
        choices = " or ".join(f"factor({name})" for name in codes)
        advice = f"If whole numbers name the groups, say so: write {choices}."
    raise UnsuitableData(f'bs="{spec.grouping}" needs a factor, and all its variables are numbers. {advice}')


def _refuse_factors(spec: SmoothSpec, factors: list[Use], rows: Rows) -> None:
    names = [use.node.label for use in factors]
    advice = f'For an effect of each level alone, use s({", ".join(names)}, bs="re").'
    if len(factors) < len(spec.covariates):
        advice = f"For a curve for each combination, use interaction({', '.join(names)})."
    for use in factors:
        column = rows.variables[use.key]
        if not isinstance(column, Numeric) and column.kind == "text" and mostly_numbers(column.levels):
            advice += (
                f" If {use.node.label} holds amounts stored as text, write as.numeric({use.node.label})."
            )
    raise UnsuitableData(
        f'bs="{spec.grouping}" takes numeric covariates and {"one factor" if spec.grouping == "fs" else "factors"}, '
        f"but its factors are {listing(names)}. {advice}"
    )
