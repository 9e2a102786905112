"""The FamilyHooks interface."""

from typing import Any

from gamformula.data.response import ResponseRules
from gamformula.design.layout import Layout
from gamformula.families import Family, Response
from gamformula.formula.frame import ModelFrame
from gamformula.formula.recipe import Recipe
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator
from gamformula.inference.statistics import RowSums
from gamformula.models.additive import engine
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared


class FamilyHooks(ResponseRules):
    """The points at which a family can step into a fit, in order. By default none of them changes anything.

    Attributes
    ----------
    in_mgcv : bool
        Whether mgcv has the family, so that a given `sp` may have been pasted from it.
    """

    in_mgcv = True

    def rewrite(self, formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
        """Return the first formula and the weights as they are to be evaluated."""
        return formula, weights

    def extend_response(self, response: Response, frame: ModelFrame) -> Response:
        """Give the response whatever it needs from the other variables. The rows must be in memory."""
        return response

    def remarks(self, formula: Formula, response: Response, recipe: Recipe) -> list[str]:
        """Return what the summary should say about the response."""
        return []

    def absorbed_terms(self, recipe: Recipe) -> list[str]:
        """Name the parametric terms that get no columns, because the family estimates them in its own way."""
        return []

    def arrange(self, layout: Layout, response: Response) -> Layout:
        """Return the layout, with any large terms stored in full whose levels the likelihood ties together."""
        return layout

    def optimise(self, prepared: Prepared, options: FitOptions) -> tuple[Prepared, Optimum]:
        """Run the engine, as often as it takes. Also return the model as it was last fitted."""
        return prepared, engine.optimise(prepared, options)

    def finish(self, prepared: Prepared, optimum: Optimum) -> Optimum:
        """Add what follows from the coefficients, and any warnings."""
        return optimum

    def with_robust_errors(
        self, prepared: Prepared, optimum: Optimum, estimator: Estimator, posterior: Posterior
    ) -> Family:
        """Return the fitted family, with robust variances for anything that `finish` estimated."""
        return optimum.problem.family

    def likelihood_scale(self, options: FitOptions, sums: RowSums, rows: int) -> float | None:
        """Return the scale at which to report the log-likelihood, or None for the fitting method's estimate."""
        return None
