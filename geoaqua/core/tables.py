"""The one reader of tables as people save them: any separator, title rows, decimal commas."""

import csv
import re
import unicodedata
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from geoaqua.core.errors import InputError, root_cause

MAX_TEXT_BYTES = 256 * 2**20
MAX_TITLE_ROWS = 200

# Each column's own name, with a pattern for the ways in which people head it.
Headings = Mapping[str, str]

METRES = {"ft": 0.3048, "feet": 0.3048, "cm": 0.01, "mm": 0.001}
DEGREES = {"rad": 180 / np.pi, "radians": 180 / np.pi}

# Bytes that are not UTF-8 count as Latin-1, and typographers' signs as the typed ones.
_PLAIN = {0xDC00 + byte: byte for byte in range(128, 256)} | {
    0x2212: 0x2D,
    0xBA: 0xB0,
    0xDCBA: 0xB0,
}
_SEPARATORS = ",;\t| "
_UNITS = {*METRES, *DEGREES, "m", "metres", "meters", "deg", "degrees", "dd", "px", "pixels", "s"}
_UNITS |= {"utc", "gmt", "z", "wgs84", "n", "e", "w", "north", "east", "west", "true", "t"}
_MISSING = ["", "na", "n/a", "nan", "null", "none", "-", "--", "#n/a", "nat", "mm"]
_FILL_VALUES = [-999, -9999, -99999]
_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
# Numbers in which the mark can only be the decimal one.
_DECIMAL = {
    mark: rf"[-+]?((0|\d{{4,}}|\d+([{other} ']\d{{3}})+)[{mark}]\d+|\d*[{mark}](\d\d?|\d{{4,}}))"
    for mark, other in (",.", ".,")
}
_COORDINATE = (
    r"^(?P<before>[NSEW])? ?(?P<sign>[-+])?(?P<degrees>\d+(?:\.\d*)?)"
    r"(?:[^\d.]{1,2}(?P<minutes>[0-5]?\d(?:\.\d*)?)(?:[^\d.]{1,2}(?P<seconds>[0-5]?\d(?:\.\d*)?))?)?"
    r"[^\dA-Z]{0,3}(?P<after>[NSEW])?$"
)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_TEXT_BYTES // 2**20} MiB. Split it.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({root_cause(error)}).") from error
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: a spreadsheet or an archive, not text. Save it as CSV.")
    is_wide = content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    text = (
        content.decode("utf-16", "replace")
        if is_wide
        else content.decode("utf-8-sig", "surrogateescape")
    )
    return unicodedata.normalize("NFKC", text.translate(_PLAIN))


@dataclass(frozen=True)
class Table:
    """The wanted columns as text, indexed by their line in the file. Empty cells are ''."""

    path: Path
    cells: pd.DataFrame
    # The heading of each column as it was typed, with its unit.
    headings: dict[str, str]
    row_word: str = "line"

    def __contains__(self, column: str) -> bool:
        return column in self.headings

    def unit_words(self, column: str) -> list[str]:
        return _words(self.headings[column])[1:]

    def numbers(self, column: str, units: Mapping[str, float] | None = None) -> np.ndarray:
        """NaN for empty cells. `units` converts a column whose heading names one of them."""
        text = self.cells[column]
        plain = self._with_points(column)
        values = plain.where(plain.str.fullmatch(_NUMBER), "nan").astype(float)
        self.refuse(column, ~np.isfinite(values) & (text != ""), "is not a number")
        factors = [
            factor for unit, factor in (units or {}).items() if unit in self.unit_words(column)
        ]
        return values.mask(values.isin(_FILL_VALUES)).to_numpy(float) * (factors or [1])[0]

    def coordinates(self, column: str, limit: float) -> np.ndarray:
        """Degrees, from decimals or from forms such as 48°36.5'N and 127 11 40 W."""
        text = self.cells[column].str.upper()
        if not text.str.contains(r"[NSW]|E$|^E|\d[^\d.,E]+\d").any():
            values = self.numbers(column)
            is_west = {"w", "west"} & set(self.unit_words(column)) and not (values < 0).any()
            values = -values if is_west else values
        else:
            text = text.str.replace(",", ".")
            parts = text.str.extract(_COORDINATE)
            self.refuse(column, parts["degrees"].isna() & (text != ""), "is not a coordinate")
            amounts = parts[["degrees", "minutes", "seconds"]].astype(float)
            values = amounts.fillna({"minutes": 0, "seconds": 0}).to_numpy() @ [1, 1 / 60, 1 / 3600]
            is_negative = parts[["before", "sign", "after"]].isin(["S", "W", "-"]).any(axis=1)
            values = np.where(is_negative, -values, values)
        self.refuse(column, np.abs(values) > limit, f"is beyond {limit:g} degrees")
        return values

    def refuse(self, column: str, is_bad: pd.Series | np.ndarray, cause: str) -> None:
        """Raises for the first bad cell, if there is one."""
        if np.any(is_bad):
            line = self.cells.index[np.argmax(is_bad)]
            raise InputError(
                f"{self.path}, {self.row_word} {line}: {self.headings[column].strip()} "
                f"'{self.cells.at[line, column][:40]}' {cause}. Correct it."
            )

    def missing(self, wanted: str) -> NoReturn:
        raise InputError(f"{self.path}: has no column for {wanted}. Name one so in its header.")

    def _with_points(self, column: str) -> pd.Series:
        """The cells with a decimal point, and with no grouping of thousands."""
        text = self.cells[column].str.replace(r"^'| ?°$", "", regex=True)
        # 1,234 and 1.234 could be either; any clearer number in the table tells which.
        columns = [text, *(self.cells[name].head(1000) for name in self.cells)]
        clear = (m for one in columns for m in ",." if one.str.fullmatch(_DECIMAL[m]).any())
        decimal = next(clear, "," if text.str.contains(",").any() else ".")
        group = "[ '\u2019.]" if decimal == "," else "[ '\u2019,]"
        is_grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?")
        text = text.mask(is_grouped, text.str.replace(group, "", regex=True))
        return text.str.replace(decimal, ".")


def read_table(path: Path, headings: Headings, text: str | None = None) -> Table:
    """The columns that `headings` describes. The header is the row that names most of them."""
    text = (read_text(path) if text is None else text).replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    start, separator, found = _find_header(lines[:MAX_TITLE_ROWS].to_pylist(), headings, path)
    header = _split(lines[start].as_py(), separator)
    is_body = pc.match_substring_regex(
        lines, rf"^([^#%`{_SEPARATORS}]|[{_SEPARATORS}]+[^{_SEPARATORS}])"
    )
    numbers = np.flatnonzero(pc.and_(is_body, pc.not_equal(lines, lines[start])))
    numbers = numbers[numbers > start]
    try:
        rows, ends = _rows(lines.take(numbers), separator)
    except csv.Error as error:
        raise InputError(
            f"{path}: cannot be read as a table ({error}). Check its quotes."
        ) from error
    numbers, offsets = numbers[ends] + 1, rows.offsets.to_numpy()
    values, counts = pc.utf8_trim_whitespace(rows.values), np.diff(offsets)
    owner = np.arange(len(rows)).repeat(counts)
    is_beyond = np.arange(len(values)) - offsets[owner] >= len(header)
    for row in owner[is_beyond & (pc.binary_length(values).to_numpy() > 0)][:1]:
        raise InputError(
            f"{path}, line {numbers[row]}: has {counts[row]} cells under {len(header)} headings. "
            "If its numbers have decimal commas, separate the cells with semicolons."
        )
    named = {name: header[index] for name, index in found.items()}
    columns = {
        name: values.take(pa.array(offsets[:-1] + index, mask=counts <= index)).fill_null("")
        for name, index in found.items()
    }
    cells = pa.table(columns).to_pandas().astype("str").set_axis(numbers)
    if len(cells) and not cells.iloc[0].str.match(r"[-+.'NSEW ]*\d").any():  # a row of units
        named = {name: f"{heading} ({cells[name].iloc[0]})" for name, heading in named.items()}
        cells = cells.iloc[1:]
    if len(cells):
        cells = cells.mask(cells.apply(lambda column: column.str.lower().isin(_MISSING)), "")
        cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise InputError(f"{path}: has no rows under its header.")
    return Table(path, cells, named)


def _rows(lines: pa.Array, separator: str) -> tuple[pa.Array, np.ndarray]:
    """The cells of each row, and the line in which it ends."""
    quotes = "[\"']" if separator == " " else '"'
    if pc.any(pc.match_substring_regex(lines, quotes)).as_py():
        reader = _reader(lines.to_pylist(), separator)
        rows, ends = zip(*((row, reader.line_num - 1) for row in reader), strict=True)
        return pa.array(rows, pa.list_(pa.large_string())), np.array(ends)
    if separator == " ":
        return pc.ascii_split_whitespace(pc.utf8_trim_whitespace(lines)), np.arange(len(lines))
    return pc.split_pattern(lines, separator), np.arange(len(lines))


def _find_header(
    lines: Sequence[str], headings: Headings, path: Path
) -> tuple[int, str, dict[str, int]]:
    best: tuple[int, str, dict[str, int]] = (0, ",", {})
    rank = (0, False)
    for number, line in enumerate(lines):
        if not re.search(r"[^\W\d_]", re.sub(r"(?<=\d)[TZ]", "", line)):
            continue  # Numbers and times name nothing.
        for separator in _SEPARATORS:
            cells = _split(line, separator)
            found = _match(cells, headings)
            # A title may use the same words, but it has no row of numbers under it.
            below = [one for one in lines[number + 1 : number + 6] if re.search(r"\d", one)]
            fits = bool(found) and any(len(_split(one, separator)) >= len(cells) for one in below)
            if (len(found) * (fits or separator != " "), separator != " ") > rank and found:
                best, rank = (number, separator, found), (len(found), separator != " ")
    if len(best[2]) < 2:
        raise InputError(
            f"{path}: no header found in its first {MAX_TITLE_ROWS} lines. Name its columns, "
            f"from: {', '.join(headings)}."
        )
    return best


def _match(cells: Collection[str], headings: Headings) -> dict[str, int]:
    """The position of each wanted column. A heading with a unit ranks below a bare one."""
    spellings = []
    for index, cell in enumerate(cells):
        words = _words(re.sub(r"[(\[].*", "", cell))
        spellings.append((0, index, "".join(words)))
        while len(words) > 1 and words[-1] in _UNITS:
            words = words[:-1]
            spellings.append((1, index, "".join(words)))
    found: dict[str, int] = {}
    for _, index, spelling in sorted(spellings):
        for name, pattern in headings.items():
            if (
                name not in found
                and index not in found.values()
                and re.fullmatch(pattern, spelling)
            ):
                found[name] = index
    return found


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line[:10_000].lstrip("#% ")], separator))
    except csv.Error:
        return []


def _reader(lines: Sequence[str], separator: str) -> Any:
    if separator == " ":
        lines = [line.strip().replace("\t", " ").replace("'", '"') for line in lines]
    # Strict, since a quote left open would swallow the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
