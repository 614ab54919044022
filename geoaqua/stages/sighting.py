"""What a pixel model saw in one frame: its classes, the sea among them, and whether to trust it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from geoaqua.core.class_pixels import is_among
from geoaqua.core.classes import NO_DATA, WHITECAP
from geoaqua.engine.image import Segmentation
from geoaqua.models.card import ModelCard
from geoaqua.stages.frame_quality import is_water, judge
from geoaqua.stages.frames import FrameStage


@dataclass(frozen=True)
class Sighting:
    card: ModelCard
    found: Segmentation
    quality: str

    @classmethod
    def of(cls, stage: FrameStage, image: np.ndarray, wanted: np.ndarray) -> Self:
        card, found = stage.card, stage(image, wanted)
        quality = judge(stage.as_8_bits(image), found.classes, card) if _is_of_foam(card) else "ok"
        sighting = cls(card, found, quality)
        if quality == "ok" and card.not_sea and not sighting.sea.any():
            return cls(card, found, "no_sea")
        return sighting

    @property
    def is_judged(self) -> bool:
        return _is_of_foam(self.card) or bool(self.card.not_sea)

    @cached_property
    def sea(self) -> np.ndarray:
        """The pixels that fractions refer to."""
        return is_among(self.found.classes, self.card.mapped_values)

    @property
    def water(self) -> np.ndarray:
        return is_water(self.found.classes, self.card)

    @property
    def counted(self) -> np.ndarray:
        """The classes, or no data throughout if they are not to be trusted."""
        classes = self.found.classes
        return classes if self.quality == "ok" else np.full_like(classes, NO_DATA)

    @property
    def whitecap_pixel_fraction(self) -> float:
        if self.quality != "ok":
            return np.nan
        foam = self.found.values == self.card.class_names.index(WHITECAP)
        return np.count_nonzero(foam) / np.count_nonzero(self.sea)


def _is_of_foam(card: ModelCard) -> bool:
    return WHITECAP in card.class_names and card.feed != "tiled"
