"""Test whether a smooth is more than a straight line.

The line is a fixed effect, and the rest of the smooth a random effect whose variance is tested. All other terms
keep their fitted penalties. The term's own smoothing parameters play no part, so their estimation cannot bias the test.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from gamformula.design.curve import Curve
from gamformula.design.terms import Design, Term
from gamformula.errors import warn
from gamformula.inference.likelihood_ratio import Components, likelihood_ratio_test
from gamformula.inference.lines import EXACT, Lines, find_lines, less_projection
from gamformula.inference.posterior import Posterior
from gamformula.inference.satterthwaite import Satterthwaite
from gamformula.inference.tables import table
from gamformula.linalg import (
    EPSILON,
    Array,
    Cholesky,
    NotPositiveDefinite,
    eigh,
    orthogonal_complement,
    symmetric_root,
    unit_vectors,
)
from gamformula.matrix import Transform

# The model already has a line if its unpenalised terms leave no more of that line's square than
# rounding error, or than a few times the share that is not linear anyway.
_ROUNDING, _SHARE_MULTIPLE = 1e-9, 3
_SOLVING_ERROR = 1e-10  # relative to the coefficients
_UNINFORMED, _UNPENALISED = 1e-9, 1e-13  # shares of a component's posterior precision
_UNTESTED = (0.0, np.nan, np.nan)


def nonlinearity_table(
    posterior: Posterior, design: Design, residual_df: float, mixed: Satterthwaite | None
) -> pd.DataFrame:
    """Test each smooth against a line, or a plane."""
    posterior = replace(posterior, scale=max(posterior.scale, _rounding_scale(posterior, design)))
    if posterior.shift is not None:  # the test is of a penalised fit, which loess's own is not
        penalised = posterior.coefficients - posterior.inverse @ posterior.shift
        posterior = replace(posterior, coefficients=penalised, shift=None)
    rows = {}
    for term in design.smooths:
        curve = design.layout.penalised[term.source].curve
        if curve is None or curve.groups:
            continue
        df = mixed.of_smooth(term) if mixed else residual_df
        try:
            rows[term.label] = _test_beyond_lines(posterior, design, curve, term, df)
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
    freed = partial(_with_free_lines, posterior, own, free, penalised, int(repeated.sum()))
    edf = freed(posterior.total_penalty.root(own)).edf[beyond].sum()
    components = _components(freed(_balanced_root(posterior, own)), beyond)
    if not len(components.gains):
        return _UNTESTED
    return max(edf, 0.0), *likelihood_ratio_test(components, residual_df)


def _balanced_root(posterior: Posterior, own: slice) -> Array:
    """Return a root of a term's penalty where that matches the information, whatever the response."""
    penalty, information = posterior.penalty, posterior.information
    root = penalty.at(penalty.ranges(information).middle).root(own)
    weights, precision = np.sum(root**2, axis=0), information.diagonal()[own]
    both = (weights > 0) & (precision > 0)
    if not both.any():
        return root
    return root * np.exp(np.mean(np.log(precision[both] / weights[both])) / 2)  # its `sp` may be given


def _components(freed: Posterior, beyond: slice) -> Components:
    """Split the estimate b̂ of a term's curves into parts that are independent under the null hypothesis.

    Let LLᵀ be their block of H⁻¹, S their penalty, and LᵀSL = UΔUᵀ. Then UᵀL⁻¹b̂ has the variances φ(1 − δₛ), and
    μₛ = (1 − δₛ) / δₛ. A curve with no penalty is taken to be as likely as the smoothest that has one.
    """
    lower = Cholesky(freed.inverse.block(beyond)).lower
    shrinkage, vectors = eigh((lower.T * freed.total_penalty.matrix.diagonal[beyond]) @ lower)
    informed = 1 - shrinkage > _UNINFORMED
    shrinkage, vectors = shrinkage[informed], vectors[:, informed]
    loadings = linalg.solve_triangular(lower.T, vectors, check_finite=False)

    variances = 1 - shrinkage
    if freed.sandwich:
        on_score = freed.inverse @ (
            unit_vectors(np.arange(beyond.start, beyond.stop), freed.inverse.size) @ loadings
        )
        variances = np.maximum(variances + freed.sandwich.excess_of(on_score).diagonal(), _UNINFORMED**2)
    is_penalised = shrinkage > _UNPENALISED
    gains = (1 - shrinkage) ** 2 / (variances * np.where(is_penalised, shrinkage, 1))
    gains[~is_penalised] = gains[is_penalised].max(initial=0) or 1
    return Components((freed.coefficients[beyond] @ loadings) ** 2 / (variances * freed.scale), gains)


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
    posterior: Posterior, own: slice, free: Array, penalised: Array, repeated: int, root: Array
) -> Posterior:
    """Refit the working model with the lines first among the term's coefficients, and unpenalised.

    The last `repeated` of the lines are in the model twice, so any penalty of their own holds them at zero.
    The term's penalty is given by a `root`, which keeps its weak parts accurate beside the strong.
    """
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
