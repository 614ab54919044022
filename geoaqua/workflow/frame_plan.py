"""What is settled for all frames before any is decoded: names, mosaics and the map's cell size."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from geoaqua.camera.view import View
from geoaqua.core.errors import InputError
from geoaqua.core.times import SECOND, iso
from geoaqua.products.overlays import SHEET_FRAMES
from geoaqua.products.patches import sea_in
from geoaqua.sources.photos import PHOTO_SUFFIXES

MOSAICS = ("time", "all", "none")
_SAME_MOMENT = 2 * SECOND
_ROUND_SIZES = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 5]).ravel().round(3)


def planned(
    frames: pd.DataFrame, mosaic: str, shows_all: bool, sheet_frames: int = SHEET_FRAMES
) -> pd.DataFrame:
    """With each frame's `until`, its `label` for files, the name of its `mosaic` or '', whether it
    `is_on_sheet`, and whether it `is_shown` there or in a video.
    """
    steps = -frames.groupby("view", observed=True)["time"].diff(-1)
    usual = steps[steps > 0 * SECOND].median()
    usual = SECOND if pd.isna(usual) else usual
    # A frame lasts until the next, but not through a night.
    until = frames["time"] + steps.where((steps > 0 * SECOND) & (steps <= 2 * usual), usual)

    paths = [Path(path) for path in frames["path"].unique()]
    uses = Counter(path.stem.lower() for path in paths)
    patterns = {
        str(path): (path.stem if uses[path.stem.lower()] == 1 else f"{path.stem}_{number}")
        for number, path in enumerate(paths)
    }
    is_photo = {str(path): path.suffix.lower() in PHOTO_SUFFIXES for path in paths}
    labels = [
        patterns[path] if is_photo[path] else f"{patterns[path]}_{number:06}"
        for path, number in zip(frames["path"], frames["frame"], strict=True)
    ]
    names = _by_moment(frames) if mosaic == "time" else "mosaic" * (mosaic == "all")
    is_on_sheet = np.zeros(len(frames), bool)
    is_on_sheet[np.linspace(0, len(frames) - 1, sheet_frames).round().astype(int)] = True
    frames = frames.assign(until=until, label=labels, mosaic=names, is_on_sheet=is_on_sheet)
    return frames.assign(is_shown=is_on_sheet | shows_all)


def default_resolution(frames: pd.DataFrame, name: str) -> float:
    """A round cell size at which a typical frame's map has about as many cells across as it has."""
    usable = frames[
        frames["lens"].notna()
        & frames["height"].notna()
        & (frames["tilt"].notna() | frames["horizon"])
    ]
    sizes = []
    for frame in usable.iloc[:: len(usable) // 5 + 1].itertuples():
        tilt, swing = (90, 0) if frame.horizon else (frame.tilt, frame.swing)
        view = View(
            frame.lens, tilt, swing, height=frame.height, max_range=np.nan_to_num(frame.max_range)
        )
        if footprint := sea_in(view, frame.lens.size[::-1]).footprint:
            west, south, east, north = footprint.bounds
            sizes.append(max(east - west, north - south) / max(frame.lens.size))
    if not sizes:
        raise InputError(
            f"{name}: --rectify needs a lens, a height and a tilt at which the sea is in view, and "
            "no frame has them. Give a --camera file."
        )
    return float(_ROUND_SIZES[np.abs(np.log(_ROUND_SIZES / np.median(sizes))).argmin()])


def _by_moment(frames: pd.DataFrame) -> pd.Series:
    """A name for the frames that different cameras took together."""
    names = pd.Series("", frames.index, object)
    if frames["view"].nunique() < 2:
        return names
    timed = frames.dropna(subset="time").sort_values("time", kind="stable")
    groups: list[tuple[np.datetime64, dict[str, int]]] = []
    for index, time, view in zip(timed.index, timed["time"].to_numpy(), timed["view"], strict=True):
        if not groups or view in groups[-1][1] or time - groups[-1][0] > _SAME_MOMENT:
            groups.append((time, {}))
        groups[-1][1][view] = index
    for time, members in groups:
        if len(members) > 1:
            stamp = str(iso(time)).replace("-", "").replace(":", "").replace(".000Z", "Z")
            names.loc[list(members.values())] = stamp
    return names
