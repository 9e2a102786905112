"""The coefficients of a formula's parametric columns: first those that are free, then any that the user penalises."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
from scipy import linalg

from gamformula.design.coordinates import Penalised, diagonalise
from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Term
from gamformula.linalg import Array, triangular_inverse

_FAR = (
    1e5  # a column's centre, as a multiple of its spread, beyond which cross-products would lose the spread
)


class ParametricDraft:
    """Source `at` before its aliases are removed. Only unpenalised directions can be aliased.

    Attributes
    ----------
    source : ParametricColumns
        Without any `last` factor, which is never dropped.
    penalties : dict
        By the term's place.
    is_free : ndarray of bool
        Whether each public coefficient stands for an unpenalised direction.
    directions : ndarray
        Those directions, as the columns at the same places.
    """

    def __init__(self, source: ParametricColumns, at: int, zero: Container[str]) -> None:
        """Leave out the penalties whose smoothing parameters are `zero`."""
        self._whole, self.at, self.source = source, at, source.others
        left = {self.source.labels.index(label): own.without(zero) for label, own in source.penalties.items()}
        self.penalties = {place: penalty for place, penalty in left.items() if penalty.roots}
        self.is_free = np.ones(self.source.width, dtype=bool)
        self.directions = np.eye(self.source.width)
        for place, penalty in self.penalties.items():
            own = self.source.places[place]
            pivots, null = penalty.null_space()
            self.is_free[own] = np.isin(own, own[pivots])
            self.directions[np.ix_(own, own[pivots])] = null

    def as_columns(self) -> Array:
        """Return the `directions` in the columns' coefficients."""
        from_public = self.source.from_public()
        return from_public @ self.directions if self.penalties else from_public

    def term(self, aliased: Array) -> tuple[Term, list[Penalised]]:
        """Return the term, given the coefficients to hold at zero, and its penalties at their places within it."""
        source = self.source
        from_public, kept = source.from_public(), self.is_free & ~aliased
        to_columns: Array | int = source.width
        triangle = from_public
        if not kept.all() or self.penalties:
            to_columns, triangle = linalg.qr(self.as_columns()[:, kept], mode="economic")
        to_public = np.zeros((source.width, len(triangle)))
        to_public[kept] = triangular_inverse(triangle)

        parts: list[Penalised] = []
        if self.penalties:
            to_public = self.directions @ to_public
            for place in self.penalties:
                added, part = self._penalised(place, aliased, from_public, to_public.shape[1])
                to_public = np.hstack([to_public, added])
                to_columns = np.hstack([to_columns, from_public @ added])
                parts.append(part)
        names = tuple(name for term in source.terms for name in term.names)
        term = Term(
            label=f"parametric {self.at}",
            source=self.at,
            names=names,
            aliased=aliased,
            from_public=from_public,
            to_columns=to_columns,
            to_public=to_public,
            free=len(triangle),
        )
        return _with_last_factor(term, self._whole, bool(parts)), parts

    def _penalised(
        self, place: int, aliased: Array, from_public: Array, start: int
    ) -> tuple[Array, Penalised]:
        """Return the public form of one term's penalised coefficients, which follow `start` others."""
        source, penalty = self.source, self.penalties[place]
        is_kept = ~aliased[source.places[place]]
        own = source.places[place][is_kept]
        public = np.eye(source.width)[:, own]
        # The intercept takes up a centre that is very far out. That changes neither the fit nor the penalty.
        centres = np.zeros(source.width)
        is_far = np.abs(source.centre) > _FAR * source.triangle.diagonal()
        centres[source.dense_places] = np.where(is_far, source.centre, 0)
        public[0] -= centres[own]

        found = diagonalise([root[:, is_kept] for root in penalty.roots], from_public @ public)
        added = public @ found.to_public[:, found.free :]
        return added, Penalised(penalty.parameters, found, slice(start, start + added.shape[1]))


def _with_last_factor(term: Term, source: ParametricColumns, is_penalised: bool) -> Term:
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
        free=term.free if is_penalised else term.free + source.sparse_width,
    )
