"""The negative binomial and Tweedie distributions with a known shape, which makes them exponential families.

So they can have all that those have: GCV, UBRE and NCV, `glm`, a given `scale`, and working correlations.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from gamformula.errors import FormulaError
from gamformula.families.base import Edge, Family, Response, require, zero_limits
from gamformula.families.exponential import ExponentialFamily, Gamma
from gamformula.families.extended import NonNegativeFamily, read_numbers
from gamformula.families.links import Link
from gamformula.families.negative_binomial import NegativeBinomial, half_deviance
from gamformula.families.tweedie import Tweedie
from gamformula.families.tweedie_distribution import TweedieDistribution
from gamformula.families.tweedie_series import log_series
from gamformula.linalg import Array

_STEP = 1e-3  # in the log scale, for differences of the Tweedie series


class _KnownShape(ExponentialFamily):
    """A family for zeros and positive values, none of whose links is canonical."""

    theta: float
    unimodal_links = ("log",)
    record_entries: ClassVar = {"theta": "theta"}

    def __init__(self, theta: float, link: str | Link | None) -> None:
        super().__init__(link)
        self.theta, self.canonical = theta, False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.theta}, link={self.link.name!r})"

    @property
    @abstractmethod
    def _extended(self) -> NonNegativeFamily:
        """The family that could estimate the shape, holding it fixed."""

    @property
    def title(self) -> str:
        return self._extended.title

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        response = super().check(y, weights, levels)
        require(y >= 0, y, f"the {self.name} family needs values of zero or more")
        return response

    def doubt(self, response: Response) -> str | None:
        return self._extended.doubt(response)

    def start(self, response: Response, mean: float) -> Array:
        return self.link.link((response.y + np.clip(response.y, mean / 2, mean)) / 2)[:, None]

    def mean_limits(self) -> list[Edge]:
        return zero_limits(self.link)

    def boundary(self, response: Response) -> Array | None:
        return -(response.y == 0).astype(np.int8) if self.link.name == "log" else None


class KnownNegativeBinomial(_KnownShape):
    """Counts with variance ``mean + mean**2 / theta``, for a known `theta`: mgcv's `negbin`.

    Parameters
    ----------
    theta : float
    link : {"log", "identity", "sqrt"} or Link
    """

    name, links, power, discrete = "negbin", ("log", "identity", "sqrt"), 1, True

    def __init__(self, theta: float = 1.0, link: str | Link | None = None) -> None:
        super().__init__(float(read_numbers(theta, "negbin theta")[0]), link)
        if self.theta <= 0:
            raise FormulaError(f'negbin theta must be positive, not {theta!r}. family="nb" estimates it.')

    @property
    def _extended(self) -> NegativeBinomial:
        family = NegativeBinomial(self.theta)
        family.link = self.link
        return family

    def variance(self, mean: Array) -> Array:
        return mean * (1 + mean / self.theta)

    def log_variance_slope(self, mean: Array) -> Array:
        return 1 / mean + 1 / (mean + self.theta)

    def log_variance_bend(self, mean: Array) -> Array:
        share = mean / (2 * mean + self.theta)
        return 1 - 2 * share * (1 - share)

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * half_deviance(y, mean, self.theta)

    def saturated_constant(self, response: Response) -> float:
        return float(response.weights @ self._extended.peak_log_density(response, response.y[:, None]))

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return self._extended.cdf(y, eta, weights, scale)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return self._extended.draw(rng, eta, weights, scale)


class KnownTweedie(_KnownShape):
    """Variance ``scale * mean**p / weight``, for a known p between 1 and 2: mgcv's `Tweedie`.

    Parameters
    ----------
    p : float
        The power. The attribute `theta` holds it.
    link : {"log", "identity", "sqrt", "inverse"} or Link
    """

    name, links, scale = "Tweedie", ("log", "identity", "sqrt", "inverse"), None
    has_atom = True

    def __init__(self, p: float = 1.5, link: str | Link | None = None) -> None:
        super().__init__(float(read_numbers(p, "the Tweedie power")[0]), link)
        if not 1 < self.theta < 2:
            raise FormulaError(
                f'the Tweedie power must be between 1 and 2, not {self.theta:g}. For 1 use family="quasipoisson".'
            )

    @property
    def power(self) -> float:  # type: ignore[override]
        return self.theta

    @property
    def _extended(self) -> Tweedie:
        return Tweedie(self.theta)

    def unit_deviance(self, y: Array, mean: Array) -> Array:
        return 2 * TweedieDistribution(self.theta, 1.0).half_deviance(y, np.log(mean))

    def saturation_terms(self, response: Response) -> tuple[Array, Array]:
        """Return the positive responses and their weights, which in mgcv's criterion count as repeats."""
        positive = response.y > 0
        return response.y[positive], response.weights[positive]

    def saturated(self, weights: Array, counts: Array, log_scale: float) -> tuple[float, float, float]:
        distribution = TweedieDistribution(self.theta, 1.0)
        log_rates = distribution.log_rate(np.log(weights)) - log_scale + np.array([[_STEP], [0], [-_STEP]])
        below, here, above = log_series(log_rates.ravel(), distribution.shape).reshape(3, -1) @ counts
        first, second = (above - below) / (2 * _STEP), (above + below - 2 * here) / _STEP**2
        return float(here), float(first), float(second)

    def saturated_constant(self, response: Response) -> float:
        y, weights = self.saturation_terms(response)
        return float(-weights @ np.log(y))

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        """Return the log-likelihood, given as `constant` all of the saturated one."""
        return constant - loss / (2 * scale)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        return TweedieDistribution(self.theta, scale / weights).cdf(y, self.mean(eta))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return TweedieDistribution(self.theta, scale / weights).draw(rng, self.mean(eta))


def negbin(theta: Any = None, link: Any = None) -> Family:
    """Read a call of `negbin`. Without a known `theta` it means `nb`."""
    if isinstance(theta, list) and len(theta) == 2:
        raise FormulaError('negbin takes one theta, not a range. family="nb" estimates it.')
    if _is_known(theta, "negbin theta"):
        return KnownNegativeBinomial(theta, link)
    return NegativeBinomial(theta, link)


def tweedie(
    p: Any = None, link: Any = None, a: float = 1.01, b: float = 1.99, *, theta: Any = None
) -> Family:
    """Read a call of `Tweedie`. Without a known `p` it means `tw`."""
    if theta is not None or not _is_known(p, "the Tweedie power"):
        return Tweedie(theta, link, a, b, p=p)
    return Gamma(link or "log") if p == 2 else KnownTweedie(p, link)


def _is_known(parameter: Any, name: str) -> bool:
    return parameter is not None and bool(read_numbers(parameter, name)[0] >= 0)


def as_exponential(family: Family) -> Family:
    """Return the exponential family that `nb` or `tw` is if its `theta` is fixed. Return any other as it is."""
    if type(family) is NegativeBinomial and family.fixed:
        return KnownNegativeBinomial(family.theta, family.link)
    if type(family) is Tweedie and family.fixed:
        return KnownTweedie(family.theta, family.link)
    return family
