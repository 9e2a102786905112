"""Keep the Tweedie family's smoothing parameters on mgcv's scale.

mgcv adds the penalty to the deviance. The engine adds it to the deviance over the dispersion φ, so its
smoothing parameters are mgcv's over φ. An estimated one is simply converted. A given one, or a
lower bound, ties the penalty to φ, which is then found by a search of its own, with a fit at each value.
"""

from dataclasses import replace

import numpy as np
import scipy

from gamformula.families import Family, Tweedie
from gamformula.fit.totals import Totals
from gamformula.models.additive import engine
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_FIRST_STEP, _TOLERANCE = 0.05, 1e-3  # in the log dispersion


class TweedieHooks(FamilyHooks):
    """The Tweedie family's hooks."""

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        optimum = engine.optimise(prepared, options)
        given = optimum.design.sp
        if any(value > 0 for value in given.values()) or optimum.design.min_sp:
            optimum = _with_best_dispersion(prepared, options, optimum)
        dispersion = optimum.problem.family.dispersion
        assert dispersion
        design = replace(optimum.design, sp=given, sp_unit=dispersion)
        return prepared, replace(optimum, design=design)


class KnownTweedieHooks(FamilyHooks):
    """The hooks of the Tweedie family with a known power, whose density is a series in the scale."""

    def likelihood_constant(self, family: Family, totals: Totals, scale: float) -> float:
        if not scale > 0:
            return np.nan
        return totals.likelihood_constant + family.saturated(totals.weights, totals.counts, np.log(scale))[0]


def _with_best_dispersion(prepared: Prepared, options: FitOptions, first: Optimum) -> Optimum:
    """Minimise the criterion over φ, starting from a `first` fit that took `sp` as it was given."""
    family, best = first.problem.family, None
    assert isinstance(family, Tweedie)
    free = dict.fromkeys(prepared.parametric_sp, np.nan)
    specs = {at: replace(spec, sp=None) for at, spec in prepared.specs.items()}

    def score(position: float) -> float:
        nonlocal best
        dispersion = family.dispersion * np.exp(position - 1)  # from 1, as the tolerance is relative
        sp = {name: value / dispersion for name, value in first.design.sp.items() if not np.isnan(value)}
        min_sp = {name: value / dispersion for name, value in first.design.min_sp.items()}
        held = replace(prepared, family=family.with_dispersion(dispersion), specs=specs, parametric_sp=free)
        trial = engine.optimise(held, replace(options, sp=sp, min_sp=min_sp))
        if best is None or trial.score < best.score:
            best = trial
        return trial.score

    scipy.optimize.minimize_scalar(score, bracket=(1, 1 + _FIRST_STEP), tol=_TOLERANCE)
    assert best
    return best
