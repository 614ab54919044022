"""All that is done with a run of frames: geometry, stages, measures and maps.

A Dask task and a live stream call the same `FrameSurvey`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from geoaqua.camera.horizon import find_horizon
from geoaqua.camera.lens import Lens
from geoaqua.camera.mask import Mask
from geoaqua.camera.place import Place, crs_around, is_projected
from geoaqua.camera.view import View, horizon_dip
from geoaqua.core.classes import NO_DATA
from geoaqua.core.grid import transformer
from geoaqua.products.frame_files import write_mask
from geoaqua.products.frame_tables import Finding, FrameTables, acquired, joined
from geoaqua.products.overlays import overlay
from geoaqua.products.patches import Sea, find_patches, on_map, sea_in
from geoaqua.products.rectified import MapMaker
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.tile import TileStage

# A frame is a row of `Footage.frames`, with its `until`, `label`, `mosaic` and `is_shown`.
Frame = Any
# Shapes wait to be measured together, but take far more memory than their rows in a table.
_MOST_SHAPES = 20_000


@dataclass(frozen=True)
class FrameSurvey:
    stages: tuple[FrameStage, ...]
    tiles: tuple[TileStage, ...]
    tables: FrameTables
    maps: MapMaker | None = None
    masks: Path | None = None

    @property
    def readers(self) -> list[FrameStage]:
        """Those of the models that were asked for."""
        return [*self.stages, *(tile.reader for tile in self.tiles)]

    @property
    def finders(self) -> list[FrameStage]:
        """The stages that run only because sea state needs them."""
        needed = (tile.finder for tile in self.tiles if tile.finder)
        return [stage for stage in dict.fromkeys(needed) if stage not in self.stages]

    @property
    def may_use_gpu(self) -> bool:
        return any(stage.runner.may_use_gpu for stage in (*self.readers, *self.finders))

    def writing_to(self, folder: Path) -> "FrameSurvey":
        """With its masks and maps in another folder."""
        maps = self.maps and replace(self.maps, folder=folder)
        return replace(self, maps=maps, masks=self.masks and folder)

    def __call__(
        self, frames: pd.DataFrame, images: Iterable[np.ndarray | None]
    ) -> dict[str, pa.Table]:
        parts, findings, start, held = [], [], 0, 0
        for frame, image in zip(frames.itertuples(), images, strict=True):
            found = Finding({"quality": "damaged"}) if image is None else self._survey(frame, image)
            findings.append(found)
            held += sum(len(patches.value) for patches in found.patches.values())
            stop = start + len(findings)
            if held > _MOST_SHAPES or stop == len(frames):
                parts.append(self.tables.of(frames.iloc[start:stop], findings))
                findings, start, held = [], stop, 0
        return joined(parts)

    def _survey(self, frame: Frame, image: np.ndarray) -> Finding:
        view, row = self._view(frame, image)
        has_limits = frame.max_range > 0 or getattr(frame, "min_range", 0) > 0
        if has_limits and not (view and view.height):  # What they leave out would be counted.
            quality = "no_horizon" if row["quality"] == "no_horizon" else "no_range"
            return Finding(row | {"quality": quality})
        mask = getattr(frame, "pixel_mask", None)
        sea = sea_in(view, image.shape[:2], mask if isinstance(mask, Mask) else None)
        row |= {"sea_pixels": sea.pixels, "sea_area_m2": sea.area}
        if not sea.pixels:
            return Finding(row | {"quality": "no_sea"})
        seen = {one: Sighting.of(one, image, sea.mask) for one in (*self.stages, *self.finders)}
        found = Finding(row, view, sea.footprint)
        self._measure(found, seen, sea)
        for tile, columns in zip(self.tiles, self.tables.tiles, strict=True):
            probability = tile(image, seen[tile.finder] if tile.finder else None)
            row |= {} if probability is None else columns.row(probability)
        if frame.is_shown and self.readers:
            layers = [(one.counted, one.card.mapped_classes) for one in seen.values()]
            layers = layers or [(np.where(sea.mask, 0, np.uint8(NO_DATA)), [])]
            caption = self.tables.caption(frame, found)
            found.picture = overlay(self.readers[0].as_8_bits(image), layers, caption)
        if self.masks:
            for stage in self.stages:
                path = self.masks / f"{stage.card.name}_masks" / f"{frame.label}.png"
                write_mask(path, seen[stage].counted, stage.card.classes)
        if self.maps and view and sea.footprint and self.tables.is_on_map(view):
            classes = {stage.card.name: seen[stage].counted for stage in self.stages}
            self._map(self.maps, frame, view, sea, image, classes)
            row["map"] = f"{frame.mosaic or frame.label}.tif"
        return found

    def _measure(self, found: Finding, seen: dict[FrameStage, Sighting], sea: Sea) -> None:
        """Each model's patches and sea. The first that can tell settles the frame's own columns."""
        qualities = (sighting.quality for sighting in seen.values() if sighting.is_judged)
        if (quality := next(qualities, "ok")) != "ok":
            found.row["quality"] = quality
        for stage, sighting in reversed(seen.items()):
            own = sea.within(sighting.sea, found.view) if stage.card.not_sea else sea.extent
            if stage.card.not_sea:
                found.row |= {"sea_pixels": own.pixels, "sea_area_m2": own.area}
            if sighting.quality == "ok" and stage in self.stages:
                found.patches[stage.card.name] = find_patches(*sighting.found[1:], found.view)
                found.seas[stage.card.name] = own

    def _view(self, frame: Frame, image: np.ndarray) -> tuple[View | None, dict[str, Any]]:
        """The frame's geometry, and the columns that it settles."""
        lens, tilt, swing = frame.lens, frame.tilt, frame.swing
        row: dict[str, Any] = {"quality": "ok"}
        if frame.horizon:
            # Without a lens, any will do to tell sea from sky, but its angles are not reported.
            lens = lens or Lens.centred((image.shape[1], image.shape[0]), image.shape[1])
            horizon = find_horizon(image, lens, horizon_dip(frame.height))
            if horizon is None:
                return None, {"quality": "no_horizon"}
            tilt, swing = horizon.tilt, horizon.swing
            if frame.lens is None:
                return View(lens, tilt, swing), row
            row |= {"tilt": tilt, "swing": swing}
        if lens is None or np.isnan(tilt):
            return None, row
        azimuth, height, max_range = map(_known, (frame.azimuth, frame.height, frame.max_range))
        place = None
        if azimuth is not None and not np.isnan(frame.x):
            place = Place(self.tables.crs, frame.x, frame.y)
            row["quality"] = "course_as_heading" if frame.from_course else "ok"
        level = _known(frame.water_level) or 0.0
        min_range = _known(getattr(frame, "min_range", np.nan))
        return View(lens, tilt, swing, azimuth, height, level, place, max_range, min_range), row

    @staticmethod
    def _map(
        maps: MapMaker,
        frame: Frame,
        view: View,
        sea: Sea,
        image: np.ndarray,
        classes: dict[str, np.ndarray],
    ) -> None:
        if maps.crs and not is_projected(maps.crs):
            # A voyage too long for one grid: each frame goes on its own.
            crs = crs_around(np.array([frame.lon]), np.array([frame.lat]))
            place = Place(crs, *transformer(maps.crs, crs).transform(frame.x, frame.y))
            maps, view = replace(maps, crs=crs), replace(view, place=place)
        sheet = maps.rectify(view, on_map(sea.footprint, view), sea.mask, image, classes)
        if frame.mosaic:
            maps.put_aside(frame.mosaic, frame.Index, sheet)
        else:
            maps.write(frame.label, [sheet], acquired(frame.time))


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value
