"""Minimise a quadratic plus an elastic net penalty exactly, by an active-set method.

With the nonzero coefficients and their signs fixed the objective is quadratic, so one Newton step
minimises it. The step stops where a coefficient would change sign, and that coefficient leaves. At the
minimum, the columns whose pull exceeds their threshold enter together; at least one of them moves in the
direction of its pull, so the objective falls and no active set recurs.
"""

import numpy as np

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.curvature import Curvature
from gamformula.models.elastic_net.numerics.factor import Factor, factorise

_MOST_ROUNDS = 500
_FEWEST_ENTERING = 16
_ROUNDING = 4e-15  # of a pull, relative to the sum of the terms that cancel in it


def violations(pull: Array, coefficients: Array, l1: Array) -> Array:
    """Measure how far each coefficient is from optimal, given minus the gradient of the smooth part."""
    return np.abs(pull - l1 * np.sign(coefficients)) - l1 * (coefficients == 0)


class ActiveSet:
    """Solves a series of problems with one Hessian H, each starting from the solution of the last.

    Attributes
    ----------
    coefficients : ndarray
    pull : ndarray
        ``linear - H @ coefficients``
    """

    def __init__(self, curvature: Curvature, coefficients: Array, pull: Array) -> None:
        self.curvature, self.coefficients = curvature, coefficients.copy()
        self._factor: Factor | None = None
        self.aim(pull)

    def aim(self, pull: Array) -> None:
        """Choose the linear term that gives this pull at the present coefficients."""
        self.pull, self.linear = pull, pull + self.curvature.times(self.coefficients)

    def minimise(self, l1: Array, l2: Array, tolerance: float) -> bool:
        """Minimise bᵀHb / 2 − linearᵀb + Σ l1 |b| + Σ l2 b² / 2, and say whether that succeeded."""
        b, factor = self.coefficients, self._factor
        if factor is None or (factor.diagonal != l2).any():
            factor = self._factor = factorise(self.curvature, l2, np.flatnonzero(b))
        signs, pull, kinked = np.sign(b), self.pull - l2 * b, bool(l1.any())
        for _ in range(_MOST_ROUNDS):
            self._descend(factor, (pull - l1 * signs)[factor.active], signs * kinked)
            self.pull = self.linear - self.curvature.times(b)
            pull, signs = self.pull - l2 * b, np.sign(b)
            excess = violations(pull, b, l1)
            allowed = tolerance + _ROUNDING * np.abs(b).sum()
            if excess.max() <= allowed:
                return True
            excess[factor.active] = 0
            if len(entering := (excess > allowed).nonzero()[0]):
                most = max(_FEWEST_ENTERING, len(factor.active) // 2) if kinked else None
                # The likeliest to leave again go last, where they are cheapest to remove.
                factor.add(entering[(-excess[entering]).argsort()[:most]])
            signs = np.where(signs, signs, np.sign(pull))
        return False

    def _descend(self, factor: Factor, residual: Array, signs: Array) -> None:
        """Go to the minimum over the active coefficients, dropping those that reach zero on the way."""
        b = self.coefficients
        while len(active := factor.active):
            start, step = b[active], factor.solve(residual)
            end = start + step
            crossing = end * signs[active] < 0
            if not crossing.any():
                b[active] = end
                return
            reach = np.where(crossing, -start / step, np.inf)
            leaving = reach == (length := reach.min())
            b[active] = np.where(leaving, 0.0, start + length * step)
            residual = (1 - length) * residual[~leaving]
            factor.remove(leaving)
