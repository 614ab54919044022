"""What a sea-state model is shown of a frame."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geoaqua.engine.image import resized
from geoaqua.models.card import ModelCard

# Width and height, in heights of the frame: the paper's 1280 x 720 of 1920 x 1080.
PAPER_CROP = (1.185, 0.667)
FEWEST_WANTED, MOST_CROPS = 4, 12
LEAST_SEA = 0.7
SMALLER = (1.0, 0.7, 0.5)  # of the crop's size, where the sea is too narrow for it
FEWEST_PIXELS = 24
_CELLS = 14  # down a crop, in the grid on which it is placed
_BLACK, _WHITE, _MOST_WHITE = 6, 245, 0.5


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def sea_crops(
    image: NDArray[np.uint8], sea: NDArray[np.bool_], card: ModelCard, least_sea: float = LEAST_SEA
) -> NDArray[np.uint8]:
    """N x window x window x 3 crops of the sea in an RGB frame; none if no sea is usable."""
    boxes = sea_boxes(sea, card.crop or PAPER_CROP, least_sea)
    crops = [cut(image, box, card.window) for box in boxes]
    shown = [crop for crop in crops if shows_waves(crop)]
    return np.array(shown, np.uint8).reshape(-1, card.window, card.window, 3)


def sea_boxes(
    sea: NDArray[np.bool_], crop: tuple[float, float], least_sea: float = LEAST_SEA
) -> list[Box]:
    """Boxes side by side along the far edge of the sea, and more below if those are few.

    Their size follows the frame's, so a picture gives the same boxes at any resolution.
    """
    unit = min(min(sea.shape), max(sea.shape) * 9 / 16)
    for factor in SMALLER:
        width = min(round(crop[0] * unit * factor), sea.shape[1])
        height = min(round(crop[1] * unit * factor), sea.shape[0])
        if min(width, height) >= FEWEST_PIXELS and (
            boxes := _placed(sea, width, height, least_sea)
        ):
            return boxes
    return []


def _placed(sea: NDArray[np.bool_], width: int, height: int, least_sea: float) -> list[Box]:
    step = max(height // _CELLS, 1)
    cells = sea[step // 2 :: step, step // 2 :: step].copy()
    cells[1:] &= cells[:-1].copy()  # a sliver of sky would look like foam
    columns = np.flatnonzero(cells.sum(axis=0) * step >= height * least_sea / 2)
    if not len(columns):
        return []
    start, span = columns[0] * step, (columns[-1] + 1 - columns[0]) * step
    count = int(np.clip(span // width, 1, MOST_CROPS))
    centres = start + (np.arange(count) + 0.5) * span / count
    lefts = np.clip(centres - width / 2, 0, sea.shape[1] - width).astype(int)
    down = min(math.ceil(height / step), len(cells))
    rows = np.array([cells[:, x // step : -(-(x + width) // step)].mean(axis=1) for x in lefts])
    shares = np.lib.stride_tricks.sliding_window_view(rows, down, axis=1).mean(axis=2)
    # Boxes with some sky or ship in them are taken only if none is much purer.
    least = max(least_sea, shares.max() - 0.2)
    boxes: list[Box] = []
    while len(boxes) < FEWEST_WANTED and shares.max() >= least:
        for left, share in zip(lefts, shares, strict=True):
            if share.max() >= least:
                row = int(np.argmax(share >= max(share.max() - 0.02, least)))
                boxes.append(Box(int(left), min(row * step, len(sea) - height), width, height))
                share[: row + down] = 0
    return boxes


def cut(image: NDArray[np.uint8], box: Box, side: int) -> NDArray[np.uint8]:
    """A box of an image, resized to a square."""
    part = image[box.top : box.top + box.height, box.left : box.left + box.width]
    return resized(part, (side, side))


def shows_waves(crop: NDArray[np.uint8]) -> bool:
    """False for a crop that is black, or mostly burnt out by the sun."""
    green = crop[::2, ::2, 1]
    return bool(green.mean() > _BLACK and (green > _WHITE).mean() < _MOST_WHITE)
