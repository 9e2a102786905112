"""Every fit checks itself for a basis that is too small, for serial correlation and for overdispersion.

A fault gets a warning only if it is both beyond doubt and large enough to matter.
"""

import numpy as np

from gamformula.data.base import Chunk, Data
from gamformula.data.local import LocalData
from gamformula.design.spec import SmoothSpec
from gamformula.design.terms import Term
from gamformula.formula.rows import Rows
from gamformula.inference.misfit.curves import MissedCurve, functions_for
from gamformula.inference.misfit.dispersion import Dispersion, can_be_overdispersed, dispersion, is_binary
from gamformula.inference.misfit.patterns import Findings, Suspects, find_patterns
from gamformula.inference.misfit.sample import FittedRows, Sortings, values_of
from gamformula.inference.misfit.serial import Series
from gamformula.models.additive.mends import Mends
from gamformula.models.additive.model import Diagnosis, Model, Training
from gamformula.models.additive.stages import FitOptions, Prepared
from gamformula.models.additive.suspects import list_suspects

_OVERDISPERSED = 1.3  # tests at 5% then reject 9% of the time
_DISPERSION_LEVEL = 2e-3  # a smooth absorbs some of the excess, so the test rejects less often than this
# With less of the variance left, beside the smooths' own, the residuals are the error with which a basis
# approximates data that have no noise.
_EXACT = 1e-4

# A missed curve matters if it has either pair of shares: of the residuals' variance, and of the term's bends.
_MATERIAL_SHARES = ((0.02, 0.03), (0.2, 0.002))
_MOST_BENDS = 5  # half cycles. A user who fits a line may have meant to ignore so simple a curve.
_WIGGLY = 0.2  # of a curve or of the noise, in higher frequencies; a bend and chance leave less
_LEFT_BY_CURVES = 0.1  # of the overdispersion; a rough fit of them leaves that much
_BEYOND_NEIGHBOURHOOD = 0.3  # the correlation that may remain between a row and the nearest one not dropped


def diagnose(
    prepared: Prepared, options: FitOptions, model: Model, training: Training | None, pearson: float
) -> Diagnosis:
    """Check a fit whose squared Pearson residuals have the sum `pearson`."""
    stats = model.statistics
    if not model.family.row_sum:
        return Diagnosis()
    suspects = list_suspects(prepared, model, options)
    if stats.is_exact or model.separated or not stats.converged or stats.residual_df < 1:
        return Diagnosis(suspects=suspects)
    sortings = prepared.builder.once(prepared, _no_sortings_yet)
    rows = fitted_rows(model, training, prepared.data, prepared.sample, sortings)
    findings = find_patterns(rows, suspects)
    excess = None if options.robust else _overdispersion(model, training, rows, pearson)
    if not (findings.curves or findings.serial or excess) or _has_no_noise(model, pearson):
        return Diagnosis(suspects=suspects)
    return _judged(Mends(prepared, options, model), suspects, findings, excess)


def _no_sortings_yet(prepared: Prepared) -> Sortings:
    """Start the store that the checks of every response fill."""
    return Sortings()


def _judged(mends: Mends, suspects: Suspects, findings: Findings, excess: Dispersion | None) -> Diagnosis:
    """Sort what was found into warnings and hints."""
    prepared, options, model = mends.prepared, mends.options, mends.model
    stiff = {at: spec for at, spec in prepared.specs.items() if _is_held_stiff(spec, options)}
    warnings: list[str] = []
    hints: list[str] = []
    undersized = set()
    for curves in _by_smooth(findings.curves):
        source = curves[0].smooth.source
        if source is None and _wanders(curves[0], model):
            warnings.append(mends.wandering(curves[0]))
        elif source is None or source in stiff or _is_smoothed_away(curves, model):
            hints.append(mends.stiff_term(curves))
        else:
            undersized.add(source)
            matters = any(_is_material(curve, model, bool(excess)) for curve in curves)
            (warnings if matters else hints).append(mends.small_basis(curves, slightly=not matters))

    after_curves = bool(warnings)
    if excess and after_curves:
        excess = _left_by_curves(excess, findings)
    serial = findings.serial
    if serial and not _is_allowed_for(serial, prepared, options):
        is_time = suspects.is_time(serial)
        is_expected = any(
            use.key == serial.ordering.key for spec in stiff.values() for use in spec.covariates
        )
        message = mends.serial_correlation(serial, is_time, overdispersed=bool(excess))
        (hints if is_expected and not is_time else warnings).append(message)
    if excess:
        warnings.append(mends.overdispersion(excess.ratio, after_curves, with_correlation=bool(serial)))
    ordering = serial.ordering if serial else None
    return Diagnosis(tuple(warnings), tuple(hints), suspects, ordering, frozenset(undersized))


def _has_no_noise(model: Model, pearson: float) -> bool:
    """Tell whether the residuals are no larger than the error with which the bases approximate smooth data."""
    if not model.statistics.unexplained < 10 * _EXACT:
        return False
    bends = sum(_bends(term, model) for term in model.design.smooths if not model.design.is_random(term))
    return pearson / model.statistics.nobs < _EXACT * bends


def fitted_rows(
    model: Model, training: Training | None, data: Data, guide: Rows, sortings: Sortings
) -> FittedRows:
    """Return the rows to check, from which any correlation that the model allows for has been removed."""
    if training and not training.errors.independent:
        data = LocalData(Chunk(training.rows, training.independent_response(model.family)))
    design, eta = model.design, training.eta if training else None
    coefficients = design.to_columns @ model.posterior.coefficients
    return FittedRows(
        data, model.statistics.nobs, guide, model.family, design.layout, coefficients, eta, sortings
    )


def _overdispersion(
    model: Model, training: Training | None, rows: FittedRows, pearson: float
) -> Dispersion | None:
    """Return the dispersion if it is clearly and materially too high. As a rule `pearson` rules that out."""
    stats = model.statistics
    if not (
        can_be_overdispersed(model.family, stats)
        and pearson > _OVERDISPERSED * stats.scale * stats.residual_df
    ):
        return None
    if training and is_binary(model.family, training.response):
        return None
    measured = dispersion(rows, stats)
    if measured is None:
        return None
    found, steady = measured
    return found if min(found.ratio, steady) > _OVERDISPERSED and found.p_value < _DISPERSION_LEVEL else None


def _left_by_curves(excess: Dispersion, findings: Findings) -> Dispersion | None:
    """Return the overdispersion that larger bases would not remove, if it still matters."""
    ratio = excess.ratio * (1 - findings.explained)
    matters = ratio > max(_OVERDISPERSED, 1 + _LEFT_BY_CURVES * (excess.ratio - 1))
    return excess._replace(ratio=ratio) if matters else None


def _by_smooth(curves: list[MissedCurve]) -> list[list[MissedCurve]]:
    smooths = dict.fromkeys(curve.smooth for curve in curves)
    return [[curve for curve in curves if curve.smooth is smooth] for smooth in smooths]


def _wanders(curve: MissedCurve, model: Model) -> bool:
    """Tell whether a curve that has no smooth is a season or a drift in time, rather than a simple bend."""
    if not curve.is_in_time or curve.half_cycles[0] <= _MOST_BENDS or model.statistics.unexplained < _EXACT:
        return False
    wiggles, noise = curve.share - curve.share_within(_MOST_BENDS), 1 - curve.share
    return wiggles > _WIGGLY * min(curve.share, noise)


def _is_held_stiff(spec: SmoothSpec, options: FitOptions) -> bool:
    """Tell whether the user, and not the data, has said how far a smooth may bend."""
    given = spec.sp is not None or options.sp is not None
    return given or bool(spec.shape or spec.held) or any(margin.fixed for margin in spec.margins)


def _is_smoothed_away(curves: list[MissedCurve], model: Model) -> bool:
    """Tell whether the basis has room for the curves, and it is the penalty that keeps them out."""

    def has_room(curve: MissedCurve) -> bool:
        term = _term(curve, model)
        fitted = model.design.layout.penalised[term.source].curve
        assert fitted
        edf = model.posterior.edf[model.design.internal(term)].sum()
        return edf < curve.smooth.size / 2 and all(
            functions_for(curve.half_cycles[places]) < basis.size * 2 / 3 for basis, places in fitted.margins
        )

    return all(map(has_room, curves))


def _term(curve: MissedCurve, model: Model) -> Term:
    return [term for term in model.design.smooths if term.source == curve.smooth.source][curve.copy]


def _bends(term: Term, model: Model) -> float:
    """Return the weighted variance of a smooth less its trend, which any basis follows however steep it is.

    The penalised columns hold some trend too, so the smooth f is regressed on the unpenalised ones Z:

        fᵀWf − fᵀWZ (ZᵀWZ)⁻¹ ZᵀWf.
    """
    posterior, span = model.posterior, model.design.internal(term)
    free = term.free if term.free < span.stop - span.start else 0  # with no penalty, no trend is set apart
    penalised = slice(span.start + free, span.stop)
    directions = np.zeros((1 + free, len(posterior.coefficients)))
    directions[0, penalised] = posterior.coefficients[penalised]
    directions[1:, span.start : penalised.start] = np.eye(free)
    products = directions @ np.column_stack([posterior.information @ own for own in directions])
    trend = products[0, 1:] @ np.linalg.pinv(products[1:, 1:], hermitian=True) @ products[1:, 0]
    return float(products[0, 0] - trend) / model.statistics.nobs


def _is_material(curve: MissedCurve, model: Model, overdispersed: bool) -> bool:
    """Tell whether a curve is large. Beside precise counts, even a small one can be what overdisperses them."""
    if overdispersed and curve.share > _MATERIAL_SHARES[-1][0]:
        return True
    fitted_variance = _bends(_term(curve, model), model)
    return any(
        curve.share > of_residuals and curve.variance > of_term * fitted_variance
        for of_residuals, of_term in _MATERIAL_SHARES
    )


def _is_allowed_for(series: Series, prepared: Prepared, options: FitOptions) -> bool:
    """Tell whether HAC errors, or the neighbourhoods of NCV, take in the neighbours along a series."""
    is_hac = options.robust is not None and options.robust.name == "HAC"
    if not (is_hac or options.neighbourhoods):
        return False
    ordering = series.ordering
    order = np.lexsort([values_of(prepared.sample, key) for key in (ordering.key, *ordering.groups)])
    if is_hac and np.median(np.abs(np.diff(order))) <= 1:
        return True
    if not options.neighbourhoods:
        return False
    # Find the lag at which the correlation has faded, and ask whether rows so near are dropped together.
    correlation = min(series.neighbours.correlation, 0.999)
    lag = max(int(np.log(_BEYOND_NEIGHBOURHOOD) / np.log(correlation)), 1)
    if series.groups is not None:
        lag = min(lag, max(int(series.length / 4), 1))
    lag = min(lag, len(order) - 1)
    some = np.arange(0, len(order) - lag, len(order) // 500 + 1)
    dropped, predicted = options.neighbourhoods.dropped, options.neighbourhoods.predicted
    together = predicted[:, order[some]].multiply(dropped[:, order[some + lag]]).sum(axis=0)
    return bool(np.mean(together > 0) > 0.5)
