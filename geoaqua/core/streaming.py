"""Computes the blocks of a Dask graph in a set order and in bounded memory."""

import itertools
import os
import sys
import tempfile
from collections import UserDict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.threaded import ContextAwareThreadPoolExecutor

from geoaqua.core.blocks import Layer
from geoaqua.core.fusion import Fused, fuse
from geoaqua.core.graphs import whole_graph
from geoaqua.core.pace import BATCH_PACE, Pace

# Windows run on a pool of their own, so a few blocks in flight keep every core busy.
_MAX_THREADS = 12
_BYTES_PER_THREAD = 24 * 2**20


def stream(
    layer: Layer,
    inputs: Sequence[da.Array],
    keys: Sequence[Any],
    consume: Callable[[int, Any], None],
    scratch: Path | None = None,
) -> None:
    """Computes `keys` of `layer`, and calls `consume(position, value)` here as each is done.

    Left alone, Dask reads far ahead and keeps what it has read. Here work starts only a few
    keys ahead of what is finished. Dask's current scheduler is used, whichever it is.
    """
    fused, pace = fuse(whole_graph(layer, inputs), keys), BATCH_PACE.get(Pace())
    if client := current_client():
        from geoaqua.core.cluster_stream import stream_on_cluster

        stream_on_cluster(client, fused, consume, pace)
        return

    threads = blocks_ahead()
    paced, done = _paced(fused, ahead=threads)
    positions = {key: position for position, key in enumerate(fused.keys)}

    scheduler, shared = _scheduler(), {}
    if scheduler is dask.threaded.get and not dask.config.get("pool", None):
        shared["pool"] = _pool(threads, os.getpid())

    def after_task(key: Any, value: Any, *_: Any) -> None:
        if key in positions:
            consume(positions[key], value)
            finish()
        pace.check()

    with (
        pace.turn(len(keys), ahead=threads) as finish,
        tempfile.TemporaryDirectory(prefix="spill-", dir=scratch) as folder,
    ):
        scheduler(
            paced,
            done,
            num_workers=threads,
            optimize_graph=False,
            cache=_SpillingCache(Path(folder), fused.edges, budget=threads * _BYTES_PER_THREAD),
            callbacks=[(None, None, None, after_task, None)],
            **shared,
        )


@lru_cache(maxsize=2)
def _pool(threads: int, _process: int) -> ContextAwareThreadPoolExecutor:
    """Dask would start threads for each scene of a batch, and PROJ is slow to set each one up."""
    return ContextAwareThreadPoolExecutor(threads, thread_name_prefix="geoaqua-block")


def current_client() -> Any:
    """The open `distributed.Client` that Dask would use, or None."""
    return getattr(_scheduler(), "__self__", None)


def _scheduler() -> Any:
    """Dask's current one. Asked, Dask would import `distributed`, which is slow to load."""
    if "distributed" in sys.modules or dask.config.get("scheduler", None):
        return get_scheduler(cls=da.Array)
    return dask.threaded.get


def blocks_ahead() -> int:
    """The number of blocks in flight."""
    if client := current_client():
        from geoaqua.core.cluster_stream import Cluster

        return Cluster.of(client).blocks_ahead
    return int(dask.config.get("num_workers", None) or min(CPU_COUNT + 1, _MAX_THREADS))


def _paced(fused: Fused, ahead: int) -> tuple[Layer, list[Any]]:
    """The graph, with each read waiting until an earlier key is done."""
    paced: Layer = {}
    done = [("done", key) for key in map(str, fused.keys)]
    for position, (key, part) in enumerate(zip(fused.keys, fused.parts, strict=True)):
        for needed, task in part.items():
            if position >= ahead and not task.dependencies and not isinstance(task, DataNode):
                task = Task(needed, _first, task, TaskRef(done[position - ahead]))
            paced[needed] = task
        # Dask would put off cutting the edges, and keep the whole block until then.
        awaited = map(TaskRef, [key, *fused.edges.intersection(part)])
        paced[done[position]] = Task(done[position], _first, None, *awaited)
    return paced, done


def _first(value: Any, *_awaited: Any) -> Any:
    return value


class _SpillingCache(UserDict):
    """Dask's store of intermediate results, with the oldest `edges` on disk past a budget.

    Those that wait for the next row of blocks grow with the width of a scene.
    """

    def __init__(self, folder: Path, edges: set[Any], budget: int) -> None:
        super().__init__()
        self._files = (folder / f"{number}.npy" for number in itertools.count())
        self._edges, self._free = edges, budget
        self._held: dict[Any, int] = {}
        self._spilled: set[Any] = set()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.data[key] = value
        if key in self._edges and all(map(_is_plain_array, value)):
            self._held[key] = sum(array.nbytes for array in value)
            self._free -= self._held[key]
        while self._free < 0:
            oldest = next(iter(self._held))
            self._free += self._held.pop(oldest)
            self.data[oldest] = list(map(self._saved, self.data[oldest]))
            self._spilled.add(oldest)

    def __getitem__(self, key: Any) -> Any:
        return tuple(map(np.load, self.data[key])) if key in self._spilled else self.data[key]

    def __delitem__(self, key: Any) -> None:
        value = self.data.pop(key)
        self._free += self._held.pop(key, 0)
        if key in self._spilled:
            self._spilled.remove(key)
            for file in value:
                file.unlink()

    def _saved(self, array: np.ndarray) -> Path:
        np.save(file := next(self._files), np.ascontiguousarray(array))
        return file


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and not value.dtype.hasobject
