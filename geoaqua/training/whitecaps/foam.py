"""Real foam, cut from the ship video, and how it is laid on another sea."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.whitecap_classes import SEA, WHITECAP
from geoaqua.training.simulation.texture import chance, field, ramp, spread
from geoaqua.training.whitecaps.pictures import FOAM_EXCESS, ShipFrame, grown

SMALLEST_PATCH = 25  # pixels of foam
# Foam that would stand out less than this, in shares of the sea's level, could not be seen.
FAINTEST = 0.22


class Foam:
    """Whitecaps as patches of excess brightness, each with the thin foam around it."""

    def __init__(self, frames: Sequence[ShipFrame]) -> None:
        self.patches = [patch for frame in frames for patch in _patches(frame)]
        # Most are specks; drawn evenly, they would leave few of the large ones that carry coverage.
        self._odds = np.cumsum([patch.size**0.6 for patch in self.patches])

    def scatter(
        self, rng: Generator, sea: np.ndarray, count: int, zoom: float, *, overhead: bool = False
    ) -> np.ndarray:
        """A plane of excess brightness: `count` patches on `sea`, smaller towards its far edge."""
        height, width = sea.shape
        excess = np.zeros(sea.shape, np.uint8)
        places = np.flatnonzero(sea)
        for place in rng.choice(places, count) if len(places) else ():
            row, column = divmod(int(place), width)
            far_edge = sea[:, column].argmax()
            nearness = 0.15 + 1.2 * (row - far_edge) / height if far_edge else 0.7
            patch = self.patches[np.searchsorted(self._odds, rng.random() * self._odds[-1])]
            across = zoom * nearness * spread(rng, 0.6, 1.6)
            down = across * (spread(rng, 1.5, 3) if overhead else spread(rng, 0.6, 1.3))
            patch = _posed(rng, patch, across, down, 180 if overhead else 8)
            top, left = row - len(patch) // 2, column - patch.shape[1] // 2
            part = excess[max(top, 0) : top + len(patch), max(left, 0) : left + patch.shape[1]]
            patch = patch[max(-top, 0) :, max(-left, 0) :][: len(part), : part.shape[1]]
            np.maximum(part, patch, out=part)
        return excess.astype(np.float32) * sea


def _patches(frame: ShipFrame) -> list[np.ndarray]:
    foam = frame.picture.mask == WHITECAP
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(grown(foam, 31, 15).astype(np.uint8))
    areas = np.bincount(parts[foam], minlength=count)
    patches = []
    for part in np.flatnonzero(areas >= SMALLEST_PATCH):
        left, top, width, height, _ = boxes[part]
        box = np.s_[top : top + height, left : left + width]
        if not (0 < left < foam.shape[1] - width and 0 < top < len(foam) - height):
            continue  # the frame's edge has cut it straight
        inside = np.pad(parts[box][1:-1, 1:-1] == part, 1).astype(np.float32)
        fading = ramp(cv2.blur(inside, (15, 7), borderType=cv2.BORDER_CONSTANT), 0.5, 0.5)
        patches.append((frame.excess[box] * fading).astype(np.uint8))
    return patches


def _posed(
    rng: Generator, patch: np.ndarray, across: float, down: float, turn: float
) -> np.ndarray:
    size = max(2, round(patch.shape[1] * across)), max(2, round(len(patch) * down))
    method = cv2.INTER_AREA if across < 1 else cv2.INTER_CUBIC
    patch = cv2.resize(patch[:, :: rng.choice([-1, 1])], size, interpolation=method)
    matrix = np.array(cv2.getRotationMatrix2D((0, 0), rng.uniform(-turn, turn), 1))
    room = np.ceil(np.abs(matrix[:, :2]) @ size).astype(int)
    matrix[:, 2] = room / 2 - matrix[:, :2] @ size / 2
    return cv2.warpAffine(patch, matrix, tuple(room))


def storm_foam(rng: Generator, size: int) -> np.ndarray:
    """Excess brightness of the sheets and lace of a gale, which the ship video does not hold."""
    angle, stretch = rng.normal(0, 0.4), spread(rng, 1, 4)
    sheets = field(rng, size, spread(rng, 15, 70), octaves=4, stretch=stretch, angle=angle)
    veins = field(rng, size, spread(rng, 5, 20), octaves=3, stretch=stretch, angle=angle)
    if chance(rng, 0.4):  # lace alone, drawn out by the wind
        lace = np.exp(-((veins / spread(rng, 0.12, 0.4)) ** 2))
        return lace * ramp(sheets, rng.uniform(-1.5, 0), 1.5) * rng.uniform(100, 170)
    sheets += 0.5 - np.minimum(np.abs(veins), 1.2) * rng.uniform(0.4, 1.2)
    return np.clip(FOAM_EXCESS + (sheets - rng.uniform(0, 1.3)) * spread(rng, 50, 130), 0, 220)


def lay_foam(rng: Generator, image: np.ndarray, mask: np.ndarray, excess: np.ndarray) -> None:
    """Paint foam on a float RGB image. It is labelled where it covers over half of a pixel."""
    sea = mask == SEA
    if not sea.any():
        return
    water = image[::4, ::4][sea[::4, ::4]] if sea[::4, ::4].any() else image[sea]
    level = float(water.mean())
    softness = rng.uniform(22, 40)
    cover = ramp(excess, FOAM_EXCESS - softness, 2 * softness)
    # Foam is lit by the whole sky, and so is whiter than the water, which mirrors a part of it.
    tint = (water.mean(axis=0) + 0.05) / (level + 0.05)
    tint = tint ** rng.uniform(0, 0.5) * np.exp(rng.normal(0, 0.03, 3))
    lift = spread(rng, 0.14, 0.6) * min(1, 0.3 + 3.5 * level)
    if chance(rng, 0.15):
        lift = rng.uniform(0.4, 0.8)
    where = np.nonzero(cover)
    local = cv2.blur(image[..., 1], (31, 15))[where] * (level / (water[:, 1].mean() + 1e-3))
    bubbles = field(rng, max(mask.shape), spread(rng, 1.2, 3), octaves=2, stretch=2, angle=0)[where]
    depth = 0.75 + rng.uniform(0.3, 1.1) * ramp(excess[where], FOAM_EXCESS, 150)
    depth *= 1 + rng.uniform(0, 0.2) * bubbles
    foam = np.minimum(local + lift * depth, 1)
    image[where] += cover[where][:, None] * (foam[:, None] * tint - image[where])
    visible = foam - local > FAINTEST * local + 0.02
    covered = cover[where] > 0.5
    mask[where] = np.where(covered, np.where(visible, WHITECAP, NO_DATA), mask[where])
