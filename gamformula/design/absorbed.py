"""What the unpenalised coefficients of a model's large terms explain of its other columns.

They are those of a factor with very many levels, and the levels of a Markov field's islands. They are never
dropped. Any other column that they make redundant is, so identification works on what they leave of the columns.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gamformula.design.draft import Draft
from gamformula.design.layout import Layout
from gamformula.linalg import Array, independent_columns
from gamformula.matrix import Symmetric, Transform

TOLERANCE = 1e-12


class Products(NamedTuple):
    """The cross-products of the dense columns, and their regression on the large terms' unpenalised functions.

    Attributes
    ----------
    whole, left : ndarray
        The cross-products before and after that regression.
    regression : ndarray, shape (other columns, dense columns)
    """

    whole: Array
    left: Array
    regression: Array

    @classmethod
    def of(cls, matrix: Symmetric, layout: Layout, drafts: Sequence[Draft] = ()) -> Self:
        """Take them from XᵀX or XᵀWX."""
        size, split = matrix.size, matrix.dense_size
        whole = matrix.block(slice(split))
        to_columns, is_free = _large_terms(layout, drafts)
        if not is_free.any():
            return cls(whole, whole, np.zeros((0, split)))
        matrix = to_columns.transposed.congruent(matrix)
        is_free &= matrix.diagonal() > 0
        across = (matrix @ np.eye(size, split)) * is_free[:, None]
        regression = matrix.factorise_among(is_free).solve(across)
        return cls(whole, whole - across.T @ regression, (to_columns @ regression)[split:])

    def among(self, columns: Array, may_cancel: bool = False) -> Self:
        """Return those of some combinations of the columns.

        One that `may_cancel` to rounding error is to be measured against the columns that it combines.
        """
        whole = columns.T @ self.whole @ columns
        left = whole if self.left is self.whole else columns.T @ self.left @ columns
        if may_cancel:
            whole = whole + np.diag(np.maximum(self.whole.diagonal() @ columns**2 - whole.diagonal(), 0))
        return type(self)(whole, left, self.regression @ columns)

    def independent(self) -> Array:
        """Mark each column that does not depend on the large terms and the independent columns before it."""
        return independent_columns(self.left, TOLERANCE, self.whole.diagonal())


def _large_terms(layout: Layout, drafts: Sequence[Draft]) -> tuple[Transform, Array]:
    """Return the map to the columns that their constraints give, and mark their unpenalised coefficients."""
    is_free = np.zeros(layout.size, dtype=bool)
    blocks: list = [layout.pattern.dense_size]
    constraints = {draft.source: draft.constraint for draft in drafts if draft.constraint}
    for at in layout.eliminated:
        places = layout.pattern.sparse_columns(at)
        width = places.stop - places.start
        to_columns, free = constraints.get(at, (width, width if at in layout.parametric else 0))
        blocks.append(to_columns)
        is_free[places.start : places.start + free] = True
    return Transform(tuple(blocks)), is_free
