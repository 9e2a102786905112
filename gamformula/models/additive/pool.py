"""`pool`: one table from those of several imputed data sets."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from gamformula.errors import FormulaError, choose
from gamformula.inference.interval_scales import SCALES
from gamformula.inference.pooling import pool_tables
from gamformula.models.additive.fit import Fit
from gamformula.report.summary import Summary
from gamformula.threads import numerics


@numerics()
def pool(
    tables: Iterable[pd.DataFrame | Fit | Summary], *, scale: str | None = None, df: float | None = None
) -> pd.DataFrame:
    """Combine one table from each imputed data set by Rubin's rules.

    Parameters
    ----------
    tables : list of DataFrame, Fit or Summary
        Tables of estimates and standard errors with the same rows, such as those of `effect`, `means` or
        ``predict(se=True)``. A fit or a summary stands for its parametric coefficients.
    scale : str, optional
        Where to pool: a link's name, such as "log" or "logit", or "loglog" or "atanh". By default it is the scale
        on which a row's intervals are symmetric, so ratios are pooled as logs and probabilities stay in range.
        A table with no intervals is pooled as it stands.
    df : float, optional
        The degrees of freedom of complete data. By default, those that the tables record, or else infinity.

    Returns
    -------
    DataFrame
        The tables' rows and columns, with `df` (Barnard and Rubin 1999) and `missing_information`, the fraction
        that the missing values cost. Intervals keep their level. Adjusted p-values are adjusted again, by
        Holm's method.

    Raises
    ------
    DataError
        If the rows do not match, as when effects are on different grids.
    """
    if isinstance(tables, pd.DataFrame) or not isinstance(tables, Iterable):
        raise FormulaError("pool takes a list with a table or a fit for each imputed data set")
    frames = [_as_table(each) for each in (tables.values() if isinstance(tables, Mapping) else tables)]
    if len(frames) < 2:
        raise FormulaError(f"pooling needs at least two imputations, not {len(frames)}")
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise FormulaError(f"df must be a positive number, not {df!r}")
    return pool_tables(frames, None if scale is None else choose("scale", scale, SCALES), df)


def _as_table(given: Any) -> pd.DataFrame:
    if isinstance(given, Fit):
        given = given.summary()
    if isinstance(given, Summary):
        return given.parametric
    if not isinstance(given, pd.DataFrame):
        raise FormulaError(
            f"pool takes tables of estimates and standard errors, or fits, not {type(given).__name__}. "
            "For predictions, pass se=True."
        )
    if given.attrs.get("interval") == "prediction":
        raise FormulaError(
            "Rubin's rules do not pool a prediction interval. Take quantiles of all the fits' draws from "
            'sample(type="prediction").'
        )
    return given
