"""Unordered classes."""

from copy import copy
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from scipy import special

from gamformula.errors import UnsuitableData, listing
from gamformula.families.base import Derivatives, Family, Response
from gamformula.families.extended import read_count
from gamformula.families.links import Link
from gamformula.families.several import FAINT, RUNNING, SeveralPredictors
from gamformula.linalg import Array
from gamformula.memory import check_memory

_MOST_CLASSES = 50
_RARE = 1e-5


class Multinomial(SeveralPredictors):
    """Unordered classes, with a predictor for the log odds of each against the first.

    One formula serves every predictor, or a list gives one for each class after the first.

    Parameters
    ----------
    K : int, optional
        The number of classes after the first. By default the response decides.
    link : {"logit"}

    Attributes
    ----------
    labels : tuple of str
        The classes, once the family has seen a response. `cdf`, `draw` and `mean` number them from 0.
    """

    name, links = "multinom", ("logit",)
    unimodal_links = links
    categorical, discrete, has_mean, canonical = True, True, False, True
    labels: tuple[str, ...] = ("0", "1")
    expected_classes: int | None = None  # until the family has seen a response
    record_entries: ClassVar = {"labels": "labels", "predictors": "predictors"}

    def __init__(self, K: int | None = None, link: str | None = None) -> None:
        super().__init__(link)
        if K is not None:
            self.expected_classes = read_count(K, "multinom K", 1) + 1

    @property
    def outputs(self) -> dict[str, Link]:
        return dict.fromkeys(self.labels, self.link)

    @property
    def predictor_names(self) -> list[str]:
        return list(self.labels[1:])

    @property
    def link_names(self) -> str:
        return f"log odds of {listing(self.labels[1:], _MOST_CLASSES)} against {self.labels[0]!r}"

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if len(levels) > _MOST_CLASSES:
            raise UnsuitableData(
                f"the multinom family takes up to {_MOST_CLASSES} classes, but there are {len(levels):,}: "
                f"{listing(levels, 3)}. Merge some, or use a family for numbers."
            )
        return super().check(y, weights, levels)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Family:
        if len(levels) < 2:
            raise UnsuitableData(f"the multinom family needs two classes or more, not only {listing(levels)}")
        if self.expected_classes not in (None, len(levels)):
            raise UnsuitableData(
                f"multinom was set up for {self.expected_classes} classes, but the rows used have {len(levels)}: "
                f"{listing(levels)}. K is the number after the first; leave it out to have it found."
            )
        family = copy(self)
        vars(family).pop("expected_classes", None)
        family.labels, family.predictors = levels, len(levels) - 1
        return family

    def flat_start(self, mean: float) -> Array:
        return np.zeros(self.predictors)

    def responses(self, eta: Array) -> Array:
        return special.softmax(_with_reference(eta), axis=1)

    def free_log_density(self, response: Response, *eta: Any) -> Any:
        return sum(own * (response.y == k) for k, own in enumerate(eta, 1)) - _log_total(eta)

    def restraint(self, *eta: Any) -> Any:
        """Count a trace of every class in every row."""
        return FAINT * (sum(eta) - (len(eta) + 1) * _log_total(eta))

    def restraint_score(self, response: Response, eta: Array) -> Array:
        return FAINT * response.weights[:, None] * (1 - len(self.labels) * self.responses(eta)[:, 1:])

    def runaways(self, eta: Array, moves: Array) -> dict[str, Array]:
        shares, moves = self.responses(eta), _with_reference(moves)
        falling = (shares < _RARE) & (moves - (shares * moves).sum(axis=1, keepdims=True) < -RUNNING)
        return {
            f"the class {label!r} never occurs, so its probability runs to zero": rows
            for label, rows in zip(self.labels, falling.T, strict=True)
        }

    def peak_log_density(self, response: Response, eta: Array) -> float:
        return 0.0

    def expected_information(self, response: Response, eta: Array) -> Array:
        return _covariance(self.responses(eta)[:, 1:])

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        logs = special.log_softmax(_with_reference(eta), axis=1)
        counts = response.weights[:, None] * ((response.y[:, None] == np.arange(len(self.labels))) + FAINT)
        shares, totals = np.exp(logs[:, 1:]), counts.sum(axis=1, keepdims=True)
        return Derivatives(
            -2 * (counts * logs).sum(axis=1),
            counts[:, 1:] - totals * shares,
            totals[:, None] * _covariance(shares),
        )

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        count, shares = self.predictors, self.responses(eta)[:, 1:]
        check_memory(2.0 * len(eta) * count**3, f"a multinom model of {count + 1} classes")
        slopes = (response.weights * (1 + FAINT * (count + 1)))[:, None, None] * _covariance(shares)
        half = (np.eye(count) / 2 - shares[:, None])[..., None] * slopes[:, :, None]
        return half + half.transpose(0, 2, 1, 3)

    def mean(self, eta: Array) -> Array:
        return self.responses(eta) @ np.arange(len(self.labels))

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return one less the observed class's probability, negated unless that class is the likeliest."""
        shares = self.responses(eta)
        own = shares[np.arange(len(eta)), response.y.astype(np.intp)]
        return np.where(own == shares.max(axis=1), 1 - own, own - 1)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        """Return the expected square of `response_residuals`."""
        shares = self.responses(eta)
        return (shares * (1 - shares) ** 2).sum(axis=1)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        reached = np.arange(len(self.labels)) <= np.reshape(y, (-1, 1))
        return np.minimum((self.responses(eta) * reached).sum(axis=1), 1)

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        passed = self.responses(eta).cumsum(axis=1)[:, :-1] < rng.random((len(eta), 1))
        return passed.sum(axis=1).astype(float)


def _with_reference(eta: Array) -> Array:
    return np.column_stack([np.zeros(len(eta)), eta])


def _log_total(eta: tuple[Any, ...]) -> Any:
    return reduce(np.logaddexp, eta, 0.0)


def _covariance(shares: Array) -> Array:
    """Return the covariance of the classes' indicators, shape (n, K, K)."""
    return shares[:, :, None] * (np.eye(shares.shape[1]) - shares[:, None])
