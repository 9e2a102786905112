"""The records of the penalties that terms supply for themselves, and of their sparse maps."""

from typing import Any

from scipy import sparse

from gamformula.design.terms import OwnPenalty
from gamformula.fit.covariance_penalty import CovariancePenalty
from gamformula.storage.records import Entries, Record, read_entries, write_entries

# For each structure, its class and the attribute that holds each entry.
PENALTIES: dict[str, tuple[type, dict[str, str]]] = {
    "covariance": (CovariancePenalty, {"levels": "levels", "to_public": "to_public", "unit": "unit"}),
}


def write_own_penalty(own: OwnPenalty) -> Entries:
    """Return the record of a term's penalty. Its place follows from the terms."""
    kind = {known: name for name, (known, _) in PENALTIES.items()}[type(own.penalty)]
    entries = write_entries(own.penalty, PENALTIES[kind][1])
    written = {name: write_map(value) for name, value in entries.items()}
    return {"structure": kind, "smoothing_parameters": own.parameters, **written}


def read_own_penalty(record: Record, label: str, start: int, model_size: int) -> OwnPenalty:
    """Undo `write_own_penalty`, for the term whose first internal coefficient is `start`."""
    kind, attributes = PENALTIES[record.choice("structure", PENALTIES)]
    values = {name: read_map(value) for name, value in read_entries(record, attributes).items()}
    return OwnPenalty(
        label, record["smoothing_parameters"], kind(start=start, model_size=model_size, **values)
    )


def write_map(value: Any) -> Any:
    """Describe a sparse array by its compressed rows. Anything else is plain data already."""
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
    return rows
