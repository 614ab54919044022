"""The scores of a map, per pixel and per farm, gathered strip by strip."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geoaqua.products.runs import Runs
from geoaqua.training.farm_scores import FarmScores, match_runs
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


def score_strips(
    strips: Iterable[tuple[NDArray[np.uint8], NDArray[np.uint8]]],
    classes: Sequence[str],
    not_sea: Sequence[str] = (),
) -> Scores:
    """Score one map, given as its true and predicted classes in strips from top to bottom."""
    matrix = np.zeros((len(classes),) * 2, np.int64)
    found: dict[str, list[list[Runs]]] = {name: [] for name in classes[1:] if name not in not_sea}
    top = 0
    for truth, predicted in strips:
        matrix += confusion_matrix(truth, predicted, len(classes))
        scored = (truth < len(classes)) & (predicted < len(classes))
        for name, parts in found.items():
            labelled, mapped = ((one == classes.index(name)) & scored for one in (truth, predicted))
            own = map(Runs.of_mask, (labelled, mapped, labelled & mapped))
            parts.append([runs._replace(row=runs.row + top) for runs in own])
        top += len(truth)
    farms = {
        name: match_runs(*map(_joined, zip(*parts, strict=True))) for name, parts in found.items()
    }
    return Scores(PixelScores(matrix, classes), farms)


def _joined(strips: Sequence[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*strips, strict=True)))
