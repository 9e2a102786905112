"""dl() is a tensor product of two matrices: an expression's earlier values, and their lags (Gasparrini et al. 2017)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.source import Source
from gamformula.design.spec import SmoothSpec
from gamformula.errors import listing
from gamformula.formula.lagging import disordered_times, earlier_rows, usual_step
from gamformula.formula.lags import Lagged
from gamformula.formula.rows import Use
from gamformula.formula.series import Stack
from gamformula.formula.syntax import quote_name

_GAP_ADVICE = "Lower `lags`; round the times to a regular step; or leave out time= to count lags in rows."


def with_series(spec: SmoothSpec, source: Source, env: Mapping[str, Any]) -> SmoothSpec:
    """Learn from the table how long a lag is, and see that some rows have all their lags."""
    values, *others = spec.margins
    node = values.uses[0].node
    if not isinstance(node, Lagged):
        return spec
    source.require_memory(f"{spec.label} takes its lags from other rows, so it needs them in memory")
    stack = Stack([source.table], env)
    if node.time:
        node = replace(node, step=usual_step(stack, node.groups, node.time))
    step = f"steps of {node.step.words or node.step.length} in {node.time.label}" if node.time else "rows"

    short = int(np.count_nonzero((earlier_rows(stack, node) < 0).any(axis=1)))
    if short == len(stack) > 0:
        advice = _GAP_ADVICE if node.time else "Lower `lags`."
        raise spec.node.data_error(f"no row has all its lags up to {node.last}, counted in {step}. {advice}")
    remark = (
        f"lags {node.first} to {node.last}, counted in {step}; {short:,} rows lack some, and were dropped"
    )
    margin = replace(values, uses=(Use(node, "number"),))
    notes = _gap_notes(spec, node, stack, short, step) if node.time else _order_notes(spec, node, stack)
    return replace(spec, margins=(margin, *others), remark=remark, notes=notes)


def _gap_notes(spec: SmoothSpec, node: Lagged, stack: Stack, short: int, step: str) -> tuple[str, ...]:
    """Warn if skipped times cost most of the rows that unbroken series would leave."""
    groups = stack.group_codes(node.groups)
    possible = int(np.maximum(np.bincount(groups[groups >= 0]) - node.last, 0).sum())
    kept = len(stack) - short
    if 2 * kept >= possible:
        return ()
    return (
        f"{spec.label} keeps only {kept:,} of {len(stack):,} rows, since it counts lags in {step} and many "
        f"times are skipped. {_GAP_ADVICE}",
    )


def _order_notes(spec: SmoothSpec, node: Lagged, stack: Stack) -> tuple[str, ...]:
    """Warn if lags are counted in rows that do not seem to be in order."""
    names = disordered_times(stack, node.groups)
    if not names:
        return ()
    return (
        f"{spec.label} takes its lags from the rows above, but {listing(names)} does not rise from row to row. "
        f"Give it time={quote_name(names[0])}, and group= if the table holds several series.",
    )
