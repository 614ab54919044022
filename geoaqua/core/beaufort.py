"""The Beaufort scale: forces 0 to 12 by the mean wind at 10 m above the sea."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

KNOT = 1852 / 3600  # m/s
HIGHEST_FORCE = 12

# The least wind of each force. The WMO's two tables are rounded separately, so neither is the
# other converted.
LEAST_MS = (0.0, 0.3, 1.6, 3.4, 5.5, 8.0, 10.8, 13.9, 17.2, 20.8, 24.5, 28.5, 32.7)
LEAST_KNOTS = (0, 1, 4, 7, 11, 17, 22, 28, 34, 41, 48, 56, 64)

Limits = Literal["wmo", "paper"]
"""The MUSeNet paper cuts at the whole knots, so its 3.9 knots is force 1 where the WMO's is 2."""


def force_of(wind: ArrayLike, limits: Limits = "wmo") -> NDArray[np.float64]:
    """The force of each wind in m/s, and NaN for NaN. Tables are read to one decimal."""
    speed, least = (wind, LEAST_MS) if limits == "wmo" else (np.divide(wind, KNOT), LEAST_KNOTS)
    force = np.searchsorted(least, np.round(np.asarray(speed, float), 1), side="right") - 1
    return np.where(np.isnan(np.asarray(speed, float)), np.nan, force)


def fractional_force(wind: ArrayLike) -> NDArray[np.float64]:
    """The force as a continuous number, which is whole in the middle of each force's range."""
    edges = np.subtract(LEAST_MS[1:], 0.05)
    return np.interp(np.asarray(wind, float), [0, *edges], [0, *np.arange(0.5, HIGHEST_FORCE)])


def wind_range(force: int, unit: Literal["m/s", "kn"]) -> tuple[float, float]:
    """The least and the greatest wind of a force, as the WMO prints them. 12 has no greatest."""
    least, step = (LEAST_MS, 0.1) if unit == "m/s" else (LEAST_KNOTS, 1)
    return least[force], round(least[force + 1] - step, 1) if force < HIGHEST_FORCE else np.nan
