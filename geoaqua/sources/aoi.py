"""An area of interest: a box or a vector file, and the part of a scene inside it."""

import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import dask.array as da
import numpy as np
import pyproj
import shapely
import xarray as xr
from dask.task_spec import Alias, Task, TaskRef
from rasterio.features import rasterize
from shapely.affinity import translate

from geoaqua.core.blocks import Blocks, Layer, Span, absent, extent, token
from geoaqua.core.errors import InputError, root_cause
from geoaqua.core.files import plain_path
from geoaqua.core.grid import Grid

_LONLAT = pyproj.CRS("OGC:CRS84")
_NUMBER = r"[-+]?\d*\.?\d+"
_BOX = re.compile(rf"[\[(\s]*({_NUMBER})" + rf"[,;\s]+({_NUMBER})" * 3 + r"[\])\s]*")

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Area:
    outline: shapely.Geometry
    crs: pyproj.CRS

    @classmethod
    def of(cls, given: Any) -> Self:
        """From a box, GeoJSON or a geometry in degrees, a file, or a GeoDataFrame."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str) and not Path(given).exists():
            typed = given.replace("\u2212", "-").replace("\uff0c", ",")
            # Semicolons go with decimal commas.
            if box := _BOX.fullmatch(typed.replace(",", ".") if ";" in typed else typed):
                given = box.groups()
        if isinstance(given, str | os.PathLike):
            file = os.fspath(given).partition("|layername=")[0]
            if not file or not Path(file).expanduser().exists():
                raise InputError(
                    f"aoi {given}: neither a file nor four numbers. "
                    "Give west,south,east,north in degrees."
                )
            return cls._from_frame(read_layer(os.fspath(given), "aoi", columns=[]), str(given))
        if hasattr(given, "crs"):
            return cls._from_frame(given, "the area of interest")
        try:
            if isinstance(given, dict):
                given = shapely.from_geojson(json.dumps(given))
            bounds = (
                given.bounds if isinstance(given, shapely.Geometry) else list(map(float, given))
            )
        except (TypeError, ValueError, shapely.GEOSException):
            raise InputError(
                "aoi: give a box, a vector file, GeoJSON, a geometry or a GeoDataFrame."
            ) from None
        _check_degrees(bounds)
        return cls(
            shapely.make_valid(given) if isinstance(given, shapely.Geometry) else box_of(bounds),
            _LONLAT,
        )

    @classmethod
    def _from_frame(cls, frame: Any, label: str) -> Self:
        polygons = frame.geometry[shapely.area(frame.geometry.array) > 0]
        if polygons.empty:
            raise InputError(f"{label}: holds no valid polygon. Buffer points and lines first.")
        if frame.crs is None:
            raise InputError(f"{label}: has no CRS. Save it with one (a shapefile needs its .prj).")
        outline = polygons.force_2d().make_valid().union_all()
        if frame.crs.is_geographic:
            _check_degrees(outline.bounds)
        return cls(outline, frame.crs)

    def boxes(self) -> list[Box]:
        """Longitude and latitude bounds: one box, or one on each side of the antimeridian."""
        to_lonlat = pyproj.Transformer.from_crs(self.crs, _LONLAT, always_xy=True)
        parts = shapely.get_parts(self.outline)
        sides = [self.outline]
        if self.crs.is_geographic and self.outline.bounds[2] - self.outline.bounds[0] > 180:
            is_east = shapely.bounds(parts)[:, 0] >= 0
            sides = [
                shapely.union_all(side) for side in (parts[is_east], parts[~is_east]) if len(side)
            ]
        bounds = [to_lonlat.transform_bounds(*side.bounds) for side in sides]
        return [part.bounds for box in bounds for part in shapely.get_parts(box_of(box))]

    def in_pixels(self, grid: Grid, label: str) -> shapely.Geometry:
        """The part of the area that lies on the grid, in columns and rows."""
        if not grid.is_on_earth:
            raise InputError(f"{label}: has no CRS, so --aoi cannot be placed on it.")
        height, width = grid.shape
        x, y = grid.to_map(np.array([-1, width + 1] * 2), np.repeat([-1, height + 1], 2))
        # Cut to the scene first: a whole country may not fit the scene's projection.
        to_area = pyproj.Transformer.from_crs(grid.crs, self.crs, always_xy=True)
        around = box_of(
            to_area.transform_bounds(x.min(), y.min(), x.max(), y.max(), densify_pts=51)
        )
        near = shapely.segmentize(self.outline & around, around.length / 1000)
        to_map = pyproj.Transformer.from_crs(self.crs, grid.crs, always_xy=True).transform
        moved = shapely.transform(
            near, lambda x, y: grid.to_pixel(*to_map(x, y)), interleaved=False
        )
        parts = shapely.get_parts(
            shapely.make_valid(moved, method="structure", keep_collapsed=False)
        )
        return shapely.union_all(parts) & shapely.box(0, 0, width, height)

    def window(self, grid: Grid, label: str) -> tuple[Span, Span] | None:
        """The rows and columns around the area, or None if it misses the grid."""
        outline = self.in_pixels(grid, label)
        if not outline.area:
            return None
        left, top, right, bottom = np.round(outline.bounds, 4)
        return (int(top), int(np.ceil(bottom))), (int(left), int(np.ceil(right)))

    def clip(self, scene: xr.Dataset) -> xr.Dataset:
        """The scene cut to the area, with no data outside it. Blocks outside are never read."""
        label, grid = scene.attrs["source"], Grid.of(scene)
        if not (window := self.window(grid, label)):
            raise InputError(
                f"{label}: lies outside the area of interest. "
                "A box is west,south,east,north in degrees."
            )
        rows, columns = window
        outline = translate(self.in_pixels(grid, label), -columns[0], -rows[0])
        shapely.prepare(outline)
        scene = scene.isel(y=slice(*rows), x=slice(*columns))
        covers: dict[Any, Any] = {}

        def inside(layers: Any) -> dict[str, Any]:
            planes = {name: layer for name, layer in layers.items() if layer.ndim == 2}
            return {
                n: (p.dims, _masked(p.data, outline, covers), p.attrs) for n, p in planes.items()
            }

        clipped = grid.part(rows, columns).dataset(inside(scene), scene.attrs)
        return clipped.assign_coords(inside(scene.coords))


def read_layer(given: str, role: str, **options: Any) -> Any:
    """The only layer of polygons, the one called `role`, or the one named as QGIS does."""
    import geopandas
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    file, _, chosen = given.partition("|layername=")
    path = Path(file).expanduser()
    try:
        if path.suffix.lower() == ".parquet":
            return geopandas.read_parquet(path)
        # GDAL warns of ring order and other things that are repaired later.
        with warnings.catch_warnings(action="ignore"), plain_path(path) as plain:
            kinds = {name: kind for name, kind in pyogrio.list_layers(plain) if kind}
            names = [
                name for name, kind in kinds.items() if not re.search("Point|Line", kind)
            ] or list(kinds)
            matching = [name for name in names if name.lower() == (chosen.lower() or role)]
            if len(candidates := matching if matching or chosen else names) == 1:
                return pyogrio.read_dataframe(plain, candidates[0], on_invalid="fix", **options)
    except (DataSourceError, DataLayerError, ValueError) as error:
        cause = root_cause(error).partition(";")[0]
        raise InputError(f"{path}: not a vector file that GDAL reads ({cause}).") from error
    if not names:
        raise InputError(f"{path}: holds no shapes. Give a file of polygons.")
    raise InputError(
        f"{path}: cannot tell which layer is meant ({', '.join(names)}). "
        f'Give "{path.name}|layername=NAME".'
    )


def _check_degrees(box: Sequence[float]) -> None:
    is_box = len(box) == 4 and -90 <= box[1] < box[3] <= 90 and box[0] != box[2]
    # West beyond east crosses the antimeridian, which no typing error should pass for.
    if not is_box or max(abs(box[0]), abs(box[2])) > 180 or 0 < box[0] - box[2] < 180:
        raise InputError(
            f"aoi {','.join(f'{value:g}' for value in box)}: not west,south,east,north in degrees. "
            "For other coordinates, give a vector file with its CRS."
        )


def box_of(bounds: Sequence[float]) -> shapely.Geometry:
    west, south, east, north = bounds
    if west <= east:
        return shapely.box(west, south, east, north)
    return shapely.MultiPolygon(
        [shapely.box(west, south, 180, north), shapely.box(-180, south, east, north)]
    )


def _masked(array: da.Array, outline: shapely.Geometry, covers: dict[Any, Any]) -> da.Array:
    """`covers` remembers what lies inside each block, for the other bands."""
    source, area = Blocks.of(array), token(outline.wkb)
    result = Blocks(f"inside-{token(array.name, outline.wkb)}", source.rows, source.columns)
    layer: Layer = {}
    for index, rows, columns in result:
        key, block = result.key(index), shapely.box(columns[0], rows[0], columns[1], rows[1])
        if outline.contains(block):
            layer[key] = Alias(key, source.key(index))
            continue
        cover = f"cover-{area}", *rows, *columns
        if cover not in covers:
            part = outline & block if outline.intersects(block) else shapely.Polygon()
            covers[cover] = translate(part, -columns[0], -rows[0])
        if covers[cover].area:
            layer[cover] = Task(cover, _inside, covers[cover], extent(rows, columns))
            layer[key] = Task(key, _keep, TaskRef(source.key(index)), TaskRef(cover))
        else:
            layer[key] = Task(key, absent, extent(rows, columns), array.dtype)
    return result.array(layer, array.dtype, [array])


def _inside(outline: shapely.Geometry, shape: tuple[int, int]) -> np.ndarray:
    polygons = [part for part in shapely.get_parts(outline) if part.area]
    inside: np.ndarray = rasterize(polygons, shape, dtype="uint8").view(bool)
    return inside


def _keep(block: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.where(inside, block, absent((1, 1), block.dtype))
