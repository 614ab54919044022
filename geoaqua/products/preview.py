"""A scene's colours as a small tiled JPEG GeoTIFF, which travels with its results.

The workers encode the tiles from the blocks that the model reads, and the writer only copies them.
"""

import io
import json
import zlib
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import dask.array as da
import numpy as np
import pyarrow as pa
import rasterio
import tifffile
import xarray as xr
from dask.task_spec import List, Task, TaskRef
from PIL import Image

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Layer, Pieces, extent, paste, token
from geoaqua.core.grid import Grid
from geoaqua.products.saved_blocks import SavedBlocks, pack_tables, with_blocks
from geoaqua.sources.raster import RESULT_TAG

PREVIEW_ENDING = ".preview.tif"
PREVIEW_VERSION = 1
# Where a result's `encoding` holds the bands that it was made from.
SCENE_KEY = "scene"

_TILE = 256
_QUALITY = 85
# A block holds whole tiles of these reductions. Coarser ones are made from the blocks together.
_BLOCK_REDUCTIONS = (1, 2, 4)
_COARSE = 16
_STRIP_ROWS = 32  # at a time, which stay in the processor's cache
_PICTURE_SCALES = (1 / 255, 1 / 65535)
# Reflectance r shows as r / (r + this): water gets half of the tones, and land does not clip.
_MID_TONE = 0.1
_WHITE = 0.5


@dataclass(frozen=True)
class Preview:
    grid: Grid
    bands: dict[str, da.Array]  # those shown as red, green and blue, or one shown as grey
    is_picture: bool  # already in display tones, unlike reflectance

    @classmethod
    def of(cls, result: xr.Dataset) -> Self | None:
        """None for a result that has lost its scene, such as a reopened one."""
        scene = result.encoding.get(SCENE_KEY)
        if scene is None or not {"x", "y"} <= set(result.coords):
            return None
        # The result may have been cut since.
        scene = scene.sel({axis: slice(*result[axis].values[[0, -1]]) for axis in "yx"})
        if not scene.sizes["y"] or not scene.sizes["x"]:
            return None
        choices = (["red", "green", "blue"], ["nir", "red", "green"], list(map(str, scene))[:1])
        names = next(names for names in choices if set(names) <= set(scene))
        scale = scene[names[0]].attrs.get("source_scale", 1)
        is_picture = bool(np.isclose(scale, _PICTURE_SCALES, atol=0).any())
        return cls(Grid.of(scene), {name: scene[name].data for name in names}, is_picture)

    @property
    def key(self) -> str:
        return token([band.name for band in self.bands.values()], self.grid.transform[:6])

    @property
    def blocks(self) -> Blocks:
        return Blocks.even(f"preview-{self.key}", self.grid.shape, BLOCK_SHAPE)

    def riding(self, carriers: Layer, over: Blocks) -> tuple[Layer, Layer]:
        """The tasks that pack the blocks `over` the scene, now with its tiles; and what they need.

        So the tiles are made while their pixels are in memory, and saved and resumed with a block.
        """
        keys = list(carriers)
        needed: Layer = {}
        files: dict[Any, dict[str, Any]] = {key: {} for key in keys}
        tops, lefts = ([start for start, _ in spans] for spans in (over.rows, over.columns))
        blocks, sources = self.blocks, list(map(Blocks.of, self.bands.values()))
        for position, (index, rows, columns) in enumerate(blocks):
            key, pieces = blocks.key(index), [one.pieces(needed, rows, columns) for one in sources]
            needed[key] = Task(key, _pack, List(*pieces), extent(rows, columns), self.is_picture)
            row, column = bisect(tops, rows[0]) - 1, bisect(lefts, columns[0]) - 1
            files[keys[row * len(lefts) + column]][f"preview-{position}"] = TaskRef(key)
        tasks = {key: Task(key, with_blocks, carriers[key], **files[key]) for key in keys}
        return tasks, needed

    def assemble(self, path: Path, saved: SavedBlocks) -> None:
        height, width = self.grid.shape
        with tifffile.TiffWriter(path, bigtiff=height * width > 2**31) as tiff:
            for reduction in _BLOCK_REDUCTIONS:
                shape = -(-height // reduction), -(-width // reduction)
                colours, masks = (self._tiles(saved, reduction, kind) for kind in ("jpeg", "mask"))
                _write_level(tiff, shape, colours, masks, self.grid if reduction == 1 else None)
                if max(shape) <= _TILE:
                    break
            coarse = self._coarse(saved)
            picture, is_seen = Image.fromarray(coarse[..., :3]), coarse[..., 3] > 0
            while max(picture.size) > _TILE // 2:
                tiles = _encoded(picture, is_seen)
                colours, masks = (iter(tiles[kind].to_pylist()) for kind in ("jpeg", "mask"))
                _write_level(tiff, is_seen.shape, colours, masks, None)
                picture, is_seen = picture.reduce(2), is_seen[::2, ::2]
        _declare_jpeg(path)
        with rasterio.open(path, "r+") as raster:
            if self.grid.crs:
                raster.crs = self.grid.crs.to_wkt()
            described = {"version": PREVIEW_VERSION, "preview": list(self.bands)}
            raster.update_tags(**{RESULT_TAG: json.dumps(described)})

    def _tiles(self, saved: SavedBlocks, reduction: int, kind: str) -> Iterator[bytes]:
        per_row = len(self.blocks.columns)
        for first in range(0, len(self.blocks.rows) * per_row, per_row):
            row = [saved.table(f"preview-{first + at}", str(reduction)) for at in range(per_row)]
            yield from pa.concat_tables(row).sort_by("top")[kind].to_pylist()

    def _coarse(self, saved: SavedBlocks) -> np.ndarray:
        """Rows x columns x red, green, blue and whether there is data."""
        whole = np.empty((*(-(-size // _COARSE) for size in self.grid.shape), 4), np.uint8)
        for position, (_, *spans) in enumerate(self.blocks):
            part = whole[tuple(slice(start // _COARSE, -(-end // _COARSE)) for start, end in spans)]
            pixels = saved.table(f"preview-{position}", "coarse")["pixels"][0].as_py()
            part[:] = np.frombuffer(pixels, np.uint8).reshape(part.shape)
        return whole


def _pack(bands: Sequence[Pieces], shape: tuple[int, int], is_picture: bool) -> bytes:
    planes = [
        pieces[0][1] if len(pieces) == 1 else paste(pieces, np.empty(shape, np.float32))
        for pieces in bands
    ]
    tones, is_seen = np.empty((len(planes), *shape), np.uint8), np.ones(shape, bool)
    for top in range(0, shape[0], _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        for plane, target in zip(planes, tones, strict=True):
            is_seen[rows] &= np.isfinite(plane[rows])
            target[rows] = _tones(plane[rows], is_picture)
    picture = Image.merge("RGB", (list(map(Image.fromarray, tones)) * 3)[:3])
    tables, done = {}, 1
    for reduction in (*_BLOCK_REDUCTIONS, _COARSE):
        picture = picture.reduce(reduction // done) if reduction > done else picture
        mask, done = is_seen[::reduction, ::reduction], reduction
        if reduction == _COARSE:
            tables["coarse"] = pa.table(
                {"pixels": [np.dstack([np.asarray(picture), mask]).tobytes()]}
            )
        else:
            tables[str(reduction)] = _encoded(picture, mask)
    return pack_tables(tables)


def _tones(values: np.ndarray, is_picture: bool) -> np.ndarray:
    tones = values.clip(0, 1 if is_picture else _WHITE)
    if not is_picture:
        tones /= tones + np.float32(_MID_TONE)
    tones *= np.float32(255.5 if is_picture else 255.5 * (_WHITE + _MID_TONE) / _WHITE)
    with np.errstate(invalid="ignore"):  # Whatever NaN becomes is masked.
        return tones.astype(np.uint8)


def _encoded(picture: Image.Image, is_seen: np.ndarray) -> pa.Table:
    """Each tile's colours and mask, as a TIFF stores them."""
    bits = np.packbits(is_seen, axis=1)
    bits = np.pad(bits, [(0, -len(bits) % _TILE), (0, -bits.shape[1] % (_TILE // 8))])
    tiles = []
    for top in range(0, picture.height, _TILE):
        for left in range(0, picture.width, _TILE):
            tile, jpeg = picture.crop((left, top, left + _TILE, top + _TILE)), io.BytesIO()
            tile.save(jpeg, "JPEG", quality=_QUALITY, subsampling="4:2:0")
            mask = bits[top : top + _TILE, left // 8 : (left + _TILE) // 8].tobytes()
            tiles.append({"top": top, "jpeg": jpeg.getvalue(), "mask": zlib.compress(mask, 1)})
    return pa.Table.from_pylist(tiles)


def _write_level(
    tiff: tifffile.TiffWriter,
    shape: tuple[int, int],
    colours: Iterator[bytes],
    masks: Iterator[bytes],
    grid: Grid | None,
) -> None:
    """An overview has no `grid`."""
    is_overview, tags = grid is None, []
    if grid:
        a, b, c, d, e, f = grid.transform[:6]
        tags = [("ModelTransformationTag", "d", 16, (a, b, 0, c, d, e, 0, f, *[0] * 7, 1), True)]
    tiff.write(
        colours,
        shape=(*shape, 3),
        dtype=np.uint8,
        tile=(_TILE, _TILE),
        compression="zlib",
        photometric="rgb",
        subfiletype=int(is_overview),
        extratags=tags,
        metadata=None,
    )
    tiff.write(
        masks,
        shape=shape,
        dtype=bool,
        tile=(_TILE, _TILE),
        compression="zlib",
        photometric="mask",
        subfiletype=tifffile.FILETYPE.MASK | is_overview,
        metadata=None,
    )


def _declare_jpeg(path: Path) -> None:
    """tifffile writes this tag only with a JPEG codec installed, even for finished tiles."""
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page in list(tiff.pages)[::2]:
            tags = page.aspage().tags
            tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
            tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.YCBCR)
