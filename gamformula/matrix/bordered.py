"""Symmetric matrices that never store the square of a model's large terms.

Coefficients come in two runs: the *head*, which is dense, and the *tail*, which belongs to terms with many
levels. Few pairs of levels meet in a row of data, so the tail's corner of XᵀWX is a sparse `Core`. Its corner of
the inverse is that core's inverse, plus a part whose rank is the head's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gamformula.linalg import Array, covariance_root
from gamformula.matrix.block_diagonal import BlockDiagonal
from gamformula.matrix.core import LinearMap
from gamformula.matrix.full import Full, FullFactorisation
from gamformula.matrix.low_rank import LowRank
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.symmetric import Factorisation, Root, Sampler, Symmetric
from gamformula.matrix.transform import Transform
from gamformula.parallel import product


@dataclass(frozen=True)
class Bordered(Symmetric):
    """The symmetric matrix ``[[head, side.T], [side, tail]]``."""

    head: Array
    side: Array
    tail: LowRank
    # The stages of a fit ask for the same Hessian several times over, and it keeps its costly factorisation.
    _latest_sum: list[tuple[PenaltyMatrix, "Bordered"]] = field(
        default_factory=list, init=False, repr=False, compare=False
    )

    @property
    def size(self) -> int:
        return len(self.head) + self.tail.size

    @property
    def dense_size(self) -> int:
        return len(self.head)

    @property
    def has_corners(self) -> bool:
        return isinstance(self.tail.core, BlockDiagonal)

    def _split(self, vectors: Array) -> tuple[Array, Array]:
        return vectors[: len(self.head)], vectors[len(self.head) :]

    def diagonal(self) -> Array:
        return np.append(self.head.diagonal(), self.tail.diagonal())

    def at(self, rows: Array, columns: Array) -> Array:
        split = len(self.head)
        later, earlier = np.maximum(rows, columns), np.minimum(rows, columns)
        if earlier.min(initial=split) >= split:
            return self.tail.at(later - split, earlier - split)
        in_head, in_tail = later < split, earlier >= split
        in_side = ~(in_head | in_tail)
        entries = np.empty(len(rows))
        entries[in_head] = self.head[later[in_head], earlier[in_head]]
        entries[in_side] = self.side[later[in_side] - split, earlier[in_side]]
        entries[in_tail] = self.tail.at(later[in_tail] - split, earlier[in_tail] - split)
        return entries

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
        for added, total in self._latest_sum:
            if added.equals(penalty):
                return total
        top, bottom = penalty.split(len(self.head))
        tail = self.tail.with_core(self.tail.explicit.plus(bottom))
        total = Bordered(Full(self.head).plus(top).entries, self.side, tail)
        self._latest_sum[:] = [(penalty, total)]
        return total

    def plus_squares(self, roots: Sequence[Root]) -> "Bordered":
        top, bottom = self._split(np.hstack([root.columns for root in roots]))
        core = self.tail.inverted
        for root in roots:
            if root.of_core is not None:
                core = core.plus_square(root.of_core)
        tail = self.tail.with_core(core).plus_product(bottom, bottom).compressed()
        return Bordered(self.head + top @ top.T, self.side + product(bottom, top.T), tail)

    def plus_product(self, left: Array, right: Array) -> "Bordered":
        (left_top, left_bottom), (right_top, right_bottom) = self._split(left), self._split(right)
        head = Full(self.head).plus_product(left_top, right_top).entries
        side = self.side + product(left_bottom, right_top.T)
        return Bordered(head, side, self.tail.plus_product(left_bottom, right_bottom).compressed())

    def sandwich(self, penalty: PenaltyMatrix) -> "Bordered":
        top, bottom = penalty.split(len(self.head))
        by_columns, by_rows = top.postmultiply(self.side), bottom @ self.side
        head = Full(self.head).sandwich(top).entries + product(self.side.T, by_rows)
        side = product(by_columns, self.head) + self.tail @ by_rows
        tail = self.tail.sandwich(bottom).plus_product(by_columns, self.side).trimmed()
        return Bordered(head, side, tail)

    def transformed(self, transform: Transform) -> "Bordered":
        top, bottom = transform.split(len(self.head), self.size)
        head = Full(self.head).transformed(top).entries
        side = (top @ self.side.T).T
        if bottom is None:
            return Bordered(head, side, self.tail)
        return Bordered(head, bottom @ side, self.tail.near_identity_congruent(bottom.left, bottom.right))

    def masked(self, kept: Array) -> "Bordered":
        top, bottom = self._split(kept)
        head = Full(self.head).masked(top).entries
        side = np.where(np.outer(bottom, top), self.side, 0)
        return Bordered(head, side, self.tail.masked(bottom))

    def on_pattern(self) -> "Bordered":
        return Bordered(self.head, self.side, LowRank.of(self.tail.on_pattern))

    def product_trace(self, other: "Bordered") -> float:
        across = np.einsum("ij,ij->", self.side, other.side)
        return (
            Full(self.head).product_trace(Full(other.head)) + 2 * across + self.tail.product_trace(other.tail)
        )

    def pair_traces(self, other: "Bordered", penalties: Sequence[PenaltyMatrix]) -> Array:
        """Sum over the corners in which each of the two penalties can lie."""
        parts = [penalty.split(len(self.head)) for penalty in penalties]
        tops = [top for top, _ in parts]
        traces = Full(self.head).pair_traces(Full(other.head), tops)
        bottoms = {j: bottom for j, (_, bottom) in enumerate(parts) if not bottom.is_zero}
        if not bottoms:
            return traces
        on_tail = list(bottoms)
        across = np.zeros_like(traces)
        across[on_tail] = [_side_traces(bottom @ self.side, other.side, tops) for bottom in bottoms.values()]
        traces += across + across.T
        traces[np.ix_(on_tail, on_tail)] += self.tail.pair_traces(other.tail, list(bottoms.values()))
        return traces

    def factorise(self) -> "BorderedFactorisation":
        return self._factorisation

    @cached_property
    def _factorisation(self) -> "BorderedFactorisation":
        return BorderedFactorisation(self)

    def schur_complement(self, term: slice) -> LowRank:
        if term.stop <= len(self.head):
            _, inverse = self.tail.inverse(self.tail.explicit.factorise().inverse)
            return Full(self.head - self.side.T @ (inverse @ self.side)).schur_complement(term)
        regression = FullFactorisation(self.head).solve(self.side.T).T
        return self.tail.plus_product(self.side, -regression).trimmed()

    def sampler(self) -> Sampler:
        """Colour white noise by the core, after mending it in the few directions where the covariance differs.

        Write the covariance as [[A, Bᵀ], [B, GGᵀ + LRᵀ]], and let Q be an orthonormal basis for G⁻¹L, which spans
        G⁻¹B too. The tail's draw is Gz. The part of z outside Q is white, and the head's draw and Qᵀz have the small
        covariance [[A, BᵀG⁻ᵀQ], [QᵀG⁻¹B, I + QᵀG⁻¹LRᵀG⁻ᵀQ]].
        """
        head, tail = len(self.head), self.tail
        if not tail.core.diagonal().any():  # the data has no noise
            return lambda rng, count: np.zeros((self.size, count))
        colour, whiten = tail.inverted.colouring()
        left = whiten(tail.left)
        span = np.linalg.qr(left)[0]
        side = span.T @ whiten(self.side)
        corner = np.eye(span.shape[1]) + (span.T @ left) @ (whiten(tail.right).T @ span)
        sizes = np.append(np.sqrt(self.head.diagonal()), np.ones(len(corner)))
        shared_root = covariance_root(np.block([[self.head, side.T], [side, corner]]), sizes)

        def draw(rng: np.random.Generator, count: int) -> Array:
            for_head, noise = self._split(rng.standard_normal((count, self.size)).T)
            # Projecting noise on the span keeps the draws from depending on which basis it was given.
            along = span.T @ noise
            shared = shared_root @ np.vstack([for_head, along])
            return np.vstack([shared[:head], colour(noise + span @ (shared[head:] - along))])

        return draw


def _side_traces(left: Array, right: Array, penalties: Sequence[PenaltyMatrix]) -> list[Array]:
    """Return each tr(left·Sₖ·rightᵀ)."""
    by_column = np.einsum("ij,ij->j", left, right)
    return [
        by_column @ penalty.diagonal if penalty.is_diagonal else np.vdot(penalty.postmultiply(left), right)
        for penalty in penalties
    ]


class BorderedFactorisation(Factorisation):
    """Eliminates the tail T. The side is C and the head A.

        B = T⁻¹C,   K = A − CᵀB,   |H| = |T| |K|,   H⁻¹ = [[K⁻¹, −K⁻¹Bᵀ], [−BK⁻¹, T⁻¹ + BK⁻¹Bᵀ]]

    B is the `regression` of the head's columns on the tail's, and K is the Schur complement.
    """

    def __init__(self, matrix: Bordered) -> None:
        self._core = matrix.tail.explicit.factorise()
        of_low_rank, self._tail_inverse = matrix.tail.inverse(self._core.inverse)
        self._regression = self._tail_inverse @ matrix.side
        self._schur = FullFactorisation(matrix.head - product(matrix.side.T, self._regression))
        self.log_determinant = self._schur.log_determinant + self._core.log_determinant + of_low_rank

    def solve(self, right: Array) -> Array:
        split = self._regression.shape[1]
        top, bottom = right[:split], right[split:]
        top = self._schur.solve(top - self._regression.T @ bottom)
        return np.concatenate([top, self._tail_inverse @ bottom - self._regression @ top])

    def inverse(self) -> Bordered:
        return self._inverse

    @cached_property
    def _inverse(self) -> Bordered:
        head = self._schur.inverse().entries
        side = product(self._regression, -head)
        return Bordered(head, side, self._tail_inverse.plus_product(side, -self._regression))

    def inverse_root(self, axes: LinearMap | None = None) -> Root:
        """Return a root that is triangular once the tail is put first. It leaves out any low rank of the tail's."""
        top = self._schur.inverse_root(axes).columns
        return Root(np.vstack([top, -product(self._regression, top)]), self._core.root)
