"""Read gam's `rho` and `ar_start`, which are bam's spelling of AR(1) errors."""

from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.source import Source
from gamformula.errors import DataError, FormulaError
from gamformula.families import Family
from gamformula.fit.correlations import AR1, Groups
from gamformula.formula.table import Table
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.models.additive.dependence import check_correlated, named_column, with_groups
from gamformula.models.additive.stages import ErrorForm, FitOptions, Prepared


class _SuccessiveRows(AR1):
    """AR(1) errors under bam's name for the parameter."""

    names = ("rho",)
    highest = 0.999
    taken_as_known = True  # as in bam, which cannot estimate it


def check_rho(rho: Any, ar_start: Any, family: Family, method: str, source: Source) -> None:
    """Refuse, before any work, a request for AR(1) errors that cannot be met."""
    if rho is None:
        if ar_start is not None:
            raise FormulaError('`ar_start` needs `rho`: a correlation, or "estimate"')
        return
    number = isinstance(rho, int | float | np.number) and abs(float(rho)) < 1
    if not (number or (isinstance(rho, str) and rho == "estimate")):
        raise FormulaError(f'rho must be a number strictly between -1 and 1, or "estimate", not {rho!r}')
    if rho != 0:
        check_correlated("rho", not number, family, method, source)


def with_autocorrelation(
    prepared: Prepared, options: FitOptions, table: Table, rho: float | str, ar_start: Any
) -> tuple[Prepared, FitOptions]:
    """Set a model up for AR(1) errors in the table's order."""
    series = np.cumsum(series_starts(table, ar_start))[prepared.used]
    steps = np.diff(np.flatnonzero(prepared.used))  # more than one across dropped rows
    same_series = np.diff(series) == 0
    gaps = np.append(0, steps * same_series)
    if not gaps.any():
        raise DataError(
            "`ar_start` starts a new series at every row. It should be True only at each first row."
        )
    errors = _SuccessiveRows("AR(1)", Groups(np.arange(len(gaps)), gaps == 0), gaps)
    if not isinstance(rho, str):
        errors = errors.given(np.array([float(rho)]), fixed=True)
    advice = "Sort the rows by it, and let `ar_start` start a series at each level."
    prepared = with_groups(prepared, errors.groups, "a series of AR(1) errors", advice)
    form = ErrorForm(starts=ar_start if isinstance(ar_start, str) else bool(np.ptp(series)))
    return prepared, replace(options, errors=errors, error_form=form)


def series_starts(table: Table, given: Any) -> Array:
    """Read `ar_start`."""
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
