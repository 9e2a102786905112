"""The range over which each smoothing parameter makes a difference."""

from typing import NamedTuple, Self

import numpy as np

from gamformula.linalg import Array

_BELOW, _ABOVE = 26.0, 18.0  # how far the bounds lie beyond where penalty and information balance
_LEAST_INFORMATION = 1e-8  # as a share of the most that any of a penalty's directions has
_MOVED = 3.0
_ALIKE = 1e-6


class Ranges(NamedTuple):
    """Each log smoothing parameter's bounds, and the `middle` value at which it shrinks half of its term.

    At the bounds the penalty is negligible, or overwhelming, in every one of its directions. That is
    relative to the information, so the ranges hold only near the coefficients where they were measured.
    """

    lower: Array
    middle: Array
    upper: Array

    @classmethod
    def of(cls, penalties: Array, precision: Array) -> Self:
        """Measure the ranges from each penalty's weights on some directions, and the information along those."""
        ranges = np.zeros((3, len(penalties)))
        for j, weights in enumerate(penalties):
            own = weights > 0
            seen, weights = precision[own], weights[own]
            seen = np.maximum(seen, _LEAST_INFORMATION * seen.max() or 1)
            balance = np.log(seen / weights)  # the log λ at which each direction is shrunk by half
            middle = np.log(_pooled(seen, weights) / weights).sum() / len(weights)
            ranges[:, j] = balance.min() - _BELOW, middle, balance.max() + _ABOVE
        return cls(*ranges)

    @property
    def stiff(self) -> Array:
        """Where each penalty shrinks even its smoothest direction by half."""
        return self.upper - _ABOVE

    def including(self, log_sp: Array) -> "Ranges":
        return Ranges(np.minimum(self.lower, log_sp), self.middle, np.maximum(self.upper, log_sp))

    def held_back(self, log_sp: Array, fresh: "Ranges") -> bool:
        """Tell whether a parameter has stopped at a bound that `fresh` ranges put well further out."""
        below = (log_sp < self.lower + 1) & (fresh.lower < self.lower - _MOVED)
        above = (log_sp > self.upper - 1) & (fresh.upper > self.upper + _MOVED)
        return bool((below | above).any())


def _pooled(precision: Array, weights: Array) -> Array:
    """Average the precision over directions that are penalised alike.

    How those are rotated among themselves comes down to rounding, and so to the order of the rows.
    """
    order = weights.argsort()
    ascending = weights[order]
    is_apart = ascending[1:] > (1 + _ALIKE) * ascending[:-1]
    if is_apart.all():
        return precision
    ties = np.zeros(len(weights), dtype=np.intp)
    ties[order[1:]] = is_apart.cumsum()
    return (np.bincount(ties, precision) / np.bincount(ties))[ties]
