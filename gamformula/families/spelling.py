"""Read R's way of writing a family, such as ``tw(link=log)``, with the parser of formulas. No code is run."""

import inspect
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from gamformula.errors import FormulaError, suggest
from gamformula.families.links import power
from gamformula.formula.parse import Parser
from gamformula.formula.syntax import Call, Chain, Literal, Name, Node, Unary

_LONGEST = 5000  # characters
_EPSILON = ".Machine$double.eps"  # the one use of $ that a family needs; it is read as a name
_TUPLE = re.compile(r"([=(,]\s*)\(([^(),]*,[^()]*)\)")  # Python's, which the parser knows as a list
_NAMED = {"T": True, "F": False, "pi": math.pi, "Inf": math.inf, _EPSILON.replace("$", "."): 2.0**-52}
_VERBATIM = {"1/mu^2", "mu^2", "mu^3", "mu(1 - mu)"}  # links and variances that R takes without quotes
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": np.power,
}
_ARITHMETIC = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt}
_FUNCTIONS = ("c", "list", "power", "make.link", *_ARITHMETIC)

signature_of = cache(inspect.signature)


def parse_family(text: str) -> Node:
    """Parse a family's name or call, or a link's."""
    if len(text) > _LONGEST:
        raise FormulaError(f"the family has {len(text):,} characters; the limit is {_LONGEST:,}")
    text = _TUPLE.sub(r"\1[\2]", text).replace(_EPSILON, _EPSILON.replace("$", "."))
    parser = Parser(text)
    node = parser.expression()
    parser.expect("end", 'expected one family, such as nb(theta = 2, link = "log")')
    return node


def match_arguments(call: Call, function: Callable[..., Any]) -> dict[str, Node]:
    """Match arguments to parameters as R does: by name or its first letters, and the rest by position."""
    name, parameters = call.function.name, signature_of(function).parameters
    takes = f"the {name} family takes {', '.join(parameters) or 'no arguments'}"
    matched: dict[str, Node] = {}
    for keyword, node in call.named.items():
        written = keyword.name.replace(".", "_")
        candidates = [written] if written in parameters else [p for p in parameters if p.startswith(written)]
        if len(candidates) != 1:
            raise keyword.error(f"{takes}, not {keyword.name!r}.{suggest(written, parameters)}")
        if candidates[0] in matched:
            raise keyword.error(f"{candidates[0]} is given twice")
        matched[candidates[0]] = node
    by_position = [p for p, own in parameters.items() if own.kind != own.KEYWORD_ONLY and p not in matched]
    if surplus := call.positional[len(by_position) :]:
        raise surplus[0].error(f"{takes}; this argument is one too many")
    return matched | dict(zip(by_position, call.positional, strict=False))


def constant(node: Node, env: Mapping[str, Any]) -> Any:
    """Return an argument's value. A name that `env` lacks stands for itself, as in ``link = log``."""
    match node:
        case Literal(value=float(value)) if value.is_integer():
            return int(value)
        case Literal(value=value):
            return value
        case Name(name=name) if name in env and not callable(env[name]):
            return env[name]
        case Name(name=name):
            return _NAMED.get(name, name)
        case _ if node.label in _VERBATIM:
            return node.label.replace(" ", "")
        case Unary(operator="(" | "+"):
            return constant(node.operand, env)
        case Unary(operator="-"):
            return (-_numbers(node.operand, env)).tolist()
        case Chain() if set(node.operators) <= set(_OPERATORS):
            return _computed(node, env)
        case Call(function=Name(name=name)) if name in _FUNCTIONS:
            return _called(node, env)
    raise node.error(
        "this cannot be read as an argument of a family. Write a number, a name, c(), list() or power(), "
        "or pass the value in `env`."
    )


def _numbers(node: Node, env: Mapping[str, Any]) -> Any:
    value = np.asarray(constant(node, env))
    if value.dtype.kind not in "iuf":
        raise node.error("a number is needed here. A name can be given its value in `env`.")
    return value.astype(float)


@np.errstate(all="ignore")  # the family refuses whatever is not finite
def _computed(chain: Chain, env: Mapping[str, Any]) -> Any:
    result, *others = (_numbers(operand, env) for operand in chain.operands)
    for symbol, other in zip(chain.operators, others, strict=True):
        if result.ndim and other.ndim and result.shape != other.shape:
            raise chain.error("these vectors differ in length")
        result = _OPERATORS[symbol](result, other)
    return result.tolist()


@np.errstate(all="ignore")
def _called(call: Call, env: Mapping[str, Any]) -> Any:
    name = call.function.name
    if name in ("c", "list"):
        return [constant(entry, env) for entry in call.arguments]
    if name == "power" and not call.arguments:
        return power()
    if len(call.arguments) != 1:
        raise call.error(f"{name}() takes one argument here")
    if name == "make.link":
        return constant(call.arguments[0], env)
    value = _numbers(call.arguments[0], env)
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](value).tolist()
    if value.ndim or not np.isfinite(value):
        raise call.error("power() takes one finite number")
    return power(float(value))
