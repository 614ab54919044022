"""One raster file's stored values as lazy arrays, and samples of them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import dask.array as da
import numpy as np
import pyproj
from affine import Affine
from dask.task_spec import Task, TaskRef
from rasterio.io import DatasetReader

from geoaqua.core.blocks import Blocks, Layer, Span, token
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.sources import raster, remote
from geoaqua.sources.gaps import Chunk, Gaps
from geoaqua.sources.metadata import Metadata
from geoaqua.sources.raster import RasterReader
from geoaqua.sources.scaling import Evidence, Sample, Scaling

_PATCH_PIXELS = 256 * 256
_SAMPLED_PIXELS = 64 * _PATCH_PIXELS
_OVERVIEW_SIDE = 340


class StoredRaster:
    """Notes what it needs of an open dataset; tasks then open the file for themselves."""

    def __init__(
        self,
        dataset: DatasetReader,
        reader: RasterReader,
        gaps: Gaps,
        address: str,
        focus: tuple[Span, Span] | None = None,
    ) -> None:
        """Chunks are cut around the `focus`, so that slicing to it reads no other block.

        The arrays are named after `address`, and after the size and time of the files.
        """
        source = reader.source
        self._reader = replace(
            reader, keeps_open=raster.is_sequential(dataset) and not remote.is_remote(source)
        )
        self._gaps = gaps
        self._block = dataset.block_shapes[0]
        self._has_overviews = bool(dataset.overviews(1))
        files = [Path(file.removeprefix("/vsizip/{").partition("}")[0]) for file in dataset.files]
        stamps = [
            (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()
        ]
        rows, columns = map(
            _spans, dataset.shape, raster.chunk_shape(dataset), self._block, focus or ((), ())
        )
        identity = remote.unsigned(address), stamps, reader.indexes, reader.alpha, gaps, focus
        self._blocks = Blocks(f"read-{token(*identity)}", rows, columns)
        self._reads: Layer = {}
        for index, *place in self._blocks:
            key = self._blocks.key(index)
            self._reads[key] = Task(key, gaps.read, self._reader, *place)

    def reflectance(self, position: int, scaling: Scaling) -> da.Array:
        name = f"reflectance-{token(self._blocks.name, position, scaling.scale, scaling.offset)}"
        return self._array(name, np.float32, _reflectance, position, self._gaps, scaling)

    def codes(self, position: int) -> da.Array:
        return self._array(
            f"codes-{token(self._blocks.name, position)}", np.uint16, _codes, position
        )

    def sample(self, names: Sequence[str]) -> Sample:
        """Valid values from all over the scene: the same ones every time."""
        found: dict[str, list[np.ndarray]] = {name: [np.empty(0)] for name in names}

        def keep(chunk: Chunk, ignored: np.ndarray | bool, step: int) -> int:
            for band, name in enumerate(names):
                valid = ~(self._gaps.in_band(chunk, band) | ignored)
                found[name].append(chunk[0][band][valid][::step].copy())
            return int(np.count_nonzero(~(chunk[1] | ignored)))

        height, width = self._gaps.shape
        seen = 0
        if self._has_overviews and height * width > _SAMPLED_PIXELS:
            from scipy.ndimage import maximum_filter

            shape = min(height, _OVERVIEW_SIDE), min(width, _OVERVIEW_SIDE)
            chunk = self._gaps.read(self._reader, (0, height), (0, width), shape)
            # An overview darkens the pixels beside the margin.
            seen = _SAMPLED_PIXELS * (keep(chunk, maximum_filter(chunk[1], 7), 1) > 100)
        columns = max(self._block[1], 256)
        patch = max(self._block[0], _PATCH_PIXELS // columns, 1), columns
        patches = list(Blocks.even("sample", self._gaps.shape, patch))
        step = min(patch[0], height) * min(patch[1], width) // 4096 | 1
        for position in np.random.default_rng(0).permutation(len(patches)):
            if seen >= max(_SAMPLED_PIXELS, 0 if self._has_overviews else 16 * math.prod(patch)):
                break
            seen += keep(self._gaps.read(self._reader, *patches[position][1:]), False, step)
        return {name: np.concatenate(values) for name, values in found.items()}

    def _array(self, name: str, dtype: type, function: Callable, *arguments: object) -> da.Array:
        blocks = replace(self._blocks, name=name)
        layer = dict(self._reads)
        for index, _, _ in blocks:
            key = blocks.key(index)
            layer[key] = Task(key, function, TaskRef(self._blocks.key(index)), *arguments)
        return blocks.array(layer, dtype, inputs=[])


def _spans(size: int, chunk: int, block: int, focus: Sequence[int]) -> list[Span]:
    cuts = [focus[0] // block * block, min(-(-focus[1] // block) * block, size)] if focus else []
    return list(pairwise(sorted({*range(0, size, chunk), *cuts, size})))


def _reflectance(chunk: Chunk, position: int, gaps: Gaps, scaling: Scaling) -> np.ndarray:
    return scaling.apply(chunk[0][position], gaps.in_band(chunk, position))


def _codes(chunk: Chunk, position: int) -> np.ndarray:
    return np.nan_to_num(chunk[0][position], posinf=0, neginf=0).astype(np.uint16)


def read_grid(dataset: DatasetReader, pixel_size: float | None, source: str) -> Grid:
    if pixel_size is not None and not 0 < pixel_size < math.inf:
        raise InputError(f"{source}: --pixel-size must be a number of metres above 0.")
    transform = dataset.transform
    if transform.is_identity:  # GDAL's stand-in for no geotransform, whatever CRS is tagged
        side = pixel_size or 1.0
        return Grid(dataset.shape, Affine.scale(side, -side), unit_m=1.0 if pixel_size else None)
    if transform.is_degenerate:
        raise InputError(f"{source}: its geotransform gives pixels no area. Georeference it again.")
    if not dataset.crs:
        unit_m = pixel_size / math.sqrt(abs(transform.determinant)) if pixel_size else None
        return Grid(dataset.shape, transform, unit_m=unit_m)
    grid = Grid(dataset.shape, transform, pyproj.CRS(dataset.crs))
    with np.errstate(invalid="ignore"):
        _, y = grid.to_map(dataset.width / 2, dataset.height / 2)
        if not np.isfinite(grid.pixel_size).all() or (dataset.crs.is_geographic and abs(y) > 100):
            raise InputError(
                f"{source}: its coordinates lie outside its CRS. Assign the right CRS."
            )
    return grid


def tagged_evidence(
    dataset: DatasetReader,
    index: int,
    metadata: Metadata,
    scale: float | None,
    offset: float | None,
) -> Evidence:
    band_tags = {key.lower(): value for key, value in dataset.tags(index).items()}
    tags = Metadata(metadata.source, metadata.values | band_tags)
    stated = dataset.scales[index - 1], dataset.offsets[index - 1]
    if stated != (1, 0):
        tags = Metadata(metadata.source, {"scale_factor": stated[0], "add_offset": stated[1]})
    stated_scale, stated_offset = tags.scale_and_offset()
    dtype = np.dtype(dataset.dtypes[index - 1])
    return Evidence(
        metadata.source, dtype, scale, offset, stated_scale, stated_offset, metadata.baseline
    )
