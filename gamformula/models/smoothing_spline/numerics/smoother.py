"""The cubic smoothing spline for a given λ, with its leverages and variances.

It minimises ``Σ w (y − f(x))² + λ ∫ f″²``, with x mapped to [0, 1].
"""

from dataclasses import dataclass

import numpy as np

from gamformula.linalg import Array
from gamformula.models.smoothing_spline.numerics import messages

# Beyond these the spline is an interpolant or a straight line to rounding error.
LEAST_LAM, MOST_LAM = 1e-60, 1e60
# A variance between knots is a difference of terms of order w gap³ / λ. Once that is this large the
# variance has stopped changing with λ, and a smaller λ would only cost digits.
_MOST_CANCELLATION = 1e9


def unit_gaps(knots: Array) -> Array:
    """Return the gaps between sorted knots as shares of their range."""
    return np.diff(knots) / (knots[-1] - knots[0])


class SplineSmoother:
    """The linear map from responses at the knots to the spline.

    Attributes
    ----------
    leverage, one_minus_leverage : ndarray
        The diagonal of the smoother matrix, and one minus it. Each is accurate even when tiny.
    """

    def __init__(self, gaps: Array, weights: Array, lam: float) -> None:
        self.gaps = gaps
        self.precision = weights / min(max(lam, LEAST_LAM), MOST_LAM)
        self.left, self.right = messages.arriving_jets(gaps, self.precision)
        # With J the other knots' information at a knot, its own data adds p J₂₂ to det J.
        self._slope_precision = self.left[1] + self.right[1]
        others = messages.determinant(self.left, self.right)
        own = self.precision * self._slope_precision
        self._determinant = others + own
        self.leverage = own / self._determinant
        self.one_minus_leverage = others / self._determinant

    def apply(self, y: Array) -> "Smoothed":
        """Smooth one response per knot, by solving (J + diag(p, 0)) s = η + (p y, 0) at each."""
        left = messages.arriving_information(self.left, self.gaps, self.precision, y)
        right = messages.arriving_information(
            self.right[:, ::-1], self.gaps[::-1], self.precision[::-1], y[::-1]
        )
        # Seen from the right, slopes change sign.
        on_value = left[0] + right[0, ::-1]
        on_slope = left[1] - right[1, ::-1]
        cross_precision = (self.right[2] - self.left[2]) / 2
        from_others = (self._slope_precision * on_value - cross_precision * on_slope) / self._determinant
        residuals = y * self.one_minus_leverage - from_others
        values = y - residuals
        slopes = (on_slope - cross_precision * values) / self._slope_precision
        curvatures = self.left[1] * slopes - self.left[2] / 2 * values - left[1]
        return Smoothed(residuals, slopes, curvatures)

    def process_variance(self, after: Array, behind: Array, ahead: Array, derivative: int) -> Array:
        """Return λ times the posterior variance of the Wiener process, or of its slope, at new points.

        Each point has `after` knots to its left. The nearest knots are `behind` and `ahead` of it.
        """
        sides = []
        for jets, knot, distance in ((self.left, after - 1, behind), (self.right, after, ahead)):
            present = (knot >= 0) & (knot < len(self.precision))
            jet = jets.take(knot, axis=1, mode="clip")
            messages.observe(jet, self.precision.take(knot, mode="clip"))
            jet[1:] *= present
            sides.append(messages.advance(jet, distance * present))
        left, right = sides
        # The diagonal of J⁻¹ is (J₂₂, J₁₁) / det J.
        cofactor = (left[3] + right[3]) / 2 if derivative else left[1] + right[1]
        return cofactor / messages.determinant(left, right)


@dataclass(frozen=True)
class Smoothed:
    """The residuals at the knots, and the spline's first two derivatives there."""

    residuals: Array
    slopes: Array
    curvatures: Array


@dataclass(frozen=True)
class FittedSpline:
    """A fitted natural cubic spline. `knots` are in the data's units; the derivatives are on [0, 1]."""

    knots: Array
    weights: Array
    lam: float
    values: Array
    slopes: Array
    curvatures: Array

    @property
    def span(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    def evaluate(self, x: Array, derivative: int = 0) -> Array:
        """Return the spline or its first or second derivative. It is straight beyond the ends."""
        nearest = np.clip(x, self.knots[0], self.knots[-1])
        at = np.minimum(np.searchsorted(self.knots, nearest, "right"), len(self.knots) - 1) - 1
        width = self.knots[at + 1] - self.knots[at]
        t = (nearest - self.knots[at]) / width
        gap = width / self.span
        # Derivatives come from their own values at the knots: differencing would magnify rounding error.
        curvature = (1 - t) * self.curvatures[at] + t * self.curvatures[at + 1]
        slope = self.slopes[at] + t * gap * (self.curvatures[at] + curvature) / 2
        if derivative:
            return (slope if derivative == 1 else curvature) / self.span**derivative
        # Hermite's cubic, on the intervals asked for. SciPy's CubicHermiteSpline would first build every
        # interval, and divide by the cube of its width, which overflows in extreme units.
        rise = self.values[at + 1] - self.values[at]
        bulge = (1 - t) * (gap * self.slopes[at] - rise) - t * (gap * self.slopes[at + 1] - rise)
        return self.values[at] + t * rise + t * (1 - t) * bulge + slope * (x - nearest) / self.span

    def variance(self, x: Array, derivative: int = 0) -> Array:
        """Return the Bayesian variance of the spline or its slope, if a unit weight has unit variance.

        The process's variance has two parts: that of the spline through its values at the knots, and
        what would be left if those were known. The second is the limit as λ vanishes, and is removed.
        """
        gaps = unit_gaps(self.knots)
        least = float(np.median(self.weights[1:] * gaps**3)) / _MOST_CANCELLATION
        lam = min(max(self.lam, least, LEAST_LAM), MOST_LAM)
        after = np.searchsorted(self.knots, x, "right")
        behind = (x - self.knots.take(after - 1, mode="clip")) / self.span
        ahead = (self.knots.take(after, mode="clip") - x) / self.span
        whole, left_over = (
            SplineSmoother(gaps, self.weights, one).process_variance(after, behind, ahead, derivative)
            for one in (lam, 0.0)
        )
        return np.maximum(whole - left_over, 0) / (lam * self.span ** (2 * derivative))
