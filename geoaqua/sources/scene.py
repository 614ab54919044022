"""Any input as a lazy dataset of reflectance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from geoaqua.core.errors import InputError
from geoaqua.sources.aoi import Area
from geoaqua.sources.discovery import Source, find_images
from geoaqua.sources.mosaic import mosaic, overpasses
from geoaqua.sources.reading import Reading
from geoaqua.sources.versions import VERSION_ATTR, local_version


def open_scene(
    path: Source,
    bands: str | Sequence[str] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    *,
    pixel_size: float | None = None,
    aoi: Any = None,
    clouds: bool = True,
) -> xr.Dataset:
    """A lazy dataset with one float32 variable of reflectance per band, NaN where there is no data.

    Args:
        path: A raster, a Sentinel-2 product or STAC item, a URL, or an xarray dataset.
        bands: For a stack, the name of every band in file order, "-" to skip one. For an input
            that names its bands, the ones to open.
        scale: reflectance = value x scale + offset. By default from the metadata and the values.
        offset: See `scale`.
        pixel_size: Metres per pixel of an image with no georeference; others keep their own.
        aoi: West, south, east and north in degrees, a vector file, or a geometry to cut it to.
        clouds: Add the input's cloud and shadow as a boolean coordinate, `cloud`.
    """
    area = None if aoi is None else Area.of(aoi)
    return read_scene(path, Reading(bands, scale, offset, pixel_size, clouds, area=area))


def read_scene(source: Source, reading: Reading) -> xr.Dataset:
    images = find_images(source)
    if len(images) == 1:
        scene = images[0].open(reading)
    else:
        label = "the dataset" if isinstance(source, xr.Dataset) else source
        if (count := len(overpasses([image.acquired for image in images]))) > 1:
            raise InputError(
                f"{label}: holds {count} overpasses. Combine them with --composite "
                "(geoaqua.composite), or choose one with --dates."
            )
        tiles = [image.open(reading) for image in images]
        scene = mosaic(tiles).assign_attrs(
            name=tiles[0].attrs["name"], source=tiles[0].attrs["source"]
        )
    # NetCDF and Zarr, whose arrays are named after their path alone.
    if (
        not isinstance(source, xr.Dataset)
        and scene.attrs.get("band_names_from") == "variable names"
    ):
        scene.attrs[VERSION_ATTR] = local_version(Path(source).expanduser())
    return reading.area.clip(scene) if reading.area else scene
