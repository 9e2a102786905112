"""A term seen as a function of its covariates, whatever kind of source serves it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk, Data, Extremes, Question
from gamformula.design.columns import COEFFICIENT, PenalisedColumns
from gamformula.design.curve import Curve
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.errors import FormulaError
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.lags import axis_of
from gamformula.formula.originals import column_node
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Call, Name, Node
from gamformula.formula.values import Factor, Numeric, Value
from gamformula.inference.covariates import Covariate
from gamformula.linalg import Array


@dataclass(frozen=True)
class TermFunction:
    """One term, or the copies of a smooth for several levels of its `by` factor.

    Attributes
    ----------
    label : str
    source : Columns
    predictor : int
    recipe : Recipe
    labels : tuple of str
        The terms to add up. A parametric interaction takes in the lower-order terms that it contains.
    covariates : tuple of Covariate
        Any `by` factor is last.
    keys : tuple of str
        The variables that follow from the covariates.
    held : tuple of str
        The multipliers, which are held at one: a numeric `by`, or the variable of a random slope.
    groups : dict
        For a smooth with a curve for each level: that factor's other spellings in the model, with its own key.
    parametric : bool
        Whether it is one of its predictor's parametric terms.
    coefficients : tuple of str
        For a bar term, the names of a level's coefficients. If there are several, the first covariate picks one.
    curve, random, summed, reference
        As for `PenalisedColumns`.
    summed_over : dict
        The matrices that it is summed along, each with its row. They are no covariates of it.
    """

    label: str
    source: Any
    predictor: int
    recipe: Recipe
    labels: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    keys: tuple[str, ...]
    held: tuple[str, ...] = ()
    groups: Mapping[str, str] = field(default_factory=dict)
    parametric: bool = False
    curve: Curve | None = None
    random: bool = False
    summed: bool = False
    coefficients: tuple[str, ...] = ()
    reference: float | None = None
    summed_over: Mapping[str, Array] = field(default_factory=dict)

    def is_linked_only(self, ratios: bool) -> bool:
        """Tell whether its plot stays on the scale of the link, when `ratios` or else means are asked for."""
        return self.random or (self.summed and not ratios)

    @property
    def has_lags(self) -> bool:
        """Whether it is a surface over some lags."""
        return any(covariate.lags is not None for covariate in self.covariates)

    def cumulative(self) -> "TermFunction":
        """Return its sum over the lags, as a function of the other covariates."""
        common = {} if self.parametric else self.source.common_rows
        lags = [key for key in self.keys if key in common]
        if not lags:
            raise FormulaError(
                f"cumulative=True sums a term over its lags, and {self.label} has none. It needs dl(), or a matrix "
                "of lags that is the same in every row. If the model was saved by version 0.1.0, fit it again."
            )
        labels = [axis_of(self.recipe.uses[key].node).label for key in lags]
        return replace(
            self,
            covariates=tuple(own for own in self.covariates if own.node.label not in labels),
            keys=tuple(key for key in self.keys if key not in lags),
            summed_over=common,
        )

    @property
    def numeric(self) -> list[int]:
        """The places of the numeric covariates."""
        return [at for at, covariate in enumerate(self.covariates) if not covariate.levels]

    @property
    def factors(self) -> list[int]:
        return [at for at, covariate in enumerate(self.covariates) if covariate.levels]

    @property
    def boundary(self) -> tuple[Array, ...]:
        """The polygons that enclose its domain, if it or one of its margins has any."""
        return self.curve.boundary if self.curve else ()

    @property
    def _as_parametric(self) -> list[str]:
        """The keys that its numeric covariates have in parametric terms, such as x in ``x:g``."""
        keys = (Use(self.covariates[at].node, "term").key for at in self.numeric)
        return [key for key in keys if key in self.recipe.uses and key not in self.recipe.levels]

    def defined(self, x: Array) -> Array:
        """Mark the points that have no missing value and are in the domain."""
        usable: Array = ~np.isnan(x).any(axis=1)
        if self.curve and self.boundary and usable.any():
            places = [self.keys.index(key) for key in self.curve.keys]
            usable[usable] = ~self.curve.basis.outside(x[usable][:, places])
        return usable

    def rows(self, x: Array) -> Rows:
        """Return the model's variables at some points."""
        given = {own.node.label: own.column(values) for own, values in zip(self.covariates, x.T, strict=True)}
        evaluator = _Substituting(given, pd.RangeIndex(len(x)), self.recipe.env, self.recipe.states)
        variables = {key: evaluator.evaluate(self.recipe.uses[key].node) for key in self.keys}
        variables |= {key: Numeric(np.ones(len(x))) for key in self.held}
        variables |= {key: Numeric(np.tile(row, (len(x), 1))) for key, row in self.summed_over.items()}
        if self.coefficients:
            picked = x[:, 0] if len(self.coefficients) > 1 else np.zeros(len(x))
            variables[COEFFICIENT] = Factor(picked.astype(np.intp), self.coefficients)
        for spelling, key in self.groups.items():
            factor = variables[key]
            assert isinstance(factor, Factor)
            variables[spelling] = factor.recode(self.recipe.levels[spelling])
        for key in self._as_parametric if self.groups else ():
            variables[key] = given[self.recipe.uses[key].node.label]
        return Rows(variables, np.zeros(len(x)))

    def observed(self, rows: Rows) -> Array:
        """Return the points at which some rows lie. A matrix covariate gives a point for each entry."""
        found: dict[str, Array] = {}
        for key in self.keys:
            column, node = rows.variables[key], axis_of(self.recipe.uses[key].node)
            if isinstance(column, Factor):
                found[node.label] = column.codes
                continue
            found[node.label] = column.values
            if self.parametric:
                arguments = _curve_arguments(node, self.recipe)
                found |= {own.node.label: x for own, x in zip(arguments, column.covariates, strict=False)}
        columns = [found[own.node.label] for own in self.covariates]
        entries = np.broadcast_arrays(*(values.reshape(len(rows), -1) for values in columns))
        return np.array([values.ravel() for values in entries], dtype=float).T


class _Substituting(Evaluator):
    """Takes whole expressions as given: its columns go by label."""

    def evaluate(self, node: Node) -> Value:
        node = axis_of(node)
        return self.columns[node.label] if node.label in self.columns else super().evaluate(node)


def term_function(
    layout: Layout, recipe: Recipe, labels: Sequence[str], ranges: Mapping[str, Array]
) -> TermFunction:
    """Describe one term, or several copies of a smooth. `ranges` is the result of `parametric_ranges`."""
    at = next(at for at, source in enumerate(layout.sources) if labels[0] in source.labels)
    predictor = layout.predictors[at]
    if at in layout.parametric:
        return _parametric_function(layout.parametric[at], predictor, recipe, labels, ranges)
    return _penalised_function(layout.penalised[at], predictor, recipe, labels)


def _parametric_function(
    source: ParametricColumns,
    predictor: int,
    recipe: Recipe,
    labels: Sequence[str],
    ranges: Mapping[str, Array],
) -> TermFunction:
    keys = source.needs(labels)
    if not keys:
        raise FormulaError("the intercept has no covariates to vary. Its estimate is in `coef`.")
    within = [t.label for t in source.terms if t.parts and {part.key for part in t.parts} <= set(keys)]
    axes = {own.node.label: own for key in keys for own in _parametric_axes(key, recipe, ranges)}
    covariates = sorted(axes.values(), key=lambda own: bool(own.levels))
    return TermFunction(
        labels[0], source, predictor, recipe, tuple(within), tuple(covariates), tuple(keys), parametric=True
    )


def _penalised_function(
    source: PenalisedColumns, predictor: int, recipe: Recipe, labels: Sequence[str]
) -> TermFunction:
    by, curve, held = source.by, source.curve, source.multipliers
    keys = [key for key in source.keys if key not in held]
    extents = curve.extents() if curve else {}
    covariates = [_axis(key, recipe, extents) for key in keys]
    if not set(keys) <= set(source.common_rows):  # otherwise it is a signal regression, with no surface
        pairs = zip(covariates, keys, strict=True)
        covariates = [_with_lags(own, source.common_rows.get(key)) for own, key in pairs]
    coefficients = source.by_level.columns if source.by_level else ()
    if len(coefficients) > 1:
        name = COEFFICIENT + "_" * (covariates[0].name == COEFFICIENT)
        covariates.insert(0, Covariate.factor(column_node(name), coefficients))
    label = labels[0]
    if by and by.levels:
        codes = np.array([source.labels.index(own) + by.skipped for own in labels])
        covariates.append(replace(_axis(by.key, recipe, {}), values=codes))
        keys.append(by.key)
        if len(labels) > 1:
            label = by.label
    groups = {}
    if curve and (by or curve.groups) and not held:
        factors = [key for key in keys if key in recipe.levels]
        groups = {spelling: key for key in factors for spelling in _spellings(recipe, key)}
    return TermFunction(
        label,
        source,
        predictor,
        recipe,
        tuple(labels),
        tuple(covariates),
        tuple(keys),
        held,
        groups,
        curve=curve,
        random=source.random,
        summed=source.summed,
        coefficients=coefficients,
        reference=source.reference,
    )


def _with_lags(covariate: Covariate, row: Array | None) -> Covariate:
    return covariate if row is None or covariate.levels else replace(covariate, lags=np.unique(row))


def _axis(key: str, recipe: Recipe, ranges: Mapping[str, Array]) -> Covariate:
    node = axis_of(recipe.uses[key].node)
    if key in recipe.levels:
        return Covariate.factor(node, recipe.levels[key])
    return Covariate.numeric(node, ranges[key], recipe)


def _parametric_axes(key: str, recipe: Recipe, ranges: Mapping[str, Array]) -> list[Covariate]:
    node = recipe.uses[key].node
    if key in recipe.levels:
        return [Covariate.factor(node, recipe.levels[key])]
    if arguments := _curve_arguments(node, recipe):
        return arguments
    if key not in ranges:
        raise node.error(
            f'{node.label} has several columns and no one axis to show them on. Use predict(type="terms").'
        )
    return [Covariate.numeric(node, ranges[key], recipe)]


def _curve_arguments(node: Node, recipe: Recipe) -> list[Covariate]:
    """Return what `poly`, `bs` or `ns` was applied to, with the ranges that it learned."""
    if not (isinstance(node, Call) and node.function.name in ("poly", "polym", "bs", "ns")):
        return []
    state = recipe.states.get(node.label, {})
    ranges = [learned["range"] for learned in state.get("variables", [state]) if "range" in learned]
    arguments = [argument for argument in node.arguments if _columns_in(argument, recipe)]
    if len(arguments) < len(ranges):
        return []
    return [Covariate.numeric(*pair, recipe) for pair in zip(arguments, ranges, strict=False)]


def _columns_in(node: Node, recipe: Recipe) -> set[str]:
    return {part.name for part in node.walk() if isinstance(part, Name) and part.name in recipe.units}


def _spellings(recipe: Recipe, factor: str) -> list[str]:
    """Find the variables that are the same factor, however it is written."""

    def identity(key: str) -> tuple[set[str], set[str]]:
        return _columns_in(recipe.uses[key].node, recipe), set(recipe.levels[key])

    return [key for key in recipe.levels if key in recipe.uses and identity(key) == identity(factor)]


def parametric_ranges(layout: Layout, data: Data) -> dict[str, Array]:
    """Return the smallest and largest value of each parametric variable that is one numeric column."""
    return {
        key: np.array([ends.lows, ends.highs])
        for question in range_questions(layout)
        for key, ends in data.sum(question).items()
    }


def range_questions(layout: Layout) -> list[Question[dict[str, Extremes]]]:
    """Return what `parametric_ranges` asks of the rows, if anything."""
    parts = [part for term in layout.coded_terms for part in term.parts]
    keys = sorted({part.key for part in parts if part.contrast == "numeric" and part.size == 1})
    return [Question(("ranges", *keys), partial(_chunk_ranges, keys))] if keys else []


def _chunk_ranges(keys: Sequence[str], chunk: Chunk) -> dict[str, Extremes]:
    return {key: Extremes(chunk.rows.numbers(key).min(), chunk.rows.numbers(key).max()) for key in keys}
