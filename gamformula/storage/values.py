"""Records of bases, families and links, and of whatever the user put in them or in `env`.

Each of our classes states its own record, in `record_entries`. The user's classes are stored by attribute, since
only the user knows what those mean.
"""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gamformula.bases import BASES
from gamformula.bases.anova_product import AnovaProduct
from gamformula.bases.soap import PinnedFilm
from gamformula.bases.tensor import TensorProduct
from gamformula.errors import FormulaError, listing
from gamformula.families import FAMILIES, LINKS
from gamformula.families.cox import Baseline
from gamformula.families.links import Power
from gamformula.storage.maps import read_map, write_map
from gamformula.storage.records import Entries, Env, Record

# The entry that marks each sort of record, and the class that each of its values stands for.
KINDS: dict[str, dict[str, type]] = {
    "family": {**FAMILIES},
    "basis": {**BASES, "te": TensorProduct, "t2": AnovaProduct, "pinned": PinnedFilm},
    "link": {"power" if isinstance(link, Power) else name: type(link) for name, link in LINKS.items()},
    "hazard": {"breslow": Baseline},
}


class FunctionNeeded(FormulaError):
    """A loaded model called a function of the user's that it has not been given."""


class Absent:
    """Stands for a function of the user's that a loaded model has not been given."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise FunctionNeeded(
            f"the formula calls your function {self.name!r}, and a file holds no code. "
            f"Supply it with gf.load(path, env={{{self.name!r}: ...}})."
        )


def declared_entries(kind: type) -> dict[str, str]:
    """Return the attribute for each entry that a class states or inherits."""
    entries: dict[str, str] = {}
    for ancestor in reversed(kind.__mro__):
        entries |= vars(ancestor).get("record_entries", {})
    return entries


def write_value(value: Any, name: str = "") -> Any:
    """Return the record of a value. `name` is its key, if it is an entry of a dict or of `env`."""
    if isinstance(value, np.float16 | np.float32 | np.datetime64 | np.timedelta64):
        return {"scalar": np.asarray(value)}  # a formula reads these differently from Python's numbers
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value
    if sparse.issparse(value):
        return {"sparse": write_map(value)}
    if type(value) is tuple:
        return [write_value(item) for item in value]
    if type(value) is list:
        return {"list": [write_value(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[write_value(key), write_value(item, str(key))] for key, item in value.items()]}
    if isinstance(value, pd.DataFrame):
        return {"table": write_value(value.to_dict("split"))}
    if isinstance(value, slice):
        return {"slice": [value.start, value.stop]}
    if callable(value):
        if not name:
            raise ValueError(
                "the model holds a function outside `env`, and a file holds no code. Make it a method."
            )
        return {"function": name}
    for mark, kinds in KINDS.items():
        for code, kind in kinds.items():
            if type(value) is kind:
                return {mark: code, **_write_ours(value)}
    return _write_theirs(value, name)


def read_value(data: Any, env: Env) -> Any:
    """Undo `write_value`. The user's functions and classes are taken from `env`."""
    if isinstance(data, tuple):
        return tuple(read_value(item, env) for item in data)
    if not isinstance(data, Record):
        return data
    for mark, kinds in KINDS.items():
        if mark in data and isinstance(data[mark], str):  # a family has a "link" too, but that is a record
            return _read_ours(kinds[data.choice(mark, kinds)], data, env)
    if "scalar" in data:
        return data["scalar"][()]
    if "sparse" in data:
        return read_map(data["sparse"])
    if "list" in data:
        return list(read_value(data["list"], env))
    if "dict" in data:
        return dict(read_value(data["dict"], env))
    if "table" in data:
        table = read_value(data["table"], env)
        return pd.DataFrame(table["data"], table["index"], table["columns"])
    if "slice" in data:
        return slice(*data["slice"])
    if "function" in data:
        return env.get(data["function"]) or Absent(data["function"])
    return _read_theirs(data, env)


def _write_ours(value: Any) -> Entries:
    entries = declared_entries(type(value))
    undeclared = sorted(set(_state(value)) - set(entries.values()))
    if undeclared:
        raise ValueError(
            f"the model cannot be saved, since {type(value).__name__}.record_entries omits {listing(undeclared)}"
        )
    return {entry: write_value(getattr(value, attribute)) for entry, attribute in entries.items()}


def _read_ours(kind: type, record: Record, env: Env) -> Any:
    entries = declared_entries(kind)
    state = {attribute: read_value(record[entry], env) for entry, attribute in entries.items()}
    if dataclasses.is_dataclass(kind):
        return kind(**state)
    instance = kind()
    for attribute, value in state.items():
        if not hasattr(instance, attribute):
            raise AttributeError(f"{kind.__name__}.record_entries names {attribute!r}, which is no attribute")
        setattr(instance, attribute, value)
    return instance


def _write_theirs(value: Any, name: str) -> Entries:
    """Write what a class inherits from ours under the schema's names, and the rest under its own."""
    kind = type(value)
    is_plain = (
        dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") or getattr(value, "plain_state", False)
    )
    if not is_plain or kind.__module__.startswith("gamformula."):
        where = f" as {name!r}" if name else ""
        raise ValueError(
            f"the model holds a {kind.__name__}{where}, which is not plain data and cannot be saved. "
            "Use numbers, text, lists, dicts or NumPy arrays."
        )
    state, inherited = _state(value), {}
    for entry, attribute in declared_entries(kind).items():
        if attribute in state:
            inherited[entry] = write_value(state.pop(attribute))
    own = [[attribute, write_value(item)] for attribute, item in state.items()]
    return {"class": kind.__name__, "inherited": inherited, "own": own}


def _read_theirs(record: Record, env: Env) -> Any:
    name, inherited = record["class"], record["inherited"]
    kind: Any = env.get(name)
    if not getattr(kind, "plain_state", False):
        raise FormulaError(f"it uses your class {name}. Supply that with env={{{name!r}: {name}}}.")
    entries = declared_entries(kind)
    state = dict(read_value(record["own"], env))
    state |= {entries[entry]: read_value(inherited[entry], env) for entry in entries if entry in inherited}
    if issubclass(kind, tuple):
        return kind(**state)
    if dataclasses.is_dataclass(kind):
        # A family that is a dataclass gets its parameters from the fit, and not from its constructor.
        arguments = {field.name for field in dataclasses.fields(kind) if field.init}
        later = {attribute: state.pop(attribute) for attribute in set(state) - arguments}
        instance = kind(**state)  # type: ignore[operator]
    else:
        instance, later = object.__new__(kind), state  # its constructor's arguments are unknown
    vars(instance).update(later)
    return instance


def _state(value: Any) -> dict[str, Any]:
    """Return the attributes that an instance holds itself, without any that a dataclass has cached."""
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if not dataclasses.is_dataclass(value):
        return dict(vars(value))
    fields = [field.name for field in dataclasses.fields(value)]
    others = [
        name for name in vars(value) if not isinstance(getattr(type(value), name, None), cached_property)
    ]
    return {name: getattr(value, name) for name in (*fields, *others)}
