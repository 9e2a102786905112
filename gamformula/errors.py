"""The errors and the warning that gamformula raises, and helpers for wording them."""

import contextlib
import difflib
import inspect
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_WIDEST_EXCERPT = 100


class FormulaError(ValueError):
    """The formula, or an argument that names part of it, cannot be understood."""


class DataError(ValueError):
    """The data cannot be used for the model that was asked for."""


class ModelWarning(UserWarning):
    """The result is usable, but something about it needs the analyst's attention."""


class Unsuitable(Exception):
    """An argument does not suit its use. A layer that knows its place in the formula re-raises it.

    It reaches the user as a `FormulaError`.
    """


class UnsuitableData(Unsuitable):
    """The same for data: it reaches the user as a `DataError`. `row` is the first offender's position."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather the warnings given inside instead of issuing them, so that a fit can keep them for its summary."""
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def warn(message: str) -> None:
    """Issue a `ModelWarning` that points at the caller's line rather than at the library."""
    if (notes := _collected.get()) is not None:
        notes.append(message)
        return
    package, frame, level = os.path.dirname(__file__) + os.sep, inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith((package, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)


def underline(message: str, source: str, start: int, end: int) -> str:
    """Follow `message` with the part of `source` around ``start:end``, underlined."""
    end = min(end, start + _WIDEST_EXCERPT)
    first, last = max(0, start - _WIDEST_EXCERPT // 2), end + _WIDEST_EXCERPT // 2
    if len(source) <= _WIDEST_EXCERPT:
        first, last = 0, len(source)
    before, after = "..." * (first > 0), "..." * (last < len(source))
    excerpt = "".join(c if c.isprintable() else " " for c in source[first:last])
    marks = " " * (len(before) + start - first) + "^" * max(1, end - start)
    return f"{message}\n    {before}{excerpt}{after}\n    {marks}"


def suggest(name: object, candidates: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the candidate nearest to `name`, or "" if none is near."""

    def plain(text: object) -> str:
        return "".join(str(text).casefold().split()).lstrip("\ufeff")

    by_plain = {plain(candidate): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(plain(name)[:200], by_plain, n=1, cutoff=0.6)
    return f" Did you mean {by_plain[nearest[0]]!r}?" if nearest else ""


def listing(items: Sequence[object], most: int = 5) -> str:
    """Quote the first few items, and count the rest."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def choose(argument: str, value: object, choices: Iterable[str]) -> str:
    """Return the choice that `value` spells in any letter case, or raise an error that lists them."""
    by_case = {choice.casefold(): choice for choice in choices}
    if isinstance(value, str) and value.casefold() in by_case:
        return by_case[value.casefold()]
    known = list(by_case.values())
    raise FormulaError(
        f"unknown {argument} {value!r}.{suggest(value, known)} The choices are {listing(known, len(known))}."
    )
