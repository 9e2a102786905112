"""The tables of a summary."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from gamformula.design.terms import Design
from gamformula.inference.chi_squares import Test
from gamformula.inference.posterior import Posterior
from gamformula.inference.satterthwaite import Satterthwaite, pooled_df
from gamformula.inference.significance import smooth_test, wald_test, wide_wald_test
from gamformula.linalg import Array


class Tests(NamedTuple):
    """A table of tests as plain numbers. Making a DataFrame takes longer than computing a small one."""

    labels: list[str]
    columns: tuple[str, ...]
    values: Array

    @classmethod
    def of(cls, rows: Mapping[str, tuple[float, ...]], columns: Sequence[str]) -> Self:
        """Make them from their rows by label."""
        values = np.array(list(rows.values()), dtype=float).reshape(-1, len(columns))
        return cls(list(rows), tuple(columns), values)

    def with_column(self, name: str, values: Any) -> Self:
        """Add a last column."""
        return type(self)(self.labels, (*self.columns, name), np.column_stack([self.values, values]))

    def frame(self) -> pd.DataFrame:
        """Return them as a table."""
        return pd.DataFrame(self.values, self.labels, _header(*self.columns).copy(), copy=True)


class SummaryTests(NamedTuple):
    """The tests of each parametric coefficient, each parametric term and each smooth."""

    parametric: Tests
    terms: Tests
    smooths: Tests

    @classmethod
    def of(
        cls, posterior: Posterior, design: Design, residual_df: float, mixed: Satterthwaite | None
    ) -> Self:
        inputs = (posterior, design, residual_df, mixed)
        return cls(coefficient_tests(*inputs), term_tests(*inputs), smooth_tests(*inputs))


def with_df(coefficients: Tests, residual_df: float) -> pd.DataFrame:
    """Tabulate the `coefficient_tests`, and keep their degrees of freedom for pooling."""
    found = coefficients.frame()
    found.attrs["df"] = residual_df
    return found


def coefficient_tests(
    posterior: Posterior, design: Design, residual_df: float, mixed: Satterthwaite | None = None
) -> Tests:
    """Test the parametric coefficients. `residual_df` is infinite if the scale is known.

    A `mixed` model has degrees of freedom for each.
    """
    estimates, errors, dfs = [], [], []
    for term in design.parametric:
        own, to_public = design.ordinary_part(term)
        variances = np.einsum("ij,ij->i", to_public @ posterior.covariance.block(own), to_public)
        df = mixed.each(to_public, own) if mixed else np.full(len(variances), residual_df)
        source = design.layout.parametric[term.source]
        if source.last is not None:
            places, of_factor = source.places[source.last], slice(own.stop, own.stop + source.sparse_width)
            variances[places] = posterior.covariance.diagonal()[of_factor]
            df[places] = mixed.by_coefficient[of_factor] if mixed else residual_df
        values = term.to_public @ posterior.coefficients[design.internal(term)]
        estimates.append(np.where(term.aliased, np.nan, values))
        errors.append(np.where(term.aliased, np.nan, np.sqrt(variances)))
        dfs.append(df)
    estimate, error, df = np.concatenate(estimates), np.concatenate(errors), np.concatenate(dfs)
    statistic = estimate / error
    tail = special.ndtr(-np.abs(statistic)) if np.isinf(df).all() else special.stdtr(df, -np.abs(statistic))
    names = [name for term in design.parametric for name in term.names]
    values = np.column_stack([estimate, error, statistic, 2 * tail])
    found = Tests(names, ("estimate", "std_error", "statistic", "p_value"), values)
    return found.with_column("df", np.where(np.isnan(estimate), np.nan, df)) if mixed else found


def with_intervals(coefficients: Tests, residual_df: float, level: float, exponentiate: bool) -> Tests:
    """Add Wald intervals to the `coefficient_tests`. A ratio's are made on the log scale, and its error on its own."""
    columns = dict(zip(coefficients.columns, coefficients.values.T, strict=True))
    estimate, error = columns.pop("estimate"), columns.pop("std_error")
    margin = error * special.stdtrit(columns.get("df", residual_df), (1 + level) / 2)
    lower, upper = estimate - margin, estimate + margin
    if exponentiate:
        estimate, lower, upper = np.exp([estimate, lower, upper])
        error = error * estimate
    columns = {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper} | columns
    return Tests(coefficients.labels, tuple(columns), np.column_stack(list(columns.values())))


def term_tests(
    posterior: Posterior, design: Design, residual_df: float, mixed: Satterthwaite | None = None
) -> Tests:
    """Make a Wald test of each parametric term but the intercept."""
    rows, dfs = {}, []
    for block in design.parametric:
        source = design.layout.parametric[block.source]
        own, to_public = design.ordinary_part(block)
        for at, (term, places) in enumerate(zip(source.terms, source.places, strict=True)):
            if not term.parts:
                continue
            if at == source.last:
                of_factor = slice(own.stop, own.stop + len(places))
                df = pooled_df(mixed.by_coefficient[of_factor]) if mixed else residual_df
                test = wide_wald_test(posterior, of_factor, df)
            else:
                hypothesis = to_public[places[~block.aliased[places]]]
                df = mixed.joint(hypothesis, own) if mixed else residual_df
                covariance = posterior.for_test_of(len(hypothesis)).covariance.block(own)
                test = wald_test(hypothesis, posterior.coefficients[own], covariance, df)
            rows[term.label] = (test.df, shown_statistic(test, df), test.p_value)
            dfs.append(df)
    found = Tests.of(rows, ["df", "statistic", "p_value"])
    return found.with_column("denominator_df", dfs) if mixed else found


def smooth_tests(
    posterior: Posterior, design: Design, residual_df: float, mixed: Satterthwaite | None = None
) -> Tests:
    """Find each smooth's degrees of freedom and test. Bar terms have their variances instead."""
    rows, dfs = {}, []
    for term in design.smooths:
        if term in design.by_level:
            continue
        df = mixed.of_smooth(term) if mixed else residual_df
        test = smooth_test(posterior, design, term, df)
        edf = posterior.edf[design.internal(term)].sum()
        rows[term.label] = (edf, test.df, shown_statistic(test, df), test.p_value)
        dfs.append(df)
    found = Tests.of(rows, ["edf", "ref_df", "statistic", "p_value"])
    return found.with_column("denominator_df", dfs) if mixed else found


def denominators(posterior: Posterior, design: Design, mixed: Satterthwaite) -> dict[str, float]:
    """Return the degrees of freedom that the summary gives each term of a mixed model."""
    of_terms = term_tests(posterior, design, mixed.most, mixed).frame()["denominator_df"].to_dict()
    return of_terms | {term.label: mixed.of_smooth(term) for term in design.smooths}


def shown_statistic(test: Test, residual_df: float) -> float:
    """Return χ² if the scale is known, and F if it was estimated."""
    return test.statistic if np.isinf(residual_df) or not test.df else test.statistic / test.df


def table(rows: Mapping[str, tuple[float, ...]], columns: list[str]) -> pd.DataFrame:
    """Make a table of numbers from its rows by label."""
    return Tests.of(rows, columns).frame()


@cache
def _header(*names: str) -> pd.Index:
    """Return an index of names. Building one takes longer than computing a small table."""
    return pd.Index(names)
