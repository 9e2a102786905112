"""Fit the curve that a smooth missed, to learn how large it is and what basis would hold it.

The residuals are regressed on cosines of the covariates, from the lowest frequency up. With the scores s, the
weights W and the cosines Φ, let LLᵀ = ΦᵀWΦ. Then the squares of L⁻¹Φᵀs are what each cosine adds to the score
statistic of those before it, so one factorisation serves every number of them.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg

from gamformula.inference.misfit.cells import Smooth
from gamformula.inference.misfit.sample import Residuals
from gamformula.linalg import Array

_MOST_COSINES = 400
_KNOTS = np.linspace(0, 1, 9)  # quantiles, between which a covariate is stretched to be about uniform
_RIDGE = 1e-6  # ties and gaps make some cosines depend on others
_CHARGE, _STRONG = 2.5, 9.0  # what a cosine must add to be kept, and to count in the size; noise adds one
_COVERED = 0.99  # of the missed variance
_MANY_PLACES = 40  # distinct points: enough to tell a curve from noise that the rows at each one share
_BEYOND_REACH = 1.3  # a sharp end to the frequencies would ring
_FEWEST_CYCLES = 5  # for a wave to be called a period


@dataclass(frozen=True)
class MissedCurve:
    """What one copy of a smooth left in the residuals.

    Attributes
    ----------
    smooth : Smooth
    copy : int
    share : float
        Its share of the variance of that copy's residuals.
    variance : float
        Its weighted variance, summed over that copy's rows and divided by the number of all the rows.
    ratio : float
        What the cosines explain, over what they would of noise.
    half_cycles : ndarray of int
        The highest frequency that matters in each covariate, over its range.
    knots, frequencies, coefficients : ndarray
        The curve itself.
    is_in_time : bool
        Whether its covariate looks like time.
    """

    smooth: Smooth
    copy: int
    share: float
    variance: float
    ratio: float
    half_cycles: Array
    knots: Array
    frequencies: Array
    coefficients: Array
    is_in_time: bool = False

    @property
    def period(self) -> float | None:
        """The length of a cycle in its only covariate, if it is mostly one wave that repeats often."""
        if len(self.knots) > 1:
            return None
        power = self.coefficients**2
        peak = int(power.argmax())
        near = np.arange(max(peak - 1, 0), min(peak + 2, len(power)))
        if peak < 2 * _FEWEST_CYCLES or power[near].sum() < power.sum() / 2:
            return None
        return float(2 * np.ptp(self.knots) / np.average(near, weights=power[near]))

    def share_within(self, half_cycles: int) -> float:
        """Return the part of `share` that lies in frequencies of at most so many half cycles."""
        power = self.coefficients**2
        return self.share * float(power[self.frequencies.sum(axis=1) <= half_cycles].sum() / power.sum())

    def removed_from(self, rows: Residuals) -> Residuals:
        """Return the residuals that would be left if the model held the curve."""
        own, points, multiplier = rows_of_copy(rows, self.smooth, self.copy)
        step = np.zeros(len(rows))
        step[own] = multiplier * (_cosines(points, self.knots, self.frequencies) @ self.coefficients)
        return rows.moved(self.smooth.predictor, step)


def functions_for(half_cycles: Array) -> int:
    """Return how many functions a basis needs to reach some frequencies, if it treats all directions alike.

    It cannot reach the frequency f in one direction without reaching it in all d, which takes C(f + d, d).
    """
    return math.comb(round(np.linalg.norm(half_cycles)) + len(half_cycles), len(half_cycles))


def rows_of_copy(rows: Residuals, smooth: Smooth, copy: int) -> tuple[Array, Array, Array]:
    """Return the positions of the rows on one copy of a smooth, their covariates and their multipliers."""
    copies, multiplier = (np.broadcast_to(values, len(rows)) for values in smooth.placed(rows))
    own = np.flatnonzero((copies == copy) & (multiplier != 0))
    return own, np.column_stack([rows.columns[key][own] for key in smooth.keys]), multiplier[own]


def missed_curve(
    rows: Residuals, smooth: Smooth, copy: int, clusters: tuple[str, ...], reach: float
) -> MissedCurve | None:
    """Fit the residuals of one copy of a smooth, with frequencies to a little beyond `reach` half cycles.

    `clusters` are the keys of factors whose rows may be alike.
    """
    own, points, multiplier = rows_of_copy(rows, smooth, copy)
    scores = multiplier * rows.scores[smooth.predictor, own]
    weights = multiplier**2 * rows.weights[smooth.predictor, own]
    places = _places(points)
    distinct = places.max() + 1
    most = min(_MOST_COSINES, len(own) // 3, distinct if distinct < _MANY_PLACES else distinct * 2 // 5)
    most = int(min(most, _BEYOND_REACH * (reach + 2)))
    if most < 3:
        return None
    knots = np.quantile(points, _KNOTS, axis=0).T
    frequencies = _frequencies(points.shape[1])[:most]
    cosines = _cosines(points, knots, frequencies)
    weighted = np.sqrt(weights)[:, None] * cosines
    root = linalg.cholesky(weighted.T @ weighted + _RIDGE * weights.sum() * np.eye(most), lower=True)
    effects = linalg.solve_triangular(root, scores @ cosines, lower=True)

    total = scores @ (scores / weights)
    noise = max((total - effects @ effects) / (len(own) - most), _RIDGE * total / len(own))
    gains = effects**2 - _CHARGE * noise
    emptied = slice(smooth.size)  # by the fit, which is no fault of the rest
    gains[emptied] = gains[emptied].clip(0)
    kept = int(gains.cumsum().argmax()) + 1
    root, effects, cosines = root[:kept, :kept], effects[:kept], cosines[:, :kept]
    coefficients = linalg.solve_triangular(root.T, effects)

    # The sandwich says what noise would explain, if its variance is unequal or some rows share it.
    left = scores - weights * (cosines @ coefficients)
    influences = linalg.solve_triangular(root, cosines.T * left, lower=True)
    units = [rows.columns[key][own] for key in clusters]
    if _MANY_PLACES <= distinct < len(own):
        units.append(places)
    by_chance = max(
        kept * noise,
        np.sum(influences**2),
        *(_shared_noise(influences, codes, kept) for codes in units),
    )
    missed = effects @ effects - by_chance
    half_cycles = _half_cycles(frequencies[:kept], effects**2 - _STRONG * noise)
    ratio = effects @ effects / by_chance
    return MissedCurve(
        smooth,
        copy,
        missed / total,
        missed / len(rows),
        ratio,
        half_cycles,
        knots,
        frequencies[:kept],
        coefficients,
    )


def _places(points: Array) -> Array:
    """Give each distinct point a number."""
    return np.unique(points[:, 0] if points.shape[1] == 1 else points, axis=0, return_inverse=True)[1].ravel()


def _shared_noise(influences: Array, codes: Array, fitted: int) -> float:
    """Return the trace of the clustered sandwich, allowing for what the fit has taken out of the clusters."""
    order = codes.argsort()
    starts = np.unique(codes[order], return_index=True)[1]
    trace = np.sum(np.add.reduceat(influences[:, order], starts, axis=1) ** 2)
    return float(trace / max(1 - fitted / len(starts), 0.1))


@cache
def _frequencies(dimension: int) -> Array:
    """List the half cycles of products of cosines, in order of their sum."""
    found: list[Array] = []
    for total in itertools.count():
        for axes in itertools.combinations_with_replacement(range(dimension), total):
            found.append(np.bincount(np.array(axes, dtype=np.intp), minlength=dimension))
        if len(found) >= _MOST_COSINES:
            break
    return np.array(found[:_MOST_COSINES])


def _cosines(points: Array, knots: Array, frequencies: Array) -> Array:
    result = np.ones((len(frequencies), len(points)))
    for values, own_knots, own in zip(points.T, knots, frequencies.T, strict=True):
        turn = np.exp(1j * np.pi * np.interp(values, own_knots, _KNOTS))
        powers = np.ones((own.max() + 1, len(points)), dtype=complex)
        powers[1:] = turn
        result *= powers.cumprod(axis=0).real[own]  # far quicker than so many cosines
    return result.T


def _half_cycles(frequencies: Array, gains: Array) -> Array:
    """Return, for each covariate, the frequency below which nearly all the clear gains lie."""
    gains = np.maximum(gains, 0)
    if not gains.any():
        return frequencies.max(axis=0)
    reached = [np.bincount(own, gains).cumsum() for own in frequencies.T]
    return np.array([np.searchsorted(own, _COVERED * own[-1]) for own in reached])
