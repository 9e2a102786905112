"""Set a model up for gam's `correlation`: evaluate its times and groups, and arrange the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData
from gamformula.fit.correlations import (
    AR1,
    ARMA,
    METRICS,
    CompoundSymmetry,
    ContinuousAR1,
    Correlation,
    Exponential,
    Groups,
    SquaredExponential,
)
from gamformula.formula import arguments
from gamformula.formula.correlation import CorrelationSpec
from gamformula.formula.evaluate import Evaluator
from gamformula.formula.frame import check_env, own_copy
from gamformula.formula.reading import evaluate_column, evaluator_on, mentioned, read_columns
from gamformula.formula.spacing import Steps, gaps_between, whole_steps
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.values import Numeric, as_factor, as_numeric
from gamformula.linalg import Array
from gamformula.models.additive.dependence import with_groups
from gamformula.models.additive.error_groups import check_groups, with_default_groups
from gamformula.models.additive.stages import ErrorForm, FitOptions, Prepared

_FARTHEST_NEIGHBOURS = 4  # steps; beyond that, the times are no regular series with gaps
_NUGGET = 0.1  # nlme's, where `value` gives only the range


def with_correlation(
    prepared: Prepared, options: FitOptions, table: Table, spec: CorrelationSpec, env: Any
) -> tuple[Prepared, FitOptions]:
    """Set a model up for correlated errors."""
    env = check_env(env)
    spec = with_default_groups(spec, prepared)
    columns, _ = read_columns(table, spec.nodes, table, env)
    codes = _group_codes(evaluator_on(table, columns, prepared.used, env, {}), spec.groups)
    evaluator = evaluator_on(table, columns, prepared.used, env, dict(prepared.recipe.states))
    check_groups(spec, codes, prepared)
    rows = _Arranged(spec, evaluator, codes)
    value = spec.value
    if spec.nugget and value is not None and len(value) == 1:
        value = np.append(value, _NUGGET)
    structure = _STRUCTURES[spec.kind](spec, rows)
    with spec.call.blamed():
        structure = structure.given(value, spec.fixed)
    advice = "Group the errors by it too, after the bar in `form`."
    prepared = with_groups(prepared, structure.groups, "a group of correlated errors", advice)
    # New rows' times are evaluated with the recipe's constants, and with what its functions learned.
    recipe = replace(
        prepared.recipe,
        env=own_copy(mentioned(env, spec.nodes, columns)) | prepared.recipe.env,
        states={label: state for label, state in evaluator.states.items() if state},
    )
    return replace(prepared, recipe=recipe), replace(options, errors=structure, error_form=rows.form)


def _group_codes(evaluator: Evaluator, factors: tuple[Node, ...]) -> Array:
    """Give each combination of some factors a code."""
    codes = np.zeros(len(evaluator.index), dtype=np.int64)
    for node in factors:
        column = evaluate_column(evaluator, node)
        with node.blamed(evaluator.index):
            factor = as_factor(column)
        codes = pd.factorize(codes * len(factor.levels) + factor.codes, sort=True)[0]
    return codes


class _Arranged:
    """The rows' groups, with their covariates and labels in the arranged order."""

    def __init__(self, spec: CorrelationSpec, evaluator: Evaluator, codes: Array) -> None:
        self.spec = spec
        # Compound symmetry ignores any covariate, as in nlme.
        nodes = () if spec.kind == "corCompSymm" else spec.covariates
        covariates = [_covariate(evaluator, node) for node in nodes]
        self.form = ErrorForm(nodes, tuple(bool(column.unit) for column in covariates), spec.groups)
        self.groups = Groups.of(codes, [column.values for column in covariates])
        self.index = evaluator.index[self.groups.order]
        self.covariates = [column.take(self.groups.order) for column in covariates]
        if not covariates:
            self.covariates = [Numeric(np.arange(float(len(codes))))]
        self.points = np.column_stack([column.values for column in self.covariates])
        if self.groups.firsts.all():
            raise spec.call.data_error("every group has a single row, so no errors can be correlated")

    @property
    def repeats(self) -> Array:
        """Whether each row has the time or place of the one before, in its group."""
        return np.append(False, (self.points[1:] == self.points[:-1]).all(axis=1)) & ~self.groups.firsts

    def refuse(self, repeats: Array, what: str, advice: str) -> None:
        """Name the first two rows that are marked as having the same time or place."""
        if not repeats.any():
            return
        at = int(repeats.argmax())
        first, second = self.index[at - 1 : at + 1].tolist()
        labels = ", ".join(node.label for node in self.spec.covariates)
        groups = "/".join(node.label for node in self.spec.groups)
        within = f" within one level of {groups}" if groups else ""
        raise self.spec.covariates[0].data_error(
            f"rows {first!r} and {second!r} have the same {what} ({labels}){within}, which would make their errors "
            f"equal. Name what tells such rows apart after the bar in `form`, average them, or {advice}."
        )

    def refuse_repeated_times(self, repeats: Array) -> None:
        self.refuse(repeats, "time", "use corExp with nugget = TRUE")

    def steps(self) -> Steps:
        """Return the gaps in whole steps, and note the step in the `form`."""
        self.refuse_repeated_times(self.repeats)
        time = self.spec.covariates[0] if self.spec.covariates else self.spec.call
        with time.blamed(self.index):
            try:
                steps = whole_steps(self.covariates[0], self.groups.firsts)
            except UnsuitableData as problem:
                advice = f"{self.spec.kind} needs whole steps. Count the time in those, or use corCAR1."
                raise UnsuitableData(f"{problem}. {advice}", problem.row) from None
        self.refuse_repeated_times((steps.gaps == 0) & ~self.groups.firsts)  # they differed only by rounding
        self.form = replace(self.form, step=steps.step)
        return steps


def _covariate(evaluator: Evaluator, node: Node) -> Numeric:
    column = evaluate_column(evaluator, node)
    with node.blamed(evaluator.index):
        numbers = as_numeric(column)
        return replace(numbers, values=arguments.vector(numbers))


def _ar1(spec: CorrelationSpec, rows: _Arranged) -> Correlation:
    gaps, step = rows.steps()
    return AR1(spec.title, rows.groups, gaps, step.words)


def _arma(spec: CorrelationSpec, rows: _Arranged) -> Correlation:
    gaps, own_step = rows.steps()
    unit = own_step.words
    if (step := np.gcd.reduce(gaps)) > 1:
        time = spec.covariates[0]
        raise time.data_error(
            f"{time.label} moves in multiples of {step:,}, but corARMA's lags are steps of one. "
            f"Write I({time.label} / {step})."
        )
    if (nearest := gaps[gaps > 0].min()) > _FARTHEST_NEIGHBOURS:
        time = spec.covariates[0]
        raise time.data_error(
            f"corARMA's lags are steps of {unit or 'one'}, but no two rows are nearer than {nearest:,} of those. "
            f"Round {time.label} to a regular step and count in that, or use corCAR1."
        )
    return ARMA(spec.title, rows.groups, gaps, unit, spec.p, spec.q)


def _continuous_ar1(spec: CorrelationSpec, rows: _Arranged) -> Correlation:
    rows.refuse_repeated_times(rows.repeats)
    (times,) = rows.covariates
    gaps = gaps_between(times.values, rows.groups.firsts)
    return ContinuousAR1(spec.title, rows.groups, gaps, "1 day" if times.unit else "")


def _compound_symmetry(spec: CorrelationSpec, rows: _Arranged) -> Correlation:
    if len(rows.groups.sizes) == 1 and not spec.fixed:
        raise spec.call.data_error(
            "all the rows are in one group, whose correlation cannot be told from the mean. "
            "Name the groups, as in form = ~ 1 | g."
        )
    return CompoundSymmetry(spec.title, rows.groups)


def _spatial(spec: CorrelationSpec, rows: _Arranged) -> Correlation:
    if not spec.nugget:
        rows.refuse(rows.repeats, "place", "add nugget = TRUE")
    if (rows.repeats | rows.groups.firsts).all():
        raise spec.call.data_error("the rows of each group are all in one place. Use corCompSymm.")
    kind = Exponential if spec.kind == "corExp" else SquaredExponential
    return kind(spec.title, rows.groups, rows.points, spec.nugget, METRICS[spec.metric])


_STRUCTURES: dict[str, Callable[[CorrelationSpec, _Arranged], Correlation]] = {
    "corAR1": _ar1,
    "corCAR1": _continuous_ar1,
    "corARMA": _arma,
    "corCompSymm": _compound_symmetry,
    "corExp": _spatial,
    "corGaus": _spatial,
}
