"""Regions as runs of pixels along rows, which cost nothing where an image is empty."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from geoaqua.core.classes import CLOUD
from geoaqua.products.outlines import Corners

_CORNER_WEIGHTS = np.array([1, -1, -1, 1], np.int8)


class Runs(NamedTuple):
    """In row order. Each is of one value, and ends before the column `stop`."""

    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    value: np.ndarray

    @classmethod
    def of_pixels(cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Self:
        """Of some pixels, in row order."""
        is_edge = np.ones(len(rows) + 1, bool)
        is_edge[1:-1] = (columns[1:] != columns[:-1] + 1) | (rows[1:] != rows[:-1])
        is_edge[1:-1] |= values[1:] != values[:-1]
        edges = np.flatnonzero(is_edge)
        first, last = edges[:-1], edges[1:] - 1
        return cls(rows[first], columns[first], columns[last] + 1, values[first])

    @classmethod
    def of_classes(cls, classes: np.ndarray) -> Self:
        """Of all but the background, cloud and no data."""
        flat, width = classes.ravel(), classes.shape[1]
        is_edge = np.empty(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=is_edge[1:-1])
        is_edge[::width] = True
        edges = np.flatnonzero(is_edge)
        values = flat.take(edges[:-1])
        kept = np.flatnonzero((values > 0) & (values < CLOUD))
        rows, starts = np.divmod(edges.take(kept), width)
        return cls(rows, starts, edges.take(kept + 1) - rows * width, values.take(kept))

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> Self:
        changes = np.diff(mask, prepend=False, append=False)
        rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
        return cls(rows[::2], columns[::2], columns[1::2], np.ones(len(rows) // 2, np.uint8))

    def regions(self) -> np.ndarray:
        """The 4-connected region of each run, numbered from the top."""
        count, width = len(self.row), int(self.stop.max(initial=0))
        starts, stops = self.row * width + self.start, self.row * width + self.stop
        # The runs that one touches in the row above follow each other.
        first = stops.searchsorted(starts - width, "right")
        touched = starts.searchsorted(stops - width) - first
        offsets = np.append(0, touched.cumsum())
        own = np.arange(count).repeat(touched)
        above = np.arange(len(own)) + (first - offsets[:-1])[own]
        linked = np.where(self.value[own] == self.value[above], above, own)
        links = np.ones(len(own)), linked.astype(np.int32), offsets.astype(np.int32)
        regions: np.ndarray = connected_components(csr_array(links, (count, count)))[1]
        return regions

    def sums(self, planes: np.ndarray) -> np.ndarray:
        """Of each run's pixels in the plane of its own value."""
        lengths, (_, height, width) = self.stop - self.start, planes.shape
        firsts = lengths.cumsum() - lengths
        starts = (self.value * np.intp(height) + self.row) * width + self.start
        pixels = planes.ravel().take((starts - firsts).repeat(lengths) + np.arange(lengths.sum()))
        return np.add.reduceat(pixels, firsts, dtype=np.float64)

    def along_sides(self, regions: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
        """The region at each pixel of an image's top, bottom, left and right; -1 for none."""
        height, width = shape
        sides = []
        for row in (0, height - 1):
            own = slice(*self.row.searchsorted([row, row + 1]))
            steps = np.zeros(width + 1, np.int32)
            steps[self.start[own]] = regions[own] + 1
            steps[self.stop[own]] -= regions[own] + 1
            sides.append(steps[:-1].cumsum(dtype=np.int32) - 1)
        for touches in (self.start == 0, self.stop == width):
            sides.append(side := np.full(height, -1, np.int32))
            side[self.row[touches]] = regions[touches]
        return sides

    def corners(self, regions: np.ndarray) -> Corners:
        below = self.row + 1
        return Corners(
            np.concatenate([regions] * 4),
            np.concatenate([self.row, self.row, below, below], dtype=np.int32),
            np.concatenate([self.start, self.stop] * 2, dtype=np.int32),
            _CORNER_WEIGHTS.repeat(len(regions)),
        ).merged()
