"""Scores of a network while it is being trained, on tiles that it does not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from geoaqua.engine.runtime import LETTERBOX_GREY, Window, network_input
from geoaqua.models.card import SIDE_STEP, ModelCard
from geoaqua.training.metrics import PixelScores, confusion_matrix
from geoaqua.training.samples import Sample
from geoaqua.training.tiles import Tile


def as_fed(window: NDArray[np.float32], card: ModelCard) -> NDArray[np.float32]:
    """A window with its gaps as `predict` gives them to this model."""
    if card.feed == "letterboxed":
        return np.nan_to_num(window, nan=LETTERBOX_GREY)
    whole = Window(slice(None), slice(None), has_gaps=bool(np.isnan(window).any()))
    return network_input(window, whole, card, np)


@torch.no_grad()
def classify(network: nn.Module, image: NDArray[np.floating], card: ModelCard) -> NDArray[np.uint8]:
    """The class of each pixel of a tile, in padded windows that do not overlap, or whole.

    For a tile of one window this is what `predict` gives, without the wait for an export.
    """
    device = next(network.parameters()).device
    if card.feed == "whole":
        _, height, width = image.shape
        margins = (0, 0), (0, -height % SIDE_STEP), (0, -width % SIDE_STEP)
        frame = np.pad(as_fed(image.astype(np.float32), card), margins, "edge")
        logits = network(torch.from_numpy(frame)[None].to(device))
        return logits[0, :, :height, :width].max(dim=0).indices.byte().cpu().numpy()
    classes = np.empty_like(image[0], np.uint8)
    size = card.window
    for top in range(0, len(classes), size):
        for left in range(0, classes.shape[1], size):
            part = image[:, top : top + size, left : left + size]
            bands, height, width = part.shape
            window = np.full((bands, size, size), np.nan, np.float32)
            window[:, :height, :width] = part
            logits = network(torch.from_numpy(as_fed(window, card))[None].to(device))
            best = logits[0, :, :height, :width].max(dim=0).indices
            classes[top : top + size, left : left + size] = best.cpu().numpy()
    return classes


@dataclass(frozen=True)
class TileValidator:
    """Mean IoU and the IoU of each labelled farm class, then the same on simulated samples."""

    card: ModelCard
    tiles: Sequence[Tile]
    simulated: Sequence[Sample] = ()

    def __call__(self, network: nn.Module) -> dict[str, float]:
        pairs = [(tile.mask(), classify(network, tile.image(), self.card)) for tile in self.tiles]
        scores = self._scores(pairs, "")
        for sample in self.simulated[:1]:
            card = self.card.updated(window=len(sample.mask))
            pairs = [(s.mask, classify(network, s.image, card)) for s in self.simulated]
            scores |= self._scores(pairs, "simulated ")
        return scores

    def _scores(
        self, pairs: list[tuple[NDArray[np.uint8], NDArray[np.uint8]]], prefix: str
    ) -> dict[str, float]:
        if not pairs:
            return {}
        names = self.card.class_names
        matrix = np.sum([confusion_matrix(*pair, len(names)) for pair in pairs], axis=0)
        scores = PixelScores(matrix, names)
        farms = 1 + np.flatnonzero(scores.labelled[1:])
        return {f"{prefix}mean IoU": scores.mean_iou} | {
            f"{prefix}{names[value]} IoU": float(scores.iou[value]) for value in farms
        }
