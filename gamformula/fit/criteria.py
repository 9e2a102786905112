"""The criteria that choose smoothing parameters: REML, ML, GCV and UBRE.

Each trades a measure of *misfit* against one of *complexity*, and is expressed in units of log-likelihood so
that one set of tolerances serves all. The notation is that of Wood (2017), chapter 6:

    D   the deviance at the penalised optimum β̂        n   the number of rows
    S   the total penalty, with derivatives Sⱼ, Sⱼₖ     φ   the scale
    H   XᵀWX + S                                        γ   the `gamma` argument

Here W is held fixed. `Surrogate` adds the way that it moves with β̂.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamformula.families import Family
from gamformula.fit.line import Line
from gamformula.fit.penalty import Penalty
from gamformula.fit.solution import Solution
from gamformula.fit.taylor import Taylor
from gamformula.fit.totals import Totals
from gamformula.linalg import Array
from gamformula.matrix import Symmetric

_MAX_SCALE_STEPS, _LONGEST_SCALE_STEP, _SCALE_TOLERANCE = 50, 2.0, 1e-10  # steps are in log φ
_LEAST_RESIDUAL_SHARE = 0.2  # of the rows, as degrees of freedom


class TradeOff(NamedTuple):
    """A criterion's value, and its first and second derivatives in the misfit and in the complexity. None is mixed."""

    value: float
    slopes: tuple[float, float]
    bends: tuple[float, float] = (0.0, 0.0)

    def chained(self, misfit: Taylor, complexity: Taylor) -> Taylor:
        """Expand V(misfit(x), complexity(x)), by the chain rule."""
        by_misfit, by_complexity = self.slopes
        gradient = by_misfit * misfit.gradient + by_complexity * complexity.gradient
        hessian = by_misfit * misfit.hessian + by_complexity * complexity.hessian
        for bend, inner in zip(self.bends, (misfit.gradient, complexity.gradient), strict=True):
            if bend:
                hessian += bend * inner * inner[:, None]
        return Taylor(self.value, gradient, hessian)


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
    def sensitivity(self, solution: Solution) -> Symmetric:
        """Return the derivative of the complexity in the information XᵀWX."""

    @abstractmethod
    def trade_off(self, misfit: float, complexity: float) -> TradeOff:
        """Expand the criterion in its two arguments."""

    @abstractmethod
    def along(self, line: Line, through_weights: Array) -> Array:
        """Approximate the criterion along a line, up to a constant. `through_weights` adds to the complexity."""

    @abstractmethod
    def score(self, value: float) -> float:
        """Convert a value of the criterion to the number that R reports."""

    def is_erratic(self, solution: Solution) -> bool:
        """Tell whether a fit leaves too little of the data for the criterion to judge it by."""
        return False


@dataclass(frozen=True)
class Laplace(Criterion):
    """Minus the log marginal likelihood, by Laplace's approximation (Wood 2011).

        V = [(D + β̂ᵀSβ̂) / 2φ − lₛ(φ)] / γ  +  (log|H| − log|S|₊) / 2  −  (Mₚ / 2) log(2πφ / γ)

    lₛ is the saturated log-likelihood. The misfit is D + β̂ᵀSβ̂, the complexity is log|H| − log|S|₊, and an
    unknown φ is profiled out. REML (`restricted`) integrates over all coefficients, of which Mₚ are unpenalised.
    ML integrates over the penalised ones alone: H is then their block, and Mₚ is zero.
    """

    restricted: bool = True

    @property
    def name(self) -> str:
        return "REML" if self.restricted else "ML"

    @cached_property
    def _null_space_dimension(self) -> int:
        """Mₚ."""
        return int((~self.penalty.penalised).sum()) if self.restricted else 0

    def _integrated(self, solution: Solution) -> tuple[float, Symmetric]:
        """Return log|H| and H⁻¹ for the integrated coefficients. For any others, H is taken as the identity."""
        if self.restricted:
            return solution.factor.log_determinant, solution.inverse
        penalised = self.penalty.penalised
        factor = solution.hessian.factorise_among(penalised)
        return factor.log_determinant, factor.inverse()

    def misfit(self, solution: Solution) -> Taylor:
        return solution.expand_penalised_deviance()

    def complexity(self, solution: Solution) -> Taylor:
        """Expand log|H| − log|S|₊. The derivatives of log|H| are tr(H⁻¹Sⱼ) and tr(H⁻¹Sⱼₖ) − tr(H⁻¹SⱼH⁻¹Sₖ)."""
        total_penalty = solution.total_penalty
        log_determinant, inverse = self._integrated(solution)
        first, second = total_penalty.derivative_traces(inverse)
        of_hessian = Taylor(log_determinant, first, second - total_penalty.pair_traces(inverse, inverse))
        return of_hessian.minus(total_penalty.log_determinant())

    def sensitivity(self, solution: Solution) -> Symmetric:
        inverse = self._integrated(solution)[1]
        return inverse if self.restricted else inverse.masked(self.penalty.penalised)

    def saturated(self, log_scale: float) -> tuple[float, float, float]:
        """Return lₛ and its first two derivatives in log φ."""
        return self.family.saturated(self.totals.weights, self.totals.counts, log_scale)

    @cached_property
    def _saturated_at_known_scale(self) -> float:
        assert self.scale is not None
        return self.saturated(np.log(self.scale))[0]

    def best_scale(self, misfit: float) -> float:
        """Return the φ that is best for a penalised deviance."""
        return self._profile(misfit)[0]

    def _profile(self, misfit: float) -> tuple[float, float, float]:
        """Return φ, with lₛ and lₛ″ there. Unless it is known, it is the root of misfit / 2φ + lₛ′ + γMₚ / 2."""
        if self.scale is not None:
            return self.scale, self._saturated_at_known_scale, np.nan
        used_up = self._null_space_dimension * self.gamma
        residual_df = self.totals.rows - used_up
        log_scale = np.log(misfit / max(residual_df, 1e-3))  # exact but for the Gamma family
        saturated, first, second = self.saturated(log_scale)
        for _ in range(_MAX_SCALE_STEPS if residual_df > 0 else 0):
            scaled_misfit = misfit * np.exp(-log_scale) / 2
            newton_step = (scaled_misfit + first + used_up / 2) / (scaled_misfit - second)
            if not abs(newton_step) > _SCALE_TOLERANCE:
                break
            log_scale += min(max(newton_step, -_LONGEST_SCALE_STEP), _LONGEST_SCALE_STEP)
            saturated, first, second = self.saturated(log_scale)
        return np.exp(log_scale), saturated, second

    def trade_off(self, misfit: float, complexity: float) -> TradeOff:
        (scale, saturated, second), gamma = self._profile(misfit), self.gamma
        scaled_misfit = misfit / (2 * scale)
        flat_prior = self._null_space_dimension * np.log(2 * np.pi * scale / gamma) / 2
        value = (scaled_misfit - saturated) / gamma + complexity / 2 - flat_prior
        slopes = 1 / (2 * scale * gamma), 0.5
        if self.scale is not None:
            return TradeOff(value, slopes)
        # φ follows the misfit, which makes V concave in it.
        return TradeOff(value, slopes, (-0.25 / (scale * scale * gamma * (scaled_misfit - second)), 0.0))

    def along(self, line: Line, through_weights: Array) -> Array:
        complexity = line.log_determinant_change(self.sensitivity(line.solution)) + through_weights
        misfit, here = line.penalised_deviance, line.solution.penalised_deviance
        if self.scale is None:  # with φ profiled out, V is nearly linear in the log of the misfit
            misfit = here * np.log(misfit)
        return misfit / (2 * self.best_scale(here) * self.gamma) + complexity / 2

    def score(self, value: float) -> float:
        return value - self.totals.saturated_constant / self.gamma


class PredictionError(Criterion):
    """GCV, or UBRE if the scale is known.

    The misfit is D, and the complexity is the effective degrees of freedom τ = tr(H⁻¹XᵀWX).

        GCV  = nD / (n − γτ)²            is minimised as   V = (n / 2) log GCV
        UBRE = D / n + 2γφτ / n − φ      is minimised as   V = D / 2φ + γτ
    """

    @property
    def name(self) -> str:
        return "GCV" if self.scale is None else "UBRE"

    @property
    def expected(self) -> bool:
        return not self.family.canonical

    def misfit(self, solution: Solution) -> Taylor:
        return solution.expand_deviance()

    def complexity(self, solution: Solution) -> Taylor:
        """Expand τ. With C = H⁻¹XᵀWXH⁻¹, its derivatives are −tr(CSⱼ) and 2tr(H⁻¹SⱼCSₖ) − tr(CSⱼₖ)."""
        total_penalty, frequentist = solution.total_penalty, self._frequentist_covariance(solution)
        first, second = total_penalty.derivative_traces(frequentist)
        hessian = 2 * total_penalty.pair_traces(solution.inverse, frequentist) - second
        return Taylor(self._edf(solution), -first, hessian)

    def sensitivity(self, solution: Solution) -> Symmetric:
        """Return H⁻¹SH⁻¹."""
        return solution.inverse.sandwich(solution.total_penalty.matrix)

    def _frequentist_covariance(self, solution: Solution) -> Symmetric:
        """Return C, as H⁻¹ − H⁻¹SH⁻¹."""
        return solution.inverse - self.sensitivity(solution)

    def _edf(self, solution: Solution) -> float:
        """Return τ, as the number of coefficients less tr(H⁻¹S)."""
        return solution.inverse.size - solution.total_penalty.trace(solution.inverse)

    def is_erratic(self, solution: Solution) -> bool:
        """Near interpolation GCV is the square of one or two contrasts, which the parameters can turn to zero."""
        rows = self.totals.rows
        return self.scale is None and rows - self.gamma * self._edf(solution) < _LEAST_RESIDUAL_SHARE * rows

    def _value(self, deviance: Array, edf: Array) -> Array:
        if self.scale is not None:
            return deviance / (2 * self.scale) + self.gamma * edf
        rows = self.totals.rows
        return rows * (np.log(deviance / rows) / 2 - np.log1p(-self.gamma * edf / rows))

    def trade_off(self, misfit: float, complexity: float) -> TradeOff:
        value, rows = float(self._value(misfit, complexity)), self.totals.rows
        if self.scale is not None:
            return TradeOff(value, (1 / (2 * self.scale), self.gamma))
        of_misfit = 1 / np.float64(misfit)
        of_complexity = self.gamma / np.float64(rows - self.gamma * complexity)
        slopes = rows * of_misfit / 2, rows * of_complexity
        return TradeOff(value, slopes, (-slopes[0] * of_misfit, slopes[1] * of_complexity))

    def along(self, line: Line, through_weights: Array) -> Array:
        edf = self._edf(line.solution) + line.edf_change
        return self._value(line.deviance, edf + through_weights)

    def score(self, value: float) -> float:
        rows = self.totals.rows
        if self.scale is None:
            return float(np.exp(2 * value / rows))
        return float(self.scale * (2 * value / rows - 1))
