"""Errors that are a stationary time series, in the state-space form of `kalman`.

Across a gap, the state is multiplied by A and gains noise of covariance Σ − AΣAᵀ. Let a and P be the state's mean
and covariance at the last past row, given all so far. Then the error after the gap has

    mean = hᵀAa,    variance = 1 − hᵀA(Σ − P)Aᵀh.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from gamformula.fit import kalman
from gamformula.fit.processes.base import Conditional, Places, Process
from gamformula.linalg import Array

_FORGOTTEN = 1e-12  # the weight of a past row that is left out


class SeriesProcess(Process):
    """A process whose error is the first entry of a state, of covariance `stationary`."""

    stationary: Array

    @abstractmethod
    def transitions(self, gaps: Array) -> Array:
        """Return A for each of some positive gaps."""

    @property
    @abstractmethod
    def memory(self) -> float:
        """How many of the latest rows bear on a forecast."""

    def condition(self, past: Places, new: Places) -> Conditional:
        order = np.argsort(_keys(past))
        latest = np.searchsorted(_keys(past)[order], _keys(new)) - 1
        follows = np.flatnonzero(np.append(past.groups[order], -1)[latest] == new.groups)
        if not len(follows):
            return Conditional(
                follows, lambda errors: np.zeros((len(new), errors.shape[1])), np.ones(len(new))
            )
        kept = self._remembered(past.groups[order], latest[follows])
        rows, latest = order[kept], np.searchsorted(kept, latest[follows])
        past = past.take(rows)

        filtered = kalman.Filter.of(*self._steps(past))
        onward = self.transitions(new.points[follows, 0] - past.points[latest, 0])[:, :1]  # hᵀA
        known = self.stationary - filtered.covariances[latest]
        variances = np.ones(len(new))
        variances[follows] = np.maximum(1 - (onward @ known @ onward.mT).ravel(), 0)

        def forecast(errors: Array) -> Array:
            means = np.zeros((len(new), errors.shape[1]))
            means[follows] = (onward @ filtered.states(errors)[latest])[:, 0]
            return means

        return Conditional(rows, forecast, variances)

    def _remembered(self, groups: Array, latest: Array) -> Array:
        """Return the places of the sorted rows that are within the memory of one of the `latest`."""
        ends, places = np.unique(latest), np.arange(latest.max() + 1)
        next_ends = ends[np.searchsorted(ends, places)]
        return places[(next_ends - places < self.memory) & (groups[places] == groups[next_ends])]

    def draw(self, places: Places, rng: np.random.Generator, count: int) -> Array:
        """Rows of one series that have the same time have the same error."""
        _, firsts, copies = np.unique(_keys(places), return_index=True, return_inverse=True)
        transitions, noises = self._steps(places.take(firsts))
        variances, axes = np.linalg.eigh(noises)
        roots = axes * np.sqrt(np.maximum(variances, 0))[:, None]
        shocks = roots @ rng.standard_normal((*variances.shape, count))
        return kalman.accumulated(transitions, shocks)[copies, 0]

    def _steps(self, places: Places) -> tuple[Array, Array]:
        """Return each sorted row's A, and the covariance of its noise."""
        follows = np.flatnonzero(np.diff(places.groups) == 0) + 1
        transitions = np.zeros((len(places), *self.stationary.shape))
        transitions[follows] = self.transitions(places.points[follows, 0] - places.points[follows - 1, 0])
        return transitions, self.stationary - transitions @ self.stationary @ transitions.mT


def _keys(places: Places) -> Array:
    """Return numbers that sort by group and then by time, as NumPy's complex ones do."""
    return places.groups + 1j * places.points[:, 0]


@dataclass(frozen=True)
class MarkovProcess(SeriesProcess):
    """AR(1) errors in continuous time. Φ is held as its logarithm, since it can underflow."""

    log_correlation: float

    points = "times"
    stationary = np.ones((1, 1))

    @property
    def memory(self) -> float:
        return 1

    def transitions(self, gaps: Array) -> Array:
        return np.exp(self.log_correlation * gaps)[:, None, None]


@dataclass(frozen=True)
class ArmaProcess(SeriesProcess):
    """ARMA errors, among them AR(1), by their coefficients Φ and Θ."""

    autoregressive: Array
    moving_average: Array

    points = "steps"

    @property
    def stationary(self) -> Array:  # type: ignore[override]
        return kalman.state_space(self.autoregressive, self.moving_average)[1]

    @property
    def memory(self) -> float:
        """Correlations fade as the autoregression's largest root, and the filter's weights as the other's."""
        order = len(self.autoregressive) + len(self.moving_average)
        if order == len(self.autoregressive) == 1:
            return 1
        roots = [np.roots([1, *own]) for own in (-self.autoregressive, self.moving_average)]
        rate = np.abs(np.concatenate(roots)).max(initial=_FORGOTTEN)
        return order * (1 + np.log(_FORGOTTEN) / np.log(rate)) if rate < 1 else np.inf

    def transitions(self, gaps: Array) -> Array:
        distinct, kinds = np.unique(gaps.astype(np.int64), return_inverse=True)
        return kalman.powers(kalman.state_space(self.autoregressive, self.moving_average)[0], distinct)[kinds]
