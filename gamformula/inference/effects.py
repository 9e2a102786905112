"""Tables of a term's values, derivatives and differences between levels, with confidence bands."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from gamformula.design.grouped import GroupedColumns
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design, as_array
from gamformula.errors import FormulaError, listing, suggest, warn
from gamformula.families.links import Link
from gamformula.formula.values import level_label, match_levels
from gamformula.inference.bands import Coded, Contrasts, stencil
from gamformula.inference.covariates import Covariate, as_table, read_points
from gamformula.inference.functions import TermFunction
from gamformula.inference.predict import prediction_notes, through_link
from gamformula.linalg import Array, triangular_inverse
from gamformula.matrix import Bordered

_MOST_PAIRED_LEVELS = 50
_NEARLY_CENTRED = (
    0.2  # a function's mean, as a share of its size; smooths that share an id are centred jointly
)


@dataclass(frozen=True)
class Estimator:
    """Estimates functions of a fitted model's terms.

    Attributes
    ----------
    design : Design
    coefficients, covariance : ndarray, Bordered
        In the layout's columns.
    gram : callable
        Returns XᵀX in those columns. That takes a pass over the rows, so it waits until it is needed.
    rows : int
    level, df, multiple : float
        The confidence level, the degrees of freedom of the scale, and the pointwise critical value.
    simultaneous, with_mean : bool
        As for `Fit.effect`.
    links : sequence of Link, optional
        Each linear predictor's link, if values are wanted on the response scale.
    """

    design: Design
    coefficients: Array
    covariance: Bordered
    gram: Callable[[], Bordered]
    rows: int
    level: float
    df: float
    multiple: float
    simultaneous: bool
    with_mean: bool
    links: Sequence[Link] | None

    def effect(self, term: TermFunction, at: Any, derivative: int, along: str | None) -> pd.DataFrame:
        """Tabulate a term or a derivative of it."""
        x, index = read_points(term.covariates, at, term.recipe)
        if at is not None:
            self._warn_of_extrapolation(term, x)
        if self.links and term.summed:
            raise FormulaError(
                f"{term.label} is summed over a matrix, so one value of it has no response scale"
            )
        if not derivative:
            return self.table(term, x, index)
        if self.links:
            raise FormulaError('derivatives are on the scale of the link. Leave out scale="response".')
        usable = term.defined(x)
        contrasts = self._combined(term, term.labels, _differentiated(term, x[usable], derivative, along))
        band = self._band(contrasts.times(self.coefficients), contrasts)
        return _joined(as_table(term.covariates, x, index), band, usable)

    def table(self, term: TermFunction, x: Array, index: pd.Index | None = None) -> pd.DataFrame:
        """Tabulate a term at some points."""
        usable = term.defined(x)
        own = self._own(term, x[usable])
        whole = (
            self._with_others(term, own) if self.links or (self.with_mean and self._is_centred(term)) else own
        )
        band = self._band((whole if self.links else own).times(self.coefficients), whole)
        if self.links:
            band = dict(zip(band, through_link(self.links[term.predictor], *band.values()), strict=True))
        return _joined(as_table(term.covariates, x, index), band, usable)

    def partial_residuals(self, term: TermFunction, x: Array, working: Array) -> Array:
        """Add working residuals to a term's values. On the response scale they follow the link's tangent."""
        own = self._own(term, x)
        if not self.links:
            return own.times(self.coefficients) + working
        link, eta = self.links[term.predictor], self._with_others(term, own).times(self.coefficients)
        return link.mean(eta) + link.slope(eta) * working

    def difference(
        self,
        term: TermFunction,
        levels: tuple[Any, Any],
        at: Any,
        derivative: int,
        along: str | None,
        means: bool,
    ) -> pd.DataFrame:
        """Tabulate the differences between levels of a term's last factor."""
        if not term.factors:
            raise FormulaError(
                f"{term.label} has no levels to compare. A difference needs a factor, as in s(x, by=group)."
            )
        place = term.factors[-1]
        factor, others = term.covariates[place], term.covariates[:place] + term.covariates[place + 1 :]
        pairs, (shared, index) = _pairs(factor, *levels), read_points(others, at, term.recipe)
        repeated, codes = np.tile(shared, (len(pairs), 1)), np.repeat(pairs, len(shared), axis=0).T
        sides = [np.insert(repeated, place, own, axis=1) for own in codes]
        if at is not None:
            self._warn_of_extrapolation(term, sides[0])
        usable = term.defined(sides[0])
        parts = [
            (sign * weights, points)
            for sign, x in zip((1, -1), sides, strict=True)
            for weights, points in _differentiated(term, x[usable], derivative, along)
        ]
        wanted = [*term.labels, *(term.main_effects if means and not derivative else ())]
        contrasts = self._combined(term, wanted, parts)
        named = [*others, replace(factor, name="first"), replace(factor, name="second")]
        table = as_table(named, np.column_stack([repeated, *codes]), index if len(pairs) == 1 else None)
        return _joined(table, self._band(contrasts.times(self.coefficients), contrasts), usable)

    def _combined(
        self, term: TermFunction, wanted: Collection[str], parts: Sequence[tuple[Array, Array]]
    ) -> Contrasts:
        layout, rows = self.design.layout, [(weights, term.rows(x)) for weights, x in parts]
        coded = self._coded(term.source, term.predictor, wanted) if term.parametric else None
        return Contrasts(layout, term.predictor, set(wanted), rows, np.zeros(layout.size), coded)

    def _own(self, term: TermFunction, x: Array) -> Contrasts:
        return self._combined(term, term.labels, [(np.ones(len(x)), x)])

    def _coded(self, source: ParametricColumns, predictor: int, labels: Collection[str]) -> Coded:
        layout, from_public = self.design.layout, source.from_public()
        columns = layout.starts[layout.predictors.index(predictor)] + np.arange(source.width)
        chosen = np.array([term.label in labels for term in source.terms for _ in term.names])
        to_columns = triangular_inverse(from_public)[chosen]
        used, means = to_columns.any(axis=0), self._means[predictor][columns] @ from_public[:, chosen]
        return Coded(
            [term for term in source.terms if term.label in labels], means, columns[used], to_columns[:, used]
        )

    def _is_centred(self, term: TermFunction) -> bool:
        """Whether a term is made to average zero over the data, the intercept taking up the rest."""
        if term.parametric:
            return True
        if term.random or term.held or term.summed or isinstance(term.source, GroupedColumns):
            return False
        if term.source.by and term.source.by.skipped:
            return True
        # What remains is to tell a sum-to-zero constraint from one at a point, whose band must close there.
        copies = [own for own in self.design.terms if own.label in term.source.labels]
        spans, functions = [self.design.columns(own) for own in copies], as_array(copies[0].from_public)
        gram, means = self.gram().head, self._means[term.predictor]
        mean, square = sum(means[span] for span in spans), sum(gram[span, span] for span in spans)
        sizes = np.sqrt(np.sum(functions * (square @ functions), axis=0) / self.rows)
        return bool((np.abs(mean @ functions) <= _NEARLY_CENTRED * sizes).all())

    def _with_others(self, term: TermFunction, own: Contrasts) -> Contrasts:
        """Add the mean of all other terms (Marra and Wood 2012). Each level of `by` keeps its own mean."""
        others = self._means[term.predictor]
        if term.parametric:
            return replace(own, shift=others)
        left_out = self._mean_row(term.predictor, [*term.source.labels, *term.main_effects])
        return replace(own, wanted={*term.labels, *term.main_effects}, shift=others - left_out)

    @cached_property
    def _means(self) -> dict[int, Array]:
        """Each predictor's mean row of the model matrix; zero if it has no intercept to measure that by."""
        layout, means = self.design.layout, {}
        for at, source in enumerate(layout.sources):
            if isinstance(source, ParametricColumns):
                means[layout.predictors[at]] = row = np.zeros(layout.size)
                if source.terms and not source.terms[0].parts:  # the intercept's column is all ones
                    row[layout.starts[at]] = 1
                    sums = self.gram() @ row
                    row[:] = sums / sums[layout.starts[at]]
        return means

    def _mean_row(self, predictor: int, labels: Collection[str]) -> Array:
        """Return the part of the mean row that some terms account for."""
        layout, row = self.design.layout, np.zeros(self.design.layout.size)
        for at, source in enumerate(layout.sources):
            if not any(label in labels for label in source.labels):
                continue
            if isinstance(source, ParametricColumns):
                coded = self._coded(source, predictor, labels)
                row[coded.columns] = coded.means @ coded.to_columns
            else:
                span = slice(layout.starts[at], layout.starts[at] + source.width)
                row[span] = self._means[predictor][span]
        return row

    def _band(self, estimates: Array, contrasts: Contrasts) -> dict[str, Array]:
        errors, multiple = contrasts.errors(self.covariance), self.multiple
        if self.simultaneous:
            multiple = contrasts.simultaneous_multiple(self.covariance, errors, self.level, self.df)
        margin = multiple * errors
        return {"estimate": estimates, "se": errors, "lower": estimates - margin, "upper": estimates + margin}

    def _warn_of_extrapolation(self, term: TermFunction, x: Array) -> None:
        if not term.parametric:
            for note in prediction_notes(self.design, term.rows(x[term.defined(x)]), term.labels):
                warn(note)


def _joined(table: pd.DataFrame, band: dict[str, Array], usable: Array) -> pd.DataFrame:
    values = np.full((len(band), len(table)), np.nan)
    values[:, usable] = list(band.values())
    return table.assign(**dict(zip(band, values, strict=True)))


def _differentiated(term: TermFunction, x: Array, order: int, along: str | None) -> list[tuple[Array, Array]]:
    """Return the weights and points whose sum is a derivative. Differences serve any source of columns."""
    if not order:
        return [(np.ones(len(x)), x)]
    places = {term.covariates[at].name: at for at in term.numeric}
    if not places:
        raise FormulaError(f"{term.label} has no numeric covariate, so no derivative. Try difference().")
    if term.boundary:
        raise FormulaError(f"{term.label} is a soap film, which is solved on a grid and has no derivatives")
    if along is not None and along not in list(places):
        raise FormulaError(
            f"`along` names {along!r}, but the numeric covariates of {term.label} are "
            f"{listing(list(places))}.{suggest(along, places)}"
        )
    place = term.numeric[0] if along is None else places[along]
    if not np.ptp(ends := term.covariates[place].values):
        raise FormulaError(f"{term.covariates[place].name} does not vary, so {term.label} has no derivative")
    moved = np.arange(x.shape[1]) == place
    return [(weights, np.where(moved, at[:, None], x)) for weights, at in stencil(x[:, place], ends, order)]


def _pairs(factor: Covariate, first: Any, second: Any) -> Array:
    """Return the codes of the levels to compare. A side that is not named runs over all the others."""
    codes = range(len(factor.levels))
    if first is None and second is None:
        if len(codes) > _MOST_PAIRED_LEVELS:
            raise FormulaError(
                f"{factor.name} has {len(codes):,} levels, too many to compare in pairs. Name `first` or `second`."
            )
        return np.array([(later, earlier) for earlier, later in combinations(codes, 2)])
    left, right = (codes if level is None else [_code(factor, level)] for level in (first, second))
    if not (pairs := [(a, b) for a in left for b in right if a != b]):
        raise FormulaError(f"`first` and `second` are both {first!r}. Name two different levels.")
    return np.array(pairs)


def _code(factor: Covariate, level: Any) -> int:
    if (code := int(match_levels([level_label(level)], factor.levels)[0])) < 0:
        raise FormulaError(
            f"{factor.name} has no level {level!r}.{suggest(level, factor.levels)} "
            f"Its levels are {listing(factor.levels, 10)}."
        )
    return code
