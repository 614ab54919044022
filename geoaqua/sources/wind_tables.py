"""The wind in a table: which column it is, and in what unit."""

import re
from datetime import tzinfo
from pathlib import Path

import numpy as np

from geoaqua.camera.logs import POSITION_HEADINGS, read_positions
from geoaqua.camera.track import Track, clock_seconds
from geoaqua.core.beaufort import KNOT
from geoaqua.core.errors import InputError
from geoaqua.core.table_times import TIME_HEADINGS, has_times, read_times
from geoaqua.core.tables import DEGREES, METRES, Table, read_table

# Each unit's ways of being written, without spaces and signs, and its size in m/s.
_UNITS = {
    "m/s": (r"m(et(er|re)s?)?(p|per)?s(ec(ond)?)?1?", 1.0),
    "kn": (r"kn|kts?|knots?|knoten", KNOT),
    "km/h": (r"km?(p|per)?h(r|our)?1?", 1 / 3.6),
    "mph": (r"mi?(les)?(p|per)?h(r|our)?1?", 0.44704),
    "ft/s": (r"f(ee)?t?(p|per)?s(ec(ond)?)?1?", 0.3048),
    "cm/s": (r"cm(p|per)?s(ec)?1?", 0.01),
}
_IN_UNIT = "(in)?(" + "|".join(spelling for spelling, _ in _UNITS.values()) + ")?"
_MEAN = r"(avg|ave|average|mean|\d+min)*"
_AFTER = rf"{_MEAN}((at)?\d+(m|ft))?{_MEAN}{_IN_UNIT}"
_WIND = r"(wind(speed|spd|sp|velocity|vel|geschwindigkeit)?|wspd|wspeed|ws)"
_APPARENT = r"(apparent|app|relative|rel)"
_ANGLE = r"(angle|dir|direction)"
_HEADINGS = {
    "tws": rf"{_MEAN}(true{_WIND}|{_WIND}true|windtruespeed|tws|u10n?){_AFTER}",
    "aws": rf"{_MEAN}({_APPARENT}{_WIND}|{_WIND}{_APPARENT}(speed)?|aws|rws){_AFTER}",
    "wind_speed": rf"{_MEAN}{_WIND}{_AFTER}|sknt",
    "awa": rf"{_APPARENT}wind{_ANGLE}|wind{_ANGLE}{_APPARENT}|wind{_APPARENT}{_ANGLE}|awa|rwd",
    "v10": rf"v10n?{_AFTER}",
    "sog": rf"(sog|speedoverground|(ship|boat|vessel|gps)speed){_IN_UNIT}",
    "speed": rf"{_MEAN}speed{_AFTER}",
    "heading": r"(ship|true)?(heading|hdg|hdt)",
    "course": r"cog|course(overground)?",
    "unit": r"(wind)?(speed)?units?",
}
_SHIP_COLUMNS = {"awa", "heading", "course", "lat", "lon"}
_FILL_VALUES = (99.9, 999.0, 999.9, 9999.0, 9999.9, -99.0, -99.9, -999.9)
_STRONGEST = 98.0  # m/s; NDBC marks a missing wind with 99
# Headings are matched without their brackets, but these words there change what a column is.
_QUALIFIED = re.compile(
    rf" ?[(\[][^()\[\]\n]*?\b(max\w*|(?<!\d[ -])min(imum)?|gusts?|peak|std|{_APPARENT})\b", re.I
)
_IN_DEGREES = re.compile(r"(?<=wind)(?= ?[(\[](deg|°|dir))", re.I)
_NO_SPEED = re.compile(r"(?<![a-z])(bft|beaufort|force|deg(rees|t)?)(?![a-z])|°", re.I)
_NDBC_HEADER = re.compile(r"(?m)^ *#?YY(?:YY)?([ ,;\t])+MM\1+DD\1+hh(\1+mm)?(?=\1.*\bWSPD\b)")


def read_wind_table(
    path: Path, text: str, unit: str | None, near: np.datetime64, zone: tzinfo | None
) -> tuple[Track, float | None]:
    """The readings under the names of an NMEA log's, and the height that their heading states."""
    if _NDBC_HEADER.search(text[:20_000]):
        text, zone = _ndbc_as_table(text), None
    text = re.sub(r"(?<![\w-])---+(?![\w-])", "NA", text)  # as Davis stations mark a gap
    text = _IN_DEGREES.sub("_direction", _QUALIFIED.sub(r"_\1\g<0>", text))
    table = read_table(path, TIME_HEADINGS | _HEADINGS | POSITION_HEADINGS, text)
    # On a ship, a bare "speed" is the ship's.
    candidates = ["tws", "aws", "wind_speed"] + ["speed"] * (not _SHIP_COLUMNS & {*table.headings})
    column = next((name for name in candidates if name in table), None)
    if column is None:
        table.missing("wind_speed")
    if not has_times(table):
        table.missing("time")
    words = re.findall("[a-z]+", table.headings[column].lower())
    is_apparent = column == "aws" or (
        column != "tws"
        and "true" not in words
        and ("awa" in table or any(re.fullmatch(_APPARENT, word) for word in words))
    )
    values = {"apparent_wind" if is_apparent else "true_wind": _wind_speeds(table, column, unit)}
    if is_apparent:
        values |= _ship_readings(table)
    moments = clock_seconds(read_times(table, near, zone))
    log = Track.of(str(path), "time", {name: (moments, one) for name, one in values.items()})
    return log, _stated_height(table.headings[column])


def _ndbc_as_table(text: str) -> str:
    """NDBC tells months from minutes by the case of MM. Its files are in m/s and UTC."""
    names = ["year", "month", "day", "hour", "minute"]
    text = _NDBC_HEADER.sub(lambda found: found[1].join(names[: 5 if found[2] else 4]), text)
    return re.sub(r"(?m)^(?=[789]\d )", "19", text).replace("WSPD", "WSPD(m/s)", 1)


def _ship_readings(table: Table) -> dict[str, np.ndarray]:
    names = {"awa": "wind_angle", "heading": "heading", "course": "course"}
    values = {names[name]: table.numbers(name, DEGREES) for name in names if name in table}
    # A ship's speed is often in another unit than its wind, so it counts only if it names its own.
    if "sog" in table and (unit := _unit_in(table.headings["sog"])):
        values["speed"] = table.numbers("sog") * _UNITS[unit][1]
    if "lat" in table and "lon" in table:
        values["lon"], values["lat"] = read_positions(table)
    return values


def _wind_speeds(table: Table, column: str, given: str | None) -> np.ndarray:
    numbers, heading = table.numbers(column), table.headings[column].strip()
    if _NO_SPEED.search(heading):
        raise InputError(f"{table.path}: '{heading}' is not a speed. Give the measured wind speed.")
    unit = _unit_of(table, column, given)
    is_fill = np.isin(numbers, _FILL_VALUES + (99.0,) * (unit == "m/s"))
    speeds = np.where(is_fill, np.nan, numbers) * _UNITS[unit][1]
    if re.search(r"\b0[.,]1 ?[a-z]", heading):  # in tenths, as some weather services give it
        speeds /= 10
    if "v10" in table and heading.lower().startswith("u"):  # a weather model's east and north
        speeds = np.hypot(speeds, table.numbers("v10") * _UNITS[unit][1])
    table.refuse(column, (speeds < 0) | (speeds > _STRONGEST), f"is not a wind speed in {unit}")
    return speeds


def _unit_of(table: Table, column: str, given: str | None) -> str:
    heading = table.headings[column].strip()
    stated = _unit_in(heading)
    if stated is None and "unit" in table:
        cells = table.cells["unit"].where(table.cells[column] != "", "")
        stated = _unit_named(cells.iloc[np.argmax(cells != "")])
        differs = (cells != "") & (cells.map(_unit_named) != stated)
        table.refuse("unit", differs, "is not the unit of the rows before it")
    unit = stated if given is None else _unit_named(given)
    if unit is None:
        cause = f"--wind-unit {given} is unknown" if given else f"'{heading}' names no unit"
        raise InputError(
            f"{table.path}: {cause}. Give --wind-unit as one of {', '.join(_UNITS)}, or put the "
            "unit in the heading."
        )
    if stated not in (None, unit):
        raise InputError(
            f"{table.path}: '{heading}' is in {stated}, not {unit}. "
            "Leave out --wind-unit, or correct the file."
        )
    return unit


def _unit_named(typed: str) -> str | None:
    plain = re.sub(r"[\W_]", "", typed.lower())
    return next((unit for unit, (form, _) in _UNITS.items() if re.fullmatch(form, plain)), None)


def _unit_in(heading: str) -> str | None:
    """The unit that any run of a heading's words spells, the longest run first."""
    if heading.strip().lower() == "sknt":  # airport reports
        return "kn"
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=speed)", " ", heading)
    words = re.findall(r"[a-z]+|\d+", spaced.lower())
    runs = ("".join(words[i : i + n]) for n in (3, 2, 1) for i in range(1, len(words) - n + 1))
    return next(filter(None, map(_unit_named, runs)), None)


def _stated_height(heading: str) -> float | None:
    if re.match(r"\s*u_?10", heading, re.IGNORECASE):
        return 10.0
    found = re.search(r"(\d+(?:\.\d+)?) ?(m|ft)(?![a-z/]|[ _]s\b)", heading.lower())
    return float(found[1]) * METRES.get(found[2], 1) if found else None
