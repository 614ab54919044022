"""What happens to light on its way into a picture: glitter, haze, drops, and the camera."""

import cv2
import numpy as np
from numpy.random import Generator

from geoaqua.core.classes import NO_DATA
from geoaqua.stages.whitecap_classes import DROPLET, GLINT, SEA, SKY, WHITECAP
from geoaqua.training.simulation.texture import blurred, chance, field, grain, ramp, slope, spread


def add_glitter(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """Sun glitter: burnt-out points on the wave facets that are already the brightest."""
    size, grey = len(image), image[..., 1]
    facets = grey - cv2.blur(grey, (9, 9))
    facets = np.clip(facets / (facets.std() + 1e-3), -2, 2)
    points = field(rng, size, spread(rng, 1, 3), stretch=spread(rng, 1, 4), angle=0)
    away = (slope(size, 0) - rng.uniform(-0.5, 0.5) * size) / (spread(rng, 0.12, 0.8) * size)
    path = np.exp(-(away**2)) * (mask == SEA)
    sparks = ramp(0.5 * facets + points + path * rng.uniform(2, 4), 4.6, 0.4) * (path > 0.05)
    # The nearer a facet, the wider it flares.
    flare = blurred(sparks, spread(rng, 1.2, 3)) * ramp(slope(size, np.pi / 2), -size / 4, size / 2)
    glow = blurred(sparks, 0.7) + sparks + flare * rng.uniform(1, 6) + path * rng.uniform(0, 0.25)
    warmth = spread(rng, 0.02, 0.6)
    image += glow[..., None] * np.array([1, 1 - warmth / 2.5, 1 - warmth], np.float32)
    mask[(cv2.blur(sparks, (15, 9)) > 0.02) & (mask == SEA)] = GLINT


def add_sheen(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """Against the light, waves that face a bright sky shine, and the others are dark."""
    grey, sea = image[..., 1], (mask == SEA).astype(np.float32)
    level = cv2.blur(grey * sea, (31, 11)) / (cv2.blur(sea, (31, 11)) + 1e-3)
    facets = np.clip((grey - level) / (level + 0.03), -0.5, 0.5) * cv2.erode(sea, np.ones((5, 5)))
    facets *= ramp(field(rng, len(image), spread(rng, 30, 150)), -1.2, 1.5) * rng.uniform(0.5, 2)
    warmth = rng.uniform(0, 0.35)
    image *= np.exp(facets[..., None] * np.array([1 + warmth, 1, 1 - warmth], np.float32))


def add_clouds(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """Dark cloud with bright gaps and edges, which from close by look like foam on water."""
    size, sky = len(image), cv2.blur((mask == SKY).astype(np.float32), (3, 3))
    shape = {"octaves": 4, "stretch": spread(rng, 1.5, 12), "angle": rng.normal(0, 0.1)}
    cloud = field(rng, size, spread(rng, 5, 30), **shape)
    cover = ramp(cloud, rng.uniform(-1.8, 0.3), spread(rng, 0.3, 2))
    light = np.array([1, rng.uniform(0.85, 1), rng.uniform(0.65, 1)], np.float32)
    gaps = image + rng.uniform(0, 0.6) * (light * min(1, 0.15 + 2 * image.mean()) - image)
    shade = image * rng.uniform(0.45, 0.9) * (1 - 0.06 * cloud[..., None])
    image += sky[..., None] * (gaps + cover[..., None] * (shade - gaps) - image)


def add_haze(rng: Generator, image: np.ndarray) -> None:
    """A veil that thickens towards the top, where the sea is far away."""
    size = len(image)
    veil = np.clip(rng.uniform(0.1, 0.45) - slope(size, np.pi / 2) / size * rng.random(), 0, 0.7)
    image += veil[..., None] * (min(0.9, image[::8, ::8].mean() + rng.uniform(0.1, 0.4)) - image)


def add_drops(rng: Generator, image: np.ndarray, mask: np.ndarray) -> None:
    """Water on the lens: out of focus, it smears what is behind it and mixes in the sky."""
    size = len(image)
    drops = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(1, 5)):
        axes = (spread(rng, 0.07, 0.35) * size * rng.uniform(0.75, 1.25, 2)).astype(int).tolist()
        cv2.ellipse(drops, rng.integers(size, size=2).tolist(), axes, 0, 0, 360, 1, -1)
    edge = int(spread(rng, 5, 25))
    cover = cv2.blur(cv2.blur(drops.astype(np.float32), (edge, edge)), (edge, edge))
    smear = cv2.blur(cv2.blur(image, (21, 21)), (15, 15))
    sky = image[: size // 4 : 4, ::4].mean(axis=(0, 1)) * spread(rng, 0.7, 2)
    smear += rng.uniform(0.1, 0.7) * (sky - smear)
    image += cover[..., None] * (smear - image)
    # A drop before the sky hides no sea, and may well not show.
    hidden = np.where(np.isin(mask, (SEA, WHITECAP, GLINT)), DROPLET, NO_DATA)
    mask[cover > 0.3] = NO_DATA
    mask[cover > 0.6] = hidden[cover > 0.6]


def photographed(rng: Generator, image: np.ndarray, *, sunlit: bool) -> np.ndarray:
    """The float RGB image as another camera would store it, in uint8. Glint stays burnt out."""
    size = len(image)
    saturation = 0 if chance(rng, 0.2) else spread(rng, 0.6, 1.5)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    if saturation:  # a colour cast; a strong one is that of old film or a low sun
        cast = rng.normal([0.1, 0, -0.25], 0.1) if chance(rng, 0.2) else rng.normal(0, 0.04, 3)
        mix *= np.exp(cast)[:, None]
    stored = cv2.convertScaleAbs(np.clip(image, 0, 1), alpha=255)
    exposure = spread(rng, 0.35, 1) if chance(rng, 0.15) and not sunlit else 1
    stored = cv2.transform(stored, mix * exposure)
    levels = np.linspace(0, 1, 256) ** spread(rng, 0.75, 1.35) * spread(
        rng, 1 if sunlit else 0.85, 1.25
    )
    black = rng.uniform(-0.02, 0.1) if chance(rng, 0.3) else 0
    stored = cv2.LUT(stored, np.clip(255 * (black + levels * (1 - black)), 0, 255).astype(np.uint8))
    if chance(rng, 0.25):
        soft = cv2.GaussianBlur(stored, (0, 0), rng.uniform(0.5, 1))
        stored = soft if chance(rng, 0.5) else cv2.addWeighted(stored, 1.8, soft, -0.8, 0)
    if chance(rng, 0.4):
        noise = np.dstack([grain(rng, size)] * 3) * spread(rng, 1, 7)
        stored = cv2.add(stored, noise, dtype=cv2.CV_8U)
    return compressed(stored, int(rng.integers(45, 95))) if chance(rng, 0.5) else stored


def compressed(image: np.ndarray, quality: int) -> np.ndarray:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
