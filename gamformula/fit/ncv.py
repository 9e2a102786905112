"""Neighbourhood cross-validation (Wood, "On Neighbourhood Cross Validation").

The criterion is the deviance of some rows when each is predicted without its neighbourhood. No model is
refitted: one Newton step from the full fit stands for each refit, and is exact for a Gaussian model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import sparse

from gamformula.errors import DataError
from gamformula.families import Derivatives, Response
from gamformula.fit import pirls
from gamformula.fit.criteria import PredictionError
from gamformula.fit.descent import Descent
from gamformula.fit.iterate import Iterate
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.ranges import Ranges
from gamformula.fit.solution import Solution
from gamformula.fit.trust_region import TOLERANCE
from gamformula.linalg import Array, NotPositiveDefinite
from gamformula.matrix import Full
from gamformula.memory import check_memory

# This share of a dropped row's information is kept. A coefficient that no other row informs then stays
# where it is, instead of making the step singular.
_KEPT = 1e-7
_BATCH_NUMBERS = 2**19
_PIRLS_TOLERANCE = 1e-14
_RESPONSIVE = 6.0  # beyond this distance from its initial value, a log smoothing parameter has little slope
_ROUGHEST = 14.0  # and this far below it the model interpolates
_FLAT = 1e-4  # a gradient, in log-likelihood
_MAX_STEPS = 200
_SOME_ROWS = 100


@dataclass(frozen=True)
class Neighbourhoods:
    """Sparse matrices with a row for each neighbourhood, marking the rows that it drops and predicts."""

    dropped: sparse.csr_array
    predicted: sparse.csr_array

    @classmethod
    def singletons(cls, rows: int) -> Self:
        each = sparse.eye_array(rows, format="csr")
        return cls(each, each)

    @property
    def are_single(self) -> bool:
        """Whether no two rows are dropped together."""
        return bool(np.diff(self.dropped.indptr).max() <= 1)

    @property
    def reciprocity(self) -> float:
        """Among some pairs of predicted rows of which one is dropped for the other, the share with the reverse too."""
        candidates = np.unique(self.predicted.indices)
        some = candidates[:: len(candidates) // _SOME_ROWS + 1]
        dropped_for_them = (self.predicted[:, some].T @ self.dropped)[:, candidates] > 0
        they_are_dropped_for = (self.dropped[:, some].T @ self.predicted)[:, candidates] > 0
        selves = dropped_for_them[np.arange(len(some)), candidates.searchsorted(some)].sum()
        pairs = dropped_for_them.nnz - selves
        return (dropped_for_them.multiply(they_are_dropped_for).nnz - selves) / pairs if pairs else 1.0

    def batches(self, width: int) -> Iterator[tuple[Array, Array]]:
        """Yield the dropped and the predicted rows of neighbourhoods of equal size, a row for each."""
        matrices = (self.dropped, self.predicted)
        drops, predicts = (np.diff(matrix.indptr).astype(np.int64) for matrix in matrices)
        kinds = drops * (predicts.max() + 1) + predicts
        for kind in np.unique(kinds[predicts > 0]):
            alike = np.flatnonzero(kinds == kind)
            sizes = (drops[alike[0]], predicts[alike[0]])
            step = max(_BATCH_NUMBERS // (sum(sizes) * width), 1)
            for at in range(0, len(alike), step):
                dropped, predicted = (
                    matrix.indices[matrix.indptr[alike[at : at + step], None] + np.arange(size)]
                    for matrix, size in zip(matrices, sizes, strict=True)
                )
                yield dropped, predicted


class NeighbourhoodError(PredictionError):
    """NCV needs the rows, so the search runs on GCV or UBRE and `cross_validate` takes over from there."""

    @property
    def name(self) -> str:
        return "NCV"

    def score(self, value: float) -> float:
        return value


class _Pass(NamedTuple):
    """The criterion, and its derivatives in the rows' linear predictors and in the Hessian."""

    value: float
    by_row: Array
    by_hessian: Array


class ScoreVariance(NamedTuple):
    """A sum over pairs of rows; the part of it that pairs a row with itself; and the other rows' information."""

    total: Array
    own: Array
    unpredicted: Array


class CrossValidation:
    """The criterion and its gradient, for a family of one linear predictor and a model whose matrices are dense.

    A `gamma` above one magnifies the effect of leaving rows out, which favours smoother fits.
    """

    def __init__(self, problem: Problem, neighbourhoods: Neighbourhoods, gamma: float) -> None:
        self.family, self.gamma = problem.family, gamma
        rows, back = problem.totals.rows, problem.to_columns.transposed
        width = back.spans[-1][1].stop
        check_memory(4.0 * rows * width, f"cross-validating {rows:,} rows of {width:,} coefficients")
        shards = problem.shards.sum(lambda shard: [shard])
        self.matrix = np.vstack([(back @ shard.matrices[0].toarray().T).T for shard in shards])
        self.offset = np.concatenate([shard.offset[:, 0] for shard in shards])
        self.response = Response(
            np.concatenate([shard.response.y for shard in shards]),
            np.concatenate([shard.response.weights for shard in shards]),
        )
        self.batches = list(neighbourhoods.batches(width))
        self.predictions = neighbourhoods.predicted.nnz

    def __call__(self, solution: Solution) -> tuple[float, Array]:
        """Return the criterion and its gradient in the log smoothing parameters, at converged coefficients."""
        root = solution.factor.inverse_root().columns
        eta = self.offset + self.matrix @ solution.coefficients
        value, by_row, by_hessian = self._sum(self.matrix @ root, eta)
        # ρⱼ moves the linear predictors by X dβ̂/dρⱼ, and the Hessian by Sⱼ.
        through_coefficients = (by_row @ self.matrix) @ solution.dbeta_drho
        sensitivity = Full(root @ (by_hessian + by_hessian.T) @ root.T / 2)
        through_hessian = solution.total_penalty.derivative_traces(sensitivity)[0]
        return value, through_coefficients + through_hessian

    def score_variance(self, root: Array, coefficients: Array) -> ScoreVariance:
        """Estimate the variance of the predicted rows' score, under correlation within neighbourhoods.

        It is Σᵢ Σⱼ ũᵢuⱼ xᵢxⱼᵀ, over each predicted row i and the rows j that are dropped with it, in the coordinates
        of a `root` of H⁻¹. The fit takes from each score u about as much covariance as its own error gives to the
        held-out score ũ, so their product is nearly unbiased. A row counts once, however often it is predicted.
        """
        rows, eta = self.matrix @ root, self.offset + self.matrix @ coefficients
        score, weights = self._working(eta)
        times_predicted = np.zeros(len(rows))
        for _, predicted in self.batches:
            np.add.at(times_predicted, predicted.ravel(), 1)
        total, own = np.zeros((rows.shape[1],) * 2), np.zeros(len(rows))
        for dropped, predicted in self.batches:
            dropped_score = _combined(score[dropped], rows[dropped])
            step = _Downdate(rows[dropped], (1 - _KEPT) * weights[dropped]).solve(dropped_score)
            held_out = self._held_out(predicted, eta[predicted] - _applied(rows[predicted], step))
            shares = held_out.score.reshape(predicted.shape) / times_predicted[predicted]
            total += _combined(shares, rows[predicted]).T @ dropped_score
            np.add.at(own, predicted.ravel(), (shares * score[predicted]).ravel())
        missing = np.abs(weights) * (times_predicted == 0)
        return ScoreVariance((total + total.T) / 2, (rows.T * own) @ rows, (rows.T * missing) @ rows)

    def _working(self, eta: Array) -> tuple[Array, Array]:
        """Return each row's score and observed information."""
        _, scores, information = self.family.derivatives(self.response, eta[:, None])
        return scores[:, 0], information[:, 0, 0]

    def _held_out(self, predicted: Array, eta: Array) -> Derivatives:
        return self.family.derivatives(self.response.take(predicted.ravel()), eta.reshape(-1, 1))

    def _sum(self, rows: Array, eta: Array) -> _Pass:
        """Visit every neighbourhood. The `rows` are in coordinates in which the Hessian is the identity.

        With B the Hessian less the dropped rows' information, dropping them moves the coefficients by
        −δ = −B⁻¹Σ uᵢxᵢ, where uᵢ is a dropped row's score. If the predicted rows' deviance has the gradient g in
        the coefficients and a = B⁻¹g, then its derivatives through δ are

            in a dropped row's ηᵢ:  (aᵀxᵢ)(wᵢ − (dwᵢ/dηᵢ) xᵢᵀδ),        in the Hessian:  aδᵀ.
        """
        family, gamma, size = self.family, self.gamma, rows.shape[1]
        score, weights = self._working(eta)
        dw_deta = family.information_gradient(self.response, eta[:, None])[:, 0, 0, 0]
        value, by_row, by_hessian = 0.0, np.zeros(len(rows)), np.zeros((size, size))
        for dropped, predicted in self.batches:
            left_out, held_out = rows[dropped], rows[predicted]
            without = _Downdate(left_out, (1 - _KEPT) * weights[dropped])
            step = without.solve(_combined(score[dropped], left_out))  # β̂ less the refit's coefficients
            held = self._held_out(predicted, eta[predicted] - gamma * _applied(held_out, step))
            value += held.deviance.sum()

            by_prediction = -2 * held.score.reshape(predicted.shape)
            adjoint = without.solve(_combined(gamma * by_prediction, held_out))
            weight_change = (1 - _KEPT) * dw_deta[dropped] * _applied(left_out, step)
            by_dropped = _applied(left_out, adjoint) * (weights[dropped] - weight_change)
            np.add.at(by_row, predicted.ravel(), by_prediction.ravel())
            np.add.at(by_row, dropped.ravel(), by_dropped.ravel())
            by_hessian += adjoint.T @ step
        if not family.linear:
            by_row += dw_deta * np.einsum("ij,ij->i", rows @ by_hessian, rows)
        return _Pass(float(value), by_row, by_hessian)


class _Downdate:
    """Solves with I − XᵀWX for a stack of matrices X, in whichever of their two dimensions is smaller."""

    def __init__(self, rows: Array, weights: Array) -> None:
        self.rows, self.weighted = rows, weights[:, :, None] * rows
        self.few = rows.shape[1] < rows.shape[2]
        product = self.weighted @ rows.swapaxes(1, 2) if self.few else rows.swapaxes(1, 2) @ self.weighted
        self.matrix = np.eye(product.shape[1]) - product

    def solve(self, vectors: Array) -> Array:
        if not self.few:
            return self._divide(vectors)
        return vectors + _combined(self._divide(_applied(self.weighted, vectors)), self.rows)

    def _divide(self, vectors: Array) -> Array:
        if self.matrix.shape[1] == 1:
            return vectors / self.matrix[:, 0]
        return np.linalg.solve(self.matrix, vectors[:, :, None])[:, :, 0]


def _applied(matrices: Array, vectors: Array) -> Array:
    return np.einsum("mrp,mp->mr", matrices, vectors)


def _combined(weights: Array, matrices: Array) -> Array:
    return np.einsum("mr,mrp->mp", weights, matrices)


class _Objective:
    """The criterion as a function of the log smoothing parameters. It remembers the best point."""

    def __init__(
        self, descent: Descent, criterion: CrossValidation, model: Quadratic, ranges: Ranges
    ) -> None:
        self.descent, self.criterion, self.model, self.ranges = descent, criterion, model, ranges
        self.best: tuple[float, Array, Quadratic] | None = None

    def __call__(self, log_sp: Array) -> tuple[float, Array]:
        total_penalty = self.descent.penalty.at(log_sp)
        model = pirls.converge(self.descent.problem, self.model, total_penalty, _PIRLS_TOLERANCE)[0]
        try:
            value, gradient = self.criterion(Solution(model, total_penalty))
        except (NotPositiveDefinite, np.linalg.LinAlgError):
            return np.inf, np.zeros_like(log_sp)
        if not np.isfinite(value + gradient.sum()):
            return np.inf, np.zeros_like(log_sp)
        self.model = model
        if self.best is None or value < self.best[0]:
            self.best = (value, log_sp.copy(), model)
        return value, gradient

    def descend(self, start: Array) -> bool:
        """Run a quasi-Newton search, in units of log-likelihood. Return whether it finished."""
        first, ranges = self(start)[0], self.ranges
        if not (len(start) and 0 < first < np.inf):
            return True
        unit = 2 * first / self.criterion.predictions

        def scaled(log_sp: Array) -> tuple[float, Array]:
            value, gradient = self(log_sp)
            # The line search backs off from a high value, but not from infinity.
            return min(value, 10 * first) / unit, gradient / unit

        lower = np.maximum(ranges.lower, np.minimum(ranges.middle - _ROUGHEST, start))
        found = scipy.optimize.minimize(
            scaled,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(lower, ranges.upper),
            options={"gtol": _FLAT, "ftol": 1e-12, "maxiter": _MAX_STEPS, "maxcor": 20},
        )
        return bool(found.nit < _MAX_STEPS)


def cross_validate(descent: Descent, pilot: Iterate, neighbourhoods: Neighbourhoods) -> Iterate:
    """Minimise the criterion, from near the `pilot` optimum and from a smooth fit."""
    criterion = CrossValidation(descent.problem, neighbourhoods, descent.criterion.gamma)
    ranges = descent.ranges_at(pilot.surrogate.model)
    objective, initial = _Objective(descent, criterion, pilot.surrogate.model, ranges), ranges.middle
    objective(pilot.x)
    starts = (np.clip(pilot.x, initial - _RESPONSIVE, initial + _RESPONSIVE), initial + _RESPONSIVE / 2)
    finished = [objective.descend(start) for start in starts]
    if objective.best is None:
        raise DataError(
            "leaving rows out takes some predictions outside the range of the "
            f'{descent.problem.family.name} family, so NCV has no value. Use method="REML", or another link.'
        )
    value, log_sp, model = objective.best
    best = descent.run_pirls(log_sp, model, TOLERANCE)
    failure = best.failure or (None if all(finished) else "smoothing parameters")
    return replace(best, value=value, failure=failure, rounds=pilot.rounds)
