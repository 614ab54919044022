"""Reads tracks from tables, GPX, NMEA and DJI subtitles, and tides from tables."""

import io
import re
from collections.abc import Callable
from datetime import tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from geoaqua.camera.dji import read_subtitles
from geoaqua.camera.nmea import is_nmea, read_nmea
from geoaqua.camera.track import Clock, Track, clock_seconds
from geoaqua.core.errors import InputError
from geoaqua.core.table_times import TIME_HEADINGS, has_times, is_plain_number, read_times
from geoaqua.core.tables import DEGREES, METRES, Table, read_table, read_text
from geoaqua.core.times import NO_TIME

_SENSOR = r"(ship|vessel|boat|gps|gnss|pos|nav|mru|imu|ins|vru|gyro|true|seapath|posmv|\d)*"
POSITION_HEADINGS = {
    "lat": rf"{_SENSOR}lat(itude)?|breite",
    "lon": rf"{_SENSOR}(lon|lng|long|longt?itude)|l(ä|ae)nge",
}
_ANGLE_HEADINGS = {
    "heading": rf"{_SENSOR}(heading|hdg|hdt|head|gyro|yaw)(angle)?",
    "course": rf"{_SENSOR}(cog|course(overground)?)",
    "pitch": rf"{_SENSOR}pitch(angle)?",
    "roll": rf"{_SENSOR}roll(angle)?",
    "azimuth": r"(camera)?azimuth",
    "tilt": r"(camera)?tilt",
    "swing": r"(camera)?swing",
}
_LENGTH_HEADINGS = {"heave": rf"{_SENSOR}heave", "height": r"(camera)?height"}
_COUNT_HEADINGS = {
    "seconds": r"seconds|elapsed(time|seconds)?",
    "frame": r"frame(number|no|index)?",
}
_SIDE_HEADINGS = {"lat_side": r"ns|lat(dir|hem|ref)\w*", "lon_side": r"ew|long?(dir|hem|ref)\w*"}
_LEVEL_HEADING = (
    r"(water|sea|tide|tidal)?(level|height|elevation)|tide|wl|z|ssh|eta|value|verified|prediction"
)


def read_once[T](read: Callable[..., T], path: Path, near: np.datetime64, **options: Any) -> T:
    """A log that needs no date from the frames is read once for all the videos of a cruise."""
    try:
        remembered: T = _self_dated(read, path, path.stat().st_mtime_ns, **options)
    except (InputError, OSError):
        return read(path, near=near, **options)
    return remembered


@lru_cache(maxsize=3)  # a track, a tide and a wind
def _self_dated(read: Callable[..., Any], path: Path, _changed: int, **options: Any) -> Any:
    return read(path, **options)


def read_track(path: Path, near: np.datetime64 = NO_TIME, zone: tzinfo | None = None) -> Track:
    """`near` and `zone` settle times that the file leaves open, as in `read_times`."""
    text = read_text(path)
    start = text[:20_000]
    if re.search(r"<(\w+:)?gpx\b", start):
        return _read_gpx(path, text)
    if re.search(r"\d --> \d", start):
        return read_subtitles(str(path), text).require_track()
    if is_nmea(start):
        return read_nmea(str(path), text, near)
    headings = POSITION_HEADINGS | _ANGLE_HEADINGS | _LENGTH_HEADINGS | _COUNT_HEADINGS
    table = read_table(path, TIME_HEADINGS | headings | _SIDE_HEADINGS, text)
    values = {name: table.numbers(name, DEGREES) for name in _ANGLE_HEADINGS if name in table}
    for name, angles in values.items():
        table.refuse(name, np.abs(angles) > 720, "is not an angle")
        if {"mag", "magnetic"} & set(table.unit_words(name)):
            table.refuse(name, np.isfinite(angles), "is magnetic, and needs its variation added")
    values |= {name: table.numbers(name, METRES) for name in _LENGTH_HEADINGS if name in table}
    if "lat" in table or "lon" in table or not values:
        values["lon"], values["lat"] = read_positions(table)
    clock, moments = _moments(table, near, zone)
    return Track.of(str(path), clock, {name: (moments, one) for name, one in values.items()})


def read_positions(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes."""
    found = []
    for name, limit in (("lon", 360), ("lat", 90)):
        if name not in table:
            table.missing(name)
        values = table.coordinates(name, limit)
        if f"{name}_side" in table:
            is_negative = table.cells[f"{name}_side"].str.upper().str.startswith(("S", "W"))
            values = np.where(is_negative, -np.abs(values), values)
        found.append(values)
    return found[0], found[1]


def read_tide(path: Path, near: np.datetime64 = NO_TIME, zone: tzinfo | None = None) -> Track:
    """A track of `level`, in metres."""
    table = read_table(path, TIME_HEADINGS | {"level": _LEVEL_HEADING})
    if "level" not in table:
        table.missing("water_level")
    clock, moments = _moments(table, near, zone)
    return Track.of(str(path), clock, {"level": (moments, table.numbers("level", METRES))})


def _moments(table: Table, near: np.datetime64, zone: tzinfo | None) -> tuple[Clock, np.ndarray]:
    if "time" in table and "date" not in table and is_plain_number(table, "time"):
        seconds = table.numbers("time")
        if (seconds < 20_000).any():  # too early for a date in any count
            return "seconds", seconds
    if has_times(table):
        return "time", clock_seconds(read_times(table, near, zone))
    if "seconds" in table:
        return "seconds", table.numbers("seconds")
    if "frame" not in table:
        table.missing("time, seconds or frame")
    return "frame", table.numbers("frame")


def _read_gpx(path: Path, text: str) -> Track:
    if "<!ENTITY" in text:
        raise InputError(f"{path}: declares XML entities, which GPX has no use for. Remove them.")
    points = []
    try:
        for _, element in ElementTree.iterparse(io.StringIO(text.lstrip())):
            if element.tag.rpartition("}")[2] == "trkpt":
                inner = {one.tag.rpartition("}")[2].lower(): one.text for one in element.iter()}
                points.append(inner | element.attrib)
                element.clear()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid GPX ({error}). Export it again.") from error
    names = ["time", "lon", "lat", "heading", "course"]
    cells = pd.DataFrame(points, columns=names, dtype="str").fillna("")
    if not (cells["time"] != "").any():
        raise InputError(f"{path}: has no track points with times. Export the track, not a route.")
    cells = cells.apply(lambda column: column.str.strip()).set_axis(cells.index + 1)
    table = Table(path, cells, {name: name for name in names}, row_word="point")
    moments = clock_seconds(read_times(table, NO_TIME))
    values = {name: table.numbers(name) for name in ("heading", "course")}
    values["lon"], values["lat"] = read_positions(table)
    return Track.of(str(path), "time", {name: (moments, one) for name, one in values.items()})
