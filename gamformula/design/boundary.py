"""Read the polygons that bound a smooth, and find the rows that lie outside them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gamformula.bases.polygon import standard_loops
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
            margins = tuple(_bounded(m, boundary) if m.basis.bounded else m for m in spec.margins)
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
    inside = np.ones(len(new.rows), dtype=bool)
    for source in sources:
        if any(label in wanted for label in source.labels):
            inside &= ~source.outside(new.rows)
    if inside.all():
        return new
    complete = new.complete.copy()
    complete[complete] = inside
    return replace(new, rows=new.rows.take(np.flatnonzero(inside)), complete=complete)


def _vertices(spec: SmoothSpec) -> list[list[list[float]]]:
    return [loop.tolist() for margin in spec.margins if margin.basis.bounded for loop in margin.xt["bnd"]]


def _bounded(margin: MarginSpec, boundary: Any) -> MarginSpec:
    if len(margin.uses) != 2:
        raise Unsuitable(
            'a soap film takes two covariates. With a third, use te(x, y, t, bs=c("so", "cr"), d=c(2, 1)).'
        )
    given = margin.xt.get("bnd", boundary)
    if given is None:
        raise Unsuitable("a soap film needs the outline of its region. Pass it to gam as boundary=.")
    names = [use.node.name if isinstance(use.node, Name) else use.node.label for use in margin.uses]
    loops = []
    for number, polygon in enumerate(_polygons(given), 1):
        try:
            loops.append(_read_polygon(polygon, names))
        except (Unsuitable, DataError) as problem:
            raise UnsuitableData(f"polygon {number} of the boundary: {problem}") from None
    return replace(margin, xt={**margin.xt, "bnd": standard_loops(loops)})


def _polygons(given: Any) -> Sequence[Any]:
    """Tell a list of polygons from one polygon, which may itself be a list of pairs."""
    if not isinstance(given, list | tuple | np.ndarray) or not np.iterable(given) or not len(given):
        return [given]
    first = given[0]
    pair = isinstance(first, list | tuple | np.ndarray) and all(map(np.isscalar, first))
    return [given] if pair or np.isscalar(first) else list(given)


def _read_polygon(polygon: Any, names: Sequence[str]) -> Array:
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
    if "f" in table and "f" not in names:
        raise Unsuitable(
            "in mgcv its column 'f' gives known boundary values, which are not supported. Drop it."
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
    return vertices


def check_all_inside(spec: SmoothSpec, source: Columns, data: Data) -> None:
    """Refuse rows, in any partition, that lie outside a smooth's boundary."""
    if any(margin.basis.bounded for margin in spec.margins):
        data.sum(partial(_check_chunk_inside, spec, source))


def _check_chunk_inside(spec: SmoothSpec, source: Columns, chunk: Chunk) -> None:
    check_inside(spec, source, chunk.rows, pd.RangeIndex(len(chunk.rows)))
