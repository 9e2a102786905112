"""Rows go by position, so refuse labels that would pair the responses with the data otherwise."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gamformula.errors import DataError


def check_order(responses: Any, data: Any, columns: Any) -> None:
    """Compare the labels of the user's two tables. `columns` is the data as a DataFrame or a dict."""
    of_data = _indexes(data)
    for own in _indexes(responses):
        if any(own.equals(index) or _as_text(own).equals(_as_text(index)) for index in of_data):
            continue
        if any(_conflict(own, index) for index in of_data):
            raise DataError(
                "`responses` and the data label their rows differently. To match them by label, pass "
                "responses.loc[data.index]; to match them by position, responses.set_axis(data.index)."
            )
        if own.is_unique and not _is_count(own):
            _check_identifiers(_as_text(own), columns)


def _check_identifiers(labels: pd.Index, columns: Any) -> None:
    """Refuse labels that a column of the data has in another order, unless some column has them in theirs."""
    orders = {
        name: _as_text(pd.Index(own))
        for name, own in columns.items()
        if isinstance(own, pd.Series) and len(own) and str(own.iloc[0]) in labels
    }
    names = [name for name, order in orders.items() if labels.isin(order).all()]
    if names and not any(map(labels.equals, orders.values())):
        raise DataError(
            f"`responses` labels its rows by the data's column {names[0]!r}, but in another order. To match them "
            f"by label, pass responses.loc[data[{names[0]!r}]]; by position, responses.reset_index(drop=True)."
        )


def _indexes(table: Any) -> list[pd.Index]:
    """Return the index of a DataFrame, or the distinct ones of a dict's Series. Other tables have none."""
    if isinstance(table, pd.DataFrame):
        return [table.index]
    found: list[pd.Index] = []
    for part in table.values() if isinstance(table, Mapping) else []:
        if isinstance(part, pd.Series) and not any(map(part.index.equals, found)):
            found.append(part.index)
    return found


def _conflict(own: pd.Index, of_data: pd.Index) -> bool:
    """Tell whether two different indexes share labels. A mere count of the rows must share them all."""
    shared = own.to_flat_index().isin(of_data.to_flat_index()) | _as_text(own).isin(_as_text(of_data))
    return bool(shared.all() if _is_count(own) else shared.any())


def _is_count(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _as_text(index: pd.Index) -> pd.Index:
    """As in a file, 7 and "7" are one label."""
    return index.to_flat_index().map(str).astype(object)
