"""The nested risk sets of a Cox model, and cumulative sums over them."""

import numpy as np
from scipy import sparse

from gamformula.families.cox import last_steps
from gamformula.linalg import Array

_FORWARDS, _BACKWARDS = 1, -1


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

        # Strata with equally many steps are summed together, so that thousands of matched sets are quick.
        _, firsts, sizes = np.unique(self.strata, return_index=True, return_counts=True)
        self._batches = [firsts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
        self._stratified = len(firsts) > 1

    def _accumulate(self, values: Array, direction: int) -> Array:
        """Return cumulative sums over the steps, starting afresh in each stratum."""
        if not self._stratified:
            return np.cumsum(values[::direction], axis=0)[::direction]
        result = np.empty_like(values)
        for batch in self._batches:
            steps = batch[:, ::direction]
            result[steps] = np.cumsum(values[steps], axis=1)
        return result

    def totals(self, weights: Array, values: Array) -> Array:
        """Sum weighted rows over each risk set, which holds those that leave at its step or later."""
        entries = (weights[self._leavers], self._leavers, self._leaver_starts)
        leaving = sparse.csr_array(entries, shape=(len(self.times), len(weights)))
        return self._accumulate(leaving @ values, _BACKWARDS)

    def so_far(self, values: Array) -> Array:
        """Sum the steps' values over time, within each stratum."""
        return self._accumulate(values, _FORWARDS)

    def by_row(self, values: Array) -> Array:
        """Sum the steps' values over the risk sets that hold each row."""
        result = self.so_far(values)[self.last]
        result[self.last < 0] = 0
        return result
