"""Spare rows that are dear to read, and may not be there later: gather what a result needs while the fit has them."""

from gamformula.inference.averaging import margin_questions
from gamformula.inference.functions import range_questions
from gamformula.inference.misfit.sample import FittedRows
from gamformula.inference.seams import seam_questions
from gamformula.models.additive.stages import FitOptions, Optimum, Prepared
from gamformula.models.additive.state import FitState
from gamformula.models.additive.suspects import list_suspects

# Those of the `Derived` quantities that can need rows. The corrected covariance follows from the same Hessian.
_FROM_ROWS = ("gram", "ranges", "margins", "component_errors", "parameter_moves", "satterthwaite")


def load_last_pass(prepared: Prepared, optimum: Optimum, options: FitOptions) -> None:
    """Have the next pass find what the self-checks, the effects and a saved model will ask of the rows."""
    data, layout, family = prepared.data, optimum.design.layout, optimum.problem.family
    if data.whole is not None:
        return
    columns = optimum.design.to_columns @ optimum.coefficients
    data.expect(range_questions(layout))
    data.expect(margin_questions(layout))
    data.expect(seam_questions(layout, prepared.sample, family, columns))
    suspects = list_suspects(prepared, None, options)
    if suspects.smooths or suspects.orderings:
        rows = FittedRows(data, prepared.totals.rows, prepared.sample, family, layout, columns, None)
        rows.expect_samples(suspects.keys, suspects.orderings)


def finish_with_rows(state: FitState) -> None:
    """Derive now whatever needs the rows, unless the fit keeps them."""
    if state.training is None:
        for name in _FROM_ROWS:
            getattr(state.derived, name)
