"""The user's districts or licensed areas, from any vector file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyproj
import shapely

from geoaqua.core.errors import InputError
from geoaqua.products.ground import polygon_parts, unions
from geoaqua.sources.aoi import read_layer

MAX_ZONES = 200_000
_NAME_FIELD = re.compile(r"nam|nom|zone|district|licen[cs]e|lease|label|title|名", re.IGNORECASE)


@dataclass(frozen=True)
class Zones:
    label: str
    names: list[str]
    shapes: np.ndarray
    crs: pyproj.CRS
    field: str | None  # that the names come from
    notes: list[str]

    @classmethod
    def of(cls, given: Any, field: str | None = None, encoding: str | None = None) -> Self:
        """From a file or a GeoDataFrame. Features of the same name are one zone."""
        label, frame = "zones", given
        if isinstance(given, str | os.PathLike):
            file = Path(os.fspath(given).partition("|layername=")[0]).expanduser()
            if not file.exists():
                raise InputError(f"{file}: no such file. Give the zones as polygons.")
            label, frame = file.name, read_layer(os.fspath(given), "zones", encoding=encoding)
        if not hasattr(frame, "crs"):
            raise InputError("zones: give a vector file or a GeoDataFrame.")
        if len(frame) > MAX_ZONES:
            raise InputError(f"{label}: over the limit of {MAX_ZONES:,} zones. Clip it first.")
        parts, owner = polygon_parts(frame.geometry.to_numpy())
        if not len(parts):
            raise InputError(f"{label}: holds no polygon. Buffer points and lines first.")
        _check_crs(frame.crs, parts, label)

        field = _chosen_field(frame, field, label)
        texts = list(map(_text, frame[field])) if field else [""] * len(frame)
        names = np.array([text or f"feature {n}" for n, text in enumerate(texts, start=1)], object)
        solid = np.unique(owner)
        codes, distinct = pd.factorize(names[owner])
        notes = []
        if left_out := len(frame) - len(solid):
            notes.append(f"{label}: {left_out:,} of its features have no area, and are left out.")
        if shared := len(solid) - len(distinct):
            notes.append(f"{label}: {shared:,} features repeat a name, and join that zone.")
        shapes = unions(parts, codes, len(distinct))
        return cls(label, list(distinct), shapes, frame.crs, field, notes)


def _check_crs(crs: pyproj.CRS | None, shapes: np.ndarray, label: str) -> None:
    if crs is None or crs.geodetic_crs is None:
        raise InputError(f"{label}: has no CRS. Save it with one (a shapefile needs its .prj).")
    west, south, east, north = np.abs(shapely.total_bounds(shapes))
    if crs.is_geographic and (max(west, east) > 360 or max(south, north) > 90.001):
        raise InputError(
            f"{label}: its coordinates are not longitude and then latitude, as its CRS says. "
            "Assign the right CRS, or swap them."
        )


def _chosen_field(frame: Any, wanted: str | None, label: str) -> str | None:
    """The field called name; else the one that best tells the zones apart, likely names first."""
    fields = [field for field in frame.columns if field != frame.geometry.name]
    by_name = {str(field).strip().casefold(): field for field in fields}
    if wanted:
        if wanted.strip().casefold() not in by_name:
            listed = ", ".join(map(str, fields[:20])) or "none"
            raise InputError(f"{label}: has no field {wanted}. Its fields are: {listed}.")
        return by_name[wanted.strip().casefold()]

    def merit(field: str) -> tuple[int, ...]:
        count = len(set(map(_text, frame[field])) - {""})
        is_text = frame[field].dtype.kind == "O"
        is_likely = bool(_NAME_FIELD.search(str(field)))
        is_name, is_unique = field == by_name.get("name"), count == len(frame)
        return min(count, 2), is_name, is_likely, is_unique, is_text, count

    usable = [field for field in fields if frame[field].dtype.kind in "Oiu"]
    return max(usable, key=merit, default=None)


def _text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    # A field of whole numbers is read as floats if any is empty.
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()
