"""Whiten rows by the Kalman filter, in time linear in the rows and without a loop over them.

Row i has the state xᵢ = Aᵢxᵢ₋₁ + noise of covariance Qᵢ, and its error eᵢ is the state's first entry. Let aᵢ and Pᵢ be
the state's mean and covariance given the earlier rows, and h the first axis. Then

    (Le)ᵢ = (eᵢ − hᵀaᵢ) / √Fᵢ,    Fᵢ = hᵀPᵢh,    log|C| = Σ log Fᵢ,
    aᵢ₊₁ = Aᵢ₊₁(aᵢ + Kᵢ(eᵢ − hᵀaᵢ)),    Kᵢ = Pᵢh / Fᵢ.

The recursion for a is a banded triangular system. That for P is not linear, but its steps can be merged in pairs, and
the pairs in pairs (Särkkä and García-Fernández 2021, "Temporal parallelization of Bayesian smoothers").
"""

from typing import NamedTuple

import numpy as np
import scipy

from gamformula.fit.error_structure import Whitened
from gamformula.linalg import Array


class _Stretches(NamedTuple):
    """Stretches of rows, each as if the state just before it were known. All are stacks of matrices."""

    transition: Array  # the derivative of the mean of its last state in that earlier one
    covariance: Array  # that of its last state, given its rows
    information: Array  # what its rows tell of the earlier state

    def take(self, which: slice) -> "_Stretches":
        return _Stretches(*(part[which] for part in self))


def whiten(values: Array, transitions: Array, noises: Array) -> Whitened:
    """Whiten the columns of `values`, given each row's A and Q. The first row's A must be zero."""
    try:
        filtered = _filtered(_single_rows(transitions, noises))
    except np.linalg.LinAlgError:
        return Whitened(np.full_like(values, np.nan), np.nan)
    predicted = noises.copy()
    predicted[1:] += transitions[1:] @ filtered[:-1] @ transitions[1:].mT
    variances = predicted[:, 0, 0]
    gains = predicted[:, :, :1] / variances[:, None, None]
    innovations = values - _forecasts(values, transitions, gains)
    return Whitened(innovations / np.sqrt(variances)[:, None], float(np.log(variances).sum()))


def _single_rows(transitions: Array, noises: Array) -> _Stretches:
    variances = noises[:, :1, :1]
    gains = noises[:, :, :1] / variances
    observed = transitions[:, :1]  # hᵀA
    return _Stretches(
        transitions - gains * observed, noises - gains * noises[:, :1], observed.mT * observed / variances
    )


def _discount(covariance: Array, later: _Stretches) -> Array:
    """Return (I + CJ)⁻¹, by which the information J of later rows shrinks a state's covariance C."""
    return np.linalg.inv(np.eye(covariance.shape[1]) + covariance @ later.information)


def _merged(earlier: _Stretches, later: _Stretches) -> _Stretches:
    discount = _discount(earlier.covariance, later)
    onward = later.transition @ discount
    backward = earlier.transition.mT @ later.information @ discount
    return _Stretches(
        onward @ earlier.transition,
        onward @ earlier.covariance @ later.transition.mT + later.covariance,
        backward @ earlier.transition + earlier.information,
    )


def _filtered(stretches: _Stretches) -> Array:
    """Return the state's covariance at the end of each stretch, given all the rows so far."""
    filtered = stretches.covariance.copy()
    if len(filtered) == 1:
        return filtered
    pairs = _merged(stretches.take(slice(0, -1, 2)), stretches.take(slice(1, None, 2)))
    filtered[1::2] = _filtered(pairs)
    before, later = filtered[1:-1:2], stretches.take(slice(2, None, 2))
    filtered[2::2] += later.transition @ _discount(before, later) @ before @ later.transition.mT
    return filtered


def _forecasts(values: Array, transitions: Array, gains: Array) -> Array:
    """Return each hᵀaᵢ, by solving aᵢ₊₁ − Aᵢ₊₁(I − Kᵢhᵀ)aᵢ = Aᵢ₊₁Kᵢeᵢ for all the rows at once."""
    rows, size, _ = transitions.shape
    carried_gains = transitions[1:] @ gains[:-1]
    below = -transitions[1:]
    below[:, :, :1] += carried_gains
    band = np.zeros((rows, size, 2 * size))  # LAPACK's storage, transposed
    for column in range(size):
        band[:-1, column, size - column : 2 * size - column] = below[:, :, column]
    right = np.zeros((values.shape[1], rows, size))
    right[:, 1:] = values.T[:, :-1, None] * carried_gains[:, :, 0]
    means, _ = scipy.linalg.lapack.dtbtrs(
        band.reshape(rows * size, -1).T,
        right.reshape(-1, rows * size).T,
        uplo="L",
        diag="U",
        overwrite_b=True,
    )
    return means[::size]
