"""Choose λ: for given degrees of freedom, or at the lowest of a score's minima. The search is in log λ."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from gamformula.linalg import EPSILON
from gamformula.models.smoothing_spline.numerics.criteria import Binned, Pooled, Trial
from gamformula.models.smoothing_spline.numerics.smoother import LEAST_LAM, MOST_LAM

_MANY_KNOTS = 8000  # from here on, smooth fits are scored on bins
_KNOTS_PER_BIN, _BINS_PER_DF = 24, 3
# A fit takes about 4 in log λ to go from missing a frequency to following it, so dips are that wide.
_STEP, _COSTLY_STEP, _PROBE = 1.5, 4.0, 0.05
_STRAIGHT = 1000  # at this λ per row, the degrees of freedom are within 1e-5 of 2
_FINEST = 1e-7  # values closer than this share of the quartiles' distance are not pulled apart
_EXACT_FIT = 1e-26  # a score below this, for a response of unit size, is rounding error

Score = Callable[[float], float]  # of log λ
Trials = Callable[[float], Trial]  # of log λ


class Choice(NamedTuple):
    """The best λ, and the degrees of freedom at the score's next best minimum, if any."""

    lam: float
    runner_up: float | None


class _Minimum(NamedTuple):
    score: float
    log_lam: float
    trial: Trials


def lam_for_df(data: Pooled, df: float) -> float:
    """Return the λ at which the smoother's trace is `df`, from 2 to the number of knots."""
    if df <= 2:
        return math.inf
    if df >= len(data.knots):
        return 0.0

    @cache
    def excess(log_lam: float) -> float:
        return math.log((data.smoother(math.exp(log_lam)).leverage.sum() - 1) / (df - 1))

    # Start from the approximation in `df_shares`, and double the step until it brackets the root.
    near = math.log((data.df_shares.sum() / (df - 1)) ** 4 / 64)
    step = math.copysign(max(5 * abs(excess(near)), _PROBE), excess(near))
    while excess(near) * excess(near + step) > 0:
        near, step = near + step, 2 * step
        if not math.log(LEAST_LAM) < near < math.log(MOST_LAM):
            return math.inf if step > 0 else 0.0
    return math.exp(scipy.optimize.brentq(excess, near, near + step, xtol=1e-9))


def best_lam(data: Pooled, method: str) -> Choice:
    """Scan from a straight line towards interpolation, refine every dip in the score, and take the best."""
    knots = len(data.knots)
    bins = Binned(data, knots // _KNOTS_PER_BIN) if knots >= _MANY_KNOTS else None
    exact = _trials(data, method)
    rough = _trials(bins, method) if bins else exact
    straight = math.log(_STRAIGHT * data.rows)
    if rough(straight).score < EPSILON and data.trial(math.inf, method).score < _EXACT_FIT:
        return Choice(math.inf, None)
    most_rough_df = len(bins.sizes) / _BINS_PER_DF if bins else math.inf
    grid, rough_count = _scan(data, rough, exact, most_rough_df)

    trials = [rough] * rough_count + [exact] * (len(grid) - rough_count)
    best, *others = _local_minima(grid, trials, finely=bins is None)
    log_lam = best.log_lam
    if best.trial is not exact:
        log_lam = _polish(_score_of(exact), log_lam, grid[-1], grid[0])
    runner_up = others[0].trial(others[0].log_lam).edf if others else None
    return Choice(math.exp(log_lam), runner_up)


def _trials(data: Pooled | Binned, method: str) -> Trials:
    return cache(lambda log_lam: data.trial(math.exp(log_lam), method))


def _score_of(trial: Trials) -> Score:
    return lambda log_lam: max(trial(log_lam).score, _EXACT_FIT)


def _local_minima(grid: list[float], trials: list[Trials], finely: bool) -> list[_Minimum]:
    """Refine each dip in the scores on a grid. The best comes first and, of equals, the smoothest."""
    scores = np.array([_score_of(trial)(point) for trial, point in zip(trials, grid, strict=True)])
    padded = np.pad(scores, 1, constant_values=np.inf)
    minima = []
    for at in np.flatnonzero((scores < padded[:-2]) & (scores <= padded[2:])):
        score = _score_of(trials[at])
        low, high = np.take(grid, [at + 1, at - 1], mode="clip")
        point = _refine(score, low, grid[at], high, finely)
        minima.append(_Minimum(score(point), point, trials[at]))
    return sorted(minima, key=lambda minimum: (minimum.score, -minimum.log_lam))


def _scan(data: Pooled, rough: Trials, exact: Trials, rough_df: float) -> tuple[list[float], int]:
    """Return falling values of log λ, and how many of the first are smooth enough to score roughly."""
    knots = len(data.knots)
    least = math.log(max(data.weights.min() * (_FINEST * data.interquartile_share) ** 3, LEAST_LAM))
    grid = [math.log(_STRAIGHT * data.rows)]
    while grid[-1] > least:
        edf = rough(grid[-1]).edf
        if not edf < rough_df or edf > knots * (1 - 1e-4):
            break
        grid.append(grid[-1] - (_STEP if edf > 2.1 else _COSTLY_STEP))
    if rough is exact:
        return grid, len(grid)
    rough_count, previous = len(grid), rough(grid[-1])
    while grid[-1] > least and previous.edf < 0.99 * knots:
        grid.append(grid[-1] - _COSTLY_STEP)
        trial = exact(grid[-1])
        # Past half the knots, a fit has picked up any signal that they can resolve.
        if trial.edf > knots / 2 and trial.score > previous.score:
            break
        previous = trial
    return grid, rough_count


def _refine(score: Score, low: float, start: float, high: float, finely: bool) -> float:
    found = scipy.optimize.minimize_scalar(
        score, bounds=(low, high), method="bounded", options={"xatol": 1e-5 if finely else 1e-2}
    )
    return float(found.x if found.fun < score(start) else start)


def _polish(score: Score, start: float, least: float, most: float) -> float:
    """Find the minimum near `start` in few evaluations: usually by one parabola through three points."""
    below, centre, above = (score(start + offset) for offset in (-_PROBE, 0.0, _PROBE))
    slope, curvature = (above - below) / 2, above + below - 2 * centre
    if abs(slope) < 2 * curvature:
        return start - _PROBE * slope / curvature
    step = -math.copysign(_STEP, slope)
    while least <= start + step <= most and score(start + step) < score(start):
        start += step
    if start == most and step > 0:
        return start
    return _refine(score, start - _STEP, start, min(start + _STEP, most), finely=False)
