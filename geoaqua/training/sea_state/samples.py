"""Labelled pictures as samples for the training loop, and the loss that they are learnt with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from geoaqua.training.feed import Batch
from geoaqua.training.losses import cross_entropy
from geoaqua.training.samples import Sample
from geoaqua.training.sea_state.augmentation import augmented
from geoaqua.training.sea_state.pictures import Picture
from geoaqua.training.sea_state.settings import PictureAugmentation


def as_planes(crops: NDArray[np.uint8]) -> NDArray[np.float32]:
    """RGB crops as networks take them."""
    return np.divide(np.moveaxis(crops, -1, -3), 255, dtype=np.float32)


@dataclass(frozen=True)
class PictureSource:
    """A sample's mask is one pixel: the class of the whole picture."""

    pictures: Sequence[Picture]
    classes: Sequence[str]
    augmentation: PictureAugmentation

    def sample(self, rng: np.random.Generator, size: int) -> Sample:
        picture, crop = self._drawn(rng, size)
        return Sample(
            as_planes(self.changed(crop, rng)),
            np.full((1, 1), self.classes.index(picture.label), np.uint8),
            np.full((1, 1), picture.weight, np.float32),
        )

    def changed(self, crop: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
        return augmented(crop, self.augmentation, rng, lambda: self._drawn(rng, len(crop))[1])

    def _drawn(self, rng: np.random.Generator, size: int) -> tuple[Picture, NDArray[np.uint8]]:
        picture = self.pictures[int(rng.integers(len(self.pictures)))]
        return picture, rng.choice(picture.crops(size))


def picture_loss(network: nn.Module, batch: Batch) -> torch.Tensor:
    logits = network(batch.image).float()
    return cross_entropy(logits, batch.mask.flatten().long(), batch.weight.flatten())


@torch.no_grad()
def picture_logits(network: nn.Module, pictures: Sequence[Picture], side: int) -> np.ndarray:
    """Pictures x classes, each the mean over a picture's crops."""
    device, found = next(network.parameters()).device, []
    for start in range(0, len(pictures), 16):
        crops = [picture.crops(side) for picture in pictures[start : start + 16]]
        logits = network(torch.from_numpy(as_planes(np.concatenate(crops))).to(device)).cpu()
        found += [part.mean(0).numpy() for part in logits.split(list(map(len, crops)))]
    return np.array(found, float)
