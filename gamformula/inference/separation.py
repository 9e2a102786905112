"""Detect separation, and name the level or term that causes it."""

import numpy as np

from gamformula.design.parametric import ParametricColumns
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import Binomial, Response
from gamformula.fit.problem import Problem
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.formula.frame import Rows
from gamformula.formula.values import Factor
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array

_NEARLY_PERFECT = 1e-5  # a row's deviance, per unit of weight
_RUNNING = 0.05  # how far one more Newton step would move a linear predictor


def separation_notes(
    problem: Problem, design: Design, posterior: Posterior, rows: Rows, response: Response, deviances: Array
) -> list[str]:
    """Warn if some coefficients are finite only because the fit's faint tilt holds them.

    Without the tilt, the next Newton step would move those rows' linear predictors by about one, and
    all others by nothing. Extreme but finite estimates do not move, so they raise no false alarm.
    """
    sides = problem.family.boundary(response)
    if sides is None or not ((deviances < _NEARLY_PERFECT * response.weights) & (sides != 0)).any():
        return []
    step = design.to_columns @ (posterior.inverse @ problem.tilt_gradient())
    running = linear_predictors(design.layout, rows, step)[0][:, 0] * sides > _RUNNING
    if not running.any():
        return []
    binary = isinstance(problem.family, Binomial)
    source, notes = design.layout.sources[0], []
    assert isinstance(source, ParametricColumns)
    for term in (term for term in source.terms if term.categorical):
        cells = term.cells(rows)
        counts = np.bincount(cells)
        for side, what in ((-1, "no positive case" if binary else "only zeros"), (1, "no negative case")):
            pure = (np.bincount(cells, sides == side) == counts) & (np.bincount(cells, running) > 0)
            if pure.any():
                levels = [
                    _cell_name(term, rows, int((cells == cell).argmax())) for cell in np.flatnonzero(pure)
                ]
                several = len(levels) > 1
                notes.append(
                    f"separation: the level{'s' * several} {listing(levels)} of {term.label} "
                    f"{'have' if several else 'has'} {what}. The coefficients that compare "
                    f"{'them' if several else 'it'} with other levels are infinite, so their "
                    "printed estimates "
                    "and tests mean nothing. The other terms are unaffected."
                )
                running &= ~pure[cells]
    if running.any():
        labels = [label for source in design.layout.sources for label in source.labels if label != INTERCEPT]
        moves = np.array(
            [np.ptp(linear_predictors(design.layout, rows, step, wanted={x})[0][:, 0]) for x in labels]
        )
        culprits = [label for label, move in zip(labels, moves, strict=True) if move > moves.max() / 20]
        notes.append(
            f"separation: {listing(culprits)} predict{'s' * (len(culprits) == 1)} the response "
            "perfectly for some "
            "rows. The best coefficients are infinite, so the printed estimates and tests for "
            f"{'this term' if len(culprits) == 1 else 'these terms'} mean nothing. Simplify the model."
        )
    return notes


def _cell_name(term: CodedTerm, rows: Rows, row: int) -> str:
    factors = [rows.variables[part.key] for part in term.parts]
    return ":".join(factor.levels[factor.codes[row]] for factor in factors if isinstance(factor, Factor))
