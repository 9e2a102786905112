"""How the information I = XᵀWX moves with the coefficients β and with a problem's own parameters θ.

A criterion depends on I through a log determinant or a trace, so to first order a change dI moves it by
tr(M·dI). M is the criterion's `sensitivity` to I; for log|I + S| it is (I + S)⁻¹. With M held fixed, and
xᵢ for row i of X,

    tr(M·I) = Σᵢ wᵢ·xᵢᵀMxᵢ,    ∂tr(M·I)/∂β = Σᵢ (dwᵢ/dηᵢ)·(xᵢᵀMxᵢ)·xᵢ.

So one pass serves every smoothing parameter: each only multiplies this gradient by its own dβ/dρ.
With several linear predictors, the sums also run over their pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import add
from typing import NamedTuple

import numpy as np

from gamformula.families import Derivatives, Family, Response
from gamformula.families.base import InParameter
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.shards import Largest, Predicted, Shard
from gamformula.fit.taylor import Taylor
from gamformula.linalg import Array
from gamformula.matrix import Full, Symmetric, Transform

# The fields of `Curvature` in the shards' columns, as plain tuples, which add across shards.
ParameterSums = tuple[Array, Array, Array]
CurvatureSums = tuple[Array, Array, ParameterSums | None, float]

_STEP = 2e-4  # for central differences in θ
_MOST_CANCELLATION = 2e4  # leaves 3 of single precision's 7 digits
_WIDEST_EXPONENT = 20  # of ten; single precision reaches 38, and products need room


class ParameterDerivatives(NamedTuple):
    """How a `Quadratic` changes with the problem's own parameters θ."""

    gradient: Array  # ∂D/∂θ
    hessian: Array  # ∂²D/∂θ∂θᵀ
    cross: Array  # ∂score/∂θᵀ, with a column for each parameter


class Curvature(NamedTuple):
    """The derivatives of tr(M·I) with M held fixed, and what else their pass over the rows finds."""

    coefficients: Array  # ∂tr(M·I)/∂β
    parameters: Array  # ∂tr(M·I)/∂θ
    parameter_derivatives: ParameterDerivatives | None  # None if the problem has no parameters
    largest_variance: float  # the largest xᵢᵀMxᵢ, which under REML is var(ηᵢ) / φ
    second_order: Array | None = None  # the complexity's second derivatives in (ρ, θ) and θ, if known
    parameter_bends: Array = np.zeros(0)  # ∂²tr(M·I)/∂θₐ², unless `second_order` is known


def as_curvature(sums: CurvatureSums, to_columns: Transform) -> Curvature:
    """Carry the sums over all shards from the shards' columns to the coefficients."""
    by_columns, (by_parameters, bends), parameter_sums, largest_form = sums
    from_columns = to_columns.transposed
    derivatives = None
    if parameter_sums is not None:
        gradient, hessian, cross = parameter_sums
        derivatives = ParameterDerivatives(gradient, hessian, from_columns @ cross)
    return Curvature(from_columns @ by_columns, by_parameters, derivatives, largest_form, None, bends)


def stencil(count: int) -> list[Array]:
    """Return the steps in θ that `differenced` needs: up each axis, down each, and up each pair of them."""
    steps = _STEP * np.eye(count)
    return [*steps, *-steps, *(first + second for first, second in combinations(steps, 2))]


def differenced(
    count: int, models: Sequence[Quadratic], complexity: Callable[[Quadratic], Taylor]
) -> Curvature:
    """Find a linear problem's curvature from its working models: at θ, and then at each step of the `stencil`.

    Its information does not move with the coefficients. So the complexity itself can be differenced, to second
    order, and Newton's method gets the true Hessian.
    """
    deviance_gradient, deviance_hessian = _derivatives(count, np.array([model.deviance for model in models]))
    cross = _gradient(count, np.array([model.score for model in models])).T
    expansions = [complexity(model) for model in models]
    gradient, hessian = _derivatives(count, np.array([own.value for own in expansions]))
    with_smoothing = _gradient(count, np.array([own.gradient for own in expansions])).T
    derivatives = ParameterDerivatives(deviance_gradient, deviance_hessian, cross)
    return Curvature(
        np.zeros(len(cross)), gradient, derivatives, np.inf, np.vstack([with_smoothing, hessian])
    )


def _gradient(count: int, values: Array) -> Array:
    up, down = values[1 : 1 + count], values[1 + count : 1 + 2 * count]
    return (up - down) / (2 * _STEP)


def _derivatives(count: int, values: Array) -> tuple[Array, Array]:
    changes = values[1:] - values[0]
    up, down, both = changes[:count], changes[count : 2 * count], changes[2 * count :]
    hessian = np.diag(up + down)
    for (a, b), change in zip(combinations(range(count), 2), both, strict=True):
        hessian[a, b] = hessian[b, a] = change - up[a] - up[b]
    return _gradient(count, values), hessian / _STEP**2


def curvature_sums(
    family: Family, eta: Array, sensitivity: Symmetric, expected: bool, shard: Shard
) -> CurvatureSums:
    """Return what one shard adds to a `Curvature`."""
    forms = _quadratic_forms(shard, sensitivity)
    largest_form = Largest(max(form.max() for form in forms.values()))
    dw_deta = family.information_gradient(shard.response, eta, expected)
    by_eta = reduce(add, (form[:, None] * dw_deta[:, k, j] for (k, j), form in forms.items()))
    by_columns = shard.rmatvec(by_eta)
    if not len(family.parameters):
        return by_columns, np.zeros((2, 0)), None, largest_form
    by_parameters, parameter_sums = _parameter_sums(family, shard, eta, forms)
    return by_columns, by_parameters, parameter_sums, largest_form


def coarsened(sensitivity: Symmetric, information: Symmetric) -> Symmetric:
    """Round a dense M to single precision, unless that would lose too much. Dense rows' xᵢᵀMxᵢ then costs half.

    Take the rows that have this `information`. Their wᵢ·xᵢᵀMxᵢ add up to tr(M·I), and by Cauchy and Schwarz the
    sizes of all the products in those add up to at most Σⱼₖ |Mⱼₖ|·√(Iⱼⱼ·Iₖₖ). The ratio is how much cancels.
    """
    middle, lengths = sensitivity.toarray(), np.sqrt(information.diagonal())
    sizes = lengths @ np.abs(middle) @ lengths
    is_stable = sizes < _MOST_CANCELLATION * np.vdot(middle, information.toarray())
    variances = middle.diagonal()[middle.diagonal() > 0]
    is_in_range = (np.abs(np.log10(variances)) < _WIDEST_EXPONENT).all()
    return Full(middle.astype(np.float32)) if is_stable and is_in_range else sensitivity


def _quadratic_forms(shard: Shard, sensitivity: Symmetric) -> dict[tuple[int, int], Array]:
    """Return each row's xᵢₖᵀMxᵢⱼ for the predictors k ≤ j. It is doubled for k < j, to stand for j, k too."""
    forms = {}
    for k, j in shard.pairs:
        form = shard.matrices[k].row_quadratic(sensitivity, shard.matrices[j])
        forms[k, j] = form if k == j else 2 * form
    return forms


def _parameter_sums(
    family: Family, shard: Shard, eta: Array, forms: dict[tuple[int, int], Array]
) -> tuple[Array, ParameterSums]:
    """Return the first and second derivatives of tr(M·I) in each parameter, as rows, and the `ParameterDerivatives`."""
    count, response = len(family.parameters), shard.response
    of_trace, gradient, hessian = np.zeros((2, count)), np.zeros(count), np.zeros((count, count))
    cross = []
    in_parameters = family.in_parameters(response, eta) or by_differences(family, response, eta)
    for a, (slopes, second, bend) in enumerate(in_parameters):
        for (k, j), form in forms.items():
            of_trace[:, a] += form @ slopes.information[:, k, j], form @ bend[:, k, j]
        gradient[a] = slopes.deviance.sum()
        hessian[a, : a + 1] = hessian[: a + 1, a] = second
        cross.append(shard.rmatvec(slopes.score))
    return of_trace, (gradient, hessian, np.array(cross).T)


def by_differences(family: Family, response: Response, eta: Array) -> Iterator[InParameter]:
    """Find what `Family.in_parameters` gives by central differences, so that a family need not.

    Rows are differenced before they are summed, which keeps the rounding error small.
    """
    steps, here = _STEP * np.eye(len(family.parameters)), family.derivatives(response, eta)

    def moved(step: Array) -> Family:
        return family.with_parameters(family.parameters + step)

    def second_difference(above: Array, below: Array) -> float:
        return (above + below - 2 * here.deviance).sum() / _STEP**2

    diagonal = np.zeros(len(steps))
    for a, step in enumerate(steps):
        up, down = moved(step).derivatives(response, eta), moved(-step).derivatives(response, eta)
        slopes = Derivatives(*((above - below) / (2 * _STEP) for above, below in zip(up, down, strict=True)))
        diagonal[a] = second_difference(up.deviance, down.deviance)
        # Along the sum of two axes, the second derivative is D_aa + 2·D_ab + D_bb.
        along_both = [
            second_difference(moved(both).loss(response, eta), moved(-both).loss(response, eta))
            for both in step + steps[:a]
        ]
        hessian = np.append((along_both - diagonal[:a] - diagonal[a]) / 2, diagonal[a])
        yield InParameter(
            slopes, hessian, (up.information + down.information - 2 * here.information) / _STEP**2
        )


def loss_sums(family: Family, rows: Predicted) -> tuple[float, Array, Array]:
    """Return some rows' loss with its gradient and Hessian in the family's parameters, to a few digits."""
    response, eta, count = rows.response, rows.eta, len(family.parameters)
    loss = family.loss(response, eta)
    if known := family.in_parameters(response, eta):
        gradient, hessian = np.zeros(count), np.zeros((count, count))
        for a, own in enumerate(known):
            gradient[a] = own.slopes.deviance.sum()
            hessian[a, : a + 1] = hessian[: a + 1, a] = own.hessian
        return loss.sum(), gradient, hessian
    nearby = (family.with_parameters(family.parameters + step) for step in stencil(count))
    changes = [(own.loss(response, eta) - loss).sum() for own in nearby]
    return loss.sum(), *_derivatives(count, np.array([0.0, *changes]))
