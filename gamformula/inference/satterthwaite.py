"""Satterthwaite's degrees of freedom for the tests of a Gaussian mixed model.

The variance v = cᵀVc of an estimate cᵀβ̂ is itself estimated, and with few groups it is estimated badly. It is taken
to be a multiple of χ² on 2v² / var(v) degrees of freedom (Giesbrecht and Burns 1985). var(v) follows, by the delta
method, from the marginal likelihood's curvature in the variance parameters x and the scale. With V = φH⁻¹,

    ∂V/∂xⱼ = V·∂log φ/∂xⱼ − φH⁻¹(∂H/∂xⱼ)H⁻¹.

A smooth's parameter moves V only through φ here, since the tests take the smoothness as given.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gamformula.design.terms import Design, Term
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.uncertainty import parameter_root, scale_profile
from gamformula.inference.posterior import Posterior
from gamformula.inference.zero_variance import regression_on
from gamformula.linalg import Array, eigh, unit_vectors
from gamformula.matrix import PenaltyMatrix, Symmetric

_STEP = 1e-4  # in a parameter of the errors' correlation
_FEW_LEVELS = 200
_ROUNDING = 1e-6  # a share of a column's sum of squares


@dataclass(frozen=True)
class Satterthwaite:
    """How uncertain the coefficients' covariance is.

    Attributes
    ----------
    design : Design
    posterior : Posterior
    information_changes : tuple of Symmetric
        The derivative of XᵀWX in each parameter of the errors' correlation.
    root : ndarray
        A root of the covariance of x.
    scale_gradient : ndarray
    scale_noise : float
        As for `ScaleProfile`.
    most : float
        The residual degrees of freedom, which no test exceeds.
    """

    design: Design
    posterior: Posterior
    information_changes: tuple[Symmetric, ...]
    root: Array
    scale_gradient: Array
    scale_noise: float
    most: float

    @classmethod
    def of(
        cls, design: Design, posterior: Posterior, problem: Problem, best: Iterate, hessian: Array
    ) -> Self:
        """Measure it at an optimum, where the criterion has the given Hessian."""
        changes = []
        for step in _STEP * np.eye(len(best.parameters)):
            up, down = problem.quadratics(
                posterior.coefficients, [best.parameters + step, best.parameters - step]
            )
            changes.append((up.information - down.information) * (0.5 / _STEP))
        _, gradient, noise = scale_profile(best)
        most = max(problem.totals.rows - float(posterior.edf.sum()), 1.0)
        return cls(design, posterior, tuple(changes), parameter_root(hessian), gradient, noise, most)

    @cached_property
    def _is_random(self) -> Array:
        is_random = np.zeros(self.design.penalty.size, dtype=bool)
        for term in self.design.smooths:
            is_random[self.design.internal(term)] = self.design.is_random(term)
        return is_random

    @cached_property
    def _penalty_changes(self) -> list[PenaltyMatrix]:
        return [part.masked(self._is_random) for part in self.posterior.total_penalty.derivatives]

    def _df(self, variances: Array, changes: Array) -> Array:
        """Take each contrast's cᵀH⁻¹c and, in a row for each parameter, minus its derivative."""
        shares = np.divide(changes, variances, out=np.zeros_like(changes), where=variances > 0)
        log_gradients = self.scale_gradient[:, None] - shares
        squared_errors = np.sum((self.root.T @ log_gradients) ** 2, axis=0) + self.scale_noise
        return 2 / np.maximum(squared_errors, 2 / self.most)

    def _columns(self, rows: Array, own: slice) -> Array:
        columns = np.zeros((self.design.penalty.size, len(rows)))
        columns[own] = rows.T
        return columns

    def each(self, rows: Array, own: slice = slice(None)) -> Array:
        """Return the degrees of freedom of each of some contrasts, which are rows on a run of the coefficients."""
        contrasts = self._columns(rows, own)
        solved = self.posterior.inverse @ contrasts
        changes = [np.einsum("ij,ij->j", solved, part @ solved) for part in self._penalty_changes]
        changes += [np.einsum("ij,ij->j", solved, part @ solved) for part in self.information_changes]
        return self._df(np.einsum("ij,ij->j", solved, contrasts), np.array(changes))

    @cached_property
    def by_coefficient(self) -> Array:
        """The degrees of freedom of each internal coefficient, for a factor with too many to take in turn."""
        inverse, hessian = self.posterior.inverse, self.posterior.hessian
        changes = [inverse.sandwich(part).diagonal() for part in self._penalty_changes]
        for change in self.information_changes:
            up, down = (
                (hessian + change * step).factorise().inverse().diagonal() for step in (_STEP, -_STEP)
            )
            changes.append((down - up) / (2 * _STEP))
        return self._df(inverse.diagonal(), np.array(changes))

    def joint(self, rows: Array, own: slice = slice(None)) -> float:
        """Return the denominator's degrees of freedom for the F test of several contrasts."""
        if not len(rows):
            return self.most
        contrasts = self._columns(rows, own)
        directions = eigh(contrasts.T @ (self.posterior.inverse @ contrasts))[1]
        return pooled_df(self.each(directions.T @ rows, own))

    def of_smooth(self, term: Term) -> float:
        """Return those of a smooth's unpenalised part or, if it has none, of its least shrunk function."""
        own = self.design.internal(term)
        width = own.stop - own.start
        if not width or self._is_random[own.start] or own.stop > self.posterior.information.dense_size:
            return self.most
        places = (
            np.arange(term.free)
            if term.free
            else self.posterior.inverse.diagonal()[own].argmax(0, keepdims=True)
        )
        return min(self.joint(unit_vectors(places, width).T, own), self._left_by_groups[own].max())

    @cached_property
    def _left_by_groups(self) -> Array:
        """For each dense column that a bar term of few levels spans, the levels that the fixed terms leave over.

        A smooth of the groups can take over their variance. That then looks well known, and the rows like replicates.
        """
        information = self.posterior.information
        dense = slice(information.dense_size)
        left = np.full(information.dense_size, self.most)
        for term, table in self.design.by_level.items():
            if len(table.levels) > _FEW_LEVELS:
                continue
            _, explained = regression_on(information, self.design.internal(term), np.arange(dense.stop))
            is_spanned = explained.diagonal() > (1 - _ROUNDING) * information.diagonal()[dense]
            is_spanned &= ~self._is_random[dense]
            used = self.posterior.reference_df[dense][is_spanned].sum()
            left[is_spanned] = np.minimum(left[is_spanned], max(len(table.levels) - used, 1))
        return left


def pooled_df(df: Array) -> float:
    """Return the denominator of the F whose mean is that of some squared t statistics (Fai and Cornelius 1996)."""
    if df.min() <= 2:  # the mean is infinite
        return float(df.min())
    mean = np.mean(df / (df - 2))
    return float(2 * mean / (mean - 1))
