"""The range of a smooth's covariates in each level of its `by` factor, whose curves share no data."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from gamformula.data.base import Chunk, Data, Extremes, Keys, Question
from gamformula.design.by import By
from gamformula.design.curve import Curve
from gamformula.formula.rows import Rows, points
from gamformula.formula.values import Factor
from gamformula.linalg import Array

_WELL_OUTSIDE = 0.2  # as a share of the range of all the levels, since a small level misses much by chance


def level_ranges(data: Data, keys: Keys, by: str) -> Array:
    """Return the smallest and largest values, shape (2, covariates, levels)."""
    found = data.sum(level_range_question(keys, by))
    return np.array([found.lows, found.highs])


def level_range_question(keys: Keys, by: str) -> Question[Extremes]:
    """Return what `level_ranges` asks of the rows."""
    return Question(("level ranges", keys, by), partial(_chunk_ranges, keys, by))


def _chunk_ranges(keys: Keys, by: str, chunk: Chunk) -> Extremes:
    factor = chunk.rows.variables[by]
    assert isinstance(factor, Factor)
    x = points(chunk.rows, keys)
    codes = np.repeat(factor.codes, len(x) // len(factor.codes))  # a matrix has several points in a row
    lows = np.full((len(keys), len(factor.levels)), np.inf)
    highs = -lows
    for low, high, values in zip(lows, highs, x.T, strict=True):
        np.minimum.at(low, codes, values)
        np.maximum.at(high, codes, values)
    return Extremes(lows, highs)


def outside_level_notes(
    curve: Curve, by: By, labels: Sequence[str], ranges: Array, rows: Rows, wanted: Collection[str]
) -> list[str]:
    """Warn of rows that lie well outside the training range of their own level, as `level_ranges` gave it."""
    copies, in_use = by.placed(rows, [label in wanted for label in labels])
    levels = rows.codes(by.key)
    notes = []
    for at in np.flatnonzero(curve.extrapolates).tolist():
        key = curve.keys[at]
        margin = _WELL_OUTSIDE * np.ptp(curve.ranges[:, at])
        values = rows.numbers(key).reshape(len(rows), -1)
        lows, highs = ranges[:, at, levels, None]
        outside = in_use[:, None] & ((values < lows - margin) | (values > highs + margin))
        if outside.any():
            row, column = np.argwhere(outside)[0]
            notes.append(
                f"{key.partition(':')[2]} has values such as {values[row, column]:.10g}, well outside its "
                f"training range in {labels[copies[row]]}, which is {lows[row, 0]:.10g} to "
                f"{highs[row, 0]:.10g}. That level's smooth is extrapolated there."
            )
    return notes
