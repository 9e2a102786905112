"""How much a triangular root of H⁻¹ varies when the parts of H are multiplied by uncertain factors.

Let RRᵀ = H⁻¹, with R upper triangular in some coordinates, and ∂H/∂ρⱼ = Sⱼ. Differentiating shows that

    ∂R/∂ρⱼ = −RUⱼ,    Uⱼ + Uⱼᵀ = Mⱼ = RᵀSⱼR,

where Uⱼ is upper triangular too: it is that triangle of Mⱼ, with the diagonal halved. If ρ has the covariance V,

    Σⱼₖ Vⱼₖ (∂R/∂ρⱼ)(∂R/∂ρₖ)ᵀ = RCRᵀ,    C = Σⱼₖ Vⱼₖ UⱼUₖᵀ.

Multiplying that out takes a cube of the size for each j. But above C's diagonal Uⱼ can be replaced by Mⱼ, as the
zeros of Uₖ do its masking. And Mⱼ = GⱼᵀGⱼ, where Gⱼ has only as many rows as Sⱼ has rank. So there

    C = Σⱼ Gⱼᵀ(GⱼNⱼᵀ),    Nⱼ = Σₖ Vⱼₖ Uₖ.

Mixing the Uₖ still takes a square of the size for each pair of parameters. So stack the Gⱼ as G, and take a run of its
columns G₁, with G₂ those after it. What G₂ adds to the run's columns of the stacked GⱼNⱼᵀ is (Ṽ ∘ G₂G₂ᵀ)G₁, where Ṽ
repeats each Vⱼₖ over the rows of Gⱼ and Gₖ. That is cheaper unless G has many more rows than columns.
"""

from collections.abc import Sequence

import numpy as np

from gamformula.linalg import Array

_FLOATS_AT_ONCE = 2**22
_RUN = 48  # columns


def root_variance(whitened: Sequence[Array], covariance: Array) -> Array:
    """Return C, given each Gⱼ and V."""
    stacked = np.vstack(whitened)
    rank, size = stacked.shape
    is_low_rank = 2 * rank**2 < (len(whitened) ** 2 + 2 * rank) * size
    images, excess = (_by_squares if is_low_rank else _by_triangles)(whitened, covariance)
    above = np.triu(stacked.T @ images)
    variance = above + above.T
    variance.flat[:: size + 1] = above.diagonal() - excess
    return variance


def _by_triangles(whitened: Sequence[Array], covariance: Array) -> tuple[Array, Array]:
    """Return all that `_first_columns` does, a few columns at a time."""
    size = whitened[0].shape[1]
    step = max(_FLOATS_AT_ONCE // (len(whitened) * size), 1)
    runs = [
        _first_columns([own[:, first:] for own in whitened], covariance, step)
        for first in range(0, size, step)
    ]
    images, excess = zip(*runs, strict=True)
    return np.hstack(images), np.concatenate(excess)


def _by_squares(whitened: Sequence[Array], covariance: Array) -> tuple[Array, Array]:
    """Return the same, working back from the last columns and summing Ṽ ∘ G₂G₂ᵀ on the way."""
    stacked = np.vstack(whitened)
    owners = np.repeat(np.arange(len(whitened)), [len(own) for own in whitened])
    repeated = covariance[np.ix_(owners, owners)]
    images, excess = np.empty_like(stacked), np.empty(stacked.shape[1])
    later, scratch = np.zeros_like(repeated), np.empty_like(repeated)
    for first in reversed(range(0, stacked.shape[1], _RUN)):
        run = slice(first, first + _RUN)
        within, excess[run] = _first_columns([own[:, run] for own in whitened], covariance, _RUN)
        images[:, run] = within + later @ stacked[:, run]
        np.matmul(stacked[:, run], stacked[:, run].T.copy(), out=scratch)
        later += np.multiply(scratch, repeated, out=scratch)
    return images, excess


def _first_columns(whitened: Sequence[Array], covariance: Array, most: int) -> tuple[Array, Array]:
    """Return the first columns of each GⱼNⱼᵀ, and what Mⱼ in the place of Uⱼ adds to the diagonal of C there."""
    size = whitened[0].shape[1]
    count = min(most, size)
    triangles = np.empty((len(whitened), count, size))
    for own, triangle in zip(whitened, triangles, strict=True):
        np.matmul(own[:, :count].T, own, out=triangle)
    triangles[:, :, :count] *= np.tri(count).T - np.eye(count) / 2
    mixed = (covariance @ triangles.reshape(len(whitened), -1)).reshape(triangles.shape)
    images = np.vstack([own @ rows.T for own, rows in zip(whitened, mixed, strict=True)])
    return images, np.einsum("jii,jii->i", triangles[:, :, :count], mixed[:, :, :count])
