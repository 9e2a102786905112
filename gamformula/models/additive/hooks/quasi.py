"""Give zeros a fair share of the deviance under the variance μ².

A zero's loss is 2w(log(μ / origin) − 1), for any origin. The origin does not move the coefficients, but it is in
the total loss, from which the criterion takes the scale. Too small an origin makes the smooths stiff, and too
large a one makes them wiggly. So a first fit has a tiny origin, and a second has the one that makes the first's
total loss its Pearson statistic.

That loss has no lower bound, so with any origin a smooth can dive between sparse positive responses.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gamformula.families import QuasiLikelihood
from gamformula.fit.shards import Predicted
from gamformula.linalg import Array
from gamformula.models.additive import engine
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_LEAST_ZERO_LOSS, _MOST_ZERO_LOSS = 1.0, 200.0  # per unit of weight; the first is a zero's Pearson residual²
_DIVE = 100.0  # the harmonic mean of the fitted values at positive responses, over that at zeros
_DIVE_NOTE = (
    "the fitted means dive at the zeros, to far below those at the positive responses. Under the variance mu^2 a "
    "zero pulls its mean down without limit, so this fit is not to be trusted. Use the tw or quasipoisson "
    "family, or a smaller k."
)


class _Sums(NamedTuple):
    """Weighted sums over the rows of a fit, of the zeros and of the positive responses."""

    zeros: float
    zero_log_means: float
    zero_reciprocal_means: float
    positives: float
    positive_loss: float
    positive_reciprocal_means: float
    pearson: float

    @property
    def dives(self) -> bool:
        at_zeros = self.zero_reciprocal_means / self.zeros
        return at_zeros > _DIVE * self.positive_reciprocal_means / self.positives

    @property
    def fair_origin(self) -> float:
        """The origin that makes the total loss the Pearson statistic."""
        zero_loss = (self.pearson - self.positive_loss) / self.zeros
        zero_loss = np.clip(zero_loss, _LEAST_ZERO_LOSS, _MOST_ZERO_LOSS)
        return float(np.exp(self.zero_log_means / self.zeros - 1 - zero_loss / 2))


class QuasiHooks(FamilyHooks):
    """The quasi family's hooks."""

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        family, stiff = prepared.family, engine.optimise(prepared, options)
        assert isinstance(family, QuasiLikelihood)
        if not (family.measures_zeros and stiff.design.estimated):
            return prepared, stiff
        sums = _sums_of(family, stiff)
        if not (sums.zeros and sums.positives):
            return prepared, stiff
        if sums.dives:
            return prepared, replace(stiff, notes=[*stiff.notes, _DIVE_NOTE])

        fair = replace(prepared, family=family.measured_from(sums.fair_origin))
        second = engine.optimise(fair, options)
        return (prepared, stiff) if _sums_of(family, second).dives else (fair, second)


def _sums_of(family: QuasiLikelihood, found: Optimum) -> _Sums:
    columns = found.problem.to_columns @ found.coefficients
    return _Sums(*found.problem.shards.sum_predicted(columns, partial(_sum_rows, family)))


def _sum_rows(family: QuasiLikelihood, rows: Predicted) -> Array:
    y, weights, mean = rows.response.y, rows.response.weights, family.mean(rows.eta)
    zero, positive = y == 0, y > 0
    sums = _Sums(
        zeros=weights[zero].sum(),
        zero_log_means=weights[zero] @ np.log(mean[zero]),
        zero_reciprocal_means=weights[zero] @ (1 / mean[zero]),
        positives=weights[positive].sum(),
        positive_loss=family.loss(rows.response, rows.eta)[positive].sum(),
        positive_reciprocal_means=float(weights[positive] @ (1 / mean[positive])),
        pearson=float(weights @ (y / mean - 1) ** 2),
    )
    return np.array(sums)
