"""Fills an empty GeoPackage layer through SQLite.

GDAL holds the GIL for as long as it writes a layer, which would stop every other thread.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from geoaqua.products.spatial_index import PackedIndex, indexed_boxes
from geoaqua.products.sql import address_of, insert, quoted

# What precedes the WKB. These flags say: little-endian, with a box of x and y.
_HEADER = np.dtype([("magic", "S4"), ("srs", "<i4"), ("box", "<f8", 4)])
_MAGIC = b"GP\0\x03"
WKB_START = _HEADER.itemsize
_POLYGON = np.dtype([("order", "u1"), ("kind", "<u4"), ("rings", "<u4"), ("points", "<u4")])
_BATCH_ROWS = 16_384


class FeatureRows:
    def __init__(self, database: sqlite3.Connection, layer: str) -> None:
        self._database, self._layer = database, layer
        self._index = PackedIndex(database, index_name(layer))
        query = "SELECT srs_id FROM gpkg_contents WHERE table_name = ?"
        (self._srs,) = database.execute(query, [layer]).fetchone()
        self._extents: list[np.ndarray] = []

    def add(self, table: pa.Table) -> None:
        """Text and numbers, with the shapes as WKB in `geometry`. None may be empty."""
        names = [name for name in table.column_names if name != "geometry"]
        target = f"INTO {quoted(self._layer)} (geom, {', '.join(map(quoted, names))})"
        for start in range(0, len(table), _BATCH_ROWS):
            batch = table.slice(start, _BATCH_ROWS)
            shapes = batch["geometry"].cast(pa.large_binary()).combine_chunks()
            headers = np.empty(len(batch), _HEADER)
            headers["magic"], headers["srs"] = _MAGIC, self._srs
            headers["box"] = boxes = _boxes(shapes)
            first = pa.array(headers.view(f"V{_HEADER.itemsize}").tolist(), shapes.type)
            blobs = pc.binary_join_element_wise(first, shapes, pa.scalar(b"", shapes.type))
            rows = np.empty((len(batch), 1 + len(names)), object)
            for position, column in enumerate([blobs, *batch.select(names).columns]):
                rows[:, position] = column.to_numpy(zero_copy_only=False)  # NaN is stored as NULL.
            insert(self._database, target, rows)
            self._index.add(boxes)
            self._extents += [boxes.min(axis=0), boxes.max(axis=0)]

    def copy(self, path: Path) -> bool:
        """Adds the layer of this name from a file that nobody has edited, if its CRS has our id."""
        database, layer = self._database, quoted(self._layer)
        database.execute("ATTACH ? AS other", [address_of(path)])
        srs, *extent = database.execute(
            "SELECT srs_id, min_x, max_x, min_y, max_y FROM other.gpkg_contents"
            " WHERE lower(table_name) = lower(?)",
            [self._layer],
        ).fetchone()
        _, boxes = indexed_boxes(database, index_name(self._layer), "other")
        if srs == self._srs and len(boxes):
            columns = database.execute(f"PRAGMA main.table_info({layer})").fetchall()
            names = ", ".join(quoted(name) for _, name, *_ in columns[1:])
            copied = database.execute(
                f"INSERT INTO main.{layer} ({names}) SELECT {names} FROM other.{layer} ORDER BY fid"
            )
            if copied.rowcount != len(boxes):
                raise sqlite3.DatabaseError(f"{path.name} changed while it was read")
            self._index.add(boxes)
            self._extents.append(np.array(extent))
        database.commit()
        database.execute("DETACH other")
        return bool(srs == self._srs)

    def finish(self) -> None:
        self._index.finish()
        extent = [None] * 4
        if self._extents:
            extent = np.max(self._extents, axis=0).tolist()
            extent[::2] = np.min(self._extents, axis=0)[::2].tolist()
        self._database.execute(
            "UPDATE gpkg_contents SET min_x = ?, max_x = ?, min_y = ?, max_y = ?,"
            " last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now') WHERE table_name = ?",
            [*extent, self._layer],
        )
        self._database.execute(
            "UPDATE gpkg_ogr_contents SET feature_count = ? WHERE table_name = ?",
            [self._index.count, self._layer],
        )


@contextmanager
def filling(path: Path, layer: str) -> Iterator[FeatureRows]:
    """For a draft: there is no journal, so a failure leaves the file damaged."""
    with closing(sqlite3.connect(address_of(path), uri=True)) as database:
        database.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)  # The index is written as is.
        database.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)  # `finish` stands in.
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        yield (rows := FeatureRows(database, layer))
        rows.finish()
        database.commit()


def index_name(layer: str) -> str:
    return f"rtree_{layer}_geom"


def _boxes(shapes: pa.Array) -> np.ndarray:
    """The least and greatest x, then y. A plain polygon's are read from its shell's bytes."""
    _, offsets, content = shapes.buffers()
    starts = np.frombuffer(offsets, np.int64)[shapes.offset :][: len(shapes)]

    def at(places: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ndarray(len(content) - dtype.itemsize + 1, dtype, content, strides=(1,))[places]

    heads = at(starts, _POLYGON)
    if not ((heads["order"] == 1) & (heads["kind"] == shapely.GeometryType.POLYGON)).all():
        parsed = shapely.from_wkb(shapes.to_numpy(zero_copy_only=False))
        return shapely.bounds(parsed)[:, [0, 2, 1, 3]]
    point, counts = np.dtype("<c16"), heads["points"].astype(np.int64)
    firsts = counts.cumsum() - counts
    places = np.repeat(starts + _POLYGON.itemsize - point.itemsize * firsts, counts)
    points = at(places + point.itemsize * np.arange(len(places)), point)
    extremes = (np.minimum, np.maximum)
    return np.column_stack(
        [one.reduceat(axis, firsts) for axis in (points.real, points.imag) for one in extremes]
    )
