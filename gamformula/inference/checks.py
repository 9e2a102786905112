"""Checks that the bases are large enough, and that the residuals behave as the family says."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import spatial, special

from gamformula.design.terms import Design, Term
from gamformula.families import Family, Response
from gamformula.formula.rows import Rows, points
from gamformula.inference import statistics
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array
from gamformula.parallel import split_rows

MOST_ROWS = 5000  # in one test or plot
_SHUFFLES = 400
_NEIGHBOURS = 3
_FEWEST_ROWS = 6


class Dispersion(NamedTuple):
    """The Pearson statistic over its degrees of freedom and the scale, and a test that it is above one."""

    ratio: float
    p_value: float


def predictor_residuals(family: Family, response: Response, eta: Array) -> Array:
    """Return, for each linear predictor, residuals in which a pattern that it missed would show."""
    first = statistics.residuals(family, response, eta, "deviance")[:, None]
    usable = not family.categorical and np.isfinite(first).all()
    if usable and eta.shape[1] == 1:
        return first
    scores = family.derivatives(response, eta).score
    return np.hstack([first, scores[:, 1:]]) if usable else scores


def basis_table(
    design: Design, posterior: Posterior, rows: Rows, residuals: Array, rng: np.random.Generator
) -> pd.DataFrame:
    """Test each smooth for pattern left in the residuals (Wood 2017, section 5.9). The rows are shuffled."""
    table = [
        (
            len(term.names),
            posterior.edf[design.internal(term)].sum(),
            *_basis_test(design, term, rows, residuals[:, design.layout.predictors[term.source]], rng),
        )
        for term in design.smooths
    ]
    labels = [term.label for term in design.smooths]
    return pd.DataFrame(table, labels, ["k", "edf", "k_index", "p_value"], dtype=float).astype({"k": int})


def _basis_test(
    design: Design, term: Term, rows: Rows, residuals: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Compare the differences of neighbouring residuals with those of shuffled ones."""
    source = design.layout.penalised[term.source]
    curve = source.curve
    own = source.rows_on_curve(rows, term.label)[:MOST_ROWS]
    if curve is None or len(own) < _FEWEST_ROWS:
        return np.nan, np.nan
    residuals = residuals[own]
    square = np.mean(residuals**2)
    if not square > 0:
        return np.nan, np.nan
    left, right = _neighbours(points(rows.take(own), curve.keys), curve.basis.isotropic, rng)

    def index(values: Array) -> float:
        return float(np.mean((values[left] - values[right]) ** 2) / (2 * square))

    observed = index(residuals)
    lower = sum(index(rng.permutation(residuals)) <= observed for _ in range(_SHUFFLES))
    return observed, (lower + 1) / (_SHUFFLES + 1)


def _neighbours(x: Array, isotropic: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """Pair each point with the next, or in several dimensions with its nearest few."""
    if x.shape[1] == 1:
        order = np.argsort(x[:, 0], kind="stable")
        return order[:-1], order[1:]
    ranges = np.ptp(x, axis=0)
    ranges = np.full_like(ranges, ranges.max()) if isotropic else ranges
    x = (x - x.min(axis=0)) / np.where(ranges > 0, ranges, 1) + 1e-7 * rng.random(x.shape)  # breaks ties
    nearest = spatial.KDTree(x).query(x, _NEIGHBOURS + 1)[1][:, 1:]
    return np.repeat(np.arange(len(x)), _NEIGHBOURS), nearest.ravel()


def dispersion(
    family: Family, response: Response, eta: Array, stats: statistics.Statistics
) -> Dispersion | None:
    """Measure overdispersion, unless the model estimates its own spread or the response cannot show it.

    The test uses the observed variance of the squared residuals, since the chi-squared law fails for
    small counts.
    """
    if not stats.scale_known or family.categorical or not (family.discrete or family.scale is None):
        return None
    sums, binary = np.zeros(2), True
    for run in split_rows(len(eta)):
        own = response.take(run)
        squares = statistics.residuals(family, own, eta[run], "scaled.pearson", stats.scale) ** 2
        sums += squares.sum(), squares @ squares
        binary &= bool(((own.y == 0) | (own.y == 1)).all() and own.trials is None)
    if binary or not np.isfinite(sums).all() or stats.residual_df < 1:
        return None
    z = (sums[0] - stats.residual_df) / np.sqrt(sums[1] - sums[0] ** 2 / stats.nobs)
    return Dispersion(float(sums[0] / stats.residual_df), float(special.ndtr(-z)))


def qq_table(
    residuals: Array, index: pd.Index, level: float | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Set sorted residuals against normal quantiles, with a pointwise envelope from simulated samples.

    Under the model quantile residuals are standard normal, whatever the family, so those are simulated.
    Other residuals have no known law, and so no `level` and no envelope.
    """
    order, count = np.argsort(residuals), len(residuals)
    lower = upper = np.full(count, np.nan)
    if level:
        simulated = np.sort(rng.standard_normal((_SHUFFLES, count)), axis=1)
        lower, upper = np.quantile(simulated, [(1 - level) / 2, (1 + level) / 2], axis=0)
    theoretical = special.ndtri((np.arange(count) + 0.5) / count)
    columns = {"theoretical": theoretical, "residual": residuals[order], "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index[order])


def histogram_table(residuals: Array) -> pd.DataFrame:
    """Bin residuals, beside the counts that standard normal ones would have."""
    counts, edges = np.histogram(residuals, int(np.clip(np.sqrt(len(residuals)), 5, 40)))
    expected = len(residuals) * np.diff(special.ndtr(edges))
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "count": counts, "expected": expected})
