"""The nested risk sets of a Cox model, and cumulative sums over them."""

import numpy as np
from scipy import sparse

from gamformula.families.cox import last_steps
from gamformula.linalg import Array


class Runs:
    """Cumulative sums that start afresh in each run of some sorted labels."""

    def __init__(self, labels: Array) -> None:
        # Runs of equal length are summed together, so that thousands of matched sets are quick.
        _, self._firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
        self._lasts = self._firsts + sizes - 1
        self._batches = [self._firsts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    def _accumulate(self, values: Array, direction: int) -> Array:
        if len(self._firsts) == 1:
            return np.cumsum(values[::direction], axis=0)[::direction]
        result = np.empty_like(values)
        for batch in self._batches:
            places = batch[:, ::direction]
            result[places] = np.cumsum(values[places], axis=1)
        return result

    def so_far(self, values: Array) -> Array:
        """Sum each place and those before it."""
        return self._accumulate(values, 1)

    def from_here(self, values: Array) -> Array:
        """Sum each place and those after it."""
        return self._accumulate(values, -1)

    def before(self, values: Array) -> Array:
        """Sum the places before each."""
        sums = np.roll(self.so_far(values), 1, axis=0)
        sums[self._firsts] = 0
        return sums

    def after(self, values: Array) -> Array:
        """Sum the places after each."""
        sums = np.roll(self.from_here(values), -1, axis=0)
        sums[self._lasts] = 0
        return sums


class RiskSets:
    """The distinct event times, or *steps*, by stratum and time. A row is at risk up to its own last step.

    Attributes
    ----------
    strata, times, events : ndarray, shape (steps,)
    last : ndarray of int, shape (rows,)
        -1 for a row that is censored before any event.
    """

    def __init__(self, strata: Array, times: Array, events: Array) -> None:
        # NumPy orders complex numbers by their real part and then their imaginary part.
        steps = np.unique((strata + 1j * times)[events > 0])
        self.strata = steps.real.astype(np.intp)
        self.times = steps.imag.copy()
        self.last = last_steps(self.strata, self.times, strata, times)
        self.events = np.bincount(self.last + 1, events)[1:]

        # The rows in the order that they leave the risk set, and where those of each step begin.
        never_at_risk = np.count_nonzero(self.last < 0)
        self._leavers = np.argsort(self.last, kind="stable")[never_at_risk:]
        self._leaver_starts = np.searchsorted(self.last[self._leavers], np.arange(len(steps) + 1))
        self._by_stratum = Runs(self.strata)

    def totals(self, weights: Array, values: Array) -> Array:
        """Sum weighted rows over each risk set, which holds those that leave at its step or later."""
        entries = (weights[self._leavers], self._leavers, self._leaver_starts)
        leaving = sparse.csr_array(entries, shape=(len(self.times), len(weights)))
        return self._by_stratum.from_here(leaving @ values)

    def so_far(self, values: Array) -> Array:
        """Sum the steps' values over time, within each stratum."""
        return self._by_stratum.so_far(values)

    def by_row(self, values: Array) -> Array:
        """Sum the steps' values over the risk sets that hold each row."""
        result = self.so_far(values)[self.last]
        result[self.last < 0] = 0
        return result
