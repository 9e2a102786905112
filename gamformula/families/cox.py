"""Cox's proportional hazards model, and its baseline hazard."""

from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse, special

from gamformula.errors import FormulaError, UnsuitableData
from gamformula.families.base import Derivatives, Family, Response, require
from gamformula.families.links import LINKS, Link
from gamformula.linalg import Array


@dataclass(frozen=True)
class Baseline:
    """Breslow's estimate of the cumulative hazard: a step at each event time, ordered by stratum and time.

    Attributes
    ----------
    strata, times : ndarray, shape (steps,)
    log_hazard : ndarray, shape (steps,)
        The log of the cumulative hazard at a linear predictor of zero.
    log_risk : ndarray, shape (steps,)
        The log of the risk set's total relative hazard.
    variance : ndarray, shape (steps,)
        That of `log_hazard`, were the coefficients known.
    centres, means : ndarray, shapes (strata, columns) and (steps, columns)
        A stratum's centre plus a step's mean is minus the gradient of `log_hazard` in the coefficients.
        They cover the first columns, which are all but those of frailties with many levels.
    leavers : sparse array, shape (steps, other columns), or None
        The sum of the rows that leave the risk set after each step, times their shares of its hazard.
    ends : ndarray, shape (strata,)
        The last time at which anyone was observed.
    null_log_hazard : ndarray, shape (steps,)
        What `log_hazard` is in a model with nothing but the offsets and strata.
    """

    strata: Array
    times: Array
    log_hazard: Array
    log_risk: Array
    variance: Array
    centres: Array
    means: Array
    leavers: sparse.csr_array | None
    ends: Array
    null_log_hazard: Array

    record_entries: ClassVar = {
        "strata": "strata",
        "times": "times",
        "log_hazard": "log_hazard",
        "log_risk": "log_risk",
        "variance": "variance",
        "stratum_centres": "centres",
        "step_means": "means",
        "leavers": "leavers",
        "last_times": "ends",
        "null_log_hazard": "null_log_hazard",
    }

    def steps(self, strata: Array, times: Array, before: bool = False) -> Array:
        """Find the last step at, or strictly `before`, each time in its stratum; -1 if there is none."""
        return last_steps(self.strata, self.times, strata, times, before)

    def cumulative(self, steps: Array, eta: Array) -> Array:
        """Return the cumulative hazard at some steps and linear predictors."""
        return np.exp(np.where(steps < 0, -np.inf, self.log_hazard[steps] + eta))

    def mean_rows(self, steps: Array) -> Array:
        """Return the `means` of all the columns, at some steps of one stratum.

        With the leavers' sums Lⱼ and C = Σ h / R, the others are Σⱼ Lⱼ·C(min(t, j)) / Λ(t) at step t.
        """
        if self.leavers is None:
            return self.means[steps]
        own = np.flatnonzero(self.strata == self.strata[steps[0]])
        unit = self.log_risk[own[0]]  # so that nothing overflows
        hazard = np.exp(self.log_hazard[own] + unit)
        accumulated = self.variance[own] * hazard**2
        sums = self.leavers[own] * np.exp(self.log_risk[own] - unit)[:, None]

        # The given steps cut the stratum into spans, of which each has those before it and those after.
        cuts, places = np.unique(steps - own[0], return_inverse=True)
        spans = (cuts.searchsorted(np.arange(len(own))), np.arange(len(own)))
        gone, staying = (
            (sparse.csr_array((weights, spans), (len(cuts) + 1, len(own))) @ sums).toarray()
            for weights in (accumulated, np.ones(len(own)))
        )
        totals = gone.cumsum(axis=0)[:-1] + accumulated[cuts, None] * staying[::-1].cumsum(axis=0)[-2::-1]
        return np.hstack([self.means[steps], (totals / hazard[cuts, None])[places]])


def last_steps(
    own_strata: Array, own_times: Array, strata: Array, times: Array, before: bool = False
) -> Array:
    """Search sorted pairs of stratum and time, as `Baseline.steps` describes."""
    # NumPy orders complex numbers by their real part and then their imaginary part.
    wanted = strata + 1j * np.clip(times, -1, np.finfo(float).max)
    found = np.searchsorted(own_strata + 1j * own_times, wanted, "left" if before else "right") - 1
    return np.where(own_strata[found] == strata, found, -1)


class CoxPH(Family):
    """Cox's proportional hazards model, for a response ``Surv(time, status)``.

    The linear predictor is the log of the hazard relative to a baseline of any shape. Tied times get
    Peto's (Breslow's) correction. A response's `extra` columns are its status and its stratum.

    The fit maximises a partial likelihood, which is not a sum over rows. The methods here that work
    row by row take the fitted `baseline` as known.

    Parameters
    ----------
    link : {"identity"}
    """

    name = "cox.ph"
    unimodal_links = ("identity",)
    signed, fisher, has_mean, row_sum = True, False, False, False
    _baseline: Baseline | None = None
    record_entries: ClassVar = {"baseline": "_baseline"}

    def __init__(self, link: str = "identity") -> None:
        if link != "identity":
            raise FormulaError(f"the cox.ph family has only the identity link, not {link!r}")

    @property
    def baseline(self) -> Baseline:
        """The baseline hazard of a fitted model."""
        if self._baseline is None:
            raise FormulaError("this needs a baseline hazard, which only a fitted model's family has")
        return self._baseline

    def with_baseline(self, baseline: Baseline) -> Self:
        """Return a copy that has a baseline hazard."""
        family = copy(self)
        family._baseline = baseline
        return family

    @property
    def outputs(self) -> dict[str, Link]:
        return {"relative hazard": LINKS["log"]}

    @property
    def outputs_are_linked(self) -> bool:
        return True

    def mean(self, eta: Array) -> Array:
        return np.exp(eta[:, 0])

    def check(self, y: Array, weights: Array, levels: tuple[str, ...]) -> Response:
        if y.shape[1:] != (2,):
            raise UnsuitableData("the cox.ph family needs a response of the form Surv(time, status)")
        times, status = y.T
        require(times >= 0, times, "a time cannot be negative")
        if not status.any():
            raise UnsuitableData("every time is censored, so there is no event to model. Check the status.")
        return Response(times, weights, extra=np.column_stack([status, np.zeros(len(y))]))

    def start(self, response: Response, mean: float) -> Array:
        return np.zeros((len(response.y), 1))

    def _expected(self, response: Response, eta: Array, before: bool = False) -> Array:
        """Return each row's cumulative hazard at its own time: its expected number of events."""
        steps = self.baseline.steps(status_and_strata(response)[1], response.y, before)
        return self.baseline.cumulative(steps, eta[:, 0])

    def derivatives(self, response: Response, eta: Array, expected: bool = False) -> Derivatives:
        status, hazard, weights = (
            status_and_strata(response)[0],
            self._expected(response, eta),
            response.weights,
        )
        return Derivatives(
            2 * weights * special.kl_div(status, hazard),
            (weights * (status - hazard))[:, None],
            (weights * hazard)[:, None, None],
        )

    def information_gradient(self, response: Response, eta: Array, expected: bool = False) -> Array:
        return self.derivatives(response, eta).information[..., None]

    def loss(self, response: Response, eta: Array) -> Array:
        status, strata = status_and_strata(response)
        log_risk = self.baseline.log_risk[self.baseline.steps(strata, response.y)]
        return -2 * response.weights * status * (eta[:, 0] - log_risk)

    def null_deviance(self, response: Response, eta: Array, offset: Array, mean: float) -> Array:
        null = replace(self.baseline, log_hazard=self.baseline.null_log_hazard)
        return self.with_baseline(null).deviance(response, offset)

    def log_likelihood(self, constant: float, loss: float, scale: float, rows: int, weight: float) -> float:
        return -loss / 2

    def response_residuals(self, response: Response, eta: Array) -> Array:
        """Return martingale residuals: the events observed less those expected."""
        return status_and_strata(response)[0] - self._expected(response, eta)

    def response_variance(self, eta: Array, weights: Array) -> Array:
        return np.full(len(eta), np.nan)

    def probability_bounds(self, response: Response, eta: Array, scale: float) -> tuple[Array, Array]:
        """Return the range in which each row's event time lies, on the scale of its distribution function."""
        event = status_and_strata(response)[0] > 0
        before, by = (-np.expm1(-self._expected(response, eta, strictly)) for strictly in (True, False))
        return np.where(event, before, by), np.where(event, by, 1.0)

    def cdf(self, y: Array, eta: Array, weights: Array, scale: float) -> Array:
        baseline = self._only_baseline()
        return -np.expm1(-baseline.cumulative(baseline.steps(np.zeros(len(y)), y), eta[:, 0]))

    def draw(self, rng: np.random.Generator, eta: Array, weights: Array, scale: float) -> Array:
        """Simulate event times. One that would come after the last observed event is infinite."""
        baseline = self._only_baseline()
        reached = np.log(rng.standard_exponential(len(eta))) - eta[:, 0]
        return np.append(baseline.times, np.inf)[np.searchsorted(baseline.log_hazard, reached)]

    def _only_baseline(self) -> Baseline:
        if len(self.baseline.ends) > 1:
            raise FormulaError("with strata(), event times depend on the stratum too. Use fit.survival(new).")
        return self.baseline


def status_and_strata(response: Response) -> tuple[Array, Array]:
    """Return each row's status, 1 for an event, and the number of its stratum."""
    assert response.extra is not None
    return response.extra[:, 0], response.extra[:, 1].astype(np.intp)
