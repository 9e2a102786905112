"""The tables of a summary."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

from gamformula.design.terms import Design, as_array
from gamformula.inference.chi_squares import Test
from gamformula.inference.posterior import Posterior
from gamformula.inference.significance import smooth_test, wald_test


def parametric_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Tabulate the parametric coefficients. `residual_df` is infinite if the scale is known."""
    estimates, errors = [], []
    for term in design.parametric:
        own, to_public = design.internal(term), as_array(term.to_public)
        variances = np.einsum("ij,ij->i", to_public @ posterior.covariance.block(own), to_public)
        estimates.append(np.where(term.aliased, np.nan, to_public @ posterior.coefficients[own]))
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
        source, own = design.layout.parametric[block.source], design.internal(block)
        coefficients, covariance = posterior.coefficients[own], posterior.covariance.block(own)
        for term, places in zip(source.terms, source.places, strict=True):
            if term.parts:
                hypothesis = as_array(block.to_public)[places[~block.aliased[places]]]
                test = wald_test(hypothesis, coefficients, covariance, residual_df)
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
