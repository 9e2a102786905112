"""How uncertain the marginal likelihood leaves its own parameters and the scale."""

from typing import NamedTuple

import numpy as np

from gamformula.fit.criteria import Laplace
from gamformula.fit.iterate import Iterate
from gamformula.linalg import Array

_FLAT = 1e-10  # less curvature than this is rounding error


class ScaleProfile(NamedTuple):
    """REML's or ML's own scale. Its log is a function of the other parameters, plus independent noise.

    With penalised deviance D and saturated log-likelihood l, the curvature in log φ alone is
    c = D / 2φ − d²l / d(log φ)². The function's `gradient` is ∇D / 2φc, and the `noise` has the variance γ / c.
    """

    scale: float
    gradient: Array
    noise: float


def scale_profile(best: Iterate) -> ScaleProfile:
    """Return how the scale follows the other parameters at an optimum."""
    criterion = best.surrogate.criterion
    assert isinstance(criterion, Laplace)
    misfit = criterion.misfit(best.surrogate.solve(best.x))
    scale = float(criterion.best_scale(misfit.value))
    if criterion.scale is not None:
        return ScaleProfile(scale, np.zeros(len(best.x)), 0.0)
    _, _, saturated_curvature = criterion.saturated(np.log(scale))
    curvature = misfit.value / (2 * scale) - saturated_curvature
    return ScaleProfile(scale, misfit.gradient / (2 * scale * curvature), criterion.gamma / curvature)


def parameter_root(hessian: Array) -> Array:
    """Return R with RRᵀ the parameters' covariance, given the criterion's Hessian with the scale profiled out."""
    values, vectors = np.linalg.eigh(hessian)
    return vectors / np.sqrt(np.maximum(values, _FLAT))
