"""Fit to a Dask DataFrame. Partitions stay on the workers; only summaries and coefficient-sized sums travel.

Each pass is a fresh task graph over the frame, so a lost worker costs only the recomputation of its tasks.
"""

from gamformula.models.distributed.data import DaskData, check_all_inside
from gamformula.models.distributed.frames import check_by_row, is_distributed, narrowed
from gamformula.models.distributed.strings import check_text
from gamformula.models.distributed.witnessing import witnesses

__all__ = [
    "DaskData",
    "check_all_inside",
    "check_by_row",
    "check_text",
    "is_distributed",
    "narrowed",
    "witnesses",
]
