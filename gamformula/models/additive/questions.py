"""`means`, `compare` and `slopes`, as tables."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose, collecting, warn
from gamformula.families import CoxPH
from gamformula.families.links import Link, ProbabilityLink
from gamformula.formula.levels import level_label
from gamformula.inference.means import estimates
from gamformula.inference.means.estimates import MEASURES, Estimates, Quantities, Uncertainty
from gamformula.inference.means.quantities import Hazards, Predictors
from gamformula.memory import check_memory
from gamformula.models.additive import scenarios
from gamformula.models.additive.averaging import Averages, Options, Question
from gamformula.models.additive.cox_formula import strata_columns
from gamformula.models.additive.state import FitState

_RESULTS = ("estimate", "se", "df", "lower", "upper", "statistic", "p_value")
_SIGNS = {"difference": "-", "ratio": "/", "odds_ratio": "/"}


@contextmanager
def _each_warning_once() -> Iterator[None]:
    with collecting() as notes, np.errstate(all="ignore"):
        yield
    for note in dict.fromkeys(notes):
        warn(note)


@_each_warning_once()
def means(state: FitState, variables: Any, options: Options, spaced: bool = False) -> pd.DataFrame:
    """Tabulate the average prediction under each combination of values. `spaced` is as for `Question`."""
    question = Question(state, scenarios.read_variables(variables), options, spaced=spaced)
    cases = scenarios.crossed(question.values)
    averages, uncertainty = question.averages(cases), _uncertainty(state, options)

    def results(own: Estimates, link: Link) -> Quantities:
        return estimates.mean_intervals(uncertainty.errors(own), link, options.level)

    return _table(state, question, averages, _columns(list(question.values), cases), results)


@_each_warning_once()
def compare(
    state: FitState,
    variables: Any,
    against: Any,
    measure: str | None,
    adjust: str | None,
    options: Options,
    spaced: bool = False,
) -> pd.DataFrame:
    """Tabulate contrasts between those averages."""
    adjust = None if adjust is None else choose("adjust", adjust, ("simultaneous", "holm"))
    question = Question(state, scenarios.read_variables(variables), options, spaced=spaced, compared=True)
    measure = _measure(measure, state, question)
    if _is_of_hazards(state, options):
        _check_strata(state, question)
    cases, later, earlier = _pairs(question.values, against, state.model.design.layout.size)
    averages, uncertainty = question.averages(cases), _uncertainty(state, options)

    def results(own: Estimates, link: Link) -> Quantities:
        errors = uncertainty.errors(estimates.contrasts(own, later, earlier, measure))
        return estimates.on_own_scale(estimates.tests(errors, options.level, adjust), measure, link)

    names = list(question.values)
    spelled = [", ".join(map(_spelled, case)) for case in cases]
    labels = {
        "contrast": [
            f"{spelled[i]} {_SIGNS[measure]} {spelled[j]}" for i, j in zip(later, earlier, strict=True)
        ]
    }
    references = ["against"] if len(names) == 1 else [f"against_{name}" for name in names]
    labels |= _columns(references, [cases[j] for j in earlier])
    table = _table(state, question, averages, _columns(names, [cases[i] for i in later]), results, labels)
    is_bounded = measure == "difference" and all(
        isinstance(link, ProbabilityLink) for link in question.prediction.quantity.links
    )
    table.attrs |= {"measure": measure, "adjust": adjust, "limits": (-1.0, 1.0) if is_bounded else None}
    return table


@_each_warning_once()
def slopes(state: FitState, variable: Any, at: Any, options: Options) -> pd.DataFrame:
    """Tabulate the average derivative in a column."""
    if not isinstance(variable, str):
        raise FormulaError(f"`variable` must be the name of one column, not {variable!r}")
    if not (at is None or isinstance(at, Mapping)):
        at = {variable: at}
    scale = choose("scale", options.scale, ("response", "link"))
    if _is_of_hazards(state, options) and scale == "response":  # a hazard's level is arbitrary
        options = replace(options, scale="link")
    question = Question(state, scenarios.read_variables(at, "at"), options, along=variable)
    cases = scenarios.crossed(question.values)
    averages, uncertainty = question.averages(cases), _uncertainty(state, options)

    def results(own: Estimates, link: Link) -> Quantities:
        return estimates.tests(uncertainty.errors(own), options.level, None)

    return _table(state, question, averages, _columns(list(question.values), cases), results)


def _uncertainty(state: FitState, options: Options) -> Uncertainty:
    model, covariance = state.model, state.covariance(options.unconditional)
    design, aliases = model.design, model.design.aliases
    moves = state.derived.parameter_moves
    if options.unconditional and moves and state.derived.corrected_covariance is not None:
        # The gradients allow for these moves, which that covariance has too.
        covariance = covariance.plus_product(moves.coefficients, -moves.coefficients)
    if isinstance(model.family, CoxPH) and design.parametric[0].aliased.any():
        aliases = np.pad(aliases, ((0, design.layout.size - len(aliases)), (0, 0)))
        aliases = np.hstack([aliases, estimates.absorbed_aliases(design, state.derived.gram)])
    return Uncertainty(design, aliases, covariance, model.statistics.test_df, state.derived.satterthwaite)


def _is_of_hazards(state: FitState, options: Options) -> bool:
    return isinstance(state.model.family, CoxPH) and options.times is None


def _check_strata(state: FitState, question: Question) -> None:
    for name in sorted(strata_columns(state.model.recipe)):
        if len(question.values.get(name, ())) > 1:
            raise FormulaError(
                f"each stratum has its own baseline hazard, so there is no hazard ratio between values of {name!r}. "
                f"Pass times= to compare survival, or by={name!r} to compare something else within each."
            )


def _measure(measure: str | None, state: FitState, question: Question) -> str:
    quantity = question.prediction.quantity
    if measure is None:
        return "ratio" if isinstance(quantity, Hazards) else "difference"
    measure = choose("measure", measure, MEASURES)
    if measure == "difference" and isinstance(quantity, Hazards):
        raise FormulaError(
            "a Cox model's hazards are known only up to a factor, so they have ratios but no differences. For "
            "differences in survival, pass times=."
        )
    if measure != "difference" and isinstance(quantity, Predictors):
        raise FormulaError(f'measure="{measure}" is of means on the response scale. Leave out scale="link".')
    if measure == "odds_ratio" and not any(isinstance(link, ProbabilityLink) for link in quantity.links):
        raise FormulaError(
            f'measure="odds_ratio" needs probabilities, which this {state.model.family.name} model does not '
            'predict. Use measure="ratio" or "difference".'
        )
    return measure


def _pairs(values: Mapping[str, list], against: Any, size: int) -> tuple[list[tuple], Any, Any]:
    """Return the scenarios, and the places among them of each comparison's two."""
    cases = scenarios.crossed(values)
    if against is None or not values:
        count = len(cases) * (len(cases) - 1) // 2
        check_memory(
            6.0 * count * size, f"{count:,} comparisons", "Compare each value with one, by against=."
        )
        earlier, later = np.triu_indices(len(cases), 1)
    else:
        reference = scenarios.reference_values(against, values)
        cases = [*(case for case in cases if case != reference), reference]
        later = np.arange(len(cases) - 1)
        earlier = np.full(len(later), len(later))
    if not len(later):
        raise FormulaError("compare() needs two values of a variable or more, as in compare({'x': [1, 2]})")
    return cases, later, earlier


def _spelled(value: Any) -> str:
    label = level_label(value)
    return f"({label})" if " - " in label or " / " in label else label


def _columns(names: Sequence[str], rows: Sequence[tuple]) -> dict[str, list]:
    return {name: [row[at] for row in rows] for at, name in enumerate(names)}


def _table(
    state: FitState,
    question: Question,
    averages: Averages,
    variables: dict[str, list],
    results: Callable[[Estimates, Link], Quantities],
    labels: dict[str, list] | None = None,
) -> pd.DataFrame:
    """Stack the results of each `by` group and output, under the values of the `variables` and any other labels."""
    quantity = question.prediction.quantity
    cells = list(itertools.product(range(len(averages.groups)), range(len(quantity.names))))
    blocks = [
        results(Estimates(averages.values[:, g, o], averages.gradients[:, g, o]), quantity.links[o])
        for g, o in cells
    ]
    each = len(blocks[0]["estimate"])
    in_rows = [cell for cell in cells for _ in range(each)]

    ours = {name: own * len(cells) for name, own in (labels or {}).items()}
    if len(quantity.names) > 1 or quantity.heading != "output":
        ours[quantity.heading] = [quantity.names[o] for _, o in in_rows]
    if question.random_effects:
        ours["groups"] = [question.random_effects] * len(in_rows)

    # A column of the user's gives way to one of ours, and a `by` column to a variable.
    theirs = {}
    factors = scenarios.factor_columns(state.model.recipe)
    by = _columns(question.by, [averages.groups[g] for g, _ in in_rows])
    by_names = [_free(f"by_{name}" if name in variables else name, ours) for name in by]
    for heading, (name, values) in zip(by_names, by.items(), strict=True):
        theirs[heading] = _as_column(values, name in factors)
    for name, values in variables.items():
        theirs[_free(name, ours)] = _as_column(values * len(cells), name in factors)

    numbers = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    if np.isinf(numbers["df"]).all():
        del numbers["df"]
    table = pd.DataFrame(theirs | ours | numbers)
    families = [*by_names, *([quantity.heading] if quantity.heading in ours else [])]
    table.attrs = {"df": state.model.statistics.test_df, "by": by_names, "adjusted_within": families}
    return table


def _free(name: str, taken: Mapping[str, Any]) -> str:
    return name + "_" if name in taken or name in _RESULTS else name


def _as_column(values: list, is_factor: bool) -> Any:
    """Return a factor's values as categories in their own order, and others as they are."""
    if not (is_factor or isinstance(values[0], str)):
        return values
    return pd.Categorical(values, [value for value in dict.fromkeys(values) if value is not None])
