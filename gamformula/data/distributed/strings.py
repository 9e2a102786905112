"""Dask turns a column of objects into text, even if they are dates or numbers. Do not take those for levels."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from gamformula.formula.date_text import date_value
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.formula.values import Factor

# How Python prints an int, a float or a Decimal; a time of day or a timedelta; a list or an array.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]\d+)?")
_DURATION = re.compile(r"(?:-?\d+ days?,? \+?)?\d\d?:\d\d:\d\d(?:\.\d+)?")
_ARRAY = re.compile(r"\[[-+\d\s.,e]+\]")
_KINDS: dict[str, Callable[[str], object]] = {
    "numbers": _NUMBER.fullmatch,
    "dates": date_value,
    "durations": _DURATION.fullmatch,
    "arrays": _ARRAY.fullmatch,
}


def check_text(frame: Any, witnesses: Table, uses: Sequence[Use]) -> list[str]:
    """Refuse a column that is about to become a factor, if its text may be Dask's own doing.

    Codes such as "1" and "2" are common text, so numbers of unknown origin only get a warning.
    """
    notes = []
    for node, role in uses:
        if role not in ("term", "by", "random") or not isinstance(node, Name) or node.name not in witnesses:
            continue
        column = witnesses.column(node.name)
        if not isinstance(column, Factor) or column.kind != "text":
            continue
        kind = next((kind for kind, test in _KINDS.items() if all(map(test, column.levels))), None)
        if kind is None or (was_text := _began_as_text(frame, node.name)):
            continue
        message = (
            f"{node.label} is text such as {column.levels[0]!r}, and Dask makes such text of {kind} that "
            f"are stored as objects. For levels, write factor({node.label}). For {kind}, give the column "
            "its own dtype, or build the frame under dask.config.set({'dataframe.convert-string': False})."
        )
        if kind != "numbers" or was_text is not None:
            raise node.data_error(message)
        notes.append(f"{message} It was fitted as {len(column.levels)} levels.")
    return notes


def _began_as_text(frame: Any, name: str) -> bool | None:
    """Tell whether a column was text before Dask had it; None if the frame has forgotten, as when persisted."""
    if getattr(frame.dtypes.get(name), "na_value", None) is not pd.NA:  # not the type that Dask converts to
        return True
    answers = {_is_text_at(step, name) for step in frame.expr.walk()} - {None}
    return all(answers) if answers else None


def _is_text_at(step: Any, name: str) -> bool | None:
    """Ask one step of the frame's plan. Dask has no public record, so a step of another name does not know."""
    kind = type(step).__name__
    if kind == "FromPandas" and name in getattr(step.frame, "columns", ()):
        return pd.api.types.infer_dtype(step.frame.get(name), skipna=True) == "string"
    if kind == "ArrowStringConversion" and name in step.columns and step.ndim == 2:
        return isinstance(step.frame._meta[name].dtype, pd.StringDtype)
    if kind.startswith("ReadParquet") and name in step.columns:
        return isinstance(step._meta[name].dtype, pd.StringDtype)
    return None
