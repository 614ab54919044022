"""The folders of simulated inputs that a catalog's `generated` section can ask for."""

from collections.abc import Callable
from pathlib import Path

from geoaqua.workflow import samples

_CORNER = 500_000, 2_900_000  # where the samples' licensed areas lie
_BAY_METRES = 10_240


def _coast(folder: Path) -> None:
    """Three bays in a row with their true farms, and licensed areas in the first."""
    west, north = _CORNER
    for number in range(3):
        name = f"bay_{number + 1}"
        samples.write_bay(
            folder / "scenes" / f"{name}.tif",
            seed=number,
            corner=(west + number * _BAY_METRES, north),
            labels=folder / "labels" / f"{name}.gpkg",
        )
    samples.write_zones(folder / "leases.geojson")


def _cruise(folder: Path) -> None:
    samples.write_cruise(folder, frames=24)


def _drone(folder: Path) -> None:
    """Two flights over the same water, in different winds."""
    for flight, wind in (("morning", 9), ("afternoon", 14)):
        samples.write_orthomosaic(folder / f"{flight}.tif", wind=wind, seed=wind)


EXAMPLES: dict[str, Callable[[Path], None]] = {"coast": _coast, "cruise": _cruise, "drone": _drone}
