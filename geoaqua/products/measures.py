"""Area, length, width and bearing of outlines, on the ground."""

import numpy as np
import pyproj
import shapely

from geoaqua.core.grid import Grid
from geoaqua.products.hulls import small_hulls
from geoaqua.products.outlines import Corners, Outlines

# Across less than this, a map projection's scale changes by under a thousandth.
_FLAT_METRES = 3000.0


def measure(
    corners: Corners, outlines: Outlines, pixels: np.ndarray, grid: Grid
) -> dict[str, np.ndarray]:
    """`area_m2`, and the `length_m`, `width_m` and `bearing` of the smallest rectangle around each.

    The bearing is that of the long side, in degrees clockwise from true north, from 0 to 180.
    """
    starts = np.searchsorted(corners.region, np.arange(len(pixels)))
    centres = [
        (np.minimum.reduceat(values, starts) + np.maximum.reduceat(values, starts)) / 2
        for values in (corners.column, corners.row)
    ]
    steps = grid.ground_steps(*centres)

    def on_ground(owner: np.ndarray, column: np.ndarray, row: np.ndarray) -> list[np.ndarray]:
        across, down = column - centres[0][owner], row - centres[1][owner]
        return [steps[owner, i, 0] * across + steps[owner, i, 1] * down for i in (0, 1)]

    sides = np.full((len(pixels), 2, 2), np.nan)
    for members, column, row in small_hulls(corners):
        sides[members] = _sides_around_hulls(*on_ground(members, column, row))
    if (is_left := np.isnan(sides[:, 0, 0])).any():
        region, row, column, _ = corners.take(is_left[corners.region])
        # Lines are cheaper to build than polygons.
        owner = np.cumsum(is_left)[region] - 1
        lines = shapely.linestrings(*on_ground(region, column, row), indices=owner)
        sides[is_left] = _sides_around(lines)

    extents = _extents(sides)
    area = pixels * np.abs(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])
    is_large = extents["length_m"] > _FLAT_METRES
    if grid.is_on_earth and is_large.any():
        large = outlines.take(is_large)
        area[is_large] = _exact_areas(large.polygons(large.column, large.row), grid)
    return {"area_m2": area.round(6), **extents}


def rectangle_measures(shapes: np.ndarray) -> dict[str, np.ndarray]:
    """`length_m`, `width_m` and `bearing` of shapes in metres east and north."""
    return _extents(_sides_around(shapes))


def _sides_around(shapes: np.ndarray) -> np.ndarray:
    """Shapes x two sides of the smallest rectangle x east and north."""
    rectangles = shapely.get_coordinates(shapely.oriented_envelope(shapes)).reshape(-1, 5, 2)
    return rectangles[:, 1:3] - rectangles[:, :2]


def _sides_around_hulls(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The same for convex hulls as vertices x shapes, in a tenth of the time that GEOS takes."""
    best, least = np.empty((4, east.shape[1])), np.full(east.shape[1], np.inf)
    # The smallest rectangle lies along an edge of the hull.
    for vertex in range(len(east)):
        x, y = east[vertex] - east[vertex - 1], north[vertex] - north[vertex - 1]
        length = np.hypot(x, y)
        with np.errstate(invalid="ignore"):  # A vertex that is repeated makes no edge.
            x, y = x / length, y / length
        along, across = np.ptp(east * x + north * y, axis=0), np.ptp(north * x - east * y, axis=0)
        # Of rectangles that differ only by rounding, the first stands.
        is_smaller = along * across < least * (1 - 1e-6)
        least = np.where(is_smaller, along * across, least)
        np.copyto(best, [along * x, along * y, -across * y, across * x], where=is_smaller)
    return best.T.reshape(-1, 2, 2)


def _extents(sides: np.ndarray) -> dict[str, np.ndarray]:
    first, second = np.hypot(sides[..., 0], sides[..., 1]).T.round(3)
    east, north = np.where(first >= second, sides[:, 0].T, sides[:, 1].T)
    return {
        "length_m": np.maximum(first, second),
        "width_m": np.minimum(first, second),
        "bearing": np.degrees(np.arctan2(east, north)).round(1) % 180,
    }


def _exact_areas(in_pixels: np.ndarray, grid: Grid) -> np.ndarray:
    """Areas in an equal-area projection. Long edges are cut up first, since they curve there."""
    lon, lat = grid.to_lonlat(*np.array(grid.shape[::-1]) / 2)
    equal_area = pyproj.Proj(proj="laea", lon_0=lon, lat_0=lat, a=grid.geod.a, b=grid.geod.b)
    dense = shapely.segmentize(in_pixels, _FLAT_METRES / max(grid.pixel_size))
    return shapely.area(
        shapely.transform(
            dense, lambda *pixel: equal_area(*grid.to_lonlat(*pixel)), interleaved=False
        )
    )
