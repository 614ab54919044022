"""`evaluate_pictures`: scores of a tile model on a folder per class."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geoaqua.core.errors import InputError
from geoaqua.models.model import Model
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.tile import TileStage
from geoaqua.training.class_table import some
from geoaqua.training.evaluation import save_scores
from geoaqua.training.sea_state.pictures import Picture, are_forces, read_class_folders
from geoaqua.training.sea_state.scores import ClassScores, answers
from geoaqua.training.sea_state.settings import DEFAULT_START

logger = logging.getLogger("geoaqua")


@dataclass(frozen=True)
class PictureEvaluation:
    model: Model
    scores: ClassScores
    unanswered: list[str]
    """Pictures with no usable sea, which the scores leave out."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": 1,
            "model": self.model.card.name,
            "model_sha256": self.model.sha256,
            **self.scores.to_dict(),
            "unanswered": self.unanswered,
        }

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write every score as JSON: to a .json file, or as MODEL_scores.json in a folder."""
        return save_scores(self.to_dict(), Path(path), overwrite)


def evaluate_pictures(
    folder: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_START,
    cropped: bool | None = None,
    device: str = "auto",
    progress: Callable[[int, int], None] | None = None,
    note: Callable[[str], None] = logger.warning,
) -> PictureEvaluation:
    """Score a model on a folder per class, or on the test split of a folder that has one.

    With `cropped`, each picture is taken whole, and without it as `frames` takes a frame. By
    default square pictures count as cropped.
    """
    folder = Path(folder).expanduser()
    splits, model = read_class_folders(folder), Model.load(model)
    card = model.card
    if not card.is_tile_model:
        raise InputError(f"model {card.name}: it gives masks. Give --labels to score them against.")
    split = next(name for name in ("", "test", "validation", "train") if name in splits)
    if split:
        note(f"Scoring the {split} folder.")
    pictures = splits[split]
    names = {picture.label for picture in pictures}
    if (unknown := names - set(card.class_names)) and not (card.scale and are_forces(names)):
        raise InputError(
            f"{folder}: model {card.name} has no class {some(sorted(unknown))}. "
            f"Name the folders after its classes: {some(card.class_names, 13)}."
        )
    stage = TileStage.of(PixelStage.of(model, device=device), len(pictures))
    answered, probabilities, unanswered = [], [], []
    for done, picture in enumerate(pictures, start=1):
        if (found := _probabilities(stage, picture, cropped)) is None:
            unanswered.append(picture.path.relative_to(folder).as_posix())
        else:
            answered.append(picture.label)
            probabilities.append(found)
        if progress:
            progress(done, len(pictures))
    if not answered:
        raise InputError(f"{folder}: no picture shows usable sea. If all are sea, pass --cropped.")
    scores = ClassScores.of(answered, answers(np.array(probabilities), card))
    return PictureEvaluation(model, scores, unanswered)


def _probabilities(stage: TileStage, picture: Picture, cropped: bool | None) -> np.ndarray | None:
    image = picture.pixels()
    if stage.finder is None or picture.is_crop(cropped):
        return stage(image, None)
    return stage(image, Sighting.of(stage.finder, image, np.ones(image.shape[:2], bool)))
