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
        The family's `saturation_terms`, which as a rule are the prior weights, with those within 0.1% of each
        other averaged; and how many rows have each.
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
        terms, counts = family.saturation_terms(response)
        if len(terms) and terms.min() == terms.max():
            distinct, counts = terms[:1], np.array([counts.sum()])
        else:
            distinct, counts = _binned(terms, counts)
        return cls(
            rows=len(weights),
            weight=float(weights.sum()),
            weighted_response=float(weights @ response.y),
            weights=distinct,
            counts=counts,
            saturated_constant=family.saturated_constant(response),
            likelihood_constant=family.likelihood_constant(response),
        )

    def __add__(self, other: Self) -> Self:
        weights = np.append(self.weights, other.weights)
        distinct, counts = _binned(weights, np.append(self.counts, other.counts))
        return type(self)(
            rows=self.rows + other.rows,
            weight=self.weight + other.weight,
            weighted_response=self.weighted_response + other.weighted_response,
            weights=distinct,
            counts=counts,
            saturated_constant=self.saturated_constant + other.saturated_constant,
            likelihood_constant=self.likelihood_constant + other.likelihood_constant,
        )

    @property
    def mean(self) -> float:
        """The weighted mean response."""
        return self.weighted_response / self.weight


def _binned(weights: Array, counts: Array) -> tuple[Array, Array]:
    """Merge weights that are nearly equal. Return each bin's mean weight and its number of rows."""
    rounded_logs = np.round(_BINS_PER_E_FOLD * np.log(weights))
    bins = np.unique(rounded_logs, return_inverse=True)[1]
    rows = np.bincount(bins, counts)
    return np.bincount(bins, counts * weights) / rows, rows
