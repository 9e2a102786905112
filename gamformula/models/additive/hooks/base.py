"""The FamilyHooks interface."""

from collections.abc import Callable
from typing import Any

from gamformula.data.response import ResponseRules
from gamformula.design.layout import Layout
from gamformula.families import Family, Response
from gamformula.fit.totals import Totals
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Rows, Use
from gamformula.formula.syntax import Call, Node
from gamformula.formula.table import Table
from gamformula.formula.terms import Formula
from gamformula.inference.held_out import Losses, Outcome
from gamformula.inference.posterior import Posterior
from gamformula.inference.robust.estimator import Estimator
from gamformula.inference.statistics import RowSums
from gamformula.linalg import Array
from gamformula.models.additive import engine
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared

Expand = Callable[[Any, list[str]], list[Formula]]  # from formulas, and the columns that a dot may stand for


class FamilyHooks(ResponseRules):
    """The points at which a family can step into a fit, in order. By default none of them changes anything.

    Attributes
    ----------
    in_mgcv : bool
        Whether mgcv has the family, so that a given `sp` may have been pasted from it.
    takes_known_parts : bool
        Whether a term may have a part that is not estimated. It may not if the hooks read offsets from the rows alone.
    """

    in_mgcv = True
    takes_known_parts = True

    def read_formulas(self, texts: Any, columns: list[str], expand: Expand) -> list[Formula]:
        """Expand the user's formulas. The first must end up with all that is to be evaluated as the response."""
        return expand(texts, columns)

    def rewrite(self, formula: Formula, table: Table, weights: Any) -> tuple[Formula, Any]:
        """Return the first formula and the weights as they are to be evaluated."""
        return formula, weights

    def uses(self, formula: Formula) -> list[Use]:
        """List any parts of the first formula that new rows need too, though no term has them."""
        return []

    def response_keys(self, recipe: Recipe) -> list[str]:
        """Name the variables that `extend_response` needs."""
        return []

    def extend_response(self, response: Response, recipe: Recipe, rows: Rows) -> Response:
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

    def likelihood_constant(self, family: Family, totals: Totals, scale: float) -> float:
        """Return what the family's `log_likelihood` takes as `constant`, at that scale."""
        return totals.likelihood_constant

    def residual_columns(self, family: Family, response: Response, eta: Array, kind: str) -> Array | None:
        """Return a column of residuals for each response, or None if there is only one."""
        return None

    def losses(self, family: Family, response: Response, eta: Array, offset: Array, scale: float) -> Losses:
        """Score some rows that need not be the fit's."""
        return Losses.of(family, response, eta, offset, scale)

    def outcomes(self, family: Family, response: Response, eta: Array, scale: Array | float) -> list[Outcome]:
        """Return what a calibration table compares with its prediction: the response, or each class."""
        if not family.categorical:
            return [Outcome.of_mean("mean response", family, response, eta, scale)]
        labels = family.labelled(response.y)
        return [
            Outcome.of_event(label, chances, chances, labels == label, response.weights)
            for label, chances in zip(family.outputs, family.responses(eta).T, strict=True)
        ]


def bound_columns(response: Node) -> tuple[Node, ...]:
    """Return the arguments of a response that is a call of ``cbind``, or else the response itself."""
    is_bound = isinstance(response, Call) and response.function.name == "cbind"
    return response.children if is_bound else (response,)
