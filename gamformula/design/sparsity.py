"""Choose, from a model's terms and the levels that meet in its rows, which terms are never stored in full."""

from dataclasses import replace
from functools import partial

from scipy import sparse

from gamformula.data.base import Chunk, Data
from gamformula.design.layout import Layout
from gamformula.matrix import Graph, worth_eliminating


def with_sparsity(layout: Layout, data: Data) -> Layout:
    """Eliminate the large terms. If they can be linked, that takes a pass over the rows."""
    widths = [source.width if source.independent_block else 0 for source in layout.sources]
    layout = replace(layout, eliminated=worth_eliminating(widths))
    layout.pattern.check_memory()
    if not layout.eliminated or layout.is_blockwise:
        return layout
    meetings = data.sum(partial(_meetings, layout), layout.shard_rows)
    ties = sparse.block_diag([source.ties() for source in layout.sparse_sources()], "csr")
    layout = replace(layout, graph=Graph.of(meetings + ties))
    return layout.dense([layout.sources[at] for at in layout.pattern.crowded()])


def _meetings(layout: Layout, chunk: Chunk) -> sparse.csr_array:
    """Mark the pairs of eliminated columns that some row has, in any of its linear predictors."""
    labels = {label for source in layout.sparse_sources() for label in source.labels}
    first, *others = (matrix.sparse_marks() for matrix in layout.matrices(chunk.rows, labels)[0])
    marks = sum(others, first)
    return sparse.csr_array(marks.T @ marks)
