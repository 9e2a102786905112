"""Smoothness that the user holds, as in Hastie's gam package, and the smoothing spline with given df.

What "4 degrees of freedom" asks of a penalty depends on the rows' weights W. So the penalty is found from
G = BᵀWB, the information of the term's own columns B, with no regard to the model's other terms.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from gamformula.bases.base import Basis, Covariates
from gamformula.errors import UnsuitableData
from gamformula.linalg import Array, orthogonal_complement

_LEAST_KNOTS, _KNOTS_PER_DF = 10, 4
_CLOSEST_KNOTS = 1e-5  # as a share of the range
_NO_INFORMATION = 1e-13  # relative to the most that any function has
_SLACK = 1e-9  # the df by which a penalty may miss a straight line, or no penalty at all


class Sites(NamedTuple):
    """The distinct points at which a term has rows, with the rows' count and total prior weight at each."""

    points: Array
    counts: Array
    weights: Array


class Asymmetry(NamedTuple):
    """A smoother that is no penalised regression, on the coefficients b = Dβ of a term's nonlinear part.

    Attributes
    ----------
    nonlinear : ndarray
        D.
    smoother : ndarray
        K, which gives b = K·BᵀWr for partial residuals r.
    hessian : ndarray
        G + S, whose inverse stands in for K in the penalised fit.
    """

    nonlinear: Array
    smoother: Array
    hessian: Array


class HeldPenalty(NamedTuple):
    """The penalty sp·|root β|² on the coefficients of a term's columns, and what it leaves out."""

    root: Array
    sp: float
    asymmetry: Asymmetry | None = None


class Smoothness(ABC):
    """How smooth a term is to be."""

    local: ClassVar[bool] = False  # it depends on where the rows lie, and not only on G

    @abstractmethod
    def knots(self, covariates: Covariates, dimension: int) -> Array:
        """Place enough knots along one of so many covariates for the basis to be no restriction."""

    @abstractmethod
    def penalty(self, basis: Basis, information: Array, sites: Sites | None) -> HeldPenalty:
        """Find the penalty, given G and, if the smoothness is `local`, the term's sites."""

    @abstractmethod
    def check(self, basis: Basis, information: Array, sites: Sites | None) -> None:
        """Refuse rows that cannot support the smoothness."""


@dataclass(frozen=True)
class DegreesOfFreedom(Smoothness):
    """A cubic smoothing spline whose smoother matrix has the trace `df` + 1."""

    df: float

    def knots(self, covariates: Covariates, dimension: int) -> Array:
        knots = spread_knots(covariates, _LEAST_KNOTS + math.ceil(_KNOTS_PER_DF * self.df), _CLOSEST_KNOTS)
        if len(knots) < 3:
            raise too_few_values(3, len(knots))
        return knots

    def penalty(self, basis: Basis, information: Array, sites: Sites | None) -> HeldPenalty:
        return HeldPenalty(basis.roots[0], sp_for_trace(_curve_information(basis, information), self.df - 1))

    def check(self, basis: Basis, information: Array, sites: Sites | None) -> None:
        most = 1 + len(_curve_information(basis, information))
        if self.df > most:
            raise UnsuitableData(
                f"df={self.df:g} is more than the {most} that its distinct values allow. Lower df."
            )


def too_few_values(least: int, distinct: int) -> UnsuitableData:
    """Return the error for a covariate that cannot carry a curve."""
    return UnsuitableData(
        f"this smooth needs at least {least} distinct values, and the data has {distinct}. "
        "Use a linear term or a factor instead."
    )


def spread_knots(covariates: Covariates, count: int, closest: float) -> Array:
    """Choose at most `count` of a covariate's values, with both ends and no gap below a share of the range.

    They are halfway between quantiles and even steps, since a smoother bends in sparse tails too.
    """
    knots = values = covariates.line()
    extent = values[-1] - values[0]
    if len(values) > count:
        ranks = np.cumsum(covariates.counts) - covariates.counts / 2
        places = (values - values[0]) / extent + (ranks - ranks[0]) / (ranks[-1] - ranks[0])
        nearest = np.interp(np.linspace(0, 2, count), places, np.arange(len(values))).round()
        knots = values[np.unique(nearest).astype(int)]
    apart = np.append(True, np.diff(knots) > closest * extent)
    return np.append(knots[apart][:-1], values[-1])


def beyond(information: Array, polynomials: Array, others: Array) -> Array:
    """Return what some functions have of the `information`, once the polynomials are fitted beside them."""
    crossed = polynomials.T @ information @ others
    explained = np.linalg.lstsq(polynomials.T @ information @ polynomials, crossed, rcond=1e-12)[0]
    left = others.T @ information @ others - crossed.T @ explained
    return (left + left.T) / 2


def informative(left: Array, whole: Array) -> Array:
    """Return the eigenvalues of what is `left` of some information that are more than its rounding error."""
    values = np.linalg.eigvalsh(left)
    return values[values > _NO_INFORMATION * np.abs(whole.diagonal()).max()]


def sp_for_trace(values: Array, trace: float) -> float:
    """Solve Σ dᵢ / (dᵢ + λ) = `trace` for λ, or come as near as can be. The dᵢ are the positive `values`."""
    if not len(values):
        return 1.0
    trace = min(max(trace, _SLACK), len(values) - _SLACK)
    logs = np.log(values)

    def excess(log_sp: float) -> float:
        return float(scipy.special.expit(logs - log_sp).sum() - trace)

    reach = math.log(2 * len(values) / _SLACK)
    return math.exp(scipy.optimize.brentq(excess, logs.min() - reach, logs.max() + reach))


def _curve_information(basis: Basis, information: Array) -> Array:
    """Return the information beyond the straight lines, in directions that each have unit penalty."""
    root = basis.roots[0]
    curves = np.linalg.pinv(root, rcond=0)
    left = beyond(information, orthogonal_complement(root.T), curves)
    return informative(left, curves.T @ information @ curves)
