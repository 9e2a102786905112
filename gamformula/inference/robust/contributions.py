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
from gamformula.fit.cox import CoxProblem
from gamformula.formula.rows import Rows
from gamformula.inference.robust.estimator import Clustering
from gamformula.linalg import Array
from gamformula.matrix import Blocks, Symmetric

OWN_FIT = 1e-7  # a leverage this near to one leaves no residual


class Contributions(NamedTuple):
    """Some rows' scores, shape (n, s), and the factors of their information leftᵀ·right, each (n, K, s).

    `spared` is one less a row's leverage through the nuisance terms, where the information does not allow for that.
    """

    rows: Rows
    scores: Array
    left: Array
    right: Array
    spared: Array


class Contributors(Protocol):
    """All the rows of a fit."""

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        """Combine a function's results on runs of rows. Runs hold whole clusters where that is cheap."""


@dataclass(frozen=True)
class Projection:
    """What turns rows into their `Contributions`. All its arrays are in the layout's columns.

    Attributes
    ----------
    coefficients, axes : ndarray
        β and E.
    shared_axes : ndarray
        E with zeros for the nuisance coefficients.
    inverse : Symmetric or None
        H⁻¹, if there are any of those.
    """

    layout: Layout
    family: Family
    coefficients: Array
    axes: Array
    shared_axes: Array
    inverse: Symmetric | None

    def __call__(self, chunk: Chunk, nested: bool) -> Contributions:
        """Evaluate some rows. If every nuisance term is `nested`, each cluster takes its own levels with it.

        A cluster's penalised score is zero in those levels. So it adds Xᵀu and XᵀWX̃, for the shared columns X, and that
        includes the levels' penalty.
        """
        matrices, _ = self.layout.matrices(chunk.rows)
        products = np.column_stack([matrix.matvec(self.coefficients) for matrix in matrices])
        eta = self.layout.offset(chunk.rows) + products
        _, score, weights = self.family.derivatives(chunk.response, eta, expected=self.family.fisher)
        left = _times(matrices, self.axes)
        right = weights @ left
        spared = np.ones(len(eta))
        if self.inverse is not None and nested:
            left = _times(matrices, self.shared_axes)
        elif self.inverse is not None:
            through_shared = np.einsum("nks,nks->n", left, right)
            spared -= _leverages(matrices, weights, self.inverse) - through_shared
        return Contributions(chunk.rows, np.einsum("nk,nks->ns", score, left), left, right, spared)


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
    """The `Contributors` to a likelihood that is a sum over rows. `nuisance` lists the sources that are not shared."""

    data: Data
    projection: Projection
    nuisance: frozenset[int]

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        data = self.data
        if clustering and data.whole:
            data = LocalData(data.whole.take(np.argsort(clustering.of_rows(data.whole.rows), kind="stable")))
        nested = clustering is not None and self.nuisance <= clustering.nested
        return data.sum(
            partial(_on_chunk, function, self.projection, nested), self.projection.layout.shard_rows
        )


def _on_chunk(
    function: Callable[[Contributions], Result], projection: Projection, nested: bool, chunk: Chunk
) -> Result:
    return function(projection(chunk, nested))


class RiskSetRows:
    """The `Contributors` to Cox's partial likelihood, which has no nuisance terms."""

    def __init__(self, problem: CoxProblem, rows: Rows, coefficients: Array, axes: Array) -> None:
        scores, roots = problem.score_residuals(coefficients)
        left = (roots @ axes)[:, None]
        self._all = Contributions(rows, scores @ axes, left, left, np.ones(len(rows)))

    def sum(self, function: Callable[[Contributions], Result], clustering: Clustering | None) -> Result:
        return function(self._all)
