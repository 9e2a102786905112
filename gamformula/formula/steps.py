"""R's `cut`: a number as the factor of the interval that it falls in."""

from itertools import pairwise

import numpy as np

from gamformula.errors import Unsuitable, UnsuitableData
from gamformula.formula import arguments, curves
from gamformula.formula.arguments import State
from gamformula.formula.sequences import checked_length
from gamformula.formula.values import Column, Numeric, Value, from_labels
from gamformula.linalg import EPSILON, Array

_MARGIN = 0.001  # even intervals reach this share of the range beyond the data
_MOST_SLACK = 1e-6  # as a share of an interval
_MOST_DIGITS = 12


def cut(
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
    dig_lab: Value = 3,
    ordered_result: Value = False,
    *,
    state: State,
) -> Column:
    """R's ``cut``. A value outside the breaks is an error, not a missing value."""
    values = curves.covariate(x)
    closed_right = arguments.flag(right, "right")
    closed_ends = arguments.flag(include_lowest, "include.lowest")
    kind = "ordered" if arguments.flag(ordered_result, "ordered_result") else "factor"
    if not state:
        state |= _learn(values, breaks)
    edges = state["breaks"]
    codes = _intervals(values, edges, state["slack"], closed_right, closed_ends)
    if labels is None:
        digits = min(arguments.integer(dig_lab, "dig.lab"), 50)
        return from_labels(codes, _labels(edges, digits, closed_right, closed_ends), kind)
    if isinstance(labels, np.ndarray) and labels.dtype == bool and not labels.any():
        return Numeric(np.where(codes < 0, np.nan, codes + 1))
    names = arguments.labels(labels, "labels")
    if len(names) != len(edges) - 1:
        raise Unsuitable(f"there are {len(edges) - 1} intervals but {len(names)} labels")
    return from_labels(codes, names, kind)


def _learn(values: Array, breaks: Value) -> State:
    given = np.sort(arguments.numbers(breaks, "breaks"))
    if len(given) > 1:
        if not (np.diff(given) > 0).all():
            raise Unsuitable("breaks must not repeat or be missing. If they are quantiles, ask for fewer.")
        return {"breaks": given, "slack": 0.0}
    count = checked_length(arguments.integer(breaks, "the number of intervals", 2))
    seen = curves.observed(values)
    edges, span = np.linspace(seen.min(), seen.max(), count + 1), np.ptp(seen)
    edges[[0, -1]] += _MARGIN * span * np.array([-1, 1])
    # A value that is on a computed break but for rounding counts as on it, whatever the units.
    slack = min(2 * EPSILON * np.abs(edges).max(), _MOST_SLACK * span / count)
    return {"breaks": edges, "slack": float(slack)}


def _intervals(values: Array, edges: Array, slack: float, right: bool, closed_ends: bool) -> Array:
    """Find each value's interval, counted from 0; -1 if the value is missing."""
    codes = np.searchsorted(edges + (slack if right else -slack), values, "left" if right else "right") - 1
    open_end = edges[0] if right else edges[-1]
    if closed_ends:
        codes[values == open_end] = 0 if right else len(edges) - 2
    missing = np.isnan(values)
    if (outside := ((codes < 0) | (codes >= len(edges) - 1)) & ~missing).any():
        row = int(outside.argmax())
        advice = (
            "That end is open; pass include.lowest=TRUE to close it."
            if values[row] == open_end
            else "Fit with breaks that cover every value (-Inf and Inf are allowed), or remove such rows."
        )
        raise UnsuitableData(
            f"{values[row]:.10g} is in none of the intervals from {edges[0]:.10g} to {edges[-1]:.10g}. {advice}",
            row,
        )
    return np.where(missing, -1, codes)


def _labels(edges: Array, digits: int, right: bool, closed_ends: bool) -> list[str]:
    """Name the intervals as R does, with more digits if the breaks would otherwise look alike."""
    for shown in range(digits, max(digits, _MOST_DIGITS) + 1):
        texts = [{np.inf: " Inf", -np.inf: "-Inf"}.get(edge, f"{edge + 0.0:.{shown}g}") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    else:
        return [f"Range_{at}" for at in range(1, len(edges))]
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if closed_ends:
        at = 0 if right else -1
        names[at] = f"[{names[at][1:-1]}]"
    return names
