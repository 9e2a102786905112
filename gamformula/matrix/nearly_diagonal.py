"""The shape that penalty matrices have."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gamformula.linalg import Array


class NearlyDiagonal(NamedTuple):
    """A diagonal matrix, plus perhaps a dense symmetric one on the first few coefficients.

    For `Symmetric.pair_traces`, both arrays have a first axis that runs over several matrices.
    """

    diagonal: Array
    dense: Array | None = None

    def postmultiply(self, rows: Array) -> Array:
        """Return ``rows @ self``. Rows may be cut short, and then stand for rows that end in zeros."""
        result = rows * self.diagonal[: rows.shape[-1]]
        if self.dense is not None:
            width = len(self.dense)
            result[..., :width] += rows[..., :width] @ self.dense
        return result

    def masked(self, kept: Array) -> "NearlyDiagonal":
        """Put zeros in the rows and columns that are not `kept`."""
        diagonal = np.where(kept, self.diagonal, 0)
        if self.dense is None:
            return NearlyDiagonal(diagonal)
        leading = kept[: len(self.dense)]
        return NearlyDiagonal(diagonal, np.where(np.outer(leading, leading), self.dense, 0))

    def pseudo_inverse(self) -> "NearlyDiagonal":
        """Invert, where no coefficient has entries in both parts."""
        diagonal = np.divide(1, self.diagonal, out=np.zeros(len(self.diagonal)), where=self.diagonal > 0)
        if self.dense is None or not self.dense.any():
            return NearlyDiagonal(diagonal)
        used = np.ix_(*[np.flatnonzero(self.dense.any(axis=0))] * 2)
        dense = np.zeros_like(self.dense)
        dense[used] = linalg.pinvh(self.dense[used])
        return NearlyDiagonal(diagonal, dense)
