"""The search for smoothing parameters, and for any parameters of the problem's own.

It descends to a local optimum, and then from each point where a scan suggests that a better one may lie.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from gamformula.fit import large_sample, pirls, starts
from gamformula.fit.basins import has_few_rows, other_basins
from gamformula.fit.descent import Descent
from gamformula.fit.iterate import Iterate
from gamformula.fit.pilot import Pilot
from gamformula.fit.profile import ProfileDescent
from gamformula.fit.quadratic import Quadratic
from gamformula.linalg import Array

_MAX_RIVALS = 20
_RIVAL_TOLERANCE = 1e-3
_SEPARATED = 0.01  # a deviance
_CERTAIN = 20.0  # a linear predictor


def search(descent: Descent, start: Quadratic, pilot: Pilot | None = None) -> Iterate:
    """Return the best optimum found. `start` is the working model at the `pilot`, or at the family's own start."""
    if isinstance(descent, ProfileDescent):
        best = descent.first_optimum(start)
    else:
        first = starts.from_pilot(descent, start, pilot) if pilot else starts.from_scratch(descent, start)
        best = descent.local_optimum(first)
    if descent.rough:
        return best
    points: Iterator[Array] = chain(_second_start(descent, start), _scan(descent, best))
    for _ in range(_MAX_RIVALS):
        if (x := next(points, None)) is None:
            break
        rival = descent.local_optimum(_jump(descent, start, best, x))
        if rival.beats(best) and not (_separates(descent, rival, best) or _is_erratic(rival, best)):
            best = replace(rival, rounds=best.rounds + rival.rounds)
            points = _scan(descent, best)
    return best


def _second_start(descent: Descent, start: Quadratic) -> Iterator[Array]:
    """If the coefficients can have several modes, yield the smoothness that the response itself calls for.

    The first iterate is often far too smooth, and may have given up rows that this fit keeps.
    """
    family = descent.criterion.family
    if descent.count and not (family.unimodal or family.signed):
        yield starts.best_for(descent, start)


def _scan(descent: Descent, best: Iterate) -> Iterator[Array]:
    """Yield points from which a descent might beat `best`."""
    if _is_hopeless(descent, best):
        return
    # Away from home the surrogate is exact for a linear problem with no parameters, and nearly so with many rows.
    exact = (descent.problem.linear and not len(best.parameters)) or large_sample.is_quadratic(best.surrogate)
    ranges = descent.ranges_at(best.surrogate.model).including(best.log_sp)
    yield from other_basins(best.surrogate, best.x, ranges, exact)


def _is_hopeless(descent: Descent, best: Iterate) -> bool:
    """Tell whether the criterion means nothing here: at a cliff, or with every class predicted exactly."""
    family = descent.criterion.family
    has_classes = family.categorical or (family.discrete and not family.signed)
    separated = has_classes and best.surrogate.model.deviance < _SEPARATED
    return not np.isfinite(best.value) or separated or (family.signed and bool(best.failure))


def _jump(descent: Descent, start: Quadratic, origin: Iterate, x: Array) -> Iterate:
    """Run PIRLS at a distant point. If the coefficients can have several modes, try from the family's start too.

    A fit that has given some rows up has no gradient from them, and so cannot win them back.
    """
    log_sp, parameters = np.split(x, [descent.count])
    problem = descent.problem.with_parameters(parameters)
    moved = descent.move(origin, x, _RIVAL_TOLERANCE)
    if descent.criterion.family.unimodal:
        return moved
    model = problem.quadratic(pirls.damped(start, descent.penalty.at(log_sp)).coefficients)
    if not np.isfinite(model.deviance):
        return moved
    fresh = descent.run_pirls(x, model, _RIVAL_TOLERANCE)
    return fresh if fresh.beats(moved) else moved


def _is_erratic(rival: Iterate, best: Iterate) -> bool:
    """Tell whether a rival owes its score to all but interpolating the rows, when the best so far does not."""
    criterion = rival.surrogate.criterion
    if not (has_few_rows(criterion) and np.isfinite(best.value)):
        return False
    theirs, ours = (criterion.is_erratic(own.surrogate.solve(own.x)) for own in (rival, best))
    return theirs and not ours


def _separates(descent: Descent, rival: Iterate, best: Iterate) -> bool:
    """Tell whether a rival owes its score to predicting some of a few rows exactly, which no criterion punishes."""
    family = descent.criterion.family
    if not ((family.discrete or family.categorical) and has_few_rows(descent.criterion)):
        return False
    theirs, ours = (descent.problem.largest_move(own.coefficients) for own in (rival, best))
    return theirs > max(_CERTAIN, 2 * ours)
