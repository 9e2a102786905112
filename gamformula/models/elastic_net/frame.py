"""From a formula and a table to the rows and columns of a penalised fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.response import frame_with_response
from gamformula.errors import DataError, FormulaError, listing, suggest
from gamformula.families import Family, Response
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.formula.frame import ModelFrame, term_uses
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.formula.values import Column
from gamformula.linalg import Array
from gamformula.memory import check_memory
from gamformula.models.elastic_net.model import column_names
from gamformula.models.elastic_net.numerics.storage import Columns
from gamformula.models.elastic_net.term_columns import sparse_term, term_columns

_COPIES = 5  # of the model matrix, at the peak
_EXTREME = 1e100  # squares of values beyond this, or its reciprocal, are too near the limits of a float


def read_formula(text: str, columns: list[str]) -> Formula:
    """Expand a formula, which must have parametric terms and no others."""
    formula = expand_formula(text, columns)
    if formula.smooths:
        raise formula.smooths[0].error(
            "a smooth needs gf.gam. For a fixed basis here, use ns(), bs() or poly()."
        )
    if not formula.terms:
        raise FormulaError(f"{formula.text} has no terms to penalise. Add some, or use gf.glm.")
    return formula


def model_frame(
    formula: Formula, table: Table, family: Family, labels: Column | None, **arguments: Any
) -> tuple[ModelFrame, Response, list[str]]:
    """Build the model frame. A row with no fold is dropped, like one that lacks any other value."""
    uses = term_uses(formula)
    table.preload(use.node.name for use in uses if isinstance(use.node, Name))
    frame, response, notes = frame_with_response(formula, table, uses, family, **arguments)
    lost = 0 if labels is None else int((labels.missing & frame.used).sum())
    if labels is None or not lost:
        return frame, response, notes
    if lost == len(frame.rows):
        raise DataError("no usable rows: `folds` is missing in all of them")
    frame, response, notes = frame_with_response(
        formula, table, uses, family, keep=~labels.missing, **arguments
    )
    return replace(frame, missing=frame.missing + lost), response, notes


def free_columns(terms: Sequence[CodedTerm], unpenalised: Any) -> Array:
    """Mark the intercept and the columns that `unpenalised` names, by term or singly. Spaces do not matter."""
    is_free = np.array([term.label == INTERCEPT for term in terms for _ in term.names])
    if unpenalised is None:
        return is_free
    places: dict[str, set[int]] = {}
    for at, (label, name) in enumerate((term.label, name) for term in terms for name in term.names):
        places.setdefault(label, set()).add(at)
        places.setdefault(name, set()).add(at)
    by_plain = {_plain(label): found for label, found in places.items()}
    several = isinstance(unpenalised, Iterable) and not isinstance(unpenalised, str)
    for name in map(str, unpenalised if several else [unpenalised]):
        found = places.get(name) or by_plain.get(_plain(name))
        if not found:
            raise FormulaError(
                f"`unpenalised` names {name!r}, which is not a term of the model.{suggest(name, places)} "
                f"The terms are {listing([term.label for term in terms], 10)}."
            )
        is_free[list(found)] = True
    if is_free.all():
        raise FormulaError("`unpenalised` names every term, which leaves nothing to penalise. Use gf.glm.")
    return is_free


def _plain(label: str) -> str:
    return "".join(label.replace("`", "").split())


def model_matrix(
    formula: Formula, terms: Sequence[CodedTerm], rows: Rows, response: Response, is_free: Array
) -> Columns:
    """Return the model's columns. Refuse them if they are too many or too extreme."""
    names, size = column_names(terms), len(rows)
    factor = sparse_term(terms, is_free)
    stored = len(names) - (len(factor.names) if factor else 0)
    check_memory(
        _COPIES * float(size) * stored, f"a model matrix of {size:,} rows and {len(names):,} columns"
    )
    x = term_columns(terms, rows, factor)
    _check_magnitudes(x.magnitudes(), names)
    _check_magnitudes(np.abs(response.y).max(keepdims=True), [formula.response.label])
    return x


def _check_magnitudes(sizes: Array, names: list[str]) -> None:
    extreme = (sizes > _EXTREME) | ((sizes > 0) & (sizes < 1 / _EXTREME))
    if extreme.any():
        at = int(extreme.argmax())
        raise DataError(
            f"{names[at]} has values of size {sizes[at]:.3g}, too extreme to compute with. Rescale it."
        )
