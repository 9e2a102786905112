"""Satterthwaite's degrees of freedom for the tests of a Gaussian mixed model.

The variance v = cᵀVc of an estimate cᵀβ̂ is itself estimated, and with few groups it is estimated badly. It is taken
to be a multiple of χ² on 2v² / var(v) degrees of freedom (Giesbrecht and Burns 1985). var(v) follows, by the delta
method, from the marginal likelihood's curvature in the variance parameters x and the scale. With V = φH⁻¹,

    ∂V/∂xⱼ = V·∂log φ/∂xⱼ − φH⁻¹(∂H/∂xⱼ)H⁻¹.

A smooth's parameter moves V only through φ here, since the tests take the smoothness as given.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gamformula.design.terms import Design
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.uncertainty import parameter_root, scale_profile
from gamformula.inference.posterior import Posterior
from gamformula.linalg import Array, eigh, unit_vectors

_STEP = 1e-4  # in a parameter of the errors' correlation


@dataclass(frozen=True)
class Satterthwaite:
    """How uncertain the covariance of the fixed coefficients is.

    Attributes
    ----------
    places : ndarray of int
        The internal coefficients that it covers: all but those of random effects and of very large terms.
    covariance : ndarray
        Their block of H⁻¹.
    errors : ndarray, shape (sources, places, places)
        Matrices Dₖ, so that V / φ errs by Σ zₖDₖ for independent standard normal z.
    most : float
        The residual degrees of freedom, which no test exceeds.
    """

    places: Array
    covariance: Array
    errors: Array
    most: float

    @classmethod
    def of(
        cls, design: Design, posterior: Posterior, problem: Problem, best: Iterate, hessian: Array
    ) -> Self:
        """Measure it at an optimum, where the criterion has the given Hessian."""
        is_random = np.zeros(design.penalty.size, dtype=bool)
        for term in design.smooths:
            is_random[design.internal(term)] = design.is_random(term)
        places = np.flatnonzero(~is_random[: posterior.information.dense_size])
        columns = posterior.inverse @ unit_vectors(places, len(is_random))
        covariance = columns[places]

        changes = [
            columns.T @ (part.masked(is_random) @ columns) for part in posterior.total_penalty.derivatives
        ]
        for step in _STEP * np.eye(len(best.parameters)):
            up, down = problem.quadratics(
                posterior.coefficients, [best.parameters + step, best.parameters - step]
            )
            changes.append(columns.T @ ((up.information - down.information) @ columns) / (2 * _STEP))
        profile = scale_profile(best)
        derivatives = profile.gradient[:, None, None] * covariance - np.array(changes)
        errors = [
            *np.tensordot(parameter_root(hessian).T, derivatives, 1),
            np.sqrt(profile.noise) * covariance,
        ]
        return cls(places, covariance, np.array(errors), problem.totals.rows - float(posterior.edf.sum()))

    def each(self, rows: Array, own: slice | None = None) -> Array:
        """Return the degrees of freedom of each of some contrasts, which are rows on the `places` or a run of them."""
        covariance, errors = self._among(own)
        variances = np.einsum("ij,ij->i", rows @ covariance, rows)
        squared_errors = np.sum(np.einsum("kij,ij->ki", rows @ errors, rows) ** 2, axis=0)
        df = np.divide(
            2 * variances**2, squared_errors, out=np.full(len(rows), np.inf), where=squared_errors > 0
        )
        return np.minimum(df, max(self.most, 1))

    def joint(self, rows: Array, own: slice | None = None) -> float:
        """Return the denominator's degrees of freedom for the F test of several contrasts (Fai and Cornelius 1996).

        The statistic is a mean of independent squared t statistics. The F distribution with its mean is taken.
        """
        if not len(rows):
            return self.most
        directions = eigh(rows @ self._among(own)[0] @ rows.T)[1]
        df = self.each(directions.T @ rows, own)
        if df.min() <= 2:  # the mean is infinite
            return float(df.min())
        mean = np.mean(df / (df - 2))
        return float(2 * mean / (mean - 1))

    def variances(self, own: slice) -> Array:
        """Return the diagonal of H⁻¹ on a run of the `places`."""
        return self._among(own)[0].diagonal()

    def _among(self, own: slice | None) -> tuple[Array, Array]:
        if own is None:
            return self.covariance, self.errors
        first = int(self.places.searchsorted(own.start))
        run = slice(first, first + own.stop - own.start)
        return self.covariance[run, run], self.errors[:, run, run]
