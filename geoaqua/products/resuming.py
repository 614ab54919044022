"""Computes the blocks that are not saved yet, and saves each as it is done."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from geoaqua.core.blocks import PART, Layer, token
from geoaqua.core.graphs import INFERENCE, first_needs, is_named, whole_graph
from geoaqua.core.streaming import stream
from geoaqua.products.saved_blocks import SavedBlocks

Progress = Callable[[int, int], None]


def save_blocks(
    jobs: Sequence[tuple[Layer, SavedBlocks]],
    shared: Layer,
    arrays: Sequence[da.Array],
    progress: Progress | None,
    scratch: Path,
    sizes: Sequence[int] | None = None,
) -> None:
    """Fills each store from its tasks, which give one packed block each, in order.

    What a block's windows add to its neighbours is saved with it, until they are saved too. So
    after a crash no window of a finished block runs again.

    Args:
        shared: Other tasks that the blocks need, as are those of `arrays`.
        sizes: What the block at each position counts for in `progress`, if not one.
    """
    # The jobs advance through the scene together, so that they share what has been read.
    order = [
        (position / len(tasks), key, store, position)
        for tasks, store in jobs
        for position, key in enumerate(tasks)
    ]
    places = {key: (store, at) for _, key, store, at in sorted(order, key=lambda row: row[0])}
    weights = {key: sizes[at] if sizes else 1 for key, (_, at) in places.items()}
    pending = [key for key, (store, at) in places.items() if not store.has(at)]
    unsaved = set(pending)
    for tasks, store in jobs:
        store.expect(position for position, key in enumerate(tasks) if key in unsaved)
    graph = whole_graph(
        shared | {k: task for tasks, _ in jobs for k, task in tasks.items()}, arrays
    )

    gives: dict[Any, list[tuple[Any, Any]]] = defaultdict(list)
    takes: dict[Any, list[Any]] = defaultdict(list)
    for seam, giver, taker in _seams(graph, list(places)):
        takes[taker].append(seam)
        if taker in unsaved and giver in unsaved:
            gives[giver].append((seam, taker))
        elif taker in unsaved and (sums := places[taker][0].seam(token(seam))) is not None:
            graph[seam] = DataNode(seam, sums)
    wanted = []
    for key in pending:
        seams = [seam for seam, _ in gives[key]]
        wanted.append((f"save-{token(key, seams)}", 0))
        graph[wanted[-1]] = Task(wanted[-1], _both, TaskRef(key), List(*map(TaskRef, seams)))

    total = sum(weights.values())
    done = total - sum(weights[key] for key in pending)
    report = progress or (lambda done, total: None)

    def save(index: int, computed: tuple[bytes, list[np.ndarray]]) -> None:
        nonlocal done
        key, (packed, sums) = pending[index], computed
        store, position = places[key]
        for (seam, taker), values in zip(gives[key], sums, strict=True):
            if taker in unsaved:
                places[taker][0].save_seam(token(seam), values)
        store.save(position, packed)
        unsaved.remove(key)
        for seam in takes[key]:
            store.drop_seam(token(seam))
        done += weights[key]
        report(done, total)

    report(done, total)
    stream(graph, [], wanted, save, scratch=scratch)


def _seams(graph: Layer, keys: Sequence[Any]) -> list[tuple[Any, Any, Any]]:
    """Each part of a block's sums that another block needs, with the keys of those two blocks."""
    parts = first_needs(graph, keys)
    owners = {task: key for key, part in zip(keys, parts, strict=True) for task in part}
    return [
        (seam, owners[source], taker)
        for seam, taker in owners.items()
        if is_named(seam, PART + INFERENCE)
        for source in graph[seam].dependencies
        if owners[source] != taker
    ]


def _both(packed: bytes, sums: list[np.ndarray]) -> tuple[bytes, list[np.ndarray]]:
    return packed, sums
