"""A quick test for a pattern in the residuals of each smooth: whether their means differ between cells.

The covariates are cut at their quantiles, and the cells are halved again and again, so that some size suits a
pattern of any frequency. If a cell's rows have the total score S and the total weight W, then

    F = mean of S² / max(φ·W, V / 1.5)

over the cells of one size, where φ is the scale within cells. V is the cell's own estimate of the variance of S.
It keeps outliers, rare events and unequal variances from passing for a pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from gamformula.design.by import By
from gamformula.inference.misfit.sample import Residuals
from gamformula.linalg import Array

_FEWEST_HALVINGS, _MOST_HALVINGS = 2, 9
_ROWS_IN_CELL = 3
_ALLOWANCE = 1.5  # V is noisy, so it counts only where it is well above φ·W
_MOST_CELLS = 2**12  # over all the levels of one smooth


@dataclass(frozen=True, eq=False)
class Smooth:
    """A function of some covariates that the model fits. A linear term is one too, of size two.

    Attributes
    ----------
    source : int or None
        Its place among the layout's sources, unless it is parametric.
    predictor : int
    keys : tuple of str
    size : int
        The number of functions in its basis.
    by : By, optional
    """

    source: int | None
    predictor: int
    keys: tuple[str, ...]
    size: int
    by: By | None = None

    @property
    def copies(self) -> int:
        return self.by.levels - self.by.skipped if self.by and self.by.levels else 1

    def placed(self, rows: Residuals) -> tuple[Array | int, Array | float]:
        """Return which copy of the smooth each row is on, or -1 for none, and what multiplies it there."""
        if not self.by:
            return 0, 1.0
        values = rows.columns[self.by.key]
        return (values - self.by.skipped, 1.0) if self.by.levels else (0, values)


class Pattern(NamedTuple):
    """The test of one copy of a smooth, at the size of cell that gives the least p-value."""

    smooth: Smooth
    copy: int
    statistic: float
    p_value: float


def patterns(rows: Residuals, smooths: Sequence[Smooth], level: float) -> list[Pattern]:
    """Return the copies of smooths whose p-values are below a level, allowing for the number of tests."""
    halvings = min((len(rows) // _ROWS_IN_CELL).bit_length() - 1, _MOST_HALVINGS)
    batches: dict[int, list[Smooth]] = {}
    for smooth in smooths:
        affordable = (_MOST_CELLS // smooth.copies).bit_length() - 1
        batches.setdefault(min(halvings, affordable), []).append(smooth)
    found, tests = [], sum(smooth.copies for smooth in smooths)
    for depth, batch in batches.items():
        if depth < _FEWEST_HALVINGS:
            continue
        finest = np.concatenate([_cell_sums(rows, smooth, depth) for smooth in batch], axis=1)
        statistics, p_values = _test(finest, depth)
        copies = [(smooth, copy) for smooth in batch for copy in range(smooth.copies)]
        for at, best in enumerate(p_values.argmin(axis=1).tolist()):
            if (least := p_values[at, best] * tests) < level:
                found.append(Pattern(*copies[at], statistics[at, best], least))
    return found


def _cell_sums(rows: Residuals, smooth: Smooth, halvings: int) -> Array:
    """Return each finest cell's count and its sums of scores, weights and squares: shape (4, copies, cells + 1).

    The last cell is empty.
    """
    count = 2**halvings
    scores, weights = rows.scores[smooth.predictor], rows.weights[smooth.predictor]
    if len(smooth.keys) == 1:
        cells = rows.bins(smooth.keys[0], count)
    else:
        tables = _interleaving(halvings, len(smooth.keys))
        cells = sum(table[rows.bins(key, count)] for table, key in zip(tables, smooth.keys, strict=True))
    first, width = 0, count + 1
    if smooth.by:
        copies, multiplier = smooth.placed(rows)
        scores, weights = multiplier * scores, multiplier**2 * weights
        cells, first = cells + width * (copies + 1), width
    length = first + width * smooth.copies
    sums = [np.bincount(cells, values, length)[first:] for values in (None, scores, weights, scores * scores)]
    return np.array(sums).reshape(4, -1, width)


@cache
def _interleaving(halvings: int, dimension: int) -> Array:
    """Return what each bin of each covariate adds to a cell's number. The covariates are halved in turn."""
    bins = np.arange(2**halvings)
    tables = np.zeros((dimension, len(bins)), dtype=np.intp)
    for halving in range(halvings):
        half = (bins >> (halvings - 1 - halving // dimension)) & 1
        tables[halving % dimension] += half << (halvings - 1 - halving)
    return tables


@cache
def _coarsening(halvings: int) -> tuple[Array, Array, Array]:
    """List the cells of every size: each one's first finest cell, its size's number, and each size's first cell.

    Each size ends with the empty cell, which tells `reduceat` where the one before stops.
    """
    counts = 2 ** np.arange(_FEWEST_HALVINGS, halvings + 1) + 1
    starts = np.concatenate([np.arange(count) * 2**halvings // (count - 1) for count in counts])
    return starts, np.arange(len(counts)).repeat(counts), counts.cumsum() - counts


def _test(finest: Array, halvings: int) -> tuple[Array, Array]:
    """Return F and its p-value for each curve and each size of cell."""
    starts, size, firsts = _coarsening(halvings)
    counts, scores, weights, squares = np.add.reduceat(finest, starts, axis=2)

    between, filled, has_spread = scores * scores, weights > 0, counts >= _ROWS_IN_CELL
    within = np.where(has_spread, (counts * squares - between) / (counts - 1), squares)
    total_within, total_weight, cells, rows = np.add.reduceat(
        [within, weights, filled, counts], firsts, axis=2
    )
    scale = total_within / total_weight
    variances = np.maximum(scale[:, size] * weights, within / _ALLOWANCE)
    statistics = np.add.reduceat(np.where(filled, between / variances, 0), firsts, axis=1) / cells
    p_values = special.fdtrc(cells, rows - cells, statistics)
    return statistics, np.where(p_values >= 0, p_values, 1.0)
