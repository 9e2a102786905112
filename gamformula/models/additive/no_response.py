"""Set up a formula that has no response, such as ``~ s(x)``."""

from dataclasses import replace
from typing import Any

from gamformula.errors import DataError
from gamformula.families import Response
from gamformula.formula.parse import parse_formula
from gamformula.formula.reading import names_in
from gamformula.formula.syntax import Literal, quote_name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.models.additive.hooks.base import FamilyHooks

NO_RESPONSE = Literal("", 0, 0, None)  # the response while the terms are expanded


class NoResponseHooks(FamilyHooks):
    """Stand in for the response with something that every row has, whatever the types of its columns."""

    def informs_when_constant(self, response: Response) -> bool:
        return True

    def rewrite(self, formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
        nodes = [*(node for term in formula.terms for node in term), *formula.smooths, *formula.bars]
        columns = [name.name for name in names_in(nodes) if name.name in table] or table.names
        if not columns:
            raise DataError("the data has no columns")
        _, stand_in = parse_formula(f"~ is.na({quote_name(columns[0])})")
        return replace(formula, response=stand_in), weights
