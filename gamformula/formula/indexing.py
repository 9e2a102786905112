"""R's indexing, counted from 1: ``K[1]``, ``K[-1]``, ``M[, 2]``, ``L[["a"]]`` and ``L$a``.

Only the entries of arrays, lists, dicts and tables can be reached, never an object's attributes.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gamformula.errors import Unsuitable, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.arguments import is_column, is_text
from gamformula.formula.values import Factor, Numeric, Value
from gamformula.linalg import Array

_NO_ROWS = "a formula cannot pick rows of the data. Filter the table instead."


def pick(target: Value, indices: Sequence[Value], single: bool) -> Value:
    """Index a value. An index of None takes everything, and with `single` the result is one entry."""
    if any(map(is_column, indices)):
        raise Unsuitable(
            _NO_ROWS
            if is_column(target)
            else "an index must be a constant. To look values up by a column, add them to the table."
        )
    if is_column(target):
        return _from_columns(target, indices)
    if isinstance(target, pd.DataFrame):
        return _from_table(target, indices, single)
    if isinstance(target, Mapping):
        return _from_dict(target, _only(indices), single)
    if isinstance(target, list | tuple | range) and len(indices) == 1:
        entries = [target[at] for at in _places(indices[0], len(target), single)]
        return entries[0] if single else entries
    return _from_array(_as_array(target), indices, single)


def _as_array(target: Value) -> Array:
    if not isinstance(target, np.ndarray | np.generic | int | float | str) and not _is_sequence(target):
        raise Unsuitable(
            f"only vectors, matrices, lists and dicts can be indexed, not a {type(target).__name__}"
        )
    try:
        return np.atleast_1d(target)
    except ValueError:
        raise Unsuitable("this is no matrix, since its rows differ in length") from None


def _is_sequence(target: Value) -> bool:
    return isinstance(target, list | tuple | range | pd.Series | pd.Index | pd.api.extensions.ExtensionArray)


def _only(indices: Sequence[Value]) -> Value:
    if len(indices) != 1:
        raise Unsuitable(f"this takes one index, not {len(indices)}")
    return indices[0]


def _from_array(values: Array, indices: Sequence[Value], single: bool) -> Array:
    if len(indices) != values.ndim:
        example = "as in K[c(1, 2)]" if values.ndim == 1 else "as in M[1, ] for a row or M[, 1] for a column"
        raise Unsuitable(f"this takes {values.ndim} ind{'ex' if values.ndim == 1 else 'ices'}, {example}")
    places = [_places(index, size, single) for index, size in zip(indices, values.shape, strict=True)]
    return values[np.ix_(*places)].squeeze()


def _from_dict(entries: Mapping, index: Value, single: bool) -> Value:
    if not is_text(index) and not all(isinstance(key, str) for key in entries):
        raise Unsuitable(
            "a number could be a position or a key of this dict. Give it text keys, or pass a list."
        )
    values = list(entries.values())
    picked = [values[at] for at in _places(index, len(values), single, list(map(str, entries)))]
    return picked[0] if len(picked) == 1 else picked


def _from_table(table: pd.DataFrame, indices: Sequence[Value], single: bool) -> Value:
    if len(indices) > 2:
        raise Unsuitable(f"a table takes one or two indices, not {len(indices)}")
    rows = _places(indices[0] if indices[1:] else None, len(table), False, list(map(str, table.index)))
    columns = _places(indices[-1], table.shape[1], single, list(map(str, table.columns)))
    return table.iloc[rows, columns].squeeze()


def _from_columns(matrix: Numeric | Factor, indices: Sequence[Value]) -> Numeric:
    """Take some columns of a matrix that has a row for each row of the data."""
    if isinstance(matrix, Factor) or len(indices) != 2 or indices[0] is not None:
        raise Unsuitable(_NO_ROWS)
    if not len(matrix.values):  # with no rows, a column of arrays has no width to show
        return Numeric(np.zeros(0))
    places = _places(indices[1], matrix.width, False, matrix.names)
    values = matrix.values.reshape(-1, matrix.width)[:, places]
    if len(places) == 1:
        return Numeric(values[:, 0])
    return Numeric(values, tuple(matrix.names[at] for at in places))


def _places(index: Value, size: int, single: bool, names: Sequence[str] = ()) -> Array:
    """Turn an index into positions counted from 0."""
    if index is None:
        places = np.arange(size)
    elif is_text(index):
        places = np.array([_place_of(name, names) for name in arguments.labels(index, "an index")])
    elif isinstance(index, np.ndarray) and index.dtype == bool:
        if index.size != size:
            raise Unsuitable(f"a logical index needs {size} values, not {index.size}")
        places = np.flatnonzero(index)
    else:
        places = _counted(arguments.finite(index, "an index"), size)
    if not len(places):
        raise Unsuitable("this index leaves nothing")
    if single and len(places) > 1:
        raise Unsuitable("[[ ]] takes one entry. For several, write [c(1, 2)].")
    return places


def _place_of(name: str, names: Sequence[str]) -> int:
    if not names:
        raise Unsuitable(f"there is no entry {name!r}: only a dict or a DataFrame has names")
    if name not in names:
        raise Unsuitable(f"there is no entry {name!r}.{suggest(name, names)} The names are {listing(names)}.")
    return list(names).index(name)


def _counted(numbers: Array, size: int) -> Array:
    """Read positions counted from 1. Negative ones say what to leave out."""
    if (numbers == 0).any():
        raise Unsuitable("a formula counts from 1, as R does, so there is no entry 0")
    if (numbers != np.round(numbers)).any():
        raise Unsuitable("an index must be a whole number")
    if (furthest := np.abs(numbers).max(initial=0)) > size:
        raise Unsuitable(f"there is no entry {furthest:g} among {size}")
    places = np.abs(numbers).astype(np.intp) - 1
    if (numbers > 0).all():
        return places
    if (numbers > 0).any():
        raise Unsuitable("an index cannot mix positions to take with negative ones to leave out")
    return np.delete(np.arange(size), places)
