"""The robust variance of a Cox model's baseline hazard. `fit/cox.py` has the notation.

Given the coefficients, a row that leaves the risk sets after the step l moves the cumulative hazard Λ(t) by

    m(t) = 1[l ≤ t]·w·status / R(l) − r·Q(min(t, l)),    Q = Σ h / R.

A cluster's sum of those is correlated with its score. So it is regressed on the score: the fitted part acts as a shift
in the risk sets' mean row, and what is left is independent of the coefficients, as the model's own variance is.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from gamformula.families.cox import Baseline
from gamformula.fit.cox import CoxProblem
from gamformula.fit.cox_columns import Hazards, membership
from gamformula.fit.risk_sets import RiskSets, Runs
from gamformula.formula.rows import Rows
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator
from gamformula.linalg import Array

_FAINT = 1e-8  # a direction with this share of the scores' variance has none


def robust_baseline(
    baseline: Baseline, estimator: Estimator, problem: CoxProblem, posterior: Posterior, rows: Rows
) -> Baseline:
    """Return the baseline with the `variance` and `means` that the rows, or their clusters, show."""
    state, sets = problem.hazards(problem.to_columns @ posterior.coefficients), problem.sets
    root = posterior.hessian.factorise().inverse_root().columns
    axes = problem.to_columns @ root
    scores = problem.score_residuals(posterior.coefficients)[0] @ axes
    groupings = [(own.sign, own.of_rows(rows)) for own in estimator.clusterings] or [
        (1, np.arange(len(rows)))
    ]

    squares, across = np.zeros(len(sets.times)), np.zeros((len(sets.times), len(root)))
    score_squares = root.T @ (posterior.total_penalty.matrix @ root)  # the allowance for smoothing bias
    for sign, codes in groupings:
        clusters = np.unique(codes, return_inverse=True)[1]
        count = clusters.max() + 1
        of_clusters = membership(clusters, np.ones(len(rows)), count) @ scores
        factor = sign * count / (count - 1)
        squares += factor * _squared_moves(sets, state, problem.events, clusters)
        across += factor * _weighted_moves(sets, state, problem.events, of_clusters[clusters])
        score_squares += factor * of_clusters.T @ of_clusters

    cumulative = sets.so_far(state.hazard)
    slopes = across @ linalg.pinvh(score_squares, rtol=_FAINT)
    unexplained = np.maximum(squares - np.einsum("ij,ij->i", slopes, across), 0)
    shifts = slopes @ np.linalg.pinv(axes) / cumulative[:, None]
    return replace(baseline, variance=unexplained / cumulative**2, means=baseline.means - shifts)


def _weighted_moves(sets: RiskSets, state: Hazards, events: Array, values: Array) -> Array:
    """Return the sum over the rows of m(t) times their values, at each step."""
    of_events = membership(sets.last, events, len(sets.times)) @ values
    expected = state.hazard[:, None] * sets.totals(state.relative, values)
    return sets.so_far((of_events - expected) / state.risk[:, None])


def _squared_moves(sets: RiskSets, state: Hazards, events: Array, clusters: Array) -> Array:
    """Return the sum over the clusters of m(t)², at each step.

    In a stratum, a cluster's m(t) is a − b·Q(t), where a sums over the rows that have left, and b is the others' r.
    Those change only as a row leaves, so the sums of a², ab and b² follow from their changes.
    """
    at_risk = np.flatnonzero(sets.last >= 0)
    order = at_risk[np.lexsort([sets.last[at_risk], clusters[at_risk]])]
    last, relative = sets.last[order], state.relative[order]
    cells = Runs(clusters[order] * (sets.strata.max() + 1) + sets.strata[last])
    accumulated = sets.so_far(state.hazard / state.risk)  # Q
    final = events[order] / state.risk[last] - relative * accumulated[last]

    a_before, a_after = cells.before(final), cells.so_far(final)
    b_before, b_after = cells.from_here(relative), cells.after(relative)
    steps = len(sets.times)
    a_squared = sets.so_far(np.bincount(last, a_after**2 - a_before**2, steps))
    a_times_b = sets.so_far(np.bincount(last, a_after * b_after - a_before * b_before, steps))
    b_squared = Runs(sets.strata).after(np.bincount(last, b_before**2 - b_after**2, steps))
    return a_squared - 2 * a_times_b * accumulated + b_squared * accumulated**2
