"""Feeds a graph to a dask.distributed cluster a few blocks at a time."""

import queue
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any, ClassVar

import dask
from dask.task_spec import DataNode
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from geoaqua.core.blocks import Layer
from geoaqua.core.errors import ClusterError, InputError
from geoaqua.core.fusion import Fused
from geoaqua.core.graphs import INFERENCE, MODEL, is_named
from geoaqua.core.pace import Pace

# The resources that mark the two kinds of worker.
GPU, CPU = "GPU", "CPU"
TASKS_PER_GPU = 4  # so that one task's copies and decoding overlap another's arithmetic
_ANY_SHARE = 2**-10
_KEPT_MODELS = 8
_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"
_POLL_SECONDS = 0.2
_CENSUS_SECONDS = 2


class Cluster:
    """What we remember of a client's cluster: its workers, and the models that it holds."""

    _known: ClassVar[dict[Client, "Cluster"]] = {}
    _lock = threading.Lock()

    def __init__(self) -> None:
        self._models: dict[Any, Future] = {}
        self._workers: dict[str, dict[str, Any]] = {}
        self._homes: list[tuple[str, weakref.ref[Future]]] = []
        self._counted = float("-inf")
        # The streams' queues, which are sent None when a worker has room again.
        self.waiting: set[queue.SimpleQueue] = set()

    @classmethod
    def of(cls, client: Client) -> "Cluster":
        """With a recent list of workers, since they come and go."""
        with cls._lock:
            for closed in [known for known in cls._known if known.status == "closed"]:
                del cls._known[closed]
            cluster = cls._known.setdefault(client, cls())
            if time.monotonic() - cluster._counted > _CENSUS_SECONDS and client.status == "running":
                cluster._workers = client.scheduler_info(n_workers=-1)["workers"]
                cluster._counted = time.monotonic()
        return cluster

    @property
    def blocks_ahead(self) -> int:
        """Enough that each thread has a block to run while others wait for their neighbours."""
        return 3 * max(sum(worker["nthreads"] for worker in self._workers.values()), 1)

    def submit(
        self, client: Client, tasks: Layer, keys: list[Any], on_gpu: bool
    ) -> dict[Any, Future] | None:
        """The futures of `keys` and of the networks, to keep; None if no worker has room yet.

        With `on_gpu`, networks go to GPU workers and the rest to the others, where there are.
        Otherwise a block goes to a worker only as that ends a network, so that all end together.
        """
        tasks, networks = dict(tasks), [key for key in tasks if is_named(key, INFERENCE)]
        with self._lock:
            has_gpu = any(GPU in worker["resources"] for worker in self._workers.values())
            home, load = (None, 0.0) if on_gpu and has_gpu else self._idlest()
            if networks and load > 1:
                return None
            # As tasks rather than scattered data, models outlive the workers that hold them.
            for key in [key for key in tasks if is_named(key, MODEL)]:
                model, kept = tasks.pop(key), self._models.pop(key, None)
                if kept is None or kept.cancelled():
                    # Dask would warn of a large graph, which this is on purpose and only once.
                    with dask.config.set({_LARGE_GRAPH: "1TB"}):
                        kept = client.get({key: model}, key, sync=False)
                self._models[key] = kept
            for key in list(self._models)[:-_KEPT_MODELS]:
                del self._models[key]
            keys = list(dict.fromkeys([*networks, *keys]))
            with dask.annotate(priority=_priority, **self._placement(tasks, home)):
                futures = dict(zip(keys, client.get(tasks, keys, sync=False), strict=True))
            if home:
                self._homes.append((home, weakref.ref(futures[keys[0]])))
                futures[keys[0]].add_done_callback(self._wake)
        return futures

    def _wake(self, _: Future) -> None:
        for events in tuple(self.waiting):
            events.put(None)

    def _idlest(self) -> tuple[str | None, float]:
        """The worker with the fewest blocks for each thread if it took one more, and how many."""
        self._homes = [(home, ref) for home, ref in self._homes if (f := ref()) and not f.done()]
        blocks = Counter(home for home, _ in self._homes)
        loads = [
            (name, (blocks[name] + 1) / one["nthreads"]) for name, one in self._workers.items()
        ]
        return min(loads, key=lambda pair: pair[1], default=(None, 0.0))

    def _placement(self, tasks: Layer, home: str | None) -> dict[str, Any]:
        """A resource binds, and outlives a worker. An address can only be a preference."""
        if home:  # Left to Dask, a block's steps change workers, and its pixels travel each time.
            return {"workers": [home], "allow_other_workers": True}
        if not self._workers:
            return {}
        declared = {name: worker["resources"] for name, worker in self._workers.items()}
        network = {"resources": {GPU: 1 / TASKS_PER_GPU}, "workers": []}
        other = {"resources": {CPU: _ANY_SHARE}, "workers": []}
        if not any(CPU in resources for resources in declared.values()):
            other = {"resources": {}, "workers": [w for w in declared if GPU not in declared[w]]}
        wishes = {key: network if is_named(key, INFERENCE) else other for key in tasks}
        return {
            "resources": {key: wish["resources"] for key, wish in wishes.items()}.get,
            "workers": {key: wish["workers"] for key, wish in wishes.items()}.get,
            "allow_other_workers": {key: bool(wish["workers"]) for key, wish in wishes.items()}.get,
        }


def _priority(key: Any) -> int:
    """The short tasks come first, since another worker's network may be waiting for them."""
    return int(not is_named(key, INFERENCE))


def _may_use_gpu(graph: Layer) -> bool:
    """Whether any of the models says so. Each is in a data node, or first in a pair there."""
    values = [node.value for node in graph.values() if isinstance(node, DataNode)]
    firsts = [value[0] if isinstance(value, tuple) and value else value for value in values]
    return any(getattr(first, "may_use_gpu", False) for first in firsts)


def stream_on_cluster(
    client: Client,
    fused: Fused,
    consume: Callable[[int, Any], None],
    pace: Pace,
) -> None:
    """See `stream`. When a worker is lost, only what unfinished blocks need is computed again."""
    parts, keys, _ = fused
    # What each block takes from earlier ones, which is kept on the cluster until it is finished.
    borrowed = [
        {needed for task in part.values() for needed in task.dependencies} - part.keys()
        for part in parts
    ]
    borrowers = Counter(key for some in borrowed for key in some)
    on_gpu = any(map(_may_use_gpu, parts))
    lent: dict[Any, Future] = {}
    running: dict[int, dict[Any, Future]] = {}
    finished: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def submit(position: int) -> bool:
        key, shared = keys[position], [key for key in parts[position] if key in borrowers]
        futures = Cluster.of(client).submit(client, parts[position], [key, *shared], on_gpu)
        if futures:
            lent.update((one, futures[one]) for one in shared)
            running[position] = futures
            futures[key].add_done_callback(lambda _: finished.put(position))
        return bool(futures)

    submitted, waiting = 0, Cluster.of(client).waiting
    waiting.add(finished)
    try:
        with pace.turn(len(keys), Cluster.of(client).blocks_ahead) as finish:
            while running or submitted < len(keys):
                pace.check()
                ahead = Cluster.of(client).blocks_ahead
                while submitted < len(keys) and len(running) < ahead and submit(submitted):
                    submitted += 1
                try:
                    position = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    if client.status != "running":
                        raise CancelledError from None
                    continue
                if position is None:
                    continue
                consume(position, running.pop(position)[keys[position]].result())
                finish()
                borrowers.subtract(borrowed[position])
                for key in borrowed[position]:
                    if not borrowers[key]:
                        lent.pop(key, None)
    except InputError as error:
        path, is_absent, _ = str(error).partition(": no such file")
        if is_absent and Path(path).exists():
            raise ClusterError(
                f"{path}: a worker cannot see it. Mount it there at the same path, or give a URL."
            ) from None
        raise
    except KilledWorker:
        raise ClusterError(
            "one block ended every worker that took it. Give the workers more memory, and run "
            "this again to resume."
        ) from None
    except (CancelledError, ClosedClientError):
        raise ClusterError(
            "the scheduler is gone, or has dropped the work. Run this again to resume."
        ) from None
    finally:  # A traceback would keep the futures, and so the work, alive.
        waiting.discard(finished)
        running.clear()
        lent.clear()
