"""Test whether a smooth is more than a straight line."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg

from gamformula.design.curve import Curve
from gamformula.design.terms import Design, Term
from gamformula.errors import warn
from gamformula.inference.lines import EXACT, Lines, find_lines, less_projection
from gamformula.inference.posterior import Posterior
from gamformula.inference.tables import shown_statistic, table
from gamformula.inference.zero_variance import random_effect_test, random_places
from gamformula.linalg import EPSILON, Array, NotPositiveDefinite, orthogonal_complement, symmetric_root
from gamformula.matrix import Transform

# The model already has a line if its unpenalised terms leave no more of that line's square than
# rounding error, or than a few times the share that is not linear anyway.
_ROUNDING, _SHARE_MULTIPLE = 1e-9, 3
_SOLVING_ERROR = 1e-10  # relative to the coefficients
_UNTESTED = (0.0, np.nan, np.nan)


def nonlinearity_table(posterior: Posterior, design: Design, residual_df: float) -> pd.DataFrame:
    """Test each smooth's departure from a line as a random effect, with the line as a fixed effect."""
    posterior = replace(posterior, scale=max(posterior.scale, _rounding_scale(posterior, design)))
    rows = {}
    for term in design.smooths:
        curve = design.layout.penalised[term.source].curve
        if curve is None or curve.groups:
            continue
        try:
            rows[term.label] = _test_beyond_lines(posterior, design, curve, term, residual_df)
        except NotPositiveDefinite:
            rows[term.label] = (np.nan, np.nan, np.nan)
            warn(
                f"{term.label} cannot be tested, because the data cannot settle its straight part without a "
                "penalty. Simplify the model."
            )
    return table(rows, ["edf", "statistic", "p_value"])


def _rounding_scale(posterior: Posterior, design: Design) -> float:
    """Return a scale that rounding error stays well below. With noise-free data it must not pass for a curve."""
    squares = np.abs(posterior.information.diagonal()) * posterior.coefficients**2
    # Intercepts may be huge, but only their own last digits are lost.
    smooth_squares = sum(squares[design.internal(term)].sum() for term in design.smooths)
    return float((16 * EPSILON) ** 2 * squares.sum() + _SOLVING_ERROR**2 * smooth_squares)


def _test_beyond_lines(
    posterior: Posterior, design: Design, curve: Curve, term: Term, residual_df: float
) -> tuple[float, float, float]:
    """Return one term's edf beyond its lines, the statistic and the p-value."""
    own = design.internal(term)
    if own.start == own.stop or not (residual_df > 0 and posterior.scale > 0):
        return _UNTESTED
    if not posterior.can_test(own):
        return np.nan, np.nan, np.nan
    free, others = find_lines(curve, term)
    beyond_all_lines = own.stop - own.start - free.shape[1] - len(others.nonlinear_shares)
    if not beyond_all_lines:
        return _UNTESTED
    lacking = _lacking_from_model(posterior, own, free, others)
    # A near line that is not needed is a curve like any other. An exact one repeats another term.
    repeated = ~lacking & (others.nonlinear_shares < EXACT)
    in_order = np.hstack([others.coefficients[:, lacking], others.coefficients[:, repeated]])
    penalised = np.linalg.qr(in_order)[0]
    beyond = slice(own.start + free.shape[1] + penalised.shape[1], own.stop)
    freed = _with_free_lines(posterior, own, free, penalised, int(repeated.sum()))
    test = random_effect_test(freed, beyond, random_places(design, term), residual_df)
    return max(freed.edf[beyond].sum(), 0.0), shown_statistic(test, residual_df), test.p_value


def _lacking_from_model(posterior: Posterior, own: slice, free: Array, lines: Lines) -> Array:
    """Mark those of a term's lines that no unpenalised part of the model supplies.

    To free any other, such as a constant beside the intercept, would leave the model unidentified.
    """
    lacking = np.zeros(len(lines.nonlinear_shares), dtype=bool)
    if not len(lacking):
        return lacking
    others = _unpenalised_elsewhere(posterior, own)
    information = posterior.information.block(np.concatenate([others, np.arange(own.start, own.stop)]))
    sizes = np.sqrt(np.abs(information.diagonal()) + 1e-300)
    # These few rows have the inner products of the model matrix's weighted columns, each scaled to length one.
    columns = symmetric_root(information / np.outer(sizes, sizes))
    other_columns, own_columns = np.hsplit(columns, [len(others)])
    own_sizes = sizes[len(others) :]
    own_columns = own_columns * own_sizes
    supplied = linalg.orth(
        np.hstack([other_columns, own_columns @ free / own_sizes.max()]), np.sqrt(_ROUNDING)
    )
    for at, (line, share) in enumerate(zip(lines.coefficients.T, lines.nonlinear_shares, strict=True)):
        values = own_columns @ line
        left = values - supplied @ (supplied.T @ values)
        rounding = _ROUNDING * np.sum((own_sizes * line) ** 2)
        if left @ left > rounding + _SHARE_MULTIPLE * share * (values @ values):
            lacking[at] = True
            supplied = np.column_stack([supplied, left / np.linalg.norm(left)])
    return lacking


def _unpenalised_elsewhere(posterior: Posterior, own: slice) -> Array:
    """Return the places of the other terms' coefficients whose penalty is nothing beside their information."""
    information = posterior.information.diagonal()
    unpenalised = posterior.hessian.diagonal() - information <= _ROUNDING * np.abs(information)
    unpenalised[posterior.information.dense_size :] = False  # a large random effect
    unpenalised[own] = False
    return np.flatnonzero(unpenalised)


def _with_free_lines(
    posterior: Posterior, own: slice, free: Array, penalised: Array, repeated: int
) -> Posterior:
    """Refit the working model with the lines first among the term's coefficients, and unpenalised.

    The last `repeated` of the lines are in the model twice, so any penalty of their own holds them at zero.
    """
    # A root of the penalty keeps its weak parts accurate beside the strong.
    root = posterior.total_penalty.root(own)
    lines = np.hstack([free, penalised])
    rest = orthogonal_complement(lines)
    # A curve's penalty is now the least that adding any line can make it.
    _, singular_values, axes = np.linalg.svd(
        less_projection(root @ rest, root @ penalised), full_matrices=False
    )
    rotation = Transform((own.start, np.hstack([lines, rest @ axes.T]).T))

    holding = np.full(repeated, posterior.information.diagonal()[own].max())
    diagonal = np.concatenate([np.zeros(lines.shape[1] - repeated), holding, singular_values**2])
    changed = posterior.total_penalty.with_diagonal(own, diagonal)
    freed = replace(
        posterior, information=rotation.congruent(posterior.information), penalty=changed, log_sp=np.zeros(0)
    )
    if posterior.sandwich:
        freed = replace(freed, sandwich=posterior.sandwich.transformed(rotation, posterior.information.size))
    working_score = rotation @ (posterior.hessian @ posterior.coefficients)
    return replace(freed, coefficients=freed.inverse @ working_score)
