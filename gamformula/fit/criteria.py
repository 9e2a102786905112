"""The criteria that choose smoothing parameters: REML, ML, GCV and UBRE.

Each trades a measure of *misfit* against one of *complexity*, and is expressed in units of
log-likelihood so that one set of tolerances serves all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.families import Family
from gamformula.fit.penalty import Penalty, Taylor
from gamformula.fit.solution import Solution
from gamformula.fit.totals import Totals
from gamformula.linalg import Array, eigh
from gamformula.matrix import Bordered, Factorisation


@dataclass(frozen=True)
class Line:
    """Solutions along a path on which one smoothing parameter is multiplied by each of `factors`.

    The multiplied penalty is diagonalised against the inverse Hessian, so that the whole path costs one
    eigendecomposition. `root` and `shares` are as `TotalPenalty.isolated` gives them.
    """

    root: Array
    shares: Array
    factors: Array
    _known: list[Any] = field(default_factory=list)  # the last spectrum, which is usually asked for twice

    def spectrum(self, inverse: Bordered) -> tuple[Array, Array]:
        """Return the eigenvectors, times the penalty's root, and each eigenvalue's stretch of the Hessian."""
        if self._known and self._known[0] is inverse:
            return self._known[1]
        values, vectors = eigh(self.root @ inverse.head @ self.root.T)
        self._known[:] = inverse, (self.root.T @ vectors, self.stretch(values.clip(0, 1 - 1e-14)))
        return self._known[1]

    def stretch(self, shares: Array) -> Array:
        """Return how a matrix grows at each factor, in directions where the penalty has given shares of it."""
        return 1 - shares[:, None] + shares[:, None] * self.factors


@dataclass(frozen=True)
class Criterion(ABC):
    """A criterion for one problem. `scale` is None if it is unknown."""

    family: Family
    totals: Totals
    penalty: Penalty
    scale: float | None
    gamma: float

    @property
    @abstractmethod
    def name(self) -> str:
        """R's name for it."""

    @property
    def expected(self) -> bool:
        """Whether complexity is measured with an expected information that differs from the observed."""
        return False

    @abstractmethod
    def misfit(self, solution: Solution) -> Taylor:
        """Expand the measure of misfit."""

    @abstractmethod
    def complexity(self, solution: Solution) -> Taylor:
        """Expand the measure of complexity with the information held fixed."""

    @abstractmethod
    def sensitivity(self, solution: Solution) -> Bordered:
        """Return the derivative of the complexity in the information."""

    @abstractmethod
    def trade_off(self, misfit: float, complexity: float) -> Taylor:
        """Expand the criterion in its two arguments."""

    @abstractmethod
    def along(self, solution: Solution, line: Line, deviance: Array, roughness: Array, drift: Array) -> Array:
        """Approximate the criterion along a line, up to a constant. `drift` adds to the complexity."""

    @abstractmethod
    def score(self, value: float) -> float:
        """Convert a value of the criterion to the number that R reports."""


@dataclass(frozen=True)
class Laplace(Criterion):
    """Minus the log marginal likelihood, by Laplace's approximation (Wood 2011), with the scale profiled.

    REML (`restricted`) integrates over all coefficients, and ML over the penalised ones.
    """

    restricted: bool = True

    @property
    def name(self) -> str:
        return "REML" if self.restricted else "ML"

    @cached_property
    def _flat(self) -> int:
        """How many unpenalised coefficients are integrated over."""
        return int((~self.penalty.penalised).sum()) if self.restricted else 0

    def _integrated(self, solution: Solution) -> tuple[float, Bordered]:
        """Return the log determinant and the inverse of the Hessian of the integrated coefficients."""
        if self.restricted:
            return solution.factor.log_determinant, solution.inverse
        head = len(solution.hessian.head)
        kept = np.flatnonzero(self.penalty.penalised[:head])
        factor = Factorisation(solution.hessian.restricted(kept))
        return factor.log_determinant, factor.inverse().padded(kept, head)

    def misfit(self, solution: Solution) -> Taylor:
        return solution.expand_penalised_deviance()

    def complexity(self, solution: Solution) -> Taylor:
        (value, inverse), total_penalty = self._integrated(solution), solution.total_penalty
        traces = total_penalty.traces(inverse)
        hessian = np.diag(traces) - total_penalty.pair_traces(inverse, inverse)
        return Taylor(value, traces, hessian).plus(total_penalty.log_determinant(), -1)

    def sensitivity(self, solution: Solution) -> Bordered:
        return self._integrated(solution)[1]

    def best_scale(self, misfit: float) -> float:
        """Return the scale that is best for a penalised deviance."""
        if self.scale is not None:
            return self.scale
        flat, (rows, weights, counts) = (
            self._flat * self.gamma,
            (self.totals.rows, self.totals.weights, self.totals.counts),
        )
        log_scale = np.log(misfit / max(rows - flat, 1e-3))
        for _ in range(50 if rows > flat else 0):  # the first guess is exact but for the Gamma family
            _, first, second = self.family.saturated(weights, counts, log_scale)
            term = misfit * np.exp(-log_scale) / 2
            log_scale += (step := min(max((term + first + flat / 2) / (term - second), -2), 2))
            if abs(step) < 1e-9:
                break
        return float(np.exp(log_scale))

    def trade_off(self, misfit: float, complexity: float) -> Taylor:
        scale, totals = self.best_scale(misfit), self.totals
        saturated, _, second = self.family.saturated(totals.weights, totals.counts, np.log(scale))
        term = misfit / (2 * scale)
        value = (
            (term - saturated) / self.gamma
            + complexity / 2
            - self._flat * np.log(2 * np.pi * scale / self.gamma) / 2
        )
        bend = 0 if self.scale is not None else -0.25 / (scale * scale * self.gamma * (term - second))
        return Taylor(value, np.array([1 / (2 * scale * self.gamma), 0.5]), np.array([[bend, 0], [0, 0]]))

    def along(self, solution: Solution, line: Line, deviance: Array, roughness: Array, drift: Array) -> Array:
        hessian_stretch = line.spectrum(self.sensitivity(solution))[1]
        penalty_stretch = line.stretch(line.shares)
        complexity = np.log(hessian_stretch).sum(axis=0) - np.log(penalty_stretch).sum(axis=0) + drift
        misfit, here = (
            deviance + roughness,
            solution.deviance + solution.total_penalty.roughness(solution.coefficients),
        )
        slope = self.trade_off(here, 0).gradient[0]
        return slope * (misfit if self.scale is not None else here * np.log(misfit)) + complexity / 2

    def score(self, value: float) -> float:
        return value - self.totals.saturated_constant / self.gamma


class PredictionError(Criterion):
    """GCV, or UBRE if the scale is known. Complexity is the effective degrees of freedom."""

    @property
    def name(self) -> str:
        return "GCV" if self.scale is None else "UBRE"

    @property
    def expected(self) -> bool:
        return not self.family.canonical

    def misfit(self, solution: Solution) -> Taylor:
        return solution.expand_deviance()

    def complexity(self, solution: Solution) -> Taylor:
        total_penalty, inverse = solution.total_penalty, solution.inverse
        spread = inverse + self.sensitivity(solution) * -1.0
        gradient = -total_penalty.traces(spread)
        value = inverse.size - total_penalty.total @ self.penalty.diagonal_of(inverse)
        return Taylor(value, gradient, np.diag(gradient) + 2 * total_penalty.pair_traces(inverse, spread))

    def sensitivity(self, solution: Solution) -> Bordered:
        return solution.total_penalty.between(solution.inverse)

    def _value(self, deviance: Array, edf: Array) -> Array:
        if self.scale is not None:
            return deviance / (2 * self.scale) + self.gamma * edf
        rows = self.totals.rows
        return rows * (np.log(deviance / rows) / 2 - np.log1p(-self.gamma * edf / rows))

    def trade_off(self, misfit: float, complexity: float) -> Taylor:
        value, rows = float(self._value(misfit, complexity)), self.totals.rows
        if self.scale is not None:
            return Taylor(value, np.array([1 / (2 * self.scale), self.gamma]), np.zeros((2, 2)))
        rates = np.array([1 / misfit, self.gamma / np.float64(rows - self.gamma * complexity)])
        return Taylor(value, rows * rates * [0.5, 1], np.diag(rows * rates**2 * [-0.5, 1]))

    def along(self, solution: Solution, line: Line, deviance: Array, roughness: Array, drift: Array) -> Array:
        inverse = solution.inverse
        vectors, stretch = line.spectrum(inverse)
        spread = inverse.head - self.sensitivity(solution).head
        edf = inverse.size - solution.total_penalty.total @ self.penalty.diagonal_of(inverse)
        fall = np.einsum("ij,ij->j", vectors, spread @ vectors) @ ((line.factors - 1) / stretch)
        return self._value(deviance, edf - fall + drift)

    def score(self, value: float) -> float:
        rows = self.totals.rows
        return float(np.exp(2 * value / rows) if self.scale is None else self.scale * (2 * value / rows - 1))
