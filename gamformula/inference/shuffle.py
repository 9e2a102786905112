"""Random choices that depend on a seed and on what the rows hold, but not on their order."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError
from gamformula.families import Response
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import split_rows

_STEPS = 2**30 - 1  # values are rounded to this share of their range, above the noise of a learned transform


def generators(seed: int, count: int) -> list[np.random.Generator]:
    """Return independent streams of random numbers for the user's seed."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise FormulaError(f"seed must be a whole number of zero or more, not {seed!r}")
    return np.random.default_rng(seed).spawn(count)


class Shuffle:
    """Gives each row a uniform number, and picks rows at random. Identical rows are interchangeable."""

    def __init__(self, rows: Rows, response: Response, seed: int) -> None:
        self._noise, self._choice = generators(seed, 2)
        self._order = np.argsort(_fingerprints(rows, response))

    def uniforms(self) -> Array:
        """Return a number between 0 and 1 for each row."""
        values = np.empty(len(self._order))
        for run in split_rows(len(values)):
            values[self._order[run]] = self._noise.random(run.stop - run.start)
        return values

    def pick(self, most: int) -> Array:
        """Return the positions of at most so many rows, in a random order."""
        count = len(self._order)
        return self._order[self._choice.choice(count, min(most, count), replace=False)]


def _fingerprints(rows: Rows, response: Response) -> Array:
    """Hash each row. One sort of these is far cheaper than sorting by every column."""
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for column in _columns(rows, response):
        finite = np.isfinite(column)  # a censored row may have an infinite bound
        low = column.min(where=finite, initial=np.inf)
        high = column.max(where=finite, initial=-np.inf)
        for run in split_rows(len(rows)) if high > low else ():
            shares = np.nan_to_num((column[run] - low) / (high - low), nan=2, posinf=3, neginf=4)
            hashes[run] = pd.util.hash_array(hashes[run] + np.round(shares * _STEPS).astype(np.uint64))
    return hashes


def _columns(rows: Rows, response: Response) -> Iterator[Array]:
    variables = [c.codes if isinstance(c, Factor) else c.values for c in rows.variables.values()]
    for values in (response.y, response.weights, response.extra, rows.offset, *variables):
        if values is not None:
            yield from np.asarray(values, dtype=float).reshape(len(rows), -1).T
