"""Inference on one image that is already in memory, such as a camera's frame."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from geoaqua.core.class_pixels import is_among
from geoaqua.core.classes import NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.engine.inference import best_class, softmax
from geoaqua.engine.runner import Runner
from geoaqua.engine.runtime import LETTERBOX_GREY, Window, margins
from geoaqua.models.card import SIDE_STEP

# Larger frames are shrunk for a model that takes them whole. Full HD fits.
MOST_WHOLE_PIXELS = 2_200_000


def fed_shape(shape: tuple[int, int], feed: str, window: int) -> tuple[int, int]:
    """The rows and columns to which an image is resized, unless it is tiled."""
    most = min(math.sqrt(MOST_WHOLE_PIXELS / math.prod(shape)), 1)
    factor = window / max(shape) if feed == "letterboxed" else most
    return max(round(shape[0] * factor), 1), max(round(shape[1] * factor), 1)


class Layout(NamedTuple):
    """How an image is laid out for the network: resized to `inner`, at `corner` of `outer`."""

    inner: tuple[int, int]
    outer: tuple[int, int]
    corner: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, runner: Runner, shape: tuple[int, int]) -> "Layout":
        size, feed = runner.windows.size, runner.feed
        if feed == "tiled":
            return cls(shape, (max(shape[0], size), max(shape[1], size)))
        height, width = fed_shape(shape, feed, size)
        if feed == "letterboxed":
            return cls((height, width), (size, size), ((size - height) // 2, (size - width) // 2))
        if runner.model.function is not None:
            return cls((height, width), (height, width))
        rows, columns = (max(-(-side // SIDE_STEP), 2) * SIDE_STEP for side in (height, width))
        return cls((height, width), (rows, columns))

    @property
    def place(self) -> tuple[slice, slice]:
        (top, left), (height, width) = self.corner, self.inner
        return slice(top, top + height), slice(left, left + width)

    def fitted(self, image: np.ndarray) -> np.ndarray:
        return resized(image, self.inner)

    def empty(self, bands: int) -> np.ndarray:
        """Bands x rows x columns, whose `place` is to be filled."""
        return np.empty((bands, *self.outer), np.float32)

    def pad(self, region: np.ndarray, feed: str) -> None:
        rows, columns = self.place
        if feed == "whole":
            region[:, rows.stop :] = region[:, rows.stop - 1 : rows.stop]
            region[:, :, columns.stop :] = region[:, :, columns.stop - 1 : columns.stop]
            return
        fill = np.nan if feed == "tiled" else LETTERBOX_GREY
        region[:, : rows.start] = region[:, rows.stop :] = fill
        region[:, :, : columns.start] = region[:, :, columns.stop :] = fill


class Segmentation(NamedTuple):
    """A frame's classes, and the pixels that are to become polygons, in row order."""

    classes: np.ndarray  # no data where it was not wanted
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    confidence: np.ndarray


def resized(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if image.shape[:2] == shape:
        return image
    # Averaging by whole factors is ten times as fast, so the rest is interpolated first.
    between = [to * max(round(side / to), 1) for side, to in zip(image.shape, shape, strict=False)]
    image = cv2.resize(image, between[::-1], interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)


def image_margins(
    region: np.ndarray, layout: Layout, wanted: np.ndarray, runner: Runner, has_gaps: bool
) -> np.ndarray:
    """Margins at the size of `wanted`, still to be divided by `image_weights`.

    `region` comes from `layout.empty`, with its place filled.
    """
    (height, width), grid, card = wanted.shape, runner.windows, runner.model.card
    layout.pad(region, runner.feed)
    if runner.feed == "tiled":
        has_gaps |= layout.outer != layout.inner
        windows = [
            Window(rows, columns, has_gaps)
            for rows in (slice(top, top + grid.size) for top in grid.starts(height))
            for columns in (slice(left, left + grid.size) for left in grid.starts(width))
            if wanted[rows, columns].any()
        ]
        return runner.runtime().blend(region, windows)[:, :height, :width]
    logits = runner.runtime().logits(region, has_gaps)
    scores = margins(logits[None], card, layout.outer)[0][:, *layout.place]
    if layout.inner == wanted.shape:
        return scores
    enlarged = np.empty((len(scores), height, width), np.float32)
    for plane, target in zip(scores, enlarged, strict=True):
        cv2.resize(plane, (width, height), target)
    return enlarged


def image_weights(runner: Runner, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The weight that the margins of each row and of each column carry."""
    if runner.feed == "tiled":
        return [runner.windows.summed_taper(side) for side in shape]
    return [np.ones(side, np.float32) for side in shape]


def segment_image(sums: np.ndarray, wanted: np.ndarray, runner: Runner) -> Segmentation:
    """Classes for the `wanted` pixels, from `image_margins`."""
    card = runner.model.card
    classes = best_class(sums)
    # No data goes on the list too, since here it means a failure.
    is_listed = is_among(classes, [NO_DATA, *card.mapped_values[1:]]) & wanted
    rows, columns = np.divmod(np.flatnonzero(is_listed), wanted.shape[1])
    found = sums[:, rows, columns, None]
    if not np.isfinite(found).all():
        raise InputError(
            f"model {card.name}: it gave NaN or infinite logits for a frame. "
            "Check that it can take black and white pixels."
        )
    down, across = image_weights(runner, wanted.shape)
    confidence = softmax(found, down[rows] * across[columns], np.ones(1, np.float32)).max(axis=0)
    np.copyto(classes, NO_DATA, where=~wanted)
    return Segmentation(classes, rows, columns, classes[rows, columns], confidence[:, 0])
