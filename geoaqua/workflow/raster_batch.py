"""Saved class rasters as the jobs of a batch, which makes their polygons."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geoaqua.products.features import check_min_area
from geoaqua.products.preview import PREVIEW_ENDING
from geoaqua.products.result import open_result
from geoaqua.products.writer import Progress, Written, parse_formats, write
from geoaqua.sources.inputs import distinct_names, expand_inputs
from geoaqua.workflow.batch import Job, Jobs, Plan, Refused
from geoaqua.workflow.selection import list_inputs
from geoaqua.workflow.settings import VectorizeSettings


def raster_jobs(inputs: Sequence[str], settings: VectorizeSettings) -> Jobs:
    check_min_area(settings.min_area)
    formats = parse_formats(",".join(settings.formats))
    writing = {"formats": formats, "min_area": settings.min_area, "raster": False}
    found, refused = list_inputs(inputs, expand_inputs)
    # A class raster brings its probabilities along.
    companions = {"_probability.tif".join(one.rsplit(".tif", 1)) for one in found if ".tif" in one}
    sources = [one for one in found if one not in companions and PREVIEW_ENDING not in one]
    jobs: dict[str, Job] = {
        name: _RasterJob(source, settings.pixel_size, writing)
        for name, source in zip(distinct_names(sources), sources, strict=True)
    }
    return lambda _: jobs | {typed: Refused(error) for typed, error in refused.items()}


@dataclass(frozen=True)
class _RasterJob:
    source: str
    pixel_size: float | None
    writing: dict[str, Any]
    runs_alone = True  # The rasters of one scene's models share its GeoPackage.

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        result = open_result(self.source, pixel_size=self.pixel_size)
        return write(result, folder, overwrite=overwrite, progress=progress, **self.writing)

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        return Plan(f"the polygons of {self.source}")
