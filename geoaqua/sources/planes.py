"""Variables of any xarray dataset as chunked arrays on (y, x)."""

import io
import pickle
from pathlib import Path
from typing import Any, cast

import dask.array as da
import numpy as np
import xarray as xr

from geoaqua.core.blocks import BLOCK_SHAPE
from geoaqua.core.errors import InputError

_AXES = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x", "t": "time"}


def with_usual_axes(cube: xr.Dataset) -> xr.Dataset:
    names = {old: new for old, new in _AXES.items() if old in cube.dims}
    return cube.rename(names) if names else cube


def chunked_plane(layer: xr.DataArray, source: str, moved: tuple[str, str] = ("", "")) -> da.Array:
    """A file's variable keeps the name that it had before it `moved`: see `Reading`."""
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
            {dim: max(size // own.get(dim, 1), 1) * own.get(dim, 1) for dim, size in sizes},
            token=_as_before(layer.variable._data, *moved) if any(moved) else None,
        )
    return cast(da.Array, layer.data)


def _as_before(lazy: Any, then: str, now: str) -> Any:
    """A copy with the folder `then` in its paths. Dask names an array after the pickle of this.

    That shows which texts and types are one object, so they are passed around the copying.
    """
    texts: dict[int, Any] = {}

    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, str | Path | np.dtype):
                return None
            texts[id(part)] = part
            return id(part)

    class Reader(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return (texts | before)[number]

    Writer(copied := io.BytesIO()).dump(lazy)
    before = {
        number: type(text)(str(text).replace(now, then, 1))
        for number, text in texts.items()
        if str(text).startswith(now)
    }
    return Reader(io.BytesIO(copied.getvalue())).load()
