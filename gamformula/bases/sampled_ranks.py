"""Find values that lie evenly in rank among very many distinct ones, from a sample of them and counts of rows.

The sample alone tells the ranks to about a part in a thousand. The counts make that a few parts in 100,000 if values
do not recur.
"""

import numpy as np
import scipy

from gamformula.linalg import Array

_NEIGHBOURHOOD = 129  # intervals, over which values are taken to recur alike
_CROWDED = 5  # times the expected rows; by chance, one run of eight sampled values in 10⁹ spans so many
_LARGEST_GAP = 2  # in Kolmogorov's statistic, which exceeds it once in 1,500 samples


def evened(counts: Array, share: float, ranks: Array, rows: Array) -> Array:
    """Move some ranks in a sorted sample of values, until equally many of all the values lie between them.

    Parameters
    ----------
    counts : ndarray
        The number of rows that have each sampled value.
    share : float
        The chance that a value was sampled. The least and the greatest are there in any case.
    ranks : ndarray
        They include the first and the last.
    rows : ndarray
        The number of rows with any value after each of those, up to the next.
    """
    return _moved(ranks, _distinct_between(counts, share, ranks, rows))


def _distinct_between(counts: Array, share: float, ranks: Array, rows: Array) -> Array:
    """Estimate the number of distinct values after each of some ranks in a sample, up to the next.

    Let the s sampled values of such an interval have cᵢ rows each, and all of its values have R `rows`. Then

        distinct ≈ s / share + b·(R − Σcᵢ / share),

    which is the regression estimator of survey sampling. Its variance is least at b = Σcᵢ / Σcᵢ², for which the
    sums run over a neighbourhood. If no value recurs, it is just R.
    """
    counts = counts[1:].astype(float)
    sampled, sampled_rows = np.diff(ranks), np.add.reduceat(counts, ranks[:-1])
    # A value that many rows have, such as a zero or a cap, tells nothing about the others.
    usual = scipy.ndimage.median_filter(sampled_rows / sampled, _NEIGHBOURHOOD)
    is_ordinary = np.maximum(rows * share, sampled_rows) <= _CROWDED * usual * sampled

    def nearby(values: Array) -> Array:
        return scipy.ndimage.convolve1d(values * is_ordinary, np.ones(_NEIGHBOURHOOD))

    squares = np.add.reduceat(counts**2, ranks[:-1])
    slope = is_ordinary * nearby(sampled_rows) / np.maximum(nearby(squares), 1)
    return sampled / share + slope * (rows - sampled_rows / share)


def _moved(ranks: Array, distinct: Array) -> Array:
    """Move some ranks in a sample until equally many values lie between them, given how many now do."""
    below = np.maximum.accumulate(np.append(0, np.cumsum(distinct)))
    below *= ranks[-1] / below[-1]
    if np.abs(below - ranks).max() > _LARGEST_GAP * np.sqrt(ranks[-1]):  # the sample belies the estimate
        return ranks
    places = np.arange(len(ranks))
    moved = np.interp(np.linspace(0, ranks[-1], len(ranks)), below, ranks).round().astype(int)
    moved[[0, -1]] = ranks[[0, -1]]
    skipped = np.maximum.accumulate(moved - places)  # no rank is taken twice
    return np.minimum(skipped, ranks[-1] - places[-1]) + places
