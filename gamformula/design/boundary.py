"""Read the polygons that bound a smooth, and find the rows that lie outside them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.bases.polygon import standard_loops
from gamformula.bases.soap import BoundaryFilm, PinnedFilm, SoapFilm
from gamformula.data.base import Chunk, Data
from gamformula.design.columns import Columns
from gamformula.design.spec import MarginSpec, SmoothSpec
from gamformula.errors import DataError, FormulaError, Unsuitable, UnsuitableData, listing, suggest
from gamformula.formula import arguments
from gamformula.formula.rows import NewRows, Rows
from gamformula.formula.syntax import Name
from gamformula.formula.table import Table
from gamformula.linalg import Array


def with_boundaries(specs: Sequence[SmoothSpec], boundary: Any) -> list[SmoothSpec]:
    """Give each bounded basis its checked loops as ``xt["bnd"]``: its own, or else those of `boundary`."""
    bounded = [margin for spec in specs for margin in spec.margins if margin.basis.bounded]
    if boundary is not None and all("bnd" in margin.xt for margin in bounded):
        raise FormulaError(
            "`boundary` is not used, as each soap film has its own xt=list(bnd=). Remove one of the two."
            if bounded
            else '`boundary` is not used, as the formula has no soap film. Write s(x, y, bs="so").'
        )
    completed: list[SmoothSpec] = []
    for spec in specs:
        with spec.node.blamed():
            margins = tuple(_bounded(spec, m, boundary) if m.basis.bounded else m for m in spec.margins)
        completed.append(replace(spec, margins=margins))
        first = next(other for other in completed if other.id == spec.id)
        if spec.id is not None and _vertices(first) != _vertices(completed[-1]):
            raise spec.node.error("smooths that share an id share one basis, so they need the same boundary")
    return completed


def check_inside(spec: SmoothSpec, source: Columns, rows: Rows, index: pd.Index) -> None:
    """Refuse training rows at which a smooth is not defined."""
    outside = source.outside(rows)
    if outside.any():
        first = rows.take(np.flatnonzero(outside)[:1])
        where = ", ".join(f"{use.node.label} = {first.numbers(use.key)[0]:.10g}" for use in spec.covariates)
        count = int(outside.sum())
        raise spec.node.data_error(
            f"{count:,} of the {len(rows):,} rows {'is' if count == 1 else 'are'} outside the boundary: "
            f"{listing(index[outside].tolist(), 10)}. The first has {where}. Remove such rows or widen the "
            "boundary, and check that it has the covariates' order and units."
        )


def inside_only(new: NewRows, sources: Sequence[Columns], wanted: Collection[str]) -> NewRows:
    """Treat as missing the new rows at which a wanted smooth is not defined."""
    for source in sources:
        if any(label in wanted for label in source.labels):
            new = new.where(~source.outside(new.rows))
    return new


def _vertices(spec: SmoothSpec) -> list[list[list[float]]]:
    extras = [margin.xt for margin in spec.margins if margin.basis.bounded]
    return [loop.tolist() for xt in extras for loop in (*xt["bnd"], *xt.get("known", {}).values())]


def _bounded(spec: SmoothSpec, margin: MarginSpec, boundary: Any) -> MarginSpec:
    if len(margin.uses) != 2:
        raise Unsuitable(
            'a soap film takes two covariates. With a third, use te(x, y, t, bs=c("so", "cr"), d=c(2, 1)).'
        )
    given = margin.xt.get("bnd", boundary)
    if given is None:
        raise Unsuitable("a soap film needs the outline of its region. Pass it to gam as boundary=.")
    names = [use.node.name if isinstance(use.node, Name) else use.node.label for use in margin.uses]
    polygons = []
    for number, polygon in enumerate(_polygons(given), 1):
        try:
            polygons.append(_read_polygon(polygon, names))
        except (Unsuitable, DataError) as problem:
            raise UnsuitableData(f"polygon {number} of the boundary: {problem}") from None
    loops = standard_loops([polygon[:, :2] for polygon in polygons])
    margin = replace(margin, xt={**margin.xt, "bnd": loops})
    known = {at: _values_on(loops[at], own) for at, own in enumerate(polygons) if own.shape[1] > 2}
    return _with_known_values(spec, margin, known) if known else margin


def _values_on(loop: Array, polygon: Array) -> Array:
    """Return a polygon's known values in the order of its standard `loop`."""
    values = {(x, y): value for x, y, value in polygon[::-1].tolist()}
    return np.array([values[x, y] for x, y in loop.tolist()])


def _with_known_values(spec: SmoothSpec, margin: MarginSpec, known: dict[int, Array]) -> MarginSpec:
    """Hold a film at the values of the boundary's column `f`. If all are zero, it has no known part to add."""
    if margin.basis is BoundaryFilm:
        raise Unsuitable(
            'bs="sf" estimates the boundary\'s values, but its column \'f\' gives them. Write bs="so" in place of '
            'both "sf" and "sw", or drop the column.'
        )
    margin = replace(margin, xt={**margin.xt, "known": known})
    if not any(values.any() for values in known.values()):
        return margin
    if margin.basis is not SoapFilm or spec.tensor or spec.zero_at is not None:
        raise Unsuitable(
            "known boundary values other than zero, in the column 'f', are for s(x, y, bs=\"so\") without pc. "
            "Drop the column, or add such a term for them."
        )
    return replace(margin, basis=PinnedFilm)


def refuse_known_values(specs: Iterable[SmoothSpec], family: str) -> None:
    """Refuse known boundary values for a family that cannot take them."""
    for spec in specs:
        if any(margin.basis is PinnedFilm for margin in spec.margins):
            raise spec.node.error(
                f"the {family} family takes no known boundary values other than zero. Drop the boundary's column 'f'."
            )


def _polygons(given: Any) -> Sequence[Any]:
    """Tell a list of polygons from one polygon, which may itself be a list of pairs."""
    if not isinstance(given, list | tuple | np.ndarray) or not np.iterable(given) or not len(given):
        return [given]
    first = given[0]
    pair = isinstance(first, list | tuple | np.ndarray) and all(map(np.isscalar, first))
    return [given] if pair or np.isscalar(first) else list(given)


def _read_polygon(polygon: Any, names: Sequence[str]) -> Array:
    """Return a polygon's vertices as rows, with any known values in a third column."""
    if isinstance(polygon, pd.DataFrame) and list(polygon.columns) == [0, 1]:
        polygon = polygon.to_numpy()
    if not (isinstance(polygon, Mapping) or hasattr(polygon, "columns")):
        pairs = np.asarray(polygon, dtype=object)
        if pairs.ndim != 2 or pairs.shape[1] != 2:
            raise Unsuitable(
                f"it must be a table with the columns {names[0]!r} and {names[1]!r}, or an array of shape "
                f"(vertices, 2), but is of type {type(polygon).__name__} with shape {pairs.shape}"
            )
        polygon = dict(zip(names, pairs.T, strict=True))
    table = Table(polygon)
    for name in names:
        if name not in table:
            raise Unsuitable(
                f"it has no column named {name!r}.{suggest(name, set(table.names) - set(names))} Its columns "
                f"are {listing(table.names)}; name them as the smooth's covariates are."
            )
    vertices = np.column_stack([arguments.vector(table.column(name)) for name in names])
    if len(vertices) < 3:
        raise Unsuitable(f"it needs at least 3 vertices, and has {len(vertices)}")
    bad = ~np.isfinite(vertices).all(axis=1)
    if bad.any():
        raise Unsuitable(
            f"the vertex in row {table.index[bad].tolist()[0]!r} is missing or infinite. Give several polygons "
            "as a list, not separated by missing values."
        )
    values = arguments.vector(table.column("f")) if "f" in table and "f" not in names else np.array(np.nan)
    if np.isnan(values).all():
        return vertices
    if not np.isfinite(values).all():
        raise Unsuitable(
            f"its known value 'f' in row {table.index[~np.isfinite(values)].tolist()[0]!r} is missing or infinite. "
            "Give one at every vertex of a polygon, or at none."
        )
    return np.column_stack([vertices, values])


def check_all_inside(spec: SmoothSpec, source: Columns, data: Data) -> None:
    """Refuse rows, in any partition, that lie outside a smooth's boundary."""
    if any(margin.basis.bounded for margin in spec.margins):
        data.sum(partial(_check_chunk_inside, spec, source))


def _check_chunk_inside(spec: SmoothSpec, source: Columns, chunk: Chunk) -> None:
    check_inside(spec, source, chunk.rows, pd.RangeIndex(len(chunk.rows)))
