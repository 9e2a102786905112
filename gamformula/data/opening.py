"""Decide where the user's table is."""

from typing import Any

from gamformula.data.distributed import DaskSource, is_distributed
from gamformula.data.local import LocalSource
from gamformula.data.source import Source


def open_source(data: Any) -> Source:
    """Return the `Source` for a table. Nothing is read yet."""
    return DaskSource(data) if is_distributed(data) else LocalSource(data)
