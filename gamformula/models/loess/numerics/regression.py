"""Local regression from start to finish: least squares, robust iterations and degrees of freedom.

The statistics are those of Cleveland, Grosse and Shyu (1992), in terms of the matrix L that turns y into
fitted values.
"""

from dataclasses import dataclass, replace

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.numerics.direct import Window, local_fits, operator_rows
from gamformula.models.loess.numerics.kernels import KERNELS
from gamformula.models.loess.numerics.polynomials import exponents
from gamformula.models.loess.numerics.sources import Sites, Sources
from gamformula.models.loess.numerics.surface import Surface, approximate

# Exact up to 5,000 distinct points, and beyond that while neighbourhoods are small.
_EXACT_SITES = 5000
_EXACT_DF_ROWS, _DF_BLOCK = 1000, 128
_BIWEIGHT_CUTOFF = 6  # median absolute residuals
_REJECTED = 1e-30  # not zero, so that a neighbourhood of nothing but outliers still has a fit
_ABSURD = 1e6  # typical distances from the median response
_WILD = 1e10  # cutoffs


@dataclass(frozen=True)
class LoessControl:
    """How to smooth. `iterations` counts the refits with robustness weights; `surface` may be "auto"."""

    span: float
    degree: int
    kernel: str
    iterations: int
    surface: str

    def window(self, rows: int) -> Window:
        rank = int(np.clip(np.floor(rows * self.span + 1e-5), 1, rows))
        return Window(self.degree, self.kernel, rank, float(np.sqrt(max(self.span, 1))))


@dataclass(frozen=True)
class Smooth:
    """A finished fit.

    Attributes
    ----------
    surface : Surface
    fitted, pseudo_values : ndarray
        The latter is a response for which least squares behaves as the robust fit does.
    edf, delta, squares : float
        tr L, tr (I - L)(I - L)ᵀ, and the weighted sum of the pseudo-values' squared residuals.
    reduced : int
        How many rows had too few distinct neighbours for a polynomial of the full degree.
    """

    surface: Surface
    exact: bool
    fitted: Array
    pseudo_values: Array
    edf: float
    delta: float
    squares: float
    reduced: int

    @property
    def saturated(self) -> bool:
        """Whether the fit passes through every row, whatever the response."""
        return self.delta < 1e-6

    @property
    def gcv(self) -> float:
        rows = len(self.fitted)
        return np.inf if self.saturated else rows * self.squares / (rows - self.edf) ** 2


def smooth(sites: Sites, y: Array, weights: Array, settings: LoessControl) -> Smooth:
    """Fit by least squares, then refit with outliers weighted down as often as the settings say."""
    first = last = least_squares(sites, y, weights, settings)
    if first.exact and np.ptp(weights):
        first = _with_unweighted_delta(first, sites, weights)
    robustness = _without_absurd(y) if settings.iterations else None
    if robustness is not None:
        last = least_squares(sites, y, weights, settings, robustness)
    rounding = 1e-12 * _typical_size(y)
    for _ in range(settings.iterations):
        residuals = y - last.fitted
        cutoff = _BIWEIGHT_CUTOFF * np.median(np.abs(residuals))
        if cutoff <= rounding:
            break  # most rows are fitted exactly, so the weights would be rounding noise
        robustness = _biweights(residuals / cutoff)
        last = least_squares(sites, y, weights, settings, robustness)
    if robustness is None:
        return first
    pseudo_values = last.fitted + _pseudo_residuals(y - last.fitted, weights, robustness)
    squares = least_squares(sites, pseudo_values, weights, settings).squares
    return replace(
        first, surface=last.surface, fitted=last.fitted, pseudo_values=pseudo_values, squares=squares
    )


def _typical_size(values: Array) -> float:
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 0.0


def _without_absurd(y: Array) -> Array | None:
    """Return weights that reject absurd responses from the start, if there are any.

    Such a row ruins the first fit of all its neighbours, which a few iterations cannot win back.
    """
    deviations = np.abs(y - np.median(y))
    typical = _typical_size(deviations)
    absurd = deviations > _ABSURD * typical
    return _biweights(np.where(absurd, deviations / typical, 0)) if absurd.any() else None


def _biweights(ratios: Array) -> Array:
    """Weigh residuals, given as multiples of the cutoff. The floor sinks so that even the wildest has no influence."""
    floor = _REJECTED / np.maximum(np.abs(ratios) / _WILD, 1)
    return np.maximum(np.maximum(1 - ratios**2, 0) ** 2, floor)


def _pseudo_residuals(residuals: Array, weights: Array, robustness: Array) -> Array:
    """Return ψ(r) / mean ψ′(r) for the biweight ψ."""
    squares = weights * residuals**2
    cutoff = _BIWEIGHT_CUTOFF * np.median(np.sqrt(squares))
    # ψ(r) = r (1 − u²)² for u = r / cutoff, so ψ′(r) = (1 − u²)(1 − 5u²). The robustness weight is (1 − u²)².
    u_squared = np.minimum(squares / max(cutoff**2, 1e-300), 2)
    derivatives = np.sqrt(np.maximum(robustness - _REJECTED, 0)) * (1 - 5 * u_squared)
    return robustness * residuals / max(derivatives.mean(), 0.1)


def least_squares(
    sites: Sites, y: Array, weights: Array, settings: LoessControl, robustness: Array | None = None
) -> Smooth:
    """Fit once, with any robustness weights held fixed."""
    window = settings.window(len(y))
    noise = None
    if robustness is not None:
        noise = weights * robustness**2
        weights = weights * robustness
    exact = _is_exact(sites, window, settings.surface)
    if exact:
        surface = Surface(window, Sources.exact(sites, y, weights, noise))
        value, variance, leverage, is_reduced, *_ = local_fits(sites.points, surface.sources, window)
        reduced = int(sites.counts[is_reduced].sum())
    else:
        surface = approximate(sites, y, weights, noise, window)
        value, variance, leverage = surface.at(sites.points)
        reduced = round(len(y) * local_fits(sites.sample(32), surface.sources, window).reduced.mean())
    fitted = value[sites.of_row]
    totals = sites.sums(weights)
    edf = float(totals @ leverage)
    delta = float(len(y) - 2 * edf + totals @ variance)  # n − 2 tr L + tr LLᵀ
    squares = float(weights @ (y - fitted) ** 2)
    return Smooth(surface, exact, fitted, y, edf, delta, squares, reduced)


def _is_exact(sites: Sites, window: Window, surface: str) -> bool:
    """Decide whether to fit at every site: "auto" does if few enough pairs of sites are within reach."""
    if surface != "auto":
        return surface == "direct"
    size, dimension = sites.points.shape
    share_reached = min(1, (2 * KERNELS[window.kernel].reach) ** dimension * window.rank / len(sites.of_row))
    return share_reached * size**2 <= _EXACT_SITES**2


def _with_unweighted_delta(fit: Smooth, sites: Sites, weights: Array) -> Smooth:
    """Sum the squares of L itself, as R does. Beyond exact sizes, the weighted sum differs too little to matter."""
    sources = replace(fit.surface.sources, noise=sites.sums(weights**2)[None])
    squares = sites.counts @ local_fits(sites.points, sources, fit.surface.window).variance
    return replace(fit, delta=float(len(weights) - 2 * fit.edf + squares))


def interval_df(sites: Sites, weights: Array, fit: Smooth) -> float:
    """Return the degrees of freedom of the scale: δ₁² / δ₂, where δₖ = tr ((I - L)(I - L)ᵀ)ᵏ.

    δ₂ takes cubic time. With many rows it is so near δ₁ that no t quantile can tell.
    """
    rows, window = len(weights), fit.surface.window
    if rows > _EXACT_DF_ROWS or not fit.exact:
        return fit.delta
    x = sites.points[sites.of_row]
    fits = local_fits(x, Sources.exact(sites, fit.fitted, weights), window)

    def block(first: int) -> Array:
        part = operator_rows(x, weights, window, fits, slice(first, first + _DF_BLOCK))
        return part - np.eye(len(part), rows, first)

    delta2 = 0.0
    for first in range(0, rows, _DF_BLOCK):
        part = block(first)
        delta2 += np.square(part @ part.T).sum()
        delta2 += 2 * sum(np.square(part @ block(other).T).sum() for other in range(0, first, _DF_BLOCK))
    return float(fit.delta**2 / delta2)


def least_rank(dimension: int, degree: int) -> int:
    """Return the fewest neighbours that determine the polynomial: the farthest has no weight."""
    return len(exponents(dimension, degree)) + 1
