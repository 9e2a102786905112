"""Read R's way of writing a family, such as ``tw(link="log")``. Nothing is evaluated."""

import ast
import re
from typing import Any

from gamformula.errors import FormulaError

_CALL = re.compile(r"\s*([\w.]+)\s*(\(.{0,1000}\))\s*", re.DOTALL)
_DOTTED_KEYWORD = re.compile(r"(?<=[a-z])\.(?=[a-z]+\s*=)")
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}


def read_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Return a family's name and its arguments, which must be constants."""
    if not (match := _CALL.fullmatch(text)):
        return text.strip(), [], {}
    try:
        call = ast.parse("family" + _DOTTED_KEYWORD.sub("_", match[2]), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        named = {str(keyword.arg): _constant(keyword.value) for keyword in call.keywords}
        return match[1], [_constant(node) for node in call.args], named
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise FormulaError(
            f"the family {text!r} cannot be read. Its arguments must be plain numbers or names, "
            "as in \"nb(theta=2, link='log')\"."
        ) from None


def _constant(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return _CONSTANTS.get(name, name)
        case ast.Call(ast.Name("c" | "list"), entries, []):
            return [_constant(entry) for entry in entries]
        case ast.BinOp() if ast.unparse(node) == "1 / mu ^ 2":
            return "1/mu^2"
    return ast.literal_eval(node)
