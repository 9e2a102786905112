"""Refuse work that would not fit in memory."""

import psutil

from gamformula.errors import DataError

_SURELY_FITS = 10**7  # numbers


def check_memory(
    floats: float, what: str, advice: str = "Use fewer levels, terms or basis functions."
) -> None:
    """Refuse, before allocating, work that needs more numbers than this process can hold."""
    if floats < _SURELY_FITS:
        return
    limit = psutil.virtual_memory().total
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limit = min(limit, cap)
    if 8 * floats > limit:
        raise DataError(
            f"{what} would need about {8 * floats / 1e9:,.1f} GB of memory; the limit here is "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
