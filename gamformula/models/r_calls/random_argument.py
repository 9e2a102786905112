"""Translate the `random` argument of lme, gamm and gamm4 into bar terms, to show in a message."""

from collections.abc import Mapping
from typing import Any

from gamformula.errors import FormulaError
from gamformula.formula.one_sided import parse_code
from gamformula.formula.syntax import Call, Chain, Node, Unary, quote_name

_BARS = {"pdSymm": "|", "pdLogChol": "|", "pdNatural": "|", "pdDiag": "||"}


def mixed_model_advice(function: str, given: Mapping[str, Any]) -> str:
    """Show the call of gam that takes the place of one with `random` or `correlation`."""
    formula, family = given.get("formula"), given.get("family", "gaussian")
    text = formula if isinstance(formula, str) else "y ~ x"
    problem = f"gf.{function} does not support `correlation`, but gf.gam does, with or without smooths. Write"
    if "random" in given:
        terms = as_bar_terms(given["random"])
        text += f" + {terms or '(1 + x | g)'}"
        lead = "Write" if terms else "For example, write"
        problem = (
            f"gf.{function} does not support `random`: random effects are terms of gf.gam's formula. {lead}"
        )
    arguments = [repr(text), "data"]
    if family != "gaussian":
        arguments.append(repr(family))
    if "correlation" in given:
        structure = given["correlation"]
        arguments.append(
            f"correlation={structure if isinstance(structure, str) else 'corAR1(form = ~ t | g)'!r}"
        )
    return f"{problem} gf.gam({', '.join(arguments)}), with any other arguments as they were."


def as_bar_terms(random: Any) -> str | None:
    """Return the terms to add to the formula; None if `random` is not of a simple kind."""
    try:
        if isinstance(random, Mapping):
            return _nested({quote_name(str(name)): parse_code(str(own)) for name, own in random.items()})
        node = parse_code(str(random))
    except FormulaError:
        return None
    if isinstance(node, Call) and node.function.name == "list" and not node.positional:
        return _nested({name.label: own for name, own in node.named.items()})
    right = _right_side(node)
    if right is None or "|" not in right.label:
        return None
    # lme's spelling has no parentheses, and gamm4's has.
    is_bare = isinstance(right, Chain) and right.operators[0] == "|"
    return f"({right.label})" if is_bare else right.label


def _nested(effects: dict[str, Node]) -> str | None:
    """Translate nlme's list, in which each factor is nested in those before it."""
    terms, factors = [], []
    for factor, node in effects.items():
        factors.append(factor)
        bar = "|"
        if isinstance(node, Call) and node.function.name in _BARS and node.arguments:
            bar, node = _BARS[node.function.name], node.arguments[0]
        if (right := _right_side(node)) is None:
            return None
        terms.append(f"({right.label} {bar} {':'.join(factors)})")
    return " + ".join(terms) or None


def _right_side(node: Node) -> Node | None:
    return node.operand if isinstance(node, Unary) and node.operator == "~" else None
