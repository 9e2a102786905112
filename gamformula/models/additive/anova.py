"""Analysis of deviance, within one model or between several."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.design.terms import as_array
from gamformula.errors import DataError, FormulaError
from gamformula.fit.factory import make_problem
from gamformula.fit.pirls import unpenalised_fit
from gamformula.inference.chi_squares import chi_squared_test
from gamformula.inference.tables import shown_statistic, table
from gamformula.linalg import Array, Cholesky
from gamformula.matrix import Transform
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.model import Model, Training
from gamformula.models.additive.row_values import standardised_residuals
from gamformula.models.additive.same_data import check_same_data
from gamformula.models.additive.state import FitState
from gamformula.models.additive.summary import summary_tests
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
        With correlated errors they must be Gaussian and have the same correlation too, and the deviances are of
        the standardised residuals. Under `vcov` or `sampling_weights` there is only the table of one `gam`.
        For models with bar terms, use `compare_models`.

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
    if others or fit._model.kind != "gam":
        _refuse_robust([each._model for each in (fit, *others)])
    if others:
        return _compare([each._state for each in (fit, *others)])
    if fit._model.kind != "gam":
        return _sequential(fit._state)
    tests = summary_tests(fit._state)
    parts = [tests.terms.frame(), tests.smooths.frame().rename(columns={"ref_df": "df"})]
    return pd.concat([part for part in parts if len(part)] or parts[:1]).reindex(columns=_COLUMNS)


def _refuse_robust(models: list[Model]) -> None:
    for model in models:
        if model.statistics.vcov:
            raise FormulaError(
                f"{model.formula} was fitted with `vcov` or `sampling_weights`, which differences in deviance cannot "
                "allow for. Use Wald tests of the largest model: summary().terms for each term, or hypothesis() for "
                "several at once."
            )


def _row(df: float, deviance: float, scale: float, residual_df: float) -> tuple[float, ...]:
    """Test a fall in deviance. It may come with a fall in df if the larger model is listed first."""
    if abs(df) < _LEAST_DF or deviance * df < 0:
        return df, deviance, np.nan, np.nan
    test = chi_squared_test(abs(deviance) / np.float64(scale), abs(df), residual_df)
    return df, deviance, shown_statistic(test, residual_df), test.p_value


def _sequential(state: FitState) -> pd.DataFrame:
    model = state.model
    source, block, stats = model.design.layout.parametric[0], model.design.terms[0], model.statistics
    dfs = np.array([(~block.aliased[places]).sum() for places in source.places], dtype=int)
    deviances = _leading_deviances(state, np.cumsum([0, *dfs]))
    rows = {
        term.label: _row(dfs[at], deviances[at] - deviances[at + 1], stats.scale, stats.test_df)
        for at, term in enumerate(source.terms)
        if term.parts
    }
    return table(rows | {"Residuals": (stats.residual_df, stats.deviance, np.nan, np.nan)}, _COLUMNS)


def _leading_deviances(state: FitState, sizes: Array) -> Array:
    """Return the deviance of the models made of the first so many coefficients, which keep the formula's order."""
    model, posterior = state.model, state.model.posterior
    block, layout = model.design.terms[0], model.design.layout.dense()
    # Orthonormal columns, as the fit's own are.
    in_order = np.linalg.qr(as_array(block.from_public)[:, ~block.aliased])[0]
    if model.family.linear:
        rotation = in_order.T @ as_array(block.to_columns)
        information = rotation @ posterior.information.toarray() @ rotation.T
        effects = Cholesky(information).lower.T @ (rotation @ posterior.coefficients)
        # Dropping the last coefficients adds the squares of their effects to the residual sum of squares.
        dropped = np.append(np.cumsum(effects[::-1] ** 2)[::-1], 0)
        return model.statistics.deviance + dropped[sizes]
    if state.resumable is None:
        raise DataError("the sequential table refits the model, so it needs the data. Fit the model again.")
    full = state.resumable.problem(replace(model, design=replace(model.design, layout=layout)))
    deviances = [model.statistics.null_deviance]
    for size in sizes[1:-1]:
        problem = make_problem(full.shards, model.family, Transform((in_order[:, :size],)), full.totals)
        deviances.append(problem.deviance(unpenalised_fit(problem, size)))
    return np.array([*deviances, model.statistics.deviance])


def _check_comparable(first: FitState, other: FitState) -> None:
    """Refuse models that differ in their rows, response, family or correlation."""
    ours, theirs = first.model, other.model
    check_same_data(first, other)
    if (ours.family.name, ours.family.link_names) != (theirs.family.name, theirs.family.link_names):
        raise DataError(
            f"models with {ours.family} and {theirs.family} are not nested, and cannot be compared"
        )
    if ours.correlation or theirs.correlation:
        _check_correlations(first, other)


def _check_correlations(first: FitState, other: FitState) -> None:
    ours, theirs = first.model, other.model
    if not ours.family.linear:
        raise DataError(
            f"a working correlation leaves the {ours.family.name} family no deviance to compare models by. "
            "Use the tests in the larger model's summary(), or anova() of that model alone."
        )
    if ours.correlation_structure != theirs.correlation_structure:
        structures = " and ".join(model.correlation_structure or "independent" for model in (ours, theirs))
        raise DataError(
            f"the models have different errors, {structures}, so their deviances cannot be compared. Give both "
            "the same `correlation` or `rho`, or compare their aic."
        )
    if ours.correlation != theirs.correlation:
        larger = max(ours, theirs, key=lambda model: model.statistics.edf)
        raise DataError(
            f"the models have different correlations, {_differences(ours.correlation, theirs.correlation)}, so "
            f"their deviances cannot be compared. Refit the smaller with {_holding(larger)}, or compare their aic."
        )
    if first.training and other.training and not _same_whitening(first.training, other.training):
        raise DataError(
            "the models split the rows into different series or groups. Give both the same `ar_start`, or the "
            "same times and groups."
        )


def _holding(model: Model) -> str:
    """Return the argument that holds a correlation at a model's own."""
    if "rho" in model.correlation:
        return "rho=larger.rho"
    values = ", ".join(map(repr, model.correlation.values()))
    return f'correlation="{model.correlation_structure[:-1]}, value = c({values}), fixed = TRUE)"'


def _same_whitening(first: Training, other: Training) -> bool:
    """Compare the correlated deviances of one response, which are equal whatever the order of the rows."""
    squares = []
    for training in (first, other):
        y = training.response.y
        squares.append(np.sum(training.errors.standardised(y - y.mean()).values ** 2))
    return bool(np.isclose(squares[0], squares[1], rtol=1e-7, atol=0))


def _differences(ours: dict[str, float], theirs: dict[str, float]) -> str:
    """List two models' correlation parameters side by side."""
    pairs = (f"{name} = {ours.get(name, 0):.6g} and {theirs.get(name, 0):.6g}" for name in ours | theirs)
    return ", ".join(pairs)


def _charged_df(state: FitState) -> float:
    """Return, as mgcv does, the reference df plus the cost of having chosen the smoothness.

    Of the degrees of freedom used here, only `edf` allows for shape constraints. As in the gam package,
    s(x, df=) and lo() are charged their `edf`.
    """
    posterior, design = state.model.posterior, state.model.design
    constrained = posterior.constrained_df.sum()
    df = posterior.reference_df.sum() - constrained
    for own in (design.internal(term) for term in design.smooths if term.held):
        df += posterior.edf[own].sum() - posterior.reference_df[own].sum()
    if state.derived.corrected_covariance is not None:
        df += state.corrected_edf - state.model.statistics.edf - constrained
    return float(df)


def _comparable_deviance(state: FitState) -> float:
    family, stats = state.model.family, state.model.statistics
    # If a family has parameters of its own, its deviances are not on one scale, but its likelihoods are.
    if family.signed:
        if np.isnan(stats.loglik):
            raise FormulaError(
                f"the {family.name} family has no likelihood to compare models by. Use the tests in the "
                "larger model's summary()."
            )
        return -2 * stats.loglik
    if not state.model.correlation:
        return stats.deviance
    if stats.scale_known:
        return float((standardised_residuals(state) ** 2).sum())
    return stats.scale * stats.residual_df  # the same sum, which a loaded model has too


def _compare(states: Sequence[FitState]) -> pd.DataFrame:
    for model in (state.model for state in states if state.model.design.by_level):
        raise FormulaError(
            f"{model.formula} has bar terms. Its deviance is conditional on the groups' own effects, which can stand "
            "in for a term that is left out, so a difference in deviance is no test. Use gf.compare_models."
        )
    first = states[0]
    for other in states[1:]:
        _check_comparable(first, other)
    df = np.array([state.model.statistics.nobs - _charged_df(state) for state in states])
    deviance = np.array([_comparable_deviance(state) for state in states])
    largest = states[int(df.argmin())].model.statistics
    residual_df = np.inf if largest.scale_known else df.min()
    scale = 1.0 if first.model.family.signed else largest.scale
    changes = zip(-np.diff(df), -np.diff(deviance), strict=True)
    steps = [_row(df_change, deviance_change, scale, residual_df) for df_change, deviance_change in changes]
    index = pd.Index([state.model.formula for state in states], name="model")
    result = pd.DataFrame([(np.nan,) * 4, *steps], index, _COLUMNS)
    return result.assign(residual_df=df, residual_deviance=deviance)
