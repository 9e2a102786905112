"""Cholesky's factorisation of a sparse matrix D, the entries of its inverse that a fit needs, and their derivatives.

At its turn, a supernode has the square P and the rows C in its boundary. With MᵀM = P⁻¹ and the *regression*
R = CP⁻¹, eliminating it takes CRᵀ from the boundary's square. Going back over the supernodes then gives Z = D⁻¹ in
every slot of the storage (Takahashi, Fagan and Chen 1973). With p for the pivots and b for their boundary,

    Z_bp = −Z_bb R,    Z_pp = P⁻¹ − RᵀZ_bp.

If D moves by S, then Z moves by −ZSZ. So differentiating both sweeps gives the entries of ZSZ, and differentiating
log|D| = Σ log|P| twice gives tr(Z Sⱼ Z Sₖ). All of it is exact, and none of it forms Z.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import stacks
from gamformula.matrix.elimination import Batch, Elimination
from gamformula.matrix.stacks import times


class _Change(NamedTuple):
    """The derivatives for one batch: P⁻¹dP, and E = dC − R·dP, so that dR = EP⁻¹."""

    relative: Array
    residual: Array


class SparseFactor:
    """The factorisation D = U·diag(P)·Uᵀ, where U has the regressions below a diagonal of ones.

    It takes D's entries in a storage, which it overwrites, and raises `NotPositiveDefinite`.
    """

    def __init__(self, plan: Elimination, storage: Array) -> None:
        self.plan = plan
        self._roots: list[Array] = []
        self._regressions: list[Array] = []
        for batch in plan.batches:
            square, below = batch.panels(storage)
            root = stacks.inverse_cholesky(square)
            whitened = times(below, root.mT)
            batch.subtract(storage, times(whitened, whitened.mT))
            self._roots.append(root)
            self._regressions.append(times(whitened, root))
        scales = np.concatenate([stacks.diagonals(root) for root in self._roots])
        # Each coefficient's log standard deviation, given those that are eliminated after it.
        self.log_deviations = np.log(scales)[plan.ranks]
        self.log_determinant = -2 * float(self.log_deviations.sum())
        if not np.isfinite(self.log_determinant):
            raise NotPositiveDefinite

    # Products with G = U⁻ᵀdiag(Mᵀ), for which GGᵀ = D⁻¹

    @cached_property
    def _rounds(self) -> list[tuple[slice, Any, csc_array]]:
        """Each round's ranks, its M, and the part of U below it."""
        return self.plan.by_round(self._roots, self._regressions)

    @cached_property
    def _transposed_rounds(self) -> list[tuple[slice, Any, csr_array]]:
        return [(ranks, root.T, below.T) for ranks, root, below in self._rounds]

    def _by_rank(self, vectors: Array) -> Array:
        """Reorder, and add the padding's row."""
        return np.concatenate([vectors.take(self.plan.order, 0), np.zeros((1, *vectors.shape[1:]))])

    def _forwards(self, ranked: Array) -> Array:
        """Multiply by Gᵀ in place."""
        for ranks, root, below in self._rounds:
            ranked[ranks.stop :] -= below @ ranked[ranks]
            ranked[ranks] = root @ ranked[ranks]
        return ranked

    def _back(self, ranked: Array) -> Array:
        """Multiply by G in place, and restore the order."""
        for ranks, root, below in reversed(self._transposed_rounds):
            ranked[ranks] = root @ ranked[ranks] - below @ ranked[ranks.stop :]
        return ranked.take(self.plan.ranks, 0)

    def solve(self, vectors: Array, weights: Array | None = None) -> Array:
        """Return D⁻¹, or G·diag(weights)·Gᵀ, times a vector or some columns."""
        ranked = self._forwards(self._by_rank(vectors))
        if weights is not None:
            ranked.T[...] *= self._by_rank(weights)
        return self._back(ranked)

    def colour(self, vectors: Array) -> Array:
        """Return G times them."""
        return self._back(self._by_rank(vectors))

    def whiten(self, vectors: Array) -> Array:
        """Return G⁻¹ times them."""
        ranked = self._by_rank(vectors)
        for ranks, _, below in self._transposed_rounds:
            ranked[ranks] += below @ ranked[ranks.stop :]
        for batch, root in zip(self.plan.batches, self._roots, strict=True):
            ranked[batch.ranks] = stacks.applied(np.linalg.inv(root).mT, ranked[batch.ranks])
        return ranked.take(self.plan.ranks, 0)

    # Entries, in a storage

    @cached_property
    def _variances(self) -> list[Array]:
        """Each P⁻¹."""
        return [stacks.squared(root) for root in self._roots]

    @cached_property
    def inverse(self) -> Array:
        """The entries of Z."""
        return self._sweep_back(self._variances)

    def weighted_inverse(self, weights: Array) -> Array:
        """Return the entries of G·diag(weights)·Gᵀ."""
        ranked = weights[self.plan.order]
        variances = [
            times(root.mT, root * ranked[batch.ranks].reshape(len(root), -1, 1))
            for batch, root in zip(self.plan.batches, self._roots, strict=True)
        ]
        return self._sweep_back(variances)

    def _backwards(self, *others: Sequence) -> Iterator[tuple]:
        return reversed(list(zip(self.plan.batches, self._regressions, *others, strict=True)))

    def _sweep_back(self, variances: Sequence[Array]) -> Array:
        storage = np.zeros(self.plan.storage_size)
        for batch, regression, variance in self._backwards(variances):
            square, below = batch.panels(storage)
            square[:] = variance
            if below.size:
                below[:] = -times(batch.gather(storage), regression)
                square -= times(regression.mT, below)
        return storage

    # Derivatives

    def _changes(self, storage: Array) -> Iterator[_Change]:
        """Differentiate the elimination along the matrix in a storage. d(CRᵀ) is ERᵀ + R·dCᵀ."""
        for batch, regression, variance in zip(
            self.plan.batches, self._regressions, self._variances, strict=True
        ):
            lower, below = batch.panels(storage)
            diagonal = lower.diagonal(axis1=1, axis2=2)[:, None, :]
            if np.count_nonzero(lower) == np.count_nonzero(diagonal):  # this spares the largest product
                relative, residual = variance * diagonal, below - regression * diagonal
            else:
                square = stacks.mirrored(lower)
                relative, residual = times(variance, square), below - times(regression, square)
            if residual.any() or below.any():
                batch.subtract(storage, times(residual, regression.mT) + times(regression, below.mT))
            yield _Change(relative, residual)

    def sandwich(self, middle: Array) -> Array:
        """Return the entries of Y = ZSZ, given those of S, which are overwritten.

        Y_bp = Z_bb·dR − Y_bb·R,    Y_pp = P⁻¹·dP·P⁻¹ + dRᵀZ_bp − RᵀY_bp
        """
        changes = list(self._changes(middle))
        storage = np.zeros(self.plan.storage_size)
        for batch, regression, variance, change in self._backwards(self._variances, changes):
            square, below = batch.panels(storage)
            square[:] = times(change.relative, variance)
            if below.size:
                moved = times(change.residual, variance)
                below[:] = times(batch.gather(self.inverse), moved) - times(batch.gather(storage), regression)
                square += times(moved.mT, batch.panels(self.inverse)[1]) - times(regression.mT, below)
        return storage

    def pair_traces(self, middles: Sequence[Array]) -> Array:
        """Return the matrix of tr(Z Sⱼ Z Sₖ), given the entries of each Sⱼ, which are overwritten.

        It is the sum over the supernodes of tr(P⁻¹dPⱼ P⁻¹dPₖ) + 2 tr(P⁻¹ Eⱼᵀ Z_bb Eₖ).
        """
        traces = np.zeros((len(middles),) * 2)
        each = zip(self.plan.batches, self._variances, *map(self._changes, middles), strict=True)
        for batch, variance, *changes in each:
            traces += self._batch_traces(batch, variance, changes)
        return traces

    def _batch_traces(self, batch: Batch, variance: Array, changes: list[_Change]) -> Array:
        traces = np.zeros((len(changes),) * 2)
        boundary = batch.gather(self.inverse)
        moved = [times(change.residual, variance).mT for change in changes]
        images = [times(boundary, change.residual) for change in changes]
        for j, k in combinations_with_replacement(range(len(changes)), 2):
            own = stacks.product_trace(changes[j].relative, changes[k].relative)
            traces[j, k] = traces[k, j] = own + 2 * stacks.product_trace(moved[j], images[k])
        return traces
