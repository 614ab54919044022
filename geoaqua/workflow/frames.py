"""The whole job for a video, a set of photos or a live stream."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from geoaqua.camera.camera import CameraLike, camera_of
from geoaqua.camera.logs import read_once
from geoaqua.camera.place import is_projected
from geoaqua.camera.rig import Rig
from geoaqua.core.blocks import Layer, token
from geoaqua.core.errors import InputError, redact
from geoaqua.core.files import check_name, writing_to
from geoaqua.core.graphs import INFERENCE
from geoaqua.core.times import parse_seconds, parse_zone
from geoaqua.products.destination import open_destination
from geoaqua.products.features import check_min_area
from geoaqua.products.frame_files import write_rows
from geoaqua.products.frame_summaries import Summaries
from geoaqua.products.frame_tables import ROWS, FrameTables, acquired, joined
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.provenance import versions
from geoaqua.products.rectified import MapMaker
from geoaqua.products.resuming import Progress, save_blocks
from geoaqua.products.saved_blocks import SavedBlocks, pack_tables
from geoaqua.products.writer import WRITE_FAILURES, parse_formats
from geoaqua.sources.footage import (
    MOST_RUN_FRAMES,
    Footage,
    PathLike,
    frame_files,
    recording_label,
    recordings,
)
from geoaqua.sources.live import LiveStream, is_live, live_footage, live_name
from geoaqua.sources.timing import Timing
from geoaqua.sources.wind import read_wind
from geoaqua.stages.frame_survey import FrameSurvey
from geoaqua.stages.pixel import ModelLike, PixelStage
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.frame_output import FrameOutput, FramesWritten
from geoaqua.workflow.frame_plan import MOSAICS, default_resolution, planned
from geoaqua.workflow.frame_settings import CAMERA_KEYS, DEFAULT_MODELS, FrameSettings
from geoaqua.workflow.frame_stages import (
    chosen_models,
    frame_stages,
    model_records,
    scale_notes,
    tile_columns,
)
from geoaqua.workflow.names import Named

_LIVE_FRAMES_PER_SAVE = 100
# A run's pictures and maps come back from its worker in one piece.
_MOST_MAPPED_FRAMES, _MOST_PICTURED_FRAMES = 24, 250
# A run keeps one core busy. A network costs far more than decoding again from a keyframe.
_FEWEST_RUNS, _SHORTEST_RUN = max(2 * CPU_COUNT, 8), 4
_RECORDED_SETTINGS = ("scale", "min_area", "mosaic", "masks", "overlay")


def process_frames(
    source: PathLike | Sequence[PathLike],
    folder: PathLike,
    model: ModelLike | Sequence[ModelLike] | None = DEFAULT_MODELS,
    camera: CameraLike = None,
    track: PathLike | None = None,
    every: str | float | None = None,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> FramesWritten:
    """Writes what `geoaqua frames` writes, for all of `source` under one name.

    Args:
        source: What `open_frames` takes, or the address of a live stream, which runs until `end`
            or Ctrl-C.
        model: One or several pixel or tile models, or None for geometry alone.
        progress: Called with the number of frames done and the number in all.
        settings: The command's other options, such as `max_range=200` or `rectify=True`.
    """
    given = FrameSettings.of(model=model, camera=camera, track=track, every=every, **settings)
    files = [] if is_live(source) else frame_files(source)
    name = given.name or (next(iter(recordings(files))) if files else live_name(str(source)))
    progress = progress or (lambda done, total: None)
    with cluster_for(given, given.device), open_destination(folder) as destination:
        job = FrameJob.of(name, destination.folder, given)
        written = job.run_files(files, progress) if files else job.run_live(str(source), progress)
        destination.send(name, given.overwrite)
        return destination.located(written)


@dataclass(frozen=True)
class FrameJob:
    name: str
    folder: Path
    settings: FrameSettings
    chosen: list[PixelStage]
    timing: Timing
    rig: Rig
    formats: list[str]
    average: float
    # Where the recording lay when its results were begun, if it has moved since.
    first_address: str | None = None

    @classmethod
    def of(cls, name: str, folder: Path, given: FrameSettings) -> Self:
        check_min_area(given.min_area)
        if given.mosaic.lower() not in MOSAICS:
            raise InputError(f"mosaic {given.mosaic}: unknown. Choose from {', '.join(MOSAICS)}.")
        if given.resolution is not None and not 0 < given.resolution < float("inf"):
            raise InputError(f"resolution {given.resolution}: give metres above zero.")
        check_name(name)
        if (average := parse_seconds(given.average, "average")) < 1:
            raise InputError(f"average {given.average}: give a second or more, such as 20min.")
        given = given.model_copy(update={"mosaic": given.mosaic.lower()})
        clocks = given.time_zone, given.clock_offset, given.start_time
        timing = Timing.of(given.every, given.start, given.end, *clocks)
        camera = camera_of(given.camera[0] if len(given.camera) == 1 else given.camera)
        camera = camera.updated({key: getattr(given, key) for key in CAMERA_KEYS}, "options")
        track = Path(given.track).expanduser() if given.track else None
        rig = Rig(camera, track, parse_zone(given.log_time_zone))
        formats = parse_formats(",".join(given.formats))
        return cls(name, folder, given, chosen_models(given), timing, rig, formats, average)

    def run_files(self, files: list[Path], progress: Progress) -> FramesWritten:
        footage = Footage.open(files, self.timing, self.rig)
        frames = planned(footage.frames, self.settings.mosaic, self.settings.overlay)
        with self._claimed(footage, self._identity(footage)) as (survey, output, work):
            if work is None:
                return output.written
            started, saved = time.perf_counter(), SavedBlocks(work)
            runs = footage.runs(self._longest_run(survey, len(frames)))
            # One key for all that the tasks share, so that a cluster sends it to each worker once.
            key = f"survey-{work.name}"
            shared: Layer = {key: DataNode(key, (survey, replace(footage, frames=frames)))}
            tasks: Layer = {}
            for position, run in enumerate(runs):
                own = f"{INFERENCE}frames-{work.name}", position
                tasks[own] = Task(own, _survey_run, TaskRef(key), run)
            sizes = [run.stop - run.start for run in runs]
            save_blocks([(tasks, saved)], shared, [], progress, work, sizes)
            if survey.maps:
                for mosaic, times in frames[frames["mosaic"] != ""].groupby("mosaic")["time"]:
                    survey.maps.write_mosaic(str(mosaic), acquired(times.min()))
            output.publish(saved, len(runs), work, self._record(footage, survey, started))
            return output.written

    def plan_files(self, files: list[Path]) -> tuple[int, FramesWritten]:
        """The number of frames, and the files that `run_files` would make and keep."""
        footage = Footage.open(files, self.timing, self.rig)
        with self._claimed(footage, self._identity(footage), dry=True) as (_, output, _):
            return len(footage.frames), output.written

    def run_live(self, source: str, progress: Progress) -> FramesWritten:
        """Rows go to NAME.live.csv as they come. The usual files follow when the stream ends."""
        if self.rig.track or self.settings.wind or self.settings.mosaic == "all":
            raise InputError(
                f"{source}: a live stream takes neither --track, --wind nor --mosaic all."
            )
        camera = LiveStream(source)
        arriving = live_footage(camera, self.name, self.timing, self.rig)
        if (first := next(arriving, None)) is None:
            raise InputError(f"{source}: sent no frame ({camera.failure or 'it ended'}). Check it.")
        footage, started = first[0], time.perf_counter()
        so_far = self.folder / f"{self.name}.live.csv"
        with self._claimed(footage, token(time.time_ns())) as (survey, output, work):
            assert work is not None
            saved, count, done = SavedBlocks(work), 0, 0
            batch: list[dict[str, pa.Table]] = []

            def save() -> None:
                nonlocal count
                saved.save(count, pack_tables(joined(batch)))
                count += 1
                batch.clear()

            with (
                so_far.open("w", encoding="utf-8", newline="") as text,
                suppress(KeyboardInterrupt),
            ):
                for one, image in chain([first], arriving):
                    # Its length is not known, so the sheet gets frames ever further apart.
                    on_sheet = int(done.bit_count() <= 1)
                    frame = planned(one.frames, "none", self.settings.overlay, on_sheet)
                    batch.append(survey(frame, [image]))
                    write_rows(text, batch[-1][ROWS])
                    text.flush()
                    done += 1
                    progress(done, int(one.frames["frame"].iloc[0]) + 1)
                    if len(batch) == _LIVE_FRAMES_PER_SAVE:
                        save()
            arriving.close()
            if batch:
                save()
            notes = [f"took {done:,} of the {camera.received:,} frames that came"]
            notes += [f"the stream broke off ({camera.failure})"] if camera.failure else []
            record = self._record(replace(footage, notes=notes), survey, started)
            output.publish(saved, count, work, record | {"input": {"source": redact(source)}})
        so_far.unlink()
        return output.written

    @contextmanager
    def _claimed(
        self, footage: Footage, identity: str, *, dry: bool = False
    ) -> Iterator[tuple[FrameSurvey, FrameOutput, Path | None]]:
        """The survey, its files, and a folder for its saved runs unless all is done already."""
        frames, given = footage.frames, self.settings
        stages, tiles = frame_stages(
            self.chosen, len(frames) if footage.clips else 1000, given.scale
        )
        has_areas = frames["lens"].notna() & frames["height"].notna()
        has_areas &= frames["tilt"].notna() | frames["horizon"]
        is_placed = bool(frames["x"].notna().any())
        resolution = self._resolution(footage, is_placed)
        classes = {stage.card.name: stage.card.mapped_classes for stage in stages}
        layout = footage.crs, is_placed, given.min_area, bool(resolution), tile_columns(tiles)
        survey = FrameSurvey(stages, tiles, FrameTables(self.name, classes, *layout))
        summaries = self._summaries(survey, frames["time"].min())
        summaries.check_wind(frames["time"], self.name)

        used = [*survey.readers, *survey.finders]
        runners = [(stage.runner.identity, stage.runner.windows) for stage in used]
        key = token(identity, runners, given.scale, float(given.min_area))
        maps_key = f"{key}-{token(resolution, given.mosaic)}"
        with (
            writing_to(self.folder, *WRITE_FAILURES),
            nullcontext(OutputFolder(self.folder, self.name))
            if dry
            else OutputFolder.claim(self.folder, self.name) as folder,
        ):
            # Saved runs go by their number, so they serve only where frames are shared out alike.
            work = folder.work / token(maps_key, given.masks, given.overlay, _FEWEST_RUNS)
            attrs = {stage.card.name: stage.attrs for stage in stages}
            maps = MapMaker(work, footage.crs, resolution, attrs) if resolution else None
            survey = replace(survey, maps=maps, masks=work if given.masks else None)
            has_shapes = is_placed or bool(has_areas.any())
            output = FrameOutput(folder, survey, summaries, self.formats, has_shapes, given.overlay)
            yield survey, output, work if output.plan(key, maps_key, given.overwrite, dry) else None

    def _named(self, footage: Footage) -> Named:
        return Named(recording_label(Path(next(iter(footage.clips)))), self.first_address)

    def _identity(self, footage: Footage) -> str:
        return footage.identity_before(self._named(footage).moved)

    def _longest_run(self, survey: FrameSurvey, frame_count: int) -> int:
        limits = [MOST_RUN_FRAMES]
        if survey.maps or survey.masks or self.settings.overlay:
            limits.append(_MOST_MAPPED_FRAMES if survey.maps else _MOST_PICTURED_FRAMES)
        if any(stage.runner.model.function is None for stage in survey.readers):
            limits.append(max(-(-frame_count // _FEWEST_RUNS), _SHORTEST_RUN))
        return min(limits)

    def _resolution(self, footage: Footage, is_placed: bool) -> float | None:
        """That of the maps, if any are asked for."""
        given = self.settings
        if not (given.rectify or given.resolution or given.mosaic == "all"):
            return None
        suiting = default_resolution(footage.frames, self.name)
        if is_placed and footage.frames["azimuth"].isna().all():
            raise InputError(f"{self.name}: --rectify needs the camera's azimuth. Add it.")
        if footage.crs and not is_projected(footage.crs) and given.mosaic == "all":
            raise InputError(f"{self.name}: its frames lie too far apart for one mosaic.")
        return given.resolution or suiting

    def _summaries(self, survey: FrameSurvey, start: pd.Timestamp) -> Summaries:
        given, wind = self.settings, None
        if given.wind:
            wind = read_once(
                read_wind,
                Path(given.wind).expanduser(),
                start.to_datetime64(),
                unit=given.wind_unit,
                height=given.wind_height,
                track=self.rig.track,
                zone=self.rig.log_zone,
            )
        models = [
            f"{one.card.name} {one.runner.model.sha256 or ''}".strip() for one in survey.readers
        ]
        source = {"wind": str(given.wind), "wind_unit": given.wind_unit}
        return Summaries(survey.tables, self.average, wind, source, ", ".join(models))

    def _record(self, footage: Footage, survey: FrameSurvey, started: float) -> dict[str, Any]:
        resolution = survey.maps and survey.maps.resolution
        return {
            "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "input": {"files": list(footage.clips)}
            | (self._named(footage).marks() if footage.clips else {}),
            "camera": self.rig.camera.model_dump(mode="json", exclude_defaults=True),
            "track": self.rig.track,
            "crs": footage.crs,
            "models": model_records([*survey.readers, *survey.finders]),
            "settings": vars(self.timing)
            | {name: getattr(self.settings, name) for name in _RECORDED_SETTINGS}
            | {
                "log_zone": self.rig.log_zone,
                "rectify": bool(resolution),
                "resolution": resolution,
            },
            "notes": [*footage.notes, *scale_notes(survey.stages)],
            "seconds": round(time.perf_counter() - started, 2),
            "versions": versions("av", "pillow"),
        }


def _survey_run(shared: tuple[FrameSurvey, Footage], run: slice) -> bytes:
    survey, footage = shared
    part = footage.part(run)
    with tempfile.TemporaryDirectory(prefix="geoaqua-") as scratch:
        tables = survey.writing_to(Path(scratch))(part.frames, part.images())
        return pack_tables(tables, Path(scratch))
