"""The CPU runtime: one window at a time on each core."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numpy as np

from geoaqua.engine.device import core_count
from geoaqua.engine.runtime import (
    Window,
    all_of,
    margins,
    network_failure,
    network_input,
    refuse_sigmoid,
)
from geoaqua.engine.windows import Windows
from geoaqua.models.card import ModelCard


class CpuRuntime:
    """Runs an exported graph or a plain function.

    One core per window beats all cores on each: a window's layers stay in that core's cache.
    All blocks share one pool, so a scene of a single block still uses the whole machine.
    """

    def __init__(
        self, name: str, forward: Callable[[np.ndarray], np.ndarray], card: ModelCard, grid: Windows
    ) -> None:
        self.name = name
        self._forward = forward
        self._card = card
        self._size = grid.size
        self._weights = grid.weights

    def blend(self, region: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        sums = np.zeros((len(self._card.classes) - 1, *region.shape[1:]), np.float32)
        running: deque[tuple[Window, Future[np.ndarray]]] = deque()

        def add_oldest() -> None:  # Adding in a fixed order makes every run give the same bits.
            window, future = running.popleft()
            sums[:, window.rows, window.columns] += future.result()

        for window in windows:
            running.append((window, _pool().submit(self._weighted, region, window)))
            if len(running) > 2 * core_count():
                add_oldest()
        while running:
            add_oldest()
        return sums

    def logits(self, image: np.ndarray, has_gaps: bool = False) -> np.ndarray:
        return self._run(network_input(image, all_of(has_gaps), self._card, np)[None])[0]

    def _weighted(self, region: np.ndarray, window: Window) -> np.ndarray:
        logits = self._run(network_input(region, window, self._card, np)[None].copy())
        return margins(logits, self._card, self._size)[0] * self._weights

    def _run(self, batch: np.ndarray) -> np.ndarray:
        try:
            logits = np.asarray(self._forward(batch), np.float32)
        except Exception as error:
            raise network_failure(self._card, batch.shape[2:], error) from error
        refuse_sigmoid(self._forward, batch, logits, self._card)
        return logits


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count(), thread_name_prefix="geoaqua-window")
