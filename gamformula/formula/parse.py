"""A precedence-climbing parser for the part of R's grammar that formulas use."""

import re
from typing import NamedTuple

from gamformula.errors import FormulaError, underline
from gamformula.formula.syntax import (
    CONSTANTS,
    NAME_PATTERN,
    Call,
    Chain,
    Index,
    Literal,
    Name,
    Node,
    Unary,
    Word,
)

MAX_DEPTH = 100
MAX_LENGTH = 300_000

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>(?:(?:mgcv|gam|splines|stats|base|survival|MASS)::)?{NAME_PATTERN})
    |(?P<quoted>`[^`]+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>%in%|%/%|%%|\*\*|[<>=!]=|&&|\|\||[-+*/:^<>=!&|~,$()\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {"**": "^", "&&": "&"}
_NOT, _SIGN, _POWER = 3, 9, 10
_PRECEDENCE = {
    "|": 1,
    "||": 1,
    "&": 2,
    **dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/", 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": _POWER,
}
# The names that stand for themselves as the second argument of C, whatever the columns are called.
CONTRAST_NAMES = {
    prefix + scheme
    for prefix in ("", "contr.")
    for scheme in ("treatment", "SAS", "sum", "helmert", "sdif", "poly")
}
_HINTS = {
    "%": "The operators with a percent sign are %in%, %% and %/%.",
    "`": "This backtick is never closed.",
    **dict.fromkeys("\"'", "This quote is never closed."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),
    **dict.fromkeys("−–∼˜", "Retype this character: it only looks like an operator."),
}


class _Token(NamedTuple):
    kind: str  # "number", "name", "quoted", "string", "end", or the symbol itself
    text: str
    start: int
    end: int


def parse_formula(source: str) -> tuple[Node | None, Node]:
    """Return the left side of a formula, if it has one, and its right side."""
    if not isinstance(source, str):
        raise FormulaError(f"the formula must be text such as 'y ~ s(x)', not {type(source).__name__}")
    if len(source) > MAX_LENGTH:
        raise FormulaError(f"the formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}")
    parser = Parser(source)
    left = None if parser.next.kind == "~" else parser.expression()
    parser.expect("~", "a formula needs '~' after the response, as in y ~ s(x)")
    parser.among_terms = True
    right = parser.expression()
    parser.expect("end", "expected an operator such as '+'")
    return left, right


def _tokenize(source: str) -> list[_Token]:
    tokens, at = [], 0
    while at < len(source):
        match = _TOKEN.match(source, at)
        if match is None:
            hint = _HINTS.get(source[at], "A column name with such characters goes in `backticks`.")
            raise FormulaError(underline(f"unexpected character {source[at]!r}. {hint}", source, at, at + 1))
        kind, text = str(match.lastgroup), match.group()
        if kind != "space":
            tokens.append(
                _Token(_SPELLINGS.get(text, text) if kind == "symbol" else kind, text, *match.span())
            )
        at = match.end()
    return [*tokens, _Token("end", "", at, at + 1)]


class Parser:
    """Reads R's expressions from a text, by precedence climbing."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = _tokenize(source)[::-1]
        self.nesting = 0
        self.among_terms = False  # elsewhere an expression is computed, and || is a spelling of |

    @property
    def next(self) -> _Token:
        return self.tokens[-1]

    def fail(self, message: str, token: _Token) -> FormulaError:
        return FormulaError(underline(message, self.source, token.start, token.end))

    def expect(self, kind: str, message: str) -> _Token:
        if self.next.kind == kind:
            return self.tokens.pop()
        if self.next.kind in ("name", "number"):
            message += ". A column name with spaces, or a leading digit, goes in `backticks`."
        elif self.next.kind == "~":
            message += ". Several formulas go in a Python list, as in ['y ~ s(x)', '~ s(z)']."
        raise self.fail(message, self.next)

    def expression(self, weakest: int = 0) -> Node:
        """Parse operands joined by operators that bind at least as tightly as `weakest`."""
        first = self.next
        self.check_depth(self.nesting, first)
        self.nesting += 1
        node = self.operand()
        while self.next.kind in ("[", "$"):
            node = self.index(node, self.tokens.pop())
            self.check_depth(node.depth, first)
        while (level := _PRECEDENCE.get(self.next.kind, -1)) >= weakest:
            operands, operators = [node], []
            while _PRECEDENCE.get(self.next.kind) == level:
                operator = self.tokens.pop().kind
                operators.append(operator if self.among_terms else operator.replace("||", "|"))
                operands.append(self.expression(level if level == _POWER else level + 1))
            node = Chain(self.source, node.start, operands[-1].end, tuple(operands), tuple(operators))
            if level == _PRECEDENCE["<"] and len(operators) > 1:
                raise node.error("comparisons cannot be chained. Write (a < x) & (x < b).")
        self.nesting -= 1
        self.check_depth(node.depth, first)
        return node

    def check_depth(self, depth: int, token: _Token) -> None:
        if depth > MAX_DEPTH:
            raise self.fail(f"the formula is nested {depth} or more deep; the limit is {MAX_DEPTH}", token)

    def operand(self) -> Node:
        token = self.tokens.pop()
        place = (self.source, token.start, token.end)
        match token.kind:
            case "number":
                return Literal(*place, float(token.text.rstrip("L")))
            case "string":
                return Literal(*place, re.sub(r"""\\(["'\\])""", r"\1", token.text[1:-1]))
            case "quoted":
                return Name(*place, token.text[1:-1])
            case "name" if token.text in CONSTANTS:
                return Literal(*place, CONSTANTS[token.text])
            case "name":
                name = Name(*place, token.text.rpartition("::")[2])
                return self.call(name, self.tokens.pop()) if self.next.kind == "(" else name
            case "[":
                return self.call(Name(*place, "c"), token)
            case "+" | "-" | "!":
                inner = self.expression(_NOT if token.kind == "!" else _SIGN)
                return Unary(self.source, token.start, inner.end, token.kind, inner)
            case "(":
                inner = self.expression()
                if self.next.kind == ",":
                    raise self.fail("unexpected ','. Write a vector as c(5, 5) or [5, 5].", self.next)
                return Unary(self.source, token.start, self.close(token).end, "(", inner)
        raise self.fail(
            "the formula ends too early" if token.kind == "end" else f"unexpected {token.text!r}", token
        )

    def close(self, opening: _Token) -> _Token:
        if self.next.kind == "end":
            raise self.fail(f"this {opening.text!r} is never closed", opening)
        closing = ")" if opening.kind == "(" else "]"
        return self.expect(closing, f"expected ',' or {closing!r}")

    def call(self, function: Name, opening: _Token) -> Call:
        arguments: list[Node] = []
        keywords: list[Name | None] = []
        seen = set()
        among_terms, self.among_terms = self.among_terms, False
        while self.next.kind not in (")", "]", "end"):
            node, keyword = self.optional() if function.name == "C" else self.expression(), None
            if self.next.kind == "=" and isinstance(node, Name):
                if node.name in seen:
                    raise node.error(f"the argument {node.name!r} is given twice")
                seen.add(node.name)
                self.tokens.pop()
                keyword, node = node, self.expression()
            if function.name == "C" and arguments and (keyword is None or keyword.name == "contr"):
                node = _as_contrasts(node)
            arguments.append(node)
            keywords.append(keyword)
            if self.next.kind != ",":
                break
            self.tokens.pop()
        self.among_terms = among_terms
        end = self.close(opening).end
        return Call(self.source, function.start, end, function, tuple(arguments), tuple(keywords))

    def optional(self) -> Node:
        """Parse an argument that may be left out, as in ``M[, 1]`` and ``C(g, , 2)``."""
        if self.next.kind in (",", "]"):
            return Word(self.source, self.next.start, self.next.end, None)
        return self.expression()

    def index(self, target: Node, opening: _Token) -> Index:
        """Parse what follows ``$``, ``[`` or ``[[``."""
        symbol = opening.text
        if symbol == "$":
            if self.next.kind not in ("name", "quoted", "string"):
                raise self.fail("a name must follow '$'", opening)
            last = self.tokens.pop()
            name = last.text if last.kind == "name" else last.text[1:-1]
            indices: list[Node] = [Word(self.source, last.start, last.end, name)]
        else:
            if self.next.kind == "[" and self.next.start == opening.end:
                symbol += self.tokens.pop().text
            indices = self.indices()
            for _ in symbol:
                last = self.close(opening)
        function = Name(self.source, opening.start, opening.end, symbol)
        arguments = (target, *indices)
        return Index(self.source, target.start, last.end, function, arguments, (None,) * len(arguments))

    def indices(self) -> list[Node]:
        among_terms, self.among_terms = self.among_terms, False
        indices = [self.optional()]
        while self.next.kind == ",":
            self.tokens.pop()
            indices.append(self.optional())
        self.among_terms = among_terms
        return indices


def _as_contrasts(node: Node) -> Node:
    """Take the `sum` of ``C(g, sum)`` for the name of some contrasts, and not of a column."""
    if isinstance(node, Name) and node.name in CONTRAST_NAMES:
        return Word(node.source, node.start, node.end, node.name)
    return node
