"""Picks and counts the pixels of a uint8 image by value. OpenCV does both without the GIL."""

from collections.abc import Iterable

import cv2
import numpy as np


def is_among(classes: np.ndarray, values: Iterable[int]) -> np.ndarray:
    table = np.zeros(256, np.uint8)
    table[list(values)] = 1
    return cv2.LUT(classes, table).view(bool)


def histogram(image: np.ndarray) -> np.ndarray:
    """The pixels of each value from 0 to 255."""
    flat, step = image.ravel(), 2**24  # OpenCV counts in float32
    parts = (flat[None, start : start + step] for start in range(0, flat.size, step))
    counts = (cv2.calcHist([part], [0], None, [256], [0, 256]).ravel() for part in parts)
    return sum((count.astype(np.int64) for count in counts), np.zeros(256, np.int64))
