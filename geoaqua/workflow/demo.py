"""All three stages on generated inputs, offline."""

import os
from pathlib import Path

from geoaqua.products.writer import Progress, Written, write
from geoaqua.stages.pixel import predict
from geoaqua.workflow import samples
from geoaqua.workflow.frames import process_frames
from geoaqua.workflow.handover import hand_over

SCENE_FILE = "simulated_bay.tif"
_FRAMES = 48


def demo(folder: str | os.PathLike[str] = "demo", *, progress: Progress | None = None) -> Written:
    """Generates a bay and a ship's video in `folder`, runs every stage, and returns the files."""
    whole = Written()
    for step in STEPS.values():
        _, written = step(Path(folder).expanduser(), progress)
        whole.files += written.files
        whole.backups += written.backups
        whole.totals |= written.totals
    return whole


def _farms(folder: Path, progress: Progress | None) -> tuple[str, Written]:
    bay = folder / SCENE_FILE
    if not bay.exists():
        samples.write_bay(bay)
    return bay.stem, write(predict(bay), folder, overwrite=True, progress=progress)


def _sea(folder: Path, progress: Progress | None) -> tuple[str, Written]:
    video, camera, track, wind = cruise = samples.Cruise.under(folder)
    if not all(path.exists() for path in cruise):
        samples.write_cruise(folder, frames=_FRAMES)
    return video.stem, process_frames(
        video, folder, camera=camera, track=track, wind=wind, overwrite=True, progress=progress
    )


def _report(folder: Path, _: Progress | None) -> tuple[str, Written]:
    report, project, *backups = hand_over(folder)
    return folder.name, Written([report, project], backups=backups)


# Each gives the name and the files of its result.
STEPS = {
    "Farms in a satellite scene": _farms,
    "Whitecaps and sea state in a ship's time lapse, in a wind that rises from force 2 to 7": _sea,
    "The report and the QGIS project": _report,
}
