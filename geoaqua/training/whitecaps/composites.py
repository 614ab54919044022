"""A simulated check: foam from held-out seconds of the ship video, on calm buoy views."""

from collections.abc import Iterator, Sequence

import numpy as np

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.threshold import horizon_rows
from geoaqua.stages.whitecap_classes import SEA, SKY, WHITECAP
from geoaqua.training.buoys import Strip
from geoaqua.training.simulation.texture import spread
from geoaqua.training.whitecaps.buoy_labels import is_calm, labelled_view
from geoaqua.training.whitecaps.foam import Foam, lay_foam
from geoaqua.training.whitecaps.optics import compressed
from geoaqua.training.whitecaps.pictures import FOAM_EXCESS, Picture

DARKEST_SEA = 15  # grey levels
JPEG_QUALITY = 85


def composites(
    foam: Foam, strips: Sequence[Strip], *, relit: bool = True, zoom: float = 1
) -> Iterator[Picture]:
    """One for each calm view with a horizon and some light, glint or not.

    `relit` foam gets a random brightness as in training, down to barely visible, and only what
    is fainter still is left unlabelled. Otherwise it keeps the grey levels by which it stood above
    the ship's sea, and its threshold label.
    """
    for strip in filter(lambda strip: is_calm(strip.force), strips):
        rng = np.random.default_rng(list(strip.path.stem.encode()))
        for view in strip.views():
            horizon, picture = horizon_rows(view), labelled_view(view, strip.force)
            if horizon is None or picture is None or not (sea := picture.mask == SEA).any():
                continue
            if np.median(view[sea]) < DARKEST_SEA:
                continue
            image, mask = view / np.float32(255), picture.mask
            excess = foam.scatter(rng, sea, round(spread(rng, 2, 20)), zoom)
            if relit:
                lay_foam(rng, image, mask, excess)
            else:
                image += excess[..., None] / 255
                mask[excess > FOAM_EXCESS] = WHITECAP
            band = (mask == NO_DATA) & ~sea
            mask[band] = np.where(np.arange(len(view))[:, None] < horizon, SKY, SEA)[band]
            stored = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
            yield Picture(compressed(stored, JPEG_QUALITY), mask)
