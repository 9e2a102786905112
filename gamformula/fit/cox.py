"""Cox's partial likelihood as a `Problem`.

With relative hazards r = w·exp(η), each event time j has d events, a risk set whose r sum to R, a
hazard h = d / R, and a mean row a, weighted by r. Row i has the cumulative hazard Λ = Σ h over the
risk sets that hold it. Then

    D = 2·(Σ d·log R − Σ w·status·η),    score = Xᵀ(w·status − rΛ),    information = Xᵀdiag(rΛ)X − Σ d·a·aᵀ.

Risk sets are nested, so all of these are cumulative sums.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from gamformula.families import Family
from gamformula.families.cox import Baseline, status_and_strata
from gamformula.fit.curvature import Curvature
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.risk_sets import RiskSets
from gamformula.fit.shards import Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Dense, Full, Symmetric, Transform
from gamformula.memory import check_memory

# If a group has no events the likelihood rises for ever. A ridge this faint, on the centred linear
# predictor, stops it at a finite point and moves nothing else measurably.
_RIDGE = 1e-10
_COPIES = 5  # how many arrays the size of the model matrix a pass holds at once


class _Hazards(NamedTuple):
    """The state at some coefficients. Each stratum's linear predictors have its `peak` taken off."""

    deviance: float
    peak: Array
    relative: Array  # r, by row
    risk: Array  # R, by step
    hazard: Array  # h, by step


class CoxProblem(Problem):
    """The partial likelihood, on one dense matrix whose columns are centred within each stratum.

    `parts` lists the shards, if they have already been read.
    """

    def __init__(
        self,
        shards: Shards,
        family: Family,
        to_columns: Transform,
        totals: Totals,
        parts: list[Shard] | None = None,
    ) -> None:
        super().__init__(shards, family, to_columns, totals)
        parts = parts or shards.sum(_listed)
        rows, width = totals.rows, parts[0].matrices[0].size
        description = f"a Cox model of {rows:,} rows and {width:,} coefficients"
        check_memory(_COPIES * float(rows) * width, description)

        statuses, strata = zip(*(status_and_strata(part.response) for part in parts), strict=True)
        self.strata = np.concatenate(strata)
        self.offset = np.concatenate([part.offset[:, 0] for part in parts])
        self.times = np.concatenate([part.response.y for part in parts])
        self.weights = np.concatenate([part.response.weights for part in parts])
        self.events = self.weights * np.concatenate(statuses)
        self.sets = RiskSets(self.strata, self.times, self.events)

        columns = np.vstack([part.matrices[0].toarray() for part in parts])
        self.centres = _centre_within(self.strata, columns)
        self.matrix = Dense(columns)
        self._gram = columns.T @ columns
        self._ridge = _RIDGE * self.weights.mean() * self._gram

    @classmethod
    def first_pass(
        cls, shards: Shards, family: Family, totals: Totals, size: int, pilot: Pilot | None
    ) -> tuple[Self, Quadratic, Any]:
        parts, moments = shards.sum_with_moments(_listed)
        problem = cls(shards, family, Transform(()), totals, parts)
        del parts  # the problem has its own copy, and the start needs room
        return problem, problem.start(size), moments

    def unweighted_gram(self) -> Symmetric:
        """Return XᵀX within strata, since the baseline hazards absorb whatever is constant there."""
        return Full(self._gram)

    def restraint_gradient(self, coefficients: Array) -> Array:
        """Return half the gradient of the faint ridge that holds the coefficients back from infinity."""
        columns = self.to_columns @ coefficients
        return self.to_columns.transposed @ (self._ridge @ columns)

    def _hazards(self, columns: Array) -> _Hazards:
        eta = self.offset + self.matrix.matvec(columns)
        peak = np.full(len(self.centres), -np.inf)
        np.maximum.at(peak, self.strata, eta)
        eta -= peak[self.strata]  # so that exp cannot overflow; the partial likelihood is unchanged
        relative = self.weights * np.exp(eta)
        risk = self.sets.totals(relative, np.ones(len(eta)))
        hazard = self.sets.events / risk
        log_likelihood = self.events @ eta - self.sets.events @ np.log(risk)
        deviance = -2 * log_likelihood + columns @ self._ridge @ columns
        if not np.isfinite(deviance + hazard.sum()):
            deviance = np.inf
        return _Hazards(deviance, peak, relative, risk, hazard)

    def _means(self, state: _Hazards) -> Array:
        """Return each risk set's mean row, a = Σ r·x / R."""
        return self.sets.totals(state.relative, self.matrix.values) / state.risk[:, None]

    def deviance(self, coefficients: Array) -> float:
        return float(self._hazards(self.to_columns @ coefficients).deviance)

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        columns = self.to_columns @ coefficients
        state = self._hazards(columns)
        expected_events = state.relative * self.sets.by_row(state.hazard)  # rΛ
        means = Dense(self._means(state))
        score = self.matrix.rmatvec(self.events - expected_events) - self._ridge @ columns
        second_moments = self.matrix.gram(expected_events, self.matrix)
        information = second_moments - means.gram(self.sets.events, means) + self._ridge
        from_columns = self.to_columns.transposed
        return Quadratic(
            coefficients,
            float(state.deviance),
            from_columns @ score,
            from_columns.congruent(Full(information)),
            loss_is_loglik=True,
        )

    def start(self, size: int, pilot: Pilot | None = None) -> Quadratic:
        return self.quadratic(np.zeros(size))

    def flat_start(self, size: int) -> Quadratic:
        return replace(self.start(size), score=np.zeros(size))

    def curvature(self, coefficients: Array, sensitivity: Symmetric, expected: bool = False) -> Curvature:
        """Differentiate tr(M·I) = Σ d·(q̄ − aᵀMa), where q̄ is the risk set's mean of q = xᵀMx.

        In row i's linear predictor the derivative is rᵢ·Σ h·(qᵢ − (q̄ − 2·aᵀMa) − 2·xᵢᵀMa), summed over
        the risk sets that hold the row.
        """
        sets = self.sets
        state = self._hazards(self.to_columns @ coefficients)
        sensitivity = self.to_columns.congruent(sensitivity)
        forms = self.matrix.row_quadratic(sensitivity.toarray(), self.matrix)  # q
        means = self._means(state)
        images = means @ sensitivity.toarray()  # Ma
        mean_forms = sets.totals(state.relative, forms) / state.risk  # q̄
        forms_of_means = np.einsum("ij,ij->i", images, means)  # aᵀMa

        own = forms * sets.by_row(state.hazard)
        shared = sets.by_row(state.hazard * (mean_forms - 2 * forms_of_means))
        cross = self.matrix.row_dot(sets.by_row(state.hazard[:, None] * images))
        by_eta = state.relative * (own - shared - 2 * cross)
        gradient = self.to_columns.transposed @ self.matrix.rmatvec(by_eta)
        return Curvature(gradient, np.zeros(0), None, float(forms.max()))

    def baseline(self, coefficients: Array) -> Baseline:
        """Return Breslow's estimate Λ = Σ h of the baseline hazard, with what its standard errors need.

        Given the coefficients, var(log Λ) = Σ (h / R) / Λ². And ∂log Λ/∂β = −Σ h·a / Λ.
        """
        sets = self.sets
        columns = self.to_columns @ coefficients
        state = self._hazards(columns)
        null = self._hazards(np.zeros_like(columns))
        cumulative = sets.so_far(state.hazard)
        taken_off = (state.peak + self.centres @ columns)[sets.strata]  # from each step's linear predictors
        ends = np.zeros(len(self.centres))
        np.maximum.at(ends, self.strata, self.times)
        return Baseline(
            strata=sets.strata,
            times=sets.times,
            log_hazard=np.log(cumulative) - taken_off,
            log_risk=np.log(state.risk) + taken_off,
            variance=sets.so_far(state.hazard / state.risk) / cumulative**2,
            centres=self.centres,
            means=sets.so_far(state.hazard[:, None] * self._means(state)) / cumulative[:, None],
            ends=ends,
            null_log_hazard=np.log(sets.so_far(null.hazard)) - null.peak[sets.strata],
        )


def _listed(shard: Shard) -> list[Shard]:
    return [shard]


def _centre_within(strata: Array, columns: Array) -> Array:
    """Centre the columns within each stratum, in place. Return the strata's means."""
    rows = len(strata)
    shares = 1 / np.bincount(strata)[strata]
    centres = sparse.csr_array((shares, (strata, np.arange(rows)))) @ columns
    columns -= centres[strata]
    # What is left of a column that is constant within strata is rounding error, and must not be fitted.
    rounding = rows * EPSILON * np.abs(centres).max(axis=0) / 2
    columns[:, np.abs(columns).max(axis=0) <= rounding] = 0
    return centres
