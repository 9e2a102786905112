"""The search for smoothing parameters, and for any parameters of the family's own.

Each round minimises the surrogate, which costs no pass over the rows, then settles the coefficients
there and keeps the move only if the true criterion fell. The fixed point is the exact optimum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from gamformula.fit import newton, pirls, plenty
from gamformula.fit.basins import has_few_rows, other_basins
from gamformula.fit.criteria import Criterion
from gamformula.fit.hessian import hessian_correction
from gamformula.fit.penalty import Taylor
from gamformula.fit.problem import Pilot, Problem, Quadratic
from gamformula.fit.ranges import Ranges
from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array, NotPositiveDefinite

TOLERANCE = 1e-8  # in log-likelihood: about 0.0002 standard errors in any fitted value
_ROUGH = 0.5
_LOOSENESS = 30  # how far `plenty.safe_decrement` usually falls short of what is safe
_MAX_ROUNDS, _MAX_WIDENINGS, _MAX_RIVALS = 80, 4, 20
# Where a likelihood's mode is about to vanish, the criterion falls without limit towards a cliff. The
# sign is that many moves have been refused, down to very short ones.
_CLIFF_REFUSALS, _CLIFF_RADIUS = 10, 0.01
_SEPARATED = 0.01  # a deviance
_CERTAIN = 20.0  # a linear predictor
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


class Search:
    """Finds the parameters that minimise a criterion.

    `start` is the working model at the start. On large data it comes from a `pilot` fit.
    A `rough` search, such as the pilot's, stops within about a standard error of the nearest optimum.
    """

    def __init__(
        self,
        problem: Problem,
        criterion: Criterion,
        start: Quadratic,
        pilot: Pilot | None = None,
        rough: bool = False,
    ) -> None:
        self.problem, self.criterion, self.penalty = problem, criterion, criterion.penalty
        self.start, self.pilot, self.rough = start, pilot, rough
        self.count = len(self.penalty.weights)
        self.ranges = Ranges.of(self.penalty, start.information)

    def run(self) -> Iterate:
        """Descend to a local optimum, then look for better ones."""
        best = self.local_optimum(self.first_iterate())
        basins = iter(()) if self.rough else chain(self.second_start(), self.other_basins(best))
        for _ in range(_MAX_RIVALS):
            if (x := next(basins, None)) is None:
                break
            rival = self.local_optimum(self.jump(best, x))
            if rival.beats(best) and not self.separates(rival, best):
                best = replace(rival, rounds=best.rounds + rival.rounds)
                basins = self.other_basins(best)
        self.ranges = self.ranges_at(best)
        return best

    def ranges_at(self, iterate: Iterate) -> Ranges:
        """Measure the ranges on all the rows at an iterate, so that the start leaves no trace in them."""
        if self.problem.family.linear or not np.isfinite(iterate.value):
            return self.ranges
        return Ranges.of(self.penalty, iterate.surrogate.model.information)

    def local_optimum(self, current: Iterate) -> Iterate:
        """Descend until no bound is in the way that the fit itself does not call for."""
        fresh = self.ranges_at(current)
        for _ in range(_MAX_WIDENINGS):
            ranges = fresh.including(current.log_sp)
            current = self.descend(current, ranges)
            fresh = self.ranges_at(current)
            if current.failure or not ranges.held_back(current.log_sp, fresh):
                break
        # All values beyond the upper bound give one fit, but from far beyond it a scan could resolve nothing.
        return replace(current, x=np.append(np.minimum(current.log_sp, fresh.upper), current.parameters))

    def other_basins(self, best: Iterate) -> Iterator[Array]:
        """Yield points from which a descent might beat `best`."""
        if self.hopeless(best):
            return iter(())
        # Away from home the surrogate is exact for a linear family, and nearly so with many rows.
        exact = self.problem.family.linear or plenty.is_quadratic(best.surrogate)
        return other_basins(best.surrogate, best.x, self.ranges_at(best).including(best.log_sp), exact)

    def jump(self, origin: Iterate, x: Array) -> Iterate:
        """Settle at a distant point. If the coefficients can have several modes, try the family's own start too.

        A fit that has given some rows up feels no pull from them, and so cannot win them back.
        """
        problem, strength = self.problem.with_parameters(x[self.count :]), self.penalty.at(x[: self.count])
        try:
            moved = self.move(origin, x, 1e-3)
        except NotPositiveDefinite:  # the surrogate predicts nothing there
            moved = self.settle(x, problem.quadratic(origin.surrogate.model.coefficients), 1e-3)
        if problem.family.unimodal:
            return moved
        model = problem.quadratic(pirls.damped(self.start, strength).coefficients)
        if not np.isfinite(model.deviance):
            return moved
        fresh = self.settle(x, model, 1e-3)
        return fresh if fresh.beats(moved) else moved

    def separates(self, rival: Iterate, best: Iterate) -> bool:
        """Tell whether a rival owes its score to predicting some of a few rows exactly, which no criterion punishes."""
        family = self.problem.family
        if not ((family.discrete or family.categorical) and has_few_rows(self.criterion)):
            return False
        theirs, ours = (self.problem.largest_move(own.coefficients) for own in (rival, best))
        return theirs > max(_CERTAIN, 2 * ours)

    def hopeless(self, best: Iterate) -> bool:
        """Tell whether the criterion means nothing here: at a cliff, or with every class predicted exactly."""
        family = self.problem.family
        has_classes = family.categorical or (family.discrete and not family.signed)
        separated = has_classes and best.surrogate.model.deviance < _SEPARATED
        return not np.isfinite(best.value) or separated or (family.signed and bool(best.failure))

    def first_iterate(self) -> Iterate:
        """Start from the pilot, unless there is none or all the rows show it to be far out."""
        if self.pilot is None:
            return self.from_scratch(self.start)
        start, log_sp = self.start, self.best_for_start()
        x = np.append(log_sp, self.problem.family.parameters)
        before = pirls.damped(start, self.penalty.at(log_sp))
        if self.count and plenty.applies(self.criterion) and not start.information.tail:
            surrogate = plenty.measure_at_once(self.problem, self.criterion, before)
            model = surrogate.model
        else:
            surrogate, model = None, self.problem.quadratic(before.coefficients)
        # From a pilot that misjudged a rare level or a tail, it can be hundreds of steps back.
        if pirls.overshot(self.problem, before, model) or not self.bears_out(self.pilot, model):
            return self.from_scratch(self.problem.start(len(start.score)))
        if surrogate and surrogate.curvature and (iterate := self.at(x, surrogate)).error <= 1:
            return iterate
        return self.smooth_enough(log_sp, model)

    def best_for_start(self) -> Array:
        """Return the log smoothing parameters that are best for the working model at the start."""
        if not self.count:
            return self.ranges.middle
        guide = Surrogate(self.criterion, self.start, np.zeros(0))
        return newton.minimise(guide, self.ranges.middle, self.ranges.lower, self.ranges.upper)[0]

    def second_start(self) -> Iterator[Array]:
        """If the coefficients can have several modes, yield the smoothness that the response itself calls for.

        The first iterate is often far too smooth, and may have given up rows that this fit keeps.
        """
        if self.count and not (self.problem.family.unimodal or self.problem.family.signed):
            yield self.best_for_start()

    def bears_out(self, pilot: Pilot, model: Quadratic) -> bool:
        """Tell whether all the rows are fitted about as well as the pilot's own were."""
        leeway = max(abs(pilot.mean_deviance), self.problem.family.scale or 0)
        return model.deviance / self.problem.totals.rows <= pilot.mean_deviance + leeway

    def from_scratch(self, start: Quadratic) -> Iterate:
        """Start from the family's own working model, where half of each term is shrunk."""
        self.ranges = Ranges.of(self.penalty, start.information)
        log_sp = self.ranges.middle
        return self.smooth_enough(log_sp, pirls.first_model(self.problem, start, self.penalty.at(log_sp)))

    def smooth_enough(self, log_sp: Array, model: Quadratic) -> Iterate:
        """Settle at some smoothing parameters, or at larger ones if the criterion has no value there."""
        for shift in (0, 3, 6, 12, 24) if self.count else (0,):
            x = np.append(np.minimum(log_sp + shift, self.ranges.upper), self.problem.family.parameters)
            if np.isfinite((iterate := self.settle(x, model, 1.0)).value) and not iterate.failure:
                break
        return iterate

    def tolerance(self, iterate: Iterate) -> float:
        """Return how much gain may be left to the last, unchecked, step."""
        if self.rough:
            return _ROUGH
        return max(plenty.safe_decrement(iterate.surrogate), TOLERANCE) if self.pilot else TOLERANCE

    def is_last(self, current: Iterate, x: Array, gain: float) -> bool:
        """Tell whether the step to `x`, which promises some gain, can be the last.

        Unless nothing is left to gain, it must be seen to move none of the rows far.
        """
        if np.abs(x - current.x)[self.count :].max(initial=0) >= plenty.LAST_MOVE:
            return False
        decrement, tolerance = max(gain, current.error), self.tolerance(current)
        if decrement <= (tolerance if self.rough else TOLERANCE):
            return True
        near = tolerance > TOLERANCE and decrement <= min(_LOOSENESS * tolerance, 1) and not self.rough
        return near and plenty.is_short(self.problem, current.surrogate.solve(x), decrement)

    def settle(self, x: Array, model: Quadratic, tolerance: float, lever: Array | None = None) -> Iterate:
        """Optimise the coefficients at `x`, starting from a model of that same family, and evaluate there."""
        problem, strength = self.problem.with_parameters(x[self.count :]), self.penalty.at(x[: self.count])
        tolerance = max(tolerance, TOLERANCE) if len(x) else TOLERANCE / 100
        model, settled = pirls.settle(problem, model, strength, tolerance, lever)
        try:
            iterate = self.at(x, Surrogate.measure(problem, self.criterion, model, strength, self.rough))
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
        problem, solution = self.problem.with_parameters(x[self.count :]), origin.surrogate.solve(x)
        model, old = problem.quadratic(solution.coefficients), origin.surrogate.model
        if pirls.penalised_deviance(model, solution.strength) > pirls.penalised_deviance(
            solution.model, solution.strength
        ):
            old = old if problem is self.problem else problem.quadratic(old.coefficients)
            model = min(model, old, key=lambda model: pirls.penalised_deviance(model, solution.strength))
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
