"""Each image of a label set, as a model is fed it, with its labels on the same pixels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import shapely
import xarray as xr
from numpy.typing import NDArray

from geoaqua.core.classes import BACKGROUND, CLOUD, NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.engine.image import fed_shape
from geoaqua.models.card import ModelCard
from geoaqua.sources.metadata import scene_name
from geoaqua.sources.photos import Photo
from geoaqua.sources.reading import Reading
from geoaqua.sources.scene import read_scene
from geoaqua.stages.pixel import prepare
from geoaqua.training.class_table import ClassTable, fold, some
from geoaqua.training.footprints import burn, extent, outline, window_of
from geoaqua.training.label_set import LabelSet
from geoaqua.training.mask_labels import MaskFile
from geoaqua.training.pairing import Pair, is_raster, pair_files
from geoaqua.training.photo_scenes import as_photo, photo_scene
from geoaqua.training.polygon_files import PolygonLayer, PolygonReader
from geoaqua.training.polygon_labels import PolygonLabels, place
from geoaqua.training.tiles import PRESUMED


@dataclass(eq=False)
class LabelledScene:
    """One image and its labels. Nothing is read until it is asked for."""

    path: Path
    scene: xr.Dataset
    bands: list[da.Array | None]
    """The model's bands at the model's resolution; None for one that is absent."""
    grid: Grid
    photo: Photo | None = None
    """Set for a camera's frame, which has no place on a map."""
    masks: list[MaskFile] = field(default_factory=list)
    values: dict[str, int] = field(default_factory=dict)
    polygons: PolygonLabels | None = None
    outside: int = NO_DATA
    """The mask value where there is neither a polygon nor a mask."""
    area: NDArray[np.object_] | None = None
    prediction: MaskFile | None = None
    """The class raster behind a corrected GeoPackage, which shows what was mapped at all."""
    complete: bool = False
    """Whether its background is known to hold no farm of any class, labelled or not."""

    def images(self, windows: Sequence[tuple[slice, slice]]) -> Iterator[NDArray[np.float32]]:
        """Bands x rows x columns. As in `predict`, a gap in one band is a gap in all."""
        present = [index for index, band in enumerate(self.bands) if band is not None]
        stack = da.stack([self.bands[index] for index in present])
        for pixels in dask.compute(*(stack[:, rows, columns] for rows, columns in windows)):
            image = np.full((len(self.bands), *pixels.shape[1:]), np.nan, np.float32)
            image[present] = np.where(np.isfinite(pixels).all(axis=0), pixels, np.nan)
            yield image

    def mask(self, rows: slice, columns: slice) -> NDArray[np.uint8]:
        """Class values, PRESUMED and 255 for a window of the grid."""
        grid = window_of(self.grid, rows, columns)
        if self.polygons and self.outside == PRESUMED:
            mask = self.polygons.surroundings(rows, columns)
        elif self.prediction:
            mapped = dict.fromkeys(self.prediction.labels, BACKGROUND) | {str(CLOUD): NO_DATA}
            mask = self.prediction.read(grid, mapped)
        else:
            mask = np.full(grid.shape, self.outside, np.uint8)
        for file in self.masks:
            part = file.read(grid, self.values)
            mask = np.where(part == NO_DATA, mask, part)
        if self.polygons:
            self.polygons.paint(mask, rows, columns)
        if self.area is not None:
            inside = np.zeros_like(mask)
            burn(self.area, 1, inside, rows.start, columns.start)
            mask[inside == 0] = NO_DATA
        return mask


@dataclass(frozen=True, eq=False)
class _Drawn:
    """The shapes of a layer that belong to one scene, in its pixels."""

    layer: PolygonLayer
    shapes: NDArray[np.object_]
    labels: NDArray[np.str_]
    for_scene: bool
    """Whether the layer was made for this very scene, and does not just lie on its ground."""


def open_image(path: Path, labels: LabelSet, wanted: Sequence[str]) -> xr.Dataset:
    reading = Reading(labels.bands, labels.scale, labels.offset, labels.pixel_size, wanted=wanted)
    return read_scene(path, reading)


def first_bands(labels: LabelSet, preferred: Sequence[str]) -> list[str]:
    """Those of the `preferred` bands that the first image has, or else all of its own."""
    scene = open_image(pair_files(labels.images, labels.labels)[0].image, labels, preferred)
    return [band for band in preferred if band in scene] or [str(band) for band in scene]


def read_label_set(labels: LabelSet, card: ModelCard, table: ClassTable) -> list[LabelledScene]:
    """The images that have labels. New class names go into `table`."""
    note = table.note
    given = {fold(label) for label in labels.classes}
    reader = PolygonReader(
        lambda name: bool(name) and (fold(name) in given or table.find(name) is not None),
        note,
        labels.layer,
        labels.class_field,
    )
    read_layers, open_mask = cache(reader.read), cache(MaskFile.open)
    areas = reader.read(labels.area, outlines=True) if labels.area else []
    pairs = pair_files(labels.images, labels.labels)
    names = {scene_name(str(pair.image)).lower() for pair in pairs}

    found: dict[LabelledScene, list[_Drawn]] = {}
    for pair in filter(lambda pair: pair.labels, pairs):
        if photo := as_photo(pair.image, labels, card):
            scene = fed = photo_scene(photo, photo.size[::-1], labels.scale)
            if not table.scoring:  # scores are taken on the photo's own pixels
                shape = fed_shape(photo.size[::-1], card.feed, card.window)
                fed = photo_scene(photo, shape, labels.scale)
            fed = prepare(fed, card.updated(resolution=None, coarsest_gsd=None))
        else:
            scene = open_image(pair.image, labels, card.bands)
            if card.resolution and card.feed == "tiled" and not Grid.of(scene).has_scale:
                raise InputError(
                    f"{pair.image}: no georeference, so the size of a pixel is unknown. Give it "
                    "in metres with --pixel-size, or for photos of the sea pass --model whitecap."
                )
            fed = prepare(scene, card)
        bands = [fed[band].data if band in fed else None for band in card.bands]
        labelled = LabelledScene(pair.image, scene, bands, Grid.of(fed), photo)
        labelled.masks = list(_masks_on(labelled, pair, open_mask))
        layers = [part for path in pair.labels if not is_raster(path) for part in read_layers(path)]
        drawn = list(_shapes_on(labelled, pair, [x for x in layers if not x.is_area], names))
        if outlines := areas + [layer for layer in layers if layer.is_area]:
            on_grid = partial(place, image=Grid.of(scene), grid=labelled.grid)
            labelled.area = np.concatenate([on_grid(layer) for layer in outlines])
        if labelled.masks or drawn:
            found[labelled] = drawn

    source = some(path.name for path in labels.labels)
    _report_strays(found, pairs, source, note)
    used = {label for scene in found for mask in scene.masks for label in mask.labels}
    used |= {str(label) for parts in found.values() for part in parts for label in part.labels}
    values = table.resolve(used, labels.classes, source)
    for labelled, drawn in found.items():
        labelled.values, labelled.complete = values, labels.coverage == "whole"
        if drawn:
            _add_polygons(labelled, drawn, labels.coverage, note)
    return list(found)


def _masks_on(
    scene: LabelledScene, pair: Pair, open_mask: Callable[[Path], MaskFile]
) -> Iterator[MaskFile]:
    image = Grid.of(scene.scene)
    for path in filter(is_raster, pair.labels if pair.by_name or image.crs else ()):
        mask = open_mask(path)
        if pair.by_name or mask.grid.crs:
            mask = mask.laid_over(image, pair.image.name)
            if outline(mask.grid, image).intersection(extent(image)).area >= 1:
                yield mask


def _shapes_on(
    scene: LabelledScene, pair: Pair, layers: list[PolygonLayer], names: set[str]
) -> Iterator[_Drawn]:
    image, name = Grid.of(scene.scene), scene_name(str(pair.image)).lower()
    for layer in layers:
        names_scenes = not names.isdisjoint(layer.scene_names)
        for_scene = name in layer.scene_names if names_scenes else pair.by_name
        if for_scene or (image.crs and not names_scenes):
            near = layer.around(image)
            shapes = place(replace(layer, shapes=layer.shapes[near]), image, scene.grid)
            mine = shapely.intersects(extent(scene.grid), shapes)
            if names_scenes:  # a polygon added by hand has no scene of its own
                mine &= np.isin(np.char.lower(layer.scenes[near]), [name, ""])
            yield _Drawn(layer, shapes[mine], layer.labels[near[mine]], for_scene)


def _report_strays(
    found: dict[LabelledScene, list[_Drawn]],
    pairs: list[Pair],
    source: str,
    note: Callable[[str], None],
) -> None:
    """Refuse labels that fall on no image, and name the images that have no labels."""
    if not found:
        raise InputError(
            f"{source}: no labels belong to {some(pair.image.name for pair in pairs)}. Give each "
            "file of labels the name of its image, or both the same place on the map."
        )
    parts = [part for drawn in found.values() for part in drawn]
    landed = {part.layer for part in parts if len(part.shapes)}
    for layer in dict.fromkeys(part.layer for part in parts):
        if len(layer.shapes) and layer not in landed:
            crs = f"its CRS is {layer.crs.name}" if layer.crs else "it has no CRS"
            message = f"{layer.source}: none of its polygons lies on an image ({crs})."
            if not landed:
                raise InputError(f"{message} Check the CRS, and that these are the right images.")
            note(message)
    used = {scene.path for scene in found}
    if skipped := [pair.image.name for pair in pairs if pair.image not in used]:
        note(f"Left out, having no labels: {some(skipped)}.")


def _add_polygons(
    scene: LabelledScene, drawn: list[_Drawn], coverage: str, note: Callable[[str], None]
) -> None:
    values = [scene.values[label] for part in drawn for label in part.labels]
    scene.polygons = PolygonLabels([shape for part in drawn for shape in part.shapes], values)
    if small := scene.polygons.too_small(scene.grid):
        note(
            f"{scene.path.name}: {small} of {len(values)} label polygons are smaller or thinner "
            "than a pixel; each counts only where it holds a pixel's centre."
        )
    own = [part.layer for part in drawn if part.for_scene]
    corrected = next((layer for layer in own if layer.predicted), None)
    scene.complete |= corrected is not None or BACKGROUND in values
    if coverage == "drawn" or scene.masks:
        return
    declared_empty = own and not any(len(layer.shapes) for layer in own)
    is_whole = coverage == "whole" or corrected or declared_empty or scene.area is not None
    scene.outside = BACKGROUND if is_whole else PRESUMED
    if corrected:
        raster = corrected.path.with_name(f"{corrected.path.stem}_{corrected.name}.tif")
        scene.prediction = MaskFile.open(raster) if raster.is_file() else None
