"""The Matrix interface: all that fitting and inference ever do with rows."""

from abc import ABC, abstractmethod
from typing import Any

from gamformula.linalg import Array


class Matrix(ABC):
    """Some columns X of a model matrix, on some rows.

    `gram` and `row_quadratic` pair any two storages, by way of `premultiply` and `row_dot`.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    @property
    def stored(self) -> int:
        """About how many numbers are stored for each row."""
        return self.shape[1]

    @abstractmethod
    def matvec(self, coefficients: Array) -> Array:
        """Return ``X @ coefficients``."""

    @abstractmethod
    def rmatvec(self, values: Array) -> Array:
        """Return ``X.T @ values``."""

    @abstractmethod
    def gram(self, weights: Array, other: "Matrix") -> Array:
        """Return ``X.T @ diag(weights) @ other``. Weights may be negative."""

    @abstractmethod
    def row_quadratic(self, middle: Array, other: "Matrix") -> Array:
        """Return the diagonal of ``X @ middle @ other.T``. A `middle` in single precision allows work in that."""

    @abstractmethod
    def premultiply(self, left: Any) -> Array:
        """Return ``left @ X`` for a dense or sparse `left`."""

    @abstractmethod
    def row_dot(self, table: Array, rows: Array | None = None) -> Array:
        """Return the dot product of each row i with ``table[rows[i]]``, or with ``table[i]``."""

    @abstractmethod
    def toarray(self) -> Array:
        """Return the entries."""
