"""Dask turns a column of objects into text, even if they are dates or numbers. Do not take those for levels."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from gamformula.formula.date_text import is_iso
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
    "dates": is_iso,
    "durations": _DURATION.fullmatch,
    "arrays": _ARRAY.fullmatch,
}


def check_text(frame: Any, witnesses: Table, uses: Sequence[Use]) -> None:
    """Refuse a column that is about to become a factor, if its text may be Dask's own doing."""
    for node, role in uses:
        if role not in ("term", "by", "random") or not isinstance(node, Name) or node.name not in witnesses:
            continue
        column = witnesses.column(node.name)
        if not isinstance(column, Factor) or column.kind != "text":
            continue
        kind = next((kind for kind, test in _KINDS.items() if all(map(test, column.levels))), None)
        if kind and _may_be_converted(frame, node.name):
            raise node.data_error(
                f"{node.label} is text such as {column.levels[0]!r}, and Dask makes such text of {kind} that "
                f"are stored as objects. For levels, write factor({node.label}). For {kind}, give the column "
                "its own dtype, or build the frame under dask.config.set({'dataframe.convert-string': False})."
            )


def _may_be_converted(frame: Any, name: str) -> bool:
    """Whether a column has the type that Dask converts to, and is not known to have begun as text."""
    if getattr(frame.dtypes.get(name), "na_value", None) is not pd.NA:
        return False
    origins = [_began_as_text(step, name) for step in frame.expr.walk()]
    return False in origins or True not in origins


def _began_as_text(step: Any, name: str) -> bool | None:
    """Ask one step of the frame's plan; None if it does not know. A persisted frame has forgotten."""
    kind = type(step).__name__
    if kind == "FromPandas" and name in getattr(step.frame, "columns", ()):
        return pd.api.types.infer_dtype(step.frame.get(name), skipna=True) == "string"
    if kind == "ArrowStringConversion" and name in step.columns and step.ndim == 2:
        return isinstance(step.frame._meta[name].dtype, pd.StringDtype)
    if kind.startswith("ReadParquet") and name in step.columns:
        return isinstance(step._meta[name].dtype, pd.StringDtype)
    return None
