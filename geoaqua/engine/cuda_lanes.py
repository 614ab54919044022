"""Streams of a GPU, each with recordings of the network that it replays in one call.

A network is hundreds of small kernels. Launched one by one from Python, they wait on the threads
that read and polygonise, and the GPU stands idle for most of the time.
"""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

# One lane's copies overlap the others' arithmetic, and their kernels fill each other's gaps.
LANES = 3
# Each recording keeps its own working memory, so only shapes that keep coming get one.
_USES_BEFORE_RECORDING = 3
_MOST_RECORDINGS = 2
# CUDA allows a process one at a time.
_RECORDING = threading.Lock()

log = logging.getLogger(__name__)

Step = Callable[[Tensor], Tensor]


class _Recording(NamedTuple):
    step: Step
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor


class Lanes:
    def __init__(self, device: torch.device, turn: threading.Lock) -> None:
        """`turn` is held whenever the network's own Python runs."""
        self._turn = turn
        self._free: queue.LifoQueue[torch.cuda.Stream] = queue.LifoQueue()
        self._recordings: dict[int, dict[torch.Size, _Recording]] = {}
        self._uses: Counter[torch.Size] = Counter()
        self.records = True
        # The seconds for which work has queued for a lane, so that the GPU was what it waited on.
        self.waited = self._counted_until = 0.0
        for _ in range(LANES):
            self._free.put(stream := torch.cuda.Stream(device))
            self._recordings[stream.cuda_stream] = {}
        torch.cuda.synchronize(device)  # The lanes do not wait for the stream that loaded weights.

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Waits for a lane, and makes it this thread's stream."""
        asked = time.perf_counter()
        stream = self._free.get()
        now = time.perf_counter()
        self.waited += max(now - max(asked, self._counted_until), 0)
        self._counted_until = now
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            self._free.put(stream)

    def replayed(self, step: Step, inputs: Tensor, size: int) -> Tensor | None:
        """`step(inputs)` for up to `size` inputs, valid until the lane's next; or None, as yet."""
        own = self._recordings[torch.cuda.current_stream().cuda_stream]
        shape = torch.Size([size, *inputs.shape[1:]])
        if (recording := own.get(shape)) is None or recording.step != step:
            self._uses[shape] += 1
            own.pop(shape, None)
            is_due = self._uses[shape] >= _USES_BEFORE_RECORDING and len(own) < _MOST_RECORDINGS
            if not (self.records and is_due and (recording := self._record(step, inputs, shape))):
                return None
            own[shape] = recording
        recording.inputs[: len(inputs)].copy_(inputs)
        recording.graph.replay()
        return recording.outputs[: len(inputs)]

    def forget(self) -> None:
        """Frees the recordings' memory, and makes no more."""
        self.records = False
        for own in self._recordings.values():
            own.clear()

    def _record(self, step: Step, example: Tensor, shape: torch.Size) -> _Recording | None:
        stream, graph = torch.cuda.current_stream(), torch.cuda.CUDAGraph()
        with self._turn, _RECORDING:
            inputs = example[:1].expand(shape).contiguous()
            step(inputs)  # cuDNN must have chosen its kernels
            try:
                # Other threads go on copying meanwhile, which the default mode forbids.
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    outputs = step(inputs)
                finally:
                    graph.capture_end()
            except RuntimeError as error:  # such as a module that branches on its data
                log.info("the network cannot be recorded as a CUDA graph (%s)", error)
                self.records = False
                stream.synchronize()
                return None
        return _Recording(step, graph, inputs, outputs)
