"""Computes results once, and writes every product of them."""

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import xarray as xr
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from geoaqua.core.errors import InputError
from geoaqua.core.files import check_name, writing_to
from geoaqua.products.destination import open_destination
from geoaqua.products.drafting import make_files
from geoaqua.products.features import check_min_area
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.preview import Preview
from geoaqua.products.result import Result
from geoaqua.products.resuming import Progress as Progress
from geoaqua.products.vector_files import WRITERS
from geoaqua.products.write_job import WriteJob, check_results
from geoaqua.sources.naming import split_names

WRITE_FAILURES = (RasterioError, CPLE_BaseError, DataSourceError, DataLayerError, sqlite3.Error)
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
                written.backups = make_files(jobs, output, progress)
                written.files = _files_of(jobs, output)
        for model in (part.legend.model for part in order.parts):
            written.totals[model] = output.provenance["results"].get(model, {}).get("totals", {})
        destination.send(order.name, overwrite)
        return destination.located(written)


def files_to_write(results: Sequence[xr.Dataset], folder: Path, **options: Any) -> Written:
    """The files that `write` would make and keep, or its refusal. Nothing is computed."""
    order, written = _Order.of(results, **options), Written()
    output = OutputFolder(folder, order.name)
    if jobs := order.jobs(output, written):
        written.files = _files_of(jobs, output)
    return written


def _files_of(jobs: list[WriteJob], output: OutputFolder) -> list[Path]:
    files = dict.fromkeys(file for job in jobs for file in job.wanted.values())
    return [*(output.folder / file for file in files), output.provenance_path]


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
        check_results(parts, kinds)
        preview = Preview.of(datasets[0]) if raster else None
        return cls(name, parts, preview, kinds, float(min_area), overwrite)

    def jobs(self, output: OutputFolder, written: Written) -> list[WriteJob]:
        """Those with anything left to do. Finished files are noted in `written`."""
        jobs = [
            WriteJob(part, self.kinds, self.min_area, output, self.overwrite) for part in self.parts
        ]
        written.kept = [path for job in jobs for path in job.kept]
        if self.preview:
            jobs[0].add_preview(self.preview, output, self.overwrite)
        return [job for job in jobs if job.wanted]


def parse_formats(formats: str | Sequence[str]) -> list[str]:
    names = [name.lower().lstrip(".") for name in split_names(formats)]
    names = [_FORMAT_SYNONYMS.get(name, name) for name in names]
    if unknown := [name for name in names if name not in WRITERS]:
        raise InputError(f"format {unknown[0]}: unknown. Choose from {', '.join(WRITERS)}.")
    return list(dict.fromkeys(names))
