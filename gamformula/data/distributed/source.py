"""A Dask DataFrame as the `Source` of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gamformula.data.base import Data
from gamformula.data.distributed.data import DaskData
from gamformula.data.distributed.frames import check_by_row, check_request, needed_columns
from gamformula.data.distributed.strings import check_text
from gamformula.data.distributed.witnessing import witnesses
from gamformula.data.source import Census, LearningRows, Request
from gamformula.errors import DataError
from gamformula.families import Family
from gamformula.fit.pilot import usual_spacing
from gamformula.formula.frame import check_removed
from gamformula.formula.table import Table


@dataclass(frozen=True)
class DaskSource:
    """A frame whose rows stay on the workers. The model is set up from a few that stand for the rest."""

    frame: Any

    def require_memory(self, need: str) -> None:
        raise DataError(f"{need}, not a Dask DataFrame. Pass data.compute().")

    def check_family(self, family: Family) -> None:
        if not family.row_sum:
            raise DataError(
                f"the {family.name} likelihood is not a sum over rows, so it cannot be fitted on Dask. "
                "Pass data.compute()."
            )

    @cached_property
    def table(self) -> Table:
        return Table(self.frame._meta)

    def narrowed(self, request: Request) -> "DaskSource":
        check_removed(request.formula, self.table, request.env)
        check_request(request)
        return DaskSource(needed_columns(self.frame, request))

    def sample(self, request: Request) -> LearningRows:
        # The columns that the formula removes were checked by `narrowed`, and are no longer there.
        request = replace(request, formula=replace(request.formula, removed=()))
        rows, represents = witnesses(self.frame, request)
        table = Table(rows)
        text_notes = check_text(self.frame, table, request.uses)
        sample = LearningRows.of(table, request, represents)
        return replace(sample, notes=sample.notes + text_notes)

    def census(self, request: Request, sample: LearningRows, family: Family) -> Census:
        recipe = sample.frame.recipe
        check_by_row(recipe)
        data = DaskData.of(self.frame, request.formula, recipe, family, sample.levels)
        if not family.linear:
            data.expect_thinning(usual_spacing(sample.represents))
        already_warned = bool(family.doubt(sample.response))
        return Census(data, data.census(with_doubts=not already_warned))

    def check_beyond_sample(self, data: Data, check: Callable[[Data], None]) -> None:
        check(data)
