"""Decide whether a variable is numeric or a factor, from the part that it plays in the model."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from gamformula.errors import UnsuitableData, listing
from gamformula.formula import arguments, date_text
from gamformula.formula.syntax import Name, Node
from gamformula.formula.values import Column, Factor, Numeric, as_factor, as_numeric, is_whole, mostly_numbers

# term:    a parametric variable; numbers stay numbers and text is a factor
# number:  numbers, such as the covariate of a smooth; several columns make a functional term
# by:      multiplies a smooth
# random:  one of several variables in a random effect
# group:   the only variable in a random effect; whole numbers are levels
# region:  the factor of a Markov random field; like a group, but its levels are all known
# grouping: what follows a bar, which is always a factor
Role = Literal["term", "number", "by", "random", "group", "region", "grouping"]
RANDOM_ROLES = ("random", "group", "grouping")  # in these, a factor's unseen level is a new group

MOST_CODES = 20
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*m|[\x00\u00ad\u200b\ufeff]"
)  # colour codes, and characters of no width


def cast(column: Column, node: Node, role: Role) -> Column:
    """Return the column in the form that its role needs, refusing where the data leaves that open."""
    if role in ("number", "by") and isinstance(column, Numeric) and column.width > 1:
        return column
    if role == "number":
        if isinstance(column, Factor) and column.kind != "logical" and len(column.codes):
            _refuse_text(column, node)
        numbers = as_numeric(column)
        return Numeric(arguments.vector(numbers), unit=numbers.unit)
    if isinstance(column, Numeric):
        if role != "term":
            column = replace(column, values=arguments.vector(column), names=())
        if role in ("group", "region") and isinstance(node, Name) and (is_whole(column) or column.unit):
            return as_factor(column)
        if role == "by" and isinstance(node, Name) and is_whole(column):
            _refuse_codes(column, node)
        return column
    return column.drop_unused()


def _refuse_text(text: Factor, node: Node) -> None:
    """Refuse, where numbers are needed, text that is neither numbers nor ISO dates."""
    if text.zone is not None:
        return
    levels, first = text.drop_unused().levels, text.levels[text.codes[0]]
    if date_text.mostly_dates(levels) and not date_text.mostly_iso(levels):
        raise UnsuitableData(date_text.not_iso(first), 0)
    if not mostly_numbers(levels):
        raise UnsuitableData(
            f"numbers are needed here, not levels such as {first!r}. In a GAM a factor is a plain term, "
            f'a random effect s({node.label}, bs="re"), or a smooth\'s by={node.label}.',
            0,
        )


def _refuse_codes(column: Numeric, node: Name) -> None:
    if 3 <= (count := len(np.unique(column.values))) <= MOST_CODES:
        raise node.data_error(
            f"{node.label} holds {count} distinct whole numbers, which may be groups or amounts. Write "
            f"by=factor({node.label}) for a smooth per group, or by=as.numeric({node.label}) to "
            "multiply the smooth."
        )


def lookalikes(levels: Iterable[str]) -> list[str]:
    """Return the levels that differ from another only in case, spacing, Unicode form or a final period."""
    levels = list(levels)
    keys = [level.lower() if level.isascii() and level.isalnum() else _appearance(level) for level in levels]
    if len(set(keys)) == len(keys):
        return []
    alike = defaultdict(list)
    for key, level in zip(keys, levels, strict=True):
        alike[key].append(level)
    return [level for group in alike.values() if len(group) > 1 for level in group]


def _appearance(level: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", level))
    return " ".join(visible.casefold().split()).removesuffix(".")


def lookalike_levels(factor: Factor, node: Node) -> list[str]:
    """Warn of such levels."""
    if not (clashes := lookalikes(factor.levels)):
        return []
    return [
        f"{node.label} has levels that differ only in case, spacing or Unicode form, or by a final period, "
        f"and they were fitted separately: {listing(clashes, 8)}."
    ]
