"""Records: the plain data that stands between a model's classes and its file.

A writer returns dicts, sequences, scalars and arrays. A reader gets the same back, with each dict as a `Record`
and each sequence as a tuple. The dicts' keys are always names from the schema, never the user's.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gamformula.linalg import Array

Parts = TypeVar("Parts")
Env = Mapping[str, Any]
Entries = dict[str, Any]


class SchemaError(Exception):
    """A file's content does not follow the schema."""


@dataclass(frozen=True)
class CheckValue:
    """Some values that a model must give again when it is loaded.

    Attributes
    ----------
    name : str
        What is checked, as a message would say it.
    compute : callable
        Returns the values, as one row or several.
    tolerance : float
        Relative to the largest value in a row.
    nudged : callable, optional
        Returns the values at points that are moved just enough to change their rounding errors. If those
        errors prove large, the tolerance is widened.
    """

    name: str
    compute: Callable[[], Array]
    tolerance: float = 1e-6
    nudged: Callable[[], Array] | None = None


@dataclass(frozen=True)
class Schema(Generic[Parts]):
    """How one kind of result is saved.

    Attributes
    ----------
    kind : str
        Its name in the file.
    write, read : callable
        From the parts of a result to their record, and back again with the user's `env`.
    checks : callable
        Lists the check values of those parts; see `storage.checks`.
    """

    kind: str
    write: Callable[[Parts], Entries]
    read: Callable[["Record", Env], Parts]
    checks: Callable[[Parts], Iterator[CheckValue]]


class Record:
    """Named entries, of which a reader must take each one and no other.

    Parameters
    ----------
    entries : dict
    place : str
        Where the record is in the file, for messages.
    """

    def __init__(self, entries: Entries, place: str) -> None:
        self.place = place
        self._inner: list[Record] = []
        self._entries = {name: self._wrapped(value, f"{place}.{name}") for name, value in entries.items()}
        self._unread = set(entries)

    def _wrapped(self, value: Any, place: str) -> Any:
        if isinstance(value, list):
            return tuple(self._wrapped(item, place) for item in value)
        if isinstance(value, dict):
            self._inner.append(Record(value, place))
            return self._inner[-1]
        return value

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            raise SchemaError(f"{self.place} lacks the entry {name!r}")
        self._unread.discard(name)
        return self._entries[name]

    def choice(self, name: str, known: Collection[str]) -> Any:
        """Return an entry that must have one of some values."""
        if self[name] not in known:
            raise SchemaError(f"{self.place} has the unknown {name} {self[name]!r}")
        return self[name]

    def require_all_read(self) -> None:
        """Refuse an entry, here or in any record inside, that no reader took. It might have changed a number."""
        if self._unread:
            raise SchemaError(f"{self.place} has the unknown entry {min(self._unread)!r}")
        for record in self._inner:
            record.require_all_read()


def write_entries(source: object, attributes: Mapping[str, str]) -> Entries:
    """Copy some attributes into a record. `attributes` gives the one that holds each entry."""
    return {entry: getattr(source, attribute) for entry, attribute in attributes.items()}


def read_entries(record: Record, attributes: Mapping[str, str]) -> dict[str, Any]:
    """Undo `write_entries`: return the values by attribute, for a constructor."""
    return {attribute: record[entry] for entry, attribute in attributes.items()}


def optional(convert: Callable[[Any], Any], value: Any) -> Any:
    """Write or read a value that may be None."""
    return None if value is None else convert(value)
