"""gam, lm and glm: three doors to one engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gamformula.data.opening import open_source
from gamformula.errors import FormulaError, choose, warn
from gamformula.families import ExponentialFamily, Family, Gaussian, as_exponential, resolve_family
from gamformula.formula.correlation import CorrelationSpec, read_correlation
from gamformula.formula.frame import check_env
from gamformula.models.additive.auto_size import fit_with_sizes
from gamformula.models.additive.autocorrelation import check_rho, with_autocorrelation
from gamformula.models.additive.conclude import conclude
from gamformula.models.additive.correlation import with_correlation
from gamformula.models.additive.count_weights import fractional_weight_notes, whole_weight_notes
from gamformula.models.additive.dependence import check_correlated
from gamformula.models.additive.fit import Fit
from gamformula.models.additive.given_sp import random_curve_notes
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Diagnosis
from gamformula.models.additive.neighbourhoods import check_ncv, with_neighbourhoods
from gamformula.models.additive.prepare import prepare
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared
from gamformula.models.additive.state import FitState
from gamformula.models.additive.vcov import RobustRequest, check_error_groups, with_robust
from gamformula.progress import shown as progress_bar
from gamformula.threads import numerics

_METHODS = {"REML": "REML", "fREML": "REML", "ML": "ML", "GCV": "GCV", "GCV.Cp": "GCV", "NCV": "NCV"}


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
    chosen = resolve_family(family, link, check_env(env))
    scale, gamma = _finite(0 if scale is None else scale, "scale"), _finite(gamma, "gamma")
    if gamma <= 0:
        raise FormulaError(f"gamma must be positive, not {gamma:g}")
    if not isinstance(select, bool | np.bool_ | int):
        raise FormulaError(f"select must be True or False, not {select!r}")
    method = _METHODS[choose("method", method, _METHODS)]
    if method in ("GCV", "NCV") or scale:
        chosen = as_exponential(chosen)
    known_scale = _known_scale(scale, chosen)
    source = open_source(data)
    robust = RobustRequest.read(vcov, sampling_weights)
    if sampling_weights is not None and (correlation is not None or rho):
        raise FormulaError(
            '`sampling_weights` cannot be combined with `correlation` or `rho`. Use vcov="~group" in their place.'
        )
    structure = None
    if correlation is not None:
        if rho is not None or ar_start is not None:
            raise FormulaError(
                "give the errors' correlation by `correlation`, or by `rho` and `ar_start`, not both"
            )
        structure = read_correlation(correlation, check_env(env))
        check_correlated("correlation", not structure.fixed, chosen, method, source)
    check_rho(rho, ar_start, chosen, method, source)
    if method in ("GCV", "NCV") and not isinstance(chosen, ExponentialFamily):
        raise FormulaError(f'the {chosen.name} family is fitted by method="REML" or "ML"')
    check_ncv(nei, method, source)
    options = FitOptions("gam", method, known_scale, gamma, bool(select), sp, min_sp=min_sp)
    return _fit(
        formula,
        data,
        chosen,
        options,
        progress,
        correlation=structure,
        rho=rho,
        ar_start=ar_start,
        nei=nei,
        robust=robust,
        scale_given=scale != 0,
        knots=knots,
        boundary=boundary,
        neighbours=neighbours,
        para_pen=paraPen,
        weights=weights,
        offset=offset,
        env=env,
    )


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
    return _fit(
        formula,
        data,
        Gaussian(),
        FitOptions("lm"),
        robust=robust,
        knots=None,
        weights=weights,
        offset=offset,
        env=env,
    )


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
    return _fit(
        formula, data, chosen, options, robust=robust, knots=None, weights=weights, offset=offset, env=env
    )


def _fit(
    formula: str | Sequence[str],
    data: Any,
    family: Family,
    options: FitOptions,
    bar: bool | None = None,
    correlation: CorrelationSpec | None = None,
    rho: float | str | None = None,
    ar_start: Any = None,
    nei: Any = None,
    robust: RobustRequest | None = None,
    scale_given: bool = False,
    **arguments: Any,
) -> Fit:
    with numerics(), progress_bar(bar):
        needed = correlation.nodes if correlation else []
        if robust:
            robust.check(family, open_source(data))
            arguments |= {"clusters": robust.clusters, "sampling_weights": robust.sampling_weights}
        prepared = prepare(formula, data, family, smooths=options.kind == "gam", needed=needed, **arguments)
        # A robust covariance, or an estimated scale, does not depend on the weights' being counts.
        as_counts = family.counts_trials and options.scale and not (robust or scale_given)
        doubt_weights = as_counts and arguments["weights"] is not None
        doubts = fractional_weight_notes(prepared) if doubt_weights else []

        def fit_once(prepared: Prepared, options: FitOptions) -> tuple[FitState, Diagnosis]:
            if robust:
                prepared, options = with_robust(prepared, options, robust)
            if correlation:
                table = prepared.recipe.table(data)
                prepared, options = with_correlation(prepared, options, table, correlation, arguments["env"])
            if rho:
                table = prepared.recipe.table(data)
                prepared, options = with_autocorrelation(prepared, options, table, rho, ar_start)
            check_error_groups(prepared, options)
            if options.method == "NCV":
                prepared, options = with_neighbourhoods(prepared, options, prepared.recipe.table(data), nei)
            prepared, optimum = _optimise(prepared, options)
            notes = doubts
            if doubt_weights and options.errors.independent:
                notes = doubts or whole_weight_notes(prepared, optimum)
            return conclude(prepared, replace(optimum, notes=optimum.notes + notes), options)

        state = fit_with_sizes(fit_once, prepared, options)
    fit = Fit(state.model, state.derived, state.training, state.resumable)
    for message in fit.warnings:
        warn(message)
    return fit


def _optimise(prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
    """Run the engine, with whatever the family needs around it. Also return the model as it was fitted."""
    hooks = hooks_for(prepared.family)
    prepared, optimum = hooks.optimise(prepared, options)
    if hooks.in_mgcv:
        optimum = replace(optimum, notes=optimum.notes + random_curve_notes(prepared, options, optimum))
    return prepared, hooks.finish(prepared, optimum)


def _known_scale(scale: float, family: Family) -> float | None:
    """Read gam's `scale`. Return None if the scale is to be estimated."""
    if scale == 0:
        return family.scale
    if not isinstance(family, ExponentialFamily):
        raise FormulaError(f"the {family.name} family has no `scale`; it estimates its own spread")
    return scale if scale > 0 else None


def _finite(value: Any, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not np.isfinite(value):
        raise FormulaError(f"{name} must be a number, not {value!r}")
    return float(value)
