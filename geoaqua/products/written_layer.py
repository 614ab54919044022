"""Questions to a GeoPackage's polygons that need few of their shapes: all could be gigabytes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection
from typing import Any

import numpy as np
import shapely

from geoaqua.products.feature_rows import WKB_START, index_name
from geoaqua.products.holdings import Holding, reading
from geoaqua.products.spatial_index import indexed_boxes
from geoaqua.products.sql import existing, quoted

_WKB = f"substr(geom, {WKB_START + 1})"


@dataclass(frozen=True)
class WrittenLayer:
    """A scene's layer that nobody has edited, so that its fields and its index can be trusted."""

    database: Connection
    name: str

    def totals(self, classes: Sequence[str]) -> dict[str, tuple[int, float]]:
        """The number of polygons of each class, and their area."""
        sums = "count(*) FILTER (WHERE class = ?{0}), total(area_m2) FILTER (WHERE class = ?{0})"
        wanted = ", ".join(sums.format(number + 1) for number in range(len(classes)))
        (row,) = self._select(wanted, "", *classes) if classes else [()]
        return dict(zip(classes, zip(row[::2], row[1::2], strict=True), strict=True))

    def least_sure(self, count: int, speck_m2: float) -> list[tuple[str, float, float, Any]]:
        """Each one's class, confidence, area and shape. Those under `speck_m2` come last."""
        order = "ORDER BY confidence + (area_m2 < ?), fid LIMIT ?"
        rows = self._select(
            f"class, confidence, area_m2, {_WKB}",
            f"WHERE confidence NOTNULL {order}",
            speck_m2,
            count,
        )
        return [(*row[:3], shapely.from_wkb(row[3])) for row in rows]

    def shapes(self, kind: str) -> np.ndarray:
        return shapely.from_wkb([wkb for (wkb,) in self._select(_WKB, "WHERE class = ?", kind)])

    def centres(self, kind: str) -> np.ndarray:
        """N x 2, as precise as the index: half a metre in UTM."""
        ((listed,),) = self._select("group_concat(fid)", "WHERE class = ?", kind)
        numbers, boxes = self._boxes
        own = boxes[np.searchsorted(numbers, np.fromstring(listed or "", np.int64, sep=","))]
        return own.reshape(-1, 2, 2).mean(axis=2, dtype=float)

    @cached_property
    def _boxes(self) -> tuple[np.ndarray, np.ndarray]:
        return indexed_boxes(self.database, index_name(self.name))

    def _select(self, wanted: str, clauses: str, *values: Any) -> list[Any]:
        query = f"SELECT {wanted} FROM {quoted(self.name)} {clauses}"
        return self.database.execute(query, values).fetchall()


@contextmanager
def written_layer(scene: Holding) -> Iterator[WrittenLayer | None]:
    """None where the polygons are in another format, or have been edited."""
    if path := scene.unedited_package:
        with reading(path), existing(path) as database:
            yield WrittenLayer(database, scene.key)
    else:
        yield None
