"""Label polygons laid on the pixels of one scene."""

from collections.abc import Sequence

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from scipy import ndimage

from geoaqua.core.classes import BACKGROUND, NO_DATA
from geoaqua.core.grid import Grid
from geoaqua.training.footprints import burn, extent, in_pixels
from geoaqua.training.polygon_files import PolygonLayer
from geoaqua.training.tiles import PRESUMED

# Whoever outlined a farm also looked at the water around it and between its neighbours.
SEEN_MARGIN, SEEN_GAP = 8, 64  # pixels


def place(layer: PolygonLayer, image: Grid, grid: Grid) -> NDArray[np.object_]:
    """A layer's shapes in the pixels of `grid`, which covers `image` at the model's resolution."""
    if image.crs or layer.predicted or not len(layer.shapes):
        return in_pixels(layer.shapes, layer.crs, grid)
    # Over a plain picture, shapes are in its pixels; QGIS counts the rows downwards from 0.
    _, bottom, right, top = shapely.total_bounds(layer.shapes)
    if max(right / image.shape[1], max(top, -bottom) / image.shape[0]) > 1.25:
        return in_pixels(layer.shapes, None, grid)  # drawn over a result, which is in metres
    to_picture = ~image.transform * grid.transform
    rows = Affine.scale(1, -1 if top + bottom < 0 else 1)
    return in_pixels(layer.shapes, None, Grid(grid.shape, rows * to_picture, None))


class PolygonLabels:
    """Shapes in the pixels of a grid, each with a mask value."""

    def __init__(self, shapes: Sequence[shapely.Geometry], values: Sequence[int]) -> None:
        # Small shapes go over large ones, as a farm in a polygon of sea; "ignore" goes over all.
        order = np.lexsort((-shapely.area(shapes), np.equal(values, NO_DATA)))
        self.shapes = np.array(shapes, object)[order]
        self.values = np.array(values, np.uint8)[order]
        self.tree = shapely.STRtree(self.shapes)
        self.is_farm = (self.values != BACKGROUND) & (self.values != NO_DATA)

    def within(self, rows: slice, columns: slice, reach: int = 0) -> NDArray[np.intp]:
        box = shapely.box(columns.start, rows.start, columns.stop, rows.stop)
        return np.sort(self.tree.query(box.buffer(reach, join_style="mitre")))

    def paint(self, mask: NDArray[np.uint8], rows: slice, columns: slice) -> None:
        near = self.within(rows, columns)
        burn(self.shapes[near], self.values[near], mask, rows.start, columns.start)

    def surroundings(self, rows: slice, columns: slice) -> NDArray[np.uint8]:
        """Background near the farms, and PRESUMED elsewhere."""
        reach = SEEN_GAP + SEEN_MARGIN
        height, width = rows.stop - rows.start, columns.stop - columns.start
        farms = np.zeros((height + 2 * reach, width + 2 * reach), np.uint8)
        near = self.within(rows, columns, reach)
        burn(
            self.shapes[near[self.is_farm[near]]],
            1,
            farms,
            rows.start - reach,
            columns.start - reach,
        )
        grown = ndimage.maximum_filter(farms, SEEN_GAP + 1)
        seen = ndimage.minimum_filter(grown, SEEN_GAP + 1 - 2 * SEEN_MARGIN)
        return np.where(seen[reach:-reach, reach:-reach], BACKGROUND, PRESUMED).astype(np.uint8)

    def too_small(self, grid: Grid) -> int:
        """How many farms in `grid` are smaller than a pixel, or too thin to hold any centre."""
        farms = self.shapes[self.is_farm & shapely.contains(extent(grid), self.shapes)]
        is_tiny = shapely.area(farms) < 1 - 1e-6
        farms = farms[~is_tiny]
        centres = np.floor(shapely.get_coordinates(shapely.point_on_surface(farms))) + 0.5
        unsure = farms[~shapely.contains_xy(farms, *centres.T)]
        # A circle of radius 0.71 holds a centre wherever it lies.
        thin = unsure[shapely.is_empty(shapely.buffer(unsure, -0.71, quad_segs=2))]
        return int(is_tiny.sum()) + sum(not _holds_a_centre(shape) for shape in thin)


def _holds_a_centre(shape: shapely.Geometry) -> bool:
    left, top, right, bottom = shape.bounds
    x, y = np.arange(int(left), right) + 0.5, np.arange(int(top), bottom) + 0.5
    return bool(shapely.contains_xy(shape, x[None], y[:, None]).any())
