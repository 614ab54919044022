"""A flat map on which results of any CRS can be measured and compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyproj
import shapely
from affine import Affine

from geoaqua.core.grid import Grid, transformer
from geoaqua.products.holdings import crs_of, reprojected
from geoaqua.sources.aoi import box_of

# Across less than this, a map projection's scale changes by under a thousandth.
_FLAT_METRES = 3000.0
_EDGE_METRES = 500.0
_EARTH_RADIUS = 6.371e6
_MAX_STRETCH = 1.02


@dataclass(frozen=True)
class Ground:
    crs: pyproj.CRS | None
    metres_per_unit: float = 1.0

    @classmethod
    def under(cls, grids: Sequence[Grid]) -> Self:
        """The grids' own CRS if they share one that keeps shapes; else an equal-area one."""
        first = grids[0]
        row, column = np.array(first.shape)[:, None] / 2
        if all(grid.crs == first.crs for grid in grids):
            steps = first.ground_steps(column, row)[0] @ np.linalg.inv(
                np.reshape(first.transform[:6], (2, 3))[:, :2]
            )
            most, least = np.linalg.svd(steps, compute_uv=False)
            if not first.is_on_earth or (first.crs.is_projected and most / least < _MAX_STRETCH):  # type: ignore[union-attr]
                return cls(first.crs, float(np.sqrt(most * least)))
        centres = [grid.to_lonlat(*np.array(grid.shape[::-1]) / 2) for grid in grids]
        lon, lat = np.radians(centres).T
        # A mean of directions, which also holds across the antimeridian.
        middle = np.degrees([np.angle(np.exp(1j * lon).mean()), lat.mean()]).round(1)
        return cls(pyproj.CRS(f"+proj=laea +lon_0={middle[0]} +lat_0={middle[1]} +datum=WGS84"))

    def take(self, shapes: Any, crs: pyproj.CRS | None) -> Any:
        return reprojected(shapes, crs, self.crs)

    def to_crs(self, x: np.ndarray, y: np.ndarray, crs: pyproj.CRS | None) -> tuple[Any, Any]:
        return (x, y) if crs == self.crs else transformer(self.crs, crs).transform(x, y)

    def lonlat(self, points: np.ndarray) -> np.ndarray:
        """N x 2 in WGS 84; NaN where the ground has no place on Earth."""
        if not self._grid.is_on_earth:
            return np.full((len(points), 2), np.nan)
        x, y = shapely.get_coordinates(points).T
        return np.column_stack(self.to_crs(x, y, crs_of("OGC:CRS84")))

    def near(self, shapes: np.ndarray, crs: pyproj.CRS | None, bounds: Sequence[float]) -> Any:
        """As `take`, but cut off well outside `bounds`: a whole country may not fit this map."""
        if crs is None or self.crs is None or crs == self.crs:
            return shapes
        west, south, east, north = bounds
        margin = max(east - west, north - south) / 2
        wider = west - margin, south - margin, east + margin, north + margin
        around = box_of(transformer(self.crs, crs).transform_bounds(*wider, densify_pts=51))
        if crs.is_geographic:  # Some files count longitude from 0 to 360.
            around |= shapely.transform(around, lambda points: np.add(points, (360, 0)))
        return repaired(
            self.take(_with_short_edges(shapely.intersection(shapes, around), crs), crs)
        )

    def areas(self, shapes: np.ndarray) -> np.ndarray:
        """Square metres on the ellipsoid."""
        areas = shapely.area(shapes)
        if not (solid := areas > 0).any():
            return np.zeros(len(shapes))
        west, south, east, north = shapely.bounds(shapes[solid]).T
        steps = self._grid.ground_steps((west + east) / 2, (south + north) / 2)
        areas[solid] *= np.abs(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])
        if self._grid.is_on_earth:
            large = np.flatnonzero(solid)[
                np.hypot(east - west, north - south) * self.metres_per_unit > _FLAT_METRES
            ]
            areas[large] = true_areas(shapes[large], self.crs)
        return np.nan_to_num(areas)

    @cached_property
    def _grid(self) -> Grid:
        return replace(_map_units(self.crs), unit_m=self.metres_per_unit)


def _map_units(crs: pyproj.CRS | None) -> Grid:
    """A grid whose columns and rows are the map's own x and y."""
    return Grid((1, 1), Affine.identity(), crs)


def lonlat_grid(lon: float, lat: float) -> Grid:
    """One small pixel at a place."""
    return Grid((1, 1), Affine(1e-4, 0, lon, 0, -1e-4, lat), crs_of("OGC:CRS84"))


def true_areas(shapes: np.ndarray, crs: Any) -> np.ndarray:
    """Square metres on the ellipsoid, of shapes of any size."""
    grid = _map_units(crs)
    in_degrees = shapely.transform(
        _with_short_edges(shapes, crs), grid.to_lonlat, interleaved=False
    )
    oriented = shapely.orient_polygons(in_degrees)
    return np.array([abs(grid.geod.geometry_area_perimeter(shape)[0]) for shape in oriented])


def _with_short_edges(shapes: np.ndarray, crs: pyproj.CRS) -> np.ndarray:
    """An edge that is straight in one CRS curves in another."""
    metres = crs.axis_info[0].unit_conversion_factor * (_EARTH_RADIUS if crs.is_geographic else 1)
    return shapely.segmentize(shapes, _EDGE_METRES / metres)


def do_overlap(shapes: np.ndarray) -> bool:
    return bool(shapely.union_all(repaired(shapes)).area < 0.999 * shapely.area(shapes).sum())


def repaired(shapes: np.ndarray) -> np.ndarray:
    """Valid, and polygons only; None where there is no area."""
    return unions(*polygon_parts(shapes), len(shapes))


def multipolygons(shapes: np.ndarray) -> np.ndarray:
    parts, owner = shapely.get_parts(shapes, return_index=True)
    solid, joined = shapely.area(parts) > 0, np.full(len(shapes), None, object)
    return shapely.multipolygons(parts[solid], indices=owner[solid], out=joined)


def polygon_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The valid polygons in shapes of any kind, and the index of the shape of each."""
    shapes = shapely.force_2d(shapes) if shapely.has_z(shapes).any() else shapes.copy()
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    owner = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) > shapely.GeometryType.POLYGON).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owner = owner[index]
    solid = shapely.area(shapes) > 0
    return shapes[solid], owner[solid]


def unions(shapes: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The union of each group from 0 to `count`; None for one without shapes."""
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(count + 1))
    sizes = np.diff(starts)
    joined = np.full(count, None, object)
    joined[sizes == 1] = shapes[order[starts[:-1][sizes == 1]]]
    for group in np.flatnonzero(sizes > 1):
        joined[group] = shapely.union_all(shapes[order[starts[group] : starts[group + 1]]])
    return joined


def linked_groups(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, shared by those that a chain of pairs links."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    groups: np.ndarray = connected_components(links, directed=False)[1]
    return groups
