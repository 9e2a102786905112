"""The data pooled at its knots, and the cross-validation scores of a λ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gamformula.linalg import Array
from gamformula.models.smoothing_spline.numerics.smoother import Smoother, unit_gaps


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
    scatter : float
        The weighted sum of squares about those means, which no curve can explain.
    rows : int
    """

    knots: Array
    weights: Array
    means: Array
    scatter: float
    rows: int

    @classmethod
    def of(cls, x: Array, y: Array, weights: Array) -> tuple[Self, Array]:
        """Pool rows. Also return each row's knot."""
        knots, knot_of = np.unique(x, return_inverse=True)
        totals = np.bincount(knot_of, weights)
        means = np.bincount(knot_of, weights / totals[knot_of] * y)
        return cls(knots, totals, means, float(weights @ (y - means[knot_of]) ** 2), len(x)), knot_of

    @cached_property
    def gaps(self) -> Array:
        return unit_gaps(self.knots)

    @property
    def bulk(self) -> float:
        """The share of the range that the middle half of the knots covers."""
        quarter = len(self.knots) // 4
        return float((self.knots[-1 - quarter] - self.knots[quarter]) / np.ptp(self.knots))

    @cached_property
    def freedom(self) -> Array:
        """Each gap's share of the degrees of freedom is about this over (64 λ)^¼, while that is small."""
        return self.gaps**0.75 * np.maximum(self.weights[1:], self.weights[:-1]) ** 0.25

    def smoother(self, lam: float) -> Smoother:
        return Smoother(self.gaps, self.weights, lam)

    def trial(self, lam: float, method: str) -> Trial:
        smoother = self.smoother(lam)
        squares = self.weights * smoother.apply(self.means).residuals ** 2
        return Trial(self.score(squares, smoother.slack, 1, method), float(smoother.leverage.sum()))

    def residual_df(self, slack: Array) -> float:
        """Return n − edf, from one minus each leverage."""
        return self.rows - len(slack) + float(slack.sum())

    def score(self, squares: Array, slack: Array, sizes: Array | int, method: str) -> float:
        """Score the squared residuals of groups of `sizes` knots, whose leverages sum to ``1 - slack``."""
        if method == "GCV":
            return float(self.rows * (self.scatter + squares.sum()) / np.square(self.residual_df(slack)))
        return float((self.scatter + np.sum(squares * (sizes / (sizes - 1 + slack)) ** 2)) / self.rows)


class Binned:
    """Neighbouring knots merged into bins, to score smooth fits cheaply and almost exactly.

    The bins carry equal shares of the degrees of freedom, so sparse regions keep their single knots.
    """

    def __init__(self, data: Pooled, count: int) -> None:
        shares = data.freedom
        for _ in range(4):  # a wide gap needs to end a bin, but must not use up the others
            shares = np.minimum(shares, 2 * shares.sum() / count)
        reach = np.append(0, np.cumsum(shares))
        starts = np.flatnonzero(np.diff(np.floor(reach * (count / reach[-1])), prepend=-1))
        self.data, self.sizes = data, np.diff(starts, append=len(reach))
        self.weights = np.add.reduceat(data.weights, starts)

        def total(values: Array) -> Array:
            return np.add.reduceat(data.weights * values, starts)

        span, firsts = data.knots[-1] - data.knots[0], data.knots[starts]
        x = (data.knots - np.repeat(firsts, self.sizes)) / span
        offsets, self.means = total(x) / self.weights, total(data.means) / self.weights
        self.gaps = np.diff(firsts) / span + np.diff(offsets)
        x, y = x - np.repeat(offsets, self.sizes), data.means - np.repeat(self.means, self.sizes)
        self.xx, self.xy, self.yy = total(x * x), total(x * y), total(y * y)

    def trial(self, lam: float, method: str) -> Trial:
        """Score the fit to the bins' means on all the knots, taking it as straight within a bin."""
        smoother = Smoother(self.gaps, self.weights, lam)
        fit = smoother.apply(self.means)
        within = np.maximum(self.yy + fit.slopes * (fit.slopes * self.xx - 2 * self.xy), 0)
        score = self.data.score(self.weights * fit.residuals**2 + within, smoother.slack, self.sizes, method)
        return Trial(score, float(smoother.leverage.sum()))
