"""Read lme4's bar terms, such as ``(1 + x | g)``: what varies, and between which groups."""

from dataclasses import dataclass, replace

from gamformula.formula.rows import Use
from gamformula.formula.syntax import Chain, Grouping, Node, Unary
from gamformula.formula.terms import Formula, expand_terms, term_label


@dataclass(frozen=True)
class Bar:
    """Coefficients that vary between the levels of one factor, with a covariance matrix of their own.

    Attributes
    ----------
    node : Unary
        The term as it was written, which ``||`` or ``/`` makes into several of these.
    effects : Formula
        The terms whose coefficients vary.
    left : str
        How those are spelled before the bar.
    grouping : Grouping
    """

    node: Unary
    effects: Formula
    left: str
    grouping: Grouping

    @property
    def label(self) -> str:
        return f"({self.left} | {self.grouping.label})"

    @property
    def group(self) -> Use:
        return Use(self.grouping, "grouping")

    @property
    def uses(self) -> list[Use]:
        return [*(Use(node, "term") for term in self.effects.terms for node in term), self.group]

    def other_names(self, suffix: str) -> list[str]:
        """List what else a user may call it. `suffix` marks a linear predictor after the first."""
        terms = [term_label(term) for term in self.effects.terms]
        lefts = [" + ".join([str(int(self.effects.intercept)), *terms]), self.left]
        if self.effects.intercept and terms:
            lefts.append(" + ".join(terms))
        factors = [node.label for node in self.grouping.factors]
        groups = [":".join(factors), ":".join(reversed(factors))]
        insides = [self.node.operand.label, *(f"{left} | {group}" for left in lefts for group in groups)]
        spellings = [spelling + suffix for inside in insides for spelling in (f"({inside})", inside)]
        return list(dict.fromkeys([*spellings, *groups]))


def read_bars(formula: Formula) -> list[Bar]:
    """Expand a formula's bar terms as lme4 does, so that each has one grouping factor and one covariance."""
    return [bar for node in formula.bars for bar in _read_bar(node, formula.response)]


def _read_bar(node: Unary, response: Node) -> list[Bar]:
    inside = node.operand
    assert isinstance(inside, Chain)
    if len(inside.operands) > 2:
        raise inside.error(
            "a term has one bar. Write (1 | a/b) for nested groups, or (1 | a) + (1 | b) for crossed ones."
        )
    left, right = inside.operands
    effects = _side(left, response)
    if not (effects.intercept or effects.terms):
        raise left.error(f"nothing is left to vary. For a random intercept, write (1 | {right.label}).")
    blocks = _one_for_each_term(effects) if inside.operators == ("||",) else {left.label: effects}
    groupings = _groupings(right, response)
    return [Bar(node, own, text, grouping) for text, own in blocks.items() for grouping in groupings]


def _side(node: Node, response: Node) -> Formula:
    """Expand one side of the bar."""
    for part in node.walk():
        if part.label == ".":
            raise part.error("a bar term must name its variables")
    side = expand_terms(node, response, [], node.label)
    for smooth in side.smooths:
        raise smooth.error(
            'a smooth cannot be inside a bar term. For a random curve in each group, write s(x, g, bs="fs"), '
            "or use a fixed basis, as in (ns(x, 3) | g)."
        )
    for other in (*side.offsets, *side.bars):
        raise other.error("this cannot be inside a bar term. Add it to the formula as a term of its own.")
    return side


def _one_for_each_term(effects: Formula) -> dict[str, Formula]:
    """Split what is before ``||``. As in lme4, the columns of one term stay together."""
    blocks = {"1": replace(effects, terms=())} if effects.intercept else {}
    for term in effects.terms:
        blocks[f"0 + {term_label(term)}"] = replace(effects, intercept=False, terms=(term,))
    return blocks


def _groupings(node: Node, response: Node) -> list[Grouping]:
    """Expand what follows the bar. Nested groups go from the innermost out: ``a/b`` is ``b:a`` and ``a``."""
    terms = _side(node, response).terms
    if not terms:
        raise node.error("a bar must be followed by the column that holds the groups, as in (1 | subject)")
    is_nested = isinstance(node, Chain) and "/" in node.operators
    if is_nested:
        terms = tuple(term[::-1] for term in terms[::-1])
    return [Grouping(node.source, node.start, node.end, term) for term in terms]
