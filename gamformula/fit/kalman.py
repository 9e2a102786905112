"""The Kalman filter, in time linear in the rows and without a loop over them.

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


class Filter(NamedTuple):
    """All that does not depend on the errors: each row's A, K and F, and its state's covariance given that row too."""

    transitions: Array
    gains: Array
    variances: Array
    covariances: Array

    @classmethod
    def of(cls, transitions: Array, noises: Array) -> "Filter":
        """Take each row's A and Q. The first row's A must be zero."""
        filtered = _filtered(_single_rows(transitions, noises))
        predicted = noises.copy()
        predicted[1:] += transitions[1:] @ filtered[:-1] @ transitions[1:].mT
        variances = predicted[:, 0, 0]
        return cls(transitions, predicted[:, :, :1] / variances[:, None, None], variances, filtered)

    def predictions(self, errors: Array) -> Array:
        """Return each aᵢ for the columns of `errors`, from aᵢ₊₁ = Aᵢ₊₁(I − Kᵢhᵀ)aᵢ + Aᵢ₊₁Kᵢeᵢ."""
        carried_gains = self.transitions[1:] @ self.gains[:-1]
        multipliers = self.transitions.copy()
        multipliers[1:, :, :1] -= carried_gains
        inputs = np.zeros((errors.shape[1], *self.gains.shape[:2]))  # in the order that LAPACK wants
        inputs[:, 1:] = errors.T[:, :-1, None] * carried_gains[:, :, 0]
        return accumulated(multipliers, inputs.transpose(1, 2, 0))

    def states(self, errors: Array) -> Array:
        """Return each state's mean given its own row too."""
        predictions = self.predictions(errors)
        return predictions + self.gains * (errors - predictions[:, 0])[:, None]


def whiten(values: Array, transitions: Array, noises: Array) -> Whitened:
    """Whiten the columns of `values`, given each row's A and Q."""
    try:
        filtered = Filter.of(transitions, noises)
    except np.linalg.LinAlgError:
        return Whitened(np.full_like(values, np.nan), np.nan)
    innovations = values - filtered.predictions(values)[:, 0]
    return Whitened(
        innovations / np.sqrt(filtered.variances)[:, None], float(np.log(filtered.variances).sum())
    )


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


def accumulated(multipliers: Array, inputs: Array) -> Array:
    """Solve xᵢ = Mᵢxᵢ₋₁ + uᵢ for all the rows at once. The inputs u, of shape (n, state, columns), may be lost."""
    rows, size, _ = multipliers.shape
    band = np.zeros((rows, size, 2 * size))  # LAPACK's storage, transposed
    for column in range(size):
        band[:-1, column, size - column : 2 * size - column] = -multipliers[1:, :, column]
    right = inputs.transpose(2, 0, 1).reshape(-1, rows * size).T
    states, _ = scipy.linalg.lapack.dtbtrs(
        band.reshape(rows * size, -1).T, right, uplo="L", diag="U", overwrite_b=True
    )
    return states.T.reshape(-1, rows, size).transpose(1, 2, 0)


def state_space(autoregressive: Array, moving_average: Array) -> tuple[Array, Array]:
    """Return one step's transition T for ARMA errors, and the state's covariance Σ if their variance is one.

    The state has max(p, q + 1) entries, and xₜ = T·xₜ₋₁ + R·aₜ (Durbin and Koopman 2012, section 3.4).
    """
    size = max(len(autoregressive), len(moving_average) + 1)
    step = np.eye(size, k=1)
    step[: len(autoregressive), 0] = autoregressive
    loadings = np.concatenate([[1], moving_average, np.zeros(size - 1 - len(moving_average))])  # R
    # Σ = TΣTᵀ + RRᵀ
    system = np.eye(size**2) - np.kron(step, step)
    solved = scipy.linalg.lapack.dgesv(system, np.outer(loadings, loadings).ravel())[2]
    return step, solved.reshape(size, size) / solved[0]


def powers(matrix: Array, exponents: Array) -> Array:
    """Raise a matrix to many whole powers at once, by repeated squaring."""
    result = np.tile(np.eye(len(matrix)), (len(exponents), 1, 1))
    for bit in range(int(exponents.max(initial=0)).bit_length()):
        result[(exponents >> bit) % 2 == 1] @= matrix
        matrix = matrix @ matrix
    return result
