"""The times in a table, in whichever form its columns give them."""

import re
import warnings
from datetime import tzinfo

import numpy as np
import pandas as pd

from geoaqua.core.errors import InputError
from geoaqua.core.tables import Table
from geoaqua.core.times import NO_TIME, as_duration, parse_zone

_PARTS = ("year", "month", "day", "hour", "minute", "second")
TIME_HEADINGS = {
    "time": r"(utc|gmt|gps|unix|iso|local)?(date(and)?)?time(stamp)?|utc|gmt|epoch|unix|t|zeit",
    "date": r"(utc|gps|local)?date|datum",
    "year": r"year|yyyy|yy|yr",
    "month": r"month|mo|mon",
    "day": r"day|dd|dy",
    "hour": r"hour|hh|hr",
    "minute": r"minute|min|mn",
    "second": r"second|sec|ss",
}
_DAY = np.timedelta64(1, "D")
_NUMERIC_DATE = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b"
_ZONED = r"(?:Z|:\d\d(?:\.\d+)? ?[-+]\d\d(?::?\d\d)?)$"
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "ns")


def has_times(table: Table) -> bool:
    return "time" in table or "date" in table or all(part in table for part in _PARTS[:4])


def read_times(table: Table, near: np.datetime64, zone: tzinfo | None = None) -> np.ndarray:
    """UTC for each row, and NaT for an empty cell.

    Args:
        near: A moment that the table should cover, or NaT. It gives the date to bare times of
            day, and tells 01/02 from 02/01.
        zone: That of times which state none, in the cell or the heading. By default UTC.
    """
    if "time" not in table and "date" not in table:
        parts = {part: table.numbers(part) for part in _PARTS if part in table}
        times = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
        table.refuse("day", times.isna(), "is not part of a date")
        return _localized(times, zone)
    column = "time" if "time" in table else "date"
    if stated := re.search(r"(UTC|GMT)( ?[-+]\d[\d:]*)?", table.headings[column].upper()):
        zone = parse_zone(stated[0])
    text = table.cells[column]
    if "date" in table and column == "time":
        is_dated = text.str.contains(r"\d{4}-|\d/\d") | (text == "")
        text = text.mask(~is_dated & text.str.fullmatch(r"\d{5}(\.\d+)?"), "0" + text)
        text = text.where(is_dated, table.cells["date"].replace("", None).ffill() + " " + text)
    elif is_plain_number(table, column) and not text.str.fullmatch(r"(19|20)\d{10}(\d\d)?").any():
        return _counted(table, column, zone)
    text = text.str.upper().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    text = text.str.replace(r" ?(UTC|GMT)$", "Z", regex=True)
    text = text.str.replace(r" ?(?:UTC|GMT)([-+]\d)", r"\1", regex=True)

    if (text.str.match(r"\d\d?:\d\d") | (text == "")).all():
        clock = _parsed(table, column, text.mask(text != "", "2000-01-01 " + text), zone)
        return dated(clock - np.datetime64("2000-01-01", "ns"), near, str(table.path))
    return _parsed(table, column, _year_first(table, column, text, near), zone)


def is_plain_number(table: Table, column: str) -> bool:
    return bool(table.cells[column].str.fullmatch(r"(-?\d+([.,]\d*)?([eE]\+?\d+)?)?").all())


def dated(since_midnight: np.ndarray, near: np.datetime64, source: str) -> np.ndarray:
    """Times of day, which may run through midnight, on the day that brings them nearest `near`."""
    if np.isnat(near):
        raise InputError(
            f"{source}: its times have no date, nor have the frames. Give --start-time."
        )
    seconds = since_midnight / np.timedelta64(1, "s")
    known = np.isfinite(seconds)
    seconds[known] = np.unwrap(seconds[known], period=86_400)
    middle = as_duration((np.nanmin(seconds) + np.nanmax(seconds)) / 2)
    return (near - middle + _DAY.astype("m8[h]") // 2).astype("M8[D]") + as_duration(seconds)


def _counted(table: Table, column: str, zone: tzinfo | None) -> np.ndarray:
    """Unix time in seconds or a finer unit, or a spreadsheet's days."""
    counts = table.numbers(column)
    typical = np.nanmedian(counts)
    if 20_000 < typical < 80_000:
        days = _SPREADSHEET_EPOCH + as_duration(np.round(counts * 86_400, 3))
        return _localized(pd.Series(days), zone)
    for per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < typical / per_second < 4e9:
            return np.datetime64(0, "ns") + as_duration(counts / per_second)
    table.refuse(column, np.isfinite(counts), "is not a date and time")
    return np.full(len(counts), NO_TIME)


def _year_first(table: Table, column: str, text: pd.Series, near: np.datetime64) -> pd.Series:
    text = text.str.replace(r"^(\d{4})[/.:](\d\d?)[/.:](\d\d?)", r"\1-\2-\3", regex=True)
    if not text.str.match(_NUMERIC_DATE).any():
        return text
    first, mark, second, year = (part for _, part in text.str.extract(_NUMERIC_DATE).items())
    year = year.where(year.str.len() == 4, "20" + year)
    clock = text.str.replace(_NUMERIC_DATE + ",?", "", regex=True)
    readings = [year + "-" + month + "-" + day for day, month in ((first, second), (second, first))]
    days = [pd.to_datetime(one.dropna(), format="%Y-%m-%d", errors="coerce") for one in readings]
    fits = [bool(one.notna().all()) for one in days]
    if (mark == ".").any() or days[0].equals(days[1]):  # Nobody writes the month first with dots.
        fits[1] = False
    elif all(fits):
        fits = [bool((abs(one - near) < 2 * _DAY).any()) for one in days]
        if fits[0] == fits[1]:
            cause = "may have the day or the month first; write dates as 2024-05-01"
            table.refuse("date" if "date" in table else column, first.notna(), cause)
    return (readings[fits[1]] + clock).fillna(text)


def _parsed(table: Table, column: str, text: pd.Series, zone: tzinfo | None) -> np.ndarray:
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    is_other = times.isna() & text.str.contains(r"\d{4}|\d-[A-Z]{3}-\d")
    if is_other.any():
        with warnings.catch_warnings(action="ignore"):  # of zones it does not know, refused below
            others = pd.to_datetime(text[is_other], format="mixed", utc=True, errors="coerce")
        times = times.fillna(others.mask(text[is_other].str.contains(r" [A-Z]{3,4}$")))
    is_sound = times.dt.year.between(1900, 2200)
    table.refuse(column, ~is_sound & (text != ""), "is not a time such as 2024-05-01T12:30:00Z")
    clock = times.dt.tz_localize(None)
    if zone is None:
        return clock.to_numpy("M8[ns]")
    return np.where(text.str.contains(_ZONED), clock.to_numpy("M8[ns]"), _localized(clock, zone))


def _localized(clock: pd.Series, zone: tzinfo | None) -> np.ndarray:
    """In the hour that a change from summer time repeats, rows have no time."""
    zoned = clock.dt.tz_localize(zone or "UTC", ambiguous="NaT", nonexistent="NaT")
    return zoned.dt.tz_convert(None).to_numpy("M8[ns]")
