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


class Smoother:
    """The linear map from responses at the knots to the spline.

    Attributes
    ----------
    leverage, slack : ndarray
        The diagonal of the smoother matrix, and one minus it. Each is accurate even when tiny.
    """

    def __init__(self, gaps: Array, weights: Array, lam: float) -> None:
        self.gaps, self.precision = gaps, weights / min(max(lam, LEAST_LAM), MOST_LAM)
        self.left, self.right = messages.arriving_jets(gaps, self.precision)
        self._stiffness = self.left[1] + self.right[1]
        others, own = messages.determinant(self.left, self.right), self.precision * self._stiffness
        self._total = others + own
        self.leverage, self.slack = own / self._total, others / self._total

    def apply(self, y: Array) -> "Smoothed":
        """Smooth one response per knot."""
        left = messages.arriving_pulls(self.left, self.gaps, self.precision, y)
        right = messages.arriving_pulls(self.right[:, ::-1], self.gaps[::-1], self.precision[::-1], y[::-1])
        value_pull, slope_pull = left[0] + right[0, ::-1], left[1] - right[1, ::-1]
        coupling = (self.right[2] - self.left[2]) / 2
        residuals = y * self.slack - (self._stiffness * value_pull - coupling * slope_pull) / self._total
        values = y - residuals
        slopes = (slope_pull - coupling * values) / self._stiffness
        return Smoothed(residuals, slopes, self.left[1] * slopes - self.left[2] / 2 * values - left[1])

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
        return ((left[3] + right[3]) / 2 if derivative else left[1] + right[1]) / messages.determinant(*sides)


@dataclass(frozen=True)
class Smoothed:
    """The residuals at the knots, and the spline's first two derivatives there."""

    residuals: Array
    slopes: Array
    curvatures: Array


@dataclass(frozen=True)
class Spline:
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
        t, gap = (nearest - self.knots[at]) / width, width / self.span
        # Derivatives come from their own values at the knots: differencing would magnify rounding error.
        curvature = (1 - t) * self.curvatures[at] + t * self.curvatures[at + 1]
        slope = self.slopes[at] + t * gap * (self.curvatures[at] + curvature) / 2
        if derivative:
            return (slope if derivative == 1 else curvature) / self.span**derivative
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
            Smoother(gaps, self.weights, one).process_variance(after, behind, ahead, derivative)
            for one in (lam, 0.0)
        )
        return np.maximum(whole - left_over, 0) / (lam * self.span ** (2 * derivative))
