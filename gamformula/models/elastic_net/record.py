"""The record of a ridge, lasso or elastic net path, and its check values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gamformula.formula.coding import dense_matrix
from gamformula.linalg import Array
from gamformula.models.elastic_net.model import NetModel
from gamformula.models.elastic_net.numerics.validation import Validation
from gamformula.storage.checks import family_checks, shares, synthetic_rows
from gamformula.storage.formula_checks import formula_checks
from gamformula.storage.recipe import read_coded_term, read_recipe, write_coded_term, write_recipe
from gamformula.storage.records import (
    CheckValue,
    Entries,
    Env,
    Record,
    Schema,
    optional,
    read_entries,
    write_entries,
)
from gamformula.storage.values import read_value, write_value

_MODEL = {
    "formula": "formula",
    "alpha": "alpha",
    "standardize": "standardize",
    "objective": "objective",
    "penalised": "penalised",
    "lams": "lams",
    "coefficients": "coefficients",
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "nobs": "nobs",
    "missing": "missing",
    "converged": "converged",
    "remarks": "remarks",
    "warnings": "warnings",
}
_VALIDATION = {"error": "error", "se": "se", "folds": "folds", "converged": "converged"}


def _write(model: NetModel) -> Entries:
    return {
        **write_entries(model, _MODEL),
        "family": write_value(model.family),
        "recipe": write_recipe(model.recipe),
        "terms": [write_coded_term(term) for term in model.terms],
        "validation": optional(lambda own: write_entries(own, _VALIDATION), model.validation),
    }


def _read(record: Record, env: Env) -> NetModel:
    return NetModel(
        **read_entries(record, _MODEL),
        family=read_value(record["family"], env),
        recipe=read_recipe(record["recipe"], env),
        terms=tuple(read_coded_term(term) for term in record["terms"]),
        validation=optional(lambda own: Validation(**read_entries(own, _VALIDATION)), record["validation"]),
    )


def _checks(model: NetModel) -> Iterator[CheckValue]:
    yield from formula_checks(model.recipe)
    yield from family_checks(model.family, mean=0.5, spread=0.5)
    yield CheckValue("the coding of the terms", partial(_column_sums, model))
    probe = shares(len(model.lams))
    sizes = np.nan_to_num(np.abs(model.coefficients)).sum(axis=1)
    yield CheckValue(
        "the path", lambda: np.array([[probe @ own] for own in (model.lams, model.deviance, sizes)])
    )


def _column_sums(model: NetModel) -> Array:
    columns = dense_matrix(model.terms, synthetic_rows(model.recipe, {}))
    return columns @ shares(columns.shape[1])


SCHEMA = Schema("elastic net", _write, _read, _checks)
