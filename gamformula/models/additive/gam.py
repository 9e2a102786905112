"""gam, lm and glm: three doors to one engine."""

from collections.abc import Mapping, Sequence
from typing import Any

from gamformula.errors import FormulaError
from gamformula.families import ExponentialFamily, Family, Gaussian, as_exponential, resolve_family
from gamformula.formula.frame import check_env
from gamformula.models.additive.call import ModelCall, read_gam_call
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.stages import FitOptions
from gamformula.models.additive.vcov import RobustRequest


def gam(
    formula: str | Sequence[str],
    data: Any,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    method: str = "REML",
    weights: Any = None,
    sampling_weights: Any = None,
    vcov: str | None = None,
    offset: Any = None,
    knots: Any = None,
    boundary: Any = None,
    neighbours: Any = None,
    select: bool = False,
    gamma: float = 1.0,
    sp: Any = None,
    min_sp: Any = None,
    paraPen: Mapping[str, Any] | None = None,
    scale: float = 0.0,
    correlation: str | None = None,
    rho: float | str | None = None,
    ar_start: Any = None,
    nei: Any = None,
    env: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a generalized additive model.

    Parameters
    ----------
    formula : str or list of str
        As for mgcv, such as ``"y ~ s(age, k=10) + cc(hour) + te(lon, lat) + factor(edu)"``. A family
        with several linear predictors takes a list, in which only the first has a response.
    data : table
        A pandas, polars or Dask DataFrame, an Arrow table or a dict of arrays. Rows that lack a used value
        are dropped.
    family : str or Family, default "gaussian"
        R's name, in any letter case, or an object from `gamformula.families`.
    link : str, optional
        R's name for the link. The default is the family's.
    method : {"REML", "ML", "GCV", "NCV"}
        How smoothness is chosen. "GCV", also spelled "GCV.Cp", means UBRE if the scale is known.
        "NCV" is cross-validation: leave-one-out, unless `nei` is given.
    weights : str or array, optional
        Prior weights. Rows of weight zero count as absent.
    sampling_weights : str or array, optional
        Survey or inverse-probability weights, whose scale does not matter. The covariance is then robust:
        "HC3", unless `vcov` says otherwise.
    vcov : str, optional
        A robust covariance, for every standard error, test, band and draw. "HC0" to "HC3" allow for unequal
        variances; "HAC" also for correlation along the order of the rows; and ``"~id"`` or ``"~firm + year"`` for
        any correlation within those clusters. With the last two, or sampling weights, smoothness allows for them too.
    offset : str or array, optional
        Added to the linear predictor, as are any ``offset()`` terms.
    knots : dict or DataFrame, optional
        Knots by covariate. For a cyclic smooth, two values give the ends of the cycle.
    boundary : table, array or list of them, optional
        The outline of the region for a soap film, ``s(x, y, bs="so")``: a table with a column for each
        of the two covariates, or an array of shape (vertices, 2). A list adds islands or further regions.
    neighbours : dict, optional
        For ``s(region, bs="mrf")``: ``{"region": {level: [its neighbours]}}``.
    select : bool, default False
        Penalise the smooths' straight-line parts too, so that a term can vanish.
    gamma : float, default 1
        Above 1, gives smoother fits, as if there were that many times fewer rows.
    sp : sequence or dict, optional
        Smoothing parameters to hold fixed, in the order or by the names of ``fit.sp``. A negative
        one is estimated.
    min_sp : sequence or dict, optional
        Lower bounds for the smoothing parameters, in the same order or by the same names.
    paraPen : dict, optional
        Penalties of your own on parametric terms: ``{"X": [S1, S2]}`` gives each matrix a smoothing parameter.
        For mgcv's other settings, ``{"X": {"S": [S1, S2], "sp": ..., "rank": ..., "L": ...}}``.
    scale : float, default 0
        If positive, the known scale. If negative, estimate it. If zero, as the family has it.
    correlation : str, optional
        Correlated errors in nlme's spelling, such as ``"corAR1(form = ~ t | g)"``: `corAR1`, `corCAR1`,
        `corARMA`, `corCompSymm`, `corExp` or `corGaus`. The estimates are in ``fit.correlation``. Exponential
        families other than the Gaussian get a working correlation, which has no likelihood.
    rho : float or "estimate", optional
        As in `bam`, the correlation between the errors of successive rows of the table: AR(1) errors. A dropped
        row leaves a gap.
    ar_start : str or array of bool, optional
        True at the first row of each independent series.
    nei : int, str, list or dict, optional
        What "NCV" leaves out to predict a row: so many rows on either side; all that share its value of a
        column; or, from a list with an entry for each row, the rows at those positions. For any other
        scheme, ``{"drop": [positions, ...], "predict": [positions, ...]}``.
    env : dict, optional
        Constants and functions that the formula may use.
    progress : bool, optional
        Whether a fit that takes over two seconds shows a bar. By default it does in a terminal or a
        notebook, and not in a pipe.

    Returns
    -------
    Fit

    Raises
    ------
    FormulaError
        If the formula or an argument cannot be understood.
    DataError
        If the data does not suit the model.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.gam("y ~ s(age) + cc(hour) + factor(edu)", gf.datasets.example())
    >>> list(fit.summary().smooths.index)
    ['s(age)', 'cc(hour)']
    """
    arguments = dict(locals())
    del arguments["progress"]
    return read_gam_call(**arguments).fit(data, progress)


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    vcov: str | None = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a linear model by least squares.

    Parameters
    ----------
    formula, data, weights, sampling_weights, vcov, offset, env
        As for `gam`, without smooths.

    Returns
    -------
    Fit
        Its summary is that of R's ``lm``.
    """
    robust = RobustRequest.read(vcov, sampling_weights)
    arguments = {"knots": None, "weights": weights, "offset": offset, "env": env}
    return ModelCall(formula, Gaussian(), FitOptions("lm"), arguments, robust).fit(data)


def glm(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    vcov: str | None = None,
    offset: Any = None,
    env: Mapping[str, Any] | None = None,
) -> Fit:
    """Fit a generalized linear model.

    Parameters
    ----------
    formula, data, family, link, weights, sampling_weights, vcov, offset, env
        As for `gam`, without smooths.

    Returns
    -------
    Fit
        Its summary is that of R's ``glm``.
    """
    chosen = as_exponential(resolve_family(family, link, check_env(env)))
    if not isinstance(chosen, ExponentialFamily):
        raise FormulaError(f"the {chosen.name} family needs gf.gam, which also fits models without smooths")
    options = FitOptions("glm", scale=chosen.scale)
    robust = RobustRequest.read(vcov, sampling_weights)
    arguments = {"knots": None, "weights": weights, "offset": offset, "env": env}
    return ModelCall(formula, chosen, options, arguments, robust).fit(data)
