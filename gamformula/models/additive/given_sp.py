"""Warn of given smoothing parameters that mean something else in mgcv."""

import numpy as np

from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

_ALIKE = 1.2  # if smoothing parameters are within this ratio, it hardly matters which is which


def random_curve_notes(prepared: Prepared, options: FitOptions, optimum: Optimum) -> list[str]:
    """Warn of values for the penalties of `fs` that mgcv puts on arbitrary functions.

    Values that are given by name, as ``sp=fit.sp`` does, are taken to be our own.
    """
    notes = []
    for at, spec in prepared.specs.items():
        if spec.grouping != "fs" or (spec.sp is None and hasattr(options.sp, "keys")):
            continue
        source = prepared.layout.penalised[at]
        assert source.curve
        for label in source.labels:
            numbers = range(2, source.curve.basis.null_dimension + 2)
            values = np.array([optimum.design.sp.get(f"{label}{number}", np.nan) for number in numbers])
            if len(values) > 1 and not np.isnan(values).all() and not values.max() <= _ALIKE * values.min():
                notes.append(
                    f"after the first, the values of sp for {label} apply to the curves' slopes and then to "
                    "their levels. In mgcv they apply to mixtures of those that change with the order of the "
                    "rows, so values pasted from R give another fit. Write -1 to have them estimated."
                )
    return notes
