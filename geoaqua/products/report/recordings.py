"""The report's part on frames: time series, overlays and the map of each recording."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from PIL import Image

from geoaqua.products.contents import FolderContents
from geoaqua.products.digests import RecordingDigest, read_rows
from geoaqua.products.ground import Ground, lonlat_grid
from geoaqua.products.holdings import (
    Holding,
    crs_of,
    grid_of,
    opened,
    outline_of,
    reading,
    shown_classes,
)
from geoaqua.products.report.charts import Chart
from geoaqua.products.report.maps import Map, address_of
from geoaqua.products.report.scenes import MAX_SIDE
from geoaqua.products.styles import GUIDE_COLOUR

MAX_RECORDINGS = 6
_MAX_CLASSES = 3
_PICTURE_SIDE = 1600
_PICTURES = {
    "_sheet.jpg": "Frames from across the recording. What has blue stripes was not counted",
    "_wind.png": "Whitecap coverage against the logged wind",
}
_MIN_TRACK_METRES = 200


@dataclass
class RecordingSection:
    recording: Holding
    digest: RecordingDigest
    charts: list[Chart] = field(default_factory=list)
    pictures: list[tuple[str, str]] = field(default_factory=list)  # address and caption
    maps: list[Map] = field(default_factory=list)


def recording_sections(contents: FolderContents) -> list[RecordingSection]:
    """Of the longest recordings; the table lists them all."""
    longest = sorted(contents.recordings, key=lambda one: -sum(one.record["frames"].values()))
    sections = []
    for recording in sorted(longest[:MAX_RECORDINGS], key=lambda one: one.name):
        section = RecordingSection(recording, contents.recordings[recording])
        sections.append(section)
        with contents.tolerating(recording):
            if table := recording.file(".csv"):
                rows = read_rows(table)
                section.charts = _charts(recording, rows)
                side = MAX_SIDE / 2 / min(len(longest), MAX_RECORDINGS) ** 0.5
                drawn = _mosaic(recording, section.digest, side) or _track(rows)
                section.maps = [drawn] if drawn else []
            for ending, caption in _PICTURES.items():
                if path := recording.file(ending):
                    with reading(path), Image.open(path) as picture:
                        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
                        mode = "RGB" if picture.format == "JPEG" else "RGBA"
                        section.pictures.append((address_of(picture.convert(mode)), caption))
    return sections


def coverage_columns(known: dict[str, float]) -> dict[str, str]:
    """By class: its share of the sea's area where there is geometry, else of the sea's pixels."""
    names = [c.removesuffix("_pixel_fraction") for c in known if c.endswith("_pixel_fraction")]
    return {
        name: f"{name}_fraction" if f"{name}_fraction" in known else f"{name}_pixel_fraction"
        for name in names
    }


def _charts(recording: Holding, rows: pd.DataFrame) -> list[Chart]:
    has_clock = bool(rows["time"].notna().any())

    def seconds(table: pd.DataFrame, column: str = "time") -> pd.Series:
        if has_clock:
            return (table[column] - pd.Timestamp(0)).dt.total_seconds()
        return table[f"{column}_s"]

    times, charts = seconds(rows), []
    if times.isna().all():
        return []
    means = read_rows(path) if (path := recording.file("_means.csv")) else pd.DataFrame()
    known = rows.filter(regex="_fraction$").mean().dropna().to_dict()
    for name, column in list(coverage_columns(known).items())[:_MAX_CLASSES]:
        of = "pixels" if column.endswith("_pixel_fraction") else "area"
        title = f"{name.capitalize()} coverage, % of the sea's {of}"
        chart = Chart(title, times.min(), times.max(), has_clock, 100 * rows[column].max())
        chart.add_dots("a frame", times, 100 * rows[column])
        if f"{column}_low" in means and len(means) > 1:
            middles = (seconds(means) + seconds(means, "time_end")) / 2
            middles = middles.clip(times.min(), times.max())
            low, high = (100 * means[f"{column}_{end}"] for end in ("low", "high"))
            chart.add_band("95% interval", middles, low, high)
            chart.add_line("mean", middles, 100 * means[column])
        charts.append(chart)
    if "beaufort" in rows and rows["beaufort"].notna().any():
        highest = rows["beaufort"].max() + 1
        chart = Chart("Beaufort force", times.min(), times.max(), has_clock, highest, min_step=1)
        chart.add_dots("a frame", times, rows["beaufort"])
        if "beaufort_smoothed" in rows:
            chart.add_line("smoothed", times, rows["beaufort_smoothed"])
        charts.append(chart)
    return charts


def _mosaic(recording: Holding, digest: RecordingDigest, side: float) -> Map | None:
    folder, file = recording.file("_rectified"), next(iter(digest.maps), None)
    if not (folder and file and (folder / file).exists()):
        return None
    with opened(folder / file) as raster:
        grid = grid_of(raster)
    ground = Ground.under([grid])
    caption = f"The first of {digest.map_count:,} maps" if digest.map_count > 1 else "The mosaic"
    drawn = Map(ground, ground.take(outline_of(grid), grid.crs).bounds, caption)
    drawn.add_imagery(folder / file, side)
    for name, model in recording.record["models"].items():
        if (classes := recording.file(f"_{name}")) and (classes / file).exists():
            drawn.add_classes(classes / file, shown_classes(model["card"]), side)
    return drawn


def _track(rows: pd.DataFrame) -> Map | None:
    places = rows[["lon", "lat"]].dropna().to_numpy()
    if not len(places):
        return None
    ground = Ground.under([lonlat_grid(*place) for place in places[:: len(places) // 16 + 1]])
    points = shapely.get_coordinates(ground.take(shapely.multipoints(places), crs_of("OGC:CRS84")))
    if (span := np.ptp(points, axis=0).max()) < _MIN_TRACK_METRES:
        return None
    bounds = [*points.min(axis=0) - span / 10, *points.max(axis=0) + span / 10]
    first, last = ("{1:.4f}, {0:.4f}".format(*place) for place in places[[0, -1]])
    drawn = Map(ground, bounds, f"The track, from {first} to {last}", most_height=320)
    drawn.add_dots("a frame", points, GUIDE_COLOUR, size=6)
    return drawn
