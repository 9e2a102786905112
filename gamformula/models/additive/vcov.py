"""Read `vcov` and `sampling_weights`, and set a model up for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from gamformula.data.base import Chunk
from gamformula.data.source import Source
from gamformula.design.layout import Layout
from gamformula.errors import DataError, FormulaError, listing, suggest
from gamformula.families import Family
from gamformula.fit.correlations import Correlation
from gamformula.formula.parse import parse_formula
from gamformula.formula.roles import RANDOM_ROLES
from gamformula.formula.rows import Use
from gamformula.formula.syntax import Grouping, Name
from gamformula.formula.terms import expand_terms
from gamformula.inference.robust.estimator import Clustering, Estimator
from gamformula.inference.robust.measure import LEVERAGE_POWERS
from gamformula.models.additive.stages import FitOptions, Prepared

_NAMES = (*LEVERAGE_POWERS, "HAC")
_MOST_DENSE = 1000  # coefficients; beyond this, a large term has no robust errors of its own
_MOST_WAYS = 3


@dataclass(frozen=True)
class RobustRequest:
    """The arguments `vcov` and `sampling_weights`. `clusters` are the variables that the former names."""

    name: str
    clusters: tuple[Use, ...]
    sampling_weights: Any

    @classmethod
    def read(cls, vcov: Any, sampling_weights: Any) -> Self | None:
        """Return None if the model's own covariance is wanted."""
        if vcov is None:
            return None if sampling_weights is None else cls("HC3", (), sampling_weights)
        if isinstance(vcov, str) and vcov.strip().upper() in _NAMES:
            return cls(vcov.strip().upper(), (), sampling_weights)
        if not (isinstance(vcov, str) and vcov.lstrip().startswith("~")):
            given = repr(vcov) if isinstance(vcov, str | bool) else f"a {type(vcov).__name__}"
            raise FormulaError(
                f'`vcov` must be {listing(_NAMES, len(_NAMES))}, or clusters such as "~id" or "~firm + year", '
                f"not {given}.{suggest(vcov, _NAMES) if isinstance(vcov, str) else ''}"
            )
        clusters = _read_clusters(vcov)
        return cls("~" + " + ".join(use.node.label for use in clusters), clusters, sampling_weights)

    def check(self, family: Family, source: Source) -> None:
        """Refuse, before any work, a request that cannot be met."""
        if self.name != "HAC":
            return
        source.require_memory('vcov="HAC" needs the rows in memory')
        if not family.row_sum:
            raise FormulaError(
                f'vcov="HAC" does not suit the {family.name} family. Use "HC3", or clusters as in "~id".'
            )


def _read_clusters(text: str) -> tuple[Use, ...]:
    right = parse_formula(text)[1]
    side = expand_terms(right, Name(text, 0, 0, ""), [], text)  # there is no response
    if side.smooths or side.offsets or side.bars or not 0 < len(side.terms) <= _MOST_WAYS:
        raise right.error(
            f'`vcov` must name from one to {_MOST_WAYS} factors of clusters, as in "~firm + year"'
        )
    return tuple(Use(Grouping(right.source, right.start, right.end, term), "grouping") for term in side.terms)


def with_robust(
    prepared: Prepared, options: FitOptions, request: RobustRequest
) -> tuple[Prepared, FitOptions]:
    """Count any clusters, and store in full such large terms as can then have robust errors of their own."""
    weights = request.sampling_weights
    column = weights if isinstance(weights, str) else ""
    estimator = Estimator(
        request.name, tuple(_clusterings(prepared, request.clusters)), weights is not None, column
    )
    layout = prepared.layout
    loose = [layout.sources[at] for at in layout.eliminated if at not in estimator.nested]
    if loose and layout.pattern.dense_size + sum(source.sparse_width for source in loose) <= _MOST_DENSE:
        layout = layout.dense(loose)
    if not prepared.family.row_sum:
        _check_frailties(layout, estimator)
    return replace(prepared, layout=layout), replace(options, robust=estimator)


def check_error_groups(prepared: Prepared, options: FitOptions) -> None:
    """Refuse correlated errors whose whitening would mix clusters."""
    if not (options.robust and isinstance(options.errors, Correlation)):
        return
    groups = options.errors.groups
    for margin in options.robust.margins:
        if np.diff(margin.of_rows(prepared.sample)[groups.order])[~groups.firsts[1:]].any():
            raise DataError(
                f"the errors are modelled as correlated between clusters of {margin.name}, which `vcov` takes as "
                "independent. Each series or group of the correlation must lie within one cluster."
            )


def _check_frailties(layout: Layout, estimator: Estimator) -> None:
    for at in sorted(estimator.nested.intersection(layout.penalised)):
        raise FormulaError(
            f"{layout.sources[at].labels[0]} is nested in the clusters of `vcov`. A Cox model allows for such groups "
            "by a frailty or by clustered errors, not both."
        )
    for source in layout.sparse_sources():
        raise DataError(
            f"{source.sparse_label} has {source.width:,} coefficients, but a Cox model with `vcov` or "
            f"`sampling_weights` can have {_MOST_DENSE:,} in all. Drop the term, and cluster by its groups."
        )


def _clusterings(prepared: Prepared, clusters: tuple[Use, ...]) -> Iterator[Clustering]:
    """Yield the clusters of each factor and of each intersection, from one pass over the rows."""
    if not clusters:
        return
    groups, keys = _group_keys(prepared), [use.key for use in clusters]
    columns = list(dict.fromkeys([*keys, *(key for own in groups.values() for key in own)]))
    cells = pd.concat(prepared.data.sum(partial(_cells, columns)))
    for count in range(1, len(keys) + 1):
        for chosen in combinations(keys, count):
            levels = tuple(int(cells[key].max()) + 1 for key in chosen)
            codes = pd.Series(np.ravel_multi_index([cells[key] for key in chosen], levels), cells.index)
            sizes = cells["count"].groupby(codes.to_numpy()).sum()
            nested = frozenset(
                at
                for at, own in groups.items()
                if codes.groupby([cells[key].to_numpy() for key in own]).nunique().max() == 1
            )
            yield Clustering(chosen, levels, sizes.index.to_numpy(), sizes.to_numpy(), nested)


def _cells(keys: list[str], chunk: Chunk) -> list[pd.DataFrame]:
    """Count the rows that have each combination of some factors' levels."""
    return [pd.DataFrame({key: chunk.rows.codes(key) for key in keys}).value_counts(sort=False).reset_index()]


def _group_keys(prepared: Prepared) -> dict[int, list[str]]:
    """Return, for each source that gives every group coefficients of its own, the factors that make the groups."""
    layout, recipe = prepared.layout, prepared.recipe
    groups = {
        at: [
            key
            for key in source.needs(source.labels)
            if key in recipe.levels and recipe.uses[key].role in (*RANDOM_ROLES, "by")
        ]
        for at, source in layout.penalised.items()
    }
    for at, parametric in layout.parametric.items():
        if parametric.last is not None:
            groups[at] = parametric.needs({parametric.terms[parametric.last].label})
    return {at: keys for at, keys in groups.items() if keys}
