"""Scores per farm: which were found, missed, merged with a neighbour or split.

A farm is a 4-connected patch of one class, as in the polygons that `predict` writes.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoaqua.products.runs import Runs
from geoaqua.training.metrics import plain

FOUND_COVER = 0.5
"""A farm is found when predictions cover this share of it."""
PART_COVER = 0.1
"""A predicted shape is a part of a farm when it covers this share of it."""


@dataclass(frozen=True)
class FarmScores:
    """Counts that add up over scenes."""

    farms: int = 0
    found: int = 0
    merged: int = 0
    """Found farms whose main predicted shape is also that of another found farm."""
    split: int = 0
    """Found farms that are predicted in two parts or more."""
    false: int = 0
    """Predicted shapes that touch no farm."""
    labelled_pixels: int = 0
    predicted_pixels: int = 0
    area_errors: tuple[float, ...] = ()
    """Predicted area over true area, minus one, for each found farm that is not merged."""

    def __add__(self, other: "FarmScores") -> "FarmScores":
        return FarmScores(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def missed(self) -> int:
        return self.farms - self.found

    @property
    def merged_share(self) -> float:
        return self.merged / self.farms if self.farms else math.nan

    @property
    def total_area_error(self) -> float:
        """Signed: positive where too much is predicted."""
        return self.predicted_pixels / self.labelled_pixels - 1 if self.farms else math.nan

    @property
    def median_area_error(self) -> float:
        """Unsigned, over single farms."""
        return float(np.median(np.abs(self.area_errors))) if self.area_errors else math.nan

    def to_dict(self) -> dict[str, Any]:
        counts = ("farms", "found", "missed", "merged", "split", "false")
        shares = ("merged_share", "total_area_error", "median_area_error")
        return {name: getattr(self, name) for name in counts} | {
            name: plain(getattr(self, name)) for name in shares
        }


def match_farms(truth: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> FarmScores:
    """Compare the labelled and the predicted pixels of one class in one scene."""
    return match_runs(*map(Runs.of_mask, (truth, predicted, truth & predicted)))


def match_runs(truth: Runs, predicted: Runs, shared: Runs) -> FarmScores:
    """The same from runs of pixels, whose memory does not grow with the open sea."""
    farm_area, shared_farm = _patches(truth, shared)
    shape_area, shared_shape = _patches(predicted, shared)
    farms, shapes = len(farm_area), len(shape_area)

    # One entry for each farm and predicted shape that overlap, the largest overlap first.
    pairs, pair = np.unique(shared_farm * (shapes + 1) + shared_shape, return_inverse=True)
    overlap = np.bincount(pair, shared.stop - shared.start)
    order = np.argsort(-overlap, kind="stable")
    farm, shape = np.divmod(pairs[order], shapes + 1)
    overlap = overlap[order]

    touched, main_entry = np.unique(farm, return_index=True)
    is_found = np.bincount(farm, overlap)[touched] >= FOUND_COVER * farm_area[touched]
    found, main_shape = touched[is_found], shape[main_entry[is_found]]
    is_merged = np.bincount(main_shape)[main_shape] > 1
    parts = np.bincount(farm, overlap >= PART_COVER * farm_area[farm])

    # Each shape's area goes to the farm that it overlaps most.
    hits, best_entry = np.unique(shape, return_index=True)
    area = np.bincount(farm[best_entry], shape_area[hits], minlength=farms)
    single = found[~is_merged]
    return FarmScores(
        farms=farms,
        found=len(found),
        merged=int(is_merged.sum()),
        split=int((parts[found] > 1).sum()),
        false=shapes - len(hits),
        labelled_pixels=int(farm_area.sum()),
        predicted_pixels=int(shape_area.sum()),
        area_errors=tuple((area[single] / farm_area[single] - 1).tolist()),
    )


def _patches(runs: Runs, parts: Runs) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The area of each 4-connected patch, and the patch that each of `parts` lies in."""
    patch, width = runs.regions().astype(np.int64), runs.stop.max(initial=0)
    within = np.searchsorted(
        runs.row * width + runs.start, parts.row * width + parts.start, "right"
    )
    return np.bincount(patch, runs.stop - runs.start), patch[within - 1]
