"""NMEA 0183 logs: position, motion, attitude and wind, each at the time of the fix before it."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, reduce
from operator import xor

import numpy as np

from geoaqua.camera.track import Track, clock_seconds
from geoaqua.core.beaufort import KNOT
from geoaqua.core.errors import InputError
from geoaqua.core.table_times import dated
from geoaqua.core.times import as_duration

# Loggers put their own stamps before the $, and a line cut short has no checksum to fail.
_SENTENCE = re.compile(r"\$(([A-Z]{2}[A-Z]{3}),[^$*\r\n]*)(?:\*([0-9A-Fa-f]{2}))?")
_TIME_FIELD = {"RMC": 1, "GGA": 1, "GNS": 1, "ZDA": 1, "GLL": 5, "SHR": 1}
_WIND_KINDS = ("MWV", "MWD", "MDA", "VWR", "VWT")
_KINDS = {*_TIME_FIELD, *_WIND_KINDS, "HDT", "THS", "HDG", "VTG", "XDR"}
_SPEED_UNITS = {"N": KNOT, "M": 1.0, "K": 1 / 3.6, "S": 0.44704}


def is_nmea(text: str) -> bool:
    return _SENTENCE.search(text) is not None


def read_nmea(source: str, text: str, near: np.datetime64) -> Track:
    """A log without a date is put on the day nearest `near`."""
    ticks: list[float] = []  # seconds since midnight, one for each new time in the log
    dates: dict[int, float] = {}  # by tick, in seconds since 1970
    readings: dict[str, array[float]] = defaultdict(lambda: array("d"))  # tick, value, tick...
    variation = np.nan
    for kind, fields in _sentences(text):
        with suppress(ValueError, IndexError):  # Empty fields are usual.
            if kind in _TIME_FIELD:
                stamp = fields[_TIME_FIELD[kind]]
                tick = int(stamp[:2]) * 3600 + int(stamp[2:4]) * 60 + float(stamp[4:])
                if not ticks or tick != ticks[-1]:
                    ticks.append(tick)
            for name, value in list(_values(kind, fields, variation)) if ticks else ():
                readings[name].extend((len(ticks) - 1, value))
            if kind == "RMC" and fields[2] == "A":
                dates[len(ticks) - 1] = _midnight(fields[9])
                variation = _signed(fields[10], fields[11])
            elif kind == "ZDA":
                day = "".join([fields[2], fields[3], fields[4][-2:]])
                dates.setdefault(len(ticks) - 1, _midnight(day))
    if not ticks:
        raise InputError(f"{source}: has no NMEA sentence with a time (RMC, GGA, GLL or ZDA).")
    moments = _moments(np.array(ticks), dates, near, source)
    readings["heading"] = readings["heading"] or readings["compass"]
    readings.pop("compass", None)
    series = {}
    for name, pairs in readings.items():
        if pairs:
            tick_of, values = np.reshape(pairs, (-1, 2)).T
            series[name] = _spread(moments, tick_of.astype(int), name), values
    return Track.of(source, "time", series)


@lru_cache(maxsize=4)
def _midnight(day: str) -> float:
    return datetime.strptime(day, "%d%m%y").replace(tzinfo=UTC).timestamp()


def _sentences(text: str) -> Iterator[tuple[str, list[str]]]:
    has_checksums = re.search(r"\*[0-9A-Fa-f]{2}\b", text[:20_000]) is not None
    for found in _SENTENCE.finditer(text):
        body, kind, checksum = found[1], found[2][2:], found[3]
        if kind not in _KINDS:
            continue
        if int(checksum, 16) == reduce(xor, body.encode()) if checksum else not has_checksums:
            yield kind, body.strip().split(",")


def _values(kind: str, fields: list[str], variation: float) -> Iterator[tuple[str, float]]:
    if kind == "RMC" and fields[2] == "A":
        yield from _position(fields[3:7])
        yield "course", float(fields[8] or "nan")
        yield "speed", float(fields[7] or "nan") * KNOT
    elif kind in ("GGA", "GNS") and fields[6].strip("0N"):
        yield from _position(fields[2:6])
    elif kind == "GLL" and fields[6] == "A":
        yield from _position(fields[1:5])
    elif kind == "VTG":
        yield "course", float(fields[1] or "nan")
        yield "speed", _speed(fields[5:9])
    elif kind in _WIND_KINDS:
        yield from _wind(kind, fields)
    elif kind == "HDT" or (kind == "THS" and fields[2] != "V"):
        yield "heading", float(fields[1])
    elif kind == "HDG":
        # Magnetic, so of no use unless this sentence or the receiver gives the variation.
        variation = _signed(fields[4], fields[5]) if fields[4] else variation
        yield "compass", float(fields[1]) + _signed(fields[2] or "0", fields[3]) + variation
    elif kind == "SHR":
        for name, index in (("heading", 2), ("roll", 4), ("pitch", 5)):
            yield name, float(fields[index] or "nan")
    elif kind == "XDR":
        names = {"ROLL": "roll", "PITCH": "pitch", "PTCH": "pitch"}
        for index, field in enumerate(fields):
            if field.upper() in names and fields[index - 1] == "D":
                yield names[field.upper()], float(fields[index - 2])


def _wind(kind: str, fields: list[str]) -> Iterator[tuple[str, float]]:
    if kind == "MWV" and fields[5:] == ["V"]:
        return
    speed = _speed(fields[{"MWD": 5, "MDA": 17}.get(kind, 3) :])
    if kind == "VWR" or (kind == "MWV" and fields[2] == "R"):
        if np.isfinite(speed):
            yield "wind_angle", float(fields[1]) * (-1 if fields[2] == "L" else 1)
            yield "apparent_wind", speed
    elif kind != "MWV" or fields[2] == "T":
        yield "true_wind", speed


def _speed(fields: list[str]) -> float:
    """In m/s, from the first of some pairs of a value and its unit that is filled in."""
    pairs = zip(fields[::2], fields[1::2], strict=False)
    speeds = (float(v) * _SPEED_UNITS[unit] for v, unit in pairs if v and unit in _SPEED_UNITS)
    return next(speeds, np.nan)


def _position(fields: list[str]) -> Iterator[tuple[str, float]]:
    for name, value, side in (("lat", *fields[:2]), ("lon", *fields[2:])):
        degrees, minutes = divmod(float(value), 100)
        yield name, _signed(degrees + minutes / 60, side)


def _signed(value: str | float, side: str) -> float:
    return -float(value) if side in ("S", "W") else float(value)


def _moments(
    ticks: np.ndarray, dates: dict[int, float], near: np.datetime64, source: str
) -> np.ndarray:
    if not dates:
        return clock_seconds(dated(as_duration(ticks), near, source))
    # Each time counts on from the latest one that came with a date.
    anchors = np.array(sorted(dates))
    midnights = np.array([dates[anchor] for anchor in anchors.tolist()])
    own = np.maximum(np.searchsorted(anchors, np.arange(len(ticks)), "right") - 1, 0)
    running = np.unwrap(ticks, period=86_400)
    return midnights[own] + ticks[anchors[own]] + running - running[anchors[own]]


def _spread(moments: np.ndarray, tick_of: np.ndarray, name: str) -> np.ndarray:
    """A gyro that reports several times between two fixes does so at even steps."""
    if name in ("lon", "lat", "course", "speed") or len(moments) < 2:
        return moments[tick_of]
    first, last = (np.searchsorted(tick_of, tick_of, side) for side in ("left", "right"))
    share = (np.arange(len(tick_of)) - first) / (last - first)
    return moments[tick_of] + share * np.median(np.diff(moments))
