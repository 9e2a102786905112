"""Read linear restrictions on named coefficients, such as ``2 * x - factor(g)b = 1``. The text is never executed."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from gamformula.errors import FormulaError, listing, suggest
from gamformula.linalg import Array

_LONGEST = 10_000  # characters


def read_restriction(text: str, names: Sequence[str]) -> tuple[Array, float]:
    """Return c and r, for the restriction cᵀβ = r. Without an equals sign, r is zero."""
    coded, used = _with_placeholders(text, names)
    sides = re.split("==?", coded)
    if len(sides) > 2 or len(text) > _LONGEST:
        raise FormulaError(f"{text[:80]!r} must be one equation. Give several as separate arguments.")
    try:
        left, *right = (_linear(ast.parse(side.strip(), mode="eval").body, len(used)) for side in sides)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(text, coded, names) from None
    difference = left - sum(right)
    if not (np.isfinite(difference).all() and difference[1:].any()):
        raise FormulaError(f"{text!r} says nothing about any coefficient")
    row = np.zeros(len(names))
    row[used] = difference[1:]
    return row, -float(difference[0]) + 0.0


def _with_placeholders(text: str, names: Sequence[str]) -> tuple[str, list[int]]:
    """Replace each name, which can hold any character, by _0, _1 and so on. Also return their places."""
    unspaced = text.replace(" ", "")
    present = [at for at, name in enumerate(names) if name.replace(" ", "") in unspaced]
    present.sort(key=lambda at: -len(names[at]))
    patterns = [" *".join(map(re.escape, names[at].replace(" ", ""))) for at in present]
    if not patterns:
        return text, []
    any_name = re.compile(r"(?<![\w.])`?(?:" + "|".join(f"({own})" for own in patterns) + r")`?(?![\w.])")
    return any_name.sub(lambda match: f"_{(match.lastindex or 0) - 1}", text), present


def _linear(node: ast.expr, count: int) -> Array:
    """Return an expression's constant, and then its multiple of each placeholder."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return np.append(float(value), np.zeros(count))
        case ast.Name(id=name) if re.fullmatch(r"_[0-9]+", name) and int(name[1:]) < count:
            return np.eye(1, count + 1, int(name[1:]) + 1)[0]
        case ast.UnaryOp(op=ast.USub()):
            return -_linear(node.operand, count)
        case ast.UnaryOp(op=ast.UAdd()):
            return _linear(node.operand, count)
        case ast.BinOp():
            return _combined(node.op, _linear(node.left, count), _linear(node.right, count))
    raise ValueError


def _combined(operator: ast.operator, left: Array, right: Array) -> Array:
    match operator:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult() if not left[1:].any():
            return left[0] * right
        case ast.Mult() if not right[1:].any():
            return left * right[0]
        case ast.Div() if right[0] and not right[1:].any():
            return left / right[0]
    raise ValueError


def _unreadable(text: str, coded: str, names: Sequence[str]) -> FormulaError:
    pieces = [piece.strip() for piece in re.split(r"[-+*/=]", coded)]
    unknown = [piece for piece in pieces if not re.fullmatch(r"[\s()]*(_[0-9]+|[0-9.]+e?|)[\s()]*", piece)]
    if unknown:
        return FormulaError(
            f"{text!r} has {unknown[0]!r}, which is not a coefficient.{suggest(unknown[0], names)} "
            f"The coefficients are {listing(list(names), 10)}."
        )
    return FormulaError(f"{text!r} must be linear in the coefficients, as '2 * x - z = 1' is")
