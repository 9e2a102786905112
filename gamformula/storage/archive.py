"""The saved-model file: a zip of one JSON document and some arrays. Reading it runs no code."""

import json
import math
import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from gamformula.errors import FormulaError
from gamformula.storage.checks import CheckFailed, read_checks, verify, write_checks
from gamformula.storage.container import Container, TooLarge, pack
from gamformula.storage.migration import from_format_1
from gamformula.storage.records import Entries, Env, Parts, Record, Schema, SchemaError
from gamformula.storage.replacing import replace_file

FORMAT, VERSION = "gamformula-model", 2
_ZIP_MARK = b"PK"


def write(path: str | os.PathLike[str], schema: Schema[Parts], parts: Parts) -> None:
    """Write the parts of a result. If that fails, any old file stays in place."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version("gamformula"),
        "kind": schema.kind,
        "model": schema.write(parts),
        "checks": write_checks(schema.checks(parts)),
    }
    encoder = _Encoder()
    text = json.dumps(encoder.encode(document), allow_nan=False)
    try:
        replace_file(path, pack(text, encoder.arrays))
    except OSError as problem:
        raise OSError(
            problem.errno, f"the model could not be saved: {problem.strerror or problem}", str(path)
        ) from None


def read(path: str | os.PathLike[str], builders: Mapping[Schema, Callable[[Any], Any]], env: Env) -> Any:
    """Return the result in a file. `builders` makes a result from the parts that each schema reads."""
    packed = _zip_bytes(path)
    try:
        container = Container(packed)
        document = json.loads(container.document()) if container.has_document else {}
        ours = isinstance(document, dict) and document.get("format") == FORMAT
        if ours and document["version"] <= VERSION:
            return _restore(_Decoder(container).decode(document), builders, env)
    except (FormulaError, TooLarge) as problem:
        raise ValueError(f"{path} cannot be loaded: {problem}") from None
    except CheckFailed as problem:
        raise ValueError(
            f"{path} cannot be loaded: {problem}. Either the file was altered, or a class from `env` or gamformula "
            f"itself has changed. It was written by gamformula {document['written_by']}."
        ) from None
    except SchemaError as problem:
        raise ValueError(f"{path} is damaged, or needs a newer gamformula: {problem}") from None
    except Exception as problem:  # damage can make the readers of zip, JSON and arrays raise nearly anything
        raise ValueError(f"{path} is truncated or damaged ({type(problem).__name__}: {problem})") from None
    if not ours:
        raise ValueError(f"{path} is not a gamformula model file")
    raise ValueError(
        f"{path} is in format version {document['version']}, which is newer than this gamformula reads "
        f"(up to {VERSION}). Upgrade gamformula."
    )


def _restore(document: Entries, builders: Mapping[Schema, Callable[[Any], Any]], env: Env) -> Any:
    content = {name: document[name] for name in document.keys() - {"format", "version", "written_by"}}
    if "written_by" not in document or document["version"] < 1:
        raise SchemaError("it does not say which release wrote it, and in which format")
    if document["version"] == 1:
        content = from_format_1(content, env)
    record = Record(content, "file")
    schemas = {schema.kind: schema for schema in builders}
    if record["kind"] not in schemas:
        raise SchemaError(f"it holds the unknown kind of model {record['kind']!r}")
    schema = schemas[record["kind"]]
    parts = schema.read(record["model"], env)
    expected = read_checks(record["checks"])
    record.require_all_read()
    verify(schema.checks(parts), expected)
    return builders[schema](parts)


def _zip_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a file, unless its start shows that it is no zip: it may be a huge table, named by mistake."""
    with open(os.fspath(path), "rb") as file:
        start = file.read(len(_ZIP_MARK))
        if start != _ZIP_MARK:
            raise ValueError(f"{path} is {'not a gamformula model file' if start else 'empty'}")
        return start + file.read()


class _Encoder:
    """Turns records into JSON data, and sets each array aside once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, dict):
            return {name: self.encode(entry) for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, np.ndarray):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.arrays)
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        return value


class _Decoder:
    """Undoes `_Encoder`."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._arrays: dict[int, np.ndarray] = {}

    def decode(self, data: Any) -> Any:
        match data:
            case list():
                return [self.decode(item) for item in data]
            case {"float": str(text)} if len(data) == 1:
                return float(text)
            case {"array": int(number)} if len(data) == 1:
                if number not in self._arrays:
                    self._arrays[number] = self._container.array(number)
                return self._arrays[number]
            case dict():
                return {name: self.decode(entry) for name, entry in data.items()}
        return data
