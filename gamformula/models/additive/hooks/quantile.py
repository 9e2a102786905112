"""Quantile regression: the preliminary fits and the calibration around the engine.

1. A Gaussian fit, with wild values pulled in, finds the centre of the response.
2. A Gamma fit to the sizes of its residuals finds each row's spread.
3. The standardised residuals tune the loss, and the quantile is fitted.
4. That fit's leave-one-out residuals tune the loss again, for the final fit.

Every fit has the user's terms. Tuning needs only a few quantiles and means, which come from a sample.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gamformula.data.base import Change, Chunk, Data, totals_of
from gamformula.design.layout import Layout
from gamformula.families import Family, Gamma, Gaussian, Quantile, Response
from gamformula.families.quantile import weighted_quantiles
from gamformula.fit.pirls import damped
from gamformula.inference.held_out import Losses, Outcome
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.models.additive.engine import optimise
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_SAMPLE_ROWS = 100_000
_FENCE = 3.0  # a value is wild this many times the 10% to 90% range outside that range
_MOST_CENTRINGS = 4
_LEAST_NOISE = 1e-6  # as a share of the response's own spread
_LEAST_SPREAD = 0.01  # as a share of the typical residual


class QuantileHooks(FamilyHooks):
    """The quantile family's hooks."""

    in_mgcv = False
    takes_known_parts = False

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        return _tune_and_fit(prepared, options)

    def losses(self, family: Family, response: Response, eta: Array, offset: Array, scale: float) -> Losses:
        """Use twice the pinball loss. The fit's own loss is tuned to each model, so it cannot rank them."""
        assert isinstance(family, Quantile)
        probability, weights = family.probability, response.weights
        from_offset = response.y - offset[:, 0]
        from_constant = from_offset - np.quantile(
            from_offset, probability, method="inverted_cdf", weights=weights
        )
        deviance, null = (
            float(2 * weights @ (errors * (probability - (errors < 0))))
            for errors in (response.y - eta[:, 0], from_constant)
        )
        return Losses(deviance, null, np.nan)

    def outcomes(self, family: Family, response: Response, eta: Array, scale: Array | float) -> list[Outcome]:
        assert isinstance(family, Quantile)
        fitted, chances = eta[:, 0], np.full(len(eta), family.probability)
        return [
            Outcome.of_event(
                "share below the quantile", fitted, chances, response.y <= fitted, response.weights
            )
        ]


def _tune_and_fit(prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
    """Take the four steps. The model that is returned has the rows' standard deviations in its data."""
    family, rows = prepared.family, prepared.totals.rows
    assert isinstance(family, Quantile)
    sample = prepared.data.thinned(rows // _SAMPLE_ROWS) if rows >= 2 * _SAMPLE_ROWS else prepared.data
    weights = _gather(sample, _weights)
    plain = FitOptions("gam", select=options.select)

    centre, size = _find_centre(prepared, plain, sample, weights)
    sizes = partial(_as_sizes, centre, size)
    size_model = _changed(prepared, Gamma(link="log"), sizes)
    spread = _Spread(_FittedTerms.of(optimise(size_model, plain)), size)
    curve = centre.curve
    residuals, leverages = _gather(sample, partial(_left_out, None, curve, spread)).T
    rows_per_df = 1 / max(leverages.mean(), 1 / rows)
    for last in (False, True):
        family = family.calibrated(residuals, weights, rows_per_df)
        shift = float(weighted_quantiles(residuals, weights, np.array(family.probability)))
        tuned = _changed(prepared, family, partial(_with_spread, curve, spread, shift))
        optimum = optimise(tuned, options)
        if last or optimum.best.failure:
            break
        curve = _FittedTerms.of(optimum)
        residuals, leverages = _gather(sample, partial(_left_out, family, curve, spread)).T
    notes = optimum.notes + family.sparse_tail(rows, float(leverages.mean() * rows))
    return replace(prepared, data=tuned.data), replace(optimum, notes=notes)


@dataclass(frozen=True)
class _FittedTerms:
    """A fitted linear predictor, with its covariance at a scale of one."""

    layout: Layout
    columns: Array
    covariance: Symmetric

    @classmethod
    def of(cls, optimum: Optimum) -> Self:
        design, best = optimum.design, optimum.best
        inverse = damped(best.surrogate.model, design.penalty.at(best.log_sp)).inverse
        return cls(
            design.layout, design.to_columns @ optimum.coefficients, design.to_columns.congruent(inverse)
        )

    def terms(self, chunk: Chunk) -> Array:
        """Evaluate it without the offset."""
        return linear_predictors(self.layout, chunk.rows, self.columns)[0][:, 0]

    def with_variance(self, chunk: Chunk) -> tuple[Array, Array]:
        """Evaluate it with the offset, and its variance."""
        values, variances = linear_predictors(self.layout, chunk.rows, self.columns, self.covariance)
        return values[:, 0] + chunk.rows.offset, variances[:, 0, 0]


@dataclass(frozen=True)
class _Centre:
    """A fit to the middle of the response, and the range of residuals that are not wild."""

    curve: _FittedTerms
    fences: tuple[float, float]


@dataclass(frozen=True)
class _Spread:
    """The mean size of each row's residual."""

    curve: _FittedTerms
    typical: float

    def __call__(self, chunk: Chunk) -> Array:
        return self.typical * np.exp(self.curve.terms(chunk))


def _find_centre(
    prepared: Prepared, options: FitOptions, sample: Data, weights: Array
) -> tuple[_Centre, float]:
    """Fit the centre, again if wild values may have pulled it. Also return the typical residual's size."""
    curve: _FittedTerms | None = None
    residuals = _gather(sample, partial(_residuals, curve))
    fences = _fences(residuals, weights)
    least = _LEAST_NOISE * (np.clip(residuals, *fences).std() or prepared.totals.mean or 1.0)
    for _ in range(_MOST_CENTRINGS):
        clipped = ((residuals < fences[0]) | (residuals > fences[1])).any()
        tamed = _changed(prepared, Gaussian(), partial(_tamed, curve, fences))
        curve = _FittedTerms.of(optimise(tamed, options))
        residuals = _gather(sample, partial(_residuals, curve))
        before, fences = fences, _fences(residuals, weights)
        tame = not clipped and fences[0] <= residuals.min() and residuals.max() <= fences[1]
        if tame or np.ptp(fences) > 0.7 * np.ptp(before):
            break
    assert curve
    size = np.average(np.abs(np.clip(residuals, *fences)), weights=weights)
    return _Centre(curve, fences), float(max(size, abs(least)))


def _fences(residuals: Array, weights: Array) -> tuple[float, float]:
    low, high = weighted_quantiles(residuals, weights, np.array([0.1, 0.9]))
    margin = _FENCE * (high - low or np.ptp(residuals))
    return float(low - margin), float(high + margin)


def _weights(chunk: Chunk) -> Array:
    return chunk.response.weights


def _residuals(curve: _FittedTerms | None, chunk: Chunk) -> Array:
    return chunk.response.y - chunk.rows.offset - (curve.terms(chunk) if curve else 0)


def _tamed(curve: _FittedTerms | None, fences: tuple[float, float], chunk: Chunk) -> Chunk:
    """Pull wild responses in to the fences."""
    residuals = _residuals(curve, chunk)
    inside = np.clip(residuals, *fences)
    fitted = chunk.rows.offset + (curve.terms(chunk) if curve else 0)
    y = np.where(inside == residuals, chunk.response.y, fitted + inside)
    return chunk._replace(response=replace(chunk.response, y=y))


def _as_sizes(centre: _Centre, typical: float, chunk: Chunk) -> Chunk:
    """Make the residuals' sizes the response. A row that fixes its own fit counts as typical, not as exact."""
    fitted, variances = centre.curve.with_variance(chunk)
    weights = chunk.response.weights
    leverages = np.clip(weights * variances, 0, 1)
    sizes = np.abs(np.clip(chunk.response.y - fitted, *centre.fences)) / typical
    response = Response(sizes * np.sqrt(1 - leverages) + leverages + _LEAST_SPREAD, weights)
    return Chunk(replace(chunk.rows, offset=np.zeros(len(sizes))), response, chunk.start)


def _with_spread(curve: _FittedTerms, spread: _Spread, shift: float, chunk: Chunk) -> Chunk:
    sd = spread(chunk)
    start = chunk.rows.offset + curve.terms(chunk) + shift * sd
    return chunk._replace(response=replace(chunk.response, extra=np.column_stack([sd, start])))


def _left_out(family: Quantile | None, curve: _FittedTerms, spread: _Spread, chunk: Chunk) -> Array:
    """Return standardised residuals and leverages. A quantile's residuals are as if each row were left out."""
    fitted, variances = curve.with_variance(chunk)
    sd = spread(chunk)
    residuals, information = chunk.response.y - fitted, chunk.response.weights
    if family:
        response = replace(chunk.response, extra=sd[:, None])
        _, score, curvature = family.derivatives(response, fitted[:, None])
        information = curvature[:, 0, 0]
        # One Newton step without the row moves its fit by −v·u / (1 − v·w), for its variance, score and weight.
        residuals = residuals + variances * score[:, 0] / np.maximum(1 - variances * information, 0.1)
    return np.column_stack([residuals / sd, variances * information])


def _gather(data: Data, function: Callable[[Chunk], Array]) -> Array:
    """Evaluate a function on every row, and bring its values into this process."""
    return np.concatenate(data.sum(partial(_listed, function)))


def _listed(function: Callable[[Chunk], Array], chunk: Chunk) -> list[Array]:
    return [function(chunk)]


def _changed(prepared: Prepared, family: Family, change: Change) -> Prepared:
    """Return the same terms, with another family and response."""
    data = prepared.data.changed(change)
    return replace(prepared, family=family, data=data, totals=totals_of(data, family))
