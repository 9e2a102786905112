"""Compound symmetry: any two rows of a group have the correlation ρ.

In a group of m rows, C has the eigenvalue 1 + (m − 1)ρ along the group's mean ē, and 1 − ρ in every other
direction. Its symmetric root takes no notice of the order of the rows:

    (Le)ᵢ = (eᵢ − ē) / √(1 − ρ) + ē / √(1 + (m − 1)ρ).
"""

import numpy as np

from gamformula.fit.correlations.base import Correlation
from gamformula.fit.error_structure import Whitened
from gamformula.fit.processes import ExchangeableProcess
from gamformula.linalg import Array

_BOUND = 10.0


class CompoundSymmetry(Correlation):
    """θ is half the log of the ratio of the two eigenvalues in the largest group."""

    names = ("Rho",)

    @property
    def _largest(self) -> int:
        return int(self.groups.sizes[-1])

    @property
    def allowed(self) -> str:
        return f"strictly between {-1 / (self._largest - 1):.4g} and 1, as a group has {self._largest:,} rows"

    def whiten(self, values: Array, run: slice) -> Whitened:
        edges = self.groups.edges_within(run)
        sizes = np.diff(edges)
        ratio = np.exp(2 * self.free[0])
        within = self._largest / (ratio + self._largest - 1)  # 1 − ρ
        between = within * (1 + sizes * (ratio - 1) / self._largest)  # 1 + (m − 1)ρ
        means = np.add.reduceat(values, edges[:-1]) / sizes[:, None]
        shifts = means * (between**-0.5 - within**-0.5)[:, None]
        whitened = values * within**-0.5 + np.repeat(shifts, sizes, axis=0)
        return Whitened(whitened, float(np.sum((sizes - 1) * np.log(within) + np.log(between))))

    def to_values(self, free: Array) -> Array:
        excess = np.expm1(2 * free)
        return excess / (excess + self._largest)

    def to_free(self, values: Array) -> Array:
        return np.log((1 + (self._largest - 1) * values) / (1 - values)) / 2

    def process(self) -> ExchangeableProcess:
        return ExchangeableProcess(float(self.to_values(self.free)[0]))

    def starts(self) -> list[Array]:
        return [self.to_free(np.array([correlation])) for correlation in (0.0, 0.3, 0.8)]

    def bounds(self) -> tuple[Array, Array]:
        return np.array([-_BOUND]), np.array([_BOUND])
