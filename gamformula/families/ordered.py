"""Ordered categories, as intervals of a latent logistic variable."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from gamformula.errors import FormulaError, UnsuitableData, listing
from gamformula.families.base import Response
from gamformula.families.censored_logistic import logistic_interval
from gamformula.families.extended import ExtendedFamily, read_numbers, rounded
from gamformula.families.jet import Jet, value_of
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array

_MOST_CATEGORIES = 50  # the search's cost grows as their square
_LOG_GAP = (-14.0, 4.0)  # the range of the log of the distance between cut points
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


class OrderedCategorical(ExtendedFamily):
    """The proportional odds model: mgcv's `ocat`. It predicts the probability of each category.

    The category is the interval, between cut points, that holds the linear predictor plus a logistic
    error. The first cut point is −1, and `theta` holds them all. Inside, categories are numbered from 1.

    Parameters
    ----------
    theta : sequence of float, optional
        The distances between the cut points, two fewer than the categories: fixed if all are positive;
        otherwise their sizes are where the search starts. By default they are estimated.
    link : {"identity"}
    R : int, optional
        The number of categories, if you want it checked.
    levels : sequence, optional
        The labels from lowest to highest. By default, the order of a Categorical, or else sorted order.
    """

    name, links, count = "ocat", ("identity",), None
    unimodal_links = ("identity",)
    categorical, discrete, has_mean, fisher = True, True, False, False
    labels: tuple[str, ...] = ()
    record_entries: ClassVar = {"labels": "labels", "given_count": "categories", "given_order": "order"}

    def __init__(
        self,
        theta: Any = None,
        link: str | None = None,
        R: int | None = None,
        levels: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(theta, link)
        self.categories = None if R is None else float(read_numbers(R, "ocat R")[0])
        if levels is not None and np.ndim(levels) != 1:
            raise FormulaError(f"ocat levels must be a list of labels, not {levels!r}")
        whole = (
            int(x) if isinstance(x, float) and x.is_integer() else x
            for x in (() if levels is None else levels)
        )
        self.order = tuple(dict.fromkeys(map(str, whole)))

    @property
    def theta(self) -> Array:
        return np.cumsum(np.append(-1.0, self.given if self.fixed else np.exp(self.parameters)))

    @property
    def title(self) -> str:
        return f"Ordered Categorical({rounded(self.theta.round(2) + 0.0)})"

    @property
    def outputs(self) -> dict[str, Link]:
        return dict.fromkeys(self.labels, LINKS["logit"])

    @property
    def predictor_names(self) -> list[str]:
        return ["latent"]

    def _in_order(self, levels: tuple[str, ...]) -> tuple[str, ...]:
        if strays := [level for level in levels if self.order and level not in self.order]:
            raise UnsuitableData(f"the ocat family's levels do not include {listing(strays)}")
        return tuple(level for level in self.order or levels if level in levels)

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if not 0 < len(levels) <= _MOST_CATEGORIES:
            raise UnsuitableData(
                f"the ocat family takes up to {_MOST_CATEGORIES} categories, but there are {len(levels):,}, such as "
                f"{listing(levels, 3)}. Group them with cut(), or choose a family for numbers."
            )
        labels = self._in_order(levels)
        return Response(np.array([labels.index(level) + 1.0 for level in levels])[y.astype(np.intp)], weights)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        labels = self._in_order(levels)
        for expected in (self.categories, None if self.given is None else len(self.given) + 2):
            if expected not in (None, len(labels)):
                raise UnsuitableData(
                    f"the ocat family was set up for {expected:g} categories, but the rows used have "
                    f"{len(labels)}: {listing(labels)}. Leave out R and theta to have them found."
                )
        totals = np.bincount(response.y.astype(np.intp), response.weights)[1:]
        gaps = (
            np.diff(special.logit(totals.cumsum()[:-1] / totals.sum())) if self.given is None else self.given
        )
        return self._searching([] if self.fixed else np.log(gaps), *_LOG_GAP, labels=labels)

    @property
    def separated(self) -> bool:
        return bool((self.parameters > _LOG_GAP[1] - 0.5).any())

    def notes(self) -> list[str]:
        notes, words = [], [label.casefold() for label in self.labels]
        alphabetical = words == sorted(words) or list(self.labels) == sorted(self.labels)
        if alphabetical and len(words) > 2 and not self.order and not all(map(_NUMBER.fullmatch, words)):
            notes.append(
                f"the categories were taken in alphabetical order: {' < '.join(self.labels)}. To change or "
                "confirm that, pass family=gf.families.OrderedCategorical(levels=[...])."
            )
        if self.separated:
            notes.append(
                "separation: the terms tell some categories apart perfectly, so the best cut points are infinitely "
                "far apart and the printed estimates and tests mean nothing. Simplify the model."
            )
        return notes

    def _edges(self) -> Array:
        return np.concatenate([[-np.inf], self.theta, [np.inf]])

    def start(self, response: Response, mean: float) -> Array:
        edges = np.concatenate([[-3.0], self.theta, [self.theta[-1] + 2]])
        return ((edges[1:] + edges[:-1]) / 2)[response.y.astype(np.intp) - 1, None]

    def boundary(self, response: Response) -> Array:
        return (response.y == len(self.labels)).astype(np.int8) - (response.y == 1)

    def log_density(self, response: Response, *eta: Any) -> Any:
        edges, codes = self._edges(), response.y.astype(np.intp) - 1
        latent = value_of(eta[0])
        parts = logistic_interval(edges[codes] - latent, edges[codes + 1] - latent, np.diff(edges)[codes])
        return eta[0].apply(parts) if isinstance(eta[0], Jet) else parts[0]

    def peak_log_density(self, response: Response, eta: Array) -> float:
        """Return zero: mgcv's deviance for this family is minus twice the log-likelihood."""
        return 0.0

    def responses(self, eta: Array) -> Array:
        edges = self._edges()
        return special.expit(edges[1:] - eta) * special.expit(eta - edges[:-1]) * -np.expm1(-np.diff(edges))

    def mean(self, eta: Array) -> Array:
        """Return the expected number of the category."""
        return 1 + special.expit(eta - self.theta).sum(axis=1)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        errors = np.arange(1, len(self.theta) + 2) - self.mean(eta)[:, None]
        return (self.responses(eta) * errors**2).sum(axis=1)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        edges = self._edges()
        return special.expit(edges[np.clip(y, 0, len(edges) - 1).astype(np.intp)] - eta[:, 0])

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        return 1.0 + np.searchsorted(self.theta, rng.logistic(eta[:, 0]))
