"""A scene's polygons as they are now, after whatever the user has done to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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
