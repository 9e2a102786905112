"""The Source interface: the user's table, from before a model is evaluated on it until it is `Data`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from gamformula.data.base import Data
from gamformula.data.response import ResponseRules, checked_response, frame_with_response, response_levels
from gamformula.errors import DataError, collecting
from gamformula.families import Family, Response
from gamformula.fit.totals import Totals
from gamformula.formula.frame import ModelFrame
from gamformula.formula.reading import evaluate_response, evaluator_on, names_in, with_trials
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.usable import usable_rows, why_no_rows
from gamformula.formula.values import Column
from gamformula.linalg import Array


@dataclass(frozen=True)
class Request:
    """What a model evaluates on a table.

    Attributes
    ----------
    formula : Formula
        The first, which has the response.
    uses : list of Use
        The variables of all the formulas.
    arguments : dict
        The user's `weights` and `offset`.
    needed : tuple of Node
        Expressions that are no part of the model matrix, such as the errors' times. A row that lacks one is dropped.
    """

    formula: Formula
    uses: list[Use]
    family: Family
    rules: ResponseRules
    env: dict[str, Any]
    arguments: dict[str, Any]
    needed: tuple[Node, ...] = ()

    @cached_property
    def names_beside_response(self) -> set[str]:
        """The names that anything but the left side mentions."""
        nodes = [*(use.node for use in self.uses), *self.formula.offsets, *self.needed]
        named = {given for given in self.arguments.values() if isinstance(given, str)}
        return named | {name.name for name in names_in(nodes)}


@dataclass(frozen=True)
class LearningRows:
    """The evaluated rows from which levels and the kinds of variable are learned.

    They are all the usable rows if those are in this process; otherwise some that show every level.

    Attributes
    ----------
    levels : tuple of str
        Those of the response, if it is read as a factor.
    notes : list of str
        Warnings.
    """

    frame: ModelFrame
    response: Response
    levels: tuple[str, ...]
    notes: list[str]

    @classmethod
    def of(cls, table: Table, request: Request, represents: int | None = None) -> "LearningRows":
        """Evaluate a request on a table. If that is only part of the data, it `represents` so many rows."""
        formula, family = request.formula, request.family
        complete = _complete_rows(table, request) if request.needed else None
        frame, response, notes = frame_with_response(
            formula,
            table,
            request.uses,
            family,
            request.rules,
            env=request.env,
            keep=complete,
            represents=represents,
            **request.arguments,
        )
        if complete is not None:
            frame = replace(frame, missing=int((~complete).sum()))
        return cls(frame, response, response_levels(formula.response, frame.response, family), notes)

    def with_response(
        self, table: Table, request: Request, name: str, column: Column
    ) -> "LearningRows | None":
        """Evaluate the left side again, with other values in one of its columns, which have the same gaps.

        Return None if that could change more than the response.
        """
        node, family, used = request.formula.response, request.family, self.frame.used
        if name in request.names_beside_response:
            return None
        columns = {own.name: table.column(own.name) for own in node.names if own.name in table} | {
            name: column
        }

        def evaluated_on(rows: Array) -> Column:
            return evaluate_response(evaluator_on(table, columns, rows, request.env, {}), node)

        with collecting() as doubts:
            if family.counts_trials:
                usable = self.frame.usable
                if (with_trials(usable, evaluated_on(usable)) != used).any():
                    return None
            outcome = evaluated_on(used)
        if doubts:
            return None
        frame = replace(self.frame, response=outcome)
        response, notes = checked_response(node, frame, family, request.rules)
        return LearningRows(frame, response, response_levels(node, outcome, family), notes)


def _complete_rows(table: Table, request: Request) -> Array:
    """Mark the rows that have all that the model uses, and all else that is needed."""
    formula = request.formula
    nodes = [formula.response, *(use.node for use in request.uses), *formula.offsets, *request.needed]
    with collecting():  # any warning is given again when the frame is built
        columns, complete, used, _, _ = usable_rows(table, nodes, request.env, **request.arguments)
    if not used.any():
        raise DataError(why_no_rows(table, columns, complete))
    return complete


class Census(NamedTuple):
    """All the usable rows, once each has been checked."""

    data: Data
    totals: Totals
    missing: int  # rows that were dropped for missing values
    notes: list[str]  # warnings that the sample did not give


class Source(Protocol):
    """A table in memory or on Dask. A fit calls the methods in this order."""

    def require_memory(self, need: str) -> None:
        """Raise a `DataError` that begins with `need`, unless the rows are in this process."""

    def check_family(self, family: Family) -> None:
        """Refuse a family that cannot be fitted where the rows are."""

    @property
    def table(self) -> Table:
        """The columns, with their names and types. It has rows only if they are in this process."""

    def narrowed(self, request: Request) -> "Source":
        """Refuse a request that cannot be met here, and return a source that reads no more than it needs."""

    def sample(self, request: Request) -> LearningRows:
        """Evaluate the rows from which the model is set up."""

    def census(self, request: Request, sample: LearningRows, family: Family) -> Census:
        """Check and count all the rows, for a `family` that has been adapted to the sample."""

    def check_beyond_sample(self, data: Data, check: Callable[[Data], None]) -> None:
        """Apply to all the rows a check that the sample has passed, if there are any others."""
