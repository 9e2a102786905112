"""Cubic smoothing splines from a formula, and their result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gamformula.errors import FormulaError, choose, warn
from gamformula.families import Gaussian
from gamformula.formula.curves import warn_if_outside
from gamformula.formula.frame import NewRows, Recipe, Rows, Use
from gamformula.formula.syntax import Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.linalg import Array, numerics
from gamformula.models.prediction import as_pandas, critical_value, with_errors
from gamformula.models.response import frame_with_response
from gamformula.models.smoother import Smoother
from gamformula.report.document import Block, Paragraph, Report, footnotes
from gamformula.report.numbers import significant
from gamformula.spline import search
from gamformula.spline.criteria import Pooled
from gamformula.spline.smoother import Spline

_LEAST_KNOTS = 3
_NARROWEST_BULK = 1e-13  # as a share of the range; below it, the λ that the bulk needs is out of reach
_WIDEST_END_GAP = 0.99  # as a share of the range
_NO_RESIDUAL_DF = 1e-9
_INTERPOLATING = 0.9  # degrees of freedom per row


@dataclass(frozen=True)
class SplineModel:
    """All that prediction and the summary need.

    `spline` is the fit of ``y - centre`` with weights ``weights / weight_unit``. `given` names the
    argument that fixed the smoothness, if one did.
    """

    formula: str
    recipe: Recipe
    spline: Spline
    centre: float
    weight_unit: float
    method: str
    given: str | None
    nobs: int
    edf: float
    residual_df: float
    scale: float
    score: float
    missing: int
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class SplineTraining:
    """The rows of the fit."""

    index: pd.Index
    x: Array
    response: Array
    weights: Array
    fitted: Array


@dataclass(frozen=True, repr=False, eq=False)
class SplineSummary(Report):
    """The summary of a smoothing spline.

    Attributes
    ----------
    formula, method, nobs, edf, lam, scale, score, warnings
        As on the fit.
    knots : int
        The number of distinct values of the predictor.
    residual_df : float
    """

    formula: str
    method: str
    given: str | None
    nobs: int
    knots: int
    edf: float
    residual_df: float
    lam: float
    scale: float
    score: float
    missing: int
    warnings: tuple[str, ...]

    def blocks(self) -> list[Block]:
        source = {"lam": "given", "df": "from df", None: f"chosen by {self.method}"}[self.given]
        figures = [
            f"Smoothing parameter: lambda = {significant(self.lam)} ({source})",
            f"Equivalent degrees of freedom: {self.edf:.3f}",
            f"Residual standard error: {significant(np.sqrt(self.scale))} on {self.residual_df:.1f} degrees of freedom",
            f"{self.method} = {significant(self.score, 5)}  n = {self.nobs}  knots = {self.knots}",
        ]
        call = Paragraph(["Call:", f"smooth_spline(formula = {self.formula})"])
        return [call, Paragraph(figures), *footnotes(self.missing, (), self.warnings)]


class SplineFit(Smoother[SplineModel, SplineTraining]):
    """A smoothing spline fitted by `smooth_spline`.

    Attributes
    ----------
    formula : str
    method : {"GCV", "LOOCV"}
    nobs : int
        The number of rows used.
    edf : float
        The effective degrees of freedom: the trace of the smoother matrix.
    lam : float
        The smoothing parameter, on R's scale.
    score : float
        The criterion of `method` at `lam`, with the weights scaled to a mean of 1.
    scale : float
        The residual variance of a row of weight 1. NaN if the curve passes through every row.
    warnings : tuple of str
        The warnings that the fit gave.
    """

    def __init__(self, model: SplineModel, training: SplineTraining | None) -> None:
        super().__init__(model, training)
        self.formula: str = model.formula
        self.method: str = model.method
        self.nobs: int = model.nobs
        self.edf: float = model.edf
        self.lam: float = model.spline.lam
        self.score: float = model.score
        self.scale: float = model.scale
        self.warnings: tuple[str, ...] = model.warnings

    def __repr__(self) -> str:
        figures = f"lam = {self.lam:.3g}, n = {self.nobs}, edf = {self.edf:.2f}"
        return f"<gamformula.smooth_spline {self.formula} | {figures}>"

    @property
    def fitted(self) -> pd.Series:
        """The curve at each row used, on those rows' index."""
        return pd.Series(self._training.fitted, self._training.index, name="fitted", copy=True)

    def residuals(self) -> pd.Series:
        """Return what the curve leaves of the response, unweighted, on the index of the rows used."""
        return (self._training.response - self.fitted).rename("residual")

    def summary(self) -> SplineSummary:
        """Summarise the fit.

        Returns
        -------
        SplineSummary
            Prints the smoothness, the residual error and the score, and holds them as attributes.
        """
        model = self._model
        sizes = (self.nobs, len(model.spline.knots), self.edf, model.residual_df)
        figures = (self.lam, self.scale, self.score)
        return SplineSummary(
            self.formula, self.method, model.given, *sizes, *figures, model.missing, self.warnings
        )

    @numerics()
    def predict(
        self,
        new: Any = None,
        se: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        *,
        derivative: int = 0,
        weights: Any = None,
    ) -> Any:
        """Evaluate the curve at new data, or at the rows of the fit. It is straight beyond the data.

        Parameters
        ----------
        new : table, optional
            A row with a missing value gets NaN.
        se : bool, default False
            Add Bayesian standard errors, as `gam` gives.
        interval : {None, "confidence", "prediction"}
            Add an interval for the curve, or for a new response.
        level : float, default 0.95
        derivative : {0, 1, 2}
            Differentiate with respect to the predictor. The second derivative has no standard errors.
        weights : str, number or array, optional
            The prior weights of new responses, for a prediction interval. By default, as in the fit.

        Returns
        -------
        Series or DataFrame
            On the index of `new`: the curve alone, or `fit` and `se`, with `lower` and `upper` for an interval.
        """
        kind = None if interval is None else choose("interval", interval, ("confidence", "prediction"))
        order, model = _derivative_order(derivative, bool(se), kind), self._model
        multiple = critical_value(level, model.residual_df)
        data, x = self._new_rows(new)
        curve = model.spline.evaluate(x, order) + (0.0 if order else model.centre)
        if not (se or kind):
            return as_pandas(data, {"fit": curve})
        variance = self.scale / model.weight_unit * model.spline.variance(x, order)
        columns = {"fit": curve, "se": np.sqrt(variance)}
        if kind:
            noise = self.scale / self._new_weights(new, data, weights) if kind == "prediction" else 0.0
            reach = multiple * np.sqrt(variance + noise)
            columns |= {"lower": curve - reach, "upper": curve + reach}
        return as_pandas(data, columns)

    def _predictors(self) -> tuple[Recipe, Array]:
        return self._model.recipe, (self._rows.x if self._rows else self._model.spline.knots)[:, None]

    def _interval_at(self, x: Array, level: float) -> dict[str, Array]:
        model = self._model
        errors = np.sqrt(self.scale / model.weight_unit * model.spline.variance(x[:, 0], 0))
        return with_errors(
            model.spline.evaluate(x[:, 0]) + model.centre, errors, critical_value(level, model.residual_df)
        )

    def _new_rows(self, new: Any) -> tuple[NewRows, Array]:
        if new is None:
            everything = np.ones(self.nobs, dtype=bool)
            return NewRows(Rows({}, np.zeros(self.nobs)), self._training.index, everything), self._training.x
        (use,) = self._model.recipe.uses.values()
        data = self._model.recipe.apply(new)
        x = data.rows.numbers(use.key)
        warn_if_outside(x, self._model.spline.knots[[0, -1]], use.node.label, "spline")
        return data, x

    def _new_weights(self, new: Any, data: NewRows, weights: Any) -> Array:
        if new is None and weights is None:
            return self._training.weights
        return self._model.recipe.new_weights(data.index if new is None else new, weights)[data.complete]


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

    given, rival = "df" if df is not None else None if lam is None else "lam", None
    if df is not None:
        lam = search.lam_for_df(pooled, df)
    elif lam is None:
        if method == "LOOCV":
            _check_ends(pooled, use.node)
        lam, rival = search.best_lam(pooled, method)
    smoother = pooled.smoother(lam)
    smoothed = smoother.apply(pooled.means)
    values = size * (pooled.means - smoothed.residuals)
    squares = pooled.weights * smoothed.residuals**2
    edf, residual_df = float(smoother.leverage.sum()), pooled.residual_df(smoother.slack)
    if rival is not None and rival < _INTERPOLATING * len(y) < edf:
        notes.append(
            f"{method} is lowest for a curve that passes through almost every row, which can be "
            f"chance or correlated errors. It has another minimum at df={rival:.3g}; pass that for a smoother fit."
        )
    total = unit * size**2 * (pooled.scatter + float(squares.sum()))
    model = SplineModel(
        formula=formula.text,
        recipe=frame.recipe,
        spline=Spline(
            pooled.knots, pooled.weights, lam, values, size * smoothed.slopes, size * smoothed.curvatures
        ),
        centre=centre,
        weight_unit=unit,
        method=method,
        given=given,
        nobs=len(y),
        edf=edf,
        residual_df=residual_df,
        scale=total / residual_df if residual_df > _NO_RESIDUAL_DF else np.nan,
        score=size**2 * pooled.score(squares, smoother.slack, 1, method),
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
    if not pooled.bulk > _NARROWEST_BULK:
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


def _derivative_order(derivative: Any, se: bool, interval: str | None) -> int:
    if not (isinstance(derivative, int | np.integer) and 0 <= derivative <= 2):
        raise FormulaError(f"derivative must be 0, 1 or 2, not {derivative!r}")
    if derivative and interval == "prediction":
        raise FormulaError('a derivative has no prediction interval. Use interval="confidence".')
    if derivative == 2 and (se or interval):
        raise FormulaError("the second derivative of a smoothing spline has no standard errors or intervals")
    return int(derivative)
