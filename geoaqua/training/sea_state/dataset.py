"""`make_dataset`: from videos and a wind log to a folder per force, as in the MUSeNet paper."""

import logging
import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT
from PIL import Image

from geoaqua.camera.camera import camera_of
from geoaqua.camera.rig import Rig
from geoaqua.core.beaufort import force_of
from geoaqua.core.errors import InputError, OutputError
from geoaqua.core.files import atomic_path
from geoaqua.core.times import SECOND, iso
from geoaqua.models.card import ModelCard
from geoaqua.models.model import Model
from geoaqua.sources.footage import Footage, PathLike, frame_files, recordings
from geoaqua.sources.timing import Timing
from geoaqua.sources.wind import MEAN_MINUTES, mean_wind, read_wind
from geoaqua.stages.sea_crops import PAPER_CROP
from geoaqua.training.class_table import some
from geoaqua.training.sea_state.dataset_record import RECORD_FILE, DatasetRecord
from geoaqua.training.sea_state.dataset_settings import DatasetSettings
from geoaqua.training.sea_state.pictures import PAPER_WINDOW, frame_crops
from geoaqua.training.sea_state.settings import DEFAULT_START
from geoaqua.training.sea_state.splits import split_groups

SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}
LIST_FILE = "pictures.csv"
# A force with under this share of the middle force's crops would shrink all others to its size.
RAREST = 0.1
_RUN_FRAMES = 16

logger = logging.getLogger("geoaqua")


def make_dataset(
    inputs: PathLike | Sequence[PathLike],
    output: str | os.PathLike[str],
    *,
    progress: Callable[[int, int], None] | None = None,
    note: Callable[[str], None] = logger.warning,
    **settings: Any,
) -> DatasetRecord:
    """Write sea-only crops to `output`/SPLIT/FORCE. `settings` are the command's options."""
    given, output = DatasetSettings.of(**settings), Path(output).expanduser()
    if given.wind is None:
        raise InputError("--wind is missing: give the weather station's log.")
    earlier = _earlier_parts(output, given.overwrite)
    videos = _labelled_videos(inputs, given, note)
    shipped = Model.load(DEFAULT_START).card
    crop = PAPER_CROP if given.paper_crops else shipped.crop or PAPER_CROP
    card = shipped.updated(window=PAPER_WINDOW, crop=crop)
    with atomic_path(output) as draft:
        pool = draft / "pool"
        pool.mkdir(parents=True)
        crops = pd.DataFrame(_cut(videos, card, pool, given.device, progress))
        if crops.empty:
            raise InputError(f"{some(videos)}: no frame shows enough sea, by daylight, to crop.")
        if empty := [name for name in videos if name not in set(crops["video"])]:
            note(f"Left out, since they show no usable sea: {some(empty)}.")
        crops = _chosen(crops, given, note)
        files = crops["split"] + "/" + crops["force"].astype(str) + "/" + crops["file"]
        for name, file in zip(crops["file"], files, strict=True):
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            (pool / name).rename(draft / file)
        shutil.rmtree(pool)
        crops.assign(file=files).drop(columns="video").to_csv(draft / LIST_FILE, index=False)
        record = DatasetRecord(
            crop=crop,
            limits=given.limits,
            wind_log=Path(given.wind).name,
            wind_height=given.wind_height,
            seed=given.seed,
            pictures={
                split: {str(force): count for force, count in sorted(counts.items())}
                for split in SHARES
                if (counts := crops["force"][crops["split"] == split].value_counts().to_dict())
            },
        )
        (draft / RECORD_FILE).write_text(record.model_dump_json(indent=2) + "\n", "utf-8")
        for folder in filter(Path.is_dir, earlier):
            shutil.rmtree(folder)
    return record


def _earlier_parts(output: Path, overwrite: bool) -> list[Path]:
    if output.is_file():
        raise OutputError(f"{output}: is a file. Choose a folder with -o.")
    parts = [output / name for name in (*SHARES, LIST_FILE, RECORD_FILE)]
    parts = [part for part in parts if part.exists()]
    if parts and not (output / RECORD_FILE).is_file():
        raise OutputError(f"{parts[0]}: was not made by this command. Choose another folder.")
    if parts and not overwrite:
        raise OutputError(f"{output}: holds a data set. Pass --overwrite to replace it.")
    return parts


def _labelled_videos(
    inputs: PathLike | Sequence[PathLike], given: DatasetSettings, note: Callable[[str], None]
) -> dict[str, Footage]:
    """By name, the frames that have a wind, with the columns `wind_ms` and `force`."""
    timing = Timing.of(given.every, None, None, given.time_zone, given.clock_offset, None)
    videos = {
        name: Footage.open(files, timing, Rig(camera_of(None), None, None))
        for name, files in recordings(frame_files(inputs)).items()
    }
    for text in dict.fromkeys(text for footage in videos.values() for text in footage.notes):
        note(f"{text[:1].upper()}{text[1:]}.")
    times = pd.concat([footage.frames["time"] for footage in videos.values()]).dropna()
    if times.empty:
        raise InputError(
            f"{some(videos)}: no frame has a time to look its wind up by. "
            "Put each video's start in its name, as in sea_20240501_123000.mp4."
        )
    wind = read_wind(
        given.wind,
        unit=given.wind_unit,
        height=given.wind_height,
        track=given.track,
        zone=given.log_time_zone,
        near=times.median().to_datetime64(),
    )
    if wind.attrs["height"] is None:
        note("The wind is taken as measured at 10 m. If it was not, give --wind-height.")
    labelled = {}
    for name, footage in videos.items():
        speeds = mean_wind(wind, _middles(footage.frames["time"]))
        frames = footage.frames.assign(wind_ms=speeds, force=force_of(speeds, given.limits))
        if len(frames := frames[np.isfinite(speeds)]):
            step = math.ceil(len(frames) / given.per_class / frames["force"].nunique())
            labelled[name] = replace(footage, frames=frames[::step].reset_index(drop=True))
    if not labelled:
        raise InputError(
            f"{given.wind}: covers {_span(wind.index.to_series())}, but the videos "
            f"{_span(times)}. Check --time-zone, --log-time-zone and --clock-offset."
        )
    if windless := [name for name in videos if name not in labelled]:
        note(f"Left out, since the log has no wind for their times: {some(windless)}.")
    return labelled


def _middles(times: pd.Series) -> np.ndarray:
    """The middle of each frame's video, or of its half hour in a longer one."""
    length = (times.max() - times.min()) / SECOND if times.notna().any() else 0
    parts = max(math.ceil(length / (60 * MEAN_MINUTES)), 1)
    part = ((times - times.min()) / SECOND // ((length + 1) / parts)).fillna(-1)
    return times.groupby(part).transform("median").to_numpy("M8[ns]")


def _span(times: pd.Series) -> str:
    return " to ".join(iso(times.agg(["min", "max"]).to_numpy("M8[ns]"), "s"))


def _cut(
    videos: dict[str, Footage],
    card: ModelCard,
    pool: Path,
    device: str,
    progress: Callable[[int, int], None] | None,
) -> Iterator[dict[str, Any]]:
    """Writes each crop under the paper's kind of name, and yields its row."""

    def cut_run(video: str, footage: Footage) -> list[dict[str, Any]]:
        rows = []
        for frame, image in zip(footage.frames.to_dict("records"), footage.images(), strict=True):
            crops = () if image is None else frame_crops(image, card, device, only_sea=True)
            for letter, crop in zip(ascii_uppercase, crops, strict=False):
                file = f"{video}_F{letter}_{frame['frame']}.png"
                Image.fromarray(crop).save(pool / file, compress_level=1)
                rows.append(
                    {
                        "file": file,
                        "video": video,
                        "frame": frame["frame"],
                        "time": iso(frame["time"].to_datetime64()),
                        "wind_ms": round(frame["wind_ms"], 2),
                        "force": int(frame["force"]),
                    }
                )
        return rows

    runs = [(name, own.part(run)) for name, own in videos.items() for run in own.runs(_RUN_FRAMES)]
    counts = np.cumsum([len(footage.frames) for _, footage in runs]).tolist()
    with ThreadPoolExecutor(CPU_COUNT) as threads:
        for done, rows in zip(counts, threads.map(cut_run, *zip(*runs, strict=True)), strict=True):
            yield from rows
            if progress:
                progress(done, counts[-1])


def _chosen(
    crops: pd.DataFrame, given: DatasetSettings, note: Callable[[str], None]
) -> pd.DataFrame:
    """The crops to keep, with the column `split`."""
    counts = crops["force"].value_counts()
    if given.balance and (rare := sorted(counts.index[counts < RAREST * counts.median()])):
        note(f"Left out, as too rare to balance: force {some(rare)}. --no-balance keeps all.")
        crops = crops[~crops["force"].isin(rare)]
    labels, videos = crops["force"].astype(str).tolist(), crops["video"].tolist()
    parts = split_groups(labels, videos, list(SHARES.values()), given.seed)
    crops = crops.assign(split=np.array(list(SHARES))[parts])
    sizes = pd.crosstab(crops["force"], crops["split"]).reindex(columns=list(SHARES), fill_value=0)
    if lacking := list(sizes.index[(sizes == 0).any(axis=1)]):
        note(f"Not in every split, which takes three videos: force {some(lacking)}.")
    per_class = given.per_class
    if given.balance:
        per_class = min(per_class, (sizes.where(sizes > 0) / pd.Series(SHARES)).min(axis=None))
    # Videos take turns, so that a long one does not crowd out the others.
    shuffled = crops.sample(frac=1, random_state=given.seed)
    turns = shuffled.groupby(["force", "video"]).cumcount().sort_values(kind="stable")
    place = shuffled.loc[turns.index].groupby(["force", "split"]).cumcount().sort_index()
    return crops[place < (crops["split"].map(SHARES) * per_class).round().clip(lower=1)]
