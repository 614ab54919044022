"""Dask graphs over blocks that overlap: cutting regions out of them, and adding them up."""

import hashlib
import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

# Rows and columns of the block that one task works on: tens of megabytes, and a GPU batch.
BLOCK_SHAPE = (1024, 2048)

# How the names start of the tasks that cut a piece out of a block.
PART = "part-"

Span = tuple[int, int]
Place = tuple[slice, slice]
Pieces = Sequence[tuple[Place, np.ndarray]]
Layer = dict[Any, Any]


def token(*parts: object) -> str:
    """A name for plain values that is the same in every process and release."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def spans_of(sizes: Iterable[int]) -> list[Span]:
    return list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


@dataclass(frozen=True)
class Blocks:
    """The graph keys `(name, row, column)` and the pixels that each covers. Spans may overlap."""

    name: str
    rows: list[Span]
    columns: list[Span]
    # Indices that come before the row in a key: (0,) for a Dask array with a leading axis.
    leading: tuple[int, ...] = ()

    @classmethod
    def of(cls, array: da.Array) -> Self:
        *others, rows, columns = array.chunks
        return cls(array.name, spans_of(rows), spans_of(columns), (0,) * len(others))

    @classmethod
    def even(
        cls, name: str, shape: Sequence[int], block: Sequence[int], leading: tuple[int, ...] = ()
    ) -> Self:
        rows, columns = (
            [(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(shape, block, strict=True)
        )
        return cls(name, rows, columns, leading)

    def __iter__(self) -> Iterator[tuple[tuple[int, int], Span, Span]]:
        for (i, rows), (j, columns) in itertools.product(
            *map(enumerate, (self.rows, self.columns))
        ):
            yield (i, j), rows, columns

    def key(self, index: tuple[int, int]) -> tuple[Any, ...]:
        return self.name, *self.leading, *index

    def array(
        self, layer: Layer, dtype: Any, inputs: Sequence[da.Array], depth: int = 0
    ) -> da.Array:
        """The blocks, which must not overlap, as a Dask array, with a leading axis if `depth`."""
        sizes = [tuple(stop - start for start, stop in axis) for axis in (self.rows, self.columns)]
        chunks = [(depth,), *sizes] if depth else sizes
        graph = HighLevelGraph.from_collections(self.name, layer, dependencies=inputs)
        return da.Array(graph, self.name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def pieces(self, layer: Layer, rows: Span, columns: Span) -> List:
        """A task argument that becomes the `Pieces` of a region. Adds its tasks to `layer`.

        A part of a block is cut out by a task of its own, so that the block can leave memory
        long before the row below asks for its edge.
        """
        found = []
        for (i, from_rows, to_rows), (j, from_columns, to_columns) in itertools.product(
            _overlaps(self.rows, rows), _overlaps(self.columns, columns)
        ):
            key = self.key((i, j))
            if (from_rows, from_columns) != (_whole(self.rows[i]), _whole(self.columns[j])):
                part = (PART + self.name, i, j, *from_rows, *from_columns)
                layer[part] = Task(part, _cut, TaskRef(key), from_rows, from_columns)
                key = part
            found.append(List((slice(*to_rows), slice(*to_columns)), TaskRef(key)))
        return List(*found)

    def add_up(self, layer: Layer, name: str, leading: tuple[int, ...] = ()) -> "Blocks":
        """Adds overlapping blocks into blocks that do not overlap.

        Each starts where a source block does, so it needs no block below it or to its right.
        """
        total = Blocks(name, _partition(self.rows), _partition(self.columns), leading)
        for index, rows, columns in total:
            key = total.key(index)
            layer[key] = Task(key, _add, self.pieces(layer, rows, columns), extent(rows, columns))
        return total


def absent(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """A block with nothing in it: NaN, or false or zero."""
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0, dtype)


def extent(rows: Span, columns: Span) -> tuple[int, int]:
    return rows[1] - rows[0], columns[1] - columns[0]


def paste(pieces: Pieces, onto: np.ndarray) -> np.ndarray:
    for place, piece in pieces:
        onto[..., place[0], place[1]] = piece
    return onto


def _add(pieces: Pieces, shape: tuple[int, int]) -> np.ndarray:
    if len(pieces) == 1 and pieces[0][1].shape[-2:] == shape:
        return pieces[0][1].astype(np.float32, copy=False)
    total = np.zeros((*pieces[0][1].shape[:-2], *shape), np.float32)
    for place, piece in pieces:
        total[..., place[0], place[1]] += piece
    return total


def _cut(block: np.ndarray, rows: Span, columns: Span) -> np.ndarray:
    part = block[..., slice(*rows), slice(*columns)]
    # A view would keep the whole block alive, which is only worth it for most of the block.
    return part.copy() if 2 * part.size <= block.size else part


def _whole(span: Span) -> Span:
    return 0, span[1] - span[0]


def _partition(spans: list[Span]) -> list[Span]:
    return list(itertools.pairwise([*sorted({start for start, _ in spans}), spans[-1][1]]))


def _overlaps(spans: list[Span], wanted: Span) -> Iterator[tuple[int, Span, Span]]:
    """Each span that meets `wanted`, with the shared stretch counted from the start of either."""
    first = bisect_right(spans, wanted[0], key=lambda span: span[1])
    last = bisect_left(spans, wanted[1], key=lambda span: span[0])
    for index in range(first, last):
        origin, end = spans[index]
        start, stop = max(origin, wanted[0]), min(end, wanted[1])
        yield index, (start - origin, stop - origin), (start - wanted[0], stop - wanted[0])
