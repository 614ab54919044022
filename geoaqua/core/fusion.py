"""Joins the small tasks of each block into a few, since a scheduler pays for every one.

A block of inference becomes three: its reading, its network, and all that follows the network.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import getitem
from typing import Any, NamedTuple

from dask.task_spec import DataNode, Task, TaskRef

from geoaqua.core.blocks import PART, Layer
from geoaqua.core.graphs import INFERENCE, is_named


class Fused(NamedTuple):
    # For each wanted key: the tasks that no earlier one needs, and the key of its value.
    parts: list[Layer]
    keys: list[Any]
    # What blocks leave for later ones. Each is cut out at once, and where the block is.
    edges: set[Any]


@dataclass(eq=False)
class _Group:
    head: Any
    position: int
    tasks: Layer = field(default_factory=dict)  # in an order that they can run in
    needs: dict["_Group", dict[Any, None]] = field(default_factory=dict)

    def takes(self, key: Any, position: int) -> bool:
        """Cuts, and its block's tasks. A network stays apart, as it may go to a GPU's worker."""
        has_network = is_named(key, INFERENCE) or is_named(self.head, INFERENCE)
        return is_named(key, PART) or (position == self.position and not has_network)

    def follows(self, other: "_Group") -> bool:
        return other is self or any(other in (one, *one.needs) for one in self.needs)


def fuse(graph: Layer, keys: Sequence[Any]) -> Fused:
    groups = _grouped(graph, keys)
    ordered = list(dict.fromkeys(groups.values()))  # each after those that it needs
    # A group takes a list of keys from another. The caller takes one key, for a position.
    takers: dict[_Group, dict[_Group | int, Any]] = defaultdict(dict)
    for position, key in enumerate(keys):
        takers[groups[key]][position] = key
    for group in ordered:
        for giver, needed in group.needs.items():
            takers[giver][group] = list(needed)

    # New names, since a cluster may hold the same blocks joined in another way.
    run, fused = uuid.uuid4().hex, Fused([{} for _ in keys], [None] * len(keys), set())
    inputs: dict[_Group, dict[Any, Any]] = defaultdict(dict)
    placed: set[Any] = set()
    for number, group in enumerate(ordered):
        name = str(group.head[0] if isinstance(group.head, tuple) else group.head)
        own, part = (f"{name}-{run}", number), fused.parts[group.position]
        data = {
            key for task in group.tasks.values() for key in task.dependencies if key not in groups
        }
        part |= {key: graph[key] for key in data - placed if key in graph}
        placed |= data
        given = inputs.pop(group, {}) | {key: key for key in data}
        steps = _Steps(group.tasks, list(given.values()), list(takers[group].values()))
        part[own] = Task(own, steps, *map(TaskRef, given))
        for index, (taker, taken) in enumerate(takers[group].items()):
            key = own
            if len(takers[group]) > 1:
                key = f"{PART}{name}-{run}", number, index
                part[key] = Task(key, getitem, TaskRef(own), index)
            if isinstance(taker, int):
                fused.keys[taker] = key
                continue
            inputs[taker][key] = taken
            if taker.position != group.position:
                fused.edges.add(key)
    return fused


def _grouped(graph: Layer, keys: Sequence[Any]) -> dict[Any, _Group]:
    """A task joins the group that it would wait for last, which then waits for nothing new."""
    groups: dict[Any, _Group] = {}
    for position, key in _in_order(graph, keys):
        needed = [one for one in graph[key].dependencies if one in groups]
        givers = {groups[one] for one in needed}
        last = next((one for one in givers if all(map(one.follows, givers))), None)
        if last is None or not last.takes(key, position):
            last = _Group(key, position)
        groups[key] = last
        last.tasks[key] = graph[key]
        for one in needed:
            if groups[one] is not last:
                last.needs.setdefault(groups[one], {})[one] = None
    return groups


def _in_order(graph: Layer, keys: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Each task after those that it needs, with the position of the first key that needs it.

    Data is left out, for all groups to share.
    """
    seen = {key for key, node in graph.items() if isinstance(node, DataNode)} - set(keys)
    for position, wanted in enumerate(keys):
        pending = [(wanted, False)]
        while pending:
            key, is_ready = pending.pop()
            if is_ready:
                yield position, key
            # Absent keys are already on a cluster.
            elif key not in seen and key in graph:
                seen.add(key)
                pending += [(key, True), *((one, False) for one in graph[key].dependencies)]


@dataclass(frozen=True, repr=False, eq=False)
class _Steps:
    """Runs a group. Each input and output is a key's value, or for a list of keys a tuple."""

    tasks: Layer
    inputs: list[Any]
    outputs: list[Any]

    def __call__(self, *given: Any) -> Any:
        values: dict[Any, Any] = {}
        for names, value in zip(self.inputs, given, strict=True):
            values.update(
                zip(names, value, strict=True) if type(names) is list else [(names, value)]
            )
        uses = Counter(key for task in self.tasks.values() for key in task.dependencies)
        uses.update(key for one in self.outputs for key in (one if type(one) is list else [one]))
        for made, task in self.tasks.items():
            values[made] = task(values)
            uses.subtract(task.dependencies)
            for key in task.dependencies:
                if not uses[key]:
                    del values[key]
        results = [
            tuple(map(values.get, names)) if type(names) is list else values[names]
            for names in self.outputs
        ]
        return results if len(results) > 1 else results[0]
