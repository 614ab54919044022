"""Real pictures with labels: by threshold for the ship video, and OASIs' own for harbours."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from PIL import Image

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.threshold import surroundings
from geoaqua.stages.whitecap_classes import GLINT, OBSTACLE, SEA, SKY, WHITECAP

# Moments are frame numbers of flea18, at 5 a second. All three cameras see the same breakers, so
# the same seconds are held out of each, after a gap that outlasts a whitecap.
TRAINING_MOMENTS = range(-10, 200)
HELD_OUT_MOMENTS = range(230, 310)
FRAME_AT_MOMENT_ZERO = {"flea18": 0, "flea21": -6, "flea83": 5}
VIDEO_STEP = 3
# Grey levels above the sea around it, from which a pixel of the ship video is foam.
FOAM_EXCESS = 55
OASIS_CLASSES = np.array([OBSTACLE, SEA, SKY], np.uint8)


class Picture(NamedTuple):
    image: np.ndarray
    """H x W x 3 RGB, or H x W grey; uint8."""
    mask: np.ndarray


class ShipFrame(NamedTuple):
    picture: Picture
    excess: np.ndarray
    """Grey levels above the surrounding sea; 0 off the sea."""


def grown(mask: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((height or width, width), np.uint8)) > 0


def ship_frames(folder: Path, moments: range) -> list[ShipFrame]:
    return [
        _labelled_ship_frame(camera, grey)
        for camera, number, grey in _ship_greys(folder / "schwendeman_ship_2014")
        if number - FRAME_AT_MOMENT_ZERO[camera] in moments
    ]


def _ship_greys(folder: Path) -> Iterator[tuple[str, int, np.ndarray]]:
    for path in sorted((folder / "frames").glob("*.png")):
        camera, number = path.stem.split("_")
        yield camera, int(number), np.array(Image.open(path).convert("L"))
    for camera in ("flea18", "flea83"):
        with av.open(folder / "video" / f"{camera}.mp4") as video:
            for index, frame in enumerate(video.decode(video=0)):
                if index % VIDEO_STEP == 1:
                    yield camera, index, frame.to_ndarray(format="gray")


def _labelled_ship_frame(camera: str, grey: np.ndarray) -> ShipFrame:
    grey = grey[2:]  # the first row holds a timestamp
    mask = np.full(grey.shape, SEA, np.uint8)
    if camera == "flea83":
        _mark_wide_sky(grey, mask)
    elif np.median(grey[:3]) > 110 or (grey[0] > 200).mean() > 0.2:  # the horizon dips into view
        mask[:120] = NO_DATA
    if camera == "flea18":  # a part of the housing
        cv2.fillConvexPoly(mask, np.array([[0, 0], [85, 0], [0, 215]]), NO_DATA)
        cv2.fillConvexPoly(mask, np.array([[0, 0], [48, 0], [0, 135]]), OBSTACLE)
    sea = mask == SEA
    excess = cv2.subtract(grey, surroundings(grey, sea, 8, 25)) * sea
    mask[excess > FOAM_EXCESS] = WHITECAP
    return ShipFrame(Picture(grey, mask), excess)


def _mark_wide_sky(grey: np.ndarray, mask: np.ndarray) -> None:
    """This camera's sky is burnt out, between a curved horizon and two dark corners."""
    _, parts = cv2.connectedComponents((grey > 235).astype(np.uint8), connectivity=4)
    sky = parts == parts[20, grey.shape[1] // 2]
    rows, columns = np.arange(len(grey))[:, None], np.arange(grey.shape[1])
    lowest = (sky * rows).max(axis=0)
    horizon = np.polyval(np.polyfit(columns[80:-80], lowest[80:-80], 2), columns)
    mask[rows < horizon + 5] = NO_DATA
    mask[(rows < horizon - 12) & ~grown(sky, 15)] = OBSTACLE
    mask[sky & (rows < horizon + 1)] = SKY


def harbour_pictures(folder: Path) -> list[Picture]:
    """OASIs labels wakes as water, so bright water is left unlabelled; at night it is glint."""
    pictures = []
    for path in sorted((folder / "oasis_sea_sky" / "images").glob("*.jpg")):
        image = np.array(Image.open(path).convert("RGB"))
        mask = OASIS_CLASSES[np.array(Image.open(path.parents[1] / "masks" / f"{path.stem}.png"))]
        grey, sea = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), mask == SEA
        excess = cv2.subtract(grey, surroundings(grey, sea, 4, 11))
        if path.stem.startswith("type3"):
            mask[grown((excess > 60) & sea, 5) & sea] = GLINT
        else:
            mask[grown((excess > 25) & sea, 3) & sea & grown(mask == OBSTACLE, 121, 41)] = NO_DATA
        pictures.append(Picture(image, mask))
    return pictures
