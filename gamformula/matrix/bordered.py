"""Symmetric matrices that never store a large random effect's square in full.

Coefficients come in two runs: the *head*, which is dense, and the *tail*, which belongs to one term
with many levels. No row of data touches two of its levels, so the tail's corner of XᵀWX is block
diagonal, and its corner of the inverse is block diagonal plus low rank.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from gamformula.linalg import Array, NotPositiveDefinite, covariance_root
from gamformula.matrix.full import Full, FullFactorisation
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.symmetric import Factorisation, LinearMap, Root, Sampler, Symmetric
from gamformula.parallel import product

_SPARSE_FROM, _SPARSE_SHARE = 200, 0.04  # columns of the side, and the share of its entries that are not zero


@dataclass(frozen=True)
class Bordered(Symmetric):
    """The symmetric matrix ``[[head, side.T], [side, tail]]``."""

    head: Array
    side: Array
    tail: LowRank

    @property
    def size(self) -> int:
        return len(self.head) + self.tail.size

    @property
    def dense_size(self) -> int:
        return len(self.head)

    def _split(self, vectors: Array) -> tuple[Array, Array]:
        return vectors[: len(self.head)], vectors[len(self.head) :]

    def diagonal(self) -> Array:
        return np.append(self.head.diagonal(), self.tail.diagonal())

    def at(self, rows: Array, columns: Array) -> Array:
        return self.toarray()[rows, columns]

    def block(self, places: slice | Array) -> Array:
        if isinstance(places, slice) and places.stop <= len(self.head):
            return self.head[places, places]
        places = np.arange(self.size)[places]
        in_head = places < len(self.head)
        top, bottom = places[in_head], places[~in_head] - len(self.head)
        if not len(bottom):
            return Full(self.head).block(top)
        side = self.side[np.ix_(bottom, top)]
        return np.block([[Full(self.head).block(top), side.T], [side, self.tail.block(bottom)]])

    def corner(self, term: slice) -> LowRank:
        return Full(self.head).corner(term) if term.stop <= len(self.head) else self.tail

    def toarray(self) -> Array:
        return np.block([[self.head, self.side.T], [self.side, self.tail.toarray()]])

    def is_finite(self) -> bool:
        return Full(self.head).is_finite()

    def __add__(self, other: "Bordered") -> "Bordered":
        return Bordered(self.head + other.head, self.side + other.side, self.tail + other.tail)

    def __mul__(self, factor: float) -> "Bordered":
        return Bordered(self.head * factor, self.side * factor, self.tail * factor)

    def __matmul__(self, vectors: Array) -> Array:
        top, bottom = self._split(vectors)
        upper = product(self.head, top) + product(self.side.T, bottom)
        lower = product(self.side, top) + self.tail @ bottom
        return np.concatenate([upper, lower])

    def plus(self, penalty: PenaltyMatrix) -> "Bordered":
        levels, width, _ = self.tail.blocks.shape
        bottom = self._split(penalty.diagonal)[1]
        blocks = self.tail.blocks + bottom.reshape(levels, width, 1) * np.eye(width)
        head = Full(self.head).plus(penalty.split(len(self.head))[0]).entries
        return Bordered(head, self.side, LowRank(blocks, self.tail.left, self.tail.right))

    def plus_squares(self, roots: Sequence[Root]) -> "Bordered":
        top, bottom = self._split(np.hstack([root.columns for root in roots]))
        blocks = np.zeros_like(self.tail.blocks)
        for root in roots:
            if root.blocks is not None:
                blocks += root.blocks.transpose(0, 2, 1) @ root.blocks
        tail = LowRank(blocks, bottom, bottom).compressed()
        return self + Bordered(top @ top.T, product(bottom, top.T), tail)

    def sandwich(self, penalty: PenaltyMatrix) -> "Bordered":
        bottom = self._split(penalty.diagonal)[1]
        penalty = penalty.split(len(self.head))[0]
        penalised_side, penalised_tail = penalty.postmultiply(self.side), self.tail * bottom
        head = Full(self.head).sandwich(penalty).entries + product(self.side.T * bottom, self.side)
        side = product(penalised_side, self.head) + penalised_tail @ self.side
        through_head = LowRank(np.zeros_like(self.tail.blocks), penalised_side, self.side).trimmed()
        return Bordered(head, side, penalised_tail.times(self.tail) + through_head)

    def transformed(self, transform: LinearMap) -> "Bordered":
        head = Full(self.head).transformed(transform).entries
        return Bordered(head, transform(self.side.T).T, self.tail)

    def masked(self, kept: Array) -> "Bordered":
        top, bottom = self._split(kept)
        head = Full(self.head).masked(top).entries
        side = np.where(np.outer(bottom, top), self.side, 0)
        return Bordered(head, side, self.tail.masked(bottom))

    def on_pattern(self) -> "Bordered":
        if not self.tail.left.size:
            return self
        return Bordered(self.head, self.side, LowRank.of_blocks(self.tail.diagonal_blocks()))

    def product_diagonal(self, other: "Bordered") -> Array:
        across = self.side * other.side
        top = np.einsum("ij,ij->i", self.head, other.head) + across.sum(axis=0)
        bottom = across.sum(axis=1) + self.tail.product_diagonal(other.tail)
        return np.append(top, bottom)

    def pair_traces(self, other: "Bordered", penalties: Sequence[PenaltyMatrix]) -> Array:
        """Sum over the corners in which each of the two penalties can lie."""
        tops = [penalty.split(len(self.head))[0] for penalty in penalties]
        bottom = np.reshape([p.diagonal[len(self.head) :] for p in penalties], (-1, self.tail.size))
        on_tail = np.flatnonzero(bottom.any(axis=1)).tolist()
        traces = Full(self.head).pair_traces(Full(other.head), tops)

        across = np.zeros_like(traces)
        for k, top in enumerate(tops):
            across[:, k] = bottom @ np.einsum("ij,ij->i", top.postmultiply(self.side), other.side)
        traces += across + across.T

        ours = {j: self.tail * bottom[j] for j in on_tail}
        theirs = ours if other is self else {j: other.tail * bottom[j] for j in on_tail}
        for j, k in combinations_with_replacement(on_tail, 2):
            trace = ours[j].product_trace(theirs[k])
            traces[j, k] += trace
            if j != k:
                traces[k, j] += trace
        return traces

    def factorise(self) -> "BorderedFactorisation":
        return BorderedFactorisation(self)

    def schur_complement(self, term: slice) -> LowRank:
        if term.stop <= len(self.head):
            return Full(self.head - self.side.T @ self.tail.solve(self.side)).schur_complement(term)
        regression = FullFactorisation(self.head).solve(self.side.T).T
        return self.tail + LowRank(np.zeros_like(self.tail.blocks), self.side, -regression).trimmed()

    def sampler(self) -> Sampler:
        """Draw the sum of two independent parts: one with the tail's blocks D as its covariance, and the rest.

        Write the covariance as [[A, Cᵀ], [C, D + LRᵀ]], and let Q be an orthonormal basis for L, which spans C too.
        The rest is (u, Qv), where (u, v) has the small covariance [[A, CᵀQ], [QᵀC, QᵀLRᵀQ]].
        """
        head, tail = len(self.head), self.tail
        span = np.linalg.qr(tail.left)[0]
        side = span.T @ self.side
        corner = (span.T @ tail.left) @ (tail.right.T @ span)
        corner_sizes = np.full(len(corner), np.sqrt(np.abs(corner).max(initial=0)))
        sizes = np.append(np.sqrt(self.head.diagonal()), corner_sizes)
        shared_root = covariance_root(np.block([[self.head, side.T], [side, corner]]), sizes)
        block_roots = LowRank.of_blocks(np.linalg.cholesky(tail.blocks)) if tail.blocks.any() else tail

        def draw(rng: np.random.Generator, count: int) -> Array:
            noise = rng.standard_normal((count, self.size + tail.size)).T
            for_head, for_blocks, for_span = np.split(noise, [head, self.size])
            # Projecting noise on the span keeps the draws from depending on which basis it was given.
            shared = shared_root @ np.vstack([for_head, span.T @ for_span])
            return np.vstack([shared[:head], span @ shared[head:] + block_roots @ for_blocks])

        return draw


class BorderedFactorisation(Factorisation):
    """Eliminates a block-diagonal tail D. The side is C and the head A.

        B = D⁻¹C,   K = A − CᵀB,   |H| = |D| |K|,   H⁻¹ = [[K⁻¹, −K⁻¹Bᵀ], [−BK⁻¹, D⁻¹ + BK⁻¹Bᵀ]]

    B is the `regression` of the head's columns on the tail's, and K is the Schur complement.
    """

    def __init__(self, matrix: Bordered) -> None:
        roots = _block_cholesky(matrix.tail.blocks)
        self._tail_root = 1 / roots if roots.shape[1] == 1 else np.linalg.inv(roots)
        self._tail_inverse = LowRank.of_blocks(self._tail_root.transpose(0, 2, 1) @ self._tail_root)
        self._regression = self._tail_inverse.apply_blocks(matrix.side)
        self._sparse_regression = _if_mostly_zero(self._regression)
        if self._sparse_regression is None:
            explained = product(matrix.side.T, self._regression)
        else:
            explained = (_as_sparse(matrix.side, matrix.side != 0).T @ self._sparse_regression).toarray()
        self._schur = FullFactorisation(matrix.head - explained)
        tail_log_determinant = 2 * np.log(roots.diagonal(axis1=1, axis2=2)).sum()
        self.log_determinant = self._schur.log_determinant + tail_log_determinant

    def solve(self, right: Array) -> Array:
        split = self._regression.shape[1]
        top, bottom = right[:split], right[split:]
        top = self._schur.solve(top - self._regression.T @ bottom)
        return np.concatenate([top, self._tail_inverse @ bottom - self._regression @ top])

    def inverse(self) -> Bordered:
        head = self._schur.inverse().entries
        is_sparse = self._sparse_regression is not None
        side = self._sparse_regression @ -head if is_sparse else product(self._regression, -head)
        return Bordered(head, side, LowRank(self._tail_inverse.blocks, side, -self._regression))

    def inverse_root(self, axes: LinearMap | None = None) -> Root:
        """Return a root that is triangular once the tail is put first."""
        top = self._schur.inverse_root(axes).columns
        return Root(np.vstack([top, -product(self._regression, top)]), self._tail_root)


def _block_cholesky(blocks: Array) -> Array:
    if not (blocks.diagonal(axis1=1, axis2=2) > 0).all():
        raise NotPositiveDefinite
    try:
        return np.sqrt(blocks) if blocks.shape[1] == 1 else np.linalg.cholesky(blocks)
    except np.linalg.LinAlgError:
        raise NotPositiveDefinite from None


def _if_mostly_zero(side: Array) -> sparse.csr_array | None:
    """Crossed random effects leave the side mostly zero, as few pairs of their levels ever meet."""
    if side.shape[1] < _SPARSE_FROM:
        return None
    met = side != 0
    return _as_sparse(side, met) if np.count_nonzero(met) < _SPARSE_SHARE * met.size else None


def _as_sparse(matrix: Array, kept: Array) -> sparse.csr_array:
    """Convert, several times as fast as SciPy does from floats."""
    return sparse.csr_array((matrix[kept], np.divmod(np.flatnonzero(kept), kept.shape[1])), shape=kept.shape)
