"""Paths for binomial and Poisson responses, by proximal Newton steps on screened columns."""

from collections.abc import Iterator

import numpy as np

from gamformula.families import Family
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.active_set import ActiveSet, kkt_violations
from gamformula.models.elastic_net.numerics.hessian import Profile, pseudo_inverse
from gamformula.models.elastic_net.numerics.sample import Penalties, Point, Sample, screen

_TOLERANCE = 1e-9  # on the gradient, relative to the response's size
_MOST_STEPS, _MOST_HALVINGS = 200, 60
_SLOW = 0.1  # a Hessian is kept, from step to step and along the path, while it cuts the gradient by this
_SPARE = 40
_NOISE = 1e-12  # of the objective, relative to its size
_RUNNING = 0.5  # a Newton step moves a separated row's linear predictor by about one


class ProximalNewton:
    """A fit that moves along a path. It starts with the free columns alone.

    Attributes
    ----------
    free, penalised : ndarray
        The coefficients.
    eta, row_score, row_information : ndarray
        Each row's linear predictor, and the derivatives in it of minus half the mean deviance.
    deviance : float
        The mean deviance.
    """

    def __init__(self, sample: Sample, family: Family) -> None:
        self.sample, self.family = sample, family
        y, weighted = sample.response.y, sample.free * sample.shares
        self.size = float(np.sqrt(sample.shares @ y**2)) or 1.0
        mean = np.array([sample.shares @ y])
        if family.linear:
            target = y - sample.offset
        else:  # nudged off the boundary, where a fold with one outcome would put it
            mean = mean + 1e-3 * self.size * (0.5 - np.minimum(mean, 0.75))
            target = family.link.link(mean) - sample.offset
        self.free: Array = pseudo_inverse(weighted @ sample.free.T) @ (weighted @ target)
        self.penalised: Array = np.zeros(len(sample.penalised))
        self._evaluate(self.free @ sample.free + sample.offset)
        self._choose(np.zeros(0, dtype=np.intp))
        self.converged = family.linear or self._solve(np.zeros(0), np.zeros(0))

    def path(self, penalties: Penalties) -> Iterator[Point]:
        """Solve at each step, widening the choice of columns until none outside it wants to enter."""
        score = self.sample.penalised.dot(self.row_score)
        for step in range(len(penalties)):
            l1, l2 = penalties.at(step)
            overlooked = self._overlooked(score, l1)
            while True:
                if overlooked:
                    spare = _SPARE if l1.any() else len(l1)
                    self._choose(screen(score, penalties.factors, self.penalised, spare))
                converged = self._solve(l1[self.chosen], l2[self.chosen])
                if len(self.chosen) < len(score):
                    score = self.sample.penalised.dot(self.row_score)
                overlooked = self._overlooked(score, l1)
                if not (converged and overlooked):
                    break
            yield Point(self.free, self.penalised.copy(), self.deviance, converged)

    def _overlooked(self, score: Array, l1: Array) -> bool:
        """Tell whether a column that was screened out violates the optimality conditions."""
        excess = np.abs(score) - l1
        excess[self.chosen] = 0
        return bool(excess.max() > _TOLERANCE * self.size)

    def _choose(self, chosen: Array) -> None:
        everything = self.sample.penalised
        self.chosen = chosen
        self.columns = everything if len(chosen) == len(everything) else everything.pick(chosen)
        self._quadratic: tuple[Profile, ActiveSet] | None = None

    def _evaluate(self, eta: Array) -> None:
        deviance, score, information = self.family.derivatives(self.sample.response, eta[:, None])
        total = self.sample.total
        self.eta, self.deviance = eta, float(deviance.sum()) / total
        self.row_score, self.row_information = score[:, 0] / total, information[:, 0, 0] / total

    def _solve(self, l1: Array, l2: Array) -> bool:
        """Minimise over the free and the chosen columns."""
        tolerance = _TOLERANCE * self.size
        previous_violation = np.inf
        for _ in range(_MOST_STEPS):
            b = self.penalised[self.chosen]
            score = self.columns.dot(self.row_score)
            free_score = self.sample.free @ self.row_score
            violation = np.append(kkt_violations(score - l2 * b, b, l1), np.abs(free_score)).max(initial=0)
            if violation <= tolerance or not np.isfinite(violation):
                return bool(violation <= tolerance)

            fresh = self._quadratic is None or violation > _SLOW * previous_violation
            previous_violation = violation
            if fresh:
                profile = self.columns.profile(self.sample.free, self.row_information)
                self._quadratic = profile, ActiveSet(profile.hessian, b, score)
            assert self._quadratic
            profile, solver = self._quadratic
            if len(b):
                solver.set_score(score - free_score @ profile.loadings)
                solver.minimise(l1, l2, tolerance / 10)
            step = solver.coefficients - b
            free_step = profile.inverse @ free_score - profile.loadings @ step

            length = self._line_search(free_step, b, step, l1, l2)
            if length < 1:
                self._quadratic = None
            if not length and fresh:
                return False
        return False

    def _line_search(self, free_step: Array, b: Array, step: Array, l1: Array, l2: Array) -> float:
        """Take the longest of the halved steps that does not raise the objective, and return its length."""

        def objective(values: Array) -> float:
            return self.deviance / 2 + l1 @ np.abs(values) + l2 @ values**2 / 2

        eta, start = self.eta, objective(b)
        move = free_step @ self.sample.free + self.columns.combine(step)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            self._evaluate(eta + length * move)
            trial = b + length * step
            if objective(trial) <= start + _NOISE * (start + self.size) and np.isfinite(self.row_score.sum()):
                self.free = self.free + length * free_step
                self.penalised[self.chosen] = trial
                return length
        self._evaluate(eta)
        return 0.0


def runaway_columns(columns: Array, sample: Sample, family: Family, eta: Array) -> Array:
    """Mark the unpenalised `columns`, of shape (n, k), whose best coefficients are infinite.

    At a finite optimum one more Newton step moves nothing. Under separation it never stops moving rows.
    """
    sides = family.boundary(sample.response)
    if sides is None or not columns.size:
        return np.zeros(columns.shape[1], dtype=bool)
    _, score, information = family.derivatives(sample.response, eta[:, None])
    roots, spans = np.sqrt(information[:, 0, 0]), np.ptp(columns, axis=0)
    varying = spans > 0
    centre = 0 if varying.all() else columns.mean(axis=0) * varying  # only an intercept allows centring
    scaled = (columns - centre) / np.where(varying, spans, 1)
    working_residuals = np.where(roots > 0, score[:, 0] / roots, 0)
    step = np.linalg.lstsq(scaled * roots[:, None], working_residuals)[0]
    separated = (scaled @ step * sides > _RUNNING).any()
    sizes = np.abs(step) * varying
    return separated & (sizes > sizes.max() / 20)
