"""The cores of a model whose large terms are linked: nested, crossed, on one factor, or a Markov field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gamformula.linalg import Array, unit_vectors
from gamformula.matrix.core import CoreFactor, Explicit, Inverted, LinearMap
from gamformula.matrix.elimination import NOWHERE
from gamformula.matrix.graph import Graph
from gamformula.matrix.penalty_matrix import PenaltyMatrix
from gamformula.matrix.sparse_factor import SparseFactor
from gamformula.parallel import split_rows

_RUN_NUMBERS = 2**21
_STEP = 1e-4  # of a central difference, which serves only the Hessian of GCV


@dataclass(frozen=True)
class OnGraph(Explicit):
    """A matrix with a value for each entry of a graph."""

    graph: Graph
    values: Array

    @property
    def size(self) -> int:
        return self.graph.size

    @cached_property
    def _matrix(self) -> csr_array:
        return self.graph.matrix(self.values)

    def diagonal(self) -> Array:
        return self.values[self.graph.diagonal]

    def at(self, rows: Array, columns: Array) -> Array:
        found = self.graph.find(rows, columns)
        return np.where(found == NOWHERE, 0, self.values[found])

    def on_pattern(self, left: Array, right: Array) -> "OnGraph":
        graph, values = self.graph, self.values.copy()
        for run in split_rows(len(values), _RUN_NUMBERS // max(left.shape[1], 1)):
            values[run] += np.einsum(
                "ir,ir->i", left.take(graph.rows[run], 0), right.take(graph.columns[run], 0)
            )
        return OnGraph(graph, values)

    def masked(self, kept: Array) -> "OnGraph":
        return OnGraph(self.graph, np.where(kept[self.graph.rows] & kept[self.graph.columns], self.values, 0))

    def __add__(self, other: "OnGraph") -> "OnGraph":
        return OnGraph(self.graph, self.values + other.values)

    def __mul__(self, factor: float) -> "OnGraph":
        return OnGraph(self.graph, self.values * factor)

    def __matmul__(self, vectors: Array) -> Array:
        return self._matrix @ vectors

    def plus(self, penalty: PenaltyMatrix) -> "OnGraph":
        return self + _as_core(self.graph, penalty)

    def inner(self, other: "OnGraph") -> float:
        return float(self.values @ other.values)

    def storage(self) -> Array:
        """Return the entries in the slots of the graph's plan."""
        return self.graph.storage(self.values)

    @cached_property
    def factor(self) -> SparseFactor:
        return SparseFactor(self.graph.plan, self.storage())

    def factorise(self) -> CoreFactor:
        return CoreFactor(self.factor.log_determinant, SparseInverse(self), self.factor.log_deviations)


@dataclass(frozen=True)
class SparseInverse(Inverted):
    """The matrix scale·Z + G·diag(extra)·Gᵀ + Z·middle·Z, where Z = GGᵀ is the inverse of a sparse matrix.

    G is the `SparseFactor`'s triangular root. `extra` allows for uncertain smoothing parameters, and `middle` makes
    the sandwiches of GCV and of the reference degrees of freedom.
    """

    matrix: OnGraph
    scale: float = 1.0
    extra: Array | None = None
    middle: OnGraph | None = None

    @property
    def size(self) -> int:
        return self.matrix.size

    @property
    def weights(self) -> Array:
        """The w for which the first two parts are G·diag(w)·Gᵀ."""
        return np.full(self.size, self.scale) + (0 if self.extra is None else self.extra)

    @cached_property
    def _storage(self) -> Array:
        factor = self.matrix.factor
        if self.extra is not None:
            storage = factor.weighted_inverse(self.weights)
        else:
            storage = factor.inverse if self.scale == 1 else self.scale * factor.inverse
        return storage if self.middle is None else storage + factor.sandwich(self.middle.storage())

    @cached_property
    def _on_graph(self) -> OnGraph:
        graph = self.matrix.graph
        return OnGraph(graph, self._storage[graph.slots])

    def diagonal(self) -> Array:
        return self._on_graph.diagonal()

    def at(self, rows: Array, columns: Array) -> Array:
        slots = self.matrix.graph.plan.slots(rows, columns)
        entries, beyond = self._storage[slots], slots == NOWHERE
        if beyond.any():
            entries[beyond] = self._solved_for(rows[beyond], columns[beyond])
        return entries

    def _solved_for(self, rows: Array, columns: Array) -> Array:
        """Find entries that the factorisation has no slots for, from whole columns or rows: whichever are fewer."""
        if len(np.unique(rows)) < len(np.unique(columns)):
            rows, columns = columns, rows
        distinct, places = np.unique(columns, return_inverse=True)
        entries = np.empty(len(rows))
        for run in split_rows(len(distinct), max(_RUN_NUMBERS // self.size, 1)):
            own = (run.start <= places) & (places < run.stop)
            entries[own] = (self @ unit_vectors(distinct[run], self.size))[rows[own], places[own] - run.start]
        return entries

    def on_pattern(self, left: Array, right: Array) -> OnGraph:
        return self._on_graph.on_pattern(left, right)

    def masked(self, kept: Array) -> "SparseInverse":
        assert self.middle is None
        if kept.all():
            return self
        return SparseInverse(self.matrix, 0.0, np.where(kept, self.weights, 0))

    def __add__(self, other: "SparseInverse") -> "SparseInverse":
        assert other.matrix is self.matrix
        assert other.extra is None
        middles = [own.middle for own in (self, other) if own.middle is not None]
        middle = sum(middles[1:], middles[0]) if middles else None
        return SparseInverse(self.matrix, self.scale + other.scale, self.extra, middle)

    def __mul__(self, factor: float) -> "SparseInverse":
        extra = None if self.extra is None else self.extra * factor
        middle = None if self.middle is None else self.middle * factor
        return SparseInverse(self.matrix, self.scale * factor, extra, middle)

    def __matmul__(self, vectors: Array) -> Array:
        factor = self.matrix.factor
        if self.extra is not None:
            assert self.middle is None
            return factor.solve(vectors, self.weights)
        solved = factor.solve(vectors)
        if self.middle is None:
            return self.scale * solved
        return self.scale * solved + factor.solve(self.middle @ solved)

    def _multiple_of_inverse(self) -> float:
        assert self.extra is None
        assert self.middle is None
        return self.scale

    def sandwich(self, penalty: PenaltyMatrix) -> "SparseInverse":
        middle = _as_core(self.matrix.graph, penalty) * self._multiple_of_inverse() ** 2
        return SparseInverse(self.matrix, 0.0, middle=middle)

    def pair_traces(self, other: "SparseInverse", penalties: Sequence[PenaltyMatrix]) -> Array:
        """Use that tr(Z Sⱼ ZMZ Sₖ) is minus half the derivative of tr(Z Sⱼ Z Sₖ) as the matrix moves along M."""
        assert other.extra is None
        parts = [_as_core(self.matrix.graph, penalty) for penalty in penalties]

        def traces(matrix: OnGraph) -> Array:
            return matrix.factor.pair_traces([part.storage() for part in parts])

        total = other.scale * traces(self.matrix)
        if other.middle is not None:
            up, down = (traces(self.matrix + other.middle * step) for step in (_STEP, -_STEP))
            total -= (up - down) / (4 * _STEP)
        return self._multiple_of_inverse() * total

    def plus_square(self, change: Array) -> "SparseInverse":
        """Let each column of G change only in length. `change` is in the logs of those."""
        return replace(self, extra=change**2 + (0 if self.extra is None else self.extra))

    def colouring(self) -> tuple[LinearMap, LinearMap]:
        assert self.middle is None
        factor, deviations = self.matrix.factor, np.sqrt(self.weights)[:, None]
        return lambda noise: factor.colour(
            deviations * noise
        ), lambda draws: factor.whiten(draws) / deviations


def _as_core(graph: Graph, penalty: PenaltyMatrix) -> OnGraph:
    values = np.zeros(len(graph.columns))
    if penalty.sparse is not None:
        entries = penalty.sparse.tocoo()
        np.add.at(values, graph.find(entries.row, entries.col), entries.data)
    values[graph.diagonal] += penalty.diagonal
    return OnGraph(graph, values)
