"""Newton's method in a box, for a function of log smoothing parameters."""

from collections.abc import Callable

import numpy as np

from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array, eigh

Objective = Callable[[Array], Taylor]

_MAX_STEPS = 200
_MAX_SHORTENINGS = 12
_MAX_STRAYS = 20  # trials where the function has no value; so many mean that it falls all the way to an edge
_SHORT_STEP, _LONGEST_STEP = 0.3, 5.0
_STEP_TOWARDS_ZERO = 2.0  # shorter, as a smoothing parameter that is too small can make the fit singular
_FLAT = 1e-7  # a gradient this small leaves a term within about 1e-6 edf of its limit
_SURE_GAIN = 1e-9  # a step that promises less is taken on trust, and is the last
_ROUNDING = 4e-16


def minimise(
    function: Objective, x: Array, lower: Array, upper: Array, share: float = 0.0
) -> tuple[Array, float]:
    """Return a local minimum and the value there. A short step that adds under a `share` to the fall is the last."""
    point, strays = function(x), 0
    first_value = point.value
    for _ in range(_MAX_STEPS):
        step = _direction(point, x <= lower, x >= upper)
        gain = -float(point.gradient @ step) / 2
        is_slight = gain < share * (first_value - point.value) and np.abs(step).max() < _SHORT_STEP
        if gain < _SURE_GAIN or is_slight:
            return (x + step).clip(lower, upper), point.value - gain
        for _ in range(_MAX_SHORTENINGS):
            moved = (x + step).clip(lower, upper)
            trial = function(moved)
            if trial.value < point.value + _ROUNDING * abs(point.value):
                break
            step = step / 3
            strays += not np.isfinite(trial.value)
        else:  # rounding error in the function hides any further descent
            break
        x, point = moved, trial
        if strays > _MAX_STRAYS:
            break
    return x, point.value


def _direction(point: Taylor, at_lower: Array, at_upper: Array) -> Array:
    """Return a step in the parameters that are free to move. They are few, so lists beat arrays."""
    firsts, seconds = point.gradient.tolist(), point.hessian.diagonal().tolist()
    free = []
    for j, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        blocked = (first > 0 and at_lower[j]) or (first < 0 and at_upper[j])
        if not blocked and max(abs(first), abs(second) / 10) > _FLAT:
            free.append(j)

    step = np.zeros(len(firsts))
    if not free:
        return step
    # The scaling stops a parameter that is levelling off from being lost among the others' rounding errors.
    scales = np.array([max(abs(seconds[j]), abs(firsts[j]) / _LONGEST_STEP) ** -0.5 for j in free])
    for j, move in zip(free, _newton_step(point, free, scales), strict=True):
        if _is_levelling_off(firsts[j], seconds[j], move):
            move = _LONGEST_STEP if firsts[j] < 0 else -_STEP_TOWARDS_ZERO
        step[j] = move
    return step


def _newton_step(point: Taylor, free: list[int], scales: Array) -> list[float]:
    """Return −|H|⁻¹g, shortened if need be. Taking the eigenvalues' sizes keeps the step downhill."""
    _, gradient, hessian = point
    if len(free) < len(gradient):
        gradient, hessian = gradient.take(free), hessian.take(free, 0).take(free, 1)
    values, vectors = eigh(hessian * scales * scales[:, None])
    components = (gradient * scales).dot(vectors) / np.maximum(abs(values), 1e-6)
    uphill = (vectors.dot(components) * scales).tolist()
    factor = -_LONGEST_STEP / max(_LONGEST_STEP, *map(abs, uphill))
    return [factor * move for move in uphill]


def _is_levelling_off(first: float, second: float, move: float) -> bool:
    """Tell whether the function looks like a multiple of exp(−x) in one parameter, and the step goes along it.

    It does so on the way to an infinite smoothing parameter, where Newton's method only ever steps by one.
    """
    size = abs(first)
    return size < 0.2 and abs(first + second) < 0.2 * size and move * first < -0.5 * size
