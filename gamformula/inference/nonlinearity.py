"""Test whether a smooth is more than a straight line."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gamformula.design.functional import FunctionalColumns
from gamformula.design.smooth import SmoothColumns
from gamformula.design.terms import Design, Term
from gamformula.fit.penalty import Penalty
from gamformula.inference.posterior import Posterior
from gamformula.inference.significance import random_effect_test, random_places
from gamformula.inference.tables import shown_statistic, table
from gamformula.linalg import Array, orthogonal_complement
from gamformula.matrix import Transform

# The share of a function's square that may be other than linear. Most bases hold lines exactly; those
# with a first-derivative penalty hold them only nearly.
_EXACT, _NEARLY = 1e-14, 0.01


def nonlinearity_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Test each smooth's departure from a line as a random effect, with the line as a fixed effect."""
    rows = {}
    for term in design.smooths:
        source, own = design.layout.sources[term.source], design.internal(term)
        if isinstance(source, FunctionalColumns):
            source = source.smooth
        if not isinstance(source, SmoothColumns):
            continue
        free, penalised = _lines(source, term)
        beyond = slice(own.start + free.shape[1] + penalised.shape[1], own.stop)
        if beyond.start == beyond.stop or not (residual_df > 0 and posterior.scale > 0):
            rows[term.label] = (0.0, np.nan, np.nan)
            continue
        freed = _with_free_lines(posterior, own, free, penalised)
        test = random_effect_test(freed, beyond, random_places(design, term), residual_df)
        rows[term.label] = (freed.edf[beyond].sum(), shown_statistic(test, residual_df), test.p_value)
    return table(rows, ["edf", "statistic", "p_value"])


def _lines(source: SmoothColumns, term: Term) -> tuple[Array, Array]:
    """Return orthonormal internal coefficients for the term's unpenalised lines, and for its other lines."""
    x = source.probe_points()
    values = source.basis.evaluate(x) @ term.to_columns
    straight = x[:, source.basis.extrapolates(x.shape[1])]
    lines = np.linalg.qr(np.column_stack([np.ones(len(x)), straight - straight.mean(axis=0)]))[0]

    def straight_among(basis: Array, tolerance: float) -> Array:
        if not basis.size:
            return basis
        q, r = np.linalg.qr(values @ basis)
        _, bends, vectors = np.linalg.svd(q - lines @ (lines.T @ q), full_matrices=False)
        return np.linalg.qr(basis @ np.linalg.lstsq(r, vectors[bends**2 < tolerance].T)[0])[0]

    size = values.shape[1]
    free = straight_among(np.eye(size)[:, : term.free], _EXACT)
    if free.shape[1] >= straight.shape[1]:
        return free, np.zeros((size, 0))
    found = straight_among(np.eye(size), _NEARLY)
    rest, lengths, _ = np.linalg.svd(found - free @ (free.T @ found), full_matrices=False)
    return free, rest[:, lengths > 0.5]


def _with_free_lines(posterior: Posterior, own: slice, free: Array, penalised: Array) -> Posterior:
    """Refit the working model with the lines first among the term's coefficients, and unpenalised."""
    strength, penalty = posterior.strength, posterior.penalty
    block = np.diag(strength.diagonal[own]) + (0 if strength.dense is None else strength.dense[own, own])
    pulls = block @ penalised
    block = block - pulls @ np.linalg.pinv(penalised.T @ pulls, hermitian=True) @ pulls.T
    lines = np.hstack([free, penalised])
    rest = orthogonal_complement(lines)
    values, vectors = np.linalg.eigh(rest.T @ block @ rest)
    rotation = Transform((own.start, np.hstack([lines, rest @ vectors]).T))

    fixed = strength.total.copy()
    fixed[own] = np.append(np.zeros(lines.shape[1]), np.maximum(values, 0))
    fixed[penalty.size :][penalty.extra[:, own].any(axis=1)] = 0
    changed = Penalty(np.zeros((0, len(fixed))), fixed, penalty.extra, penalty.coupled)
    freed = replace(
        posterior, information=rotation.congruent(posterior.information), penalty=changed, log_sp=np.zeros(0)
    )
    working_score = rotation @ (strength.added_to(posterior.information) @ posterior.coefficients)
    return replace(freed, coefficients=freed.inverse @ working_score)
