"""What a robust covariance is asked to allow for."""

from dataclasses import dataclass

import numpy as np

from gamformula.formula.rows import Rows
from gamformula.linalg import Array


@dataclass(frozen=True)
class Clustering:
    """One way to split the rows into independent clusters: by the combinations of some factors' levels.

    Attributes
    ----------
    keys : tuple of str
        The factors, among the rows' variables.
    levels : tuple of int
        How many levels each has.
    codes, sizes : ndarray of int
        The clusters in order, and each one's number of rows.
    nested : frozenset of int
        The layout's sources that have no coefficient in more than one cluster. For a parametric source, that is
        said of its last factor.
    """

    keys: tuple[str, ...]
    levels: tuple[int, ...]
    codes: Array
    sizes: Array
    nested: frozenset[int]

    @property
    def name(self) -> str:
        """The factors, as they were written."""
        return ":".join(key.partition(":")[2] for key in self.keys)

    @property
    def sign(self) -> int:
        """Its sign in the sum by inclusion and exclusion."""
        return (-1) ** (len(self.keys) + 1)

    def of_rows(self, rows: Rows) -> Array:
        """Return the code of each row's cluster."""
        return np.ravel_multi_index([rows.codes(key) for key in self.keys], self.levels)


@dataclass(frozen=True)
class Estimator:
    """A robust covariance.

    Attributes
    ----------
    name : str
        "HC0" to "HC3", "HAC", or the clusters as "~firm + year".
    clusterings : tuple of Clustering
        One for each factor of the clusters, and for each intersection of those.
    sampling_weights : bool
    sampling_column : str
        The column that held the sampling weights, if one did.
    """

    name: str
    clusterings: tuple[Clustering, ...] = ()
    sampling_weights: bool = False
    sampling_column: str = ""

    @property
    def margins(self) -> list[Clustering]:
        """The clusterings by one factor each."""
        return [clustering for clustering in self.clusterings if len(clustering.keys) == 1]

    @property
    def nested(self) -> frozenset[int]:
        """The sources that are nested in any of the clusterings."""
        return frozenset().union(*(clustering.nested for clustering in self.clusterings))


def has_design_effect(name: str, sampling_weights: bool) -> bool:
    """Tell whether smoothness and AIC must allow for rows that hold less information than the likelihood says."""
    return sampling_weights or name == "HAC" or name.startswith("~")
