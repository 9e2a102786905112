"""Expand the operators on the right side of a formula into a list of terms, by R's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import Call, Chain, Literal, Name, Node, Unary

MAX_TERMS = 10_000
SMOOTH_FUNCTIONS = ("s", "cc", "te", "ti", "t2", "lo", "dl")

# While expanding, a term is a bit mask over the variables, and a dict is an ordered set of terms.
_Terms = dict[int, None]


@dataclass(frozen=True)
class Formula:
    """A formula, expanded.

    Attributes
    ----------
    text : str
        The formula as R prints it.
    response : Node
    intercept : bool
    terms : tuple of tuple of Node
        The parametric terms, lowest order first. Each is the variables that it multiplies.
    smooths : tuple of Call
    bars : tuple of Unary
        lme4's terms, each with its parentheses.
    offsets : tuple of Call
    removed : tuple of Node
        Variables that the formula names only to remove them.
    notes : tuple of str
        Things that R accepts silently but that the writer is unlikely to have meant.
    """

    text: str
    response: Node
    intercept: bool
    terms: tuple[tuple[Node, ...], ...]
    smooths: tuple[Call, ...]
    bars: tuple[Unary, ...]
    offsets: tuple[Call, ...]
    removed: tuple[Node, ...]
    notes: tuple[str, ...]


def term_label(term: Sequence[Node]) -> str:
    """Name a parametric term as R does."""
    return ":".join(node.label for node in term)


def expand_formula(
    source: str, columns: Iterable[str], earlier: Node | None = None, bars: bool = False
) -> Formula:
    """Parse and expand a formula. `columns` gives the meaning of ``.``.

    A formula after the first in a list has no left side, and takes the `earlier` response. Bar terms
    are refused, unless the caller fits `bars`.
    """
    left, right = parse_formula(source)
    if left and earlier:
        raise left.error(
            "only the first formula has a response. Start the others with '~', or for terms that "
            "predictors share, with their numbers: 1 + 2 ~ s(x) - 1."
        )
    if (response := left or earlier) is None:
        raise right.error("the formula needs a response before '~'")
    in_response = {node.name for node in response.walk() if isinstance(node, Name)}
    text = f"{left.label} ~ {right.label}" if left else f"~{right.label}"
    formula = expand_terms(right, response, [column for column in columns if column not in in_response], text)
    if formula.bars and not bars:
        raise formula.bars[0].error(
            f"a random effect needs gf.gam, which also fits mixed models with no smooth. Write "
            f"gf.gam({text!r}, data), with any family as the third argument."
        )
    return formula


def expand_terms(right: Node, response: Node, dot: list[str], text: str) -> Formula:
    """Expand the right side of a formula, in which ``.`` stands for the columns in `dot`."""
    expansion = _Expansion(dot)
    masks = sorted(expansion.expand(right), key=int.bit_count)
    terms, used = [], 0
    smooths: list[Call] = []
    bars: list[Unary] = []
    offsets: list[Call] = []
    for mask in masks:
        used |= mask
        term = expansion.variables_of(mask)
        if term[0].label == response.label and len(term) == 1:
            raise term[0].error("the response cannot also be a predictor")
        special = next((node for node in term if _is_smooth(node) or _is_offset(node)), None)
        if bar := next(filter(_is_bar, term), None):
            if len(term) > 1:
                raise bar.error("a bar term cannot be part of an interaction. Write (x | g) or (1 | a:b).")
            bars.append(bar)
        elif not isinstance(special, Call):
            terms.append(term)
        elif len(term) > 1:
            raise special.error(_IN_INTERACTION[_is_offset(special)])
        else:
            (offsets if _is_offset(special) else smooths).append(special)
    removed = tuple(node for at, node in enumerate(expansion.variables) if not used >> at & 1)
    if lost := next(filter(_is_offset, removed), None):
        raise lost.error("an offset cannot be removed. To subtract it, write + offset(-x).")
    return Formula(
        text=text,
        response=response,
        intercept=expansion.intercept,
        terms=tuple(terms),
        smooths=tuple(smooths),
        bars=tuple(bars),
        offsets=tuple(offsets),
        removed=removed,
        notes=tuple(expansion.notes),
    )


_IN_INTERACTION = {
    True: "an offset cannot be part of an interaction. Add it on its own.",
    False: "a smooth cannot be part of an interaction. Write s(x, by=g) for a smooth of x that varies "
    "with g, or ti(x, z) for a smooth interaction.",
}


def _is_smooth(node: Node) -> bool:
    return isinstance(node, Call) and node.function.name in SMOOTH_FUNCTIONS


def _is_bar(node: Node) -> TypeGuard[Unary]:
    inside = node.operand if isinstance(node, Unary) and node.operator == "(" else None
    return isinstance(inside, Chain) and inside.operators[0] in ("|", "||")


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function.name == "offset"


class _Expansion:
    def __init__(self, dot: list[str]) -> None:
        self.dot = dot
        self.variables: list[Node] = []
        self.masks: dict[str, int] = {}
        self.intercept = True
        self.notes: list[str] = []

    def variables_of(self, mask: int) -> tuple[Node, ...]:
        found = []
        while mask:
            lowest = mask & -mask
            found.append(self.variables[lowest.bit_length() - 1])
            mask ^= lowest
        return tuple(found)

    def mask(self, node: Node) -> int:
        if node.label not in self.masks:
            self.masks[node.label] = 1 << len(self.variables)
            self.variables.append(node)
        return self.masks[node.label]

    def expand(self, node: Node, adding: bool = True) -> _Terms:
        match node:
            case Name(name="."):
                _check_count(len(self.dot), node)
                return {self.mask(Name(node.source, node.start, node.end, name)): None for name in self.dot}
            case Name() | Call():
                return {self.mask(node): None}
            case Unary() if _is_bar(node):
                return {self.mask(node): None}
            case Literal(value=float(value)) if value in (0, 1):
                self.intercept = bool(value) == adding
                return {}
            case Unary(operator="(" | "+"):
                return self.expand(node.operand, adding)
            case Unary(operator="-"):
                self.expand(node.operand, not adding)
                return {}
            case Chain(operators=("+" | "-", *_)):
                return self.sum(node, adding)
            case Chain(operators=("^",)):
                return self.power(node, adding)
            case Chain() if set(node.operators) <= {"*", "/", ":", "%in%"}:
                return self.product(node, adding)
            case Chain(operators=("|" | "||", *_)):
                raise node.error(_missing_parentheses(node))
            case Literal(value=str(text)):
                raise node.error(f"a string cannot be a term. For a column, write `{text}` in backticks.")
            case Literal():
                raise node.error("a constant cannot be a term. Arithmetic goes inside I(), as in I(2 * x).")
        raise node.error(f"this is not a term. To compute it, write I({node.label}).")

    def sum(self, node: Chain, adding: bool) -> _Terms:
        terms: _Terms = {}
        for operator, operand in zip(("+", *node.operators), node.operands, strict=True):
            others = self.expand(operand, adding == (operator == "+"))
            if operator == "-":
                for mask in others:
                    terms.pop(mask, None)
                continue
            if (
                operand.label in self.masks
                and others.keys() <= terms.keys()
                and not isinstance(operand, Name)
            ):
                self.notes.append(f"{operand.label} is in the formula twice; the repeat was dropped.")
            terms |= others
            _check_count(len(terms), node)
        return terms

    def product(self, node: Chain, adding: bool) -> _Terms:
        terms, *rest = (self.factor(operand, adding) for operand in node.operands)
        for operator, others in zip(node.operators, rest, strict=True):
            if operator == ":":
                terms = _cross(terms, others, node)
            elif operator == "*":
                terms = terms | others | _cross(terms, others, node)
            elif operator == "/":
                terms = terms | _cross(_merged(terms), others, node)
            else:
                terms = _cross(terms, _merged(others), node)
            _check_count(len(terms), node)
        return terms

    def factor(self, node: Node, adding: bool) -> _Terms:
        if terms := self.expand(node, adding):
            return terms
        raise node.error("there is no variable here to form an interaction with. Arithmetic goes inside I().")

    def power(self, node: Chain, adding: bool) -> _Terms:
        base, exponent = node.operands
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, float) or order < 1 or not order.is_integer():
            raise exponent.error(
                f"the order of interactions must be 1, 2, 3, ... For a power, write I({node.label})."
            )
        terms = first = self.factor(base, adding)
        if len(first) == 1 and order > 1:
            self.notes.append(
                f"in a formula, {node.label} means {base.label}. For the power, write I({node.label})."
            )
        for _ in range(int(min(order, len(first))) - 1):
            terms, before = _cross(first, terms, node), terms
            if len(terms) == len(before):
                break
        return terms


def _merged(terms: _Terms) -> _Terms:
    union = 0
    for mask in terms:
        union |= mask
    return {union: None}


def _cross(left: _Terms, right: _Terms, node: Node) -> _Terms:
    terms: _Terms = {}
    for a in left:
        terms.update(dict.fromkeys(a | b for b in right))
        _check_count(len(terms), node)
    return terms


def _check_count(count: int, node: Node) -> None:
    if count > MAX_TERMS:
        raise node.error(f"this expands to {count:,} terms or more; the limit is {MAX_TERMS:,}")


def _missing_parentheses(node: Chain) -> str:
    """Say how to enclose a bar, which otherwise takes in the whole of each side."""
    before, after = node.operands[0], node.operands[-1]
    left = before.operands[-1] if _is_sum(before) else before
    right = after.operands[0] if _is_sum(after) else after
    return f"a bar term needs parentheses, as in y ~ x + ({left.label} {node.operators[0]} {right.label})"


def _is_sum(node: Node) -> TypeGuard[Chain]:
    return isinstance(node, Chain) and node.operators[0] in "+-"
