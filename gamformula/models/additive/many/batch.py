"""Fit a batch of responses, and keep a little of each fit."""

import zlib
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, collecting
from gamformula.formula.columns import read_column
from gamformula.formula.values import Column, Factor
from gamformula.formula.zones import Zones
from gamformula.inference.members import responses_of
from gamformula.inference.statistics import EXACT_FIT
from gamformula.inference.tables import SummaryTests
from gamformula.linalg import Array
from gamformula.models.additive.call import ModelCall
from gamformula.models.additive.many.lockstep import in_lockstep
from gamformula.models.additive.many.responses import as_frame
from gamformula.models.additive.many.shared import SharedBuilder
from gamformula.models.additive.stages import Prepared
from gamformula.models.additive.state import FitState
from gamformula.models.additive.summary import summary_tests
from gamformula.threads import numerics

STATISTICS = (
    "nobs",
    "edf",
    "scale",
    "deviance",
    "null_deviance",
    "deviance_explained",
    "r_squared_adj",
    "loglik",
)
_PATTERNS_KEPT = 4  # set-ups, each for one pattern of gaps


class Kept(NamedTuple):
    """What is kept of one response's fit.

    Attributes
    ----------
    tests : SummaryTests
    statistics : dict
        The `STATISTICS`.
    outputs : tuple of str
        The names of the family's outputs.
    fitted : ndarray or None
        Those outputs for every row of the data; NaN where a row was not used.
    checksum : int
        That of the response.
    """

    tests: SummaryTests
    statistics: dict[str, float]
    converged: bool
    warnings: tuple[str, ...]
    outputs: tuple[str, ...]
    fitted: Array | None
    checksum: int


Outcome = Kept | Exception


@dataclass(frozen=True)
class Job:
    """A model and its covariates. In the formula, `name` stands for each response."""

    call: ModelCall
    data: pd.DataFrame | Mapping[str, Any]
    name: str

    def table(self, response: pd.Series) -> Any:
        """Return the data with one response."""
        if isinstance(self.data, pd.DataFrame):
            table = self.data.copy(deep=False)
            table[self.name] = response.set_axis(table.index)
            return table
        return {**self.data, self.name: response}

    def read(self, response: pd.Series) -> Column:
        """Return a response as numbers or as a factor."""
        return read_column(response, self.name, Zones())

    def fit_batch(self, block: Any, keep_fitted: bool) -> list[Outcome]:
        """Fit each column of a block. One that fails gives its error."""
        set_ups = _SetUps(self)

        def attempt(response: pd.Series) -> Generator[None, None, Outcome]:
            try:
                return (yield from self._stages(response, set_ups, keep_fitted))
            except MemoryError:
                raise
            except Exception as error:
                return _portable(error, response)

        with numerics():
            return in_lockstep(attempt(response) for _, response in as_frame(block).items())

    def _stages(
        self, response: pd.Series, set_ups: "_SetUps", keep_fitted: bool
    ) -> Generator[None, None, Kept]:
        with collecting() as notes:
            column = self.read(response)
            prepared = set_ups.prepare(response, column)
            yield
            searched = self.call.search(prepared, self.data)
            yield
            state = self.call.finish(prepared, self.data, searched)
            yield
            tests = summary_tests(state)
        model = state.model
        if gaps := np.count_nonzero(column.missing):
            notes.append(f"the response lacks {gaps:,} of its {len(response):,} values")
        if model.statistics.is_exact:
            notes.append(EXACT_FIT)
        return Kept(
            tests,
            _statistics(state),
            model.statistics.converged,
            (*notes, *model.warnings),
            tuple(model.family.outputs),
            _fitted(state, prepared.used) if keep_fitted else None,
            checksum(column),
        )


class _SetUps:
    """Responses with the same gaps use the same rows, and so the same bases. The latest few are kept."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._by_gaps: dict[bytes, Prepared] = {}

    def prepare(self, response: pd.Series, column: Column) -> Prepared:
        job, gaps = self._job, column.missing.tobytes()
        if first := self._by_gaps.pop(gaps, None):
            self._by_gaps[gaps] = first  # it is now the latest
            if prepared := first.with_response(job.name, column):
                return replace(prepared, builder=first.builder)

        prepared = job.call.prepare(job.table(response))
        # Warnings about its own left side would pass from the first to the others.
        if first or not prepared.with_response(job.name, column):
            return prepared
        if len(self._by_gaps) == _PATTERNS_KEPT:
            del self._by_gaps[next(iter(self._by_gaps))]
        prepared = replace(prepared, builder=SharedBuilder(prepared, job.call.options))
        self._by_gaps[gaps] = prepared
        return prepared


def checksum(column: Column) -> int:
    """Return a number that changes if a response does."""
    return zlib.crc32((column.codes if isinstance(column, Factor) else column.values).tobytes())


def _statistics(state: FitState) -> dict[str, float]:
    found = {name: getattr(state.model.statistics, name) for name in STATISTICS}
    return found | {"edf": state.model.edf}


def _fitted(state: FitState, used: Array) -> Array:
    assert state.training is not None  # the rows are in memory
    outputs = responses_of(state.model.family, state.training.rows, state.training.eta)
    fitted = np.full((len(used), outputs.shape[1]), np.nan)
    fitted[used] = outputs
    return fitted


def _portable(error: Exception, response: pd.Series) -> Exception:
    """Return an error that holds no frames, and so no arrays, and that any process can rebuild.

    It stays a `FormulaError` only if the response's gaps cannot be to blame, as they can for a `k` that is too large.
    """
    if isinstance(error, FormulaError) and not response.hasnans:
        return FormulaError(str(error))
    is_ours = isinstance(error, DataError | FormulaError)
    return DataError(str(error) if is_ours else f"{type(error).__name__}: {error}")
