"""P-values and interval widths for a family of t statistics."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from gamformula.linalg import Array
from gamformula.parallel import split_rows

_DIRECTIONS, _BINS = 2**16, 400
_RUN_NUMBERS = 2**21
_DEPENDENT = 1e-5  # what earlier statistics leave of a unit variance
_SMALLEST_SIMULATED = 1e-4
MOST_CORRELATED = 1300  # statistics; beyond that, Šidák's bound stands in


class Adjusted(NamedTuple):
    """Each statistic's p-value, and the half-width of its interval in standard errors."""

    p_values: Array
    multiples: Array


def unadjusted(statistics: Array, df: Array, level: float) -> Adjusted:
    """Treat each statistic on its own."""
    return Adjusted(2 * special.stdtr(df, -np.abs(statistics)), -special.stdtrit(df, (1 - level) / 2))


def holm(statistics: Array, df: Array, level: float) -> Adjusted:
    """Apply Holm's (1979) step-down rule. It has no intervals of its own, so they are Bonferroni's."""
    raw, multiples = unadjusted(statistics, df, 1 - (1 - level) / len(statistics))
    return Adjusted(holm_p_values(raw), multiples)


def holm_p_values(raw: Array) -> Array:
    """Adjust p-values by that rule, which holds whatever their dependence. Any that is NaN is not counted."""
    count = np.count_nonzero(~np.isnan(raw))
    order = np.argsort(raw)[:count]
    p_values = np.full(len(raw), np.nan)
    p_values[order] = np.maximum.accumulate(raw[order] * np.arange(count, 0, -1))
    return np.minimum(p_values, 1)


def sidak(statistics: Array, df: Array, level: float) -> Adjusted:
    """Treat the statistics as independent, which is conservative whatever their correlation (Šidák 1967)."""
    count = len(statistics)
    raw, multiples = unadjusted(statistics, df, level ** (1 / count))
    return Adjusted(-np.expm1(count * np.log1p(-raw)), multiples)


def simultaneous(statistics: Array, df: Array, level: float, correlation: Array) -> Adjusted:
    """Refer each statistic to the largest of them all (Hothorn, Bretz and Westfall 2008). Tukey's test is a case.

    With correlation AAᵀ of rank r, the statistics are R·Au, for a uniform direction u and an independent
    radius with R²/r ~ F(r, df). So, with m(u) = max |Au|,

        P(max |T| > t) = E P(F > t² / (r·m(u)²)),

    and only the directions are simulated. Far in the tail too few of them count, and Šidák's bound takes over.
    """
    least, most = unadjusted(statistics, df, level), sidak(statistics, df, level)
    root = _root(correlation)
    rank = root.shape[1]
    if rank == 1:
        return least
    reaches, shares = _reaches(root)

    def tail(t: float, df: float) -> float:
        squares = (t / reaches) ** 2
        chances = special.chdtrc(rank, squares) if np.isinf(df) else special.fdtrc(rank, df, squares / rank)
        return float(shares @ chances)

    def multiple(df: float, highest: float) -> float:
        return scipy.optimize.brentq(lambda t: tail(t, df) - (1 - level), 0, 10 * highest)

    p_values = np.maximum([tail(*pair) for pair in zip(statistics, df, strict=True)], _SMALLEST_SIMULATED)
    by_df = {
        own: multiple(own, highest) for own, highest in dict(zip(df, most.multiples, strict=True)).items()
    }
    multiples = np.array([by_df[own] for own in df])
    return Adjusted(
        np.clip(p_values, least.p_values, most.p_values), np.clip(multiples, least.multiples, most.multiples)
    )


def _root(correlation: Array) -> Array:
    """Return Cholesky's factor without its zero columns. Unlike eigenvectors, it does not jump with rounding."""
    root, rank = np.zeros(correlation.shape), 0
    for at, column in enumerate(correlation):
        rest = column - root[:, :rank] @ root[at, :rank]
        if rest[at] > _DEPENDENT:
            root[:, rank] = rest / np.sqrt(rest[at])
            rank += 1
    return root[:, :rank]


def _reaches(root: Array) -> tuple[Array, Array]:
    """Return the distribution of m(u): the mean of each bin of a fine histogram, and its share."""
    random, found = np.random.default_rng(0), []
    for run in split_rows(_DIRECTIONS, _RUN_NUMBERS // len(root)):
        normals = random.standard_normal((root.shape[1], run.stop - run.start))
        found.append(np.abs(root @ normals).max(axis=0) / np.linalg.norm(normals, axis=0))
    reaches = np.concatenate(found)
    bins = (reaches * _BINS).astype(np.intp)
    counts, totals = np.bincount(bins), np.bincount(bins, reaches)
    return totals[counts > 0] / counts[counts > 0], counts[counts > 0] / _DIRECTIONS
