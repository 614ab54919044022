"""The regions of a frame, outlined in its pixels and laid on the sea."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from geoaqua.camera.mask import Mask
from geoaqua.camera.view import View
from geoaqua.products.outlines import Corners, Outlines, trace
from geoaqua.products.runs import Runs

# The lens and the Earth bend a straight edge, by far less than a pixel over this many.
_STRAIGHT_PX = 16


class Patches(NamedTuple):
    """4-connected regions of one class each."""

    value: np.ndarray
    pixels: np.ndarray
    confidence: np.ndarray
    areas: np.ndarray  # NaN without geometry
    outlines: Outlines | None  # in metres east and north of the camera


class Extent(NamedTuple):
    pixels: int
    area: float


@dataclass(frozen=True)
class Sea:
    """The part of a frame that counts."""

    mask: np.ndarray
    pixels: int
    area: float  # square metres; NaN without geometry
    footprint: shapely.Polygon | None  # in metres east and north of the camera

    @property
    def extent(self) -> Extent:
        return Extent(self.pixels, self.area)

    def within(self, visible: np.ndarray, view: View | None) -> Extent:
        """Of the `visible` part of it. What is hidden is measured, since that is usually less."""
        pixels = int(np.count_nonzero(visible))
        if view is None or np.isnan(self.area) or pixels == self.pixels:
            return Extent(pixels, self.area)
        if not pixels:
            return Extent(0, 0.0)
        return Extent(pixels, max(self.area - _area_of(self.mask > visible, view), 0.0))


@lru_cache(maxsize=8)
def sea_in(view: View | None, shape: tuple[int, int], limit: Mask | None = None) -> Sea:
    """Without a view or a mask, the whole frame."""
    mask = view.sea_mask() if view else np.ones(shape, bool)
    if limit:
        mask &= limit.counts(shape)
    pixels = int(np.count_nonzero(mask))
    if view is None or view.height is None or not pixels:
        return Sea(mask, pixels, np.nan, None)
    # A drone's pose changes with every photo, but each is all sea.
    outlines, edges = _whole_frame(shape) if pixels == mask.size else _sea_outlines(mask)
    areas = _areas(_on_sea(outlines, view))
    footprint = shapely.transform(edges[areas.argmax()], view.to_offsets)
    is_shape = footprint.geom_type == "Polygon" and not footprint.is_empty
    return Sea(mask, pixels, float(areas.sum()), footprint if is_shape else None)


def find_patches(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    confidence: np.ndarray,
    view: View | None,
) -> Patches:
    """From the place, class and confidence of each pixel that is not background, in row order."""
    if not len(rows):
        return Patches(values, rows, confidence, np.empty(0), None)
    runs = Runs.of_pixels(rows, columns, values)
    regions = runs.regions()
    of_pixel = regions.repeat(runs.stop - runs.start)
    pixels = np.bincount(of_pixel)
    value = np.empty(len(pixels), np.uint8)
    value[regions] = runs.value
    confidence = np.bincount(of_pixel, confidence) / pixels
    if not (view and view.height):
        return Patches(value, pixels, confidence, np.full(len(pixels), np.nan), None)
    outlines = _on_sea(_outlined(runs.corners(regions)), view)
    return Patches(value, pixels, confidence, _areas(outlines), outlines)


def on_map(shapes: Any, view: View) -> Any:
    """Shapes in metres from the camera, on its map if it has one."""
    return shapely.transform(shapes, view.place.to_map) if view.place else shapes


def _sea_outlines(mask: np.ndarray) -> tuple[Outlines, np.ndarray]:
    """Exact, and as polygons without the pixel steps, which are metres long at the far edge."""
    runs = Runs.of_mask(mask)
    outlines = _outlined(runs.corners(runs.regions()))
    smooth = shapely.simplify(outlines.polygons(*outlines[:2]), 1.0, preserve_topology=False)
    return outlines, shapely.segmentize(smooth, 4 * _STRAIGHT_PX)


@lru_cache(maxsize=8)
def _whole_frame(shape: tuple[int, int]) -> tuple[Outlines, np.ndarray]:
    return _sea_outlines(np.ones(shape, bool))


def _outlined(corners: Corners) -> Outlines:
    """In the lens's pixels, which count from the first pixel's centre, with long edges cut up."""
    column, row, rings, owners = trace(corners)
    across, down = (np.diff(values, append=0) for values in (column, row))
    pieces = -(-np.abs(across + down) // _STRAIGHT_PX)  # Each edge runs along one axis.
    pieces[rings[1:] - 1] = 1
    firsts = np.append(0, np.cumsum(pieces))
    edge = np.repeat(np.arange(len(pieces)), pieces)
    share = (np.arange(len(edge)) - firsts[edge]) / pieces[edge]
    column, row = column[edge] + share * across[edge], row[edge] + share * down[edge]
    return Outlines(column - 0.5, row - 0.5, firsts[rings], owners)


def _on_sea(outlines: Outlines, view: View) -> Outlines:
    east, north = view.to_offsets(np.column_stack(outlines[:2])).T
    return outlines._replace(column=east, row=north)


def _areas(outlines: Outlines) -> np.ndarray:
    """By the shoelace formula. Holes run the other way round, and so count against their shell."""
    x, y, rings, owners = outlines
    swept = (x[1:] + x[:-1]) * (y[1:] - y[:-1])
    swept[rings[1:-1] - 1] = 0
    return np.abs(np.add.reduceat(swept, rings[owners[:-1]])) / 2


def _area_of(mask: np.ndarray, view: View) -> float:
    """Square metres. The shoelace formula takes edges in any order, so no outline is traced."""
    padded = np.zeros((len(mask) + 2, width := mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask
    flat, starts, ends = padded.ravel(), [], []
    # Each edge starts at the top left of the pixel after it, and keeps the mask on one side.
    for step, along in ((1, width), (width, 1)):
        after = np.flatnonzero(flat[step:] != flat[:-step]) + step
        turn = along * (flat[after] == (step == 1))
        starts.append(after + turn)
        ends.append(after + along - turn)
    rows, columns = np.divmod(np.concatenate(starts + ends), width)
    start, end = np.split(view.to_offsets(np.column_stack([columns, rows]) - 1.5), 2)
    return abs(float(((start[:, 0] + end[:, 0]) * (end[:, 1] - start[:, 1])).sum())) / 2
