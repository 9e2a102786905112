"""The tables of `check`: mgcv's test of each basis, and what the plots of the residuals show."""

import numpy as np
import pandas as pd
import scipy
from scipy import special

from gamformula.design.terms import Design, Term
from gamformula.families import Family, Response
from gamformula.formula.rows import Rows, points
from gamformula.inference import statistics
from gamformula.inference.misfit.serial import Series
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array

MOST_ROWS = 5000  # in one test or plot
_SHUFFLES = 400
_NEIGHBOURS = 3
_FEWEST_ROWS = 6
_MOST_LAGS = 30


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
    nearest = scipy.spatial.KDTree(x).query(x, _NEIGHBOURS + 1)[1][:, 1:]
    return np.repeat(np.arange(len(x)), _NEIGHBOURS), nearest.ravel()


def autocorrelation_table(series: Series | None, level: float) -> pd.DataFrame:
    """Return the correlation at each lag that has enough pairs, with the range that independence would give."""
    lags = range(1, min(_MOST_LAGS, len(series.values) // 4) + 1) if series else ()
    found = [(lag, *series.at_lag(lag)) for lag in lags if series]
    table = pd.DataFrame(found, columns=["lag", "correlation", "p_value", "pairs"], dtype=float)
    table = table.astype({"lag": int}).set_index("lag").dropna()
    reach = special.ndtri((1 + level) / 2) / np.sqrt(table.pop("pairs"))
    return table.assign(lower=-reach, upper=reach)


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
