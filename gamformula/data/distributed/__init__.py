"""Fit to a Dask DataFrame. Partitions stay on the workers; only summaries and coefficient-sized sums travel.

Each pass is a fresh task graph over the frame, so a lost worker costs only the recomputation of its tasks.
"""

from gamformula.data.distributed.data import DaskData
from gamformula.data.distributed.frames import check_by_row, is_distributed, narrowed
from gamformula.data.distributed.strings import check_text
from gamformula.data.distributed.witnessing import witnesses

__all__ = [
    "DaskData",
    "check_by_row",
    "check_text",
    "is_distributed",
    "narrowed",
    "witnesses",
]
