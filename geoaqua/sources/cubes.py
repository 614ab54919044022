"""Scenes from xarray datasets: NetCDF and Zarr files, and what odc-stac has loaded."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from geoaqua.core.bands import SENTINEL2, band_name, is_reflectance
from geoaqua.core.errors import InputError, root_cause
from geoaqua.core.grid import Grid
from geoaqua.sources.assembling import Plane, assemble_scene, without_black
from geoaqua.sources.clouds import FLAG_LAYERS
from geoaqua.sources.gaps import is_fill
from geoaqua.sources.metadata import Metadata, scene_name
from geoaqua.sources.planes import chunked_plane, with_usual_axes
from geoaqua.sources.reading import Reading
from geoaqua.sources.scaling import Evidence, Sample, Scaling, decide_scaling

_SAMPLED_CHUNKS = 4


def open_cube_file(path: str, **options: Any) -> xr.Dataset:
    """Undecoded, so that the scale and the offset are checked and applied once, here."""
    try:
        return xr.open_dataset(path, mask_and_scale=False, decode_coords="all", **options)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path}: cannot be read; it may be truncated or damaged ({root_cause(error)}). "
            "Download it again."
        ) from error


def time_slices(
    cube: xr.Dataset, source: str
) -> Iterator[tuple[dict[str, xr.DataArray], Metadata]]:
    """The layers by name, and the metadata, of each time step."""
    cube = with_usual_axes(cube)
    for position in range(cube.sizes.get("time", 1)):
        step = cube.isel(time=position, missing_dims="ignore")
        values = {str(key).lower(): value for key, value in cube.attrs.items()}
        if "time" in step.coords and step["time"].dtype.kind == "M":
            values["acquired"] = str(step["time"].to_numpy().astype("datetime64[s]"))
        if "openeo" in str(values.get("institution")).lower():
            values["reflectance_offset"] = 0  # openEO removes it.
        layers = {
            band_name(str(name)): step[name] for name in step if {"y", "x"} <= set(step[name].dims)
        }
        yield layers, Metadata(source, values)


def scene_from_layers(
    layers: Mapping[str, xr.DataArray], metadata: Metadata, reading: Reading
) -> xr.Dataset:
    source = metadata.source
    # Such files also hold angles and probabilities, under any name.
    known = [name for name in layers if name in SENTINEL2.values()]
    names = reading.choose(known or filter(is_reflectance, layers), source)
    if not names:
        raise InputError(f"{source}: has no bands on (y, x). Each band must be a variable.")
    stored = {name: chunked_plane(layers[name], source, reading.moved) for name in names}
    fills = {name: _fill(layers[name]) for name in names}
    sample = cache(partial(_sample, stored, fills))
    bands = {}
    for name in names:
        scaling = decide_scaling(_evidence(layers[name], metadata, reading), sample)
        pixels = stored[name].map_blocks(
            _reflectance, fills[name], scaling, meta=np.empty((0, 0), np.float32)
        )
        bands[name] = Plane(pixels, Grid.of(layers[name]), scaling.attrs)
    flags = None
    if reading.clouds and (kind := next((kind for kind in FLAG_LAYERS if kind in layers), None)):
        codes = da.nan_to_num(chunked_plane(layers[kind], source, reading.moved))
        flags = kind, Plane(codes.astype(np.uint16), Grid.of(layers[kind]))
    attrs = {"name": scene_name(source), "source": source, "band_names_from": "variable names"}
    if acquired := metadata.acquired:
        attrs["acquired"] = acquired
    scene = assemble_scene(bands, flags, attrs)
    return scene if all(fill == 0 for fill in fills.values()) else without_black(scene)


def _fill(layer: xr.DataArray) -> float | None:
    keys = ("_FillValue", "nodata", "fill_value", "missing_value")
    return next((float(layer.attrs[key]) for key in keys if layer.attrs.get(key) is not None), None)


def _evidence(layer: xr.DataArray, metadata: Metadata, reading: Reading) -> Evidence:
    # xarray moves these to `encoding` when it applies them, so here they are still to be applied.
    stated = Metadata(metadata.source, metadata.values | layer.attrs)
    scale, offset = stated.scale_and_offset()
    return Evidence(
        metadata.source,
        layer.dtype,
        reading.scale,
        reading.offset,
        scale,
        offset,
        metadata.baseline,
    )


def _sample(stored: Mapping[str, da.Array], fills: Mapping[str, float | None]) -> Sample:
    """Valid values from a few chunks that hold any: the same ones every time."""
    found = {}
    for name in [name for name in ("red", "green", "nir") if name in stored] or list(stored):
        kept: list[np.ndarray] = []
        blocks = stored[name].to_delayed().ravel()
        for position in np.random.default_rng(0).permutation(len(blocks)):
            (values,) = dask.compute(blocks[position])
            values = values[~is_fill(values, fills[name]) & (values != 0)]
            kept += [values[:: values.size // 50_000 + 1]] if values.size else []
            if len(kept) == _SAMPLED_CHUNKS:
                break
        found[name] = np.concatenate([np.empty(0), *kept])
    return found


def _reflectance(values: np.ndarray, fill: float | None, scaling: Scaling) -> np.ndarray:
    return scaling.apply(values, is_fill(values, fill))
