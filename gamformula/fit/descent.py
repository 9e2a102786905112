"""Descent to a local optimum of the criterion.

Each round minimises the surrogate, which costs no pass over the rows, then settles the coefficients
there and keeps the move only if the true criterion fell. The fixed point is the exact optimum.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gamformula.fit import large_sample, newton, pirls
from gamformula.fit.criteria import Criterion
from gamformula.fit.hessian import hessian_correction
from gamformula.fit.penalty import Taylor
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.ranges import Ranges
from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Bordered

TOLERANCE = 1e-8  # in log-likelihood: about 0.0002 standard errors in any fitted value
_ROUGH = 0.5
_LOOSENESS = 30  # how far `large_sample.safe_decrement` usually falls short of what is safe
_MAX_ROUNDS, _MAX_WIDENINGS = 80, 4
# Where a likelihood's mode is about to vanish, the criterion falls without limit towards a cliff. The
# sign is that many moves have been refused, down to very short ones.
_CLIFF_REFUSALS, _CLIFF_RADIUS = 10, 0.01
_RADIUS = 30.0
_PARAMETER_RADIUS = 1.5  # the loss is only locally quadratic in a family's parameters
_UNMEASURABLE = 1e-5  # a gain below this may be lost in the criterion's rounding error


@dataclass(frozen=True)
class Iterate:
    """A point of the search, with nearly optimal coefficients.

    Attributes
    ----------
    x : ndarray
        The log smoothing parameters, then the family's own parameters.
    value : float
        The criterion, to within about `error`.
    failure : str or None
        What failed to converge, if anything did.
    """

    x: Array
    surrogate: Surrogate
    value: float
    error: float
    failure: str | None = None
    rounds: int = 0

    @property
    def log_sp(self) -> Array:
        return self.x[: len(self.x) - len(self.surrogate.parameters)]

    @property
    def parameters(self) -> Array:
        return self.x[len(self.log_sp) :]

    @property
    def coefficients(self) -> Array:
        """The coefficients after the last Newton step, which is already known."""
        if self.failure:
            return self.surrogate.model.coefficients
        return self.surrogate.solve(self.x).coefficients

    def beats(self, other: "Iterate") -> bool:
        """Tell whether this is an optimum, and a better one."""
        return not self.failure and self.value < other.value - 1e-4


class Descent:
    """Moves from one iterate to better ones.

    A `piloted` descent, on large data, may stop a step early if the rows confirm that this is safe.
    A `rough` one, such as the pilot's own, stops within about a standard error of the optimum.
    """

    def __init__(
        self, problem: Problem, criterion: Criterion, piloted: bool = False, rough: bool = False
    ) -> None:
        self.problem, self.criterion, self.penalty = problem, criterion, criterion.penalty
        self.piloted, self.rough = piloted, rough
        self.count = len(self.penalty.weights)
        self._ranges: tuple[Bordered, Ranges] | None = None

    def ranges_at(self, model: Quadratic) -> Ranges:
        """Measure the ranges from a working model of all the rows."""
        if self._ranges is None or self._ranges[0] is not model.information:
            self._ranges = model.information, Ranges.of(self.penalty, model.information)
        return self._ranges[1]

    def local_optimum(self, current: Iterate) -> Iterate:
        """Descend until no bound is in the way that the fit itself does not call for.

        The bounds are measured at the iterate itself, so the start leaves no trace in them.
        """
        if not np.isfinite(current.value):
            return current
        fresh = self.ranges_at(current.surrogate.model)
        for _ in range(_MAX_WIDENINGS):
            ranges = fresh.including(current.log_sp)
            current = self.descend(current, ranges)
            fresh = self.ranges_at(current.surrogate.model)
            if current.failure or not ranges.held_back(current.log_sp, fresh):
                break
        # All values beyond the upper bound give one fit, but from far beyond it a scan could resolve nothing.
        within = np.append(np.minimum(current.log_sp, fresh.upper), current.parameters)
        for x in (current.x,) if current.failure else (within, current.x):
            with suppress(NotPositiveDefinite):  # under separation, the least change can make it singular
                current.surrogate.solve(x)
                return replace(current, x=x)
        return replace(current, value=np.inf, failure="coefficients")

    def tolerance(self, iterate: Iterate) -> float:
        """Return how much gain may be left to the last, unchecked, step."""
        if self.rough:
            return _ROUGH
        return max(large_sample.safe_decrement(iterate.surrogate), TOLERANCE) if self.piloted else TOLERANCE

    def is_last(self, current: Iterate, x: Array, gain: float) -> bool:
        """Tell whether the step to `x`, which promises some gain, can be the last.

        Unless nothing is left to gain, it must be seen to move none of the rows far.
        """
        if np.abs(x - current.x)[self.count :].max(initial=0) >= large_sample.LAST_MOVE:
            return False
        decrement, tolerance = max(gain, current.error), self.tolerance(current)
        if decrement <= (tolerance if self.rough else TOLERANCE):
            return True
        near = tolerance > TOLERANCE and decrement <= min(_LOOSENESS * tolerance, 1) and not self.rough
        return near and large_sample.is_short(self.problem, current.surrogate.solve(x), decrement)

    def settle(self, x: Array, model: Quadratic, tolerance: float, lever: Array | None = None) -> Iterate:
        """Optimise the coefficients at `x`, starting from a model of that same family, and evaluate there."""
        problem, total_penalty = (
            self.problem.with_parameters(x[self.count :]),
            self.penalty.at(x[: self.count]),
        )
        tolerance = max(tolerance, TOLERANCE) if len(x) else TOLERANCE / 100
        model, settled = pirls.settle(problem, model, total_penalty, tolerance, lever)
        try:
            iterate = self.at(x, Surrogate.measure(problem, self.criterion, model, total_penalty, self.rough))
        except NotPositiveDefinite:
            return Iterate(
                x, Surrogate(self.criterion, model, x[self.count :]), np.inf, np.inf, "coefficients"
            )
        if settled or iterate.failure:
            return iterate
        return replace(iterate, error=0.0, failure=None if iterate.error < _UNMEASURABLE else "coefficients")

    def at(self, x: Array, surrogate: Surrogate) -> Iterate:
        """Evaluate a surrogate where it was measured."""
        try:
            error = pirls.unsettled(self.problem, surrogate.solve(x), surrogate.lever)
        except NotPositiveDefinite:
            return Iterate(
                x, replace(surrogate, expected=None, curvature=None), np.inf, np.inf, "coefficients"
            )
        return Iterate(x, surrogate, surrogate(x).value, error)

    def move(self, origin: Iterate, x: Array, tolerance: float) -> Iterate:
        """Settle at a new point, from the coefficients that the surrogate predicts if those are any good."""
        problem, old = self.problem.with_parameters(x[self.count :]), origin.surrogate.model
        try:
            solution = origin.surrogate.solve(x)
        except NotPositiveDefinite:  # the surrogate predicts nothing there
            return self.settle(x, problem.quadratic(old.coefficients), tolerance)
        model = problem.quadratic(solution.coefficients)
        if pirls.penalised_deviance(model, solution.total_penalty) > pirls.penalised_deviance(
            solution.model, solution.total_penalty
        ):
            old = old if problem is self.problem else problem.quadratic(old.coefficients)
            model = min(model, old, key=lambda model: pirls.penalised_deviance(model, solution.total_penalty))
        if not np.isfinite(model.deviance):
            return replace(origin, value=np.inf, failure="coefficients")
        return self.settle(x, model, tolerance, origin.surrogate.lever)

    def polish(self, iterate: Iterate, tolerance: float) -> Iterate:
        if iterate.error <= max(tolerance, TOLERANCE):
            return iterate
        return self.settle(iterate.x, iterate.surrogate.model, tolerance, iterate.surrogate.lever)

    def descend(self, current: Iterate, ranges: Ranges) -> Iterate:
        """Run a trust-region method on the surrogate."""
        radius, last_gain, slow, refusals = _RADIUS, np.inf, False, 0
        for rounds in range(1, _MAX_ROUNDS + 1):
            if slow:
                current = self.polish(current, TOLERANCE)
            if not len(current.x) or not np.isfinite(current.value):
                return current
            correction = hessian_correction(self.problem, current.surrogate, current.x) if slow else None
            x, value = self.propose(current, ranges, radius, correction)
            gain, tolerance = current.value - value, self.tolerance(current)
            change = np.abs(x - current.x)
            if self.is_last(current, x, gain):
                return replace(current, x=x, value=value, rounds=rounds)
            # The next gain is usually far smaller than this one, and the trial must be able to judge it.
            trial = self.move(current, x, max(min(gain / 20, gain * gain, 1.0), tolerance))
            if trial.value <= current.value + current.error and (current.failure or not trial.failure):
                if gain < TOLERANCE and trial.error <= TOLERANCE:  # a parameter is running along a plateau
                    return replace(trial, rounds=rounds)
                running = change[self.count :].max(initial=0) > 0.5
                slow |= rounds > 2 and gain > max(last_gain / 10, _UNMEASURABLE) and not running
                current, last_gain, radius = trial, gain, min(max(radius, 2 * change.max()), _RADIUS)
            elif current.error > max(gain / 20, TOLERANCE):
                current = self.polish(current, gain / 20)
            elif gain < _UNMEASURABLE:
                stuck = trial.failure and radius < 0.1
                return replace(current, rounds=rounds, failure=trial.failure if stuck else current.failure)
            else:
                radius, slow, refusals = change.max() / 3, slow or gain < 1, refusals + 1
                if (
                    not self.problem.family.canonical
                    and refusals >= _CLIFF_REFUSALS
                    and radius < _CLIFF_RADIUS
                ):
                    break
        return replace(current, failure=current.failure or "smoothing parameters", rounds=rounds)

    def propose(
        self, current: Iterate, ranges: Ranges, radius: float, correction: Array | None
    ) -> tuple[Array, float]:
        origin = current.x

        def corrected(x: Array) -> Taylor:
            pull = correction @ (x - origin)
            return current.surrogate(x).plus(Taylor(pull @ (x - origin) / 2, pull, correction))

        radii = np.where(np.arange(len(origin)) < self.count, radius, min(radius, _PARAMETER_RADIUS))
        least, most = self.problem.family.parameter_bounds()
        lower = np.maximum(np.append(ranges.lower, least), origin - radii)
        upper = np.minimum(np.append(ranges.upper, most), origin + radii)
        return newton.minimise(current.surrogate if correction is None else corrected, origin, lower, upper)
