"""The saved-model file: a zip of one JSON document and some arrays. Reading it runs no code.

docs/saving.md describes the format.
"""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from gamformula.errors import FormulaError
from gamformula.formula.parse import parse_formula
from gamformula.formula.syntax import Name, Node
from gamformula.storage.container import Container, TooLarge, pack
from gamformula.storage.replacing import replace_file

FORMAT, VERSION = "gamformula-model", 1
_ZIP_MARK = b"PK"


class Absent:
    """Stands for a function of the user's that a loaded model has not been given."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise FormulaError(
            f"the formula calls your function {self.name!r}, and a file holds no code. "
            f"Supply it with gf.load(path, env={{{self.name!r}: ...}})."
        )


def write(
    path: str | os.PathLike[str], kind: str, content: dict[str, Any], types: Mapping[str, type]
) -> None:
    """Write the content of a kind of result. If that fails, any old file stays in place."""
    encoder = _Encoder(types)
    document = {"format": FORMAT, "version": VERSION, "written_by": version("gamformula"), "kind": kind}
    text = json.dumps(document | {"content": encoder.encode(content)}, allow_nan=False)
    try:
        replace_file(path, pack(text, encoder.arrays))
    except OSError as problem:
        raise OSError(
            problem.errno, f"the model could not be saved: {problem.strerror or problem}", str(path)
        ) from None


def read(
    path: str | os.PathLike[str],
    types: Mapping[str, type],
    env: Mapping[str, Any],
    restore: Callable[[str, Any], Any],
) -> Any:
    """Return what `restore` makes of the kind of result in a file, and its content."""
    packed = _zip_bytes(path)
    try:
        container = Container(packed)
        document = json.loads(container.document()) if container.has_document else {}
        ours = isinstance(document, dict) and document.get("format") == FORMAT
        if ours and document["version"] <= VERSION:
            return restore(document["kind"], _Decoder(container, types, env).decode(document["content"]))
    except (FormulaError, TooLarge) as problem:
        raise ValueError(f"{path} cannot be loaded: {problem}") from None
    except Exception as problem:  # damage can make the readers of zip, JSON and arrays raise nearly anything
        raise ValueError(f"{path} is truncated or damaged ({type(problem).__name__}: {problem})") from None
    if not ours:
        raise ValueError(f"{path} is not a gamformula model file")
    raise ValueError(
        f"{path} is in format version {document['version']}, which is newer than this gamformula reads "
        f"(up to {VERSION}). Upgrade gamformula."
    )


def _zip_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a file, unless its start shows that it is no zip: it may be a huge table, named by mistake."""
    with open(os.fspath(path), "rb") as file:
        start = file.read(len(_ZIP_MARK))
        if start != _ZIP_MARK:
            raise ValueError(f"{path} is {'not a gamformula model file' if start else 'empty'}")
        return start + file.read()


class _Encoder:
    def __init__(self, types: Mapping[str, type]) -> None:
        self.tags = {kind: tag for tag, kind in types.items()}
        self.arrays: list[np.ndarray] = []
        self.numbers: dict[int, int] = {}

    def encode(self, value: Any, name: str = "") -> Any:
        """Return JSON data. `name` is the value's key, if it is an entry of a dict."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if id(value) not in self.numbers:
                self.numbers[id(value)] = len(self.arrays)
                self.arrays.append(value)
            return {"array": self.numbers[id(value)]}
        if isinstance(value, Node):
            return {
                "expression": value.label
                if isinstance(value, Name)
                else value.source[value.start : value.end]
            }
        if isinstance(value, slice):
            return {"slice": [value.start, value.stop]}
        if isinstance(value, dict):
            return {
                "dict": [[self.encode(key), self.encode(entry, str(key))] for key, entry in value.items()]
            }
        if type(value) in (tuple, list):
            entries = [self.encode(entry) for entry in value]
            return entries if isinstance(value, tuple) else {"list": entries}
        if callable(value) and type(value) not in self.tags:
            return {"function": name}
        fields = {key: self.encode(entry) for key, entry in _fields(value).items()}
        if type(value) in self.tags:
            return {"type": self.tags[type(value)], "fields": fields}
        assert not type(value).__module__.startswith("gamformula."), f"{type(value)} is not in saving.TYPES"
        return {"class": type(value).__name__, "fields": fields}


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if getattr(value, "plain_state", False):
        return vars(value)
    raise ValueError(f"the model holds a {type(value).__name__}, which is not plain data and cannot be saved")


class _Decoder:
    def __init__(self, container: Container, types: Mapping[str, type], env: Mapping[str, Any]) -> None:
        self.container, self.types, self.env = container, types, env
        self.arrays: dict[int, np.ndarray] = {}

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return tuple(map(self.decode, data))
            case {"list": entries}:
                return list(map(self.decode, entries))
            case {"dict": pairs}:
                return {self.decode(key): self.decode(value) for key, value in pairs}
            case {"float": str(text)}:
                return float(text)
            case {"slice": [start, stop]}:
                return slice(start, stop)
            case {"expression": str(text)}:
                return parse_formula(f"~ {text}")[1]
            case {"function": str(name)}:
                return self.env.get(name) or Absent(name)
            case {"array": int(number)}:
                if number not in self.arrays:
                    self.arrays[number] = self.container.array(number)
                return self.arrays[number]
            case {"type": str(tag), "fields": dict(fields)}:
                return self.build(self.types[tag], fields)
            case {"class": str(name), "fields": dict(fields)}:
                if not getattr(self.env.get(name), "plain_state", False):
                    raise FormulaError(
                        f"it uses your class {name}. Supply that with env={{{name!r}: {name}}}."
                    )
                return self.build(self.env[name], fields)
            case dict():
                raise KeyError(f"unknown entry {list(data)}")
        return data

    def build(self, kind: Any, fields: dict[str, Any]) -> Any:
        values = {key: self.decode(value) for key, value in fields.items()}
        if kind.__name__ == "Bordered" and values["tail"] is None:
            return self.types["full"](values["head"])
        if kind.__name__ == "Layout" and "tail" in values:
            values["eliminated"] = values.pop("tail")
        if dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
            return kind(**values)
        instance = object.__new__(kind)
        vars(instance).update(values)
        return instance
