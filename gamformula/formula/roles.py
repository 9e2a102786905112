"""Decide whether a variable is numeric or a factor, from the part that it plays in the model."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np

from gamformula.errors import UnsuitableData, listing
from gamformula.formula import arguments
from gamformula.formula.syntax import Name, Node
from gamformula.formula.values import (
    Column,
    Factor,
    Numeric,
    as_factor,
    as_numeric,
    describe_text,
    is_whole,
    mostly_numbers,
    parse_number,
)

# term:    a parametric variable; numbers stay numbers and text is a factor
# number:  numbers, such as the covariate of a smooth; several columns make a functional term
# by:      multiplies a smooth
# random:  one of several variables in a random effect
# group:   the only variable in a random effect; whole numbers are levels
# region:  the factor of a Markov random field; like a group, but its levels are all known
Role = Literal["term", "number", "by", "random", "group", "region"]

_MOST_CODES = 20


def cast(column: Column, node: Node, role: Role) -> Column:
    """Return the column in the form that its role needs, refusing where the data leaves that open."""
    if role in ("number", "by") and isinstance(column, Numeric) and column.width > 1:
        return column
    if role == "number":
        if (
            isinstance(column, Factor)
            and column.kind != "logical"
            and len(column.codes)
            and not mostly_numbers(column.levels)
        ):
            raise UnsuitableData(
                f"numbers are needed here, not levels such as {column.levels[column.codes[0]]!r}. In a GAM a factor "
                f'is a plain term, a random effect s({node.label}, bs="re"), or a smooth\'s by={node.label}.',
                0,
            )
        return Numeric(arguments.vector(column), unit=as_numeric(column).unit)
    if isinstance(column, Numeric):
        if role != "term":
            column = Numeric(arguments.vector(column), unit=column.unit, originals=column.originals)
        if role in ("group", "region") and isinstance(node, Name) and (is_whole(column) or column.unit):
            return as_factor(column)
        if role == "by" and isinstance(node, Name) and is_whole(column):
            _refuse_codes(column, node)
        return column
    factor = column.drop_unused()
    if factor.kind == "text" and role in ("term", "by") and isinstance(node, Name):
        _refuse_numeric_text(factor, node)
    return factor


def _refuse_codes(column: Numeric, node: Name) -> None:
    if 3 <= (count := len(np.unique(column.values))) <= _MOST_CODES:
        raise node.data_error(
            f"{node.label} holds {count} distinct whole numbers, which may be groups or amounts. Write "
            f"by=factor({node.label}) for a smooth per group, or by=as.numeric({node.label}) to "
            "multiply the smooth."
        )


def _refuse_numeric_text(factor: Factor, node: Name) -> None:
    levels = factor.levels
    if len(levels) <= _MOST_CODES or not mostly_numbers(levels):
        return
    advice = f"Convert the column to numbers, or write factor({node.label}) for its {len(levels):,} levels."
    unparsed = factor.lookup([math.isnan(parse_number(level)) for level in levels], False)
    if not unparsed.any():
        raise node.data_error(f"{node.label} holds numbers stored as text, such as {levels[0]!r}. {advice}")
    row = int(unparsed.argmax())
    raise UnsuitableData(
        f"this is mostly numbers, but {describe_text(levels[factor.codes[row]])}. {advice}", row
    )


def lookalikes(levels: Iterable[str]) -> list[str]:
    """Return the levels that differ from another only in letter case, spacing or how Unicode spells a letter."""
    alike = defaultdict(list)
    for level in levels:
        alike[" ".join(unicodedata.normalize("NFKC", level).casefold().split())].append(level)
    return [level for group in alike.values() if len(group) > 1 for level in group]


def lookalike_levels(factor: Factor, node: Node) -> list[str]:
    """Warn of such levels."""
    if not (clashes := lookalikes(factor.levels)):
        return []
    return [
        f"{node.label} has levels that differ only in case, spacing or Unicode form, and they were fitted "
        f"separately: {listing(clashes, 8)}."
    ]
