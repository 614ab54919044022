"""Regions as runs of pixels along rows, which costs nothing where a frame is empty."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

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
    def of_mask(cls, mask: np.ndarray) -> Self:
        changes = np.diff(mask, prepend=False, append=False)
        rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
        return cls(rows[::2], columns[::2], columns[1::2], np.ones(len(rows) // 2, np.uint8))

    def regions(self) -> np.ndarray:
        """The 4-connected region of each run, numbered from the top."""
        count, width = len(self.row), int(self.stop.max())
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

    def corners(self, regions: np.ndarray) -> Corners:
        below = self.row + 1
        return Corners(
            np.concatenate([regions] * 4),
            np.concatenate([self.row, self.row, below, below], dtype=np.int32),
            np.concatenate([self.start, self.stop] * 2, dtype=np.int32),
            _CORNER_WEIGHTS.repeat(len(regions)),
        ).merged()
