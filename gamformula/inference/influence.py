"""Leverage and Cook's distance, for any number of linear predictors.

For one row let V be the covariance of its linear predictors at a scale of one, W its information and s
its score. The leverage is tr(VW). One Newton step without the row moves the coefficients by a squared
distance of uᵀVu in the metric of their posterior, where u = (I − WV)⁻¹s. With one predictor that is
Cook's usual formula.
"""

import numpy as np

from gamformula.design.terms import Design
from gamformula.families import Family, Response
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.shards import Shard
from gamformula.formula.rows import Rows
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array
from gamformula.parallel import split_rows

_BLOCK = 2**19
_SINGULAR = 1e-10  # the row has a coefficient to itself, so there is no fit without it


def influence(
    family: Family, design: Design, posterior: Posterior, rows: Rows, response: Response, eta: Array
) -> Array:
    """Return each row's leverage and Cook's distance, as two columns."""
    layout, identity = design.layout, np.eye(eta.shape[1])
    middle = design.to_columns.congruent(posterior.inverse).on_pattern()
    result = np.empty((len(rows), 2))
    unit = posterior.scale * posterior.edf.sum()

    for run in split_rows(len(rows), _BLOCK):
        eta_covariance = linear_predictors(layout, rows.take(run), np.zeros(layout.size), middle)[1]
        _, score, information = family.derivatives(response.take(run), eta[run], expected=family.fisher)
        rest = identity - information @ eta_covariance
        usable = np.abs(np.linalg.det(rest)) > _SINGULAR
        moves = np.linalg.solve(np.where(usable[:, None, None], rest, identity), score[:, :, None])[:, :, 0]
        result[run, 0] = np.einsum("njk,nkj->n", eta_covariance, information)
        result[run, 1] = np.where(
            usable, np.einsum("nj,njk,nk->n", moves, eta_covariance, moves) / unit, np.nan
        )
    return result


def whitened_influence(design: Design, posterior: Posterior, problem: CorrelatedProblem) -> Array:
    """Do the same for the whitened rows of a model with correlated errors."""
    middle = design.to_columns.congruent(posterior.inverse).on_pattern()
    columns, unit = design.to_columns @ posterior.coefficients, posterior.scale * posterior.edf.sum()

    def measure(shard: Shard) -> list[Array]:
        ((matrix, residuals, _),) = problem.whitened(columns, [problem.errors], shard)
        leverage = matrix.row_quadratic(middle, matrix)
        moves = residuals / np.where(1 - leverage > _SINGULAR, 1 - leverage, np.nan)
        return [np.column_stack([leverage, moves**2 * leverage / unit])]

    return problem.errors.groups.restored(np.vstack(problem.shards.sum(measure)))
