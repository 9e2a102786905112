"""Merge the partitions' summaries of a covariate into the one that all the rows would give."""

from functools import partial
from typing import Any

import numpy as np

from gamformula.bases import Covariates
from gamformula.bases.base import thinning_ranks
from gamformula.data.distributed.tasks import each, total
from gamformula.linalg import Array

_BUCKET_POINTS = 2**21
_MOST_BUCKETS = 100  # there is a task for each pair of a partition and a bucket


def merge_summaries(parts: list[Any]) -> Covariates:
    """Find the points at given ranks among all distinct points, without gathering those.

    The workers regroup the points into ranges of the first covariate, so that ranks add across ranges.
    """
    import dask

    probes, count = total(each(_probe, parts))
    inner = np.quantile(probes, np.linspace(0, 1, 1 + min(1 + count // _BUCKET_POINTS, _MOST_BUCKETS))[1:-1])
    edges = np.concatenate([[-np.inf], np.unique(inner), [np.inf]])
    pieces = each(partial(_cut, edges), parts)
    buckets = dask.persist(
        *(dask.delayed(_merge)(*(piece[at] for piece in pieces)) for at in range(len(edges) - 1))
    )
    sizes, totals, dimensions = np.array(total(each(_measure, buckets))).T
    ranks = thinning_ranks(int(sizes.sum()), int(dimensions.max()))
    starts, before = np.cumsum(sizes) - sizes, np.cumsum(totals) - totals
    picks = [
        dask.delayed(_pick)(bucket, ranks[(ranks >= start) & (ranks < start + size)] - start, below)
        for bucket, start, size, below in zip(buckets, starts, sizes, before, strict=True)
        if size
    ]
    chosen, cumulative = map(np.concatenate, total(picks))
    return Covariates(chosen, np.diff(cumulative, prepend=0), total_distinct=int(sizes.sum()))


def _probe(summary: Covariates | None) -> tuple[list[float], int]:
    if summary is None:
        return [], 0
    return summary.points[:: max(len(summary.points) // 50, 1), 0].tolist(), len(summary.points)


def _cut(edges: Array, summary: Covariates | None) -> list[Covariates | None]:
    if summary is None:
        return [None] * (len(edges) - 1)
    ends = np.searchsorted(summary.points[:, 0], edges)
    runs = map(slice, ends[:-1], ends[1:])
    return [
        Covariates(summary.points[run], summary.counts[run]) if run.stop > run.start else None for run in runs
    ]


def _merge(*summaries: Covariates | None) -> Covariates | None:
    present = [summary for summary in summaries if summary]
    return present[0].merge(*present[1:]) if present else None


def _measure(summary: Covariates | None) -> list[tuple[int, int, int]]:
    return [
        (len(summary.points), int(summary.counts.sum()), summary.points.shape[1]) if summary else (0, 0, 0)
    ]


def _pick(summary: Covariates, ranks: Array, below: int) -> tuple[list[Array], list[Array]]:
    return [summary.points[ranks]], [below + np.cumsum(summary.counts, dtype=np.int64)[ranks]]
