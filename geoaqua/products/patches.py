"""The regions of a frame, outlined in its pixels and laid on the sea."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from geoaqua.camera.mask import Mask
from geoaqua.camera.view import View
from geoaqua.products.outlines import Outlines, trace
from geoaqua.products.regions import Regions, split_block

# The lens and the Earth bend a straight edge, by far less than a pixel over this many.
_STRAIGHT_PX = 16


class Patches(NamedTuple):
    """4-connected regions of one class each."""

    value: np.ndarray
    pixels: np.ndarray
    confidence: np.ndarray
    shapes: np.ndarray  # in metres east and north of the camera; None without geometry
    areas: np.ndarray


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
        hidden = shapely.area(_on_sea(_mask_outlines(self.mask > visible), view)).sum()
        return Extent(pixels, max(self.area - float(hidden), 0.0) if pixels else 0.0)


@lru_cache(maxsize=8)
def sea_in(view: View | None, shape: tuple[int, int], limit: Mask | None = None) -> Sea:
    """Without a view or a mask, the whole frame."""
    mask = view.sea_mask() if view else np.ones(shape, bool)
    if limit:
        mask &= limit.counts(shape)
    pixels = int(np.count_nonzero(mask))
    if view is None or view.height is None or not pixels:
        return Sea(mask, pixels, np.nan, None)
    outlines = _mask_outlines(mask)
    areas = shapely.area(_on_sea(outlines, view))
    in_pixels = outlines.polygons(outlines.column, outlines.row)[areas.argmax()]
    # Without its pixel steps, each of which is metres long at the far edge.
    smooth = shapely.simplify(in_pixels, 1.0, preserve_topology=False)
    footprint = shapely.transform(shapely.segmentize(smooth, 4 * _STRAIGHT_PX), view.to_offsets)
    is_shape = footprint.geom_type == "Polygon" and not footprint.is_empty
    return Sea(mask, pixels, float(areas.sum()), footprint if is_shape else None)


def find_patches(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    confidence: np.ndarray,
    view: View | None,
) -> Patches:
    """From the place, class and confidence of each pixel that is not background."""
    if not len(rows):
        return Patches(values, rows, confidence, np.empty(0, object), np.empty(0))
    # Patches are sparse, so each stretch of empty rows or columns can shrink to one.
    (kept_rows, down), (kept_columns, across) = _packed(rows), _packed(columns)
    packed = np.zeros((len(kept_rows), len(kept_columns)), np.uint8)
    packed[down, across] = values
    class_count = int(values.max()) + 1
    probability = np.empty((class_count, *packed.shape), np.float32)
    probability[values, down, across] = confidence
    regions = _regions(packed, probability, class_count, kept_rows, kept_columns)
    shapes, areas = np.full(len(regions.value), None), np.full(len(regions.value), np.nan)
    if view and view.height:
        shapes = _on_sea(_outlined(regions), view)
        areas = shapely.area(shapes)
    confidence = regions.probability_sum / regions.pixels
    return Patches(regions.value, regions.pixels, confidence, shapes, areas)


def on_map(shapes: Any, view: View) -> Any:
    """Shapes in metres from the camera, on its map if it has one."""
    return shapely.transform(shapes, view.place.to_map) if view.place else shapes


def _mask_outlines(mask: np.ndarray) -> Outlines:
    # A row like the one above it has no corners, and most are like that.
    rows = np.flatnonzero(np.append(True, (mask[1:] != mask[:-1]).any(axis=1)))
    edges = np.append(rows, len(mask)), np.arange(mask.shape[1] + 1)
    return _outlined(_regions(mask[rows].view(np.uint8), None, 2, *edges))


def _packed(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines that are occupied or follow one that is, and where each place is among them."""
    is_kept = np.zeros(places.max() + 2, bool)
    is_kept[places] = is_kept[places + 1] = True
    return np.flatnonzero(is_kept), (np.cumsum(is_kept) - 1)[places]


def _regions(
    packed: np.ndarray,
    probability: np.ndarray | None,
    class_count: int,
    rows: np.ndarray,
    columns: np.ndarray,
) -> Regions:
    """The regions of `packed`, whose lines start at these rows and columns of the frame."""
    regions, _ = split_block(packed, probability, class_count, (0, 0), packed.shape)
    corners = regions.corners._replace(
        row=rows[regions.corners.row],
        column=columns[regions.corners.column],
    )
    return regions._replace(corners=corners)


def _outlined(regions: Regions) -> Outlines:
    """In the lens's pixels, which count from the first pixel's centre, with long edges cut up."""
    column, row, rings, owners = trace(regions.corners)
    across, down = (np.diff(values, append=0) for values in (column, row))
    pieces = -(-np.abs(across + down) // _STRAIGHT_PX)  # Each edge runs along one axis.
    pieces[rings[1:] - 1] = 1
    firsts = np.append(0, np.cumsum(pieces))
    edge = np.repeat(np.arange(len(pieces)), pieces)
    share = (np.arange(len(edge)) - firsts[edge]) / pieces[edge]
    column, row = column[edge] + share * across[edge], row[edge] + share * down[edge]
    return Outlines(column - 0.5, row - 0.5, firsts[rings], owners)


def _on_sea(outlines: Outlines, view: View) -> np.ndarray:
    return outlines.polygons(*view.to_offsets(np.column_stack(outlines[:2])).T)
