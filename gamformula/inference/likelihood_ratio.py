"""The restricted likelihood ratio test that a variance is zero, with its exact null law (Crainiceanu and Ruppert 2004).

The data come down to r independent components zₛ. If the variance is t, they have the variances 1 + tμₛ, and twice
the log of the likelihood ratio is

    L(t) = Σ zₛ² tμₛ / (1 + tμₛ) − Σ log(1 + tμₛ).

The statistic is the largest L(t), so its law allows for t being estimated. Its second sum is discounted by 15%,
which costs about a point of power against the smoothest component and gains several against later ones.

Write z = Rw, with w a unit vector. Each L(t) rises with R², whose law is χ²ᵣ. So only the directions w are
simulated, and the tail in R is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.linalg import Array

_DISCOUNT = 0.85
_STEP = 0.25  # in log t
_FAINTEST = 0.01  # tμ for the first component; so near zero, L(t) orders the data as the score test does
_DRAWS, _PROPOSALS = 8000, 8


class Components(NamedTuple):
    """Each zₛ², in units of the scale, and μₛ."""

    squares: Array
    gains: Array


def likelihood_ratio_test(components: Components, residual_df: float) -> tuple[float, float]:
    """Return the statistic and its p-value. `residual_df` is that of the scale."""
    squares, gains = components.squares, components.gains / components.gains.max()
    highest = np.log(10 * max((squares / gains).max(), 100))
    signals = np.outer(
        np.exp(np.arange(np.log(_FAINTEST), highest, _STEP)), gains
    )  # tμ, with a row for each t
    shares, costs = signals / (1 + signals), _DISCOUNT * np.log1p(signals).sum(axis=1)
    statistic = float((shares @ squares - costs).max())

    directions, weights = _directions(signals, statistic)
    least_squared_radii = ((statistic + costs) / (directions @ shares.T)).min(axis=1).clip(0)
    rank = len(gains)
    if np.isinf(residual_df):
        tails = special.chdtrc(rank, least_squared_radii)
    else:
        tails = special.fdtrc(rank, residual_df, least_squared_radii / rank)
    return max(statistic, 0.0), float(min(weights @ tails, 1))


def _directions(signals: Array, statistic: float) -> tuple[Array, Array]:
    """Return the squared entries of some directions, a row for each, and weights that make them stand for all.

    Only few directions give a large statistic, so they are drawn at values of t that would make it typical. Against
    the uniform law, those drawn at t have the density ∏(1 + tμₛ)^(−1/2) · (Σ wₛ² / (1 + tμₛ))^(−r/2).
    """
    typical = (signals - np.log1p(signals)).sum(axis=1)
    targets = np.linspace(0, 2 * np.sqrt(max(statistic, 1)), _PROPOSALS) ** 2
    variances = 1 + signals[np.searchsorted(typical, targets).clip(max=len(signals) - 1)]
    rank = signals.shape[1]

    normals = np.random.default_rng(0).standard_normal((_DRAWS, rank))
    squares = normals**2 * np.repeat(variances, _DRAWS // _PROPOSALS, axis=0)
    directions = squares / squares.sum(axis=1, keepdims=True)
    log_densities = -(np.log(variances).sum(axis=1) + rank * np.log(directions @ (1 / variances).T)) / 2
    return directions, special.softmax(-special.logsumexp(log_densities, axis=1))
