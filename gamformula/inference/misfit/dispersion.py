"""Set the spread of the residuals, and the number of zeros, against what the family allows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.data.base import Chunk
from gamformula.errors import FormulaError
from gamformula.families import Family, Response
from gamformula.families.exponential import is_integral
from gamformula.inference.misfit.sample import FittedRows
from gamformula.inference.statistics import Statistics
from gamformula.linalg import Array

# Fractional weights with a larger mean inflate every test as overdispersion does, and have the same mend.
_HEAVY_WEIGHTS = 3


class Dispersion(NamedTuple):
    """The Pearson statistic over its degrees of freedom and the scale, and a test that it is above one."""

    ratio: float
    p_value: float


class Zeros(NamedTuple):
    """How many responses are zero, how many the model expects, and a test that there are more."""

    observed: int
    expected: float
    p_value: float


def can_be_overdispersed(family: Family, stats: Statistics) -> bool:
    """Tell whether the model fixes the variance, rather than estimating it."""
    fixes_variance = stats.scale_known and (family.discrete or family.scale is None)
    return fixes_variance and not family.categorical and stats.residual_df >= 1


def is_binary(family: Family, response: Response) -> bool:
    """Tell whether each row is a single trial, or some with one outcome. Such rows have no spread to show."""
    single = response.trials is None or bool((response.trials == 1).all())
    return family.counts_trials and single and bool(((response.y == 0) | (response.y == 1)).all())


def dispersion(rows: FittedRows, stats: Statistics) -> tuple[Dispersion, float] | None:
    """Measure overdispersion, unless the response cannot show it. Also return a steadier ratio.

    The square r² of a count's Pearson residual has a variance of about 2 + 1/v, where v is the count's own. One
    event among rare ones would swamp their sum. So the test and the steadier ratio weight each r² by
    a = 2v / (1 + 2v), which leaves Σ a·r² about χ² on Σ a degrees of freedom.
    """
    family = rows.family
    as_given, as_repeats, flags = rows.sum(partial(_dispersion_sums, family, stats.scale))
    varied, not_counts, fractional, weight_total = flags
    is_weighted = not_counts or (fractional and weight_total > _HEAVY_WEIGHTS * stats.nobs)
    count, pearson, weight, weighted, *moments = as_given if is_weighted else as_repeats
    if not varied or not np.isfinite([pearson, weighted]).all() or not weight > 0:
        return None
    free = 1 - stats.edf / (stats.nobs if fractional else count)
    steady, df = weighted / (weight * free), weight * free * (stats.nobs / count if fractional else 1)
    if len(family.parameters) or stats.scale != family.scale:  # the tails are not those of a Poisson count
        observed = moments[2] - 2 * steady * moments[1] + steady**2 * moments[0]
        df = min(df, 2 * (weight * free) ** 2 / observed)
    return Dispersion(float(pearson / (count * free)), float(special.chdtrc(df, df * steady))), float(steady)


def _dispersion_sums(family: Family, scale: float, chunk: Chunk, eta: Array) -> tuple[Array, Array, Array]:
    response = chunk.response.as_observed()
    single, repeats = _as_repeats(family, response)
    is_censored = response.extra is not None  # such a row has no residual
    shows_spread = not (is_censored or is_binary(family, response))
    fractional = repeats is not None and not is_integral(repeats).all()
    flags = np.array([shows_spread, repeats is None, fractional, 0 if repeats is None else repeats.sum()])
    as_given = _moments(family, response, eta, scale, np.ones(len(eta)))
    same = repeats is None or (repeats == 1).all()
    return as_given, as_given if same else _moments(family, single, eta, scale, repeats), flags


def _moments(family: Family, response: Response, eta: Array, scale: float, repeats: Array) -> Array:
    variances = family.response_variance(eta, response.weights)
    raw = family.response_residuals(response, eta)
    squares = np.where(raw == 0, 0, raw * raw / (variances * scale))
    a = 1 / (1 + 0.5 / (variances * response.weights**2)) if family.discrete else np.ones(len(eta))
    weighted = a * squares
    return np.array([np.ones(len(a)), squares, a, weighted, a * a, a * weighted, weighted**2]) @ repeats


def _as_repeats(family: Family, response: Response) -> tuple[Response, Array | None]:
    """Read the weights as numbers of identical rows, if they can be: return one of each, and those numbers.

    Weights on whole counts are that, or shares of that. As exposures they would have made the counts into rates.
    """
    if family.counts_trials:
        own = response.weights if response.trials is None else response.trials
    elif family.discrete and is_integral(response.y).all():
        own = np.ones(len(response.y))
    else:
        return response, None
    return replace(response, weights=own), response.weights / own


def excess_zeros(family: Family, response: Response, eta: Array, stats: Statistics) -> Zeros | None:
    """Count the zeros, if the family says how many to expect.

    Their variance is Σ p(1 − p), less the part that fitting the intercept removes (van den Broek 1995).
    """
    has_law = stats.scale_known or family.dispersion
    if not has_law or family.categorical or response.extra is not None or is_binary(family, response):
        return None
    if not family.has_mean or response.y.min() < 0:
        return None
    response, repeats = _as_repeats(family, response)
    repeats = np.ones(len(eta)) if repeats is None else repeats
    at_zero = replace(response, y=np.zeros(len(eta)))
    try:
        below, up_to = family.probability_bounds(at_zero, eta, stats.scale)
    except FormulaError:  # the family has no distribution function
        return None
    chances = up_to - below
    if not chances.any():
        return None
    observed, expected = repeats @ (response.y == 0), repeats @ chances
    variance = repeats @ (chances * (1 - chances))
    if family.fisher:
        _, scores, information = family.derivatives(at_zero, eta, expected=True)
        unit = 1 if family.dispersion else stats.scale
        fitted = (repeats @ (chances * scores[:, 0])) ** 2 / (unit * repeats @ information[:, 0, 0])
        variance = max(variance - fitted, 0.01 * variance)
    z = (observed - expected - 0.5) / np.sqrt(variance)
    return Zeros(round(observed), float(expected), float(special.ndtr(-z)))
