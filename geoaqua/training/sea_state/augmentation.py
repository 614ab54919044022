"""Changes to a picture of the sea that keep its force. None turns it upside down."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.training.sea_state.settings import PictureAugmentation

MOST_DEGREES, MOST_SHIFT, MOST_ZOOM = 10, 0.06, 1.3
GRID = 3


def augmented(
    picture: np.ndarray,
    shares: PictureAugmentation,
    rng: Generator,
    other: Callable[[], np.ndarray],
) -> np.ndarray:
    """Of a square 8-bit RGB picture. `other` gives a second one, whose colours may be taken."""
    changes: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
        "flip": lambda image, _: cv2.flip(image, 1),
        "shift_scale_rotate": _moved,
        "grid_shuffle": _shuffled,
        "histogram_matching": lambda image, _: _matched(image, other()),
        "histogram_equalization": lambda image, _: _equalized(image),
        "brightness_contrast": _relit,
        "motion_blur": _smeared,
        "noise": _noisy,
    }
    for name, change in changes.items():
        if rng.random() < getattr(shares, name):
            picture = change(picture, rng)
    return picture


def _moved(picture: np.ndarray, rng: Generator) -> np.ndarray:
    side = len(picture)
    degrees, zoom = MOST_DEGREES * rng.uniform(-1, 1), MOST_ZOOM ** rng.uniform(-1, 1)
    matrix: np.ndarray = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, zoom)
    matrix[:, 2] += side * MOST_SHIFT * rng.uniform(-1, 1, 2)
    # Linear interpolation would smooth away the ripples that tell the low forces apart.
    return cv2.warpAffine(
        picture, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT_101
    )


def _shuffled(picture: np.ndarray, rng: Generator) -> np.ndarray:
    cell = len(picture) // GRID
    places = [
        (slice(row * cell, (row + 1) * cell), slice(column * cell, (column + 1) * cell))
        for row, column in np.ndindex(GRID, GRID)
    ]
    shuffled = picture.copy()
    for place, source in zip(places, rng.permutation(len(places)), strict=True):
        shuffled[place] = picture[places[source]]
    return shuffled


def _matched(picture: np.ndarray, reference: np.ndarray) -> np.ndarray:
    def below(plane: np.ndarray) -> np.ndarray:
        return np.bincount(plane.ravel(), minlength=256).cumsum() / plane.size

    planes = zip(cv2.split(picture), cv2.split(reference), strict=True)
    return np.dstack(
        [
            cv2.LUT(own, np.searchsorted(below(like), below(own)).astype("u1"))
            for own, like in planes
        ]
    )


def _equalized(picture: np.ndarray) -> np.ndarray:
    luma, *colour = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb))
    return cv2.cvtColor(cv2.merge([cv2.equalizeHist(luma), *colour]), cv2.COLOR_YCrCb2RGB)


def _relit(picture: np.ndarray, rng: Generator) -> np.ndarray:
    brightness, contrast = np.exp(rng.uniform(-0.3, 0.3, 2))
    mean = picture.mean()
    table = brightness * (mean + contrast * (np.arange(256) - mean))
    return cv2.LUT(picture, table.round().clip(0, 255).astype(np.uint8))


def _smeared(picture: np.ndarray, rng: Generator) -> np.ndarray:
    reach = int(rng.integers(1, max(len(picture) // 64, 1) + 1))
    angle = rng.uniform(0, np.pi)
    right, down = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - right, reach - down), (reach + right, reach + down), [1])
    return cv2.filter2D(picture, -1, kernel / kernel.sum())


def _noisy(picture: np.ndarray, rng: Generator) -> np.ndarray:
    noise = rng.uniform(1, 5) * rng.standard_normal(picture.shape, np.float32)
    return (picture + noise).round().clip(0, 255).astype(np.uint8)
