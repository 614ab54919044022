"""Scenes and orthomosaics as the jobs of a batch."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from geoaqua.core.grid import Grid
from geoaqua.engine.device import parse_device
from geoaqua.products.features import check_min_area
from geoaqua.products.imagery import write_scene
from geoaqua.products.preview import PREVIEW_ENDING
from geoaqua.products.write_job import check_model_names, file_name
from geoaqua.products.writer import (
    Progress,
    Written,
    files_to_write,
    parse_formats,
    write,
)
from geoaqua.stages.pixel import DEFAULT_MODEL, PixelStage, prepare
from geoaqua.workflow.batch import Jobs, Listener, Outcome, Plan, open_run
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.selection import Choice, Selection
from geoaqua.workflow.settings import (
    CompositeSettings,
    PlaceSettings,
    PredictSettings,
    ReadingSettings,
    SceneSettings,
)

PathLike = str | os.PathLike[str]

_UNOPENED = "; --online gives its scenes and windows"


def process_scenes(
    inputs: PathLike | Sequence[PathLike], folder: PathLike, **settings: Any
) -> Outcome:
    """Does what `geoaqua predict` does. A bad input is logged and listed in the outcome's `failed`.

    Args:
        inputs: Files, folders, patterns and URLs; none to search for `aoi` and `dates`.
        folder: A folder, or s3://BUCKET/PREFIX.
        settings: The command's options, such as `model`, `min_area` and `workers`.
    """
    chosen = PredictSettings.of(**settings)
    jobs = scene_jobs([inputs] if isinstance(inputs, str | os.PathLike) else inputs, chosen)
    with cluster_for(chosen, chosen.device), open_run(folder, Listener()) as run:
        run.batch(jobs, overwrite=chosen.overwrite)
    return run.outcome


def scene_jobs(
    inputs: Sequence[PathLike], settings: PredictSettings, attrs: dict[str, str] | None = None
) -> Jobs:
    """Checks the settings and loads the models, once for all. `attrs` go into each record."""
    check_min_area(settings.min_area)
    parse_device(settings.device)
    stages = [
        PixelStage.of(model, settings.window, settings.stride, settings.device)
        for model in settings.model or [DEFAULT_MODEL]
    ]
    check_model_names([stage.model.card.name for stage in stages])
    writing = {
        "formats": parse_formats(",".join(settings.formats or ["gpkg"])),
        "probability": settings.probability,
        "min_area": settings.min_area,
    }
    wanted = [band for stage in stages for band in stage.model.card.bands]
    selection = Selection(inputs, settings, settings.name, attrs)
    return lambda folder: {
        name: _SceneJob(name, choice, stages, writing)
        for name, choice in selection.scenes(wanted, folder).items()
    }


def composite_jobs(
    inputs: Sequence[PathLike],
    settings: CompositeSettings,
    file: str | None = None,
    attrs: dict[str, str] | None = None,
) -> Jobs:
    """One job, which writes the median to NAME.tif or to `file`."""
    given = settings.values(ReadingSettings) | settings.values(PlaceSettings)
    selection = Selection(inputs, SceneSettings.of(**given, composite=True), settings.name, attrs)
    return lambda folder: {
        name: _CompositeJob(name, choice, file)
        for name, choice in selection.scenes([], folder).items()
    }


@dataclass(frozen=True)
class _SceneJob:
    name: str
    choice: Choice
    stages: list[PixelStage]
    writing: dict[str, Any]

    @property
    def runs_alone(self) -> bool:
        """HDF5 cannot open one file while another thread reads."""
        return self.choice.source.lower().endswith((".nc", ".nc4"))

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        scene = self.choice.open()
        results = [stage(scene) for stage in self.stages]
        return write(results, folder, overwrite=overwrite, progress=progress, **self.writing)

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        if self.choice.is_remote and not online:
            return Plan(self.choice.source + _UNOPENED, files=self._files(self.name))
        scene = self.choice.open()
        grids = [Grid.of(prepare(scene, stage.model.card)) for stage in self.stages]
        windows = sum(s.windows.count(g.shape) for s, g in zip(self.stages, grids, strict=True))
        files, kept = self._files(scene.attrs["name"]), []
        # Only these can be kept or refused, which takes the whole graph to tell.
        if any((folder / file).exists() for file in files) or not grids[0].is_on_earth:
            results = [stage(scene) for stage in self.stages]
            written = files_to_write(results, folder, overwrite=overwrite, **self.writing)
            files, kept = ([path.name for path in some] for some in (written.files, written.kept))
        return _plan(scene, windows=windows if files else 0, files=files, kept=kept)

    def _files(self, name: str) -> list[str]:
        kinds = [
            "classes",
            *["probability"] * self.writing["probability"],
            *self.writing["formats"],
        ]
        files = [
            file_name(name, one.model.card.name, kind) for one in self.stages for kind in kinds
        ]
        return list(dict.fromkeys([*files, name + PREVIEW_ENDING, f"{name}.json"]))


@dataclass(frozen=True)
class _CompositeJob:
    name: str
    choice: Choice
    file: str | None
    runs_alone = False

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        path = folder / (self.file or "")
        return write_scene(self.choice.open(), path, overwrite=overwrite, progress=progress)

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        if self.choice.is_remote and not online:
            return Plan(self.choice.source + _UNOPENED, files=[f"{self.name}.tif"])
        scene = self.choice.open()
        file = f"{scene.attrs['name']}.tif"
        return _plan(
            scene, **{"kept" if (folder / file).exists() and not overwrite else "files": [file]}
        )


def _plan(scene: xr.Dataset, **others: Any) -> Plan:
    height, width = Grid.of(scene).shape
    sources = [item["name"] for item in json.loads(scene.attrs.get("items", "[]"))]
    return Plan(f"{width} x {height} pixels", sources=sources, **others)
