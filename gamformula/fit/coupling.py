"""The log determinant of one term's penalties when they cannot be diagonalised together.

The term has S = EᵀΛE, where the rows of E are its directions and the diagonal matrix Λ holds their total weights.
With P the projection on the columns of Λ^½E, and Dⱼ the diagonal matrix of Sⱼ's shares of the weights,

    tr(S⁻¹Sⱼ) = tr(PDⱼ),    tr(S⁻¹SⱼS⁻¹Sₖ) = tr(PDⱼPDₖ).

Curves that sum to zero have only a few more directions than coefficients. If N is an orthonormal basis for the few
vectors with EᵀN = 0, then I − P projects on the columns of Λ^-½N, and |S| = |EᵀE| |Λ| |NᵀΛ⁻¹N|.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from gamformula.linalg import Array, orthogonal_complement, triangle

_FEW_DIRECTIONS = 3  # for each coefficient
_LARGEST_SHARE = 1 - 1e-14


@dataclass(frozen=True)
class Coupling:
    """One term's `directions` E, which stand in these `rows` and `columns` of a penalty's extra directions."""

    rows: slice
    columns: slice
    directions: Array

    @property
    def has_few_directions(self) -> bool:
        """Whether a matrix over the directions is cheaper than a matrix over the coefficients for each penalty."""
        count, width = self.directions.shape
        return count <= _FEW_DIRECTIONS * width

    @cached_property
    def _complement(self) -> tuple[float, Array]:
        """log|EᵀE| and N."""
        return _log_square(triangle(self.directions)), orthogonal_complement(self.directions)

    def at(self, totals: Array) -> "Projection":
        """Return P at some total weights."""
        count, width = self.directions.shape
        if not width < count < 2 * width:
            return Projection(self, *_orthonormalised(np.sqrt(totals)[:, None] * self.directions), False)
        of_directions, complement = self._complement
        of_complement, basis = _orthonormalised(complement / np.sqrt(totals)[:, None])
        return Projection(self, of_directions + np.log(totals).sum() + of_complement, basis, True)


@dataclass(frozen=True)
class Projection:
    """P, by an orthonormal `basis` for its columns or, if it `is_complement`, for those of I − P."""

    coupling: Coupling
    log_determinant: float
    basis: Array
    is_complement: bool

    def _among(self, directions: Array | slice) -> Array:
        """Return some rows of P, and the same columns."""
        rows = self.basis[directions]
        square = rows @ rows.T
        return np.eye(len(square)) - square if self.is_complement else square

    def traces(self, shares: Array) -> tuple[Array, Array]:
        """Return each tr(PDⱼ) and tr(PDⱼPDₖ), given the diagonal of each Dⱼ."""
        if self.coupling.has_few_directions:
            entries = self._among(slice(None))
            return shares @ entries.diagonal(), shares @ entries**2 @ shares.T
        whitened = np.array([weighted_square(self.basis, share) for share in shares])
        whitened = whitened.reshape(len(shares), self.basis.shape[1] ** 2)
        return shares @ np.vecdot(self.basis, self.basis), whitened @ whitened.T

    def eigenvalues(self, shares: Array) -> Array:
        """Return the eigenvalues of S⁻¹Sⱼ, but for some that are zero, given the diagonal of Dⱼ."""
        own = np.flatnonzero(shares)
        roots = np.sqrt(shares[own])
        return np.linalg.eigvalsh(roots[:, None] * self._among(own) * roots).clip(0, _LARGEST_SHARE)


def weighted_square(rows: Array, weights: Array) -> Array:
    """Return ``rows.T @ diag(weights) @ rows``, for weights that are mostly zero."""
    some = rows[weights > 0] * np.sqrt(weights[weights > 0])[:, None]
    return some.T @ some


def _orthonormalised(root: Array) -> tuple[float, Array]:
    """Return log|RᵀR|, and an orthonormal basis for the columns of R."""
    # Pivoted QR of rows sorted by size keeps small penalties accurate beside huge ones.
    order = np.argsort(-np.abs(root).max(axis=1))
    q, r, _ = linalg.qr(root[order], mode="economic", pivoting=True, check_finite=False)
    return _log_square(r), q[np.argsort(order)]


def _log_square(upper: Array) -> float:
    return 2 * np.log(np.abs(upper.diagonal())).sum()
