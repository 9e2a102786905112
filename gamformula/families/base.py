"""The Family interface: how the response depends on the linear predictors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array


@dataclass(frozen=True)
class Response:
    """A checked response on some rows.

    Attributes
    ----------
    y : ndarray, shape (n,)
    weights : ndarray, shape (n,)
        Prior weights, including any number of binomial trials.
    trials : ndarray, optional
        The numbers of trials, if the response gave them apart from the weights.
    """

    y: Array
    weights: Array
    trials: Array | None = None

    def take(self, rows: Array | slice) -> "Response":
        return Response(self.y[rows], self.weights[rows], None if self.trials is None else self.trials[rows])


class Derivatives(NamedTuple):
    """Each row's deviance, and the derivatives of minus half of it in the K linear predictors."""

    deviance: Array  # (n,)
    score: Array  # (n, K): first derivatives
    information: Array  # (n, K, K): minus the second derivatives, or the expectation of that


class Family(ABC):
    """A response distribution with its link. Throughout, `eta` has shape (n, K) for K linear predictors.

    The log-likelihood is ``saturated(scale) - deviance / (2 * scale)``.

    Attributes
    ----------
    name : str
        R's name for the family.
    link : Link
    predictors : int
        K.
    scale : float or None
        The scale parameter if it is known; None if it is estimated.
    canonical : bool
        Whether the observed information equals the expected.
    linear : bool
        Whether the deviance is exactly quadratic in `eta`.
    """

    name: str
    link: Link = LINKS["identity"]
    predictors: int = 1
    scale: float | None = 1.0
    canonical: bool = False
    linear: bool = False
    plain_state = True  # its attributes are plain data, so it can be saved

    def __repr__(self) -> str:
        return f"{type(self).__name__}(link={self.link.name!r})"

    @abstractmethod
    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        """Check a response. If it was a factor, `y` holds its codes and `levels` their names."""

    @abstractmethod
    def start(self, response: Response, mean: float) -> Array:
        """Return linear predictors from which to start, given the overall mean response."""

    @abstractmethod
    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        """Return the deviance and its derivatives. The deviance is not finite where `eta` is impossible."""

    @abstractmethod
    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        """Return the derivatives of the information in `eta`, shape (n, K, K, K)."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate a response."""

    def doubt(self, response: Response) -> str | None:
        """Say what is suspect about a response that can nevertheless be fitted, to follow its name."""
        return None

    def deviance(self, response: Response, eta: Array) -> Array:
        """Return each row's deviance."""
        return self.derivatives(response, eta).deviance

    def mean(self, eta: Array) -> Array:
        """Return the fitted values."""
        return self.link.mean(eta[:, 0])

    def allows(self, mean: Array) -> Array:
        """Mark the means that are possible."""
        return ~np.isnan(mean)

    def boundary(self, response: Response) -> Array | None:
        """Mark rows that are best fitted by an infinite first predictor: -1 or 1 for its sign, else 0."""
        return None

    def saturated(self, weights: Array, counts: Array, log_scale: float) -> tuple[float, float, float]:
        """Return the part of the saturated log-likelihood that varies with the scale.

        The rows have the given distinct weights, `counts` times each. The result holds the value and
        its first two derivatives in the log of the scale.
        """
        rows = float(counts.sum())
        return -rows * log_scale / 2, -rows / 2, 0.0

    def saturated_constant(self, response: Response) -> float:
        """Return the rest of the saturated log-likelihood."""
        return 0.0


def require(allowed: Array, y: Array, rule: str) -> None:
    """Refuse the first response that is not `allowed`."""
    if not allowed.all():
        row = int(np.unravel_index(allowed.argmin(), allowed.shape)[0])
        raise UnsuitableData(f"{rule}, but the value is {y.flat[allowed.argmin()]:.15g}", row)
