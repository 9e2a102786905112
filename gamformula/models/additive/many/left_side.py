"""Find the name in a formula that stands for each response in turn."""

from collections.abc import Container, Sequence
from typing import Any

from gamformula.formula.functions import NAMED_CONSTANTS
from gamformula.formula.parse import parse_formula
from gamformula.formula.reading import names_in


def with_left_side(formula: Any, taken: Container[str]) -> tuple[str | Sequence[str], str]:
    """Return the formula, with a left side if it had none, and the name. Columns and constants have `taken` theirs."""
    is_list = isinstance(formula, list | tuple) and len(formula)
    first, *others = formula if is_list else [formula]
    left, _ = parse_formula(first)
    if left is None:
        name = "response"
        while name in taken:
            name += "_"
        first = f"{name} {first.lstrip()}"
        return [first, *others] if is_list else first, name

    names = {own.name for own in left.names}
    if len(names) > 1:
        names = {name for name in names if name not in taken and name not in NAMED_CONSTANTS}
    if len(names) != 1:
        raise left.error(
            "the left side must have just one name that is not a column of the data. It stands for each "
            "response in turn, as y does in cbind(y, total - y)."
        )
    return formula, names.pop()


def names_on_right(formula: str | Sequence[str]) -> set[str]:
    """Return the names among the terms of some formulas."""
    texts = [formula] if isinstance(formula, str) else formula
    return {name.name for name in names_in(parse_formula(text)[1] for text in texts)}
