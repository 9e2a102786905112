"""Keep smoothing parameters that pass between mgcv and us from changing their meaning."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from gamformula.design.grouped import GroupedColumns
from gamformula.families import Tweedie
from gamformula.models.additive.engine import FitOptions, Optimum, optimise
from gamformula.models.additive.prepare import Prepared

_FIRST_STEP, _TOLERANCE = 0.05, 1e-3  # in the log dispersion
_ALIKE = 1.2  # if smoothing parameters are within this ratio, it hardly matters which is which


def optimise_tweedie(prepared: Prepared, options: FitOptions) -> Optimum:
    """Run the engine, with `sp` on mgcv's scale.

    mgcv adds the penalty to the deviance. The engine adds it to the deviance over the dispersion φ, so its
    smoothing parameters are mgcv's over φ. An estimated one is simply converted. A given one ties the
    penalty to φ, which is then found by a search of its own, with a fit at each value.
    """
    optimum = optimise(prepared, options)
    given = optimum.design.sp
    if any(value > 0 for value in given.values()):
        optimum = _with_best_dispersion(prepared, options, optimum)
    dispersion = optimum.problem.family.dispersion
    assert dispersion
    return replace(optimum, design=replace(optimum.design, sp=given, sp_unit=dispersion))


def _with_best_dispersion(prepared: Prepared, options: FitOptions, first: Optimum) -> Optimum:
    """Minimise the criterion over φ, starting from a `first` fit that took `sp` as it was given."""
    family, best = first.problem.family, None
    assert isinstance(family, Tweedie)
    specs = {at: replace(spec, sp=None) for at, spec in prepared.specs.items()}

    def score(position: float) -> float:
        nonlocal best
        dispersion = family.dispersion * np.exp(position - 1)  # from 1, as the tolerance is relative
        sp = {name: value / dispersion for name, value in first.design.sp.items() if not np.isnan(value)}
        held = replace(prepared, family=family.with_dispersion(dispersion), specs=specs)
        trial = optimise(held, replace(options, sp=sp))
        if best is None or trial.score < best.score:
            best = trial
        return trial.score

    optimize.minimize_scalar(score, bracket=(1, 1 + _FIRST_STEP), tol=_TOLERANCE)
    assert best
    return best


def random_curve_notes(prepared: Prepared, options: FitOptions, optimum: Optimum) -> list[str]:
    """Warn of values for the penalties of `fs` that mgcv puts on arbitrary functions.

    Values that are given by name, as ``sp=fit.sp`` does, are taken to be our own.
    """
    notes = []
    for at, spec in prepared.specs.items():
        if spec.grouping != "fs" or (spec.sp is None and hasattr(options.sp, "keys")):
            continue
        source = prepared.layout.sources[at]
        assert isinstance(source, GroupedColumns)
        for label in source.labels:
            numbers = range(2, source.inner.null_dimension + 2)
            values = np.array([optimum.design.sp.get(f"{label}{number}", np.nan) for number in numbers])
            if len(values) > 1 and not np.isnan(values).all() and not values.max() <= _ALIKE * values.min():
                notes.append(
                    f"after the first, the values of sp for {label} apply to the curves' slopes and then to "
                    "their levels. In mgcv they apply to mixtures of those that change with the order of the "
                    "rows, so values pasted from R give another fit. Write -1 to have them estimated."
                )
    return notes
