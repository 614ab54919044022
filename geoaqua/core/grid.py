"""Where an image's pixels lie, and how large they are on the ground."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pyproj
import rasterio
import xarray as xr
from affine import Affine
from rioxarray.crs import crs_from_user_input  # which also adds the .rio accessor

from geoaqua.core.errors import InputError

UNIT_ATTRIBUTE = "metres_per_unit"
_MAPPING = "spatial_ref"


@dataclass(frozen=True)
class Grid:
    """Shape, transform and CRS as one value. Columns and rows count from the top-left corner."""

    shape: tuple[int, int]
    transform: Affine
    crs: pyproj.CRS | None = None
    # Metres per map unit where there is no CRS to say so; None if that is unknown too.
    unit_m: float | None = None

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> Self:
        """The grid of a dataset on (y, x), also after it has been sliced."""
        variables = data.coords.variables
        is_ours = data.encoding.get("grid_mapping") == _MAPPING
        mapping = _MAPPING if is_ours else data.rio.grid_mapping
        reference = variables[mapping].attrs if mapping in variables else {}
        stored = Affine.identity()
        if "GeoTransform" in reference:
            stored = Affine.from_gdal(*map(float, reference["GeoTransform"].split()))
        wkt = reference.get("spatial_ref") if is_ours else None
        crs = _stored_crs(wkt) if wkt else shared_crs(data.rio.crs)
        shape = data.sizes["y"], data.sizes["x"]
        if 0 in shape:
            raise InputError("the dataset has no pixels; y usually runs from north to south.")
        grid = cls(shape, stored, crs, reference.get(UNIT_ATTRIBUTE))
        if "x" not in variables or "y" not in variables:
            return grid
        if grid.is_rotated:
            (column, wide), (row, high) = _axis(variables, "x", 0, 1), _axis(variables, "y", 0, 1)
            return grid._regridded(shape, (row, column), (high, wide))
        left, wide = _axis(variables, "x", stored.c, stored.a)
        top, high = _axis(variables, "y", stored.f, stored.e)
        return replace(grid, transform=Affine(wide, 0, left, 0, high, top))

    def dataset(
        self, variables: dict[str, Any], attrs: dict[str, Any], **labels: Any
    ) -> xr.Dataset:
        """A dataset on this grid. A rotated grid has pixel coordinates for x and y.

        `labels` are the coordinates of other dimensions.
        """
        rows, columns = (np.arange(size) + 0.5 for size in self.shape)
        if not self.is_rotated:
            columns, rows = self.to_map(columns, 0.0)[0], self.to_map(0.0, rows)[1]
        mapping = dict(_grid_mapping(self.crs.srs if self.crs else None))
        mapping["GeoTransform"] = " ".join(map(str, map(float, self.transform.to_gdal())))
        if self.unit_m and not self.crs:
            mapping[UNIT_ATTRIBUTE] = self.unit_m
        coords = {"y": rows, "x": columns, _MAPPING: ((), 0, mapping), **labels}
        data = xr.Dataset(variables, coords, attrs)
        layers: list[Any] = [data, *(data.variables[name] for name in variables)]
        for layer in layers:
            layer.attrs.pop("grid_mapping", None)
            layer.encoding["grid_mapping"] = _MAPPING
        return data

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @property
    def has_scale(self) -> bool:
        return self.crs is not None or self.unit_m is not None

    @cached_property
    def is_on_earth(self) -> bool:
        return self.crs is not None and _is_on_earth(self.crs.srs)

    def require_scale(self, name: str) -> None:
        if not self.has_scale:
            raise InputError(
                f"{name}: no georeference, so the size of a pixel is unknown. Give it in metres "
                "with --pixel-size (pixel_size= in open_scene), or assign the image its CRS."
            )

    def to_map(self, column: Any, row: Any) -> tuple[Any, Any]:
        a, b, c, d, e, f = self.transform[:6]
        return a * column + b * row + c, d * column + e * row + f

    def to_lonlat(self, column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Degrees on the CRS's own datum."""
        assert self.crs is not None
        to_geodetic, degrees_per_unit = _unprojection(self.crs.srs)
        lon, lat = to_geodetic.transform(*self.to_map(column, row))
        return lon * degrees_per_unit, lat * degrees_per_unit

    def ground_steps(self, column: np.ndarray, row: np.ndarray) -> np.ndarray:
        """N x 2 x 2 matrices from a step in (columns, rows) to metres (east, north)."""
        if not self.is_on_earth:
            unit = self.crs.axis_info[0].unit_conversion_factor if self.crs else self.unit_m
            assert unit is not None
            a, b, _, d, e, _ = self.transform[:6]
            return np.broadcast_to(np.array([[a, b], [d, e]]) * unit, (len(column), 2, 2))
        lon, lat = np.radians(
            self.to_lonlat(
                np.stack([column, column + 0.5, column]), np.stack([row, row, row + 0.5])
            )
        )
        geod = self.geod
        curvature = 1 - geod.es * np.sin(lat[0]) ** 2
        turn = lon[1:] - lon[0]
        # The tangent plane at each place, which also holds across the antimeridian and the poles.
        east = np.cos(lat[1:]) * np.sin(turn) * geod.a / np.sqrt(curvature)
        north = np.sin(lat[1:]) * np.cos(lat[0]) - np.cos(lat[1:]) * np.sin(lat[0]) * np.cos(turn)
        north *= geod.a * (1 - geod.es) / curvature**1.5
        return 2 * np.stack([east, north]).transpose(2, 0, 1)

    @cached_property
    def geod(self) -> pyproj.Geod:
        geod = self.crs.get_geod() if self.crs else None
        assert geod is not None
        return geod

    @cached_property
    def pixel_size(self) -> tuple[float, float]:
        """The ground height and width of the central pixel, in metres."""
        row, column = np.array(self.shape)[:, None] / 2
        wide, high = np.linalg.norm(self.ground_steps(column, row)[0], axis=0)
        return float(high), float(wide)

    def part(self, rows: tuple[int, int], columns: tuple[int, int]) -> Self:
        """A window of the grid, which may reach beyond it."""
        shape = rows[1] - rows[0], columns[1] - columns[0]
        return self._regridded(shape, (rows[0], columns[0]), (1, 1))

    def to_pixel(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Columns and rows."""
        return replace(self, transform=~self.transform).to_map(x, y)

    def resized(self, shape: tuple[int, int]) -> Self:
        """The same ground in another number of pixels."""
        steps = self.shape[0] / shape[0], self.shape[1] / shape[1]
        return self._regridded(shape, (0, 0), steps)

    def _regridded(
        self, shape: tuple[int, int], origin: tuple[float, float], steps: tuple[float, float]
    ) -> Self:
        a, b, _, d, e, _ = self.transform[:6]
        left, top = self.to_map(origin[1], origin[0])
        high, wide = steps
        transform = Affine(a * wide, b * high, left, d * wide, e * high, top)
        return replace(self, shape=shape, transform=transform)


def shared_crs(crs: rasterio.CRS | None) -> pyproj.CRS | None:
    """One object for equal ones, since each thread parses every new one again."""
    return _parsed(crs.to_wkt()) if crs else None


_parsed = lru_cache(maxsize=64)(pyproj.CRS)


@lru_cache(maxsize=64)
def _stored_crs(wkt: str) -> pyproj.CRS | None:
    """As rioxarray reads it. Results are known by this spelling."""
    return shared_crs(crs_from_user_input(wkt))


@lru_cache(maxsize=64)
def _is_on_earth(crs: str) -> bool:
    return _parsed(crs).geodetic_crs is not None


@lru_cache(maxsize=64)
def _grid_mapping(crs: str | None) -> dict[str, Any]:
    """A CRS as rioxarray's attributes. Cached, since writing them costs as much as a window."""
    return xr.Dataset().rio.write_crs(pyproj.CRS(crs))[_MAPPING].attrs if crs else {}


@lru_cache(maxsize=64)
def transformer(source: pyproj.CRS | str, target: pyproj.CRS | str) -> pyproj.Transformer:
    """With x or longitude first. Cached, since making one takes milliseconds."""
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=16)
def _unprojection(crs: str) -> tuple[pyproj.Transformer, float]:
    geodetic = pyproj.CRS(crs).geodetic_crs
    assert geodetic is not None
    degrees_per_unit = np.degrees(geodetic.axis_info[0].unit_conversion_factor)
    return transformer(crs, geodetic), degrees_per_unit


def _axis(
    variables: Mapping[Any, xr.Variable], name: str, stored_edge: float, stored_step: float
) -> tuple[float, float]:
    """The first edge and the step of an axis, free of the rounding that the centres carry."""
    values = variables[name].values.astype(float)
    step = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else stored_step
    if not step or np.abs(values - values[0] - step * np.arange(len(values))).max() > abs(step) / 4:
        raise InputError(f"the dataset's {name} coordinates are not evenly spaced.")
    if abs(step - stored_step) <= 1e-7 * abs(stored_step):
        step = stored_step
    edge = values[0] - step / 2
    return float(stored_edge if abs(edge - stored_edge) < 1e-6 * abs(step) else edge), float(step)
