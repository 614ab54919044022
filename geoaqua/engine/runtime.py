"""What every runtime does: it runs windows through a network and adds up their weighted logits.

The helpers here take NumPy arrays and torch tensors alike, so the arithmetic is written once.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from geoaqua.core.errors import InputError, root_cause
from geoaqua.models.card import ModelCard

LETTERBOX_GREY = 128 / 255


class Window(NamedTuple):
    rows: slice
    columns: slice
    has_gaps: bool


def all_of(has_gaps: bool) -> Window:
    return Window(slice(None), slice(None), has_gaps)


class Runtime(Protocol):
    name: str

    def blend(self, region: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        """From bands x H x W reflectance, the weighted sums of `margins` over `windows`."""
        ...

    def logits(self, image: np.ndarray, has_gaps: bool = False) -> np.ndarray:
        """What the network gives for bands x H x W in one pass."""
        ...


def network_input(region: Any, window: Window, card: ModelCard, xp: ModuleType) -> Any:
    """One window. Unless the network takes NaN, gaps get the band's mean, which makes no edge."""
    pixels = region[:, window.rows, window.columns]
    if card.takes_gaps or not window.has_gaps:
        return pixels
    gaps = xp.isnan(pixels)
    counts = (~gaps).sum((1, 2)).clip(1)
    means = xp.asarray(xp.where(gaps, 0, pixels).sum((1, 2)) / counts, dtype=xp.float32)
    return xp.where(gaps, means[:, None, None], pixels)


def margins(logits: Any, card: ModelCard, size: int | tuple[int, int]) -> Any:
    """Each class's logit minus the background's, which is all that softmax and argmax need."""
    classes = len(card.classes)
    shape = tuple(logits.shape[1:])
    sides = size if isinstance(size, tuple) else (size, size)
    if shape == (classes, *sides):
        return logits[:, 1:] - logits[:, :1]
    if shape == (1, *sides) and classes == 2:
        return logits
    raise InputError(
        f"model {card.name}: it gave logits of shape {shape} for a window, not "
        f"{(classes, *sides)}. List every class, background first, and keep the window's size."
    )


def refuse_sigmoid(forward: Callable[[Any], Any], batch: Any, logits: Any, card: ModelCard) -> None:
    """Taken for a single logit, a sigmoid's output would put every pixel in the second class."""

    def is_probability(values: Any) -> bool:
        return bool(values.min() > 0 and values.max() <= 1)

    if logits.shape[1:2] != (1,) or not is_probability(logits):
        return
    # A true logit may stay in that range over one window, but not over black and white too.
    if all(is_probability(forward(batch[:1] * 0 + level)) for level in (0, 1)):
        raise InputError(
            f"model {card.name}: it gives probabilities, not logits. Remove its sigmoid."
        )


def network_failure(card: ModelCard, size: int | tuple[int, ...], error: Exception) -> InputError:
    height, width = size if isinstance(size, tuple) else (size, size)
    return InputError(
        f"model {card.name}: it failed on a {width} x {height} window of {len(card.bands)} bands "
        f"({root_cause(error)}). Check its bands, and --window: it was made for {card.window}, "
        "and most networks need a multiple of 32."
    )
