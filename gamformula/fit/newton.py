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
        step = _direction(point, x <= lower, x >= upper)
        gain = -float(point.gradient @ step) / 2
        if gain < _SURE_GAIN:
            return (x + step).clip(lower, upper), point.value - gain
        for _ in range(_MAX_HALVINGS):
            moved = (x + step).clip(lower, upper)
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


def _direction(point: Taylor, at_lower: Array, at_upper: Array) -> Array:
    """Return a Newton step in the parameters that are free to move. They are few, so lists beat arrays."""
    _, gradient, hessian = point
    slopes, bends, step = gradient.tolist(), hessian.diagonal().tolist(), np.zeros(len(gradient))
    free = [
        j
        for j, (slope, bend) in enumerate(zip(slopes, bends, strict=True))
        if max(abs(slope), abs(bend) / 10) > _FLAT
        and not ((slope > 0 and at_lower[j]) or (slope < 0 and at_upper[j]))
    ]
    if not free:
        return step
    if len(free) < len(step):
        gradient, hessian = gradient.take(free), hessian.take(free, 0).take(free, 1)
    # Negative curvature is reflected, which keeps the step downhill. The scaling stops a parameter that
    # is levelling off from being lost among the rounding errors of the others.
    scales = np.array([max(abs(bends[j]), abs(slopes[j]) / _LONGEST_STEP) ** -0.5 for j in free])
    values, vectors = eigh(hessian * scales * scales[:, None])
    moves = (vectors.dot((gradient * scales).dot(vectors) / np.maximum(abs(values), 1e-6)) * scales).tolist()
    factor = -_LONGEST_STEP / max(_LONGEST_STEP, *map(abs, moves))
    for j, move in zip(free, moves, strict=True):
        slope, size = slopes[j], abs(slopes[j])
        # Towards an infinite parameter the function decays like exp(-x), where Newton only ever steps by one.
        decaying = size < 0.2 and abs(slope + bends[j]) < 0.2 * size and factor * move * slope < -0.5 * size
        step[j] = (_LONGEST_STEP if slope < 0 else -2) if decaying else factor * move
    return step
