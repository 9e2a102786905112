"""The zip file around a saved model, which unpacks to no more than its size warrants."""

import io
import math
import zipfile
from collections.abc import Sequence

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
