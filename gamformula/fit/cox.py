"""Cox's partial likelihood as a `Problem`.

With relative hazards r = w·exp(η), each event time j has d events, a risk set whose r sum to R, a
hazard h = d / R, and a mean row a, weighted by r. Row i has the cumulative hazard Λ = Σ h over the
risk sets that hold it. The score is Xᵀ(w·status − rΛ), and the information Xᵀdiag(rΛ)X − Σ d·a·aᵀ.
Risk sets are nested, so all of these are cumulative sums.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gamformula.families import CoxPH, Family
from gamformula.families.cox import Baseline, last_steps, status_and_strata
from gamformula.fit.problem import Curvature, Pilot, Problem, Quadratic
from gamformula.fit.shards import Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Bordered, Dense, Transform
from gamformula.memory import check_memory

# If a group has no events the likelihood rises for ever. A ridge this faint, on the centred linear
# predictor, stops it at a finite point and moves nothing else measurably.
_RIDGE = 1e-10
_COPIES = 5  # how many arrays the size of the model matrix a pass holds at once


def make_problem(shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> Problem:
    """Return the kind of problem that a family needs."""
    return (CoxProblem if isinstance(family, CoxPH) else Problem)(shards, family, to_columns, totals)


class RiskSets:
    """The distinct event times, or *steps*, by stratum and time. A row is at risk up to its own last step.

    Attributes
    ----------
    strata, times, events : ndarray, shape (steps,)
    last : ndarray of int, shape (rows,)
        -1 for a row that is censored before any event.
    """

    def __init__(self, strata: Array, times: Array, events: Array) -> None:
        pairs = np.unique((strata + 1j * times)[events > 0])
        self.strata, self.times = pairs.real.astype(np.intp), pairs.imag.copy()
        self.last = last_steps(self.strata, self.times, strata, times)
        self.events = np.bincount(self.last + 1, events)[1:]
        order = np.argsort(self.last, kind="stable")[np.count_nonzero(self.last < 0) :]
        self._members = order, np.searchsorted(self.last[order], np.arange(len(pairs) + 1))
        # Strata with equally many steps are summed together, so that thousands of matched sets are quick.
        _, firsts, sizes = np.unique(self.strata, return_index=True, return_counts=True)
        self._runs = [firsts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    def _accumulate(self, values: Array, direction: int) -> Array:
        if len(self._runs) == len(self._runs[0]) == 1:
            return np.cumsum(values[::direction], axis=0)[::direction]
        result = np.empty_like(values)
        for run in self._runs:
            result[run[:, ::direction]] = np.cumsum(values[run[:, ::direction]], axis=1)
        return result

    def totals(self, weights: Array, values: Array) -> Array:
        """Sum weighted rows over each risk set."""
        order, starts = self._members
        members = sparse.csr_array((weights[order], order, starts), shape=(len(self.times), len(weights)))
        return self._accumulate(members @ values, -1)

    def so_far(self, values: Array) -> Array:
        """Sum the steps' values over time, within each stratum."""
        return self._accumulate(values, 1)

    def by_row(self, values: Array) -> Array:
        """Sum the steps' values over the risk sets that hold each row."""
        result = self.so_far(values)[self.last]
        result[self.last < 0] = 0
        return result


class _Hazards(NamedTuple):
    """The state at some coefficients. Each stratum's linear predictors have its `peak` taken off."""

    deviance: float
    peak: Array
    relative: Array  # r, by row
    risk: Array  # R, by step
    hazard: Array  # h, by step


class CoxProblem(Problem):
    """The partial likelihood, on one dense matrix whose columns are centred within each stratum."""

    def __init__(self, shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> None:
        super().__init__(shards, family, to_columns, totals)
        parts = shards.sum(lambda shard: [shard])
        rows, width = totals.rows, parts[0].matrices[0].size
        check_memory(
            _COPIES * float(rows) * width, f"a Cox model of {rows:,} rows and {width:,} coefficients"
        )
        columns = np.vstack([part.matrices[0].toarray() for part in parts])
        self.offset = np.concatenate([part.offset[:, 0] for part in parts])
        self.times = np.concatenate([part.response.y for part in parts])
        self.weights = np.concatenate([part.response.weights for part in parts])
        status, self.strata = map(
            np.concatenate, zip(*(status_and_strata(p.response) for p in parts), strict=True)
        )
        self.events = self.weights * status
        self.sets = RiskSets(self.strata, self.times, self.events)

        shares = 1 / np.bincount(self.strata)[self.strata]
        self.centres = sparse.csr_array((shares, (self.strata, np.arange(rows)))) @ columns
        sizes = np.abs(self.centres).max(axis=0)
        columns -= self.centres[self.strata]
        # What is left of a column that is constant within strata is rounding error, and must not be fitted.
        columns[:, np.abs(columns).max(axis=0) <= rows * EPSILON * sizes / 2] = 0
        self.matrix = Dense(columns)
        self._gram = columns.T @ columns
        self._ridge = _RIDGE * self.weights.mean() * self._gram

    def unweighted_gram(self) -> Bordered:
        """Return XᵀX within strata, since the baseline hazards absorb whatever is constant there."""
        return Bordered(self._gram)

    def restraint(self, coefficients: Array) -> Array:
        """Return the force with which the ridge holds the coefficients back from infinity."""
        return self.to_columns.transposed @ (self._ridge @ (self.to_columns @ coefficients))

    def _hazards(self, columns: Array) -> _Hazards:
        eta, peak = self.offset + self.matrix.matvec(columns), np.full(len(self.centres), -np.inf)
        np.maximum.at(peak, self.strata, eta)
        eta -= peak[self.strata]
        relative = self.weights * np.exp(eta)
        risk = self.sets.totals(relative, np.ones(len(eta)))
        deviance = 2 * (self.sets.events @ np.log(risk) - self.events @ eta) + columns @ self._ridge @ columns
        hazard = self.sets.events / risk
        return _Hazards(
            deviance if np.isfinite(deviance + hazard.sum()) else np.inf, peak, relative, risk, hazard
        )

    def _means(self, state: _Hazards) -> Array:
        return self.sets.totals(state.relative, self.matrix.values) / state.risk[:, None]

    def deviance(self, coefficients: Array) -> float:
        return float(self._hazards(self.to_columns @ coefficients).deviance)

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        columns, back = self.to_columns @ coefficients, self.to_columns.transposed
        state = self._hazards(columns)
        counts, means = state.relative * self.sets.by_row(state.hazard), Dense(self._means(state))
        score = self.matrix.rmatvec(self.events - counts) - self._ridge @ columns
        information = (
            self.matrix.gram(counts, self.matrix) - means.gram(self.sets.events, means) + self._ridge
        )
        return Quadratic(
            coefficients, float(state.deviance), back @ score, back.congruent(Bordered(information)), True
        )

    def start(self, size: int, pilot: Pilot | None = None) -> Quadratic:
        return self.quadratic(np.zeros(size))

    def flat_start(self, size: int) -> Quadratic:
        return replace(self.start(size), score=np.zeros(size))

    def curvature(self, coefficients: Array, middle: Bordered, expected: bool = False) -> Curvature:
        """Differentiate ``Σ d·(mean of xᵀMx − aᵀMa)`` in each row's linear predictor."""
        state, middle = self._hazards(self.to_columns @ coefficients), self.to_columns.congruent(middle)
        forms, means = self.matrix.row_quadratic(middle.head, self.matrix), self._means(state)
        images = means @ middle.head
        shared = self.sets.totals(state.relative, forms) / state.risk - 2 * np.einsum(
            "ij,ij->i", images, means
        )
        by_row = (
            forms * self.sets.by_row(state.hazard)
            - self.sets.by_row(state.hazard * shared)
            - 2 * self.matrix.row_dot(self.sets.by_row(state.hazard[:, None] * images))
        )
        gradient = self.to_columns.transposed @ self.matrix.rmatvec(state.relative * by_row)
        return Curvature(gradient, np.zeros(0), None, float(forms.max()))

    def baseline(self, coefficients: Array) -> Baseline:
        """Estimate the baseline hazard, with what its standard errors need."""
        columns, sets = self.to_columns @ coefficients, self.sets
        state, levels = self._hazards(columns), self.centres @ columns
        cumulative, shift = sets.so_far(state.hazard), (state.peak + levels)[sets.strata]
        null, ends = self._hazards(np.zeros_like(columns)), np.zeros(len(self.centres))
        np.maximum.at(ends, self.strata, self.times)
        return Baseline(
            sets.strata,
            sets.times,
            np.log(cumulative) - shift,
            np.log(state.risk) + shift,
            sets.so_far(state.hazard / state.risk) / cumulative**2,
            self.centres,
            sets.so_far(state.hazard[:, None] * self._means(state)) / cumulative[:, None],
            ends,
            np.log(sets.so_far(null.hazard)) - null.peak[sets.strata],
        )
