"""Fit a model with s(x, df=) or lo() terms, whose penalties must suit the weights of the fit that they give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gamformula.bases.held import HeldPenalty
from gamformula.design.held import HeldTerm, joint_asymmetry
from gamformula.fit.asymmetry import backfitted
from gamformula.fit.problem import Problem
from gamformula.matrix import Symmetric
from gamformula.models.additive.stages import Optimum

_MAX_ROUNDS = 30
_LEAST_SHARE, _RECOVERY = 1 / 4, 1.25  # of a move, and its growth in a round that does not swing back
_TOLERANCE = 1e-3  # the relative change in a term's information; its df changes by about a quarter of that


def fit_held(
    fit: Callable[[Mapping[str, HeldPenalty]], Optimum],
    terms: Sequence[HeldTerm],
    raw: Problem,
    information: Symmetric,
    rough: bool,
) -> Optimum:
    """Alternate between the penalties and the fit until the weights settle.

    `raw` is the problem in the layout's columns, and `information` is its XᵀWX at the starting values. A `rough` fit
    takes one round.
    """
    for term in terms:
        term.check(information)
    has_fixed_weights = raw.family.linear and not len(raw.parameters)
    columns = np.r_[tuple(term.columns for term in terms)]
    share, last_change, last_move = 1.0, np.inf, np.zeros(information.size)
    for _ in range(_MAX_ROUNDS):
        penalties = {term.label: term.penalty(information) for term in terms}
        optimum = _with_own_smoothers(fit(penalties), penalties)
        if rough or optimum.best.failure or has_fixed_weights:
            return optimum
        measured = _information_at(optimum, raw)
        change = max(_change(information, measured, term.columns) for term in terms)
        if change <= _TOLERANCE:
            return optimum
        move = measured.diagonal() - information.diagonal()
        is_swinging = change >= last_change and move[columns] @ last_move[columns] < 0
        share = max(share / 2, _LEAST_SHARE) if is_swinging else min(_RECOVERY * share, 1.0)
        information, last_change, last_move = information * (1 - share) + measured * share, change, move
    return replace(optimum, best=replace(optimum.best, failure="weights of the held smooths"))


def _with_own_smoothers(optimum: Optimum, penalties: Mapping[str, HeldPenalty]) -> Optimum:
    asymmetry = joint_asymmetry(optimum.design, penalties)
    if asymmetry is None or optimum.best.failure:
        return optimum
    return replace(optimum, best=backfitted(optimum.problem, optimum.best, *asymmetry))


def _information_at(optimum: Optimum, raw: Problem) -> Symmetric:
    """Return XᵀWX in the layout's columns, with Fisher's weights at an optimum."""
    columns = optimum.design.to_columns @ optimum.coefficients
    problem = raw.with_parameters(optimum.best.parameters).relinearised(columns)
    return problem.quadratic(columns, expected=True).information


def _change(before: Symmetric, after: Symmetric, columns: slice) -> float:
    old, new = before.diagonal()[columns], after.diagonal()[columns]
    return float(np.abs(new - old).sum() / np.abs(new).sum())
