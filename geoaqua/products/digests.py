"""The few figures that the report and the project need of each result, however large it is."""

import math
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from geoaqua.core.classes import CLOUD, NO_DATA
from geoaqua.core.errors import GeoaquaError
from geoaqua.products.holdings import (
    Holding,
    is_tile_model,
    opened,
    reading,
    recorded_in,
    shown_classes,
)
from geoaqua.products.saved_farms import SavedFarms
from geoaqua.products.written_layer import written_layer

DOUBTS = 18
MAX_MAPS = 100  # of a recording, in the project
# Larger rasters are counted on an overview, which samples them evenly.
_COUNTED_SIDE = 1500
# A speck of fewer pixels shows nothing in a thumbnail.
_TELLING_PIXELS = 6
_TEXTS = ("time", "time_end", "map")
_USED = re.compile(r"^(time|time_end|map|lon|lat)$|^beaufort|_fraction")


class Total(BaseModel):
    polygons: int
    area_m2: float
    fraction: float | None = None  # of the sea, where the model tells sea from the rest


class Doubt(BaseModel):
    """A polygon that the model was unsure of."""

    name: str
    confidence: float
    area_m2: float
    is_speck: bool
    corners: list[tuple[float, float]]  # of the rectangle around it, on the scene's map


class SceneDigest(BaseModel):
    totals: dict[str, Total]
    # Whether the polygons are no longer those that the model gave.
    is_edited: bool = False
    area_m2: float
    # Shares of the scene; None without the class raster.
    cloud: float | None = None
    unseen: float | None = None
    doubts: list[Doubt] = []


class RecordingDigest(BaseModel):
    # In UTC; None for a video without a clock.
    start: datetime | None = None
    end: datetime | None = None
    step_seconds: float = 1
    # By column of NAME.csv: the mean of each fraction, and the median force.
    typical: dict[str, float] = {}
    # An even choice of the rectified maps, each with the times from and until which it shows.
    maps: dict[str, tuple[datetime, datetime] | None] = {}
    map_count: int = 0


def digest(holding: Holding) -> SceneDigest | RecordingDigest:
    with reading(holding.folder / f"{holding.name}.json"):
        return _of_scene(holding) if holding.kind == "scene" else _of_recording(holding)


def digests_of(record: Path) -> dict[str, SceneDigest]:
    """Those of the scenes in a NAME.json, by their stamps. The report will name any fault."""
    with suppress(GeoaquaError), reading(record):
        return {one.stamp: _of_scene(one) for one in recorded_in(record) if one.kind == "scene"}
    return {}


def read_rows(path: Path) -> pd.DataFrame:
    """A table of frames or of means, with `time` in UTC; NaT where there is no clock."""
    with reading(path):
        rows = pd.read_csv(path, usecols=_USED.search, dtype=dict.fromkeys(_TEXTS, str))
        for column in rows.columns.intersection(["time", "time_end"]):
            text = rows[column].fillna("")
            rows[f"{column}_s"] = pd.to_numeric(text, errors="coerce")
            times = pd.to_datetime(text.where(text.str.contains("T")), format="ISO8601", utc=True)
            rows[column] = times.dt.tz_localize(None)
        if "time" not in rows:
            raise ValueError("it has no time column")
        return rows


def _of_recording(recording: Holding) -> RecordingDigest:
    found = RecordingDigest()
    if not (table := recording.file(".csv")):
        return found
    rows = read_rows(table)
    typical = rows.filter(regex="_fraction$").mean()
    if "beaufort" in rows:
        typical["beaufort"] = rows["beaufort"].quantile(0.5, interpolation="lower")
    found.typical = typical.dropna().to_dict()
    times = rows["time"].dropna().drop_duplicates().sort_values()
    if len(times):
        step = times.diff().median() if len(times) > 1 else pd.Timedelta(seconds=1)
        found.start, found.end = times.iloc[0], times.iloc[-1] + step
        found.step_seconds = step.total_seconds()
    if "map" in rows:
        starts = rows.groupby("map")["time"].min().sort_values()
        found.map_count = len(starts)
        starts = starts.iloc[:: -(-len(starts) // MAX_MAPS) or 1]
        ends = starts.shift(-1).fillna(pd.Timestamp(found.end))
        found.maps = {
            Path(name).name: (start, end) if len(starts) > 1 and start < end else None
            for name, start, end in zip(starts.index, starts, ends, strict=True)
        }
    return found


def _of_scene(scene: Holding) -> SceneDigest:
    grid = scene.grid
    pixel_area = float(np.prod(grid.pixel_size))
    area = pixel_area * np.prod(grid.shape)
    found = SceneDigest(totals=scene.record.get("totals", {}), area_m2=area)
    if (
        scene.raster
        and (pixels := scene.record.get("pixels"))
        and scene.is_as_written(scene.raster)
    ):
        found.cloud, found.unseen = (
            pixels[k] / math.prod(grid.shape) for k in ("cloud", "no_data")
        )
    elif scene.raster:
        with opened(scene.raster) as raster:
            classes = raster.read(1, out_shape=reduced_shape(raster, _COUNTED_SIDE))
        found.cloud, found.unseen = (float(np.mean(classes == code)) for code in (CLOUD, NO_DATA))
    if scene.polygons and not is_tile_model(scene.models[0]["card"]):
        _add_polygons(found, scene, pixel_area)
    return found


def reduced_shape(raster: Any, side: float) -> tuple[int, int]:
    """The largest of the raster's halvings with no side over `side`, as its overviews are."""
    factor = 2 ** max(int(np.ceil(np.log2(max(raster.shape) / side))), 0)
    height, width = (-(-size // factor) for size in raster.shape)
    return height, width


def _add_polygons(found: SceneDigest, scene: Holding, pixel_area: float) -> None:
    nothing, speck_m2 = Total(polygons=0, area_m2=0), (_TELLING_PIXELS - 0.5) * pixel_area
    names = [entry.name for entry in shown_classes(scene.models[0]["card"])]
    with written_layer(scene) as layer:
        farms = layer or SavedFarms.of(scene)
        sums, unsure = farms.totals(names), farms.least_sure(DOUBTS, speck_m2)
    totals = {name: Total(polygons=count, area_m2=area) for name, (count, area) in sums.items()}
    pairs = [(total, found.totals.get(name, nothing)) for name, total in totals.items()]
    found.is_edited = any(
        now.polygons != then.polygons or not math.isclose(now.area_m2, then.area_m2, rel_tol=1e-5)
        for now, then in pairs
    )
    if found.is_edited or not found.totals:
        found.totals = totals

    corners = map(shapely.get_coordinates, shapely.oriented_envelope([row[3] for row in unsure]))
    found.doubts = [
        Doubt(
            name=name,
            confidence=confidence,
            area_m2=area,
            is_speck=bool(area < speck_m2),
            corners=points[:4].tolist(),
        )
        for (name, confidence, area, _), points in zip(unsure, corners, strict=True)
    ]
