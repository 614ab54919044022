"""The files made from frames: NAME.csv, the layers of NAME.gpkg, and masks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyproj
from PIL import Image

from geoaqua.core.classes import MapClass
from geoaqua.core.files import atomic_path
from geoaqua.core.times import iso
from geoaqua.products.frame_tables import POLYGON_SCHEMA, POSE_SCHEMA, TRACK
from geoaqua.products.spreadsheets import as_text_cells
from geoaqua.products.styles import frame_style
from geoaqua.products.vector_files import WRITERS, VectorLayer


def write_rows(file: TextIO, table: pa.Table) -> None:
    """Adds rows to a CSV file, under a header if it is empty."""
    rows = table.to_pandas(integer_object_nulls=True)
    times = rows["time"].to_numpy("M8[ms]")
    # A video without a clock still has times, from its start.
    rows["time"] = np.where(np.isnat(times), rows["seconds"].to_numpy(object), iso(times))
    # Written so, a name that starts like a formula is still a path.
    rows["file"] = rows["file"].str.replace(r"^([-=+@])", r"./\1", regex=True)
    for name in (field.name for field in table.schema if field.type == pa.string()):
        rows[name] = as_text_cells(rows[name])
    rows.to_csv(file, index=False, header=file.tell() == 0, lineterminator="\n")


def read_rows(path: Path, fields: Sequence[tuple[str, pa.DataType]]) -> pd.DataFrame:
    """A file that `write_rows` wrote."""
    text = {name: str for name, kind in fields if kind == pa.string()}
    rows = pd.read_csv(path, dtype=text | {"time": str}, keep_default_na=False, na_values=[""])
    times = rows["time"].where(rows["time"].str.endswith("Z", na=False))
    rows = rows.assign(time=pd.to_datetime(times, utc=True, format="ISO8601"))
    return rows.fillna({"camera": "", "missing": ""})


def write_layer(
    path: Path,
    kind: str,
    name: str,
    tables: Iterable[pa.Table],
    crs: str | None,
    classes: Sequence[MapClass] = (),
) -> None:
    """A model's polygons if it has `classes`; else the footprints or the track."""
    schema = POLYGON_SCHEMA if classes else POSE_SCHEMA
    if kind == "shp":  # It has no field for a time; `acquired` holds that as text.
        schema = pa.schema(field for field in schema if not pa.types.is_timestamp(field.type))
    layer = VectorLayer(
        name,
        schema,
        pyproj.CRS(crs) if crs else None,
        frame_style(classes, "marker" if name == TRACK else "fill"),
        "Point" if name == TRACK else "Polygon",
    )
    WRITERS[kind](path, (table.select(schema.names) for table in tables), layer)


def write_mask(path: Path, values: np.ndarray, classes: Sequence[MapClass]) -> None:
    """A PNG of class numbers with a palette, and no data where the sea does not count."""
    colours = np.full((256, 3), 128, np.uint8)
    colours[: len(classes)] = [(0, 0, 0), *(entry.rgb for entry in classes[1:])]
    picture = Image.fromarray(values)
    picture.putpalette(colours.tobytes())
    with atomic_path(path) as draft:
        picture.save(draft, compress_level=1)
