"""Random choices that depend on a seed and on what the rows hold, but not on their order."""

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError
from gamformula.families import Response
from gamformula.formula.rows import Rows
from gamformula.formula.values import Factor
from gamformula.linalg import Array
from gamformula.parallel import LIGHT_ROWS, split_rows, untracked_map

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
    columns = _columns(rows, response)
    ranges = list(untracked_map(_finite_range, columns))
    hashes = np.zeros(len(rows), dtype=np.uint64)

    def fill(run: slice) -> None:
        for column, (low, high) in zip(columns, ranges, strict=True):
            if high > low:
                hashes[run] = pd.util.hash_array(hashes[run] + _steps(column[run], low, high))

    list(untracked_map(fill, split_rows(len(rows), LIGHT_ROWS)))
    return hashes


def _columns(rows: Rows, response: Response) -> list[Array]:
    variables = [c.codes if isinstance(c, Factor) else c.values for c in rows.variables.values()]
    arrays = (response.y, response.weights, response.extra, rows.offset, *variables)
    return [column for values in arrays if values is not None for column in values.reshape(len(rows), -1).T]


def _finite_range(column: Array) -> tuple[float, float]:
    is_finite = np.isfinite(column)  # a censored row may have an infinite bound
    finite = column if is_finite.all() else column[is_finite]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)


def _steps(values: Array, low: float, high: float) -> Array:
    """Return each value's place in a range, as a whole number."""
    shares = (np.asarray(values, dtype=float) - low) / (high - low)
    if not np.isfinite(shares).all():
        shares = np.nan_to_num(shares, nan=2, posinf=3, neginf=4)
    return np.rint(shares * _STEPS).astype(np.int64).view(np.uint64)
