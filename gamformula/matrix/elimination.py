"""Where a sparse factorisation keeps its numbers. This depends only on the graph, so it is worked out once.

Nodes are renumbered by their *rank* in the order of elimination. Each supernode has a *panel*: its columns, in
its own rows and then those of its boundary. Panels of one shape in one round form a `Batch`, and all lie in one
vector, the *storage*, which so has a slot for each entry on or below the diagonal that elimination can fill.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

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
            nodes = np.arange(batch.ranks.start, batch.ranks.stop).reshape(count, batch.width)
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

    def below(self, batches: list[Batch], stacks: list[Array]) -> csc_array:
        """Lay out the boundary's rows of one round's panels as a matrix, from the next rank on to the padding."""
        first = batches[-1].ranks.stop
        values = np.concatenate([stack.mT.ravel() for stack in stacks])
        rows = np.concatenate([batch.boundaries.repeat(batch.width, axis=0).ravel() for batch in batches])
        lengths = np.concatenate(
            [np.full(len(b.boundaries) * b.width, b.boundaries.shape[1]) for b in batches]
        )
        ends = np.append(0, lengths.cumsum())
        return csc_array((values, rows - first, ends), (self.size + 1 - first, len(lengths)))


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
