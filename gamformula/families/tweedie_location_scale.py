"""Tweedie responses whose power and scale have linear predictors of their own."""

from copy import copy
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.families.base import Family, Response, require
from gamformula.families.links import LINKS, BoundedLogit, Link
from gamformula.families.several import FAINT, RUNNING, SeveralPredictors, diagonal, inverse_link
from gamformula.families.tweedie import read_power_limits
from gamformula.families.tweedie_distribution import TweedieDistribution
from gamformula.families.tweedie_series import varying_log_series
from gamformula.linalg import Array

_AT_LIMIT = 6.0  # the logit of the power's place between its limits
_RARE = 1e-5
_LEAST_VARIATION = 1e-4  # roughly, the coefficient of variation at which the restraint takes hold


class TweedieLocationScale(SeveralPredictors):
    """Variance ``scale * mean**power``, with predictors for the log mean, the power and the log scale.

    The power is ``a + (b - a) * expit(eta)``. The order is that in which mgcv fits them, though its help
    page puts the scale second.

    Parameters
    ----------
    link : str or list of str, optional
        There is no choice: R writes it as ``list("log", "identity", "identity")``.
    a, b : float, default 1.01 and 1.99
        The limits of the power.
    """

    name, predictors, has_atom = "twlss", 3, True
    links = ("log",)
    listed_links = (("identity",), ("identity",))
    unimodal_links = links
    log_scale_start = 0.0
    record_entries: ClassVar = {
        "least_power": "a",
        "greatest_power": "b",
        "start_log_dispersion": "log_scale_start",
    }

    def __init__(self, link: Any = None, a: float = 1.01, b: float = 1.99) -> None:
        super().__init__(link)
        self.a, self.b = read_power_limits(a, b, self.name)

    @property
    def _power_link(self) -> Link:
        return BoundedLogit(self.a, self.b)

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": self.link, "power": self._power_link, "scale": LINKS["log"]}

    @property
    def predictor_names(self) -> list[str]:
        return ["log_mean", "logit_power", "log_scale"]

    @property
    def link_names(self) -> str:
        return "log (mean) logit (power) log (scale)"

    def _distribution(self, eta: Any) -> TweedieDistribution:
        """Return each row's distribution, given a sequence of the predictors."""
        return TweedieDistribution(inverse_link(self._power_link, eta[1]), np.exp(eta[2]))

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y >= 0, y, "the twlss family needs values of zero or more")
        return response

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        # The mean deviance about a constant estimates the scale.
        middle = TweedieDistribution((self.a + self.b) / 2, 1.0)
        deviance = 2 * middle.half_deviance(response.y, np.log(response.y.mean())).mean()
        family = copy(self)
        family.log_scale_start = float(np.log(deviance or 1.0))
        return family

    def flat_start(self, mean: float) -> Array:
        return np.array([np.log(mean), 0.0, self.log_scale_start])

    def start(self, response: Response, mean: float) -> Array:
        eta = super().start(response, mean)
        eta[:, 0] = np.log((response.y + np.clip(response.y, mean / 2, mean)) / 2)
        return eta

    def _peak(self, y: Array, eta: Any) -> Any:
        """Return the log density of each response when that is the mean."""
        distribution, positive = self._distribution(eta), y > 0
        log_y, rest = np.log(np.where(positive, y, 1)), 2 - distribution.power
        log_rate = np.where(positive, rest * log_y - eta[2] - np.log(rest), 0.0)
        return np.where(positive, varying_log_series(log_rate, distribution.shape) - log_y, 0.0)

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        half_deviance = self._distribution(eta).half_deviance(response.y, eta[0])
        return self._peak(response.y, eta) - half_deviance * np.exp(-eta[2])

    def restraint(self, *eta: Any) -> Any:
        """Keep the power off its limits, and the expected number of claims off zero and infinity."""
        log_claims = (2 - self._distribution(eta).power) * eta[0] - eta[2]
        faint = FAINT * (eta[1] ** 2 + log_claims**2 + 1e-3 * (eta[2] - self.log_scale_start) ** 2)
        return -faint - 0.5 * _LEAST_VARIATION**2 * np.exp(log_claims)

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        claims = np.exp((2 - self._power_link.mean(eta[:, 1])) * eta[:, 0] - eta[:, 2])
        rising, falling = moves > RUNNING, moves < -RUNNING
        return {
            "the probability of a positive value runs to zero": (claims < _RARE)
            & (falling[:, 0] | rising[:, 2]),
            "the scale runs to zero": (claims > 1e-3 / _LEAST_VARIATION**2) & falling[:, 2],
            f"the power runs to its upper limit of {self.b:g}": (eta[:, 1] > _AT_LIMIT) & rising[:, 1],
            f"the power runs to its lower limit of {self.a:g}": (eta[:, 1] < -_AT_LIMIT) & falling[:, 1],
        }

    def expected_information(self, response: Response, eta: Array) -> Array:
        """Return that of the mean, and for the other two a cautious one from the saddle-point density.

        In that, the scale and the power act through the log variance, log φ + p log μ.
        """
        power, slope = self._power_link.mean(eta[:, 1]), self._power_link.slope(eta[:, 1])
        of_mean = np.exp((2 - power) * eta[:, 0] - eta[:, 2])
        of_log_variance = np.column_stack([np.zeros(len(eta)), slope * eta[:, 0], np.ones(len(eta))])
        shared = of_log_variance[:, :, None] * of_log_variance[:, None]
        of_power = 2 * special.expit(eta[:, 1]) * slope + 2 * FAINT
        return shared + diagonal(of_mean, of_power, np.zeros(len(eta)))

    def deviance(self, response: Response, eta: Array) -> Array:
        half_deviance = self._distribution(eta.T).half_deviance(response.y, eta[:, 0])
        return 2 * response.weights * half_deviance * np.exp(-eta[:, 2])

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        return self.deviance(response, np.column_stack([np.full(len(eta), np.log(mean)), eta[:, 1:]]))

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return np.exp(eta[:, 2] + self._power_link.mean(eta[:, 1]) * eta[:, 0])

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return self._distribution(eta.T).cdf(y, self.mean(eta))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return self._distribution(eta.T).draw(rng, self.mean(eta))
