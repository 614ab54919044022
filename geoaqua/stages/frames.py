"""Pixel stages on camera frames, which are segmented as the camera saw them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import cv2
import dask.array as da
import numpy as np
import xarray as xr

from geoaqua.core.bands import band_name
from geoaqua.core.blocks import token
from geoaqua.core.errors import InputError
from geoaqua.engine.image import Layout, Segmentation, image_margins, image_weights, segment_image
from geoaqua.engine.inference import best_class, softmax
from geoaqua.engine.runner import Runner
from geoaqua.models.card import ModelCard
from geoaqua.sources.frames import CHANNELS, to_fractions
from geoaqua.stages.pixel import PixelStage

_GREY = ("grey", "gray", "pan")


@dataclass(frozen=True)
class FrameStage:
    runner: Runner
    # For each of the model's bands: a channel of the frame, "grey", or None for an absent one.
    channels: tuple[str | None, ...]
    scale: float | None = None

    @classmethod
    def of(cls, stage: PixelStage, frame_count: int, scale: float | None = None) -> Self:
        card = stage.model.card
        fed = card.match_bands([*CHANNELS, *map(band_name, _GREY)])
        if fed is None:
            raise InputError(
                f"model {card.name}: it needs the bands {','.join(card.bands)}, and frames have "
                "red, green, blue and grey. Choose a model made for cameras."
            )
        if scale is not None and not 0 < scale < np.inf:
            raise InputError(f"scale {scale}: give 1 over the value of white, such as 0.000244.")
        runner = Runner.plan(stage.model, stage.windows, stage.device, 4 * frame_count, card.feed)
        return cls(runner, tuple(fed), scale)

    @property
    def card(self) -> ModelCard:
        return self.runner.model.card

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result of this stage says of it."""
        return {
            "model": self.card.name,
            "model_card": self.card.model_dump_json(),
            "model_sha256": self.runner.model.sha256 or "",
        }

    def __call__(self, image: np.ndarray, sea: np.ndarray) -> Segmentation:
        """Classes of the `sea` pixels in rows x columns x RGB integers."""
        return segment_image(self._margins(image, sea, None in self.channels), sea, self.runner)

    def fill(self, planes: np.ndarray, image: np.ndarray) -> None:
        """Writes the model's bands of an image, from 0 to 1."""
        scale = self.scale if image.dtype.kind == "u" else 1
        for plane, channel in zip(planes, self.channels, strict=True):
            if channel is None:
                plane[:] = np.nan
            else:
                to_fractions(_channel(image, channel), plane, scale)

    def as_8_bits(self, image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8 and self.scale is None:
            return image
        return cv2.convertScaleAbs(image, alpha=255 * (self.scale or 1 / np.iinfo(image.dtype).max))

    def _margins(self, image: np.ndarray, wanted: np.ndarray, has_gaps: bool) -> np.ndarray:
        layout = Layout.of(self.runner, image.shape[:2])
        region = layout.empty(len(self.channels))
        self.fill(region[:, *layout.place], layout.fitted(image))
        return image_margins(region, layout, wanted, self.runner, has_gaps)

    def predict(self, frames: xr.Dataset) -> xr.Dataset:
        """Lazy `classes` and `probability` along time, for every pixel of `open_frames`' result."""
        if not set(CHANNELS) <= set(frames.data_vars):
            raise InputError("frames: keep their red, green and blue.")
        if self.card.is_tile_model:
            raise InputError(
                f"model {self.card.name}: it gives one answer a frame, which "
                "geoaqua.process_frames writes to its table."
            )
        bands = [da.asarray(frames[band].transpose("time", "y", "x").data) for band in CHANNELS]
        pixels = da.stack(bands, axis=1).rechunk({1: -1, 2: -1, 3: -1})
        times, _, *shape = pixels.chunks
        count, name = (
            len(self.card.classes),
            token(pixels.name, self.runner.identity, self.runner.windows),
        )
        sums = pixels.map_blocks(
            self._sums, chunks=(times, count - 1, *shape), meta=pixels, name=f"blend-{name}"
        )
        weights = image_weights(self.runner, pixels.shape[2:])
        classes = sums.map_blocks(
            _each, best_class, drop_axis=1, meta=np.empty((0, 0, 0), np.uint8)
        )
        probability = sums.map_blocks(
            _each, softmax, *weights, chunks=(times, count, *shape), meta=sums
        )
        variables = {
            "classes": (("time", "y", "x"), classes),
            "probability": (("time", "class", "y", "x"), probability),
        }
        result = xr.Dataset(variables, frames.coords, frames.attrs | self.attrs)
        return result.assign_coords({"class": self.card.class_names})

    def _sums(self, frames: np.ndarray) -> np.ndarray:
        height, width = frames.shape[2:]
        sums = np.full((len(frames), len(self.card.classes) - 1, height, width), np.nan, np.float32)
        for pixels, own in zip(frames, sums, strict=True):
            if (valid := np.isfinite(pixels).all(axis=0)).any():
                image = np.dstack(list(np.where(valid, pixels, np.float32(np.nan))))
                np.copyto(own, self._margins(image, valid, has_gaps=True), where=valid)
        return sums


def _channel(image: np.ndarray, name: str) -> np.ndarray:
    if name in CHANNELS:
        return cv2.extractChannel(image, CHANNELS.index(name))
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _each(frames: np.ndarray, function: Callable[..., np.ndarray], *others: Any) -> np.ndarray:
    return np.stack([function(frame, *others) for frame in frames])
