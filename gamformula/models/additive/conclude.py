"""Turn the end of a search into a fitted model."""

from dataclasses import replace

import numpy as np

from gamformula.data.response import response_levels
from gamformula.design.shapes import shape_remarks
from gamformula.families import Family
from gamformula.fit import pirls
from gamformula.fit.correlations import Correlation
from gamformula.fit.criteria import Laplace
from gamformula.fit.error_structure import ErrorStructure
from gamformula.fit.iterate import Iterate
from gamformula.fit.surrogate import Surrogate
from gamformula.inference.null_model import null_deviance
from gamformula.inference.posterior import Posterior
from gamformula.inference.runaways import runaway_notes
from gamformula.inference.seams import check_seams
from gamformula.inference.separation import separation_notes
from gamformula.inference.statistics import EXACT_FIT, RowSums, Statistics, residuals
from gamformula.linalg import Array
from gamformula.models.additive.derived import OnDemand
from gamformula.models.additive.foresight import load_last_pass
from gamformula.models.additive.hooks import hooks_for
from gamformula.models.additive.model import Diagnosis, Model, Resumable, Training
from gamformula.models.additive.neighbourhoods import with_neighbourhood_covariance
from gamformula.models.additive.robust import with_robust_covariance
from gamformula.models.additive.self_check import diagnose
from gamformula.models.additive.shard_length import shard_rows
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared
from gamformula.models.additive.state import FitState


def conclude(prepared: Prepared, optimum: Optimum, options: FitOptions) -> tuple[FitState, Diagnosis]:
    """Take a last pass over the rows, and gather all that a result reports."""
    design, family, errors = optimum.design, optimum.problem.family, optimum.problem.errors
    load_last_pass(prepared, optimum, options)
    coefficients, sums = _last_pass(prepared, optimum)
    posterior = _posterior(optimum, options, coefficients, sums)
    notes, separated = _warnings(prepared, optimum, posterior, sums)
    training = _training(prepared, sums, errors)
    response = prepared.formulas[0].response
    statistics = _statistics(prepared, optimum, posterior, sums, training, options)
    remarks = [
        *prepared.remarks,
        *shape_remarks(prepared.specs, family.link.name),
        *_correlation_remarks(optimum),
    ]
    if statistics.is_exact:
        remarks.append(EXACT_FIT)
    model = Model(
        options.kind,
        "\n".join(formula.text for formula in prepared.formulas),
        family,
        prepared.recipe,
        design,
        posterior,
        statistics,
        tuple(remarks),
        tuple(dict.fromkeys(notes)),
        correlation=errors.parameters,
        correlation_structure=errors.title,
        correlation_df=errors.estimated,
        process=errors.process() if isinstance(errors, Correlation) else None,
        error_form=options.error_form,
        separated=separated,
        response=response,
        response_levels=response_levels(response, prepared.outcome, family),
    )
    if options.robust:
        model = with_robust_covariance(model, prepared, optimum, options)
    elif options.neighbourhoods:
        model = with_neighbourhood_covariance(model, optimum, options.neighbourhoods)
    sandwich = model.posterior.sandwich
    inflation = errors.inflation * (sandwich.design_effects.max(initial=1) if sandwich else 1)
    check_seams(prepared.data, prepared.sample, prepared.specs, design, family, posterior, inflation)
    diagnosis = diagnose(prepared, options, model, training, sums.pearson)
    abandonment = _abandonment_notes(model, sums, inflation)
    model = replace(model, warnings=(*model.warnings, *abandonment, *diagnosis.warnings))
    training = training and replace(training, diagnosis=diagnosis)
    resumable = _resumable(prepared, optimum)
    return FitState(model, OnDemand(model, resumable), training, resumable), diagnosis


def _last_pass(prepared: Prepared, optimum: Optimum) -> tuple[Array, RowSums]:
    """Return the final coefficients, and the sums over the rows at those."""
    problem, coefficients = optimum.problem, optimum.coefficients
    keep = prepared.data.whole is not None  # the linear predictors are kept if the rows are
    sums = RowSums.of(problem, coefficients, keep)
    if not np.isfinite(sums.loss):  # the search's last step left the family's range
        coefficients = optimum.best.surrogate.model.coefficients
        sums = RowSums.of(problem, coefficients, keep)
    if not isinstance(problem.errors, Correlation):
        return coefficients, sums
    # Only the likelihood and the scale come from the whitened residuals.
    assert prepared.data.whole is not None
    eta = problem.errors.groups.restored(sums.eta)
    pearson = residuals(problem.family, prepared.data.whole.response, eta, "pearson")
    whitened, log_determinant = problem.errors.standardised(pearson)
    squares = float(whitened @ whitened)
    return coefficients, replace(
        sums, loss=squares, pearson=squares, skew=0.0, eta=eta, log_determinant=log_determinant
    )


def _resumable(prepared: Prepared, optimum: Optimum) -> Resumable:
    """Keep the end of the search, less any parameters whose uncertainty is to be ignored."""
    best, errors = optimum.best, optimum.problem.errors
    if isinstance(errors, Correlation) and errors.taken_as_known:
        surrogate = Surrogate(best.surrogate.criterion, best.surrogate.model, np.zeros(0))
        best, errors = replace(best, x=best.log_sp, surrogate=surrogate), errors.holding()
    return Resumable(prepared.data, best, errors, shard_rows(prepared, errors))


def _is_working(optimum: Optimum) -> bool:
    """Tell whether the errors have a working correlation, which is no part of a likelihood."""
    return not (optimum.problem.errors.independent or optimum.problem.family.linear)


def _correlation_remarks(optimum: Optimum) -> list[str]:
    working = (
        "The correlation is a working one, so the fit has no likelihood, AIC or score to compare with others."
    )
    return optimum.problem.errors.remarks() + [working] * _is_working(optimum)


def _posterior(optimum: Optimum, options: FitOptions, coefficients: Array, sums: RowSums) -> Posterior:
    """Return the Gaussian approximation β | y ~ N(β̂, (XᵀWX + S)⁻¹·scale)."""
    problem, best, penalty = optimum.problem, optimum.best, optimum.design.penalty
    # Away from an optimum, the observed information can be indefinite and give negative degrees of freedom.
    observed = problem.family.canonical or not (problem.family.fisher or best.failure)
    # The search's last step moves an estimated correlation, and with it the information.
    measured = observed and not problem.errors.estimated
    if measured and not options.robust:
        model = best.surrogate.model
    else:  # a jackknife needs the information to be just the sum of the rows' own
        model = problem.quadratic(coefficients, expected=not measured)
    solution = pirls.damped(model, penalty.at(best.log_sp))
    binding = solution.face.binding if solution.face else None
    unit = Posterior(
        coefficients, solution.model.information, penalty, best.log_sp, 1.0, binding, shift=best.shift
    )
    scale = options.scale or sums.scale(problem.totals.rows, unit.edf.sum(), fletcher=options.kind == "gam")
    return unit.with_scale(scale)


def _training(prepared: Prepared, sums: RowSums, errors: ErrorStructure) -> Training | None:
    """Return the rows that the fit keeps for its residuals, if the data gives any."""
    kept = prepared.data.whole
    if kept is None:
        return None
    return Training(kept.rows, kept.response.as_observed(), prepared.index, sums.eta, errors)


def _warnings(
    prepared: Prepared, optimum: Optimum, posterior: Posterior, sums: RowSums
) -> tuple[list[str], bool]:
    """Return the fit's warnings, and whether any says that the best coefficients are infinite."""
    problem, design, family = optimum.problem, optimum.design, optimum.problem.family
    separation = runaway_notes(problem, prepared.data, design, posterior, prepared.recipe)
    if sums.perfect:
        separation += separation_notes(problem, prepared.data, design, posterior, prepared.recipe)
    convergence = _convergence_notes(optimum.best, family, problem.errors)
    notes = [
        *prepared.notes,
        *optimum.notes,
        *family.notes(),
        *problem.errors.notes(),
        *convergence,
        *separation,
    ]
    if (
        problem.errors.estimated
        and problem.totals.rows - posterior.edf.sum() < problem.errors.estimated + 0.5
    ):
        notes.append(
            "the rows that the model leaves are too few to estimate the errors' correlation, so it means nothing, "
            "nor do the standard errors. Simplify the model, or hold the correlation at a known value."
        )
    if np.isnan(posterior.scale):
        notes.append(
            "the model has a coefficient for every row, so no standard errors or tests can be computed."
        )
    elif _interpolates(optimum, posterior):
        notes.append(
            f"the smooths all but interpolate the {problem.totals.rows:,} rows, so the scale, the standard errors "
            "and the tests mean nothing. Unless the data have no noise, lower k or pass gamma=1.4."
        )
    return notes, bool(separation) or optimum.separated or family.separated


def _interpolates(optimum: Optimum, posterior: Posterior) -> bool:
    """Tell whether the chosen smoothness leaves under one degree of freedom from which to estimate the scale."""
    criterion = optimum.best.surrogate.criterion
    is_chosen = criterion.scale is None and criterion.penalty.count > 0
    return is_chosen and criterion.totals.rows - posterior.edf.sum() < 1


def _abandonment_notes(model: Model, sums: RowSums, inflation: float) -> list[str]:
    """Report any rows that the fit gives up. Correlation multiplies the variance of their mean by `inflation`."""
    if not sums.abandoned:
        return []
    stats = model.statistics
    if stats.clusters:  # at worst, a cluster's rows are worth one
        inflation = max(inflation, stats.nobs / stats.clusters)
    error = np.sqrt(sums.abandoned * model.posterior.scale * inflation)
    fault = model.family.abandonment(sums.abandoned_residual / error)
    return (
        [f"the fit gives up on {sums.abandoned:,} of the rows: their fitted means {fault}."] if fault else []
    )


def _convergence_notes(best: Iterate, family: Family, errors: ErrorStructure) -> list[str]:
    if not best.failure:
        return []
    cause = "The model is probably too flexible for the data; lower k or remove terms."
    if errors.estimated:
        cause += " Or simplify the errors' correlation, or give a spatial one a nugget."
    if best.failure == "coefficients" and family.fisher and _can_leave_range(family):
        cause = (
            f"The {family.link.name} link probably lets the mean reach the edge of its range; try another."
        )
    return [f"the {best.failure} did not converge, so the results are unreliable. {cause}"]


def _can_leave_range(family: Family) -> bool:
    """Tell whether some values of the linear predictor give no possible mean."""
    if family.link.name == "identity":
        return family.mean_range[0] == 0
    return family.link.name in ("sqrt", "inverse", "1/mu^2")


def _statistics(
    prepared: Prepared,
    optimum: Optimum,
    posterior: Posterior,
    sums: RowSums,
    training: Training | None,
    options: FitOptions,
) -> Statistics:
    family, totals, best = optimum.problem.family, optimum.problem.totals, optimum.best
    criterion, rows, edf = best.surrogate.criterion, totals.rows, float(posterior.edf.sum())
    smooth = options.kind == "gam"
    intercept = smooth or prepared.formulas[0].intercept
    null = sums.null_deviance
    if np.isnan(null) or not intercept:
        null = null_deviance(prepared.data, prepared.layout, totals, family, intercept)
    unexplained = sums.unexplained / np.float64(sums.total) if smooth else sums.deviance / np.float64(null)
    r_squared = 1 - unexplained * (rows - intercept) / np.float64(rows - edf)
    scale = _likelihood_scale(optimum, options, posterior, sums)
    constant = hooks_for(family).likelihood_constant(family, totals, scale) - sums.log_determinant / 2
    loglik, score = family.log_likelihood(constant, sums.loss, scale, rows, totals.weight), optimum.score
    if _is_working(optimum):  # no other model shares its pseudodata, so its likelihood compares with nothing
        loglik = score = np.nan
    quantiles = []
    if options.kind == "lm" and training:
        weighted = residuals(family, training.response, training.eta, "pearson")
        quantiles = np.quantile(weighted, np.linspace(0, 1, 5)).tolist()
    return Statistics(
        nobs=rows,
        missing=prepared.missing,
        edf=edf,
        scale=family.dispersion or posterior.scale,
        scale_known=options.scale is not None and not family.dispersion,
        deviance=sums.deviance,
        null_deviance=null,
        null_df=rows - intercept,
        loglik=loglik,
        r_squared_adj=float(r_squared) if family.has_mean else np.nan,
        method=criterion.name,
        score=score,
        converged=not best.failure,
        iterations=best.rounds,
        response_digest=(totals.mean, float(np.sqrt(max(sums.total, 0) / rows)), totals.weight),
        residual_quantiles=tuple(quantiles),
    )


def _likelihood_scale(optimum: Optimum, options: FitOptions, posterior: Posterior, sums: RowSums) -> float:
    """Return the scale in R's log-likelihood: as a rule, whichever estimate the fitting method produced."""
    totals, criterion = optimum.problem.totals, optimum.best.surrogate.criterion
    own = hooks_for(optimum.problem.family).likelihood_scale(options, sums, totals.rows)
    if own is not None:
        return own
    if options.kind != "gam":
        return sums.deviance / totals.weight
    if not isinstance(criterion, Laplace):
        return posterior.scale
    penalised_deviance = sums.deviance + posterior.total_penalty.roughness(posterior.coefficients)
    return criterion.best_scale(float(penalised_deviance) + 1e-300)
