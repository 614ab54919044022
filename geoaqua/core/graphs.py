"""Dask graphs as plain dictionaries, cut up by the block that first needs each task."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph

from geoaqua.core.blocks import Layer

# How keys' names start: tasks that run a network, and the models that they take.
INFERENCE = "infer-"
MODEL = "runner-"


def whole_graph(layer: Layer, inputs: Sequence[da.Array]) -> Layer:
    graph = dict(layer)
    for array in inputs:
        graph.update(array.__dask_graph__())
    return convert_legacy_graph(graph)


def first_needs(graph: Layer, keys: Sequence[Any]) -> list[Layer]:
    """For each key in turn, the tasks that it needs and no earlier key does."""
    seen: set[Any] = set()
    parts = []
    for key in keys:
        part, pending = {}, [key]
        while pending:
            needed = pending.pop()
            if needed not in seen and needed in graph:  # Absent keys are already on a cluster.
                seen.add(needed)
                part[needed] = graph[needed]
                pending.extend(graph[needed].dependencies)
        parts.append(part)
    return parts


def is_named(key: Any, start: str) -> bool:
    return str(key[0] if isinstance(key, tuple) else key).startswith(start)
