"""Intervals for coefficients, and tests of linear restrictions on them."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, listing, suggest
from gamformula.formula.restrictions import read_restriction
from gamformula.inference.chi_squares import chi_squared_test, hotelling
from gamformula.inference.tables import coefficient_tests, shown_statistic, with_df, with_intervals
from gamformula.linalg import Array, independent_columns
from gamformula.models.additive.model import Model
from gamformula.models.additive.ratios import require_ratio
from gamformula.models.additive.state import FitState
from gamformula.models.output import check_level, critical_value

_REDUNDANT = 1e-12  # a restriction's squared distance from the others, relative to its length


def confint(state: FitState, level: float, exponentiate: bool) -> pd.DataFrame:
    """Tabulate Wald intervals for the parametric coefficients."""
    model = state.model
    check_level(level)
    if exponentiate:
        coefficient_ratio_name(model)
    df = model.statistics.test_df
    tests = coefficient_tests(model.posterior, model.design, df, state.derived.satterthwaite)
    found = with_df(with_intervals(tests, df, level, exponentiate), df).rename(columns={"std_error": "se"})
    return found.drop(columns=["statistic", "p_value"])


def coefficient_ratio_name(model: Model) -> str:
    """Name what the exponentiated coefficients are, or refuse if some are no ratios."""
    names = {require_ratio(model, at, "exponentiate=True") for at in range(model.family.predictors)}
    return names.pop() if len(names) == 1 else "Ratio"


def hypothesis(
    state: FitState, restrictions: Sequence[Any], level: float, unconditional: bool
) -> pd.DataFrame:
    """Test each restriction, and all of them together."""
    model, design = state.model, state.model.design
    labels, public, values = _read(restrictions, design.names)
    if (lost := public.any(axis=0) & design.aliased).any():
        raise FormulaError(f"{design.names[lost.argmax()]} could not be estimated, so it cannot be tested")
    rows = (design.to_public.transposed @ public.T[np.argsort(design.shown)]).T
    estimates = rows @ model.posterior.coefficients
    covariance = rows @ (state.covariance(unconditional) @ rows.T)
    errors, gaps = np.sqrt(covariance.diagonal()), estimates - values

    found = []
    for at, row in enumerate(rows):
        df = _denominator_df(state, row[None])
        margin = critical_value(level, df) * errors[at]
        interval = (estimates[at], errors[at], estimates[at] - margin, estimates[at] + margin)
        found.append((*interval, *_test((gaps[at] / errors[at]) ** 2, 1, df)))

    kept = _independent(public, values, labels)
    if (joint := model.posterior.for_test_of(kept.sum())) is not model.posterior:
        covariance = rows @ (joint.covariance @ rows.T)
    scores = gaps[kept] / errors[kept]
    correlations = covariance[np.ix_(kept, kept)] / np.outer(errors[kept], errors[kept])
    is_testable = np.isfinite(correlations).all() and independent_columns(correlations, _REDUNDANT).all()
    statistic = scores @ np.linalg.solve(correlations, scores) if is_testable else np.nan
    found.append((*[np.nan] * 4, *_test(statistic, len(scores), _denominator_df(state, rows[kept]))))
    columns = ["estimate", "se", "lower", "upper", "df", "denominator_df", "statistic", "p_value"]
    return pd.DataFrame(found, [*labels, "joint"], columns, dtype=float)


def _test(statistic: float, count: int, df: float) -> tuple[float, ...]:
    test = chi_squared_test(float(statistic), count, df)
    return count, hotelling(count, df)[1], shown_statistic(test, df), test.p_value


def _denominator_df(state: FitState, rows: Array) -> float:
    mixed = state.derived.satterthwaite
    return mixed.joint(rows) if mixed else state.model.statistics.test_df


def _independent(rows: Array, values: Array, labels: list[str]) -> Array:
    """Mark the restrictions that do not follow from earlier ones, and refuse any that contradicts them."""
    kept = independent_columns(rows @ rows.T, _REDUNDANT)
    implied = np.linalg.lstsq(rows[kept].T, rows.T)[0].T @ values[kept]
    agrees = np.isclose(implied, values, atol=1e-9 * np.abs(values).max())
    if not agrees.all():
        raise FormulaError(f"{labels[agrees.argmin()]!r} contradicts the restrictions before it")
    return kept


def _read(restrictions: Sequence[Any], names: list[str]) -> tuple[list[str], Array, Array]:
    """Return each restriction's label, its row on the public coefficients, and its value."""
    flat: list[Any] = []
    for given in restrictions:
        flat += given if isinstance(given, list | tuple) else [given]
    if not flat:
        raise FormulaError(f"give a restriction, such as '{names[-1]} = 0'")
    found = []
    for own in flat:
        if isinstance(own, str):
            found.append((own, *read_restriction(own, names)))
        elif isinstance(own, pd.DataFrame):
            found += [(str(label), _weighted(row.to_dict(), names), 0.0) for label, row in own.iterrows()]
        elif isinstance(own, Mapping | pd.Series):
            label = " + ".join(f"{weight} * {name}" for name, weight in own.items())
            found.append((label, _weighted(dict(own), names), 0.0))
        else:
            raise FormulaError(
                f"a restriction is text such as '{names[-1]} = 0', a dict of weights by coefficient, or a DataFrame "
                f"with a column for each coefficient used, and not {type(own).__name__}"
            )
    labels, rows, values = zip(*found, strict=True)
    return list(labels), np.array(rows), np.array(values)


def _weighted(weights: Mapping[Any, Any], names: list[str]) -> Array:
    row = np.zeros(len(names))
    for name, weight in weights.items():
        if name not in names:
            raise FormulaError(
                f"{name!r} is not a coefficient.{suggest(name, names)} The coefficients are {listing(names, 10)}."
            )
        if not (isinstance(weight, Real) and np.isfinite(float(weight))):
            raise FormulaError(f"the weight of {name} must be a number, not {weight!r}")
        row[names.index(name)] = weight
    if not row.any():
        raise FormulaError("a restriction needs a weight other than zero")
    return row
