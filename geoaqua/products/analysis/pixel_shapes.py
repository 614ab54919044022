"""Shapes made of whole pixels, as a model's farms are: grown, closed and intersected by sorting.

GEOS takes a tenth of a millisecond to buffer one farm, and for a long outline its time grows
faster than the outline. Here every step is a sort of the places where rows enter and leave shapes.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from affine import Affine

from geoaqua.products.outlines import trace
from geoaqua.products.runs import Runs

_ROUNDING = 1e-5  # of a pixel
_BATCH = 4000  # shapes, whose points stay in the processor's cache


@dataclass(frozen=True)
class PixelShapes:
    """A key holds a shape's number, a row and a column, with `bits` for each of the last two."""

    edges: np.ndarray  # sorted keys, at which runs of pixels start and stop in turn
    bits: int
    transform: Affine

    @classmethod
    def of(cls, shapes: np.ndarray, pixels: Affine, room: int) -> tuple[Self, np.ndarray]:
        """Those that follow the edges of `pixels`, and which they are. They may grow by `room`."""
        west, south, east, north = shapely.total_bounds(shapes) if len(shapes) else [0] * 4
        box = np.array(~pixels @ (np.array([west, east] * 2), np.repeat([south, north], 2)))
        corner = np.floor(box.min(axis=1)) - room
        bits = int((box.max(axis=1) - corner).max() + room + 2).bit_length()
        pixels = pixels @ Affine.translation(*corner.tolist())
        edges, fits = [np.empty(0, np.int64)], np.zeros(len(shapes), bool)
        if len(shapes).bit_length() + 2 * bits < 63:
            for first in range(0, len(shapes), _BATCH):
                batch = slice(first, first + _BATCH)
                own, fits[batch] = _edges(shapes[batch], pixels, bits)
                edges.append(own + (first << 2 * bits))
        return cls(np.concatenate(edges), bits, pixels), fits

    def grouped(self, groups: np.ndarray) -> Self:
        """The union of each group. `groups` has a number for each shape."""
        own = self.edges >> 2 * self.bits
        edges = self.edges + ((groups[own] - own) << 2 * self.bits)
        return self._united(np.sort(edges[::2]), np.sort(edges[1::2]))

    def grown(self, reach: int) -> Self:
        """By so many pixels along each axis."""
        return self._widened(reach, reach)._turned()._widened(reach, reach)._turned()

    def closed(self, across: int, down: int) -> Self:
        """With the gaps filled in that are at most so many pixels wide."""
        upright = self._widened(0, across)._turned()
        return upright._widened(0, down)._widened(0, -down)._turned()._widened(0, -across)

    def shared_pixels(self, own: np.ndarray, others: Self, theirs: np.ndarray) -> np.ndarray:
        """For pairs of one of these shapes and one of `others`, which came from the same `of`."""
        is_shorter = np.diff(self._runs_of(own), axis=0) <= np.diff(others._runs_of(theirs), axis=0)
        shared, first = np.empty(len(own)), is_shorter[0]
        shared[first] = self._pixels_within(own[first], others, theirs[first])
        shared[~first] = others._pixels_within(theirs[~first], self, own[~first])
        return shared

    def polygons(self, count: int) -> np.ndarray:
        """The shapes from 0 to `count` on the map; None for one without pixels."""
        shapes = np.full(count, None, object)
        if not len(self.edges):
            return shapes
        last = (1 << self.bits) - 1
        line = self.edges[::2] >> self.bits
        start, stop = (self.edges & last).reshape(-1, 2).T
        runs = Runs(line, start, stop, line >> self.bits)
        regions = runs.regions()
        outlines = trace(runs._replace(row=line & last).corners(regions))
        to_map = np.reshape(self.transform[:6], (2, 3, 1))
        x, y = to_map[:, 0] * outlines.column + to_map[:, 1] * outlines.row + to_map[:, 2]
        parts = outlines.polygons(x, y)
        owner = np.empty(len(parts), int)
        owner[regions] = runs.value
        is_alone = np.bincount(owner)[owner] == 1
        shapes[owner[is_alone]] = parts[is_alone]
        if not is_alone.all():
            shapely.multipolygons(parts[~is_alone], indices=owner[~is_alone], out=shapes)
        return shapes

    def _widened(self, left: int, right: int) -> Self:
        starts, stops = self.edges[::2] - left, self.edges[1::2] + right
        return self._united(starts[starts < stops], stops[starts < stops])

    def _united(self, starts: np.ndarray, stops: np.ndarray) -> Self:
        is_apart = np.ones(len(starts) + 1, bool)
        is_apart[1:-1] = starts[1:] > stops[:-1]
        edges = np.column_stack([starts[is_apart[:-1]], stops[is_apart[1:]]])
        return replace(self, edges=edges.ravel())

    def _turned(self) -> Self:
        """With rows for columns. The outline runs where a row differs from the one above it."""
        changes = np.sort(np.concatenate([self.edges, self.edges + (1 << self.bits)]))
        return replace(self, edges=_crossings(changes[::2], changes[1::2], self.bits))

    def _runs_of(self, shapes: np.ndarray) -> np.ndarray:
        """The first run of each, and the one after its last."""
        return self.edges.searchsorted(np.stack([shapes, shapes + 1]) << 2 * self.bits) // 2

    def _pixels_within(self, own: np.ndarray, others: Self, theirs: np.ndarray) -> np.ndarray:
        first, end = self._runs_of(own)
        pair = np.arange(len(own)).repeat(end - first)
        runs = self.edges.reshape(-1, 2)[_ranges(first, end)]
        before = others._pixels_before(runs + ((theirs - own) << 2 * self.bits)[pair, None])
        return np.bincount(pair, before[:, 1] - before[:, 0], len(own))

    def _pixels_before(self, keys: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.cumsum(self.edges[1::2] - self.edges[::2]))
        passed = self.edges.searchsorted(keys, "right")
        return sums[passed // 2] + passed % 2 * (keys - self.edges[passed - 1])


def _edges(shapes: np.ndarray, pixels: Affine, bits: int) -> tuple[np.ndarray, np.ndarray]:
    rings, owner = _rings(shapes)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    exact = np.array(~pixels @ tuple(points.T))
    places, owner = np.rint(exact).astype(np.int64), owner[ring]
    moves = (places[:, 1:] != places[:, :-1]) & (ring[1:] == ring[:-1])
    is_off = (np.abs(exact - places) > _ROUNDING).any(axis=0)
    is_off[:-1] |= moves.all(axis=0)
    fits = np.bincount(owner[is_off], minlength=len(shapes)) == 0
    upright = np.flatnonzero(moves[1] & fits[owner[:-1]])
    keys = (owner << bits | places[0]) << bits | places[1]
    ends = keys[upright], keys[upright + 1]
    return _crossings(np.minimum(*ends), np.maximum(*ends), bits), fits


def _rings(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the shape of each. A polygon without holes stands for its ring, which saves a copy."""
    is_plain = shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON
    is_plain &= shapely.get_num_interior_rings(shapes) == 0
    parts, shape = shapely.get_parts(shapes[~is_plain], return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    owners = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)[shape[part]]
    return np.concatenate([shapes[is_plain], rings]), np.concatenate(owners)


def _crossings(starts: np.ndarray, stops: np.ndarray, bits: int) -> np.ndarray:
    """The sorted keys of every step of some stretches, with their rows and columns exchanged."""
    keys = _ranges(starts, stops)
    difference = (keys ^ keys >> bits) & ((1 << bits) - 1)
    return np.sort(keys ^ (difference << bits | difference))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    lengths = stops - starts
    return np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths)
