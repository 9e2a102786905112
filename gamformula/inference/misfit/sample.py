"""The residuals that a fit checks: all of a small fit's, and a bounded number of a large one's.

A missed curve shows in rows that are *spread* over the whole table. Serial correlation shows only between
neighbours, which such rows seldom are, so each ordering of a large fit also gets a *window* of consecutive rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, Self, TypeVar

import numpy as np

from gamformula.data.base import Chunk, Data, Question
from gamformula.design.layout import Layout
from gamformula.families import Family
from gamformula.fit.shards import combine
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.inference.shuffle import Shuffle
from gamformula.linalg import Array
from gamformula.parallel import split_rows

Result = TypeVar("Result")
Limits = dict[str, tuple[float, float]]

MOST_ROWS = 5000
_WINDOW_ROWS = 2000
_TINY = np.finfo(float).tiny
_GOLDEN = (5**0.5 - 1) / 2
_WIDEST_WINDOW = 5  # times the rows that were wanted; ties can make it wider


class Ordering(NamedTuple):
    """The key of a covariate to sort the rows by, and those of any factors within whose levels to do it.

    `leverage` is the edf, for each row, of the smooths of that covariate alone.
    """

    key: str
    groups: tuple[str, ...] = ()
    leverage: float = 0.0


def values_of(rows: Rows, key: str) -> Array:
    """Return a variable as one number a row: a factor's codes, or the covariate behind `poly`, `bs` or `ns`."""
    column = rows.variables[key]
    if isinstance(column, Factor):
        return column.codes
    return column.covariates[0] if column.covariates else column.values


class Sortings:
    """The orders and quantiles of some rows' variables, each found once."""

    def __init__(self) -> None:
        self._orders: dict[str, Array] = {}
        self._bins: dict[tuple[str, int], Array] = {}

    def order(self, key: str, values: Array) -> Array:
        """Return the positions that sort the rows by a variable."""
        if key not in self._orders:
            self._orders[key] = values.argsort()
        return self._orders[key]

    def bins(self, key: str, values: Array, count: int) -> Array:
        """Cut a variable at its quantiles, keeping equal values together."""
        if (key, count) not in self._bins:
            order = self.order(key, values)
            ascending = values[order]
            starts = ascending.searchsorted(ascending[np.arange(count) * len(values) // count])
            sizes = np.concatenate((starts[1:], [len(values)])) - starts
            bins = self._bins[key, count] = np.empty(len(values), dtype=np.intp)
            bins[order] = np.arange(count).repeat(sizes)
        return self._bins[key, count]


@dataclass(frozen=True)
class Residuals:
    """Some rows, as the working model sees them.

    Attributes
    ----------
    columns : dict
        Their variables, by key.
    scores, weights : ndarray, shape (K, n)
        For each linear predictor, the slope of each row's log-likelihood and its information.
    """

    columns: Mapping[str, Array]
    scores: Array
    weights: Array
    sortings: Sortings = field(default_factory=Sortings)

    def __len__(self) -> int:
        return self.scores.shape[1]

    def __add__(self, other: "Residuals") -> "Residuals":
        columns = {key: np.append(values, other.columns[key]) for key, values in self.columns.items()}
        scores = np.hstack([self.scores, other.scores])
        return Residuals(columns, scores, np.hstack([self.weights, other.weights]))

    def order(self, key: str) -> Array:
        """Return the positions that sort the rows by a variable."""
        return self.sortings.order(key, self.columns[key])

    def bins(self, key: str, count: int) -> Array:
        """Return which of so many quantiles of a variable each row is in."""
        return self.sortings.bins(key, self.columns[key], count)

    @cached_property
    def standardised(self) -> Array:
        """The first predictor's scores, each over the root of its weight: as a rule, Pearson's residuals."""
        return self.scores[0] / np.sqrt(self.weights[0])

    def moved(self, predictor: int, step: Array) -> Self:
        """Return what would be left if a step were added to a linear predictor."""
        scores = self.scores.copy()
        scores[predictor] -= self.weights[predictor] * step
        return replace(self, scores=scores)


@dataclass(frozen=True)
class Samples:
    """The `spread` rows, and the `windows` of those orderings whose neighbours they lack."""

    spread: Residuals
    windows: Mapping[Ordering, Residuals]

    def along(self, ordering: Ordering) -> Residuals:
        """Return the rows in which to look for correlation along an ordering."""
        return self.windows.get(ordering, self.spread)

    def changed(self, change: Callable[[Residuals], Residuals]) -> "Samples":
        return Samples(change(self.spread), {name: change(rows) for name, rows in self.windows.items()})


@dataclass(frozen=True)
class FittedRows:
    """The rows of a fit, wherever they are, with their linear predictors.

    Attributes
    ----------
    data : Data
    count : int
    guide : Rows
        All the rows if they are in this process, and otherwise some that stand for them.
    coefficients : ndarray
        Those of the layout's columns.
    eta : ndarray or None
        The linear predictors, if the rows are in this process.
    sortings : Sortings
        Those of all the rows. Fits to the same covariates can share them.
    """

    data: Data
    count: int
    guide: Rows
    family: Family
    layout: Layout
    coefficients: Array
    eta: Array | None
    sortings: Sortings = field(default_factory=Sortings)

    def sum(self, function: Callable[[Chunk, Array], Result]) -> Result:
        """Add up a function of some rows and their linear predictors, over all the rows."""
        whole, eta = self.data.whole, self.eta
        if whole is None or eta is None:
            predict = partial(_predictors, self.layout, self.coefficients)
            return self.data.sum(partial(_with_predictors, function, predict), self.layout.shard_rows)
        return reduce(combine, (function(whole.take(run), eta[run]) for run in split_rows(self.count)))

    @property
    def is_sampled_by_position(self) -> bool:
        """Whether `samples` could choose other rows, and better ones, if it were to go `by_content`."""
        return self.count > MOST_ROWS and self.data.whole is not None

    def samples(
        self, keys: Sequence[str], orderings: Sequence[Ordering], by_content: bool = False
    ) -> Samples:
        """Choose the rows to check.

        A choice by position reads few rows. One `by_content` reads them all, but does not depend on their order.
        """
        whole, eta = self.data.whole, self.eta
        if whole is None or eta is None:
            return self._distant_samples(keys, orderings)
        if self.count <= MOST_ROWS:
            return Samples(_residuals(self.family, keys, whole, eta, slice(None), self.sortings), {})
        if by_content:
            chosen = Shuffle(whole.rows, whole.response, 0).pick(MOST_ROWS)
        else:
            chosen = scattered(self.count, MOST_ROWS / self.count)
        spread = _residuals(self.family, keys, whole, eta[chosen], chosen)
        windows = {}
        for ordering, limits in _windows(spread.columns, orderings, self.count).items():
            inside = _within(whole.rows, limits)
            windows[ordering] = _residuals(self.family, keys, whole, eta[inside], inside)
        return Samples(spread, windows)

    def expect_samples(self, keys: Sequence[str], orderings: Sequence[Ordering]) -> None:
        """Have rows that are elsewhere give their `samples` in the next pass."""
        self.data.expect([self._gathering(keys, self._distant_windows(keys, orderings))])

    def _distant_windows(self, keys: Sequence[str], orderings: Sequence[Ordering]) -> dict[Ordering, Limits]:
        guide = {key: values_of(self.guide, key) for key in keys}
        return _windows(guide, orderings, self.count) if self.count > MOST_ROWS else {}

    def _gathering(self, keys: Sequence[str], limits: Mapping[Ordering, Limits]) -> Question:
        predict = partial(_predictors, self.layout, self.coefficients)
        gather = partial(_gather, self.family, keys, predict, MOST_ROWS / self.count, list(limits.values()))
        fit = (id(self.layout), id(self.family), self.coefficients.tobytes())
        windows = tuple(tuple(own.items()) for own in limits.values())
        return Question(("samples", fit, tuple(keys), windows), gather)

    def _distant_samples(self, keys: Sequence[str], orderings: Sequence[Ordering]) -> Samples:
        """Gather them in one pass, with the windows placed by the `guide`."""
        limits = self._distant_windows(keys, orderings)
        spread, *found = self.data.sum(self._gathering(keys, limits))
        windows = {ordering: rows for ordering, rows in zip(limits, found, strict=True) if rows is not None}
        assert spread is not None
        return Samples(spread, windows)


def _predictors(layout: Layout, coefficients: Array, rows: Rows) -> Array:
    return layout.offset(rows) + layout.products(rows, coefficients)


def _with_predictors(
    function: Callable[[Chunk, Array], Result], predict: Callable[[Rows], Array], chunk: Chunk
) -> Result:
    return function(chunk, predict(chunk.rows))


def _gather(
    family: Family,
    keys: Sequence[str],
    predict: Callable[[Rows], Array],
    share: float,
    windows: list[Limits],
    chunk: Chunk,
) -> tuple[Residuals | None, ...]:
    """Return a chunk's part of the spread rows, and of each window."""
    choices = [scattered(len(chunk.rows), share), *(_within(chunk.rows, limits) for limits in windows)]
    eta = predict(chunk.rows.take(np.concatenate(choices)))  # so few rows cost little more than the call
    parts = np.split(eta, np.cumsum([len(chosen) for chosen in choices[:-1]], dtype=int))
    return tuple(
        _residuals(family, keys, chunk, own, chosen) if len(chosen) else None
        for own, chosen in zip(parts, choices, strict=True)
    )


def scattered(count: int, share: float) -> Array:
    """Choose a share of some positions: one in each run, and irregularly lest the rows' order be periodic."""
    if share >= 1:
        return np.arange(count)
    runs = np.arange(max(round(count * share), 1))
    jitter = (runs * runs * _GOLDEN) % 1  # as good as random for this, and far quicker to start
    edges = np.append(runs * count // len(runs), count)
    return edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)


def _residuals(
    family: Family,
    keys: Sequence[str],
    chunk: Chunk,
    eta: Array,
    chosen: Array | slice,
    sortings: Sortings | None = None,
) -> Residuals:
    """Evaluate some of a chunk's rows, whose linear predictors are `eta`."""
    response = chunk.response.take(chosen)
    _, scores, information = family.derivatives(response, eta, expected=True)
    weights = information.diagonal(axis1=1, axis2=2).T
    if not (family.fisher or family.canonical):  # a row's observed information is noisy, and can be negative
        weights = weights.sum(axis=1, keepdims=True) * response.weights / response.weights.sum()
    columns = {key: values_of(chunk.rows, key)[chosen] for key in keys}
    return Residuals(columns, scores.T, np.maximum(weights, _TINY), sortings or Sortings())


def _windows(guide: Mapping[str, Array], orderings: Sequence[Ordering], count: int) -> dict[Ordering, Limits]:
    """Place a window for each ordering that needs one, given the variables of some of the `count` rows."""
    found = {ordering: _limits(guide, ordering, _WINDOW_ROWS / count) for ordering in orderings}
    return {ordering: limits for ordering, limits in found.items() if limits}


def _limits(guide: Mapping[str, Array], ordering: Ordering, share: float) -> Limits:
    """Return ranges of variables that hold about a share of the rows, or none if the spread rows will do.

    It takes the middle levels of each factor in turn, and then if need be the middle of the covariate.
    """
    limits: Limits = {}
    inside: Array | slice = slice(None)
    for key in (*ordering.groups, ordering.key):
        values = np.sort(guide[key][inside])
        is_covariate = key == ordering.key
        if is_covariate and 2 * np.count_nonzero(values[1:] != values[:-1]) < len(values) - 1:
            return {}  # most values recur, so the spread rows have neighbouring ones
        ranks = (len(values) - 1) * np.array([1 - share, 1 + share]) / 2
        low, high = np.interp(ranks, np.arange(len(values)), values)
        if not is_covariate:
            low, high = np.floor(low), np.ceil(high)
        limits[key] = (low, high)
        taken = int(np.count_nonzero((low <= values) & (values <= high)))
        share /= max(taken, 1) / len(values)
        if is_covariate:
            return limits if taken < 3 or share > 1 / _WIDEST_WINDOW else {}
        if share > 1 / 2 or not taken:
            break
        inside = np.logical_and.reduce([(a <= guide[k]) & (guide[k] <= b) for k, (a, b) in limits.items()])
    return limits


def _within(rows: Rows, limits: Limits) -> Array:
    """Return the positions of the rows whose variables all lie within their limits."""
    marks = []
    for key, (low, high) in limits.items():
        values = values_of(rows, key)
        marks += [values >= low, values <= high]
    return np.flatnonzero(reduce(np.logical_and, marks))
