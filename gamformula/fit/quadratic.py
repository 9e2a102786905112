"""The quadratic model of the deviance, on which each step of PIRLS is taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Symmetric


@dataclass(frozen=True)
class Quadratic:
    """The deviance near some coefficients β: D(β + δ) ≈ D(β) − 2·gᵀδ + δᵀIδ.

    Attributes
    ----------
    coefficients : ndarray
        β.
    deviance : float
        D(β).
    score : ndarray
        g = −½·∂D/∂β. In a GLM's terms it is XᵀW(z − η), for the working weights W and the pseudodata z.
    information : Symmetric
        I = ½·∂²D/∂β∂βᵀ, or its expectation: XᵀWX.
    loss_is_loglik : bool
        Whether D is really minus twice a log-likelihood, which can be negative.
    log_determinant : float
        log|C|, if the errors have a correlation matrix C. Minus twice the log-likelihood has it beside D / φ.
    """

    coefficients: Array
    deviance: float
    score: Array
    information: Symmetric
    loss_is_loglik: bool = False
    log_determinant: float = 0.0

    def moved(self, coefficients: Array, deviance: float, score: Array) -> "Quadratic":
        """Return a model that has the same information."""
        return Quadratic(
            coefficients, deviance, score, self.information, self.loss_is_loglik, self.log_determinant
        )

    @cached_property
    def resolution(self) -> float:
        """The deviance that rounding the linear predictor would cause. Less than this means nothing."""
        squared_size = np.abs(self.information.diagonal()).dot(self.coefficients * self.coefficients)
        return float((16 * EPSILON) ** 2 * squared_size + 1e-300)
