"""Find the name in a formula that stands for each response in turn."""

from collections.abc import Container, Sequence
from typing import Any

from gamformula.formula.functions import NAMED_CONSTANTS
from gamformula.formula.parse import parse_formula
from gamformula.formula.reading import names_in
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table


def with_left_side(formula: Any, taken: Container[Any]) -> tuple[str | Sequence[str], str]:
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


def check_stands_alone(formula: str | Sequence[str], name: str, table: Table) -> None:
    """Refuse a name that stands for the responses, if among the terms it could also mean a column of the data."""
    for own in names_in(right for _, right in _sides(formula)):
        if own.name == name and name in table:
            raise own.error(
                f"{name} stands for each response in turn, and is also a column of the data. "
                "Write another name on the left side."
            )


def names_used(formula: str | Sequence[str]) -> set[str]:
    """Return the names on either side of some formulas."""
    return {name.name for name in names_in(side for both in _sides(formula) for side in both if side)}


def _sides(formula: str | Sequence[str]) -> list[tuple[Node | None, Node]]:
    return [parse_formula(text) for text in ([formula] if isinstance(formula, str) else formula)]
