"""The Process interface. Errors are in units of their standard deviation, and jointly normal."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from gamformula.linalg import Array


@dataclass(frozen=True)
class Places:
    """Where some rows are: each one's group, and its time or coordinates, shape (n, dimensions)."""

    groups: Array
    points: Array

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: Array | slice) -> "Places":
        return Places(self.groups[rows], self.points[rows])

    def joined(self, other: "Places") -> "Places":
        return Places(np.append(self.groups, other.groups), np.vstack([self.points, other.points]))


class Conditional(NamedTuple):
    """The errors of new rows, given those of past ones.

    Attributes
    ----------
    rows : ndarray of int
        The past rows that matter.
    forecast : callable
        The linear map from their errors to the means of the new rows', for each column of a matrix.
    variances : ndarray
        What remains of each new row's variance.
    """

    rows: Array
    forecast: Callable[[Array], Array]
    variances: Array


class Process(ABC):
    """The joint distribution of the errors at any places.

    Attributes
    ----------
    points : {"steps", "times", "coordinates", "none"}
        What it needs to know of a row beside its group. Steps are whole.
    """

    points: ClassVar[Literal["steps", "times", "coordinates", "none"]]

    @abstractmethod
    def condition(self, past: Places, new: Places) -> Conditional:
        """Condition each new row on the past rows of its group. In a series, only on those before it."""

    @abstractmethod
    def draw(self, places: Places, rng: np.random.Generator, count: int) -> Array:
        """Simulate the errors, with a column for each draw."""
