"""A fit to some of the rows, as the start of the fit to them all."""

import math
from typing import NamedTuple

from gamformula.linalg import Array

_MARGIN = 0.25  # a pilot is not trusted beyond the range of its own predictions by this share of that range
# A pilot takes one row in 16 at most. One Newton step from a fit to m of n rows leaves a decrement in
# proportion to n / m², so a multiple of the root of n is enough.
PILOT_SHARE, _ROOTS = 16, 50


def usual_spacing(rows: int) -> int:
    """Return how many rows there are for each that a pilot takes, unless the model has many coefficients."""
    return max(PILOT_SHARE, math.isqrt(rows) // _ROOTS)


class Pilot(NamedTuple):
    """A fit to some of the rows.

    Attributes
    ----------
    columns : ndarray
        Its coefficients, in the shards' columns.
    lowest, highest : ndarray
        The range of each linear predictor over its own rows.
    mean_deviance : float
    """

    columns: Array
    lowest: Array
    highest: Array
    mean_deviance: float

    def vouches_for(self, eta: Array) -> Array:
        """Mark the rows whose linear predictors are like those that it saw. Others may be wild."""
        margin = _MARGIN * (self.highest - self.lowest)
        within = (self.lowest - margin <= eta) & (eta <= self.highest + margin)
        return within.all(axis=1)
