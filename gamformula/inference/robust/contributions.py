"""What each row adds to the score and to the information, in coordinates where the Hessian is the identity.

The coefficients are *shared*, or else a nuisance: those of terms with very many levels, and of terms nested in the
clusters. The columns of E = `axes` move the shared coefficients, and the nuisance ones as they then best follow, with
EᵀHE = I. So X̃ = XE is the model matrix with the nuisance terms regressed out, and a row with the score u and the
working weights W adds X̃ᵀu and X̃ᵀWX̃.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from gamformula.data.base import Chunk, Data, Result
from gamformula.data.local import LocalData
from gamformula.design.layout import Layout
from gamformula.families import Family
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.cox import CoxProblem
from gamformula.fit.shards import Shard
from gamformula.formula.rows import Rows
from gamformula.inference.robust.estimator import Clustering
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Symmetric

OWN_FIT = 1e-7  # a leverage this near to one leaves no residual


class Contributions(NamedTuple):
    """Some rows' scores, shape (n, s), and the factors of their information leftᵀ·right, each (n, K, s).

    `spared` is one less a row's leverage through the nuisance terms, where the information does not allow for that.
    `weights` are the traces of the working weights.
    """

    rows: Rows
    scores: Array
    left: Array
    right: Array
    spared: Array
    weights: Array


class Contributors(Protocol):
    """All the rows of a fit."""

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        """Combine a function's results on runs of rows. Runs hold whole clusters where that is cheap."""


class Nesting(NamedTuple):
    """E with zeros for the terms nested in some clusters, and the mean leverage through other nuisance terms."""

    axes: Array
    other_leverage: float


@dataclass(frozen=True)
class Projection:
    """What turns rows into their `Contributions`. All its arrays are in the layout's columns.

    Attributes
    ----------
    coefficients, axes : ndarray
        β and E.
    nestings : dict
        For each clustering that has nested terms, by its `keys`.
    inverse : Symmetric or None
        H⁻¹, if there are any nuisance terms.
    """

    coefficients: Array
    axes: Array
    nestings: dict[tuple[str, ...], Nesting]
    inverse: Symmetric | None

    def __call__(
        self,
        rows: Rows,
        matrices: tuple[Blocks, ...],
        score: Array,
        weights: Array,
        clustering: Clustering | None,
    ) -> Contributions:
        """Project some rows. A cluster takes its own levels of any nested terms with it, and their penalty.

        Its penalised score is zero in those levels. So it adds Xᵀu and XᵀWX̃, where X is X̃ without the nested terms.
        """
        left = _times(matrices, self.axes)
        right = weights @ left
        spared = np.ones(len(rows))
        nesting = self.nestings.get(clustering.keys) if clustering else None
        if nesting:
            left = _times(matrices, nesting.axes)
            spared -= nesting.other_leverage  # the same for all rows, so that their scores still cancel
        elif self.inverse is not None:
            through_shared = np.einsum("nks,nks->n", left, right)
            spared -= _leverages(matrices, weights, self.inverse) - through_shared
        scores = np.einsum("nk,nks->ns", score, left)
        return Contributions(rows, scores, left, right, spared, np.einsum("nkk->n", weights))


def _times(matrices: tuple[Blocks, ...], axes: Array) -> Array:
    return np.stack([matrix.matmat(axes) for matrix in matrices], axis=1)


def _leverages(matrices: tuple[Blocks, ...], weights: Array, inverse: Symmetric) -> Array:
    """Return each row's tr(W·XH⁻¹Xᵀ)."""
    return sum(
        weights[:, k, j] * matrix.row_quadratic(inverse, other)
        for k, matrix in enumerate(matrices)
        for j, other in enumerate(matrices)
    )


@dataclass(frozen=True)
class SummedRows:
    """The `Contributors` to a likelihood that is a sum over rows."""

    data: Data
    layout: Layout
    family: Family
    projection: Projection

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        data = self.data
        if clustering and data.whole:
            data = LocalData(data.whole.take(np.argsort(clustering.of_rows(data.whole.rows), kind="stable")))
        work = partial(_on_chunk, function, self.layout, self.family, self.projection, clustering)
        return data.sum(work, self.layout.shard_rows)


def _on_chunk(
    function: Callable[[Contributions], Result],
    layout: Layout,
    family: Family,
    projection: Projection,
    clustering: Clustering | None,
    chunk: Chunk,
) -> Result:
    matrices, _ = layout.matrices(chunk.rows)
    eta = Shard(matrices, chunk.response, layout.offset(chunk.rows)).predictors(projection.coefficients)
    _, score, weights = family.derivatives(chunk.response, eta, expected=family.fisher)
    return function(projection(chunk.rows, matrices, score, weights, clustering))


@dataclass(frozen=True)
class WhitenedRows:
    """The `Contributors` to a model with correlated errors. No group of those may span clusters."""

    problem: CorrelatedProblem
    rows: Rows
    projection: Projection

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        problem, projection = self.problem, self.projection

        def on_shard(shard: Shard) -> Result:
            ((matrix, residuals, _),) = problem.whitened(projection.coefficients, [problem.errors], shard)
            rows = self.rows.take(problem.errors.groups.order[shard.start :][: matrix.rows])
            return function(
                projection(rows, (matrix,), residuals[:, None], np.ones((len(rows), 1, 1)), clustering)
            )

        return problem.shards.sum(on_shard)


class RiskSetRows:
    """The `Contributors` to Cox's partial likelihood, which has no nuisance terms."""

    def __init__(self, problem: CoxProblem, rows: Rows, coefficients: Array, axes: Array) -> None:
        scores, centred, weights = problem.score_residuals(coefficients)
        left = (centred @ axes)[:, None]
        self._all = Contributions(
            rows, scores @ axes, left, weights[:, None, None] * left, np.ones(len(rows)), weights
        )

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        return function(self._all)
