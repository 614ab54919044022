"""The farms of a finished run, each place counted once, and the ground that the run saw."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely
from affine import Affine

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks
from geoaqua.core.classes import CLOUD, MapClass
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.products.features import vectorize
from geoaqua.products.ground import Ground, do_overlap, linked_groups, unions
from geoaqua.products.holdings import (
    Holding,
    find_holdings,
    is_tile_model,
    opened,
    outline_of,
    reprojected,
    shown_classes,
)
from geoaqua.products.outlines import trace
from geoaqua.products.runs import Runs
from geoaqua.products.saved_farms import SavedFarms

Run = str | os.PathLike[str]

_USUAL_MODEL = "aquaculture"
# In pixels: what separates touching from overlapping, whatever reprojection has rounded.
_SLACK = 0.25


@dataclass(frozen=True)
class Inventory:
    label: str
    scenes: list[Holding]  # of one model, the newest first
    ground: Ground
    is_whole_folder: bool
    # By scene: the area of its polygons when `farms` read them.
    areas_read: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run, model: str | None = None) -> Self:
        """From an output folder, or from any one file of a scene in it."""
        path = Path(run).expanduser()
        if not path.exists():
            raise InputError(f"{run}: no such file or folder. Give a run's output folder.")
        holdings, unreadable = find_holdings(path if path.is_dir() else path.parent)
        scenes = [
            one
            for one in holdings
            if one.kind == "scene" and not is_tile_model(one.models[0]["card"])
        ]
        if not path.is_dir():
            scenes = [one for one in scenes if path in one.files or path.name == f"{one.name}.json"]
        if unreadable and (path.is_dir() or not scenes):
            raise InputError(f"{run}: {next(iter(unreadable.values()))}")
        if not scenes:
            raise InputError(
                f"{run}: holds no map of a scene. Give a folder that `geoaqua predict` wrote, or "
                "a NAME.gpkg in it, with its NAME.json beside it."
            )
        scenes = _of_model(scenes, model, str(run))
        if len(scenes) > 1 and not all(scene.grid.is_on_earth for scene in scenes):
            raise InputError(f"{run}: its scenes lack a CRS to join them by. Give one NAME.gpkg.")
        scenes.sort(key=lambda scene: scene.acquired or "", reverse=True)
        return cls(str(run), scenes, Ground.under([one.grid for one in scenes]), path.is_dir())

    def on(self, ground: Ground) -> Self:
        return replace(self, ground=ground)

    @property
    def folder(self) -> Path:
        return self.scenes[0].folder

    @property
    def classes(self) -> list[MapClass]:
        return shown_classes(self.scenes[0].models[0]["card"])

    @cached_property
    def edges(self) -> np.ndarray:
        return np.array([self.ground.take(outline_of(s.grid), s.grid.crs) for s in self.scenes])

    @property
    def bounds(self) -> list[float]:
        return shapely.total_bounds(self.edges).tolist()

    @cached_property
    def pixel(self) -> float:
        """The longest side of a pixel, in the ground's units."""
        return max(max(one.grid.pixel_size) for one in self.scenes) / self.ground.metres_per_unit

    @property
    def pixels(self) -> Affine | None:
        """The grid whose edges the farms follow, unless they were edited or reprojected."""
        grid = self.scenes[0].grid
        return grid.transform if grid.crs == self.ground.crs else None

    @cached_property
    def overlaps(self) -> bool:
        return do_overlap(self.edges)

    def farms(self, *, with_small: bool = False) -> pd.DataFrame:
        """`class`, `area_m2`, `confidence`, `scene`, `acquired` and `geometry`, with any edits.

        Where scenes overlap, the newest clear view counts. `with_small` adds what --min-area left
        out, marked by `is_small`.
        """
        tables = [self._read(scene, with_small) for scene in self.scenes]
        newer = shapely.STRtree(self.edges)
        for position, table in enumerate(tables):
            others = newer.query(self.edges[position])
            shapes = table["geometry"].to_numpy()
            tables[position] = table[~self.sees(shapes, 0, others[others < position])]
        farms = pd.concat(tables, ignore_index=True)
        return self._joined(farms) if len(tables) > 1 else farms

    def sees(self, shapes: np.ndarray, margin: float, among: Any = None) -> np.ndarray:
        """Whether a scene shows all of each shape clearly, and `margin` around it."""
        is_seen = np.zeros(len(shapes), bool)
        positions = range(len(self.scenes)) if among is None else among
        tree = shapely.STRtree(shapes if len(positions) else [])
        reach = margin - _SLACK * self.pixel
        for position in positions:
            within = self.edges[position].buffer(-reach, join_style="mitre")
            inside = tree.query(within, "contains")
            inside = inside[~is_seen[inside]]
            own, is_clear = shapely.STRtree(shapes[inside]), np.ones(len(inside), bool)
            for hidden in self._hidden(self.scenes[position], own, margin):
                grown = shapely.buffer(hidden, reach, join_style="mitre")
                is_clear[own.query(grown, "intersects")[1]] = False
            is_seen[inside[is_clear]] = True
        return is_seen

    def sees_points(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_seen = np.zeros(len(x), bool)
        for scene, (west, south, east, north) in zip(
            self.scenes, shapely.bounds(self.edges), strict=True
        ):
            near = np.flatnonzero(
                ~is_seen & (west <= x) & (x <= east) & (south <= y) & (y <= north)
            )
            places = self.ground.to_crs(x[near], y[near], scene.grid.crs)
            column, row = np.floor(scene.grid.to_pixel(*places)).astype(int)
            with opened(self._raster(scene)) as raster:
                for _, rows, columns in Blocks.even("", scene.grid.shape, BLOCK_SHAPE):
                    own = (rows[0] <= row) & (row < rows[1])
                    own &= (columns[0] <= column) & (column < columns[1])
                    if own.any():
                        values = raster.read(1, window=(rows, columns))
                        is_seen[near[own]] = (
                            values[row[own] - rows[0], column[own] - columns[0]] < CLOUD
                        )
        return is_seen

    def _hidden(self, scene: Holding, near: shapely.STRtree, margin: float) -> Iterator[np.ndarray]:
        """The polygons of cloud and no data, for each block that has any of `near` about it."""
        with opened(self._raster(scene)) as raster:
            for _, rows, columns in Blocks.even("", scene.grid.shape, BLOCK_SHAPE):
                part = scene.grid.part(rows, columns)
                edge = self.ground.take(outline_of(part), part.crs)
                if len(near.query(edge.buffer(margin + self.pixel))):
                    mask = raster.read(1, window=(rows, columns)) >= CLOUD
                    if mask.any():
                        yield self.ground.take(_polygons_of(mask, part), part.crs)

    def _raster(self, scene: Holding) -> Path:
        if not scene.raster:
            raise InputError(
                f"{scene.folder / scene.name}_{scene.key}.tif: missing, and only it tells cloud "
                "from empty sea. Put it back, or run `geoaqua predict` again."
            )
        return scene.raster

    def _read(self, scene: Holding, with_small: bool) -> pd.DataFrame:
        if not scene.polygons:
            raise InputError(
                f"{scene.folder / scene.name}.gpkg: missing. Make it with `geoaqua vectorize`."
            )
        saved = SavedFarms.of(scene)
        farms = pd.DataFrame(
            {
                "class": saved.names.to_pandas(),
                "area_m2": saved.area_m2,
                "confidence": saved.confidence,
                "geometry": self.ground.take(saved.shapes(), scene.grid.crs),
                "is_small": False,
            }
        )
        self.areas_read[scene.name] = float(farms["area_m2"].sum())
        if with_small and (least := scene.record["settings"].get("min_area")):
            small = pd.DataFrame(vectorize(self._raster(scene))).query(f"area_m2 < {least}")
            shapes = reprojected(small["geometry"].to_numpy(), scene.grid.crs, self.ground.crs)
            farms = pd.concat([farms, small.assign(geometry=shapes, is_small=True)[farms.columns]])
        return farms.assign(scene=scene.name, acquired=scene.acquired).reset_index(drop=True)

    def _joined(self, farms: pd.DataFrame) -> pd.DataFrame:
        """Makes one of the pieces in which several scenes show a farm on their edges."""
        shapes = farms["geometry"].to_numpy()
        first, second = shapely.STRtree(shapes).query(shapes)
        scene, kind = (pd.factorize(farms[column])[0] for column in ("scene", "class"))
        is_pair = (scene[first] < scene[second]) & (kind[first] == kind[second])
        first, second = first[is_pair], second[is_pair]
        # A shared corner alone does not join pixels either.
        shared = shapely.length(shapely.intersection(shapes[first], shapes[second])) > 0
        groups = linked_groups(len(farms), first[shared], second[shared])
        _, leaders, sizes = np.unique(groups, return_index=True, return_counts=True)
        joined = farms.iloc[leaders].assign(geometry=unions(shapes, groups, len(leaders)))
        joined.loc[sizes > 1, "area_m2"] = self.ground.areas(
            joined["geometry"].to_numpy()[sizes > 1]
        )
        joined["is_small"] = farms["is_small"].groupby(groups).all().to_numpy()
        return joined.reset_index(drop=True)


def _of_model(scenes: list[Holding], model: str | None, label: str) -> list[Holding]:
    names = sorted({scene.key for scene in scenes})
    wanted = model or (names[0] if len(names) == 1 else _USUAL_MODEL)
    if chosen := [scene for scene in scenes if scene.key.casefold() == wanted.casefold()]:
        return chosen
    raise InputError(f"{label}: has the maps of {', '.join(names)}. Choose one with --model.")


def _polygons_of(mask: np.ndarray, grid: Grid) -> np.ndarray:
    runs = Runs.of_mask(mask)
    outlines = trace(runs.corners(runs.regions()))
    return outlines.polygons(*grid.to_map(*outlines[:2]))
