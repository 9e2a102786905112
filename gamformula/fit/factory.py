"""Make every `Problem`. The error structure or else the family decides its class."""

from typing import Any

from gamformula.families import CoxPH, Family
from gamformula.fit.correlated import CorrelatedProblem
from gamformula.fit.correlations import Correlation
from gamformula.fit.cox import CoxProblem
from gamformula.fit.error_structure import INDEPENDENT, ErrorStructure
from gamformula.fit.pilot import Pilot
from gamformula.fit.problem import Problem
from gamformula.fit.quadratic import Quadratic
from gamformula.fit.shards import Shards
from gamformula.fit.totals import Totals
from gamformula.matrix import Transform

# A family gets the entry of its nearest ancestor.
PROBLEMS: dict[type, type[Problem]] = {Family: Problem, CoxPH: CoxProblem}


def make_problem(
    shards: Shards,
    family: Family,
    to_columns: Transform,
    totals: Totals,
    errors: ErrorStructure = INDEPENDENT,
) -> Problem:
    """Return the problem of fitting a family to some rows."""
    if isinstance(errors, Correlation):
        return CorrelatedProblem(shards, family, to_columns, totals, errors)
    return _kind(family)(shards, family, to_columns, totals)


def first_pass(
    shards: Shards, family: Family, totals: Totals, errors: ErrorStructure, size: int, pilot: Pilot | None
) -> tuple[Problem, Quadratic, Any]:
    """Return the problem in the shards' own `size` columns, its `start`, and the columns' moments.

    The constraints, and so the coefficients of the fit, depend on the moments. One pass finds all three.
    """
    if isinstance(errors, Correlation):
        problem = CorrelatedProblem(shards, family, Transform(()), totals, errors)
        return problem, *problem.start_with_moments(size)
    return _kind(family).first_pass(shards, family, totals, size, pilot)


def _kind(family: Family) -> type[Problem]:
    return next(PROBLEMS[ancestor] for ancestor in type(family).__mro__ if ancestor in PROBLEMS)
