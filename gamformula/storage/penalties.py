"""The records of the penalties that terms supply for themselves, and of their sparse maps."""

from gamformula.design.terms import OwnPenalty
from gamformula.fit.covariance_penalty import CovariancePenalty
from gamformula.fit.field_penalty import FieldPenalty
from gamformula.storage.maps import read_map, write_map
from gamformula.storage.records import Entries, Record, read_entries, write_entries

# For each structure, its class and the attribute that holds each entry.
PENALTIES: dict[str, tuple[type, dict[str, str]]] = {
    "covariance": (CovariancePenalty, {"levels": "levels", "to_public": "to_public", "unit": "unit"}),
    "field": (
        FieldPenalty,
        {
            "precision": "precision",
            "log_determinant": "log_determinant",
            "rescaling": "rescaling",
            "unpenalised": "free",
            "select": "select",
        },
    ),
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
