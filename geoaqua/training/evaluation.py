"""`evaluate`: scores of the stitched maps that `predict` makes, against labels."""

import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from dask.array.core import slices_from_chunks
from dask.core import flatten
from numpy.typing import NDArray

from geoaqua.core.classes import BACKGROUND, CLOUD, WHITECAP
from geoaqua.core.documents import validated
from geoaqua.core.errors import InputError, OutputError
from geoaqua.core.files import atomic_path
from geoaqua.core.streaming import stream
from geoaqua.models.card import ModelCard
from geoaqua.models.model import Model
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import DEFAULT_MODEL, PixelStage, predict
from geoaqua.training.class_table import ANY_FARM, ClassTable, some
from geoaqua.training.coverage_scores import Count, CoverageScores, parse_corners, pixel_areas
from geoaqua.training.label_set import LabelSet
from geoaqua.training.labelled_scenes import LabelledScene, read_label_set
from geoaqua.training.scores import Scores, score_strips
from geoaqua.training.tiles import PRESUMED

STRIP_ROWS = 512

Strips = Iterator[tuple[NDArray[np.uint8], NDArray[np.uint8]]]
"""Labels and predictions, from the top of a scene to its bottom."""

logger = logging.getLogger("geoaqua")


@dataclass(frozen=True)
class Evaluation:
    """A model's scores over all scenes together, and on each."""

    model: Model
    scenes: dict[str, Scores]
    coverage: CoverageScores | None = None
    """For a model of whitecaps: its scores image by image."""

    @property
    def total(self) -> Scores:
        return reduce(add, self.scenes.values())

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": 1,
            "model": self.model.card.name,
            "model_sha256": self.model.sha256,
            **self.total.to_dict(),
            **({"coverage": self.coverage.to_dict()} if self.coverage else {}),
            "scenes": {name: scores.to_dict() for name, scores in self.scenes.items()},
        }

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write every score as JSON: to a .json file, or as MODEL_scores.json in a folder."""
        return save_scores(self.to_dict(), Path(path), overwrite)


def save_scores(scores: dict[str, Any], path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() != ".json":
        path /= f"{scores['model']}_scores.json"
    content = json.dumps(scores, indent=2, ensure_ascii=False).encode()
    if path.is_file() and not overwrite and path.read_bytes() != content:
        raise OutputError(f"{path}: holds other scores. Pass --overwrite to replace them.")
    with atomic_path(path) as draft:
        draft.write_bytes(content)
    return path


def evaluate(
    images: Any,
    labels: Any,
    *,
    model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
    window: int | None = None,
    stride: int | None = None,
    device: str = "auto",
    corners: str | Sequence[Sequence[float]] | None = None,
    progress: Callable[[int, int], None] | None = None,
    note: Callable[[str], None] = logger.warning,
    **reading: Any,
) -> Evaluation:
    """Map the images as `predict` or `frames` does, and score the maps.

    `corners` are the pixels of a rectangle on the sea, within which whitecap coverage is scored
    with perspective removed. `reading` are keys of a label set.
    """
    given = {key: value for key, value in reading.items() if value is not None}
    label_set = validated(LabelSet, {"images": images, "labels": labels, **given}, "options")
    model = Model.load(model)
    names = model.card.class_names
    if model.card.is_tile_model:
        raise InputError(f"model {model.card.name}: it gives no masks to score against labels.")
    if corners is not None and WHITECAP not in names:
        raise InputError(f"--corners: model {model.card.name} finds no whitecaps. Leave it out.")
    tally = _Tally(model.card, None if corners is None else parse_corners(corners))
    table = ClassTable(names, scoring=True, note=note, card=model.card)
    scenes = read_label_set(label_set, model.card, table)

    scored_as = np.arange(256, dtype=np.uint8)
    if len(table.names) > len(names):
        note("The labels do not say what kind each farm is, so all kinds are scored as one.")
        names, scored_as[1:CLOUD] = [names[0], ANY_FARM], 1
    if presumed := [scene for scene in scenes if scene.outside == PRESUMED]:
        note("All outside the polygons is scored as background. For partial labels, pass --area.")
    for scene in presumed:
        scene.outside = BACKGROUND

    # Labels that do not mark the sky, say, cannot fault a model for finding it.
    labelled = {value for scene in scenes for value in scene.values.values()}
    for value in (names.index(name) for name in model.card.not_sea if name in names):
        scored_as[value] = value if value in labelled else BACKGROUND

    scores = {}
    for scene in scenes:
        if scene.photo:
            pixel_stage = PixelStage.of(model, window, stride, device)
            stage = FrameStage.of(pixel_stage, len(scenes), label_set.scale)
            found = stage(scene.photo.pixels(), np.ones(scene.grid.shape, bool))
            strips = _strips(scene, found.classes)
        else:
            result = predict(scene.scene, model=model, window=window, stride=stride, device=device)
            strips = _stitched_strips(scene, result["classes"].data)
        if WHITECAP in names:
            strips = tally.counting(strips)
        name = scene.path.stem
        scores[str(scene.path) if name in scores else name] = score_strips(
            ((scored_as[a], scored_as[b]) for a, b in strips), names, model.card.not_sea
        )
        if progress:
            progress(len(scores), len(scenes))
    evaluation = Evaluation(model, scores, tally.scores)
    if not evaluation.total.pixels.matrix.any():
        raise InputError(
            f"{some(scores)}: no pixel has both data and a label. Check --class and --area."
        )
    return evaluation


class _Tally:
    """Counts each image's whitecaps as its strips go by."""

    def __init__(self, card: ModelCard, corners: NDArray[np.float32] | None) -> None:
        self.card, self.corners = card, corners
        self.pixels: list[Count] = []
        self.areas: list[Count] = []

    @property
    def scores(self) -> CoverageScores | None:
        return CoverageScores(self.pixels, self.areas) if self.pixels else None

    def counting(self, strips: Strips) -> Strips:
        foam, known = self.card.class_names.index(WHITECAP), len(self.card.classes)
        pixels, areas, top = [], [], 0
        for truth, predicted in strips:
            scored = (truth < known) & (predicted < known)
            sea = np.isin(truth, [entry.value for entry in self.card.mapped_classes])
            parts = sea & scored, (truth == foam) & scored, (predicted == foam) & scored
            pixels.append(Count.of(*parts))
            if self.corners is not None:
                rows = slice(top, top + len(truth))
                areas.append(Count.of(*parts, pixel_areas(self.corners, rows, truth.shape[1])))
            top += len(truth)
            yield truth, predicted
        self.pixels.append(Count(*np.sum(pixels, axis=0)))
        if areas:
            self.areas.append(Count(*np.sum(areas, axis=0)))


def _stitched_strips(scene: LabelledScene, classes: Any) -> Strips:
    """The map waits on disk, not in memory."""
    with tempfile.TemporaryFile() as file:
        stitched = np.memmap(file, np.uint8, "w+", shape=scene.grid.shape)
        keys, places = list(flatten(classes.__dask_keys__())), slices_from_chunks(classes.chunks)
        stream({}, [classes], keys, lambda at, block: np.copyto(stitched[places[at]], block))
        yield from _strips(scene, stitched)


def _strips(scene: LabelledScene, classes: NDArray[np.uint8]) -> Strips:
    height, width = scene.grid.shape
    for top in range(0, height, STRIP_ROWS):
        rows = slice(top, min(top + STRIP_ROWS, height))
        yield scene.mask(rows, slice(0, width)), np.array(classes[rows])
