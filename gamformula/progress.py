"""The progress bar of a long fit. It is the only thing that the library prints of its own accord."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

PATIENCE = 2.0  # seconds before the bar appears
_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)


@contextmanager
def shown(wanted: bool | None) -> Iterator[None]:
    """Show a bar for the passes made inside. None means: in a terminal or a notebook, but not in a pipe."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or _is_terminal(sys.stderr)
    if not wanted or sys.stderr is None or getattr(sys.stderr, "closed", False):
        yield
        return
    layout = "Fitting, pass {desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(desc="0", total=1, delay=PATIENCE, leave=False, bar_format=layout, miniters=0) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def _is_terminal(stream: Any) -> bool:
    """Tell whether a stream is one. A host may have replaced it by anything that writes, or closed it."""
    try:
        return bool(stream.isatty())
    except (AttributeError, OSError, ValueError):
        return False


def tracked(steps: Iterable[Item], total: int) -> Iterator[Item]:
    """Yield the steps of one pass over the data, moving the bar along."""
    bar = _bar.get()
    if bar is None:
        yield from steps
        return
    bar.desc, bar.total, bar.n = str(int(bar.desc) + 1), total, 0
    bar.last_print_n = 0
    for step in steps:
        bar.update()
        yield step
