"""Newton's method in a box, for a function of log smoothing parameters."""

import math
from collections.abc import Callable
from typing import NamedTuple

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
_NOTHING_LEFT, _DWINDLING = 1e-11, 0.01
# A parameter so near to the bound that it presses on goes there alone. If the others' steps counted on its moving
# further, no part of them need lead downhill (Bertsekas 1982).
_AT_BOUND = 1e-3
_ROUNDING = 4e-16


class _Step(NamedTuple):
    """A move, the `gain` that it promises, and about how much should be `left` after it."""

    move: Array
    gain: float
    left: float


def minimise(
    function: Objective, x: Array, lower: Array, upper: Array, share: float = 0.0
) -> tuple[Array, float]:
    """Return a local minimum and the value there.

    The last step goes unchecked. It should leave under a `share` of the whole fall, or else next to nothing.
    """
    point, strays, last_gain = function(x), 0, 0.0
    first_value, bounds = point.value, list(zip(lower.tolist(), upper.tolist(), strict=True))
    for _ in range(_MAX_STEPS):
        step, gain, left = _direction(point, x.tolist(), bounds)
        # Along a curved valley the steps are short too, but their gains do not dwindle.
        leaves_nothing = gain < _SURE_GAIN or (left < _NOTHING_LEFT and gain < _DWINDLING * last_gain)
        if leaves_nothing or left < share * (first_value - point.value + gain):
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
        x, point, last_gain = moved, trial, gain
        if strays > _MAX_STRAYS:
            break
    return x, point.value


def _direction(point: Taylor, x: list[float], bounds: list[tuple[float, float]]) -> _Step:
    """Return a step in the parameters that are free to move. They are few, so lists beat arrays."""
    firsts, seconds = point.gradient.tolist(), point.hessian.diagonal().tolist()
    moves, free, scales = [0.0] * len(firsts), [], []
    for j, (first, second, (least, most)) in enumerate(zip(firsts, seconds, bounds, strict=True)):
        room = x[j] - least if first > 0 else most - x[j]
        is_pressing = first != 0 and abs(first) >= second * room  # its own minimum lies past the bound
        if is_pressing and room < _AT_BOUND:
            moves[j] = math.copysign(max(room, 0), -first)
        elif max(abs(first), abs(second) / 10) > _FLAT:
            free.append(j)
            # The scaling stops a parameter that is levelling off from being lost among the others' rounding errors.
            scales.append(max(abs(second), abs(first) / _LONGEST_STEP) ** -0.5)

    longest = 0.0
    for j, move in zip(free, _newton_step(point, free, np.array(scales)) if free else (), strict=True):
        if _is_levelling_off(firsts[j], seconds[j], move):
            move = _LONGEST_STEP if firsts[j] < 0 else -_STEP_TOWARDS_ZERO
        moves[j] = move
        is_inside = bounds[j][0] <= x[j] + move <= bounds[j][1]
        longest = max(longest, abs(move) if is_inside else np.inf)
    step = np.array(moves)
    gain = -float(point.gradient.dot(step)) / 2
    # In a logarithm, third derivatives are about as large as second ones. So a short step's error is about its square.
    left = gain * longest**2 if longest < _SHORT_STEP else np.inf
    return _Step(step, gain, left)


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
