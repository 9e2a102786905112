"""Cubic smoothing splines from a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gamformula.data.response import frame_with_response
from gamformula.errors import FormulaError, choose, warn
from gamformula.families import Gaussian
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.models.smoothing_spline.model import SplineModel, SplineTraining
from gamformula.models.smoothing_spline.numerics import search
from gamformula.models.smoothing_spline.numerics.criteria import Pooled
from gamformula.models.smoothing_spline.numerics.smoother import FittedSpline
from gamformula.models.smoothing_spline.result import SplineFit
from gamformula.threads import numerics

_LEAST_KNOTS = 3
_NARROWEST_BULK = 1e-13  # as a share of the range; below it, the λ that the bulk needs is out of reach
_WIDEST_END_GAP = 0.99  # as a share of the range
_NO_RESIDUAL_DF = 1e-9
_INTERPOLATING = 0.9  # degrees of freedom per row


def smooth_spline(
    formula: str,
    data: Any,
    df: float | None = None,
    lam: float | None = None,
    method: str = "GCV",
    *,
    weights: Any = None,
    env: Mapping[str, Any] | None = None,
) -> SplineFit:
    """Fit a cubic smoothing spline with a knot at every distinct value, in time linear in the rows.

    It minimises ``Σ w (y − f(x))² + lam ∫ f″²``, as R's ``smooth.spline(all.knots=TRUE)`` does.

    Parameters
    ----------
    formula : str
        A response and one numeric predictor, such as ``"wage ~ age"``.
    data : table
        As for `gam`.
    df : float, optional
        The effective degrees of freedom, from 2 (a straight line) to the number of distinct values.
    lam : float, optional
        The smoothing parameter, on R's scale: x is mapped to [0, 1], and the weights have a mean of 1.
    method : {"GCV", "LOOCV"}
        The score to minimise if neither `df` nor `lam` is given: generalized or leave-one-out
        cross-validation. The second leaves out tied rows together, as R does.
    weights, env
        As for `gam`.

    Returns
    -------
    SplineFit

    Raises
    ------
    FormulaError
        For a formula with other than one predictor, or an argument that makes no sense.
    DataError
        For too few distinct values, or data that `gam` would refuse.

    Examples
    --------
    >>> import gamformula as gf
    >>> round(gf.smooth_spline("y ~ age", gf.datasets.example(), df=6).edf, 3)
    6.0
    """
    method = choose("method", method, ("GCV", "LOOCV"))
    df, lam = _at_least(df, "df", 2), _at_least(lam, "lam", 0)
    if df is not None and lam is not None:
        raise FormulaError("df and lam each fix the smoothness. Pass one of them, not both.")
    with numerics():
        fit = _fit(formula, Table(data), df, lam, method, weights=weights, env=env)
    for message in fit.warnings:
        warn(message)
    return fit


def _fit(
    text: str, table: Table, df: float | None, lam: float | None, method: str, **arguments: Any
) -> SplineFit:
    formula = expand_formula(text, table.names)
    use = Use(_predictor(formula), "number")
    frame, response, notes = frame_with_response(formula, table, [use], Gaussian(), **arguments)
    x, y, weights = frame.rows.numbers(use.key).copy(), response.y.copy(), response.weights.copy()
    centre, size, unit = float(y.mean()), float(np.ptp(y)), float(weights.mean())
    pooled, knot_of = Pooled.of(x, (y - centre) / size, weights / unit)
    _check_knots(pooled, use.node, df)

    given = runner_up_df = None
    if df is not None:
        given = "df"
        lam = search.lam_for_df(pooled, df)
    elif lam is not None:
        given = "lam"
    else:
        if method == "LOOCV":
            _check_ends(pooled, use.node)
        lam, runner_up_df = search.best_lam(pooled, method)
    smoother = pooled.smoother(lam)
    smoothed = smoother.apply(pooled.means)
    values = size * (pooled.means - smoothed.residuals)
    squares = pooled.weights * smoothed.residuals**2
    edf = float(smoother.leverage.sum())
    residual_df = pooled.residual_df(smoother.one_minus_leverage)
    if runner_up_df is not None and runner_up_df < _INTERPOLATING * len(y) < edf:
        notes.append(
            f"{method} is lowest for a curve that passes through almost every row, which can be "
            f"chance or correlated errors. It has another minimum at df={runner_up_df:.3g}; "
            "pass that for a smoother fit."
        )
    residual_sum = unit * size**2 * (pooled.pure_error + float(squares.sum()))
    model = SplineModel(
        formula=formula.text,
        recipe=frame.recipe,
        spline=FittedSpline(
            pooled.knots, pooled.weights, lam, values, size * smoothed.slopes, size * smoothed.curvatures
        ),
        centre=centre,
        weight_unit=unit,
        method=method,
        given=given,
        nobs=len(y),
        edf=edf,
        residual_df=residual_df,
        scale=residual_sum / residual_df if residual_df > _NO_RESIDUAL_DF else np.nan,
        score=size**2 * pooled.score(squares, smoother.one_minus_leverage, 1, method),
        missing=frame.missing,
        warnings=tuple(notes),
    )
    return SplineFit(model, SplineTraining(frame.index, x, y, weights, centre + values[knot_of]))


def _predictor(formula: Formula) -> Node:
    nodes = [node for term in formula.terms for node in term]
    if extra := [*formula.smooths, *formula.offsets, *nodes[1:]]:
        raise extra[0].error(
            "a smoothing spline takes one bare predictor, as in y ~ x. For smooths, offsets or "
            "further terms, use gf.gam."
        )
    if not (nodes and formula.intercept):
        raise FormulaError(
            f"a smoothing spline needs one predictor and the intercept, as in y ~ x, not {formula.text}"
        )
    return nodes[0]


def _check_knots(pooled: Pooled, node: Node, df: float | None) -> None:
    knots = pooled.knots
    count = f"{node.label} has {len(knots):,} distinct value{'s' * (len(knots) > 1)}"
    if len(knots) < _LEAST_KNOTS:
        raise node.data_error(f"{count}, and a smoothing spline needs {_LEAST_KNOTS}. Use gf.lm.")
    if df is not None and df > len(knots):
        raise node.data_error(f"{count}, so df can be at most that, not {df:g}")
    if not pooled.interquartile_share > _NARROWEST_BULK:
        raise node.data_error(
            f"{node.label} has the value {knots[np.abs(knots - np.median(knots)).argmax()]:g}, far from "
            "the others. Correct or remove it, or transform the predictor."
        )


def _check_ends(pooled: Pooled, node: Node) -> None:
    for end in (0, -1):
        if pooled.gaps[end] > _WIDEST_END_GAP:
            raise node.data_error(
                f"{node.label} has the value {pooled.knots[end]:.10g}, so far from the others that predicting "
                'it would decide the leave-one-out score. Correct or remove it, or use method="GCV".'
            )


def _at_least(value: Any, name: str, least: float) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not (isinstance(value, int | float | np.number) and value >= least):
        shown = repr(value) if np.isscalar(value) else f"a {type(value).__name__}"
        raise FormulaError(f"{name} must be a number of at least {least}, not {shown}")
    return float(value)
