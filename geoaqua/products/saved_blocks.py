"""Finished blocks on disk: the products are assembled from them, and a killed run resumes."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from geoaqua.products.features import block_features
from geoaqua.products.outlines import Corners
from geoaqua.products.regions import Fragments, Regions
from geoaqua.products.result import Legend, pack_probability

_FILES = "files/"


@dataclass(frozen=True)
class Contents:
    """What to keep of each block, besides its classes."""

    probability: bool
    polygons: bool
    min_area: float


def pack_block(
    classes: np.ndarray,
    probability: np.ndarray | None,
    origin: tuple[int, int],
    legend: Legend,
    contents: Contents,
) -> bytes:
    """A block as the bytes of its file, so that the workers do the compressing."""
    pixels, arrays = {"classes": classes}, {}
    if contents.probability and probability is not None:
        pixels["probability"] = pack_probability(probability, classes)
    if contents.polygons:
        table, (regions, *sides) = block_features(
            classes, probability, origin, legend, contents.min_area
        )
        arrays["features"] = _serialized(table)
        if legend.not_sea:
            arrays["counts"] = np.bincount(classes.ravel(), minlength=256)
        parts = [*regions[:-1], *regions.corners, *sides]
        arrays |= dict(zip(_FRAGMENT_FIELDS, parts, strict=True))
    return pack_pixels(pixels, arrays)


def pack_pixels(
    pixels: dict[str, np.ndarray], others: dict[str, np.ndarray] | None = None
) -> bytes:
    arrays: dict[str, Any] = {name: _compress(array) for name, array in pixels.items()}
    return _packed(arrays | (others or {}))


def pack_tables(tables: dict[str, pa.Table], files: Path | None = None) -> bytes:
    """A block of named tables, which `SavedBlocks.table` reads.

    What the folder `files` holds comes along, since a worker may not share the client's disk.
    """
    arrays = {name: _serialized(table) for name, table in tables.items()}
    for file in filter(Path.is_file, files.rglob("*")) if files else ():
        arrays[_FILES + file.relative_to(files or "").as_posix()] = np.fromfile(file, np.uint8)
    return _packed(arrays)


def with_blocks(packed: bytes, **others: bytes) -> bytes:
    """A packed block that brings others along, which are saved under their names."""
    joined = io.BytesIO(packed)
    with zipfile.ZipFile(joined, "a") as archive:
        for name, other in others.items():
            with archive.open(f"{_FILES}{name}.npz.npy", "w") as entry:
                np.save(entry, np.frombuffer(other, np.uint8))
    return joined.getvalue()


def _serialized(table: pa.Table) -> np.ndarray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _packed(arrays: dict[str, Any]) -> bytes:
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    return packed.getvalue()


class SavedBlocks:
    """The packed blocks of one result, by their position in row order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self._folder.iterdir())

    def has(self, position: int | str) -> bool:
        """Whether the block is there and whole; the archive's checksums tell."""
        try:
            with zipfile.ZipFile(self._path(position)) as archive:
                return archive.testzip() is None
        except (FileNotFoundError, zipfile.BadZipFile):
            return False

    def save(self, position: int, packed: bytes) -> None:
        """Files that came with the block are put in this folder, before it counts as saved."""
        with np.load(io.BytesIO(packed)) as block:
            if files := [name for name in block if name.startswith(_FILES)]:
                for name in files:
                    path = self._folder / name.removeprefix(_FILES)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(block[name].data)
                packed = _packed({name: block[name] for name in block if name not in files})
        self._path(position).write_bytes(packed)

    def save_seam(self, name: str, sums: np.ndarray) -> None:
        np.savez(self._path(name), sums=sums)

    def seam(self, name: str) -> np.ndarray | None:
        if not self.has(name):
            return None
        with np.load(self._path(name)) as saved:
            return saved["sums"]

    def drop_seam(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def pixels(self, position: int, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        with np.load(self._path(position)) as saved:
            return np.frombuffer(pa.decompress(saved[name], size, "zstd"), dtype).reshape(shape)

    def counts(self, position: int) -> np.ndarray:
        """The pixels of each value, for a model that tells the sea from what is not."""
        with np.load(self._path(position)) as saved:
            return saved["counts"]

    def table(self, position: int | str, name: str) -> pa.Table:
        with np.load(self._path(position)) as saved:
            return pa.ipc.open_stream(pa.py_buffer(saved[name])).read_all()

    def features(self, position: int) -> tuple[pa.Table, Fragments]:
        with np.load(self._path(position)) as saved:
            parts = [saved[name] for name in _FRAGMENT_FIELDS]
        value, pixels, probability_sum = parts[:3]
        regions = Regions(value, pixels, probability_sum, Corners(*parts[3:7]))
        return self.table(position, "features"), Fragments(regions, *parts[7:])

    def _path(self, position: int | str) -> Path:
        return self._folder / f"{position}.npz"


_FRAGMENT_FIELDS = [*Regions._fields[:-1], *Corners._fields, *Fragments._fields[1:]]


def _compress(pixels: np.ndarray) -> np.ndarray:
    return np.frombuffer(pa.compress(np.ascontiguousarray(pixels), "zstd"), np.uint8)
