"""Fit a prepared model, and gather what its result needs."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamformula.design.assemble import apply_sp_argument, assemble
from gamformula.design.columns import Moments
from gamformula.design.draft import draft_smooths
from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import DataError
from gamformula.families import ExponentialFamily, Family, Gaussian, Response
from gamformula.fit import pirls
from gamformula.fit.criteria import Criterion, Laplace, PredictionError
from gamformula.fit.problem import Problem, Totals
from gamformula.fit.search import Iterate, Search
from gamformula.fit.shards import LocalShards, Shard, threaded_map
from gamformula.formula.frame import Recipe, Rows
from gamformula.formula.values import Numeric
from gamformula.inference import statistics
from gamformula.inference.posterior import Posterior
from gamformula.inference.separation import separation_notes
from gamformula.inference.statistics import Statistics
from gamformula.linalg import Array, check_memory
from gamformula.matrix import Transform
from gamformula.models.prepare import Prepared


@dataclass(frozen=True)
class Settings:
    """The choices that `gam` passes on. `scale` is None if it is to be estimated."""

    kind: str
    method: str = "REML"
    scale: float | None = None
    gamma: float = 1.0
    select: bool = False
    sp: Any = None


@dataclass(frozen=True)
class Model:
    """A fitted model as plain data, with no training rows."""

    kind: str
    formula: str
    family: Family
    recipe: Recipe
    design: Design
    posterior: Posterior
    statistics: Statistics
    remarks: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Training:
    """The rows of a fit, with their linear predictors and the search's last state."""

    rows: Rows
    response: Response
    index: pd.Index
    eta: Array
    iterate: Iterate

    def problem(self, model: Model) -> Problem:
        """Evaluate the model matrix again. A fit does not keep it, since it dwarfs the data."""
        shards, _ = build_shards(model.design.layout, self.rows, self.response, measure=False)
        return Problem(shards, model.family, model.design.to_columns, self.iterate.surrogate.criterion.totals)


def build_shards(
    layout: Layout, rows: Rows, response: Response, measure: bool
) -> tuple[LocalShards, dict[int, Moments]]:
    """Evaluate the model matrix, and if asked each source's moments."""
    check_memory(float(len(rows)) * layout.dense_width, f"a model matrix of {len(rows):,} rows")

    def build(run: slice) -> tuple[Shard, dict[int, Moments]]:
        matrices, moments = layout.matrices(rows.take(run), measure=measure)
        return Shard(matrices, response.take(run), rows.offset[run, None]), moments

    shards, moments = zip(*threaded_map(build, layout.runs(len(rows))), strict=True)
    return LocalShards(shards), {at: sum((each[at] for each in moments), Moments()) for at in moments[0]}


def fit_model(prepared: Prepared, family: Family, settings: Settings) -> tuple[Model, Training]:
    """Run the engine."""
    layout, frame, response = prepared.layout, prepared.frame, prepared.response
    shards, moments = build_shards(layout, frame.rows, response, measure=True)
    constant = {
        key for key, column in frame.rows.variables.items() if key.startswith("by:") and _is_constant(column)
    }
    drafts, sp = draft_smooths(layout, prepared.specs, moments, constant, settings.select)

    raw = Problem(shards, family, Transform(()), Totals.of(family, response))
    start = raw.start(layout.size)
    if not np.isfinite(start.deviance + start.information.head.sum()):
        raise DataError(
            f"the {family.link.name} link gives no finite starting values for this response; "
            "rescale the data or choose another link"
        )
    gram = cache(lambda: raw.unweighted_gram().head)
    design, aliasing = assemble(
        layout, drafts, apply_sp_argument(sp, settings.sp), start.information.head, gram
    )
    problem, start = raw.reexpressed(design.to_columns, start)
    criterion = _criterion(problem, design, settings)
    best = Search(problem, criterion, start).run()

    coefficients, eta = _final_step(problem, best)
    deviances = family.deviance(response, eta)
    posterior = _posterior(problem, design, best, coefficients, response, eta, settings)
    notes = [
        *prepared.notes,
        *aliasing,
        *separation_notes(problem, design, posterior, frame.rows, response, deviances),
        *_convergence_notes(best, family),
    ]
    if np.isnan(posterior.scale):
        notes.append(
            "the model has a coefficient for every row, so no standard errors or tests can be computed."
        )
    model = Model(
        settings.kind,
        prepared.formula.text,
        family,
        frame.recipe,
        design,
        posterior,
        _statistics(prepared, problem, design, posterior, best, eta, float(deviances.sum()), settings),
        tuple(prepared.remarks),
        tuple(dict.fromkeys(notes)),
    )
    return model, Training(frame.rows, response, frame.index, eta, best)


def _is_constant(column: Any) -> bool:
    return isinstance(column, Numeric) and not np.ptp(column.values)


def _criterion(problem: Problem, design: Design, settings: Settings) -> Criterion:
    common = (problem.family, problem.totals, design.penalty, settings.scale, settings.gamma)
    free = int((~design.penalty.penalised).sum())
    if (
        len(design.penalty.weights)
        and settings.scale is None
        and free * settings.gamma >= problem.totals.rows
    ):
        raise DataError(
            f"the model's {free} unpenalised coefficients use up all {problem.totals.rows} rows, "
            "which leaves "
            "nothing to choose smoothness by. Remove terms, or pass select=True."
        )
    return (
        PredictionError(*common) if settings.method == "GCV" else Laplace(*common, settings.method == "REML")
    )


def _final_step(problem: Problem, best: Iterate) -> tuple[Array, Array]:
    """Take the last Newton step, which is already known, unless it would leave the family's range."""
    candidates = [best.surrogate.model.coefficients]
    if not best.failure:
        candidates.insert(0, best.surrogate.solve(best.log_sp).coefficients)
    for coefficients in candidates:
        if best.failure or problem.family.linear or np.isfinite(problem.deviance(coefficients)):
            break
    columns = problem.to_columns @ coefficients
    return coefficients, np.vstack(list(problem.shards.map(lambda shard: shard.predictors(columns))))


def _posterior(
    problem: Problem,
    design: Design,
    best: Iterate,
    coefficients: Array,
    response: Response,
    eta: Array,
    settings: Settings,
) -> Posterior:
    family, surrogate = problem.family, best.surrogate
    model = surrogate.model if family.canonical else problem.quadratic(coefficients, expected=True)
    strength = design.penalty.at(best.log_sp)
    information = pirls.damped(model, strength).model.information
    unit = Posterior(coefficients, information, design.penalty, best.log_sp, 1.0)
    residual_df = problem.totals.rows - unit.edf.sum()
    scale = settings.scale or statistics.estimate_scale(
        family, response, eta, residual_df, settings.kind == "gam"
    )
    return replace(unit, scale=scale)


def _convergence_notes(best: Iterate, family: Family) -> list[str]:
    if not best.failure:
        return []
    cause = "The model is probably too flexible for the data; lower k or remove terms."
    if best.failure == "coefficients" and (not family.canonical or family.link.name in ("inverse", "1/mu^2")):
        cause = f"The {family.link.name} link probably lets the mean reach the edge of its range; try another link."
    return [f"the {best.failure} did not converge, so the results are unreliable. {cause}"]


def _statistics(
    prepared: Prepared,
    problem: Problem,
    design: Design,
    posterior: Posterior,
    best: Iterate,
    eta: Array,
    deviance: float,
    settings: Settings,
) -> Statistics:
    family, totals, response, criterion = (
        problem.family,
        problem.totals,
        prepared.response,
        best.surrogate.criterion,
    )
    assert isinstance(family, ExponentialFamily)
    edf, intercept = float(posterior.edf.sum()), prepared.formula.intercept or settings.kind == "gam"
    null = statistics.null_deviance(family, response, prepared.frame.rows.offset[:, None], totals, intercept)
    if settings.kind == "gam":
        r_squared = statistics.adjusted_r_squared(response, family.mean(eta), totals, totals.rows - edf)
    else:
        r_squared = 1 - deviance / np.float64(null) * (totals.rows - intercept) / np.float64(
            totals.rows - edf
        )
    # R's likelihoods use whichever estimate of the scale the fitting method produced.
    scale = posterior.scale if settings.kind == "gam" else deviance / response.weights.sum()
    if isinstance(family, Gaussian):
        scale = settings.scale or deviance / totals.rows
    elif settings.kind == "gam" and isinstance(criterion, Laplace):
        scale = criterion.best_scale(deviance + posterior.strength.roughness(posterior.coefficients) + 1e-300)
    quantiles = []
    if settings.kind == "lm":
        quantiles = np.quantile(
            statistics.residuals(family, response, eta, "pearson"), np.linspace(0, 1, 5)
        ).tolist()
    return Statistics(
        nobs=totals.rows,
        missing=prepared.frame.missing,
        edf=edf,
        scale=posterior.scale,
        scale_known=settings.scale is not None,
        deviance=deviance,
        null_deviance=null,
        null_df=totals.rows - intercept,
        loglik=family.log_likelihood(response, eta, scale),
        r_squared_adj=float(r_squared),
        method=criterion.name,
        score=float(criterion.score(best.value - design.log_volume * (criterion.name == "REML"))),
        converged=not best.failure,
        iterations=best.rounds,
        response_digest=(totals.mean, float(response.y.std()), float(response.weights.sum())),
        residual_quantiles=tuple(quantiles),
    )
