"""Refuse a guessed period if the data show that the ends of the cycle do not meet.

Hours 8 to 18 look like a whole cycle of 11. Only the response can tell otherwise, by a jump at the
*seam*, where the last value is joined to the first.

The fitted curve cannot show a jump, and with a large k the residuals do not either. Their sum does. So
the partial residuals are averaged in bins along the covariate, which frees the curve from its basis and
penalty. With slopes s between successive bins, the jump across gap j, of width h, is

    h[j] * (s[j] - (s[j - 1] + s[j + 1]) / 2),

which is zero for any parabola. A whole cycle is no rougher at its seam than elsewhere, so the other gaps
show how large a jump can come of a rough truth or of correlated noise, as no standard error does. The
seam's jump must stand out from those, from the noise, and as a share of the whole curve.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from gamformula.data.base import Chunk, Data, Question
from gamformula.design.cycles import GuessedCycle, guessed_cycles
from gamformula.design.layout import Layout
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Design
from gamformula.families import Family
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor, Numeric
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

_BINS = (48, 24, 12)  # wider bins are tried only while the narrower ones leave the question open
_FEWEST_BINS = 6  # with fewer, too few gaps are clear of the seam to compare it with
_CLEAR_OF_SEAM = slice(1, -2)  # the gaps beside the seam share in its jump
_MOST_LEVELS = 20  # a factor with more is tested only as a whole

# What it takes to refuse. benchmarks/cycles.py measures the false alarms and the power.
_STANDARD_ERRORS = 5.0
_LEAST_SHARE = 0.15  # of the curve's range
_STEEPER = 1.9  # than the steepest slope elsewhere
_ROUGHER = 20.0  # than the largest jump elsewhere, over the number of those: a few can be small by chance


class _View(NamedTuple):
    """One way to look at the curves of a covariate: for each level of a factor, or per unit of a numeric `by`."""

    factor: str | None
    multiplier: str | None


@dataclass(frozen=True)
class _Seam:
    """A covariate's guessed cycle in one linear predictor, with the terms that use it."""

    cycle: GuessedCycle
    predictor: int
    labels: frozenset[str]
    views: tuple[_View, ...]


def check_seams(
    data: Data,
    sample: Rows,
    specs: Mapping[int, SmoothSpec],
    design: Design,
    family: Family,
    posterior: Posterior,
    inflation: float,
) -> None:
    """Raise a `DataError` if the ends of a guessed cycle do not meet. Without one, no row is read.

    `sample` shows every level, and `inflation` is the `ErrorStructure`'s.
    """
    seams = _seams(design.layout, sample)
    if not seams:
        return
    columns = design.to_columns @ posterior.coefficients
    totals = data.sum(_question(design.layout, family, columns, seams), design.layout.shard_rows)
    for seam, curves in zip(seams, totals, strict=True):
        for sums in curves:
            if jump := _clear_jump(sums, posterior.scale, inflation):
                raise specs[seam.cycle.source].node.data_error(
                    f"{seam.cycle.name} seems to cover only part of a cycle: {seam.cycle.description}, but the "
                    f"two ends do not meet. The effect jumps by {abs(jump):.3g} between them. Give the length "
                    "of the whole cycle as period=, such as period=24 for hours, or use a smooth that is not "
                    "cyclic."
                )


def seam_questions(layout: Layout, sample: Rows, family: Family, columns: Array) -> list[Question]:
    """Return what `check_seams` asks of the rows at some coefficients of the columns, if anything."""
    seams = _seams(layout, sample)
    return [_question(layout, family, columns, seams)] if seams else []


def _question(layout: Layout, family: Family, columns: Array, seams: list[_Seam]) -> Question:
    key = ("seams", id(layout), id(family), columns.tobytes())
    return Question(key, partial(_bin_chunk, layout, family, columns, seams), layout.shard_rows)


def _seams(layout: Layout, sample: Rows) -> list[_Seam]:
    """Gather the terms that share each guessed cycle. A functional term has no one value for a row."""
    shared: dict[tuple[str, int], list[GuessedCycle]] = {}
    for cycle in guessed_cycles(layout):
        if not layout.penalised[cycle.source].summed:
            shared.setdefault((cycle.key, layout.predictors[cycle.source]), []).append(cycle)
    seams = []
    for (_, predictor), cycles in shared.items():
        sources = [layout.sources[cycle.source] for cycle in cycles]
        labels = frozenset(label for source in sources for label in source.labels)
        views = dict.fromkeys(view for source in sources for view in _views(source.needs(labels), sample))
        seams.append(_Seam(cycles[0], predictor, labels, tuple(views)))
    return seams


def _views(keys: list[str], sample: Rows) -> list[_View]:
    """Return the views of a term with these variables. Jumps in its groups may cancel in the whole."""
    multiplier, factors = None, []
    for key in keys:
        column = sample.variables[key]
        if isinstance(column, Factor) and len(column.levels) <= _MOST_LEVELS:
            factors.append(key)
        elif isinstance(column, Numeric) and key.startswith("by:"):
            multiplier = key
    return [_View(factor, multiplier) for factor in (None, *factors)]


def _bin_chunk(layout: Layout, family: Family, columns: Array, seams: list[_Seam], chunk: Chunk) -> tuple:
    """Return the sums that `_Curve.of` takes, for each seam: an array of shape (curves, sums, bins)."""
    rows = chunk.rows
    eta = layout.offset(rows) + layout.products(rows, columns)
    _, scores, information = family.derivatives(chunk.response, eta, expected=True)
    weights = information.diagonal(axis1=1, axis2=2)
    totals = []
    for seam in seams:
        key, (start, end), k = seam.cycle.key, seam.cycle.period, seam.predictor
        # Measured from the seam, the terms lose what they owe to their other covariates alone.
        at_seam = replace(rows, variables={**rows.variables, key: Numeric(np.full(len(rows), start))})
        effects = layout.products(rows, columns, seam.labels) - layout.products(at_seam, columns, seam.labels)
        weighted_residuals = weights[:, k] * effects[:, k] + scores[:, k]
        phases = (rows.numbers(key) - start) / (end - start)
        sums = [_bin(rows, view, phases, weighted_residuals, weights[:, k]) for view in seam.views]
        totals.append(np.concatenate(sums))
    return tuple(totals)


def _bin(rows: Rows, view: _View, phases: Array, weighted_residuals: Array, weights: Array) -> Array:
    count = _BINS[0]
    cells = np.clip(phases * count + 0.01, 0, count - 1).astype(np.intp)  # a grid point may be rounded down
    levels = 1
    if view.factor:
        factor = rows.variables[view.factor]
        assert isinstance(factor, Factor)
        cells = cells + count * factor.codes
        levels = len(factor.levels)
    multiplier = rows.numbers(view.multiplier) if view.multiplier else 1.0
    wr = multiplier * weighted_residuals
    w = multiplier**2 * weights
    sums = [np.bincount(cells, values, levels * count) for values in (w, w * phases, wr, wr**2, wr * w, w**2)]
    return np.reshape(sums, (len(sums), levels, count)).transpose(1, 0, 2)


@dataclass(frozen=True)
class _Curve:
    """The mean partial residual in each bin, with its variance and its place in a cycle of length one."""

    phases: Array
    means: Array
    variances: Array

    @classmethod
    def of(cls, sums: Array, scale: float, inflation: float) -> Self:
        """Take the larger of the model's variance and the sandwich's, which allows for overdispersion."""
        w, w_phase, wr, wr_wr, wr_w, w_w = sums
        means = wr / w
        sandwich = (wr_wr - 2 * means * wr_w + means**2 * w_w) / w**2
        return cls(w_phase / w, means, inflation * np.maximum(sandwich, scale / w))

    def estimate(self, contrasts: Array) -> tuple[Array, Array]:
        """Return some combinations of the means, and their standard errors."""
        return contrasts @ self.means, np.sqrt(contrasts**2 @ self.variances)

    def at_least(self, contrasts: Array) -> Array:
        """Return the sizes of some combinations, less what their noise may account for."""
        values, errors = self.estimate(contrasts)
        return np.abs(values) - errors

    @cached_property
    def widths(self) -> Array:
        """The width of the gap after each bin. The last gap is the seam."""
        gaps = np.diff(self.phases, append=self.phases[0] + 1)
        return np.maximum(gaps, 0.5 / _BINS[0])  # in sparse data, two bins can all but coincide

    @cached_property
    def slopes(self) -> Array:
        """The contrasts that give the slope across each gap."""
        identity = np.eye(len(self.means))
        return (np.roll(identity, -1, axis=0) - identity) / self.widths[:, None]

    @cached_property
    def jumps(self) -> Array:
        """The contrasts that give the jump across each gap."""
        beside = (np.roll(self.slopes, 1, axis=0) + np.roll(self.slopes, -1, axis=0)) / 2
        return self.widths[:, None] * (self.slopes - beside)


def _clear_jump(sums: Array, scale: float, inflation: float) -> float:
    """Return the jump at the seam of one curve if it is beyond doubt, and otherwise zero."""
    sums = sums[:, sums[0] > 0]
    filled = sums.shape[1]
    if filled < _FEWEST_BINS:
        return 0.0
    ceiling = np.inf  # the largest jump that narrower bins leave plausible
    for count in sorted({min(count, filled) for count in _BINS}, reverse=True):
        merged = np.add.reduceat(sums, np.arange(count) * filled // count, axis=1)
        curve = _Curve.of(merged, scale, inflation)
        jumps, errors = curve.estimate(curve.jumps)
        jump = float(jumps[-1])
        error = max(errors[-1], np.sqrt(np.mean(jumps[_CLEAR_OF_SEAM] ** 2)))
        if abs(jump) > _STANDARD_ERRORS * error:
            return jump if abs(jump) < ceiling and _stands_out(curve, jump) else 0.0
        ceiling = min(ceiling, abs(jump) + 3 * error)
    return 0.0


def _stands_out(curve: _Curve, jump: float) -> bool:
    """Tell whether a significant jump at the seam is large, and unlike a peak or a steep side of the curve."""
    seam_slope = curve.slopes[-1] @ curve.means
    steepest = curve.at_least(curve.slopes[:-1]).max()
    other_jumps = curve.at_least(curve.jumps[_CLEAR_OF_SEAM])
    errors = np.sqrt(curve.variances)
    height = (curve.means - errors).max() - (curve.means + errors).min()
    return bool(
        seam_slope * np.sign(jump) > _STEEPER * steepest
        and abs(jump) > _ROUGHER / len(other_jumps) * other_jumps.max()
        and abs(jump) > _LEAST_SHARE * height
    )
