"""Polygons with their measured fields."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import shapely
import xarray as xr
from dask.task_spec import Task, TaskRef

from geoaqua.core.blocks import Blocks, Layer
from geoaqua.core.class_pixels import is_among
from geoaqua.core.classes import BACKGROUND
from geoaqua.core.errors import InputError
from geoaqua.core.streaming import stream
from geoaqua.products.measures import measure
from geoaqua.products.outlines import trace
from geoaqua.products.regions import Fragments, Regions, join_fragments, split_block
from geoaqua.products.result import Legend, Result, open_result

if TYPE_CHECKING:
    import geopandas

# Names of ten characters at most, and the time as text, so that a shapefile holds them unchanged.
SCHEMA = pa.schema(
    [
        ("class", pa.string()),
        ("area_m2", pa.float64()),
        ("confidence", pa.float64()),
        ("length_m", pa.float64()),
        ("width_m", pa.float64()),
        ("bearing", pa.float64()),
        ("scene", pa.string()),
        ("acquired", pa.string()),
        ("geometry", pa.binary()),
    ]
)
# Tracing takes a few hundred bytes a corner, so speckle is traced in batches.
_BATCH_CORNERS = 200_000


def vectorize(
    result: xr.Dataset | str | os.PathLike[str], min_area: float = 0
) -> "geopandas.GeoDataFrame":
    """One polygon for each 4-connected patch of a class, from the top of the image down.

    Args:
        result: What `predict` gives, or the path of a saved class or probability raster.
        min_area: The smallest polygon to keep, in square metres on the ground.
    """
    import geopandas

    check_min_area(min_area)
    parts = Result.of(open_result(result) if isinstance(result, str | os.PathLike) else result)
    layer, blocks = block_tasks(parts, f"polygons-{min_area}", block_features, min_area)
    found: dict[int, tuple[pa.Table, Fragments]] = {}
    stream(layer, parts.arrays, list(layer), found.__setitem__)
    in_order = (found[position] for position in range(len(layer)))
    table = pa.concat_tables(all_features(in_order, len(blocks.columns), parts.legend, min_area))

    geometry = shapely.from_wkb(table["geometry"].to_numpy())
    frame = geopandas.GeoDataFrame(
        table.drop_columns("geometry").to_pandas(), geometry=geometry, crs=parts.legend.grid.crs
    )
    # Each shell starts at its own top-left pixel, which gives an order that no block size changes.
    sizes = shapely.get_num_coordinates(geometry)
    x, y = shapely.get_coordinates(geometry)[np.cumsum(sizes) - sizes].T
    order = np.lexsort(np.rint(parts.legend.grid.to_pixel(x, y)))
    return frame.iloc[order].reset_index(drop=True)


def check_min_area(min_area: float) -> None:
    if not 0 <= min_area < math.inf:
        raise InputError(f"min-area {min_area}: give square metres, 0 or more.")


def block_tasks(result: Result, name: str, function: Any, *settings: Any) -> tuple[Layer, Blocks]:
    """A task `function(classes, probability, origin, legend, *settings)` per block, row-wise."""
    source = Blocks.of(result.classes)
    tasks = Blocks(f"{name}-{source.name}", source.rows, source.columns)
    layer: Layer = {}
    for index, rows, columns in source:
        key = tasks.key(index)
        probability = None
        if result.probability is not None:
            probability = TaskRef((result.probability.name, 0, *index))
        arguments = TaskRef(source.key(index)), probability, (rows[0], columns[0]), result.legend
        layer[key] = Task(key, function, *arguments, *settings)
    return layer, tasks


def block_features(
    classes: np.ndarray,
    probability: np.ndarray | None,
    origin: tuple[int, int],
    legend: Legend,
    min_area: float,
) -> tuple[pa.Table, Fragments]:
    """The finished polygons of one block, and the fragments that wait for its neighbours."""
    if legend.not_sea:
        is_not_sea = is_among(classes, (e.value for e in legend.classes if e not in legend.mapped))
        classes = np.where(is_not_sea, np.uint8(BACKGROUND), classes)
    whole, fragments = split_block(
        classes, probability, len(legend.classes), origin, legend.grid.shape
    )
    return _table(whole, legend, min_area), fragments


def all_features(
    blocks: Iterable[tuple[pa.Table, Fragments]], per_row: int, legend: Legend, min_area: float
) -> Iterator[pa.Table]:
    """Every polygon, from the blocks' features in row order. Holds one row of blocks at a time."""
    finished: list[pa.Table] = []

    def rows() -> Iterator[Sequence[Fragments]]:
        row = []
        for table, fragments in blocks:
            finished.append(table)
            row.append(fragments)
            if len(row) == per_row:
                yield row
                row = []

    for joined in join_fragments(rows()):
        yield from finished
        finished.clear()
        yield _table(joined, legend, min_area)


def _table(regions: Regions, legend: Legend, min_area: float) -> pa.Table:
    count = len(regions.value)
    batch = np.searchsorted(regions.corners.region, np.arange(count)) // _BATCH_CORNERS
    tables = [_traced(regions.take(batch == number), legend) for number in np.unique(batch)]
    table = pa.concat_tables([SCHEMA.empty_table(), *tables])
    return table.filter(table["area_m2"].to_numpy() >= min_area) if min_area else table


def _traced(regions: Regions, legend: Legend) -> pa.Table:
    outlines = trace(regions.corners)
    count = len(regions.value)
    confidence = (regions.probability_sum / regions.pixels).round(4)
    columns = {
        "class": pa.array([entry.name for entry in legend.classes]).take(regions.value),
        "confidence": pa.array(confidence, mask=np.isnan(confidence)),
        "scene": pa.repeat(legend.scene, count),
        "acquired": pa.repeat(pa.scalar(legend.acquired, pa.string()), count),
        "geometry": outlines.wkb(*legend.grid.to_map(outlines.column, outlines.row)),
    }
    measures = measure(regions.corners, outlines, regions.pixels, legend.grid)
    return pa.table(columns | measures, schema=SCHEMA)
