"""Convex hulls of many small pixel regions at once, from their corners."""

from collections.abc import Iterator

import numpy as np

from geoaqua.products.outlines import Corners

# Regions that need more passes, or have more vertices, are few and are left to GEOS.
_MOST_PASSES = 12
_VERTEX_COUNTS = (4, 6, 8, 10, 12, 16, 24, 32)


def small_hulls(corners: Corners) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Groups of regions, with the columns and rows of their hulls as vertices x regions.

    Vertices go round the hull, and start again where it has fewer than its group's number.
    """
    region, row, column, _ = corners
    count = int(region[-1]) + 1
    starts_row = np.ones(len(row) + 1, bool)
    starts_row[1:-1] = (row[1:] != row[:-1]) | (region[1:] != region[:-1])
    edges = np.flatnonzero(starts_row)
    firsts, lasts = edges[:-1], edges[1:] - 1
    # The left side of each region and then its mirrored right side, each from the top down.
    side = np.concatenate([region[firsts], region[lasts] + count])
    x = np.concatenate([column[firsts], -column[lasts]]).astype(np.int64)
    y = np.concatenate([row[firsts], row[lasts]]).astype(np.int64)
    for _ in range(_MOST_PASSES):
        across, down = np.diff(x), np.diff(y)
        is_dent = (across[:-1] * down[1:] >= across[1:] * down[:-1]) & (side[:-2] == side[2:])
        unsettled = side[1:-1][is_dent] % count
        if not len(unsettled):
            break
        kept = np.flatnonzero(np.concatenate([[True], ~is_dent, [True]]))
        side, x, y = side[kept], x[kept], y[kept]

    ends = np.searchsorted(side, np.arange(2 * count + 1))
    on_left, on_right = np.diff(ends).reshape(2, count)
    x[ends[count] :] *= -1
    group = np.searchsorted(_VERTEX_COUNTS, on_left + on_right)
    group[unsettled] = len(_VERTEX_COUNTS)
    for number, size in enumerate(_VERTEX_COUNTS):
        if len(members := np.flatnonzero(group == number)):
            left = on_left[members]
            step = np.arange(size)[:, None] % (left + on_right[members])
            downwards, upwards = ends[members] + step, ends[count + members + 1] - 1 - step + left
            vertex = np.where(step < left, downwards, upwards)
            yield members, x[vertex], y[vertex]
