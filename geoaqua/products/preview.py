"""A scene's colours as a small tiled JPEG GeoTIFF, which travels with its results.

The workers encode the tiles from the blocks that the model reads, and the writer only copies them.
"""

import json
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import cv2
import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import List, Task, TaskRef

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Layer, Pieces, extent, paste, token
from geoaqua.core.grid import Grid
from geoaqua.products.saved_blocks import SavedBlocks, with_arrays
from geoaqua.products.tiled_tiff import Level, deflated, shorts, tiled_tiff
from geoaqua.sources.raster import RESULT_TAG

PREVIEW_ENDING = ".preview.tif"
PREVIEW_VERSION = 1
# Where a result's `encoding` holds the bands that it was made from.
SCENE_KEY = "scene"

_TILE = 256
_QUALITY = 85
# A block holds whole tiles of this many levels. Coarser ones are made from the blocks together.
_BLOCK_LEVELS = 3
_COARSE = 16
_ARRAYS = "preview-"  # how their names start in a saved block
_JPEG_TAGS = shorts(
    BitsPerSample=[8] * 3, SamplesPerPixel=3, Compression=7, PhotometricInterpretation=6
)
_MASK_TAGS = shorts(BitsPerSample=1, SamplesPerPixel=1, Compression=8, PhotometricInterpretation=4)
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
        if not all(result.xindexes[axis].equals(scene.xindexes[axis]) for axis in "yx"):
            # The result has been cut since, or is of tiles.
            scene = scene.sel({axis: slice(*result[axis].values[[0, -1]]) for axis in "yx"})
        if not scene.sizes["y"] or not scene.sizes["x"]:
            return None
        choices = (["red", "green", "blue"], ["nir", "red", "green"], list(map(str, scene))[:1])
        names = next(names for names in choices if set(names) <= set(scene))
        scale = scene.variables[names[0]].attrs.get("source_scale", 1)
        is_picture = bool(np.isclose(scale, _PICTURE_SCALES, atol=0).any())
        bands = {name: scene.variables[name].data for name in names}
        return cls(Grid.of(scene), bands, is_picture)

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
        riders: dict[Any, list[TaskRef]] = {key: [] for key in keys}
        tops, lefts = ([start for start, _ in spans] for spans in (over.rows, over.columns))
        blocks, sources = self.blocks, list(map(Blocks.of, self.bands.values()))
        for index, rows, columns in blocks:
            key, pieces = blocks.key(index), [one.pieces(needed, rows, columns) for one in sources]
            settings = (rows[0], columns[0]), extent(rows, columns), self.is_picture
            needed[key] = Task(key, _tiles_of_block, List(*pieces), *settings)
            row, column = bisect(tops, rows[0]) - 1, bisect(lefts, columns[0]) - 1
            riders[keys[row * len(lefts) + column]].append(TaskRef(key))
        tasks = {key: Task(key, with_arrays, carriers[key], *riders[key]) for key in keys}
        return tasks, needed

    def assemble(self, path: Path, saved: SavedBlocks, count: int) -> None:
        """From the tiles that came with that many blocks."""
        tags = {RESULT_TAG: json.dumps({"version": PREVIEW_VERSION, "preview": list(self.bands)})}
        with tiled_tiff(path, self.grid, _TILE, tags) as tiff:

            def add_level(shape: Sequence[int]) -> tuple[Level, Level]:
                kind = int(bool(tiff.levels))
                return tiff.level(shape, kind, _JPEG_TAGS), tiff.level(shape, kind + 4, _MASK_TAGS)

            shapes = [_reduced(self.grid.shape, 2**number) for number in range(_BLOCK_LEVELS)]
            needed = 1 + sum(max(shape) > _TILE for shape in shapes[:-1])
            levels = list(map(add_level, shapes[:needed]))
            coarse = np.empty((*_reduced(self.grid.shape, _COARSE), 4), np.uint8)
            for position in range(count):
                for name, array in saved.arrays(position, _ARRAYS).items():
                    level, top, left = map(int, name.removeprefix(_ARRAYS).split("-"))
                    if level == _BLOCK_LEVELS:
                        coarse[top : top + array.shape[0], left : left + array.shape[1]] = array
                    elif level < needed:
                        _add_tiles(levels[level], top // _TILE, left // _TILE, array)
            picture, is_seen = coarse[..., :3], coarse[..., 3] > 0
            while max(is_seen.shape) > _TILE // 2:
                _add_tiles(add_level(is_seen.shape), 0, 0, _encoded(picture, is_seen))
                picture, is_seen = _shrunk(picture, is_seen, 2)


def _reduced(shape: Sequence[int], factor: int) -> tuple[int, int]:
    return -(-shape[0] // factor), -(-shape[1] // factor)


def _tiles_of_block(
    bands: Sequence[Pieces], origin: tuple[int, int], shape: tuple[int, int], is_picture: bool
) -> dict[str, np.ndarray]:
    """By level and place: its tiles, and lastly its coarse pixels and where they have data."""
    planes = [
        pieces[0][1] if len(pieces) == 1 else paste(pieces, np.empty(shape, np.float32))
        for pieces in bands
    ]
    is_seen = np.isfinite(planes[0])
    for plane in planes[1:]:
        is_seen &= np.isfinite(plane)
    tones = [_tones(plane, is_picture) for plane in planes]
    if not is_seen.all():
        tones = [tone * is_seen for tone in tones]
    picture = cv2.merge((tones * 3)[2::-1])  # OpenCV takes blue first.
    arrays, done = {}, 1
    for level, reduction in enumerate([*(2**level for level in range(_BLOCK_LEVELS)), _COARSE]):
        (picture, is_seen), done = _shrunk(picture, is_seen, reduction // done), reduction
        name = f"{_ARRAYS}{level}-{origin[0] // reduction}-{origin[1] // reduction}"
        is_coarse = level == _BLOCK_LEVELS
        arrays[name] = np.dstack([picture, is_seen]) if is_coarse else _encoded(picture, is_seen)
    return arrays


def _tones(values: np.ndarray, is_picture: bool) -> np.ndarray:
    """OpenCV rounds, and clips to 8 bits, in the same pass."""
    values = np.asarray(values, np.float32)
    if is_picture:
        return cv2.addWeighted(values, 255, values, 0, 0, dtype=cv2.CV_8U)
    divisor = np.maximum(values, 0)
    divisor += np.float32(_MID_TONE)
    return cv2.divide(values, divisor, scale=255 * (_WHITE + _MID_TONE) / _WHITE, dtype=cv2.CV_8U)


def _padded(picture: np.ndarray, multiple: int) -> np.ndarray:
    below, right = (-size % multiple for size in picture.shape[:2])
    if not below and not right:
        return picture
    return cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REPLICATE)


def _shrunk(picture: np.ndarray, is_seen: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    if factor > 1:
        is_seen = is_seen[::factor, ::factor]
        picture = cv2.resize(
            _padded(picture, factor), is_seen.shape[::-1], interpolation=cv2.INTER_AREA
        )
    return picture, is_seen


def _encoded(picture: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Each tile's colours and then its mask, as a TIFF stores them, behind a table of sizes."""
    picture, bits = _padded(picture, _TILE), None
    if not is_seen.all():
        bits = np.zeros((len(picture), picture.shape[1] // 8), np.uint8)
        bits[: len(is_seen), : -(-is_seen.shape[1] // 8)] = np.packbits(is_seen, axis=1)
    counts, parts = _reduced(picture.shape, _TILE), []
    for row, column in np.ndindex(counts):
        rows, left = slice(row * _TILE, (row + 1) * _TILE), column * _TILE
        tile = picture[rows, left : left + _TILE]
        parts.append(cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes())
        parts.append(
            _full_mask() if bits is None else deflated(bits[rows, left // 8 : (left + _TILE) // 8])
        )
    table = np.array([*counts, *map(len, parts)], "<u4")
    return np.frombuffer(b"".join([table.tobytes(), *parts]), np.uint8)


def _add_tiles(levels: tuple[Level, Level], top: int, left: int, encoded: np.ndarray) -> None:
    """`top` and `left` count tiles."""
    rows, columns = np.frombuffer(encoded, "<u4", 2).tolist()
    sizes = np.frombuffer(encoded, "<u4", 2 * (1 + rows * columns)).tolist()[2:]
    start = len(encoded) - sum(sizes)
    for (row, column, kind), size in zip(np.ndindex(rows, columns, 2), sizes, strict=True):
        levels[kind].add(top + row, left + column, encoded.data[start : start + size])
        start += size


@cache
def _full_mask() -> bytes:
    return deflated(np.full((_TILE, _TILE // 8), 255, np.uint8))
