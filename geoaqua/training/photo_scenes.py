"""Photos as training data for models of camera frames. They have no pixel size on the ground."""

import warnings
from contextlib import suppress
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import rasterio
import xarray as xr
from affine import Affine
from rasterio.errors import RasterioError

from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.engine.image import resized
from geoaqua.models.card import ModelCard
from geoaqua.sources.frames import CHANNELS, to_fractions
from geoaqua.sources.photos import PHOTO_SUFFIXES, Photo
from geoaqua.training.label_set import LabelSet


def as_photo(path: Path, labels: LabelSet, card: ModelCard) -> Photo | None:
    """The photo, if this model would get it through `frames`; None for a scene on a map."""
    is_scene = labels.pixel_size or labels.bands or path.suffix.lower() not in PHOTO_SUFFIXES
    if card.feed == "tiled" or is_scene:
        return None
    quiet = warnings.catch_warnings(action="ignore")
    with suppress(RasterioError), quiet, rasterio.open(path) as file:
        if file.crs and not file.transform.is_identity:
            return None
    photo = Photo.open(path)
    if not photo.size[0]:
        raise InputError(f"{path}: cannot be opened as a photo. Copy it again.")
    return photo


def photo_scene(photo: Photo, shape: tuple[int, int], scale: float | None) -> xr.Dataset:
    """Lazy red, green and blue from 0 to 1 in `shape` pixels; its map units are the photo's."""
    read = dask.delayed(_planes, pure=True)(photo, shape, scale)
    planes = da.from_delayed(read, (len(CHANNELS), *shape), np.float32)
    grid = Grid(photo.size[::-1], Affine.identity()).resized(shape)
    bands = {name: (("y", "x"), planes[index]) for index, name in enumerate(CHANNELS)}
    return grid.dataset(bands, {"source": str(photo.path)})


def _planes(photo: Photo, shape: tuple[int, int], scale: float | None) -> np.ndarray:
    planes = np.empty((len(CHANNELS), *shape), np.float32)
    to_fractions(resized(photo.pixels(), shape).transpose(2, 0, 1), planes, scale)
    return planes
