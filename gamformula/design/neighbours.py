"""Read the neighbours of a Markov random field's regions: from lists, a penalty matrix or polygons."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.bases.markov import Graph, MarkovField
from gamformula.design.related import with_absent_levels
from gamformula.design.spec import MarginSpec, SmoothSpec
from gamformula.errors import FormulaError, Unsuitable, UnsuitableData, listing, suggest
from gamformula.formula.recipe import Recipe
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Name
from gamformula.formula.values import level_label, match_levels
from gamformula.linalg import Array

_EXAMPLE = "neighbours={'region': {'a': ['b'], 'b': ['a', 'c'], 'c': ['b']}}"


def with_neighbours(specs: list[SmoothSpec], neighbours: Any) -> list[SmoothSpec]:
    """Give each Markov random field its checked ``xt["graph"]``: its own, or else from `neighbours`."""
    if neighbours is not None and not isinstance(neighbours, Mapping):
        raise FormulaError(f"`neighbours` must map a column to its levels' neighbours, as in {_EXAMPLE}")
    neighbours = neighbours or {}
    _check_used(neighbours, [m for spec in specs for m in spec.margins if m.basis is MarkovField])
    completed: list[SmoothSpec] = []
    for spec in specs:
        with spec.node.blamed():
            margins = tuple(_field(m, neighbours) if m.basis is MarkovField else m for m in spec.margins)
        completed.append(replace(spec, margins=margins))
        first = next(other for other in completed if other.id == spec.id)
        if spec.id is not None and _fields(first) != _fields(completed[-1]):
            raise spec.node.error(
                "smooths that share an id share one basis, so they need the same regions and neighbours"
            )
    return completed


def with_all_regions(recipe: Recipe, specs: Sequence[SmoothSpec]) -> Recipe:
    """Let new data name the regions and related levels that have no rows. Their codes follow the data's own."""
    recipe = replace(recipe, levels=with_absent_levels(recipe.levels, specs))
    found = defaultdict(set)
    for margin in (m for spec in specs for m in spec.margins if m.basis is MarkovField):
        key = margin.uses[0].key
        found[key].add(margin.xt["graph"].arranged(recipe.levels[key])[0])
    agreed = {key: regions.pop() for key, regions in found.items() if len(regions) == 1}
    return replace(recipe, levels=recipe.levels | agreed)


def _field(margin: MarginSpec, neighbours: Mapping[Any, Any]) -> MarginSpec:
    uses = tuple(Use(use.node, "region") for use in margin.uses)
    return replace(margin, uses=uses, xt={**margin.xt, "graph": _graph(margin, neighbours)})


def _fields(spec: SmoothSpec) -> list[Any]:
    graphs = [(m.uses[0].key, m.xt["graph"]) for m in spec.margins if m.basis is MarkovField]
    return [(key, graph.regions, dict(graph.penalty.todok().items())) for key, graph in graphs]


def _names(margin: MarginSpec) -> list[str]:
    """List what `neighbours` may call a field's factor: as it is written, or by its only column."""
    node = margin.uses[0].node
    columns = [part.name for part in node.walk() if isinstance(part, Name)]
    return [*(columns if len(columns) == 1 else []), node.label]


def _has_own(margin: MarginSpec) -> bool:
    return any(margin.xt.get(name) is not None for name in MarkovField.extras)


def _check_used(neighbours: Mapping[Any, Any], fields: Sequence[MarginSpec]) -> None:
    for name in neighbours:
        if not fields:
            raise FormulaError(
                '`neighbours` is not used, as the formula has no Markov random field. Write s(region, bs="mrf").'
            )
        named = [margin for margin in fields if name in _names(margin)]
        if not named:
            known = [_names(margin)[0] for margin in fields]
            raise FormulaError(
                f"`neighbours` names {name!r}, which is not the factor of a Markov random field."
                f"{suggest(name, known)} Its keys must be among {listing(known)}, as in {_EXAMPLE}."
            )
        if all(map(_has_own, named)):
            raise FormulaError(
                f"`neighbours` is not used for {name!r}, as that smooth has its own xt. Remove one of the two."
            )


def _graph(margin: MarginSpec, neighbours: Mapping[Any, Any]) -> Graph:
    """As in mgcv, a penalty comes before lists, and lists before polygons."""
    penalty = margin.xt.get("penalty")
    if penalty is not None:
        return _from_penalty(penalty)
    lists = margin.xt.get("nb")
    if lists is not None:
        return _from_lists(_positions_named(_lists(lists)))
    polygons = margin.xt.get("polys")
    if polygons is not None:
        return _from_lists(_touching(polygons))
    for name in _names(margin):
        if name in neighbours:
            return _from_lists(_lists(neighbours[name]))
    raise Unsuitable(
        "a Markov random field needs each region's neighbours. Pass them to gam as "
        f"neighbours={{{_names(margin)[0]!r}: {{level: [its neighbours]}}}}."
    )


def _lists(given: Any) -> dict[Any, list[Any]]:
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise Unsuitable(
            "the neighbours must be a dict from each region to a list of the regions next to it, as in "
            "{'a': ['b'], 'b': ['a']}"
        )
    _regions(given.keys())
    return {region: _entries(others) for region, others in given.items()}


def _entries(others: Any) -> list[Any]:
    if isinstance(others, np.ndarray):
        return list(others.reshape(-1))
    if others is None:
        return []
    return list(others) if pd.api.types.is_list_like(others) else [others]


def _regions(keys: Iterable[Any]) -> tuple[str, ...]:
    labels = pd.Index([level_label(key) for key in keys])
    if labels.has_duplicates:
        raise UnsuitableData(f"the region {labels[labels.duplicated()][0]!r} is listed twice")
    return tuple(labels)


def _positions_named(lists: dict[Any, list[Any]]) -> dict[Any, list[Any]]:
    """Read numbers as R does in a list with names: positions from 1, or a lone 0 for no neighbours."""
    regions = list(lists)
    numbers = all(pd.api.types.is_number(other) for others in lists.values() for other in others)
    if not (numbers and all(isinstance(region, str) for region in regions)):
        return lists
    lists = {region: [] if others == [0] else others for region, others in lists.items()}
    for region, others in lists.items():
        if wrong := [other for other in others if not (1 <= other <= len(regions) and other % 1 == 0)]:
            raise UnsuitableData(
                f"numbers in nb are positions from 1 to {len(regions)}, but {region!r} has {wrong[0]:g}. "
                "To name the neighbours, give them as text."
            )
    return {region: [regions[int(at) - 1] for at in others] for region, others in lists.items()}


def _from_lists(lists: Mapping[Any, list[Any]]) -> Graph:
    regions = _regions(lists)
    sources = np.repeat(np.arange(len(regions)), [len(others) for others in lists.values()])
    labels = [level_label(other) for others in lists.values() for other in others]
    targets = match_levels(labels, regions)
    if (targets < 0).any():
        at = int(targets.argmin())
        raise UnsuitableData(
            f"{regions[sources[at]]!r} has the neighbour {labels[at]!r}, which has no list of its own."
            f"{suggest(labels[at], regions)} Every region needs one."
        )
    loops = sources[sources == targets]
    if len(loops):
        raise UnsuitableData(f"{regions[loops[0]]!r} is listed as its own neighbour. Remove that entry.")
    links = sparse.csr_array((np.ones(len(labels)), (sources, targets)), shape=(len(regions),) * 2).sign()
    starts, ends = (links > links.T).nonzero()
    if len(starts):
        one, other = regions[starts[0]], regions[ends[0]]
        raise UnsuitableData(
            f"{one!r} has the neighbour {other!r}, but {other!r} does not have {one!r} "
            f"({len(starts):,} such pair{'s' * (len(starts) > 1)}). List each pair both ways."
        )
    return Graph(regions, (sparse.diags_array(links.sum(axis=1)) - links).tocsr(), match_levels)


def _from_penalty(given: Any) -> Graph:
    regions: tuple[str, ...] = ()
    if isinstance(given, pd.DataFrame):
        regions = _regions(given.index)
        order = match_levels(regions, _regions(given.columns))
        if (order < 0).any() or len(regions) != given.shape[1]:
            raise UnsuitableData("the penalty's index and columns must name the same regions")
        given = given.iloc[:, order]
    matrix = given if sparse.issparse(given) else _numbers(given, "the penalty")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise UnsuitableData(f"the penalty must be a square matrix, but its shape is {matrix.shape}")
    penalty = sparse.csr_array(matrix, dtype=float)
    if not np.isfinite(penalty.data).all() or abs(penalty - penalty.T).max() > 1e-10 * abs(penalty).max():
        raise UnsuitableData("the penalty must be symmetric, with no missing or infinite entries")
    return Graph(regions, (penalty + penalty.T) / 2, match_levels)


def _touching(polygons: Any) -> dict[Any, list[Any]]:
    """Find the regions whose outlines share a vertex. Missing rows separate the loops of one region."""
    if not isinstance(polygons, Mapping) or not polygons:
        raise Unsuitable("polys must be a dict from each region to its vertices, of shape (vertices, 2)")
    owners = defaultdict(set)
    for region, outline in polygons.items():
        vertices = _numbers(outline, f"the outline of {region!r}")
        if vertices.ndim != 2 or vertices.shape[1] != 2:
            raise UnsuitableData(
                f"the outline of {region!r} must have shape (vertices, 2), not {vertices.shape}"
            )
        for vertex in vertices[np.isfinite(vertices).all(axis=1)].tolist():
            owners[tuple(vertex)].add(region)
    lists: dict[Any, list[Any]] = {region: [] for region in polygons}
    for sharing in owners.values():
        for one, other in permutations(sharing, 2):
            lists[one].append(other)
    return lists


def _numbers(given: Any, what: str) -> Array:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise UnsuitableData(f"{what} must be a matrix of numbers") from None
