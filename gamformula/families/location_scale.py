"""Families in which the spread has a linear predictor of its own."""

from typing import Any

import numpy as np

from gamformula.families.base import Family, Response
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array


class GaussianLocationScale(LikelihoodFamily):
    """Normal errors, with predictors for the mean and for the log of the standard deviation."""

    name, predictors = "gaulss", 2
    log_spread = 0.0

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": LINKS["identity"], "sd": LINKS["log"]}

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        family = self.with_parameters(self.parameters)
        family.log_spread = float(np.log(response.y.std()))
        return family

    def flat_start(self, mean: float) -> Array:
        return np.array([mean, self.log_spread])

    def log_density(self, response: Response, *eta: Any) -> Any:
        return -(((response.y - eta[0]) * np.exp(-eta[1])) ** 2) / 2 - eta[1] - np.log(2 * np.pi) / 2
