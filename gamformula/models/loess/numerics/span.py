"""Choose the span by generalized cross-validation."""

from dataclasses import replace

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.numerics.regression import LoessControl, least_rank, least_squares, smooth
from gamformula.models.loess.numerics.sources import Sites

_SPAN_STEP, _SPAN_REFINEMENTS = 0.8, 3


def choose_span(sites: Sites, y: Array, weights: Array, settings: LoessControl) -> tuple[float, bool]:
    """Return the span that minimises GCV, and whether it is the smallest allowed.

    A robust fit chooses again on the pseudo-values of the first choice, which outliers cannot sway.
    """
    plain = replace(settings, iterations=0)
    span, smallest = _search(sites, y, weights, plain)
    if not settings.iterations:
        return span, smallest
    robust = smooth(sites, y, weights, replace(settings, span=span))
    return _search(sites, robust.pseudo_values, weights, plain)


def _search(sites: Sites, y: Array, weights: Array, settings: LoessControl) -> tuple[float, bool]:
    """Step down from all the rows until well past the best, then look ever closer around that."""
    rows = len(y)
    fewest = min(rows, 2 * least_rank(sites.points.shape[1], settings.degree) + 2)
    rounding = 1e-20 * np.mean(weights * y**2)  # below this all fits are perfect, and the widest wins
    gcv: dict[int, float] = {}  # by the number of rows in a neighbourhood
    edf: dict[int, float] = {}

    def attempt(size: float) -> int:
        rank = int(np.clip(round(size), fewest, rows))
        if rank not in gcv:
            fit = least_squares(sites, y, weights, replace(settings, span=rank / rows))
            gcv[rank], edf[rank] = max(fit.gcv, rounding), fit.edf
        return rank

    def best() -> int:
        return min(gcv, key=lambda rank: (gcv[rank], -rank))

    size, step = float(rows), _SPAN_STEP
    while edf[attempt(size)] < 2 * edf[best()] + 100 and size > fewest:
        size *= step
    for _ in range(_SPAN_REFINEMENTS):
        centre = best()
        step = step**0.5
        attempt(centre * step)
        attempt(centre / step)
    return best() / rows, best() == fewest < rows
