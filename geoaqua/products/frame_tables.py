"""The tables made from frames: their rows, polygons, footprints and track."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from geoaqua.camera.view import View
from geoaqua.core.classes import WHITECAP, MapClass
from geoaqua.core.errors import InputError
from geoaqua.core.times import iso
from geoaqua.products.features import SCHEMA
from geoaqua.products.measures import rectangle_measures
from geoaqua.products.outlines import Outlines
from geoaqua.products.patches import Extent, Patches, on_map
from geoaqua.products.tile_columns import TileColumns
from geoaqua.products.time_means import running_mean

# The names of tables. A model's polygons go by the model's name.
ROWS, PICTURES, FOOTPRINTS, TRACK = "-rows", "-pictures", "footprints", "track"

_MOMENT = pa.timestamp("ms", "UTC")
# QGIS's time slider shows a feature from `time` until `until`.
FRAME_FIELDS = [("file", pa.string()), ("frame", pa.int64()), ("time", _MOMENT), ("until", _MOMENT)]
POSE_FIELDS = ["height_m", "azimuth", "tilt", "swing", "sea_area_m2"]
POLYGON_SCHEMA = pa.schema([*list(SCHEMA)[:-1], *FRAME_FIELDS, SCHEMA.field("geometry")])
POSE_SCHEMA = pa.schema(
    [*FRAME_FIELDS, *((name, pa.float64()) for name in POSE_FIELDS), SCHEMA.field("geometry")]
)

_COVERAGE = {
    "fraction": pa.float64(),
    "pixel_fraction": pa.float64(),
    "area_m2": pa.float64(),
    "count": pa.int64(),
}
# What `missing` calls each column that a place on the map needs.
_NEEDS = {
    "lens": "lens",
    "tilt": "tilt",
    "height_m": "height",
    "x": "position",
    "azimuth": "azimuth",
}


@dataclass
class Finding:
    """What one frame showed."""

    row: dict[str, Any]
    view: View | None = None
    footprint: shapely.Polygon | None = None
    patches: dict[str, Patches] = field(default_factory=dict)  # by model
    seas: dict[str, Extent] = field(default_factory=dict)  # what each model's fractions are of
    picture: bytes | None = None


@dataclass(frozen=True)
class FrameTables:
    name: str
    classes: dict[str, list[MapClass]]  # by model: its background, and those that are mapped
    crs: str | None
    # If no frame has a place, shapes are kept in metres from the camera instead.
    is_placed: bool
    min_area: float
    lists_maps: bool
    tiles: tuple[TileColumns, ...] = ()

    def __post_init__(self) -> None:
        if twice := [
            name for name, count in Counter(n for n, _ in self.row_fields).items() if count > 1
        ]:
            raise InputError(f"model {twice[0]}: the table has a column of that name. Rename it.")

    @cached_property
    def prefixes(self) -> dict[str, list[str]]:
        """By model, how the columns of each class start. A class in two models gets theirs too."""
        names = {model: [entry.name for entry in own[1:]] for model, own in self.classes.items()}
        uses = Counter(["sea", *(name for own in names.values() for name in own)])
        return {
            model: [
                name if uses[name] == 1 or model == name == WHITECAP else f"{model}_{name}"
                for name in own
            ]
            for model, own in names.items()
        }

    def is_on_map(self, view: View | None) -> bool:
        return view is not None and (view.place is not None or not self.is_placed)

    def of(self, frames: pd.DataFrame, findings: Sequence[Finding]) -> dict[str, pa.Table]:
        rows = self._rows(frames, findings)
        tables = {model: self._polygons(model, findings, rows) for model in self.classes}
        footprints = [self._mapped(found.footprint, found.view) for found in findings]
        points = np.where(frames["x"].notna(), shapely.points(frames["x"], frames["y"]), None)
        for name, shapes in ((FOOTPRINTS, footprints), (TRACK, points)):
            layer = rows.append_column("geometry", pa.array(shapely.to_wkb(shapes), pa.binary()))
            tables[name] = layer.select(POSE_SCHEMA.names).filter(layer["geometry"].is_valid())
        shown = [found.picture is not None for found in findings]
        jpegs = pa.array((found.picture for found in findings), pa.large_binary())
        pictures = pa.table({"jpeg": jpegs, "is_on_sheet": frames["is_on_sheet"].to_numpy(bool)})
        return tables | {ROWS: rows.drop_columns("until"), PICTURES: pictures.filter(shown)}

    def smoothed(self, rows: pa.Table) -> pa.Table:
        """All of a recording's rows, with the columns that depend on neighbouring frames."""
        for tile in (tile for tile in self.tiles if tile.prefix is not None):
            mean, name = (f"{tile.prefix}beaufort_{end}" for end in ("mean", "smoothed"))
            known = rows.select(["time", "seconds", "camera", "file", mean]).to_pandas()
            column = pa.array(running_mean(known, mean).round(1), from_pandas=True)
            rows = rows.set_column(rows.schema.get_field_index(name), name, column)
        return rows

    def caption(self, frame: Any, found: Finding) -> str:
        row = found.row | self._coverage(found)
        words = [f"frame {frame.frame}"]
        words += [] if pd.isna(frame.time) else [f"{frame.time:%Y-%m-%d %H:%M:%S}"]
        for prefix in (one for model in found.patches for one in self.prefixes[model]):
            area, pixels = row[f"{prefix}_fraction"], row[f"{prefix}_pixel_fraction"]
            share = f"{pixels:.2%} of pixels" if np.isnan(area) else f"{area:.2%}"
            words.append(f"{prefix} {share}")
        answers = (tile.fields[0][0] for tile in self.tiles)
        words += [f"{name} {row[name]}" for name in answers if name in row]
        return " | ".join(words + [row["quality"]] * (row["quality"] != "ok"))

    def _rows(self, frames: pd.DataFrame, findings: Sequence[Finding]) -> pa.Table:
        angles = frames[["tilt", "swing"]].to_dict("records")
        found = [
            own | one.row | self._coverage(one) for own, one in zip(angles, findings, strict=True)
        ]
        known = frames.rename(columns={"height": "height_m", "water_level": "water_level_m"})
        measured = pd.DataFrame(found, frames.index)
        known = known.drop(columns=measured.columns, errors="ignore").join(measured)
        known["file"] = [Path(path).name for path in frames["path"]]
        words = np.array(list(_NEEDS.values()))
        known["missing"] = [" ".join(words[lacks]) for lacks in known[[*_NEEDS]].isna().to_numpy()]
        columns = {}
        for name, kind in self.row_fields:
            values = known[name].to_numpy() if name in known else np.full(len(known), None)
            if kind == pa.float64():
                is_fine = name in ("lon", "lat", "seconds") or name.endswith("fraction")
                values = values.astype(float).round(8 if is_fine else 4)
            elif kind == _MOMENT:
                values = known[name].dt.round("ms").to_numpy("M8[ms]")
            columns[name] = pa.array(values, kind, from_pandas=True)
        return pa.table(columns)

    @cached_property
    def row_fields(self) -> list[tuple[str, pa.DataType]]:
        prefixes = [prefix for own in self.prefixes.values() for prefix in own]
        return [
            *FRAME_FIELDS,
            ("seconds", pa.float64()),
            *((f"{one}_{name}", kind) for one in prefixes for name, kind in _COVERAGE.items()),
            *(field for tile in self.tiles for field in tile.fields),
            *((name, pa.string()) for name in ("quality", "missing", "camera")),
            *((name, pa.float64()) for name in ("lon", "lat", "water_level_m", *POSE_FIELDS)),
            ("sea_pixels", pa.int64()),
            *[("map", pa.string())] * self.lists_maps,
        ]

    def _coverage(self, found: Finding) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for model, patches in found.patches.items():
            sea_pixels, sea_area = found.seas[model]
            for entry, prefix in zip(self.classes[model][1:], self.prefixes[model], strict=True):
                own = patches.value == entry.value
                area = np.nan if np.isnan(sea_area) else patches.areas[own].sum()
                count = np.count_nonzero(own & ~(patches.areas < self.min_area))
                values = (
                    min(area / sea_area, 1),
                    patches.pixels[own].sum() / sea_pixels,
                    area,
                    count,
                )
                row |= dict(zip((f"{prefix}_{name}" for name in _COVERAGE), values, strict=True))
        return row

    def _polygons(self, model: str, findings: Sequence[Finding], rows: pa.Table) -> pa.Table:
        owners, parts, on_sea, mapped = [], [], [], []
        for position, found in enumerate(findings):
            part = found.patches.get(model)
            if part is None or part.outlines is None:
                continue
            kept = part.areas >= self.min_area
            owners.append(np.full(np.count_nonzero(kept), position))
            parts.append([values[kept] for values in part[:4]])
            on_sea.append(part.outlines if kept.all() else part.outlines.take(kept))
            points, place = np.column_stack(on_sea[-1][:2]), found.view and found.view.place
            mapped.append(place.to_map(points) if place else points)
        if not any(map(len, owners)):
            return POLYGON_SCHEMA.empty_table()
        owner, outlines = np.concatenate(owners), _concatenated(on_sea)
        value, _, confidence, areas = map(np.concatenate, zip(*parts, strict=True))
        vertex_counts = np.diff(outlines.ring_offsets[outlines.region_offsets])
        lines = shapely.linestrings(
            *outlines[:2], indices=np.arange(len(owner)).repeat(vertex_counts)
        )
        columns: dict[str, Any] = rectangle_measures(lines)
        shapes = outlines.wkb(*np.concatenate(mapped).T)
        is_on_map = np.array([self.is_on_map(found.view) for found in findings])
        is_unturned = np.isnan(rows["azimuth"].to_numpy())[owner]
        names = {entry.value: entry.name for entry in self.classes[model]}
        columns |= {
            "class": pa.array(map(names.get, range(max(names) + 1))).take(value),
            "area_m2": areas.round(6),
            "confidence": confidence.round(4),
            "bearing": pa.array(columns["bearing"], mask=is_unturned),
            "scene": pa.repeat(self.name, len(owner)),
            "acquired": pa.array(map(acquired, rows["time"].to_numpy()), pa.string()).take(owner),
            "geometry": pc.if_else(is_on_map[owner], shapes, None),
            **{name: rows[name].take(owner) for name, _ in FRAME_FIELDS},
        }
        return pa.table(columns, schema=POLYGON_SCHEMA)

    def _mapped(self, shapes: Any, view: View | None) -> Any:
        return on_map(shapes, view) if view and self.is_on_map(view) else None


def _concatenated(parts: Sequence[Outlines]) -> Outlines:
    columns, rows, *offsets = zip(*parts, strict=True)
    rings, regions = (np.concatenate([[0], *map(np.diff, own)]).cumsum() for own in offsets)
    return Outlines(np.concatenate(columns), np.concatenate(rows), rings, regions)


def joined(parts: Sequence[dict[str, pa.Table]]) -> dict[str, pa.Table]:
    return {
        name: pa.concat_tables(part[name] for part in parts).combine_chunks() for name in parts[0]
    }


def acquired(time: Any) -> str | None:
    return None if pd.isna(time) else str(iso(pd.Timestamp(time).to_datetime64()))
