"""The model matrix [X Z] of a Cox model whose frailties Z have many levels. `cox` has the notation.

The partial likelihood ties all levels together, through Σ d·a·aᵀ. But the mean of Z over a risk set hardly moves
while a small share of the set leaves. So the steps are put in *periods*, and in the corner of Z alone each step's
mean is replaced by that of its period, ā. That corner is then sparse, less a part with a rank for each period:

    Zᵀdiag(rΛ)Z − Σ d·ā·āᵀ.

The likelihood, the score and the rest of the information are exact, and so is β̂ at given smoothing parameters.
What is left out has a trace of about log(rows) / 100 events, among all the levels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.fit.cox_columns import CoxColumns, Forms, Hazards, membership
from gamformula.fit.risk_sets import RiskSets, Runs
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Bordered, LowRank, Symmetric, TailRows
from gamformula.memory import check_memory

_PERIODS_PER_E_FOLD = 16  # of the number at risk
_COPIES = 20  # how many arrays with an entry for each period and level a fit holds at once


def periods_of(sets: RiskSets) -> Array:
    """Return each step's period. Within one, the number at risk falls by 6% at most.

    The first events get short periods too, since a few rows with a huge hazard can then be most of the risk.
    """
    rows = np.ones(len(sets.last))
    at_risk = np.floor(_PERIODS_PER_E_FOLD * np.log(sets.totals(rows, rows)))
    gone = np.floor(_PERIODS_PER_E_FOLD / 2 * np.log(sets.so_far(np.ones(len(sets.times)))))
    changes = (np.diff(at_risk) != 0) | (np.diff(gone) != 0) | (np.diff(sets.strata) != 0)
    return np.append(0, changes.cumsum())


class _Periods(NamedTuple):
    """Sums over each period, at some coefficients."""

    hazard: Array  # H = Σ h
    partial_hazard: Array  # by row: Σ h over the steps of its last period at which it is at risk
    survivors: Array  # Σ r·z over the rows that outlast the period
    means: Array  # ā


class FrailtyColumns(CoxColumns):
    """Centred dense columns, and then the frailties' own."""

    def __init__(self, matrices: list[Blocks], strata: Array, sets: RiskSets) -> None:
        super().__init__(matrices, strata, sets)
        self._strata, self._split = strata, matrices[0].head
        self._tail = TailRows.stacked([matrix.tail for matrix in matrices if matrix.tail])
        self._frailties = self._tail.tosparse()

        self._of_step = periods_of(sets)
        self._of_row = np.where(sets.last < 0, -1, self._of_step[sets.last])
        self._events = np.bincount(self._of_step, sets.events)
        self._steps = Runs(self._of_step)
        self._periods = Runs(sets.strata[np.diff(self._of_step, prepend=-1) > 0])
        levels = self._frailties.shape[1]
        description = f"a Cox model of {levels:,} frailties in {len(self.centres):,} strata"
        check_memory(_COPIES * float(len(self._events)) * levels, description)

    def matvec(self, coefficients: Array) -> Array:
        return super().matvec(coefficients[: self._split]) + self._frailties @ coefficients[self._split :]

    def rmatvec(self, values: Array) -> Array:
        return np.append(super().rmatvec(values), values @ self._frailties)

    def gram(self) -> Symmetric:
        sizes = np.bincount(self._strata)
        sums = membership(self._strata, sizes[self._strata] ** -0.5, len(sizes)) @ self._frailties
        corner = self._corner(np.ones(len(self._strata)), sums.toarray())
        return Bordered(self.dense_gram, self._frailties.T @ self.dense.values, corner)

    def _corner(self, weights: Array, less: Array) -> LowRank:
        """Return ``Z.T @ diag(weights) @ Z - less.T @ less``."""
        return LowRank(self._tail.gram(weights, self._tail), less.T, -less.T).compressed()

    def _by_period(self, weights: Array) -> Array:
        """Sum the weighted rows of Z by the period in which they leave."""
        return (membership(self._of_row, weights, len(self._events)) @ self._frailties).toarray()

    def _sum_periods(self, state: Hazards) -> _Periods:
        """Use that Σ d·a over a period is H times its survivors' sum, plus a part for each row that leaves in it."""
        hazard = np.bincount(self._of_step, state.hazard)
        partial_hazard = self._steps.so_far(state.hazard)[self.sets.last] * (self._of_row >= 0)
        survivors = self._periods.after(self._by_period(state.relative))
        sums = hazard[:, None] * survivors + self._by_period(state.relative * partial_hazard)
        return _Periods(hazard, partial_hazard, survivors, sums / self._events[:, None])

    def information(self, state: Hazards, expected_events: Array) -> Symmetric:
        """Σ d·a_z·a_xᵀ is Zᵀ times r·Σ h·a_x, where the sum is over the risk sets that hold each row."""
        means = self.means(state)
        shared = state.relative[:, None] * self.sets.by_row(state.hazard[:, None] * means)
        side = self._frailties.T @ (expected_events[:, None] * self.dense.values - shared)
        corner = self._corner(
            expected_events, np.sqrt(self._events)[:, None] * self._sum_periods(state).means
        )
        return Bordered(self._dense_information(means, expected_events), side, corner)

    def forms(self, state: Hazards, middle: Symmetric) -> Forms:
        """With M = [[A, Bᵀ], [B, T]], the place of Ma is taken by (A·a_x + Bᵀa_z, B·a_x + Tā)."""
        assert isinstance(middle, Bordered)
        sets, means = self.sets, self.means(state)
        through_side = self._frailties @ middle.side  # Bᵀz, by row
        mean_through_side = sets.totals(state.relative, through_side) / state.risk[:, None]
        images = means @ middle.head + mean_through_side

        of_rows = self.dense.row_quadratic(middle.head, self.dense) + 2 * self.dense.row_dot(through_side)
        of_means = np.einsum("ij,ij->i", images + mean_through_side, means)
        across = self.dense.row_dot(sets.by_row(state.hazard[:, None] * images))
        across += np.einsum("ij,ij->i", through_side, sets.by_row(state.hazard[:, None] * means))
        corner = self._corner_forms(state, middle.tail)
        return Forms(of_rows + corner.of_rows, of_means + corner.of_means, across + corner.across)

    def _corner_forms(self, state: Hazards, middle: LowRank) -> Forms:
        """Return zᵀTz, a_zᵀTā and Σ h·zᵀTā. Each sum has a part from whole periods, and one from within a period."""
        periods = self._sum_periods(state)
        images = (middle @ periods.means.T).T
        own = self._dot_by_period(images)

        leaving = np.bincount(self.sets.last + 1, state.relative * own, len(state.risk) + 1)[1:]
        of_survivors = np.einsum("ij,ij->i", periods.survivors, images)[self._of_step]
        of_means = (of_survivors + leaving + self._steps.after(leaving)) / state.risk

        earlier = self._periods.before(periods.hazard[:, None] * images)
        across = self._dot_by_period(earlier) + periods.partial_hazard * own
        return Forms(self._tail.row_quadratic(middle, self._tail), of_means, across)

    def _dot_by_period(self, table: Array) -> Array:
        """Multiply each row of Z by a table's row for the period in which it leaves."""
        entries = self._frailties.tocoo()
        products = entries.data * table[self._of_row[entries.row], entries.col]
        return np.bincount(entries.row, products, len(self._of_row)) * (self._of_row >= 0)

    def leavers(self, state: Hazards) -> sparse.csr_array:
        last = self.sets.last
        return membership(last, state.relative / state.risk[last], len(state.risk)) @ self._frailties
