"""A scene's colours as a small tiled JPEG GeoTIFF, which travels with its results.

The workers encode the tiles from the blocks that the model reads, and the writer only copies them.
"""

import io
import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import dask.array as da
import numpy as np
import pyarrow as pa
import rasterio
import tifffile
import xarray as xr
from dask.task_spec import List, Task
from PIL import Image

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Layer, Pieces, extent, paste, token
from geoaqua.core.grid import Grid
from geoaqua.products.saved_blocks import SavedBlocks, pack_tables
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

    def tasks(self) -> tuple[Layer, Layer]:
        """A task per block, row-wise, that gives its packed tiles; and the tasks that they need."""
        tasks: Layer = {}
        cuts: Layer = {}
        blocks, sources = self.blocks, list(map(Blocks.of, self.bands.values()))
        for index, rows, columns in blocks:
            key, pieces = blocks.key(index), [band.pieces(cuts, rows, columns) for band in sources]
            tasks[key] = Task(key, _pack, List(*pieces), extent(rows, columns), self.is_picture)
        return tasks, cuts

    def assemble(self, path: Path, saved: SavedBlocks) -> None:
        height, width = self.grid.shape
        with tifffile.TiffWriter(path, bigtiff=height * width > 2**31) as tiff:
            for reduction in _BLOCK_REDUCTIONS:
                shape = -(-height // reduction), -(-width // reduction)
                colours, masks = (self._tiles(saved, reduction, kind) for kind in ("jpeg", "mask"))
                _write_level(tiff, shape, colours, masks, is_overview=reduction > 1)
            coarse = self._coarse(saved)
            while max(coarse.size) > _TILE // 2:
                tiles = _encoded(coarse)
                colours, masks = (iter(tiles[kind].to_pylist()) for kind in ("jpeg", "mask"))
                _write_level(tiff, coarse.size[::-1], colours, masks, is_overview=True)
                coarse = coarse.reduce(2)
        _declare_jpeg(path)
        with rasterio.open(path, "r+") as raster:
            raster.transform = self.grid.transform
            if self.grid.crs:
                raster.crs = self.grid.crs.to_wkt()
            described = {"version": PREVIEW_VERSION, "preview": list(self.bands)}
            raster.update_tags(**{RESULT_TAG: json.dumps(described)})

    def _tiles(self, saved: SavedBlocks, reduction: int, kind: str) -> Iterator[bytes]:
        per_row = len(self.blocks.columns)
        for first in range(0, len(self.blocks.rows) * per_row, per_row):
            row = [saved.table(first + column, str(reduction)) for column in range(per_row)]
            yield from pa.concat_tables(row).sort_by("top")[kind].to_pylist()

    def _coarse(self, saved: SavedBlocks) -> Image.Image:
        whole = Image.new("RGBX", [-(-size // _COARSE) for size in self.grid.shape[::-1]])
        for position, (_, rows, columns) in enumerate(self.blocks):
            size = [-(-side // _COARSE) for side in extent(columns, rows)]
            pixels = saved.table(position, "coarse")["pixels"][0].as_py()
            part = Image.frombytes("RGBX", size, pixels)
            whole.paste(part, (columns[0] // _COARSE, rows[0] // _COARSE))
        return whole


def _pack(bands: Sequence[Pieces], shape: tuple[int, int], is_picture: bool) -> bytes:
    planes = []
    is_missing = np.zeros(shape, bool)
    for pieces in bands:
        values = pieces[0][1] if len(pieces) == 1 else paste(pieces, np.empty(shape, np.float32))
        is_missing |= ~np.isfinite(values)
        planes.append(Image.fromarray(_tones(values, is_picture)))
    # The fourth plane says where there is data.
    seen = Image.fromarray(is_missing.view(np.uint8) - np.uint8(1))
    picture = Image.merge("RGBX", [*(planes * 3)[:3], seen])
    tables, done = {}, 1
    for reduction in _BLOCK_REDUCTIONS:
        picture, done = picture.reduce(reduction // done), reduction
        tables[str(reduction)] = _encoded(picture)
    coarse = picture.reduce(_COARSE // done).tobytes()
    return pack_tables(tables | {"coarse": pa.table({"pixels": [coarse]})})


def _tones(values: np.ndarray, is_picture: bool) -> np.ndarray:
    tones = np.fmax(values, np.float32(0))  # which also clears NaN
    np.minimum(tones, np.float32(1 if is_picture else _WHITE), out=tones)
    if not is_picture:
        tones /= tones + np.float32(_MID_TONE)
    tones *= np.float32(255.5 if is_picture else 255.5 * (_WHITE + _MID_TONE) / _WHITE)
    return tones.astype(np.uint8)


def _encoded(picture: Image.Image) -> pa.Table:
    """Each tile's colours and mask, as a TIFF stores them."""
    tiles = []
    for top in range(0, picture.height, _TILE):
        for left in range(0, picture.width, _TILE):
            tile, jpeg = picture.crop((left, top, left + _TILE, top + _TILE)), io.BytesIO()
            tile.save(jpeg, "JPEG", quality=_QUALITY, subsampling="4:2:0")
            mask = np.packbits(np.asarray(tile.getchannel(3)) > 127)
            tiles.append({"top": top, "jpeg": jpeg.getvalue(), "mask": zlib.compress(mask.data, 1)})
    return pa.Table.from_pylist(tiles)


def _write_level(
    tiff: tifffile.TiffWriter,
    shape: tuple[int, int],
    colours: Iterator[bytes],
    masks: Iterator[bytes],
    *,
    is_overview: bool,
) -> None:
    tiff.write(
        colours,
        shape=(*shape, 3),
        dtype=np.uint8,
        tile=(_TILE, _TILE),
        compression="zlib",
        photometric="rgb",
        subfiletype=int(is_overview),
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
