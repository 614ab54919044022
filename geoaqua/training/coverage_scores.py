"""The whitecap paper's scores, which are taken image by image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import stats

from geoaqua.core.errors import InputError
from geoaqua.training.metrics import plain, ratio


class Count(NamedTuple):
    """Pixels of one image, or their areas."""

    sea: float
    labelled: float
    predicted: float
    both: float

    @classmethod
    def of(
        cls,
        sea: NDArray[np.bool_],
        labelled: NDArray[np.bool_],
        predicted: NDArray[np.bool_],
        area: NDArray[np.float64] | None = None,
    ) -> "Count":
        parts = sea, labelled, predicted, labelled & predicted
        return cls(*(float(p.sum() if area is None else area[p].sum()) for p in parts))


@dataclass(frozen=True)
class CoverageScores:
    """Whitecap scores over images. Coverage is a share of the sea that the labels show."""

    pixels: Sequence[Count]
    areas: Sequence[Count] = ()
    """The same with perspective removed, where that was asked for."""

    @property
    def per_image(self) -> dict[str, NDArray[np.float64]]:
        """IoU and F1 are NaN for an image in which neither side has a whitecap."""
        sea, labelled, predicted, both = np.array(self.pixels, float).T
        return _overlap(labelled, predicted, both) | {
            "pae": ratio(np.abs(predicted - labelled), sea)
        }

    @property
    def pooled(self) -> dict[str, float]:
        """IoU and F1 of all pixels together, and the mean absolute error of coverage."""
        overlap = _overlap(*np.sum(self.pixels, axis=0)[1:])
        return {name: float(score) for name, score in overlap.items()} | {
            "pae": self.spread("pae")[0]
        }

    def spread(self, score: str) -> tuple[float, float]:
        """The mean and the standard deviation over images."""
        values = self.per_image[score]
        values = values[~np.isnan(values)]
        mean = float(ratio(values.sum(), len(values)))
        return mean, float(np.sqrt(ratio(((values - mean) ** 2).sum(), len(values) - 1)))

    @property
    def agreement(self) -> dict[str, float]:
        """RMSE of coverage, and R2: the share of its variance that the prediction accounts for."""
        counts = np.array(self.areas or self.pixels, float)
        sea, labelled, predicted, _ = counts[counts[:, 0] > 0].T
        truth = labelled / sea
        error = ((predicted / sea - truth) ** 2).sum()
        variance = ((truth - ratio(truth.sum(), len(sea))) ** 2).sum()
        return {
            "rmse": float(np.sqrt(ratio(error, len(sea)))),
            "r2": float(1 - ratio(error, variance)),
        }

    def paired_test(self, other: "CoverageScores") -> dict[str, tuple[float, float]]:
        """For each score: this mean minus the other's, and the p of a two-sided paired t-test."""
        tests = {}
        for name, values in self.per_image.items():
            changes = values - other.per_image[name]
            changes = changes[~np.isnan(changes)]
            p = stats.ttest_1samp(changes, 0).pvalue if len(set(changes)) > 1 else np.nan
            tests[name] = float(ratio(changes.sum(), len(changes))), float(p)
        return tests

    def to_dict(self) -> dict[str, Any]:
        scores = self.pooled | self.agreement
        for name in self.per_image:
            scores[f"{name}_mean"], scores[f"{name}_std"] = self.spread(name)
        plain_scores = {name: plain(score, digits=9) for name, score in scores.items()}
        return plain_scores | {"perspective_corrected": bool(self.areas)}


def _overlap(labelled: Any, predicted: Any, both: Any) -> dict[str, Any]:
    return {
        "iou": ratio(both, labelled + predicted - both),
        "f1": ratio(2 * both, labelled + predicted),
    }


def parse_corners(corners: str | Sequence[Sequence[float]]) -> NDArray[np.float32]:
    """Four pixels, as column and row, in their order around a rectangle on the sea."""
    try:
        if isinstance(corners, str):
            numbers: Any = corners.translate(str.maketrans(",;()[]", " " * 6)).split()
        else:
            numbers = corners
        points = np.array(numbers, np.float32).reshape(4, 2)
    except ValueError:
        points = np.zeros((4, 2), np.float32)
    if not (np.isfinite(points).all() and cv2.isContourConvex(points)):
        raise InputError(
            f"--corners {corners}: give the column and row of four corners, in their order "
            "around a rectangle on the sea, as in '300,100 700,100 1000,700 0,700'."
        )
    return points


def pixel_areas(corners: NDArray[np.float32], rows: slice, width: int) -> NDArray[np.float64]:
    """Each pixel's share of the rectangle that `corners` are mapped to; 0 outside it."""
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    matrix = np.asarray(cv2.getPerspectiveTransform(corners, square))
    row, column = np.ogrid[rows, :width]
    across, down, depth = (a * column + b * row + c for a, b, c in matrix)
    with np.errstate(divide="ignore", invalid="ignore"):  # on the horizon
        inside = (np.abs(across / depth - 0.5) <= 0.5) & (np.abs(down / depth - 0.5) <= 0.5)
        return np.where(inside, np.abs(np.linalg.det(matrix) / depth**3), 0)
