"""Class rasters as COGs, tiled as their blocks come, with no uncompressed copy."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from geoaqua.core.blocks import Place, Span
from geoaqua.core.grid import Grid
from geoaqua.products.packing import compress, decompress
from geoaqua.products.tiled_tiff import Level, deflated, shorts, tiled_tiff

TILE = 512

Colour = tuple[int, int, int, int]


def write_class_cog(
    path: Path,
    grid: Grid,
    blocks: Iterable[tuple[Span, Span, np.ndarray]],
    band: str,
    nodata: int,
    palette: Mapping[int, Colour],
    metadata: Mapping[str, str],
) -> None:
    """Blocks of 1 x rows x columns come in any order. An overview keeps every other pixel."""
    colours = np.zeros((3, 256), int)
    colours[:, list(palette)] = 257 * np.transpose(list(palette.values()))[:3]
    tags = shorts(BitsPerSample=8, Compression=8, PhotometricInterpretation=3, ColorMap=colours)
    tags |= shorts(SamplesPerPixel=1, SampleFormat=1)
    shapes = [grid.shape]
    while max(shapes[-1]) > TILE:
        shapes.append((_half(shapes[-1][0]), _half(shapes[-1][1])))
    with tiled_tiff(path, grid, TILE, metadata, band) as tiff:
        tilers = [
            _Tiler(tiff.level(shape, number > 0, {**tags, "GDAL_NODATA": str(nodata)}), shape)
            for number, shape in enumerate(shapes)
        ]
        for (top, _), (left, _), (pixels,) in blocks:
            for tiler in tilers:
                tiler.add(top, left, pixels)
                pixels = np.ascontiguousarray(pixels[top % 2 :: 2, left % 2 :: 2])
                top, left = _half(top), _half(left)


def _half(size: int) -> int:
    return -(-size // 2)


class _Tiler:
    """Cuts blocks into the tiles of one level."""

    def __init__(self, level: Level, shape: tuple[int, int]) -> None:
        self._level, self._shape = level, shape
        # The pieces of unfinished tiles, compressed since there is a whole row of them.
        self._waiting: dict[tuple[int, int], list[tuple[Place, np.ndarray]]] = defaultdict(list)
        self._pixels: dict[tuple[int, int], int] = defaultdict(int)

    def add(self, top: int, left: int, pixels: np.ndarray) -> None:
        height, width = self._shape
        cuts = _cuts(top, pixels.shape[0]), _cuts(left, pixels.shape[1])
        for (row, from_rows, rows), (column, from_columns, columns) in itertools.product(*cuts):
            index, piece = (row, column), pixels[from_rows, from_columns]
            self._pixels[index] += piece.size
            whole = min(height - row * TILE, TILE) * min(width - column * TILE, TILE)
            if self._pixels[index] < whole:
                self._waiting[index].append(((rows, columns), compress(piece)))
                continue
            del self._pixels[index]
            tile = np.zeros((TILE, TILE), np.uint8)
            tile[rows, columns] = piece
            for place, earlier in self._waiting.pop(index, ()):
                tile[place] = decompress(earlier, tile[place].shape, np.uint8)
            self._level.add(row, column, deflated(tile))


def _cuts(start: int, size: int) -> list[tuple[int, slice, slice]]:
    """Each tile that a stretch meets, with their shared part in the stretch and in the tile."""
    edges = sorted({start, *range(-(-start // TILE) * TILE, start + size, TILE), start + size})
    return [
        (low // TILE, slice(low - start, high - start), slice(low % TILE, (high - 1) % TILE + 1))
        for low, high in itertools.pairwise(edges)
    ]
