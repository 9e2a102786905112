"""Families, links and bases such as a user might write. Stored files name them, so they must not change."""

from dataclasses import dataclass

import numpy as np

import gamformula as gf
from gamformula.bases import Basis
from gamformula.bases.cubic import CubicSpline


class Weibull(gf.families.LikelihoodFamily):
    """Its attributes include some with the names of our families' entries."""

    name = "weibull"
    link = gf.families.LINKS["log"]
    parameters = np.zeros(1)
    has_mean = False

    def __init__(self, unit):
        self.unit, self.a, self.others = unit, [1, (2, "three")], {"link": gf.families.LINKS["sqrt"]}

    def log_density(self, response, eta):
        shape = np.exp(self.parameters[0])
        z = shape * (np.log(response.y / self.unit) - eta)
        return np.log(shape / response.y) + z - np.exp(z)

    def mean(self, eta):
        return self.unit * np.exp(eta[:, 0])


class Claims(gf.families.Tweedie):
    def __init__(self, currency):
        super().__init__(a=1.1)
        self.currency = currency


class Hazards(gf.families.CoxPH):
    pass


class ShiftedLog(gf.families.Link):
    name = "shifted log"

    def __init__(self, shift):
        self.shift = shift

    def link(self, mean):
        return np.log(mean + self.shift)

    def mean(self, eta):
        return np.exp(eta) - self.shift

    def slope(self, eta):
        return np.exp(eta)

    def bend(self, eta):
        return 1.0, 0.0


class ShiftedGaussian(gf.families.Gaussian):
    def __init__(self, shift):
        super().__init__("log")
        self.link = ShiftedLog(shift)


@dataclass(frozen=True, kw_only=True)
class Waves(Basis):
    weights: np.ndarray
    range: tuple

    @classmethod
    def learn(cls, covariates, options):
        x, k = covariates.line(), options.size(default=5, least=3, distinct=len(covariates.line()))
        return cls.from_penalties(
            np.diag(np.arange(k) ** 4), weights=np.pi * np.arange(k), range=(x[0], x[-1])
        )

    def evaluate(self, x, derivative=0):
        rates = self.weights / (self.range[1] - self.range[0])
        return rates**derivative * np.cos((x - self.range[0]) * rates + derivative * np.pi / 2)


@dataclass(frozen=True, kw_only=True)
class Doubled(CubicSpline):
    factor: float = 2.0

    def evaluate(self, x, derivative=0):
        return self.factor * super().evaluate(x, derivative)


ENV = {
    kind.__name__: kind for kind in (Weibull, Claims, Hazards, ShiftedLog, ShiftedGaussian, Waves, Doubled)
}
ENV |= {"root": np.sqrt, "shift": 2}
