"""Newton's method in a box, for a function of log smoothing parameters."""

from collections.abc import Callable

import numpy as np

from gamformula.fit.penalty import Taylor
from gamformula.linalg import Array, eigh

_MAX_STEPS = 200
_MAX_HALVINGS = 12
_MAX_STRAYS = 20  # trials where the function has no value; so many mean that it falls all the way to an edge
_LONGEST_STEP = 5.0
_FLAT = 1e-7  # a gradient this small leaves a term within about 1e-6 edf of its limit
_SURE_GAIN = 1e-9  # a step that promises less is taken on trust, and is the last


def minimise(
    function: Callable[[Array], Taylor], x: Array, lower: Array, upper: Array
) -> tuple[Array, float]:
    """Return a local minimum and the value there."""
    point, strays = function(x), 0
    for _ in range(_MAX_STEPS):
        step = _direction(
            point, ((x <= lower) & (point.gradient > 0)) | ((x >= upper) & (point.gradient < 0))
        )
        gain = -float(point.gradient @ step) / 2
        if gain < _SURE_GAIN:
            return np.clip(x + step, lower, upper), point.value - gain
        for _ in range(_MAX_HALVINGS):
            moved = np.clip(x + step, lower, upper)
            trial = function(moved)
            if trial.value < point.value + 4e-16 * abs(point.value):
                break
            step, strays = step / 3, strays + (not np.isfinite(trial.value))
        else:  # rounding error in the function hides any further descent
            break
        x, point = moved, trial
        if strays > _MAX_STRAYS:
            break
    return x, point.value


def _direction(point: Taylor, blocked: Array) -> Array:
    _, gradient, hessian = point
    curvature = hessian.diagonal()
    free = ~blocked & (np.maximum(np.abs(gradient), np.abs(curvature) / 10) > _FLAT)
    step = np.zeros_like(gradient)
    if not free.any():
        return step
    # Negative curvature is reflected, which keeps the step downhill. The scaling stops a parameter that
    # is levelling off from being lost among the rounding errors of the others.
    scales = np.sqrt(np.maximum(np.abs(curvature), np.abs(gradient) / _LONGEST_STEP))[free]
    values, vectors = eigh(hessian[free][:, free] / np.outer(scales, scales))
    step[free] = (
        -vectors @ (vectors.T @ (gradient[free] / scales) / np.maximum(np.abs(values), 1e-6)) / scales
    )
    step *= min(1, _LONGEST_STEP / np.abs(step).max(initial=1))
    # Towards an infinite parameter the function decays like exp(-x), where Newton only ever steps by one.
    decaying = free & (np.abs(gradient) < 0.2) & (np.abs(gradient + curvature) < 0.2 * np.abs(gradient))
    decaying &= step * gradient < -0.5 * np.abs(gradient)
    step[decaying] = np.where(gradient[decaying] < 0, _LONGEST_STEP, -2)
    return step
