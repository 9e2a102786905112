"""Functional terms: a smooth of matrix covariates, summed along each row with `by` as the weights."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from gamformula.data.base import Chunk, Data
from gamformula.design.by import By
from gamformula.design.columns import Moments, Parameterisation, PenalisedColumns
from gamformula.design.curve import Curve
from gamformula.design.smooth import SmoothColumns
from gamformula.design.spec import SmoothSpec
from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula.rows import Rows, points
from gamformula.linalg import Array
from gamformula.matrix import Dense, Matrix

_RUN_NUMBERS = 2**21  # basis values held at a time
_SAME_TOTAL = 1e-9  # relative to the weights' size


@dataclass(frozen=True)
class FunctionalColumns(PenalisedColumns):
    """The columns of Σⱼ by[i, j] f(x[i, j]), where `smooth` is f. On vectors it is just that smooth.

    Attributes
    ----------
    common_rows, reference
        As for `PenalisedColumns`.
    """

    smooth: SmoothColumns
    common_rows: Mapping[str, Array] = field(default_factory=dict)
    reference: float | None = None

    summed = True

    @classmethod
    def learn(cls, smooth: SmoothColumns, spec: SmoothSpec, sample: Rows, data: Data) -> Self:
        """Find the matrices whose rows are all alike. dl() is also given a reference: its covariate's median."""
        matrices = [key for key in smooth.needs(smooth.labels) if sample.width(key) > 1]
        firsts = {key: sample.numbers(key)[0].copy() for key in matrices}
        unlike = data.sum(partial(_count_unlike, firsts))
        common = {key: row for (key, row), count in zip(firsts.items(), unlike, strict=True) if not count}
        reference = _round_median(sample.numbers(smooth.keys[0])[:, 0]) if spec.function == "dl" else None
        return cls(smooth, common, reference)

    @property
    def labels(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.smooth.labels

    @property
    def keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.smooth.keys

    @property
    def by(self) -> By | None:  # type: ignore[override]
        return self.smooth.by

    @property
    def width(self) -> int:
        return self.smooth.width

    @property
    def curve(self) -> Curve:
        return self.smooth.curve

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        count = max(rows.width(key) for key in self.needs(wanted))
        functions = self.smooth.basis.width
        sums = np.empty((len(rows), functions))
        moments = Moments()
        step = max(_RUN_NUMBERS // (count * functions), 1)
        for start in range(0, len(rows), step):
            run = slice(start, start + step)
            sums[run], measured = self._summed(rows.take(run), count, measure)
            moments += measured
        by_factor = self.by and self.by.levels
        matrix = self.smooth.multiplied(sums, None, rows, wanted) if by_factor else Dense(sums)
        return [(np.arange(self.width), matrix)], moments

    def parameterise(
        self, spec: SmoothSpec, moments: Moments, constant: Collection[str], select: bool
    ) -> Parameterisation:
        # A constant f sums to the intercept only if every row's weights have the same total.
        low, high = moments.common_total
        return self.smooth.constrained(spec, moments, low <= high, select)

    def extrapolation_notes(self, rows: Rows, wanted: Collection[str]) -> list[str]:
        return self.smooth.extrapolation_notes(rows, wanted)

    def _summed(self, rows: Rows, count: int, measure: bool) -> tuple[Array, Moments]:
        weights = np.ones((len(rows), count))
        if self.by and not self.by.levels:
            weights *= rows.numbers(self.by.key).reshape(len(rows), -1)
        table, index, moments = self.smooth.tabulated(points(rows, self.keys, count), measure)
        places = np.arange(weights.size) if index is None else index
        starts = np.arange(0, weights.size + 1, count)
        adder = sparse.csr_array((weights.ravel(), places, starts), shape=(len(rows), len(table)))
        if measure:
            totals = weights.sum(axis=1)
            slack = _SAME_TOTAL * np.abs(weights).sum(axis=1)
            moments = replace(moments, common_total=((totals - slack).max(), (totals + slack).min()))
        return adder @ table, moments


def _count_unlike(rows: Mapping[str, Array], chunk: Chunk) -> Array:
    return np.array([np.count_nonzero(chunk.rows.numbers(key) != row) for key, row in rows.items()])


def _round_median(values: Array) -> float:
    """Return the median, to about a tenth of the standard deviation."""
    return round(float(np.median(values)), 1 - int(np.floor(np.log10(values.std() or 1))))


def summed_columns(spec: SmoothSpec, rows: Rows) -> int:
    """Return how many columns a term's matrices have, or one if it has none. Refuse those that cannot be summed."""
    if spec.members:
        return 1
    wide = {use.node.label: width for use in spec.uses if (width := rows.width(use.key)) > 1}
    if len(set(wide.values())) > 1:
        sizes = ", ".join(f"{name} has {width}" for name, width in wide.items())
        raise UnsuitableData(f"the matrices of a smooth need equally many columns, but {sizes}")
    if wide and spec.random:
        raise Unsuitable(
            f"{next(iter(wide))} is a matrix, so the random effect needs a factor for each of its columns, as in "
            's(cbind(home, away), by=cbind(u, v), bs="re")'
        )
    if wide and (spec.grouping or any(margin.basis.bounded for margin in spec.margins)):
        raise Unsuitable(
            f'{next(iter(wide))} is a matrix, which is not supported with bs="fs", "sz" or "so". For '
            'groups, give te() a margin with bs="re"; for a surface, use bs="tp".'
        )
    if wide and spec.function == "lo":
        raise Unsuitable(f"{next(iter(wide))} is a matrix. Give lo() its columns one by one, as in lo(x, z).")
    return max(wide.values(), default=1)
