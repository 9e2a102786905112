"""Choose coefficients for a smooth in which its columns are well conditioned and its penalties diagonal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gamformula.linalg import Array, triangle, triangular_inverse

_SAME_EIGENVALUE = 1e-11
_ZERO_SHARE = 1e-14
_DIAGONAL = 1e-9


@dataclass(frozen=True)
class Coordinates:
    """Internal coefficients for one term: first the unpenalised, then the penalised.

    Attributes
    ----------
    to_public : ndarray
        Turns them into the coefficients that R would report.
    free : int
        How many are unpenalised.
    weights : ndarray, shape (penalties, directions)
        Each penalty as weights on squared directions.
    extra : ndarray or None
        The directions, as rows. None means that they are the penalised coefficients themselves.
    """

    to_public: Array
    free: int
    weights: Array
    extra: Array | None = None


class Penalised(NamedTuple):
    """One term's penalties: their smoothing parameters, their weights, and the places of what they penalise."""

    parameters: tuple[str, ...]
    coordinates: Coordinates
    places: slice


def split_null_space(roots: Sequence[Array], size: int) -> tuple[Array, Array]:
    """Return orthonormal bases for what no penalty touches, and for its complement."""
    if not roots:
        return np.eye(size), np.zeros((size, 0))
    stacked = np.concatenate(roots)
    lengths = np.sqrt(np.vecdot(stacked, stacked))[:, None]
    _, values, vectors = np.linalg.svd(
        stacked / np.where(lengths > 0, lengths, 1), full_matrices=len(stacked) < size
    )
    rank = int((values > 1e-10 * values[0]).sum())
    return vectors[rank:].T, vectors[:rank].T


def diagonalise(roots: Sequence[Array], from_public: Array) -> Coordinates:
    """Find internal coordinates, given the penalties' roots and the map from public coefficients to columns.

    Any two penalties can be diagonalised together, and so can those of a tensor product. The penalised
    space stays the orthogonal complement of the null space in R's coefficients, on which ML depends.
    """
    null, penalised = (
        _orthonormalised(part, from_public) for part in split_null_space(roots, from_public.shape[1])
    )
    if not penalised.size:
        return Coordinates(null, null.shape[1], np.zeros((len(roots), 0)))
    roots = [root @ penalised for root in roots]
    if len(roots) == 1:
        _, values, rotation = np.linalg.svd(roots[0], full_matrices=False)
        return Coordinates(np.hstack([null, penalised @ rotation.T]), null.shape[1], values[None] ** 2)
    owners = np.repeat(np.eye(len(roots)), [len(root) for root in roots], axis=1)
    sizes = np.array([np.linalg.norm(root) for root in roots])
    # After whitening by their sum the penalties commute if they ever can, and then the eigenvectors of
    # a generic combination of them are common to all.
    whitened, factor = np.linalg.qr(np.vstack(roots) / (sizes @ owners)[:, None])
    mixture = np.sqrt(np.arange(len(roots))) @ owners
    values, vectors = np.linalg.eigh(whitened.T @ (mixture[:, None] * whitened))
    directions = triangular_inverse(factor) @ vectors
    for tie in np.split(np.arange(len(values)), 1 + np.flatnonzero(np.diff(values) > _SAME_EIGENVALUE)):
        # Any rotation of tied directions serves the penalties, so take the one that makes the columns orthogonal.
        if len(tie) > 1:
            rotation = np.linalg.svd(directions[:, tie], full_matrices=False)[2].T
            directions[:, tie] = directions[:, tie] @ rotation
            vectors[:, tie] = vectors[:, tie] @ rotation
    images = whitened @ vectors
    shares = owners @ images**2
    products = (images[owner > 0].T @ images[owner > 0] for owner in owners)
    if any(np.abs(product - np.diag(product.diagonal())).max() > _DIAGONAL for product in products):
        return Coordinates(np.hstack([null, penalised]), null.shape[1], owners, np.vstack(roots))
    lengths = np.linalg.norm(directions, axis=0)
    weights = np.where(shares > _ZERO_SHARE, shares, 0) * np.outer(sizes, 1 / lengths) ** 2
    return Coordinates(np.hstack([null, penalised @ (directions / lengths)]), null.shape[1], weights)


def _orthonormalised(basis: Array, from_public: Array) -> Array:
    """Recombine public vectors so that their images among the columns are orthonormal."""
    return basis @ triangular_inverse(triangle(from_public @ basis)) if basis.size else basis
