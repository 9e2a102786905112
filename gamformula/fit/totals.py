"""What the criteria and the fit's statistics need to know about the response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gamformula.families import Family, Response
from gamformula.linalg import Array

_BINS_PER_E_FOLD = 1000


@dataclass(frozen=True)
class Totals:
    """Sums over the rows. Those of two sets of rows add.

    Attributes
    ----------
    rows : int
    weight, weighted_response : float
    weights, counts : ndarray
        The prior weights, with those within 0.1% of each other averaged, and how many rows have each.
    saturated_constant, likelihood_constant : float
        As the family defines them.
    """

    rows: int
    weight: float
    weighted_response: float
    weights: Array
    counts: Array
    saturated_constant: float
    likelihood_constant: float

    @classmethod
    def of(cls, family: Family, response: Response) -> Self:
        weights = response.weights
        alike = weights.min() == weights.max()
        return cls(
            len(weights),
            float(weights.sum()),
            float(weights @ response.y),
            *((weights[:1], np.array([len(weights)])) if alike else _binned(weights, np.ones(len(weights)))),
            family.saturated_constant(response),
            family.likelihood_constant(response),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.weight + other.weight,
            self.weighted_response + other.weighted_response,
            *_binned(np.append(self.weights, other.weights), np.append(self.counts, other.counts)),
            self.saturated_constant + other.saturated_constant,
            self.likelihood_constant + other.likelihood_constant,
        )

    @property
    def mean(self) -> float:
        """The weighted mean response."""
        return self.weighted_response / self.weight


def _binned(weights: Array, counts: Array) -> tuple[Array, Array]:
    bins = np.unique(np.round(_BINS_PER_E_FOLD * np.log(weights)), return_inverse=True)[1]
    totals = np.bincount(bins, counts)
    return np.bincount(bins, counts * weights) / totals, totals
