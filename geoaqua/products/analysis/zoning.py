"""How shapes fall into zones, which may overlap and have coastlines of any detail."""

from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from geoaqua.core.errors import InputError
from geoaqua.products.analysis.inventory import Inventory
from geoaqua.products.analysis.zone_files import Zones
from geoaqua.products.ground import polygon_parts, unions

OUTSIDE = "(outside all zones)"
_PIECE_POINTS = 256
_MAX_CUTS = 40
_SAMPLES = 2_000_000
# Shares are rounded, so that the slivers of a reprojected boundary count for nothing.
_DIGITS = 6


class Zoning:
    """Zones laid on a run's ground. The outside has the number after the last zone's."""

    def __init__(self, zones: Zones, run: Inventory) -> None:
        if not run.scenes[0].grid.is_on_earth:
            raise InputError(f"{run.label}: has no CRS, so zones cannot be placed on it.")
        self.names, self._run = [*zones.names, OUTSIDE], run
        near = run.ground.near(zones.shapes, zones.crs, run.bounds)
        self._pieces, self._owner = _subdivided(*polygon_parts(near))
        if not shapely.STRtree(self._pieces).query(run.edges, "intersects").size:
            raise InputError(
                f"{zones.label}: no zone lies on what {run.label} mapped. Check the file's CRS."
            )

    def shares(self, shapes: np.ndarray) -> pd.DataFrame:
        """The `share` of each `shape` in each `zone` that it meets, and whether it `counts` there.

        It counts where most of it lies, and in any other zone that holds over half of it.
        """
        tree, outside = shapely.STRtree(shapes), len(self.names) - 1
        piece, shape = tree.query(self._pieces, "intersects")
        is_cut = ~shapely.contains(self._prepared[piece], shapes[shape])
        parts = shapely.intersection(self._pieces[piece[is_cut]], shapes[shape[is_cut]])
        areas, share = shapely.area(shapes), np.ones(len(shape))
        share[is_cut] = shapely.area(parts) / areas[shape[is_cut]]

        # Zones may overlap, so what is inside any is not the sum of the shares.
        is_open = np.ones(len(shapes), bool)
        is_open[shape[~is_cut]] = False
        needed = is_open[shape[is_cut]] & (share[is_cut] > 0)
        inside = shapely.area(unions(parts[needed], shape[is_cut][needed], len(shapes)))
        left = np.flatnonzero(is_open)
        rest = 1 - np.nan_to_num(inside[left]) / areas[left]

        tables = [
            pd.DataFrame({"shape": shape, "zone": self._owner[piece], "share": share}),
            pd.DataFrame({"shape": left, "zone": np.full(len(left), outside), "share": rest}),
        ]
        found = pd.concat(tables).groupby(["shape", "zone"], as_index=False).sum()
        rounded = found["share"].round(_DIGITS)
        found["counts"] = rounded > 0.5
        found.loc[rounded.groupby(found["shape"]).idxmax(), "counts"] = True
        return found[rounded > 0]

    def totals(self, shares: pd.DataFrame, values: np.ndarray | None = None) -> np.ndarray:
        """For each zone, its part of the shapes' `values`, or else the number that count there."""
        zone, size = shares["zone"].to_numpy(), len(self.names)
        if values is None:
            return np.bincount(zone[shares["counts"].to_numpy()], minlength=size)
        return np.bincount(zone, shares["share"] * values[shares["shape"]], size).astype(float)

    def seen_m2(self, *runs: Inventory) -> np.ndarray:
        """Of each zone, what all of `runs` show clearly, from a lattice of points on each piece."""
        side = int(np.clip(np.sqrt(_SAMPLES / len(self._pieces)), 3, 300))
        # Rows and columns that repeat no x and no y measure straight edges far more finely.
        steps = np.arange(side * side)
        lattice = np.column_stack([(steps + 0.5) / len(steps), (steps + 0.5) * 0.618033989 % 1])
        corners = shapely.bounds(self._pieces).reshape(-1, 2, 1, 2)
        points = corners[:, 0] + lattice * (corners[:, 1] - corners[:, 0])
        points[:, 0] = shapely.get_coordinates(shapely.point_on_surface(self._pieces))
        is_inside = shapely.intersects_xy(self._prepared[:, None], points[..., 0], points[..., 1])
        is_seen = is_inside.copy()
        for run in runs:
            is_seen[is_seen] = run.sees_points(*points[is_seen].T)
        share = is_seen.sum(axis=1) / np.maximum(is_inside.sum(axis=1), 1)
        areas = share * self._run.ground.areas(self._pieces)
        return np.bincount(self._owner, areas, len(self.names) - 1)

    @cached_property
    def _prepared(self) -> np.ndarray:
        shapely.prepare(self._pieces)
        return self._pieces


def _subdivided(shapes: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halves polygons until each is simple: cutting a farm costs as much as its zone is long."""
    for _ in range(_MAX_CUTS):
        is_large = shapely.get_num_coordinates(shapes) > _PIECE_POINTS
        if not is_large.any():
            break
        first = shapely.bounds(shapes[is_large])
        second, rows = first.copy(), np.arange(len(first))
        axis = (first[:, 2:] - first[:, :2]).argmax(axis=1)
        first[rows, axis + 2] = second[rows, axis] = (first[rows, axis] + first[rows, axis + 2]) / 2
        boxes = shapely.box(*np.vstack([first, second]).T)
        halves, index = polygon_parts(shapely.intersection(np.tile(shapes[is_large], 2), boxes))
        shapes = np.append(shapes[~is_large], halves)
        owner = np.append(owner[~is_large], np.tile(owner[is_large], 2)[index])
    return shapes, owner
