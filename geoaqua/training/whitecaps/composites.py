"""A simulated check: foam from held-out seconds of the ship video, on calm buoy views."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.threshold import horizon_rows
from geoaqua.stages.whitecap_classes import SEA, SKY
from geoaqua.training.buoys import Strip
from geoaqua.training.simulation.texture import spread
from geoaqua.training.whitecaps.buoy_labels import is_calm, labelled_view
from geoaqua.training.whitecaps.foam import Foam, lay_foam
from geoaqua.training.whitecaps.optics import compressed
from geoaqua.training.whitecaps.pictures import HELD_OUT_MOMENTS, Picture, ship_frames

DARKEST_SEA = 15  # grey levels
JPEG_QUALITY = 85


def composites(
    folder: Path, strips: Sequence[Strip], moments: range = HELD_OUT_MOMENTS
) -> Iterator[Picture]:
    """One for each calm view with a horizon and some light, glint or not.

    Only foam too faint to be seen is left unlabelled.
    """
    foam = Foam(ship_frames(folder, moments))
    for strip in filter(lambda strip: is_calm(strip.force), strips):
        rng = np.random.default_rng(list(strip.path.stem.encode()))
        for view in strip.views():
            horizon, picture = horizon_rows(view), labelled_view(view, strip.force)
            if horizon is None or picture is None or not (sea := picture.mask == SEA).any():
                continue
            if np.median(view[sea]) < DARKEST_SEA:
                continue
            image, mask = view / np.float32(255), picture.mask
            lay_foam(rng, image, mask, foam.scatter(rng, sea, round(spread(rng, 2, 20)), zoom=1))
            band = (mask == NO_DATA) & ~sea
            mask[band] = np.where(np.arange(len(view))[:, None] < horizon, SKY, SEA)[band]
            stored = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
            yield Picture(compressed(stored, JPEG_QUALITY), mask)
