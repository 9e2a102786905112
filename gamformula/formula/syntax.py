"""The syntax tree of a formula. Every node knows where it stands in the text and how R prints it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamformula.errors import DataError, FormulaError, Unsuitable, UnsuitableData, underline

NAME_PATTERN = r"(?:[^\W\d]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NULL": None, "None": None}
_PLAIN_NAME = re.compile(NAME_PATTERN)
_UNSPACED = {"/", "^", ":", "%%", "%/%"}


def format_number(value: float) -> str:
    """Print a number as R does: 15 significant digits, in whichever notation is shorter."""
    if value != value or abs(value) == float("inf"):
        return {"nan": "NaN", "inf": "Inf", "-inf": "-Inf"}[str(value)]
    mantissa, exponent = f"{value + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = len(mantissa.partition(".")[2]) - int(exponent)
    return min(f"{value + 0.0:.{max(decimals, 0)}f}", f"{mantissa}e{exponent}", key=len)


def quote_name(name: str) -> str:
    """Put a column name in backticks unless a formula can hold it bare."""
    return name if _PLAIN_NAME.fullmatch(name) and name not in CONSTANTS else f"`{name}`"


@dataclass(frozen=True, eq=False)
class Node:
    """An expression that occupies ``source[start:end]``."""

    source: str
    start: int
    end: int

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    @cached_property
    def label(self) -> str:
        """The expression as R would print it. Equal labels mean equal expressions."""
        return self._print()

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=-1)

    @cached_property
    def names(self) -> tuple["Name", ...]:
        """All the names in it, in reading order."""
        return tuple(node for node in self.walk() if isinstance(node, Name))

    @cached_property
    def tested_for_gaps(self) -> frozenset[str]:
        """The names that it gives to ``is.na``."""
        tests = (node for node in self.walk() if isinstance(node, Call) and node.function.name == "is.na")
        return frozenset(name.name for test in tests for name in test.names)

    def _print(self) -> str:
        raise NotImplementedError

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all below it, in reading order."""
        stack: list[Node] = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    def error(self, message: str) -> FormulaError:
        """Return a `FormulaError` that underlines this expression."""
        return FormulaError(underline(message, self.source, self.start, self.end))

    def data_error(self, message: str) -> DataError:
        """Return a `DataError` that underlines this expression."""
        return DataError(underline(message, self.source, self.start, self.end))

    @contextmanager
    def blamed(self, index: Any = None) -> Iterator[None]:
        """Report an unsuitable value as an error that underlines this expression. `index` labels the rows."""
        try:
            with np.errstate(all="ignore"):
                yield
        except UnsuitableData as problem:
            row = "" if problem.row is None else f", row {index[problem.row : problem.row + 1].tolist()[0]!r}"
            raise self.data_error(f"{self.label}{row}: {problem}") from None
        except Unsuitable as problem:
            raise self.error(f"{self.label}: {problem}") from None


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column, or a constant from `env`."""

    name: str

    def _print(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True, eq=False)
class Literal(Node):
    """A number, a string, TRUE, FALSE or NULL."""

    value: float | str | bool | None

    def _print(self) -> str:
        if isinstance(self.value, str):
            return '"' + self.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        if isinstance(self.value, float):
            return format_number(self.value)
        return "NULL" if self.value is None else str(self.value).upper()


@dataclass(frozen=True, eq=False)
class Word(Literal):
    """Text without quotes, as in ``L$name`` and ``C(g, sum)``. An argument that is left out has the value None."""

    def _print(self) -> str:
        return "" if self.value is None else quote_name(str(self.value))


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function call. `keywords` holds each argument's name, or None."""

    function: Name
    arguments: tuple[Node, ...]
    keywords: tuple[Name | None, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @property
    def positional(self) -> list[Node]:
        return [node for node, key in zip(self.arguments, self.keywords, strict=True) if key is None]

    @property
    def named(self) -> dict[Name, Node]:
        return {key: node for node, key in zip(self.arguments, self.keywords, strict=True) if key}

    def _print(self) -> str:
        pairs = zip(self.keywords, self.arguments, strict=True)
        inside = ", ".join(f"{key.label} = {node.label}" if key else node.label for key, node in pairs)
        return f"{self.function.label}({inside})"


@dataclass(frozen=True, eq=False)
class Index(Call):
    """Indexing. As in R it is a call of ``[``, ``[[`` or ``$``, whose first argument is what is indexed."""

    def _print(self) -> str:
        target, *indices = (node.label for node in self.arguments)
        opening = self.function.name
        return target + opening + ", ".join(indices) + "]" * opening.count("[")


@dataclass(frozen=True, eq=False)
class Unary(Node):
    """A sign, a negation, or parentheses (operator "(")."""

    operator: str
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def _print(self) -> str:
        return self.operator + self.operand.label + ")" * (self.operator == "(")


@dataclass(frozen=True, eq=False)
class Chain(Node):
    """Operands joined left to right by operators of one precedence.

    Keeping the chain flat lets a sum of thousands of terms be handled without recursion.
    """

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def _print(self) -> str:
        joints = ["", *(op if op in _UNSPACED else f" {op} " for op in self.operators)]
        return "".join(joint + node.label for joint, node in zip(joints, self.operands, strict=True))


@dataclass(frozen=True, eq=False)
class Grouping(Node):
    """The groups of a bar term: the combinations of some expressions' values, each read as a factor."""

    factors: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.factors

    @property
    def name(self) -> str:
        """The label, without backticks."""
        return ":".join(node.name if isinstance(node, Name) else node.label for node in self.factors)

    def _print(self) -> str:
        return ":".join(node.label for node in self.factors)


def operands(node: Node, *operators: str) -> list[Node]:
    """Split an expression at some operators."""
    if isinstance(node, Unary) and node.operator == "(":
        return operands(node.operand, *operators)
    if isinstance(node, Chain) and set(node.operators) <= set(operators):
        return [part for operand in node.operands for part in operands(operand, *operators)]
    return [node]
