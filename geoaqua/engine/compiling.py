"""Compiles a network for the GPU once a job has shown that it is long enough to repay that."""

import logging
import os
import threading
import warnings

import torch
from torch import Tensor

from geoaqua.engine.cuda_lanes import Step

# About what compiling costs. Waiting as long first loses at most half, however long the job is.
_PATIENCE_SECONDS = 45.0

log = logging.getLogger(__name__)


class Compiling:
    def __init__(self, plain: Step) -> None:
        self._plain = plain
        self._compiled: dict[torch.Size, Step] = {}
        self._patience = float(os.environ.get("GEOAQUA_COMPILE_AFTER", _PATIENCE_SECONDS))

    def step(self, waited: float, example: Tensor, size: int, turn: threading.Lock) -> Step:
        """For batches of `size` such inputs. `waited` is how long the GPU has held work up."""
        shape = torch.Size([size, *example.shape[1:]])
        if not self._compiled and waited >= self._patience:
            with turn:
                if not self._compiled:
                    self._compiled[shape] = self._compile(example[:1].expand(shape).contiguous())
        return self._compiled.get(shape, self._plain)

    def _compile(self, inputs: Tensor) -> Step:
        try:
            with warnings.catch_warnings(action="ignore"):
                compiled: Step = torch.compile(self._plain, dynamic=False)
                compiled(inputs)
        except Exception as error:  # It needs Triton and a C compiler, which many machines lack.
            log.info("the network cannot be compiled (%s)", error)
            return self._plain
        return compiled
