"""gam's `nei` argument: which rows cross-validation leaves out together, and may be correlated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.data.source import Source
from gamformula.errors import DataError, FormulaError
from gamformula.fit.ncv import Neighbourhoods
from gamformula.formula.table import Table
from gamformula.formula.values import as_factor
from gamformula.inference.robust.neighbours import neighbourhood_sandwich
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.additive.dependence import named_column, without_elimination
from gamformula.models.additive.model import Model
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_FORMS = (
    "`nei` must be a number of rows on either side, the name of a column of groups, a list with the "
    'positions of each row\'s neighbours, or {"drop": [positions, ...], "predict": [positions, ...]}'
)


def check_ncv(nei: Any, method: str, source: Source) -> None:
    """Refuse, before any work, a request for cross-validation that cannot be met."""
    if method == "NCV":
        source.require_memory('method="NCV" needs the rows in memory')
    elif nei is not None:
        raise FormulaError('`nei` is for method="NCV". For a smooth over regions, see `neighbours`.')


def with_neighbourhoods(
    prepared: Prepared, options: FitOptions, table: Table, nei: Any
) -> tuple[Prepared, FitOptions]:
    """Set a model up for cross-validation."""
    large = prepared.layout.sparse_sources()
    prepared = without_elimination(prepared, large, "is cross-validated", 'Use method="REML".')
    if nei is None:
        return prepared, replace(options, neighbourhoods=Neighbourhoods.singletons(prepared.totals.rows))
    used = np.flatnonzero(prepared.used)
    dropped, predicted = (matrix[:, used] for matrix in _read(nei, table, prepared.used))
    sizes = np.diff(dropped.indptr)[np.diff(predicted.indptr) > 0]
    if not sizes.any():
        raise DataError("`nei` has no neighbourhood that both drops and predicts rows of the fit")
    if sizes.max() == len(used):
        raise DataError(f"a neighbourhood in `nei` drops all {len(used):,} rows. Make it smaller.")
    remark = f"Smoothness was chosen over {len(sizes):,} neighbourhoods of up to {sizes.max():,} rows."
    if not options.robust and sizes.max() > 1:
        remark += " Standard errors and tests allow for correlation within those."
    return (
        replace(prepared, remarks=[*prepared.remarks, remark]),
        replace(options, neighbourhoods=Neighbourhoods(dropped, predicted)),
    )


def with_neighbourhood_covariance(model: Model, optimum: Optimum, neighbourhoods: Neighbourhoods) -> Model:
    """Allow for correlation within any neighbourhoods of several rows."""
    if neighbourhoods.are_single or not model.posterior.scale > 0:
        return model
    sandwich, df = neighbourhood_sandwich(optimum.problem, neighbourhoods, model.design, model.posterior)
    statistics = model.statistics
    if df < statistics.residual_df:
        statistics = replace(statistics, clusters=round(df) + 1)
    return replace(model, posterior=replace(model.posterior, sandwich=sandwich), statistics=statistics)


def _read(nei: Any, table: Table, used: Array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the rows of the table that each neighbourhood drops, and those that it predicts."""
    rows = len(table)
    each = sparse.eye_array(rows, dtype=bool, format="csr")
    if isinstance(nei, str):
        return (_groups(table, nei, used),) * 2
    if isinstance(nei, int | np.integer) and not isinstance(nei, bool) and nei >= 0:
        reach = min(int(nei), rows - 1)
        check_memory(6.0 * rows * (2 * reach + 1), f"leaving out {nei:,} rows on either side of each")
        offsets = np.arange(-reach, reach + 1)
        band = sparse.diags_array(np.ones(len(offsets)), offsets=offsets, shape=each.shape, format="csr")
        return band, each
    if isinstance(nei, Mapping):
        if "drop" not in nei or set(nei) - {"drop", "predict"}:
            raise FormulaError(f"{_FORMS}. This one has the keys {', '.join(map(repr, list(nei)[:5]))}.")
        dropped, predicted = _marked(nei["drop"], rows), _marked(nei.get("predict", nei["drop"]), rows)
        if dropped.shape != predicted.shape:
            raise DataError(
                f'`nei` has {dropped.shape[0]:,} entries under "drop" but {predicted.shape[0]:,} under '
                '"predict". Each needs one for every neighbourhood.'
            )
        return dropped, predicted
    if (neighbours := _marked(nei, rows)).shape != each.shape:
        raise DataError(
            f"`nei` as a list needs an entry for each of the {rows:,} rows; it has {neighbours.shape[0]:,}. "
            'For folds, pass {"drop": folds}.'
        )
    return neighbours + each, each


def _groups(table: Table, name: str, used: Array) -> sparse.csr_array:
    column = named_column(table, name, "nei")
    if (unknown := column.missing & used).any():
        raise DataError(
            f"`nei`: {name!r} is missing in row {table.index[unknown.argmax()]}. Give it a group."
        )
    codes = pd.factorize(as_factor(column).codes[used])[0]
    return _matrix(codes, np.flatnonzero(used), (codes.max() + 1, len(table)))


def _marked(lists: Any, rows: int) -> sparse.csr_array:
    """Turn lists of row positions into the rows of a matrix."""
    if isinstance(lists, str) or not isinstance(lists, Sequence | np.ndarray | pd.Series) or not len(lists):
        raise FormulaError(f"{_FORMS}, not {lists!r:.60}")
    entries = []
    for at, entry in enumerate(lists):
        positions = np.asarray(list(entry) if isinstance(entry, set | frozenset) else entry)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise FormulaError(f"{_FORMS}. Entry {at} is {entry!r:.60}, not a list of integers.")
        if (outside := (positions < 0) | (positions >= rows)).any():
            raise DataError(
                f"entry {at} of `nei` has the position {positions[outside][0]}, but the rows go from 0 to "
                f"{rows - 1}"
            )
        entries.append(positions.astype(np.intp))
    owners = np.repeat(np.arange(len(entries)), [len(positions) for positions in entries])
    return _matrix(owners, np.concatenate(entries), (len(entries), rows))


def _matrix(owners: Array, positions: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(owners), dtype=bool), (owners, positions)), shape=shape)
