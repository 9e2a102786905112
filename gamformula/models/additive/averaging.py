"""Set a question to a fit up, and run it over the rows: all that `means`, `compare` and `slopes` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gamformula.design.terms import Term
from gamformula.errors import DataError, FormulaError, choose, listing, suggest, warn
from gamformula.families import CoxPH
from gamformula.formula.originals import GIVEN_OFFSET, column_node, offset_column
from gamformula.formula.reading import names_in
from gamformula.formula.syntax import Name, Node
from gamformula.inference.means.averages import Averager, Prediction
from gamformula.inference.means.grid import carried_over, reference_grid
from gamformula.inference.means.nudges import Nudge
from gamformula.inference.means.parameter_moves import moved_predictions
from gamformula.inference.means.quantities import (
    Hazards,
    Outputs,
    Predictors,
    PredictorsAndVariances,
    Quantity,
    Survival,
)
from gamformula.inference.means.survey import Combinations, Profile, survey
from gamformula.inference.new_groups import grouping_keys
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive import scenarios
from gamformula.models.additive.cox_formula import strata_key
from gamformula.models.additive.model import Model
from gamformula.models.additive.population import (
    Population,
    TableRows,
    fitted_rows,
    given_rows,
    read_values,
    refuse_without_data,
)
from gamformula.models.additive.state import FitState
from gamformula.models.additive.survival import read_times, warn_beyond_follow_up
from gamformula.models.additive.term_names import included_terms
from gamformula.models.output import check_level
from gamformula.parallel import SHARD_ROWS

_COPIES = 8  # of the gradients, held at once


@dataclass(frozen=True)
class Options:
    """The arguments that the three methods share, as the user gave them. `Fit.means` says what they mean."""

    by: Any = None
    over: str = "rows"
    data: Any = None
    scale: str = "response"
    exclude: Any = None
    groups: str = "typical"
    times: Any = None
    level: float = 0.95
    unconditional: bool = False
    offset: Any = None
    weights: Any = None


@dataclass(frozen=True)
class Averages:
    """Averaged predictions, by scenario, `by` group and output.

    Attributes
    ----------
    values : ndarray, shape (S, G, O)
    gradients : ndarray, shape (S, G, O, columns)
    groups : list of tuple
        The values of the `by` columns.
    """

    values: Array
    gradients: Array
    groups: list[tuple]


class Question:
    """Averages of a prediction, with some `variables` set to given values.

    Parameters
    ----------
    state : FitState
    variables : dict
        The values of each, or None for its levels.
    options : Options
    along : str, optional
        The column in which to differentiate.
    spaced : bool
        Whether a measurement that was given no values runs over its range, as in a plot.
    compared : bool
        Whether the averages are only to be compared, so that a Cox model's hazards can be in any unit.

    Attributes
    ----------
    values : dict
        Each variable's values.
    by : list of str
    prediction : Prediction
    random_effects : str or None
        How they are treated, if the model has any: as "fitted", or as "typical" or "averaged" groups.
    """

    def __init__(
        self,
        state: FitState,
        variables: Mapping[str, list | None],
        options: Options,
        along: str | None = None,
        spaced: bool = False,
        compared: bool = False,
    ) -> None:
        check_level(options.level)
        self._model, self._along, self._moves = state.model, along, state.derived.parameter_moves
        self._on_grid = choose("over", options.over, ("rows", "grid")) == "grid"
        self.by = scenarios.read_names(options.by, "by")
        self.prediction, self.random_effects = self._prediction(options, [*variables, *self.by], compared)
        asked = [*variables, *([along] if along else [])]
        if self._on_grid:
            _check_grid(self.by, variables, options)
            variables = {**variables, **dict.fromkeys(self.by)}
        scenarios.check_columns([*asked, *variables], self.prediction.columns, self._model.recipe)
        self._check_by_row(asked, options)
        self._warn_of_random_slopes(asked)

        # Whatever has no values yet is looked up in the rows.
        recipe = self._model.recipe
        values = {name: own or scenarios.fitted_levels(recipe, name) for name, own in variables.items()}
        given = {name: own for name, own in values.items() if own}
        self._population = self._rows(state, options, given)
        unknown = [name for name in values if name not in given]
        groups, self._profiles = self._survey(unknown, given)
        found = given | scenarios.default_values({name: self._profiles[name] for name in unknown}, spaced)
        self.values = {name: found[name] for name in values}
        self._nudge = self._nudge_for(along) if along else None
        self._set = list(self.values)
        self._groups = groups.in_order
        if self._on_grid:
            self._groups = scenarios.crossed({name: self.values.pop(name) for name in self.by})

    def averages(self, cases: list[tuple]) -> Averages:
        """Average under each of some scenarios, which have a value for each variable."""
        values, gradients = self._evaluate(self.prediction, cases)
        if np.isnan(values).any():
            warn(
                "some results are NaN, because the model gives no prediction for a row in them: it lies outside a "
                f"boundary, or its mean is one that the {self._model.family.name} family does not allow."
            )
        gradients = self.prediction.quantity.completed(gradients)
        for moved, step in moved_predictions(self.prediction, self._model.family, self._moves):
            slopes = (self._evaluate(moved, cases)[0] - values) / step
            gradients = np.append(gradients, slopes[..., None], axis=-1)
        return Averages(values, gradients, self._groups)

    def _evaluate(self, prediction: Prediction, cases: list[tuple]) -> tuple[Array, Array]:
        if not self._on_grid:
            return self._average(prediction, self._population, cases, self._nudge)
        values, gradients = self._over_grid(
            prediction, [(*case, *group) for case in cases for group in self._groups]
        )
        shape = (len(cases), len(self._groups), values.shape[-1])
        return values.reshape(shape), gradients.reshape(*shape, -1)

    def _prediction(
        self, options: Options, named: list[str], compared: bool
    ) -> tuple[Prediction, str | None]:
        model = self._model
        design, recipe = model.design, model.recipe
        coefficients = design.to_columns @ model.posterior.coefficients
        terms = frozenset(included_terms(design, options.exclude))
        offsets, quantity = _offsets(model, options), _quantity(model, options, compared)
        prediction = Prediction(design, recipe, coefficients, terms, offsets, quantity, None)
        if self._on_grid:  # as in emmeans, the groups of a bar term are no part of the grid
            unnamed = [t for t in design.by_level if not self._grouping(prediction, t) <= set(named)]
            terms -= {term.label for term in unnamed}

        groups = choose("groups", options.groups, ("typical", "averaged"))
        random = [term.label for term in design.smooths if grouping_keys(design, recipe, term)]
        if terms.issuperset(random):
            if groups == "averaged":
                advice = f"Pass exclude={random!r} too." if random else "This model has none."
                raise FormulaError(
                    f'groups="averaged" averages over the random effects that are excluded. {advice}'
                )
            return prediction, "fitted" if random else None
        posterior = model.posterior if groups == "averaged" else None
        return replace(prediction, terms=terms, over_groups=posterior), groups

    def _grouping(self, prediction: Prediction, term: Term) -> set[str]:
        """Return the columns whose levels a term treats as random."""
        return prediction.columns_of(grouping_keys(prediction.design, prediction.recipe, term))

    def _warn_of_random_slopes(self, asked: list[str]) -> None:
        """Warn where a test is about these groups only, and is likely to be read as about all groups."""
        prediction = self.prediction
        for term in prediction.design.smooths:
            grouping = self._grouping(prediction, term)
            if not grouping or term.label not in prediction.terms or grouping & {*asked, *self.by}:
                continue
            if slopes := sorted(
                prediction.columns_of(prediction.design.layout.needs({term.label})) & set(asked)
            ):
                warn(
                    f"the effect of {listing(slopes)} varies between groups, and these errors are for the groups "
                    f"in the data only. For the population that they come from, pass exclude={term.label!r}."
                )

    def _check_by_row(self, asked: list[str], options: Options) -> None:
        """Refuse to evaluate again a function of the user's whose result for a row depends on the other rows."""
        prediction = self.prediction
        nodes = prediction.nodes
        if options.data is None and not self._on_grid:
            nodes = [
                *(prediction.recipe.uses[key].node for key in prediction.using(asked)),
                *prediction.offsets,
            ]
        for node in (part for root in nodes for part in root.walk()):
            if prediction.recipe.states.get(node.label, {}).get("by_row") is False:
                raise node.data_error(
                    f"{node.label} depends on the other rows, so it cannot be evaluated for other values. "
                    "Compute it as a column, and fit again."
                )

    def _rows(self, state: FitState, options: Options, given: Mapping[str, list]) -> Population:
        by_trials = not self._on_grid
        if options.data is not None:
            wanted = {*self.prediction.columns} - {*given, GIVEN_OFFSET}
            by = [] if self._on_grid else self.by
            nodes = [*self.prediction.nodes, *map(column_node, by)]
            return given_rows(
                self._model, options.data, nodes, {*wanted, *by}, options.offset, options.weights, by_trials
            )
        refuse_without_data(offset=options.offset, weights=options.weights)
        population = fitted_rows(state, by_trials)
        recipe = self._model.recipe
        nodes = [*(use.node for use in recipe.uses.values()), *self.prediction.offsets]
        kept = [name.name for name in names_in(nodes) if name.name in {*recipe.units, recipe.offset_argument}]
        if absent := [name for name in self.by if name not in kept]:
            raise FormulaError(
                f"`by` names {absent[0]!r}, but a fit keeps only the columns of its predictors."
                f"{suggest(absent[0], kept)} To split by another, pass the table as data=."
            )
        return population

    def _survey(self, names: list[str], given: Mapping[str, list]) -> tuple[Combinations, dict[str, Profile]]:
        """Take a pass for the `by` groups, and for the values of the columns that need them."""
        if self._on_grid:
            names = [name for name in self.prediction.columns if name not in given]
        elif self._along and self._along not in given:
            names = [*names, self._along]
        by = [] if self._on_grid else self.by
        if not (by or names):
            return Combinations({(): ()}), {}
        factors = scenarios.factor_columns(self._model.recipe) - {self._along}
        return self._sum(self._population, partial(survey, by, names, factors), SHARD_ROWS)

    @staticmethod
    def _sum(population: Population, function: Any, most: int) -> Any:
        result = population.sum(function, most)
        if result is None:
            raise DataError("`data` has no row to average over: none is complete, with a positive weight")
        return result

    def _nudge_for(self, name: str) -> Nudge:
        """Check that a column has a derivative, and find the scale on which it varies."""
        prediction = self.prediction
        recipe = prediction.recipe
        if name in self.values:
            values = self.values[name]
            column = read_values(recipe, {name: values}, len(values)).columns[name]
            amounts = Profile.of(column, np.ones(len(values)), is_factor=False).amounts
        else:
            amounts = self._profiles[name].amounts
        keys = prediction.using([name])
        steps = [recipe.uses[key].node.label for key in keys if key in recipe.levels]
        in_offset = any(own.name == name for own in names_in(prediction.offsets))
        if amounts is None or np.ndim(amounts.total) or (len(steps) == len(keys) and not in_offset):
            raise FormulaError(
                f"the model does not use {name!r} as one number, so there is no slope in it. For the differences "
                "between its values, use compare()."
            )
        if steps:
            warn(f"the slope in {name!r} leaves out the jumps of {listing(steps)}. compare() includes them.")
        spread = _fitted_spread(prediction, name) or amounts.high - amounts.low
        return Nudge(name, spread or abs(amounts.high) / 100 or 1.0)

    def _average(
        self, prediction: Prediction, population: Population, cases: list[tuple], nudge: Nudge | None
    ) -> tuple[Array, Array]:
        by, groups = ((), [()]) if self._on_grid else (tuple(self.by), self._groups)
        values = {name: [case[at] for case in cases] for at, name in enumerate(self._set)}
        if nudge:
            prediction = _without_level(prediction)
        numbers = {group: at for at, group in enumerate(groups)}
        averager = Averager(
            prediction, read_values(prediction.recipe, values, len(cases)), by, numbers, nudge
        )
        count, size = np.prod(averager.shape[:3], dtype=float), averager.shape[3]
        check_memory(_COPIES * count * size, f"{count:,.0f} means", "Ask for fewer values or `by` groups.")
        sums = self._sum(population, averager, prediction.design.layout.shard_rows)
        for notes in sums.notes.values():
            for note in notes:
                warn(note)
        return sums.values / sums.weights[:, None], sums.gradients / sums.weights[:, None, None]

    def _over_grid(self, prediction: Prediction, cases: list[tuple]) -> tuple[Array, Array]:
        """Average the linear predictors over the grid, and only then go to the quantity's scale."""
        grid = self._grid()
        with_variances = prediction.over_groups is not None
        predictors = PredictorsAndVariances if with_variances else Predictors
        linear = replace(prediction, quantity=predictors(self._model.family))
        values, gradients = self._average(linear, grid, cases, None)
        if self._nudge is None:
            return carried_over(prediction.quantity, values, gradients, with_variances)

        # The derivative is a central difference along the tangent of the averaged predictors.
        slopes, slope_gradients = self._average(linear, grid, cases, self._nudge)
        if _is_shift_free(prediction):
            values = self._average(_without_level(linear), grid, cases, None)[0]
        step = self._nudge.step
        above, below = (
            carried_over(
                prediction.quantity, values + h * slopes, gradients + h * slope_gradients, with_variances
            )
            for h in (step, -step)
        )
        return (above[0] - below[0]) / (2 * step), (above[1] - below[1]) / (2 * step)

    def _grid(self) -> TableRows:
        prediction = self.prediction
        recipe, layout = prediction.recipe, prediction.design.layout
        values = {}
        for name in [name for name in prediction.columns if name not in self._set]:
            profile = self._profiles[name]
            levels = None if name == self._along else scenarios.fitted_levels(recipe, name) or profile.values
            values[name] = levels or [profile.amounts and profile.amounts.mean]
        labels = layout.labels if prediction.over_groups else prediction.terms
        terms = [prediction.columns_of(layout.needs({label})) for label in sorted(labels)]
        terms += [prediction.columns_of([key]) for _, key in layout.offsets]
        terms += [{name.name for name in names_in([node])} for node in prediction.offsets]
        rows, weights = reference_grid(values, terms)
        return TableRows(read_values(recipe, rows, len(weights)), weights)


def _quantity(model: Model, options: Options, compared: bool) -> Quantity:
    family = model.family
    on_link_scale = choose("scale", options.scale, ("response", "link")) == "link"
    if options.times is None:
        if compared and isinstance(family, CoxPH) and not on_link_scale:
            return Hazards(family, -float(np.median(family.baseline.log_hazard)))
        return Predictors(family) if on_link_scale else Outputs(family)
    if not isinstance(family, CoxPH):
        raise FormulaError(f'`times` are for survival under family="cox.ph"; this model is {family.name}')
    if on_link_scale:
        raise FormulaError('survival at given `times` is on the response scale. Leave out scale="link".')
    times, key = read_times(options.times), strata_key(model.recipe)
    warn_beyond_follow_up(family.baseline.ends, times.max())
    return Survival(family.baseline, times, (key,) if key else ())


def _offsets(model: Model, options: Options) -> tuple[Node, ...]:
    """Return the offset terms, and the column that stands for any `offset` argument."""
    recipe = model.recipe
    if options.offset is not None:
        return (*recipe.offsets, column_node(GIVEN_OFFSET))
    if recipe.offset_argument is True and options.data is not None:
        raise DataError(
            "the model was fitted with an array as `offset`, so the rows of `data` need one too. "
            "Pass offset= (0 for none)."
        )
    if recipe.offset_argument:
        return (*recipe.offsets, column_node(offset_column(recipe.offset_argument)))
    return recipe.offsets


def _check_grid(by: Sequence[str], variables: Mapping[str, Any], options: Options) -> None:
    if options.times is not None:
        raise FormulaError(
            'standardised survival is an average over rows, so `times` does not go with over="grid". '
            "For the survival of particular profiles, pass them as data=."
        )
    if shared := [name for name in by if name in variables]:
        raise FormulaError(f'with over="grid", {shared[0]!r} cannot be both a variable and in `by`')


def _fitted_spread(prediction: Prediction, name: str) -> float:
    """Return a column's range in the fit if some smooth has recorded it, or else zero."""
    for source in prediction.design.layout.penalised.values():
        curve = source.curve
        for key, limits in zip(curve.keys, curve.ranges.T, strict=True) if curve else ():
            node = prediction.recipe.uses[key].node
            if isinstance(node, Name) and node.name == name:
                return float(np.ptp(limits))
    return 0.0


def _is_shift_free(prediction: Prediction) -> bool:
    """Tell whether adding a constant to the first linear predictor leaves the quantity's derivatives alone."""
    quantity = prediction.quantity
    if isinstance(quantity, Outputs):
        family = quantity.family
        is_identity = family.outputs_are_linked and next(iter(family.outputs.values())).name == "identity"
        return is_identity and family.mean_range[0] < 0
    return isinstance(quantity, Predictors)


def _without_level(prediction: Prediction) -> Prediction:
    """Drop an intercept that no derivative depends on, lest a response near 1e9 swamp a small difference."""
    if not (_is_shift_free(prediction) and prediction.design.layout.parametric[0].has_intercept):
        return prediction
    coefficients = prediction.coefficients.copy()
    coefficients[prediction.design.layout.starts[0]] = 0
    return replace(prediction, coefficients=coefficients)
