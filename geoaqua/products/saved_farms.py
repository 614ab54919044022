"""A scene's polygons as they are now, after whatever the user has done to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely

from geoaqua.products.ground import Ground, repaired
from geoaqua.products.holdings import Holding, shapes_of

_NEEDED = ("class", "area_m2", "confidence")
UNCLASSED = "(no class)"  # of a polygon that the user has drawn


@dataclass(frozen=True)
class SavedFarms:
    names: pa.Array
    area_m2: np.ndarray
    confidence: np.ndarray  # NaN where there is none
    table: pa.Table  # whose `geometry` is valid, and in the scene's CRS

    @classmethod
    def of(cls, scene: Holding, fields: Sequence[str] = _NEEDED) -> Self:
        table = scene.read_polygons(list(fields))
        if scene.is_altered:  # Editing a shape leaves its `area_m2` as it was.
            ground, shapes = Ground.under([scene.grid]), repaired(shapes_of(table))
            areas = ground.areas(ground.take(shapes, scene.grid.crs))
            edited = {"area_m2": areas, "geometry": pa.array(shapely.to_wkb(shapes), pa.binary())}
            table = pa.table({name: edited.get(name, table[name]) for name in table.column_names})
            table = table.filter(areas > 0)
        names = table["class"].cast(pa.string()).fill_null(UNCLASSED).combine_chunks()
        numbers = (table[name].cast(pa.float64()).to_numpy() for name in ("area_m2", "confidence"))
        return cls(names, next(numbers), next(numbers), table)

    def shapes(self, rows: np.ndarray | None = None) -> np.ndarray:
        return shapes_of(self.table if rows is None else self.table.take(rows))

    def totals(self, classes: Sequence[str]) -> dict[str, tuple[int, float]]:
        """The number of polygons and their area, for these classes and any that the user added."""
        totals, kinds = dict.fromkeys(classes, (0, 0.0)), self.names.dictionary_encode()
        for code, name in enumerate(kinds.dictionary.to_pylist()):
            areas = self.area_m2[kinds.indices.to_numpy() == code]
            totals[name] = len(areas), float(areas.sum())
        return totals

    def least_sure(self, count: int, speck_m2: float) -> list[tuple[str, float, float, Any]]:
        """Each one's class, confidence, area and shape. Those under `speck_m2` come last."""
        rows = np.argsort(self.confidence + (self.area_m2 < speck_m2), kind="stable")[:count]
        rows = rows[~np.isnan(self.confidence[rows])]
        fields = self.names.take(rows).to_pylist(), self.confidence[rows], self.area_m2[rows]
        return list(zip(*fields, self.shapes(rows), strict=True))
