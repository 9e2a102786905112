"""The coefficients of a formula's parametric columns."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Term
from gamformula.linalg import Array, triangular_inverse


def parametric_term(source: ParametricColumns, at: int, aliased: Array) -> Term:
    """Return the term of source `at`, given which columns of its `others` are aliased."""
    return _with_last_factor(_unpenalised(source.others, at, aliased), source)


def _unpenalised(source: ParametricColumns, at: int, aliased: Array) -> Term:
    names = tuple(name for term in source.terms for name in term.names)
    from_public = source.from_public()
    to_columns: Array | int = source.width
    triangle = from_public
    if aliased.any():
        to_columns, triangle = linalg.qr(from_public[:, ~aliased], mode="economic")
    to_public = np.zeros((source.width, len(triangle)))
    to_public[~aliased] = triangular_inverse(triangle)
    return Term(f"parametric {at}", at, names, aliased, from_public, to_columns, to_public, len(triangle))


def _with_last_factor(term: Term, source: ParametricColumns) -> Term:
    """Add a factor with very many levels, whose coefficients are the same in every form."""
    if source.last is None:
        return term
    public = np.argsort(source.served)
    return replace(
        term,
        names=tuple(name for coded in source.terms for name in coded.names),
        aliased=np.append(term.aliased, np.zeros(source.sparse_width, dtype=bool))[public],
        from_public=source.from_public(),
        to_columns=source.width if isinstance(term.to_columns, int) else source.extended(term.to_columns),
        to_public=source.extended(term.to_public)[public],
        free=term.free + source.sparse_width,
    )
