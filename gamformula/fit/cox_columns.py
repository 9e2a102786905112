"""The model matrix of a Cox model, and the information that it gives. `cox` has the notation."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.fit.risk_sets import RiskSets
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Blocks, Dense, Full, Symmetric
from gamformula.memory import check_memory

_COPIES = 5  # how many arrays the size of the model matrix a pass holds at once


class Hazards(NamedTuple):
    """The state at some coefficients. Each stratum's linear predictors have its `peak` taken off."""

    deviance: float
    peak: Array
    relative: Array  # r, by row
    risk: Array  # R, by step
    hazard: Array  # h, by step


class Forms(NamedTuple):
    """The quadratic forms in a matrix M that the derivative of tr(M·I) needs."""

    of_rows: Array  # q = xᵀMx, by row
    of_means: Array  # aᵀMa, by step
    across: Array  # Σ h·xᵀMa over the risk sets that hold each row


class CoxColumns:
    """One dense matrix, whose columns are centred within each stratum.

    Attributes
    ----------
    centres : ndarray, shape (strata, columns)
    dense_gram : ndarray
        XᵀX after centring.
    """

    def __init__(self, matrices: list[Blocks], strata: Array, sets: RiskSets) -> None:
        rows, width = len(strata), matrices[0].head
        check_memory(
            _COPIES * float(rows) * width, f"a Cox model of {rows:,} rows and {width:,} coefficients"
        )
        values = np.vstack([matrix.dense_columns() for matrix in matrices])
        self.sets = sets
        self.centres = _centre_within(strata, values)
        self.dense = Dense(values)
        self.dense_gram = values.T @ values

    def matvec(self, coefficients: Array) -> Array:
        return self.dense.matvec(coefficients)

    def rmatvec(self, values: Array) -> Array:
        return self.dense.rmatvec(values)

    def gram(self) -> Symmetric:
        """Return XᵀX within strata."""
        return Full(self.dense_gram)

    def means(self, state: Hazards) -> Array:
        """Return each risk set's mean of the dense columns, a = Σ r·x / R."""
        return self.sets.totals(state.relative, self.dense.values) / state.risk[:, None]

    def information(self, state: Hazards, expected_events: Array) -> Symmetric:
        """Return Xᵀdiag(rΛ)X − Σ d·a·aᵀ."""
        return Full(self._dense_information(self.means(state), expected_events))

    def _dense_information(self, means: Array, expected_events: Array) -> Array:
        by_step = Dense(means)
        return self.dense.gram(expected_events, self.dense) - by_step.gram(self.sets.events, by_step)

    def forms(self, state: Hazards, middle: Symmetric) -> Forms:
        means = self.means(state)
        images = means @ middle.toarray()
        return Forms(
            self.dense.row_quadratic(middle.toarray(), self.dense),
            np.einsum("ij,ij->i", images, means),
            self.dense.row_dot(self.sets.by_row(state.hazard[:, None] * images)),
        )

    def leavers(self, state: Hazards) -> sparse.csr_array | None:
        """Return, for any columns that are not dense, Σ r·x / R over the rows that leave after each step."""
        return None


def membership(groups: Array, weights: Array, count: int) -> sparse.csr_array:
    """Return the matrix that sums weighted rows by group. A row of group -1 is left out."""
    rows = np.flatnonzero(groups >= 0)
    return sparse.csr_array((weights[rows], (groups[rows], rows)), (count, len(groups)))


def _centre_within(strata: Array, columns: Array) -> Array:
    """Centre the columns within each stratum, in place. Return the strata's means."""
    sizes = np.bincount(strata)
    centres = membership(strata, 1 / sizes[strata], len(sizes)) @ columns
    columns -= centres[strata]
    # What is left of a column that is constant within strata is rounding error, and must not be fitted.
    rounding = len(strata) * EPSILON * np.abs(centres).max(axis=0) / 2
    columns[:, np.abs(columns).max(axis=0) <= rounding] = 0
    return centres
