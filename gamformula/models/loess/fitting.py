"""loess and lowess: local regression from a formula."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.response import frame_with_response
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Gaussian
from gamformula.formula.rows import Use
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.linalg import Array
from gamformula.models.loess.model import LoessModel
from gamformula.models.loess.numerics import regression
from gamformula.models.loess.numerics.kernels import KERNELS
from gamformula.models.loess.numerics.regression import LoessControl, Smooth
from gamformula.models.loess.numerics.sources import Sites
from gamformula.models.loess.numerics.span import choose_span
from gamformula.models.loess.result import LoessFit, LoessTraining
from gamformula.threads import numerics

__all__ = ["LoessFit", "loess", "lowess"]

_MOST_PREDICTORS = 4
_ROBUST_ITERATIONS = 3
_TRIM = 0.1
_WILD = 1e15  # standard deviations: beyond this, distances to all other rows round to one number
_NOTABLE_ERROR = 0.75  # standard errors


def loess(
    formula: str,
    data: Any,
    span: float | str = 0.75,
    degree: int = 2,
    robust: bool = False,
    kernel: str = "tricube",
    *,
    weights: Any = None,
    normalize: bool = True,
    surface: str = "auto",
    env: Mapping[str, Any] | None = None,
) -> LoessFit:
    """Fit a local polynomial regression, as R's ``loess`` does.

    Parameters
    ----------
    formula : str
        A response and one to four numeric predictors, such as ``"y ~ x + log(z)"``. The predictors
        always act jointly, so ``x + z`` and ``x * z`` mean the same.
    data : table
        A pandas or polars DataFrame, an Arrow table or a dict of arrays. Rows that lack a used value
        are dropped.
    span : float or "GCV", default 0.75
        The share of the rows in each neighbourhood. Above 1, the radius that holds all rows is multiplied
        by its square root. "GCV" chooses it by generalized cross-validation.
    degree : {2, 1, 0}
        The degree of the local polynomials.
    robust : bool, default False
        Refit three times with outliers weighted down, as R's ``family="symmetric"`` does.
    kernel : {"tricube", "epanechnikov", "gaussian", "uniform"}
        How weight falls with distance. The Gaussian's standard deviation is 0.4 of the radius.
    weights : str or array, optional
        Prior weights. Rows of weight zero count as absent.
    normalize : bool, default True
        Divide each predictor by its 10% trimmed standard deviation. Turn this off for predictors in
        the same units, such as map coordinates.
    surface : {"auto", "direct", "interpolate"}
        Fit exactly at every point, or interpolate to within a fraction of a standard error. "auto" is
        exact up to at least 5,000 distinct points.
    env : dict, optional
        Constants and functions that the formula may use.

    Returns
    -------
    LoessFit

    Raises
    ------
    FormulaError
        If the formula or an argument cannot be understood.
    DataError
        If the data does not suit the model.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.loess("y ~ age", gf.datasets.example(), span=0.5)
    >>> list(fit.predict({"age": [30, 50]}, interval="confidence"))
    ['fit', 'se', 'lower', 'upper']
    """
    if not (isinstance(degree, int | float | np.number) and degree in (0, 1, 2)):
        raise FormulaError(f"degree must be 0, 1 or 2, not {degree!r}")
    iterations = _ROBUST_ITERATIONS * _flag(robust, "robust")
    settings = LoessControl(
        _span(span), int(degree), choose("kernel", kernel, KERNELS), iterations, _surface(surface)
    )
    return _fit("loess", formula, data, settings, _flag(normalize, "normalize"), weights=weights, env=env)


def lowess(
    formula: str,
    data: Any,
    span: float | str = 2 / 3,
    iterations: int = 3,
    *,
    weights: Any = None,
    surface: str = "auto",
    env: Mapping[str, Any] | None = None,
) -> LoessFit:
    """Smooth a scatterplot with robust local lines, as R's ``lowess`` does.

    Parameters
    ----------
    formula : str
        A response and one numeric predictor.
    span : float or "GCV", default 2/3
        The share of the rows in each neighbourhood: R's `f`. More than 1 counts as 1.
    iterations : int, default 3
        How many times to refit with outliers weighted down.
    data, weights, surface, env
        As for `loess`.

    Returns
    -------
    LoessFit
        Its fitted values are in the order of the data, not sorted by the predictor.
    """
    is_number = isinstance(iterations, int | float | np.number)
    if not (is_number and iterations >= 0 and float(iterations).is_integer()):
        raise FormulaError(f"iterations must be a whole number, 0 or more, not {iterations!r}")
    share = float(np.minimum(_span(span), 1))
    settings = LoessControl(share, 1, "tricube", int(iterations), _surface(surface))
    return _fit("lowess", formula, data, settings, True, weights=weights, env=env)


def _flag(value: Any, name: str) -> bool:
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise FormulaError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _span(span: Any) -> float:
    """Read the span. NaN means that it is to be chosen."""
    if isinstance(span, str) and span.upper() == "GCV":
        return np.nan
    if isinstance(span, bool) or not (isinstance(span, int | float | np.number) and 0 < span < np.inf):
        raise FormulaError(f'span must be a positive number, such as 0.75, or "GCV", not {span!r}')
    return float(span)


def _surface(surface: Any) -> str:
    return choose("surface", surface, ("auto", "direct", "interpolate"))


def _fit(
    kind: str, text: str, data: Any, settings: LoessControl, normalize: bool, **arguments: Any
) -> LoessFit:
    with numerics():
        table = Table(data)
        formula = expand_formula(text, table.names)
        uses = _predictors(formula, kind)
        frame, response, notes = frame_with_response(formula, table, uses, Gaussian(), **arguments)
        x = np.array([frame.rows.numbers(use.key) for use in uses])
        centre, divisors = _standardisation(x, uses, normalize)
        sites = Sites.of((x.T - centre) / divisors)
        # The response nearest to the mean: subtracting it makes a constant response exactly zero.
        level = float(response.y[np.abs(response.y - response.y.mean()).argmin()])
        unit = float(response.weights.mean())
        y, weights = response.y - level, response.weights / unit
        chosen = bool(np.isnan(settings.span))
        if chosen:
            _check_size(len(y), len(uses), replace(settings, span=1))
            span, smallest = choose_span(sites, y, weights, settings)
            settings = replace(settings, span=span)
            if smallest:
                notes.append(
                    f"GCV chose the smallest span that it tries, {span:.3g}. The data may be nearly free of "
                    "noise, or its errors correlated."
                )
        _check_size(len(y), len(uses), settings)
        smooth = regression.smooth(sites, y, weights, settings)
    model = LoessModel(
        kind=kind,
        formula=formula.text,
        recipe=frame.recipe,
        settings=settings,
        span_chosen=chosen,
        normalize=normalize,
        centre=centre,
        divisors=divisors,
        ranges=np.array([x.min(axis=1), x.max(axis=1)]),
        level=level,
        weight_unit=unit,
        sites=sites,
        weights=response.weights,
        smooth=smooth,
        missing=frame.missing,
        warnings=(*notes, *_cautions(smooth, settings, y)),
    )
    for message in model.warnings:
        warn(message)
    return LoessFit(model, LoessTraining(frame.index, response.y, smooth.fitted + level))


def _predictors(formula: Formula, kind: str) -> list[Use]:
    if formula.smooths:
        raise formula.smooths[0].error(
            f"{kind} does its own smoothing. Name the predictors alone, or use gf.gam."
        )
    if formula.offsets:
        raise formula.offsets[0].error(
            f"{kind} takes no offset. Subtract it from the response, as in I(y - z) ~ x."
        )
    nodes = list({node.label: node for term in formula.terms for node in term}.values())
    if not nodes:
        raise FormulaError(f"{formula.text} has no predictor to smooth over")
    if not formula.intercept:
        raise FormulaError(f"{formula.text} removes the intercept, but every local fit has one. Leave it in.")
    if kind == "lowess" and len(nodes) > 1:
        raise nodes[1].error("lowess takes one predictor. For more, use gf.loess.")
    if len(nodes) > _MOST_PREDICTORS:
        raise nodes[_MOST_PREDICTORS].error(
            f"loess takes at most {_MOST_PREDICTORS} predictors, not {len(nodes)}. For more, use gf.gam."
        )
    return [Use(node, "number") for node in nodes]


def _standardisation(x: Array, uses: list[Use], normalize: bool) -> tuple[Array, Array]:
    """Return what to subtract from each predictor, and what to divide it by."""
    ordered, trim = np.sort(x), int(np.ceil(_TRIM * x.shape[1]))
    for use, values in zip(uses, ordered, strict=True):
        if values[0] == values[-1]:
            raise use.node.data_error(
                f"{use.node.label} is constant: it is {values[0]:g} in every usable row. Remove it from the formula."
            )
    centre = ordered[:, x.shape[1] // 2]
    kept = [row[trim:-trim] if row[trim] < row[-trim - 1] else row for row in ordered - centre[:, None]]
    deviations = np.array([row.std(ddof=1) for row in kept])
    for use, values, spread in zip(uses, ordered, deviations, strict=True):
        if not values[-1] - values[0] < _WILD * spread:
            raise use.node.data_error(
                f"{use.node.label} has the value {max(values[0], values[-1], key=abs):g}, too far from the others "
                "to compute with. Correct or remove it, or transform the predictor."
            )
    return centre, deviations if normalize else np.full(len(x), deviations.max())


def _check_size(rows: int, dimension: int, settings: LoessControl) -> None:
    least = regression.least_rank(dimension, settings.degree)
    what = f"a local polynomial of degree {settings.degree} in {dimension} predictor{'s' * (dimension > 1)}"
    if rows < least:
        raise DataError(
            f"{what} needs at least {least} rows, and there are {rows}. Lower the degree, or use gf.lm."
        )
    rank = settings.window(rows).rank
    if rank < least:
        raise DataError(
            f"span={settings.span:g} puts {rank} of the {rows:,} rows in each neighbourhood, but {what} needs "
            f"{least}. Use a span of at least {np.ceil(1e4 * least / rows) / 1e4:g}."
        )


def _cautions(smooth: Smooth, settings: LoessControl, y: Array) -> list[str]:
    notes = []
    if smooth.reduced:
        notes.append(
            f"{'' if smooth.exact else 'about '}{smooth.reduced:,} of the rows have neighbours that are too tied "
            f"or collinear for a polynomial of degree {settings.degree}, so their fits leave out its highest "
            "terms. Raise the span or lower the degree."
        )
    if smooth.saturated:
        notes.append("the fit passes through every row, so it has no standard errors. Raise the span.")
    if settings.iterations and _fits_most_rows_exactly(smooth, y):
        notes.append(
            "the robust fit passes through most rows and takes all the others for outliers, so its standard "
            "errors are zero. If the response is mostly one value, fit without robust iterations."
        )
    if smooth.surface.error > _NOTABLE_ERROR:
        notes.append(
            f"interpolation is up to {smooth.surface.error:.2g} standard errors from the exact surface, which "
            'is too rough to follow. surface="direct" is exact, but slow.'
        )
    return notes


def _fits_most_rows_exactly(smooth: Smooth, y: Array) -> bool:
    """Tell whether the robust residuals are rounding error, though some rows lie far from the fit."""
    rounding = 1e-18 * np.median(y[y != 0] ** 2)
    return bool(smooth.squares < rounding < 1e-6 * np.square(y - smooth.fitted).max())
