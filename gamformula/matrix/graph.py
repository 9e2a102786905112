"""Which pairs of coefficients can meet, in a row of data or in a penalty."""

from functools import cached_property
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from scipy.sparse import csr_array, eye_array, sparray

from gamformula.linalg import Array
from gamformula.matrix.elimination import NOWHERE, Elimination
from gamformula.matrix.ordering import Schedule, eliminate

_LIVING: "WeakValueDictionary[str, Graph]" = WeakValueDictionary()


class Graph:
    """The entries that a symmetric matrix can have. They are numbered row by row, and include the diagonal.

    Parameters
    ----------
    starts, columns : ndarray of int
        Where each row's entries start, with their total last, and the column of each entry.
    schedule : Schedule, optional
        The order of elimination, if it is not to be chosen.
    """

    def __init__(self, starts: Array, columns: Array, schedule: Schedule | None = None) -> None:
        self.starts, self.columns, self._schedule = starts, columns, schedule
        self._name = uuid4().hex
        _LIVING[self._name] = self

    def __reduce__(self) -> tuple:
        return _revived, (self._name, self.starts, self.columns, self._schedule)

    @classmethod
    def of(cls, links: sparray) -> "Graph":
        """Return the graph with an edge wherever a matrix or its transpose is not zero."""
        marks = links.astype(bool)
        whole = csr_array(marks + marks.T + eye_array(links.shape[0], dtype=bool))
        whole.sort_indices()
        return cls(whole.indptr, whole.indices)

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def rows(self) -> Array:
        """The row of each entry."""
        return np.arange(self.size).repeat(np.diff(self.starts))

    @cached_property
    def diagonal(self) -> Array:
        """The numbers of the diagonal's entries."""
        return np.flatnonzero(self.rows == self.columns)

    @cached_property
    def mirror(self) -> Array:
        """The number of each entry's transpose."""
        return self.matrix(np.arange(len(self.columns))).tocsc().data

    @cached_property
    def _keys(self) -> Array:
        return self.rows * self.size + self.columns

    def find(self, rows: Array, columns: Array) -> Array:
        """Return the numbers of some entries; `NOWHERE` for any that the graph lacks."""
        if rows is columns:
            return self.diagonal[rows]
        keys = rows.astype(np.int64) * self.size + columns
        found = self._keys.searchsorted(keys)
        return np.where(self._keys[found] == keys, found, NOWHERE)

    def matrix(self, values: Array) -> csr_array:
        """Return the matrix with a value for each entry."""
        return csr_array((values, self.columns, self.starts), (self.size, self.size))

    @property
    def adjacency(self) -> csr_array:
        return self.matrix(np.ones(len(self.columns), dtype=bool))

    @cached_property
    def plan(self) -> Elimination:
        return Elimination(eliminate(self.adjacency, self._schedule))

    @cached_property
    def slots(self) -> Array:
        """The slot of each entry in the plan's storage."""
        return self.plan.slots(self.rows, self.columns)

    def storage(self, values: Array) -> Array:
        """Put the entries of a symmetric matrix in their slots."""
        storage = np.zeros(self.plan.storage_size)
        storage[self.slots] = values
        return storage


def _revived(name: str, starts: Array, columns: Array, schedule: Schedule | None) -> Graph:
    """Unpickle a graph as itself if it is here. Sums come back from other processes, and its plan is costly."""
    graph = _LIVING.get(name)
    if graph is None:
        graph = Graph(starts, columns, schedule)
        graph._name = name
        _LIVING[name] = graph
    return graph
