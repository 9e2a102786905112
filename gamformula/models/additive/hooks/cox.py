"""Around a Cox model: its formula and strata before the fit, and its baseline hazard after."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from gamformula.design.layout import Layout
from gamformula.design.terms import Design
from gamformula.errors import listing
from gamformula.families import CoxPH, Family, Response
from gamformula.families.cox import status_and_strata
from gamformula.fit.cox import CoxProblem
from gamformula.fit.frailty import periods_of
from gamformula.fit.risk_sets import RiskSets
from gamformula.formula.coding import INTERCEPT
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.inference.culprits import cell_counts, cell_labels, factor_terms
from gamformula.inference.held_out import Losses, Outcome
from gamformula.inference.posterior import Posterior
from gamformula.inference.predict import linear_predictors
from gamformula.inference.robust.baseline import robust_baseline
from gamformula.inference.robust.estimator import Estimator
from gamformula.linalg import Array
from gamformula.models.additive.cox_formula import as_survival, strata_key
from gamformula.models.additive.hooks.base import FamilyHooks
from gamformula.models.additive.stages import Optimum, Prepared

_ZERO = 1e-6  # the columns have about unit size
_RUNNING = 0.05  # how far one more Newton step would move a linear predictor
_LARGEST_DENSE, _LEVELS_EACH = 5e7, 3  # numbers in the frailties' columns; levels for each period


class CoxHooks(FamilyHooks):
    """The cox.ph family's hooks."""

    takes_known_parts = False

    survival = True

    def informs_when_constant(self, response: Response) -> bool:
        status, _ = status_and_strata(response)
        return not status.all()  # as in matched case-control sets, where every time is the same

    def rewrite(self, formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
        return as_survival(formula, table, weights)

    def response_keys(self, recipe: Recipe) -> list[str]:
        return [key] if (key := strata_key(recipe)) else []

    def extend_response(self, response: Response, recipe: Recipe, rows: Rows) -> Response:
        """Give each row its stratum."""
        key = strata_key(recipe)
        if key is None:
            return response
        status, _ = status_and_strata(response)
        return replace(response, extra=np.column_stack([status, rows.codes(key)]))

    def remarks(self, formula: Formula, response: Response, recipe: Recipe) -> list[str]:
        """Count the events and the strata, and say how a status of 1 and 2 was read."""
        status, strata = status_and_strata(response)
        remark = f"{int(status.sum()):,} events"
        if strata.any():
            remark += f" in {strata.max() + 1:,} strata"
        if recipe.states.get(formula.response.label, {}).get("event") == 2:
            remark += "; a status of 2 is an event, and 1 is censored"
        return [remark]

    def absorbed_terms(self, recipe: Recipe) -> list[str]:
        """Name the intercept and the strata, which the baseline hazards take the place of."""
        key = strata_key(recipe)
        return [INTERCEPT] if key is None else [INTERCEPT, recipe.uses[key].node.label]

    def arrange(self, layout: Layout, response: Response) -> Layout:
        """Keep frailties sparse if they have many levels for each period, or are too large to be dense."""
        layout = layout.dense(list(layout.parametric.values()))
        levels = layout.size - layout.pattern.dense_size
        if not levels or levels * len(response.y) > _LARGEST_DENSE:
            return layout
        status, strata = status_and_strata(response)
        periods = periods_of(RiskSets(strata, response.y, status))[-1] + 1
        return layout if levels > _LEVELS_EACH * periods else layout.dense()

    def finish(self, prepared: Prepared, optimum: Optimum) -> Optimum:
        """Estimate the baseline hazard, and look for infinite coefficients."""
        problem, family = optimum.problem, optimum.problem.family
        assert isinstance(problem, CoxProblem)
        assert isinstance(family, CoxPH)
        family = family.with_baseline(problem.baseline(optimum.coefficients))
        separation = _infinite_hazards(prepared, optimum, problem)
        return replace(
            optimum,
            design=_with_true_aliases(optimum.design, problem),
            problem=problem.with_family(family),
            notes=optimum.notes + separation,
            separated=bool(separation),
        )

    def with_robust_errors(
        self, prepared: Prepared, optimum: Optimum, estimator: Estimator, posterior: Posterior
    ) -> CoxPH:
        problem, family = optimum.problem, optimum.problem.family
        assert isinstance(problem, CoxProblem)
        assert isinstance(family, CoxPH)
        baseline = problem.baseline(optimum.coefficients)
        return family.with_baseline(robust_baseline(baseline, estimator, problem, posterior, prepared.sample))

    def losses(self, family: Family, response: Response, eta: Array, offset: Array, scale: float) -> Losses:
        """Use the rows' own partial likelihood. The fit's baseline gives no chance to an event before its first."""
        deviance, loglik = _partial_losses(response, eta[:, 0])
        return Losses(deviance, _partial_losses(response, offset[:, 0])[0], loglik)

    def outcomes(self, family: Family, response: Response, eta: Array, scale: Array | float) -> list[Outcome]:
        """Compare the events with the fit's cumulative hazards, which are also their variances."""
        events, _ = status_and_strata(response)
        hazards = events - family.response_residuals(response, eta)
        name = "events for each row"
        return [Outcome(name, family.mean(eta), hazards, events, response.weights, hazards, (0, np.inf))]


def _partial_losses(response: Response, eta: Array) -> tuple[float, float]:
    """Return the deviance and the log partial likelihood, with Breslow's baseline for these rows."""
    (status, strata), weights = status_and_strata(response), response.weights
    peaks = np.full(strata.max() + 1, -np.inf)
    np.maximum.at(peaks, strata, eta)
    eta = eta - peaks[strata]  # so that nothing overflows
    sets = RiskSets(strata, response.y, weights * status)
    risks = sets.totals(weights, np.exp(eta))
    expected = sets.by_row(sets.events / risks) * np.exp(eta)
    deviance = 2 * weights @ special.kl_div(status, expected)
    return float(deviance), float((weights * status) @ eta - sets.events @ np.log(risks))


def _with_true_aliases(design: Design, problem: CoxProblem) -> Design:
    """Keep the aliases that are zero on the training rows. A baseline hazard absorbs the constant ones."""
    if not design.aliases.size:
        return design
    levels = np.linalg.qr(problem.centres @ design.aliases[: problem.centres.shape[1]], mode="r")
    _, values, directions = np.linalg.svd(levels)
    rank = np.count_nonzero(values > _ZERO)
    return replace(design, aliases=design.aliases @ directions[rank:].T)


def _infinite_hazards(prepared: Prepared, optimum: Optimum, problem: CoxProblem) -> list[str]:
    """Warn of terms whose coefficients are finite only because the fit's faint ridge holds them."""
    best, layout, rows = optimum.best, prepared.layout, prepared.sample
    if not np.isfinite(best.value):
        return []
    gradient = problem.restraint_gradient(optimum.coefficients)
    step = problem.to_columns @ (
        best.surrogate.solve(best.x).inverse @ gradient
    )  # Newton's, without the ridge
    if np.ptp(problem.matrix.matvec(step)) < _RUNNING:
        return []
    moves = {
        label: np.ptp(linear_predictors(layout, rows, step, None, {label})[0]) for label in layout.labels
    }
    culprits = sorted(label for label, move in moves.items() if move > max(moves.values()) / 20)
    causes = _eventless_cells(prepared, problem.events, culprits)
    return [
        f"separation: the best coefficients of {listing(culprits)} are infinite, so their printed estimates "
        f"and tests mean nothing.{causes} The other terms are unaffected."
    ]


def _eventless_cells(prepared: Prepared, events: Array, culprits: list[str]) -> str:
    """Name the levels of some terms, or the combinations of levels, that have rows but no events."""
    terms = [term for term in factor_terms(prepared.layout) if term.label in culprits]
    sentences = []
    for term, (counts, rows) in zip(terms, cell_counts(terms, prepared.sample, [events]), strict=True):
        eventless = np.flatnonzero((counts == 0) & (rows > 0))
        labels = cell_labels(term, eventless, prepared.recipe)
        if labels:
            sentences.append(f" There are no events where {term.label} is {listing(labels)}.")
    return "".join(sentences)
