"""Parse an argument that is R code with one-sided formulas in it, such as ``corAR1(form = ~ t | g)``."""

from gamformula.formula.parse import Parser
from gamformula.formula.syntax import Node, Unary


class _OneSidedParser(Parser):
    def operand(self) -> Node:
        if self.next.kind != "~":
            return super().operand()
        tilde = self.tokens.pop()
        inner = self.expression()
        return Unary(self.source, tilde.start, inner.end, "~", inner)


def parse_code(source: str) -> Node:
    """Parse one expression. A one-sided formula in it is a `Unary` with the operator "~"."""
    parser = _OneSidedParser(source.replace("nlme::", ""))
    node = parser.expression()
    parser.expect("end", "expected the end of the text")
    return node
