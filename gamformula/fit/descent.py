"""Descent to a local optimum of the criterion, by a trust-region method.

Each round minimises the surrogate within the region, which costs no pass over the rows. It then runs PIRLS
at that point, and keeps the move only if the true criterion fell. The fixed point is the exact optimum.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gamformula.fit import large_sample, newton, pirls
from gamformula.fit.correction import corrected, estimated_correction
from gamformula.fit.criteria import Criterion
from gamformula.fit.hessian import hessian_correction
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.ranges import Ranges
from gamformula.fit.surrogate import Surrogate
from gamformula.fit.trust_region import TOLERANCE, UNMEASURABLE, Move, TrustRegion
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Symmetric

_ROUGH_TOLERANCE = 0.5
_NO_MOVE = 1e-8
_SLIGHT_SHARE = 3e-4
_JUDGING_MARGIN = 20  # a gain can be judged from values whose errors are this many times smaller
_LOOSENESS = 30  # how far `large_sample.safe_decrement` usually falls short of what is safe
_SMALL, _TIGHT = 100_000, 1e-4  # entries of the model matrix, and the most that PIRLS may then leave undone
_MAX_ROUNDS, _MAX_WIDENINGS = 80, 4
_STUCK_RADIUS = 0.1


class _Proposal(NamedTuple):
    """The surrogate's minimum within the region, its value there, and the `gain` that this promises.

    The `move` leads there from the current iterate, where the criterion has this `gradient`.
    """

    x: Array
    value: float
    gain: float
    move: Move
    gradient: Array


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
        self.count = self.penalty.count
        # With few rows a step of PIRLS costs far less than the extra round that a loose fit leads to.
        self._loosest = _TIGHT if problem.totals.rows * criterion.penalty.size <= _SMALL else 1.0
        # Whether the covariance is found at the final coefficients, and so needs no working model from close by.
        self._is_remeasured = problem.family.fisher and not problem.family.canonical
        self._parameter_bounds = problem.parameter_bounds()
        self._ranges: tuple[Symmetric, Ranges] | None = None

    def ranges_at(self, model: Quadratic) -> Ranges:
        """Measure the ranges from a working model of all the rows."""
        if self._ranges is None or self._ranges[0] is not model.information:
            self._ranges = model.information, self.penalty.ranges(model.information)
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
        return _solvable(current, fresh)

    def descend(self, current: Iterate, ranges: Ranges) -> Iterate:
        """Run the trust-region method within fixed bounds."""
        region = TrustRegion()
        for rounds in range(1, _MAX_ROUNDS + 1):
            if region.needs_true_hessian:  # differencing gradients needs accurate ones
                current = self._polish(current, TOLERANCE)
            if not len(current.x) or not np.isfinite(current.value):
                return current

            proposal = self._propose(current, ranges, region)
            if self._is_last(current, proposal, region):
                if proposal.move.length < _NO_MOVE:  # staying spares a factorisation
                    return replace(current, rounds=rounds)
                return replace(current, x=proposal.x, value=proposal.value, rounds=rounds)
            if optimum := self._exact_optimum(current, proposal, region):
                return replace(optimum, rounds=rounds)

            gain, move = proposal.gain, proposal.move
            # The next gain is usually far smaller than this one, and the trial must be able to judge it.
            accuracy = max(min(gain / _JUDGING_MARGIN, gain * gain, self._loosest), self._tolerance(current))
            trial = self.move(current, proposal.x, accuracy)

            if _is_no_worse(trial, current):
                if gain < TOLERANCE and trial.error <= TOLERANCE:  # a parameter is running along a plateau
                    return replace(trial, rounds=rounds)
                region.accept(move, gain, is_late=rounds > 2)
                current = trial
            elif current.error > max(gain / _JUDGING_MARGIN, TOLERANCE):  # the fault may lie with `current`
                current = self._polish(current, gain / _JUDGING_MARGIN)
            elif gain < UNMEASURABLE:
                stuck = trial.failure and region.radius < _STUCK_RADIUS
                return replace(current, rounds=rounds, failure=trial.failure if stuck else current.failure)
            else:
                region.refuse(move, gain)
                # Where a likelihood's mode is about to vanish, the criterion falls without limit towards a cliff.
                if region.has_collapsed and not self.criterion.family.canonical:
                    break
        return replace(current, failure=current.failure or "smoothing parameters", rounds=rounds)

    def _propose(self, current: Iterate, ranges: Ranges, region: TrustRegion) -> _Proposal:
        """Minimise the surrogate within the region and the bounds."""
        origin, ranges = current.x, ranges.including(current.log_sp)
        of_parameters = min(region.radius, region.parameter_radius)
        radii = [region.radius] * self.count + [of_parameters] * len(current.parameters)
        least, most = self._parameter_bounds
        lower = np.maximum(np.concatenate((ranges.lower, least)), origin - radii)
        upper = np.minimum(np.concatenate((ranges.upper, most)), origin + radii)

        gradient = current.surrogate(origin).gradient
        # If the weights move, the surrogate's error outweighs what its last steps would gain, until it is corrected.
        share = 0.0 if self.problem.linear or region.needs_true_hessian or region.is_true else _SLIGHT_SHARE
        x, value = newton.minimise(self.objective(current, region), origin, lower, upper, share)
        return _Proposal(x, value, current.value - value, Move(np.abs(x - origin), self.count), gradient)

    def objective(self, current: Iterate, region: TrustRegion) -> newton.Objective:
        """Return the stand-in for the criterion that a proposal minimises."""
        if region.needs_true_hessian:
            region.correct(hessian_correction(self.problem, current.surrogate, current.x), is_true=True)
        elif region.needs_estimate and len(current.parameters):
            region.correct(estimated_correction(current), is_true=False)
        return current.surrogate if region.correction is None else corrected(current, region.correction)

    def _tolerance(self, iterate: Iterate) -> float:
        """Return how much gain may be left to the last, unchecked, step."""
        if self.rough:
            return _ROUGH_TOLERANCE
        if self.piloted:
            return max(large_sample.safe_decrement(iterate.surrogate), TOLERANCE)
        return TOLERANCE

    def _is_last(self, current: Iterate, proposal: _Proposal, region: TrustRegion) -> bool:
        """Tell whether a step can be the last. Unless nothing is left to gain, it must move no row far."""
        if proposal.move.in_parameters >= large_sample.LAST_MOVE:
            return False
        decrement = max(proposal.gain, current.error)
        if self.rough:
            return decrement <= _ROUGH_TOLERANCE
        if decrement <= TOLERANCE:
            return True
        # Only REML's complexity shows an unpenalised coefficient that is still running off.
        has_settled = self.criterion.name == "REML" or current.error <= TOLERANCE
        if (
            self._is_remeasured
            and has_settled
            and region.leaves_nothing(proposal.move, decrement, proposal.gradient)
        ):
            return True
        tolerance = self._tolerance(current)
        worth_a_pass = tolerance > TOLERANCE and decrement <= min(_LOOSENESS * tolerance, 1)
        return worth_a_pass and large_sample.is_short(
            self.problem, current.surrogate.solve(proposal.x), decrement
        )

    def _exact_optimum(self, current: Iterate, proposal: _Proposal, region: TrustRegion) -> Iterate | None:
        """Take the proposal and its value as the optimum, if the surrogate is the criterion itself."""
        is_inside = proposal.move.length < region.radius - _NO_MOVE
        if not (self.problem.linear and is_inside) or len(current.parameters) or current.failure:
            return None
        try:
            solution = current.surrogate.solve(proposal.x)
        except NotPositiveDefinite:
            return None
        model = self.problem.without_rows(solution.coefficients)
        if model is None:
            return None
        surrogate = Surrogate.measure(self.problem, self.criterion, model, solution.total_penalty)
        return Iterate(proposal.x, surrogate, proposal.value, 0.0)

    def move(self, origin: Iterate, x: Array, tolerance: float) -> Iterate:
        """Run PIRLS at a new point, from the coefficients that the surrogate predicts if those are any good."""
        problem, old = self.problem.with_parameters(x[self.count :]), origin.surrogate.model
        try:
            predicted = origin.surrogate.solve(x)
        except NotPositiveDefinite:  # the surrogate predicts nothing there
            return self.run_pirls(x, problem.quadratic(old.coefficients), tolerance)

        def objective(model: Quadratic) -> float:
            return pirls.penalised_deviance(model, predicted.total_penalty)

        model = problem.quadratic(predicted.coefficients)
        if objective(model) > objective(predicted.model):
            if problem is not self.problem:
                old = problem.quadratic(old.coefficients)
            model = min(model, old, key=objective)
        if not np.isfinite(model.deviance):
            return replace(origin, value=np.inf, failure="coefficients")
        return self.run_pirls(x, model, tolerance, origin.surrogate.complexity_gradient)

    def run_pirls(
        self, x: Array, model: Quadratic, tolerance: float, complexity_gradient: Array | None = None
    ) -> Iterate:
        """Optimise the coefficients at `x`, from a working model of the problem there, and evaluate the criterion."""
        log_sp, parameters = x[: self.count], x[self.count :]
        problem, total_penalty = self.problem.with_parameters(parameters), self.penalty.at(log_sp)
        tolerance = max(tolerance, TOLERANCE) if len(x) else TOLERANCE / 100
        model, converged = pirls.converge(problem, model, total_penalty, tolerance, complexity_gradient)
        try:
            surrogate = Surrogate.measure(
                problem, self.criterion, model, total_penalty, self.rough, converged
            )
        except NotPositiveDefinite:
            return Iterate.impossible(x, Surrogate(self.criterion, model, parameters))
        if converged:
            surrogate.adopt(converged, log_sp)
        iterate = self.evaluate(x, surrogate)
        if converged or iterate.failure:
            return iterate
        # PIRLS can do no more, so the search must not ask it to.
        return replace(iterate, error=0.0, failure=None if iterate.error < UNMEASURABLE else "coefficients")

    def evaluate(self, x: Array, surrogate: Surrogate) -> Iterate:
        """Evaluate a surrogate where it was measured."""
        try:
            error = pirls.remaining_error(self.problem, surrogate.solve(x), surrogate.complexity_gradient)
        except NotPositiveDefinite:
            return Iterate.impossible(x, replace(surrogate, expected=None, curvature=None))
        return Iterate(x, surrogate, surrogate(x).value, error)

    def _polish(self, iterate: Iterate, tolerance: float) -> Iterate:
        """Continue PIRLS, if the iterate is not yet within a tolerance."""
        if iterate.error <= max(tolerance, TOLERANCE):
            return iterate
        surrogate = iterate.surrogate
        return self.run_pirls(iterate.x, surrogate.model, tolerance, surrogate.complexity_gradient)


def _is_no_worse(trial: Iterate, current: Iterate) -> bool:
    newly_failed = trial.failure and not current.failure
    return trial.value <= current.value + current.error and not newly_failed


def _solvable(iterate: Iterate, ranges: Ranges) -> Iterate:
    """Bring an optimum within the upper bounds, and see that its coefficients can be solved for.

    All values beyond the upper bound give one fit, but from far beyond it a scan could resolve nothing.
    """
    within = np.concatenate((np.minimum(iterate.log_sp, ranges.upper), iterate.parameters))
    candidates = [iterate.x] if iterate.failure else [within, iterate.x]
    for x in candidates:
        with suppress(NotPositiveDefinite):  # under separation, the least change can make it singular
            iterate.surrogate.solve(x)
            return replace(iterate, x=x)
    return replace(iterate, value=np.inf, failure="coefficients")
