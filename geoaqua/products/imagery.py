"""Saves a scene, such as a composite, as a COG that opens again with no options."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from dask.task_spec import List, Task, TaskRef

from geoaqua.core.blocks import Blocks, Layer, Span, extent, token
from geoaqua.core.errors import OutputError
from geoaqua.core.files import check_name, check_space, writing_to
from geoaqua.core.grid import Grid
from geoaqua.products.cog import RasterLayout, write_cog
from geoaqua.products.destination import open_destination
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.provenance import scene_record
from geoaqua.products.resuming import save_blocks
from geoaqua.products.saved_blocks import SavedBlocks, pack_pixels
from geoaqua.products.writer import WRITE_FAILURES, Progress, Written
from geoaqua.sources.raster import full_address
from geoaqua.sources.scaling import SENTINEL2_SCALE

_NO_DATA = -32768
_RECORD = "imagery"


def write_scene(
    scene: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Written:
    """Writes reflectance x 10000 as int16, and `clear_looks` if the scene has it.

    `path` is a .tif file, or a folder in which to write NAME.tif. As with `write`, a finished file
    is kept and an unfinished one resumed.
    """
    folder, file = split_raster_path(path)
    with open_destination(folder) as destination:
        path = destination.folder / (file or f"{scene.attrs.get('name', 'scene')}.tif")
        check_name(path.name if file else scene.attrs.get("name", "scene"))
        written = _write(scene, path, overwrite, progress)
        destination.send(path.stem, overwrite)
        return destination.located(written)


def split_raster_path(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """The folder, and the file if `path` ends in a GeoTIFF's name."""
    folder, file = os.path.split(path)
    return (folder, file) if file.lower().endswith((".tif", ".tiff")) else (os.fspath(path), None)


def _write(scene: xr.Dataset, path: Path, overwrite: bool, progress: Progress | None) -> Written:
    items = json.loads(scene.attrs.get("items", "[]"))
    if full_address(path) in [scene.attrs.get("source"), *(item["source"] for item in items)]:
        raise OutputError(f"{path}: is one of the inputs. Choose another name.")
    bands = list(map(str, scene))
    names = [*bands, *(name for name in ["clear_looks"] if name in scene.coords)]
    chunks = scene[bands[0]].chunk().data.chunks
    arrays = [
        scene[name].chunk().data.rechunk(chunks)
        for name in [*names, "cloud"]
        if name in scene.variables
    ]
    grid = Grid.of(scene)
    tags = {"ACQUIRED": scene.attrs["acquired"]} if "acquired" in scene.attrs else {}
    scales = [SENTINEL2_SCALE if name in bands else 1.0 for name in names]
    layout = RasterLayout(grid, np.int16, names, _NO_DATA, scales, tags=tags)
    key = token([array.name for array in arrays], grid.transform[:6])

    with (
        writing_to(path.parent, *WRITE_FAILURES),
        OutputFolder.claim(path.parent, path.stem) as output,
    ):
        replaced = {path.name} if path.exists() else set()
        if replaced and not overwrite:
            if output.recorded_key(_RECORD, path.name) == key:
                return Written(kept=[path])
            raise OutputError(
                f"{path}: exists, from other inputs or settings. Replace it with --overwrite."
            )
        check_space(path.parent, layout.size)
        store, blocks = SavedBlocks(output.work / key), Blocks.of(arrays[0])
        layer: Layer = {}
        for position, (index, _, _) in enumerate(blocks):
            planes = List(*(TaskRef((array.name, *index)) for array in arrays))
            task = f"pack-{key}", position
            layer[task] = Task(task, _pack, planes, len(bands), len(names))
        save_blocks([(layer, store)], {}, arrays, progress, output.drafts)

        def saved() -> Iterator[tuple[Span, Span, np.ndarray]]:
            for position, (_, rows, columns) in enumerate(blocks):
                yield (
                    rows,
                    columns,
                    store.pixels(position, _RECORD, (len(names), *extent(rows, columns)), np.int16),
                )

        write_cog(output.drafts / path.name, layout, saved())
        record = scene_record(scene.attrs, grid) | {"products": {path.name: key}}
        return Written(
            [path, output.provenance_path], backups=output.publish({_RECORD: record}, replaced)
        )


def _pack(planes: Sequence[np.ndarray], band_count: int, depth: int) -> bytes:
    stored = np.empty((depth, *planes[0].shape), np.int16)
    cloud = planes[depth] if len(planes) > depth else False
    for target, band in zip(stored, planes[:band_count], strict=False):
        steps = np.rint(band * np.float32(1 / SENTINEL2_SCALE)).clip(_NO_DATA + 1, 32767)
        np.copyto(steps, _NO_DATA, where=np.isnan(steps) | cloud)
        target[:] = steps
    if depth > band_count:  # Zero looks then means cloud, and no data means unseen.
        looks = planes[band_count]
        stored[-1] = np.where((looks > 0) | cloud, looks, _NO_DATA)
    return pack_pixels({_RECORD: stored})
