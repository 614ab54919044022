"""The scores of a map, per pixel and per farm, gathered strip by strip."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from geoaqua.training.farm_scores import FarmScores, match_farms
from geoaqua.training.metrics import PixelScores, confusion_matrix


@dataclass(frozen=True)
class Scores:
    """They add up over scenes."""

    pixels: PixelScores
    farms: dict[str, FarmScores]
    """By class."""

    def __add__(self, other: "Scores") -> "Scores":
        farms = {name: scores + other.farms[name] for name, scores in self.farms.items()}
        return Scores(self.pixels + other.pixels, farms)

    def to_dict(self) -> dict[str, Any]:
        farms = {name: scores.to_dict() for name, scores in self.farms.items()}
        return self.pixels.to_dict() | {"farms": farms}


class _FarmMatcher:
    """Scores the farms that are whole, and holds back those that reach the last row so far."""

    def __init__(self) -> None:
        self.scores = FarmScores()
        self.held: list[NDArray[np.bool_]] = []

    def add(self, truth: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> None:
        both = np.concatenate([*self.held, np.stack([truth, predicted])], axis=1)
        group_of, groups = ndimage.label(both.any(axis=0))
        goes_on = np.zeros(groups + 1, bool)
        goes_on[group_of[-1]], goes_on[0] = True, False
        unfinished = goes_on[group_of]
        self.scores += match_farms(*(both & ~unfinished))
        self.held = [(both & unfinished)[:, unfinished.any(axis=1)]]

    def finish(self) -> FarmScores:
        return sum((match_farms(*both) for both in self.held if both.size), self.scores)


def score_strips(
    strips: Iterable[tuple[NDArray[np.uint8], NDArray[np.uint8]]],
    classes: Sequence[str],
    not_sea: Sequence[str] = (),
) -> Scores:
    """Score one map, given as its true and predicted classes in strips from top to bottom."""
    matrix = np.zeros((len(classes),) * 2, np.int64)
    matchers = {name: _FarmMatcher() for name in classes[1:] if name not in not_sea}
    for truth, predicted in strips:
        matrix += confusion_matrix(truth, predicted, len(classes))
        scored = (truth < len(classes)) & (predicted < len(classes))
        for name, matcher in matchers.items():
            value = classes.index(name)
            matcher.add((truth == value) & scored, (predicted == value) & scored)
    farms = {name: matcher.finish() for name, matcher in matchers.items()}
    return Scores(PixelScores(matrix, classes), farms)
