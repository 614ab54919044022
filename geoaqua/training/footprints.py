"""Where shapes and grids fall among the pixels of another grid."""

from itertools import islice
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.features import rasterize

from geoaqua.core.grid import Grid, transformer

_MOST_POINTS = 1000
WORLD = Grid((1, 1), Affine.identity(), CRS.from_epsg(4326))
"""A grid whose pixel coordinates are longitude and latitude."""


def _moved(shapes: Any, transform: Affine) -> Any:
    return shapely.transform(shapes, lambda x, y: transform * (x, y), interleaved=False)


def in_pixels(shapes: Any, crs: Any, grid: Grid) -> Any:
    """Shapes in columns and rows of `grid`. Unless both are on Earth, they share one plane."""
    if crs and crs.geodetic_crs and grid.is_on_earth and crs != grid.crs:
        project = transformer(crs, grid.crs).transform
        # What the projection cannot reach is infinite, and is put far away instead.
        shapes = shapely.transform(
            shapes, lambda x, y: np.clip(project(x, y), -1e12, 1e12), interleaved=False
        )
    return _moved(shapes, ~grid.transform)


def window_of(grid: Grid, rows: slice, columns: slice) -> Grid:
    return grid.part((rows.start, rows.stop), (columns.start, columns.stop))


def extent(grid: Grid) -> shapely.Polygon:
    """A grid's edge in its own pixels."""
    return shapely.box(0, 0, grid.shape[1], grid.shape[0])


def outline(grid: Grid, onto: Grid) -> shapely.Polygon:
    """The edge of `grid` in the pixels of `onto`."""
    edge = extent(grid).segmentize(max(grid.shape) / 8)
    return in_pixels(_moved(edge, grid.transform), grid.crs, onto)


def burn(shapes: Any, values: Any, onto: NDArray[np.uint8], top: int = 0, left: int = 0) -> None:
    """Paint shapes in order on the pixels whose centres they hold; `onto` starts at (top, left)."""
    shapes = np.array(shapes, object)
    (height, width), is_long = onto.shape, shapely.get_num_coordinates(shapes) > _MOST_POINTS
    around = left - 1, top - 1, left + width + 1, top + height + 1
    shapes[is_long] = shapely.clip_by_rect(shapes[is_long], *around)
    # Asked for each shape's coordinates, shapely would take ten times as long as GDAL's painting.
    parts, owner = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points = iter(shapely.get_coordinates(rings).tolist())
    polygons: dict[int, list[Any]] = {}
    for index, count in zip(
        part.tolist(), shapely.get_num_coordinates(rings).tolist(), strict=True
    ):
        polygons.setdefault(index, []).append(list(islice(points, count)))
    levels = np.broadcast_to(values, len(shapes))[owner].tolist()
    pairs = [({"type": "Polygon", "coordinates": own}, levels[n]) for n, own in polygons.items()]
    if pairs:
        rasterize(pairs, out=onto, transform=Affine.translation(left, top))
