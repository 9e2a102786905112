"""Families that need more than one run of the engine, or something after it."""

from dataclasses import replace

import numpy as np

from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import CoxPH, Quantile, Tweedie
from gamformula.fit.cox import CoxProblem
from gamformula.inference.culprits import cell_counts, cell_labels, factor_terms
from gamformula.inference.predict import linear_predictors
from gamformula.linalg import Array
from gamformula.models.additive.engine import FitOptions, Optimum, optimise
from gamformula.models.additive.given_sp import optimise_tweedie, random_curve_notes
from gamformula.models.additive.prepare import Prepared
from gamformula.models.additive.quantile import optimise_quantile

_ZERO = 1e-6  # the columns have about unit size
_RUNNING = 0.05  # how far one more Newton step would move a linear predictor


def optimise_family(prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
    """Run the engine, with whatever the family needs around it. Also return the model as it was fitted."""
    if isinstance(prepared.family, Quantile):
        return optimise_quantile(prepared, options)
    run = optimise_tweedie if isinstance(prepared.family, Tweedie) else optimise
    optimum = run(prepared, options)
    optimum = replace(optimum, notes=optimum.notes + random_curve_notes(prepared, options, optimum))
    problem = optimum.problem
    if isinstance(problem, CoxProblem) and isinstance(problem.family, CoxPH):
        problem.family = problem.family.with_baseline(problem.baseline(optimum.coefficients))
        notes = optimum.notes + _infinite_hazards(prepared, optimum, problem)
        optimum = replace(optimum, design=_with_true_aliases(optimum.design, problem), notes=notes)
    return prepared, optimum


def _with_true_aliases(design: Design, problem: CoxProblem) -> Design:
    """Keep the aliases that are zero on the training rows. A baseline hazard absorbs the constant ones."""
    if not design.aliases.size:
        return design
    levels = np.linalg.qr(problem.centres @ design.aliases, mode="r")
    _, values, directions = np.linalg.svd(levels)
    return replace(design, aliases=design.aliases @ directions[np.count_nonzero(values > _ZERO) :].T)


def _infinite_hazards(prepared: Prepared, optimum: Optimum, problem: CoxProblem) -> list[str]:
    """Warn of terms whose coefficients are finite only because the fit's faint ridge holds them."""
    best, layout, rows = optimum.best, prepared.layout, prepared.sample
    if not np.isfinite(best.value):
        return []
    force = problem.restraint(optimum.coefficients)
    step = problem.to_columns @ (best.surrogate.solve(best.x).inverse @ force)
    if np.ptp(problem.matrix.matvec(step)) < _RUNNING:
        return []
    moves = {
        label: np.ptp(linear_predictors(layout, rows, step, None, {label})[0]) for label in layout.labels
    }
    culprits = sorted(label for label, move in moves.items() if move > max(moves.values()) / 20)
    causes = _eventless_cells(prepared, problem.events, culprits)
    return [
        f"separation: the best coefficients of {listing(culprits)} are infinite, so their printed estimates "
        f"and tests mean nothing.{causes} The other terms are unaffected."
    ]


def _eventless_cells(prepared: Prepared, events: Array, culprits: list[str]) -> str:
    """Name the levels of some terms, or the combinations of levels, that have rows but no events."""
    terms = [term for term in factor_terms(prepared.layout) if term.label in culprits]
    sentences = []
    for term, (counts, rows) in zip(terms, cell_counts(terms, prepared.sample, [events]), strict=True):
        if labels := cell_labels(term, np.flatnonzero((counts == 0) & (rows > 0)), prepared.recipe):
            sentences.append(f" There are no events where {term.label} is {listing(labels)}.")
    return "".join(sentences)
