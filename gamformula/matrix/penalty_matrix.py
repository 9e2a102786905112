"""The shape that penalty matrices have."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from gamformula.linalg import Array


class PenaltyMatrix(NamedTuple):
    """A symmetric matrix with a row for each coefficient, as the sum of up to three parts.

    Attributes
    ----------
    diagonal : ndarray
    dense : ndarray, optional
        A matrix on the first few coefficients, for a smooth whose penalties cannot be diagonalised together.
    sparse : sparse array, optional
        A matrix of the full size, for correlated random effects and Markov fields. It joins only
        coefficients of one term.
    """

    diagonal: Array
    dense: Array | None = None
    sparse: csr_array | None = None

    @property
    def is_diagonal(self) -> bool:
        return self.dense is None and self.sparse is None

    @property
    def is_zero(self) -> bool:
        return self.is_diagonal and not self.diagonal.any()

    def equals(self, other: "PenaltyMatrix") -> bool:
        """Tell whether each part is the same."""
        if not (np.array_equal(self.diagonal, other.diagonal) and np.array_equal(self.dense, other.dense)):  # type: ignore[arg-type]
            return False
        if self.sparse is None or other.sparse is None:
            return self.sparse is other.sparse
        return not (self.sparse != other.sparse).nnz

    def __matmul__(self, vectors: Array) -> Array:
        return self.postmultiply(vectors.T).T

    def postmultiply(self, rows: Array) -> Array:
        """Return ``rows @ self``."""
        result = rows * self.diagonal
        if self.dense is not None:
            width = len(self.dense)
            result[..., :width] += rows[..., :width] @ self.dense
        if self.sparse is not None:
            result += (self.sparse @ rows.T).T
        return result

    def split(self, first: int) -> tuple["PenaltyMatrix", "PenaltyMatrix"]:
        """Return the corner of the first coefficients, which hold any dense part, and that of the others."""
        top, bottom = slice(first), slice(first, None)
        return (
            PenaltyMatrix(self.diagonal[top], self.dense, _corner(self.sparse, top)),
            PenaltyMatrix(self.diagonal[bottom], None, _corner(self.sparse, bottom)),
        )

    def masked(self, kept: Array) -> "PenaltyMatrix":
        """Put zeros in the rows and columns that are not `kept`."""
        dense, sparse = self.dense, self.sparse
        if dense is not None:
            leading = kept[: len(dense)]
            dense = np.where(np.outer(leading, leading), dense, 0)
        if sparse is not None:
            sparse = csr_array(sparse * kept * kept[:, None])
        return PenaltyMatrix(np.where(kept, self.diagonal, 0), dense, sparse)

    def pseudo_inverse(self) -> "PenaltyMatrix":
        """Invert, where there is no sparse part and no coefficient has entries in both the others."""
        assert self.sparse is None
        diagonal = np.divide(1, self.diagonal, out=np.zeros(len(self.diagonal)), where=self.diagonal > 0)
        if self.dense is None or not self.dense.any():
            return PenaltyMatrix(diagonal)
        used = np.ix_(*[np.flatnonzero(self.dense.any(axis=0))] * 2)
        dense = np.zeros_like(self.dense)
        dense[used] = linalg.pinvh(self.dense[used])
        return PenaltyMatrix(diagonal, dense)


def _corner(sparse: csr_array | None, places: slice) -> csr_array | None:
    if sparse is None:
        return None
    corner = sparse[places, places]
    return corner if corner.nnz else None
