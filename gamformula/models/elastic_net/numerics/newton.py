"""Paths for binomial and Poisson responses, by proximal Newton steps on screened columns."""

from collections.abc import Iterator

import numpy as np

from gamformula.families import Family
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.active_set import ActiveSet, violations
from gamformula.models.elastic_net.numerics.curvature import Profile, profile_rows, pseudo_inverse
from gamformula.models.elastic_net.numerics.sample import Penalties, Point, Sample, screen

_TOLERANCE = 1e-9  # on the gradient, relative to the response's size
_MOST_STEPS, _MOST_HALVINGS = 200, 60
_SLOW = 0.1  # a Hessian is kept, from step to step and along the path, while it cuts the gradient by this
_SPARE = 40
_NOISE = 1e-12  # of the objective, relative to its size
_RUNNING = 0.5  # a Newton step moves a separated row's linear predictor by about one


class Newton:
    """A fit that moves along a path. It starts with the free columns alone.

    Attributes
    ----------
    free, penalised : ndarray
        The coefficients.
    eta, score, information : ndarray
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
        pull = self.sample.penalised @ self.score
        for step in range(len(penalties)):
            l1, l2 = penalties.at(step)
            overlooked, converged = self._overlooked(pull, l1), True
            while converged:
                if overlooked:
                    spare = _SPARE if l1.any() else len(l1)
                    self._choose(screen(pull, penalties.factors, self.penalised, spare))
                converged = self._solve(l1[self.chosen], l2[self.chosen])
                if len(self.chosen) < len(pull):
                    pull = self.sample.penalised @ self.score
                if not (overlooked := self._overlooked(pull, l1)):
                    break
            yield Point(self.free, self.penalised.copy(), self.deviance, converged)

    def _overlooked(self, pull: Array, l1: Array) -> bool:
        excess = np.abs(pull) - l1
        excess[self.chosen] = 0
        return bool(excess.max() > _TOLERANCE * self.size)

    def _choose(self, chosen: Array) -> None:
        everything = self.sample.penalised
        self.chosen, self.columns = (
            chosen,
            everything if len(chosen) == len(everything) else everything[chosen],
        )
        self._model: tuple[Profile, ActiveSet] | None = None

    def _evaluate(self, eta: Array) -> None:
        deviance, score, information = self.family.derivatives(self.sample.response, eta[:, None])
        total = self.sample.total
        self.eta, self.deviance = eta, float(deviance.sum()) / total
        self.score, self.information = score[:, 0] / total, information[:, 0, 0] / total

    def _solve(self, l1: Array, l2: Array) -> bool:
        """Minimise over the free and the chosen columns."""
        tolerance, previous = _TOLERANCE * self.size, np.inf
        for _ in range(_MOST_STEPS):
            b, pull, free_pull = (
                self.penalised[self.chosen],
                self.columns @ self.score,
                self.sample.free @ self.score,
            )
            gap = np.append(violations(pull - l2 * b, b, l1), np.abs(free_pull)).max(initial=0)
            if gap <= tolerance or not np.isfinite(gap):
                return bool(gap <= tolerance)
            if fresh := (self._model is None or gap > _SLOW * previous):
                profile = profile_rows(self.sample.free, self.columns, self.information)
                self._model = profile, ActiveSet(profile.curvature, b, pull)
            assert self._model
            (profile, solver), previous = self._model, gap
            if len(b):
                solver.aim(pull - free_pull @ profile.loadings)
                solver.minimise(l1, l2, tolerance / 10)
            step = solver.coefficients - b
            length = self._search(profile.inverse @ free_pull - profile.loadings @ step, b, step, l1, l2)
            if length < 1:
                self._model = None
            if not length and fresh:
                return False
        return False

    def _search(self, free_step: Array, b: Array, step: Array, l1: Array, l2: Array) -> float:
        """Take the longest of the halved steps that does not raise the objective, and return its length."""

        def objective(values: Array) -> float:
            return self.deviance / 2 + l1 @ np.abs(values) + l2 @ values**2 / 2

        eta, move, start = self.eta, free_step @ self.sample.free + step @ self.columns, objective(b)
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            self._evaluate(eta + length * move)
            trial = b + length * step
            if objective(trial) <= start + _NOISE * (start + self.size) and np.isfinite(self.score.sum()):
                self.free, self.penalised[self.chosen] = self.free + length * free_step, trial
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
    step = np.linalg.lstsq(scaled * roots[:, None], np.where(roots > 0, score[:, 0] / roots, 0))[0]
    sizes = np.abs(step) * varying
    return (sizes > sizes.max() / 20) & (scaled @ step * sides > _RUNNING).any()
