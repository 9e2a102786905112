"""Records of symmetric matrices, of the penalty and of the posterior."""

from collections.abc import Sequence
from functools import partial

from gamformula.fit.penalty import Penalty
from gamformula.fit.smoothing_penalty import SmoothingPenalty
from gamformula.inference.posterior import Posterior
from gamformula.inference.sandwich import Sandwich
from gamformula.matrix import (
    BlockDiagonal,
    Bordered,
    Core,
    Full,
    Graph,
    LowRank,
    OnGraph,
    Schedule,
    SparseInverse,
    Symmetric,
)
from gamformula.storage.records import Entries, Record, optional, read_entries, write_entries

_SANDWICH = {
    "coefficients": "places",
    "excess": "excess",
    "design_effects": "design_effects",
    "shortfall": "shortfall",
}


def write_graph(graph: Graph) -> Entries:
    """Return the record of a graph. What `SparseInverse.extra` means depends on its order of elimination."""
    rounds, supernodes = graph.plan.schedule
    return {"row_starts": graph.starts, "columns": graph.columns, "rounds": rounds, "supernodes": supernodes}


def read_graph(record: Record) -> Graph:
    """Undo `write_graph`."""
    return Graph(record["row_starts"], record["columns"], Schedule(record["rounds"], record["supernodes"]))


def write_symmetric(matrix: Symmetric) -> Entries:
    """Describe a matrix as dense, or as [[corner, borderᵀ], [border, core + left rightᵀ]]."""
    if not isinstance(matrix, Bordered):
        return {"dense": matrix.toarray()}
    rest = matrix.tail
    return {
        "corner": matrix.head,
        "border": matrix.side,
        **_write_core(rest.core),
        "left": rest.left,
        "right": rest.right,
    }


def read_symmetric(record: Record, graph: Graph | None) -> Symmetric:
    """Undo `write_symmetric`, given the layout's graph."""
    if "dense" in record:
        return Full(record["dense"])
    rest = LowRank(_read_core(record, graph), record["left"], record["right"])
    return Bordered(record["corner"], record["border"], rest)


def _write_core(core: Core) -> Entries:
    if isinstance(core, BlockDiagonal):
        return {"blocks": core.blocks}
    if isinstance(core, OnGraph):
        return {"sparse": core.values}
    assert isinstance(core, SparseInverse)
    return {"sparse_precision": core.matrix.values, "variances": core.weights}


def _read_core(record: Record, graph: Graph | None) -> Core:
    if graph is None:
        return BlockDiagonal(record["blocks"])
    if "sparse" in record:
        return OnGraph(graph, record["sparse"])
    return SparseInverse(OnGraph(graph, record["sparse_precision"]), 0.0, record["variances"])


def write_penalty(penalty: SmoothingPenalty) -> Entries:
    """Describe S = Dᵀ diag(fixed_weights + λᵀ weights) D, where D stacks the identity on the extra directions."""
    coupled = [
        {"directions": [rows.start, rows.stop], "coefficients": [columns.start, columns.stop]}
        for rows, columns in penalty.coupled
    ]
    return {
        "weights": penalty.weights,
        "fixed_weights": penalty.fixed,
        "extra_directions": penalty.extra,
        "coupled": coupled,
        "inequalities": penalty.cone,
        **({} if penalty.floors is None else {"floors": penalty.floors}),
    }


def read_penalty(record: Record, terms: Sequence[slice]) -> SmoothingPenalty:
    """Undo `write_penalty`, given the places of each term's coefficients."""
    coupled = tuple((slice(*own["directions"]), slice(*own["coefficients"])) for own in record["coupled"])
    has_floors = "floors" in record
    return SmoothingPenalty(
        weights=record["weights"],
        fixed=record["fixed_weights"],
        extra=record["extra_directions"],
        coupled=coupled,
        cone=record["inequalities"],
        terms=tuple(terms),
        floors=record["floors"] if has_floors else None,
    )


def write_posterior(posterior: Posterior) -> Entries:
    """Return the record of the estimates. Their penalty is in the design's record."""
    return {
        "coefficients": posterior.coefficients,
        "information": write_symmetric(posterior.information),
        "log_sp": posterior.log_sp,
        "scale": posterior.scale,
        "binding": posterior.binding,
        "sandwich": optional(partial(write_entries, attributes=_SANDWICH), posterior.sandwich),
        **({} if posterior.shift is None else {"score_shift": posterior.shift}),
    }


def read_posterior(record: Record, penalty: Penalty, graph: Graph | None) -> Posterior:
    """Undo `write_posterior`."""
    return Posterior(
        coefficients=record["coefficients"],
        information=read_symmetric(record["information"], graph),
        penalty=penalty,
        log_sp=record["log_sp"],
        scale=record["scale"],
        binding=record["binding"],
        sandwich=optional(lambda own: Sandwich(**read_entries(own, _SANDWICH)), record["sandwich"]),
        shift=record["score_shift"] if "score_shift" in record else None,  # noqa: SIM401, a Record has no get
    )
