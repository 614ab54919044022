"""A video or a set of photos as a table of frames with their times and poses; no pixels yet."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from geoaqua.camera.camera import Camera
from geoaqua.camera.dji import read_subtitles
from geoaqua.camera.lens import Lens
from geoaqua.camera.rig import TAGGED, Rig
from geoaqua.core.blocks import token
from geoaqua.core.errors import InputError
from geoaqua.core.tables import read_text
from geoaqua.core.times import SECOND, as_duration, moment_in_name
from geoaqua.sources.inputs import PHOTOS, distinct_names, expand_inputs, is_frame_result
from geoaqua.sources.photos import PHOTO_SUFFIXES, Photo
from geoaqua.sources.timing import Timing
from geoaqua.sources.video import VIDEO_SUFFIXES, Video

PathLike = str | os.PathLike[str]

_PHOTO_PIXELS_PER_RUN = 20_000_000
# A run of video starts at a keyframe, and is long enough to repay opening the file.
_LEAST_RUN_FRAMES = 48
MOST_RUN_FRAMES = 2000
_PLENTY_OF_RUNS = 32  # Beyond these, frames that lie far apart share a run.


def frame_files(inputs: PathLike | Sequence[PathLike]) -> list[Path]:
    """The videos and photos among files, folders and patterns."""
    found = []
    for typed in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        try:
            files = expand_inputs([typed], PHOTO_SUFFIXES | VIDEO_SUFFIXES)
        except InputError:
            raise InputError(f"{typed}: no video or photo found there. Check the path.") from None
        found += [Path(file).expanduser().absolute() for file in files]
    # The output folder may be the input folder.
    own = [file for file in dict.fromkeys(found) if not is_frame_result(file)]
    if found and not own:
        raise InputError(f"{found[0]}: is a result of geoaqua frames. Give the video or photos.")
    return own


def recordings(files: Sequence[Path]) -> dict[str, list[Path]]:
    """By NAME: each video on its own, and the photos of each folder together."""
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(recording_label(file), []).append(file)
    return dict(zip(distinct_names(list(groups)), groups.values(), strict=True))


def recording_label(file: Path) -> str:
    """The video, or the photo's folder with an ending, lest a dot in its name pass for one."""
    return f"{file.parent.resolve()}{PHOTOS}" if _is_photo(file) else str(file)


@dataclass(frozen=True)
class Footage:
    """`frames` has the columns of `Poses`, and path, frame, time, seconds, width, height_px."""

    clips: dict[str, Video | Photo]
    frames: pd.DataFrame
    crs: str | None
    notes: list[str]

    @classmethod
    def open(cls, files: Sequence[Path], timing: Timing, rig: Rig) -> Self:
        source = str(files[0] if len(files) == 1 else files[0].parent)
        for file in files:
            if not file.is_file():
                raise InputError(f"{file}: no such file. Check the path.")
        photos = [Photo.open(file) for file in sorted(filter(_is_photo, files), key=_natural_order)]
        videos = [Video.open(file) for file in files if not _is_photo(file)]
        if not videos and not any(photo.size[0] for photo in photos):
            raise InputError(f"{source}: no photo there can be opened. Copy it again.")
        if timing.start_time is not None and len(videos) != 1:
            raise InputError(f"{source}: --start-time is for one video. Use --clock-offset.")
        notes: list[str] = []
        tables = [_video_rows(video, timing, notes) for video in videos]
        tables += [_photo_rows(photos, timing, notes)] if photos else []
        frames = pd.concat(tables, ignore_index=True).astype({"path": "category"})

        opened: list[Video | Photo] = [*videos, *photos]
        clips = {str(clip.path): clip for clip in opened}
        views = {path: _view_of(clip, rig.camera) for path, clip in clips.items()}
        frames["view"] = frames["path"].map(views).astype("category")
        by_time = timing.every_seconds or timing.start is not None or timing.end is not None
        if by_time and (untimed := frames["seconds"].isna().sum()):
            notes.append(f"left out {untimed:,} photos that have no time to choose them by")
        frames = timing.chosen(frames, frames["view"], source).reset_index(drop=True)
        return cls.posed(clips, frames, rig, notes)

    @classmethod
    def posed(
        cls, clips: dict[str, Video | Photo], frames: pd.DataFrame, rig: Rig, notes: list[str]
    ) -> Self:
        poses = rig.poses(frames)
        frames = frames.drop(columns=[*TAGGED, "lens"]).join(poses.table)
        return cls(clips, frames, poses.crs, [*dict.fromkeys(notes), *poses.notes])

    @property
    def identity(self) -> str:
        return self.identity_before(("", ""))

    def identity_before(self, moved: tuple[str, str]) -> str:
        """Equal for the same frames of the same files, with the same times and poses.

        `moved` is the folder that the files first lay in, and the one that they are in now.
        """

        def first(path: str) -> str:
            return path.replace(moved[1], moved[0], 1)

        files = [(first(p), (s := Path(p).stat()).st_size, s.st_mtime_ns) for p in self.clips]
        places = {key: self.frames[key].map(first) for key in ("path", "view") if any(moved)}
        rows = pd.util.hash_pandas_object(self.frames.drop(columns="lens").assign(**places)).sum()
        return token(files, int(rows), list(dict.fromkeys(self.frames["lens"])), self.crs)

    def runs(self, most: int = MOST_RUN_FRAMES) -> list[slice]:
        """Stretches of `frames` that decode independently, with `most` frames or fewer."""
        starts = []
        is_video = self.frames["path"].map(lambda path: isinstance(self.clips[path], Video))
        for path, rows in self.frames[is_video.astype(bool)].groupby("path", observed=True):
            video = self.clips[str(path)]
            assert isinstance(video, Video)
            groups = np.searchsorted(video.keyframes, rows["frame"], "right")
            numbers, start = rows["frame"].to_numpy(), 0
            starts.append(rows.index[0])
            fewest = min(len(rows) // _PLENTY_OF_RUNS, _LEAST_RUN_FRAMES)
            for position, is_new in enumerate(np.diff(groups).tolist(), start=1):
                is_long = numbers[position] - numbers[start] >= _LEAST_RUN_FRAMES
                is_long &= position - start >= fewest
                if (is_new and is_long) or position - start >= most:
                    start = position
                    starts.append(rows.index[position])
        largest = max((self.frames["width"] * self.frames["height_px"]).max(), 1)
        step = min(max(_PHOTO_PIXELS_PER_RUN // largest, 1), _LEAST_RUN_FRAMES, most)
        starts += self.frames.index[~is_video.astype(bool)][::step].tolist()
        edges = [*sorted(map(int, starts)), len(self.frames)]
        return list(map(slice, edges, edges[1:]))

    def part(self, run: slice) -> "Footage":
        """Only what a task needs."""
        frames = self.frames.iloc[run]
        return Footage(
            {path: self.clips[path] for path in set(frames["path"])}, frames, self.crs, []
        )

    def images(self) -> Iterator[np.ndarray | None]:
        """Each frame as rows x columns x RGB, of 8 or 16 bits; None for a damaged one."""
        for path, numbers in self.frames.groupby("path", sort=False, observed=True)["frame"]:
            yield from self.clips[str(path)].read(numbers.tolist())


def camera_for(file: Path, camera: Camera) -> Camera:
    """The camera of a photo or video, with its size and with the lens for that size."""
    name = camera.name_for(file)
    camera = camera.named(name) if name else camera.model_copy(update={"cameras": {}})
    clip = Photo.open(file) if _is_photo(file) else Video.open(file)
    if not clip.size[0]:
        raise InputError(f"{file}: cannot be opened as a photo. Check the path.")
    try:
        lens = camera.lens(clip.size, clip.lens if isinstance(clip, Photo) else None)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    keys = (
        {"focal_px": lens.focal, "center_px": lens.center, "distortion": lens.distortion}
        if lens
        else {}
    )
    return camera.updated(keys | {"size": clip.size})


def untagged_rows(path: object, size: tuple[int, int], **columns: Any) -> pd.DataFrame:
    known = {"path": str(path), "width": size[0], "height_px": size[1], "lens": None}
    return pd.DataFrame(columns | known | dict.fromkeys(TAGGED, np.nan))


def _video_rows(video: Video, timing: Timing, notes: list[str]) -> pd.DataFrame:
    beside = (video.path.with_suffix(suffix) for suffix in (".SRT", ".srt"))
    file = next((file for file in beside if file.is_file() and file.stat().st_size), None)
    subtitles = read_subtitles(str(file), read_text(file)) if file else None
    start = timing.start_time
    if start is None:
        clock = (subtitles and subtitles.start) or video.created or moment_in_name(video.path.stem)
        start = _true_time(clock, timing, notes)
    seconds = video.seconds.round(6)
    rows = untagged_rows(
        video.path,
        video.size,
        frame=np.arange(len(seconds)),
        time=start + as_duration(seconds),
        seconds=seconds,
    )
    if subtitles and (track := subtitles.track):
        rows[list(TAGGED)] = np.column_stack([track.at(name, seconds) for name in TAGGED])
        focal = np.nan_to_num(track.at("focal", seconds)).round(1).tolist()
        lenses = {mm: Lens.from_35mm(video.size, mm) if mm > 0 else None for mm in set(focal)}
        rows["lens"] = [lenses[millimetres] for millimetres in focal]
    if video.promised > len(rows) + 1 and video.path.suffix.lower() != ".avi":
        notes.append(f"{video.path.name} ends after {len(rows)} of its {video.promised} frames")
    return rows


def _photo_rows(photos: list[Photo], timing: Timing, notes: list[str]) -> pd.DataFrame:
    rows = pd.DataFrame(
        {
            "path": str(photo.path),
            "time": _true_time(photo.created or moment_in_name(photo.path.stem), timing, notes),
            "width": photo.size[0],
            "height_px": photo.size[1],
            "lens": photo.lens,
            **photo.pose,
        }
        for photo in photos
    ).astype({"time": "M8[ns]"})
    rows = rows.sort_values("time", kind="stable", ignore_index=True)
    return rows.assign(frame=rows.index, seconds=(rows["time"] - rows["time"].min()) / SECOND)


def _true_time(clock: datetime | None, timing: Timing, notes: list[str]) -> np.datetime64:
    if clock and clock.tzinfo is timing.zone is None:
        notes.append("the camera's clock names no zone and is taken as UTC; else give --time-zone")
    return timing.true_time(clock)


def _view_of(clip: Video | Photo, camera: Camera) -> str:
    """The same for the frames of one camera. For a drone's photo, an entry is only a correction."""
    if isinstance(clip, Video):
        return str(clip.path)
    return "" if np.isfinite(clip.pose["lat"]) else camera.name_for(clip.path) or ""


def _is_photo(file: Path) -> bool:
    return file.suffix.lower() in PHOTO_SUFFIXES


def _natural_order(file: Path) -> str:
    """Puts frame2 before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file).lower())
