"""The zip file around a saved model: writing it safely, and unpacking no more than its size warrants."""

import io
import math
import os
import shutil
import stat
import uuid
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

DOCUMENT = "model.json"

_ALWAYS_ALLOWED = 16 * 10**6  # bytes unpacked
# Beyond that, multiples of the file's size. Sound models can be nearly all zeros, which pack 229 to 1.
_ALL_ENTRIES_RATIO = 250
_DOCUMENT_RATIO = 32  # less, since JSON grows again as it is parsed
_NPY_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class TooLarge(Exception):
    """A file would unpack to more than is allowed."""


class Container:
    """The entries of a file's bytes. Their sizes are checked before any is unpacked."""

    def __init__(self, packed: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(packed))
        entries = self._zip.infolist()
        self.unpacked_size = sum(entry.file_size for entry in entries)
        self.has_document = DOCUMENT in self._zip.namelist()
        if self.has_document:
            _check_growth(DOCUMENT, self._zip.getinfo(DOCUMENT).file_size, len(packed), _DOCUMENT_RATIO)
            _check_growth("it", self.unpacked_size, len(packed), _ALL_ENTRIES_RATIO)

    def document(self) -> bytes:
        memory = psutil.virtual_memory().total
        if self.unpacked_size > memory:
            raise TooLarge(
                f"it would unpack to {_megabytes(self.unpacked_size)}, and the memory here is {_megabytes(memory)}"
            )
        return self._entry(DOCUMENT)

    def array(self, number: int) -> np.ndarray:
        name = _array_name(number)
        content = self._entry(name)
        stream = io.BytesIO(content)
        shape, _, dtype = _NPY_HEADERS[np.lib.format.read_magic(stream)](stream)
        # NumPy allocates what the header declares before it reads.
        if math.prod(shape) * max(dtype.itemsize, 1) != len(content) - stream.tell():
            raise ValueError(f"{name} does not hold the array of shape {shape} that it declares")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)

    def _entry(self, name: str) -> bytes:
        entry = self._zip.getinfo(name)
        # zipfile cannot bound what its other methods unpack, nor what these do unless it is given a length.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is compressed by a method other than deflate")
        with self._zip.open(entry) as stream:
            return stream.read(entry.file_size)


def _check_growth(what: str, unpacked: int, packed: int, ratio: int) -> None:
    limit = max(_ALWAYS_ALLOWED, ratio * packed)
    if unpacked > limit:
        raise TooLarge(
            f"{what} would unpack to {_megabytes(unpacked)}, and the limit for a file of this size is "
            f"{_megabytes(limit)}. `save` writes no such file, so save the model again"
        )


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def pack(document: str, arrays: Sequence[np.ndarray]) -> bytes:
    """Return the bytes of a file. What would compress too well for `Container` to accept is not compressed."""
    packed = _zipped(document, arrays, zipfile.ZIP_DEFLATED)
    try:
        Container(packed)
    except TooLarge:
        return _zipped(document, arrays, zipfile.ZIP_STORED)
    return packed


def _zipped(document: str, arrays: Sequence[np.ndarray], method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        archive.writestr(DOCUMENT, document)
        for number, array in enumerate(arrays):
            with archive.open(_array_name(number), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    return buffer.getvalue()


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write atomically: until the new file is complete and on disk, any old one stays in place.

    At no moment can the new file be read by anyone who could not read the old.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    replacing = os.path.lexists(target)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    opener = partial(os.open, mode=0o600 if replacing else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            if replacing:
                _copy_access(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Give a new file the owner, group and permissions of an old one, or else narrower ones."""
    wanted = old.stat()
    if os.name == "posix":
        with suppress(OSError):  # only a member may choose the group, and only root the owner
            os.chown(new, -1, wanted.st_gid)
            os.chown(new, wanted.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions; on any other, the file stays private
        if new.stat().st_gid == wanted.st_gid:
            shutil.copystat(old, new)  # with any access control list
        else:
            owner_rights = wanted.st_mode & stat.S_IRWXU
            common_rights = wanted.st_mode & (wanted.st_mode >> 3) & stat.S_IRWXO
            new.chmod(owner_rights | common_rights << 3 | common_rights)
