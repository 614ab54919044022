"""Wind logs of weather stations, buoys and ships, as the true wind at 10 m."""

import os
from datetime import tzinfo
from pathlib import Path

import numpy as np
import pandas as pd

from geoaqua.camera.logs import read_track
from geoaqua.camera.nmea import is_nmea, read_nmea
from geoaqua.camera.place import GEOD
from geoaqua.camera.track import Track, clock_seconds
from geoaqua.core.errors import InputError
from geoaqua.core.tables import read_text
from geoaqua.core.times import NO_TIME, as_duration, parse_zone
from geoaqua.sources.wind_tables import read_wind_table

REFERENCE_HEIGHT = 10.0
# Of the wind's rise with height in neutral air over the sea.
PROFILE_EXPONENT = 0.11
HEIGHTS = (0.5, 300.0)
MEAN_MINUTES = 30
FEWEST_MINUTES = 10
LONGEST_GAP_MINUTES = 70  # an hourly log has no gaps
_MOTION_SPAN = 5.0  # seconds on either side


def read_wind(
    path: str | os.PathLike[str],
    *,
    unit: str | None = None,
    height: float | None = None,
    track: Track | str | os.PathLike[str] | None = None,
    zone: tzinfo | str | None = None,
    near: np.datetime64 = NO_TIME,
) -> pd.Series:
    """The true wind at 10 m in m/s, on a rising index of UTC times without a zone.

    Args:
        path: A table, an NDBC text file or an NMEA log.
        unit: That of a table whose heading names none. It is never guessed.
        height: Of the anemometer above the sea, in metres. By default what the heading says,
            as `U10` and `wind_speed_4m` do, or else 10. `attrs["height"]` is then None.
        track: The ship's, for an apparent wind in a log that lacks the ship's motion.
        zone: That of times which state none. By default UTC.
        near: A moment that the log covers, which gives bare times of day their date.
    """
    path = Path(path).expanduser()
    zone = parse_zone(zone) if isinstance(zone, str) else zone
    text = read_text(path)
    if is_nmea(text[:20_000]):
        log, stated_height = read_nmea(str(path), text, near), None
    else:
        log, stated_height = read_wind_table(path, text, unit, near, zone)
    if "true_wind" in log:
        moments, speed = log.series["true_wind"]
    elif "apparent_wind" in log:
        moments = log.series["apparent_wind"][0]
        if isinstance(track, str | os.PathLike):
            track = read_track(Path(track).expanduser(), _times(moments)[len(moments) // 2], zone)
        speed = _true_wind(log, track)
    else:
        raise InputError(f"{path}: holds no wind reading with a time. Check that it is the log.")
    height = _height(path, height, stated_height)
    at_ten_metres = speed * (REFERENCE_HEIGHT / (height or REFERENCE_HEIGHT)) ** PROFILE_EXPONENT
    index = pd.DatetimeIndex(_times(moments), name="time")
    wind = pd.Series(at_ten_metres, index, name="wind_ms").dropna()
    if wind.empty:
        raise InputError(f"{path}: no apparent wind has both its angle and the ship's speed.")
    wind.attrs["height"] = height
    return wind


def mean_wind(wind: pd.Series, times: np.ndarray) -> np.ndarray:
    """The mean over the half hour around each time; NaN where under ten minutes are covered."""
    if np.isnat(times).all():
        return np.full(len(times), np.nan)
    # A long log is asked once for each of many videos.
    reach = np.timedelta64(MEAN_MINUTES + LONGEST_GAP_MINUTES, "m")
    first, last = wind.index.searchsorted([np.nanmin(times) - reach, np.nanmax(times) + reach])
    wind = wind.iloc[max(first - 1, 0) : last + 1]
    by_minute = wind.groupby(pd.DatetimeIndex(wind.index).round("min")).mean()
    known = clock_seconds(by_minute.index.to_numpy("M8[ns]")) / 60
    offsets = np.arange(MEAN_MINUTES) - (MEAN_MINUTES - 1) / 2
    minutes = clock_seconds(times)[:, None] / 60 + offsets
    gaps = np.diff(known, prepend=-np.inf, append=np.inf)[np.searchsorted(known, minutes)]
    is_covered = gaps <= LONGEST_GAP_MINUTES
    total = np.where(is_covered, np.interp(minutes, known, by_minute.to_numpy()), 0).sum(axis=1)
    count = is_covered.sum(axis=1)
    return total / np.where(count >= FEWEST_MINUTES, count, np.nan)


def _times(moments: np.ndarray) -> np.ndarray:
    return np.datetime64(0, "ns") + as_duration(moments)


def _height(path: Path, given: float | None, stated: float | None) -> float | None:
    if given is not None and stated is not None and abs(given - stated) > 0.5:
        raise InputError(
            f"{path}: its heading puts the wind at {stated:g} m, not {given:g} m. "
            "Leave out --wind-height, or correct the heading."
        )
    height = stated if given is None else given
    if height is not None and not HEIGHTS[0] <= height <= HEIGHTS[1]:
        raise InputError(
            f"{path}: an anemometer at {height:g} m is not plausible. Give --wind-height in "
            f"metres above the sea, from {HEIGHTS[0]:g} to {HEIGHTS[1]:g}."
        )
    return height


def _true_wind(log: Track, track: Track | None) -> np.ndarray:
    """The apparent wind, less the wind of the ship's own motion."""
    moments, apparent = log.series["apparent_wind"]
    if "wind_angle" not in log:
        raise InputError(
            f"{log.source}: has an apparent wind without its angle from the bow. "
            "Add a column `awa`, or the true wind as `tws`."
        )
    angle = pd.Series(log.series["wind_angle"][1], log.series["wind_angle"][0]).reindex(moments)
    speed, course, heading = np.full((3, len(moments)), np.nan)
    for source in (log, track):
        if source is not None and source.clock == "time":
            found = np.array([*_motion(source, moments), source.at("heading", moments)])
            own = np.array([speed, course, heading])
            speed, course, heading = np.where(np.isnan(own), found, own)
    if np.isnan(speed).all():
        raise InputError(
            f"{log.source}: its wind is apparent, and the ship's speed at those times is unknown. "
            "Give a --track that covers them, or a column with its unit, such as `sog (kn)`."
        )
    # Without both a heading and a course, the ship is taken to go where it points.
    off_course = np.radians(angle.to_numpy() + np.nan_to_num(heading - course))
    return np.hypot(apparent * np.cos(off_course) - speed, apparent * np.sin(off_course))


def _motion(track: Track, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Speed in m/s and course over the ground: as logged, or else from the positions."""
    if "speed" in track or "lon" not in track:
        return track.at("speed", moments), track.course_at(moments)
    fixes = track.series["lon"][0]
    ends = [np.clip(moments + side * _MOTION_SPAN, fixes[0], fixes[-1]) for side in (-1, 1)]
    lon, lat = ([track.at(name, end) for end in ends] for name in ("lon", "lat"))
    distance = GEOD.inv(lon[0], lat[0], lon[1], lat[1])[2]
    seconds = np.where(ends[1] > ends[0], ends[1] - ends[0], np.nan)
    return distance / seconds, track.course_at(moments)
