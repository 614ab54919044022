"""A raster file that holds all of a scene's bands."""

from collections.abc import Sequence
from functools import cache, partial

import xarray as xr
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from geoaqua.core.bands import is_reflectance
from geoaqua.core.errors import InputError, redact
from geoaqua.sources import raster, remote
from geoaqua.sources.clouds import FLAG_LAYERS, cloud_mask, with_cloud
from geoaqua.sources.gaps import Gaps
from geoaqua.sources.metadata import Metadata, scene_name
from geoaqua.sources.naming import name_bands
from geoaqua.sources.raster import RasterReader
from geoaqua.sources.reading import Reading
from geoaqua.sources.scaling import decide_scaling
from geoaqua.sources.stored import StoredRaster, read_grid, tagged_evidence
from geoaqua.sources.versions import VERSION_ATTR, forget_earlier_reads, remote_version


def open_stack(source: str, reading: Reading) -> xr.Dataset:
    if remote.is_remote(source):
        forget_earlier_reads(source)
    return raster.using(source, partial(_scene, source=source, reading=reading))


def _scene(dataset: DatasetReader, source: str, reading: Reading) -> xr.Dataset:
    raster.check_readable(dataset, source)
    grid = read_grid(dataset, reading.pixel_size, source)
    reader, gaps, names, names_from = _plan(dataset, reading.bands, source)
    stored = StoredRaster(
        dataset, reader, gaps, reading.first_address(source), reading.focus(grid, source)
    )
    bands, flags = names[: len(gaps.nodata)], names[len(gaps.nodata) :]

    metadata = Metadata.gather(source, dataset.tags())
    sample = cache(partial(stored.sample, bands))
    decide = cache(lambda evidence: decide_scaling(evidence, sample))
    variables = {}
    for position, name in enumerate(bands):
        index = 1 if reader.through_palette else reader.indexes[position]
        scaling = decide(tagged_evidence(dataset, index, metadata, reading.scale, reading.offset))
        variables[name] = ("y", "x"), stored.reflectance(position, scaling), scaling.attrs
    attrs = {"name": scene_name(source), "source": redact(source), "band_names_from": names_from}
    if acquired := metadata.acquired:
        attrs["acquired"] = acquired
    if remote.is_remote(source) and (version := remote_version(source, dataset)):
        attrs[VERSION_ATTR] = version
    scene = grid.dataset(variables, attrs)
    if flags and reading.clouds:
        return with_cloud(scene, cloud_mask(flags[0], stored.codes(len(bands)), grid), flags[0])
    return scene


def _plan(
    dataset: DatasetReader, given: str | Sequence[str] | None, source: str
) -> tuple[RasterReader, Gaps, list[str], str]:
    """What to read: the bands of reflectance, then the best layer of cloud flags, if any."""
    if dataset.colorinterp[0] == ColorInterp.palette:
        if raster.RESULT_TAG in dataset.tags():
            raise InputError(f"{source}: this is a map that geoaqua made, not imagery.")
        reader = RasterReader(source, [1], masked=[1], through_palette=True)
        gaps = Gaps(dataset.shape, (None,) * 3, is_picture=True)
        return reader, gaps, ["red", "green", "blue"], "palette"
    named, names_from = name_bands(dataset, given, source)
    bands = [index for index, name in named.items() if is_reflectance(name)]
    flags = [index for layer in FLAG_LAYERS for index, name in named.items() if name == layer][:1]
    # GDAL calls the fourth band of any 8-bit stack alpha; a name such as nir overrules that.
    alpha = [
        index
        for index, colour in zip(dataset.indexes, dataset.colorinterp, strict=True)
        if colour == ColorInterp.alpha and index not in named
    ]
    # Masks that only restate the no-data value or the alpha band would read the pixels again.
    kinds = {index: set(dataset.mask_flag_enums[index - 1]) for index in bands}
    masked = [index for index in bands if kinds[index] <= {MaskFlags.per_dataset}]
    if masked and kinds[masked[0]]:
        masked = masked[:1]
    is_picture = len(bands) >= 3 and all(dataset.dtypes[index - 1] == "uint8" for index in bands)
    gaps = Gaps(dataset.shape, tuple(dataset.nodatavals[index - 1] for index in bands), is_picture)
    reader = RasterReader(source, bands + flags, alpha, masked)
    return reader, gaps, [named[index] for index in reader.indexes], names_from
