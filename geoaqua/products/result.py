"""A result: classes and probabilities, with what they are a result of. Also reopens saved ones."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Task

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Layer, Span, token
from geoaqua.core.classes import CLOUD, NO_DATA, MapClass
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.sources import raster
from geoaqua.sources.planes import chunked_plane
from geoaqua.sources.raster import RESULT_TAG, RasterReader
from geoaqua.sources.stored import read_grid

RASTER_VERSION = 1
# Saved probabilities are whole ten-thousandths.
PROBABILITY_STEPS = 10_000
PROBABILITY_NO_DATA = 65535


@dataclass(frozen=True)
class Legend:
    """All that a task needs to know of a result, apart from its pixels."""

    grid: Grid
    classes: list[MapClass]
    model: str
    scene: str
    acquired: str | None
    # Classes such as sky and ship, which are in the raster but in no polygon or legend.
    not_sea: tuple[str, ...] = ()

    @property
    def mapped(self) -> list[MapClass]:
        """The background, and the classes that become polygons."""
        return [entry for entry in self.classes if entry.name not in self.not_sea]


@dataclass(frozen=True)
class Result:
    """A result dataset, checked and taken apart."""

    legend: Legend
    classes: da.Array
    probability: da.Array | None
    attrs: dict[str, Any]

    @classmethod
    def of(cls, dataset: xr.Dataset) -> Self:
        if (
            not isinstance(dataset, xr.Dataset)
            or "classes" not in dataset
            or "model_card" not in dataset.attrs
        ):
            raise InputError(
                "this is not a result: pass the dataset from geoaqua.predict, with its attrs."
            )
        if "time" in dataset["classes"].dims:
            raise InputError("this result is of frames; geoaqua.process_frames writes those.")
        attrs = dict(dataset.attrs)
        card = json.loads(attrs["model_card"])
        grid = Grid.of(dataset)
        grid.require_scale(attrs.get("source", "the result"))
        legend = Legend(
            grid,
            [MapClass(**entry) for entry in card["classification:classes"]],
            card["mlm:name"],
            str(attrs.get("name", "scene")),
            str(attrs["acquired"]) if attrs.get("acquired") else None,
            tuple(card.get("not_sea", ())),
        )
        classes = dataset["classes"].transpose("y", "x")
        if classes.dtype != np.uint8:  # Masking with `where` makes it float.
            classes = classes.fillna(NO_DATA).astype(np.uint8)
        lazy = chunked_plane(classes, "the result")
        probability = None
        if "probability" in dataset:
            if dataset["probability"].sizes.get("class") != len(legend.classes):
                raise InputError(
                    'a result needs every class. Filter the polygons by "class" instead.'
                )
            probability = da.asarray(dataset["probability"].transpose("class", "y", "x").data)
            probability = probability.rechunk((-1, *lazy.chunks))
        return cls(legend, lazy, probability, attrs)

    def named(self, name: str) -> Self:
        return replace(
            self, legend=replace(self.legend, scene=name), attrs=self.attrs | {"name": name}
        )

    @property
    def arrays(self) -> list[da.Array]:
        return [self.classes] if self.probability is None else [self.classes, self.probability]


def pack_probability(probability: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whole steps whose argmax is still `classes`, with the cloud and no-data pixels marked."""
    steps = np.rint(np.nan_to_num(probability) * PROBABILITY_STEPS).astype(np.uint16)
    highest = steps.max(axis=0)
    for value, plane in enumerate(steps):
        plane -= (plane == highest) & (classes != value) & (plane > 0)
    steps[:, classes >= CLOUD] = PROBABILITY_NO_DATA
    return steps


def open_result(path: str | os.PathLike[str], *, pixel_size: float | None = None) -> xr.Dataset:
    """A saved class or probability raster as a lazy result, with its companion if that is there.

    Any other single-band raster of class numbers opens too; 0 is its background.
    """
    path = Path(path).absolute()
    base = path.stem.removesuffix("_probability")
    with raster.reading(str(path)), ExitStack() as closing:
        opened = raster.open_dataset(str(path), closing)
        raster.check_readable(opened, str(path))
        grid = read_grid(opened, pixel_size, str(path))
        saved = _saved_description(opened.tags(), path)
        if not saved:
            return _foreign_result(opened, grid, path)
        kinds = ["classes", "probability"] if opened.count == 1 else ["probability", "classes"]
        found = {kinds[0]: path}
        companion = path.with_stem(f"{path.stem}_probability" if opened.count == 1 else base)
        if companion != path and companion.is_file():
            other = raster.open_dataset(str(companion), closing)
            is_aligned = (other.shape, other.transform) == (opened.shape, opened.transform)
            if is_aligned and _saved_description(other.tags(), companion) == saved:
                found[kinds[1]] = companion

    # A clipped or renamed copy keeps the tag, but must not take over the original's files.
    if base != f"{saved['attrs'].get('name')}_{saved['attrs'].get('model')}":
        saved["attrs"]["name"] = base
    grid = replace(grid, unit_m=saved["metres_per_unit"])
    names = [c["name"] for c in json.loads(saved["attrs"]["model_card"])["classification:classes"]]
    variables: dict[str, Any] = {}
    if "probability" in found:
        steps = _lazy_raster(found["probability"], grid, len(names), np.uint16)
        missing = steps[0] == PROBABILITY_NO_DATA
        probability = da.where(missing, np.float32(np.nan), steps / np.float32(PROBABILITY_STEPS))
        variables["probability"] = ("class", "y", "x"), probability
        classes = da.where(missing, NO_DATA, steps.argmax(axis=0)).astype(np.uint8)
    if "classes" in found:
        classes = _lazy_raster(found["classes"], grid, 1, np.uint8)[0]
    variables["classes"] = ("y", "x"), classes
    return grid.dataset(variables, saved["attrs"]).assign_coords({"class": names})


def describe(result: Result) -> str:
    """The raster tag from which `open_result` restores a result."""
    content = {
        "version": RASTER_VERSION,
        "result": token(result.classes.name),
        "metres_per_unit": result.legend.grid.unit_m,
        "attrs": result.attrs,
    }
    return json.dumps(content, default=str)


def _saved_description(tags: dict[str, str], path: Path) -> dict[str, Any] | None:
    if RESULT_TAG not in tags:
        return None
    saved: dict[str, Any] = json.loads(tags[RESULT_TAG])
    if saved["version"] > RASTER_VERSION:
        raise InputError(f"{path}: written by a newer geoaqua; upgrade to open it.")
    return saved


def _foreign_result(opened: Any, grid: Grid, path: Path) -> xr.Dataset:
    if opened.count != 1:
        raise InputError(
            f"{path}: not a class raster, since it has {opened.count} bands. "
            "Run `geoaqua predict` on imagery."
        )
    stored = _lazy_raster(path, grid, 1, opened.dtypes[0])[0]
    # Many tools tag the background as no data, which makes no polygon either way.
    if opened.nodata is not None or stored.dtype.kind == "f":
        stored = da.where((stored == (opened.nodata or 0)) | da.isnan(stored), 0, stored)
    found = [dask.delayed(_values_in)(block, path) for block in stored.to_delayed().ravel()]
    values = np.unique(np.concatenate(dask.compute(*found)))
    if set(values) == {0, NO_DATA}:  # a black and white mask
        stored, values = stored // NO_DATA, np.array([1])
    count = int(values[values < CLOUD].max(initial=1)) + 1
    classes = [{"value": value, "name": f"class {value}"} for value in range(count)]
    card = {"mlm:name": "classes", "classification:classes": classes}
    attrs = {"name": path.stem, "source": str(path), "model_card": json.dumps(card)}
    return grid.dataset({"classes": (("y", "x"), stored.astype(np.uint8))}, attrs)


def _values_in(values: np.ndarray, path: Path) -> np.ndarray:
    classes = values.astype(np.uint8)
    if not np.array_equal(classes, values):
        raise InputError(f"{path}: not a class raster; its values must be whole, from 0 to 255.")
    return np.flatnonzero(cv2.calcHist([classes], [0], None, [256], [0, 256]))


def _lazy_raster(path: Path, grid: Grid, depth: int, dtype: Any) -> da.Array:
    stamp = path.stat()
    name = f"saved-{token(str(path), stamp.st_size, stamp.st_mtime_ns)}"
    blocks = Blocks.even(name, grid.shape, BLOCK_SHAPE, leading=(0,))
    reader = RasterReader(str(path), list(range(1, depth + 1)))
    layer: Layer = {
        blocks.key(index): Task(blocks.key(index), _read, reader, rows, columns)
        for index, rows, columns in blocks
    }
    return blocks.array(layer, dtype, inputs=[], depth=depth)


def _read(reader: RasterReader, rows: Span, columns: Span) -> np.ndarray:
    return np.stack(reader.read(rows, columns)[0])
