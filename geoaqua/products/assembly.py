"""Builds one result's files from its saved blocks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from geoaqua.core.blocks import Blocks, Span, extent
from geoaqua.core.classes import CLOUD, NO_DATA
from geoaqua.core.files import check_space
from geoaqua.products.cog import RasterLayout, write_cog
from geoaqua.products.features import all_features
from geoaqua.products.result import (
    PROBABILITY_NO_DATA,
    PROBABILITY_STEPS,
    Result,
    describe,
)
from geoaqua.products.saved_blocks import SavedBlocks
from geoaqua.products.styles import CLOUD_COLOUR, qgis_style
from geoaqua.products.vector_files import WRITERS, VectorLayer
from geoaqua.sources.raster import RESULT_TAG

RASTERS = ("classes", "probability")


def raster_layout(result: Result, kind: str) -> RasterLayout:
    legend = result.legend
    tags = {RESULT_TAG: describe(result)}
    if kind == "probability":
        names = [entry.name for entry in legend.classes]
        scale = 1 / PROBABILITY_STEPS
        return RasterLayout(legend.grid, np.uint16, names, PROBABILITY_NO_DATA, scale, tags=tags)
    palette = {entry.value: (*entry.rgb, 255) for entry in legend.mapped[1:]}
    palette[CLOUD] = (*CLOUD_COLOUR, 255)
    return RasterLayout(legend.grid, np.uint8, ["class"], NO_DATA, palette=palette, tags=tags)


def assemble_raster(path: Path, kind: str, result: Result, saved: SavedBlocks) -> dict[str, int]:
    """Returns how many pixels of a class raster are `cloud`, and how many `no_data`."""
    layout = raster_layout(result, kind)
    codes = {"cloud": CLOUD, "no_data": NO_DATA} if kind == "classes" else {}
    counts = dict.fromkeys(codes, 0)

    def blocks() -> Iterator[tuple[Span, Span, np.ndarray]]:
        for position, (_, rows, columns) in enumerate(Blocks.of(result.classes)):
            shape = len(layout.band_names), *extent(rows, columns)
            pixels = saved.pixels(position, kind, shape, layout.dtype)
            for name, code in codes.items():
                counts[name] += int(np.count_nonzero(pixels == code))
            yield rows, columns, pixels

    if kind == "classes":
        path.with_suffix(".qml").write_text(qgis_style(result.legend.mapped), "utf-8")
    else:  # GDAL would add lines of its own to the one about a full disk.
        check_space(path.parent, layout.size + saved.size)
    write_cog(path, layout, blocks())
    return counts


def assemble_polygons(
    path: Path, kind: str, result: Result, saved: SavedBlocks, min_area: float
) -> dict[str, dict[str, float]]:
    """Returns the number of `polygons` and their `area_m2` for each class.

    Where the model tells the sea from what is not, each has its `fraction` of the sea as well.
    """
    totals = {entry.name: {"polygons": 0, "area_m2": 0.0} for entry in result.legend.mapped[1:]}

    def counted() -> Iterator[pa.Table]:
        blocks = map(saved.features, range(result.classes.npartitions))
        for table in all_features(blocks, result.classes.numblocks[1], result.legend, min_area):
            names = table["class"].combine_chunks().dictionary_encode()
            codes, areas = names.indices.to_numpy(), table["area_m2"].to_numpy()
            for code, name in enumerate(names.dictionary.to_pylist()):
                totals[name]["polygons"] += int(np.count_nonzero(codes == code))
                totals[name]["area_m2"] += float(areas[codes == code].sum())
            yield table

    WRITERS[kind](path, counted(), VectorLayer.of(result.legend))
    if result.legend.not_sea:
        counts = np.sum([saved.counts(at) for at in range(result.classes.npartitions)], axis=0)
        sea = sum(counts[entry.value] for entry in result.legend.mapped)
        for entry in result.legend.mapped[1:] if sea else ():
            totals[entry.name]["fraction"] = float(counts[entry.value] / sea)
    return totals
