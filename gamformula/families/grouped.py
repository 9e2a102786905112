"""One linear predictor for rows that come from different families."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from gamformula.errors import FormulaError, UnsuitableData
from gamformula.families.base import Derivatives, Family, Member, Response, require
from gamformula.families.censoring import Censored
from gamformula.families.exponential import ExponentialFamily, Quasi
from gamformula.families.extended import rounded
from gamformula.families.likelihood import LikelihoodFamily
from gamformula.families.links import LINKS, Link
from gamformula.families.ordered import OrderedCategorical
from gamformula.families.quantile import Quantile
from gamformula.families.several import SeveralPredictors
from gamformula.linalg import Array

_LOG_SCALE = (-36.0, 10.0)  # the range of a log scale, about its start
_EXAMPLE = "gfam(list(binomial, poisson))"


class GroupedFamilies(Family):
    """Rows from several families, which share the linear predictor: mgcv's `gfam`.

    The response is ``cbind(y, index)``, where the index counts the families from 1. The `parameters` are each
    family's own in turn, or the log of its scale if that is unknown.

    Parameters
    ----------
    fl : list of Family
        Objects or classes. Each has one linear predictor and one response column.

    Attributes
    ----------
    means : ndarray
        The mean response of each family's rows.
    lower, upper : ndarray
        The box in which `parameters` are sought.
    """

    name = "gfam"
    signed, has_mean, outputs_are_linked = True, False, False
    means = lower = upper = np.zeros(0)
    record_entries: ClassVar = {
        "members": "_given",
        "index": "index_key",
        "means": "means",
        "lower_bounds": "lower",
        "upper_bounds": "upper",
    }

    def __init__(self, fl: Sequence[Any] = ()) -> None:
        if not isinstance(fl, list | tuple):
            raise FormulaError(f"gfam takes a list of families, as in {_EXAMPLE}")
        self._given = tuple(map(_as_member, fl))

    def __repr__(self) -> str:
        return f"GroupedFamilies({list(self._given)})"

    def _states(self) -> Iterator[tuple[Family, float]]:
        """Yield each family at its share of the `parameters`, with its scale."""
        start = 0
        for family in self._given:
            own = self.parameters[start : start + len(family.parameters) + (family.scale is None)]
            start += len(own)
            if family.scale is None:
                yield family, float(np.exp(own[0]))
            else:
                yield family.with_parameters(own), family.scale

    @property
    def families(self) -> list[Family]:
        """The families, with their estimated parameters."""
        return [family for family, _ in self._states()]

    @property
    def scales(self) -> Array:
        """The scale parameter of each."""
        return np.array([family.dispersion or scale for family, scale in self._states()])

    @property
    def title(self) -> str:
        pairs = zip(self.families, self.scales, strict=True)
        titles = (own.title + (f" with scale {rounded(scale)}") * int(scale != 1) for own, scale in pairs)
        return f"gfam({', '.join(titles)})"

    @property
    def link_names(self) -> str:
        return " ".join(family.link.name for family in self._given)

    @property
    def unimodal(self) -> bool:
        return all(family.unimodal for family in self._given)

    @property
    def separated(self) -> bool:
        return any(family.separated for family in self.families)

    def notes(self) -> list[str]:
        return [note for family in self.families for note in family.notes()]

    def members(self, index: Array | None, scale: float) -> list[Member]:
        return [
            Member(_with_one_output(family), np.flatnonzero(index == number), own_scale)
            for number, (family, own_scale) in enumerate(self._states(), 1)
        ]

    def _split(self, response: Response) -> Iterator[tuple[int, Array, Response]]:
        """Yield the position of each family that has rows here, those rows, and their response."""
        for at in range(len(self._given)):
            if len(rows := np.flatnonzero(response.columns == at + 1)):
                yield at, rows, Response(response.y[rows], response.weights[rows])

    def _each(self, function: Callable[..., Any], response: Response, eta: Array) -> list[Array]:
        """Gather the arrays that ``function(family, response, eta, scale)`` gives for each family's rows."""
        states = list(self._states())
        results: list[Array] = []
        for at, rows, own in self._split(response):
            family, scale = states[at]
            parts = function(family, own, eta[rows], scale)
            results = results or [np.empty((len(eta), *part.shape[1:])) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        count = len(self._given)
        if count < 2:
            raise FormulaError(f"gfam needs a list of two or more families, as in {_EXAMPLE}")
        if y.ndim != 2 or y.shape[1] != 2:
            raise UnsuitableData("the gfam family needs cbind(y, index), where the index counts the families")
        values, index = y[:, 0].copy(), y[:, 1]
        require(
            np.isin(index, 1 + np.arange(count)), index, f"the index must be a whole number from 1 to {count}"
        )
        response = Response(values, weights, extra=index)
        for at, rows, own in self._split(response):
            try:
                values[rows] = _checked(self._given[at], own).y
            except UnsuitableData as problem:
                raise UnsuitableData(
                    str(problem), None if problem.row is None else rows[problem.row]
                ) from None
        return response

    def doubt(self, response: Response) -> str | None:
        return next(filter(None, (self._given[at].doubt(own) for at, _, own in self._split(response))), None)

    def adapted(self, response: Response, levels: tuple[str, ...]) -> Self:
        members, means, boxes = [], [], []
        for at, given in enumerate(self._given):
            own = response.take(response.columns == at + 1)
            if not len(own.y):
                raise UnsuitableData(f"no usable row has the index {at + 1}, of the {given.name} family")
            if given.scale is None and not np.ptp(own.y):
                raise UnsuitableData(f"the responses of index {at + 1} are all equal, so they have no scale")
            members.append(given.adapted(own, _levels(given)))
            means.append(float(np.average(own.y, weights=own.weights)))
            boxes.append(_search_box(members[-1], own, means[-1]))
        family = self.with_means(np.array(means))
        family._given = tuple(members)
        family.parameters, family.lower, family.upper = np.hstack(boxes)
        return family

    def with_means(self, means: Array) -> Self:
        """Return a copy with other `means`."""
        family = copy(self)
        family.means = means
        return family

    def parameter_bounds(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    def start(self, response: Response, mean: float) -> Array:
        eta, families = np.empty((len(response.y), 1)), self.families
        for at, rows, own in self._split(response):
            eta[rows] = families[at].start(own, self.means[at])
        return eta

    def flat_start(self, mean: float) -> Array:
        """Return the families' own flat start that the most of them allow."""
        families = self.families
        starts = np.array([family.flat_start(own) for family, own in zip(families, self.means, strict=True)])
        return starts[np.argmax(sum(family.allows(family.mean(starts)) for family in families))]

    def loss(self, response: Response, eta: Array) -> Array:
        return self._each(_loss, response, eta)[0]

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        def scaled(family: Family, own: Response, at: Array, scale: float) -> list[Array]:
            loss, score, information = family.derivatives(own, at, expected)
            return [loss / scale - 2 * _saturated(family, own, scale), score / scale, information / scale]

        return Derivatives(*self._each(scaled, response, eta))

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        def scaled(family: Family, own: Response, at: Array, scale: float) -> list[Array]:
            return [family.information_gradient(own, at, expected) / scale]

        return self._each(scaled, response, eta)[0]

    def deviance(self, response: Response, eta: Array) -> Array:
        def scaled(family: Family, own: Response, at: Array, scale: float) -> list[Array]:
            return [family.deviance(own, at) / (family.dispersion or scale)]

        return self._each(scaled, response, eta)[0]

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        """Return the deviance about each family's own mean."""
        constants = np.array([own.flat_start(at) for own, at in zip(self.families, self.means, strict=True)])
        return self.deviance(response, constants[response.columns.astype(np.intp) - 1])

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return np.nan if any(isinstance(family, Quasi) for family in self._given) else -loss / 2

    def boundary(self, response: Response) -> Array:
        sides, families = np.zeros(len(response.y), dtype=np.int8), self.families
        for at, rows, own in self._split(response):
            if (own_sides := families[at].boundary(own)) is not None:
                sides[rows] = own_sides
        return sides

    def moments(self, response: Response, eta: Array) -> tuple[Array, Array]:
        def scaled(family: Family, own: Response, at: Array, scale: float) -> list[Array]:
            return [family.mean(at), scale * family.response_variance(at, own.weights)]

        mean, variance = self._each(scaled, response, eta)
        return mean, variance

    def response_residuals(self, response: Response, eta: Array) -> Array:
        return response.y - self.moments(response, eta)[0]

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        lower, upper = self._each(lambda family, *rest: family.probability_bounds(*rest), response, eta)
        return lower, upper

    # The linear predictor alone does not say which family a row is from. These are for its `members`.

    def mean(self, eta: Array) -> Array:
        raise _needs_index()

    def response_variance(self, eta: Array, weights: Array) -> Array:
        raise _needs_index()

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        raise _needs_index()

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        raise _needs_index()


def _needs_index() -> FormulaError:
    return FormulaError(
        "under gfam this depends on each row's family. Work on the link scale, or use predict()."
    )


def _as_member(entry: Any) -> Family:
    family = entry() if isinstance(entry, type) and issubclass(entry, Family) else entry
    if not isinstance(family, Family):
        raise FormulaError(
            f"GroupedFamilies takes objects from gf.families, not {entry!r}. By name, write family={_EXAMPLE!r}."
        )
    is_usual = isinstance(family, ExponentialFamily | LikelihoodFamily) and family.predictors == 1
    if not is_usual or isinstance(family, Censored | Quantile | SeveralPredictors):
        raise FormulaError(
            f"gfam cannot hold the {family.name} family. Each needs one linear predictor and one response column."
        )
    if isinstance(family, OrderedCategorical) and not _levels(family):
        raise FormulaError("within gfam, ocat needs its number of categories, as in ocat(R = 4)")
    return family


def _levels(family: Family) -> tuple[str, ...]:
    """Return the categories of an ordered family, which are numbered from 1; for any other family, none."""
    if not isinstance(family, OrderedCategorical):
        return ()
    count = family.categories or (0 if family.given is None else len(family.given) + 2)
    return tuple(str(number + 1) for number in range(int(count)))


def _checked(family: Family, response: Response) -> Response:
    y, levels = response.y, _levels(family)
    if levels:
        require(
            np.isin(y, 1 + np.arange(len(levels))), y, f"ocat needs whole numbers from 1 to {len(levels)}"
        )
    return family.check(y - bool(levels), response.weights, levels)


def _search_box(family: Family, response: Response, mean: float) -> Array:
    """Return the start, and the lower and upper bounds, of one family's parameters."""
    if family.scale is not None:
        return np.array([family.parameters, *family.parameter_bounds()])
    flat = np.tile(family.flat_start(mean), (len(response.y), 1))
    return np.log(family.deviance(response, flat).mean()) + np.array([0, *_LOG_SCALE])[:, None]


def _saturated(family: Family, response: Response, scale: float) -> float:
    """Return each row's equal share of what turns a deviance into a log-likelihood. Only the total matters."""
    if family.signed:
        return 0.0
    total = family.saturated_constant(response)
    if family.scale is None:
        total += family.saturated(*family.saturation_terms(response), np.log(scale))[0]
    return total / len(response.y)


def _loss(family: Family, response: Response, eta: Array, scale: float) -> list[Array]:
    return [family.loss(response, eta) / scale - 2 * _saturated(family, response, scale)]


class _Numbered(OrderedCategorical):
    """Ordered categories whose one output is the expected number of the category."""

    categorical = False

    def __init__(self, family: OrderedCategorical) -> None:
        vars(self).update(vars(family))
        self.response_variance = family.response_variance  # type: ignore[method-assign]

    @property
    def outputs(self) -> dict[str, Link]:
        return {"mean": LINKS["identity"]}

    def responses(self, eta: Array) -> Array:
        return self.mean(eta)[:, None]


def _with_one_output(family: Family) -> Family:
    return _Numbered(family) if isinstance(family, OrderedCategorical) else family
