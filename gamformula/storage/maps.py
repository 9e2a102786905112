"""The records of sparse matrices, and of those that differ from one by a low rank."""

from typing import Any

from scipy import sparse

from gamformula.matrix import NearlySparse
from gamformula.storage.records import Record


def write_map(value: Any) -> Any:
    """Describe a sparse array by its compressed rows. Anything else is plain data already."""
    if isinstance(value, NearlySparse):
        return {**write_map(value.base), "left": value.left, "right": value.right}
    if not sparse.issparse(value):
        return value
    rows = sparse.csr_array(value)
    return {"values": rows.data, "columns": rows.indices, "row_starts": rows.indptr, "width": rows.shape[1]}


def read_map(entry: Any) -> Any:
    """Undo `write_map`."""
    if not isinstance(entry, Record):
        return entry
    shape = (len(entry["row_starts"]) - 1, entry["width"])
    rows = sparse.csr_array((entry["values"], entry["columns"], entry["row_starts"]), shape=shape)
    rows.check_format()  # compiled code would trust a damaged file's indices
    return NearlySparse(rows, entry["left"], entry["right"]) if "left" in entry else rows
