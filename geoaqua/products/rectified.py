"""Frames and their classes laid on a map grid, alone or as a mosaic."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import dask.array as da
import numpy as np
import pyproj
import shapely
from affine import Affine

from geoaqua.camera.place import metres_per_unit
from geoaqua.camera.view import View
from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Span
from geoaqua.core.classes import NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.core.files import atomic_path
from geoaqua.core.grid import Grid
from geoaqua.products.assembly import raster_layout
from geoaqua.products.cog import RasterLayout, write_cog
from geoaqua.products.result import Result

IMAGERY = "rectified"
_WEIGHT = "-weight"  # No model can have this name.
MAX_FRAME_CELLS = 100_000_000
MAX_MOSAIC_CELLS = 4_000_000_000
_STRIP_CELLS = 2**16  # at a time, which stay in the processor's cache
_STEP = 16  # cells

_Pixels = tuple[np.ndarray, np.ndarray]


class Sheet(NamedTuple):
    """One frame on the grid whose cell (0, 0) has its top-left corner at the map's origin."""

    top: int
    left: int
    # Bands x rows x columns: the imagery, the classes of each model, and the `weight` in a
    # mosaic, which is 0 outside the frame and grows towards its middle.
    layers: "dict[str, np.ndarray] | _SavedLayers"


@dataclass(frozen=True)
class _SavedLayers:
    """Opened only when asked for, since a flight has more photos than a process may open files."""

    folder: Path

    def __getitem__(self, layer: str) -> np.ndarray:
        values: np.ndarray = np.load(self.folder / f"{layer}.npy", "r")
        return values


@dataclass(frozen=True)
class MapMaker:
    """Writes `folder/LAYER/NAME.tif` for the imagery and for each model."""

    folder: Path
    crs: str | None
    resolution: float  # metres
    model_attrs: dict[str, dict[str, Any]]

    def rectify(
        self,
        view: View,
        footprint: shapely.Polygon,
        sea: np.ndarray,
        image: np.ndarray,
        classes: dict[str, np.ndarray],
    ) -> Sheet:
        """`footprint` is on the map. Imagery is sampled bilinearly, and classes at the nearest."""
        west, south, east, north = np.divide(footprint.bounds, self._cell)
        top, left = int(np.floor(-north)), int(np.floor(west))
        height, width = int(np.ceil(-south)) - top, int(np.ceil(east)) - left
        self._check_size((height, width), MAX_FRAME_CELLS)
        layers = {name: np.empty((1, height, width), np.uint8) for name in (*classes, _WEIGHT)}
        layers[IMAGERY] = np.empty((3, height, width), image.dtype)
        strip = max(_STRIP_CELLS // width // _STEP, 1) * _STEP, 2**14
        for _, rows, columns in Blocks.even("", (height, width), strip):
            seen = self._pixels(view, np.add(rows, top), np.add(columns, left))
            is_sea = cv2.remap(sea.view(np.uint8), *seen, cv2.INTER_NEAREST)
            colours = cv2.remap(image, *seen, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            place = slice(None), slice(*rows), slice(*columns)
            layers[_WEIGHT][place] = _weights(seen, view.lens.size) * is_sea
            layers[IMAGERY][place] = np.stack(cv2.split(colours)).clip(min=1) * is_sea
            for name, values in classes.items():
                nearest = cv2.remap(values, *seen, cv2.INTER_NEAREST)
                layers[name][place] = np.where(is_sea.view(bool), nearest, NO_DATA)
        return Sheet(top, left, layers)

    def _pixels(self, view: View, rows: np.ndarray, columns: np.ndarray) -> _Pixels:
        """The frame's column and row at each cell; outside the frame for one that it cannot see."""
        # The way from the camera to a cell changes evenly, so a coarse lattice gives it exactly.
        x, y = np.meshgrid(
            *(np.arange(start - _STEP / 2, stop + _STEP, _STEP) for start, stop in (columns, rows))
        )
        level = np.full(x.size, view.water_level)
        points = np.column_stack([x.ravel() * self._cell, y.ravel() * -self._cell, level])
        coarse = view.to_rays(points).T.reshape(3, *x.shape).astype(np.float32, order="C")
        own = np.s_[_STEP : _STEP + np.ptp(rows), _STEP : _STEP + np.ptp(columns)]
        rays = (cv2.resize(plane, None, fx=_STEP, fy=_STEP)[own] for plane in coarse)
        column, row = (
            cv2.patchNaNs(values.astype(np.float32, copy=False), -9).clip(-9, side + 9)
            for values, side in zip(view.lens.project(*rays), view.lens.size, strict=True)
        )
        return column, row

    def put_aside(self, name: str, number: int, sheet: Sheet) -> None:
        """Keeps a sheet for the mosaic `name`."""
        with atomic_path(self._aside(name) / str(number)) as draft:
            draft.mkdir()
            (draft / "place.json").write_text(json.dumps({"top": sheet.top, "left": sheet.left}))
            for layer in (IMAGERY, _WEIGHT, *self.model_attrs):
                np.save(draft / f"{layer}.npy", sheet.layers[layer])

    def write_mosaic(self, name: str, acquired: str | None) -> None:
        sheets = [
            Sheet(**json.loads(place.read_text()), layers=_SavedLayers(place.parent))
            for place in sorted(self._aside(name).glob("[0-9]*/place.json"))
        ]
        if sheets:
            self.write(name, sheets, acquired)

    def write(self, name: str, sheets: Sequence[Sheet], acquired: str | None) -> None:
        corners = np.array([sheet[:2] for sheet in sheets])
        top, left = corners.min(axis=0).tolist()
        ends = corners + [sheet.layers[_WEIGHT].shape[1:] for sheet in sheets]
        height, width = (ends.max(axis=0) - (top, left)).tolist()
        self._check_size((height, width), MAX_MOSAIC_CELLS)
        transform = Affine(self._cell, 0, left * self._cell, 0, -self._cell, -top * self._cell)
        crs = pyproj.CRS(self.crs) if self.crs else None
        grid = Grid((height, width), transform, crs, None if crs else 1.0)
        shifted = [Sheet(sheet.top - top, sheet.left - left, sheet.layers) for sheet in sheets]
        dated = {"acquired": acquired} if acquired else {}
        dtype = np.result_type(*{sheet.layers[IMAGERY].dtype for sheet in sheets}).type
        layouts = {IMAGERY: RasterLayout(grid, dtype, ["red", "green", "blue"], 0, tags=dated)}
        for model, attrs in self.model_attrs.items():
            # Tagged as any result is, so that `geoaqua vectorize` takes it.
            unread = {"classes": (("y", "x"), da.zeros(grid.shape, dtype=np.uint8))}
            result = Result.of(grid.dataset(unread, attrs | dated | {"name": name}))
            layouts[model] = raster_layout(result, "classes")
        for layer, layout in layouts.items():
            with atomic_path(self.folder / layer / f"{name}.tif") as draft:
                write_cog(draft, layout, _merged(shifted, ends - (top, left), layer, layout))

    def _aside(self, name: str) -> Path:
        return self.folder / ".sheets" / name

    @property
    def _cell(self) -> float:
        return self.resolution / metres_per_unit(self.crs)

    def _check_size(self, shape: tuple[int, int], limit: int) -> None:
        if shape[0] * shape[1] > limit:
            raise InputError(
                f"resolution {self.resolution:g}: a map of {shape[1]:,} x {shape[0]:,} cells is "
                f"over the limit of {limit:,}. Give a coarser --resolution, or a --max-range."
            )


def _weights(seen: _Pixels, size: tuple[int, int]) -> np.ndarray:
    across, down = (
        np.minimum(values, side - 1 - values) * (500 / side)
        for values, side in zip(seen, size, strict=True)
    )
    return np.minimum(across, down).clip(1, 255).astype(np.uint8)


def _merged(
    sheets: Sequence[Sheet], ends: np.ndarray, layer: str, layout: RasterLayout
) -> Iterator[tuple[Span, Span, np.ndarray]]:
    """Imagery is blended by weight. Classes come from the frame with the most weight."""
    if len(sheets) == 1:
        yield (0, layout.grid.shape[0]), (0, layout.grid.shape[1]), sheets[0].layers[layer]
        return
    starts = np.array([sheet[:2] for sheet in sheets])
    for _, rows, columns in Blocks.even("", layout.grid.shape, BLOCK_SHAPE):
        shape = rows[1] - rows[0], columns[1] - columns[0]
        merged = np.full((len(layout.band_names), *shape), layout.nodata, np.float32)
        weights = np.zeros((1, *shape), np.float32)
        is_met = (starts < (rows[1], columns[1])) & (ends > (rows[0], columns[0]))
        for sheet in compress(sheets, is_met.all(axis=1)):
            top, left = rows[0] - sheet.top, columns[0] - sheet.left
            own = (
                ...,
                slice(max(top, 0), max(top + shape[0], 0)),
                slice(max(left, 0), max(left + shape[1], 0)),
            )
            weight, values = sheet.layers[_WEIGHT][own], sheet.layers[layer][own]
            top, left = max(-top, 0), max(-left, 0)
            place = ..., slice(top, top + weight.shape[1]), slice(left, left + weight.shape[2])
            if layer == IMAGERY:
                depth = np.iinfo(layout.dtype).max / np.iinfo(values.dtype).max
                merged[place] += values * (weight * np.float32(depth))
                weights[place] += weight
            else:
                np.copyto(merged[place], values, where=weight > weights[place])
                np.maximum(weights[place], weight, out=weights[place])
        if layer == IMAGERY:
            merged = np.rint(merged / np.maximum(weights, 1))
        yield rows, columns, merged.astype(layout.dtype)
