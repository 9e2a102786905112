"""Overdispersed counts."""

from typing import Any

import numpy as np
from scipy import special

from gamformula.families.base import Response
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS
from gamformula.linalg import Array


class NegativeBinomial(LikelihoodFamily):
    """Counts with variance ``mean + mean**2 / theta``."""

    name, link, fisher, discrete = "nb", LINKS["log"], True, True

    def __init__(self, theta: float | None = None) -> None:
        self.given = theta
        self.parameters = np.zeros(int(theta is None))

    @property
    def theta(self) -> float:
        return float(np.exp(self.parameters[0])) if self.given is None else self.given

    def log_density(self, response: Response, *eta: Any) -> Any:
        y, theta = response.y, self.theta
        ways = -np.log(theta + y) - special.betaln(theta, y + 1)
        return ways + y * (eta[0] - np.log(theta)) - (y + theta) * np.log1p(np.exp(eta[0]) / theta)

    def peak_log_density(self, response: Response, eta: Array) -> Array:
        return self.log_density(response, np.log(np.maximum(response.y, 1e-300)))

    def expected_information(self, response: Response, eta: Array) -> Array:
        return (1 / (1 / self.mean(eta) + 1 / self.theta))[:, None, None]
