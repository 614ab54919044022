"""An endless source of labelled views of the sea."""

from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.core.classes import NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.models.card import SIDE_STEP
from geoaqua.stages.whitecap_classes import GLINT, OBSTACLE, SEA, SKY, WHITECAP
from geoaqua.training.buoys import Strip, read_strips
from geoaqua.training.samples import Sample
from geoaqua.training.simulation.backgrounds import Backgrounds
from geoaqua.training.simulation.texture import chance, pick, spread
from geoaqua.training.whitecaps.buoy_labels import is_calm, labelled_view
from geoaqua.training.whitecaps.foam import Foam, lay_foam, storm_foam
from geoaqua.training.whitecaps.obstacles import add_land, add_ship, no_sea
from geoaqua.training.whitecaps.optics import (
    add_clouds,
    add_drops,
    add_glitter,
    add_haze,
    add_sheen,
    photographed,
)
from geoaqua.training.whitecaps.pictures import (
    TRAINING_MOMENTS,
    Picture,
    ShipFrame,
    grown,
    harbour_pictures,
    ship_frames,
)
from geoaqua.training.whitecaps.settings import WhitecapSettings

WITH_BUOYS = {
    "buoy": 0.36,
    "calm buoy": 0.2,
    "sunny buoy": 0.16,
    "ship": 0.13,
    "harbour": 0.08,
    "no sea": 0.07,
}
WITHOUT_BUOYS = {"ship": 0.4, "harbour": 0.54, "no sea": 0.06}
# Foam and what resembles it are a few pixels in a thousand, and decide the coverage.
BRIGHT_WEIGHT = 4
SMALL_SIZE = 192  # larger samples hold more whitecaps, and are more often enlarged


class WhitecapSimulator:
    """Images are RGB from 0 to 1, and masks hold the values of `whitecap_classes`."""

    def __init__(self, settings: WhitecapSettings) -> None:
        if not (settings.pictures / "schwendeman_ship_2014").is_dir():
            raise InputError(
                f"{settings.pictures}: the pictures that whitecap samples are made from are not "
                "here. Set GEOAQUA_DATA to the folder that holds them."
            )
        self.settings = settings
        self._views: dict[Strip, list[Picture]] = {}

    # Pictures are read on first use, so that a worker is sent paths and not pixels.
    @cached_property
    def _ship(self) -> list[ShipFrame]:
        return ship_frames(self.settings.pictures, TRAINING_MOMENTS)

    @cached_property
    def _foam(self) -> Foam:
        return Foam(self._ship)

    @cached_property
    def _harbours(self) -> list[Picture]:
        return harbour_pictures(self.settings.pictures)

    @cached_property
    def _coasts(self) -> Backgrounds | None:
        folder = self.settings.coasts
        return Backgrounds(sorted(folder.glob("*.tif"))) if folder else None

    @cached_property
    def _strips(self) -> dict[str, list[Strip]]:
        strips = read_strips(self.settings.pictures / "ndbc_buoycam_2022")
        strips = [strip for strip in strips if strip.fold in self.settings.buoy_folds]
        return {
            "buoy": strips,
            "sunny buoy": strips,
            "calm buoy": [s for s in strips if is_calm(s.force)],
        }

    def sample(self, rng: Generator, size: int) -> Sample:
        kind = pick(rng, WITH_BUOYS if self.settings.buoy_folds else WITHOUT_BUOYS)
        if kind == "no sea":
            image, mask = no_sea(rng, size), np.full((size, size), OBSTACLE, np.uint8)
            if self._coasts and chance(rng, 0.5):
                add_land(rng, image, mask, self._coasts, water=0)
        else:
            image, mask = self._sea(rng, kind, size)
        stored = photographed(rng, image, sunlit=bool((mask == GLINT).any()))
        _pad_as_fed(rng, stored, mask)
        grey = cv2.cvtColor(stored, cv2.COLOR_RGB2GRAY)
        bright = cv2.subtract(grey, cv2.blur(grey, (21, 21))) > 20
        edge = grown(mask == WHITECAP, 5) & grown(mask != WHITECAP, 5)
        weight = np.where(bright | edge, np.float32(BRIGHT_WEIGHT), 1)
        return Sample(stored.transpose(2, 0, 1) * np.float32(1 / 255), mask, weight)

    def _sea(self, rng: Generator, kind: str, size: int) -> tuple[np.ndarray, np.ndarray]:
        overhead = chance(rng, 0.1)
        image, mask, zoom = _framed(rng, self._picture(rng, kind), size, overhead=overhead)
        if kind == "ship" and chance(rng, 0.65):
            _colourise(rng, image)
        if kind != "ship" and chance(rng, 0.3):
            add_sheen(rng, image, mask)
        if chance(rng, 0.25) and (mask == SKY).any() and (mask == SEA).mean() > 0.15:
            add_clouds(rng, image, mask)
        if chance(rng, 0.25 if overhead else 0.1) and kind != "ship":
            add_glitter(rng, image, mask)
        # In the sun's path nobody can tell foam, so all that is bright there is to be glint.
        shaded = (mask == SEA) & ~grown(mask == GLINT, 81, 161)
        if stormy := chance(rng, 0.08):
            lay_foam(rng, image, mask, storm_foam(rng, size) * shaded)
        elif chance(rng, 0.15 if kind == "ship" else 0.55):
            count, zoom = (
                round(spread(rng, 1.5, 20) * size / SMALL_SIZE),
                spread(rng, 0.25, 1.4) * zoom**0.5,
            )
            excess = self._foam.scatter(rng, shaded, count, zoom, overhead=overhead)
            lay_foam(rng, image, mask, excess)
        if self._coasts and chance(rng, 0.3 if overhead else 0.02):
            add_land(rng, image, mask, self._coasts, water=rng.uniform(0.2, 0.7))
        if chance(rng, 0.5 if stormy else 0.1):
            add_haze(rng, image)
        if chance(rng, 0.5 if stormy else 0.18):
            add_ship(rng, image, mask)
        if chance(rng, 0.05):
            add_drops(rng, image, mask)
        return image, mask

    def _picture(self, rng: Generator, kind: str) -> Picture:
        if kind == "ship":
            return self._ship[rng.integers(len(self._ship))].picture
        if kind == "harbour":
            return self._harbours[rng.integers(len(self._harbours))]
        while True:
            strip = self._strips[kind][rng.integers(len(self._strips[kind]))]
            if strip not in self._views:
                views = (labelled_view(view, strip.force) for view in strip.views())
                self._views[strip] = [view for view in views if view]
            usable = self._views[strip]
            if kind == "sunny buoy":
                usable = [view for view in usable if (view.mask == GLINT).any()]
            if usable:
                return usable[rng.integers(len(usable))]


def _framed(
    rng: Generator, picture: Picture, size: int, *, overhead: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """A square of a picture as float RGB, its mask, and how much it was enlarged.

    A view from overhead is imitated by the near sea, stretched to undo its foreshortening.
    """
    image, mask = picture
    height, width = mask.shape
    zoom = spread(rng, min(size / height, 0.8), 1.2)
    if not overhead and chance(rng, 0.15 * size / SMALL_SIZE):
        zoom = spread(rng, 1.2, 3)
    # A low picture is mirrored above and below: stretched, it would lose its own grain.
    if (missing := min(round(size / zoom) - height, height // 2)) > 0:
        margins = missing // 3, missing - missing // 3, 0, 0
        image, mask = (cv2.copyMakeBorder(part, *margins, cv2.BORDER_REFLECT) for part in picture)
        height += missing
    across, down = min(width, round(size / zoom)), min(height, round(size / zoom))
    left = rng.integers(width - across + 1)
    top = rng.integers(height - down + 1, size=2).max()  # the sea has more to teach than the sky
    if overhead:
        down = min(round(down / spread(rng, 1.3, 2.2)), height * 2 // 5)
        top = height - down - rng.integers(height // 10)
    elif chance(rng, 0.6) and len(
        white := np.flatnonzero(np.isin(mask[::2, ::2], (WHITECAP, GLINT)))
    ):
        row, column = np.multiply(divmod(rng.choice(white), (width + 1) // 2), 2)
        top = np.clip(row - rng.integers(down), 0, height - down)
        left = np.clip(column - rng.integers(across), 0, width - across)
    box = np.s_[top : top + down, left : left + across]
    method = cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_CUBIC
    image = cv2.resize(image[box], (size, size), interpolation=method)
    mask = cv2.resize(mask[box], (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
    if image.ndim == 2:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    if chance(rng, 0.5):
        image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
    if overhead or chance(rng, 0.2):
        angle = rng.uniform(0, 360) if overhead else rng.normal(0, 10)
        turn = cv2.getRotationMatrix2D((size / 2, size / 2), angle, 1)
        image, mask = (
            cv2.warpAffine(part, turn, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)
            for part, flags in ((image, cv2.INTER_LINEAR), (mask, cv2.INTER_NEAREST))
        )
    return image * np.float32(1 / 255), mask, zoom


def _pad_as_fed(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """A frame's last row and column are repeated to fill the network's input, in streaks."""
    for pixels, labels in ((image, mask), (image.swapaxes(0, 1), mask.T)):
        if chance(rng, 0.35):
            end = len(pixels) - rng.integers(1, SIDE_STEP)
            pixels[end:], labels[end:] = pixels[end - 1], NO_DATA


def _colourise(rng: Generator, image: np.ndarray) -> None:
    """Give the ship's dark grey sea a colour and a level. White stays white."""
    water = spread(rng, 0.03, 0.3) * np.exp(rng.normal([-0.5, 0, 0.15], [0.3, 0.1, 0.3]))
    image *= (rng.uniform(0.65, 1) - water).astype(np.float32)
    image += water.astype(np.float32)
