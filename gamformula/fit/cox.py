"""Cox's partial likelihood as a `Problem`.

With relative hazards r = w·exp(η), each event time j has d events, a risk set whose r sum to R, a
hazard h = d / R, and a mean row a, weighted by r. Row i has the cumulative hazard Λ = Σ h over the
risk sets that hold it. Then

    D = 2·(Σ d·log R − Σ w·status·η),    score = Xᵀ(w·status − rΛ),    information = Xᵀdiag(rΛ)X − Σ d·a·aᵀ.

Risk sets are nested, so all of these are cumulative sums.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gamformula.families import Family
from gamformula.families.cox import Baseline, status_and_strata
from gamformula.fit.cox_columns import CoxColumns, Hazards
from gamformula.fit.curvature import Curvature
from gamformula.fit.frailty import FrailtyColumns
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.risk_sets import RiskSets
from gamformula.fit.shards import Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import Array
from gamformula.matrix import PenaltyMatrix, Symmetric, Transform

# If a group has no events the likelihood rises for ever. A ridge this faint, on the centred linear
# predictor, stops it at a finite point and moves nothing else measurably.
_RIDGE = 1e-10


class CoxProblem(Problem):
    """The partial likelihood, on all the rows at once.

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
        statuses, strata = zip(*(status_and_strata(part.response) for part in parts), strict=True)
        self.strata = np.concatenate(strata)
        self.offset = np.concatenate([part.offset[:, 0] for part in parts])
        self.times = np.concatenate([part.response.y for part in parts])
        self.weights = np.concatenate([part.response.weights for part in parts])
        self.events = self.weights * np.concatenate(statuses)
        self.sets = RiskSets(self.strata, self.times, self.events)

        matrices = [part.matrices[0] for part in parts]
        kind = CoxColumns if matrices[0].tail is None else FrailtyColumns
        self.matrix = kind(matrices, self.strata, self.sets)
        self.centres = self.matrix.centres
        ridge = _RIDGE * self.weights.mean() * self.matrix.dense_gram
        self._ridge = PenaltyMatrix(np.zeros(matrices[0].size), ridge)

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
        return self.matrix.gram()

    def restraint_gradient(self, coefficients: Array) -> Array:
        """Return half the gradient of the faint ridge that holds the coefficients back from infinity."""
        columns = self.to_columns @ coefficients
        return self.to_columns.transposed @ (self._ridge @ columns)

    def hazards(self, columns: Array) -> Hazards:
        """Return the state at some coefficients of the columns."""
        eta = self.offset + self.matrix.matvec(columns)
        peak = np.full(len(self.centres), -np.inf)
        np.maximum.at(peak, self.strata, eta)
        eta -= peak[self.strata]  # so that exp cannot overflow; the partial likelihood is unchanged
        relative = self.weights * np.exp(eta)
        risk = self.sets.totals(relative, np.ones(len(eta)))
        hazard = self.sets.events / risk
        log_likelihood = self.events @ eta - self.sets.events @ np.log(risk)
        deviance = -2 * log_likelihood + columns @ (self._ridge @ columns)
        if not np.isfinite(deviance + hazard.sum()):
            deviance = np.inf
        return Hazards(deviance, peak, relative, risk, hazard)

    def deviance(self, coefficients: Array) -> float:
        return float(self.hazards(self.to_columns @ coefficients).deviance)

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        columns = self.to_columns @ coefficients
        state = self.hazards(columns)
        expected_events = state.relative * self.sets.by_row(state.hazard)  # rΛ
        score = self.matrix.rmatvec(self.events - expected_events) - self._ridge @ columns
        information = self.matrix.information(state, expected_events).plus(self._ridge)
        from_columns = self.to_columns.transposed
        return Quadratic(
            coefficients,
            float(state.deviance),
            from_columns @ score,
            from_columns.congruent(information),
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
        state = self.hazards(self.to_columns @ coefficients)
        forms = self.matrix.forms(state, self.to_columns.congruent(sensitivity))
        mean_forms = sets.totals(state.relative, forms.of_rows) / state.risk  # q̄

        own = forms.of_rows * sets.by_row(state.hazard)
        shared = sets.by_row(state.hazard * (mean_forms - 2 * forms.of_means))
        by_eta = state.relative * (own - shared - 2 * forms.across)
        gradient = self.to_columns.transposed @ self.matrix.rmatvec(by_eta)
        return Curvature(gradient, np.zeros(0), None, float(forms.of_rows.max()))

    def score_residuals(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """Return each row's share of the score (Lin and Wei 1989), its x − ā, and its rΛ. The columns must be dense.

        The share is w·status·(x − a) − rΛ·(x − ā), where ā = Σ h·a / Λ over the risk sets that hold the row. Its share
        of the information is about rΛ·(x − ā)(x − ā)ᵀ.
        """
        sets, values = self.sets, self.matrix.dense.values
        state = self.hazards(self.to_columns @ coefficients)
        means = self.matrix.means(state)
        cumulative = sets.by_row(state.hazard)
        passed = sets.by_row(state.hazard[:, None] * means) / np.where(cumulative > 0, cumulative, 1)[:, None]
        expected_events, centred = state.relative * cumulative, values - passed
        scores = self.events[:, None] * (values - means[sets.last]) - expected_events[:, None] * centred
        return scores, centred, expected_events

    def baseline(self, coefficients: Array) -> Baseline:
        """Return Breslow's estimate Λ = Σ h of the baseline hazard, with what its standard errors need.

        Given the coefficients, var(log Λ) = Σ (h / R) / Λ². And ∂log Λ/∂β = −Σ h·a / Λ.
        """
        sets = self.sets
        columns = self.to_columns @ coefficients
        state = self.hazards(columns)
        null = self.hazards(np.zeros_like(columns))
        cumulative = sets.so_far(state.hazard)
        # What was taken from each step's linear predictors.
        taken_off = (state.peak + self.centres @ columns[: self.centres.shape[1]])[sets.strata]
        ends = np.zeros(len(self.centres))
        np.maximum.at(ends, self.strata, self.times)
        return Baseline(
            strata=sets.strata,
            times=sets.times,
            log_hazard=np.log(cumulative) - taken_off,
            log_risk=np.log(state.risk) + taken_off,
            variance=sets.so_far(state.hazard / state.risk) / cumulative**2,
            centres=self.centres,
            means=sets.so_far(state.hazard[:, None] * self.matrix.means(state)) / cumulative[:, None],
            leavers=self.matrix.leavers(state),
            ends=ends,
            null_log_hazard=np.log(sets.so_far(null.hazard)) - null.peak[sets.strata],
        )


def _listed(shard: Shard) -> list[Shard]:
    return [shard]
