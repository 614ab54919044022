"""Videos, folders of photos and live streams as the jobs of a batch."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from geoaqua.core.errors import InputError
from geoaqua.models.model import Model
from geoaqua.products.writer import Progress, Written
from geoaqua.sources.footage import PathLike, frame_files, recording_label
from geoaqua.sources.live import is_live, live_name
from geoaqua.workflow.batch import Job, Jobs, Listener, Outcome, Plan, Refused, open_run
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.frame_settings import FrameSettings
from geoaqua.workflow.frames import FrameJob
from geoaqua.workflow.names import stable_names
from geoaqua.workflow.selection import list_inputs


def process_recordings(
    inputs: PathLike | Sequence[PathLike], folder: PathLike, **settings: Any
) -> Outcome:
    """Does what `geoaqua frames` does: like `process_scenes`, for videos and photos."""
    chosen = FrameSettings.of(**settings)
    jobs = recording_jobs([inputs] if isinstance(inputs, str | os.PathLike) else inputs, chosen)
    with cluster_for(chosen, chosen.device), open_run(folder, Listener()) as run:
        run.batch(jobs, overwrite=chosen.overwrite)
    return run.outcome


def recording_jobs(inputs: Sequence[PathLike], settings: FrameSettings) -> Jobs:
    """Checks the settings and loads the models, once for all recordings."""
    settings = settings.model_copy(update={"model": [Model.load(one) for one in settings.models]})
    FrameJob.of(settings.name or "frames", Path(), settings)
    if any(map(is_live, inputs)):
        if len(inputs) > 1:
            raise InputError("a live stream runs alone; start a command for each.")
        name = settings.name or live_name(str(inputs[0]))
        return lambda _: {name: _Recording(name, str(inputs[0]), settings)}

    def jobs(folder: Path) -> dict[str, Job]:
        found, refused = list_inputs(inputs, frame_files)
        files = list(map(Path, found))
        if settings.name:  # A part of a recording must not pass for the whole.
            whole = _Recording(settings.name, files, settings)
            return {settings.name: next(map(Refused, refused.values()), whole)}
        groups = defaultdict(list)
        for file in files:
            groups[recording_label(file)].append(file)
        listed: dict[str, Job] = {
            name: _Recording(name, groups[named.source], settings, named.first_address)
            for name, named in stable_names(list(groups), folder).items()
        }
        return listed | {typed: Refused(error) for typed, error in refused.items()}

    return jobs


@dataclass(frozen=True)
class _Recording:
    name: str
    source: list[Path] | str  # its files, or the address of a live stream
    settings: FrameSettings
    first_address: str | None = None
    runs_alone = False

    def run(self, folder: Path, overwrite: bool, progress: Progress) -> Written:
        job = self._job(folder, overwrite)
        if isinstance(self.source, str):
            return job.run_live(self.source, progress)
        return job.run_files(self.source, progress)

    def plan(self, folder: Path, overwrite: bool, online: bool) -> Plan:
        if isinstance(self.source, str):
            return Plan("a live stream", files=[f"{self.name}.csv"])
        count, written = self._job(folder, overwrite).plan_files(self.source)
        files, kept = ([path.name for path in some] for some in (written.files, written.kept))
        return Plan(f"{count:,} frames", None, files, kept)

    def _job(self, folder: Path, overwrite: bool) -> FrameJob:
        job = FrameJob.of(
            self.name, folder, self.settings.model_copy(update={"overwrite": overwrite})
        )
        return replace(job, first_address=self.first_address)
