"""Factorise a matrix that is stored in full, yet is block diagonal but for a few rows and columns, its border.

The smooths of a `by` factor's levels share no rows of data, so each has a block. With the blocks D = (MᵀM)⁻¹ first,

    [D   B]   [M⁻¹  0] [M⁻ᵀ  W ]
    [Bᵀ  A] = [Wᵀ   L] [0    Lᵀ],    W = MB,    LLᵀ = A − WᵀW.
"""

from typing import Self

import numpy as np

from gamformula.linalg import Array, Cholesky, NotPositiveDefinite, triangular_inverse
from gamformula.matrix import stacks

SMALLEST_ARROW = 300  # rows; below this, LAPACK on the whole matrix is as quick
_FULLEST_BLOCK_ROW = 0.4  # the share of a row's entries that are not zero
_WIDEST_BORDER = 0.3  # a share of the rows
_MOST_PADDING = 4  # times the rows
_ROWS_SAMPLED = 16


class ArrowCholesky:
    """What `Cholesky` offers, given the `border` and a row of `places` for each block, padded with -1."""

    def __init__(self, matrix: Array, border: Array, places: Array) -> None:
        self._size, self._border, self._places = len(matrix), border, places
        self._is_real = is_real = places >= 0
        blocks = matrix[places[:, :, None], places[:, None, :]]
        is_real_pair = is_real[:, :, None] & is_real[:, None, :]
        self._roots = stacks.inverse_cholesky(np.where(is_real_pair, blocks, np.eye(places.shape[1])))
        side = matrix[border].T
        self._whitened = self._whiten(side)
        self._schur = Cholesky(side[border] - self._whitened.T @ self._whitened)
        of_blocks = -2 * float(np.log(stacks.diagonals(self._roots)).sum())
        self.log_determinant = of_blocks + self._schur.log_determinant
        if not np.isfinite(self.log_determinant):
            raise NotPositiveDefinite

    @classmethod
    def find(cls, matrix: Array) -> Self | None:
        """Factorise the matrix if its zeros make that worth while. Raises `NotPositiveDefinite`."""
        size = len(matrix)
        if matrix[:: max(size // _ROWS_SAMPLED, 1)].all(axis=1).mean() > 2 * _WIDEST_BORDER:
            return None
        linked = matrix != 0
        is_border = np.count_nonzero(linked, axis=1) > _FULLEST_BLOCK_ROW * size
        if is_border.mean() > _WIDEST_BORDER:
            return None
        linked[is_border] = linked[:, is_border] = False
        places = _blocks(linked, np.flatnonzero(~is_border))
        return None if places is None else cls(matrix, np.flatnonzero(is_border), places)

    def _whiten(self, columns: Array) -> Array:
        """Multiply the blocks' rows of some columns by M."""
        by_block = columns[self._places] * self._is_real[:, :, None]
        return (self._roots @ by_block).reshape(self._places.size, columns.shape[1])

    def _substitute(self, whitened: Array, on_border: Array) -> Array:
        """Finish a back substitution whose solution on the border is known."""
        count = on_border.shape[1]
        rest = (whitened - self._whitened @ on_border).reshape(*self._places.shape, count)
        solved = np.empty((self._size, count))
        solved[self._places[self._is_real]] = (self._roots.mT @ rest)[self._is_real]
        solved[self._border] = on_border
        return solved

    def solve(self, right: Array) -> Array:
        columns = right[:, None] if right.ndim == 1 else right
        whitened = self._whiten(columns)
        on_border = self._schur.solve(columns[self._border] - self._whitened.T @ whitened)
        return self._substitute(whitened, on_border).reshape(right.shape)

    def inverse(self) -> Array:
        """Return D⁻¹ plus a square whose rank is the width of the border."""
        root = self._substitute(0.0, triangular_inverse(self._schur.lower.T))
        whole = root @ root.T
        rows, columns = np.broadcast_arrays(self._places[:, :, None], self._places[:, None, :])
        is_real = (rows >= 0) & (columns >= 0)
        whole[rows[is_real], columns[is_real]] += stacks.squared(self._roots)[is_real]
        return whole


def _blocks(linked: Array, inner: Array) -> Array | None:
    """Group the `inner` rows by the first that each is linked to. Return None unless that parts them well."""
    _, labels, widths = np.unique(linked.argmax(axis=1)[inner], return_inverse=True, return_counts=True)
    if len(widths) * widths.max() > _MOST_PADDING * len(linked):
        return None
    is_real = np.arange(widths.max()) < widths[:, None]
    places = np.full(is_real.shape, -1)
    places[is_real] = inner[np.argsort(labels, kind="stable")]
    within = linked[places[:, :, None], places[:, None, :]] & is_real[:, :, None] & is_real[:, None, :]
    return places if len(widths) > 1 and np.count_nonzero(within) == np.count_nonzero(linked) else None
