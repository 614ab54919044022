"""Opens a raster through GDAL, and reads its pixels a chunk at a time."""

import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from geoaqua.core.blocks import BLOCK_SHAPE, Span
from geoaqua.core.errors import InputError, root_cause
from geoaqua.sources import remote

MAX_SIDE = 1_000_000
MAX_PIXELS = 50 * 10**9
MAX_BANDS = 1024
RESULT_TAG = "GEOAQUA"  # on the maps that geoaqua writes

_CHUNK_BYTES = 32 * 2**20
_SEQUENTIAL_DRIVERS = {"PNG", "JPEG", "GIF", "WEBP"}


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Reports GDAL's failures as bad input. A failed read must never pass for no data."""
    try:
        # The shortcut for whole PNG files returns what it has of a truncated one.
        # Blocks are spread over the cores already, so JPEG 2000 needs no threads of its own.
        with rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM=False, GDAL_NUM_THREADS="1"):
            yield
    except RasterioError as error:
        if is_local(source) and not Path(source).exists():
            raise InputError(f"{source}: no such file. Check the path.") from None
        # The chain is dropped, since GDAL's messages repeat a URL with its signature.
        raise InputError(
            f"{source}: cannot be read; it may be truncated, damaged or not a raster "
            f"({root_cause(error)}). Give an image, or fetch it again."
        ) from None


def using[T](source: str, work: Callable[[DatasetReader], T], token_url: str | None = None) -> T:
    """`work(dataset)`, tried again while a remote source fails in a way that may pass."""

    def once(address: str) -> T:
        with ExitStack() as closing:
            return work(open_dataset(address, closing))

    def once_remotely() -> T:
        address = remote.gdal_address(source, token_url)
        with rasterio.Env(**remote.gdal_options(source)):
            try:
                return once(address)
            except RasterioError as error:
                cause = root_cause(error)
            # GDAL remembers a failure; opening the file uncached makes it forget.
            with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"), suppress(RasterioError):
                open_dataset(address, ExitStack()).close()
        status = re.search(r"HTTP (?:response|error) code\D*(\d{3})", cause)
        if status and status[1] == "403" and token_url:
            remote.forget_signature(token_url)
        elif status and not remote.is_transient(int(status[1])):
            raise InputError(
                f"{source}: the server answered HTTP {status[1]}. Check the address and access."
            )
        raise remote.TransientError(cause)

    with reading(source):
        return (
            remote.with_retries(source, once_remotely) if remote.is_remote(source) else once(source)
        )


def is_local(source: str) -> bool:
    """False for URLs and GDAL's connection strings; a drive letter is not a scheme."""
    return Path(source).exists() or not (source.startswith("/vsi") or ":" in source[2:])


def full_address(source: str | os.PathLike[str]) -> str:
    """A local path made absolute, keeping the file's name even if it is a link; a URL as it is."""
    if not is_local(os.fspath(source)):
        return os.fspath(source)
    path = Path(source).expanduser()
    return str(path.parent.resolve() / path.name if path.name not in ("", "..") else path.resolve())


def open_dataset(source: str, closing: ExitStack) -> DatasetReader:
    """The dataset, warped onto a regular grid if only control points or RPCs place it."""
    # We say what a missing georeference means ourselves. `catch_warnings` is not safe in threads.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
    dataset = rasterio.open(source)
    closing.callback(dataset.close)
    if not dataset.transform.is_identity or not (dataset.gcps[1] or dataset.rpcs):
        return dataset
    crs = dataset.gcps[1] or "EPSG:4326"
    return closing.enter_context(
        WarpedVRT(dataset, src_crs=crs, crs=crs, resampling=Resampling.nearest)
    )


def check_readable(dataset: DatasetReader, source: str) -> None:
    if dataset.count == 0:
        raise InputError(
            f"{source}: holds several rasters rather than one. Stack the bands that you need "
            f"with gdalbuildvrt -separate, from: {', '.join(dataset.subdatasets[:6])}"
        )
    height, width = dataset.shape
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS or dataset.count > MAX_BANDS:
        raise InputError(
            f"{source}: {width} x {height} pixels in {dataset.count} bands is over the limit of "
            f"{MAX_SIDE:,} a side, {MAX_PIXELS:,} in all and {MAX_BANDS} bands. Split it."
        )
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise InputError(f"{source}: holds complex numbers, not optical imagery.")
    if dataset.driver == "ENVI" and is_local(source):  # GDAL pads a short one with zeros.
        expected = height * width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        if Path(source).stat().st_size < expected and "file_compression" not in dataset.tags(
            ns="ENVI"
        ):
            raise InputError(f"{source}: truncated; its header promises {expected:,} bytes.")


def is_sequential(dataset: DatasetReader) -> bool:
    """Whether it decodes from the top on every opening, so that a handle is worth keeping."""
    return dataset.driver in _SEQUENTIAL_DRIVERS and dataset.height > BLOCK_SHAPE[0]


def chunk_shape(dataset: DatasetReader) -> tuple[int, int]:
    """Whole blocks of the file, so that none is decoded twice."""
    block_rows, block_columns = dataset.block_shapes[0]
    rows, columns = BLOCK_SHAPE
    if dataset.driver in _SEQUENTIAL_DRIVERS:
        return rows, dataset.width
    pixels = _CHUNK_BYTES // sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
    columns = max(min(columns, pixels // rows) // block_columns, 1) * block_columns
    while rows > 1 and rows * min(columns, dataset.width) > pixels:
        rows //= 2
    return max(rows // block_rows, 1) * block_rows, columns


@dataclass
class RasterReader:
    """Reads stored values. Small and picklable, so that tasks can carry it."""

    source: str
    indexes: list[int]  # GDAL's band numbers, from 1
    # Bands that are zero where the image is transparent, and bands whose GDAL mask says so.
    alpha: list[int] = field(default_factory=list)
    masked: list[int] = field(default_factory=list)
    through_palette: bool = False
    token_url: str | None = None
    keeps_open: bool = False

    def __post_init__(self) -> None:
        self._turn = threading.Lock()
        self._kept: DatasetReader | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)

    def read(
        self, rows: Span, columns: Span, shape: tuple[int, int] | None = None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The bands, and where the file's own mask hides them; thinned out to `shape` if given."""
        read = partial(self._read, window=(rows, columns), out_shape=shape)
        if not self.keeps_open:
            return using(self.source, read, self.token_url)
        with self._turn, reading(self.source):
            self._kept = self._kept or open_dataset(self.source, ExitStack())
            return read(self._kept)

    def _read(self, dataset: DatasetReader, **part: Any) -> tuple[list[np.ndarray], np.ndarray]:
        # One call for all bands decodes an interleaved block once.
        wanted = self.indexes + self.alpha
        if len(set(dataset.dtypes)) == 1:
            bands = list(dataset.read(wanted, **part))
        else:
            bands = [dataset.read(index, **part) for index in wanted]
        masks = [bands.pop() for _ in self.alpha]
        masks += [dataset.read_masks(index, **part) for index in self.masked]
        if self.through_palette:
            *bands, opacity = _palette(dataset).T[:, bands[0]]
            masks.append(opacity)
        hidden = np.zeros(bands[0].shape, bool)
        for mask in masks:
            hidden |= mask == 0
        return bands, hidden


def _palette(dataset: DatasetReader) -> np.ndarray:
    colours = dataset.colormap(1)
    table = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
    table[list(colours)] = list(colours.values())
    return table
