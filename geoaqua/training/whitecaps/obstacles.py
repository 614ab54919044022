"""What stands between a camera and the sea, and pictures that hold no sea at all."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.stages.whitecap_classes import OBSTACLE, SKY
from geoaqua.training.simulation.backgrounds import Backgrounds
from geoaqua.training.simulation.texture import chance, field, grain, pick, ramp, slope, spread

LETTERS = list("ABCDEFGHKLMNPRSTUWabcdeghimnorstu0123456789  :/.")
SAND, GRASS, SCRUB = np.array([[0.75, 0.63, 0.47], [0.42, 0.45, 0.22], [0.2, 0.24, 0.11]])


def _paint_colour(rng: Generator) -> np.ndarray:
    """Ships are mostly white, which is also what is most easily taken for foam."""
    if chance(rng, 0.5):
        return rng.uniform(150, 255) * np.exp(-np.abs(rng.normal(0, [0.03, 0.06, 0.15])))
    if chance(rng, 0.4):
        return np.full(3, rng.uniform(5, 140))
    return rng.uniform(0, 1, 3) ** [0.7, 1.2, 1.6] * 240


class _Drawing:
    """Shapes with smooth edges on a clear RGBA sheet, whose colours are premultiplied."""

    def __init__(self, rng: Generator, size: int) -> None:
        self.rng, self.size = rng, size
        self.sheet = np.zeros((size, size, 4), np.uint8)

    def line(self, start: np.ndarray, end: np.ndarray, width: float, colour: np.ndarray) -> None:
        first, last = np.rint([start, end]).astype(int).tolist()
        cv2.line(self.sheet, first, last, (*colour, 255), max(1, round(width)), cv2.LINE_AA)

    def tube(self, start: np.ndarray, end: np.ndarray, width: float, colour: np.ndarray) -> None:
        shade = self.rng.uniform(0.4, 1) if width > 2.5 else 1
        self.line(start, end, width, colour * shade)
        if shade < 1:
            self.line(start - width / 6, end - width / 6, width / 2, colour)

    def polygon(self, corners: np.ndarray, colour: np.ndarray) -> None:
        cv2.fillPoly(self.sheet, [corners.astype(np.int32)], (*colour, 255), cv2.LINE_AA)

    def point(self) -> np.ndarray:
        return self.rng.uniform(0, self.size, 2)

    def rail(self) -> None:
        rng, colour = self.rng, _paint_colour(self.rng)
        start = np.array([rng.choice([-10, self.size + 10]), rng.uniform(0.4, 1) * self.size])
        end = np.array([rng.uniform(0, 1), rng.uniform(0.5, 1.1)]) * self.size
        gap, width = np.array([rng.normal(0, 2), spread(rng, 7, 45)]), spread(rng, 1, 6)
        for bar in range(rng.integers(2, 5)):
            self.tube(start + bar * gap, end + bar * gap, width, colour)
        for post in np.linspace(start, end, rng.integers(2, 8)):
            self.tube(post, post + 5 * gap, width * 1.3, colour)

    def rigging(self) -> None:
        rng, top = self.rng, self.point() * [1, 0.6] - [0, 0.4 * self.size]
        colour = _paint_colour(rng)
        for _ in range(rng.integers(1, 4)):
            foot = np.array([rng.uniform(-0.6, 1.6), 1.05]) * self.size
            self.line(top, foot, spread(rng, 0.8, 2.2), colour)

    def boom(self) -> None:
        foot = self.point()
        foot[self.rng.integers(2)] = self.size
        self.tube(foot, self.point(), spread(self.rng, 3, 35), _paint_colour(self.rng))

    def hull(self) -> None:
        rng, colour = self.rng, _paint_colour(self.rng)
        bow = np.array([rng.uniform(-0.1, 1.1), rng.uniform(0.35, 0.9)]) * self.size
        outline = np.array([[0, 0], [0.5, 0.3], [1, 1.1], [-1, 1.1], [-0.5, 0.3]])
        outline = (outline + rng.normal(0, 0.08, (5, 2))) * [spread(rng, 0.2, 1.5), 0.65]
        self.polygon(bow + outline * self.size, colour)
        inset = np.array([0, spread(rng, 5, 40)])
        self.polygon(bow + inset + outline * self.size * [0.85, 1], _paint_colour(rng))
        for _ in range(rng.integers(12)):
            on_deck = bow + rng.dirichlet(np.full(5, 0.5)) @ outline * self.size
            self.box(on_deck, spread(rng, 3, 25), colour * rng.uniform(0.3, 1))

    def housing(self) -> None:
        corner, reach = self.rng.integers(2, size=2), self.rng.uniform(0.1, 0.6, 2)
        corners = np.abs(corner - np.array([[0, 0], [1, 0], [0, 1]]) * reach) * self.size
        self.polygon(corners, np.full(3, spread(self.rng, 8, 120)))

    def box(self, centre: np.ndarray, reach: float, colour: np.ndarray) -> None:
        sides = reach * np.exp(self.rng.normal(0, 0.6, 2))
        shear = np.eye(2) + self.rng.normal(0, 0.1, (2, 2))
        self.polygon(
            centre + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * sides @ shear, colour
        )

    def text(self, lines: int = 1) -> None:
        rng, scale = self.rng, spread(self.rng, 0.3, 1.2)
        colour = (*[float(rng.choice([0, 255]))] * 3, 255)
        left, top = (self.point() * [0.5, 1 if lines == 1 else 0.2]).astype(int).tolist()
        for line in range(lines):
            place = left, top + round(line * 36 * scale)
            words = "".join(rng.choice(LETTERS, 24))
            cv2.putText(self.sheet, words, place, cv2.FONT_HERSHEY_SIMPLEX, scale, colour)

    def lay_on(self, image: np.ndarray, mask: np.ndarray, light: float) -> None:
        rng = self.rng
        sheet: np.ndarray = self.sheet.astype(np.float32) / 255
        if chance(rng, 0.5):
            sheet = cv2.GaussianBlur(sheet, (0, 0), spread(rng, 0.5, 1.5))
        stains = field(rng, self.size, spread(rng, 4, 80), octaves=3) * spread(rng, 0.02, 0.2)
        image *= 1 - sheet[..., 3:]
        image += sheet[..., :3] * (light * (1 + stains))[..., None]
        mask[sheet[..., 3] > 0.25] = OBSTACLE


def add_ship(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """Paint parts of the ship that carries the camera, or a camera's own caption."""
    drawing = _Drawing(rng, len(image))
    shares: dict[Callable[[], None], float] = {
        drawing.hull: 0.22,
        drawing.rail: 0.26,
        drawing.boom: 0.18,
        drawing.rigging: 0.24,
        drawing.housing: 0.06,
        drawing.text: 0.04,
    }
    for _ in range(rng.integers(1, 4)):
        pick(rng, shares)()
    drawing.lay_on(image, mask, min(1.0, spread(rng, 0.3, 0.9) + 2 * float(image[::8, ::8].mean())))


def add_land(
    rng: Generator, image: np.ndarray, mask: np.ndarray, coasts: Backgrounds, water: float
) -> None:
    """Paint a shore. Towns and woods from orbit have the grain of any land seen from above."""
    size = len(image)
    coast = coasts.crop(rng, round(size / spread(rng, 1, 3)), water)
    dry = (~coast.water & ~np.isnan(coast.image[0])).astype(np.float32)
    land = (cv2.resize(dry, (size, size)) > 0.5) & (mask != SKY)
    if not land.any():
        return
    ground = np.dstack(list(np.nan_to_num(coast.image[:3]).clip(1e-3)))
    ground = cv2.resize(ground, (size, size))
    ground *= (ground / ground.mean(axis=2, keepdims=True)) ** rng.uniform(0, 1.5)
    ground = (ground / np.median(ground[land])) ** rng.uniform(0.6, 1.3) * spread(rng, 0.15, 0.55)
    for plain in (SAND, GRASS, SCRUB):
        if chance(rng, 0.3):
            cover = ramp(field(rng, size, spread(rng, 30, 150)), rng.uniform(-1.5, 0.5), 0.2)
            rough = field(rng, size, spread(rng, 1.5, 6), octaves=2) * spread(rng, 0.03, 0.35)
            surface = np.exp(rough[..., None] + rng.normal(0, 0.08, 3)) * plain
            ground += 0.9 * cover[..., None] * (surface - ground)
    image[land], mask[land] = ground[land], OBSTACLE


def no_sea(rng: Generator, size: int) -> np.ndarray:
    """A wall, a cluttered room, a page of text, blots or noise."""
    image = np.empty((size, size, 3), np.float32)
    image[:] = _paint_colour(rng) / 255
    image *= (1 + slope(size, rng.uniform(0, 7)) * rng.uniform(0, 0.6) / size)[..., None]
    kind = rng.choice(["wall", "room", "page", "noise", "blots"], p=[0.1, 0.35, 0.08, 0.07, 0.4])
    drawing = _Drawing(rng, size)
    if kind == "room":
        for reach in np.sort([spread(rng, 3, 70) for _ in range(rng.integers(3, 50))])[::-1]:
            drawing.box(drawing.point(), reach, _paint_colour(rng))
    elif kind == "page":
        drawing.text(12)
    elif kind == "blots":  # faces, leaves and cloth, in or out of focus
        for scale in np.sort([spread(rng, 6, 120) for _ in range(rng.integers(2, 7))])[::-1]:
            shape = field(rng, size, scale, octaves=2, stretch=spread(rng, 1, 3))
            cover = ramp(shape, rng.uniform(-0.5, 1.2), spread(rng, 0.03, 1))[..., None]
            colour = rng.random(3) ** 1.5
            image += cover * (colour * (1 - 0.2 * shape[..., None]) - image)
    elif kind == "noise":
        planes = [grain(rng, size) for _ in range(rng.choice([1, 3]))]
        image[:] = rng.uniform(0.3, 0.6) + np.dstack(planes) * spread(rng, 0.1, 0.4)
    drawing.lay_on(image, np.empty((size, size), np.uint8), 1)
    return image
