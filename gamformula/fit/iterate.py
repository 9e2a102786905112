"""A point of the search for smoothing parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gamformula.fit.surrogate import Surrogate
from gamformula.linalg import Array

_CLEARLY_BETTER = 1e-4  # in log-likelihood


@dataclass(frozen=True)
class Iterate:
    """A point of the search, with nearly optimal coefficients.

    Attributes
    ----------
    x : ndarray
        The log smoothing parameters, then the problem's own parameters.
    value : float
        The criterion, to within about `error`.
    error : float
        What PIRLS left undone, in units of log-likelihood.
    failure : str or None
        What failed to converge, if anything did.
    rounds : int
        How many moves the search tried on its way here.
    shift : ndarray, optional
        What was added to the working model's score, to move the coefficients to those of backfitting.
    """

    x: Array
    surrogate: Surrogate
    value: float
    error: float
    failure: str | None = None
    rounds: int = 0
    shift: Array | None = None

    @classmethod
    def impossible(cls, x: Array, surrogate: Surrogate) -> Self:
        """Return a point at which the criterion has no value."""
        return cls(x, surrogate, np.inf, np.inf, "coefficients")

    @property
    def log_sp(self) -> Array:
        return self.x[: self.surrogate.criterion.penalty.count]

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
        return not self.failure and self.value < other.value - _CLEARLY_BETTER
