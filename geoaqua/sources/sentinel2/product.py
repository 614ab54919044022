"""One tile of one overpass, held as a file per band."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from rasterio.io import DatasetReader

from geoaqua.core.errors import InputError, redact
from geoaqua.core.grid import Grid
from geoaqua.sources import raster
from geoaqua.sources.assembling import Plane, assemble_scene, without_black
from geoaqua.sources.gaps import Gaps
from geoaqua.sources.metadata import Metadata
from geoaqua.sources.raster import RasterReader
from geoaqua.sources.reading import Reading
from geoaqua.sources.remote import is_remote
from geoaqua.sources.scaling import Evidence, Sample, decide_scaling
from geoaqua.sources.sentinel2.cloud_outlines import outline_flags
from geoaqua.sources.stored import StoredRaster, read_grid, tagged_evidence

_OPENING_THREADS = 8  # Opening a remote file is all waiting.


@dataclass(frozen=True)
class Asset:
    """A band's file, and what the product's metadata says of it."""

    location: str
    scale: float | None = None
    offset: float | None = None
    stated_by: str = "stated in the product's metadata"
    # Where the metadata places it, for a file that does not say so itself.
    grid: Grid | None = None


@dataclass(frozen=True)
class Product:
    name: str
    metadata: Metadata
    bands: dict[str, Asset]
    # The scene classification (scl), or an L1C's cloud mask (msk_classi or, as GML, msk_clouds).
    flags: dict[str, Asset]
    level: str | None = None
    is_original: bool = False
    # Copernicus Browser downloads: reflectance fills the integer range, and zero may be dark water.
    is_browser_export: bool = False
    token_url: str | None = None
    empty_bands: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        return not any(is_remote(asset.location) for asset in self.bands.values())

    def open(self, reading: Reading) -> xr.Dataset:
        source = self.metadata.source
        if not self.bands:
            raise InputError(f"{source}: its band files are missing or empty. Download it again.")
        names = reading.choose(self.bands, source)
        with ThreadPoolExecutor(_OPENING_THREADS) as pool:
            opening_flags = pool.submit(self._open_flags, reading) if reading.clouds else None
            opened = dict(
                zip(
                    names, pool.map(lambda name: self._open_band(name, reading), names), strict=True
                )
            )
            flags = opening_flags.result() if opening_flags else None

        @cache
        def sample() -> Sample:
            # Land is dark in red and water in NIR. A lossy coarse band has noise in its margin.
            telling: list[str] = [name for name in ("red", "nir") if name in opened] or names[:1]
            if opened[names[0]].evidence.stated_scale is None and "green" in opened:
                telling.append("green")
            return {name: opened[name].stored.sample([name])[name] for name in telling}

        bands = {}
        for name, (stored, grid, evidence) in opened.items():
            scaling = decide_scaling(evidence, sample)
            bands[name] = Plane(stored.reflectance(0, scaling), grid, scaling.attrs)
        attrs = {
            "name": self.name,
            "source": redact(source),
            "band_names_from": "the product",
            "acquired": self.metadata.acquired,
            "level": self.level,
            "empty_bands": ",".join(self.empty_bands),
        }
        scene = assemble_scene(bands, flags, {key: value for key, value in attrs.items() if value})
        return without_black(scene) if self.is_browser_export else scene

    def _open_band(self, name: str, reading: Reading) -> "_OpenBand":
        asset = self.bands[name]

        def plan(dataset: DatasetReader) -> _OpenBand:
            gaps = Gaps(dataset.shape, (dataset.nodata,), black_is_empty=not self.is_browser_export)
            reader = RasterReader(asset.location, [1], token_url=self.token_url)
            grid = _grid(dataset, asset, reading.pixel_size)
            address = reading.first_address(asset.location)
            stored = StoredRaster(
                dataset, reader, gaps, address, reading.focus(grid, asset.location)
            )
            return _OpenBand(stored, grid, self._evidence(dataset, asset, reading))

        return self._using(asset, plan)

    def _evidence(self, dataset: DatasetReader, asset: Asset, reading: Reading) -> Evidence:
        evidence = tagged_evidence(dataset, 1, self.metadata, reading.scale, reading.offset)
        evidence = replace(evidence, origin="original" if self.is_original else "converted")
        if self.is_browser_export:
            full = np.iinfo(evidence.dtype).max if evidence.dtype.kind == "u" else 1
            asset = replace(
                asset, scale=1 / full, offset=0.0, stated_by="as Copernicus Browser writes it"
            )
        if asset.scale is None:
            return evidence
        # A COG may repeat its item's scale and offset, which then apply once.
        offset = evidence.stated_offset or None if asset.offset is None else asset.offset
        return replace(
            evidence, stated_scale=asset.scale, stated_offset=offset, stated_by=asset.stated_by
        )

    def _open_flags(self, reading: Reading) -> tuple[str, Plane] | None:
        kind = next((kind for kind in ("scl", "qa60", "msk_classi") if kind in self.flags), None)
        if kind is None:
            return (
                outline_flags(self.flags["msk_clouds"].location)
                if "msk_clouds" in self.flags
                else None
            )
        asset = self.flags[kind]

        def plan(dataset: DatasetReader) -> Plane:
            # An L1C mask has a band each for opaque cloud and cirrus, and a third for snow.
            indexes = [1, 2][: dataset.count if kind == "msk_classi" else 1]
            reader = RasterReader(asset.location, indexes, token_url=self.token_url)
            address = reading.first_address(asset.location)
            stored = StoredRaster(dataset, reader, Gaps(dataset.shape, ()), address)
            codes = (
                stored.codes(0)
                if len(indexes) == 1
                else (stored.codes(0) | stored.codes(1)).clip(0, 1)
            )
            return Plane(codes, _grid(dataset, asset, None))

        return kind, self._using(asset, plan)

    def _using(self, asset: Asset, plan: Callable[[DatasetReader], Any]) -> Any:
        return raster.using(asset.location, plan, self.token_url)


class _OpenBand(NamedTuple):
    stored: StoredRaster
    grid: Grid
    evidence: Evidence


def _grid(dataset: DatasetReader, asset: Asset, pixel_size: float | None) -> Grid:
    """The file's own grid, since metadata may describe a full-size original."""
    raster.check_readable(dataset, asset.location)
    if dataset.crs or asset.grid is None:
        return read_grid(dataset, pixel_size, asset.location)
    if dataset.transform.is_identity:
        return (
            asset.grid.resized(dataset.shape)
            if all(asset.grid.shape)
            else replace(asset.grid, shape=dataset.shape)
        )
    return Grid(dataset.shape, dataset.transform, asset.grid.crs)
