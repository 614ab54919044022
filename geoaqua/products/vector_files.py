"""Streams polygons to GeoPackage, shapefile, GeoJSON and GeoParquet files."""

import json
import sqlite3
import struct
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyogrio
import pyproj

from geoaqua.core.errors import OutputError
from geoaqua.core.files import plain_path
from geoaqua.products.feature_rows import FeatureRows, filling
from geoaqua.products.features import SCHEMA
from geoaqua.products.result import Legend
from geoaqua.products.styles import qgis_style

Tables = Iterable[pa.Table]

_STYLE_TABLE = """
CREATE TABLE IF NOT EXISTS layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL,
    f_table_catalog TEXT(256), f_table_schema TEXT(256), f_table_name TEXT(256),
    f_geometry_column TEXT(256), styleName TEXT(30), styleQML TEXT, styleSLD TEXT,
    useAsDefault BOOLEAN, description TEXT, owner TEXT(30), ui TEXT(30),
    update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
);
INSERT OR IGNORE INTO gpkg_contents (table_name, data_type, identifier, srs_id)
VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
_STYLE_NAME = "geoaqua"


@dataclass(frozen=True)
class VectorLayer:
    name: str
    schema: pa.Schema  # with the shapes as WKB in `geometry`
    crs: pyproj.CRS | None
    style: str
    geometry_type: str = "Polygon"

    @classmethod
    def of(cls, legend: Legend) -> Self:
        return cls(legend.model, SCHEMA, legend.grid.crs, qgis_style(legend.mapped))


def write_geopackage(path: Path, tables: Tables, layer: VectorLayer) -> None:
    """Adds or replaces the layer, with its style; other layers stay."""
    if layer.schema != SCHEMA:
        _write_geopackage_with_gdal(path, tables, layer)
        return
    with new_layer(path, layer) as rows:
        for table in tables:
            rows.add(table)


@contextmanager
def new_layer(path: Path, layer: VectorLayer) -> Iterator[FeatureRows]:
    """As `write_geopackage`, for the caller to fill with polygons."""
    if path.exists():
        _write_geopackage_with_gdal(path, [], layer)
    else:
        path.write_bytes(_empty_geopackage(layer))
    with filling(path, layer.name) as rows:
        yield rows


@lru_cache(maxsize=16)
def _empty_geopackage(layer: VectorLayer) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        _write_geopackage_with_gdal(path := Path(scratch, "empty.gpkg"), [], layer)
        return path.read_bytes()


def _write_geopackage_with_gdal(path: Path, tables: Tables, layer: VectorLayer) -> None:
    # QGIS 3.22 warns of version 1.4.
    _write_with_gdal(path, tables, layer, "GPKG", dataset_options={"VERSION": "1.3"})
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_STYLE_TABLE)
        database.execute(
            "DELETE FROM layer_styles WHERE f_table_name = ? AND styleName = ?",
            (layer.name, _STYLE_NAME),
        )
        # A default style that the user has saved keeps its place.
        database.execute(
            "INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name,"
            " f_geometry_column, styleName, styleQML, styleSLD, description, useAsDefault)"
            " VALUES ('', '', :layer, 'geom', :name, :style, '', '', NOT EXISTS"
            " (SELECT 1 FROM layer_styles WHERE f_table_name = :layer AND useAsDefault))",
            {"layer": layer.name, "name": _STYLE_NAME, "style": layer.style},
        )


def write_shapefile(path: Path, tables: Tables, layer: VectorLayer) -> None:
    options = {"ENCODING": "UTF-8", "2GB_LIMIT": "YES"}
    _write_with_gdal(path, tables, layer, "ESRI Shapefile", layer_options=options)
    _check_shapefile_is_whole(path)
    path.with_suffix(".qml").write_text(layer.style, "utf-8")


def write_geojson(path: Path, tables: Tables, layer: VectorLayer) -> None:
    """In longitude and latitude, cut at the antimeridian, as RFC 7946 requires."""
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}
    _write_with_gdal(path, tables, layer, "GeoJSON", layer_options=options)
    with path.open("rb") as file:  # GDAL does not report a failed last write.
        file.seek(max(path.stat().st_size - 8, 0))
        if file.read().split()[-2:] != [b"]", b"}"]:
            raise OSError(f"{path.name} was cut short")


def write_geoparquet(path: Path, tables: Tables, layer: VectorLayer) -> None:
    from pyarrow.parquet import ParquetWriter

    crs = layer.crs.to_json_dict() if layer.crs else None
    column = {"encoding": "WKB", "geometry_types": [layer.geometry_type], "crs": crs}
    geo = {"version": "1.0.0", "primary_column": "geometry", "columns": {"geometry": column}}
    schema = layer.schema.with_metadata({"geo": json.dumps(geo)})
    with ParquetWriter(path, schema, compression="zstd") as writer:
        for table in tables:
            if table.num_rows:
                writer.write_table(table)


WRITERS: dict[str, Callable[[Path, Tables, VectorLayer], None]] = {
    "gpkg": write_geopackage,
    "shp": write_shapefile,
    "geojson": write_geojson,
    "parquet": write_geoparquet,
}


def geopackage_layers(path: Path) -> set[str]:
    """The layers' names in lower case, as GeoPackage compares them."""
    if not path.exists():
        return set()
    try:
        with closing(sqlite3.connect(path)) as database:
            names = database.execute("SELECT table_name FROM gpkg_contents").fetchall()
    except sqlite3.Error as error:
        raise OutputError(
            f"{path}: exists but cannot be opened ({error}). Move it away."
        ) from error
    # Closing the last connection removes the journal, so one that stays belongs to another program.
    if Path(f"{path}-wal").exists():
        raise OutputError(f"{path}: open in another program. Close it there and run this again.")
    return {name.lower() for (name,) in names}


def _check_shapefile_is_whole(path: Path) -> None:
    """GDAL does not report failed writes here, but each part's header gives its length."""
    for part in map(path.with_suffix, (".shp", ".shx", ".dbf")):
        with part.open("rb") as file:
            header = file.read(32).ljust(32, b"\xff")
        records, first, each = struct.unpack_from("<IHH", header, 4)
        (words,) = struct.unpack_from(">I", header, 24)
        stated = first + records * each if part.suffix == ".dbf" else 2 * words
        if part.stat().st_size - stated not in (0, 1):  # A .dbf may end in a marker byte.
            raise OSError(f"{part.name} was cut short")


def _write_with_gdal(
    path: Path, tables: Tables, layer: VectorLayer, driver: str, **options: Any
) -> None:
    batches = (batch for table in tables for batch in table.to_batches())
    with warnings.catch_warnings(), plain_path(path, write_back=True) as plain:
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(layer.schema, batches),
            plain,
            layer=layer.name,
            driver=driver,
            geometry_name="geometry",
            geometry_type=layer.geometry_type,
            crs=layer.crs.to_wkt() if layer.crs else None,
            **options,
        )
