"""The record of a smoothing spline, and its check values."""

from collections.abc import Iterator

from gamformula.models.smoothing_spline.model import SplineModel
from gamformula.models.smoothing_spline.numerics.smoother import FittedSpline
from gamformula.storage.checks import POINTS, shares
from gamformula.storage.formula_checks import formula_checks
from gamformula.storage.recipe import read_recipe, write_recipe
from gamformula.storage.records import CheckValue, Entries, Env, Record, Schema, read_entries, write_entries

_MODEL = {
    "formula": "formula",
    "response_centre": "centre",
    "weight_unit": "weight_unit",
    "method": "method",
    "fixed_by": "given",
    "nobs": "nobs",
    "edf": "edf",
    "residual_df": "residual_df",
    "scale": "scale",
    "score": "score",
    "missing": "missing",
    "warnings": "warnings",
}
_SPLINE = {
    "knots": "knots",
    "weights": "weights",
    "lam": "lam",
    "values": "values",
    "slopes": "slopes",
    "curvatures": "curvatures",
}


def _write(model: SplineModel) -> Entries:
    return {
        **write_entries(model, _MODEL),
        **write_entries(model.spline, _SPLINE),
        "recipe": write_recipe(model.recipe),
    }


def _read(record: Record, env: Env) -> SplineModel:
    return SplineModel(
        **read_entries(record, _MODEL),
        spline=FittedSpline(**read_entries(record, _SPLINE)),
        recipe=read_recipe(record["recipe"], env),
    )


def _checks(model: SplineModel) -> Iterator[CheckValue]:
    yield from formula_checks(model.recipe)
    first, last = model.spline.knots[[0, -1]]
    x = first + (last - first) * shares(POINTS)
    yield CheckValue("the spline", lambda: model.curve(x, 0))
    yield CheckValue("the spline's slope", lambda: model.curve(x, 1))
    yield CheckValue("the variance's unit", lambda: model.variance_unit)


SCHEMA = Schema("smoothing spline", _write, _read, _checks)
