"""Runs of rows, and summing a function over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.matrix import Blocks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Shard:
    """Some rows: a model matrix per linear predictor, the response, and offsets of shape (n, K).

    `start` is the position of the first among all rows, if that is known.
    """

    matrices: tuple[Blocks, ...]
    response: Response
    offset: Array
    start: int | None = None

    def predictors(self, coefficients: Array) -> Array:
        return self.offset + np.column_stack([matrix.matvec(coefficients) for matrix in self.matrices])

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


class Largest(float):
    """A number that combines with others by keeping the largest."""

    def __add__(self, other: float) -> "Largest":
        return Largest(max(self, other))


def combine(a: Any, b: Any) -> Any:
    """Add two results. Plain tuples and dicts add entry by entry, and None is nothing."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is tuple:
        return tuple(map(combine, a, b))
    return {key: combine(value, b[key]) for key, value in a.items()} if isinstance(a, dict) else a + b
