"""The Source interface: the user's table, from before a model is evaluated on it until it is `Data`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from gamformula.data.base import Data
from gamformula.data.response import ResponseRules, frame_with_response, response_levels
from gamformula.families import Family, Response
from gamformula.fit.totals import Totals
from gamformula.formula.frame import ModelFrame
from gamformula.formula.rows import Use
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula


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
    """

    formula: Formula
    uses: list[Use]
    family: Family
    rules: ResponseRules
    env: dict[str, Any]
    arguments: dict[str, Any]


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
        frame, response, notes = frame_with_response(
            formula,
            table,
            request.uses,
            family,
            request.rules,
            env=request.env,
            represents=represents,
            **request.arguments,
        )
        return cls(frame, response, response_levels(formula.response, frame.response, family), notes)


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
