"""The torch runtime: half-precision batches on CUDA, and plain float32 for what has no graph."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geoaqua.core.errors import DeviceError, GeoaquaError
from geoaqua.engine.compiling import Compiling
from geoaqua.engine.cuda_lanes import Lanes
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
from geoaqua.models.export import Logits

_CUDA_BATCH_PIXELS = 8 * 512 * 512


class TorchRuntime:
    """Cuts, runs and blends windows on the device; only a block's pixels and sums cross the bus."""

    def __init__(
        self, network: nn.Module, card: ModelCard, grid: Windows, device: str, *, half: bool
    ) -> None:
        self.name = f"torch {'float16' if half else 'float32'} on {device}"
        self._device = torch.device(device)
        self._network = Logits(network).to(self._device)
        self._card = card
        self._size = grid.size
        self._weights = torch.from_numpy(grid.weights).to(self._device)
        self._half = half
        self._batch = max(_CUDA_BATCH_PIXELS // grid.size**2, 1) if half else 1
        self._layout = torch.contiguous_format
        if half and self._takes_channels_last():
            self._layout = torch.channels_last
        # One thread at a time: a module may keep state, and torch uses every core by itself.
        self._turn = threading.Lock()
        self._lanes = Lanes(self._device, self._turn) if self._device.type == "cuda" else None
        self._compiling = Compiling(self._in_half)

    def blend(self, region: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        return self._on_device(region, len(windows), self._size, self._sums, windows)

    def logits(self, image: np.ndarray, has_gaps: bool = False) -> np.ndarray:
        return self._on_device(image, 1, image.shape[1:], self._whole, has_gaps)

    @torch.inference_mode()
    def _on_device(
        self, pixels: np.ndarray, count: int, size: Any, work: Callable[..., Tensor], detail: Any
    ) -> np.ndarray:
        """When memory runs out, wherever that is, this and all later work uses less."""
        staged = self._staged(pixels)
        while True:
            tried, had_recordings = min(self._batch, count), self._lanes and self._lanes.records
            try:
                with self._lanes.entered() if self._lanes else nullcontext():
                    uploaded = staged.to(self._device, non_blocking=True)
                    found = work(uploaded, detail, half=self._half)
                    if self._half and not found.isfinite().all():  # float16 ends at 65504
                        found = work(uploaded, detail, half=False)
                    return self._download(found)
            except torch.OutOfMemoryError as error:
                if self._lanes and had_recordings:
                    self._lanes.forget()
                elif tried <= 1:
                    raise self._failure(size, error) from error
                else:
                    self._batch = min(self._batch, tried // 2)

    def _sums(self, pixels: Tensor, windows: Sequence[Window], *, half: bool) -> Tensor:
        sums, size = pixels.new_zeros((len(self._card.classes) - 1, *pixels.shape[1:])), self._batch
        for batch in (windows[first : first + size] for first in range(0, len(windows), size)):
            inputs = torch.stack([network_input(pixels, w, self._card, torch) for w in batch])
            scores = margins(self._forward(inputs, size, half), self._card, self._size)
            for window, score in zip(batch, scores, strict=True):
                sums[:, window.rows, window.columns].addcmul_(score, self._weights)
        return sums

    def _whole(self, pixels: Tensor, has_gaps: bool, *, half: bool) -> Tensor:
        inputs = network_input(pixels, all_of(has_gaps), self._card, torch)[None]
        return self._forward(inputs, 1, half)[0]

    def _forward(self, inputs: Tensor, size: int, half: bool) -> Tensor:
        """Float32 logits of up to `size` inputs."""
        try:
            if half and self._lanes and self._lanes.records:
                step = self._compiling.step(self._lanes.waited, inputs, size, self._turn)
                if (logits := self._lanes.replayed(step, inputs, size)) is not None:
                    return logits
            with self._turn:
                logits = self._in_half(inputs) if half else self._in_float32(inputs)
                refuse_sigmoid(self._in_float32, inputs, logits, self._card)
        except (torch.OutOfMemoryError, GeoaquaError):
            raise
        except Exception as error:
            raise self._failure(tuple(inputs.shape[2:]), error) from error
        return logits

    def _in_half(self, inputs: Tensor) -> Tensor:
        # Weights that autocast cached would be freed under a recording's feet.
        with torch.autocast(self._device.type, torch.float16, cache_enabled=False):
            return self._in_float32(inputs)

    def _in_float32(self, inputs: Tensor) -> Tensor:
        logits = self._network(inputs.contiguous(memory_format=self._layout))
        return logits.to(torch.float32, memory_format=torch.contiguous_format)

    def _failure(self, size: Any, error: Exception) -> GeoaquaError:
        if not isinstance(error, torch.OutOfMemoryError):
            return network_failure(self._card, size, error)
        return DeviceError(
            f"model {self._card.name}: {self._device} has too little free memory for one window. "
            "Stop other programs on it, or give a smaller --window or --device cpu."
        )

    def _takes_channels_last(self) -> bool:
        """Tensor cores want it, but a module that calls `view` on its features cannot have it."""
        shape = (2, len(self._card.bands), self._size, self._size)
        probe = torch.zeros(shape, device=self._device).to(memory_format=torch.channels_last)
        try:
            self._network.to(memory_format=torch.channels_last)
            with torch.inference_mode(), torch.autocast(self._device.type, torch.float16):
                self._network(probe)
        except RuntimeError:
            self._network.to(memory_format=torch.contiguous_format)
            return False
        return True

    def _staged(self, pixels: np.ndarray) -> Tensor:
        if not self._lanes:
            return torch.from_numpy(pixels)
        pinned = torch.empty(pixels.shape, pin_memory=True)
        np.copyto(pinned.numpy(), pixels)  # torch's copy would start a thread team per caller
        return pinned

    def _download(self, found: Tensor) -> np.ndarray:
        if not self._lanes:
            return found.contiguous().numpy()
        return torch.empty(found.shape, pin_memory=True).copy_(found).numpy()
