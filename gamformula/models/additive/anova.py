"""Analysis of deviance, within one model or between several."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import as_array
from gamformula.errors import DataError, FormulaError
from gamformula.fit.pirls import unpenalised_fit
from gamformula.fit.problem import Problem
from gamformula.inference.significance import chi_squared_test
from gamformula.inference.tables import shown_statistic, table
from gamformula.linalg import Array, Cholesky
from gamformula.matrix import Transform
from gamformula.models.additive.fit import Fit
from gamformula.threads import numerics

_COLUMNS = ["df", "deviance", "statistic", "p_value"]
# As df goes to zero, any deviance at all becomes significant. Models this close are the same model.
_LEAST_DF = 0.05


@numerics()
def anova(fit: Fit, *others: Fit) -> pd.DataFrame:
    """Test a model's terms, or compare nested models.

    Parameters
    ----------
    fit : Fit
        Alone, an `lm` or `glm` has its terms added in order, and a `gam` has each term tested given
        all the others.
    *others : Fit
        Each is compared with the one before it. All must have the same response, rows and family.
        With AR(1) errors they need the same `rho` too, and the deviances are of the standardised residuals.

    Returns
    -------
    DataFrame
        Columns `df`, `deviance`, `statistic` and `p_value`. The statistic is F if the scale is
        estimated, and chi-squared if it is known. A comparison has a row per model, and also
        `residual_df` and `residual_deviance`.
    """
    for each in (fit, *others):
        if not isinstance(each, Fit):
            raise FormulaError(f"anova takes the results of gam, lm or glm, not {type(each).__name__}")
    if others:
        return _compare([fit, *others])
    if fit._model.kind != "gam":
        return _sequential(fit)
    summary = fit.summary()
    parts = [summary.terms, summary.smooths.rename(columns={"ref_df": "df"})]
    return pd.concat([part for part in parts if len(part)] or parts[:1]).reindex(columns=_COLUMNS)


def _row(df: float, deviance: float, scale: float, residual_df: float) -> tuple[float, ...]:
    """Test a fall in deviance. It may come with a fall in df if the larger model is listed first."""
    if abs(df) < _LEAST_DF or deviance * df < 0:
        return df, deviance, np.nan, np.nan
    test = chi_squared_test(abs(deviance) / np.float64(scale), abs(df), residual_df)
    return df, deviance, shown_statistic(test, residual_df), test.p_value


def _sequential(fit: Fit) -> pd.DataFrame:
    model = fit._model
    source, block, stats = model.design.layout.sources[0], model.design.terms[0], model.statistics
    assert isinstance(source, ParametricColumns)
    ends = np.cumsum([0, *(int((~block.aliased[places]).sum()) for places in source.places)])
    deviances = _leading_deviances(fit, ends)
    rows = {
        term.label: _row(
            ends[at + 1] - ends[at], deviances[at] - deviances[at + 1], stats.scale, stats.test_df
        )
        for at, term in enumerate(source.terms)
        if term.parts
    }
    return table(rows | {"Residuals": (stats.residual_df, stats.deviance, np.nan, np.nan)}, _COLUMNS)


def _leading_deviances(fit: Fit, sizes: Array) -> Array:
    """Return the deviance of the models made of the first so many coefficients, which keep the formula's order."""
    model, posterior = fit._model, fit._model.posterior
    if model.family.linear:
        effects = Cholesky(posterior.information.head).lower.T @ posterior.coefficients
        return fit.deviance + np.append(np.cumsum(effects[::-1] ** 2)[::-1], 0)[sizes]
    if fit._resumable is None:
        raise DataError("the sequential table refits the model, so it needs the data. Fit the model again.")
    full, to_columns = fit._resumable.problem(model), as_array(model.design.terms[0].to_columns)
    deviances = [model.statistics.null_deviance]
    for size in sizes[1:-1]:
        problem = Problem(full.shards, model.family, Transform((to_columns[:, :size],)), full.totals)
        deviances.append(problem.deviance(unpenalised_fit(problem, size)))
    return np.array([*deviances, fit.deviance])


def _same_response(first: Fit, other: Fit) -> bool:
    """Compare row by row, in order or else by label. Loaded models have only moments to compare."""
    if not (first._rows and other._rows):
        ours, theirs = (fit._model.statistics.response_digest for fit in (first, other))
        return np.allclose(ours, theirs, rtol=1e-9, atol=1e-9 * ours[1])
    a, b = (
        pd.DataFrame({"y": t.response.y, "weight": t.response.weights}, t.index)
        for t in (first._rows, other._rows)
    )
    aligned = b.reindex(a.index) if b.index.is_unique else b
    return any(np.allclose(a, rows, rtol=1e-12, atol=0) for rows in (b, aligned))


def _check_same_errors(first: Fit, other: Fit) -> None:
    if first.rho != other.rho:
        raise DataError(
            f"the models have different AR(1) correlations, rho = {first.rho:.6g} and {other.rho:.6g}, so "
            "their deviances cannot be compared. Refit the smaller with rho=larger.rho, or compare their aic."
        )
    rows, others = first._rows, other._rows
    if first.rho and rows and others and np.any(rows.correlations != others.correlations):
        raise DataError("the models split the rows into different series. Give both the same `ar_start`.")


def _charged_df(fit: Fit) -> float:
    """Return, as mgcv does, the reference df plus the cost of having chosen the smoothness.

    Of the degrees of freedom used here, only `edf` allows for shape constraints.
    """
    posterior = fit._model.posterior
    constrained = posterior.constrained_df.sum()
    choosing = (
        0.0 if fit._derived.corrected_covariance is None else fit._corrected_edf - fit.edf - constrained
    )
    return float(posterior.reference_df.sum() - constrained + choosing)


def _comparable_deviance(fit: Fit) -> float:
    if (
        fit.family.loss_is_loglik
    ):  # with parameters of its own, deviances are not on one scale, but likelihoods are
        if np.isnan(fit.loglik):
            raise FormulaError(
                f"the {fit.family.name} family has no likelihood to compare models by. Use the tests in the "
                "larger model's summary()."
            )
        return -2 * fit.loglik
    if not fit.rho:
        return fit.deviance
    stats = fit._model.statistics
    if stats.scale_known:
        return float((fit.standardised_residuals() ** 2).sum())
    return stats.scale * stats.residual_df  # the same sum, which a loaded model has too


def _compare(fits: Sequence[Fit]) -> pd.DataFrame:
    first = fits[0]
    for other in fits[1:]:
        if other.nobs != first.nobs:
            raise DataError(
                f"the models were fitted to different rows: {first.nobs:,} for {first.formula}, and "
                f"{other.nobs:,} for {other.formula}. Drop the rows with missing values before fitting."
            )
        if not _same_response(first, other):
            raise DataError(f"{first.formula} and {other.formula} have different responses, rows or weights")
        if (other.family.name, other.family.link_names) != (first.family.name, first.family.link_names):
            raise DataError(
                f"models with {first.family} and {other.family} are not nested, and cannot be compared"
            )
        _check_same_errors(first, other)
    df = np.array([fit.nobs - _charged_df(fit) for fit in fits])
    deviance = np.array([_comparable_deviance(fit) for fit in fits])
    largest = fits[int(df.argmin())]._model.statistics
    residual_df = np.inf if largest.scale_known else df.min()
    steps = [
        _row(*change, 1.0 if first.family.loss_is_loglik else largest.scale, residual_df)
        for change in zip(-np.diff(df), -np.diff(deviance), strict=True)
    ]
    result = pd.DataFrame(
        [(np.nan,) * 4, *steps], pd.Index([fit.formula for fit in fits], name="model"), _COLUMNS
    )
    return result.assign(residual_df=df, residual_deviance=deviance)
