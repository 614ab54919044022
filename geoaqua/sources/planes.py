"""Variables of any xarray dataset as chunked arrays on (y, x)."""

from typing import cast

import dask.array as da
import xarray as xr

from geoaqua.core.blocks import BLOCK_SHAPE
from geoaqua.core.errors import InputError

_AXES = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x", "t": "time"}


def with_usual_axes(cube: xr.Dataset) -> xr.Dataset:
    names = {old: new for old, new in _AXES.items() if old in cube.dims}
    return cube.rename(names) if names else cube


def chunked_plane(layer: xr.DataArray, source: str) -> da.Array:
    if layer.dims == ("y", "x") and layer.chunks:
        return cast(da.Array, layer.data)
    layer = layer.squeeze(
        [dim for dim, size in layer.sizes.items() if size == 1 and dim not in ("y", "x")]
    )
    if layer.ndim != 2:
        raise InputError(
            f"{source}: {layer.name} is on {layer.dims}. Each band must be a variable on (y, x)."
        )
    layer = layer.transpose("y", "x")
    if not layer.chunks:
        own = layer.encoding.get("preferred_chunks", {})
        sizes = zip("yx", BLOCK_SHAPE, strict=True)
        layer = layer.chunk(
            {dim: max(size // own.get(dim, 1), 1) * own.get(dim, 1) for dim, size in sizes}
        )
    return cast(da.Array, layer.data)
