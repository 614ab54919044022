"""A pinhole lens with OpenCV's distortion. Pixels are (column, row) of 0-based centres."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

_FILM_WIDTH_MM = 36.0
_ROUND_TRIP_PX = 0.05


@dataclass(frozen=True)
class Lens:
    """Camera axes are x right, y down and z forward."""

    size: tuple[int, int]  # width, height
    focal: tuple[float, float]
    center: tuple[float, float]
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2, k3, k4, k5, k6; the rest are 0

    @classmethod
    def centred(cls, size: tuple[int, int], focal: float) -> Self:
        return cls(size, (focal, focal), ((size[0] - 1) / 2, (size[1] - 1) / 2))

    @classmethod
    def from_35mm(cls, size: tuple[int, int], millimetres: float) -> Self:
        return cls.centred(size, max(size) * millimetres / _FILM_WIDTH_MM)

    def fits(self, size: tuple[int, int]) -> bool:
        """Whether an image of this size can be the whole picture, enlarged or shrunk."""
        return abs(size[0] * self.size[1] / (size[1] * self.size[0]) - 1) < 0.01

    def resized(self, size: tuple[int, int]) -> Self:
        if size == self.size:
            return self
        wide, high = size[0] / self.size[0], size[1] / self.size[1]
        focal = self.focal[0] * wide, self.focal[1] * high
        center = (self.center[0] + 0.5) * wide - 0.5, (self.center[1] + 0.5) * high - 0.5
        return type(self)(size, focal, center, self.distortion)

    def to_pixel(self, rays: np.ndarray) -> np.ndarray:
        """N x 2 pixels of N x 3 rays; NaN behind the camera and where the distortion folds back."""
        return np.column_stack(self.project(*rays.T))

    def project(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`to_pixel` for arrays of any shape, as columns and rows."""
        depth = np.where(z > 0, z, np.nan)
        x, y = x / depth, y / depth
        if any(self.distortion):
            widest = _radial_table(self.distortion)[0][-1]
            x = np.where(x * x + y * y <= widest**2, x, np.nan)
            x, y = self._distorted(x, y)
        return x * self.focal[0] + self.center[0], y * self.focal[1] + self.center[1]

    def to_ray(self, pixels: np.ndarray) -> np.ndarray:
        """N x 3 rays with z = 1; NaN for pixels that the distortion model does not reach."""
        seen_x, seen_y = ((pixels[:, i] - self.center[i]) / self.focal[i] for i in (0, 1))
        x, y = seen_x, seen_y
        if any(self.distortion):
            x, y = self._radial_inverse(x, y)
        if any(self.distortion[2:4]):
            for _ in range(5):
                shift_x, shift_y = self._tangential(x, y)
                x, y = self._radial_inverse(seen_x - shift_x, seen_y - shift_y)
            again_x, again_y = self._distorted(x, y)
            misses = np.hypot(again_x - seen_x, again_y - seen_y) * max(self.focal)
            x = np.where(misses < _ROUND_TRIP_PX, x, np.nan)
        return np.column_stack([x, y, np.ones_like(x)])

    def to_direction(self, pixels: np.ndarray) -> np.ndarray:
        """Rays of unit length."""
        rays = self.to_ray(pixels)
        return rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def _distorted(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = _radial_gain(self.distortion, x * x + y * y)
        shift_x, shift_y = self._tangential(x, y)
        return x * gain + shift_x, y * gain + shift_y

    def _tangential(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p1, p2 = (*self.distortion, 0, 0, 0)[2:4]
        squared, mixed = x * x + y * y, 2 * x * y
        return p1 * mixed + p2 * (squared + 2 * x * x), p2 * mixed + p1 * (squared + 2 * y * y)

    def _radial_inverse(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A table, since OpenCV's iteration does not converge in the corners of a wide lens.
        _, seen, gain = _radial_table(self.distortion)
        gains = np.interp(np.sqrt(x * x + y * y), seen, gain, right=np.nan)
        return x / gains, y / gains


def _radial_gain(distortion: tuple[float, ...], squared: np.ndarray) -> np.ndarray:
    k1, k2, _, _, k3, k4, k5, k6 = (*distortion, *[0.0] * 8)[:8]
    above = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return above / (1 + squared * (k4 + squared * (k5 + squared * k6)))


@lru_cache(maxsize=32)
def _radial_table(distortion: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """True radius, distorted radius and their ratio, as far as the one grows with the other."""
    radius = np.tan(np.linspace(0, np.radians(89), 8192))
    gain = _radial_gain(distortion, radius**2)
    grows = np.diff(radius * gain, append=-np.inf) > 0
    end = int(grows.argmin()) + 1
    return radius[:end], (radius * gain)[:end], gain[:end]
