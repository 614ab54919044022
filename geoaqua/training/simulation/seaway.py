"""A wind sea as a camera sees it: waves from a spectrum, the sky in them, and breaking crests."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft

_GRAVITY = 9.81
_CELLS = 384
# The sides in metres of the repeating tiles of waves and of ripples.
_WAVE_TILE, _RIPPLE_TILE = 160.0, 19.0
_WATER = np.array([0.02, 0.05, 0.075], np.float32)
_HAZE = np.array([0.62, 0.68, 0.74], np.float32)
_ZENITH = np.array([0.17, 0.27, 0.44], np.float32)
_FOAM = np.array([0.8, 0.84, 0.86], np.float32)
_HAZE_METRES = 15_000
_OVERSAMPLING = 1.6
_FLAT_METRES = 400  # Further off, waves are too small to hide one another.


@dataclass(frozen=True)
class Seaway:
    """Tiles of height, slope across, slope along, and how near a place is to breaking."""

    waves: np.ndarray
    ripples: np.ndarray
    foam_level: float

    @classmethod
    def in_wind(cls, rng: Generator, wind: float) -> Self:
        """`wind` is in m/s at 10 m. Foam covers what Monahan's 1980 law gives for it."""
        peak = _GRAVITY / (0.9 * wind) ** 2
        waves = _tile(rng, _WAVE_TILE, peak, 3.0, slope=0.02 + 0.011 * wind)
        ripples = _tile(rng, _RIPPLE_TILE, 3.0, 40.0, slope=0.04 + 0.009 * wind)
        # Crests break where short and long waves add up, along a front across the wind.
        crests = cv2.GaussianBlur(waves[..., 0], (0, 0), 2.5, sigmaY=1.0)
        crests = crests - 0.85 * cv2.GaussianBlur(waves[..., 0], (0, 0), 9)
        waves[..., 3] = crests / crests.std()
        ripples[..., 3] = 0.3 * ripples[..., 0] / ripples[..., 0].std()
        ripples[..., 3] += rng.normal(0, 0.15, ripples.shape[:2])
        level = np.quantile((waves + ripples)[::3, ::3, 3], 1 - min(3.84e-6 * wind**3.41, 0.2))
        return cls(waves, ripples, float(level))

    def from_deck(
        self,
        rng: Generator,
        size: tuple[int, int],
        focal: float,
        height: float,
        dip: float,
        roll: float,
    ) -> np.ndarray:
        """RGB in 8 bits from `height` metres, looking `dip` degrees down, rolled by `roll`."""
        margin = round(size[0] * np.sin(np.radians(abs(roll)))) // 2 + 1
        wide, high = size[0] + 2 * margin, size[1] + 2 * margin
        across = ((np.arange(wide) - (wide - 1) / 2) / focal).astype(np.float32)
        down = math.radians(dip) + np.arctan((np.arange(high) - (high - 1) / 2) / focal)

        # The sea's rows from near to far, and then for each pixel the first that rises to it.
        count = round(_OVERSAMPLING * np.count_nonzero(down > 0))
        roots = np.linspace(np.sqrt(1.2 * down[-1]), np.sqrt(0.5 / focal), count, dtype=np.float32)
        ranges = height / np.tan(roots**2)
        depth = ranges * math.cos(math.radians(dip)) + height * math.sin(math.radians(dip))
        steps = np.sqrt(np.gradient(ranges) * ranges / focal)
        x, y = np.outer(depth, across), np.outer(ranges, np.ones_like(across))
        surface = self._sampled(x, y, steps)
        lift = surface[..., 0] / (1 + (ranges / _FLAT_METRES) ** 2)[:, None]
        rise = np.maximum.accumulate((lift - height) / ranges[:, None], axis=0)
        rays = -np.tan(down)
        seen = np.column_stack([np.searchsorted(column, rays) for column in rise.T])

        colours = self._shaded(surface, (height / np.hypot(ranges, height))[:, None])
        clear = np.exp(-ranges / _HAZE_METRES)[:, None]
        colours = cv2.merge(
            [haze + (one - haze) * clear for one, haze in zip(colours, _HAZE, strict=True)]
        )
        columns = np.tile(np.arange(wide, dtype=np.float32), (high, 1))
        picture = cv2.remap(
            colours, columns, np.minimum(seen, count - 1).astype(np.float32), cv2.INTER_NEAREST
        )
        sky = rays > -0.5 / focal
        picture[sky] = _sky(rng, rays[sky], wide)

        turn = cv2.getRotationMatrix2D(((wide - 1) / 2, (high - 1) / 2), roll, 1)
        turn[:, 2] -= margin
        return _developed(rng, cv2.warpAffine(picture, turn, size))

    def from_above(self, rng: Generator, side: int, pixel: float) -> np.ndarray:
        """An orthophoto of `side` pixels of `pixel` metres."""
        x, y = np.meshgrid(*[np.arange(side, dtype=np.float32) * pixel] * 2)
        return _developed(
            rng, cv2.merge(self._shaded(self._sampled(x, y, np.full(side, pixel)), 0.75))
        )

    def _sampled(self, x: np.ndarray, y: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`steps` are the metres that a sample of each row stands for, and never fall."""
        surface = np.zeros((*x.shape, 4), np.float32)
        for tile, side in ((self.waves, _WAVE_TILE), (self.ripples, _RIPPLE_TILE)):
            levels = np.log2(np.maximum(steps * _CELLS / side / 2, 1)).astype(int)
            for level in range(min(levels.max() + 1, 6)):
                if (rows := levels == level).any():
                    # Turned a little, so that the tiles do not line up with the view.
                    turned = 0.94 * x[rows] + 0.34 * y[rows], 0.94 * y[rows] - 0.34 * x[rows]
                    column, row = [
                        (axis / side - np.floor(axis / side)) * len(tile) for axis in turned
                    ]
                    surface[rows] += cv2.remap(
                        tile, column, row, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
                    )
                tile = cv2.resize(tile, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return surface

    def _shaded(self, surface: np.ndarray, grazing: np.ndarray | float) -> list[np.ndarray]:
        """Planes of linear light. `grazing` is the sine of the view's angle to the level sea."""
        # Ripples too small to resolve keep any patch from being a perfect mirror.
        facing = np.sqrt(np.square((grazing + surface[..., 2]).clip(0, 0.9)) + np.float32(0.09))
        mirror = 0.02 + 0.98 * np.square(np.square(1 - facing)) * (1 - facing)
        upward = (2.2 * facing - grazing + 0.3 * surface[..., 1]).clip(0, 1)
        # Thick foam is still mottled by the ripples under it.
        thickest = (0.7 + 1.2 * surface[..., 1]).clip(0.3, 1)
        foam = ((surface[..., 3] - self.foam_level) * 2.5 + 0.5).clip(0, 1) * thickest
        return [
            (water + mirror * (haze + (zenith - haze) * upward)) * (1 - foam) + white * foam
            for water, haze, zenith, white in zip(_WATER, _HAZE, _ZENITH, _FOAM, strict=True)
        ]


def _tile(rng: Generator, side: float, peak: float, shortest: float, slope: float) -> np.ndarray:
    """A Pierson-Moskowitz sea between two wavenumbers, scaled to a root-mean-square slope."""
    along = 2 * np.pi * fft.fftfreq(_CELLS, side / _CELLS)[:, None].astype(np.float32)
    across = 2 * np.pi * fft.rfftfreq(_CELLS, side / _CELLS).astype(np.float32)
    number = np.maximum(np.hypot(along, across), 1e-3)
    amplitude = np.exp(-0.6 * (peak / number) ** 2 - (number / shortest) ** 2) / number**2
    noise = rng.standard_normal((*number.shape, 2), np.float32).view(np.complex64)[..., 0]
    spectrum = noise * amplitude * (0.35 + (along / number) ** 2)
    planes = fft.irfft2(np.stack([spectrum, 1j * across * spectrum, 1j * along * spectrum]))
    planes *= slope / planes[2].std()
    return np.dstack([*planes, planes[0]])


def _sky(rng: Generator, rays: np.ndarray, wide: int) -> np.ndarray:
    coarse = rng.normal(0, 0.035, (4, 6)).astype(np.float32)
    clouds = cv2.resize(coarse, (wide, len(rays)), interpolation=cv2.INTER_CUBIC)
    upward = (2.2 * rays).clip(0, 1)[:, None] * (1 + 12 * clouds)
    return _HAZE + (_ZENITH - _HAZE) * upward[..., None].astype(np.float32)


def _developed(rng: Generator, light: np.ndarray) -> np.ndarray:
    grain = cv2.merge([3 * rng.random(light.shape[:2], np.float32)] * 3)
    return cv2.convertScaleAbs(252 * cv2.pow(light, 1 / 2.2) + grain)
