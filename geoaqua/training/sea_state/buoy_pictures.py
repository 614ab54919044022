"""Buoy strips as labelled pictures: the crops below the horizon of each view."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from geoaqua.core.beaufort import fractional_force
from geoaqua.models.card import ModelCard
from geoaqua.stages.sea_crops import sea_crops
from geoaqua.stages.threshold import horizon_rows
from geoaqua.training.buoys import REGION_OF_STATION, Strip, read_strips
from geoaqua.training.sea_state.pictures import Picture

# The variance of a label, in forces squared, grows with the time to the nearest real reading.
# The first term also holds what no model can tell from one view.
VARIANCE, VARIANCE_PER_HOUR = 0.4, 0.15


def holds_strips(folder: Path) -> bool:
    return (folder / "labels.csv").is_file() and (folder / "strips").is_dir()


def labelled_strips(folder: Path, leave_out: Collection[int]) -> list[Strip]:
    return [s for s in read_strips(folder) if s.force is not None and s.fold not in leave_out]


def buoy_pictures(strips: list[Strip], card: ModelCard, scratch: Path) -> list[Picture]:
    """Views with no horizon are left out: most are black, wet or burnt out."""
    pictures = []
    for strip in strips:
        picture = Picture(
            strip.path,
            str(strip.force),
            group=REGION_OF_STATION.get(strip.station, strip.station),
            occasion=strip.path.stem,
            force=float(fractional_force(strip.wind)),
            weight=1 / (VARIANCE + VARIANCE_PER_HOUR * strip.gap_hours),
        )
        for number, view in enumerate(strip.views()):
            if (horizon := horizon_rows(view)) is not None:
                crops = sea_crops(view, np.arange(len(view))[:, None] > horizon, card)
                if len(crops):
                    path = scratch / f"{strip.path.stem}_{number}.npy"
                    pictures.append(picture.with_crops(crops, path))
    return pictures
