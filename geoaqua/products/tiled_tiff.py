"""GeoTIFFs made of tiles that are compressed already, which neither GDAL nor tifffile can lay
out as a COG: the directories first, then the tiles from the smallest overview up."""

import io
import struct
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import IO, Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyproj
import rasterio
import tifffile
from affine import Affine

from geoaqua.core.grid import Grid

# By TIFF's name for each: text, or numbers of the array's type.
Tags = Mapping[str, str | np.ndarray]

_TYPES = {"|S1": 2, "<u2": 3, "<u4": 4, "<f8": 12, "<u8": 16}
_CRS_TAGS = ("GeoKeyDirectoryTag", "GeoDoubleParamsTag", "GeoAsciiParamsTag")
_CLASSIC_BYTES = 2**32 - 2**26  # which leaves room for the directories
_SPOOL_BYTES = 8 * 2**20
# How GDAL knows a COG without reading its directories.
_COG_LAYOUT = (
    b"GDAL_STRUCTURAL_METADATA_SIZE=000140 bytes\nLAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\n"
    b"BLOCK_LEADER=SIZE_AS_UINT4\nBLOCK_TRAILER=LAST_4_BYTES_REPEATED\n"
    b"KNOWN_INCOMPATIBLE_EDITION=NO\n \0"
)
_LEADER = struct.Struct("<I")


@dataclass
class Level:
    """The image at one size, or its mask. Its tiles wait in `spool`."""

    tags: dict[str, str | np.ndarray]
    spool: IO[bytes]
    starts: np.ndarray  # in the spool, by row and column of tiles
    sizes: np.ndarray

    def add(self, row: int, column: int, tile: bytes | memoryview) -> None:
        self.starts[row, column], self.sizes[row, column] = self.spool.tell(), len(tile)
        self.spool.write(tile)

    def tiles(self) -> Iterator[bytes]:
        for start, size in zip(self.starts.flat, self.sizes.flat, strict=True):
            self.spool.seek(start)
            yield self.spool.read(size)


class TiledTiff:
    """Takes its levels from the largest down, and their tiles in any order."""

    def __init__(self, spool: IO[bytes], side: int) -> None:
        self.levels: list[Level] = []
        self._spool, self._side = spool, side

    def level(self, shape: Sequence[int], kind: int, tags: Tags) -> Level:
        """`kind` is TIFF's NewSubfileType: 1 for an overview, plus 4 for a mask."""
        sizes = zip(("ImageLength", "ImageWidth"), shape, strict=True)
        own = {name: np.array([size], "<u4") for name, size in (*sizes, ("NewSubfileType", kind))}
        own |= shorts(TileWidth=self._side, TileLength=self._side, PlanarConfiguration=1)
        counts = [-(-size // self._side) for size in shape]
        self.levels.append(Level({**tags, **own}, self._spool, *np.zeros((2, *counts), np.int64)))
        return self.levels[-1]


@contextmanager
def tiled_tiff(
    path: Path, grid: Grid, side: int, metadata: Mapping[str, str], band: str | None = None
) -> Iterator[TiledTiff]:
    """Writes the file at the end. `metadata` are GDAL's tags, and `band` names the first band."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(path.parent)) as spool:
        yield (tiff := TiledTiff(spool, side))
        crs_tags, sidecar = _crs_tags(grid.crs.srs) if grid.crs else ({}, None)
        described = {"GDAL_METADATA": _gdal_metadata(metadata, band)}
        tiff.levels[0].tags |= {**crs_tags, **_transform_tags(grid.transform), **described}
        _write(path, tiff.levels)
    if sidecar:
        Path(f"{path}.aux.xml").write_bytes(sidecar)


def shorts(**tags: Any) -> dict[str, np.ndarray]:
    return {name: np.array(value, "<u2").ravel() for name, value in tags.items()}


def deflated(pixels: np.ndarray) -> bytes:
    """For classes and masks. Coding only their runs is both faster and smaller."""
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return packer.compress(np.ascontiguousarray(pixels).data) + packer.flush()


def _write(path: Path, levels: list[Level]) -> None:
    assert all(level.sizes.all() for level in levels), "a tile is missing"
    stored = [level.sizes.ravel() + 2 * _LEADER.size for level in levels]
    is_big = sum(sizes.sum() for sizes in stored) > _CLASSIC_BYTES
    offset = np.dtype("<u8" if is_big else "<u4")
    # With masks, GDAL's own layout would have them between the tiles.
    layout = b"" if any(level.tags["NewSubfileType"][0] == 4 for level in levels) else _COG_LAYOUT
    magic = b"II+\0\x08\0\0\0" if is_big else b"II*\0"
    first = len(magic) + offset.itemsize + len(layout)

    def header(tiles_start: int) -> bytes:
        made = magic + np.array(first, offset).tobytes() + layout
        for number, (level, sizes) in enumerate(zip(levels, stored, strict=True), start=1):
            start = tiles_start + sum(later.sum() for later in stored[number:]) + _LEADER.size
            places = {
                "TileOffsets": (start + sizes.cumsum() - sizes).astype(offset),
                "TileByteCounts": level.sizes.ravel().astype("<u4"),
            }
            made += _directory(level.tags | places, len(made), offset, number == len(levels))
        return made

    with path.open("wb") as file:
        file.write(header(len(header(0))))
        for level in reversed(levels):
            for tile in level.tiles():
                file.write(_LEADER.pack(len(tile)) + tile + tile[-_LEADER.size :])


def _directory(tags: Tags, start: int, offset: np.dtype, is_last: bool) -> bytes:
    """An image file directory that lies at `start`, followed by its longer values."""
    width = offset.itemsize
    entries = [len(tags).to_bytes(8 if width == 8 else 2, "little")]
    end, longer = start + len(entries[0]) + len(tags) * (4 + 2 * width) + width, b""
    for code, value in sorted((_code(name), value) for name, value in tags.items()):
        if isinstance(value, str):
            value = np.frombuffer(value.encode(errors="replace") + b"\0", "S1")
        content = value.tobytes()
        if len(content) > width:
            place = (end + len(longer)).to_bytes(width, "little")
            content, longer = place, longer + content + bytes(len(content) % 2)
        kind, count = _TYPES[value.dtype.str], len(value).to_bytes(width, "little")
        entries.append(struct.pack("<HH", code, kind) + count + content.ljust(width, b"\0"))
    following = 0 if is_last else end + len(longer)
    return b"".join([*entries, following.to_bytes(width, "little"), longer])


@cache
def _code(name: str) -> int:
    return int(tifffile.TIFF.TAGS[name])


def _transform_tags(transform: Affine) -> Tags:
    a, b, c, d, e, f = transform[:6]
    tags = {"ModelPixelScaleTag": [a, -e, 0], "ModelTiepointTag": [0, 0, 0, c, f, 0]}
    if b or d or a <= 0 or e >= 0:
        tags = {"ModelTransformationTag": [a, b, 0, c, d, e, 0, f, *[0] * 7, 1]}
    return {name: np.array(values, "<f8") for name, values in tags.items()}


@lru_cache(maxsize=64)
def _crs_tags(crs: str) -> tuple[Tags, bytes | None]:
    """As GDAL writes them, with its sidecar for a CRS that GeoTIFF cannot hold."""
    with tempfile.TemporaryDirectory() as scratch:
        path, sidecar = Path(scratch, "crs.tif"), Path(scratch, "crs.tif.aux.xml")
        place = {"crs": pyproj.CRS(crs).to_wkt(), "transform": Affine.scale(2, -2)}
        rasterio.open(path, "w", width=1, height=1, count=1, dtype="uint8", **place).close()
        found = tifffile.TiffFile(io.BytesIO(path.read_bytes())).pages.first.tags
        tags = {
            tag.name: tag.value
            if isinstance(tag.value, str)
            else np.array(tag.value, f"<{tag.dataformat[-1]}").ravel()
            for tag in found.values()
            if tag.name in _CRS_TAGS
        }
        return tags, sidecar.read_bytes() if sidecar.exists() else None


def _gdal_metadata(metadata: Mapping[str, str], band: str | None) -> str:
    items = {f"name={quoteattr(key)}": value for key, value in metadata.items()}
    if band:
        items['name="DESCRIPTION" sample="0" role="description"'] = band
    # GDAL escapes each value twice.
    lines = (f"<Item {names}>{escape(escape(text))}</Item>" for names, text in items.items())
    return f"<GDALMetadata>{''.join(lines)}</GDALMetadata>"
