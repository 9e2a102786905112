"""Rows in this process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from gamformula.bases import Covariates
from gamformula.data.base import Chunk, Keys, Result, thinning
from gamformula.fit.shards import combine
from gamformula.formula.rows import points
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import SHARD_ROWS, threaded_map

_ROWS_PER_LEVEL = 100


@dataclass(frozen=True)
class LocalData:
    """Rows in this process, worked on by a thread per core."""

    whole: Chunk
    local = True

    def sum(self, function: Callable[[Chunk], Result], most: int = SHARD_ROWS) -> Result:
        chunks = self.whole.split(most)
        return reduce(combine, threaded_map(function, chunks))

    def summarise(self, wanted: Sequence[Keys]) -> Mapping[Keys, Covariates]:
        def one(keys: Keys) -> Covariates:
            return Covariates.of(points(self.whole.rows, keys)).thinned()

        many = SHARD_ROWS < len(self.whole.rows) < 200 * SHARD_ROWS  # beyond that, memory matters more
        return dict(zip(wanted, threaded_map(one, wanted) if many else map(one, wanted), strict=True))

    def thinned(self, every: int) -> "LocalData":
        chosen = thinning(len(self.whole.rows), every)
        factors = (column for column in self.whole.rows.variables.values() if isinstance(column, Factor))
        extras = (rows for factor in factors if len(rows := _of_rare_levels(factor, every)) < len(chosen) / 2)
        return LocalData(self.whole.take(reduce(np.union1d, filter(len, extras), chosen)))


def _of_rare_levels(factor: Factor, every: int) -> Array:
    """Choose enough rows to estimate each level that thinning would all but lose."""
    counts = np.bincount(factor.codes)
    rows = np.flatnonzero((counts < _ROWS_PER_LEVEL * every)[factor.codes])
    return rows[np.random.default_rng(0).random(len(rows)) * counts[factor.codes[rows]] < _ROWS_PER_LEVEL]
