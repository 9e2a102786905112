"""Quantiles of a new response, found from nothing but the family's distribution function.

The predictive distribution function is the family's, averaged over the normal posterior of the linear
predictors. The average is a quadrature, so the result is deterministic.
"""

from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise, product
from typing import Self

import numpy as np
from scipy import special

from gamformula.families import Family, Gaussian
from gamformula.linalg import EPSILON, Array
from gamformula.parallel import split_rows, threaded_map

_NODES = (4, 9, 41, 161, 641)  # along the first predictor; each rule checks the answer of the one before
_AGREEMENT = 1e-3  # between two rules, as a share of the probability in the tail
_BLOCK = 2**17  # evaluations of the distribution function at once
_PROBIT_TOLERANCE, _LARGEST_PROBIT = 1e-9, 40.0
_TINY, _LEAST_TAIL = 1e-300, 1e-12


@dataclass(frozen=True)
class Mixture:
    """Each row's response distribution, averaged over points of shape (n, nodes, K) with some masses."""

    family: Family
    points: Array
    masses: Array
    weights: Array
    scale: float

    @classmethod
    def of(
        cls, family: Family, eta: Array, eta_covariance: Array, weights: Array, scale: float, count: int
    ) -> Self:
        nodes, masses = _rule(count, eta.shape[1])
        points = eta[:, None] + nodes @ _lower_roots(eta_covariance).transpose(0, 2, 1)
        allowed = family.allows(family.responses(points.reshape(-1, eta.shape[1]))[:, 0])
        return cls(family, points, masses * allowed.reshape(len(eta), -1), weights, scale)

    def cdf(self, y: Array, rows: Array) -> Array:
        """Evaluate for some of the rows. Points beyond the range of the link are left out."""
        _, count, predictors = self.points.shape
        if not len(rows):
            return np.zeros(0)
        eta = self.points[rows].reshape(-1, predictors)
        weights = np.repeat(self.weights[rows], count)
        values = self.family.cdf(np.repeat(y, count), eta, weights, self.scale).reshape(-1, count)
        masses = np.where(np.isnan(values), 0, self.masses[rows])
        return np.clip(np.sum(masses * np.nan_to_num(values), axis=1) / masses.sum(axis=1), 0, 1)


def response_quantile(
    family: Family,
    eta: Array,
    eta_covariance: Array | None,
    weights: Array,
    scale: float,
    probability: float | Array,
) -> Array:
    """Return the smallest response at which each row's distribution function reaches its probability.

    `eta_covariance`, of shape (n, K, K), is the uncertainty in `eta`. Without it `eta` is taken as known.
    """
    result = np.full(len(eta), np.nan)
    pending, probabilities = np.arange(len(eta)), np.broadcast_to(probability, len(eta))
    rules = list(pairwise((*_NODES, _NODES[-1])))
    if eta_covariance is None:
        rules = [(1, 1)]
        eta_covariance = np.broadcast_to(0.0, (*eta.shape, eta.shape[1]))

    def solve(counts: tuple[int, int], rows: Array) -> Array:
        """Fill in some rows, and return those that need a finer rule."""
        coarse, fine = (
            Mixture.of(family, eta[rows], eta_covariance[rows], weights[rows], scale, n) for n in counts
        )
        centre, spread = _first_guess(family, eta[rows], weights[rows], scale)
        found = _invert(coarse, probabilities[rows], centre, spread)
        result[rows] = found
        if counts[0] == counts[1]:
            return rows[:0]
        own = np.flatnonzero(np.isfinite(found))
        at = [found[own]]
        if family.discrete:  # such a quantile is only right if the step before it is right too
            at.append(found[own] - 0.5 / np.maximum(weights[rows[own]], 1))
        error = np.max([np.abs(fine.cdf(y, own) - coarse.cdf(y, own)) for y in at], axis=0)
        wanted = probabilities[rows[own]]
        return rows[own[error > _AGREEMENT * np.minimum(wanted, 1 - wanted)]]

    for counts in rules:
        if len(pending):
            nodes = len(_rule(counts[1], eta.shape[1])[1])
            runs = [pending[run] for run in split_rows(len(pending), max(_BLOCK // nodes, 1))]
            pending = np.concatenate(list(threaded_map(partial(solve, counts), runs)))
    return result


def score_quantile(
    family: Family,
    eta: Array,
    eta_covariance: Array | None,
    weights: Array,
    scale: float,
    scores: float | Array,
) -> Array:
    """Return the responses that have some normal scores: the quantiles at Φ(score)."""
    if family.linear or (isinstance(family, Gaussian) and eta_covariance is None):
        variances = 0 if eta_covariance is None else eta_covariance[:, 0, 0]
        return family.mean(eta) + scores * np.sqrt(variances + scale / weights)
    probabilities = np.clip(special.ndtr(scores), _LEAST_TAIL, 1 - _LEAST_TAIL)
    return response_quantile(family, eta, eta_covariance, weights, scale, probabilities)


@cache
def _rule(count: int, predictors: int) -> tuple[Array, Array]:
    """Return nodes and masses for a standard normal vector.

    Only the first predictor, a location, can be uncertain enough to make the integrand a sharp step.
    Even spacing suits that better than Gauss's nodes do.
    """
    grid = np.linspace(-5.5, 5.5, count)
    first = special.roots_hermitenorm(count) if count < 20 else (grid, np.exp(-(grid**2) / 2))
    later = special.roots_hermitenorm(min(count, 7 if predictors == 2 else 3))
    axes = [first] + [later] * (predictors - 1)
    nodes, masses = (np.array(list(product(*parts))) for parts in zip(*axes, strict=True))
    return nodes, masses.prod(axis=1)


def _lower_roots(eta_covariance: Array) -> Array:
    """Return each row's Cholesky factor, which LAPACK would refuse if a predictor had no variance."""
    roots = np.zeros(eta_covariance.shape)
    rest = np.array(eta_covariance)
    for k in range(eta_covariance.shape[1]):
        pivot = rest[:, k, k, None]
        roots[:, k:, k] = np.where(pivot <= 0, 0, rest[:, k:, k] / np.sqrt(pivot))
        rest -= roots[:, :, k, None] * roots[:, None, :, k]
    return roots


def _first_guess(family: Family, eta: Array, weights: Array, scale: float) -> tuple[Array, Array]:
    """Return a typical response and a rough spread."""
    centre = family.mean(eta)
    spread = np.sqrt(scale * family.response_variance(eta, weights))
    centre = np.where(np.isfinite(centre), centre, family.responses(eta)[:, 0])
    spread = np.where(np.isfinite(spread) & (spread > 0), spread, np.where(centre == 0, 1, np.abs(centre)))
    return centre, np.maximum(spread, 4 * EPSILON * np.abs(centre))


def _invert(mixture: Mixture, probabilities: Array, centre: Array, spread: Array) -> Array:
    low, high = (_bracket_end(mixture, probabilities, centre, sign * spread) for sign in (-1, 1))
    rows = np.flatnonzero(np.isfinite(high - low))
    result = np.where(np.isinf(high), high, np.where(np.isinf(low), low, np.nan))
    searches = [_at_zero]
    if mixture.family.discrete:  # counts, then proportions of trials
        trials = np.maximum(np.round(mixture.weights), 1)
        searches += [partial(_on_lattice, np.ones(len(low))), partial(_on_lattice, trials)]
    for search in (*searches, _by_root):
        result[rows] = search(mixture, probabilities, rows, low, high)
        rows = rows[np.isnan(result[rows])]
    return result


def _bracket_end(mixture: Mixture, probabilities: Array, centre: Array, step: Array) -> Array:
    """Walk in growing steps until the quantile has been passed."""
    end = centre + 2 * step
    rows = np.flatnonzero(np.isfinite(centre))
    for count in range(1, 40):
        values = mixture.cdf(end[rows], rows)
        end[rows[np.isnan(values)]] = np.nan
        rows = rows[np.where(step[rows] > 0, values < probabilities[rows], values >= probabilities[rows])]
        end[rows] += step[rows] * 2.0 ** (count * (1 + count // 4))
    end[rows] = np.copysign(np.inf, step[rows])
    return end


# Each search returns the quantiles of `rows`, or NaN to leave them to the next. It may narrow the bracket.


def _at_zero(mixture: Mixture, probabilities: Array, rows: Array, low: Array, high: Array) -> Array:
    """Try zero, where many distributions start and some have an atom."""
    before, after = (-1e-8, 1e-14) if mixture.family.discrete else (-_TINY, 0.0)
    across = rows[(low[rows] < 0) & (high[rows] >= 0)]
    reached = mixture.cdf(np.full(len(across), after), across) >= probabilities[across]
    low[across[~reached]], high[across[reached]] = 0, 0
    across = across[reached]
    atoms = across[mixture.cdf(np.full(len(across), before), across) < probabilities[across]]
    return np.where(np.isin(rows, atoms), 0, np.nan)


def _on_lattice(
    parts: Array, mixture: Mixture, probabilities: Array, rows: Array, low: Array, high: Array
) -> Array:
    """Bisect among the multiples of 1 / `parts`, and accept one at which the function jumps."""
    parts = parts[rows]
    below = np.floor(low[rows] * parts)
    above = np.ceil(high[rows] * parts)
    while True:
        resolution = np.maximum(1, 4 * EPSILON * np.abs(above))
        active = np.flatnonzero(above - below > resolution)
        if not len(active):
            break
        middle = np.floor((below[active] + above[active]) / 2)
        reached = mixture.cdf(middle / parts[active], rows[active]) >= probabilities[rows[active]]
        above[active[reached]] = middle[reached]
        below[active[~reached]] = middle[~reached]
    before = above / parts - 1e-4 / np.maximum(mixture.weights[rows], 1)
    return np.where(mixture.cdf(before, rows) < probabilities[rows], above / parts, np.nan)


def _by_root(mixture: Mixture, probabilities: Array, rows: Array, low: Array, high: Array) -> Array:
    """Find the root on the probit scale, where the function is nearly straight."""
    from scipy.optimize.elementwise import find_root  # slow to import

    def excess(y: Array, which: Array) -> Array:
        probit = special.ndtri(mixture.cdf(y, which)).clip(-_LARGEST_PROBIT, _LARGEST_PROBIT)
        return probit - special.ndtri(probabilities[which])

    if not len(rows):
        return np.zeros(0)
    found = find_root(excess, (low[rows], high[rows]), args=(rows,), tolerances={"fatol": _PROBIT_TOLERANCE})
    # If the function jumps over the probability, the quantile is the bracket's upper end.
    return np.where(np.abs(found.f_x) <= _PROBIT_TOLERANCE, found.x, found.bracket[1])
