"""What the path solvers take and give."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gamformula.families import Response
from gamformula.linalg import Array
from gamformula.models.elastic_net.numerics.storage import Columns


@dataclass(frozen=True)
class Sample:
    """Rows to fit.

    Attributes
    ----------
    free : ndarray, shape (q, n)
    penalised : Columns
    response : Response
    offset : ndarray, shape (n,)
    """

    free: Array
    penalised: Columns
    response: Response
    offset: Array

    @cached_property
    def total(self) -> float:
        return float(self.response.weights.sum())

    @cached_property
    def shares(self) -> Array:
        """The weights, scaled to sum to one."""
        return self.response.weights / self.total

    @property
    def wide(self) -> bool:
        return len(self.penalised) > len(self.offset)

    def take(self, rows: Array) -> "Sample":
        free, penalised = self.free.take(rows, axis=1), self.penalised.take(rows)
        return Sample(free, penalised, self.response.take(rows), self.offset[rows])

    def predictors(self, free: Array, penalised: Array) -> Array:
        """Return the linear predictor for a vector of coefficients, or for each row of a matrix of them."""
        return free @ self.free + self.penalised.combine(penalised) + self.offset


@dataclass(frozen=True)
class Penalties:
    """Step i adds ``l1[i] ‖u‖₁ + l2[i] ‖u‖² / 2`` to half the mean deviance, where u = factors × coefficients."""

    l1: Array
    l2: Array
    factors: Array

    def __len__(self) -> int:
        return len(self.l1)

    def at(self, step: int) -> tuple[Array, Array]:
        """Return each coefficient's two multipliers."""
        return self.l1[step] * self.factors, self.l2[step] * self.factors**2

    def take(self, steps: slice, columns: Array) -> "Penalties":
        return Penalties(self.l1[steps], self.l2[steps], self.factors[columns])


class Point(NamedTuple):
    """The solution at one step of a path, with its mean deviance."""

    free: Array
    penalised: Array
    deviance: float
    converged: bool


def screen(score: Array, factors: Array, coefficients: Array, spare: int) -> Array:
    """Choose the columns to work on: those in the model, and at least `spare` of the nearest to entering."""
    active = coefficients != 0
    size = int(active.sum())
    count = size + max(spare, size)
    if count >= len(score):
        return np.arange(len(score))
    nearness = np.where(active, np.inf, np.abs(score) / factors)
    return np.sort(np.argpartition(nearness, -count)[-count:])
