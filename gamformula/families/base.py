"""The Family interface: how the response depends on the linear predictors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gamformula.errors import UnsuitableData
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array

_LARGEST_TABULATED = 1000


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
    extra : ndarray, optional
        Anything else that a family needs for each row, such as how it is censored.
    sampling : ndarray, optional
        Sampling weights, with a mean of one over all the rows. In a fit, `weights` includes them.
    """

    y: Array
    weights: Array
    trials: Array | None = None
    extra: Array | None = None
    sampling: Array | None = None

    @property
    def columns(self) -> Array:
        """`extra`, for a family that always sets it."""
        assert self.extra is not None
        return self.extra

    @cached_property
    def counts(self) -> tuple[Array, int] | None:
        """`y` as indices and the largest of them, if it is whole and small enough to look its functions up."""
        largest = self.y.max(initial=0)
        if not (self.y.min(initial=0) >= 0 and largest <= _LARGEST_TABULATED):
            return None
        indices = self.y.astype(np.int16)
        return (indices, int(largest)) if (indices == self.y).all() else None

    def take(self, rows: Array | slice) -> "Response":
        if isinstance(rows, slice) and rows == slice(0, len(self.y)):
            return self
        optional = (None if part is None else part[rows] for part in (self.trials, self.extra, self.sampling))
        return Response(self.y[rows], self.weights[rows], *optional)

    def as_observed(self) -> "Response":
        """Take any sampling weights out of `weights`, since they say nothing of a row's own distribution."""
        if self.sampling is None:
            return self
        return replace(self, weights=np.ones(len(self.y)) if self.trials is None else self.trials)


class Derivatives(NamedTuple):
    """Each row's deviance, and the derivatives of minus half of it in the K linear predictors."""

    deviance: Array  # (n,)
    score: Array  # (n, K): first derivatives
    information: Array  # (n, K, K): minus the second derivatives, or the expectation of that


class InParameter(NamedTuple):
    """How some rows' `Derivatives` change with one of the family's own parameters."""

    slopes: Derivatives
    hessian: Array  # the total loss's second derivatives in this parameter and each one up to it
    information_bend: Array  # (n, K, K): the information's second derivative in this parameter

    @classmethod
    def of(
        cls, loss: Array, score: Array, information: Array, hessian: list[float], bend: Array
    ) -> "InParameter":
        """Gather the derivatives of a family with one linear predictor."""
        slopes = Derivatives(loss, score[:, None], information[:, None, None])
        return cls(slopes, np.array(hessian), bend[:, None, None])


class Edge(NamedTuple):
    """Responses from `low` to `high`, which lie at a limit of the mean, and words that say so of some rows."""

    low: float
    high: float
    description: str

    @classmethod
    def of_link(cls, low: float, high: float, responses: str, link: Link) -> "Edge":
        """Describe responses at a limit that the link sets."""
        return cls(low, high, f"{responses}, which is the limit of the mean under the {link.name} link")


class Member(NamedTuple):
    """Some rows, with the family and the scale that describe them."""

    family: "Family"
    rows: Array | slice
    scale: float


class Margin(NamedTuple):
    """The distribution of one response by itself: its family, its linear predictors and its scale."""

    family: "Family"
    predictors: slice
    scale: float


class Family(ABC):
    """A response distribution with its link. Throughout, `eta` has shape (n, K) for K linear predictors.

    The log-likelihood is ``saturated(scale) - loss / (2 * scale)``. Most new families are best written
    as a `LikelihoodFamily`, which derives all this from a density.

    Attributes
    ----------
    name : str
        R's name for the family.
    link : Link
        That of the first linear predictor.
    predictors : int
        K.
    scale : float or None
        The scale parameter if it is known; None if it is estimated.
    parameters : ndarray
        The family's own free parameters, on an unconstrained scale. They are estimated along with the
        smoothing parameters.
    canonical : bool
        Whether the observed information equals the expected.
    fisher : bool
        Whether the covariance uses the expected information, rather than the observed.
    linear : bool
        Whether the loss is exactly quadratic in `eta`.
    signed : bool
        Whether the loss is minus twice the log-likelihood, which can be negative, rather than the deviance.
    categorical : bool
        Whether the response is a label, even if it is written as a number.
    counts_trials : bool
        Whether the response is successes out of trials, so that a row with no trials is absent.
    discrete : bool
        Whether the distribution function has jumps.
    has_atom : bool
        Whether it is continuous but for a jump at zero.
    has_mean : bool
        Whether `mean` is the mean of the response, so that R² makes sense.
    unimodal_links : tuple of str
        The links under which the penalised likelihood has one mode in the coefficients, as it does if it is
        concave. It may have several if a row's loss levels off, since a fit can then give some rows up.
    row_sum : bool
        Whether the log-likelihood is a sum over rows.
    parameters_in_edf : bool
        Whether the model's total effective degrees of freedom count the `parameters`, as mgcv's do for `mvn`.
    response_names : tuple of str
        The responses, if each row has several.
    index_key : str
        The variable that says which of the `members` a row belongs to, if there are several.
    transforms_response : bool
        Whether `mean` is on another scale than the response.
    """

    name: str
    link: Link = LINKS["identity"]
    predictors: int = 1
    scale: float | None = 1.0
    parameters: Array = np.zeros(0)
    canonical: bool = False
    fisher: bool = True
    linear: bool = False
    signed: bool = False
    categorical: bool = False
    counts_trials: bool = False
    discrete: bool = False
    has_atom: bool = False
    has_mean: bool = True
    unimodal_links: tuple[str, ...] = ()
    row_sum: bool = True
    parameters_in_edf: bool = False
    response_names: tuple[str, ...] = ()
    index_key: str = ""
    transforms_response: bool = False
    plain_state = True  # its attributes are plain data, so it can be saved
    # Its record in a saved model: each entry's name in docs/format.md, and its attribute. Subclasses add to it.
    record_entries: ClassVar[dict[str, str]] = {"link": "link", "parameters": "parameters"}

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

    @abstractmethod
    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        """Return the probability that each row's response is at most `y`."""

    @abstractmethod
    def response_variance(self, eta: Array, weights: Array) -> Array:
        """Return the variance of each row's response, at a scale of one."""

    @abstractmethod
    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        """Return the log-likelihood as R's AIC counts it, from sums over the rows; NaN if there is none."""

    @property
    def unimodal(self) -> bool:
        """Whether every start leads to the same coefficients."""
        return self.link.name in self.unimodal_links

    @property
    def parameter_count(self) -> int:
        """How many parameters of its own were estimated, as the AIC counts them."""
        return len(self.parameters)

    @property
    def dispersion(self) -> float | None:
        """The scale parameter, if it is one of `parameters` and so already inside the loss."""
        return None

    @property
    def title(self) -> str:
        """The name with any parameters, for the summary."""
        return self.name

    @property
    def link_names(self) -> str:
        """The link of each linear predictor, for the summary."""
        return self.link.name

    @property
    def predictor_names(self) -> list[str]:
        """A name for each linear predictor."""
        return list(self.outputs)[: self.predictors]

    @property
    def outputs(self) -> dict[str, Link]:
        """What `responses` returns: each one's name, and a link that makes its range the whole line."""
        return {"mean": self.link}

    @property
    def outputs_are_linked(self) -> bool:
        """Whether each output is simply its link's inverse of one linear predictor."""
        return type(self).responses is Family.responses and (
            self.predictors > 1 or type(self).mean is Family.mean
        )

    def responses(self, eta: Array) -> Array:
        """Return the predictions on the response scale, with a column for each of the `outputs`."""
        if self.predictors == 1:
            return self.mean(eta)[:, None]
        return np.column_stack(
            [link.mean(own) for link, own in zip(self.outputs.values(), eta.T, strict=True)]
        )

    def members(self, index: Array | None, scale: float) -> list[Member]:
        """Split some rows by the family that describes them, given their values of the `index_key` variable."""
        return [Member(self, slice(None), scale)]

    def margins(self, scale: float) -> list[Margin]:
        """Return the distribution of each response."""
        return [Margin(self, slice(None), scale)]

    def typical_response(self, eta: Array) -> Array:
        """Return the fitted values in the units of the response."""
        return self.mean(eta)

    def moments(self, response: Response, eta: Array) -> tuple[Array, Array]:
        """Return the `typical_response` and the `response_variance` of some rows of the fit."""
        return self.typical_response(eta), self.response_variance(eta, response.weights)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> "Family":
        """Return the family set up for a response: with its labels, and starting values for `parameters`."""
        return self

    def with_parameters(self, parameters: Array) -> Self:
        """Return a copy with other values of `parameters`."""
        family = copy(self)
        family.parameters = parameters
        return family

    def in_parameters(self, response: Response, eta: Array) -> Iterable[InParameter] | None:
        """Return the derivatives in each of the `parameters`, or None to have them found by differences."""
        return None

    def parameter_bounds(self) -> tuple[Array, Array]:
        """Return the box in which to search for `parameters`."""
        return self.parameters - 20, self.parameters + 20

    @property
    def separated(self) -> bool:
        """Whether the estimated `parameters` show that the best coefficients are infinite."""
        return False

    def notes(self) -> list[str]:
        """Return warnings about the estimated `parameters`, such as one at the edge of its range."""
        return []

    def flat_start(self, mean: float) -> Array:
        """Return constant linear predictors, shape (K,), at which the loss is sure to be finite."""
        return np.append(self.link.link(np.float64(mean)), np.zeros(self.predictors - 1))

    def loss(self, response: Response, eta: Array) -> Array:
        """Return what `derivatives` gives as each row's deviance, without the derivatives."""
        return self.deviance(response, eta)

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array | None:
        """Return each row's deviance under the null model, or None to have intercepts fitted for it."""
        return None

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return the observed less the expected."""
        return response.y - self.mean(eta)

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y) for each row. A quantile residual is drawn between them.

        Override this if rows can be censored, or if a continuous distribution has an atom other than at zero.
        """
        y, weights = response.y, response.weights
        if not self.discrete:
            upper = self.cdf(y, eta, weights, scale)
            return (np.where(y > 0, upper, 0) if self.has_atom else upper), upper
        half = 0.5 / np.maximum(weights, 1)  # short of the next count, or the next proportion of trials
        return self.cdf(y - half, eta, weights, scale), self.cdf(y + half, eta, weights, scale)

    def labelled(self, y: Array) -> Array:
        """Return simulated responses as the user wrote them: for classes, the `outputs` that codes stand for."""
        labels = tuple(self.outputs)
        if not self.categorical or len(labels) == 1:
            return y
        codes = self.check(np.arange(float(len(labels))), np.ones(len(labels)), labels).y
        return np.array([*labels, np.nan], dtype=object)[np.searchsorted(codes, y)]

    def likelihood_constant(self, response: Response) -> float:
        """Return the sum over rows that `log_likelihood` takes as `constant`."""
        return self.saturated_constant(response)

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

    @property
    def mean_range(self) -> tuple[float, float]:
        """The ends of the means that it `allows`. The lower is 0 or infinite, and the upper 1 or infinite."""
        allows_negative, allows_large = self.allows(np.array([-1.0, 2.0]))
        return -np.inf if allows_negative else 0, np.inf if allows_large else 1

    def boundary(self, response: Response) -> Array | None:
        """Mark rows that are best fitted by an infinite first predictor: -1 or 1 for its sign, else 0."""
        return None

    @property
    def boundary_descriptions(self) -> tuple[str, str]:
        """What a level has if `boundary` marks all its rows with -1, and if with 1."""
        if self.categorical:
            return "only the lowest category", "only the highest category"
        return "only zeros", "only the highest value"

    def mean_limits(self) -> list[Edge]:
        """Return the responses that `boundary` does not mark, but that press the mean against a limit.

        A level that has no others bends the terms that it shares.
        """
        return []

    def restraint_score(self, response: Response, eta: Array) -> Array:
        """Return the derivatives in `eta` of whatever the family adds to keep its optimum finite."""
        return np.zeros(eta.shape)

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        """Mark the rows in each kind of trouble, given how their predictors would move if unrestrained.

        A family with no restraint has no kinds.
        """
        return {}

    def skewness_sum(self, mean: Array, residuals: Array) -> float:
        """Return Σ (y - μ) V'(μ) / V(μ), by which Fletcher (2012) corrects the estimate of the scale."""
        return 0.0

    def abandoned(self, response: Response, eta: Array, mean: float) -> Array:
        """Mark the rows whose means are absurd, as a loss that levels off allows. `mean` is that of all responses."""
        return np.zeros(len(eta), dtype=bool)

    def abandonment(self, excess: float) -> str | None:
        """Say what is wrong with the `abandoned` rows' means, if anything, and what to do.

        On average their responses exceed those means by `excess` standard errors, at unit variance function.
        """
        return None

    def saturation_terms(self, response: Response) -> tuple[Array, Array]:
        """Return the positive number by which each row enters `saturated`, and how many times it counts."""
        return response.weights, np.ones(len(response.y))

    def saturated(self, weights: Array, counts: Array, log_scale: float) -> tuple[float, float, float]:
        """Return the part of the saturated log-likelihood that varies with the scale.

        The rows have the given distinct weights, or other `saturation_terms`, `counts` times each. The result
        holds the value and its first two derivatives in the log of the scale.
        """
        rows = float(counts.sum())
        return -rows * log_scale / 2, -rows / 2, 0.0

    def saturated_constant(self, response: Response) -> float:
        """Return the rest of the saturated log-likelihood."""
        return 0.0


def zero_limits(link: Link) -> list[Edge]:
    """Return the `mean_limits` of a response that cannot be negative."""
    return [] if link.name == "log" else [Edge.of_link(0.0, 0.0, "every response is zero", link)]


def location_limits(link: Link) -> list[Edge]:
    """Return the `mean_limits` of a response that can be any number."""
    if link.name == "identity":
        return []
    if link.name == "inverse":
        return zero_limits(link)
    return [Edge.of_link(-np.inf, 0.0, "no response is above zero", link)]


def require(allowed: Array, y: Array, rule: str) -> None:
    """Refuse the first response that is not `allowed`."""
    if not allowed.all():
        row = int(np.unravel_index(allowed.argmin(), allowed.shape)[0])
        raise UnsuitableData(f"{rule}, but the value is {y.flat[allowed.argmin()]:.15g}", row)
