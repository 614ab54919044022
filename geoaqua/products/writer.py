"""Computes results once, and writes every product of them."""

import math
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import xarray as xr
from dask.task_spec import Task
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from geoaqua.core.blocks import Layer, token
from geoaqua.core.errors import InputError, OutputError
from geoaqua.core.files import check_name, check_space, writing_to
from geoaqua.products.assembly import RASTERS, assemble_polygons, assemble_raster, raster_layout
from geoaqua.products.destination import open_destination
from geoaqua.products.features import block_tasks, check_min_area
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.preview import PREVIEW_ENDING, Preview
from geoaqua.products.provenance import record_of
from geoaqua.products.result import Result
from geoaqua.products.resuming import Progress as Progress
from geoaqua.products.resuming import save_blocks
from geoaqua.products.saved_blocks import Contents, SavedBlocks, pack_block, pack_tables
from geoaqua.products.vector_files import WRITERS, geopackage_layers
from geoaqua.sources.naming import split_names
from geoaqua.sources.versions import VERSION_ATTR, has_changed

WRITE_FAILURES = (RasterioError, CPLE_BaseError, DataSourceError, DataLayerError, sqlite3.Error)
# The files that are made while the blocks come in. GDAL makes the others, after them.
_DRAFTED_EARLY = ("classes", "gpkg")
# A low guess at the room that a result takes.
_PIXELS_PER_BYTE, _LEAST_BYTES = 16, 2**16
_OUTDATED = "from an earlier version of the input"
_FORMAT_SYNONYMS = {"geopackage": "gpkg", "shapefile": "shp", "geoparquet": "parquet"}


@dataclass
class Written:
    """What `write` did."""

    files: list[Path] = field(default_factory=list)
    # Files that were already there, made from the same input, model and settings.
    kept: list[Path] = field(default_factory=list)
    backups: list[Path] = field(default_factory=list)
    # By model and class: the number of `polygons` and their `area_m2`.
    totals: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)


def write(
    result: xr.Dataset | Sequence[xr.Dataset],
    folder: str | os.PathLike[str],
    *,
    name: str | None = None,
    formats: str | Sequence[str] = "gpkg",
    probability: bool = False,
    min_area: float = 0,
    overwrite: bool = False,
    raster: bool = True,
    progress: Progress | None = None,
) -> Written:
    """Writes the class raster, the polygons and the provenance, running each window once.

    Args:
        result: What `predict` gives, or a list of one scene's results, which share its read.
        folder: A folder or s3://BUCKET/PREFIX. Files get their names only once all are whole.
        name: The NAME in `NAME.gpkg` and the polygons' `scene`. By default the input file's.
        formats: Any of gpkg, shp, geojson and parquet.
        probability: Also write the probabilities.
        min_area: The smallest polygon to keep, in square metres on the ground.
        overwrite: Replace what is there. Without it, finished files are kept and others resumed.
        raster: Write the class raster.
        progress: Called with the number of blocks done and the number in all.
    """
    order = _Order.of(result, name, formats, probability, min_area, overwrite, raster)
    with open_destination(folder) as destination:
        local, written = destination.folder, Written()
        with writing_to(local, *WRITE_FAILURES), OutputFolder.claim(local, order.name) as output:
            if jobs := order.jobs(output, written):
                _run(jobs, output, written, progress)
        for model in (part.legend.model for part in order.parts):
            written.totals[model] = output.provenance["results"].get(model, {}).get("totals", {})
        destination.send(order.name, overwrite)
        return destination.located(written)


def files_to_write(results: Sequence[xr.Dataset], folder: Path, **options: Any) -> Written:
    """The files that `write` would make and keep, or its refusal. Nothing is computed."""
    order, written = _Order.of(results, **options), Written()
    jobs = order.jobs(OutputFolder(folder, order.name), written)
    files = dict.fromkeys(file for job in jobs for file in job.wanted.values())
    written.files = [folder / file for file in [*files, *[f"{order.name}.json"] * bool(files)]]
    return written


@dataclass(frozen=True)
class _Order:
    """The arguments of `write`, checked."""

    name: str
    parts: list[Result]
    preview: Preview | None
    kinds: list[str]
    min_area: float
    overwrite: bool

    @classmethod
    def of(
        cls,
        result: xr.Dataset | Sequence[xr.Dataset],
        name: str | None = None,
        formats: str | Sequence[str] = "gpkg",
        probability: bool = False,
        min_area: float = 0,
        overwrite: bool = False,
        raster: bool = True,
    ) -> Self:
        check_min_area(min_area)
        datasets = list(result) if isinstance(result, Sequence) else [result]
        parts = [Result.of(dataset) for dataset in datasets]
        if not parts:
            raise InputError("there is no result to write.")
        name = name or parts[0].legend.scene
        check_name(name)
        parts = [part.named(name) for part in parts]
        kinds = ["classes"] * raster + ["probability"] * probability + parse_formats(formats)
        _check(parts, kinds)
        preview = Preview.of(datasets[0]) if raster else None
        return cls(name, parts, preview, kinds, float(min_area), overwrite)

    def jobs(self, output: OutputFolder, written: Written) -> list["_Job"]:
        """Those with anything left to do. Finished files are noted in `written`."""
        jobs = [
            _Job(part, self.kinds, self.min_area, output, self.overwrite, written)
            for part in self.parts
        ]
        if self.preview:
            jobs[0].add_preview(self.preview, output, self.overwrite)
        return [job for job in jobs if job.wanted]


def parse_formats(formats: str | Sequence[str]) -> list[str]:
    names = [name.lower().lstrip(".") for name in split_names(formats)]
    names = [_FORMAT_SYNONYMS.get(name, name) for name in names]
    if unknown := [name for name in names if name not in WRITERS]:
        raise InputError(f"format {unknown[0]}: unknown. Choose from {', '.join(WRITERS)}.")
    return list(dict.fromkeys(names))


def check_model_names(names: Sequence[str]) -> None:
    models = [name.lower() for name in names]
    if len(set(models)) < len(models):
        raise InputError("two models have the same name, which their files need. Rename one.")
    if reserved := [
        name for name in models if name.startswith(("gpkg", "sqlite_", "rtree_", "layer_styles"))
    ]:
        raise InputError(
            f"model {reserved[0]}: GeoPackage reserves that name. Change its mlm:name."
        )


def _check(parts: list[Result], kinds: list[str]) -> None:
    check_model_names([part.legend.model for part in parts])
    for part in parts:
        if "geojson" in kinds and not part.legend.grid.is_on_earth:
            raise InputError(
                f"{part.legend.scene}: GeoJSON holds longitude and latitude, and this image has "
                "no CRS. Choose another --format."
            )
        if "probability" in kinds and part.probability is None:
            raise InputError(f"{part.legend.scene}: this result has no probabilities to write.")


class _Job:
    """The files of one result that are still to be made."""

    def __init__(
        self,
        result: Result,
        kinds: list[str],
        min_area: float,
        output: OutputFolder,
        overwrite: bool,
        written: Written,
    ) -> None:
        self.result, self.min_area = result, min_area
        legend = result.legend
        # Dask's name for an array covers the input, the model and every setting on the way.
        self._identity = result.classes.name, legend.grid.transform[:6], str(legend.grid.crs)
        self.version = result.attrs.get(VERSION_ATTR)
        earlier = output.provenance["results"].get(legend.model, {}).get("input", {})
        self._is_new_input = has_changed(earlier.get(VERSION_ATTR), self.version)
        self.wanted: dict[str, str] = {}
        self.replaced: set[str] = set()
        self.preview: Preview | None = None
        if overwrite:  # The model's other files would otherwise be left showing the old result.
            others = [*RASTERS, *WRITERS] if "classes" in kinds else list(WRITERS)
            names = {kind: self._file_name(kind) for kind in others if kind not in kinds}
            kinds = kinds + [
                kind
                for kind, name in names.items()
                if output.recorded_key(legend.model, name) and (output.folder / name).exists()
            ]
            _check([result], kinds)
        for kind in kinds:
            path = output.folder / self._file_name(kind)
            exists = (
                legend.model.lower() in geopackage_layers(path) if kind == "gpkg" else path.exists()
            )
            if exists and overwrite:
                self.replaced.add(path.name)
            elif exists and self._recorded_key(output, path.name) == self.key(kind):
                written.kept.append(path)
                continue
            elif exists:
                raise OutputError(
                    f"{path}: exists, and this input, model and settings did not make it. "
                    "Replace it with --overwrite, or choose another folder with -o."
                )
            self.wanted[kind] = path.name

    def add_preview(self, preview: Preview, output: OutputFolder, overwrite: bool) -> None:
        """A scene's models share one, which stays as long as its imagery does."""
        file = self.result.legend.scene + PREVIEW_ENDING
        recorded = self._recorded_key(output, file)
        if (output.folder / file).exists():
            if not overwrite and not (self.wanted and recorded not in (None, preview.key)):
                return
            self.replaced.add(file)
        self.preview, self.wanted["preview"] = preview, file

    def _recorded_key(self, output: OutputFolder, file: str) -> str | None:
        key = output.recorded_key(self.result.legend.model, file)
        return key and (_OUTDATED if self._is_new_input else key)

    def mark_outdated(self, output: OutputFolder) -> None:
        """Files that stay from an earlier version of the input must not pass for this one's."""
        if self._is_new_input:
            products = output.provenance["results"][self.result.legend.model]["products"]
            products.update(dict.fromkeys(products, _OUTDATED))

    def key(self, kind: str) -> str:
        if self.preview and kind == "preview":
            return self.preview.key
        return token(self._identity, None if kind in RASTERS else self.min_area)

    @property
    def contents(self) -> Contents:
        classes, probability = (kind in self.wanted for kind in RASTERS)
        return Contents(classes, probability, bool(self.wanted.keys() & WRITERS), self.min_area)

    def _file_name(self, kind: str) -> str:
        return file_name(self.result.legend.scene, self.result.legend.model, kind)


def file_name(scene: str, model: str, kind: str) -> str:
    ending = {"classes": ".tif", "probability": "_probability.tif"}.get(kind, f".{kind}")
    return f"{scene}.gpkg" if kind == "gpkg" else f"{scene}_{model}{ending}"


def _run(
    jobs: list[_Job], output: OutputFolder, written: Written, progress: Progress | None
) -> None:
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
    written.backups = output.publish(records, {file for job in jobs for file in job.replaced})
    files = dict.fromkeys(file for job in jobs for file in job.wanted.values())
    written.files = [*(output.folder / file for file in files), output.provenance_path]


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
    jobs: list[_Job], output: OutputFolder, progress: Progress | None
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


def _record(job: _Job, output: OutputFolder) -> dict[str, Any]:
    earlier = output.provenance["results"].get(job.result.legend.model, {})
    record = record_of(job.result, {"min_area": job.min_area})
    record |= {"totals": earlier.get("totals", {}), "pixels": earlier.get("pixels", {})}
    return record | {"products": {file: job.key(kind) for kind, file in job.wanted.items()}}


def _draft(
    kind: str, job: _Job, store: SavedBlocks, output: OutputFolder, record: dict[str, Any]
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
