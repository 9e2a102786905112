"""Carry a fit over to other bases for some of its terms, as the start of a fit with those."""

from collections.abc import Collection

import numpy as np

from gamformula.design.layout import Layout
from gamformula.fit.pilot import Pilot
from gamformula.formula.rows import Rows
from gamformula.inference.changes import ridge_solution, source_columns
from gamformula.models.additive.state import FitState

_MOST_ROWS = 4000


def warm_start(state: FitState, sample: Rows, changed: Collection[int], layout: Layout) -> Pilot:
    """Regress each `changed` source's fitted values on its new columns. The others keep their coefficients."""
    assert state.resumable
    model, rows = state.model, sample.take(slice(None, None, len(sample) // _MOST_ROWS + 1))
    before, fitted = model.design.layout, model.design.to_columns @ model.posterior.coefficients
    columns = np.zeros(layout.size)
    for at, source in enumerate(layout.sources):
        own = columns[layout.starts[at] :][: source.width]
        if at not in changed:
            own[:] = fitted[before.starts[at] :][: source.width]
            continue
        values = before.products(rows, fitted, source.labels)[:, before.predictors[at]]
        matrix = source_columns(source, rows)
        own[:] = ridge_solution(matrix.T @ matrix, values @ matrix)
    eta = before.products(rows, fitted) + before.offset(rows)
    deviance = state.resumable.iterate.surrogate.model.deviance
    return Pilot(columns, eta.min(axis=0), eta.max(axis=0), deviance / model.statistics.nobs)
