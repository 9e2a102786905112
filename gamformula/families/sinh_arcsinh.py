"""The sinh-arcsinh distribution: a normal one, bent to any skewness and weight of tail."""

from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.errors import FormulaError
from gamformula.families.base import Derivatives, Response
from gamformula.families.extended import read_numbers
from gamformula.families.links import LINKS, Link
from gamformula.families.several import FAINT, RUNNING, LocationScale
from gamformula.linalg import Array

_TAIL_RIDGE = 1e-3  # for each row, as in mgcv. Without it a small sample's tails can grow ever lighter.
_TAIL_DAMPING = 2.0  # the scale's own information
_NODES, _MASSES = special.roots_hermitenorm(24)


class SinhArcsinh(LocationScale):
    """Responses ``location + scale * tail * sinh((arcsinh(Z) + skew) / tail)``, for a standard normal Z.

    The predictors are the location, the log of the scale, the skew and the log of `tail`. A skew of 0
    and a tail of 1 give the normal distribution; a smaller `tail` gives heavier tails.

    Parameters
    ----------
    link : str or list of str, optional
        There is no choice: R writes it as ``list("identity", "logeb", "identity", "identity")``.
    b : float, optional
        The least scale, which is then ``b + exp(eta)``.
    phiPen : float, default 0.001
        Each row's log density loses this much of the squared log of `tail`.
    """

    name, predictors = "shash", 4
    later_links = ("log", "identity", "log")
    listed_links = (("logeb",), ("identity",), ("identity",))
    tail_ridge = _TAIL_RIDGE
    record_entries: ClassVar = {"tail_ridge": "tail_ridge"}

    def __init__(self, link: Any = None, b: float | None = None, phiPen: float | None = None) -> None:
        super().__init__(link)
        self._set_floor(b)
        if phiPen is not None:
            self.tail_ridge = float(read_numbers(phiPen, "shash phiPen")[0])
        if self.tail_ridge < 0:
            raise FormulaError(f"shash phiPen must be zero or more, not {phiPen!r}")

    @property
    def outputs(self) -> dict[str, Link]:
        return {
            "location": self.link,
            "scale": self._scale_link,
            "skew": LINKS["identity"],
            "tail": LINKS["log"],
        }

    @property
    def predictor_names(self) -> list[str]:
        return ["location", "log_scale", "skew", "log_tail"]

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        stretched, angle = self._angles(response.y, *eta)
        jacobian = np.log(np.cosh(angle) / np.cosh(stretched)) - self._log_scale(eta[1])
        return jacobian - 0.5 * (np.sinh(angle) ** 2 + np.log(2 * np.pi)) - self.tail_ridge * eta[3] ** 2

    def restraint(self, *eta: Any) -> Any:
        return super().restraint(*eta) - FAINT * eta[2] ** 2

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        skewed = (np.abs(eta[:, 2]) > 3) & (moves[:, 2] * np.sign(eta[:, 2]) > RUNNING)
        return super().runaways(eta, moves) | {"the skew runs to infinity": skewed}

    def expected_information(self, response: Response, eta: Array) -> Array:
        """Approximate it by quadrature over the normal variable."""
        skew, tail, information = eta[:, 2], np.exp(eta[:, 3]), np.zeros((4, 4, len(eta)))
        scale, scale_slope = self._scale_link.mean(eta[:, 1]), self._log_scale_slope(eta[:, 1])
        for normal, mass in zip(_NODES, _MASSES / _MASSES.sum(), strict=True):
            stretched = (np.arcsinh(normal) + skew) / tail
            by_skew, lean = normal**3 / np.hypot(1, normal), np.tanh(stretched)
            by_stretched = tail * by_skew + lean
            by_location = by_stretched / np.cosh(stretched) / tail / scale
            by_tail = by_stretched * lean - by_skew * tail * stretched
            by_scale = (by_stretched * lean - 1) * scale_slope
            score = np.array([by_location, by_scale, np.full(len(eta), by_skew), by_tail])
            information += mass * score * score[:, None]
        information[3, 3] += 2 * self.tail_ridge
        return information.T

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        result = super().derivatives(response, eta, expected)
        if expected:  # the start has no residuals, which must not be taken as a sign of heavy tails
            result.information[:, 3, 3] += _TAIL_DAMPING * response.weights * (response.y == eta[:, 0])
        return result

    def deviance(self, response: Response, eta: Array) -> Array:
        """Return the square of the normal variable behind each response."""
        return response.weights * np.sinh(self._angles(response.y, *eta.T)[1]) ** 2

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return np.zeros(len(eta))  # there is none

    def mean(self, eta: Array) -> Array:
        location, scale, skew, tail = self.responses(eta).T
        return location + scale * tail * np.sinh(skew / tail) * _mean_cosh(1 / tail)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        _, scale, skew, tail = self.responses(eta).T
        square = (np.cosh(2 * skew / tail) * _mean_cosh(2 / tail) - 1) / 2
        return (scale * tail) ** 2 * (square - (np.sinh(skew / tail) * _mean_cosh(1 / tail)) ** 2)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return special.ndtr(np.sinh(np.clip(self._angles(y, *eta.T)[1], -10, 10)))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        location, spread, skew, tail = self.responses(eta).T
        return location + spread * tail * np.sinh((np.arcsinh(rng.normal(size=len(eta))) + skew) / tail)

    def _angles(self, y: Array, *eta: Any) -> tuple[Any, Any]:
        """Return the arcsinh of the standardised response, and that of the normal variable behind it."""
        stretched = np.arcsinh((y - eta[0]) * np.exp(-self._log_scale(eta[1]) - eta[3]))
        return stretched, np.exp(eta[3]) * stretched - eta[2]


def _mean_cosh(multiple: Array) -> Array:
    """Return the mean of cosh(multiple * arcsinh(Z)) for a standard normal Z."""
    bessels = special.kve((multiple + 1) / 2, 0.25) + special.kve((multiple - 1) / 2, 0.25)
    return bessels / np.sqrt(8 * np.pi)
