"""Random numbers, random fields and thin shapes: what the simulated scenes are painted with.

A plane is H x W float32, an image is 4 x H x W (red, green, blue, NIR) and a point is (x, y).
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.random import Generator

BANK_SIZE = 1024
BANK_FEATURE = 3.0  # pixels from a crest to the next trough in the smooth bank
SUBPIXELS = 4  # shapes are drawn this much finer than a pixel, then averaged
_FEW_CELLS = 48


def chance(rng: Generator, probability: float) -> bool:
    return rng.random() < probability


def pick[Choice](rng: Generator, shares: Mapping[Choice, float]) -> Choice:
    """One key, with the probability that it maps to."""
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def spread(rng: Generator, low: float, high: float) -> float:
    """A log-uniform number, for sizes and strengths that range over a large factor."""
    return low * (high / low) ** rng.random()


def colour(bands: Sequence[float] | np.ndarray) -> np.ndarray:
    """Four band values, shaped to broadcast over an image."""
    return np.asarray(bands, np.float32).reshape(4, 1, 1)


def varied(rng: Generator, bands: Sequence[float], brightness: float, hue: float) -> np.ndarray:
    """A colour near `bands`; `brightness` and `hue` are standard deviations of log factors."""
    return colour(np.multiply(bands, np.exp(rng.normal(0, brightness) + rng.normal(0, hue, 4))))


def direction(angle: float | np.ndarray) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


@cache
def _banks() -> tuple[np.ndarray, np.ndarray]:
    """White and smooth periodic noise. Cutting from these is ten times faster than drawing."""
    white = np.random.default_rng(0).standard_normal((BANK_SIZE, BANK_SIZE), np.float32)
    frequency = np.hypot(np.fft.fftfreq(BANK_SIZE)[:, None], np.fft.rfftfreq(BANK_SIZE))
    smooth = np.fft.irfft2(np.fft.rfft2(white) * np.exp(-((frequency * BANK_FEATURE * 1.5) ** 2)))
    return white, (smooth / smooth.std()).astype(np.float32)


def grain(rng: Generator, size: int) -> np.ndarray:
    """A plane of independent standard normal values."""
    if size > BANK_SIZE // 2:
        return rng.standard_normal((size, size), np.float32)
    top, left = rng.integers(BANK_SIZE - size, size=2)
    return _banks()[0][top : top + size, left : left + size]


def field(
    rng: Generator,
    size: int,
    scale: float,
    *,
    octaves: int = 1,
    stretch: float = 1.0,
    angle: float | None = None,
) -> np.ndarray:
    """Unit-variance noise with features `scale` wide, and `stretch` times longer along `angle`."""
    heading = rng.uniform(0, np.pi) if angle is None else angle
    cosine, sine = math.cos(heading), math.sin(heading)
    axes = (cosine / stretch, sine / stretch), (-sine, cosine)
    norm = math.sqrt(sum(0.25**octave for octave in range(octaves)))
    total: np.ndarray = np.zeros((size, size), np.float32)
    for octave in range(octaves):
        noise = _octave(rng, size, scale / 2.5**octave, axes)
        total = cv2.scaleAdd(noise, 0.5**octave / norm, total)
    return total


def _octave(rng: Generator, size: int, scale: float, axes: Sequence[Sequence[float]]) -> np.ndarray:
    step = BANK_FEATURE / scale
    if step * math.hypot(*axes[0]) > BANK_FEATURE / 1.5:  # finer than pixels can show
        return grain(rng, size)
    # Large features are cut small and enlarged, which is most of the simulator's speed.
    zoom = max(1, int(1 / step))
    side, step = size // zoom + 2, step * zoom
    matrix = [
        (x * step, y * step, BANK_SIZE * rng.uniform(0.25, 0.75) - (x + y) * step * side / 2)
        for x, y in axes
    ]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cut = cv2.warpAffine(
        _banks()[1], np.array(matrix), (side, side), flags=flags, borderMode=cv2.BORDER_WRAP
    )
    if zoom == 1:
        return cut[:size, :size]
    if side <= _FEW_CELLS:
        weights = _cubic_weights(size, zoom)
        return weights @ cut @ weights.T
    return cv2.resize(cut, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)[:size, :size]


@lru_cache(maxsize=1024)
def _cubic_weights(size: int, zoom: int) -> np.ndarray:
    """OpenCV's enlargement along one axis as a matrix, which is quicker where the cells are few."""
    cells = np.eye(size // zoom + 2, dtype=np.float32)
    return cv2.resize(cells, None, fx=1, fy=zoom, interpolation=cv2.INTER_CUBIC)[:size]


def swirled(rng: Generator, plane: np.ndarray, reach: float, scale: float) -> np.ndarray:
    """`plane` displaced by about `reach` pixels in eddies `scale` wide, as currents would."""
    size = len(plane)
    steps = np.arange(size, dtype=np.float32)
    x = steps + reach * field(rng, size, scale, octaves=2)
    y = steps[:, None] + reach * field(rng, size, scale, octaves=2)
    return cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def slope(size: int, angle: float) -> np.ndarray:
    """Signed distance, towards `angle`, from a line through the centre."""
    steps = np.arange(size, dtype=np.float32) - size / 2
    return steps * float(np.cos(angle)) + steps[:, None] * float(np.sin(angle))


def ramp(plane: np.ndarray, start: float, width: float) -> np.ndarray:
    """0 up to `start`, rising to 1 over `width`."""
    return np.clip((plane - float(start)) / float(width), 0, 1)


def blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def paint(image: np.ndarray, cover: np.ndarray, surface: np.ndarray) -> None:
    """Lay `surface` (a colour or an image) over `image`, where `cover` runs from 0 to 1."""
    image += cover * (surface - image)


def fine_points(points: np.ndarray) -> np.ndarray:
    """Pixel coordinates (0 at the first pixel's corner) on the finer drawing grid."""
    return np.floor(points * SUBPIXELS).astype(np.int32)


def coverage(fine: np.ndarray) -> np.ndarray:
    """The share of each pixel that is covered in a finer 0-or-255 drawing."""
    size = len(fine) // SUBPIXELS
    return cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA) / np.float32(255)


def strokes(size: int, lines: Iterable[tuple[np.ndarray, float]]) -> np.ndarray:
    """Coverage of polylines, each given as its points and its width."""
    fine = np.zeros((size * SUBPIXELS, size * SUBPIXELS), np.uint8)
    for points, width in lines:
        cv2.polylines(fine, [fine_points(points)], False, 255, max(1, round(width * SUBPIXELS)))
    return coverage(fine)


def meander(
    rng: Generator, start: np.ndarray, angle: float, length: float, wander: float
) -> np.ndarray:
    """A path whose heading drifts by `wander` radians at each of its 24 steps."""
    headings = angle + np.cumsum(rng.normal(0, wander, 24))
    steps = np.column_stack([np.cos(headings), np.sin(headings)]) * length / 24
    return np.vstack([start, start + np.cumsum(steps, axis=0)])
