"""SQLite's R-tree, packed in one go. Inserting its entries one by one is far slower.

A node is a depth, a count, and that many cells. `SELECT rtreecheck(NAME)` checks the result.
"""

import json
import math
import sqlite3
import struct

import numpy as np

from geoaqua.products.sql import insert, quoted

_HEAD = struct.Struct(">HH")
# A box is the least and greatest x, then the least and greatest y.
_CELL = np.dtype([("id", ">i8"), ("box", ">f4", 4)])
_OUTWARDS = np.array([-1, 1, -1, 1]) * 2**-23
_ROOT = 1
_MOST_WAITING = 250_000


class PackedIndex:
    """Fills an empty index for features that are numbered from 1."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database, self._name = database, name
        query = f"SELECT length(data) FROM {quoted(f'{name}_node')}"
        (self._node_bytes,) = database.execute(query).fetchone()
        self._room = (self._node_bytes - _HEAD.size) // _CELL.itemsize
        self._waiting: list[np.ndarray] = []
        self._leaves: list[np.ndarray] = []
        self._next_node = _ROOT + 1
        self.count = 0

    def add(self, boxes: np.ndarray) -> None:
        """The next features' boxes, which grow so that float32 still encloses them."""
        if sum(map(len, self._waiting)) > _MOST_WAITING:
            self._pack_waiting()
        self._waiting.append((boxes + np.abs(boxes) * _OUTWARDS).astype(np.float32))
        self.count += len(boxes)

    def finish(self) -> None:
        if not self.count:
            return
        depth, first, boxes = 0, 1, np.concatenate(self._waiting)
        if self.count > self._room:
            self._pack_waiting()
            depth, first, boxes = 1, _ROOT + 1, np.concatenate(self._leaves)
        while len(boxes) > self._room:
            depth, first, boxes = depth + 1, self._next_node, self._pack(boxes, first, depth)
        self._next_node = _ROOT
        self._pack(boxes, first, depth)

    def _pack_waiting(self) -> None:
        if len(boxes := np.concatenate(self._waiting)):
            self._leaves.append(self._pack(boxes, self.count - len(boxes) + 1, 0))
        self._waiting.clear()

    def _pack(self, boxes: np.ndarray, first: int, depth: int) -> np.ndarray:
        """Puts entries numbered from `first` in new nodes, and returns the boxes of these."""
        room, count = self._room, len(boxes)
        # Sort-tile-recursive: strips from left to right, each of them from the bottom up.
        per_strip = room * math.ceil(math.sqrt(count / room))
        order = np.argsort(boxes[:, 0])
        for start in range(0, count, per_strip):
            strip = order[start : start + per_strip]
            strip[:] = strip[np.argsort(boxes[strip, 2])]
        cells = np.empty(count, _CELL)
        cells["id"], cells["box"] = order + first, (boxes := boxes[order])

        starts, stored_depth = range(0, count, room), depth * (self._next_node == _ROOT)
        nodes = (
            (_HEAD.pack(stored_depth, len(own)) + own.tobytes()).ljust(self._node_bytes, b"\0")
            for own in (cells[start : start + room] for start in starts)
        )
        rows = np.array(list(enumerate(nodes, self._next_node)), object)
        insert(self._database, f"OR REPLACE INTO {quoted(f'{self._name}_node')}", rows)
        owners = np.empty(count, np.int64)
        owners[order] = self._next_node + np.arange(count) // room
        links = quoted(f"{self._name}_{'parent' if depth else 'rowid'}")
        self._database.execute(
            f"INSERT INTO {links} SELECT ? + key, value FROM json_each(?)",
            (first, json.dumps(owners.tolist())),
        )
        self._next_node += len(starts)
        around = np.maximum.reduceat(boxes, starts)
        around[:, ::2] = np.minimum.reduceat(boxes[:, ::2], starts)
        return around


def indexed_boxes(
    database: sqlite3.Connection, name: str, schema: str = "main"
) -> tuple[np.ndarray, np.ndarray]:
    """The features' numbers in order, and their boxes."""
    leaves = database.execute(
        f"SELECT data FROM {schema}.{quoted(f'{name}_node')}"
        f" WHERE nodeno NOT IN (SELECT parentnode FROM {schema}.{quoted(f'{name}_parent')})"
    )
    cells = np.frombuffer(
        b"".join(
            node[_HEAD.size :][: _HEAD.unpack_from(node)[1] * _CELL.itemsize] for (node,) in leaves
        ),
        _CELL,
    )
    numbers = cells["id"].astype(np.int64)
    order = np.argsort(numbers)
    return numbers[order], cells["box"].astype(np.float32)[order]
