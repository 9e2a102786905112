"""Place rows in their series: each row's group, and its time.

The rows may come from several tables, as new rows and their history do. Results run through the tables in turn.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import DataError, FormulaError, UnsuitableData
from gamformula.formula import arguments
from gamformula.formula.arguments import State
from gamformula.formula.reading import evaluate_column, evaluator_on, read_columns
from gamformula.formula.spacing import Step, ticks, whole_gaps
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.values import Column, Factor, Numeric, as_factor, as_numeric
from gamformula.linalg import Array


@contextmanager
def in_history() -> Iterator[None]:
    """Say that an error concerns `history`, and not the new rows."""
    try:
        yield
    except (DataError, FormulaError) as problem:
        raise type(problem)(f"in `history`: {problem}") from None


@dataclass(frozen=True)
class Stack:
    """Tables, one after another, with what it takes to evaluate expressions on them."""

    tables: Sequence[Table]
    env: Mapping[str, Any]

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    @property
    def sources(self) -> Array:
        """The place of each row's table."""
        return np.repeat(np.arange(len(self.tables)), [len(table) for table in self.tables])

    def row_name(self, row: int) -> str:
        """Name a row in a message."""
        for table in self.tables[:-1]:
            if row < len(table):
                return f"{table.index[row : row + 1].tolist()[0]!r} of `history`"
            row -= len(table)
        return repr(self.tables[-1].index[row : row + 1].tolist()[0])

    def reading(self, table: Table) -> AbstractContextManager[None]:
        """Have any error say which of the tables it concerns."""
        return nullcontext() if table is self.tables[-1] else in_history()

    def group_codes(self, factors: Sequence[Node]) -> Array:
        """Give each combination of some factors a code, or -1 where one is missing."""
        codes = np.zeros(len(self), dtype=np.int64)
        for node in factors:
            own = self._codes(node)
            joined = pd.factorize(codes * (own.max(initial=0) + 1) + own)[0]
            codes = np.where((codes < 0) | (own < 0), -1, joined)
        return codes

    def _codes(self, node: Node) -> Array:
        """Code a factor's levels alike in all the tables, however each stores them."""
        levels: tuple[str, ...] = ()
        by_value, found = False, []
        for table in self.tables:
            column, complete = self._evaluated(table, node, {})
            with node.blamed(table.index[complete]):
                factor = as_factor(column)
                by_value |= factor.by_value
                own = Factor(np.arange(len(factor.levels)), factor.levels, by_value=by_value)
                places = own.recode(levels).codes
            unseen = np.flatnonzero(places < 0)
            places[unseen] = len(levels) + np.arange(len(unseen))
            levels += tuple(factor.levels[at] for at in unseen)
            found.append(_spread(places[factor.codes], complete, -1))
        return np.concatenate(found)

    def numbers(self, node: Node, states: dict[str, State]) -> list[tuple[Numeric, Array]]:
        """Evaluate a time or a coordinate on each table's rows that have it, and mark those."""
        found = []
        for table in self.tables:
            column, complete = self._evaluated(table, node, states)
            with self.reading(table), node.blamed(table.index[complete]):
                numbers = as_numeric(column)
                found.append((replace(numbers, values=arguments.vector(numbers)), complete))
        return found

    def coordinates(self, node: Node, states: dict[str, State], is_time: bool, tick: str = "") -> Array:
        """Return those values, in any `ticks`, with NaN where one is missing. `is_time` says what the fit had."""
        found = []
        for numbers, complete in self.numbers(node, states):
            if complete.any() and bool(numbers.unit) != is_time:
                kinds = ("numbers", "dates, times or durations")
                raise node.data_error(
                    f"{node.label} holds {kinds[not is_time]}, but the fit had {kinds[is_time]}"
                )
            found.append(_spread(ticks(numbers, tick).astype(float), complete, np.nan))
        return np.concatenate(found)

    def in_steps(self, groups: Array, time: Node | None, states: dict[str, State], step: Step) -> Array:
        """Count each row's whole steps from the start of its series, or give -1 if it lacks its group or time."""
        if time is None:
            self.refuse_overlap()
            return np.where(groups < 0, -1, pd.Series(groups).groupby(groups).cumcount().to_numpy())
        counted = self.coordinates(time, states, bool(step.tick), step.tick)
        order, firsts = arranged(groups, counted)
        try:
            gaps = whole_gaps(counted[order], firsts, step)
        except UnsuitableData as problem:
            raise time.data_error(
                f"{time.label}, row {self.row_name(order[problem.row or 0])}: {problem}"
            ) from None
        totals = gaps.cumsum()
        steps = np.full(len(self), -1)
        steps[order] = totals - np.maximum.accumulate(np.where(firsts, totals, 0))
        return steps

    def refuse_repeats(self, groups: Array, times: Array, time: Node, advice: str) -> None:
        """Refuse two rows of one table and one series that have the same time. A group of -1 is in no series."""
        keys = pd.DataFrame({"table": self.sources, "group": groups, "time": times})
        repeats = keys.duplicated().to_numpy() & (groups >= 0)
        if repeats.any():
            same = np.flatnonzero((keys == keys.iloc[int(repeats.argmax())]).all(axis=1))
            raise time.data_error(
                f"rows {self.row_name(same[0])} and {self.row_name(same[1])} have the same {time.label} in one "
                f"series. {advice}"
            )

    def refuse_overlap(self) -> None:
        """With no times to go by, refuse a history that holds the very rows that are to follow it."""
        *earlier, last = self.tables
        if len(last) and any(_holds(table, last) for table in earlier):
            raise DataError(
                "`history` holds the new rows too, going by their index. The model names no time, so the new "
                "rows are taken to follow `history`. Pass only the rows before them."
            )

    def _evaluated(self, table: Table, node: Node, states: dict[str, State]) -> tuple[Column, Array]:
        if not len(table):  # an empty list of records has no names
            return Numeric(np.zeros(0)), np.zeros(0, dtype=bool)
        with self.reading(table):
            columns, complete = read_columns(table, [node], table, self.env)
            return evaluate_column(evaluator_on(table, columns, complete, self.env, states), node), complete


def _holds(history: Table, new: Table) -> bool:
    """Tell whether the new rows are among those of a history.

    An index that counts from zero says little, so then every column of the history must agree too.
    """
    is_numbered_afresh = new.index.equals(pd.RangeIndex(len(new)))
    if history.index[-len(new) :].equals(new.index):
        if not is_numbered_afresh:
            return True
        places = np.arange(len(history))[-len(new) :]
    elif history.index.is_unique and history.index.nlevels == new.index.nlevels:
        places = history.index.get_indexer(new.index)
    else:
        return False
    names = history.names if is_numbered_afresh else [name for name in history.names if name in new.names]
    if (places < 0).any() or not names or not set(names) <= set(new.names):
        return False
    ours, theirs = (table.to_pandas().rename(columns=str)[names] for table in (history, new))
    return ours.iloc[places].reset_index(drop=True).equals(theirs.reset_index(drop=True))


def arranged(groups: Array, times: Array) -> tuple[Array, Array]:
    """Sort the rows that have a group and a time by those, and mark the first of each group."""
    placed = np.flatnonzero((groups >= 0) & ~np.isnan(times))
    order = placed[np.lexsort([times[placed], groups[placed]])]
    return order, np.diff(groups[order], prepend=-1) != 0


def _spread(values: Array, complete: Array, missing: float) -> Array:
    result = np.full(len(complete), missing)
    result[complete] = values
    return result
