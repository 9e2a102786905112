"""A sample of distinct points that does not depend on how the rows are ordered or split.

Each point has a hash, which is as good as uniform between 0 and 1. The sample is the points whose hashes are
below some share, so that the samples of two sets of rows merge into the sample of both. The share comes from
the smallest few hashes, which merge likewise: if the m-th smallest is h, there are about m / h distinct points.
"""

import numpy as np

from gamformula.linalg import Array

_SMALLEST = 1024  # hashes, which tell the number of distinct points to within about 3%
_RUN = 2**13  # points hashed at a time, to stay in cache


def hashes(points: Array) -> Array:
    """Return a number from 0 up to 1 for each row of `points`."""
    runs = (points[at : at + _RUN] for at in range(0, len(points), _RUN))
    return np.concatenate([_hashed(run) for run in runs])


def _hashed(points: Array) -> Array:
    """Mix in each coordinate's bits, by the finaliser of SplitMix64."""
    state = np.full(len(points), 0x9E3779B97F4A7C15, dtype=np.uint64)
    for column in points.T:
        state += (column + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)).view(np.int64) * 2.0**-53


def smallest(values: Array) -> Array:
    """Return the smallest few distinct hashes, in order."""
    likely = np.unique(values[values < 4 * _SMALLEST / len(values)])
    return (likely if len(likely) >= _SMALLEST else np.unique(values))[:_SMALLEST]


def estimated_count(least: Array) -> float:
    """Return about how many distinct points there are, given the `smallest` of their hashes."""
    return len(least) if len(least) < _SMALLEST else float(_SMALLEST / least[-1])
