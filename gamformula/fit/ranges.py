"""The range over which each smoothing parameter makes a difference."""

from typing import NamedTuple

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
        return bool(np.count_nonzero(below | above))


class RangeFinder:
    """Measures the `Ranges` of some penalties, which are given as rows of weights on some directions.

    It lists each penalty's directions in turn, by rising weight. Those that are penalised alike share a *tie*. How
    they are rotated among themselves comes down to rounding, and so to the order of the rows.
    """

    def __init__(self, penalties: Array) -> None:
        owners, directions = (penalties > 0).nonzero()
        weights = penalties[owners, directions]
        order = np.lexsort((weights, owners))
        self._owners, self._directions, self._weights = owners, directions[order], weights[order]
        self._starts = owners.searchsorted(np.arange(len(penalties)))
        self._counts = np.bincount(owners)

        starts_tie = np.ones(len(owners), dtype=bool)
        starts_tie[1:] = self._weights[1:] > (1 + _ALIKE) * self._weights[:-1]
        starts_tie[self._starts] = True
        self._ties = starts_tie.cumsum() - 1
        self._tie_sizes = np.bincount(self._ties)

    def __call__(self, precision: Array) -> Ranges:
        """Measure the ranges, given the information along each direction."""
        starts, seen = self._starts, precision[self._directions]
        least = _LEAST_INFORMATION * np.maximum.reduceat(seen, starts)
        least[least == 0] = 1
        seen = np.maximum(seen, least[self._owners])
        balance = np.log(seen / self._weights)  # the log λ at which each direction is shrunk by half
        pooled = (np.bincount(self._ties, seen) / self._tie_sizes)[self._ties]
        middle = np.add.reduceat(np.log(pooled / self._weights), starts) / self._counts
        lower = np.minimum.reduceat(balance, starts) - _BELOW
        return Ranges(lower, middle, np.maximum.reduceat(balance, starts) + _ABOVE)
