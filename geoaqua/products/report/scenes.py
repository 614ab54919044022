"""The report's part on scenes: totals, maps, and the polygons most worth a look."""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image

from geoaqua.core.classes import MapClass
from geoaqua.core.grid import transformer
from geoaqua.products.contents import FolderContents
from geoaqua.products.digests import DOUBTS, Doubt, SceneDigest, Total
from geoaqua.products.ground import Ground, do_overlap
from geoaqua.products.holdings import (
    Holding,
    days,
    grid_of,
    is_tile_model,
    opened,
    outline_of,
    shapes_of,
    shown_classes,
)
from geoaqua.products.report.maps import MAX_TIPS, Map, address_of
from geoaqua.products.styles import GUIDE_COLOUR
from geoaqua.products.written_layer import written_layer

MAX_MAPS = 4
# What the maps of one section share. These bound the page's size and the time that it takes.
MAX_SIDE = 2800
MAX_POINTS = 300_000
MAX_PICTURES = 40
_MAX_POLYGONS = 20_000
_FEWEST_POINTS = 5  # of a polygon
_THUMBNAIL = 144
_MAX_GAIN = 4
_THUMBNAIL_PIXELS = 40  # of the scene, at least


@dataclass
class ModelSection:
    """One model's results, over all scenes."""

    name: str
    classes: list[MapClass]
    scenes: dict[Holding, SceneDigest]
    totals: dict[str, Total]
    scenes_overlap: bool
    maps: list[Map]

    @property
    def is_edited(self) -> bool:
        return any(one.is_edited for one in self.scenes.values())

    @property
    def unmasked(self) -> list[Holding]:
        """The scenes whose input had no cloud flags, or whose flags were not used."""
        return [
            scene
            for scene, digest in self.scenes.items()
            if not digest.cloud and not scene.has_cloud_mask
        ]

    @property
    def is_close_up(self) -> bool:
        """Whether pixels are under a metre, as a drone's: below cloud, and too few for hectares."""
        return all(
            (scene.models[0]["card"].get("coarsest_gsd") or max(scene.grid.pixel_size)) < 1
            for scene in self.scenes
        )

    @property
    def fractions(self) -> dict[str, float]:
        """Each class's share of the sea, where every scene tells."""
        found = {}
        for name, total in self.totals.items():
            own = [(scene, scene.totals.get(name)) for scene in self.scenes.values()]
            # A scene with none of the class does not tell its sea's area; all of it counts.
            seas = [
                one.area_m2 / one.fraction
                if one.fraction
                else scene.area_m2 * (1 - (scene.unseen or 0))
                for scene, one in own
                if one and one.fraction is not None
            ]
            if len(seas) == len(own) and sum(seas) > 0:
                found[name] = total.area_m2 / sum(seas)
        return found

    @property
    def view_m2(self) -> dict[str, float] | None:
        """The ground that was `seen`, under `cloud` and `unseen`, where the rasters tell."""
        shares = [
            np.array([1 - one.cloud - one.unseen, one.cloud, one.unseen]) * one.area_m2
            for one in self.scenes.values()
            if one.cloud is not None and one.unseen is not None
        ]
        if len(shares) < len(self.scenes):
            return None
        return dict(zip(("seen", "cloud", "unseen"), np.sum(shares, axis=0), strict=True))


class Thumbnail(NamedTuple):
    scene: str
    doubt: Doubt
    address: str
    outline: str  # in hundredths of the picture
    place: str


def model_sections(contents: FolderContents) -> list[ModelSection]:
    sections = []
    by_model = sorted(contents.scenes, key=lambda scene: scene.key)
    for name, members in groupby(by_model, key=lambda scene: scene.key):
        scenes = {scene: contents.scenes[scene] for scene in members}
        totals: dict[str, Total] = {}
        for kind, one in (pair for found in scenes.values() for pair in found.totals.items()):
            total = totals.setdefault(kind, Total(polygons=0, area_m2=0))
            total.polygons += one.polygons
            total.area_m2 += one.area_m2

        is_tiled = is_tile_model(next(iter(scenes)).models[0]["card"])
        totals = {kind: one for kind, one in totals.items() if one.polygons or not is_tiled}

        placed = [scene for scene in scenes if scene.grid.is_on_earth]
        maps, overlap = [], False
        if len(placed) > 1:
            ground = Ground.under([scene.grid for scene in placed])
            edges = np.array([ground.take(outline_of(s.grid), s.grid.crs) for s in placed])
            overlap = do_overlap(edges)
            if len(scenes) > MAX_MAPS:
                maps.append(_overview(contents, placed, ground, edges))
        richest = sorted(scenes, key=lambda scene: -_polygon_count(scenes[scene]))[:MAX_MAPS]
        for scene in (scene for scene in scenes if scene in richest):
            with contents.tolerating(scene):
                maps.append(_scene_map(scene, scenes[scene], 1 / len(richest)))
        classes = shown_classes(richest[0].models[0]["card"])
        sections.append(ModelSection(name, classes, scenes, totals, overlap, maps))
    return sections


def thumbnails(contents: FolderContents) -> list[Thumbnail]:
    found = []
    for scene, doubt in [pair for pair in contents.doubts if pair[0].preview][:DOUBTS]:
        with contents.tolerating(scene):
            found.append(_thumbnail(scene, doubt))
    return found


def area_text(area_m2: float) -> str:
    return f"{area_m2 / 1e4:,.2f} ha" if area_m2 >= 100 else f"{area_m2:.2g} m²"


def _polygon_count(digest: SceneDigest) -> int:
    return sum(total.polygons for total in digest.totals.values())


def _overview(
    contents: FolderContents, scenes: list[Holding], ground: Ground, edges: np.ndarray
) -> Map:
    drawn = Map(ground, shapely.total_bounds(edges), f"All {len(scenes):,} scenes")
    for scene in scenes if len(scenes) <= MAX_PICTURES else ():
        if scene.preview:
            with contents.tolerating(scene):
                drawn.add_imagery(scene.preview, MAX_SIDE / 2 / len(scenes) ** 0.5)
    totals = [contents.scenes[scene].totals.values() for scene in scenes]
    areas = np.array([sum(total.area_m2 for total in own) for own in totals])
    tips = [f"{one.name}: {area / 1e4:,.2f} ha" for one, area in zip(scenes, areas, strict=True)]
    drawn.add_shapes("scene", edges, (160, 175, 185), MAX_POINTS, tips, is_filled=False)
    if areas.any():
        across = np.ptp(np.reshape(drawn.bounds, (2, 2)), axis=0).max()
        widest = np.clip(np.sqrt(shapely.area(edges).min()) / 2.5, across / 150, across / 25)
        discs = shapely.buffer(shapely.centroid(edges), widest * np.sqrt(areas / areas.max()))
        label = f"area found, up to {areas.max() / 1e4:,.0f} ha"
        drawn.add_shapes(label, discs, GUIDE_COLOUR, MAX_POINTS, tips)
    return drawn


def _scene_map(scene: Holding, digest: SceneDigest, share: float) -> Map:
    """`share` is its part of the section's limits."""
    ground, side = Ground.under([scene.grid]), MAX_SIDE * share**0.5
    caption = ", ".join(filter(None, [scene.name, days(scene.acquired)]))
    drawn = Map(ground, ground.take(outline_of(scene.grid), scene.grid.crs).bounds, caption)
    classes = shown_classes(scene.models[0]["card"])
    if scene.preview:
        drawn.add_imagery(scene.preview, side)
    else:
        drawn.caption += ". The folder has no imagery of it."
    is_crowded = _polygon_count(digest) > _MAX_POLYGONS * share
    if scene.raster and (is_crowded or not scene.polygons):
        drawn.add_classes(scene.raster, classes, side)
        return drawn
    if scene.raster and digest.cloud:
        drawn.add_classes(scene.raster, [], side)
    if scene.polygons:
        _add_polygons(drawn, scene, digest, classes, MAX_POINTS * share)
    return drawn


def _add_polygons(
    drawn: Map, scene: Holding, digest: SceneDigest, classes: list[MapClass], max_points: float
) -> None:
    ground, crs = drawn.ground, scene.grid.crs
    with written_layer(scene) as layer:
        if not layer:
            table = scene.read_polygons(["class"])
            shapes, names = shapes_of(table), table["class"].to_numpy()
        for entry in classes:
            count = digest.totals[entry.name].polygons if entry.name in digest.totals else 0
            if layer and count * _FEWEST_POINTS > max_points:  # Dots need no shapes.
                x, y = layer.centres(entry.name).T
                if crs != ground.crs:
                    x, y = transformer(crs, ground.crs).transform(x, y)
                drawn.add_dots(entry.name, np.column_stack([x, y]), entry.rgb)
                continue
            own = layer.shapes(entry.name) if layer else shapes[names == entry.name]
            own = ground.take(own, crs)
            areas = ground.areas(own) if len(own) <= MAX_TIPS else ()
            tips = [f"{entry.name}, {area_text(area)}" for area in areas]
            drawn.add_shapes(entry.name, own, entry.rgb, max_points, tips)


def _thumbnail(scene: Holding, doubt: Doubt) -> Thumbnail:
    assert scene.preview
    with opened(scene.preview) as raster:
        grid = grid_of(raster)
        corners = np.column_stack(grid.to_pixel(*np.transpose(doubt.corners)))
        centre = corners.mean(axis=0)
        side = max(int(1.5 * np.ptp(corners, axis=0).max()), _THUMBNAIL_PIXELS)
        # At the scene's edge the view slides inwards.
        sides = np.minimum(side, grid.shape[::-1])
        origin = (centre - sides / 2).round().clip(0, grid.shape[::-1] - sides)
        (left, top), (wide, high) = origin.tolist(), sides.tolist()
        shrink = -(-side // _THUMBNAIL)
        colours = raster.read(
            window=((top, top + high), (left, left + wide)),
            out_shape=(3, max(high // shrink, 1), max(wide // shrink, 1)),
        )
    # More contrast shows a faint raft; too much would turn calm water into noise.
    light = colours.mean(axis=0)
    gain = np.clip(30 / (light.std() + 1), 1, _MAX_GAIN)
    colours = (colours + (gain - 1) * (light - light.mean())).clip(0, 255).astype(np.uint8)
    picture = Image.merge("RGB", list(map(Image.fromarray, colours)))
    picture = picture.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BICUBIC)
    # Clear of the polygon, so that the line hides none of it.
    around = shapely.MultiPoint(corners).convex_hull.buffer(side / 25, join_style="mitre")
    points = (shapely.get_coordinates(around) - origin) / sides * 100
    place = "{:,.0f}, {:,.0f}".format(*grid.to_map(*centre))
    if grid.is_on_earth:
        place = "{1:.5f}, {0:.5f}".format(*grid.to_lonlat(*centre))
    outline = " ".join(f"{value:.1f}" for value in points.ravel())
    return Thumbnail(scene.name, doubt, address_of(picture), outline, place)
