"""Drawn views of the sea, with known whitecaps."""

import cv2
import numpy as np
from PIL import Image


def seascape(seed=0, shape=(192, 256), horizon=48, whitecaps=5):
    """An RGB frame whose sea darkens towards the camera, and its 0 sea, 1 whitecap, 2 sky."""
    rng = np.random.default_rng(seed)
    height, width = shape
    waves = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), 2.5, sigmaY=0.7)
    grey = np.linspace(110, 45, height)[:, None] * (1 + 0.08 * waves / waves.std())
    mask = np.zeros(shape, np.uint8)
    for _ in range(whitecaps):
        centre = int(rng.integers(10, width - 10)), int(rng.integers(horizon + 12, height - 5))
        cv2.ellipse(mask, centre, (int(rng.integers(6, 12)), 3), 0, 0, 360, 1, -1)
    mask[:horizon] = 2
    image = grey[..., None] * [0.7, 0.95, 1.1]
    image[mask == 1] = rng.normal(220, 6, ((mask == 1).sum(), 1))
    image[mask == 2] = 190, 210, 240
    return image.clip(0, 255).astype(np.uint8), mask


def labelled_photos(folder, count, **view):
    """Photos with black-and-white masks of their whitecaps alone."""
    for seed in range(count):
        image, mask = seascape(seed, **view)
        for part, pixels in (("images", image), ("masks", (mask == 1) * np.uint8(255))):
            (folder / part).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / part / f"view{seed}.png")
    return {"images": folder / "images", "labels": folder / "masks"}


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
