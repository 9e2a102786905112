"""The Problem interface: the only place where fitting touches rows.

Each method is a sum over shards with a coefficient-sized result. The shards hold the model matrix X in
the columns that the bases evaluate, and the fit works in coefficients β for which η = X·Tβ + offset.
So Tβ goes out to the shards, and a score g and an information I come back as Tᵀg and TᵀIT.

Problems are made in `factory`.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gamformula.families import Derivatives, Family
from gamformula.fit import likelihood
from gamformula.fit.curvature import (
    Curvature,
    CurvatureSums,
    as_curvature,
    coarsened,
    curvature_sums,
    loss_sums,
)
from gamformula.fit.error_structure import INDEPENDENT, ErrorStructure
from gamformula.fit.likelihood import QuadraticSums, Restraint
from gamformula.fit.pilot import Pilot
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.shards import Largest, Predicted, Shard, Shards
from gamformula.fit.taylor import Taylor
from gamformula.fit.totals import Totals
from gamformula.linalg import Array
from gamformula.matrix import Symmetric, Transform


class Problem:
    """The likelihood of independent rows, in well-conditioned coefficients.

    Parameters
    ----------
    shards : Shards
    family : Family
    to_columns : Transform
        T, which turns the coefficients into those of the shards' columns.
    totals : Totals
    """

    errors: ErrorStructure = INDEPENDENT

    def __init__(self, shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> None:
        self.shards = shards
        self.family = family
        self.to_columns = to_columns
        self.totals = totals
        self._restraint = Restraint.of(family, totals.mean)
        self._exact: Quadratic | None = None  # for a linear family, one expansion is valid everywhere

    @classmethod
    def first_pass(
        cls, shards: Shards, family: Family, totals: Totals, size: int, pilot: Pilot | None
    ) -> tuple[Self, Quadratic, Any]:
        """Return the problem in the shards' own columns, its `start`, and the columns' moments."""
        problem = cls(shards, family, Transform(()), totals)
        derivatives = partial(likelihood.at_start, family, totals.mean, pilot)
        sums, moments = shards.sum_with_moments(partial(likelihood.quadratic_sums, derivatives, True))
        return problem, problem._as_quadratic(np.zeros(size), sums), moments

    def with_family(self, family: Family) -> Self:
        """Return the same problem with another state of its family."""
        problem = copy(self)
        problem.family = family
        return problem

    @property
    def linear(self) -> bool:
        """Whether the deviance is exactly quadratic in the coefficients."""
        return self.family.linear

    @property
    def parameters(self) -> Array:
        """θ, which the search estimates beside the smoothing parameters: the family's own, or a correlation's."""
        return self.family.parameters

    def parameter_bounds(self) -> tuple[Array, Array]:
        """Return the box in which to search for the `parameters`."""
        return self.family.parameter_bounds()

    def parameter_starts(self) -> list[Array]:
        """Return values of the `parameters` to compare before a linear problem's search."""
        return [self.parameters]

    def with_parameters(self, parameters: Array) -> Self:
        """Return the same problem at other values of its `parameters`."""
        if not len(parameters):
            return self
        return self.with_family(self.family.with_parameters(parameters))

    def relinearised(self, coefficients: Array) -> Self:
        """Return the problem about some coefficients, if it is itself only an approximation about some."""
        return self

    def reexpressed(self, to_columns: Transform, start: Quadratic) -> tuple[Self, Quadratic]:
        """Change from the shards' own columns to other coefficients, carrying the `start` model along."""
        score = to_columns.transposed @ start.score
        information = to_columns.transposed.congruent(start.information)
        start = replace(start, coefficients=np.zeros_like(score), score=score, information=information)
        problem = copy(self)
        problem.to_columns = to_columns
        problem._exact = start if self.linear else None
        return problem, start

    def unweighted_gram(self) -> Symmetric:
        """Return XᵀX in the shards' own columns."""
        return self.shards.sum(likelihood.unweighted_gram)

    def restraint_gradient(self, coefficients: Array) -> Array:
        """Return half the gradient of the faint `Restraint` that holds the coefficients back from infinity."""
        by_columns = self.shards.sum(partial(self._restraint.gradient, self.family))
        return self.to_columns.transposed @ by_columns

    def deviance(self, coefficients: Array) -> float:
        """Return the deviance; infinity where the coefficients are impossible."""
        columns = self.to_columns @ coefficients
        value = self.shards.sum_predicted(columns, partial(likelihood.deviance, self.family, self._restraint))
        return float(value) if np.isfinite(value) else np.inf

    def loss_in_parameters(self, coefficients: Array) -> Taylor:
        """Expand the loss in the family's parameters, with the coefficients held fixed."""
        columns = self.to_columns @ coefficients
        return Taylor(*self.shards.sum_predicted(columns, partial(loss_sums, self.family)))

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        """Expand the deviance about some coefficients, with the observed or the expected information."""
        if model := self.without_rows(coefficients):
            return model
        columns = self.to_columns @ coefficients
        derivatives = partial(likelihood.at_coefficients, self.family, self._restraint, columns, expected)
        return self._summed(coefficients, derivatives)

    def without_rows(self, coefficients: Array) -> Quadratic | None:
        """Return the `quadratic`, if the problem is linear and its last pass serves for these coefficients too."""
        return self._exact and _recentred(self._exact, coefficients)

    def quadratics(self, coefficients: Array, points: Sequence[Array]) -> list[Quadratic]:
        """Expand the deviance at each of several values of the `parameters`."""
        return [self.with_parameters(point).quadratic(coefficients) for point in points]

    def start(self, size: int, pilot: Pilot | None = None) -> Quadratic:
        """Return the working model at the family's starting values, or wherever it is safe at the `pilot`."""
        derivatives = partial(likelihood.at_start, self.family, self.totals.mean, pilot)
        return self._summed(np.zeros(size), derivatives)

    def flat_start(self, size: int) -> Quadratic:
        """Return the least-squares problem of making the fit as near constant as the model allows."""
        derivatives = partial(likelihood.towards_constant, self.family, self.totals.mean)
        return self._summed(np.zeros(size), derivatives)

    def curvature(self, coefficients: Array, sensitivity: Symmetric, expected: bool = False) -> Curvature:
        """Return how tr(M·I) varies with the coefficients and any parameters. M is the `sensitivity`."""
        columns = self.to_columns @ coefficients
        sensitivity = self.to_columns.congruent(sensitivity).on_pattern()
        sums = self.shards.sum(partial(_curvature_sums, self.family, columns, sensitivity, expected))
        return as_curvature(sums, self.to_columns)

    def quadratic_and_curvature(
        self, coefficients: Array, sensitivity: Symmetric
    ) -> tuple[Quadratic, Curvature]:
        """Return both, for the observed information, from one pass. The curvature may have only three digits."""
        columns = self.to_columns @ coefficients
        sensitivity = self.to_columns.congruent(sensitivity)
        both_sums = partial(_both_sums, self.family, self._restraint, columns, sensitivity)
        quadratic, curvature = self.shards.sum(both_sums)
        return self._as_quadratic(coefficients, quadratic), as_curvature(curvature, self.to_columns)

    def largest_move(self, step: Array) -> float:
        """Return the most that a change in the coefficients moves a linear predictor."""
        return self.shards.sum_predicted(self.to_columns @ step, _largest_product)

    def as_pilot(self, coefficients: Array, deviance: float) -> Pilot:
        """Offer a fit to these rows as the start for more."""
        columns = self.to_columns @ coefficients
        ends = np.array(self.shards.sum_predicted(columns, _predictor_ends))
        return Pilot(columns, ends.min(axis=0), ends.max(axis=0), deviance / self.totals.rows)

    def _summed(self, coefficients: Array, derivatives: Callable[[Shard], Derivatives]) -> Quadratic:
        with_information = self._exact is None  # a linear family's never changes
        sums = self.shards.sum(partial(likelihood.quadratic_sums, derivatives, with_information))
        return self._as_quadratic(coefficients, sums)

    def _as_quadratic(self, coefficients: Array, sums: QuadraticSums) -> Quadratic:
        """Carry the sums over all shards from the shards' columns to the coefficients."""
        deviance, score, gram = sums
        from_columns = self.to_columns.transposed
        if self._exact:
            information = self._exact.information
        else:
            assert gram is not None
            information = from_columns.congruent(gram)
        if not (math.isfinite(deviance + score.sum()) and information.is_finite()):
            deviance = np.inf
        score = from_columns @ score
        model = Quadratic(coefficients, float(deviance), score, information, self.family.signed)
        if self.family.linear:
            self._exact = model
        return model


def _recentred(exact: Quadratic, coefficients: Array) -> Quadratic | None:
    """Move an exact expansion to other coefficients without the rows; None if that would lose precision.

    After a step δ, the deviance is D − δᵀ(2g − Hδ) and the score is g − Hδ.
    """
    step = coefficients - exact.coefficients
    score_change = exact.information @ step
    deviance = exact.deviance - step.dot(2 * exact.score - score_change)
    # Cancellation costs too many digits if the fit is close, or if huge coefficients offset each other.
    least = max(1e-4 * exact.deviance, 1e-7 * exact.information.diagonal().dot(step * step))
    if deviance > least:
        score = exact.score - score_change
        return exact.moved(coefficients, float(deviance), score)
    return None


def _curvature_sums(
    family: Family, columns: Array, sensitivity: Symmetric, expected: bool, shard: Shard
) -> CurvatureSums:
    return curvature_sums(family, shard.predictors(columns), sensitivity, expected, shard)


def _both_sums(
    family: Family, restraint: Restraint, columns: Array, sensitivity: Symmetric, shard: Shard
) -> tuple[QuadraticSums, CurvatureSums]:
    eta = shard.predictors(columns)
    derivatives = partial(likelihood.at_predictors, family, restraint, eta, False)
    quadratic = likelihood.quadratic_sums(derivatives, True, shard)
    _, _, information = quadratic
    assert information is not None
    return quadratic, curvature_sums(family, eta, coarsened(sensitivity, information), False, shard)


def _largest_product(rows: Predicted) -> Largest:
    return Largest(np.abs(rows.eta - rows.offset).max())


def _predictor_ends(rows: Predicted) -> list[Array]:
    return [rows.eta.min(axis=0), rows.eta.max(axis=0)]
