"""Two stages for geoaqua: green patches as polygons, and the water's colour per tile."""

import numpy as np

from geoaqua import Model

BANDS = ["red", "green", "blue"]


def algae() -> Model:
    def logits(windows: np.ndarray) -> np.ndarray:  # N x bands x H x W -> N x 1 x H x W
        red, green, blue = np.split(windows, 3, axis=1)
        return 100 * (green - 1.3 * np.maximum(red, blue))

    return Model.from_function(logits, name="algae", bands=BANDS, classes=["water", "algae"])


def colour() -> Model:
    def logits(tiles: np.ndarray) -> np.ndarray:  # N x bands x H x W -> N x classes
        return 100 * tiles.mean(axis=(2, 3))

    return Model.from_function(
        logits,
        name="colour",
        bands=BANDS,
        classes=["brown", "green", "blue"],
        tasks=["scene-classification"],
        window=64,
    )
