"""The user's own penalties on a parametric term, as mgcv's `paraPen` gives them."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from gamformula.design.coordinates import split_null_space
from gamformula.linalg import Array

_ROUNDING = 1e-12


@dataclass(frozen=True)
class ParametricPenalty:
    """The penalties on one term's coefficients.

    Attributes
    ----------
    roots : tuple of ndarray
        For each smoothing parameter, a matrix E with S = EᵀE.
    parameters : tuple of str
        Their names.
    """

    roots: tuple[Array, ...]
    parameters: tuple[str, ...]

    def without(self, parameters: Container[str]) -> "ParametricPenalty":
        """Remove the penalties whose smoothing parameters are zero."""
        kept = [at for at, name in enumerate(self.parameters) if name not in parameters]
        return replace(
            self,
            roots=tuple(self.roots[at] for at in kept),
            parameters=tuple(self.parameters[at] for at in kept),
        )

    def null_space(self) -> tuple[Array, Array]:
        """Return some coefficients' places, and for each a column that no penalty touches.

        Each column is one at its own place and zero at the others. So if the data cannot identify it, holding
        that coefficient at zero removes it and no other.
        """
        width = self.roots[0].shape[1]
        null, _ = split_null_space(self.roots, width)
        if not null.size:
            return np.zeros(0, dtype=np.intp), null
        # As with unpenalised columns, the later of equally good coefficients is the one to go.
        preference = 1 + 1e-6 * np.arange(width) / width
        order = linalg.qr(null.T * preference, mode="r", pivoting=True)[1]
        places = np.sort(order[: null.shape[1]])
        columns = np.linalg.solve(null[places].T, null.T).T
        return places, np.where(np.abs(columns) > _ROUNDING, columns, 0)
