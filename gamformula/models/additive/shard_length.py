"""How many rows a fit's shards have. That does not depend on the cores, and so nor does the rounding."""

import math

from gamformula.design.layout import Layout
from gamformula.fit.error_structure import INDEPENDENT, ErrorStructure
from gamformula.formula.rows import Rows
from gamformula.models.additive.stages import Prepared
from gamformula.parallel import LIGHT_ROWS, SHARD_ROWS

_MANY_SHARDS = 32  # half as many are still enough to share among threads
_WORTH_HALVING = 10**7  # multiplications in XᵀWX, from which two threads beat one
_ROW_COST = 4  # A row of indexed columns costs about as much as this many entries of XᵀWX.


def shard_rows(prepared: Prepared, errors: ErrorStructure = INDEPENDENT) -> int:
    """Return the most rows that a shard may have."""
    layout, rows = prepared.layout, prepared.totals.rows
    longest = layout.shard_rows
    if errors.independent:  # whitening writes the rows out in full
        longest = max(longest, _compact_rows(layout, prepared.sample))
    if rows <= longest and not _is_worth_halving(layout, rows):
        return longest
    if rows >= _MANY_SHARDS * longest:  # each has a fixed cost, much of it under the interpreter's lock
        longest *= 2
    pairs = math.ceil(rows / (2 * longest))  # an odd shard would keep one thread busy and leave the rest idle
    return math.ceil(rows / (2 * pairs))


def _is_worth_halving(layout: Layout, rows: int) -> bool:
    return rows >= 8 * layout.size and rows * layout.pattern.dense_size**2 >= _WORTH_HALVING


def _compact_rows(layout: Layout, sample: Rows) -> int:
    """Return the length that suits a wide model whose rows store few numbers, as with a `by` factor.

    Every shard fills the whole of XᵀWX, which would otherwise cost far more than its rows do. It still stores no
    more numbers than a usual shard of dense columns.
    """
    width = layout.pattern.dense_size
    wanted = min(width**2 // _ROW_COST, LIGHT_ROWS)
    if wanted <= SHARD_ROWS:
        return 0
    matrices, _ = layout.matrices(sample.take(slice(0, 1)))
    stored = sum(matrix.stored for matrix in matrices)
    return min(wanted, layout.shard_rows * width // stored)
