"""Whether a frame shows the sea well enough for its whitecaps to be counted."""

import cv2
import numpy as np

from geoaqua.core.class_pixels import histogram, is_among
from geoaqua.core.classes import BACKGROUND, NO_DATA
from geoaqua.models.card import ModelCard

SAMPLED_PIXELS = 30_000
LEAST_SEA = 0.05  # of the pixels that are not excluded
# Among land or furniture the model takes scattered shadows for water; the sea is one wide piece.
LEAST_WATER_BY_OBSTACLES = 0.35
# Grey levels. A camera set for foam shows the sea dark, so the sea's brighter part is judged.
DARKEST_SEA, DARKEST_FRAME = 14, 30
BURNT_OUT = 250
# Shares of the water in view.
MOST_GLINT, MOST_BURNT_OUT, MOST_DROPLETS = 0.5, 0.1, 0.08
# Fog leaves neither waves nor a horizon: both limits are shares of the sea's brightness.
FAINTEST_WAVES, FAINTEST_EDGES = 0.022, 0.075
EDGE_SHARE = 0.995  # the pixels above this quantile of detail are the frame's edges
# A film of water over the whole lens leaves coarse edges, and this little of them in fine detail.
LEAST_SHARPNESS = 0.2


def judge(image: np.ndarray, classes: np.ndarray, card: ModelCard) -> str:
    """One of ok, dark, glint, fog, wet_lens and no_sea.

    `image` is H x W x 3 uint8 RGB. `classes` are the model's, and 255 where a pixel is excluded.
    """
    step = max(1, round((classes.size / SAMPLED_PIXELS) ** 0.5))
    size = max(1, classes.shape[1] // step), max(1, len(classes) // step)
    classes = cv2.resize(classes, size, interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(
        cv2.resize(image, size, interpolation=cv2.INTER_NEAREST), cv2.COLOR_RGB2GRAY
    )
    counts = histogram(classes)
    seen = dict(zip(card.class_names, counts.tolist(), strict=False))
    sea = sum(seen[entry.name] for entry in card.mapped_classes)
    glint, droplets = seen.get("glint", 0), seen.get("droplet", 0)
    water = sea + glint + droplets

    if _quantiles(grey, 0.98)[0] < DARKEST_FRAME:
        return "dark"
    fine, detail, coarse = (cv2.absdiff(grey, cv2.blur(grey, (n, n))) for n in (3, 7, 15))
    edges = _quantiles(detail, EDGE_SHARE)[0]
    if water <= LEAST_SEA * counts[:NO_DATA].sum():  # thick fog passes for sky
        return "fog" if 0 < edges < FAINTEST_EDGES * grey.mean() else "no_sea"
    obstacles = seen.get("obstacle", 0)
    if obstacles and _widest_water(classes, card) < LEAST_WATER_BY_OBSTACLES * obstacles:
        return "no_sea"
    if droplets > MOST_DROPLETS * water:
        return "wet_lens"
    if "glint" not in seen:  # such a model takes the sun's path for foam or for sea
        mapped = is_among(classes, card.mapped_values)
        if (grey[mapped] >= BURNT_OUT).mean() > MOST_BURNT_OUT:
            return "glint"
    if glint > MOST_GLINT * water:
        return "glint"

    plain = classes == BACKGROUND
    if not plain.any():
        return "no_sea"
    level, bright_sea = _quantiles(grey[plain], 0.5, 0.9)
    if bright_sea < DARKEST_SEA:
        return "dark"
    if level >= BURNT_OUT:
        return "glint"
    if detail[plain].mean() < FAINTEST_WAVES * level and edges < FAINTEST_EDGES * level:
        return "fog"
    if _quantiles(fine, EDGE_SHARE)[0] < LEAST_SHARPNESS * _quantiles(coarse, EDGE_SHARE)[0]:
        return "wet_lens"
    return "ok"


def is_water(classes: np.ndarray, card: ModelCard) -> np.ndarray:
    """Glint hides foam, so it is no part of the sea that coverage refers to. It does show waves."""
    glint = (entry.value for entry in card.classes if entry.name == "glint")
    return is_among(classes, [*card.mapped_values, *glint])


def _widest_water(classes: np.ndarray, card: ModelCard) -> int:
    """The pixels of its largest connected piece."""
    pieces = cv2.connectedComponentsWithStats(is_water(classes, card).view(np.uint8))[2]
    return int(pieces[1:, cv2.CC_STAT_AREA].max(initial=0))


def _quantiles(grey: np.ndarray, *shares: float) -> list[int]:
    counts = histogram(grey).cumsum()
    return np.searchsorted(counts, np.multiply(shares, grey.size)).tolist()
