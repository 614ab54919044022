"""What an output folder holds, as its NAME.json files tell."""

import json
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyogrio
import pyproj
import shapely
from affine import Affine
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.errors import RasterioError

from geoaqua.core.blocks import token
from geoaqua.core.classes import MapClass
from geoaqua.core.errors import GeoaquaError, InputError, root_cause
from geoaqua.core.files import plain_path
from geoaqua.core.grid import Grid, transformer
from geoaqua.products.output_folder import PROVENANCE_VERSION, remembered_digest
from geoaqua.products.preview import PREVIEW_ENDING
from geoaqua.products.sql import existing
from geoaqua.sources.raster import open_dataset

# What a damaged or hand-edited file raises.
_READ_FAILURES = (
    *(OSError, ValueError, KeyError, TypeError, SyntaxError),
    *(sqlite3.Error, RasterioError, DataSourceError, DataLayerError),
)
_POLYGON_ENDINGS = (".gpkg", ".shp", ".parquet", ".geojson")
_MARK = b'"geoaqua"'


class StoredLayer(NamedTuple):
    """A layer of a GeoPackage."""

    name: str
    geometry_type: str
    crs: str | None  # as WKT
    bounds: tuple[float, float, float, float] | None  # None if it is empty
    style: str | None  # the default, which the user may have replaced


@dataclass(frozen=True, eq=False)
class Holding:
    """One entry of a NAME.json: a model's map of a scene, a recording, or tables made of maps."""

    folder: Path
    name: str
    key: str
    record: dict[str, Any]
    sha256: dict[str, str | None]  # by file, as it was written

    @property
    def kind(self) -> str:
        """scene, frames, imagery, zones, sites, change or other."""
        if "kind" in self.record:
            return str(self.record["kind"])
        if "models" in self.record:
            return "frames"
        return (
            "scene" if "model" in self.record else "imagery" if "grid" in self.record else "other"
        )

    @cached_property
    def files(self) -> list[Path]:
        """The products that are still there."""
        paths = (self.folder / Path(file).name for file in self.record["products"])
        return [path for path in paths if path.exists()]

    def file(self, ending: str) -> Path | None:
        return next((path for path in self.files if path.name == self.name + ending), None)

    @cached_property
    def stamp(self) -> str:
        """Changes when a product does, also while QGIS has its edits in a journal."""
        journals = [Path(f"{path}-wal") for path in self.files if path.suffix == ".gpkg"]
        tables = [path.with_suffix(".dbf") for path in self.files if path.suffix == ".shp"]
        states = [path.stat() for path in self.files + journals + tables if path.exists()]
        return token(self.name, self.record, [(one.st_size, one.st_mtime_ns) for one in states])

    @property
    def models(self) -> list[dict[str, Any]]:
        """Each model's `card` and `sha256`."""
        if self.kind == "scene":
            return [self.record["model"]]
        return list(self.record.get("models", {}).values())

    @property
    def acquired(self) -> str | None:
        return str(self.record["input"].get("acquired") or "") or None

    @property
    def has_cloud_mask(self) -> bool:
        """Whether the scene, or every image of a composite, had cloud flags that were used."""
        source = self.record["input"]
        return all(image.get("cloud_from") for image in source.get("items") or [source])

    @cached_property
    def grid(self) -> Grid:
        stored = self.record["grid"]
        crs = crs_of(stored["crs"])
        unit = None if crs else stored.get("metres_per_unit", 1.0)
        return Grid(tuple(stored["shape"]), Affine(*stored["transform"]), crs, unit)

    @property
    def raster(self) -> Path | None:
        return self.file(f"_{self.key}.tif")

    @cached_property
    def preview(self) -> Path | None:
        """Shared by the scene's models."""
        path = self.folder / f"{self.name}{PREVIEW_ENDING}"
        return path if path.exists() else None

    @property
    def polygons(self) -> Path | None:
        """The file most likely to hold the user's corrections."""
        found = (
            path for ending in _POLYGON_ENDINGS for path in self.files if path.suffix == ending
        )
        return next(found, None)

    @cached_property
    def is_altered(self) -> bool:
        """Whether another program has written to the polygons' file."""
        assert self.polygons
        return Path(f"{self.polygons}-wal").exists() or not self.is_as_written(self.polygons)

    def is_as_written(self, path: Path) -> bool:
        return remembered_digest(path) == self.sha256.get(path.name)

    @property
    def unedited_package(self) -> Path | None:
        path = self.polygons
        return path if path and path.suffix == ".gpkg" and not self.is_altered else None

    def read_polygons(self, columns: list[str]) -> pa.Table:
        """`columns`, and the shapes as WKB in `geometry`, in the grid's CRS."""
        assert self.polygons
        table = read_features(self.polygons, self.key, columns)
        if self.polygons.suffix != ".geojson":
            return table
        shapes = reprojected(shapes_of(table), pyproj.CRS("OGC:CRS84"), self.grid.crs)
        wkb = pa.array(shapely.to_wkb(shapes), pa.binary())
        return table.drop_columns("geometry").append_column("geometry", wkb)


def find_holdings(folder: Path) -> tuple[list[Holding], dict[str, str]]:
    """The folder's results by name, and what is wrong with the records that cannot be read."""
    holdings: list[Holding] = []
    unreadable = {}
    for path in sorted(folder.glob("*.json")):
        try:
            with reading(path):
                holdings += recorded_in(path) if path.is_file() else []
        except GeoaquaError as error:
            unreadable[path.stem] = str(error)
    return holdings, unreadable


def recorded_in(path: Path) -> list[Holding]:
    with path.open("rb") as file:
        if _MARK not in (start := file.read(64)):  # The user's own may be large.
            return []
        content = json.loads(start + file.read())
    if not isinstance(content, dict) or content.get("format") != "geoaqua":
        return []
    if content["version"] > PROVENANCE_VERSION:
        raise InputError(f"{path.name}: written by a newer geoaqua; upgrade to read it.")
    found = [
        Holding(path.parent, path.stem, key, record, content["sha256"])
        for key, record in dict(content["results"]).items()
    ]
    return [holding for holding in found if holding.files]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except GeoaquaError:
        raise
    except _READ_FAILURES as error:
        cause = root_cause(error).partition(";")[0]
        raise InputError(
            f"{path.name}: cannot be read ({cause}). Make it again with --overwrite."
        ) from error


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A raster among the holdings."""
    with reading(path), ExitStack() as stack:
        yield open_dataset(str(path), stack)


def grid_of(raster: Any) -> Grid:
    crs = crs_of(raster.crs.to_wkt() if raster.crs else None)
    return Grid(raster.shape, raster.transform, crs, None if crs else 1.0)


def read_features(path: Path, layer: str, columns: list[str]) -> pa.Table:
    with reading(path), warnings.catch_warnings(action="ignore"), plain_path(path) as plain:
        if path.suffix == ".parquet":
            from pyarrow.parquet import ParquetFile

            return ParquetFile(path).read([*columns, "geometry"])
        named = layer if path.suffix == ".gpkg" else None
        _, table = pyogrio.read_arrow(plain, layer=named, columns=columns)
        # An empty GeoJSON file has no fields.
        fields = {name: table[name] if len(table) else pa.nulls(0) for name in columns}
        return pa.table(fields | {"geometry": table.column(table.num_columns - 1)})


def shapes_of(table: pa.Table) -> np.ndarray:
    return shapely.from_wkb(table["geometry"].to_numpy(), on_invalid="fix")


def stored_layers(path: Path) -> list[StoredLayer]:
    with reading(path), existing(path) as database:
        styles = {}
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'layer_styles'").fetchone():
            query = "SELECT f_table_name, styleQML FROM layer_styles ORDER BY useAsDefault"
            styles = dict(database.execute(query))
        rows = database.execute(
            "SELECT table_name, geometry_type_name, definition, min_x, min_y, max_x, max_y"
            " FROM gpkg_geometry_columns AS shapes JOIN gpkg_contents USING (table_name)"
            " JOIN gpkg_spatial_ref_sys AS srs ON srs.srs_id = shapes.srs_id"
            " ORDER BY shapes.rowid"
        ).fetchall()
    return [
        StoredLayer(
            name,
            kind,
            None if "undefined" in wkt[:24].lower() else wkt,
            None if None in bounds else tuple(bounds),
            styles.get(name),
        )
        for name, kind, wkt, *bounds in rows
    ]


def is_tile_model(card: dict[str, Any]) -> bool:
    return "scene-classification" in card.get("mlm:tasks", ())


def shown_classes(card: dict[str, Any]) -> list[MapClass]:
    """The classes that a legend lists: no background, and no sky or ship."""
    listed = card["classification:classes"][1:]
    return [MapClass(**entry) for entry in listed if entry["name"] not in card.get("not_sea", ())]


def days(acquired: str | None) -> str:
    """The day of a scene, or the first and last of a composite."""
    return " to ".join(dict.fromkeys(part[:10] for part in (acquired or "").split("/")))


@lru_cache(maxsize=256)
def crs_of(text: str | None) -> pyproj.CRS | None:
    return pyproj.CRS(text) if text else None


def reprojected(shapes: Any, source: pyproj.CRS | None, target: pyproj.CRS | None) -> Any:
    if source is None or target is None or source == target:
        return shapes
    return shapely.transform(shapes, transformer(source, target).transform, interleaved=False)


def outline_of(grid: Grid) -> shapely.Polygon:
    """The grid's edge on its map, with points enough to bend in another CRS."""
    height, width = grid.shape
    edge = shapely.segmentize(shapely.box(0, 0, width, height), max(grid.shape) / 16)
    return shapely.transform(edge, grid.to_map, interleaved=False)
