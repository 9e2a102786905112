"""ridge, lasso and elastic_net: penalised regression from a formula."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gamformula.data.response import outcome_remarks
from gamformula.errors import DataError, FormulaError, choose, warn
from gamformula.families import Binomial, Family, Gaussian, Poisson, resolve_family
from gamformula.formula.coding import code_terms
from gamformula.formula.frame import check_env
from gamformula.formula.table import Table
from gamformula.linalg import Array
from gamformula.models.elastic_net import cautions
from gamformula.models.elastic_net.folds import fold_labels, given_folds, random_folds
from gamformula.models.elastic_net.frame import free_columns, model_frame, model_matrix, read_formula
from gamformula.models.elastic_net.model import NetModel, NetTraining, column_names
from gamformula.models.elastic_net.numerics.columns import Standardisation, duplicate_columns, share_equally
from gamformula.models.elastic_net.numerics.newton import ProximalNewton
from gamformula.models.elastic_net.numerics.objective import OBJECTIVES, Objective
from gamformula.models.elastic_net.numerics.path import Net
from gamformula.models.elastic_net.numerics.sample import Sample
from gamformula.models.elastic_net.numerics.validation import cross_validate
from gamformula.models.elastic_net.result import NetFit
from gamformula.threads import numerics


@dataclass(frozen=True)
class _Arguments:
    """The checked arguments of `elastic_net`. `lams` decrease, and are None for the default path."""

    alpha: float
    lams: Array | None
    standardize: bool
    objective: str
    validate: bool
    folds: Any
    seed: int
    unpenalised: Any


def elastic_net(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    alpha: float = 0.5,
    lam: Any = None,
    standardize: bool = True,
    folds: Any = 10,
    seed: int = 0,
    objective: str = "mean",
    weights: Any = None,
    offset: Any = None,
    unpenalised: Any = None,
    env: Mapping[str, Any] | None = None,
) -> NetFit:
    """Fit a linear, logistic or Poisson regression with a mixture of lasso and ridge penalties.

    Parameters
    ----------
    formula : str
        As for `glm`. The intercept is never penalised.
    data : table
        A pandas or polars DataFrame, an Arrow table or a dict of arrays. Rows that lack a used value
        are dropped.
    family : {"gaussian", "binomial", "poisson"} or Family
        With its usual link.
    alpha : float, default 0.5
        The lasso's share of the penalty, from 0 (ridge) to 1 (lasso).
    lam : float or sequence of float, optional
        The strength of the penalty, λ. A number fits once. A sequence, or by default up to 100 values
        chosen from the data, fits a path and cross-validates it.
    standardize : bool, default True
        Penalise the coefficients of columns scaled to variance one (dividing by n). They are reported
        in the columns' own units either way.
    folds : int, str or array, default 10
        The number of folds, or a column that says which fold each row is in.
    seed : int, default 0
        Fixes the random folds, which do not depend on the order of the rows.
    objective : {"mean", "sum", "glmnet"}
        "mean" minimises deviance / 2n + λ(α‖b‖₁ + (1 − α)‖b‖² / 2), where n is the total weight.
        "sum" minimises deviance + λ(α‖b‖₁ + (1 − α)‖b‖²).
        "glmnet" gives `lam` the meaning of glmnet's ``lambda``, and takes its default path. It is "mean"
        with ‖b‖² divided by a Gaussian response's standard deviation, and with λ divided by the share
        of the columns that are penalised.
    weights : str or array, optional
        Prior weights. Rows of weight zero count as absent.
    offset : str or array, optional
        Added to the linear predictor, as are any ``offset()`` terms.
    unpenalised : str or list of str, optional
        Terms, or single coefficients, to leave out of the penalty.
    env : dict, optional
        Constants and functions that the formula may use.

    Returns
    -------
    NetFit
        After cross-validation, its coefficients and predictions are those at `lam_min`.

    Raises
    ------
    FormulaError
        If the formula or an argument cannot be understood.
    DataError
        If the data does not suit the model.

    Examples
    --------
    >>> import gamformula as gf
    >>> fit = gf.elastic_net("y ~ poly(age, 5) + lon * lat + factor(edu)", gf.datasets.example())
    >>> list(fit.cv.columns)
    ['lam', 'error', 'se', 'nonzero']
    """
    if isinstance(alpha, bool) or not isinstance(alpha, int | float | np.number) or not 0 <= alpha <= 1:
        raise FormulaError(
            f"alpha must be a number from 0 (ridge) to 1 (lasso), not {alpha!r}. The penalty's strength is `lam`."
        )
    if not isinstance(standardize, bool | np.bool_):
        raise FormulaError(f"standardize must be True or False, not {standardize!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise FormulaError(f"seed must be a whole number of zero or more, not {seed!r}")
    lams = None if lam is None else _read_lams(lam)
    arguments = _Arguments(
        alpha=float(alpha),
        lams=lams,
        standardize=bool(standardize),
        objective=choose("objective", objective, OBJECTIVES),
        validate=lam is None or np.ndim(lam) > 0,
        folds=folds,
        seed=int(seed),
        unpenalised=unpenalised,
    )
    with numerics():
        fit = _fit(formula, data, _read_family(family), arguments, env, weights=weights, offset=offset)
    for message in fit.warnings:
        warn(message)
    return fit


def lasso(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    lam: Any = None,
    standardize: bool = True,
    folds: Any = 10,
    seed: int = 0,
    objective: str = "mean",
    weights: Any = None,
    offset: Any = None,
    unpenalised: Any = None,
    env: Mapping[str, Any] | None = None,
) -> NetFit:
    """Fit a regression that penalises the coefficients' absolute values, and so sets some to zero.

    Parameters
    ----------
    formula, data, family, lam, standardize, folds, seed, objective, weights, offset, unpenalised, env
        As for `elastic_net`, of which this is the case ``alpha=1``.

    Returns
    -------
    NetFit
    """
    return elastic_net(alpha=1.0, **locals())


def ridge(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    lam: Any = None,
    standardize: bool = True,
    folds: Any = 10,
    seed: int = 0,
    objective: str = "mean",
    weights: Any = None,
    offset: Any = None,
    unpenalised: Any = None,
    env: Mapping[str, Any] | None = None,
) -> NetFit:
    """Fit a regression that penalises the coefficients' squares, and so shrinks them all.

    Parameters
    ----------
    formula, data, family, lam, standardize, folds, seed, objective, weights, offset, unpenalised, env
        As for `elastic_net`, of which this is the case ``alpha=0``.

    Returns
    -------
    NetFit

    Notes
    -----
    For a ``lambda`` from glmnet, or from the labs of *An Introduction to Statistical Learning*, pass
    ``objective="glmnet"``. glmnet divides a Gaussian ridge penalty by the response's standard deviation,
    so by default the same number shrinks more here if that is above one.

    Examples
    --------
    >>> import gamformula as gf
    >>> data = {"y": [10, 20, 30], "x": [1, 1, 2]}
    >>> fit = gf.ridge("y ~ 0 + x", data, lam=4, standardize=False, objective="sum")
    >>> round(float(fit.coef["x"]), 10)  # 90 / (6 + 4)
    9.0
    """
    return elastic_net(alpha=0.0, **locals())


def _fit(text: str, data: Any, family: Family, arguments: _Arguments, env: Any, **per_row: Any) -> NetFit:
    """Fit the path and cross-validate it. `per_row` holds the weights and the offset."""
    table = Table(data)
    labels = fold_labels(table, arguments.folds)
    fold_name = arguments.folds if isinstance(arguments.folds, str) else None
    formula = read_formula(text, [name for name in table.names if name != fold_name])
    if not arguments.validate:
        labels = None
    frame, response, notes = model_frame(formula, table, family, labels, env=check_env(env), **per_row)
    terms = code_terms(formula, frame.rows.variables)
    names, offset = column_names(terms), frame.rows.offset
    is_free = free_columns(terms, arguments.unpenalised)
    x = model_matrix(formula, terms, frame.rows, response, is_free)

    folds = None
    if labels is not None:
        folds = given_folds(labels.take(frame.used))
    elif arguments.validate:
        folds = random_folds(x, names, offset, response, family, int(arguments.folds), arguments.seed)

    columns, sample = Standardisation.learn(x, is_free, response, offset, family.linear)
    factors = columns.factors(x, response.weights, folds, arguments.standardize)
    objective = Objective(
        arguments.objective,
        arguments.alpha,
        response.weights,
        target=response.y - offset if family.linear else None,
        has_intercept=formula.intercept,
        penalised_share=float(np.mean(~is_free[int(formula.intercept) :])),
    )
    net = Net(sample, family, factors[0], objective)
    _check_start(net)
    path = net.fit(arguments.lams)
    validation = None if folds is None else cross_validate(net, path.lams, folds, factors[1:])
    duplicates = duplicate_columns(sample, net.factors)
    share_equally(sample, path.free, path.penalised, duplicates)

    converged = bool(path.converged.all()) and (validation is None or validation.converged)
    notes += cautions.column_notes(columns, names)
    notes += cautions.duplicate_notes(duplicates, [names[at] for at in columns.penalised])
    notes += cautions.unbounded_notes(net, path, x, columns, names)
    notes += cautions.convergence_notes(converged)
    remarks = outcome_remarks(formula, frame, family) + cautions.scale_remarks(objective, arguments.lams)
    intercept_only = Sample(sample.free[: int(formula.intercept)], sample.penalised, response, offset)
    model = NetModel(
        formula=formula.text,
        family=family,
        recipe=frame.recipe,
        terms=terms,
        alpha=arguments.alpha,
        standardize=arguments.standardize,
        objective=arguments.objective,
        penalised=~is_free,
        lams=path.lams,
        coefficients=columns.restore(path.free, path.penalised),
        deviance=path.deviance * sample.total,
        null_deviance=ProximalNewton(intercept_only, family).deviance * sample.total,
        validation=validation,
        nobs=len(frame.rows),
        missing=frame.missing,
        converged=converged,
        remarks=tuple(remarks),
        warnings=tuple(notes),
    )
    return NetFit(model, NetTraining(frame.rows, response, frame.index, folds))


def _check_start(net: Net) -> None:
    if not np.isfinite(net.null.deviance + net.null.row_score.sum()):
        raise DataError(
            "the offset or the weights are too extreme to fit. Check that the offset is on the scale of the "
            f"{net.family.link.name} link, as offset(log(exposure)) is for counts."
        )


def _read_family(given: str | Family) -> Family:
    family = resolve_family(given)
    if not (isinstance(family, Gaussian | Binomial | Poisson) and family.canonical):
        raise FormulaError(
            "ridge, lasso and elastic_net fit the gaussian, binomial and poisson families with their usual "
            f"links (identity, logit, log), not {family.name} with the {family.link.name} link"
        )
    return family


def _read_lams(lam: Any) -> Array:
    """Return the distinct values, largest first."""
    problem = FormulaError(
        f"lam must be a number of zero or more, a sequence of them or None, not {lam!r:.80}"
    )
    try:
        values = np.asarray(lam)
    except ValueError:  # ragged
        raise problem from None
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not values.size:
        raise problem
    if not (np.isfinite(values) & (values >= 0)).all():
        raise problem
    return np.unique(values.astype(float))[::-1]
