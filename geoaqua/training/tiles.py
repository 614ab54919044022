"""Labelled scenes as tiles on disk, so that memory does not grow with the scenes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from geoaqua.core.classes import BACKGROUND, NO_DATA
from geoaqua.training.samples import AS_BEFORE, Sample

PRESUMED = 254
"""In a tile's mask: far from every label, so background unless the labelling is unfinished."""
PRESUMED_WEIGHT = 0.2
FARM_SHARE = 0.5
"""The share of samples that are placed on a labelled farm; the rest fall anywhere."""


@dataclass(frozen=True)
class Tile:
    """A piece of a scene as the network gets it: `image.npy` and `mask.npy` in a folder."""

    folder: Path

    def image(self) -> NDArray[np.float16]:
        return np.load(self.folder / "image.npy", mmap_mode="r")

    def mask(self) -> NDArray[np.uint8]:
        return np.load(self.folder / "mask.npy")

    def write(self, mask: NDArray[np.uint8], image: NDArray[np.floating] | None = None) -> "Tile":
        self.folder.mkdir(parents=True, exist_ok=True)
        np.save(self.folder / "mask.npy", mask)
        if image is not None:
            np.save(self.folder / "image.npy", image.astype(np.float16))
        return self


def count_values(tiles: Sequence[Tile]) -> NDArray[np.int64]:
    """Pixels by tile and mask value."""
    counts = [np.bincount(tile.mask().ravel(), minlength=256) for tile in tiles]
    return np.array(counts, np.int64).reshape(len(tiles), 256)


class TileSource:
    """Crops of tiles. Each farm class is drawn as often as any other, however rare."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self.counts = count_values(tiles)
        self.anywhere = self.counts.sum(axis=0) * 1.0
        self.anywhere[PRESUMED] *= PRESUMED_WEIGHT
        self.anywhere[NO_DATA] = 0
        self.farm_classes = 1 + np.flatnonzero(self.anywhere[1:AS_BEFORE])

    def sample(self, rng: np.random.Generator, size: int) -> Sample:
        if len(self.farm_classes) and rng.random() < FARM_SHARE:
            value = int(rng.choice(self.farm_classes))
        else:
            value = rng.choice(256, p=self.anywhere / self.anywhere.sum())
        holding = self.counts[:, value]
        tile = self.tiles[rng.choice(len(holding), p=holding / holding.sum())]
        whole_mask, whole_image = tile.mask(), tile.image()
        row, column = _any_pixel(rng, whole_mask == np.uint8(value))
        from_rows, to_rows = _span(rng, row, whole_mask.shape[0], size)
        from_columns, to_columns = _span(rng, column, whole_mask.shape[1], size)

        image = np.full((len(whole_image), size, size), np.nan, np.float32)
        mask = np.full((size, size), NO_DATA, np.uint8)
        image[:, to_rows, to_columns] = whole_image[:, from_rows, from_columns]
        mask[to_rows, to_columns] = whole_mask[from_rows, from_columns]
        presumed = mask == PRESUMED
        mask[presumed] = BACKGROUND
        return Sample(image, mask, np.where(presumed, np.float32(PRESUMED_WEIGHT), 1))


def _any_pixel(rng: np.random.Generator, among: NDArray[np.bool_]) -> tuple[int, int]:
    """A row first, since listing all of a tile's pixels is slow."""
    ends = cv2.reduce(among.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).cumsum()
    number = int(rng.integers(int(ends[-1])))
    row = int(ends.searchsorted(number, "right"))
    return row, int(np.flatnonzero(among[row])[number - int(ends[row])])


def _span(rng: np.random.Generator, pixel: int, length: int, size: int) -> tuple[slice, slice]:
    """Along one axis: where a crop that holds `pixel` lies in the tile, and the tile in it."""
    if length <= size:
        start = int(rng.integers(size - length + 1))
        return slice(0, length), slice(start, start + length)
    start = min(max(pixel - int(rng.integers(size)), 0), length - size)
    return slice(start, start + size), slice(0, size)
