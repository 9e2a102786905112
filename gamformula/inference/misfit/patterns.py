"""Decide what any pattern in the residuals is: a curve that a term missed, or serial correlation.

Curves come first, since a missed curve makes neighbours alike too. Each is taken out of the residuals before
the next test, so that one fault is not blamed on several terms.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gamformula.inference.misfit.cells import Pattern, Smooth, patterns
from gamformula.inference.misfit.curves import MissedCurve, missed_curve, rows_of_copy
from gamformula.inference.misfit.sample import FittedRows, Ordering, Residuals, Samples
from gamformula.inference.misfit.serial import Series
from gamformula.inference.misfit.spectrum import curve_reach, peakedness

# Levels of significance, each shared among a fit's tests of one kind.
_CURVE_LEVEL, _SERIAL_LEVEL, _TIME_LEVEL = 1e-3, 1e-4, 2e-3
_LENIENCE = 10  # of the first look at a large fit, which must not miss what the second would find
_LEAST_CORRELATION = 0.2  # it makes the variance of a mean half as large again
_THINNED = 0.43  # of that, in the pooled lags: what AR(1) errors with that correlation give
_NO_SIGN = 0.15  # a p-value at the first lag above this ends the search for correlation
_WHITE = 0.01  # one above this, once a curve is out, says that the curve explains the correlation
_LEAST_RATIO = 2.0  # of what a curve explains to what noise would
_LEAST_LEFT = 0.05  # of the variance, once curves are out; less is the error of their own approximation
_FEWEST_FOR_SPECTRUM = 40
_MOST_CURVES = 12  # that one fit takes out
# How far a curve may reach against the spectrum's verdict, in half cycles, or in rows to each.
_BENDS_IN_TIME, _FEW_BENDS, _ROWS_TO_BEND = 3, 16, 6
_PEAKED = 4.5  # a kurtosis that noise seldom reaches
_GROUPS_JUDGED = 5  # the longest, to tell whether each group has a curve of its own


@dataclass(frozen=True)
class Suspects:
    """Where a model's residuals could hold a pattern.

    Attributes
    ----------
    smooths : sequence of Smooth
    orderings : sequence of Ordering
    times : collection of str
        The keys of the covariates that are dates, times or durations.
    clusters : tuple of str
        Those of the factors within whose levels a robust covariance allows for any correlation.
    """

    smooths: Sequence[Smooth]
    orderings: Sequence[Ordering]
    times: Collection[str]
    clusters: tuple[str, ...]

    @cached_property
    def keys(self) -> list[str]:
        """The variables that the checks read."""
        keys = [key for smooth in self.smooths for key in smooth.keys]
        keys += [smooth.by.key for smooth in self.smooths if smooth.by]
        keys += [key for ordering in self.orderings for key in (ordering.key, *ordering.groups)]
        return list(dict.fromkeys([*keys, *self.clusters]))

    def is_time(self, series: Series) -> bool:
        return series.ordering.key in self.times or (series.orders_rows and series.is_regular)


@dataclass(frozen=True)
class Findings:
    """What the residuals hold.

    Attributes
    ----------
    curves : list of MissedCurve
        The clear ones, however small.
    serial : Series or None
        The residuals less those curves, in the order along which they are most correlated, if that is clear
        and material.
    explained : float
        The curves' share of the variance of the first predictor's residuals.
    """

    curves: list[MissedCurve]
    serial: Series | None
    explained: float = 0.0


def find_patterns(rows: FittedRows, suspects: Suspects) -> Findings:
    """Look at a bounded sample. Only if that raises a doubt is a large fit's sample chosen with care."""
    if not (suspects.smooths or suspects.orderings):
        return Findings([], None)
    samples = rows.samples(suspects.keys, suspects.orderings)
    if rows.is_sampled_by_position:
        lenient = patterns(samples.spread, suspects.smooths, _LENIENCE * _CURVE_LEVEL)
        if not (lenient or _at_first_sight(samples, suspects)):
            return Findings([], None)
        samples = rows.samples(suspects.keys, suspects.orderings, by_content=True)
    return _diagnose(samples, suspects)


def _diagnose(samples: Samples, suspects: Suspects) -> Findings:
    doubted = patterns(samples.spread, suspects.smooths, _CURVE_LEVEL)
    correlated = _correlated(samples, suspects)
    if not (doubted or correlated) or not np.isfinite(samples.spread.scores).all():
        return Findings([], None)

    doubted.sort(key=lambda found: (found.smooth.predictor, len(found.smooth.keys), -found.statistic))
    doubted += _behind_correlation(correlated, suspects, doubted)
    curves = _curves(samples.spread, doubted[:_MOST_CURVES], suspects)
    findings = _beside(curves, samples, suspects)
    if findings.serial is None:
        return findings
    sure = [curve for curve in curves if _outweighs(curve, findings.serial)]
    return findings if len(sure) == len(curves) else _beside(sure, samples, suspects)


def _curves(rows: Residuals, doubted: list[Pattern], suspects: Suspects) -> list[MissedCurve]:
    """Fit the curve behind each pattern in turn, unless those before have explained it."""
    curves: list[MissedCurve] = []
    for found in doubted:
        if curves and found.smooth.predictor > curves[0].smooth.predictor:
            continue  # a miss in the mean passes for one in the spread
        if curves and found.p_value < 1 and not _persists(found, rows):
            continue
        if curve := _curve(rows, found, suspects):
            curves.append(curve)
            rows = curve.removed_from(rows)
    return curves


def _beside(curves: list[MissedCurve], samples: Samples, suspects: Suspects) -> Findings:
    """Take some curves out of the residuals, and find the chief correlation in what is left."""
    before = samples.spread.standardised
    for curve in curves:
        samples = samples.changed(curve.removed_from)
    after = samples.spread.standardised
    left = (after @ after) / (before @ before)
    correlated = _correlated(samples, suspects) if left > _LEAST_LEFT else []
    if left < 1 / 2:
        correlated = [series for series in correlated if _survives_large_miss(series, suspects)]
    correlated = [series for series in correlated if not _groups_have_curves(series, suspects)]

    def rank(series: Series) -> tuple[bool, bool, float]:
        return not series.is_tied, suspects.is_time(series), round(series.neighbours.correlation, 6)

    return Findings(curves, max(correlated, key=rank, default=None), 1 - left)


def _survives_large_miss(series: Series, suspects: Suspects) -> bool:
    """Ask more of correlation beside a large missed curve, which bends the other terms and so leaves some."""
    unrestored = series.neighbours.correlation - series.ordering.leverage
    return suspects.is_time(series) and unrestored > _LEAST_CORRELATION


def _at_first_sight(samples: Samples, suspects: Suspects) -> bool:
    """Tell whether the residuals might be correlated along any ordering."""
    every = (
        Series.of(samples.along(ordering), ordering, suspects.clusters) for ordering in suspects.orderings
    )
    return any(_is_correlated(series, suspects, _LEAST_CORRELATION / 2, _LENIENCE) for series in every)


def _correlated(samples: Samples, suspects: Suspects) -> list[Series]:
    """Return the residuals in each order along which their correlation is clear and material.

    Correlation that fades too slowly to show within a window still shows in the spread rows.
    """
    found = []
    for ordering in suspects.orderings:
        window = [samples.windows[ordering]] if ordering in samples.windows else []
        for rows in (*window, samples.spread):
            series = Series.of(rows, ordering, suspects.clusters)
            if _is_correlated(series, suspects, _LEAST_CORRELATION, 1):
                found.append(series)
                break
    return found


def _is_correlated(series: Series, suspects: Suspects, least: float, lenience: float) -> bool:
    if not series.orders_rows or series.is_plainly_independent:
        return False
    correlation, p_value, pairs = series.neighbours
    is_within_clusters = series.clusters and (series.is_tied or 2 * pairs < len(series.values))
    if is_within_clusters or not correlation > 0 or p_value > _NO_SIGN:
        return False
    is_time = suspects.is_time(series)
    level = lenience * (_TIME_LEVEL if is_time else _SERIAL_LEVEL) / len(suspects.orderings)
    if correlation > least and p_value < level:
        return True
    if not is_time:
        return False
    pooled = series.pooled
    return pooled.correlation > least * _THINNED and pooled.p_value < level


def _behind_correlation(
    correlated: list[Series], suspects: Suspects, doubted: list[Pattern]
) -> list[Pattern]:
    """Return the curves that might explain some correlation, and that the cells did not pick out.

    They are too fine for the cells, or belong to a covariate that has no smooth to itself. They have no p-value.
    """
    tested = {found.smooth for found in doubted}
    lone = {smooth.keys[0]: smooth for smooth in suspects.smooths if len(smooth.keys) == 1 and not smooth.by}
    # A time comes first, since any covariate that trends shares its order.
    in_time = [series for series in correlated if suspects.is_time(series)]
    keys = dict.fromkeys(series.ordering.key for series in in_time or correlated)
    smooths = [lone.get(key) or Smooth(None, 0, (key,), 2) for key in keys]
    return [Pattern(smooth, 0, np.nan, 1.0) for smooth in smooths if smooth not in tested]


def _persists(found: Pattern, rows: Residuals) -> bool:
    return any(again.copy == found.copy for again in patterns(rows, [found.smooth], _CURVE_LEVEL))


def _curve(rows: Residuals, found: Pattern, suspects: Suspects) -> MissedCurve | None:
    """Return the curve behind a pattern, unless noise explains that as well."""
    smooth, reach, is_time = found.smooth, np.inf, False
    if len(smooth.keys) == 1:
        series = _along_copy(rows, smooth, found.copy)
        is_time = suspects.is_time(series)
        if len(series.values) >= _FEWEST_FOR_SPECTRUM or not series.is_tied:
            reach = curve_reach(series, smooth.size, is_time)
    if not reach:
        return _whitening_curve(rows, found, suspects, series)
    curve = missed_curve(rows, smooth, found.copy, suspects.clusters, reach)
    return replace(curve, is_in_time=is_time) if curve and curve.ratio > _LEAST_RATIO else None


def _whitening_curve(
    rows: Residuals, found: Pattern, suspects: Suspects, series: Series
) -> MissedCurve | None:
    """Return a curve that leaves no correlation along a series, although the spectrum took that for noise.

    The spectrum takes the rows as evenly spaced and the pattern as the same throughout. So a steep curve among
    uneven rows looks rough to it, as does a chirp. In time, only a peak or a bend or two is likelier than noise.
    """
    reach = max(len(series.values) / _ROWS_TO_BEND, _FEW_BENDS)
    if suspects.is_time(series) and not peakedness(series) > _PEAKED:
        reach = _BENDS_IN_TIME
    curve = missed_curve(rows, found.smooth, found.copy, suspects.clusters, reach)
    if curve is None or curve.ratio < _LEAST_RATIO:
        return None
    if curve.share_within(_FEW_BENDS) > 1 - _LEAST_LEFT:
        return curve
    left = _along_copy(curve.removed_from(rows), found.smooth, found.copy, len(curve.coefficients))
    return curve if left.neighbours.p_value > _WHITE else None


def _along_copy(rows: Residuals, smooth: Smooth, copy: int, edf: int = 0) -> Series:
    """Return the residuals of one copy of a smooth in order, given the edf of any curve taken out of them."""
    own, points, multiplier = rows_of_copy(rows, smooth, copy)
    scores = multiplier * rows.scores[smooth.predictor, own]
    weights = multiplier**2 * rows.weights[smooth.predictor, own]
    key = smooth.keys[0]
    ordering = Ordering(key, leverage=edf / len(own))
    return Series.of(Residuals({key: points[:, 0]}, scores[None], weights[None]), ordering)


def _groups_have_curves(series: Series, suspects: Suspects) -> bool:
    """Tell whether correlation within long groups comes of their each having a curve that the model lacks."""
    if series.groups is None:
        return False
    longest = [own for own in series.longest(_GROUPS_JUDGED) if len(own.values) >= _FEWEST_FOR_SPECTRUM]
    alike = [own for own in longest if own.neighbours.correlation > _LEAST_CORRELATION]
    return 2 * sum(curve_reach(own, 1, suspects.is_time(own)) == np.inf for own in alike) > len(alike)


def _outweighs(curve: MissedCurve, serial: Series) -> bool:
    """Tell whether a curve is more than the correlation would cause. Along the series, the spectrum has said so."""
    if curve.smooth.keys == (serial.ordering.key,) and (serial.groups is None or curve.smooth.copies > 1):
        return True
    return curve.ratio > _LEAST_RATIO * serial.inflation
