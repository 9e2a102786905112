"""Runs of rows, and summing a function over them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.matrix import Blocks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Shard:
    """Some rows: a model matrix per linear predictor, the response, and offsets of shape (n, K).

    `start` is the position of the first among all rows, if that is known. `latest` holds the argument and the result
    of the last call of `predictors`, if there was one.
    """

    matrices: tuple[Blocks, ...]
    response: Response
    offset: Array
    start: int | None = None
    latest: list[Array] = field(default_factory=list, init=False, compare=False, repr=False)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs k ≤ j of linear predictors."""
        return list(combinations_with_replacement(range(len(self.matrices)), 2))

    def predictors(self, coefficients: Array) -> Array:
        """Return ηₖ = Xₖβ + offsetₖ, shape (n, K)."""
        products = [matrix.matvec(coefficients) for matrix in self.matrices]
        eta = self.offset + (np.column_stack(products) if len(products) > 1 else products[0][:, None])
        self.latest[:] = coefficients, eta
        return eta

    def rmatvec(self, values: Array) -> Array:
        """Return Σₖ Xₖᵀvₖ, which turns a gradient v in the linear predictors into one in the coefficients."""
        return reduce(add, (matrix.rmatvec(values[:, k]) for k, matrix in enumerate(self.matrices)))

    def predicted(self, coefficients: Array) -> "Predicted":
        return Predicted(self.response, self.predictors(coefficients), self.offset)


class Predicted(NamedTuple):
    """Some rows' response, with their linear predictors and the offsets that those include."""

    response: Response
    eta: Array
    offset: Array


class Shards(Protocol):
    """All the rows, wherever they are kept."""

    def sum(self, function: Callable[[Shard], Result]) -> Result:
        """Apply a function to every shard, and `combine` the results in the order of the rows."""

    def sum_predicted(self, coefficients: Array, function: Callable[[Predicted], Result]) -> Result:
        """Do the same for a function that needs no model matrix, which is far cheaper."""

    def sum_with_moments(self, function: Callable[[Shard], Result]) -> tuple[Result, Any]:
        """Return `sum`'s result, and what the design needs to know about the columns, from one pass."""

    def row(self, position: int) -> Shard:
        """Return one row. The rows must be in this process."""


class Largest(float):
    """A number that combines with others by keeping the largest."""

    def __add__(self, other: float) -> "Largest":
        return Largest(max(self, other))


def combine(a: Any, b: Any) -> Any:
    """Add two results. Plain tuples and dicts add entry by entry, and None is nothing."""
    if a is None:
        return b
    if b is None:
        return a
    if type(a) is tuple:
        return tuple(map(combine, a, b))
    if isinstance(a, dict):
        return {key: combine(value, b[key]) for key, value in a.items()}
    return a + b
