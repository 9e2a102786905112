"""An order in which to eliminate the coefficients of a sparse matrix, so that it fills in little.

Eliminating a node of the matrix's graph joins all its neighbours, which are its *boundary*. Adjacent nodes with
the same neighbours go together, as a *supernode*. The order is by minimum degree, in rounds: each takes
supernodes that are not adjacent, and so can be worked at once (Liu 1985). Nested effects take a round for each
depth and fill nothing. Of crossed effects the largest goes first. What is left when the graph has become dense is the
last supernode.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gamformula.linalg import Array
from gamformula.memory import check_memory

_INDEXING_COST = 100  # updating an entry through an index, beside doing so in a dense matrix
_SMALLEST_GRAPH = 64
_DEGREE_SPREAD = 2.5  # a round takes no boundary above this multiple of the median


class Schedule(NamedTuple):
    """Each node's round, and the number of its supernode within that round."""

    rounds: Array
    supernodes: Array


class Round(NamedTuple):
    """A row for each of a round's supernodes, which marks its own nodes or those of its boundary."""

    pivots: csr_array
    boundaries: csr_array


def eliminate(adjacency: csr_array, schedule: Schedule | None = None) -> Iterator[Round]:
    """Yield the rounds of a given schedule, or of one chosen here. Every node must be adjacent to itself."""
    size = adjacency.shape[0]
    remaining, number = np.arange(size), 0
    while len(remaining):
        if schedule is None:
            supernodes = _choose(adjacency)
        else:
            supernodes = np.where(schedule.rounds[remaining] == number, schedule.supernodes[remaining], -1)
        going, staying = np.flatnonzero(supernodes >= 0), np.flatnonzero(supernodes < 0)
        shape = (supernodes.max() + 1, len(remaining))
        pivots = csr_array((np.ones(len(going), dtype=bool), (supernodes[going], going)), shape)
        boundaries = (pivots @ adjacency)[:, staying]
        yield Round(_renumbered(pivots, remaining, size), _renumbered(boundaries, remaining[staying], size))

        reaches = np.diff(boundaries.indptr).astype(float)
        check_memory(3 * reaches @ reaches, f"the elimination of {size:,} interlinked coefficients")
        adjacency = adjacency[staying][:, staying] + csr_array(boundaries.T) @ boundaries
        remaining, number = remaining[staying], number + 1


def _renumbered(marks: csr_array, nodes: Array, size: int) -> csr_array:
    return csr_array((marks.data, nodes[marks.indices], marks.indptr), (marks.shape[0], size))


def _choose(adjacency: csr_array) -> Array:
    """Return the supernode of each node that goes in the next round, and -1 for the others."""
    size = adjacency.shape[0]
    # Nodes have the same neighbours if random tags of those have the same sum.
    tags = np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)
    signatures = _over_neighbours(np.add, tags, adjacency)
    _, groups, counts = np.unique(signatures, return_inverse=True, return_counts=True)
    widths = counts[groups]
    reaches = np.diff(adjacency.indptr) - widths.astype(float)

    candidates = _INDEXING_COST * reaches**2 < widths * float(size) ** 2
    if size <= _SMALLEST_GRAPH or not candidates.any():
        return np.zeros(size, dtype=np.intp)
    candidates &= reaches <= _DEGREE_SPREAD * max(np.median(reaches[candidates]), 8)

    priorities = reaches + groups / len(counts)  # the signatures break ties
    chosen = np.zeros(size, dtype=bool)
    while candidates.any():
        bids = np.where(candidates, priorities, np.inf)
        winners = candidates & (bids == _over_neighbours(np.minimum, bids, adjacency))
        chosen |= winners
        candidates &= ~(adjacency @ winners)
    supernodes = np.full(size, -1)
    supernodes[chosen] = np.unique(groups[chosen], return_inverse=True)[1]
    return supernodes


def _over_neighbours(operation: np.ufunc, values: Array, adjacency: csr_array) -> Array:
    return operation.reduceat(values[adjacency.indices], adjacency.indptr[:-1])
