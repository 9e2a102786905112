"""The parametric columns, orthogonalised so that forming cross-products loses no accuracy."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from gamformula import linalg
from gamformula.design.columns import Columns, Moments
from gamformula.design.parametric_penalty import ParametricPenalty
from gamformula.formula.coding import CodedTerm, dense_matrix
from gamformula.formula.rows import Rows
from gamformula.linalg import Array, triangular_inverse
from gamformula.matrix import Dense, Indexed, Matrix
from gamformula.parallel import LIGHT_ROWS, SHARD_ROWS

_FEW_COLUMNS = 8  # are light work
_WIDEST_DENSE_FACTOR = 24
_NARROWEST_SPARSE_FACTOR = 250
# A column is aliased if what the earlier ones leave of it is rounding error in its values, or, for
# a variable on its own, a negligible part of its spread (a total that a file stored to ten digits).
_ROUNDING, _NEGLIGIBLE = 1e-12, 1e-8


@dataclass(frozen=True)
class ParametricColumns(Columns):
    """The coded terms X. Wide factors are served as they are, and the rest as ``(X - centre) @ inv(triangle)``.

    Attributes
    ----------
    terms : tuple of CodedTerm
    centre : ndarray
        Zero without an intercept.
    triangle : ndarray
        Upper triangular, so that every leading set of columns keeps its span.
    aliased : ndarray of bool
        The dense columns that those before them determine. Such a column is served as its residual.
    last : int, optional
        The place among the terms of a factor with very many levels. Its columns are served after all the others.
    penalties : mapping
        The user's own, by the terms' labels. Only a fit needs them, so they are not saved.
    """

    terms: tuple[CodedTerm, ...]
    centre: Array
    triangle: Array
    aliased: Array
    last: int | None = None
    penalties: Mapping[str, ParametricPenalty] = field(default_factory=dict)

    by = None

    @classmethod
    def learn(cls, terms: Sequence[CodedTerm], sample: Rows, sum_chunks: Callable[..., Any]) -> Self:
        """Factorise the dense columns, a chunk of rows at a time. `sum_chunks` is `Data.sum`."""
        dense = [term for term in terms if not _is_wide(term)]
        centre = np.zeros(sum(len(term.names) for term in dense))
        if not len(centre) or (len(dense) == 1 and not dense[0].parts):
            return cls(tuple(terms), centre, np.eye(len(centre)), centre.astype(bool))
        if not dense[0].parts:  # there is an intercept, and any central value serves
            some_rows = sample.take(slice(None, None, len(sample) // 1000 + 1))
            centre[1:] = dense_matrix(dense, some_rows)[:, 1:].mean(axis=0)
        most = LIGHT_ROWS if len(centre) <= _FEW_COLUMNS else SHARD_ROWS
        factor, sums, count = sum_chunks(partial(_factorise, dense, centre), most)
        triangle = factor.values / np.sqrt(count)
        means = sums / count
        spread = np.sqrt(np.maximum(np.sum(triangle**2, axis=0) - means**2, 0))
        single = np.array(
            [len(term.parts) == 1 and len(term.names) == 1 for term in dense for _ in term.names], bool
        )
        # Powers of a year are far closer to collinear than that, yet exact; only a plain column is forgiven.
        plain = np.array(["(" not in term.label for term in dense for _ in term.names], bool)
        size = np.hypot(spread, means + centre)
        floors = np.maximum(_ROUNDING * size, _NEGLIGIBLE * spread * (single & plain))
        return cls(tuple(terms), centre, *_reveal_rank(triangle, floors, np.where(size > 0, size, 1)))

    @classmethod
    def learn_penalised(
        cls,
        terms: Sequence[CodedTerm],
        penalties: Mapping[str, ParametricPenalty],
        sample: Rows,
        sum_chunks: Callable[..., Any],
    ) -> Self:
        """Do the same, but only centre and scale the columns that have penalties.

        Those may be nearly collinear, or outnumber the rows, and the penalties keep them all in the model.
        """
        free = cls.learn([term for term in terms if term.label not in penalties], sample, sum_chunks)
        dense = [term for term in terms if not _is_wide(term)]
        is_free = np.array([term.label not in penalties for term in dense for _ in term.names], bool)
        centre, triangle, aliased = np.zeros(len(is_free)), np.eye(len(is_free)), np.zeros_like(is_free)
        centre[is_free], aliased[is_free] = free.centre, free.aliased
        triangle[np.ix_(is_free, is_free)] = free.triangle
        if penalised := [term for term in dense if term.label in penalties]:
            some_rows = sample.take(slice(None, None, len(sample) // 1000 + 1))
            middle = dense_matrix(penalised, some_rows).mean(axis=0) * free.has_intercept
            squares, count = sum_chunks(partial(_squares, penalised, middle))
            spread = np.sqrt(squares / count)
            is_constant = spread <= _ROUNDING * np.abs(middle)
            centre[~is_free] = middle
            triangle[~is_free, ~is_free] = np.where(is_constant, 1 + np.abs(middle), spread)
        return cls(tuple(terms), centre, triangle, aliased, penalties=penalties)

    @property
    def width(self) -> int:
        return sum(len(term.names) for term in self.terms)

    def with_factor_last(self) -> Self:
        """Serve the widest factor last, if it has very many levels and an indicator for each."""
        last = last_factor(self.terms, self.penalties)
        return self if last is None else replace(self, last=last)

    @property
    def sparse_label(self) -> str:
        return self.terms[self.last or 0].label

    @property
    def sparse_width(self) -> int:
        return 0 if self.last is None else len(self.terms[self.last].names)

    @property
    def independent_block(self) -> int:
        return int(self.last is not None)

    @cached_property
    def others(self) -> "ParametricColumns":
        """The source without its `last` factor. Its columns are the first of this one's."""
        if self.last is None:
            return self
        return replace(self, terms=self.terms[: self.last] + self.terms[self.last + 1 :], last=None)

    @cached_property
    def served(self) -> Array:
        """The coded columns, in the order in which they are served."""
        is_last = np.zeros(self.width, dtype=bool)
        if self.last is not None:
            is_last[self.places[self.last]] = True
        return np.argsort(is_last, kind="stable")

    def extended(self, block: Array) -> Array | sparse.csr_array:
        """Extend a map for the `others` by the identity for the `last` factor."""
        if self.last is None:
            return block
        return sparse.csr_array(sparse.block_diag([block, sparse.eye_array(self.sparse_width)]))

    @cached_property
    def labels(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(term.label for term in self.terms)

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is the intercept."""
        return bool(self.terms) and not self.terms[0].parts

    @cached_property
    def places(self) -> list[Array]:
        """Each term's column numbers."""
        ends = np.cumsum([len(term.names) for term in self.terms], dtype=int)
        return [np.arange(end - len(term.names), end) for term, end in zip(self.terms, ends, strict=True)]

    @cached_property
    def dense_places(self) -> Array:
        return np.flatnonzero([not _is_wide(term) for term in self.terms for _ in term.names])

    def aliased_columns(self) -> Array:
        """Mark the `aliased` among all the columns."""
        aliased = np.zeros(self.width, dtype=bool)
        aliased[self.dense_places] = self.aliased
        return aliased

    @cached_property
    def _inverse(self) -> Array:
        return triangular_inverse(self.triangle)

    def from_public(self) -> Array:
        """Return M, for which the coded columns are the served ones times M.

        It is upper triangular but for the place of a `last` factor, with which it is sparse.
        """
        if self.last is not None:
            return self.extended(self.others.from_public())[:, np.argsort(self.served)]
        result = np.eye(self.width)
        dense = self.triangle.copy()
        dense[:1] += dense[:1, :1] * self.centre
        result[np.ix_(self.dense_places, self.dense_places)] = dense
        return result

    def to_public(self) -> Array:
        """Return the inverse of `from_public`."""
        return self.extended(triangular_inverse(self.others.from_public()))[np.argsort(self.served)]

    def needs(self, wanted: Collection[str]) -> list[str]:
        return [part.key for term in self.terms if term.label in wanted for part in term.parts]

    def parts(
        self, rows: Rows, wanted: Collection[str], measure: bool
    ) -> tuple[list[tuple[Array, Matrix]], Moments]:
        parts: list[tuple[Array, Matrix]] = []
        if self.last is not None:
            parts, moments = self.others.parts(rows, wanted, measure)
            factor = self.terms[self.last]
            if factor.label in wanted:
                parts.append((np.arange(self.others.width, self.width), _indicators(factor, rows)))
            return parts, moments
        dense = np.zeros((len(rows), len(self.centre)), order="F")
        at = 0
        for term, places in zip(self.terms, self.places, strict=True):
            if not _is_wide(term):
                if term.label in wanted:
                    dense[:, at : at + len(places)] = term.matrix(rows)
                at += len(places)
            elif term.label in wanted:
                table = term.table()
                parts.append((places, Indexed(term.cells(rows), table.shape[0], table)))
        if self.has_intercept and self.terms[0].label in wanted:
            dense -= self.centre
        orthogonalised = (self._inverse.T @ dense.T).T
        return [*parts, (self.dense_places, Dense(orthogonalised))], Moments()


def last_factor(terms: Sequence[CodedTerm], but: Container[str] = ()) -> int | None:
    """Return the place of the widest term that is one factor, if it has levels enough to be kept sparse."""
    widths = [
        len(term.names) * (_is_wide(term) and _has_indicators(term) and term.label not in but)
        for term in terms
    ]
    return int(np.argmax(widths)) if max(widths, default=0) >= _NARROWEST_SPARSE_FACTOR else None


def _has_indicators(term: CodedTerm) -> bool:
    return len(term.parts) == 1 and term.parts[0].has_indicators


def _indicators(factor: CodedTerm, rows: Rows) -> Indexed:
    """Return a factor's columns. Under treatment contrasts its reference level has none."""
    (part,) = factor.parts
    columns = part.indicated(rows.codes(part.key))
    return Indexed(np.maximum(columns, 0), part.width, factors=(columns >= 0)[:, None].astype(float))


def _is_wide(term: CodedTerm) -> bool:
    return term.categorical and len(term.names) > _WIDEST_DENSE_FACTOR


@dataclass(frozen=True)
class _Triangle:
    """The R of a QR factorisation. Those of two sets of rows add up to that of both."""

    values: Array

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(linalg.triangle(np.vstack([self.values, other.values])))


def _factorise(terms: Sequence[CodedTerm], centre: Array, chunk: Any) -> tuple[_Triangle, Array, int]:
    matrix = dense_matrix(terms, chunk.rows)
    matrix -= centre
    sums = matrix.sum(axis=0)
    return _Triangle(linalg.triangle(matrix)), sums, len(matrix)


def _squares(terms: Sequence[CodedTerm], centre: Array, chunk: Any) -> tuple[Array, int]:
    matrix = dense_matrix(terms, chunk.rows)
    matrix -= centre
    return np.einsum("ij,ij->j", matrix, matrix), len(matrix)


def _reveal_rank(triangle: Array, floors: Array, sizes: Array) -> tuple[Array, Array]:
    """Redo a QR factorisation in order, passing over each column whose residual is below its floor."""
    width = len(floors)
    aliased = np.zeros(width, dtype=bool)
    if len(triangle) == width and (np.abs(triangle.diagonal()) > floors).all():
        return triangle * np.sign(triangle.diagonal())[:, None], aliased
    directions = np.zeros((width, len(triangle)))
    result = np.zeros((width, width))
    for j, column in enumerate(triangle.T):
        for _ in range(2):  # the second sweep removes the first one's rounding error
            shares = directions[:j] @ column
            result[:j, j] += shares
            column = column - shares @ directions[:j]
        length = np.linalg.norm(column)
        aliased[j] = length <= floors[j]
        if aliased[j]:
            result[j, j] = sizes[j]
        else:
            result[j, j] = length
            directions[j] = column / length
    return result, aliased
