"""Evaluate a model's terms, keeping a factor with many levels sparse."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from gamformula.formula.coding import CodedTerm, dense_matrix
from gamformula.formula.rows import Rows
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.factor_columns import FactorColumns
from gamformula.models.elastic_net.numerics.storage import Columns, DenseColumns

_FEWEST_LEVELS = 150
_LEVELS_EACH = 5  # for each other column


def sparse_term(terms: Sequence[CodedTerm], is_free: Array) -> CodedTerm | None:
    """Return a penalised term that has nearly all the columns, and only one of them in any row."""
    widths = [len(term.names) for term in terms]
    at = int(np.argmax(widths))
    term, width, first = terms[at], widths[at], sum(widths[:at])
    if (
        width < max(_FEWEST_LEVELS, _LEVELS_EACH * (len(is_free) - width))
        or is_free[first : first + width].any()
    ):
        return None
    is_disjoint = all(
        part.has_indicators or (part.contrast, part.size) == ("numeric", 1) for part in term.parts
    )
    return term if is_disjoint else None


def term_columns(terms: Sequence[CodedTerm], rows: Rows, factor: CodedTerm | None) -> Columns:
    """Return the columns of all the terms, of which `factor` is any `sparse_term`."""
    if factor is None:
        return DenseColumns(dense_matrix(terms, rows).T)
    is_level = np.repeat([term is factor for term in terms], [len(term.names) for term in terms])
    own = factor.table()[factor.cells(rows)].tocoo()
    values = own.data.astype(float)
    for part in factor.parts:
        if part.contrast == "numeric":
            values *= rows.numbers(part.key).ravel()[own.row]
    levels = sparse.csc_array(
        (values, (own.col + is_level.argmax(), own.row)), shape=(len(is_level), len(rows))
    )
    others = dense_matrix([term for term in terms if term is not factor], rows)
    return FactorColumns(levels, DenseColumns(others.T), np.flatnonzero(~is_level))
