"""Moments, durations and time zones as people and cameras write them. Results are naive UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from geoaqua.core.errors import InputError

NO_TIME = np.datetime64("NaT", "ns")
SECOND = np.timedelta64(1_000_000_000, "ns")

_IN_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?:[-_. T]{0,3}| at )(\d\d)[-_.:h]?(\d\d)"
    r"(?:[-_.:m]?(\d\d)(?:[.,_-]?(\d{3})|[.,](\d{1,6}))?)?(?!\d)s?[-_ .]?(Z\b|Z_|UTC|GMT)?",
    re.IGNORECASE,
)
# From 2001 to 2039, in seconds or milliseconds.
_UNIX_IN_NAME = re.compile(r"(?<![\dA-Za-z])((?:1\d|2[01])\d{8})(?:\.?(\d{3}))?(?![\dA-Za-z])")


def parse_zone(typed: str | None) -> tzinfo | None:
    """A name such as Europe/Oslo, or hours from UTC such as +08:00, -5 or UTC+8."""
    if typed is None:
        return None
    text = str(typed).strip()
    if text.upper() in ("UTC", "GMT", "Z"):
        return UTC
    found = re.fullmatch(r"(?:UTC|GMT)? ?([-+]?)(0?\d|1[0-4])(?::?([0-5]\d))?", text.upper())
    if found:
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    known = {name.lower(): name for name in available_timezones()}
    if name := known.get(text.lower().replace(" ", "_")):
        return ZoneInfo(name)
    raise InputError(f"time zone {typed}: unknown. Give a name such as Europe/Oslo, or +08:00.")


def parse_seconds(typed: str | float, option: str) -> float:
    """A duration: seconds, 500ms, 2min, 1h30m, 1:30 (minutes and seconds) or 0:01:30."""
    text = str(typed).strip().lower().replace(",", ".")
    sign, length = -1 if text.startswith("-") else 1, text.lstrip("+-")
    if re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", length):
        parts = reversed(length.split(":"))
        seconds = sum(float(part) * 60**place for place, part in enumerate(parts))
        if seconds < 1e9:
            return sign * seconds
    elif re.fullmatch(r"(\d+\.?\d* ?[a-z]+ ?)+", length):
        with suppress(ValueError, OverflowError):
            return (
                sign * pd.Timedelta(length.replace("d", "D", length.endswith("d"))).total_seconds()
            )
    raise InputError(f"{option} {typed}: not a duration. Give seconds, or 2min, 1h or 0:01:30.")


def parse_moment(typed: str | datetime | np.datetime64, option: str) -> datetime:
    try:
        return datetime.fromisoformat(str(typed).strip().upper().replace(" UTC", "Z"))
    except ValueError:
        raise InputError(
            f"{option} {typed}: not a time. Write it as 2024-05-01T12:30:00Z."
        ) from None


def in_utc(moment: datetime, zone: tzinfo | None) -> np.datetime64:
    """`zone` is that of a moment which states none; without either it is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC)
    return np.datetime64(aware.astimezone(UTC).replace(tzinfo=None), "ns")


def moment_in_name(name: str) -> datetime | None:
    """The date and time, or the Unix time, in a file's name."""
    for year, _, *others, millis, fraction, utc in _IN_NAME.findall(name):
        month, day, hour, minute, second = (int(part or 0) for part in others)
        micros = int((millis or fraction).ljust(6, "0"))
        with suppress(ValueError):
            zone = UTC if utc else None
            return datetime(int(year), month, day, hour, minute, second, micros, zone)
    if found := _UNIX_IN_NAME.search(name):
        return datetime.fromtimestamp(int(found[1]) + int(found[2] or 0) / 1000, UTC)
    return None


def as_duration(seconds: np.ndarray | float) -> np.ndarray:
    """Whole microseconds, so that sums of them print as they were typed."""
    return np.rint(np.multiply(seconds, 1e6)).astype("timedelta64[us]").astype("timedelta64[ns]")


def iso(times: np.ndarray | np.datetime64, unit: str = "ms") -> np.ndarray:
    return np.datetime_as_string(times, unit, "UTC")
