"""The interfaces of a *core*: a symmetric matrix on the coefficients of a model's large terms.

A core of XᵀWX or of the Hessian is `Explicit`: it has few entries, and all are stored. A core of the inverse, and
of what is made from that, is `Inverted`. Its entries can fill a square, so only some are ever computed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gamformula.linalg import Array
from gamformula.matrix.penalty_matrix import PenaltyMatrix

LinearMap = Callable[[Array], Array]


class Core(ABC):
    """A symmetric matrix C."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows."""

    @abstractmethod
    def diagonal(self) -> Array:
        """Return the diagonal."""

    @abstractmethod
    def at(self, rows: Array, columns: Array) -> Array:
        """Return single entries."""

    def toarray(self) -> Array:
        """Return all the entries."""
        return self @ np.eye(self.size)

    @abstractmethod
    def on_pattern(self, left: Array, right: Array) -> "Explicit":
        """Return those entries of ``C + left @ right.T`` that the Hessian can have."""

    @abstractmethod
    def masked(self, kept: Array) -> Self:
        """Put zeros in the rows and columns that are not `kept`. See `Symmetric.masked`."""

    @abstractmethod
    def __add__(self, other: Any) -> Self:
        """Add a core of the same class and model."""

    @abstractmethod
    def __mul__(self, factor: float) -> Self: ...

    @abstractmethod
    def __matmul__(self, vectors: Array) -> Array: ...


class Explicit(Core):
    """A core that is zero wherever it has no stored entry."""

    @abstractmethod
    def plus(self, penalty: PenaltyMatrix) -> Self:
        """Return C + S."""

    @abstractmethod
    def inner(self, other: Any) -> float:
        """Return tr(CB), for a B that is stored alike."""

    @abstractmethod
    def factorise(self) -> "CoreFactor":
        """Factorise, or raise `NotPositiveDefinite`."""


class Inverted(Core):
    """A core that is made from an inverse."""

    @abstractmethod
    def sandwich(self, penalty: PenaltyMatrix) -> Self:
        """Return CSC."""

    @abstractmethod
    def pair_traces(self, other: Any, penalties: Sequence[PenaltyMatrix]) -> Array:
        """Return the matrix of tr(C Sⱼ B Sₖ)."""

    @abstractmethod
    def plus_square(self, change: Array) -> Self:
        """Add dR·dRᵀ, where RRᵀ is the inverse and `change` is the small change in `CoreFactor.root`."""

    @abstractmethod
    def colouring(self) -> tuple[LinearMap, LinearMap]:
        """Return the products with G and with G⁻¹, where GGᵀ = C."""


class CoreFactor(NamedTuple):
    """A factorised core. `root` describes a root of the inverse, in a form that only `plus_square` reads."""

    log_determinant: float
    inverse: Inverted
    root: Array
