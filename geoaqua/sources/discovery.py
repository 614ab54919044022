"""Recognises what kind of input something is, and lists the images in it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import xarray as xr

from geoaqua.core.documents import read_content
from geoaqua.core.errors import InputError
from geoaqua.sources import cubes, raster, remote
from geoaqua.sources.reading import Reading
from geoaqua.sources.sentinel2 import eopf, safe
from geoaqua.sources.sentinel2.band_files import read_band_folder
from geoaqua.sources.sentinel2.files import File, children, open_zip
from geoaqua.sources.sentinel2.product import Product
from geoaqua.sources.sentinel2.stac_items import items_in, read_item
from geoaqua.sources.stack import open_stack

Source = str | os.PathLike[str] | xr.Dataset

_JSON_SUFFIXES = (".json", ".geojson")
_MAX_ITEM_FILE_BYTES = 128 * 2**20


class Image(NamedTuple):
    """One tile at one time, not yet opened. `acquired` is None if only opening it would tell."""

    acquired: str | None
    open: Callable[[Reading], xr.Dataset]

    @classmethod
    def of(cls, product: Product) -> "Image":
        return cls(product.metadata.acquired, product.open)


def find_images(given: Source) -> list[Image]:
    if isinstance(given, xr.Dataset):
        return _cube_images(given, str(given.attrs.get("source", "dataset")))
    # Reading is lazy, and the working folder may change meanwhile.
    source = raster.full_address(given)
    path = Path(source)
    if remote.is_remote(source):
        address = urlsplit(source).path
        if address.endswith(_JSON_SUFFIXES) or "/items/" in address:
            return _item_images(remote.fetch_json(source), source)
    elif path.is_dir():
        if images := folder_images(path):
            return images
        raise InputError(
            f"{source}: not a Sentinel-2 product, nor a folder with a file per band. "
            "Give the file that you mean."
        )
    elif path.is_file():
        suffix = path.suffix.lower()
        if safe.METADATA_NAME.fullmatch(path.name) or path.name == "manifest.safe":
            return find_images(path.parent)
        if suffix in _JSON_SUFFIXES:
            return _item_images(read_content(path, _MAX_ITEM_FILE_BYTES), source)
        if suffix in (".nc", ".nc4"):
            return _cube_images(cubes.open_cube_file(source, engine="netcdf4"), source)
        if suffix == ".zip":
            if products := _packed_products(open_zip(path), source):
                return list(map(Image.of, products))
            raise InputError(f"{source}: holds no Sentinel-2 product. Unzip it and give the image.")
    return [Image(None, partial(open_stack, source))]


def is_product(folder: Path) -> bool:
    """Whether the folder is one input. A damaged product is, so that it fails on its own."""
    if eopf.is_eopf(folder) or _is_zarr(folder) or safe.product_metadata(folder):
        return True
    try:
        return bool(folder_images(folder))
    except InputError:
        return True


def _is_zarr(folder: Path) -> bool:
    return (folder / ".zgroup").exists() or (folder / "zarr.json").exists()


def folder_images(folder: Path) -> list[Image]:
    """The images of a folder that is one product, or a set of band files; else none."""
    source = str(folder)
    if eopf.is_eopf(folder):
        layers, metadata = eopf.read_eopf(folder)
        return [Image(metadata.acquired, partial(cubes.scene_from_layers, layers, metadata))]
    if _is_zarr(folder):
        return _cube_images(cubes.open_cube_file(source, engine="zarr", consolidated=False), source)
    if safe.product_metadata(folder):
        return list(map(Image.of, safe.read_safe(folder, source)))
    # An item knows what no file does: whether its provider has removed the offset.
    described = [
        read_item(item, str(file))
        for file in item_files(folder)
        for item in items_in(read_content(file, _MAX_ITEM_FILE_BYTES))
    ]
    local = [product for product in described if product.is_local]
    return list(map(Image.of, local or read_band_folder(folder, source)))


def item_files(folder: Path) -> list[Path]:
    candidates = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() == ".json" and file.is_file()
    ]
    return [
        file
        for file in candidates
        if file.stat().st_size <= _MAX_ITEM_FILE_BYTES
        and all(key in file.read_bytes() for key in (b'"stac_version"', b'"assets"', b'"Feature"'))
        and not file.with_suffix(".tif").exists()  # Then it is that stack's sidecar.
    ]


def _packed_products(folder: File, source: str) -> list[Product]:
    for place in (folder, *(child for child in children(folder) if child.is_dir())):
        products = (
            safe.read_safe(place, source)
            if safe.product_metadata(place)
            else read_band_folder(place, source)
        )
        if products:
            return products
    return []


def _item_images(document: object, source: str) -> list[Image]:
    if not (items := items_in(document)):
        raise InputError(f"{source}: not a STAC item. For an area of interest, use --aoi.")
    return [Image.of(read_item(item, source)) for item in items]


def _cube_images(cube: xr.Dataset, source: str) -> list[Image]:
    return [
        Image(metadata.acquired, partial(cubes.scene_from_layers, layers, metadata))
        for layers, metadata in cubes.time_slices(cube, source)
    ]
