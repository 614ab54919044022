"""Scores of one answer for each picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from geoaqua.models.card import ModelCard
from geoaqua.products.tile_columns import answer
from geoaqua.training.metrics import confusion_matrix, plain
from geoaqua.training.sea_state.pictures import are_forces


def answers(probabilities: NDArray[np.floating], card: ModelCard) -> list[str]:
    """The class that `frames` reports for each row of probabilities."""
    return [card.class_names[answer(row, is_ordered=bool(card.scale))] for row in probabilities]


class Share(NamedTuple):
    """A share of successes with its exact 95% binomial interval; NaN where there is no trial."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, successes: int, trials: int) -> Self:
        if not trials:
            return cls(np.nan, np.nan, np.nan)
        return cls(successes / trials, *binomtest(int(successes), int(trials)).proportion_ci())


@dataclass(frozen=True, eq=False)
class ClassScores:
    matrix: NDArray[np.int64]
    """Pictures by label (row) and answer (column)."""
    classes: Sequence[str]

    @classmethod
    def of(cls, labels: Sequence[object], answers: Sequence[object]) -> Self:
        names = {str(one) for one in (*labels, *answers)}
        classes = sorted(names, key=int) if are_forces(names) else sorted(names)
        truth, given = (
            np.array([classes.index(str(one)) for one in side], int) for side in (labels, answers)
        )
        return cls(confusion_matrix(truth, given, len(classes)), classes)

    @property
    def accuracy(self) -> Share:
        return Share.of(int(self.matrix.trace()), int(self.matrix.sum()))

    @property
    def class_accuracy(self) -> dict[str, Share]:
        rows = enumerate(zip(self.classes, self.matrix, strict=True))
        return {name: Share.of(row[index], row.sum()) for index, (name, row) in rows}

    @property
    def within_one(self) -> Share:
        return Share.of(int(self.matrix[self._errors <= 1].sum()), int(self.matrix.sum()))

    @property
    def mean_error(self) -> float:
        """In forces."""
        return float(np.average(self._errors, weights=self.matrix))

    @property
    def constant(self) -> "ClassScores":
        """The scores of always answering the commonest label."""
        labelled, matrix = self.matrix.sum(axis=1), np.zeros_like(self.matrix)
        matrix[:, labelled.argmax()] = labelled
        return ClassScores(matrix, self.classes)

    @property
    def summary(self) -> dict[str, float]:
        scores = {"accuracy": self.accuracy.value}
        if are_forces(self.classes):
            scores |= {"within one force": self.within_one.value, "mean error": self.mean_error}
        return {name: float(value) for name, value in scores.items()}

    @property
    def _errors(self) -> NDArray[np.int64]:
        forces = np.array(self.classes, int)
        return abs(forces[:, None] - forces)

    def to_dict(self) -> dict[str, Any]:
        def keyed(scores: dict[str, float]) -> dict[str, float | None]:
            return {name.replace(" ", "_"): plain(value) for name, value in scores.items()}

        counts = self.matrix.sum(axis=1).tolist()
        return {
            "pictures": sum(counts),
            **keyed(self.summary),
            "accuracy_interval": list(map(plain, self.accuracy[1:])),
            "constant": keyed(self.constant.summary),
            "classes": {
                name: {
                    "pictures": count,
                    "accuracy": plain(share.value),
                    "accuracy_interval": list(map(plain, share[1:])),
                }
                for (name, share), count in zip(self.class_accuracy.items(), counts, strict=True)
            },
            "confusion_matrix": self.matrix.tolist(),
        }
