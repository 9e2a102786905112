"""Search for the Box-Cox exponent λ, with a fit at each value.

REML integrates over the Mₚ unpenalised coefficients with a flat prior, so it gains Mₚ·log c when the transformed
response is multiplied by c. Near the geometric mean g, the transformation multiplies by g^(λ − 1). Left in, that
gain would make the best λ depend on the response's units, so the search takes it out.
"""

from dataclasses import replace

import numpy as np
import scipy

from gamformula.data.base import Chunk
from gamformula.families import CensoredBoxCox
from gamformula.models.additive import engine
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_FIRST_STEP, _TOLERANCE = 0.1, 2e-5  # in λ
_ORIGIN = 10.0  # SciPy's tolerance is relative, so it searches for λ plus this


class BoxCoxHooks(FamilyHooks):
    """The Box-Cox family's hooks."""

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        start = prepared.family
        assert isinstance(start, CensoredBoxCox)
        if start.fixed:
            return super().optimise(prepared, options)
        log_centre = prepared.data.sum(_sum_of_logs) / prepared.totals.rows
        least, best = np.inf, None

        def score(position: float) -> float:
            nonlocal least, best
            exponent = float(np.clip(position - _ORIGIN, *start.exponent_limits))
            nearest = best.problem.family if best else start
            assert isinstance(nearest, CensoredBoxCox)
            trial = engine.optimise(replace(prepared, family=nearest.with_exponent(exponent)), options)
            unpenalised = np.count_nonzero(~trial.design.penalty.penalised) * (options.method == "REML")
            value = trial.score + unpenalised * (exponent - 1) * log_centre
            if best is None or value < least:
                least, best = value, trial
            return value + (position - _ORIGIN - exponent) ** 2

        first = _ORIGIN + start.exponent
        scipy.optimize.minimize_scalar(score, bracket=(first, first + _FIRST_STEP), tol=_TOLERANCE / _ORIGIN)
        assert best
        return prepared, best


def _sum_of_logs(chunk: Chunk) -> float:
    return float(np.log(chunk.response.y).sum())
