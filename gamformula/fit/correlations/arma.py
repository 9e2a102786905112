"""ARMA(p, q) errors: eₜ = Σ Φₖ·eₜ₋ₖ + aₜ + Σ Θₖ·aₜ₋ₖ, for independent innovations a.

In state-space form e is the first entry of a state, which one step multiplies by T. Across a gap of g steps it is
multiplied by A = Tᵍ, and gains noise of covariance Σ − AΣAᵀ, where Σ is its stationary covariance.
So gaps cost nothing, however long.
"""

import numpy as np

from gamformula.fit import kalman
from gamformula.fit.correlations.base import AT_LIMIT, STARTING_CORRELATIONS, Groups, Series
from gamformula.fit.error_structure import Whitened
from gamformula.fit.processes import ArmaProcess
from gamformula.linalg import Array
from gamformula.memory import check_memory

_BOUND = float(np.arctanh(0.9999))
_COPIES = 12  # how many of the state's matrices the filter holds for each row


class ARMA(Series):
    """θ is the artanh of each polynomial's partial autocorrelations, which keeps it stationary and invertible."""

    allowed = "the coefficients of a stationary and invertible process"

    def __init__(self, title: str, groups: Groups, gaps: Array, unit: str, p: int, q: int) -> None:
        longest, states = int(groups.sizes[-1]), max(p, q + 1)
        advice = "Lower p and q, or split the series into groups in `form`."
        check_memory(
            _COPIES * float(longest) * states**2, f"{title} with {longest:,} rows in a series", advice
        )
        self.p, self.q = p, q
        self.names = (*(f"Phi{k + 1}" for k in range(p)), *(f"Theta{k + 1}" for k in range(q)))
        self._distinct_gaps, self._kinds = np.unique(gaps, return_inverse=True)
        super().__init__(title, groups, gaps, unit)

    def whiten(self, values: Array, run: slice) -> Whitened:
        step, stationary = kalman.state_space(*self._coefficients())
        transitions = kalman.powers(step, self._distinct_gaps)
        transitions[0] = 0  # the gap of zero marks a new series, which owes nothing to the row before
        noises = stationary - transitions @ stationary @ transitions.mT
        kinds = self._kinds[run]
        return kalman.whiten(values, transitions[kinds], noises[kinds])

    def _coefficients(self) -> list[Array]:
        return np.split(self.to_values(self.free), [self.p])

    def process(self) -> ArmaProcess:
        return ArmaProcess(*self._coefficients())

    def to_values(self, free: Array) -> Array:
        autoregressive, moving_average = np.split(np.tanh(free), [self.p])
        return np.append(_from_partial(autoregressive), -_from_partial(-moving_average))

    def to_free(self, values: Array) -> Array:
        autoregressive, moving_average = np.split(values, [self.p])
        return np.arctanh(np.append(_to_partial(autoregressive), -_to_partial(-moving_average)))

    def starts(self) -> list[Array]:
        first = np.eye(self.p + self.q)[0]
        starts = [np.arctanh(correlation) * first for correlation in STARTING_CORRELATIONS]
        if self.p and self.q:
            # The two parts cancel where Θ = −Φ, and an optimum can lie near either end of that.
            moving_average = np.eye(self.p + self.q)[self.p]
            starts += [sign * (1.5 * first - moving_average) for sign in (1, -1)]
        return starts

    def bounds(self) -> tuple[Array, Array]:
        upper = np.full(self.p + self.q, _BOUND)
        return -upper, upper

    def notes(self) -> list[str]:
        if self.estimated and (np.abs(self.free[: self.p]) > _BOUND - AT_LIMIT).any():
            return self._not_stationary("the autoregression reached a unit root")
        return []


def _from_partial(partial: Array) -> Array:
    """Turn partial autocorrelations into an autoregression's coefficients, by Durbin and Levinson's recursion."""
    coefficients = np.zeros(0)
    for last in partial:
        coefficients = np.append(coefficients - last * coefficients[::-1], last)
    return coefficients


def _to_partial(coefficients: Array) -> Array:
    """Undo `_from_partial`."""
    partial = np.zeros(len(coefficients))
    for k in reversed(range(len(coefficients))):
        partial[k] = last = coefficients[k]
        coefficients = (coefficients[:k] + last * coefficients[:k][::-1]) / (1 - last**2)
    return partial
