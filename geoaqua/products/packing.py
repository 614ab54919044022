"""Named arrays as one run of bytes with a checksum. An .npz takes ten times as long."""

import io
import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

# The checksum of all that follows it, and the length of the list of contents.
_START = struct.Struct("<II")
_ALIGNMENT = 8


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    listed = json.dumps({name: (one.dtype.str, one.shape) for name, one in arrays.items()}).encode()
    listed += b" " * (-len(listed) % _ALIGNMENT)
    parts: list[Any] = [listed]
    for array in arrays.values():
        parts += [np.ravel(array).view(np.uint8), bytes(-array.nbytes % _ALIGNMENT)]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_START.pack(checksum, len(listed)), *parts])


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    """Read-only views of `packed`."""
    return {
        name: np.ndarray(shape, dtype, packed, start)
        for name, shape, dtype, start in _contents(io.BytesIO(packed))
    }


def read(path: Path, *starts: str) -> dict[str, np.ndarray]:
    """The arrays of a packed file whose names start so."""
    arrays = {}
    with path.open("rb") as file:
        for name, shape, dtype, start in _contents(file):
            if name.startswith(starts):
                arrays[name] = np.empty(shape, dtype)
                file.seek(start)
                if file.readinto(arrays[name].ravel().view(np.uint8)) != arrays[name].nbytes:
                    raise OSError(f"{path.name} was cut short")
    return arrays


def is_whole(packed: bytes) -> bool:
    if len(packed) <= _START.size:
        return False
    checksum, listed = _START.unpack_from(packed)
    return bool(listed and checksum == zlib.crc32(memoryview(packed)[_START.size :]))


def compress(pixels: np.ndarray) -> np.ndarray:
    return np.frombuffer(pa.compress(np.ascontiguousarray(pixels), "zstd"), np.uint8)


def decompress(compressed: np.ndarray, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(pa.decompress(compressed, size, "zstd"), dtype).reshape(shape)


def _contents(file: BinaryIO) -> Iterator[tuple[str, list[int], str, int]]:
    """Each array's name, shape, type and offset."""
    _, listed = _START.unpack(file.read(_START.size))
    start = _START.size + listed
    for name, (dtype, shape) in json.loads(file.read(listed)).items():
        yield name, shape, dtype, start
        size = math.prod(shape) * np.dtype(dtype).itemsize
        start += size + -size % _ALIGNMENT
