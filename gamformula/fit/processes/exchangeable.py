"""Errors with the correlation ρ between any two rows of a group.

Given m errors with the sum s, another has the mean ρs / λ and the variance 1 − mρ² / λ, where λ = 1 + (m − 1)ρ.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gamformula.errors import DataError
from gamformula.fit.processes.base import Conditional, Places, Process
from gamformula.linalg import Array


@dataclass(frozen=True)
class ExchangeableProcess(Process):
    """Compound symmetry."""

    correlation: float

    points = "none"

    def condition(self, past: Places, new: Places) -> Conditional:
        rows = np.flatnonzero(np.isin(past.groups, new.groups))
        summer = _summer(past.groups[rows], new.groups.max(initial=0) + 1)
        sizes = summer.sum(axis=1)[new.groups]
        self._check_sizes(sizes + 1)
        weights = self.correlation / (1 + (sizes - 1) * self.correlation)

        def forecast(errors: Array) -> Array:
            return weights[:, None] * (summer @ errors)[new.groups]

        return Conditional(rows, forecast, 1 - sizes * self.correlation * weights)

    def draw(self, places: Places, rng: np.random.Generator, count: int) -> Array:
        """Stretch independent errors by the square roots of the eigenvalues: λ along the mean, and 1 − ρ across it."""
        summer = _summer(places.groups, places.groups.max(initial=0) + 1)
        sizes = summer.sum(axis=1)[places.groups, None]
        self._check_sizes(sizes)
        independent = rng.standard_normal((len(places), count))
        means = (summer @ independent)[places.groups] / sizes
        across, along = np.sqrt(1 - self.correlation), np.sqrt(1 + (sizes - 1) * self.correlation)
        return across * (independent - means) + along * means

    def _check_sizes(self, sizes: Array) -> None:
        largest = int(sizes.max(initial=1))
        if 1 + (largest - 1) * self.correlation <= 0:
            raise DataError(
                f"{largest:,} rows of one group cannot all have the fitted correlation of {self.correlation:.3g}. "
                "Pass groups no larger than those of the fit."
            )


def _summer(groups: Array, count: int) -> sparse.csr_array:
    """Return the matrix that sums rows by group."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
