"""The grouped family needs each row's index, in new data too."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gamformula.data.base import Chunk
from gamformula.families import Family, GroupedFamilies, Response
from gamformula.formula.parse import Parser
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.formula.values import Numeric
from gamformula.inference.held_out import Outcome
from gamformula.linalg import Array
from gamformula.models.additive.hooks.base import FamilyHooks, bound_columns
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared


class GroupedHooks(FamilyHooks):
    """The grouped family's hooks."""

    def rewrite(self, formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
        response = formula.response
        width = len(bound_columns(response))
        if isinstance(response, Name) and response.name in table:
            column = table.column(response.name)
            width = column.width if isinstance(column, Numeric) else 1
        if width != 2:
            raise response.error(
                "the gfam family needs cbind(y, index) here, where the index counts the families from 1"
            )
        return formula, weights

    def uses(self, formula: Formula) -> list[Use]:
        _, *index = bound_columns(formula.response)
        node = index[0] if index else Parser(f"{formula.response.label}[, 2]").expression()
        return [Use(node, "region")]  # a factor that can have no new levels

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        """Tell the family where its index is, and its members' means over all the rows."""
        family = prepared.family
        assert isinstance(family, GroupedFamilies)
        totals, weights = prepared.data.sum(partial(_totals, len(family.means)))
        family = family.with_means(totals / weights)
        family.index_key = self.uses(prepared.formulas[0])[0].key
        return super().optimise(replace(prepared, family=family), options)

    def outcomes(self, family: Family, response: Response, eta: Array, scale: Array | float) -> list[Outcome]:
        """Keep each member's rows apart, since their means are in other units."""
        (means, variances), outcomes = family.moments(response, eta), []
        for number in np.unique(response.columns):
            own = response.columns == number
            values = (column[own] for column in (means, means, response.y, response.weights, variances))
            outcomes.append(Outcome(f"family {number:g}", *values)._replace(rows=own))
        return outcomes


def _totals(count: int, chunk: Chunk) -> Array:
    """Sum the weighted responses and the weights of each member's rows."""
    response = chunk.response
    places = response.columns.astype(np.intp) - 1
    return np.array(
        [np.bincount(places, own, count) for own in (response.weights * response.y, response.weights)]
    )
