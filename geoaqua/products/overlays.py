"""Frames with what was counted painted over them: a contact sheet, and a video."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from geoaqua.core.class_pixels import is_among
from geoaqua.core.classes import MapClass

SHEET_FRAMES = 12
_SHEET_WIDTH = 1920
_LONGEST_SIDE = 1280
_STRIPES, _OPACITY = (0, 170, 255), 0.65


def overlay(
    image: np.ndarray, layers: Sequence[tuple[np.ndarray, Sequence[MapClass]]], caption: str
) -> bytes:
    """A JPEG of 8-bit RGB. Each layer is classes, and the background and those that are counted.

    Counted classes get their colours, and what the first layer leaves out of the sea is hatched.
    """
    height, width = image.shape[:2]
    factor = min(_LONGEST_SIDE / max(height, width), 1)
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    painted = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    for position, (classes, counted) in enumerate(layers):
        if position == 0:
            is_left_out = ~is_among(classes, [0, *(entry.value for entry in counted)])
            _tint(painted, _STRIPES, is_left_out, _hatching(size))
        for entry in counted[1:]:
            _tint(painted, entry.rgb, classes == entry.value, np.float32(_OPACITY))
    line = max(size[0] // 30, 16)
    strip = np.zeros((line, size[0], 3), np.uint8)
    font, stroke = cv2.FONT_HERSHEY_SIMPLEX, max(line // 20, 1)
    (long, high), _ = cv2.getTextSize(caption, font, 1, stroke)
    scale = min(0.5 * line / high, (size[0] - 8) / long)
    cv2.putText(strip, caption, (4, line * 3 // 4), font, scale, (255,) * 3, stroke, cv2.LINE_AA)
    return _encoded(cv2.cvtColor(np.vstack([painted, strip]), cv2.COLOR_RGB2BGR))


def _tint(
    image: np.ndarray, colour: tuple[int, int, int], chosen: np.ndarray, opacity: Any
) -> None:
    """Paints each pixel of `image` as far as the `chosen` ones, of any size, cover it."""
    levels = chosen.view(np.uint8) * np.uint8(255)
    cover = cv2.resize(levels, image.shape[1::-1], interpolation=cv2.INTER_AREA)
    left, top, width, height = cv2.boundingRect(cover)
    if width:
        part = np.s_[top : top + height, left : left + width]
        share = cover[part] * np.float32(1 / 255) * np.broadcast_to(opacity, cover.shape)[part]
        paint = cv2.merge([np.full(share.shape, level, np.uint8) for level in colour])
        image[part] = cv2.blendLinear(image[part], paint, 1 - share, share)


@lru_cache(maxsize=2)
def _hatching(size: tuple[int, int]) -> np.ndarray:
    """Stripes show on any colour, which a tint does not."""
    diagonal = np.add.outer(np.arange(size[1]), np.arange(size[0])) // max(size[0] // 200, 2)
    return np.where(diagonal % 5, np.float32(0.12), np.float32(0.8))


def write_sheet(path: Path, pictures: Sequence[bytes]) -> None:
    images = [_decoded(picture) for picture in pictures] or [np.zeros((16, 16, 3), np.uint8)]
    aspect = float(np.median([image.shape[1] / image.shape[0] for image in images]))
    across = min(max(round(math.sqrt(len(images) * 1.2 / aspect)), 1), len(images))
    width = min(_SHEET_WIDTH // across, max(image.shape[1] for image in images))
    cells = [_boxed(image, width, max(round(width / aspect), 1)) for image in images]
    cells = [np.pad(cell, ((2, 2), (2, 2), (0, 0))) for cell in cells]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % across)
    sheet = np.vstack([np.hstack(cells[at : at + across]) for at in range(0, len(cells), across)])
    path.write_bytes(_encoded(sheet))


def write_video(path: Path, pictures: Iterable[bytes], rate: float) -> None:
    """H.264 at the first picture's size."""
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "crf": "23"}
        stream = container.add_stream("h264", Fraction(rate).limit_denominator(1001), options)
        for number, image in enumerate(map(_decoded, pictures)):
            if number == 0:
                height, width = (side + side % 2 for side in image.shape[:2])
                stream.cctx.height, stream.cctx.width = height, width
            frame = av.VideoFrame.from_ndarray(_boxed(image, width, height), "bgr24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _encoded(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()


def _decoded(picture: bytes) -> np.ndarray:
    image = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    return image


def _boxed(image: np.ndarray, width: int, height: int) -> np.ndarray:
    factor = min(width / image.shape[1], height / image.shape[0])
    rows, columns = (max(round(side * factor), 1) for side in image.shape[:2])
    fitted = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    return np.pad(fitted, ((0, height - rows), (0, width - columns), (0, 0)))
