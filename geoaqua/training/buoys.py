"""Photo strips of NDBC's buoy cameras, their estimated winds, and the folds they are scored in."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from geoaqua.training.paths import data_folder

VIEWS = 6
VIEW_HEIGHT = 270  # the rows below are a caption, which names the station and so leaks the label

# Neighbours share their weather, so a region is never divided. Fixed before any training.
FOLDS = (
    {
        "central California": "46012 46014 46026 46028 46042",
        "north-east Pacific": "46002 46005 46006 46027 46059 46089",
        "Hawaii": "51001 51002 51003",
    },
    {
        "southern California": "46025 46047 46053 46054 46069",
        "Caribbean and Sargasso Sea": "41043 41044 41046 41049 42059 42060",
    },
    {
        "Gulf of Mexico": "42002 42012 42019 42020 42039 42040",
        "south-eastern coast": "41001 41004 41009 41010 41013",
        "Alaska": "46066 46071 46072 46084",
    },
    {
        "north-eastern coast": "44007 44011 44013 44020 44025 44027 44066",
        "Great Lakes": "45003 45005 45007 45012",
    },
)
REGION_OF_STATION = {
    station: region
    for regions in FOLDS
    for region, stations in regions.items()
    for station in stations.split()
}
FOLD_OF_STATION = {
    station: fold
    for fold, regions in enumerate(FOLDS)
    for stations in regions.values()
    for station in stations.split()
}


@dataclass(frozen=True)
class Strip:
    """Six views around one buoy at one time."""

    path: Path
    station: str
    fold: int | None  # None for a buoy that no fold lists
    force: int | None  # None where the buoy reported no wind
    wind: float  # m/s at 10 m, interpolated in time; NaN where there is no force
    gap_hours: float  # to the nearest real reading

    def image(self) -> NDArray[np.uint8]:
        """The 270 x 2880 x 3 RGB picture, without its caption."""
        with Image.open(self.path) as picture:
            return np.array(picture.convert("RGB"))[:VIEW_HEIGHT]

    def views(self) -> NDArray[np.uint8]:
        """The 6 x 270 x 480 x 3 RGB views."""
        return np.stack(np.split(self.image(), VIEWS, axis=1))


def read_strips(folder: Path | None = None) -> list[Strip]:
    """Every strip that `labels.csv` lists, with or without a wind."""
    folder = folder or data_folder() / "sea" / "ndbc_buoycam_2022"
    table = pd.read_csv(folder / "labels.csv", dtype={"station": str})
    return [
        Strip(
            path=folder / row["file"],
            station=row["station"],
            fold=FOLD_OF_STATION.get(row["station"]),
            force=None if pd.isna(row["beaufort_est"]) else int(row["beaufort_est"]),
            wind=row["u10_est_ms"],
            gap_hours=row["wind_gap_h"],
        )
        for row in table.to_dict("records")
    ]
