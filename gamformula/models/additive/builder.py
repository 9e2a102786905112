"""Build the model matrix and the design that the engine searches over."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gamformula.bases.held import HeldPenalty
from gamformula.data.local import arranged_for
from gamformula.design.assemble import assemble
from gamformula.design.bar_checks import check_beside_residuals
from gamformula.design.draft import draft_smooths
from gamformula.design.held import marked_as_held, with_held
from gamformula.design.layout import Layout
from gamformula.design.shapes import with_shapes
from gamformula.design.shards import ModelShards
from gamformula.design.sp_arguments import apply_sp_argument, with_min_sp
from gamformula.design.terms import Design
from gamformula.fit.error_structure import INDEPENDENT, ErrorStructure
from gamformula.fit.shards import Shards
from gamformula.formula.rows import Rows
from gamformula.formula.values import Numeric
from gamformula.models.additive.stages import FirstPass, FitOptions, Found, Prepared
from gamformula.parallel import LIGHT_ROWS, SHARD_ROWS

_WORTH_KEEPING = 2**24  # numbers in the model matrix of a Gaussian fit, which reads it only twice
# Each shard has a fixed cost, much of it under the interpreter's lock. Longer shards save that, if enough remain to
# share among threads.
_MANY_SHARDS = 32
_WORTH_HALVING = 10**7  # multiplications in XᵀWX, from which two threads beat one
_ENTRIES_PER_ROW = 4  # of XᵀWX, which cost a shard about as much as a row of indexed columns does


def shard_rows(prepared: Prepared, errors: ErrorStructure = INDEPENDENT) -> int:
    """Return the length of a fit's shards. It does not depend on the cores, and so nor does the rounding."""
    layout, rows = prepared.layout, prepared.totals.rows
    width, usual = layout.pattern.dense_size, layout.shard_rows
    if errors.independent:  # whitening writes the rows out in full
        usual = max(usual, _compact_rows(layout, prepared.sample))
    if rows <= usual:
        is_worth_halving = rows >= 8 * layout.size and rows * width**2 >= _WORTH_HALVING
        return (rows + 1) // 2 if is_worth_halving else usual
    longest = 2 * usual if rows >= _MANY_SHARDS * usual else usual
    pairs = math.ceil(rows / (2 * longest))  # an odd shard would keep one thread busy and leave the rest idle
    return math.ceil(rows / (2 * pairs))


def _compact_rows(layout: Layout, sample: Rows) -> int:
    """Return the length of shard that suits a wide model whose rows store few numbers, as with a `by` factor.

    Every shard has to fill the whole of XᵀWX, which would otherwise cost far more than its rows do.
    """
    width = layout.pattern.dense_size
    wanted = min(width**2 // _ENTRIES_PER_ROW, LIGHT_ROWS)
    if wanted <= SHARD_ROWS:
        return 0
    matrices, _ = layout.matrices(sample.take(slice(0, 1)))
    stored = sum(matrix.stored for matrix in matrices)
    return min(wanted, layout.shard_rows * width // stored)


class FreshBuilder:
    """The `Builder` of a single fit, which keeps nothing."""

    def shards(self, prepared: Prepared, options: FitOptions) -> Shards:
        """Set up the model matrix, to be kept between passes unless it is large and seldom read."""
        rows, width = prepared.totals.rows, prepared.layout.pattern.dense_size
        seldom_read = (
            prepared.family.linear and not options.errors.estimated and rows * width > _WORTH_KEEPING
        )
        data = arranged_for(options.errors, prepared.data)
        return ModelShards(
            data, prepared.layout, keep=not seldom_read, shard_rows=shard_rows(prepared, options.errors)
        )

    def design(
        self, prepared: Prepared, options: FitOptions, first: FirstPass, held: Mapping[str, HeldPenalty]
    ) -> tuple[Design, list[str]]:
        layout = prepared.layout
        constant = {
            key
            for key, column in prepared.sample.variables.items()
            if key.startswith("by:") and isinstance(column, Numeric) and not np.ptp(column.values)
        }
        drafts, sp = draft_smooths(layout, prepared.specs, first.moments, constant, options.select)
        drafts, sp = with_held(drafts, sp, held)
        sp = apply_sp_argument(prepared.parametric_sp | sp, options.sp)
        design, notes = assemble(layout, drafts, sp, first.start.information, first.raw.unweighted_gram)
        by_penalty = [*prepared.parametric_sp, *(name for draft in drafts for name in draft.parameters)]
        design = with_min_sp(design, options.min_sp, by_penalty)
        design = marked_as_held(design, held)
        if prepared.family.linear and options.scale is None:
            notes += check_beside_residuals(layout, prepared.specs, prepared.totals.rows)
        return with_shapes(design, prepared.specs), notes

    def once(self, prepared: Prepared, find: Callable[[Prepared], Found]) -> Found:
        return find(prepared)
