"""What each panel of a model's plot shows: its table, and the data that goes with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import special

from gamformula.formula.rows import Rows
from gamformula.inference.covariates import Covariate, as_table, crossed, grid
from gamformula.inference.effects import Estimator
from gamformula.inference.functions import TermFunction
from gamformula.linalg import Array

SIDE = 80  # grid points along each side of a surface
_MOST_CURVES, _MOST_SURFACES = 100, 12
_SLICES = ((0.1, 0.5, 0.9), (0.25, 0.75))  # shares of the third and fourth ranges; later ones are halved
_RUG_BINS = 1000
_MOST_WIDE_ROWS = 20_000  # rows are costly to place if a variable has several columns


@dataclass(frozen=True)
class Panel:
    """One set of axes.

    Attributes
    ----------
    name : str
        The term, and for a slice where it was taken.
    kind : {"curves", "points", "surface", "quantiles", "caterpillar"}
    term : TermFunction
    axes, groups : tuple of Covariate
        What runs along the axes, and the factors that tell curves or points apart.
    table : DataFrame
    note : str
        Where a slice was taken, or what was left out.
    data : DataFrame, optional
        Where the training rows lie, with neighbours too close to tell apart merged.
    residuals : DataFrame, optional
        Some rows' covariates, with their partial residuals as `estimate`.
    """

    name: str
    kind: Literal["curves", "points", "surface", "quantiles", "caterpillar"]
    term: TermFunction
    axes: tuple[Covariate, ...]
    groups: tuple[Covariate, ...]
    table: pd.DataFrame
    note: str = ""
    data: pd.DataFrame | None = None
    residuals: pd.DataFrame | None = None


class Quantity(NamedTuple):
    """What a panel's estimates are, and on which scale."""

    name: str
    scale: Literal["link", "response", "ratio"]


def term_panels(estimator: Estimator, term: TermFunction, rows: Rows | None, too_far: float) -> list[Panel]:
    """Lay a term out in one panel or, if it is a surface with further covariates, in a panel per slice.

    A surface over lags that has a reference is followed by its sum over those.
    """
    if term.is_linked_only(estimator.ratios):
        estimator = replace(estimator, links=None)
    estimator = estimator.with_own_reference(term)
    panels = _panels(estimator, term, rows, too_far)
    if term.has_lags and estimator.referenced(total := term.cumulative()):
        for panel in _panels(estimator, total, rows, too_far):
            note = "summed over the lags" + f", {panel.note}" * bool(panel.note)
            panels.append(replace(panel, name=f"{panel.name}, cumulative", note=note))
    return panels


def _panels(estimator: Estimator, term: TermFunction, rows: Rows | None, too_far: float) -> list[Panel]:
    if term.coefficients:
        return list(_caterpillars(estimator, term))
    if term.random:
        return [_quantiles(estimator, term)]
    if rows is not None and any(rows.width(key) > 1 for key in term.keys):
        rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_WIDE_ROWS])
    observed = None if rows is None or not term.numeric else term.observed(rows)
    drawn = _with_indicators_as_factors(term, observed)
    factors = tuple(drawn.covariates[at] for at in drawn.factors)
    if not drawn.numeric:
        table = estimator.table(term, grid(drawn.covariates))
        note = "Blank where it needs an empty cell" * bool(table["estimate"].isna().any())
        return [Panel(term.label, "points", term, factors[:1], factors[1:], table, note)]
    if len(drawn.numeric) > 1:
        return list(_surfaces(estimator, term, observed, too_far))
    shown, note = _thinned(drawn, _MOST_CURVES)
    table = estimator.table(term, grid(shown))
    data = None if observed is None else as_table(term.covariates, _rug(term, _among(shown, observed)))
    return [
        Panel(
            name=term.label,
            kind="curves",
            term=term,
            axes=(term.covariates[drawn.numeric[0]],),
            groups=factors,
            table=table,
            note=note,
            data=data,
        )
    ]


def _with_indicators_as_factors(term: TermFunction, observed: Array | None) -> TermFunction:
    """Give two levels to each of a parametric term's covariates that is only ever 0 or 1. It serves only for layout."""
    if observed is None or not term.parametric:
        return term
    covariates = list(term.covariates)
    for at in term.numeric:
        if (
            covariates[at].values.tolist() == [0, 1]
            and not covariates[at].unit
            and np.isin(observed[:, at], (0, 1)).all()
        ):
            covariates[at] = replace(covariates[at], values=np.arange(2), levels=("0", "1"))
    return replace(term, covariates=tuple(covariates))


def with_residuals(estimator: Estimator, panel: Panel, rows: Rows, working: Array) -> Panel:
    """Add the partial residuals of some rows, where each row has one point and no multiplier."""
    term = panel.term
    if panel.kind not in ("curves", "points") or term.held or term.summed:
        return panel
    x = term.observed(rows)
    kept = _is_among(_thinned(term, _MOST_CURVES)[0] if term.numeric else term.covariates, x)
    values = estimator.partial_residuals(term, x[kept], working[kept, term.predictor])
    return replace(panel, residuals=as_table(term.covariates, x[kept]).assign(estimate=values))


def _quantiles(estimator: Estimator, term: TermFunction) -> Panel:
    table = estimator.table(term, grid(term.covariates))
    if len(term.factors) > 1 and table["estimate"].any():  # a combination with no rows is exactly zero
        table = table[table["estimate"] != 0]
    return Panel(term.label, "quantiles", term, (), (), _ranked(table))


def _caterpillars(estimator: Estimator, term: TermFunction) -> Iterator[Panel]:
    """Rank a bar term's levels by each of their coefficients."""
    count = len(term.coefficients)
    table = estimator.table(term, grid(term.covariates))
    for at, coefficient in enumerate(term.coefficients):
        name, note = (f"{term.label}, {coefficient}", coefficient) if count > 1 else (term.label, "")
        yield Panel(name, "caterpillar", term, term.covariates[-1:], (), _ranked(table.iloc[at::count]), note)


def _ranked(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values("estimate", ignore_index=True)
    table["quantile"] = special.ndtri((np.arange(len(table)) + 0.5) / len(table))
    return table


def _thinned(term: TermFunction, most: int) -> tuple[tuple[Covariate, ...], str]:
    """Keep evenly spread levels of the factors, so that they have at most `most` combinations."""
    covariates, notes = list(term.covariates), []
    for at in sorted(term.factors, key=lambda at: len(covariates[at].values)):
        codes = covariates[at].values
        if len(codes) > most:
            covariates[at] = replace(
                covariates[at], values=codes[np.linspace(0, len(codes) - 1, most).astype(int)]
            )
            notes.append(f"{most} of {len(codes):,} levels of {covariates[at].name}")
        most //= len(covariates[at].values)
    return tuple(covariates), ", ".join(notes)


def _is_among(covariates: tuple[Covariate, ...], x: Array) -> Array:
    kept = np.ones(len(x), dtype=bool)
    for own, values in zip(covariates, x.T, strict=True):
        if own.levels and len(own.values) < len(own.levels):
            kept &= np.isin(values, own.values)
    return kept


def _among(covariates: tuple[Covariate, ...], x: Array) -> Array:
    return x[_is_among(covariates, x)]


def _bins(covariate: Covariate, values: Array, count: int) -> Array:
    """Return the nearest of `count` even steps to each value, or a factor's codes."""
    if covariate.levels:
        return values.astype(np.int64)
    low, high = covariate.values
    return np.clip(np.round((values - low) / ((high - low) or 1) * (count - 1)), 0, count - 1).astype(
        np.int64
    )


def _rug(term: TermFunction, x: Array, count: int = _RUG_BINS) -> Array:
    """Keep one point from each small cell. Unlike a sample, that loses no outlier."""
    cells = np.zeros(len(x), dtype=np.int64)
    for own, values in zip(term.covariates, x.T, strict=True):
        cells = cells * (len(own.levels) or count) + _bins(own, values, count)
    return x[~pd.Series(cells).duplicated().to_numpy()]


def _plane(term: TermFunction) -> list[int]:
    """Choose the two covariates of a surface: a two-dimensional margin if there is one, or the first two."""
    if term.curve:
        for _, places in term.curve.margins:
            own = [term.keys.index(key) for key in term.curve.keys[places]]
            if len(own) == 2 and set(own) <= set(term.numeric):
                return own
    return term.numeric[:2]


def _surfaces(
    estimator: Estimator, term: TermFunction, observed: Array | None, too_far: float
) -> Iterator[Panel]:
    plane = _plane(term)
    covariates, omitted = _thinned(term, _MOST_SURFACES)
    sliced = [at for at in term.numeric if at not in plane]
    places = {at: covariates[at].values for at in term.factors}
    for at, shares in zip(sliced, [*_SLICES, *[(0.5,)] * len(sliced)], strict=False):
        places[at] = covariates[at].values[0] + np.ptp(covariates[at].values) * np.array(shares)
    axes = tuple(covariates[at] for at in plane)
    for values in product(*places.values()):
        fixed = dict(zip(places, values, strict=True))
        x = crossed(
            [np.array([fixed[at]]) if at in fixed else own.steps(SIDE) for at, own in enumerate(covariates)]
        )
        table, data = estimator.table(term, x), None
        if observed is not None:
            own = observed[_nearest_to(fixed, places, term, observed)]
            data = as_table(axes, _rug(replace(term, covariates=axes), own[:, plane], 2 * SIDE))
            if too_far and not term.boundary:
                table.loc[_far_from(axes, own[:, plane], too_far), ["estimate", "se", "lower", "upper"]] = (
                    np.nan
                )
        where = ", ".join(f"{covariates[at].name} = {_spelled(covariates[at], v)}" for at, v in fixed.items())
        name = f"{term.label}, {where}" if where else term.label
        yield Panel(
            name=name,
            kind="surface",
            term=term,
            axes=axes,
            groups=(),
            table=table,
            note=where + f" ({omitted})" * bool(omitted),
            data=data,
        )


def _nearest_to(fixed: dict[int, float], places: dict[int, Array], term: TermFunction, x: Array) -> Array:
    """Mark the points that belong to a slice: those at its levels, and no nearer to any other slice."""
    kept = np.ones(len(x), dtype=bool)
    for at, value in fixed.items():
        gaps = np.abs(x[:, at] - value)
        if at in term.factors:
            kept &= gaps == 0
        else:  # a covariate with few values may have none that is nearest to this slice
            reach = np.diff(places[at]).max(initial=0) / 2 or np.inf
            kept &= gaps <= max(reach, gaps.min()) * (1 + 1e-9)
    return kept


def _far_from(axes: tuple[Covariate, ...], points: Array, too_far: float) -> Array:
    """Mark the grid points that are further than `too_far` from all data, with the grid as the unit square."""
    empty = np.ones((SIDE, SIDE), dtype=bool)
    reach = too_far * (SIDE - 1)
    across, up = (_bins(own, values, SIDE) for own, values in zip(axes, points.T, strict=True))
    empty[up, across] = False
    if empty.all():
        return empty.ravel()
    # A covariate with a few evenly spread values should not cut the surface into stripes.
    gaps = [np.diff(np.flatnonzero(~empty.all(axis=axis))) for axis in (1, 0)]
    units = [min(1, reach / (0.75 * np.median(gap))) if len(gap) else 1 for gap in gaps]
    return (scipy.ndimage.distance_transform_edt(empty, sampling=units) > reach).ravel()


def _spelled(covariate: Covariate, value: float) -> str:
    """Write a value just precisely enough to place it in its range."""
    shown = covariate.shown(np.array([value]))[0]
    span = float(np.ptp(covariate.values))
    if covariate.levels:
        return str(shown)
    if covariate.unit == "time":
        return str(shown.strftime("%Y-%m-%d" if span > 10 else "%Y-%m-%d %H:%M:%S"))
    digits = 2 + max(int(np.log10(max(abs(value) / (span or 1), 1))), 0)
    return f"{value:.{digits + 1}g}" + " days" * bool(covariate.unit)
