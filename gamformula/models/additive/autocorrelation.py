"""Read gam's `rho` and `ar_start`, and estimate the AR(1) correlation."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy

from gamformula.data.source import Source
from gamformula.errors import DataError, FormulaError
from gamformula.families import Family, Gaussian
from gamformula.fit.whitening import Autocorrelation
from gamformula.formula.table import Table
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.models.additive.dependence import named_column, without_elimination
from gamformula.models.additive.engine import optimise
from gamformula.models.additive.stages import FitOptions, Prepared

_LARGEST_RHO = 0.999
_SCANNED_RHO = (-0.6, 0.0, 0.5, 0.8, 0.96)  # a wiggly trend and a high rho can be rival optima


def check_rho(rho: Any, ar_start: Any, family: Family, method: str, source: Source) -> None:
    """Refuse, before any work, a request for AR(1) errors that cannot be met."""
    if rho is None:
        if ar_start is not None:
            raise FormulaError('`ar_start` needs `rho`: a correlation, or "estimate"')
        return
    number = isinstance(rho, int | float | np.number) and abs(float(rho)) < 1
    if not (number or (isinstance(rho, str) and rho == "estimate")):
        raise FormulaError(f'rho must be a number strictly between -1 and 1, or "estimate", not {rho!r}')
    if rho == 0:
        return
    if not (isinstance(family, Gaussian) and family.linear):
        raise FormulaError(
            f"`rho` needs the gaussian family with the identity link, not {family.name} with the "
            f'{family.link.name} link. For other families, see method="NCV" with `nei`.'
        )
    if method == "NCV" or (method == "GCV" and not number):
        raise FormulaError(f'rho={rho!r} cannot be combined with method="{method}"; use "REML" or "ML"')
    source.require_memory("`rho` needs the rows in order in memory")


def with_autocorrelation(
    prepared: Prepared, options: FitOptions, table: Table, rho: float | str, ar_start: Any
) -> tuple[Prepared, FitOptions]:
    """Set a model up for AR(1) errors, estimating `rho` if that is asked for."""
    series = np.cumsum(_starts(table, ar_start))[prepared.used]
    steps = np.diff(np.flatnonzero(prepared.used))  # more than one across dropped rows
    same_series = np.diff(series) == 0
    gaps = np.append(0, steps * same_series)
    if not gaps.any():
        raise DataError(
            "`ar_start` starts a new series at every row. It should be True only at each first row."
        )
    if _levels_change_within_series(prepared, gaps):
        advice = "Sort the rows by it, and let `ar_start` start a series at each level."
        prepared = without_elimination(prepared, "changes level within a series of AR(1) errors", advice)
    if isinstance(rho, str):
        errors = Autocorrelation(gaps, _best_rho(prepared, options, gaps), estimated=1)
    else:
        errors = Autocorrelation(gaps, float(rho))
    count = int((gaps == 0).sum())
    remark = (
        f"AR(1) errors: rho = {errors.rho:.4g} ({'estimated' if errors.estimated else 'given'}), "
        f"in {count:,} series."
    )
    notes = list(prepared.notes)
    if errors.estimated and abs(errors.rho) > _LARGEST_RHO - 1e-4:
        notes.append(
            f"rho reached its limit of {errors.rho:.3f}, so the errors do not look stationary. "
            "Add a trend or raise its k, or model the differences."
        )
    prepared = replace(prepared, remarks=[*prepared.remarks, remark], notes=notes)
    return prepared, replace(options, errors=errors)


def _starts(table: Table, given: Any) -> Array:
    if given is None:
        return np.zeros(len(table), dtype=bool)
    column = (
        named_column(table, given, "ar_start") if isinstance(given, str) else table.per_row(given, "ar_start")
    )
    if isinstance(column, Factor):
        truths = [{"FALSE": 0, "TRUE": 1}.get(level.upper(), np.nan) for level in column.levels]
        values = np.array([*truths, np.nan])[column.codes]
    else:
        values = column.values
    if not (valid := np.isin(values, (0, 1))).all():
        raise DataError(
            f"`ar_start` must be True or False in every row, and in row {table.index[valid.argmin()]} it is "
            "not. To start a series wherever a column g changes, pass data.g != data.g.shift()."
        )
    return values == 1


def _levels_change_within_series(prepared: Prepared, gaps: Array) -> bool:
    layout = prepared.layout
    labels = {label for source in layout.sparse_sources() for label in source.labels}
    matrices, _ = layout.matrices(prepared.sample, labels)
    return matrices[0].would_join_levels(gaps > 0)


def _best_rho(prepared: Prepared, options: FitOptions, gaps: Array) -> float:
    """Minimise the criterion over rho, with the smoothing parameters at their best for each."""

    @cache
    def score(z: float) -> float:  # Fisher's z = arctanh(rho)
        errors = Autocorrelation(gaps, float(np.tanh(z)))
        return optimise(prepared, replace(options, errors=errors)).score

    grid: list[float] = np.arctanh([-_LARGEST_RHO, *_SCANNED_RHO, _LARGEST_RHO]).tolist()
    at = min(range(1, len(grid) - 1), key=lambda at: score(grid[at]))
    found = scipy.optimize.minimize_scalar(
        score, bounds=(grid[at - 1], grid[at + 1]), options={"xatol": 1e-4}
    )
    return float(np.tanh(min(found.x, grid[at], key=score)))
