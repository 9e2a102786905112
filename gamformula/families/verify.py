"""Check a family's derivatives against differences of its own values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gamformula.errors import DataError, FormulaError, UnsuitableData
from gamformula.families.base import Family, Response
from gamformula.families.extended import read_numbers
from gamformula.linalg import Array
from gamformula.threads import numerics

_STEP = 1e-4  # in units of a linear predictor over which a row's log density bends by about one
_PARAMETER_STEP = 2e-4  # as in the fit
_ROUGHNESS = 1e-3  # the error that the search can bear in a second difference
_MEANINGS = {
    "loss": "loss() does not equal the deviance from derivatives()",
    "score": "the score is not the derivative of minus half the loss",
    "information": "the information is not minus the derivative of the score",
    "information_gradient": "information_gradient() is not the derivative of the information",
    "parameters": "the loss is too rough in `parameters` to be differenced",
}


@numerics()
def check_derivatives(
    family: Family | type[Family], y: Any, eta: Any = None, weights: Any = None, tolerance: float = 1e-5
) -> dict[str, float]:
    """Compare a family's derivatives with finite differences, and raise an error if any is wrong.

    Parameters
    ----------
    family : Family or Family subclass
    y : array_like
        Some responses of the kind that the family is for.
    eta : array_like, shape (n,) or (n, K), optional
        The linear predictors at which to check. By default, points near the family's starting values.
    weights : array_like, optional
        Prior weights. By default they are 1, 2 and 3 in turn, so that forgetting them shows.
    tolerance : float, default 1e-5
        The largest relative error that passes.

    Returns
    -------
    dict
        The relative error in each of "loss", "score", "information" and "information_gradient", and in
        the second differences in any "parameters".

    Raises
    ------
    FormulaError
        Naming each quantity that is wrong.
    DataError
        If the family refuses `y`, or has no finite density there.
    """
    family = family() if isinstance(family, type) and issubclass(family, Family) else family
    if not isinstance(family, Family) or not family.row_sum:
        raise FormulaError(
            f"check_derivatives needs a Family whose likelihood is a sum over rows, not {family!r}"
        )
    family, response = _set_up(family, np.asarray(y), weights)
    at = _near_start(family, response) if eta is None else np.asarray(eta, dtype=float).reshape(len(eta), -1)
    if at.shape != (shape := (len(response.y), family.predictors)):
        raise DataError(f"eta must have the shape {shape}, not {at.shape}")
    if not (finite := np.isfinite(family.loss(response, at))).all():
        row = int(finite.argmin())
        raise DataError(f"the log density is not finite at y = {response.y[row]:g}, eta = {at[row].tolist()}")
    errors = _errors(family, response, at)
    limits = dict.fromkeys(errors, tolerance) | {"parameters": max(tolerance, _ROUGHNESS)}
    if wrong := [name for name, error in errors.items() if not error <= limits[name]]:
        found = "; ".join(f"{_MEANINGS[name]} (relative error {errors[name]:.2g})" for name in wrong)
        raise FormulaError(f"in {type(family).__name__}, {found}")
    return errors


def _set_up(family: Family, y: Array, weights: Any) -> tuple[Family, Response]:
    levels: tuple[str, ...] = ()
    if not y.size or not y.ndim:
        raise DataError("check_derivatives needs an array of responses")
    if family.categorical or y.dtype.kind not in "biuf":
        labels, y = np.unique(y, return_inverse=True)
        levels = tuple(map(str, labels))
    weights = 1.0 + np.arange(len(y)) % 3 if weights is None else read_numbers(weights, "weights", len(y))
    try:
        response = family.check(y.astype(float), weights, levels)
        return family.adapted(response, levels), response
    except UnsuitableData as problem:
        raise DataError(str(problem)) from None


def _units(family: Family, response: Response, eta: Array) -> Array:
    """Return a natural size for a change in each linear predictor."""
    # Where the residuals vanish, so can the observed information of a scale.
    observed, expected = (family.derivatives(response, eta, kind).information for kind in (False, True))
    curvature = np.fmax(np.abs(observed), np.abs(expected)).diagonal(axis1=1, axis2=2)
    units = np.mean(curvature / response.weights[:, None], axis=0) ** -0.5
    return np.where(np.isfinite(units) & (units > 0), units, 1.0)


def _near_start(family: Family, response: Response) -> Array:
    """Move off the starting values, where terms in the residual would vanish."""
    start = family.start(response, float(np.average(response.y, weights=response.weights)))
    shift = _units(family, response, start) * np.random.default_rng(0).uniform(-0.5, 0.5, start.shape)
    inside = np.isfinite(family.loss(response, start + 2 * shift))
    return start + shift * inside[:, None]


def _errors(family: Family, response: Response, eta: Array) -> dict[str, float]:
    units, here = _units(family, response, eta), family.derivatives(response, eta)
    square = np.outer(units, units)

    def slopes(function: Callable[[Array], Array]) -> Array:
        moves = _STEP * np.diag(units)
        return np.stack([function(eta + move) - function(eta - move) for move in moves], -1) / (2 * _STEP)

    errors = {
        "loss": _error(here.deviance, family.loss(response, eta)),
        "score": _error(here.score * units, slopes(lambda at: -family.loss(response, at) / 2)),
        "information": _error(
            here.information * square, slopes(lambda at: -family.derivatives(response, at).score * units)
        ),
        "information_gradient": _error(
            family.information_gradient(response, eta) * square[..., None] * units,
            slopes(lambda at: family.derivatives(response, at).information * square),
        ),
    }
    if len(family.parameters):
        fine, coarse = (_bends(family, response, eta, factor * _PARAMETER_STEP) for factor in (1, 5))
        errors["parameters"] = _error(fine, coarse)
    return errors


def _bends(family: Family, response: Response, eta: Array, step: float) -> Array:
    """Return each row's second difference in each parameter."""
    moves = step * np.eye(len(family.parameters))
    up, down = (
        np.array(
            [family.with_parameters(family.parameters + sign * move).loss(response, eta) for move in moves]
        )
        for sign in (1, -1)
    )
    return (up + down - 2 * family.loss(response, eta)) / step**2


def _error(claimed: Array, measured: Array) -> float:
    return float(np.max(np.abs(claimed - measured) / (1 + np.abs(measured))))
