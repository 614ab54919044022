"""Finished blocks on disk: the products are assembled from them, and a killed run resumes."""

import threading
from collections.abc import Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from geoaqua.core.class_pixels import histogram
from geoaqua.products.features import block_features
from geoaqua.products.outlines import Corners
from geoaqua.products.packing import compress, decompress, is_whole, pack, read, unpack
from geoaqua.products.regions import Fragments, Regions
from geoaqua.products.result import Legend, pack_probability

_FILES = "files/"
_ENDING = ".block"


@dataclass(frozen=True)
class Contents:
    """What to keep of each block."""

    classes: bool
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
    arrays = {}
    if contents.classes:
        arrays["classes"] = compress(classes)
    if contents.probability and probability is not None:
        arrays["probability"] = compress(pack_probability(probability, classes))
    if contents.polygons:
        table, (regions, *sides) = block_features(
            classes, probability, origin, legend, contents.min_area
        )
        arrays["features"] = _serialized(table)
        if legend.not_sea:
            arrays["counts"] = histogram(classes)
        parts = [*regions[:-1], *regions.corners, *sides]
        arrays |= dict(zip(_FRAGMENT_FIELDS, parts, strict=True))
    return pack(arrays)


def pack_pixels(pixels: dict[str, np.ndarray]) -> bytes:
    return pack({name: compress(array) for name, array in pixels.items()})


def pack_tables(tables: dict[str, pa.Table], files: Path | None = None) -> bytes:
    """A block of named tables, which `SavedBlocks.table` reads.

    What the folder `files` holds comes along, since a worker may not share the client's disk.
    """
    arrays = {name: _serialized(table, "lz4") for name, table in tables.items()}
    for file in filter(Path.is_file, files.rglob("*")) if files else ():
        arrays[_FILES + file.relative_to(files or "").as_posix()] = np.fromfile(file, np.uint8)
    return pack(arrays)


def with_arrays(packed: bytes, *others: dict[str, np.ndarray]) -> bytes:
    """A packed block that brings others along."""
    return pack(unpack(packed) | {name: one for some in others for name, one in some.items()})


def _serialized(table: pa.Table, compression: str | None = None) -> np.ndarray:
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


class SavedBlocks:
    """The packed blocks of one result, by their position in row order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)
        self._changed = threading.Condition()
        # The positions that a reader must wait for; None until `expect` has said which.
        self._coming: set[int] | None = set()
        self._is_abandoned = False

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self._folder.iterdir())

    def expect(self, positions: Iterable[int] | None = None) -> None:
        """Makes other threads wait for these blocks as they read; by default, for any block."""
        with self._changed:
            self._coming = None if positions is None else set(positions)
            self._changed.notify_all()

    def abandon(self) -> None:
        """No more blocks will come, and whoever reads is cancelled."""
        with self._changed:
            self._is_abandoned = True
            self._changed.notify_all()

    def has(self, position: int | str) -> bool:
        """Whether the block is there and whole; its checksum tells."""
        try:
            return is_whole(self._path(position).read_bytes())
        except FileNotFoundError:
            return False

    def save(self, position: int, packed: bytes) -> None:
        """Files that came with the block are put in this folder, before it counts as saved."""
        block = unpack(packed)
        if files := [name for name in block if name.startswith(_FILES)]:
            for name in files:
                path = self._folder / name.removeprefix(_FILES)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(block.pop(name).data)
            packed = pack(block)
        self._path(position).write_bytes(packed)
        with self._changed:
            if self._coming:
                self._coming.discard(position)
            self._changed.notify_all()

    def save_seam(self, name: str, sums: np.ndarray) -> None:
        self._path(name).write_bytes(pack({"sums": sums}))

    def seam(self, name: str) -> np.ndarray | None:
        return read(self._path(name), "sums")["sums"] if self.has(name) else None

    def drop_seam(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def arrays(self, position: int, *starts: str) -> dict[str, np.ndarray]:
        """Those of a block's arrays whose names start so."""

        def is_saved() -> bool:
            return self._coming is not None and position not in self._coming

        with self._changed:
            self._changed.wait_for(lambda: is_saved() or self._is_abandoned)
            if self._is_abandoned:
                raise CancelledError
        return read(self._path(position), *starts)

    def pixels(self, position: int, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        return decompress(self.arrays(position, name)[name], shape, dtype)

    def counts(self, position: int) -> np.ndarray:
        """The pixels of each value, for a model that tells the sea from what is not."""
        return self.arrays(position, "counts")["counts"]

    def table(self, position: int, name: str) -> pa.Table:
        return pa.ipc.open_stream(pa.py_buffer(self.arrays(position, name)[name])).read_all()

    def features(self, position: int) -> tuple[pa.Table, Fragments]:
        saved = self.arrays(position, *_FRAGMENT_FIELDS)
        parts = [saved[name] for name in _FRAGMENT_FIELDS]
        value, pixels, probability_sum = parts[:3]
        regions = Regions(value, pixels, probability_sum, Corners(*parts[3:7]))
        return self.table(position, "features"), Fragments(regions, *parts[7:])

    def _path(self, position: int | str) -> Path:
        return self._folder / f"{position}{_ENDING}"


_FRAGMENT_FIELDS = [*Regions._fields[:-1], *Corners._fields, *Fragments._fields[1:]]
