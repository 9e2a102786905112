"""Intervals and pandas output, as every kind of result gives them."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gamformula.errors import FormulaError, choose
from gamformula.formula.rows import NewRows
from gamformula.linalg import Array


def choose_interval(interval: str | None) -> str | None:
    """Read the `interval` argument of `predict`."""
    return None if interval is None else choose("interval", interval, ("confidence", "prediction"))


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a probability."""
    if not (isinstance(level, int | float | np.floating) and 0 < level < 1):
        raise FormulaError(f"level must be between 0 and 1, such as 0.95, not {level!r}")


def critical_value(level: float, df: float) -> float:
    """Return the multiple of a standard error that gives a two-sided interval."""
    check_level(level)
    if np.isinf(df):
        return float(special.ndtri((1 + level) / 2))
    return float(special.stdtrit(df, (1 + level) / 2))


def with_errors(values: Array, errors: Array | None, multiple: float | None) -> dict[str, Array]:
    """Return the quantities that `predict` reports: the fit, and any standard errors and symmetric interval."""
    if errors is None:
        return {"fit": values}
    quantities = {"fit": values, "se": errors}
    if multiple:
        quantities |= {"lower": values - multiple * errors, "upper": values + multiple * errors}
    return quantities


def as_pandas(new: NewRows, columns: dict[str, Array], labels: list[str] | None = None) -> Any:
    """Return one quantity alone or several side by side, on the new data's index.

    With `labels`, each quantity has a column per label.
    """
    spread = {name: new.spread(values) for name, values in columns.items()}
    several = len(spread) > 1
    if labels is not None:
        header = pd.MultiIndex.from_product([list(spread), labels]) if several else labels
        return pd.DataFrame(np.hstack(list(spread.values())), new.index, header)
    if several:
        return pd.DataFrame(
            np.array(list(spread.values())).T, new.index, _header(tuple(spread)).copy(), copy=False
        )
    return pd.Series(spread["fit"], new.index, name="fit", copy=False)


@cache
def _header(names: tuple[str, ...]) -> pd.Index:
    """Make an index once, since that takes longer than predicting a row."""
    return pd.Index(names)
