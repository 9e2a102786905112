"""Doubt the `weights` of a 0/1 response. The binomial family reads them as counts, but many are sampling weights."""

from functools import partial

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk
from gamformula.errors import DataError
from gamformula.families.exponential import is_integral
from gamformula.fit.shards import Predicted
from gamformula.models.additive.stages import Optimum, Prepared

_DOUBTFUL, _FAR = 2.0, 3.0  # how many times too large, or too small, the weights would make a χ² statistic
_UNLIKELY = 1e-3  # the chance that all of a cell's trials have one outcome
_LEAST_COUNT = 10  # with fewer trials it is never that small
_LEAST_CELLS = 5
_LEAST_DISPERSION = 5.0
_SHARE = 0.1  # of the dispersion that sampling weights would cause
_MOST_ROWS = 200_000
_ADVICE = "If they are survey or inverse-probability weights, pass them as `sampling_weights`."


def fractional_weight_notes(prepared: Prepared) -> list[str]:
    """Refuse fractional weights that are far from one, and warn of those somewhat nearer."""
    if not _is_binary(prepared):
        return []
    fractions, squares = prepared.data.sum(_weight_sums)
    inflation = squares / prepared.totals.weight
    if not fractions or 1 / _FAR <= inflation <= _DOUBTFUL:
        return []
    problem = (
        f"`weights` on a 0/1 response count repeated rows, but these are fractional, with a mean of "
        f"{prepared.totals.weight / prepared.totals.rows:.3g}. Are they sampling weights? Then the standard errors "
        f"would be wrong by a factor of about {max(inflation, 1 / inflation) ** 0.5:.2g}. {_ADVICE}"
    )
    if _DOUBTFUL < inflation <= _FAR:
        return [problem]
    raise DataError(f"{problem} To have them read as counts, call gf.gam with scale=1.")


def whole_weight_notes(prepared: Prepared, optimum: Optimum) -> list[str]:
    """Warn if the data contradict the weights' being counts.

    Rows with the same linear predictor form a cell. Of many true trials in a cell, some succeed and some fail, and
    Pearson's χ² is about one for each cell. Sampling weights make it about Σw² / Σw. So may a bad fit to a table of
    counts, but that has only a row for each outcome.
    """
    if not _is_binary(prepared) or prepared.totals.weights.max() < _LEAST_COUNT:
        return []
    problem = optimum.problem
    gather = partial(_cell_rows, 1 + problem.totals.rows // _MOST_ROWS)
    rows = pd.concat(problem.shards.sum_predicted(problem.to_columns @ optimum.coefficients, gather))
    cells = rows.groupby("eta").sum()
    chances = problem.family.mean(cells.index.to_numpy(float)[:, None])
    trials = cells["successes"] + cells["failures"]
    should_be_mixed = chances**trials + (1 - chances) ** trials < _UNLIKELY
    cells, chances, trials = cells[should_be_mixed], chances[should_be_mixed], trials[should_be_mixed]
    if len(cells) < _LEAST_CELLS:
        return []
    unmixed = int((cells == 0).any(axis=1).sum())
    dispersion = np.mean((cells["successes"] - trials * chances) ** 2 / (trials * chances * (1 - chances)))
    inflation = cells["squares"].sum() / trials.sum()
    if unmixed >= max(_LEAST_CELLS, len(cells) / 4):
        evidence = "many rows of large weight have no row with the same covariates and the other outcome"
    elif cells["rows"].mean() > 2 and dispersion > max(_LEAST_DISPERSION, _SHARE * inflation):
        evidence = f"the outcomes vary about the fit {dispersion:,.0f} times as much as such counts would"
    else:
        return []
    return [
        f"`weights` on a 0/1 response count repeated rows, but the data contradict that: {evidence}. The tests are "
        f"then far too confident. {_ADVICE}"
    ]


def _is_binary(prepared: Prepared) -> bool:
    """Tell whether the response is a single column of 0 and 1. Only other values give the likelihood a constant."""
    return prepared.recipe.response_width == 1 and prepared.totals.saturated_constant == 0


def _weight_sums(chunk: Chunk) -> tuple[int, float]:
    weights = chunk.response.weights
    return int((~is_integral(weights) | (weights < 0.5)).sum()), float(weights @ weights)


def _cell_rows(every: int, rows: Predicted) -> list[pd.DataFrame]:
    """Return the rows of one cell in `every`, chosen by the last bits of the rounded linear predictor."""
    eta, response = rows.eta[:, 0].astype(np.float32), rows.response
    successes = response.weights * response.y
    table = pd.DataFrame({"eta": eta, "successes": successes, "failures": response.weights - successes})
    table = table.assign(squares=response.weights**2, rows=1)
    return [table[eta.view(np.uint32) % every == 0]]
