"""The Problem interface: the only place where fitting touches rows.

Each method is a sum over shards with a coefficient-sized result.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import combinations, combinations_with_replacement
from operator import add
from typing import NamedTuple, Self

import numpy as np

from gamformula.families import Derivatives, Family, Response
from gamformula.fit.shards import Largest, Predicted, Shard, Shards
from gamformula.fit.totals import Totals
from gamformula.linalg import EPSILON, Array
from gamformula.matrix import Bordered, Transform

# Under separation the likelihood rises for ever. A slope this faint, on the linear predictor of rows
# at the edge of the response's range, stops it at a finite point and moves nothing else measurably.
_TILT = 1e-9
_PARAMETER_STEP = 2e-4  # for central differences in a family's own parameters
_UNINFORMED = 1e-6  # a pilot fit is not trusted where it leaves a row this share of its usual information
_PILOT_MARGIN = 0.25  # nor where it goes beyond the range of its own predictions by this share of that range


@dataclass(frozen=True)
class Quadratic:
    """The deviance near some coefficients: ``deviance - 2 score·step + step·information·step``.

    It is `signed` if it is really minus twice a log-likelihood, which can be negative.
    """

    coefficients: Array
    deviance: float
    score: Array
    information: Bordered
    loss_is_loglik: bool = False

    @cached_property
    def resolution(self) -> float:
        """The deviance that rounding the linear predictor would cause. Less than this means nothing."""
        return float(
            (16 * EPSILON) ** 2 * (np.abs(self.information.diagonal()) @ self.coefficients**2) + 1e-300
        )


class ParameterDerivatives(NamedTuple):
    """How a `Quadratic` changes with the family's own parameters."""

    gradient: Array  # of the deviance
    hessian: Array
    cross: Array  # the derivatives of the score, as columns


class Curvature(NamedTuple):
    """The derivatives of ``trace(middle @ information)`` with `middle` held fixed."""

    coefficients: Array
    parameters: Array
    drift: ParameterDerivatives | None
    reach: float  # the largest quadratic form of a row in `middle`


class Pilot(NamedTuple):
    """A fit to some of the rows.

    Attributes
    ----------
    columns : ndarray
        Its coefficients, in the shards' columns.
    lowest, highest : ndarray
        The range of each linear predictor over its own rows.
    mean_deviance : float
    """

    columns: Array
    lowest: Array
    highest: Array
    mean_deviance: float

    def vouches_for(self, eta: Array) -> Array:
        """Mark the rows whose linear predictors are like those that it saw. Others may be wild."""
        margin = _PILOT_MARGIN * (self.highest - self.lowest)
        return ((self.lowest - margin <= eta) & (eta <= self.highest + margin)).all(axis=1)


class Problem:
    """A likelihood in well-conditioned coefficients.

    Parameters
    ----------
    shards : Shards
    family : Family
    to_columns : Transform
        Turns the coefficients into those of the shards' columns.
    totals : Totals
    """

    def __init__(self, shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> None:
        self.shards, self.family, self.to_columns, self.totals = shards, family, to_columns, totals
        self._exact: Quadratic | None = None  # for a linear family, one expansion is valid everywhere
        # By the sign of the boundary: none, upper, lower. Rare outcomes get a fainter tilt.
        # A loss that holds its own dispersion has no units, so there a small mean is no rare outcome.
        rarity = 1 if family.dispersion else min(abs(totals.mean), 1)
        self._tilts = _TILT * np.array([0, abs(1 - totals.mean), -rarity])

    def with_parameters(self, parameters: Array) -> Self:
        """Return the same problem at other values of the family's own parameters."""
        if not len(parameters):
            return self
        problem = copy(self)
        problem.family = self.family.with_parameters(parameters)
        return problem

    def reexpressed(self, to_columns: Transform, start: Quadratic) -> tuple[Self, Quadratic]:
        """Change from the shards' own columns to other coefficients, carrying the `start` model along."""
        problem, back = copy(self), to_columns.transposed
        score = back @ start.score
        start = replace(
            start,
            coefficients=np.zeros_like(score),
            score=score,
            information=back.congruent(start.information),
        )
        problem.to_columns, problem._exact = to_columns, start if self.family.linear else None
        return problem, start

    def unweighted_gram(self) -> Bordered:
        """Return XᵀX in the shards' own columns."""
        return self.shards.sum(_unweighted_gram)

    def tilt_gradient(self) -> Array:
        """Return the force with which the tilt holds the coefficients back from infinity."""
        return self.to_columns.transposed @ self.shards.sum(partial(_tilt_gradient, self.family, self._tilts))

    def deviance(self, coefficients: Array) -> float:
        """Return the deviance; infinity where the coefficients are impossible."""
        columns = self.to_columns @ coefficients
        return _finite_or_infinite(
            self.shards.sum_predicted(columns, partial(_deviance, self.family, self._tilts))
        )

    def quadratic(self, coefficients: Array, expected: bool = False) -> Quadratic:
        """Expand the deviance about some coefficients, with the observed or the expected information."""
        if exact := self._exact:
            step = coefficients - exact.coefficients
            pull = exact.information @ step
            deviance = exact.deviance - step @ (2 * exact.score - pull)
            # Cancellation costs too many digits if the fit is close, or if huge coefficients offset each other.
            if deviance > max(1e-4 * exact.deviance, 1e-7 * exact.information.diagonal() @ step**2):
                return Quadratic(coefficients, float(deviance), exact.score - pull, exact.information)
        return self._sum(
            coefficients, partial(_expand, self.family, self._tilts, self.to_columns @ coefficients, expected)
        )

    def start(self, size: int, pilot: Pilot | None = None) -> Quadratic:
        """Return the working model at the family's starting values, or wherever it is safe at the `pilot`."""
        return self._sum(np.zeros(size), partial(_expand_at_start, self.family, self.totals.mean, pilot))

    def flat_start(self, size: int) -> Quadratic:
        """Return the least-squares problem of making the fit as near constant as the model allows."""
        return self._sum(np.zeros(size), partial(_expand_at_constant, self.family, self.totals.mean))

    def curvature(self, coefficients: Array, middle: Bordered, expected: bool = False) -> Curvature:
        """Return how ``trace(middle @ information)`` varies with the coefficients and any parameters."""
        columns, middle = self.to_columns @ coefficients, self.to_columns.congruent(middle.on_pattern())
        return self._as_curvature(
            *self.shards.sum(partial(_curvature, self.family, columns, middle, expected))
        )

    def quadratic_and_curvature(self, coefficients: Array, middle: Bordered) -> tuple[Quadratic, Curvature]:
        """Return both, for the observed information, from one pass."""
        columns, middle = self.to_columns @ coefficients, self.to_columns.congruent(middle)
        quadratic, curvature = self.shards.sum(partial(_both, self.family, self._tilts, columns, middle))
        return self._as_quadratic(coefficients, *quadratic), self._as_curvature(*curvature)

    def largest_move(self, step: Array) -> float:
        """Return the most that a change in the coefficients moves a linear predictor."""
        return self.shards.sum_predicted(self.to_columns @ step, _largest_product)

    def as_pilot(self, coefficients: Array, deviance: float) -> Pilot:
        """Offer a fit to these rows as the start for more."""
        columns = self.to_columns @ coefficients
        ends = np.array(self.shards.sum_predicted(columns, _predictor_ends))
        return Pilot(columns, ends.min(axis=0), ends.max(axis=0), deviance / self.totals.rows)

    def _as_curvature(self, gradient: Array, reach: float, extra: tuple | None) -> Curvature:
        back = self.to_columns.transposed
        if extra is None:
            return Curvature(back @ gradient, np.zeros(0), None, reach)
        return Curvature(
            back @ gradient, extra[0], ParameterDerivatives(extra[1], extra[2], back @ extra[3]), reach
        )

    def _sum(self, coefficients: Array, expand: Callable[[Shard], Derivatives]) -> Quadratic:
        return self._as_quadratic(
            coefficients, *self.shards.sum(partial(_contract, expand, self._exact is None))
        )

    def _as_quadratic(self, coefficients: Array, deviance: float, score: Array, gram: Bordered) -> Quadratic:
        back = self.to_columns.transposed
        information = self._exact.information if self._exact else back.congruent(gram)
        deviance = _finite_or_infinite(deviance + 0 * (score.sum() + information.head.sum()))
        model = Quadratic(coefficients, deviance, back @ score, information, self.family.loss_is_loglik)
        if self.family.linear:
            self._exact = model
        return model


def _largest_product(rows: Predicted) -> Largest:
    return Largest(np.abs(rows.eta - rows.offset).max())


def _predictor_ends(rows: Predicted) -> list[Array]:
    return [rows.eta.min(axis=0), rows.eta.max(axis=0)]


def _finite_or_infinite(value: float) -> float:
    return float(value) if np.isfinite(value) else np.inf


def _pairs(shard: Shard) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(len(shard.matrices)), 2))


def _rmatvec(shard: Shard, values: Array) -> Array:
    return reduce(add, (matrix.rmatvec(values[:, k]) for k, matrix in enumerate(shard.matrices)))


def _tilt(family: Family, tilts: Array, response: Response) -> Array | None:
    sides = family.boundary(response)
    return None if sides is None else tilts[sides.astype(np.intp)] * response.weights


def _tilt_gradient(family: Family, tilts: Array, shard: Shard) -> Array:
    return shard.matrices[0].rmatvec(_tilt(family, tilts, shard.response))


def _unweighted_gram(shard: Shard) -> Bordered:
    return reduce(add, (matrix.gram(np.ones(matrix.rows), matrix) for matrix in shard.matrices))


def _deviance(family: Family, tilts: Array, rows: Predicted) -> float:
    tilt = _tilt(family, tilts, rows.response)
    return family.loss(rows.response, rows.eta).sum() + (0 if tilt is None else 2 * tilt @ rows.eta[:, 0])


def _expand(family: Family, tilts: Array, columns: Array, expected: bool, shard: Shard) -> Derivatives:
    return _expand_at(family, tilts, shard.predictors(columns), expected, shard)


def _expand_at(family: Family, tilts: Array, eta: Array, expected: bool, shard: Shard) -> Derivatives:
    tilt = _tilt(family, tilts, shard.response)
    deviance, score, information = family.derivatives(shard.response, eta, expected)
    if tilt is not None:
        deviance = deviance.sum() + 2 * tilt @ eta[:, 0]
        score[:, 0] -= tilt
    return Derivatives(deviance, score, information)


def _expand_at_start(family: Family, mean: float, pilot: Pilot | None, shard: Shard) -> Derivatives:
    eta = family.start(shard.response, mean)
    local = family.derivatives(shard.response, eta, expected=True)
    if pilot is not None:
        guess = shard.predictors(pilot.columns)
        better = family.derivatives(shard.response, guess, expected=True)
        informed = better.information[:, 0, 0] > _UNINFORMED * local.information[:, 0, 0]
        trusted = pilot.vouches_for(guess) & informed & np.isfinite(better.deviance)
        eta = guess if trusted.all() else np.where(trusted[:, None], guess, eta)
        local = better if trusted.all() else family.derivatives(shard.response, eta, expected=True)
    shift = eta - shard.offset
    pull = (
        local.information[:, 0] * shift
        if shift.shape[1] == 1
        else np.einsum("nkl,nl->nk", local.information, shift)
    )
    deviance = local.deviance.sum() + np.vdot(2 * local.score + pull, shift)
    return Derivatives(deviance, local.score + pull, local.information)


def _expand_at_constant(family: Family, mean: float, shard: Shard) -> Derivatives:
    shift = family.flat_start(mean) - shard.offset
    rows, predictors = shift.shape
    return Derivatives(shift**2, shift, np.broadcast_to(np.eye(predictors), (rows, predictors, predictors)))


def _contract(expand: Callable[[Shard], Derivatives], with_gram: bool, shard: Shard) -> tuple:
    deviance, score, information = expand(shard)
    matrices = shard.matrices
    grams = (matrices[k].gram(information[:, k, j], matrices[j]) for k, j in _pairs(shard))
    return deviance.sum(), _rmatvec(shard, score), reduce(add, grams) if with_gram else None


def _both(family: Family, tilts: Array, columns: Array, middle: Bordered, shard: Shard) -> tuple:
    eta = shard.predictors(columns)
    quadratic = _contract(partial(_expand_at, family, tilts, eta, False), True, shard)
    return quadratic, _curvature_at(family, eta, middle, False, shard)


def _curvature(family: Family, columns: Array, middle: Bordered, expected: bool, shard: Shard) -> tuple:
    return _curvature_at(family, shard.predictors(columns), middle, expected, shard)


def _curvature_at(family: Family, eta: Array, middle: Bordered, expected: bool, shard: Shard) -> tuple:
    matrices = shard.matrices
    forms = {
        (k, j): (1 + (j != k)) * matrices[k].row_quadratic(middle, matrices[j]) for k, j in _pairs(shard)
    }
    gradient = family.information_gradient(shard.response, eta, expected)
    by_row = reduce(add, (form[:, None] * gradient[:, k, j] for (k, j), form in forms.items()))
    extra = _parameter_derivatives(family, shard, eta, forms) if len(family.parameters) else None
    return _rmatvec(shard, by_row), Largest(max(form.max() for form in forms.values())), extra


def _parameter_derivatives(
    family: Family, shard: Shard, eta: Array, forms: dict[tuple[int, int], Array]
) -> tuple:
    """Differentiate in the family's few parameters numerically, so that a family need not.

    Rows are differenced before they are summed, which keeps the rounding error small.
    """
    count, h, response = len(family.parameters), _PARAMETER_STEP, shard.response
    steps, here = h * np.eye(count), family.loss(response, eta)
    lever, gradient, hessian, cross = np.zeros(count), np.zeros(count), np.zeros((count, count)), []

    def moved(step: Array) -> Family:
        return family.with_parameters(family.parameters + step)

    for a, step in enumerate(steps):
        up, down = moved(step).derivatives(response, eta), moved(-step).derivatives(response, eta)
        change = up.information - down.information
        lever[a] = sum(form @ change[:, k, j] for (k, j), form in forms.items()) / (2 * h)
        gradient[a] = (up.deviance - down.deviance).sum() / (2 * h)
        hessian[a, a] = (up.deviance + down.deviance - 2 * here).sum() / h**2
        cross.append(_rmatvec(shard, up.score - down.score) / (2 * h))
    for a, b in combinations(range(count), 2):
        both = moved(steps[a] + steps[b]).loss(response, eta) + moved(-steps[a] - steps[b]).loss(
            response, eta
        )
        hessian[a, b] = hessian[b, a] = ((both - 2 * here).sum() / h**2 - hessian[a, a] - hessian[b, b]) / 2
    return lever, gradient, hessian, np.column_stack(cross)
