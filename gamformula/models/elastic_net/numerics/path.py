"""Choose the values of λ, and trace the solutions along them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from gamformula.families import Binomial, Family
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.gaussian import cross_products, sparse_path, tall_path, wide_path
from gamformula.models.elastic_net.numerics.newton import ProximalNewton
from gamformula.models.elastic_net.numerics.objective import Objective
from gamformula.models.elastic_net.numerics.ridge import is_plain_ridge, narrow
from gamformula.models.elastic_net.numerics.sample import Penalties, Point, Sample

_STEPS, _FEWEST_STEPS = 100, 5
_DEPTH_TALL, _DEPTH_WIDE = 1e-4, 1e-2  # the last λ, relative to the one at which the first column enters
_RIDGE_HEIGHT = 1e3  # no finite λ empties a ridge fit; start where it keeps about a thousandth of each slope
_FLAT, _SATURATED = 1e-5, 1e-3
_WARM_RATIO, _WARM_STEPS = 0.6, 27


class Path(NamedTuple):
    """The `Point` at each value of λ, field by field."""

    lams: Array
    free: Array
    penalised: Array
    deviance: Array
    converged: Array


@dataclass(frozen=True)
class Net:
    """An elastic net problem."""

    sample: Sample
    family: Family
    factors: Array
    objective: Objective

    @cached_property
    def null(self) -> ProximalNewton:
        """The fit with the free columns alone."""
        return ProximalNewton(self.sample, self.family)

    @cached_property
    def _products(self) -> Array:
        return cross_products(self.sample)

    @cached_property
    def _null_scores(self) -> Array:
        return np.abs(self.sample.penalised.dot(self.null.row_score))

    @property
    def from_products(self) -> bool:
        """Whether the cross-products are all that a fit needs of the rows."""
        return self.family.linear and not (self.sample.wide and self.sample.penalised.is_dense)

    @property
    def _shares_products(self) -> bool:
        """Whether they cost so much that a fold's are best found by subtraction."""
        return self.from_products and self.sample.penalised.is_dense

    @cached_property
    def _entry(self) -> float:
        """The lasso multiplier at which the first column enters."""
        return float((self._null_scores / self.factors).max())

    @cached_property
    def lam_max(self) -> float:
        """The least λ at which every penalised coefficient is zero. It is infinite for a ridge."""
        l1 = self.objective.rates()[0]
        return self._entry / l1 if l1 else np.inf

    def default_lams(self) -> Array:
        """Span, evenly in logarithms, from an empty model to one that the penalty barely touches."""
        top, reach = self._glmnet_span() if self.objective.name == "glmnet" else self._span()
        bottom = reach * (_DEPTH_WIDE if self.sample.wide else _DEPTH_TALL)
        if not 0 < bottom < top < np.inf:  # nothing is left to explain, so any λ gives the same fit
            top, bottom = 1.0, _DEPTH_TALL
        return np.geomspace(top, bottom, _STEPS)

    def _glmnet_span(self) -> tuple[float, float]:
        """As `_span`, but glmnet measures from the top, which for a ridge is that of a faint lasso."""
        alpha = max(self.objective.alpha, 1 / _RIDGE_HEIGHT)
        top = self._entry * self.objective.penalised_share / alpha
        return top, top

    def _span(self) -> tuple[float, float]:
        """Return the first λ, and the one that the path's depth is measured from."""
        l2 = self.objective.rates()[1]
        # The ridge part competes with the curvature, which does not grow with a Gaussian response's units.
        unit = np.sqrt(self.null.deviance) if self.family.linear else 1.0
        balance = (self._null_scores / self.factors**2).max() / (unit * l2) if l2 else np.inf
        top = self.lam_max if self.objective.alpha else _RIDGE_HEIGHT * balance
        return top, min(self.lam_max, balance)

    def fit(self, lams: Array | None) -> Path:
        """Fit all rows at decreasing `lams`, or along the default path until the fit stops changing."""
        if lams is not None:
            return _gather(lams, self._trace(lams))
        lams = self.default_lams()
        return _gather(lams, self._until_flat(self._trace(lams)))

    def fit_without(self, held: Array, lams: Array, factors: Array) -> tuple[Path, Sample]:
        """Fit the rows outside the mask `held`. Return the rows inside it too."""
        test = self.sample.take(np.flatnonzero(held))
        total = self.sample.total - test.total
        steps, penalties = self._schedule(lams, factors, self.objective.rates(~held))
        if self._shares_products:
            points = tall_path((self._products - cross_products(test)) / total, penalties)
        else:
            points = _path(self.sample.take(np.flatnonzero(~held)), self.family, penalties)
        return _gather(lams, compress(points, np.isin(steps, lams))), test

    def _trace(self, lams: Array) -> Iterator[Point]:
        steps, penalties = self._schedule(lams, self.factors, self.objective.rates())
        if self._shares_products:
            points = tall_path(self._products / self.sample.total, penalties)
        else:
            points = _path(self.sample, self.family, penalties)
        return compress(points, np.isin(steps, lams))

    def _schedule(self, lams: Array, factors: Array, rates: tuple[float, float]) -> tuple[Array, Penalties]:
        """Return the values of λ to step through, and their penalties."""
        steps = self._with_warm_starts(lams)
        l1, l2 = rates
        return steps, Penalties(l1 * steps, l2 * steps, factors)

    def _with_warm_starts(self, lams: Array) -> Array:
        """Fill in long jumps, since many short steps are quicker than finding an active set from afar."""
        ladder = self.lam_max * _WARM_RATIO ** np.arange(1, _WARM_STEPS + 1)
        ladder = ladder[np.isfinite(ladder) & (ladder > lams[-1])]
        below = lams[np.searchsorted(-lams, -ladder)]
        return np.union1d(lams, ladder[below < _WARM_RATIO * ladder])[::-1]

    def _until_flat(self, points: Iterable[Point]) -> Iterator[Point]:
        """Stop once a step changes neither the explained nor the remaining deviance, or the fit is perfect."""
        null = previous = self.null.deviance
        can_saturate = self.sample.wide or isinstance(self.family, Binomial)
        for count, point in enumerate(points, 1):
            yield point
            explained = null - point.deviance
            flat = previous - point.deviance < _FLAT * min(explained, point.deviance)
            saturated = can_saturate and point.deviance < _SATURATED * null
            if count >= _FEWEST_STEPS and (flat or saturated):
                return
            previous = point.deviance


def _path(sample: Sample, family: Family, penalties: Penalties) -> Iterator[Point]:
    columns = sample.penalised
    if sample.wide and columns.is_dense and is_plain_ridge(penalties) and columns.toarray().any():
        narrowed, back = narrow(sample, penalties.factors)
        points = _path(narrowed, family, Penalties(penalties.l1, penalties.l2, np.ones(len(back))))
        return (point._replace(penalised=point.penalised @ back) for point in points)
    if not family.linear:
        return ProximalNewton(sample, family).path(penalties)
    if not columns.is_dense:
        return sparse_path(sample, penalties)
    if sample.wide:
        return wide_path(sample, penalties)
    return tall_path(cross_products(sample) / sample.total, penalties)


def _gather(lams: Array, points: Iterable[Point]) -> Path:
    fields = [np.array(field) for field in zip(*points, strict=True)]
    return Path(lams[: len(fields[0])], *fields)
