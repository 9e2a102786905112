"""Name the levels of a factor, and find them among others."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gamformula.formula.date_text import date_value
from gamformula.formula.precision import EXACT_BELOW
from gamformula.formula.syntax import format_number
from gamformula.linalg import Array

LOGICAL_LEVELS = ("FALSE", "TRUE")
TRUTH = {"true": 1, "false": 0}
_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
_WHOLE = re.compile(r"\s*([+-]?[0-9]{1,99})(?:\.0*)?\s*")
# How programs print numbers. Other spellings, such as "007", "250.10" and "1E5", may well be codes.
_PRINTED = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.0|\.[0-9]*[1-9])?(?:e[+-][0-9]{2,3})?")


def parse_number(text: str) -> float:
    """Read a decimal number; NaN if `text` is not one."""
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def level_label(value: object) -> str:
    """Name a level, so that 3, 3.0 and "3" all get the same name."""
    if type(value) in (str, int):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[int(value)]
    if isinstance(value, float | np.floating):
        value = float(str(value))  # a float32 0.1 is the level 0.1
        return str(int(value)) if value.is_integer() and abs(value) < EXACT_BELOW else format_number(value)
    if isinstance(value, pd.Timestamp):
        return str(value.tz_localize(None)).removesuffix(" 00:00:00")
    return str(value)


def level_value(label: str, by_value: bool = True) -> object:
    """Return what a label stands for: a number, a time, or just itself.

    Without `by_value`, it is a number only if spelled as a program would print one.
    """
    if label.lower() in TRUTH:
        return TRUTH[label.lower()]
    if not (_NUMBER if by_value else _PRINTED).fullmatch(label):
        return date_value(label) or label
    whole = _WHOLE.fullmatch(label)
    return int(whole[1]) if whole else float(label)


def match_levels(labels: Sequence[str], levels: Sequence[str], by_value: bool = True) -> Array:
    """Find each label among `levels`, by name or else by unambiguous value; -1 if it is not there.

    `by_value` says that one side or the other was numbers. Between texts, "3.0" is "3" but "03" is not.
    """
    by_name = {level: at for at, level in enumerate(levels)}
    found = np.array([by_name.get(label, -1) for label in labels], dtype=np.intp)
    if (found < 0).any():
        places: dict[object, int] = {}
        for at, level in enumerate(levels):
            value = level_value(level, by_value)
            places[value] = -1 if value in places else at
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = places.get(level_value(labels[at], by_value), -1)
    return found


def shared_numbers(levels: Sequence[str]) -> set[object]:
    """Return the numbers that several levels spell, as "250.1" and "250.10" do."""
    if all(level.isdigit() and (level[0] != "0" or level == "0") for level in levels):
        return set()
    counts = Counter(level_value(level) for level in levels if _NUMBER.fullmatch(level))
    return {value for value, count in counts.items() if count > 1}
