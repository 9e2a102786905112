"""Formulas such as ``1 + 2 ~ s(z) - 1``, whose terms add to several linear predictors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gamformula.design.parametric import ParametricColumns
from gamformula.errors import DataError, listing
from gamformula.formula.coding import dense_matrix
from gamformula.formula.parse import parse_formula
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Chain, Literal, Name, Node
from gamformula.formula.terms import Formula, expand_terms

# Between these, what some columns leave of a constant is real, yet too small for their cross-products to show.
_ROUNDING, _RESOLVED = 1e-13, 1e-5
_ROWS_CHECKED = 2000


class Placed(NamedTuple):
    """A formula, and the linear predictors that it adds to, counted from zero."""

    formula: Formula
    predictors: tuple[int, ...]

    @property
    def is_shared(self) -> bool:
        return len(self.predictors) > 1


def shared_numbers(text: Any) -> list[Literal]:
    """Return the numbers on the left of a shared formula; none for any other formula."""
    if not (isinstance(text, str) and text.lstrip()[:1].isdigit()):  # spare the others a second parse
        return []
    left = parse_formula(text)[0]
    is_sum = isinstance(left, Chain) and set(left.operators) == {"+"}
    operands = left.children if left and is_sum else (left,)
    numbers = [node for node in operands if isinstance(node, Literal) and isinstance(node.value, float)]
    return numbers if len(numbers) == len(operands) else []


def expand_shared(text: str, columns: Sequence[str], response: Node) -> Formula:
    """Expand a shared formula, in a model that has the given response."""
    left, right = parse_formula(text)
    assert left
    in_response = {node.name for node in response.walk() if isinstance(node, Name)}
    dot = [column for column in columns if column not in in_response]
    return expand_terms(right, response, dot, f"{left.label} ~ {right.label}")


def shared_predictors(numbers: Sequence[Literal], count: int) -> tuple[int, ...]:
    """Check the numbers of a shared formula against the `count` of linear predictors."""
    predictors: list[int] = []
    for number in numbers:
        if number.value not in range(1, count + 1):
            has = "one linear predictor" if count == 1 else f"the linear predictors 1 to {count}"
            raise number.error(f"there is no linear predictor {number.label}. The family has {has}.")
        if int(number.label) - 1 in predictors:
            raise number.error(f"linear predictor {number.label} is named twice")
        predictors.append(int(number.label) - 1)
    if len(predictors) == 1:
        raise numbers[0].error(
            "terms are shared between two or more linear predictors, as in 1 + 2 ~ s(x) - 1. The terms of one "
            "go in its own formula."
        )
    return tuple(sorted(predictors))


def has_intercepts(own: Placed, placed: Sequence[Placed]) -> bool:
    """Tell whether every linear predictor of a formula has an intercept, from whichever formula."""
    covered = {k for formula, predictors in placed if formula.intercept for k in predictors}
    return covered.issuperset(own.predictors)


def with_neighbouring_terms(own: Placed, placed: Sequence[Placed]) -> Formula:
    """Return a formula with the parametric and bar terms of all that add to any of its linear predictors."""
    beside = [formula for formula, predictors in placed if set(predictors) & set(own.predictors)]
    terms = tuple(term for formula in beside for term in formula.terms)
    return replace(own.formula, terms=terms, bars=tuple(bar for formula in beside for bar in formula.bars))


def check_not_nearly_constant(formula: Formula, source: ParametricColumns, rows: Rows) -> None:
    """Refuse columns that all but repeat the intercept of another formula, and so cannot be centred."""
    numeric = [term for term in source.terms if not term.categorical and term.label not in source.penalties]
    if not numeric or len(rows) <= source.width:
        return
    matrix = dense_matrix(numeric, rows.take(slice(None, None, len(rows) // _ROWS_CHECKED + 1)))
    lengths = np.linalg.norm(matrix, axis=0)
    matrix /= np.where(lengths > 0, lengths, 1)
    residuals = 1 - matrix @ np.linalg.lstsq(matrix, np.ones(len(matrix)))[0]
    if _ROUNDING < np.sqrt(np.mean(residuals**2)) < _RESOLVED:
        raise DataError(
            f"in {formula.text}, {listing([term.label for term in numeric])} cannot be told apart from the "
            "intercepts, as the values lie far from zero for their spread. Subtract a central value, as in "
            "I(year - 2000), or use scale() or poly()."
        )
