"""Turn the end of a search into a fitted model."""

from dataclasses import replace

import numpy as np

from gamformula.data.local import LocalData
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.design.shapes import shape_remarks
from gamformula.design.shards import ModelShards
from gamformula.families import Family, Gaussian
from gamformula.fit import pirls
from gamformula.fit.criteria import Laplace
from gamformula.fit.descent import Iterate
from gamformula.fit.problem import Problem
from gamformula.formula.coding import INTERCEPT, CodedTerm
from gamformula.inference.posterior import Posterior
from gamformula.inference.runaways import runaway_notes
from gamformula.inference.seams import check_seams
from gamformula.inference.separation import separation_notes
from gamformula.inference.statistics import RowSums, Statistics, residuals
from gamformula.matrix import Transform
from gamformula.models.additive.derived import OnDemand
from gamformula.models.additive.engine import FitOptions, Optimum
from gamformula.models.additive.model import Model, Resumable, Training
from gamformula.models.additive.prepare import Prepared


def conclude(
    prepared: Prepared, optimum: Optimum, options: FitOptions
) -> tuple[Model, OnDemand, Training | None, Resumable]:
    """Take a last pass over the rows, and gather all that a result reports."""
    design, problem, best, data = optimum.design, optimum.problem, optimum.best, prepared.data
    family, coefficients = problem.family, optimum.coefficients
    sums = RowSums.of(problem, coefficients, keep=data.local)
    if not np.isfinite(sums.loss):  # that last step left the family's range
        sums = RowSums.of(problem, coefficients := best.surrogate.model.coefficients, keep=data.local)
    if errors := options.errors:  # only the likelihood and the scale come from the whitened rows
        plain = Problem(ModelShards(data, design.layout), family, design.to_columns, prepared.totals)
        sums = replace(RowSums.of(plain, coefficients, keep=True), loss=sums.loss, pearson=sums.pearson)

    # Away from an optimum, the observed information can be indefinite and give negative degrees of freedom.
    observed = family.canonical or not (family.fisher or best.failure)
    model = best.surrogate.model if observed else problem.quadratic(coefficients, expected=True)
    solution = pirls.damped(model, design.penalty.at(best.log_sp))
    binding = solution.face.binding if solution.face else None
    unit = Posterior(coefficients, solution.model.information, design.penalty, best.log_sp, 1.0, binding)
    scale = options.scale or sums.scale(problem.totals.rows, unit.edf.sum(), fletcher=options.kind == "gam")
    posterior = replace(unit, scale=scale)
    check_seams(
        data, prepared.sample, prepared.specs, design, family, posterior, errors.rho if errors else 0.0
    )

    separation = runaway_notes(problem, data, design, posterior, prepared.recipe)
    if sums.perfect:
        separation += separation_notes(problem, data, design, posterior, prepared.recipe)
    family_notes = [*optimum.notes, *family.notes()]
    # The Cox and ordered families find their own separation, and report it only among their notes.
    separated = bool(separation) or any(note.startswith("separation") for note in family_notes)
    notes = [*prepared.notes, *family_notes, *_convergence_notes(best, family), *separation]
    if sums.abandoned:
        notes.append(
            f"the fit gives up on {sums.abandoned:,} of the rows: their fitted means are over a million times their "
            f"responses, which costs little in the {family.name} family. The usual cause is a covariate with a "
            'long tail. Take its logarithm, or use bs="cr" or family="Gamma".'
        )
    if np.isnan(scale):
        notes.append(
            "the model has a coefficient for every row, so no standard errors or tests can be computed."
        )
    training = None
    if isinstance(data, LocalData):
        training = Training(
            data.whole.rows,
            data.whole.response,
            prepared.index,
            sums.eta,
            errors.correlations if errors else None,
        )
    fitted = Model(
        options.kind,
        "\n".join(formula.text for formula in prepared.formulas),
        family,
        prepared.recipe,
        design,
        posterior,
        _statistics(prepared, optimum, posterior, sums, training, options),
        (*prepared.remarks, *shape_remarks(prepared.specs, family.link.name)),
        tuple(dict.fromkeys(notes)),
        rho=errors.rho if errors else 0.0,
        rho_estimated=bool(errors and errors.estimated),
        separated=separated,
    )
    resumable = Resumable(data, best)
    return fitted, OnDemand(fitted, resumable), training, resumable


def _convergence_notes(best: Iterate, family: Family) -> list[str]:
    if not best.failure:
        return []
    cause = "The model is probably too flexible for the data; lower k or remove terms."
    if (
        best.failure == "coefficients"
        and family.link.name in ("identity", "sqrt", "inverse", "1/mu^2")
        and family.fisher
    ):
        cause = (
            f"The {family.link.name} link probably lets the mean reach the edge of its range; try another."
        )
    return [f"the {best.failure} did not converge, so the results are unreliable. {cause}"]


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
        null = _null_deviance(prepared, family, intercept)
    unexplained = sums.unexplained / np.float64(sums.total) if smooth else sums.deviance / np.float64(null)
    r_squared = 1 - unexplained * (rows - intercept) / np.float64(rows - edf)
    # R's likelihoods use whichever estimate of the scale the fitting method produced.
    scale = posterior.scale if smooth else sums.deviance / totals.weight
    if isinstance(family, Gaussian):
        scale = options.scale or sums.loss / rows
    elif smooth and isinstance(criterion, Laplace):
        scale = criterion.best_scale(
            sums.deviance + posterior.total_penalty.roughness(posterior.coefficients) + 1e-300
        )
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
        loglik=family.log_likelihood(totals.likelihood_constant, sums.loss, scale, rows, totals.weight),
        r_squared_adj=float(r_squared) if family.has_mean else np.nan,
        method=criterion.name,
        score=optimum.score,
        converged=not best.failure,
        iterations=best.rounds,
        response_digest=(totals.mean, float(np.sqrt(max(sums.total, 0) / rows)), totals.weight),
        residual_quantiles=tuple(quantiles),
    )


def _null_deviance(prepared: Prepared, family: Family, intercept: bool) -> float:
    """Return the deviance of the model that keeps only the offsets and any intercepts."""
    count = family.predictors
    terms = [CodedTerm(f"{INTERCEPT}{k}", (), (INTERCEPT,)) for k in range(count)]
    sources = [ParametricColumns((term,), np.zeros(1), np.eye(1), np.zeros(1, dtype=bool)) for term in terms]
    shards = ModelShards(prepared.data, Layout.of(sources, range(count), prepared.layout.offsets))
    problem = Problem(shards, family, Transform(()), prepared.totals)
    return RowSums.of(
        problem, pirls.unpenalised_fit(problem, count) if intercept else np.zeros(count), False
    ).deviance
