"""Computes the blocks that a scene's jobs need, and makes their files."""

import math
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from dask.task_spec import Task

from geoaqua.core.blocks import Layer, token
from geoaqua.core.files import check_space
from geoaqua.products.assembly import RASTERS, assemble_polygons, assemble_raster, raster_layout
from geoaqua.products.features import block_tasks
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.provenance import record_of
from geoaqua.products.resuming import Progress, save_blocks
from geoaqua.products.saved_blocks import SavedBlocks, pack_block, pack_tables
from geoaqua.products.vector_files import geopackage_layers
from geoaqua.products.write_job import WriteJob

# The files that are made while the blocks come in. GDAL makes the others, after them.
_DRAFTED_EARLY = ("classes", "gpkg")
# A low guess at the room that a result takes.
_PIXELS_PER_BYTE, _LEAST_BYTES = 16, 2**16


def make_files(jobs: list[WriteJob], output: OutputFolder, progress: Progress | None) -> list[Path]:
    """Gives them their names only once all are whole. Returns any backups."""
    for job in jobs:
        needed = math.prod(job.result.legend.grid.shape) // _PIXELS_PER_BYTE + _LEAST_BYTES
        if "probability" in job.wanted:  # GDAL makes it from an uncompressed copy.
            needed += raster_layout(job.result, "probability").size
        check_space(output.folder, needed)
    started = time.perf_counter()
    stores, compute = _planned_blocks(jobs, output, progress)
    records = {job.result.legend.model: _record(job, output) for job in jobs}
    drafts: list[tuple[str, Callable[[], None]]] = [
        (kind, partial(_draft, kind, job, store, output, records[job.result.legend.model]))
        for job, store in zip(jobs, stores, strict=True)
        for kind in job.wanted
    ]
    is_large = any(job.result.classes.npartitions > 1 for job in jobs)
    early = _DRAFTED_EARLY if is_large else ()
    lanes = [[draft for kind, draft in drafts if kind == own] for own in early]
    with _alongside(lanes, stores):
        compute()
        computed = time.perf_counter()
        for kind, draft in drafts:
            if kind not in early:
                draft()
    seconds = {"blocks": computed - started, "files": time.perf_counter() - computed}
    for record in records.values():
        record["seconds"] = {step: round(value, 2) for step, value in seconds.items()}
    for job in jobs:
        job.mark_outdated(output)
    return output.publish(records, {file for job in jobs for file in job.replaced})


@contextmanager
def _alongside(lanes: list[list[Callable[[], None]]], stores: list[SavedBlocks]) -> Iterator[None]:
    """Runs each lane's drafting in a thread, which reads every block as soon as it is saved."""
    for store in stores:
        store.expect()
    with ThreadPoolExecutor(len(lanes) or 1, thread_name_prefix="geoaqua-draft") as pool:
        try:
            running = [pool.submit(_in_order, lane) for lane in lanes if lane]
            yield
            for lane in running:
                lane.result()
        finally:
            for store in stores:
                store.abandon()


def _in_order(steps: list[Callable[[], None]]) -> None:
    for step in steps:
        step()


def _planned_blocks(
    jobs: list[WriteJob], output: OutputFolder, progress: Progress | None
) -> tuple[list[SavedBlocks], Callable[[], None]]:
    """Each job's store, and the function that fills them."""
    blocks = []
    tiles: Layer = {}
    arrays = [array for job in jobs for array in job.result.arrays]
    for job in jobs:
        scene, chunks = job.result.legend.scene, job.result.classes.chunks
        name = token(job.key("gpkg"), job.version, job.contents, scene, chunks)
        needs_network = bool(job.wanted.keys() - {"preview"})
        name = token(name, job.preview.key, needs_network) if job.preview else name
        tasks, places = block_tasks(job.result, f"pack-{name}", pack_block, job.contents)
        if job.preview:
            tasks = tasks if needs_network else {key: Task(key, pack_tables, {}) for key in tasks}
            tasks, tiles = job.preview.riding(tasks, places)
            arrays += job.preview.bands.values()
        blocks.append((tasks, SavedBlocks(output.work / name)))
    compute = partial(save_blocks, blocks, tiles, arrays, progress, output.drafts)
    return [store for _, store in blocks], compute


def _record(job: WriteJob, output: OutputFolder) -> dict[str, Any]:
    earlier = output.provenance["results"].get(job.result.legend.model, {})
    record = record_of(job.result, {"min_area": job.min_area})
    record |= {"totals": earlier.get("totals", {}), "pixels": earlier.get("pixels", {})}
    return record | {"products": {file: job.key(kind) for kind, file in job.wanted.items()}}


def _draft(
    kind: str, job: WriteJob, store: SavedBlocks, output: OutputFolder, record: dict[str, Any]
) -> None:
    """Makes one file, and notes in `record` what it holds."""
    draft, final = output.drafts / job.wanted[kind], output.folder / job.wanted[kind]
    if job.preview and kind == "preview":
        job.preview.assemble(draft, store, job.result.classes.npartitions)
    elif kind in RASTERS:
        record["pixels"].update(assemble_raster(draft, kind, job.result, store))
    else:
        if kind == "gpkg" and geopackage_layers(final) and not draft.exists():
            shutil.copyfile(final, draft)
        record["totals"] = assemble_polygons(draft, kind, job.result, store, job.min_area)
