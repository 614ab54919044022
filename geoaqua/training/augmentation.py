"""Random changes to a labelled sample that leave its labels true."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from geoaqua.core.classes import NO_DATA
from geoaqua.training.samples import Sample, Source
from geoaqua.training.simulation.texture import grain


class Augmentation(BaseModel):
    """How much each sample may be changed. Zero turns a change off."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    flips: bool | Literal["horizontal", "mirrors"] = True
    """True: mirror images and quarter turns. `mirrors`: left for right and top for bottom."""
    rotation: float = Field(default=0.5, ge=0, le=1)
    """The share of samples that are turned and zoomed."""
    angle: float | None = Field(default=None, ge=0, le=45)
    """The largest turn either way, in degrees. By default any."""
    zoom: float = Field(default=0.25, ge=0, le=0.5)
    gain: float = Field(default=0.15, ge=0, le=1)
    """The spread of the logarithm of a factor on all bands; each band adds a third of it."""
    contrast: float = Field(default=0.3, ge=0, le=1)
    """The spread of the logarithm of a factor on departures from the sample's mean."""
    noise: float = Field(default=0.01, ge=0, le=1)
    """The largest standard deviation of noise, as a share of each band's mean."""
    hue: float = Field(default=0, ge=0, le=0.5)
    """For red, green and blue: the largest shift of hue, as a share of the colour circle."""
    saturation: float = Field(default=0, ge=0, le=1)
    value: float = Field(default=0, ge=0, le=1)
    """Each is multiplied by a factor that departs from 1 by up to this much."""


@dataclass(frozen=True)
class Augmented:
    """A source whose samples are changed at random."""

    source: Source
    settings: Augmentation

    def sample(self, rng: np.random.Generator, size: int) -> Sample:
        settings = self.settings
        if rng.random() < settings.rotation:
            zoom = (1 + settings.zoom) ** rng.uniform(-1, 1)
            turns = (0, 360) if settings.angle is None else (-settings.angle, settings.angle)
            reach = np.sqrt(2) * np.sin(np.radians(45 + min(turns[1], 45)))
            wider = self.source.sample(rng, int(np.ceil(size * reach / zoom)) + 4)
            sample = rotated(wider, rng.uniform(*turns), zoom, size)
        else:
            sample = self.source.sample(rng, size)
        if settings.flips:
            quarters, step = int(rng.integers(4)), rng.choice([-1, 1])
            if settings.flips is not True:
                quarters = quarters // 2 * 2 if settings.flips == "mirrors" else 0

            def flip(array: Any) -> Any:
                return None if array is None else np.rot90(array, quarters, (-2, -1))[..., ::step]

            sample = Sample(*map(flip, sample))
        image = sample.image
        if len(image) == 3 and (settings.hue or settings.saturation or settings.value):
            image = _recoloured(image, settings, rng)
        return sample._replace(image=_relit(image, settings, rng))


def rotated(sample: Sample, degrees: float, zoom: float, size: int) -> Sample:
    """The middle `size` pixels after a turn about the centre. Classes are never interpolated."""
    centre = (len(sample.mask) - 1) / 2
    matrix = np.asarray(cv2.getRotationMatrix2D((centre, centre), degrees, zoom), float)
    matrix[:, 2] += (size - 1) / 2 - centre

    def warp(array: NDArray[Any], method: int, outside: float) -> NDArray[Any]:
        return cv2.warpAffine(array, matrix, (size, size), flags=method, borderValue=outside)

    image = np.stack([warp(band, cv2.INTER_CUBIC, np.nan) for band in sample.image])
    mask = warp(sample.mask, cv2.INTER_NEAREST, NO_DATA)
    mask[np.isnan(image).all(axis=0)] = NO_DATA
    weight = None if sample.weight is None else warp(sample.weight, cv2.INTER_NEAREST, 0)
    return Sample(image, mask, weight)


def _recoloured(
    image: NDArray[np.float32], settings: Augmentation, rng: np.random.Generator
) -> NDArray[np.float32]:
    hue, *gains = rng.uniform(-1, 1, 3) * [settings.hue, settings.saturation, settings.value]
    hsv = cv2.cvtColor(np.dstack(list(np.nan_to_num(image).clip(0, 1))), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 360 * hue) % 360
    hsv[..., 1:] = np.minimum(hsv[..., 1:] * np.add(gains, 1), 1)
    return np.where(np.isnan(image), image, cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).transpose(2, 0, 1))


def _relit(
    image: NDArray[np.float32], settings: Augmentation, rng: np.random.Generator
) -> NDArray[np.float32]:
    contrast, noise = np.exp(rng.normal(0, settings.contrast)), rng.uniform(0, settings.noise)
    gains = np.exp(rng.normal(0, settings.gain) + rng.normal(0, settings.gain / 3, len(image)))
    relit = np.array(image, np.float32, order="C")
    for band, gain in zip(relit, gains, strict=True):
        mean = cv2.mean(band, np.isfinite(band).view(np.uint8))[0]
        band *= float(gain * contrast)
        band += float(gain * mean * noise) * grain(rng, len(band)) + float(
            gain * mean * (1 - contrast)
        )
    return relit
