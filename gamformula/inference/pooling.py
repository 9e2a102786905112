"""Rubin's rules, over tables of estimates from several imputations of one data set.

With m estimates Qᵢ and their variances Uᵢ, on a scale where they are near normal:

    Q̄ = mean(Qᵢ),    T = mean(Uᵢ) + (1 + 1/m) var(Qᵢ),    λ = (1 + 1/m) var(Qᵢ) / T

and (Q − Q̄) / √T has a t distribution. Its degrees of freedom ν (Barnard and Rubin 1999) never exceed ν₀, those of
complete data:

    1/ν = λ² / (m − 1) + (ν₀ + 3) / [ν₀ (ν₀ + 1) (1 − λ)]

Arrays of all the tables have shape (m, rows).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gamformula.errors import DataError, listing
from gamformula.inference.interval_scales import SCALES, Scale, asymmetry
from gamformula.inference.multiplicity import holm_p_values
from gamformula.linalg import Array

_ESTIMATES, _ERRORS = ("estimate", "fit", "survival"), ("se", "std_error")
_OTHERS = ("lower", "upper", "statistic", "p_value", "df")
_LOPSIDED = 0.01  # the most `asymmetry` that rounding a table is taken to explain
_LEAST_TAIL = 1e-12
_ADJUSTED = 1.001  # a p-value, as a multiple of that of its own statistic


class Pooled(NamedTuple):
    """Q̄, √T, ν, and the fraction of the information that is missing."""

    estimate: Array
    se: Array
    df: Array
    missing_information: Array


def rubins_rules(estimates: Array, errors: Array, complete_df: Array) -> Pooled:
    """Pool estimates and their standard errors."""
    count = len(estimates)
    between = (1 + 1 / count) * np.var(estimates - estimates[0], axis=0, ddof=1)
    total = np.mean(errors**2, axis=0) + between
    share = np.where(total == 0, 0, between / total)
    observed_df = complete_df * (1 + 1 / complete_df) / (1 + 3 / complete_df) * (1 - share)
    df = 1 / (share**2 / (count - 1) + np.where(np.isinf(complete_df), 0, 1 / observed_df))
    return Pooled(estimates.mean(axis=0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3))


def pool_tables(tables: Sequence[pd.DataFrame], scale: str | None, df: float | None) -> pd.DataFrame:
    """Pool tables with the same rows. `scale` and `df` overrule what the tables show of themselves."""
    first = tables[0]
    for number, other in enumerate(tables[1:], 2):
        if not other.columns.equals(first.columns):
            raise DataError(
                f"table {number} has the columns {listing(list(other), 10)}, but the first has "
                f"{listing(list(first), 10)}. Make each table by the same call."
            )
    if isinstance(first.columns, pd.MultiIndex):
        return _pool_each_output(tables, scale, df)
    names = _value_columns(first)
    _check_rows(tables, [name for name in first if name not in names.values()])
    given = {
        role: np.array([table[name].to_numpy(float) for table in tables]) for role, name in names.items()
    }
    if "df" not in given:
        recorded = [[table.attrs.get("df", df or np.inf)] for table in tables]
        given["df"] = np.broadcast_to(recorded, given["estimate"].shape).astype(float)

    scales = _scales(given, first.index) if scale is None else np.full(len(first), scale)
    multiples = np.array([[table.attrs.get("multiple", np.nan)] for table in tables])
    found = {role: np.full(len(first), np.nan) for role in (*given, "missing_information")}
    for name in np.unique(scales):
        rows = scales == name
        part = {role: values[:, rows] for role, values in given.items()}
        for role, values in _pool_on(SCALES[name], part, df, multiples).items():
            found[role][rows] = values
    if "p_value" in found and _is_adjusted(first, given):
        by = first.attrs.get("adjusted_within") or np.zeros(len(first))
        p_values = first.assign(p_value=found["p_value"]).groupby(by, observed=True, dropna=False)["p_value"]
        found["p_value"] = p_values.transform(lambda own: holm_p_values(own.to_numpy())).to_numpy()
    if limits := first.attrs.get("limits"):
        found |= {role: found[role].clip(*limits) for role in ("lower", "upper") if role in found}
    pooled = first.assign(**{names.get(role, role): values for role, values in found.items()})
    pooled.attrs = {}
    return pooled


def _pool_each_output(tables: Sequence[pd.DataFrame], scale: str | None, df: float | None) -> pd.DataFrame:
    """Pool tables in which each quantity has a column for each term or output."""
    labels = tables[0].columns.unique(level=1)
    parts = {
        label: pool_tables([table.xs(label, axis=1, level=1) for table in tables], scale, df)
        for label in labels
    }
    order = pd.MultiIndex.from_product([parts[labels[0]].columns, labels])
    return pd.concat(parts, axis=1).swaplevel(axis=1)[order]


def _value_columns(table: pd.DataFrame) -> dict[str, str]:
    """Find the column that plays each role. The estimates follow any covariates, which may have such names too."""
    names = {}
    for role, spellings in (("estimate", _ESTIMATES), ("se", _ERRORS)):
        present = [name for name in table if name in spellings]
        if not present:
            raise DataError(
                f"pooling needs estimates and standard errors, but the table has only {listing(list(table), 10)}. "
                "Tests of whole terms cannot be pooled; for predictions, pass se=True."
            )
        names[role] = present[-1]
    later = table.columns[table.columns.get_loc(names["estimate"]) :]
    return names | {name: name for name in _OTHERS if name in later}


def _check_rows(tables: Sequence[pd.DataFrame], keys: list[str]) -> None:
    """Refuse tables whose rows are not estimates of the same things."""
    first = tables[0]
    for number, other in enumerate(tables[1:], 2):
        if len(other) != len(first):
            raise DataError(
                f"table {number} has {len(other):,} rows, but the first has {len(first):,}. Fit one formula to each "
                "data set, with the same levels of each factor, and ask each fit for the same points."
            )
        columns = {"the label": (first.index, other.index)} | {key: (first[key], other[key]) for key in keys}
        for name, pair in columns.items():
            ours, theirs = (np.asarray(own, dtype=object) for own in pair)
            differs = (pd.Series(ours) != pd.Series(theirs)).to_numpy() & ~(pd.isna(ours) & pd.isna(theirs))
            if differs.any():
                row = differs.argmax()
                raise DataError(
                    f"the tables' rows do not match: in row {row}, {name} is {ours[row]!r} in the first and "
                    f"{theirs[row]!r} in table {number}. Ask each fit for the same points, as with `at=`: a default "
                    "grid follows the range of each imputation."
                )


def _scales(given: Mapping[str, Array], index: pd.Index) -> Array:
    """Name the scale on which each row's intervals are symmetric. With no intervals it is the estimates' own."""
    estimate = given["estimate"]
    if not {"lower", "upper"} <= given.keys():
        return np.full(len(index), "identity")
    lower, upper = given["lower"], given["upper"]
    # An interval says nothing of its scale if it is missing, a point, or has run to the end of its range.
    is_proper = (
        (lower < upper) & np.isfinite(upper - lower) & ~((lower <= 1e-300) & (lower >= 0)) & (upper != 1)
    )
    misses = np.array([asymmetry(scale, estimate, lower, upper) for scale in SCALES.values()])
    worst = np.where(is_proper, misses, 0).max(axis=1)
    is_unknown = worst.min(axis=0) > _LOPSIDED
    if is_unknown.any():
        raise DataError(
            f"the interval in the row {index[is_unknown.argmax()]!r} is symmetric on no known scale, so it is not "
            'clear where to pool. Pool on the scale of the link, or name a scale, such as scale="log".'
        )
    best = worst.argmin(axis=0)
    is_clear = is_proper.any(axis=0)
    at_limit = ~is_clear & (lower < upper).any(axis=0)  # as under separation
    best[at_limit] = np.bincount(best[is_clear], minlength=1).argmax()
    return np.array(list(SCALES))[best]


def _pool_on(
    scale: Scale, given: Mapping[str, Array], df: float | None, multiples: Array
) -> dict[str, Array]:
    """Pool on a scale, and carry the result back. Standard errors go both ways by the delta method.

    A smooth's band comes from larger errors than its table shows. `multiples` has each table's half-width in those,
    if it records that, and they are pooled for the band.
    """
    linked = scale.forward(given["estimate"])
    outside = ~np.isfinite(linked) & np.isfinite(given["estimate"])
    if outside.any():
        raise DataError(
            f"the estimate {given['estimate'][outside][0]:g} is outside the range of the scale to pool on. "
            'Name another, such as scale="identity".'
        )
    errors = given["se"] / np.abs(scale.slope(linked))
    if "statistic" in given:
        _check_statistics(given["statistic"], linked / errors)
    complete_df = np.float64(df) if df else given["df"].mean(axis=0)
    pooled = rubins_rules(linked, errors, complete_df)
    statistic = np.where(pooled.se > 0, pooled.estimate / pooled.se, np.nan)
    found = {
        "estimate": scale.inverse(pooled.estimate),
        "se": pooled.se * np.abs(scale.slope(pooled.estimate)),
        "statistic": statistic,
        "p_value": 2 * special.stdtr(pooled.df, -np.abs(statistic)),
        "df": pooled.df,
        "missing_information": pooled.missing_information,
    }
    if {"lower", "upper"} <= given.keys():
        widths = np.abs(scale.forward(given["upper"]) - scale.forward(given["lower"]))
        spreads = np.where(np.isnan(multiples), errors, widths / (2 * multiples))
        band = rubins_rules(linked, spreads, complete_df)
        multiple = -special.stdtrit(band.df, _tail(widths / (2 * spreads), given["df"]))
        margin = np.where(band.se == 0, 0, multiple * band.se)
        ends = scale.inverse(pooled.estimate - margin), scale.inverse(pooled.estimate + margin)
        found |= {"lower": np.minimum(*ends), "upper": np.maximum(*ends)}
    return {role: values for role, values in found.items() if role in given or role == "missing_information"}


def _check_statistics(given: Array, expected: Array) -> None:
    """Refuse tests that are not of zero on the scale of the pooling, since those are the ones that it makes."""
    differs = np.abs(np.abs(given) - np.abs(expected)) > _LOPSIDED * (1 + np.abs(expected))
    if differs.any():
        raise DataError(
            "the table's statistics are not its estimates over their standard errors, on the scale of the pooling. "
            "Keep only the columns of the estimates, their standard errors and their intervals."
        )


def _tail(multiples: Array, df: Array) -> Array:
    """Return the chance that each row's intervals leave in one tail. Keeping it keeps the level, and a band's reach."""
    tails = np.where(np.isfinite(multiples), special.stdtr(df, -multiples), np.nan)
    if (tails < _LEAST_TAIL).any():
        raise DataError(
            "the intervals are far wider than the standard errors explain, as a prediction interval is. Rubin's "
            "rules pool only confidence intervals."
        )
    return pd.DataFrame(tails).mean().to_numpy()


def _is_adjusted(table: pd.DataFrame, given: Mapping[str, Array]) -> bool:
    """Tell whether p-values allow for several comparisons: as the table says, or else as its statistics show."""
    if "adjust" in table.attrs or "statistic" not in given:
        return bool(table.attrs.get("adjust"))
    unadjusted = 2 * special.stdtr(given["df"], -np.abs(given["statistic"]))
    is_comparison = {"lower", "upper"} <= given.keys() and "std_error" not in table
    return is_comparison and bool((given["p_value"] > _ADJUSTED * unadjusted).any())
