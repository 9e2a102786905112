"""What a local regression warns of."""

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.numerics.regression import LoessControl, Smooth

_NOTABLE_ERROR = 0.75  # standard errors


def cautions(smooth: Smooth, settings: LoessControl, y: Array) -> list[str]:
    """Warn of local fits that lost terms, of a fit with no errors, and of rough interpolation."""
    notes = []
    if smooth.reduced:
        notes.append(
            f"{'' if smooth.exact else 'about '}{smooth.reduced:,} of the rows have neighbours that are too tied "
            f"or collinear for a polynomial of degree {settings.degree}, so their fits leave out its highest "
            "terms. Raise the span or lower the degree."
        )
    if smooth.saturated:
        notes.append("the fit passes through every row, so it has no standard errors. Raise the span.")
    if settings.iterations and _fits_most_rows_exactly(smooth, y):
        notes.append(
            "the robust fit passes through most rows and takes all the others for outliers, so its standard "
            "errors are zero. If the response is mostly one value, fit without robust iterations."
        )
    if smooth.surface.error > _NOTABLE_ERROR:
        notes.append(
            f"interpolation is up to {smooth.surface.error:.2g} standard errors from the exact surface, which "
            'is too rough to follow. surface="direct" is exact, but slow.'
        )
    return notes


def _fits_most_rows_exactly(smooth: Smooth, y: Array) -> bool:
    """Tell whether the robust residuals are rounding error, though some rows lie far from the fit."""
    rounding = 1e-18 * np.median(y[y != 0] ** 2)
    return bool(smooth.squares < rounding < 1e-6 * np.square(y - smooth.fitted).max())
