"""Tile stages: a model that gives one answer for a whole frame, or for each cell of a scene."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from geoaqua.core.classes import WHITECAP
from geoaqua.core.errors import InputError
from geoaqua.engine.image import Layout
from geoaqua.engine.runner import Runner
from geoaqua.models.card import ModelCard
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sea_crops import sea_crops
from geoaqua.stages.sighting import Sighting

# Through glint or a wet lens, foam cannot be measured but the waves still show.
HIDES_THE_WAVES = ("dark", "fog", "no_sea")


@dataclass(frozen=True)
class TileStage:
    reader: FrameStage
    # For sea state: the stage that tells where the sea is.
    finder: FrameStage | None

    @classmethod
    def of(
        cls,
        stage: PixelStage,
        count: int,
        scale: float | None = None,
        beside: Sequence[FrameStage] = (),
    ) -> Self:
        """`beside` are the pixel stages that run anyway; one of them may serve as the finder."""
        finder = None
        if stage.model.card.scale:
            finder = next(filter(_finds_the_sea, beside), None)
            finder = finder or FrameStage.of(
                PixelStage.of(WHITECAP, device=stage.device), count, scale
            )
        return cls(FrameStage.of(stage, count, scale), finder)

    @property
    def card(self) -> ModelCard:
        return self.reader.card

    def __call__(self, image: np.ndarray, seen: Sighting | None) -> np.ndarray | None:
        """Each class's probability, or None without usable sea. `seen` is the finder's."""
        runner = self.reader.runner
        if seen is None:
            return softmax(self._logits(image))
        if seen.quality in HIDES_THE_WAVES:
            return None
        crops = sea_crops(self.reader.as_8_bits(image), seen.water, self.card)
        if not len(crops):
            return None
        planes = crops.transpose(0, 3, 1, 2) / np.float32(255)
        logits = np.stack([tile_logits(runner, np.ascontiguousarray(one)) for one in planes])
        return softmax(logits.mean(axis=0, dtype=np.float64))

    def _logits(self, image: np.ndarray) -> np.ndarray:
        runner, channels = self.reader.runner, self.reader.channels
        layout = Layout.of(runner, image.shape[:2])
        if runner.feed == "tiled":  # The frame is the one tile.
            layout = Layout(*[(runner.windows.size, runner.windows.size)] * 2)
        region = layout.empty(len(channels))
        self.reader.fill(region[:, *layout.place], layout.fitted(image))
        layout.pad(region, runner.feed)
        return tile_logits(runner, region, None in channels)


def tile_logits(runner: Runner, planes: np.ndarray, has_gaps: bool = False) -> np.ndarray:
    card, logits = runner.model.card, runner.runtime().logits(planes, has_gaps)
    if logits.shape != (len(card.classes),) or not np.isfinite(logits).all():
        raise InputError(
            f"model {card.name}: it must give {len(card.classes)} finite logits for a tile, one "
            f"for each class, and gave an array of shape {logits.shape} that is not that."
        )
    return logits


def _finds_the_sea(stage: FrameStage) -> bool:
    card, is_network = stage.card, stage.runner.model.function is None
    return is_network and bool(card.not_sea) and WHITECAP in card.class_names
