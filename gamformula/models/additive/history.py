"""Read `history`, and place it and the new rows in the series or groups of a model's errors."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gamformula.data.distributed import is_distributed
from gamformula.errors import DataError, FormulaError, collecting, warn
from gamformula.fit.processes import Places
from gamformula.formula.lags import Lagged
from gamformula.formula.reading import names_in
from gamformula.formula.rows import NewRows
from gamformula.formula.series import Stack, in_history
from gamformula.formula.sources import without_nested_extras
from gamformula.formula.table import Table
from gamformula.inference.forecast import Forecast, PlacedRows
from gamformula.linalg import Array
from gamformula.models.additive.autocorrelation import series_starts
from gamformula.models.additive.model import Model
from gamformula.models.additive.new_data import new_rows
from gamformula.models.additive.observed import Observed, narrowed, observed
from gamformula.models.additive.term_names import term_labels

_REPEATED_TIME = "The model gives such rows the same error, so pass only one of them."
_COARSE = 1.0  # the variance of a count, below which it keeps under 85% of its scores' correlation


def open_new(model: Model, new: Any, history: Any, offset: Any, weights: Any) -> Table | None:
    """Open the new rows, with any history. None stands for the training rows."""
    if isinstance(new, dict) and any(isinstance(entry, list | dict) for entry in new.values()):
        new = without_nested_extras(new, _names_read(model, offset, weights))
    if history is not None:
        if new is None:
            raise FormulaError("`history` goes with new data. Pass the rows that follow it as `new`.")
        if not (model.process or needs_lags(model, model.design.layout.labels)):
            raise FormulaError(
                "`history` gives earlier rows to a model with `correlation`, `rho` or dl(). This model has none of "
                "them, so its predictions do not depend on other rows. Leave it out."
            )
        if is_distributed(new) or is_distributed(history):
            raise DataError("a forecast needs the new rows and `history` in memory. Call .compute() on them.")
    return None if new is None else model.recipe.table(new, history)


def _names_read(model: Model, *arguments: Any) -> set[str]:
    """Name every column that may be read from new rows."""
    form = model.error_form
    given = (*arguments, form.starts, model.statistics.sampling_column)
    placing = (name.name for name in names_in([*form.covariates, *form.groups]))
    return {*model.recipe.names, *placing, *(name for name in given if isinstance(name, str))}


def needs_lags(model: Model, terms: Collection[str]) -> bool:
    """Tell whether one of some terms is a distributed lag."""
    return any(isinstance(model.recipe.uses[key].node, Lagged) for key in model.design.layout.needs(terms))


def is_forecast(model: Model, table: Table) -> bool:
    """Tell whether there are residuals to carry forward."""
    return model.process is not None and table.history is not None


def placed(model: Model, table: Table, data: NewRows) -> tuple[NewRows, Places]:
    """Leave out the new rows that lack their time or their group, and return the places of the others."""
    places = _places(model, [table])
    data = data.where(places.groups[data.complete] >= 0)
    return data, places.take(data.complete)


def read_forecast(
    model: Model, table: Table, data: NewRows, terms: Collection[str], prior: Array, offset: Any, weights: Any
) -> tuple[NewRows, Forecast]:
    """Condition some terms' sum on the table's history. New rows that lack their time or group are left out.

    `prior` has the new rows' weights. `offset` and `weights` are the arguments that the user gave.
    """
    assert model.process
    assert table.history is not None
    places, known = _places(model, [table.history, table]), len(table.history)
    past_places, new_places = places.take(slice(known)), places.take(slice(known, None))
    past, response = _history(model, table.history, past_places.groups >= 0, offset, weights)
    is_placed = (new_places.groups[data.complete] >= 0) & (prior > 0)
    data, prior = data.where(is_placed), prior[is_placed]
    # A row with no exposure is zero whatever came before, so it goes in a series that has no past.
    groups = np.where(data.unexposed, places.groups.max(initial=0) + 1, new_places.groups[data.complete])
    new_places = Places(groups, new_places.points[data.complete])
    result = Forecast.of(
        model.family,
        model.statistics.scale,
        model.process,
        PlacedRows(past.rows, past_places.take(past.complete), response.weights, model.eta(past.rows)),
        response,
        PlacedRows(data.rows, new_places, prior, model.eta(data.rows, terms)),
    )
    if not (data.unexposed.all() or len(result.errors.rows)):
        warn(
            "no complete row of `history` comes before a new row of its own series or group, so there is no "
            "residual to carry forward."
        )
    return data, result


def warn_if_coarse(model: Model, eta: Array, weights: Array) -> None:
    """Warn where responses take so few values that they are less correlated than their normal scores."""
    family = model.family
    if not (family.discrete and len(eta)):
        return
    count_variances = model.statistics.scale * family.response_variance(eta, weights) * weights**2
    if np.median(count_variances) < _COARSE:
        warn(
            "intervals and draws put the errors' correlation on the responses' normal scores. For 0/1 responses and "
            "small counts that understates it, so the intervals of totals are too narrow. Total the rows first."
        )


def _history(model: Model, table: Table, is_placed: Array, offset: Any, weights: Any) -> Observed:
    """Read the past rows that have all that the model uses. Only a column's name can serve them and the new rows."""
    offset, weights = (given if isinstance(given, str) else None for given in (offset, weights))
    if offset is None and model.recipe.offset_argument is True:
        raise DataError(
            "the model was fitted with an array as `offset`, so `history` needs one too. Put the offsets in a column "
            "of both tables, and pass its name as offset=."
        )
    if weights is None and (column := model.recipe.weights_argument) and str(column) not in table:
        warn(
            "the model was fitted with weights, and `history` has none, so its rows are taken to have weight 1. "
            "Put the weights in a column of both tables, and pass its name as weights=."
        )
        weights = 1.0
    with in_history():
        with collecting():  # whatever is odd about the past, only the new rows are being predicted
            data = new_rows(model, None, table, term_labels(model.design), offset, with_unexposed=True)
        past = observed(model, table, data.where(~data.unexposed), weights)
    return narrowed(past, is_placed[past.data.complete])


def _places(model: Model, tables: Sequence[Table]) -> Places:
    """Place the rows of some tables. One that lacks its time or its group has the group -1."""
    form, process, recipe = model.error_form, model.process, model.recipe
    assert process
    stack = Stack(tables, recipe.env)
    groups = _series(form.starts, tables) if form.starts else stack.group_codes(form.groups)
    points = np.zeros((len(stack), 0))
    if process.points in ("coordinates", "none"):
        stack.refuse_overlap()
    if form.covariates and process.points in ("times", "coordinates"):
        pairs = zip(form.covariates, form.are_times, strict=True)
        points = np.column_stack([stack.coordinates(node, recipe.states, is_time) for node, is_time in pairs])
    elif process.points != "none":
        steps = stack.in_steps(groups, next(iter(form.covariates), None), recipe.states, form.step)
        points = np.where(steps < 0, np.nan, steps)[:, None]
    groups = np.where(np.isnan(points).any(axis=1), -1, groups)
    if form.covariates and process.points != "coordinates":
        in_history = np.where(stack.sources < len(tables) - 1, groups, -1)
        stack.refuse_repeats(in_history, points[:, 0], form.covariates[0], _REPEATED_TIME)
    return Places(groups, points)


def _series(starts: str | bool, tables: Sequence[Table]) -> Array:
    """Tell the series of `rho` apart, by the column that `ar_start` named."""
    if isinstance(starts, str) and all(starts in table for table in tables):
        return np.concatenate([series_starts(table, starts) for table in tables]).cumsum()
    advice = (
        f"Give them its column {starts!r}" if isinstance(starts, str) else "Fit with a column as `ar_start`"
    )
    warn(
        f"the rows are taken as one series, since nothing says where any other starts. {advice} to change that."
    )
    return np.zeros(sum(map(len, tables)), dtype=np.int64)
