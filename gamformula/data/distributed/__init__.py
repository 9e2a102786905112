"""Fit to a Dask DataFrame. Partitions stay on the workers; only summaries and coefficient-sized sums travel.

Each pass is a fresh task graph over the frame, so a lost worker costs only the recomputation of its tasks.
"""

from gamformula.data.distributed.data import DaskData
from gamformula.data.distributed.frames import is_distributed
from gamformula.data.distributed.source import DaskSource

__all__ = ["DaskData", "DaskSource", "is_distributed"]
