"""The search for a linear problem that has parameters θ, such as a Gaussian model with correlated errors.

At any θ, one working model gives the criterion exactly for all smoothing parameters. So those are optimised
without the rows at each θ that is tried, and the descent is Newton's method on the *profile* that this leaves.
"""

from typing import NamedTuple

import numpy as np

from gamformula.errors import DataError
from gamformula.fit import newton, pirls
from gamformula.fit.basins import other_basins
from gamformula.fit.criteria import Criterion
from gamformula.fit.descent import Descent
from gamformula.fit.hessian import hessian_correction
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.taylor import Taylor
from gamformula.fit.trust_region import TrustRegion
from gamformula.linalg import Array

_CLOSE_BEHIND = 3.0  # in log-likelihood


class _Candidate(NamedTuple):
    """Some θ with its working model, and smoothing parameters that are locally best there."""

    value: float
    x: Array
    model: Quadratic


class ProfileDescent(Descent):
    """A descent whose every iterate has the best smoothing parameters for its θ."""

    def run_pirls(
        self, x: Array, model: Quadratic, tolerance: float, complexity_gradient: Array | None = None
    ) -> Iterate:
        log_sp, parameters = np.split(x, [self.count])
        return super().run_pirls(np.append(self._best_log_sp(model, log_sp), parameters), model, 0.0)

    def objective(self, current: Iterate, region: TrustRegion) -> newton.Objective:
        """Return the criterion's own second-order expansion.

        A stronger correlation scales the information up, and the smoothing parameters with it. That ridge is straight
        in x, so an expansion follows it, where the surrogate, which holds the information fixed, does not.
        """
        value, gradient, hessian = current.surrogate(current.x)
        hessian = hessian + hessian_correction(self.problem, current.surrogate, current.x)

        def expansion(x: Array) -> Taylor:
            step = x - current.x
            bend = hessian @ step
            return Taylor(value + (gradient + bend / 2) @ step, gradient + bend, hessian)

        return expansion

    def first_optimum(self, start: Quadratic) -> Iterate:
        """Descend from the best of the problem's starts, and from any others that might overtake it."""
        best = None
        for candidate in self._candidates(start):
            if best is None or best.failure or self._contends(candidate, best):
                rival = self.local_optimum(self._iterate(candidate))
                if best is None or _is_better(rival, best):
                    best = rival
        if best is None:
            raise DataError(
                f"no start was found at which {self.problem.errors.title} can be fitted. Give a `value`."
            )
        return best

    def _at_fixed_parameters(self, model: Quadratic) -> Surrogate:
        return Surrogate(self.criterion, model, np.zeros(0))

    def _best_log_sp(self, model: Quadratic, log_sp: Array) -> Array:
        """Return the local optimum of the smoothing parameters that some lead to."""
        if not self.count:
            return log_sp
        ranges = self.ranges_at(model).including(log_sp)
        return newton.minimise(self._at_fixed_parameters(model), log_sp, ranges.lower, ranges.upper)[0]

    def _candidates(self, start: Quadratic) -> list[_Candidate]:
        """Rank the local optima of the smoothing parameters at each of the problem's starts. That takes one pass."""
        points = self.problem.parameter_starts()
        # The rows are read at a fit, since their distance from zero would cost digits.
        coefficients = pirls.damped(start, self.penalty.at(self.ranges_at(start).middle)).coefficients
        found = []
        for point, model in zip(points, self.problem.quadratics(coefficients, points), strict=True):
            if np.isfinite(model.deviance):
                found += self._optima(model, point)
        return sorted((own for own in found if np.isfinite(own.value)), key=lambda own: own.value)

    def _optima(self, model: Quadratic, parameters: Array) -> list[_Candidate]:
        surrogate, ranges = self._at_fixed_parameters(model), self.ranges_at(model)
        optima = [self._best_log_sp(model, ranges.middle)]
        if np.isfinite(surrogate(optima[0]).value):
            optima += other_basins(surrogate, optima[0], ranges, exact=False)
        return [
            _Candidate(surrogate(log_sp).value, np.append(log_sp, parameters), model) for log_sp in optima
        ]

    def _iterate(self, candidate: _Candidate) -> Iterate:
        log_sp, parameters = np.split(candidate.x, [self.count])
        coefficients = pirls.damped(candidate.model, self.penalty.at(log_sp)).coefficients
        return self.run_pirls(
            candidate.x, self.problem.with_parameters(parameters).quadratic(coefficients), 0.0
        )

    def _contends(self, candidate: _Candidate, best: Iterate) -> bool:
        """Tell whether a candidate is close behind, or has won back much by a smoothness of its own.

        Adapting θ to that smoothness may then win back the rest.
        """
        as_smooth = self._at_fixed_parameters(candidate.model)(best.log_sp).value
        won_back = max(as_smooth - candidate.value, 0)
        return candidate.value - best.value < _CLOSE_BEHIND + won_back


def descent_for(
    problem: Problem, criterion: Criterion, piloted: bool = False, rough: bool = False
) -> Descent:
    """Return the kind of descent that suits a problem."""
    kind = ProfileDescent if problem.linear and len(problem.parameters) else Descent
    return kind(problem, criterion, piloted, rough)


def _is_better(rival: Iterate, best: Iterate) -> bool:
    """Tell whether a rival wins, or does about as well as a descent that failed."""
    mends = bool(best.failure) and not rival.failure and rival.value < best.value + _CLOSE_BEHIND
    return rival.beats(best) or mends
