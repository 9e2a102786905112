"""Build the model matrix and the design that the engine searches over."""

from collections.abc import Callable, Mapping

import numpy as np

from gamformula.bases.held import HeldPenalty
from gamformula.data.local import arranged_for
from gamformula.design.assemble import assemble
from gamformula.design.bar_checks import check_beside_residuals
from gamformula.design.draft import draft_smooths
from gamformula.design.held import marked_as_held, with_held
from gamformula.design.shapes import with_shapes
from gamformula.design.shards import ModelShards
from gamformula.design.sp_arguments import apply_sp_argument, with_min_sp
from gamformula.design.terms import Design
from gamformula.fit.shards import Shards
from gamformula.formula.values import Numeric
from gamformula.models.additive.shard_length import shard_rows
from gamformula.models.additive.stages import FirstPass, FitOptions, Found, Prepared

_WORTH_KEEPING = 2**24  # numbers in the model matrix of a Gaussian fit, which reads it only twice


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
