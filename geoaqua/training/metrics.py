"""Scores per pixel, all derived from one confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


def confusion_matrix(
    truth: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> NDArray[np.int64]:
    """Pixel counts by true class (row) and predicted class (column).

    A pixel is left out where either value is no class, as 254 (cloud) and 255 are.
    """
    # Nearly all pixels are background on both sides, and are counted as what is left.
    others = np.flatnonzero((truth | predicted) != 0)
    size, truth, predicted = truth.size, truth.ravel()[others], predicted.ravel()[others]
    scored = (truth < classes) & (predicted < classes)
    cells = truth[scored].astype(np.int64) * classes + predicted[scored]
    matrix = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    matrix[0, 0] = size - len(others)
    return matrix


def ratio(part: Any, whole: Any) -> Any:
    """NaN where there is nothing to divide by."""
    return part / np.where(whole > 0, whole, np.nan)


def plain(score: float, digits: int = 6) -> float | None:
    """A score as JSON holds it: None where it is undefined."""
    return None if np.isnan(score) else round(float(score), digits)


@dataclass(frozen=True, eq=False)
class PixelScores:
    """Precision, recall, F1 and IoU are arrays with a value per class, NaN where undefined."""

    matrix: NDArray[np.int64]
    classes: Sequence[str]

    def __add__(self, other: "PixelScores") -> "PixelScores":
        return PixelScores(self.matrix + other.matrix, self.classes)

    @property
    def labelled(self) -> NDArray[np.int64]:
        return self.matrix.sum(axis=1)

    @property
    def predicted(self) -> NDArray[np.int64]:
        return self.matrix.sum(axis=0)

    @property
    def precision(self) -> NDArray[np.float64]:
        return ratio(self.matrix.diagonal(), self.predicted)

    @property
    def recall(self) -> NDArray[np.float64]:
        return ratio(self.matrix.diagonal(), self.labelled)

    @property
    def f1(self) -> NDArray[np.float64]:
        return ratio(2 * self.matrix.diagonal(), self.labelled + self.predicted)

    @property
    def iou(self) -> NDArray[np.float64]:
        right = self.matrix.diagonal()
        return ratio(right, self.labelled + self.predicted - right)

    @property
    def accuracy(self) -> float:
        return float(ratio(self.matrix.trace(), self.matrix.sum()))

    @property
    def kappa(self) -> float:
        total = self.matrix.sum()
        by_chance = ratio(self.labelled, total) @ ratio(self.predicted, total)
        return float(ratio(self.accuracy - by_chance, 1 - by_chance))

    def mean(self, per_class: NDArray[np.float64]) -> float:
        """The mean over the classes that the labels hold, the background included.

        Which classes count does not depend on the model, so two models' means are comparable.
        A class that is labelled and never predicted has a precision of 0 here.
        """
        held = np.nan_to_num(per_class[self.labelled > 0])
        return float(ratio(held.sum(), held.size))

    @property
    def mean_iou(self) -> float:
        return self.mean(self.iou)

    def to_dict(self) -> dict[str, Any]:
        per_class = {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "iou": self.iou,
        }
        return {
            "pixels": int(self.matrix.sum()),
            "accuracy": plain(self.accuracy),
            "kappa": plain(self.kappa),
            **{f"mean_{score}": plain(self.mean(values)) for score, values in per_class.items()},
            "classes": {
                name: {score: plain(values[index]) for score, values in per_class.items()}
                for index, name in enumerate(self.classes)
            },
            "confusion_matrix": self.matrix.tolist(),
        }
