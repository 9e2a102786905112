"""What is averaged: functions of a row's linear predictors, with their derivatives."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.families.base import Member
from gamformula.families.cox import Baseline
from gamformula.families.links import LINKS, Link, ProbabilityLink
from gamformula.formula.rows import Rows
from gamformula.inference.members import by_member, index_keys
from gamformula.linalg import Array
from gamformula.matrix import Indexed, Matrix

_STEP = 1e-4  # in a linear predictor
_MOST_NODES = 20_000


class Quantity(ABC):
    """Some outputs for each row.

    Attributes
    ----------
    heading : str
        What a table calls its column of `names`.
    keys : tuple of str
        The variables that it needs beside the linear predictors.
    own_size : int
        The number of its own parameters. Each acts as a coefficient of the first predictor, estimated as zero.
    """

    heading = "output"
    keys: tuple[str, ...] = ()
    own_size = 0

    @property
    @abstractmethod
    def names(self) -> Sequence[Any]:
        """A name for each output."""

    @property
    @abstractmethod
    def links(self) -> list[Link]:
        """For each output, a link that makes its range the whole line."""

    @abstractmethod
    def given(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        """Return the outputs, shape (n, O), and their derivatives in `eta`, shape (n, O, K)."""

    def averaged(self, eta: Array, variances: Array, rows: Rows) -> tuple[Array, Array]:
        """Return their expectations, when each predictor gets independent normal noise of some variance."""
        deviations = np.sqrt(np.maximum(variances, 0))
        rules = [_normal_rule(largest) for largest in np.nan_to_num(deviations).max(axis=0)]
        if math.prod(map(len, rules)) > _MOST_NODES:
            raise DataError(
                'groups="averaged" would have to integrate over too many linear predictors with random '
                'effects. Use groups="typical", or average the draws of sample().'
            )
        values = derivatives = np.zeros(())
        for node in itertools.product(*rules):
            normals, weights = np.transpose(node)
            own_values, own_derivatives = self.given(eta + deviations * normals, rows)
            values = values + weights.prod() * own_values
            derivatives = derivatives + weights.prod() * own_derivatives
        return values, derivatives

    def own_parts(self, rows: Rows) -> list[Matrix]:
        """Return the columns of its own parameters, if it has any."""
        return []

    def completed(self, gradients: Array) -> Array:
        """Take gradients, shape (..., O, columns), to where its own parameters are independent standard normals."""
        return gradients


def _normal_rule(deviation: float) -> Array:
    """Return nodes z and weights for E f(σz), by the trapezoid rule.

    The logistic function has poles π/σ from the real line, so a spacing h errs by about exp(−2π²/σh). The
    exponential function moves the mass to z = σ.
    """
    if deviation == 0:
        return np.array([[0.0, 1.0]])
    spacing = min(0.7, 0.8 / deviation)
    reach = math.ceil((6 + min(deviation, 6)) / spacing)
    nodes = spacing * np.arange(-reach, reach + 1)
    density = np.exp(-(nodes**2) / 2)
    return np.column_stack([nodes, density / density.sum()])


@dataclass(frozen=True)
class Predictors(Quantity):
    """The linear predictors themselves."""

    family: Family

    @property
    def names(self) -> list[str]:
        return self.family.predictor_names

    @property
    def links(self) -> list[Link]:
        return [LINKS["identity"]] * len(self.names)

    def given(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        count = eta.shape[1]
        return eta, np.broadcast_to(np.eye(count), (len(eta), count, count))

    def averaged(self, eta: Array, variances: Array, rows: Rows) -> tuple[Array, Array]:
        return self.given(eta, rows)


class PredictorsAndVariances(Predictors):
    """The linear predictors, and then their variances between groups."""

    @property
    def names(self) -> list[str]:
        return super().names * 2

    def averaged(self, eta: Array, variances: Array, rows: Rows) -> tuple[Array, Array]:
        derivatives = self.given(eta, rows)[1]
        return np.hstack([eta, variances]), np.hstack([derivatives, np.zeros_like(derivatives)])


@dataclass(frozen=True)
class Outputs(Quantity):
    """What `predict` gives on the response scale. A mean that the family does not allow is NaN."""

    family: Family

    @property
    def names(self) -> list[str]:
        return list(self.family.outputs)

    @property
    def keys(self) -> tuple[str, ...]:  # type: ignore[override]
        return index_keys(self.family)

    @property
    def links(self) -> list[Link]:
        first, *others = self.family.outputs.values()
        low, high = self.family.mean_range
        if high == 1 and not isinstance(first, ProbabilityLink):
            first = LINKS["logit"]
        elif low == 0 and first.name == "identity":
            first = LINKS["log"]
        return [first, *others]

    def given(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        def of_member(member: Member) -> dict[str, Array]:
            values, derivatives = self._under(member.family, eta[member.rows])
            return {"values": values, "derivatives": derivatives}

        found = by_member(self.family, rows, 1.0, of_member)
        return found["values"], found["derivatives"]

    @staticmethod
    def _under(family: Family, eta: Array) -> tuple[Array, Array]:
        units = np.eye(eta.shape[1])
        values = family.responses(eta)
        if not family.allows(values[:, 0]).all():
            values = np.where(family.allows(values[:, :1]), values, np.nan)
        if family.outputs_are_linked:
            slopes = [link.slope(own) for link, own in zip(family.outputs.values(), eta.T, strict=True)]
            return values, np.column_stack(slopes)[:, :, None] * units
        changes = [family.responses(eta + step) - family.responses(eta - step) for step in _STEP * units]
        derivatives = np.stack(changes, axis=2) / (2 * _STEP)
        if family.categorical:  # a probability near one has lost its digits, but the others have not
            derivatives[np.arange(len(eta)), values.argmax(axis=1)] -= derivatives.sum(axis=1)
        return values, derivatives


@dataclass(frozen=True)
class Hazards(Outputs):
    """A Cox model's relative hazards, in a unit that keeps them from overflowing. Only their ratios mean anything."""

    log_unit: float

    def given(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        return super().given(eta - self.log_unit, rows)


class _LogLog(ProbabilityLink):
    """η = −log(−log μ): minus the log of the cumulative hazard, if μ is survival."""

    name = "loglog"

    def link(self, mean: Array) -> Array:
        return -np.log(-np.log(mean))

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return np.expm1(-eta), -np.exp(-eta)

    def log_probabilities(self, eta: Array) -> tuple[Array, Array, Array]:
        hazard = np.exp(-eta)
        return -hazard, np.log(-np.expm1(-hazard)), -eta - hazard


@dataclass(frozen=True)
class Survival(Quantity):
    """S(t) = exp(−Λ(t)·exp η) at some times. Its own parameters are the errors of each stratum's log Λ(t)."""

    baseline: Baseline
    times: Array
    keys: tuple[str, ...]  # that of the strata, if there are any

    heading = "time"

    @property
    def own_size(self) -> int:  # type: ignore[override]
        return len(self.baseline.ends)

    @property
    def names(self) -> list[float]:
        return self.times.tolist()

    @property
    def links(self) -> list[Link]:
        return [_LogLog()] * len(self.times)

    def given(self, eta: Array, rows: Rows) -> tuple[Array, Array]:
        strata, places = np.unique(self._strata(rows), return_inverse=True)
        hazard = self.baseline.cumulative(self._steps(strata)[places], eta)
        survival = np.exp(-hazard)
        return survival, -(survival * hazard)[:, :, None]

    def own_parts(self, rows: Rows) -> list[Matrix]:
        return [Indexed(self._strata(rows), self.own_size)]

    def completed(self, gradients: Array) -> Array:
        """Allow for log Λ(t) moving with the coefficients, by minus the mean row of the risk sets up to t."""
        baseline = self.baseline
        result = gradients.copy()
        in_columns, in_strata = np.split(result, [-self.own_size], axis=-1)
        for stratum, steps in enumerate(self._steps(np.arange(self.own_size))):
            begun = np.flatnonzero(steps >= 0)
            if not len(begun):
                continue
            means = baseline.mean_rows(steps[begun]).copy()
            means[:, : baseline.centres.shape[1]] += baseline.centres[stratum]
            in_columns[..., begun, :] -= in_strata[..., begun, stratum, None] * means
            in_strata[..., begun, stratum] *= np.sqrt(baseline.variance[steps[begun]])
        return result

    def _strata(self, rows: Rows) -> Array:
        return rows.codes(self.keys[0]) if self.keys else np.zeros(len(rows), dtype=np.intp)

    def _steps(self, strata: Array) -> Array:
        """Return the baseline's step for each of some strata and each time."""
        strata, times = np.broadcast_arrays(strata[:, None], self.times)
        return self.baseline.steps(strata, times)
