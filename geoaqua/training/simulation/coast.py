"""Generated coast: land, ponds, mudflats and surf around the sea."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.training.simulation.texture import (
    blurred,
    chance,
    colour,
    field,
    grain,
    meander,
    paint,
    ramp,
    slope,
    spread,
    strokes,
    swirled,
    varied,
)
from geoaqua.training.simulation.water import smudges, water_colour

FOREST = (0.030, 0.055, 0.028, 0.27)
SOIL = (0.16, 0.13, 0.09, 0.24)
MUD = (0.125, 0.11, 0.08, 0.12)
SAND = (0.26, 0.22, 0.16, 0.30)
CONCRETE = (0.20, 0.19, 0.18, 0.22)


class Coast(NamedTuple):
    image: np.ndarray
    """Reflectance, NaN where there is no data."""
    water: np.ndarray
    """True on open water, where farms and ships may lie."""


def shoreline(rng: Generator, size: int) -> np.ndarray:
    """Roughly the distance inland, negative at sea: a straight shore, bays, or islands."""
    ragged = spread(rng, 3, 45) * field(rng, size, spread(rng, 60, 200), octaves=5)
    if chance(rng, 0.25):
        return 25 * (field(rng, size, spread(rng, 25, 120), octaves=5) - rng.uniform(0.5, 2))
    return slope(size, rng.uniform(0, 2 * np.pi)) + ragged - rng.uniform(-0.25, 0.5) * size


def add_shore(rng: Generator, sea: np.ndarray, inland: np.ndarray, land: np.ndarray) -> Coast:
    """Lay `land` over `sea` where `inland` is positive, with whatever lies between the two."""
    size = len(inland)
    flats = rng.uniform(15, 220) if chance(rng, 0.55) else 0.0
    if flats:
        inland = inland - rng.uniform(0, 0.7) * flats
        add_mudflat(rng, sea, cv2.blur(inland, (25, 25)), flats)  # smoother than the shore
    elif chance(rng, 0.3):
        foam = ramp(inland + 4 * field(rng, size, 5, octaves=2), -spread(rng, 2, 12), 8)
        paint(sea, foam, colour([spread(rng, 0.1, 0.5)] * 4))
    if chance(rng, 0.45):
        reach = ramp(-inland, -spread(rng, 25, 200), 1) * ramp(field(rng, size, 120), -0.6, 0.02)
        paint(land, reach, ponds(rng, size, sea.mean(axis=(1, 2))))
    if chance(rng, 0.7):
        paint(land, ramp(-inland, -spread(rng, 1, 5), 1), varied(rng, SAND, 0.3, 0.08))
    paint(sea, ramp(inland, 0, 0.7), land)
    return Coast(sea, inland < -2 - 0.9 * flats)


def add_mudflat(rng: Generator, sea: np.ndarray, inland: np.ndarray, width: float) -> None:
    """Mud that fades into the sea over `width` pixels, drained by streaks, runnels and creeks."""
    size = len(inland)
    seaward = np.arctan2((inland[0] - inland[-1]).mean(), (inland[:, 0] - inland[:, -1]).mean())

    def streaks(scale: float, stretch: float) -> np.ndarray:
        return field(rng, size, scale, octaves=3, stretch=stretch, angle=seaward)

    relief = swirled(rng, streaks(spread(rng, 3, 20), spread(rng, 2, 12)), spread(rng, 1, 8), 70)
    height = inland / width + 1 + spread(rng, 0.01, 0.12) * relief
    mud = varied(rng, MUD, 0.25, 0.1) * np.exp(spread(rng, 0.005, 0.08) * relief)
    mud[3] *= 0.3 + 0.7 * ramp(height, 0.3, 0.5)  # a film of water takes the NIR first
    if chance(rng, 0.35):  # wet ground, marsh or weed, ribbed by the ebb
        belt = np.abs(height - rng.uniform(0.3, 0.9)) + 0.04 * field(rng, size, 12, octaves=3)
        ribs = 1 + spread(rng, 0.1, 0.5) * streaks(spread(rng, 1.5, 6), spread(rng, 1, 20))
        mud *= np.exp(-rng.uniform(0.1, 0.5) * ramp(-belt, -rng.uniform(0.08, 0.3), 0.02) * ribs)
    if chance(rng, 0.5):  # clumps of marsh grass, or pools
        clumps = field(rng, size, spread(rng, 2, 12), octaves=2, stretch=spread(rng, 1, 4))
        cover = ramp(clumps + field(rng, size, 50), rng.uniform(1, 2.5), 0.5)
        paint(mud, cover * rng.uniform(0.2, 0.9), varied(rng, (0.05, 0.06, 0.04, 0.1), 0.2, 0.2))
    dry = ramp(height, 0, rng.uniform(0.3, 1))
    if chance(rng, 0.7):
        dry *= 1 - rng.uniform(0.4, 1) * blurred(creeks(rng, size, seaward + np.pi), 0.8)
    paint(sea, dry, mud)
    if chance(rng, 0.85):
        darkening = swirled(rng, shoals(rng, size, seaward), spread(rng, 1, 8), 80)
        sea *= 1 - darkening * ramp(height, -0.05, 0.25) * varied(rng, (1, 0.9, 0.7, 0.7), 0, 0.15)


def shoals(rng: Generator, size: int, seaward: float) -> np.ndarray:
    """Darkening by banks and weed just under the water, cut into pieces by pale, silty runnels."""
    banks = field(rng, size, spread(rng, 15, 70), octaves=3, stretch=spread(rng, 1, 3))
    dark = spread(rng, 0.04, 0.35) * ramp(banks, rng.uniform(-0.8, 1), rng.uniform(0.3, 2))
    if chance(rng, 0.5):
        dark += smudges(rng, size, seaward)
    if chance(rng, 0.85):
        spots = field(rng, size, spread(rng, 2.5, 7), octaves=2, stretch=spread(rng, 1, 2.5))
        crowding = np.minimum(field(rng, size, spread(rng, 15, 60)), 1.2)
        dark += spread(rng, 0.1, 0.4) * ramp(spots + crowding, rng.uniform(1.5, 2.5), 0.6)
    flow = field(
        rng, size, spread(rng, 5, 22), octaves=2, stretch=spread(rng, 3, 12), angle=seaward
    )
    runnels = 1 - ramp(np.abs(flow), 0, rng.uniform(0.2, 0.7))
    return np.minimum(dark, 0.6) * (1 - runnels) - spread(rng, 0.01, 0.12) * runnels


def creeks(rng: Generator, size: int, landward: float) -> np.ndarray:
    """Coverage of channels that branch and narrow towards the land."""
    wander = spread(rng, 0.05, 0.4)
    lines = []
    for mouth in rng.uniform(0, size, (rng.integers(2, 12), 2)):
        width, length = spread(rng, 1, 8), spread(rng, 40, 200)
        trunk = meander(rng, mouth, landward + rng.normal(0, 0.3), length, wander)
        lines += [(trunk[:end], width * (1.1 - end / 25)) for end in (6, 12, 18, 25)]
        for fork in rng.integers(len(trunk), size=rng.integers(2, 8)):
            branch = meander(rng, trunk[fork], landward + rng.normal(0, 0.8), length / 3, wander)
            lines.append((branch, width * 0.25))
    return strokes(size, lines)


def parcels(rng: Generator, size: int, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Land cut into rows of plots: a number under 256 for each plot, and the borders' coverage."""
    angle = rng.uniform(0, np.pi)
    bend = spread(rng, 0.3, 6) * field(rng, size, 100)
    across = (slope(size, angle) + bend) / width
    row = np.floor(across).astype(np.int32)
    length = (width * spread(rng, 1, 4) * rng.uniform(0.6, 1.5, 256)).astype(np.float32)[row % 256]
    along = (slope(size, angle + np.pi / 2) + bend + 3 * size) / length
    column = np.floor(along).astype(np.int32)
    to_border = np.minimum(
        (0.5 - np.abs(across % 1 - 0.5)) * width, (0.5 - np.abs(along % 1 - 0.5)) * length
    )
    return (row * 37 + column * 11) % 256, ramp(-to_border, -rng.uniform(0.7, 1.6), 1)


def ponds(rng: Generator, size: int, sea_colour: np.ndarray) -> np.ndarray:
    """Ponds, salt pans and paddies: dark rectangles like rafts, but parted by dry dykes."""
    plot, dykes = parcels(rng, size, spread(rng, 5, 35))
    base = colour(sea_colour) if chance(rng, 0.5) else water_colour(rng)
    fills = base[:, 0] * np.exp(rng.normal(0, 0.25, 256) + rng.normal(0, 0.1, (4, 256)))
    drained = rng.random(256) < rng.uniform(0, 0.4)
    fills[:, drained] = varied(rng, MUD, 0.2, 0.1)[:, 0] * rng.uniform(0.6, 1.3, drained.sum())
    image = fills.astype(np.float32)[:, plot]
    dyke = varied(rng, SOIL if chance(rng, 0.7) else (0.08, 0.1, 0.06, 0.25), 0.25, 0.1)
    paint(image, dykes, dyke * np.exp(0.15 * field(rng, size, 5, octaves=2)))
    return image


def countryside(rng: Generator, size: int) -> np.ndarray:
    """Generated land: wooded hills, fields, villages and roads."""
    hills = field(rng, size, spread(rng, 25, 70), octaves=4)
    shade: np.ndarray = cv2.Sobel(hills, cv2.CV_32F, 1, 0)
    shade *= spread(rng, 0.04, 0.4) / (shade.std() + 1e-6)
    crowns = spread(rng, 0.03, 0.25) * field(rng, size, spread(rng, 2, 10), octaves=3)
    image = varied(rng, FOREST, 0.25, 0.15) * np.exp(shade + crowns)
    lowland = field(rng, size, 110, octaves=4) - 0.4 * hills

    plot, hedges = parcels(rng, size, spread(rng, 3, 25))
    bare = rng.random(256, np.float32)[plot] ** spread(rng, 1, 6) * (1 - 0.7 * hedges)
    crops = varied(rng, FOREST, 0.1, 0.1) * 1.3 * (1 - bare) + varied(rng, SOIL, 0.2, 0.08) * bare
    paint(image, ramp(lowland, rng.uniform(-0.8, 1), 0.15), crops)

    houses = 0.6 * field(rng, size, 20) + rng.uniform(0.5, 1.5) * grain(rng, size)
    built = ramp(lowland + houses, rng.uniform(1.3, 2.5), rng.uniform(0.6, 3))
    roofs = varied(rng, CONCRETE if chance(rng, 0.5) else SOIL, 0.3, 0.1) * np.exp(
        0.45 * field(rng, size, 2)
    )
    roofs[0] *= np.exp(0.2 * field(rng, size, 2))
    paint(image, built, roofs)
    roads = [
        (meander(rng, start, rng.uniform(0, 7), size, 0.15), rng.uniform(0.5, 1.3))
        for start in rng.uniform(0, size, (3, 2))
    ]
    paint(image, strokes(size, roads), colour(CONCRETE))
    return image


def overgrown(rng: Generator, town: np.ndarray) -> np.ndarray:
    """Real land with its darker parts turned to vegetation, since the real scenes are cities."""
    size = town.shape[-1]
    brightness = np.log(np.maximum(town[:3].mean(axis=0), 0.01))
    brightness -= brightness.mean()
    woods = field(rng, size, spread(rng, 8, 80), octaves=4) - rng.uniform(1, 4) * brightness
    texture = rng.uniform(0.1, 0.7) * brightness + 0.15 * field(rng, size, 20, octaves=3)
    land = town * varied(rng, (0.75, 0.7, 0.62, 0.9), 0.2, 0.1)
    cover = ramp(woods, rng.uniform(-3, -0.5), rng.uniform(0.3, 2))
    paint(land, cover, varied(rng, FOREST, 0.25, 0.18) * np.exp(texture))
    return land
