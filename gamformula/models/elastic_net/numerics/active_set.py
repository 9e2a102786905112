"""Minimise a quadratic plus an elastic net penalty exactly, by an active-set method.

With the nonzero coefficients and their signs fixed the objective is quadratic, so one Newton step
minimises it. The step stops where a coefficient would change sign, and that coefficient leaves. At the
minimum, the columns whose score exceeds their threshold enter together; at least one of them moves in the
direction of its score, so the objective falls and no active set recurs.

The score is minus the gradient of the quadratic. At the optimum, by the Karush-Kuhn-Tucker conditions,

    scoreⱼ − l2ⱼ bⱼ = l1ⱼ sign(bⱼ)  if bⱼ ≠ 0,    and    |scoreⱼ| ≤ l1ⱼ  if bⱼ = 0.
"""

import numpy as np

from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.factorisation import Factorisation, factorise
from gamformula.models.elastic_net.numerics.hessian import Hessian

_MOST_ROUNDS = 500
_FEWEST_ENTERING = 16
_ROUNDING = 4e-15  # of a score, relative to the sum of the terms that cancel in it


def kkt_violations(score: Array, coefficients: Array, l1: Array) -> Array:
    """Measure how far each coefficient is from optimal, given minus the gradient of the smooth part."""
    return np.abs(score - l1 * np.sign(coefficients)) - l1 * (coefficients == 0)


class ActiveSet:
    """Solves a series of problems with one Hessian H, each starting from the solution of the last.

    Attributes
    ----------
    coefficients : ndarray
    score : ndarray
        ``linear - H @ coefficients``
    """

    def __init__(self, hessian: Hessian, coefficients: Array, score: Array) -> None:
        self.hessian, self.coefficients = hessian, coefficients.copy()
        self._factorisation: Factorisation | None = None
        self.set_score(score)

    def set_score(self, score: Array) -> None:
        """Choose the linear term that gives this score at the present coefficients."""
        self.score = score
        self.linear = score + self.hessian.times(self.coefficients)

    def minimise(self, l1: Array, l2: Array, tolerance: float) -> bool:
        """Minimise bᵀHb / 2 − linearᵀb + Σ l1 |b| + Σ l2 b² / 2, and say whether that succeeded."""
        b, factorisation = self.coefficients, self._factorisation
        if factorisation is None or (factorisation.diagonal != l2).any():
            factorisation = self._factorisation = factorise(self.hessian, l2, np.flatnonzero(b))
        has_l1 = bool(l1.any())
        signs = np.sign(b)
        ridge_score = self.score - l2 * b
        for _ in range(_MOST_ROUNDS):
            penalised_score = ridge_score - l1 * signs
            self._descend(factorisation, penalised_score[factorisation.active], signs * has_l1)
            self.score = self.linear - self.hessian.times(b)
            ridge_score = self.score - l2 * b
            violations = kkt_violations(ridge_score, b, l1)
            allowed = tolerance + _ROUNDING * np.abs(b).sum()
            if violations.max() <= allowed:
                return True
            violations[factorisation.active] = 0
            entering = (violations > allowed).nonzero()[0]
            if len(entering):
                most = max(_FEWEST_ENTERING, len(factorisation.active) // 2) if has_l1 else None
                # The likeliest to leave again go last, where they are cheapest to remove.
                worst_first = (-violations[entering]).argsort()
                factorisation.add(entering[worst_first[:most]])
            signs = np.sign(np.where(b, b, ridge_score))
        return False

    def _descend(self, factorisation: Factorisation, score: Array, signs: Array) -> None:
        """Go to the minimum over the active coefficients, dropping those that reach zero on the way."""
        b = self.coefficients
        while len(factorisation.active):
            active = factorisation.active
            start, step = b[active], factorisation.solve(score)
            end = start + step
            crossing = end * signs[active] < 0
            if not crossing.any():
                b[active] = end
                return
            lengths_to_zero = np.where(crossing, -start / step, np.inf)
            length = lengths_to_zero.min()
            leaving = lengths_to_zero == length
            b[active] = np.where(leaving, 0.0, start + length * step)
            score = (1 - length) * score[~leaving]
            factorisation.remove(leaving)
