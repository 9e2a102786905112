"""To be written."""

from gamformula.families import Family
from gamformula.fit.problem import Problem
from gamformula.fit.shards import Shards
from gamformula.fit.totals import Totals
from gamformula.matrix import Transform


def make_problem(shards: Shards, family: Family, to_columns: Transform, totals: Totals) -> Problem:
    """Return the kind of problem that a family needs."""
    return Problem(shards, family, to_columns, totals)
