"""Find the rows of a table that a model can be fitted to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gamformula.formula.lagging import read_pasts
from gamformula.formula.reading import positive_weights, read_argument, read_columns
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.values import Column
from gamformula.linalg import Array


def usable_rows(
    table: Table, nodes: Sequence[Node], env: Mapping[str, Any], weights: Any = None, offset: Any = None
) -> tuple[dict[str, Column], Array, Array, Array | None, Array | None]:
    """Return the columns that `nodes` name, the complete rows, the usable rows, the weights and the offset."""
    columns, complete = read_columns(table, nodes, table, env)
    pasts, has_past = read_pasts(table, nodes, columns, env)
    complete &= has_past
    prior, extra = read_argument(table, weights, "weights"), read_argument(table, offset, "offset")
    for values in (prior, extra):
        complete &= ~np.isnan(values) if values is not None else True
    usable = complete if prior is None else complete & positive_weights(prior, table, weights)
    return {**columns, **pasts}, complete, usable, prior, extra


def why_no_rows(table: Table, columns: dict[str, Column], complete: Array) -> str:
    """Explain why no row is usable."""
    if not len(table):
        return "no usable rows: the data is empty"
    if complete.any():
        return "no usable rows: every row has weight zero"
    gaps = sorted(((int(column.missing.sum()), name) for name, column in columns.items()), reverse=True)
    worst = ", ".join(f"{name!r} lacks {count:,}" for count, name in gaps[:5] if count)
    return f"no usable rows: each of the {len(table):,} has a missing value ({worst or 'in the weights or offset'})"
