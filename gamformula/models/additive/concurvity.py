"""`concurvity` and `plot_concurvity` for gam."""

from typing import Any

import pandas as pd

from gamformula.errors import DataError, FormulaError, choose
from gamformula.inference.concurvity import MEASURES, Concurvity
from gamformula.models.additive.state import FitState

_MOST_CONCURVITY_LEVELS = 5000  # beyond this, the dense algebra takes minutes and then all memory


def concurvity(state: FitState, full: bool) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """Measure each term against all the others together, or against each in turn."""
    design = state.model.design
    if not design.smooths:
        raise FormulaError("concurvity is measured between smooths, and this model has none")
    for source in design.layout.sparse_sources(wider_than=_MOST_CONCURVITY_LEVELS):
        raise DataError(
            f"concurvity is limited to terms of {_MOST_CONCURVITY_LEVELS:,} coefficients, and "
            f"{source.sparse_label} has {source.width:,}. Measure it in a fit without that term, "
            "or to the rows of fewer groups."
        )
    measures = Concurvity(design, state.derived.gram, state.model.posterior.coefficients)
    return measures.full() if full else measures.pairwise()


def plot_concurvity(state: FitState, measure: str, ax: Any) -> Any:
    """Draw one of the pairwise measures as a heat map."""
    from gamformula.report.plots.concurvity import draw_concurvity

    measure = choose("measure", measure, MEASURES)
    return draw_concurvity(concurvity(state, full=False)[measure], measure, ax)
