"""A scene's polygons as they are now, after whatever the user has done to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import shapely

from geoaqua.products.ground import Ground, repaired
from geoaqua.products.holdings import Holding, read_fields, read_shapes, shapes_of

_NEEDED = ("class", "area_m2", "confidence")
UNCLASSED = "(no class)"  # of a polygon that the user has drawn


@dataclass(frozen=True)
class SavedFarms:
    names: pa.Array
    area_m2: np.ndarray
    confidence: np.ndarray  # NaN where there is none
    table: pa.Table  # whose `geometry` is valid, and in the scene's CRS
    # Where the shapes are still to be read from, if `table` has only their `fid`.
    unread: tuple[Path, str] | None = None

    @classmethod
    def without_shapes(cls, scene: Holding) -> Self:
        """For a few shapes at most: all of a large scene's would take gigabytes."""
        path = scene.polygons
        if not path or path.suffix != ".gpkg" or scene.is_altered:
            return cls.of(scene)
        table = read_fields(path, scene.key, list(_NEEDED))
        return replace(cls._of_table(table), unread=(path, scene.key))

    @classmethod
    def of(cls, scene: Holding, fields: Sequence[str] = _NEEDED) -> Self:
        table = scene.read_polygons(list(fields))
        if scene.is_altered:  # Editing a shape leaves its `area_m2` as it was.
            ground, shapes = Ground.under([scene.grid]), repaired(shapes_of(table))
            areas = ground.areas(ground.take(shapes, scene.grid.crs))
            edited = {"area_m2": areas, "geometry": pa.array(shapely.to_wkb(shapes), pa.binary())}
            table = pa.table({name: edited.get(name, table[name]) for name in table.column_names})
            table = table.filter(areas > 0)
        return cls._of_table(table)

    @classmethod
    def _of_table(cls, table: pa.Table) -> Self:
        names = table["class"].cast(pa.string()).fill_null(UNCLASSED).combine_chunks()
        numbers = (table[name].cast(pa.float64()).to_numpy() for name in ("area_m2", "confidence"))
        return cls(names, next(numbers), next(numbers), table)

    def shapes(self, rows: np.ndarray | None = None) -> np.ndarray:
        table = self.table if rows is None else self.table.take(rows)
        if self.unread and len(table):
            return read_shapes(*self.unread, table["fid"].to_numpy())
        return np.empty(0, object) if self.unread else shapes_of(table)
