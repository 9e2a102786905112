"""What a descent has learned from its moves so far: how far to believe the surrogate, and how to correct it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.linalg import Array

TOLERANCE = 1e-8  # in log-likelihood: about 0.0002 standard errors in any fitted value
UNMEASURABLE = 1e-5  # a gain below this may be lost in the criterion's rounding error
_RADIUS = 30.0
_PARAMETER_RADIUS = 1.5  # the loss is only locally quadratic in a problem's parameters
_NEAR = 0.5  # over a move of this length, second derivatives change little
_CLIFF_REFUSALS, _CLIFF_RADIUS = 10, 0.01


class Move(NamedTuple):
    """How far each entry of x moves. The first `smoothing` entries are log smoothing parameters."""

    sizes: Array
    smoothing: int

    @property
    def length(self) -> float:
        return max(self.sizes.tolist())

    @property
    def in_parameters(self) -> float:
        """The largest change in any of the problem's own parameters."""
        return max(self.sizes[self.smoothing :].tolist(), default=0.0)


@dataclass
class TrustRegion:
    """A box about the current iterate, within which the surrogate is believed.

    The surrogate leaves out how the weights bend, which a `correction` to its Hessian supplies. After the first move
    that is estimated without the rows. If the descent is slow all the same, it `needs_true_hessian`, which then
    serves until it is slow again.
    """

    radius: float = _RADIUS
    parameter_radius: float = _PARAMETER_RADIUS
    needs_true_hessian: bool = False
    needs_estimate: bool = False
    correction: Array | None = None
    is_true: bool = False
    has_moved: bool = False  # since the correction was found
    last_gain: float = np.inf
    last_move: Move | None = None
    refusals: int = 0

    def correct(self, correction: Array | None, is_true: bool) -> None:
        """Record a correction that was found at the current iterate."""
        self.correction, self.is_true = correction, is_true
        self.needs_true_hessian = self.needs_estimate = self.has_moved = False

    def accept(self, move: Move, gain: float, is_late: bool) -> None:
        """Record a move that was kept. Near an optimum, each gain should be far below the one before."""
        should_be_quadratic = is_late and move.in_parameters <= _NEAR
        is_slow = should_be_quadratic and gain > max(self.last_gain / 10, UNMEASURABLE)
        is_stale = move.length > _NEAR
        self.needs_true_hessian = is_slow or (self.is_true and is_stale)
        self.needs_estimate = not self.is_true and (is_stale or self.correction is None)
        self.last_gain, self.last_move, self.has_moved = gain, move, True
        self.radius = min(max(self.radius, 2 * move.length), _RADIUS)
        self.parameter_radius = min(max(self.parameter_radius, 2 * move.in_parameters), _PARAMETER_RADIUS)

    def refuse(self, move: Move, gain: float) -> None:
        """Record a move that raised the criterion."""
        self.needs_true_hessian = self.has_moved if self.is_true else gain < 1
        self.refusals += 1
        self.radius = move.length / 3
        if move.in_parameters > _NEAR:
            self.parameter_radius = _NEAR

    def leaves_nothing(self, move: Move, gain: float, gradient: Array) -> bool:
        """Tell whether the descent closes in so fast that the gain after this one will be within the tolerance.

        The rate is also judged for each entry of x, since a slow one can hide behind the others' gains.
        """
        if self.last_move is None or self.refusals or gain > UNMEASURABLE:
            return False
        rates = move.sizes / np.maximum(self.last_move.sizes, move.sizes + 1e-300)
        by_entries = float(np.abs(gradient) @ (move.sizes * rates**2)) / 2
        return gain * gain <= self.last_gain * TOLERANCE and by_entries <= TOLERANCE / 2

    @property
    def has_collapsed(self) -> bool:
        """Whether many moves have been refused, down to very short ones."""
        return self.refusals >= _CLIFF_REFUSALS and self.radius < _CLIFF_RADIUS
