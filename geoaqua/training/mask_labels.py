"""Labels that are rasters: class numbers or colours, on any grid."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.warp import Resampling, reproject
from rasterio.windows import Window

from geoaqua.core.classes import NO_DATA
from geoaqua.core.errors import InputError, root_cause
from geoaqua.core.grid import Grid
from geoaqua.stages import whitecap_classes
from geoaqua.training.class_table import some
from geoaqua.training.footprints import outline

MOST_VALUES = 64
STRIP_PIXELS = 2**24
# GDAL resamples only between CRSs, so grids without one borrow this.
PLANE = "EPSG:3857"


@contextmanager
def _opened(path: Path) -> Iterator[DatasetReader]:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path) as file,
        ):
            yield file
    except RasterioError as error:
        raise InputError(f"{path}: cannot be read as a mask ({root_cause(error)}).") from error


def _colours(file: DatasetReader, window: Window) -> NDArray[np.int64] | None:
    """Each pixel's colour as one number; None where the file holds class numbers."""
    if file.count >= 3:
        planes = file.read([1, 2, 3], window=window)
        if file.count == 4 and file.driver == "PNG":  # a layer, saved without the photo under it
            planes *= file.read(4, window=window) > 0
    elif file.driver == "PNG" and file.colorinterp[0] == ColorInterp.palette:
        palette = [rgba[:3] if rgba[3] else (0, 0, 0) for rgba in file.colormap(1).values()]
        # An editor that saves a mask from `label` with a palette numbers its colours as it likes.
        if not any(entry.rgb in palette for entry in whitecap_classes.CLASSES[1:]):
            return None
        palette[NO_DATA:] = [(NO_DATA,) * 3]  # as in the masks of `frames`, which show it grey
        planes = np.moveaxis(np.array(palette)[file.read(1, window=window)], -1, 0)
    else:
        return None
    red, green, blue = planes.astype(np.int64)
    return red << 16 | green << 8 | blue


def _read(file: DatasetReader, window: Window) -> tuple[NDArray[np.intp], list[str | None]]:
    """The labels in a window, and each pixel's index among them. None is for no data."""
    colours = _colours(file, window)
    values = file.read(1, window=window) if colours is None else colours
    found = np.unique(values)

    def label(value: float) -> str | None:
        if colours is not None:
            grey, tint = divmod(int(value), 0x010101)
            return f"#{int(value):06x}" if tint else str(grey)
        # Tools that burn polygons into a raster tag its background, 0, as no data.
        is_gap = np.isnan(value) or (value == file.nodata and value != 0)
        return None if is_gap else f"{value:.10g}"

    if len(found) > MOST_VALUES:
        raise InputError(
            f"{file.name}: over {MOST_VALUES} different values ({some(map(label, found))}), so it "
            "is no class mask. Masks must be saved without JPEG compression or smoothing."
        )
    return np.searchsorted(found, values), [label(value) for value in found]


@dataclass(frozen=True)
class MaskFile:
    """A mask raster and the labels in it."""

    path: Path
    grid: Grid
    labels: frozenset[str]

    @classmethod
    def open(cls, path: Path) -> "MaskFile":
        labels: set[str | None] = set()
        with _opened(path) as file:
            rows = max(1, STRIP_PIXELS // file.width)
            for top in range(0, file.height, rows):
                strip = Window(0, top, file.width, min(rows, file.height - top))
                labels.update(_read(file, strip)[1])
            is_placed = file.crs and not file.transform.is_identity
            grid = Grid(file.shape, file.transform, CRS(file.crs) if is_placed else None)
        return cls(path, grid, frozenset(label for label in labels if label is not None))

    def laid_over(self, image: Grid, image_name: str) -> "MaskFile":
        """The mask with a place: its own if both have one, or else that of the image."""
        if self.grid.crs and image.crs:
            return self
        down, across = np.divide(image.shape, self.grid.shape)
        # The same picture at another size is the same shape, to within a pixel of the coarser.
        if abs(down - across) * min(self.grid.shape) > max(1, down) or (
            abs(down - 1) < 0.1 and image.shape != self.grid.shape
        ):
            raise InputError(
                f"{self.path}: {_size(self.grid)} pixels do not fit the {_size(image)} of "
                f"{image_name}, and one of them has no georeference. Export both with one extent."
            )
        transform = image.transform * Affine.scale(across, down)
        return MaskFile(self.path, Grid(self.grid.shape, transform, image.crs), self.labels)

    def read(self, grid: Grid, values: Mapping[str, int]) -> NDArray[np.uint8]:
        """The commonest class in each pixel of `grid`, and 255 beyond the mask."""
        mask = np.full(grid.shape, NO_DATA, np.uint8)
        wanted = outline(grid, self.grid)
        left, top = np.floor(wanted.bounds[:2]).astype(int).clip(min=0)
        right, bottom = np.ceil(wanted.bounds[2:]).astype(int).clip(max=self.grid.shape[::-1])
        if left >= right or top >= bottom:
            return mask
        with _opened(self.path) as file:
            index, labels = _read(file, Window(left, top, right - left, bottom - top))
        table = np.array([NO_DATA if name is None else values[name] for name in labels], np.uint8)
        finer = wanted.area > 4.5 * mask.size
        reproject(
            table[index],
            mask,
            src_transform=self.grid.transform * Affine.translation(left, top),
            src_crs=self.grid.crs or PLANE,
            dst_transform=grid.transform,
            dst_crs=grid.crs or PLANE,
            resampling=Resampling.mode if finer else Resampling.nearest,
            init_dest_nodata=False,
        )
        return mask


def _size(grid: Grid) -> str:
    return f"{grid.shape[1]} x {grid.shape[0]}"
