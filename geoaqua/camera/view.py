"""What a camera sees at one moment: from pixels to the sea and back."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from geoaqua.camera.attitude import camera_axes
from geoaqua.camera.lens import Lens
from geoaqua.camera.place import Place

# The Earth's radius as light sees it, with the usual refraction coefficient of 0.13.
EARTH_RADIUS = 6_371_000 / (1 - 0.13)
# The sea is a plane until it has dropped by this share of the camera's height, and curves from
# there. Calibration tools fit poses to a plane, so nearby points land where they put them.
FLAT_SHARE = 1 / 400
# By default, sea seen at a flatter angle is left out: waves hide it, and a pixel spans metres.
MIN_GRAZING_DEGREES = 2.0
_CELL = 8  # pixels between the rays from which the sea's outline is interpolated


def horizon_dip(height: float) -> float:
    """Radians by which the horizon lies below level; 0 for an unknown height."""
    return float(np.arctan(np.sqrt(2 * np.nan_to_num(height) * (1 - FLAT_SHARE) / EARTH_RADIUS)))


@dataclass(frozen=True)
class View:
    """A lens and a pose. Offsets are metres east and north of the point below the camera."""

    lens: Lens
    tilt: float
    swing: float = 0.0
    # Without an azimuth, north stands for the direction of view.
    azimuth: float | None = None
    # Metres above the sea. Without them there are angles, but no distances.
    height: float | None = None
    water_level: float = 0.0
    place: Place | None = None
    max_range: float | None = None
    min_range: float | None = None

    @cached_property
    def axes(self) -> np.ndarray:
        return camera_axes(self.azimuth or 0.0, self.tilt, self.swing)

    def to_pixel(self, points: np.ndarray) -> np.ndarray:
        """N x 2 pixels of N x 3 points on the map, or of offsets where there is no place."""
        return self.lens.to_pixel(self.to_rays(points))

    def to_rays(self, points: np.ndarray) -> np.ndarray:
        """The same points in metres along the camera's axes."""
        offsets = self.place.to_offsets(points[:, :2]) if self.place else points[:, :2]
        up = points[:, 2] - self.water_level - self._height - self._drop((offsets**2).sum(axis=1))
        return np.column_stack([offsets, up]) @ self.axes.T

    def to_ground(self, pixels: np.ndarray, z: np.ndarray | float | None = None) -> np.ndarray:
        """N x 3 points at which pixels meet the level `z`; NaN where they never do."""
        level = np.broadcast_to(self.water_level if z is None else z, len(pixels))
        offsets = self.to_offsets(pixels, level - self.water_level)
        points = self.place.to_map(offsets) if self.place else offsets
        return np.column_stack([points, np.where(np.isnan(offsets[:, 0]), np.nan, level)])

    def to_offsets(self, pixels: np.ndarray, above_sea: np.ndarray | float = 0.0) -> np.ndarray:
        rays = self.lens.to_ray(pixels) @ self.axes
        up, level_squared = rays[:, 2], rays[:, 0] ** 2 + rays[:, 1] ** 2
        fall, flat_drop = self._height - above_sea, self._height * FLAT_SHARE
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = -fall / up
            is_far = level_squared * steps**2 > 2 * EARTH_RADIUS * flat_drop
            if is_far.any():
                # The nearer of the two points at which the ray cuts the curved sea.
                root = np.sqrt(up**2 - 2 * level_squared * (fall - flat_drop) / EARTH_RADIUS)
                curved = 2 * (fall - flat_drop) / (np.sign(fall) * root - up)
                steps = np.where(is_far & (steps > 0), curved, steps)
        return rays[:, :2] * np.where((steps > 0) & (steps < np.inf), steps, np.nan)[:, None]

    def pixel_area(self, pixels: np.ndarray) -> np.ndarray:
        """The square metres of sea in each of N pixels; NaN above the horizon."""
        across, along = (
            self.to_offsets(pixels + step) - self.to_offsets(pixels - step)
            for step in np.eye(2) / 2
        )
        return np.abs(across[:, 0] * along[:, 1] - across[:, 1] * along[:, 0])

    def sea_mask(self) -> np.ndarray:
        """True for the pixels that show sea within range."""
        width, height = self.lens.size
        down = -self.axes[:, 2].astype(np.float32)
        depression = _coarse_directions(self.lens) @ down  # its sine
        margin = depression - np.float32(np.sin(self._least_depression))
        if self.min_range and self.height:
            steepest = np.float32(self.height / np.hypot(self.height, self.min_range))
            margin = np.minimum(margin, steepest - depression)
        is_inside = margin > 0
        mask = is_inside[1:-1, :1].repeat(_CELL, axis=0)[:height].repeat(width, axis=1)
        # Only the rows of cells that the outline crosses need interpolating.
        changes = (is_inside[1:] != is_inside[:-1, :1]) | (is_inside[:-1] != is_inside[1:, :1])
        if (crossed := np.flatnonzero(changes.any(axis=1))).size:
            band = margin[max(crossed[0] - 1, 0) : crossed[-1] + 3]
            top = max(int(crossed[0]) - 1, 0) * _CELL
            fine = cv2.resize(band, None, fx=_CELL, fy=_CELL)[_CELL:-_CELL, _CELL : _CELL + width]
            mask[top : top + len(fine)] = fine[: height - top] > 0
        return mask

    @property
    def _least_depression(self) -> float:
        angle = np.radians(MIN_GRAZING_DEGREES)
        dip = horizon_dip(self.height or 0.0)
        if self.max_range and self.height:
            reach = min(self.max_range, dip * EARTH_RADIUS)
            angle = np.arctan((self.height + self._drop(reach**2)) / reach)
        # The far corner of the last pixel must still meet the sea.
        return float(max(angle, dip + 2 / min(self.lens.focal)))

    @property
    def _height(self) -> float:
        assert self.height is not None
        return self.height

    def _drop(self, squared_range: np.ndarray | float) -> np.ndarray | float:
        return np.maximum(squared_range / (2 * EARTH_RADIUS) - self._height * FLAT_SHARE, 0)


@lru_cache(maxsize=8)
def _coarse_directions(lens: Lens) -> np.ndarray:
    """Unit rays through the centres of cells, with one more cell beyond each edge of the frame."""
    columns, rows = (
        np.arange(-1, -(-side // _CELL) + 1) * _CELL + (_CELL - 1) / 2 for side in lens.size
    )
    pixels = np.stack(np.meshgrid(columns, rows), axis=-1)
    directions = lens.to_direction(pixels.reshape(-1, 2)).astype(np.float32)
    return directions.reshape(len(rows), len(columns), 3)
