"""Block-diagonal changes of coordinates, applied to coefficient-sized things and never to rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse

from gamformula.linalg import Array

_LARGEST_MERGED = 64  # rows or columns


@dataclass(frozen=True)
class NearlySparse:
    """The matrix ``base + left @ right.T``, for a sparse base: a constraint on a term with very many columns."""

    base: sparse.csr_array
    left: Array
    right: Array

    __array_ufunc__ = None  # so that an array on the left leaves its product to `__rmatmul__`

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def T(self) -> "NearlySparse":
        return NearlySparse(sparse.csr_array(self.base.T), self.right, self.left)

    def __matmul__(self, vectors: Array) -> Array:
        return self.base @ vectors + self.left @ (self.right.T @ vectors)

    def __rmatmul__(self, rows: Array) -> Array:
        return (self.T @ rows.T).T

    def times(self, other: "NearlySparse") -> "NearlySparse":
        """Return the product (B + LRᵀ)(C + UVᵀ) = BC + L(CᵀR)ᵀ + ((B + LRᵀ)U)Vᵀ."""
        left, right = (
            np.hstack([self.left, self @ other.left]),
            np.hstack([other.base.T @ self.right, other.right]),
        )
        return NearlySparse(self.base @ other.base, left, right)

    def toarray(self) -> Array:
        return self.base.toarray() + self.left @ self.right.T


class _Transformable(Protocol):
    def transformed(self, transform: "Transform") -> Self: ...


Matrix = TypeVar("Matrix", bound=_Transformable)


@dataclass(frozen=True)
class Transform:
    """A block-diagonal matrix T. It leaves any coefficients beyond its last block as they are.

    Attributes
    ----------
    blocks : tuple of ndarray, sparse array, NearlySparse or int
        An integer stands for the identity of that size.
    """

    blocks: tuple[Any, ...]

    @cached_property
    def spans(self) -> list[tuple[slice, slice]]:
        """The rows and the columns of each block."""
        spans, row, column = [], 0, 0
        for block in self.blocks:
            height, width = (block, block) if isinstance(block, int) else block.shape
            spans.append((slice(row, row := row + height), slice(column, column := column + width)))
        return spans

    @cached_property
    def transposed(self) -> "Transform":
        return Transform(tuple(block if isinstance(block, int) else block.T for block in self.blocks))

    @cached_property
    def _array(self) -> Array | None:
        """The blocks as one array, if that is so small that one product costs less than several."""
        if not self.blocks:
            return None
        height, width = (span.stop for span in self.spans[-1])
        return self._product(np.eye(width)) if max(height, width) <= _LARGEST_MERGED else None

    def __matmul__(self, vectors: Array) -> Array:
        whole = self._array
        if whole is not None and whole.shape[1] == vectors.shape[0]:
            return whole.dot(vectors)
        return self._product(vectors)

    def _product(self, vectors: Array) -> Array:
        parts = [
            vectors[columns] if isinstance(block, int) else block @ vectors[columns]
            for block, (_, columns) in zip(self.blocks, self.spans, strict=True)
        ]
        return np.concatenate([*parts, vectors[self.spans[-1][1].stop if self.spans else 0 :]])

    def _leading(self, first: int) -> "Transform":
        """Return the part that acts on the first coefficients. Any block that goes on must end in the identity."""
        blocks = []
        for block, (_, columns) in zip(self.blocks, self.spans, strict=True):
            beyond = columns.stop - first
            if beyond <= 0:
                blocks.append(block)
            elif columns.start < first:
                blocks.append(block - beyond if isinstance(block, int) else block[:-beyond, :-beyond])
        return Transform(tuple(blocks))

    def split(self, first: int, size: int) -> tuple["Transform", NearlySparse | None]:
        """Return the leading part, and the rest if it is not the identity. It can differ only by a low rank."""
        leading = self._leading(first)
        lefts, rights = [], []
        for block, (_, columns) in zip(self.blocks, self.spans, strict=True):
            if columns.start >= first and isinstance(block, NearlySparse):
                padding = ((columns.start - first, size - columns.stop), (0, 0))
                lefts.append(np.pad(block.left, padding))
                rights.append(np.pad(block.right, padding))
        if not lefts:
            return leading, None
        return leading, NearlySparse(
            sparse.eye_array(size - first, format="csr"), np.hstack(lefts), np.hstack(rights)
        )

    def congruent(self, matrix: Matrix) -> Matrix:
        """Return ``T @ matrix @ T.T``, for a `Symmetric` matrix."""
        return matrix.transformed(self) if self.blocks else matrix
