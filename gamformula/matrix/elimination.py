"""Where a sparse factorisation keeps its numbers. This depends only on the graph, so it is worked out once.

Nodes are renumbered by their *rank* in the order of elimination. Each supernode has a *panel*: its columns, in
its own rows and then those of its boundary. Panels of one shape in one round form a `Batch`, and all lie in one
vector, the *storage*, which so has a slot for each entry on or below the diagonal that elimination can fill.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from gamformula.linalg import Array
from gamformula.matrix.ordering import Round, Schedule
from gamformula.memory import check_memory

NOWHERE = -1  # the last slot of the storage, which holds zero; also the node that pads a boundary
_PADDING = 1.4  # boundaries whose lengths are within this ratio can share a batch
_COPIES = 10  # how many storages a fit holds at once


@dataclass
class Batch:
    """Some supernodes of one round with `width` nodes each, padded to boundaries of equal length.

    Attributes
    ----------
    round : int
    ranks, slots : slice
        Their nodes, supernode by supernode, and their part of the storage.
    boundaries : ndarray of int, shape (count, reach)
        In ranks.
    targets : ndarray of int, shape (count, reach, reach)
        The slot of each pair of boundary nodes.
    """

    round: int
    width: int
    ranks: slice
    slots: slice
    boundaries: Array
    targets: Array = field(init=False)

    @property
    def nodes(self) -> Array:
        """The ranks of each supernode's own nodes."""
        return np.arange(self.ranks.start, self.ranks.stop).reshape(-1, self.width)

    def panels(self, storage: Array) -> tuple[Array, Array]:
        """Return views of the pivots' square, and of the boundary's rows below it."""
        count, reach = self.boundaries.shape
        panels = storage[self.slots].reshape((count, self.width + reach, self.width), order="F")
        return panels[:, : self.width], panels[:, self.width :]

    def gather(self, storage: Array) -> Array:
        """Return the boundary's square."""
        return storage.take(self.targets.T).T

    def subtract(self, storage: Array, update: Array) -> None:
        """Take the symmetric part of an update from the boundary's square. Two entries share each slot."""
        halves = (1 + np.eye(update.shape[1])) / 2
        np.subtract.at(storage, self.targets.ravel("F"), (update * halves).ravel("F"))


class Elimination:
    """The plan of a factorisation.

    Attributes
    ----------
    batches : list of Batch
        In the order of elimination.
    order, ranks : ndarray of int
        The node at each rank, and each node's rank.
    schedule : Schedule
    storage_size : int
    """

    def __init__(self, rounds: Iterable[Round]) -> None:
        self.batches: list[Batch] = []
        pivots, rank, slot = [], 0, 0
        for number, own in enumerate(rounds):
            for nodes, boundaries in _same_shapes(own):
                width = nodes.shape[1]
                ranks = slice(rank, rank + nodes.size)
                slots = slice(slot, slot + (nodes.size + boundaries.size) * width)
                self.batches.append(Batch(number, width, ranks, slots, boundaries))
                pivots.append(nodes.ravel())
                rank, slot = ranks.stop, slots.stop
        self.storage_size = slot + 1
        check_memory(_COPIES * float(slot), f"a sparse factorisation of {rank:,} interlinked coefficients")

        self.order = np.concatenate(pivots)
        self.ranks = np.argsort(self.order)
        padded_ranks = np.append(self.ranks, rank)
        for batch in self.batches:
            batch.boundaries = np.sort(padded_ranks[batch.boundaries], axis=1)
        self._index_panels()
        for batch in self.batches:
            batch.targets = self._targets(batch.boundaries)

    @property
    def size(self) -> int:
        return len(self.order)

    @property
    def schedule(self) -> Schedule:
        rounds, supernodes = np.empty((2, self.size), dtype=np.intp)
        for number, batches in self.rounds():
            firsts = np.concatenate([self._firsts[batch.ranks] for batch in batches])
            nodes = self.order[batches[0].ranks.start : batches[-1].ranks.stop]
            rounds[nodes] = number
            supernodes[nodes] = np.unique(firsts, return_inverse=True)[1]
        return Schedule(rounds, supernodes)

    def rounds(self) -> list[tuple[int, list[Batch]]]:
        """Return each round's number and batches."""
        return [(number, list(own)) for number, own in groupby(self.batches, lambda batch: batch.round)]

    def _index_panels(self) -> None:
        """Note where each column starts and how its rows step, and list the rows of every panel as sorted keys."""
        self._firsts, self._starts, self._steps = np.empty((3, self.size), dtype=np.intp)
        keys, rows = [], []
        for batch in self.batches:
            count, reach = batch.boundaries.shape
            height = batch.width + reach
            nodes = batch.nodes
            places = np.arange(count)[:, None] + count * height * np.arange(batch.width)
            self._firsts[batch.ranks] = nodes[:, 0].repeat(batch.width)
            self._starts[batch.ranks] = batch.slots.start + places.ravel()
            self._steps[batch.ranks] = count
            keys.append(self._key(nodes[:, :1], np.hstack([nodes, batch.boundaries])).ravel())
            rows.append(np.tile(np.arange(height), count))
        self._keys, self._rows = np.concatenate(keys), np.concatenate(rows)

    def _key(self, first: Array, row: Array) -> Array:
        return first * (self.size + 1) + row

    def _slots(self, later: Array, earlier: Array) -> Array:
        """Find the slots of pairs of ranks."""
        keys = self._key(self._firsts[earlier], later)
        found = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        slots = self._starts[earlier] + self._steps[earlier] * self._rows[found]
        return np.where(self._keys[found] == keys, slots, NOWHERE)

    def slots(self, rows: Array, columns: Array) -> Array:
        """Find the slots of pairs of nodes; `NOWHERE` for a pair that elimination never joins."""
        rows, columns = self.ranks[rows], self.ranks[columns]
        return self._slots(np.maximum(rows, columns), np.minimum(rows, columns))

    def _targets(self, boundaries: Array) -> Array:
        count, reach = boundaries.shape
        earlier, later = np.triu_indices(reach)
        real = boundaries[:, later] < self.size
        slots = np.full(real.shape, NOWHERE)
        slots[real] = self._slots(boundaries[:, later][real], boundaries[:, earlier][real])
        targets = np.empty((count, reach, reach), dtype=np.intp, order="F")
        targets[:, later, earlier] = targets[:, earlier, later] = slots
        return targets

    @cached_property
    def _round_layouts(self) -> list[tuple[slice, "_Columns", "_Columns"]]:
        layouts = []
        for _, batches in self.rounds():
            ranks = slice(batches[0].ranks.start, batches[-1].ranks.stop)
            widths = [batch.width for batch in batches]
            squares = _Columns.of(
                [batch.nodes - ranks.start for batch in batches], widths, ranks.stop - ranks.start
            )
            below = _Columns.of(
                [batch.boundaries - ranks.stop for batch in batches], widths, self.size + 1 - ranks.stop
            )
            layouts.append((ranks, squares, below))
        return layouts

    def by_round(
        self, squares: Sequence[Array], below: Sequence[Array]
    ) -> list[tuple[slice, Any, csc_array]]:
        """Lay out each batch's two stacks as matrices for each round, and give the round's ranks.

        The second matrix has the rows from the next rank on to the padding.
        """
        matrices, first = [], 0
        for (_, batches), (ranks, of_squares, of_below) in zip(
            self.rounds(), self._round_layouts, strict=True
        ):
            own = slice(first, first + len(batches))
            is_single = len(batches) == len(squares[first]) == 1  # as the last, dense, supernode is
            square = squares[first][0] if is_single else of_squares.matrix(squares[own])
            matrices.append((ranks, square, of_below.matrix(below[own])))
            first = own.stop
        return matrices


class _Columns(NamedTuple):
    """The compressed columns of a matrix that has a block for each of some supernodes, side by side."""

    rows: Array
    starts: Array
    height: int

    @classmethod
    def of(cls, rows: Sequence[Array], widths: Sequence[int], height: int) -> "_Columns":
        """Take the rows of each batch's blocks, shape (count, length)."""
        by_column = [
            own.astype(np.int32).repeat(width, axis=0) for own, width in zip(rows, widths, strict=True)
        ]
        lengths = np.concatenate([np.full(len(own), own.shape[1]) for own in by_column])
        starts = np.append(0, lengths.cumsum()).astype(np.int32)
        return cls(np.concatenate([own.ravel() for own in by_column]), starts, height)

    def matrix(self, stacks: Sequence[Array]) -> csc_array:
        values = np.concatenate([stack.mT.ravel() for stack in stacks])
        return csc_array((values, self.rows, self.starts), (self.height, len(self.starts) - 1))


def _same_shapes(own: Round) -> Iterator[tuple[Array, Array]]:
    """Yield the nodes and the padded boundaries of the supernodes that can share a batch."""
    widths, reaches = np.diff(own.pivots.indptr), np.diff(own.boundaries.indptr)
    classes = np.ceil(np.log1p(reaches) / np.log(_PADDING)).astype(np.intp)
    shapes = widths * (classes.max() + 1) + classes
    for shape in np.unique(shapes):
        which = np.flatnonzero(shapes == shape)
        yield _padded_rows(own.pivots, which), _padded_rows(own.boundaries, which)


def _padded_rows(marks: csr_array, which: Array) -> Array:
    """List the marked columns of some rows."""
    starts, lengths = marks.indptr[which], np.diff(marks.indptr)[which]
    offsets = np.arange(lengths.max())
    columns = marks.indices.take(starts[:, None] + offsets, mode="clip").astype(np.intp)
    return np.where(offsets < lengths[:, None], columns, NOWHERE)
