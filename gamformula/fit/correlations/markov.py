"""AR(1) errors, in discrete or continuous time. Rows g apart have the correlation Φᵍ.

Given the row before, an error is independent of all earlier ones. So if row i has the correlation rᵢ with that row,

    (Le)ᵢ = (eᵢ − rᵢ·eᵢ₋₁) / √(1 − rᵢ²),    log|C| = Σ log(1 − rᵢ²).
"""

from abc import abstractmethod

import numpy as np

from gamformula.fit.correlations.base import (
    AT_LIMIT,
    HIGHEST_CORRELATION,
    STARTING_CORRELATIONS,
    Groups,
    Series,
)
from gamformula.fit.error_structure import Whitened
from gamformula.fit.processes import ArmaProcess, MarkovProcess
from gamformula.linalg import Array
from gamformula.parallel import split_rows

_SHORTEST_RANGE = 1 / 20  # of the shortest gap; it leaves a correlation of 2e-9


class Markov(Series):
    """A series that can be cut anywhere, since a row depends only on the one before."""

    names = ("Phi",)

    @abstractmethod
    def correlations(self, gaps: Array) -> Array:
        """Return Φᵍ for some gaps g."""

    def whiten(self, values: Array, run: slice) -> Whitened:
        gaps = self.gaps[run][1:]
        correlations = np.where(gaps > 0, self.correlations(gaps), 0.0)
        variances = 1 - correlations**2
        whitened = np.empty_like(values)
        whitened[0] = values[0]
        later = whitened[1:]
        np.multiply(values[:-1], -correlations[:, None], out=later)
        later += values[1:]
        later *= 1 / np.sqrt(variances)[:, None]
        return Whitened(whitened, float(np.log(variances).sum()))

    def runs(self, most: int) -> list[slice]:
        return split_rows(len(self.gaps), most)

    def overlap(self, run: slice) -> int:
        return int(self.gaps[run.start] > 0)

    def remarks(self) -> list[str]:
        """Φ is for one unit of time. If the rows are far closer or further apart, it prints as 0 or 1."""
        usual = np.quantile(self.gaps[self.gaps > 0], [0.5], method="lower")
        if 0.1 < usual[0] < 10:
            return super().remarks()
        (gap,), (correlation,) = usual, self.correlations(usual)
        return [*super().remarks(), f"At the median gap of {gap:.4g}, the correlation is {correlation:.4g}."]

    @property
    def _at_limit(self) -> bool:
        return bool(self.free[0] > self.bounds()[1][0] - AT_LIMIT)

    def notes(self) -> list[str]:
        if not (self.estimated and self._at_limit):
            return []
        ((name, value),) = self.parameters.items()
        return self._not_stationary(f"{name} reached its limit of {value:.6g}")


class AR1(Markov):
    """Whole steps, which allow Φ to be negative. θ = artanh Φ."""

    allowed = "strictly between -1 and 1"
    highest = HIGHEST_CORRELATION

    def __init__(self, title: str, groups: Groups, gaps: Array, unit: str = "") -> None:
        self._shortest = gaps[gaps > 0].min()
        self._signed = bool((gaps % 2).any())  # even gaps cannot tell Φ from −Φ
        super().__init__(title, groups, gaps, unit)

    def correlations(self, gaps: Array) -> Array:
        # Over long gaps Φ is so near to one that only its logarithm keeps the digits.
        (free,) = self.free
        log_size = np.log1p(-2 / (np.exp(2 * abs(free)) + 1))
        sizes = np.exp(log_size * gaps)
        return sizes if free >= 0 else np.where(gaps % 2, -sizes, sizes)

    def to_values(self, free: Array) -> Array:
        return np.tanh(free)

    def to_free(self, values: Array) -> Array:
        return np.arctanh(values)

    def process(self) -> ArmaProcess:
        return ArmaProcess(self.to_values(self.free), np.zeros(0))

    def _with_neighbours_at(self, correlation: float) -> Array:
        """Return the θ that gives the nearest rows a correlation."""
        log_size = np.log([abs(correlation)]) / self._shortest
        return np.copysign(np.log(np.tanh(-log_size / 2)) / 2, correlation)  # artanh Φ, from log|Φ|

    def starts(self) -> list[Array]:
        correlations = STARTING_CORRELATIONS
        if self._shortest > 1:  # the criterion is then flat at zero
            correlations = np.where(correlations == 0, 0.1, correlations)
        return [self._with_neighbours_at(r) for r in correlations if r >= 0 or self._signed]

    def bounds(self) -> tuple[Array, Array]:
        upper = self._with_neighbours_at(self.highest)
        return -upper * self._signed, upper

    @property
    def inflation(self) -> float:
        neighbours = float(self.correlations(self._shortest))
        return max((1 + neighbours) / (1 - neighbours), 1.0)

    @property
    def _at_limit(self) -> bool:
        return bool(abs(self.free[0]) > self.bounds()[1][0] - AT_LIMIT)


class ContinuousAR1(Markov):
    """Any times. θ is the log of the time in which the correlation falls by e, in median gaps."""

    allowed = "strictly between 0 and 1"

    def __init__(self, title: str, groups: Groups, gaps: Array, unit: str = "") -> None:
        self._usual = float(np.median(gaps[gaps > 0]))
        super().__init__(title, groups, gaps, unit)

    def correlations(self, gaps: Array) -> Array:
        return np.exp(gaps * (-np.exp(-self.free[0]) / self._usual))

    def to_values(self, free: Array) -> Array:
        return np.exp(-np.exp(-free) / self._usual)

    def to_free(self, values: Array) -> Array:
        return -np.log(-np.log(values) * self._usual)

    def process(self) -> MarkovProcess:
        return MarkovProcess(float(-np.exp(-self.free[0]) / self._usual))

    def starts(self) -> list[Array]:
        correlations = [0.1, *STARTING_CORRELATIONS[STARTING_CORRELATIONS > 0]]
        return [-np.log(-np.log([correlation])) for correlation in correlations]

    def bounds(self) -> tuple[Array, Array]:
        shortest = self.gaps[self.gaps > 0].min() / self._usual
        return np.log([_SHORTEST_RANGE * shortest]), -np.log(-np.log([HIGHEST_CORRELATION]))
