"""The Symmetric and Factorisation interfaces: all that fitting and inference do with coefficient-sized matrices.

XᵀWX, the penalised Hessian, its inverse and the covariance are `Symmetric`. How they are stored and factorised
is known only in this package. The matrices of one model are all stored alike, and only those can be combined.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.core import LinearMap
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.transform import Transform

Sampler = Callable[[np.random.Generator, int], Array]


class Root(NamedTuple):
    """A square root: ``columns @ columns.T``, plus what `of_core` stands for on a model's large terms."""

    columns: Array
    of_core: Array | None = None

    def difference(self, other: "Root", factor: float) -> "Root":
        """Return ``factor * (self - other)``."""
        columns = factor * (self.columns - other.columns)
        return Root(columns, None if self.of_core is None else factor * (self.of_core - other.of_core))


class Symmetric(ABC):
    """A symmetric matrix A with a row and a column for each coefficient."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def dense_size(self) -> int:
        """How many of the first coefficients have all their entries stored. A `block` of these is cheap."""

    @property
    def is_dense(self) -> bool:
        """Whether `toarray` costs nothing."""
        return self.dense_size == self.size

    @property
    def has_corners(self) -> bool:
        """Whether each term's `corner` and `schur_complement` can be had, and XᵀWX put in a `sandwich`.

        They cannot if several large terms are linked. Products with vectors must then serve.
        """
        return True

    # Entries

    @abstractmethod
    def diagonal(self) -> Array:
        """Return the diagonal."""

    @abstractmethod
    def at(self, rows: Array, columns: Array) -> Array:
        """Return single entries, as indexing does. Those that XᵀWX + S can have are cheap."""

    @abstractmethod
    def block(self, places: slice | Array) -> Array:
        """Return the entries in some rows and the same columns. Any beyond `dense_size` must be given last."""

    @abstractmethod
    def corner(self, term: slice) -> LowRank:
        """Return one term's `block`, in a form that stays small however many levels the term has."""

    @abstractmethod
    def toarray(self) -> Array:
        """Return all the entries."""

    @abstractmethod
    def is_finite(self) -> bool:
        """Tell whether no entry has overflowed."""

    # Arithmetic

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def __mul__(self, factor: float) -> Self: ...

    def __sub__(self, other: Self) -> Self:
        return self + other * -1.0

    @abstractmethod
    def __matmul__(self, vectors: Array) -> Array: ...

    def columns_times(self, places: slice | Array, vectors: Array) -> Array:
        """Return the product of some of the columns with shorter vectors."""
        padded = np.zeros((self.size, vectors.shape[1]))
        padded[places] = vectors
        return self @ padded

    @abstractmethod
    def plus(self, penalty: PenaltyMatrix) -> Self:
        """Return A + S."""

    @abstractmethod
    def plus_squares(self, roots: Sequence[Root]) -> Self:
        """Add the square of each root."""

    @abstractmethod
    def plus_product(self, left: Array, right: Array) -> Self:
        """Add ``left @ right.T``, which must be symmetric."""

    @abstractmethod
    def sandwich(self, penalty: PenaltyMatrix) -> Self:
        """Return ASA."""

    @abstractmethod
    def transformed(self, transform: Transform) -> Self:
        """Return TATᵀ. Beyond the densely stored coefficients, T can differ from the identity only by a low rank."""

    @abstractmethod
    def masked(self, kept: Array) -> Self:
        """Put zeros in the rows and columns that are not `kept`. In an inverse, none may be tied to a kept one."""

    @abstractmethod
    def on_pattern(self) -> Self:
        """Keep only the entries that XᵀWX can have. They are all that the quadratic form of a fitted row needs."""

    # Traces

    @abstractmethod
    def product_trace(self, other: Self) -> float:
        """Return tr(AB), where A is XᵀWX or the Hessian."""

    def penalty_diagonal(self, penalty: PenaltyMatrix) -> Array:
        """Return the diagonal of AS."""
        diagonal = self.diagonal() * penalty.diagonal
        if penalty.dense is not None:
            leading = slice(len(penalty.dense))
            diagonal[leading] += np.einsum("ij,ij->i", self.block(leading), penalty.dense)
        if penalty.sparse is not None:
            entries = penalty.sparse.tocoo()
            diagonal += np.bincount(entries.row, entries.data * self.at(entries.row, entries.col), self.size)
        return diagonal

    @abstractmethod
    def pair_traces(self, other: Self, penalties: Sequence[PenaltyMatrix]) -> Array:
        """Return the matrix of tr(A Sⱼ B Sₖ)."""

    def diagonal_pair_traces(self, other: Self, diagonals: Array) -> Array:
        """Return the `pair_traces` of diagonal penalties, which are given as rows."""
        return self.pair_traces(other, [PenaltyMatrix(diagonal) for diagonal in diagonals])

    # Decompositions

    @abstractmethod
    def factorise(self) -> "Factorisation":
        """Factorise a penalised Hessian, or raise `NotPositiveDefinite`."""

    def factorise_among(self, kept: Array) -> "Factorisation":
        """Factorise the rows and columns that are `kept`, with the identity in place of the others."""
        return self.masked(kept).plus(PenaltyMatrix(1.0 - kept)).factorise()

    @abstractmethod
    def schur_complement(self, term: slice) -> LowRank:
        """Return what is left of a term's `corner` when all other coefficients are eliminated."""

    @abstractmethod
    def sampler(self) -> Sampler:
        """Return a function that draws so many normal vectors with this covariance, as columns."""


class Factorisation(ABC):
    """A factorised positive definite matrix H, such as XᵀWX + S.

    Attributes
    ----------
    log_determinant : float
    """

    log_determinant: float

    @abstractmethod
    def solve(self, right: Array) -> Array:
        """Return H⁻¹ times a vector or some columns."""

    @abstractmethod
    def inverse(self) -> Symmetric:
        """Return H⁻¹, without forming more entries than the storage needs."""

    @abstractmethod
    def inverse_root(self, axes: LinearMap | None = None) -> Root:
        """Return a root of H⁻¹ that is upper triangular, or would be once `axes` were applied to it."""
