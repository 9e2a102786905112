"""The progress bar of a long fit. It is the only thing that the library prints of its own accord."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")

PATIENCE = 2.0  # seconds before the bar appears
_bar: ContextVar["tqdm | None"] = ContextVar("bar", default=None)


@contextmanager
def shown(wanted: bool | None) -> Iterator[None]:
    """Show a bar for the passes made inside."""
    if not _is_shown(wanted):
        yield
        return
    from tqdm import tqdm

    layout = "Fitting, pass {desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(desc="0", total=1, delay=PATIENCE, leave=False, bar_format=layout, miniters=0) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


@contextmanager
def counted(total: int, unit: str, wanted: bool | None) -> Iterator[Callable[[int], Any]]:
    """Show a bar for so many things. Yield the function that adds to those done."""
    if not _is_shown(wanted):
        yield lambda count: None
        return
    from tqdm import tqdm

    with tqdm(desc="Fitting", total=total, unit=f" {unit}", delay=PATIENCE, leave=False) as bar:
        yield bar.update


def _is_shown(wanted: bool | None) -> bool:
    """None means: in a terminal or a notebook, but not in a pipe."""
    if wanted is None:
        wanted = "ipykernel" in sys.modules or _is_terminal(sys.stderr)
    return wanted and sys.stderr is not None and not getattr(sys.stderr, "closed", False)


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
