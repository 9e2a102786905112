"""The variance of the score, from independent rows or clusters.

Where the Hessian is the identity, let a cluster add u to the score and A to the information. One Newton step without it
moves the coefficients by (I − A)⁻¹u, and the jackknife sums the squares of those moves (MacKinnon, Nielsen and Webb
2023). For single rows that is HC3. The power ½ in place of 1 gives HC2, and 0 gives HC0.

Along an eigenvector of A whose eigenvalue is one, the cluster is *alone*: nothing else tells of that direction, and it
leaves no residual. The rows cannot show the variance there, so the model's is used.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from gamformula.fit.shards import combine
from gamformula.inference.robust.contributions import OWN_FIT, Contributions, Contributors
from gamformula.inference.robust.estimator import Clustering
from gamformula.linalg import Array
from gamformula.memory import check_memory


@dataclass(frozen=True)
class Squares:
    """The sum of the moves' squares, the projection on the directions where a cluster is alone, and how many are."""

    moves: Array
    alone: Array
    loners: int

    def __add__(self, other: "Squares") -> "Squares":
        return Squares(self.moves + other.moves, self.alone + other.alone, self.loners + other.loners)


@dataclass(frozen=True)
class _Unfinished:
    """The u and A so far of clusters that have further rows elsewhere."""

    codes: Array
    scores: Array
    information: Array

    def __add__(self, other: Self) -> "_Unfinished":
        codes, places = np.unique(np.append(self.codes, other.codes), return_inverse=True)
        count, width = len(places), self.scores.shape[1]
        _check_room(count, width)
        merge = sparse.csr_array((np.ones(count), (places, np.arange(count))))
        information = np.concatenate([self.information, other.information]).reshape(count, -1)
        scores = np.concatenate([self.scores, other.scores])
        return _Unfinished(codes, merge @ scores, (merge @ information).reshape(-1, width, width))


def _check_room(clusters: int, width: int) -> None:
    advice = "Bring each cluster's rows together, as with data.sort_values(...)."
    check_memory(6.0 * clusters * width**2, f"the {clusters:,} clusters that span partitions", advice)


def row_squares(contributors: Contributors, power: float) -> Squares:
    """Sum over the rows, each taken as a cluster."""
    return contributors.sum(partial(_of_rows, power), None)


def cluster_squares(contributors: Contributors, clustering: Clustering) -> Squares:
    """Sum over the clusters, in one pass."""
    squares, unfinished = contributors.sum(partial(_of_clusters, clustering), clustering)
    last = unfinished and _squares(unfinished.scores, *_eigh(unfinished.information), 1.0)
    return combine(squares, last)


def _of_rows(power: float, own: Contributions) -> Squares:
    scores, right = _without_nuisance(own, power)
    return _squares(scores, *_spectra(own.left, right), power)


def _of_clusters(clustering: Clustering, own: Contributions) -> tuple[Squares | None, _Unfinished | None]:
    """Finish the clusters that these rows hold whole. Those of one size are worked on together."""
    row_scores, row_rights = _without_nuisance(own, 1.0)
    of_rows, width = clustering.of_rows(own.rows), row_scores.shape[1]
    order = np.argsort(of_rows, kind="stable")
    codes, starts, counts = np.unique(of_rows[order], return_index=True, return_counts=True)
    is_whole = counts == clustering.sizes[np.searchsorted(clustering.codes, codes)]
    _check_room(int((~is_whole).sum()), width)

    def gathered(chosen: Array, count: int) -> tuple[Array, Array, Array]:
        members = order[starts[chosen, None] + np.arange(count)]
        shape = (len(members), -1, width)
        return (
            row_scores[members].sum(axis=1),
            own.left[members].reshape(shape),
            row_rights[members].reshape(shape),
        )

    squares, parts = None, []
    for count in np.unique(counts[is_whole]):
        scores, left, right = gathered(is_whole & (counts == count), count)
        squares = combine(squares, _squares(scores, *_spectra(left, right), 1.0))
    for count in np.unique(counts[~is_whole]):
        chosen = ~is_whole & (counts == count)
        scores, left, right = gathered(chosen, count)
        parts.append((codes[chosen], scores, left.mT @ right))
    if not parts:
        return squares, None
    return squares, _Unfinished(*map(np.concatenate, zip(*parts, strict=True)))


def _without_nuisance(own: Contributions, power: float) -> tuple[Array, Array]:
    """Allow for each row's leverage t through the nuisance terms.

    If h is its leverage through the shared ones, 1 − t − h = (1 − t)(1 − h / (1 − t)).
    """
    factors = np.divide(1, own.spared, out=np.zeros(len(own.spared)), where=own.spared > OWN_FIT)
    return own.scores * factors[:, None] ** power, own.right * factors[:, None, None]


def _spectra(left: Array, right: Array) -> tuple[Array, Array]:
    """Diagonalise each leftᵀ·right, within the span of its rows if that is the smaller."""
    _, height, width = left.shape
    if height >= width:
        return _eigh(left.mT @ right)
    span = np.linalg.qr(left.mT)[0]
    values, vectors = _eigh((left @ span).mT @ (right @ span))
    return values, span @ vectors


def _eigh(matrices: Array) -> tuple[Array, Array]:
    return np.linalg.eigh((matrices + matrices.mT) / 2)


def _squares(scores: Array, values: Array, vectors: Array, power: float) -> Squares:
    """Sum over clusters, given each one's u, and all the eigenvalues of its A but for zeros, with their vectors."""
    is_alone = values > 1 - OWN_FIT
    stretches = np.where(is_alone, 0, np.where(is_alone, 1, 1 - values) ** -power)
    along = np.einsum("gs,gsr->gr", scores, vectors)
    moves = scores + np.einsum("gsr,gr->gs", vectors, (stretches - 1) * along)
    directions = vectors.mT[is_alone]
    return Squares(moves.T @ moves, directions.T @ directions, int(is_alone.any(axis=1).sum()))
