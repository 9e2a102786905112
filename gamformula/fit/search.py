"""The search for smoothing parameters.

Each round minimises the surrogate, which costs no pass over the rows, then settles the coefficients
there and keeps the move only if the true criterion fell. The fixed point is the exact optimum.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gamformula.fit import newton, pirls
from gamformula.fit.criteria import Criterion, Line
from gamformula.fit.penalty import Penalty, Taylor
from gamformula.fit.problem import Problem, Quadratic
from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Bordered

TOLERANCE = 1e-8  # in log-likelihood: about 0.0002 standard errors in any fitted value
_MAX_ROUNDS = 60
_RADIUS = 30.0
_UNMEASURABLE = 1e-5  # a gain below this may be lost in the criterion's rounding error
_WIDEST_SCAN = 500
_PROMISING = 1.0  # another basin this close in value may win once the other parameters adapt


@dataclass(frozen=True)
class Iterate:
    """Smoothing parameters with nearly optimal coefficients.

    Attributes
    ----------
    value : float
        The criterion, to within about `error`.
    failure : str or None
        What failed to converge, if anything did.
    """

    log_sp: Array
    surrogate: Surrogate
    value: float
    error: float
    failure: str | None = None
    rounds: int = 0


class Search:
    """Finds the smoothing parameters that minimise a criterion, given the working model at the start."""

    def __init__(self, problem: Problem, criterion: Criterion, start: Quadratic) -> None:
        self.problem, self.criterion, self.penalty, self.start = problem, criterion, criterion.penalty, start
        self.lower, self.initial, self.upper = _ranges(self.penalty, start.information)

    def run(self) -> Iterate:
        """Descend to a local optimum, then look for better ones."""
        best = self.descend(self.first_iterate())
        for _ in range(2 * len(best.log_sp)):
            rivals = (self.descend(iterate) for iterate in self.other_basins(best))
            winner = next(
                (rival for rival in rivals if not rival.failure and rival.value < best.value - 1e-4), None
            )
            if winner is None:
                break
            best = replace(winner, rounds=best.rounds + winner.rounds)
        return best

    def first_iterate(self) -> Iterate:
        """Start where half of each term is shrunk, or smoother if the criterion has no value there."""
        model = pirls.first_model(self.problem, self.start, self.penalty.at(self.initial))
        for shift in (0, 3, 6, 12, 24) if len(self.initial) else (0,):
            iterate = self.settle(np.minimum(self.initial + shift, self.upper), model, tolerance=1.0)
            if np.isfinite(iterate.value) and not iterate.failure:
                break
        return iterate

    def settle(
        self, log_sp: Array, model: Quadratic, tolerance: float, lever: Array | None = None
    ) -> Iterate:
        """Optimise the coefficients at given smoothing parameters, and evaluate the criterion."""
        problem, strength = self.problem, self.penalty.at(log_sp)
        tolerance = max(tolerance, TOLERANCE) if len(log_sp) else TOLERANCE / 100
        model, settled = pirls.settle(problem, model, strength, tolerance, lever)
        try:
            surrogate = Surrogate.measure(problem, self.criterion, model, strength)
            error = pirls.unsettled(problem, surrogate.solve(log_sp), surrogate.lever)
        except NotPositiveDefinite:
            return Iterate(log_sp, Surrogate(self.criterion, model), np.inf, np.inf, "coefficients")
        failure = None if settled or error < _UNMEASURABLE else "coefficients"
        return Iterate(log_sp, surrogate, surrogate(log_sp).value, error if settled else 0.0, failure)

    def move(self, origin: Iterate, log_sp: Array, tolerance: float) -> Iterate:
        """Settle at new smoothing parameters, from the coefficients that the surrogate predicts."""
        solution, old = origin.surrogate.solve(log_sp), origin.surrogate.model
        models = (self.problem.quadratic(solution.coefficients), old)
        model = min(models, key=lambda model: pirls.penalised_deviance(model, solution.strength))
        return self.settle(log_sp, model, tolerance, origin.surrogate.lever)

    def polish(self, iterate: Iterate, tolerance: float) -> Iterate:
        if iterate.error <= max(tolerance, TOLERANCE):
            return iterate
        return self.settle(iterate.log_sp, iterate.surrogate.model, tolerance, iterate.surrogate.lever)

    def descend(self, current: Iterate) -> Iterate:
        """Run a trust-region method on the surrogate."""
        radius, last_gain, slow = _RADIUS, np.inf, False
        for rounds in range(1, _MAX_ROUNDS + 1):
            if not len(current.log_sp) or not np.isfinite(current.value):
                return current
            if slow:
                current = self.polish(current, TOLERANCE)
            log_sp, value = self.propose(current, radius, self.hessian_correction(current) if slow else None)
            gain = current.value - value
            if gain < TOLERANCE and current.error <= TOLERANCE:
                return replace(current, log_sp=log_sp, value=value, rounds=rounds)
            # The next gain is usually far smaller than this one, and the trial must be able to judge it.
            trial = self.move(current, log_sp, min(gain / 20, gain**2, 1.0))
            distance = np.abs(log_sp - current.log_sp).max()
            if trial.value <= current.value + current.error and (current.failure or not trial.failure):
                slow |= rounds > 2 and gain > max(last_gain / 10, _UNMEASURABLE)
                current, last_gain, radius = trial, gain, min(max(radius, 2 * distance), _RADIUS)
            elif current.error > max(gain / 20, TOLERANCE):
                current = self.polish(current, gain / 20)
            elif gain < _UNMEASURABLE:
                stuck = trial.failure and radius < 0.1
                return replace(current, rounds=rounds, failure=trial.failure if stuck else current.failure)
            else:
                radius, slow = distance / 3, slow or gain < 1
        return replace(current, failure=current.failure or "smoothing parameters", rounds=_MAX_ROUNDS)

    def propose(self, current: Iterate, radius: float, correction: Array | None) -> tuple[Array, float]:
        origin = current.log_sp

        def corrected(log_sp: Array) -> Taylor:
            pull = correction @ (log_sp - origin)
            return current.surrogate(log_sp).plus(Taylor(pull @ (log_sp - origin) / 2, pull, correction))

        lower, upper = np.maximum(self.lower, origin - radius), np.minimum(self.upper, origin + radius)
        return newton.minimise(current.surrogate if correction is None else corrected, origin, lower, upper)

    def hessian_correction(self, iterate: Iterate) -> Array:
        return hessian_correction(self.problem, iterate.surrogate, iterate.log_sp)

    def other_basins(self, best: Iterate) -> Iterator[Iterate]:
        """Yield points from which descent might beat `best`."""
        if not np.isfinite(best.value):
            return
        # The surrogate of a non-Gaussian model is only a guide this far from home.
        slack = -1e-4 if self.problem.family.linear else _PROMISING / 2
        for start in self.restarts(best):
            log_sp, value = newton.minimise(best.surrogate, start, self.lower, self.upper)
            if value < best.value + slack and (log_sp > self.lower).all():
                change = self.shrinkage(best, log_sp) - self.shrinkage(best, best.log_sp)
                if np.abs(change).max() > 0.02:
                    yield self.move(best, log_sp, 1e-3)

    def shrinkage(self, iterate: Iterate, log_sp: Array) -> Array:
        """Return the degrees of freedom that each penalty removes. Unlike `log_sp` it levels off."""
        solution = iterate.surrogate.solve(log_sp)
        return solution.strength.traces(solution.inverse)

    def restarts(self, best: Iterate) -> Iterator[Array]:
        """Vary each parameter alone over its range, and yield the other dips in the surrogate."""
        solution, head = best.surrogate.solve(best.log_sp), self.penalty.extra.shape[1]
        for j, weights in enumerate(solution.strength.parts):
            columns, here = np.flatnonzero(weights), best.log_sp[j]
            if columns[-1] >= head or len(columns) > _WIDEST_SCAN:
                dips = [self.initial[j]] if here > self.initial[j] + 8 else []
            else:
                steps = np.arange(-np.floor(here - self.lower[j]), max(self.upper[j] - here, 1), 1.0)
                values = best.surrogate.along(solution, Line(columns, weights[columns], np.exp(steps)))
                dips = (here + steps[_other_dips(values, int(np.abs(steps).argmin()))]).tolist()
            for dip in dips:
                yield np.where(np.arange(len(best.log_sp)) == j, dip, best.log_sp)


def hessian_correction(problem: Problem, surrogate: Surrogate, log_sp: Array) -> Array:
    """Return the true Hessian less the surrogate's, by differencing their exact gradients."""
    size, step = len(log_sp), 0.01
    correction = np.zeros((size, size))
    if problem.family.linear:
        return correction
    drift = surrogate.solve(log_sp).step
    for j, moved in enumerate(log_sp + step * np.eye(size)):
        try:
            solution = surrogate.solve(moved)
            model = problem.quadratic(solution.coefficients - drift)
            fresh = Surrogate.measure(problem, surrogate.criterion, model, solution.strength)(moved)
        except NotPositiveDefinite:
            continue
        if np.isfinite(fresh.value):
            correction[j] = (fresh.gradient - surrogate(moved).gradient) / step
    return (correction + correction.T) / 2


def _other_dips(values: Array, home: int) -> list[int]:
    """Return the local minima that a ridge separates from `home`, other than at the first point."""
    values = np.append(np.nan_to_num(values, nan=np.inf), np.inf)
    dips = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:]))
    found = []
    for side in (dips[dips < home][::-1], dips[dips > home]):
        last = home
        for dip in side:
            ridge = values[min(dip, last) : max(dip, last) + 1].max()
            apart = ridge > max(values[dip], values[last]) + 1e-4 or values[dip] < values[last] - 1e-4
            if apart and values[dip] < values[home] + _PROMISING:
                found.append(last := int(dip))
    return sorted(found, key=values.__getitem__)


def _ranges(penalty: Penalty, information: Bordered) -> tuple[Array, Array, Array]:
    """Return each log smoothing parameter's lower bound, starting value and upper bound.

    At the bounds the penalty is negligible, or overwhelming, in every one of its directions.
    """
    lengths = np.append(np.ones(penalty.size), np.sum(penalty.extra**2, axis=1))
    precision = penalty.diagonal_of(information) / lengths**2
    ranges = np.zeros((3, len(penalty.weights)))
    for j, weights in enumerate(penalty.weights):
        seen = precision[weights > 0]
        balance = np.log(np.maximum(seen, 1e-8 * seen.max() or 1) / weights[weights > 0])
        ranges[:, j] = balance.min() - 22, balance.mean(), balance.max() + 18
    return ranges[0], ranges[1], ranges[2]
