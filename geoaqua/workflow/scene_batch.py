"""Scenes and orthomosaics as the jobs of a batch."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geoaqua.core.grid import Grid
from geoaqua.engine.device import parse_device
from geoaqua.products.features import check_min_area
from geoaqua.products.imagery import write_scene
from geoaqua.products.writer import Progress, Written, files_to_write, parse_formats, write
from geoaqua.stages.pixel import DEFAULT_MODEL, PixelStage, prepare
from geoaqua.workflow.batch import Job, Jobs, Listener, Outcome, Plan, open_run
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.selection import Choice, Selection
from geoaqua.workflow.settings import CompositeSettings, PredictSettings, SceneSettings

PathLike = str | os.PathLike[str]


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


def scene_jobs(inputs: Sequence[PathLike], settings: PredictSettings) -> Jobs:
    """Checks the settings and loads the models, once for all scenes."""
    check_min_area(settings.min_area)
    parse_device(settings.device)
    stages = [
        PixelStage.of(model, settings.window, settings.stride, settings.device)
        for model in settings.model or [DEFAULT_MODEL]
    ]
    writing = {
        "formats": parse_formats(",".join(settings.formats or ["gpkg"])),
        "probability": settings.probability,
        "min_area": settings.min_area,
    }
    wanted = [band for stage in stages for band in stage.model.card.bands]

    def jobs(folder: Path) -> dict[str, Job]:
        scenes = Selection(inputs, settings, settings.name).scenes(wanted, folder)
        return {name: _SceneJob(choice, stages, writing) for name, choice in scenes.items()}

    return jobs


def composite_jobs(
    inputs: Sequence[PathLike], settings: CompositeSettings, file: str | None = None
) -> Jobs:
    """One job, which writes the median to NAME.tif or to `file`."""
    given = {key: value for key, value in settings.values().items() if key in _SCENE_KEYS}
    selection = Selection(inputs, SceneSettings.of(**given, composite=True), settings.name)
    return lambda folder: {
        name: _CompositeJob(choice, file) for name, choice in selection.scenes([], folder).items()
    }


_SCENE_KEYS = SceneSettings.model_fields


@dataclass(frozen=True)
class _SceneJob:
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

    def plan(self, folder: Path, overwrite: bool) -> Plan:
        scene = self.choice.open()
        results = [stage(scene) for stage in self.stages]
        written = files_to_write(results, folder, overwrite=overwrite, **self.writing)
        windows = sum(
            stage.windows.count(Grid.of(prepare(scene, stage.model.card)).shape)
            for stage in self.stages
        )
        files, kept = ([path.name for path in some] for some in (written.files, written.kept))
        return Plan(_extent(scene), windows if files else 0, files, kept)


@dataclass(frozen=True)
class _CompositeJob:
    choice: Choice
    file: str | None
    runs_alone = False

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        path = folder / (self.file or "")
        return write_scene(self.choice.open(), path, overwrite=overwrite, progress=progress)

    def plan(self, folder: Path, overwrite: bool) -> Plan:
        scene = self.choice.open()
        return Plan(_extent(scene), files=[self.file or f"{scene.attrs['name']}.tif"])


def _extent(scene: Any) -> str:
    height, width = Grid.of(scene).shape
    items = json.loads(scene.attrs.get("items", "[]"))
    return f"{width} x {height} pixels" + f" from {len(items)} images" * bool(items)
