"""Read the `folds` argument, and give each row its fold."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, suggest
from gamformula.families import Family, Response
from gamformula.formula.table import Table
from gamformula.formula.values import Column, as_factor
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.storage import Columns
from gamformula.models.elastic_net.numerics.validation import deal_folds

_FEWEST_FOLDS = 2


def fold_labels(table: Table, folds: Any) -> Column | None:
    """Read `folds` if it gives each row's fold; None if it is a count."""
    if isinstance(folds, str):
        if folds not in table:
            raise FormulaError(f"no column named {folds!r} for `folds`.{suggest(folds, table.names)}")
        return table.column(folds)
    if pd.api.types.is_list_like(folds):
        return table.per_row(folds, "folds")
    if not isinstance(folds, int | np.integer) or folds < _FEWEST_FOLDS:
        raise FormulaError(
            f"folds must be a whole number of {_FEWEST_FOLDS} or more, a column name or a value per row, not "
            f"{folds!r}. To fit without cross-validation, give lam a single number."
        )
    return None


def given_folds(labels: Column) -> Array:
    """Return the fold of each usable row, counting from zero."""
    factor = as_factor(labels).drop_unused()
    if len(factor.levels) < _FEWEST_FOLDS:
        raise DataError(
            f"`folds` is {factor.levels[0]!r} in every usable row; cross-validation needs at least "
            f"{_FEWEST_FOLDS} folds"
        )
    return factor.codes


def random_folds(
    x: Columns, names: list[str], offset: Array, response: Response, family: Family, count: int, seed: int
) -> Array:
    """Deal the rows into folds that depend on neither their order nor that of the columns."""
    size = len(offset)
    if count > size:
        raise DataError(
            f"{count} folds need as many rows, but only {size} are usable. Pass "
            f"folds={size} to leave out one row at a time, or give lam a single number."
        )
    by_name = x.sort_keys(sorted(range(len(names)), key=names.__getitem__))
    keys = chain([response.y], by_name, [response.weights, offset])
    strata = family.boundary(response)
    if strata is None:
        strata = np.zeros(size)
    return deal_folds(keys, strata, count, seed)
