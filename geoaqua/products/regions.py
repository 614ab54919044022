"""Connected regions of a class raster: found per block, and joined where they touch a seam."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from geoaqua.core.errors import InputError
from geoaqua.products.outlines import Corners
from geoaqua.products.runs import Runs


class Regions(NamedTuple):
    """4-connected regions of one class each. `corners.region` indexes the other arrays."""

    value: np.ndarray
    pixels: np.ndarray
    probability_sum: np.ndarray
    corners: Corners

    def take(self, chosen: np.ndarray) -> "Regions":
        """The regions where `chosen` is true."""
        corners = self.corners.take(chosen[self.corners.region])
        corners = corners._replace(region=_renumbering(chosen)[corners.region])
        return Regions(
            self.value[chosen], self.pixels[chosen], self.probability_sum[chosen], corners
        )


class Fragments(NamedTuple):
    """A block's regions that reach a seam, and which lies at each pixel of its four sides."""

    regions: Regions
    top: np.ndarray  # -1 where there is none
    bottom: np.ndarray
    left: np.ndarray
    right: np.ndarray


def split_block(
    classes: np.ndarray,
    probability: np.ndarray | None,
    class_count: int,
    origin: tuple[int, int],
    raster_shape: tuple[int, int],
) -> tuple[Regions, Fragments]:
    """The regions that lie wholly in this block, and those that may go on in the next."""
    runs = Runs.of_classes(classes)
    if (highest := int(runs.value.max(initial=0))) >= class_count:
        raise InputError(f"the raster holds class {highest}, but its model has only {class_count}.")
    region = runs.regions()
    values = np.zeros(region.max(initial=-1) + 1, np.uint8)
    values[region] = runs.value
    pixels = np.bincount(region, runs.stop - runs.start, len(values)).astype(np.int64)
    sums = np.full(len(values), np.nan)
    if probability is not None:
        sums = np.bincount(region, runs.sums(probability), len(values))
    corners = runs.corners(region)
    corners = corners._replace(row=corners.row + origin[0], column=corners.column + origin[1])
    regions = Regions(values, pixels, sums, corners)

    ends = np.add(origin, classes.shape)
    is_seam = origin[0] > 0, ends[0] < raster_shape[0], origin[1] > 0, ends[1] < raster_shape[1]
    seams = [
        side if is_open else np.full_like(side, -1)
        for side, is_open in zip(runs.along_sides(region, classes.shape), is_seam, strict=True)
    ]
    on_seam = _mentioned(np.concatenate(seams), len(values))
    numbers = _renumbering(on_seam)
    return regions.take(~on_seam), Fragments(regions.take(on_seam), *(numbers[s] for s in seams))


def join_fragments(block_rows: Iterable[Sequence[Fragments]]) -> Iterator[Regions]:
    """Whole regions, as soon as the row of blocks in which they end has been seen."""
    carried: list[Regions] = []
    above = np.empty(0, np.int32)
    for row in block_rows:
        regions, firsts = _concatenate([*carried, *(block.regions for block in row)])
        shifted = [
            [np.where(side < 0, -1, side + first) for side in block[1:]]
            for block, first in zip(row, firsts[len(carried) :], strict=True)
        ]
        tops, bottoms, lefts, rights = zip(*shifted, strict=True)
        one = np.concatenate([above, *rights[:-1]])
        other = np.concatenate([above[:0], *(tops if carried else ()), *lefts[1:]])
        regions, group = _join(regions, one, other)
        above = group[np.concatenate(bottoms)]
        unfinished = _mentioned(above, len(regions.value))
        yield regions.take(~unfinished)
        carried, above = [regions.take(unfinished)], _renumbering(unfinished)[above]


def _join(regions: Regions, one: np.ndarray, other: np.ndarray) -> tuple[Regions, np.ndarray]:
    """Unites each pair of neighbours of the same class. Also maps old numbers (and -1) to new."""
    touching = (one >= 0) & (other >= 0)
    one, other = one[touching], other[touching]
    alike = regions.value[one] == regions.value[other]
    size = len(regions.value)
    links = coo_array((np.ones(alike.sum(), bool), (one[alike], other[alike])), shape=(size, size))
    count, group = connected_components(links, directed=False)
    value = np.zeros(count, np.uint8)
    value[group] = regions.value
    united = Regions(
        value,
        np.bincount(group, regions.pixels, count).astype(np.int64),
        np.bincount(group, regions.probability_sum, count),
        regions.corners._replace(region=group[regions.corners.region]).merged(),
    )
    return united, np.concatenate([group, [-1]])


def _concatenate(parts: Sequence[Regions]) -> tuple[Regions, np.ndarray]:
    firsts = np.cumsum([0, *(len(part.value) for part in parts[:-1])])
    corners = [
        part.corners._replace(region=part.corners.region + first)
        for part, first in zip(parts, firsts, strict=True)
    ]
    value, pixels, sums = map(np.concatenate, zip(*(part[:3] for part in parts), strict=True))
    all_corners = Corners(*map(np.concatenate, zip(*corners, strict=True)))
    return Regions(value, pixels, sums, all_corners), firsts


def _mentioned(numbers: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(numbers[numbers >= 0], minlength=count) > 0


def _renumbering(kept: np.ndarray) -> np.ndarray:
    """New numbers for the kept regions. The extra last entry lets -1 map to itself."""
    return np.append(np.cumsum(kept) - 1, -1).astype(np.int32)
