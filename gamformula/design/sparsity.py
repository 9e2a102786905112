"""Choose, from a model's terms and the levels that meet in its rows, which terms are never stored in full."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from gamformula.data.base import Chunk, Data
from gamformula.design.absorbed import Products
from gamformula.design.layout import Layout
from gamformula.design.parametric import ParametricColumns
from gamformula.matrix import Graph, Symmetric, worth_eliminating

_MOST_ALIASED_LEVELS = 5000


def with_sparsity(layout: Layout, data: Data) -> Layout:
    """Eliminate the large terms. If they can be linked, that takes a pass over the rows."""
    layout = _with_factor_last(layout, data)
    widths = [source.sparse_width for source in layout.sources]
    fields = [at for at, source in enumerate(layout.sources) if widths[at] and source.ties().nnz]
    chosen = sorted({*worth_eliminating(widths), *fields}, key=lambda at: (at not in layout.parametric, at))
    layout = replace(layout, eliminated=tuple(chosen))
    layout.pattern.check_memory()
    if not layout.eliminated or layout.is_blockwise:
        return layout
    meetings = data.sum(partial(_meetings, layout), layout.shard_rows)
    ties = sparse.block_diag([source.ties() for source in layout.sparse_sources()], "csr")
    layout = replace(layout, graph=Graph.of(meetings + ties))
    return layout.dense([layout.sources[at] for at in layout.pattern.crowded()])


def _with_factor_last(layout: Layout, data: Data) -> Layout:
    """Let the model's widest factor be eliminated, if it has very many levels.

    Where it is aliased with other terms R drops some of its levels, which takes dense algebra. Only for a factor that
    is too wide for that do the other terms go.
    """
    candidates = {at: source.with_factor_last() for at, source in layout.parametric.items()}
    at = max(candidates, key=lambda at: candidates[at].sparse_width)
    source = candidates[at]
    if not source.sparse_width or any(other.ties().nnz for other in layout.penalised.values()):
        return layout
    if source.sparse_width <= _MOST_ALIASED_LEVELS and _is_aliased(source, data):
        return layout
    return replace(layout, sources=(*layout.sources[:at], source, *layout.sources[at + 1 :]))


def _is_aliased(source: ParametricColumns, data: Data) -> bool:
    """Tell whether the last factor makes any of the other parametric columns redundant."""
    alone = Layout((source,), (0,), eliminated=(0,))
    products = Products.of(data.sum(partial(_gram, alone), alone.shard_rows), alone)
    without_factor = products._replace(left=products.whole)
    return bool((without_factor.independent() != products.independent()).any())


def _gram(layout: Layout, chunk: Chunk) -> Symmetric:
    (matrix,), _ = layout.matrices(chunk.rows)
    return matrix.gram(np.ones(matrix.rows), matrix)


def _meetings(layout: Layout, chunk: Chunk) -> sparse.csr_array:
    """Count the rows that have each pair of eliminated columns, in any of their linear predictors."""
    labels = {label for source in layout.sparse_sources() for label in source.labels}
    first, *others = (matrix.sparse_marks() for matrix in layout.matrices(chunk.rows, labels)[0])
    marks = sum(others, first)
    return sparse.csr_array(marks.T @ marks)
