"""The maximised marginal likelihood of a fit, whichever criterion chose its smoothness.

REML integrates over the unpenalised coefficients, so models that differ in those have scores that cannot be
compared. ML integrates over the penalised ones alone: it is the likelihood of the equivalent mixed model.
"""

import numpy as np

from gamformula.fit.criteria import Laplace
from gamformula.fit.profile import descent_for
from gamformula.fit.search import search
from gamformula.models.additive.model import Model
from gamformula.models.additive.state import FitState


def is_plain(model: Model) -> bool:
    """Tell whether a model has only unpenalised coefficients and a scale, so that no criterion matters."""
    is_penalised = model.design.penalty.penalised.any()
    return not (is_penalised or model.family.parameter_count or model.correlation_df)


def parameter_count(model: Model) -> int:
    """Count what ML estimates: unpenalised coefficients, variances, and the family's and errors' parameters."""
    penalty = model.design.penalty
    fixed = int((~penalty.penalised).sum())
    return fixed + penalty.count + model.family.parameter_count + model.has_free_scale + model.correlation_df


def maximum_likelihood(state: FitState) -> float:
    """Return the log marginal likelihood at its maximum. It is NaN if the rows are gone or the search fails."""
    model, resumable = state.model, state.resumable
    if resumable is None:
        return np.nan
    fitted = resumable.iterate.surrogate.criterion
    if fitted.name == "ML" and fitted.gamma == 1 and model.statistics.converged:
        return -model.statistics.score
    problem = resumable.problem(model)
    criterion = Laplace(problem.family, problem.totals, fitted.penalty, fitted.scale, 1.0, restricted=False)
    best = search(descent_for(problem, criterion), problem.quadratic(model.posterior.coefficients))
    return np.nan if best.failure else -criterion.score(best.value)
