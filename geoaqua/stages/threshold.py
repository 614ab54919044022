"""Whitecaps by adaptive threshold: the field's usual method, and a way to start labels.

The sea below the horizon is divided by its own background, and each frame gets its threshold from
its histogram. Going up in brightness, the count of brighter pixels falls steeply while they are
water and slowly once they are foam. The threshold is at the bend between the two.
"""

import cv2
import numpy as np

from geoaqua.camera.attitude import camera_axes
from geoaqua.camera.horizon import find_horizon
from geoaqua.camera.lens import Lens
from geoaqua.models.model import Model
from geoaqua.stages.whitecap_classes import CLASSES, SKY

HORIZON_MARGIN = 0.012  # of the frame's height; waves and a lens's curve stand off the line
BACKGROUND_CELLS, BACKGROUND_WINDOW = 128, 21  # across the frame, and across the median
DARK_OFFSET = 10  # grey levels; keeps the noise of black water from becoming contrast
RATIO_STEP, HIGHEST_RATIO = 0.02, 6.0
LOWEST_RATIO = 1.4
LEAST_SAG = 0.1
FEWEST_PIXELS = 10


def threshold_model() -> Model:
    return Model.from_function(
        _logits,
        name="threshold",
        description="Whitecaps by an adaptive threshold on the flattened sea below the horizon.",
        bands=["red", "green", "blue"],
        classes=CLASSES[: SKY + 1],  # type: ignore[arg-type]
        not_sea=["sky"],
        feed="whole",
        stride=448,
        resolution=0.1,
        coarsest_gsd=0.5,
        limits=["Whatever is bright below the horizon is called foam: glint, ships and land too."],
        license="MIT",
    )


def _logits(frames: np.ndarray) -> np.ndarray:
    images = np.rint(255 * np.nan_to_num(frames).clip(0, 1)).astype(np.uint8)
    classes = np.stack([threshold_classes(cv2.merge(list(planes))) for planes in images])
    return (classes[:, None] == np.arange(SKY + 1)[:, None, None]) * np.float32(20)


def threshold_classes(image: np.ndarray) -> np.ndarray:
    """The class of each pixel of an H x W x 3 uint8 RGB frame. With no horizon, all is sea."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    sea = np.ones(grey.shape, bool)
    if (horizon := horizon_rows(image)) is not None:
        sea = np.arange(len(grey))[:, None] > horizon + HORIZON_MARGIN * len(grey)
    cell = max(1, round(max(grey.shape) / BACKGROUND_CELLS))
    background = surroundings(grey, sea, cell, BACKGROUND_WINDOW)
    ratio = (grey + np.float32(DARK_OFFSET)) / (background + np.float32(DARK_OFFSET))
    foam = ratio > adaptive_threshold(ratio[sea])
    return np.where(sea, foam, np.uint8(SKY))


def adaptive_threshold(ratios: np.ndarray) -> float:
    """The ratio to the background above which a pixel is foam; infinite if none is."""
    edges = np.arange(1, HIGHEST_RATIO, RATIO_STEP)
    counts = np.histogram(np.minimum(ratios, edges[-1]), len(edges) - 1, (1, edges[-1]))[0]
    brighter = np.cumsum(counts[::-1])[::-1]
    curve = np.log(brighter[brighter >= FEWEST_PIXELS])
    if len(curve) < 3:
        return np.inf
    # The bend is where the curve sags furthest below the line between its ends.
    sag = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return max(float(edges[sag.argmax()]), LOWEST_RATIO) if sag.max() > LEAST_SAG else np.inf


def horizon_rows(image: np.ndarray) -> np.ndarray | None:
    """The horizon's row in each column, taken to be straight; None where none is found."""
    height, width = image.shape[:2]
    lens = Lens.centred((width, height), max(width, height))
    if (horizon := find_horizon(image, lens)) is None:
        return None
    right, down, forward = -camera_axes(0, horizon.tilt, horizon.swing)[:, 2]
    columns = np.arange(width) - lens.center[0]
    return lens.center[1] - (right * columns + forward * lens.focal[0]) / down


def surroundings(plane: np.ndarray, sea: np.ndarray, cell: int, cells: int) -> np.ndarray:
    """The median of the sea around each pixel of a uint8 plane, over `cells` cells a side."""
    size = max(1, plane.shape[1] // cell), max(1, len(plane) // cell)
    small = cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
    wet = cv2.resize(sea * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    # What lies above the sea takes the level of the first sea below it.
    first = small[wet.argmax(axis=0), np.arange(size[0])]
    filled = np.where(wet, small, cv2.medianBlur(first[None], 15))
    return cv2.resize(cv2.medianBlur(filled, cells), plane.shape[::-1])
