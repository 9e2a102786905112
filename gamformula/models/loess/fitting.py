"""loess and lowess: local regression from a formula."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.response import frame_with_response
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Gaussian
from gamformula.formula.table import Table
from gamformula.formula.terms import expand_formula
from gamformula.models.loess.cautions import cautions
from gamformula.models.loess.model import LoessModel, LoessTraining
from gamformula.models.loess.numerics import regression
from gamformula.models.loess.numerics.kernels import KERNELS
from gamformula.models.loess.numerics.regression import LoessControl
from gamformula.models.loess.numerics.sources import Sites
from gamformula.models.loess.numerics.span import choose_span
from gamformula.models.loess.predictors import read_predictors, standardisation
from gamformula.models.loess.result import LoessFit
from gamformula.threads import numerics

_ROBUST_ITERATIONS = 3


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
        uses = read_predictors(formula, kind)
        frame, response, notes = frame_with_response(formula, table, uses, Gaussian(), **arguments)
        x = np.array([frame.rows.numbers(use.key) for use in uses])
        centre, divisors = standardisation(x, uses, normalize)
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
        warnings=(*notes, *cautions(smooth, settings, y)),
    )
    for message in model.warnings:
        warn(message)
    return LoessFit(model, LoessTraining(frame.index, response.y, smooth.fitted + level))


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
