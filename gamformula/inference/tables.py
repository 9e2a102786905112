"""The tables of a summary."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from gamformula.design.terms import Design
from gamformula.inference.chi_squares import Test
from gamformula.inference.posterior import Posterior
from gamformula.inference.significance import smooth_test, wald_test, wide_wald_test


def parametric_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Tabulate the parametric coefficients. `residual_df` is infinite if the scale is known."""
    estimates, errors = [], []
    for term in design.parametric:
        own, to_public = design.ordinary_part(term)
        variances = np.einsum("ij,ij->i", to_public @ posterior.covariance.block(own), to_public)
        source = design.layout.parametric[term.source]
        if source.last is not None:
            variances[source.places[source.last]] = posterior.covariance.diagonal()[own.stop :][
                : source.sparse_width
            ]
        values = term.to_public @ posterior.coefficients[design.internal(term)]
        estimates.append(np.where(term.aliased, np.nan, values))
        errors.append(np.where(term.aliased, np.nan, np.sqrt(variances)))
    estimate, error = np.concatenate(estimates), np.concatenate(errors)
    statistic = estimate / error
    tail = (
        special.ndtr(-np.abs(statistic))
        if np.isinf(residual_df)
        else special.stdtr(residual_df, -np.abs(statistic))
    )
    names = [name for term in design.parametric for name in term.names]
    values = np.column_stack([estimate, error, statistic, 2 * tail])
    return pd.DataFrame(
        values, names, _header("estimate", "std_error", "statistic", "p_value").copy(), copy=False
    )


def term_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Tabulate a Wald test of each parametric term but the intercept."""
    rows = {}
    for block in design.parametric:
        source = design.layout.parametric[block.source]
        own, to_public = design.ordinary_part(block)
        coefficients, covariance = posterior.coefficients[own], posterior.covariance.block(own)
        for at, (term, places) in enumerate(zip(source.terms, source.places, strict=True)):
            if not term.parts:
                continue
            if at == source.last:
                test = wide_wald_test(posterior, slice(own.stop, own.stop + len(places)), residual_df)
            else:
                test = wald_test(
                    to_public[places[~block.aliased[places]]], coefficients, covariance, residual_df
                )
            rows[term.label] = (test.df, shown_statistic(test, residual_df), test.p_value)
    return table(rows, ["df", "statistic", "p_value"])


def smooth_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Tabulate each smooth's degrees of freedom and test. Bar terms have their variances instead."""
    rows = {}
    for term in design.smooths:
        if term in design.by_level:
            continue
        test = smooth_test(posterior, design, term, residual_df)
        edf = posterior.edf[design.internal(term)].sum()
        rows[term.label] = (edf, test.df, shown_statistic(test, residual_df), test.p_value)
    return table(rows, ["edf", "ref_df", "statistic", "p_value"])


def shown_statistic(test: Test, residual_df: float) -> float:
    """Return χ² if the scale is known, and F if it was estimated."""
    return test.statistic if np.isinf(residual_df) or not test.df else test.statistic / test.df


def table(rows: Mapping[str, tuple[float, ...]], columns: list[str]) -> pd.DataFrame:
    """Make a table of numbers from its rows by label."""
    values = np.array(list(rows.values()), dtype=float).reshape(-1, len(columns))
    return pd.DataFrame(values, list(rows), _header(*columns).copy(), copy=False)


@cache
def _header(*names: str) -> pd.Index:
    """Return an index of names. Building one takes longer than computing a small table."""
    return pd.Index(names)
