"""Labels for buoy photos, which come with none: from the horizon, the light and the wind."""

import cv2
import numpy as np

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.threshold import horizon_rows, surroundings
from geoaqua.stages.whitecap_classes import GLINT, SEA, SKY, WHITECAP
from geoaqua.training.whitecaps.pictures import Picture, grown

CALM_FORCE = 2  # no wave breaks up to here
BREAKING_FORCE = 4
HORIZON_DOUBT = 3  # pixels; waves stand above and below the straight line
BURNT_OUT = 240
DARKEST_SKY, DARKEST_SEA = 70, 7


def is_calm(force: int | None) -> bool:
    return force is not None and force <= CALM_FORCE


def labelled_view(view: np.ndarray, force: int | None) -> Picture | None:
    """What cannot be told is left unlabelled. None for a view in which nothing can."""
    rows = np.arange(len(view))[:, None]
    mask = np.full(view.shape[:2], NO_DATA, np.uint8)
    calm = is_calm(force)
    horizon = horizon_rows(view)
    if horizon is not None:
        mask[rows < horizon - HORIZON_DOUBT] = SKY
        mask[rows > horizon + HORIZON_DOUBT] = SEA
    elif np.median(view[:40]) > DARKEST_SKY:  # glare or haze hides the horizon
        mask[: len(view) // 5] = SKY
        mask[-len(view) // 5 :] = SEA
    sea = mask == SEA
    if sea.mean() < 0.1 or view[sea].mean() < DARKEST_SEA:
        return None

    # Foam is white, so it raises the weakest colour; the sky's reflection raises it least.
    white = np.minimum(np.minimum(view[..., 0], view[..., 1]), view[..., 2])
    level = surroundings(white, sea, 4, 11).astype(np.float32)
    excess = white - level
    ripple = cv2.blur(np.minimum(np.abs(excess), 6 + 0.25 * level) * sea, (121, 15))
    ripple /= cv2.blur(sea.astype(np.float32), (121, 15)) + 1e-3
    salience = excess / (ripple + 1.5 + 0.02 * level) * sea

    sparkle = sea & (white > BURNT_OUT - 25) & (view.max(axis=2) > BURNT_OUT)
    sunny = sparkle.sum() > (0 if calm else 30)
    glint = sea & (cv2.blur(sparkle.astype(np.float32), (15, 9)) > 0.03) & sunny
    if not calm:
        # Around the sun's path, what is bright is more of it.
        away = ~grown(glint, 101, 201) if sunny else sea
        breaking = force is None or force >= BREAKING_FORCE
        mask[grown(salience > (3.5 if breaking else 5.5), 3) & sea & away] = NO_DATA
        if not sunny and horizon is not None and force and breaking:
            mask[_plain_foam(salience)] = WHITECAP
    mask[glint] = GLINT
    return Picture(view, mask)


def _plain_foam(salience: np.ndarray) -> np.ndarray:
    """Bright patches with a core that no ripple reaches."""
    count, parts = cv2.connectedComponents((salience > 4.2).astype(np.uint8))
    part = np.asarray(parts, int)
    return (np.bincount(part[salience > 6.5], minlength=count) >= 2)[part]
