"""The torch runtime: half-precision batches on CUDA, and plain float32 for what has no graph."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from geoaqua.core.errors import DeviceError, GeoaquaError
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

_CUDA_BATCH_PIXELS = 32 * 512 * 512


class TorchRuntime:
    """Cuts, runs and blends windows on the device; only a block's pixels and sums cross the bus.

    Each calling thread has a CUDA stream of its own, so one block's copies overlap another's
    arithmetic.
    """

    def __init__(
        self, network: nn.Module, card: ModelCard, grid: Windows, device: str, *, half: bool
    ) -> None:
        self.name = f"torch {'float16' if half else 'float32'} on {device}"
        self._device = torch.device(device)
        self._is_cuda = self._device.type == "cuda"
        self._network = Logits(network).to(self._device)
        self._card = card
        self._size = grid.size
        self._weights = torch.from_numpy(grid.weights).to(self._device)
        self._half = half
        self._batch = max(_CUDA_BATCH_PIXELS // grid.size**2, 1) if half else 1
        self._layout = torch.contiguous_format
        if half and self._takes_channels_last():
            self._layout = torch.channels_last
        self._turn = threading.Lock()
        self._thread = threading.local()
        if self._is_cuda:
            torch.cuda.synchronize(self._device)  # The other streams do not wait for this one.

    def blend(self, region: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        """When memory runs out, wherever that is, this and all later blocks get smaller batches."""
        while True:
            tried = min(self._batch, len(windows))
            try:
                return self._blend(region, windows)
            except torch.OutOfMemoryError as error:
                if tried <= 1:
                    raise self._failure(self._size, error) from error
                self._batch = min(self._batch, tried // 2)

    def _blend(self, region: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        if self._is_cuda and not hasattr(self._thread, "stream"):
            self._thread.stream = torch.cuda.Stream(self._device)
        with torch.cuda.stream(self._thread.stream) if self._is_cuda else nullcontext():
            pixels = self._upload(region)
            sums = self._sums(pixels, windows, half=self._half)
            if self._half and not sums.isfinite().all():  # float16 ends at 65504
                sums = self._sums(pixels, windows, half=False)
            return self._download(sums)

    @torch.inference_mode()
    def logits(self, image: np.ndarray, has_gaps: bool = False) -> np.ndarray:
        pixels = network_input(self._upload(image), all_of(has_gaps), self._card, torch)[None]
        with self._turn:
            for half in dict.fromkeys([self._half, False]):
                try:
                    with torch.autocast(self._device.type, torch.float16, enabled=half):
                        logits = self._network(pixels.contiguous(memory_format=self._layout))
                except Exception as error:
                    raise self._failure(image.shape[1:], error) from error
                if logits.isfinite().all():
                    break
            refuse_sigmoid(self._network, pixels, logits, self._card)
        return self._download(logits[0].float().contiguous())

    @torch.inference_mode()
    def _sums(self, pixels: torch.Tensor, windows: Sequence[Window], *, half: bool) -> torch.Tensor:
        sums = pixels.new_zeros((len(self._card.classes) - 1, *pixels.shape[1:]))
        done = 0
        # One thread at a time: a module may keep state, and torch uses every core by itself.
        with self._turn:
            while done < len(windows):
                batch = windows[done : done + self._batch]
                inputs = torch.stack([network_input(pixels, w, self._card, torch) for w in batch])
                try:
                    with torch.autocast(self._device.type, torch.float16, enabled=half):
                        logits = self._network(inputs.contiguous(memory_format=self._layout))
                except torch.OutOfMemoryError:
                    raise
                except Exception as error:
                    raise self._failure(self._size, error) from error
                scores = margins(logits.float(), self._card, self._size)
                refuse_sigmoid(self._network, inputs, logits, self._card)
                for window, score in zip(batch, scores, strict=True):
                    sums[:, window.rows, window.columns].addcmul_(score, self._weights)
                done += len(batch)
        return sums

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

    def _upload(self, region: np.ndarray) -> torch.Tensor:
        if not self._is_cuda:
            return torch.from_numpy(region)
        pinned = torch.empty(region.shape, pin_memory=True)
        np.copyto(pinned.numpy(), region)  # torch's copy would start a thread team per caller
        return pinned.to(self._device, non_blocking=True)

    def _download(self, sums: torch.Tensor) -> np.ndarray:
        if not self._is_cuda:
            return sums.numpy()
        return torch.empty(sums.shape, pin_memory=True).copy_(sums).numpy()
