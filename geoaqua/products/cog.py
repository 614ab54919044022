"""Cloud-optimised GeoTIFFs, built from blocks by one writer."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.dtypes import dtype_rev, typename_fwd

from geoaqua.core.blocks import Span
from geoaqua.core.grid import Grid
from geoaqua.products.class_cog import TILE, Colour, write_class_cog

_GDAL_CACHE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class RasterLayout:
    grid: Grid
    dtype: type[np.generic]
    band_names: Sequence[str]
    nodata: int
    scale: float | Sequence[float] = 1.0  # for all bands, or for each
    palette: dict[int, Colour] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """Bytes, uncompressed."""
        height, width = self.grid.shape
        return height * width * len(self.band_names) * np.dtype(self.dtype).itemsize


def write_cog(
    path: Path, layout: RasterLayout, blocks: Iterable[tuple[Span, Span, np.ndarray]]
) -> None:
    """Writes blocks of bands x rows x columns, in any order, to `path` in a scratch folder."""
    if layout.palette:
        name, nodata = layout.band_names[0], layout.nodata
        write_class_cog(path, layout.grid, blocks, name, nodata, layout.palette, layout.tags)
        return
    height, width = layout.grid.shape
    item = np.dtype(layout.dtype).itemsize
    raw, view = path.with_name("pixels.raw"), path.with_name("pixels.vrt")
    # Plain writes fail loudly on a full disk, where a GeoTIFF would quietly lose tiles.
    with raw.open("wb", buffering=0) as file:
        for rows, columns, pixels in blocks:
            for band, plane in enumerate(pixels):
                # A block as wide as the raster is one stretch of the file.
                lines = [plane.ravel()] if plane.shape[1] == width else plane
                for row, line in enumerate(lines, start=band * height + rows[0]):
                    file.seek((row * width + columns[0]) * item)
                    if file.write(line) != line.nbytes:
                        raise OSError("the disk is full")
    view.write_text(tostring(_virtual_raster(layout, raw.name), "unicode"), "utf-8")
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES), warnings.catch_warnings(action="ignore"):
        rasterio.shutil.copy(
            view,
            path,
            driver="COG",
            blocksize=TILE,
            compress="deflate",
            level=3,
            predictor="yes",
            overview_resampling="average",
            num_threads="all_cpus",
            bigtiff="if_safer",
        )
        # GDAL does not report a failure in its last write, which holds the last tile.
        with rasterio.open(path) as written:
            written.read(window=((height - 1, height), (width - 1, width)))
    raw.unlink()
    view.unlink()


def _virtual_raster(layout: RasterLayout, raw_name: str) -> Element:
    height, width = layout.grid.shape
    root = Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    if layout.grid.crs:
        SubElement(root, "SRS").text = layout.grid.crs.to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(str, layout.grid.transform.to_gdal()))
    tags = SubElement(root, "Metadata")
    for key, value in layout.tags.items():
        SubElement(tags, "MDI", key=key).text = value
    data_type = typename_fwd[dtype_rev[np.dtype(layout.dtype).name]]
    for index, name in enumerate(layout.band_names):
        band = SubElement(root, "VRTRasterBand", dataType=data_type, subClass="VRTRawRasterBand")
        SubElement(band, "SourceFilename", relativeToVRT="1").text = raw_name
        settings = {
            "ImageOffset": index * layout.size // len(layout.band_names),
            "Description": name,
            "NoDataValue": layout.nodata,
            "Scale": np.broadcast_to(layout.scale, len(layout.band_names))[index],
        }
        for tag, setting in settings.items():
            SubElement(band, tag).text = str(setting)
        if list(layout.band_names) == ["red", "green", "blue"]:
            SubElement(band, "ColorInterp").text = name
    return root
