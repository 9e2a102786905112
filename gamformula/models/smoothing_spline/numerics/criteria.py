"""The data pooled at its knots, and the cross-validation scores of a λ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gamformula.linalg import Array
from gamformula.models.smoothing_spline.numerics.smoother import SplineSmoother, unit_gaps


class Trial(NamedTuple):
    """How well one λ does."""

    score: float
    edf: float


@dataclass(frozen=True)
class Pooled:
    """Rows pooled at their distinct values.

    Attributes
    ----------
    knots, weights, means : ndarray
        The sorted values, with the total weight and the mean response of each.
    pure_error : float
        The weighted sum of squares about those means, which no curve can explain.
    rows : int
    """

    knots: Array
    weights: Array
    means: Array
    pure_error: float
    rows: int

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array) -> tuple[Self, Array]:
        """Pool rows. Also return each row's knot."""
        knots, knot_of = np.unique(x, return_inverse=True)
        totals = np.bincount(knot_of, weights)
        means = np.bincount(knot_of, weights / totals[knot_of] * y)
        pure_error = float(weights @ (y - means[knot_of]) ** 2)
        return cls(knots, totals, means, pure_error, len(x)), knot_of

    @cached_property
    def gaps(self) -> Array:
        return unit_gaps(self.knots)

    @property
    def interquartile_share(self) -> float:
        """The share of the range that the middle half of the knots covers."""
        quarter = len(self.knots) // 4
        return float((self.knots[-1 - quarter] - self.knots[quarter]) / np.ptp(self.knots))

    @cached_property
    def df_shares(self) -> Array:
        """Each gap's share of the degrees of freedom is about this over (64 λ)^¼, while that is small."""
        return self.gaps**0.75 * np.maximum(self.weights[1:], self.weights[:-1]) ** 0.25

    def smoother(self, lam: float) -> SplineSmoother:
        return SplineSmoother(self.gaps, self.weights, lam)

    def trial(self, lam: float, method: str) -> Trial:
        smoother = self.smoother(lam)
        squares = self.weights * smoother.apply(self.means).residuals ** 2
        score = self.score(squares, smoother.one_minus_leverage, 1, method)
        return Trial(score, float(smoother.leverage.sum()))

    def residual_df(self, one_minus_leverage: Array) -> float:
        """Return n − edf, from one minus each leverage."""
        return self.rows - len(one_minus_leverage) + float(one_minus_leverage.sum())

    def score(self, squares: Array, one_minus_leverage: Array, sizes: Array | int, method: str) -> float:
        """Score the weighted squared residuals r² of groups of `sizes` knots, whose leverages sum to h.

        GCV = n (pure error + Σ r²) / (n − edf)², and LOOCV = (pure error + Σ r² / (1 − h / size)²) / n.
        """
        if method == "GCV":
            residual_sum = self.pure_error + squares.sum()
            return float(self.rows * residual_sum / np.square(self.residual_df(one_minus_leverage)))
        inflation = sizes / (sizes - 1 + one_minus_leverage)
        return float((self.pure_error + np.sum(squares * inflation**2)) / self.rows)


class Binned:
    """Neighbouring knots merged into bins, to score smooth fits cheaply and almost exactly.

    The bins carry equal shares of the degrees of freedom, so sparse regions keep their single knots.
    """

    def __init__(self, data: Pooled, count: int) -> None:
        shares = data.df_shares
        for _ in range(4):  # a wide gap needs to end a bin, but must not use up the others
            shares = np.minimum(shares, 2 * shares.sum() / count)
        cumulative = np.append(0, np.cumsum(shares))
        bin_of_knot = np.floor(cumulative * (count / cumulative[-1]))
        starts = np.flatnonzero(np.diff(bin_of_knot, prepend=-1))
        self.data = data
        self.sizes = np.diff(starts, append=len(bin_of_knot))
        self.weights = np.add.reduceat(data.weights, starts)

        def total(values: Array) -> Array:
            return np.add.reduceat(data.weights * values, starts)

        span, firsts = data.knots[-1] - data.knots[0], data.knots[starts]
        x = (data.knots - np.repeat(firsts, self.sizes)) / span
        offsets = total(x) / self.weights  # of each bin's centroid from its first knot
        self.means = total(data.means) / self.weights
        self.gaps = np.diff(firsts) / span + np.diff(offsets)
        x = x - np.repeat(offsets, self.sizes)
        y = data.means - np.repeat(self.means, self.sizes)
        self.xx, self.xy, self.yy = total(x * x), total(x * y), total(y * y)

    def trial(self, lam: float, method: str) -> Trial:
        """Score the fit to the bins' means on all the knots, taking it as straight within a bin."""
        smoother = SplineSmoother(self.gaps, self.weights, lam)
        fit = smoother.apply(self.means)
        within = np.maximum(self.yy + fit.slopes * (fit.slopes * self.xx - 2 * self.xy), 0)
        squares = self.weights * fit.residuals**2 + within
        score = self.data.score(squares, smoother.one_minus_leverage, self.sizes, method)
        return Trial(score, float(smoother.leverage.sum()))
