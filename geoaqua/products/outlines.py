"""Exact outlines of pixel regions, from their corners alone.

A region's corner weight at a lattice point is its mask's mixed difference there: SE - SW - NE + NW.
That is linear in the mask, so the pieces of a region in different blocks join by adding weights,
and the corners along a seam cancel. No geometry is ever unioned.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

_POLYGON_HEADER = b"\x01\x03\x00\x00\x00"  # little-endian, type 3


class Corners(NamedTuple):
    """Lattice points with a weight of 1 or -1, or of 2 or -2 where a region touches itself."""

    region: np.ndarray
    row: np.ndarray
    column: np.ndarray
    weight: np.ndarray

    def take(self, chosen: np.ndarray) -> "Corners":
        index = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Corners(*(values.take(index) for values in self))

    def merged(self) -> "Corners":
        """Sorted by region, row and column, with the weights at each point added up."""
        if not len(self.region):
            return self
        keys = _keys(self.region, self.row, self.column)
        order = np.argsort(keys)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        weights = np.add.reduceat(self.weight[order], firsts).astype(np.int8)
        return self.take(order[firsts])._replace(weight=weights).take(weights != 0)


class Outlines(NamedTuple):
    """Closed rings in pixel coordinates, in shapely's ragged layout: a shell, then its holes."""

    column: np.ndarray
    row: np.ndarray
    ring_offsets: np.ndarray
    region_offsets: np.ndarray

    def take(self, chosen: np.ndarray) -> "Outlines":
        """The outlines where `chosen` is true."""
        ring_counts, vertex_counts = np.diff(self.region_offsets), np.diff(self.ring_offsets)
        rings = np.repeat(chosen, ring_counts)
        vertices = np.repeat(rings, vertex_counts)
        offsets = (
            np.cumsum([0, *counts]) for counts in (vertex_counts[rings], ring_counts[chosen])
        )
        return Outlines(self.column[vertices], self.row[vertices], *offsets)

    def polygons(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The outlines as shapely polygons, with each vertex moved to (x, y)."""
        offsets = self.ring_offsets, self.region_offsets
        return shapely.from_ragged_array(
            shapely.GeometryType.POLYGON, np.column_stack([x, y]).astype(float), offsets
        )

    def wkb(self, x: np.ndarray, y: np.ndarray) -> pa.Array:
        """`polygons` as WKB. Going through GEOS would take a third of all the time, and the GIL."""
        rings, regions = self.ring_offsets, self.region_offsets
        ring_counts = np.diff(regions)
        starts = 16 * rings[regions] + 4 * regions + 9 * np.arange(len(regions))
        region_of_ring = np.repeat(np.arange(len(ring_counts)), ring_counts)
        ring_starts = 16 * rings[:-1] + 4 * np.arange(len(rings) - 1) + 9 * (region_of_ring + 1)
        content, is_vertex = np.empty(starts[-1], np.uint8), np.ones(starts[-1], bool)
        for places, values in (
            (starts[:-1], np.frombuffer(_POLYGON_HEADER, np.uint8)[None]),
            (starts[:-1] + len(_POLYGON_HEADER), ring_counts.astype("<u4")[:, None].view(np.uint8)),
            (ring_starts, np.diff(rings).astype("<u4")[:, None].view(np.uint8)),
        ):
            spans = places[:, None] + np.arange(values.shape[1])
            content[spans], is_vertex[spans] = values, False
        content[is_vertex] = np.column_stack([x, y]).astype("<f8").view(np.uint8).ravel()
        buffers = [None, pa.py_buffer(starts.astype(np.int32)), pa.py_buffer(content)]
        return pa.Array.from_buffers(pa.binary(), len(ring_counts), buffers)


def trace(corners: Corners) -> Outlines:
    """The outlines of 4-connected regions from their merged corners, of which there must be some.

    Where a region touches itself diagonally, the rings keep the two outsides apart. That makes
    them valid polygons: a hole may touch its shell, but no ring touches itself.
    """
    doubled = np.repeat(np.arange(len(corners.weight)), np.abs(corners.weight))
    region, row, column, weight = corners.take(doubled)
    count = len(region)
    # Along a row, corners pair up into edges; so they do along a column.
    by_column = _stable_order(column)
    twins = np.flatnonzero(weight.take(by_column) == 2).reshape(-1, 2)
    by_column[twins] = by_column[twins[:, ::-1]]
    along_column = np.empty(count, np.int64)
    along_column[by_column] = by_column[np.arange(count) ^ 1]
    following = np.where(weight > 0, along_column, np.arange(count) ^ 1)

    # Cutting each ring open and chaining them lets one compiled search put all corners in order.
    ring_count, ring = connected_components(_path_graph(following), connection="weak")
    heads = np.full(ring_count, count)
    np.minimum.at(heads, ring, np.arange(count))
    heads.sort()  # A region's first corner lies on its shell.
    preceding = np.empty(count, np.int64)
    preceding[following] = np.arange(count)
    following[preceding[heads]] = np.roll(heads, -1)
    order = breadth_first_order(_path_graph(following), 0, return_predecessors=False)

    ends = np.cumsum(np.bincount(ring)[ring[heads]])
    closed = np.insert(order, ends, heads)
    ring_offsets = np.concatenate([[0], ends + np.arange(1, ring_count + 1)])
    region_offsets = np.flatnonzero(np.diff(region[heads], prepend=-1, append=-1))
    return Outlines(column[closed], row[closed], ring_offsets, region_offsets)


def _stable_order(values: np.ndarray) -> np.ndarray:
    """NumPy sorts 16-bit integers in linear time."""
    is_narrow = len(values) and values.min() >= 0 and values.max() < 2**16
    return np.argsort(values.astype(np.uint16) if is_narrow else values, kind="stable")


def _keys(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """One integer that sorts as the three would, and several times faster."""
    keys = first.astype(np.int64)
    for values in (second, third):
        keys = keys * (int(values.max()) + 1) + values
    return keys


def _path_graph(following: np.ndarray) -> csr_array:
    count = len(following)
    edges = np.ones(count), following.astype(np.int32), np.arange(count + 1, dtype=np.int32)
    return csr_array(edges, shape=(count, count))
