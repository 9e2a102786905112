"""Read a distributed lag's earlier values from a table and its history.

That happens before any row is dropped, so a row that lacks its response still supplies its value to later rows.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import UnsuitableData
from gamformula.formula import arguments
from gamformula.formula.lags import Lagged, Past
from gamformula.formula.reading import unknown_column
from gamformula.formula.series import Stack, arranged
from gamformula.formula.spacing import Step, whole_steps
from gamformula.formula.syntax import Name, Node
from gamformula.formula.table import Table
from gamformula.linalg import Array
from gamformula.memory import check_memory

_COPIES = 5  # of a lagged matrix
_REPEATED_TIME = "Name what tells the series apart with group=, or average such rows."


def read_pasts(
    table: Table, nodes: Sequence[Node], read: Container[str], env: Mapping[str, Any]
) -> tuple[dict[str, Past], Array | bool]:
    """Return the past of each column that has been `read` for a lag, and mark the rows that have them all."""
    pasts: dict[str, Past] = {}
    complete: Array | bool = True
    for node in nodes:
        if not isinstance(node, Lagged):
            continue
        names = {name.name: name for name in node.operand.names if name.name in read}
        if not names:
            continue
        stack = Stack([table] if table.history is None else [table.history, table], env)
        earlier = earlier_rows(stack, node)
        complete &= (earlier >= 0).all(axis=1)
        for name, part in names.items():
            values = np.concatenate([*(_values(stack, own, part) for own in stack.tables), [np.nan]])
            pasts[node.column_name(name)] = past = Past(values[earlier], source=name)
            if name not in node.tested_for_gaps:
                complete &= ~past.missing
    return pasts, complete


def _values(stack: Stack, table: Table, name: Name) -> Array:
    with stack.reading(table), name.blamed(table.index):
        if name.name not in table:
            raise unknown_column(name, table)
        return arguments.vector(table.column(name.name))


def earlier_rows(stack: Stack, node: Lagged) -> Array:
    """For each row of the last table and each lag, find the row that is so much earlier in its series, or -1.

    Where the last table and its history have the same time, the last table's row is taken.
    """
    count, width = len(stack.tables[-1]), node.last - node.first + 1
    check_memory(_COPIES * float(count) * width, f"{width:,} lags of {count:,} rows")
    groups = stack.group_codes(node.groups)
    steps = stack.in_steps(groups, node.time, {}, node.step)
    groups = np.where(steps < 0, -1, groups)
    if node.time:
        stack.refuse_repeats(groups, steps, node.time, _REPEATED_TIME)
    # Put all the series on one line, with no gap longer than it takes to be out of reach.
    order, firsts = arranged(groups, steps)
    gaps = np.where(firsts, np.inf, np.diff(steps[order], prepend=0))
    line = np.minimum(gaps, node.last + 1).astype(np.int64).cumsum()
    places = np.full(len(stack), -1)
    places[order] = line

    wanted = places[len(stack) - count :, None] - node.lags
    found = np.searchsorted(line, wanted, side="right") - 1
    return np.where(np.append(line, -np.inf)[found] == wanted, np.append(order, -1)[found], -1)


def usual_step(stack: Stack, groups: Sequence[Node], time: Node) -> Step:
    """Return the longest step that divides every gap between the times of a series."""
    ((times, present),) = stack.numbers(time, {})
    order, firsts = arranged(stack.group_codes(groups)[present], times.values)
    with time.blamed(stack.tables[0].index[present][order]):
        try:
            gaps, step = whole_steps(times.take(order), firsts)
        except UnsuitableData as problem:
            raise UnsuitableData(
                f"{problem}. Lags need a time that is counted in whole steps.", problem.row
            ) from None
    return step if step.tick else Step(max(int(np.gcd.reduce(gaps)), 1))


def disordered_times(stack: Stack, groups: Sequence[Node]) -> list[str]:
    """Name a table's columns of times, unless one of them rises from row to row in every series."""
    (table,) = stack.tables
    times = table.times()
    codes = stack.group_codes(groups) if times else None
    for values in times.values():
        if not (pd.Series(values).groupby(codes).diff() <= 0).any():
            return []
    return list(times)
