"""Names of devices, and which ones this machine has."""

import ctypes
import re
import sys
from contextlib import suppress
from functools import cache

from geoaqua.core.errors import InputError


def parse_device(typed: str) -> str:
    device = str(typed).strip().lower().replace("gpu", "cuda")
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"device {typed}: unknown. Give auto, cpu, cuda or cuda:N.")
    return device


def resolve_device(typed: str) -> str:
    """A torch device that exists in this process."""
    device = parse_device(typed)
    if device == "auto":
        return "cuda" if gpu_count() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= gpu_count():
        raise InputError(f"device {device}: torch finds no such GPU here. Use --device cpu.")
    return device


def core_count() -> int:
    """The cores that this process should use: all, or in a Dask worker's task, its share."""
    from dask.system import CPU_COUNT  # Training uses this module, and needs no Dask.

    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return min(int(distributed.get_worker().state.nthreads), CPU_COUNT)
    return CPU_COUNT


@cache
def gpu_count() -> int:
    # Looking for the driver first spares machines without one the seconds that torch takes to load.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
