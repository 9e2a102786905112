"""Search for the Box-Cox exponent λ.

REML integrates over the Mₚ unpenalised coefficients with a flat prior, so it gains Mₚ·log c when the transformed
response is multiplied by c. Near the geometric mean g, the transformation multiplies by g^(λ − 1). Left in, that
gain would make the best λ depend on the response's units, so the search takes it out.

Most models give the same fit whatever the origin and the unit of the transformed response. One search on the response
over g then finds λ along with everything else. An offset, a given `sp` or a link calls for a fit at each value of λ.
"""

from dataclasses import replace

import numpy as np
import scipy

from gamformula.data.base import Chunk
from gamformula.errors import DataError
from gamformula.families import CensoredBoxCox
from gamformula.families.box_cox import RelativeBoxCox
from gamformula.models.additive import engine
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_FIRST_STEP, _TOLERANCE = 0.1, 2e-5  # in λ
_SAME_SCORE = 1e-6
_ORIGIN = 10.0  # SciPy's tolerance is relative, so it searches for λ plus this


class BoxCoxHooks(FamilyHooks):
    """The Box-Cox family's hooks."""

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        start = prepared.family
        assert isinstance(start, CensoredBoxCox)
        if start.fixed:
            return super().optimise(prepared, options)
        log_centre = prepared.data.sum(_sum_of_logs) / prepared.totals.rows
        optimum = _in_one_search(prepared, options, start, log_centre)
        return prepared, optimum or _fit_by_fit(prepared, options, start, log_centre)


def _in_one_search(
    prepared: Prepared, options: FitOptions, start: CensoredBoxCox, log_centre: float
) -> Optimum | None:
    """Return the fit at the λ that is best for the relative response; None unless the two fits score the same."""
    if start.link.name != "identity":
        return None
    try:
        relative_family = RelativeBoxCox(start, log_centre)
        relative = engine.optimise(replace(prepared, family=relative_family), replace(options, start=None))
        exponent, log_spread = relative.best.parameters.tolist()
        family = start.with_exponent(exponent).with_parameters(np.array([log_spread + exponent * log_centre]))
        optimum = engine.optimise(replace(prepared, family=family), options)
    except DataError:
        return None
    gap = optimum.score + _flat_coefficients(optimum, options) * exponent * log_centre - relative.score
    return optimum if abs(gap) < _SAME_SCORE and not (relative.best.failure or optimum.best.failure) else None


def _fit_by_fit(prepared: Prepared, options: FitOptions, start: CensoredBoxCox, log_centre: float) -> Optimum:
    """Minimise the criterion over λ, with a fit at each value."""
    least, best = np.inf, None

    def score(position: float) -> float:
        nonlocal least, best
        exponent = float(np.clip(position - _ORIGIN, *start.exponent_limits))
        nearest = best.problem.family if best else start
        assert isinstance(nearest, CensoredBoxCox)
        trial = engine.optimise(replace(prepared, family=nearest.with_exponent(exponent)), options)
        value = trial.score + _flat_coefficients(trial, options) * (exponent - 1) * log_centre
        if best is None or value < least:
            least, best = value, trial
        return value + (position - _ORIGIN - exponent) ** 2

    first = _ORIGIN + start.exponent
    scipy.optimize.minimize_scalar(score, bracket=(first, first + _FIRST_STEP), tol=_TOLERANCE / _ORIGIN)
    assert best
    return best


def _flat_coefficients(optimum: Optimum, options: FitOptions) -> int:
    """Return Mₚ, which is zero unless the method is REML."""
    return int(np.count_nonzero(~optimum.design.penalty.penalised)) * (options.method == "REML")


def _sum_of_logs(chunk: Chunk) -> float:
    return float(np.log(chunk.response.y).sum())
