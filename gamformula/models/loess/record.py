"""The record of a local regression, and its check values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gamformula.linalg import Array
from gamformula.models.loess.model import LoessModel
from gamformula.models.loess.numerics.direct import Window
from gamformula.models.loess.numerics.grid import VertexGrid
from gamformula.models.loess.numerics.regression import LoessControl, Smooth
from gamformula.models.loess.numerics.sources import Sites, Sources
from gamformula.models.loess.numerics.surface import Surface
from gamformula.storage.checks import shares
from gamformula.storage.formula_checks import formula_checks
from gamformula.storage.recipe import read_recipe, write_recipe
from gamformula.storage.records import (
    CheckValue,
    Entries,
    Env,
    Record,
    Schema,
    optional,
    read_entries,
    write_entries,
)

_CHECKED_POINTS = 3
_MODEL = {
    "function": "kind",
    "formula": "formula",
    "span_chosen": "span_chosen",
    "normalize": "normalize",
    "centre": "centre",
    "divisors": "divisors",
    "ranges": "ranges",
    "response_centre": "level",
    "weights": "weights",
    "weight_unit": "weight_unit",
    "missing": "missing",
    "warnings": "warnings",
}
_CONTROL = {
    "span": "span",
    "degree": "degree",
    "kernel": "kernel",
    "iterations": "iterations",
    "surface": "surface",
}
_SITES = {"points": "points", "counts": "counts", "of_row": "of_row"}
_SMOOTH = {
    "exact": "exact",
    "fitted": "fitted",
    "pseudo_values": "pseudo_values",
    "edf": "edf",
    "residual_df": "delta",
    "residual_squares": "squares",
    "reduced_rows": "reduced",
}
_WINDOW = {"degree": "degree", "kernel": "kernel", "neighbours": "rank", "stretch": "stretch"}
_GROUPS = {
    "points": "points",
    "counts": "counts",
    "blur": "blur",
    "origins": "origins",
    "weight_moments": "design",
    "response_moments": "response",
    "noise_moments": "noise",
    "covariances": "covariances",
}
_GRID = {"axes": "axes", "hollow": "hollow", "values": "values"}


def _write(model: LoessModel) -> Entries:
    return {
        **write_entries(model, _MODEL),
        **write_entries(model.smooth, _SMOOTH),
        "recipe": write_recipe(model.recipe),
        "control": write_entries(model.settings, _CONTROL),
        "sites": write_entries(model.sites, _SITES),
        "surface": _write_surface(model.smooth.surface),
    }


def _read(record: Record, env: Env) -> LoessModel:
    return LoessModel(
        **read_entries(record, _MODEL),
        smooth=Smooth(**read_entries(record, _SMOOTH), surface=_read_surface(record["surface"])),
        recipe=read_recipe(record["recipe"], env),
        settings=LoessControl(**read_entries(record["control"], _CONTROL)),
        sites=Sites(**read_entries(record["sites"], _SITES)),
    )


def _write_surface(surface: Surface) -> Entries:
    return {
        "window": write_entries(surface.window, _WINDOW),
        "groups": write_entries(surface.sources, _GROUPS),
        "grid": optional(lambda grid: write_entries(grid, _GRID), surface.grid),
        "error": surface.error,
    }


def _read_surface(record: Record) -> Surface:
    return Surface(
        window=Window(**read_entries(record["window"], _WINDOW)),
        sources=Sources(**read_entries(record["groups"], _GROUPS)),
        grid=optional(lambda grid: VertexGrid(**read_entries(grid, _GRID)), record["grid"]),
        error=record["error"],
    )


def _checks(model: LoessModel) -> Iterator[CheckValue]:
    yield from formula_checks(model.recipe)
    yield CheckValue("the local regression", partial(_surface_values, model))
    yield CheckValue("the predictors' units", lambda: model.standardised(model.ranges).T)


def _surface_values(model: LoessModel) -> Array:
    """Return the fit and its error between some neighbouring points, where the local fits are well posed."""
    points = model.sites.points
    before = (shares(_CHECKED_POINTS) * (len(points) - 1)).astype(int)
    between = 0.7 * points[before] + 0.3 * points[before + 1]
    value, error = model.at(between)
    largest = np.abs(model.smooth.pseudo_values).max()  # the size of the terms, which may cancel
    return np.array([[*value, largest], [*error, 0.0]])


SCHEMA = Schema("loess", _write, _read, _checks)
