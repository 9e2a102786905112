"""Fit a ridge, lasso or elastic net from a formula, and gather what its result needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gamformula.data.response import frame_with_response, outcome_remarks
from gamformula.errors import DataError, FormulaError, listing, suggest
from gamformula.families import Family, Response
from gamformula.formula.coding import INTERCEPT, CodedTerm, code_terms, dense_matrix
from gamformula.formula.frame import ModelFrame, check_env, term_uses
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula, expand_formula
from gamformula.formula.values import Column, as_factor
from gamformula.linalg import Array, independent_columns
from gamformula.memory import check_memory
from gamformula.models.elastic_net.numerics.columns import Columns, twins
from gamformula.models.elastic_net.numerics.newton import Newton, runaway_columns
from gamformula.models.elastic_net.numerics.path import Net, Path
from gamformula.models.elastic_net.numerics.sample import Sample
from gamformula.models.elastic_net.numerics.validation import Validation, cross_validate, deal_folds

_FEWEST_FOLDS = 2
_COPIES = 5  # of the model matrix, at the peak
_DEPENDENT = 1e-13
_EXTREME = 1e100  # squares of values beyond this, or its reciprocal, are too near the limits of a float


@dataclass(frozen=True)
class NetSettings:
    """The choices that `elastic_net` passes on. `lams` decrease, and are None for the default path."""

    alpha: float
    lams: Array | None
    standardize: bool
    objective: str
    validate: bool
    folds: Any
    seed: int
    unpenalised: Any


@dataclass(frozen=True)
class NetModel:
    """A fitted path as plain data, with no training rows.

    Attributes
    ----------
    penalised : ndarray of bool
        Which coefficients the penalty applies to.
    lams, deviance : ndarray, shape (steps,)
    coefficients : ndarray, shape (steps, columns)
    validation : Validation, optional
    """

    formula: str
    family: Family
    recipe: Recipe
    terms: tuple[CodedTerm, ...]
    alpha: float
    standardize: bool
    objective: str
    penalised: Array
    lams: Array
    coefficients: Array
    deviance: Array
    null_deviance: float
    validation: Validation | None
    nobs: int
    missing: int
    converged: bool
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def kind(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.alpha, "elastic_net")

    @property
    def names(self) -> list[str]:
        return _names(self.terms)

    @property
    def nonzero(self) -> Array:
        """At each step, how many coefficients other than the intercept are not zero."""
        slopes = self.coefficients[:, int(self.terms[0].label == INTERCEPT) :]
        return (np.abs(slopes) > 0).sum(axis=1)


@dataclass(frozen=True)
class NetTraining:
    """The rows of a fit, and the fold of each if it was cross-validated."""

    rows: Rows
    response: Response
    index: pd.Index
    folds: Array | None


def fit_net(
    text: str, data: Any, family: Family, settings: NetSettings, env: Any, **arguments: Any
) -> tuple[NetModel, NetTraining]:
    """Fit the path and cross-validate it. `arguments` are the weights and the offset."""
    table = Table(data)
    labels = _fold_labels(table, settings.folds)
    fold_name = settings.folds if isinstance(settings.folds, str) else None
    formula = _read_formula(text, [name for name in table.names if name != fold_name])
    labels = labels if settings.validate else None
    frame, response, notes = _frame(formula, table, family, labels, env=check_env(env), **arguments)
    terms = code_terms(formula, frame.rows.variables)
    names, is_free = _names(terms), _find_free(terms, settings.unpenalised)
    size = len(frame.rows)
    check_memory(
        _COPIES * float(size) * len(names), f"a model matrix of {size:,} rows and {len(names):,} columns"
    )
    x = dense_matrix(terms, frame.rows).T
    _check_magnitudes(x, names)
    _check_magnitudes(response.y[None], [formula.response.label])

    folds = None
    if labels is not None:
        folds = _given_folds(labels.take(frame.used))
    elif settings.validate:
        folds = _random_folds(x, names, frame.rows.offset, response, family, settings)
    columns, sample = Columns.learn(x, is_free, response, frame.rows.offset, family.linear)
    factors = columns.factors(x, response.weights, folds, settings.standardize)
    net = Net(sample, family, factors[0], settings.alpha, settings.objective == "sum")
    _check_start(net)
    path = net.fit(settings.lams)
    validation = None if folds is None else cross_validate(net, path.lams, folds, factors[1:])

    notes += _column_notes(columns, names)
    notes += _share_among_twins(net, path, [names[at] for at in columns.penalised])
    notes += _unbounded_notes(net, path, x, columns, names)
    converged = bool(path.converged.all()) and (validation is None or validation.converged)
    if not converged:
        notes.append(
            "the fit did not converge at every value of lam. The likely cause is a penalty too small to "
            "hold nearly dependent columns or a nearly perfect fit; use larger values."
        )
    constant = Sample(sample.free[: int(formula.intercept)], sample.penalised, response, frame.rows.offset)
    model = NetModel(
        formula.text,
        family,
        frame.recipe,
        terms,
        settings.alpha,
        settings.standardize,
        settings.objective,
        ~is_free,
        path.lams,
        columns.restore(path.free, path.penalised),
        path.deviance * sample.total,
        Newton(constant, family).deviance * sample.total,
        validation,
        size,
        frame.missing,
        converged,
        tuple(outcome_remarks(formula, frame, family)),
        tuple(notes),
    )
    return model, NetTraining(frame.rows, response, frame.index, folds)


def _names(terms: Sequence[CodedTerm]) -> list[str]:
    return [name for term in terms for name in term.names]


def _read_formula(text: str, columns: list[str]) -> Formula:
    formula = expand_formula(text, columns)
    if formula.smooths:
        raise formula.smooths[0].error(
            "a smooth needs gf.gam. For a fixed basis here, use ns(), bs() or poly()."
        )
    if not formula.terms:
        raise FormulaError(f"{formula.text} has no terms to penalise. Add some, or use gf.glm.")
    return formula


def _frame(
    formula: Formula, table: Table, family: Family, labels: Column | None, **arguments: Any
) -> tuple[ModelFrame, Response, list[str]]:
    """Build the model frame. A row with no fold is dropped, like one that lacks any other value."""
    uses = term_uses(formula)
    table.preload(use.node.name for use in uses if isinstance(use.node, Name))
    frame, response, notes = frame_with_response(formula, table, uses, family, **arguments)
    if labels is None or not (lost := int((labels.missing & frame.used).sum())):
        return frame, response, notes
    if lost == len(frame.rows):
        raise DataError("no usable rows: `folds` is missing in all of them")
    frame, response, notes = frame_with_response(
        formula, table, uses, family, keep=~labels.missing, **arguments
    )
    return replace(frame, missing=frame.missing + lost), response, notes


def _find_free(terms: Sequence[CodedTerm], unpenalised: Any) -> Array:
    """Mark the intercept and the columns that `unpenalised` names, by term or singly. Spaces do not matter."""
    is_free = np.array([term.label == INTERCEPT for term in terms for _ in term.names])
    if unpenalised is None:
        return is_free
    places: dict[str, set[int]] = {}
    for at, (label, name) in enumerate((term.label, name) for term in terms for name in term.names):
        places.setdefault(label, set()).add(at)
        places.setdefault(name, set()).add(at)
    by_plain = {_plain(label): found for label, found in places.items()}
    several = isinstance(unpenalised, Iterable) and not isinstance(unpenalised, str)
    for name in map(str, unpenalised if several else [unpenalised]):
        if not (found := places.get(name) or by_plain.get(_plain(name))):
            raise FormulaError(
                f"`unpenalised` names {name!r}, which is not a term of the model.{suggest(name, places)} "
                f"The terms are {listing([term.label for term in terms], 10)}."
            )
        is_free[list(found)] = True
    if is_free.all():
        raise FormulaError("`unpenalised` names every term, which leaves nothing to penalise. Use gf.glm.")
    return is_free


def _plain(label: str) -> str:
    return "".join(label.replace("`", "").split())


def _fold_labels(table: Table, folds: Any) -> Column | None:
    """Read `folds` if it gives each row's fold; None if it is a count."""
    if isinstance(folds, str):
        if folds not in table:
            raise FormulaError(f"no column named {folds!r} for `folds`.{suggest(folds, table.names)}")
        return table.column(folds)
    if pd.api.types.is_list_like(folds):
        return table.per_row(folds, "folds")
    if not isinstance(folds, int | np.integer) or folds < _FEWEST_FOLDS:
        raise FormulaError(
            f"folds must be a whole number of {_FEWEST_FOLDS} or more, a column name or a value per row, not "
            f"{folds!r}. To fit without cross-validation, give lam a single number."
        )
    return None


def _given_folds(labels: Column) -> Array:
    factor = as_factor(labels).drop_unused()
    if len(factor.levels) < _FEWEST_FOLDS:
        raise DataError(
            f"`folds` is {factor.levels[0]!r} in every usable row; cross-validation needs at least "
            f"{_FEWEST_FOLDS} folds"
        )
    return factor.codes


def _random_folds(
    x: Array, names: list[str], offset: Array, response: Response, family: Family, settings: NetSettings
) -> Array:
    size = len(offset)
    if settings.folds > size:
        raise DataError(
            f"{settings.folds} folds need as many rows, but only {size} are usable. Pass "
            f"folds={size} to leave out one row at a time, or give lam a single number."
        )
    by_name = (x[at] for at in sorted(range(len(names)), key=names.__getitem__))
    strata = family.boundary(response)
    return deal_folds(
        chain([response.y], by_name, [response.weights, offset]),
        np.zeros(size) if strata is None else strata,
        int(settings.folds),
        settings.seed,
    )


def _check_magnitudes(x: Array, names: list[str]) -> None:
    sizes = np.maximum(x.max(axis=1), -x.min(axis=1))
    if (extreme := (sizes > _EXTREME) | ((sizes > 0) & (sizes < 1 / _EXTREME))).any():
        at = int(extreme.argmax())
        raise DataError(
            f"{names[at]} has values of size {sizes[at]:.3g}, too extreme to compute with. Rescale it."
        )


def _check_start(net: Net) -> None:
    if not np.isfinite(net.null.deviance + net.null.score.sum()):
        raise DataError(
            "the offset or the weights are too extreme to fit. Check that the offset is on the scale of the "
            f"{net.family.link.name} link, as offset(log(exposure)) is for counts."
        )


def _column_notes(columns: Columns, names: list[str]) -> list[str]:
    notes = []
    if absorbed := [names[at] for at in columns.penalised[columns.absorbed]]:
        notes.append(
            f"these columns are constant, or determined by the unpenalised ones, so their coefficients are "
            f"zero at every lam: {listing(absorbed)}."
        )
    if dropped := [names[at] for at in np.setdiff1d(range(len(names)), [*columns.free, *columns.penalised])]:
        notes.append(
            "these unpenalised columns are determined by those before them, so they were dropped and their "
            f"coefficients are NaN: {listing(dropped)}."
        )
    return notes


def _share_among_twins(net: Net, path: Path, names: list[str]) -> list[str]:
    """Give duplicate columns equal coefficients, in place: the only optimum, or for the lasso the even one."""
    groups = twins(net.sample.penalised, net.factors)
    for places, signs in groups:
        path.penalised[:, places] = np.outer(path.penalised[:, places] @ signs / len(signs), signs) + 0.0
    if not groups:
        return []
    sets = [" = ".join(names[at] for at in places[:4]) + " = ..." * (len(places) > 4) for places, _ in groups]
    return [
        f"some columns are duplicates, up to their units: {listing(sets)}. The data cannot tell them apart, "
        "so they share their effect equally."
    ]


def _unbounded_notes(net: Net, path: Path, x: Array, columns: Columns, names: list[str]) -> list[str]:
    """Warn of coefficients that no penalty holds, and that the data leaves infinite or open."""
    sample, notes = net.sample, []
    places, eta = columns.free, net.null.eta
    if path.lams[-1] == 0:
        z = sample.penalised[~columns.absorbed]
        if sample.wide or not independent_columns((z * sample.shares) @ z.T, _DEPENDENT).all():
            notes.append(
                "with lam=0 and dependent columns, many sets of coefficients fit equally well, and this is "
                "only one of them. Use a positive lam."
            )
        places = np.append(places, columns.penalised[~columns.absorbed])
        eta = sample.predictors(path.free[-1], path.penalised[-1])
    if (runaway := runaway_columns(x[places].T, sample, net.family, eta)).any():
        notes.append(
            f"separation: with no penalty on {listing([names[at] for at in places[runaway]])}, the response is "
            "predicted perfectly for some rows. The best coefficients are infinite, so their printed "
            "values mean nothing. Penalise them."
        )
    return notes
