"""Fit to a Dask DataFrame. Partitions stay on the workers; only summaries and coefficient-sized sums travel.

Nothing is cached: each pass is a fresh task graph over the frame, so a lost worker costs only the
recomputation of its tasks.
"""

from gamformula.models.distributed.data import DaskData, check_all_inside
from gamformula.models.distributed.frames import is_distributed, narrowed, witnesses

__all__ = ["DaskData", "check_all_inside", "is_distributed", "narrowed", "witnesses"]
