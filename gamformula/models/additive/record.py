"""The record of a gam, lm or glm, and its check values."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np

from gamformula.fit.processes import Process
from gamformula.formula.rows import Rows
from gamformula.formula.spacing import Step
from gamformula.inference.means.parameter_moves import ParameterMoves
from gamformula.inference.satterthwaite import Satterthwaite
from gamformula.inference.statistics import Statistics
from gamformula.linalg import Array
from gamformula.matrix import Symmetric
from gamformula.models.additive.derived import Stored
from gamformula.models.additive.model import Model
from gamformula.models.additive.stages import ErrorForm
from gamformula.storage.checks import family_checks, shares, synthetic_rows
from gamformula.storage.design import read_design, smooth_ranges, write_design
from gamformula.storage.formula_checks import formula_checks
from gamformula.storage.matrices import read_posterior, read_symmetric, write_posterior, write_symmetric
from gamformula.storage.processes import read_process, write_process
from gamformula.storage.recipe import read_node, read_recipe, write_node, write_recipe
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

_TERM_TOLERANCE = 1e-4  # a large thin plate spline of a skewed covariate differs by 2e-6 between BLAS builds
_MODEL = {
    "function": "kind",
    "formula": "formula",
    "correlation_structure": "correlation_structure",
    "correlation_df": "correlation_df",
    "separated": "separated",
    "remarks": "remarks",
    "warnings": "warnings",
    "response_levels": "response_levels",
}
_SATTERTHWAITE = {
    "root": "root",
    "scale_gradient": "scale_gradient",
    "scale_noise": "scale_noise",
    "residual_df": "most",
}
_STATISTICS = {
    "nobs": "nobs",
    "missing": "missing",
    "edf": "edf",
    "scale": "scale",
    "scale_known": "scale_known",
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "null_df": "null_df",
    "loglik": "loglik",
    "r_squared_adj": "r_squared_adj",
    "method": "method",
    "score": "score",
    "converged": "converged",
    "iterations": "iterations",
    "response_moments": "response_digest",
    "residual_quantiles": "residual_quantiles",
    "vcov": "vcov",
    "sampling_weights": "sampling_weights",
    "sampling_column": "sampling_column",
    "clusters": "clusters",
    "design_df": "design_df",
    "overall_wald": "overall_wald",
}


def _write(parts: tuple[Model, Stored]) -> Entries:
    model, derived = parts
    components = None
    if derived.component_errors is not None:
        scale, log_errors = derived.component_errors
        components = {"scale": scale, "log_errors": log_errors}
    return {
        **write_entries(model, _MODEL),
        "correlation": list(model.correlation.items()),
        "errors": optional(partial(_write_errors, model.error_form), model.process),
        "response": model.response.label,
        "family": write_value(model.family),
        "recipe": write_recipe(model.recipe),
        "design": write_design(model.design),
        "estimates": write_posterior(model.posterior),
        "statistics": write_entries(model.statistics, _STATISTICS),
        "corrected_covariance": optional(write_symmetric, derived.corrected_covariance),
        "variance_components": components,
        "satterthwaite": optional(_write_satterthwaite, derived.satterthwaite),
        "parameter_moves": optional(vars, derived.parameter_moves),
        "gram": write_symmetric(derived.gram),
        "parametric_ranges": list(derived.ranges.items()),
        "parametric_means": list(derived.margins.items()),
    }


def _read(record: Record, env: Env) -> tuple[Model, Stored]:
    design = read_design(record["design"], env)
    model = Model(
        **read_entries(record, _MODEL),
        correlation=dict(record["correlation"]),
        process=optional(read_process, record["errors"]),
        error_form=optional(_read_form, record["errors"]) or ErrorForm(),
        response=read_node(record["response"]),
        family=read_value(record["family"], env),
        recipe=read_recipe(record["recipe"], env),
        design=design,
        posterior=read_posterior(record["estimates"], design.penalty, design.layout.graph),
        statistics=Statistics(**read_entries(record["statistics"], _STATISTICS)),
    )
    read_matrix = partial(read_symmetric, graph=design.layout.graph)
    derived = Stored(
        corrected_covariance=optional(read_matrix, record["corrected_covariance"]),
        component_errors=optional(
            lambda own: (own["scale"], own["log_errors"]), record["variance_components"]
        ),
        satterthwaite=optional(partial(_read_satterthwaite, model), record["satterthwaite"]),
        parameter_moves=optional(
            lambda own: ParameterMoves(own["coefficients"], own["parameters"]), record["parameter_moves"]
        ),
        gram=read_matrix(record["gram"]),
        ranges=dict(record["parametric_ranges"]),
        margins=dict(record["parametric_means"]),
    )
    return model, derived


def _write_errors(form: ErrorForm, process: Process) -> Entries:
    return {
        **write_process(process),
        "covariates": list(map(write_node, form.covariates)),
        "are_times": form.are_times,
        "groups": list(map(write_node, form.groups)),
        "step": form.step,
        "starts": form.starts,
    }


def _read_form(record: Record) -> ErrorForm:
    return ErrorForm(
        covariates=tuple(map(read_node, record["covariates"])),
        are_times=record["are_times"],
        groups=tuple(map(read_node, record["groups"])),
        step=Step(*record["step"]),
        starts=record["starts"],
    )


def _write_satterthwaite(mixed: Satterthwaite) -> Entries:
    changes = [write_symmetric(change) for change in mixed.information_changes]
    return {**write_entries(mixed, _SATTERTHWAITE), "information_changes": changes}


def _read_satterthwaite(model: Model, record: Record) -> Satterthwaite:
    changes = tuple(read_symmetric(own, model.design.layout.graph) for own in record["information_changes"])
    return Satterthwaite(model.design, model.posterior, changes, **read_entries(record, _SATTERTHWAITE))


def _checks(parts: tuple[Model, Stored]) -> Iterator[CheckValue]:
    model, derived = parts
    stats = model.statistics
    mean, spread, _ = stats.response_digest
    yield from formula_checks(model.recipe)
    yield from family_checks(model.family, mean, spread)

    design, posterior = model.design, model.posterior
    ranges = derived.ranges | smooth_ranges(design)
    rows = synthetic_rows(model.recipe, ranges)
    nudged_rows = synthetic_rows(model.recipe, ranges, nudged=True)
    # Made-up coefficients, since a term's own may all be zero.
    probe = shares(len(posterior.coefficients)) - 0.3
    functions = {
        f"the term {source.labels[0]}": partial(_predictors, model, source.labels, probe)
        for source in design.layout.sources
        if source.labels
    }
    functions["the linear predictor"] = partial(_fitted_predictors, model)
    for name, function in functions.items():
        yield CheckValue(name, partial(function, rows), _TERM_TOLERANCE, partial(function, nudged_rows))

    yield CheckValue("the coefficients", lambda: np.abs(design.to_public @ probe).sum())
    yield CheckValue("the deviance explained", lambda: np.divide(stats.deviance, stats.null_deviance))
    yield CheckValue("the penalty", lambda: posterior.total_penalty.roughness(probe))
    yield CheckValue("the information", partial(_quadratic_form, posterior.information, probe))
    if posterior.sandwich:
        yield CheckValue("the robust covariance", lambda: _quadratic_form(posterior.covariance, probe))
    if derived.corrected_covariance is not None:
        yield CheckValue(
            "the corrected covariance", partial(_quadratic_form, derived.corrected_covariance, probe)
        )


def _predictors(model: Model, labels: Collection[str], coefficients: Array, rows: Rows) -> Array:
    """Return what some terms add to each linear predictor, shape (K, n)."""
    return model.design.layout.products(rows, model.design.to_columns @ coefficients, labels).T


def _fitted_predictors(model: Model, rows: Rows) -> Array:
    coefficients = model.posterior.coefficients
    eta = _predictors(model, model.design.layout.labels, coefficients, rows)
    # Large coefficients that cancel widen the tolerance.
    return np.append(eta, np.abs(coefficients).max(initial=0))


def _quadratic_form(matrix: Symmetric, vector: Array) -> Array:
    """Return vᵀMv, and the part of it that comes from the diagonal, in which nothing cancels."""
    return np.array([vector @ (matrix @ vector), matrix.diagonal() @ vector**2])


SCHEMA = Schema("additive", _write, _read, _checks)
