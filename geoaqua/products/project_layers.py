"""Which layers a folder's QGIS project has, in which groups, and where it opens."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pyproj

from geoaqua.core.grid import transformer
from geoaqua.products.contents import FolderContents
from geoaqua.products.digests import RecordingDigest, SceneDigest
from geoaqua.products.holdings import (
    Holding,
    crs_of,
    grid_of,
    opened,
    outline_of,
    shown_classes,
    stored_layers,
)
from geoaqua.products.qgis_project import Bounds, Group, ProjectLayer, Slider, project_file
from geoaqua.products.styles import (
    GUIDE_COLOUR,
    colour_style,
    during,
    legend_style,
    outline_style,
)

# From the top of the map down, so that no scene's imagery hides another's polygons.
_GROUPS = ("Change", "Zones", "Sites", "Frames", "Polygons", "Classes", "Imagery")
_CLASS_OPACITY = 0.6
_COMPOSITE_WHITE = 2000  # reflectance x 10000
_MARGIN = 0.03
_FURTHEST = 2e6  # map units; a local CRS is of no use beyond
_legend_style = lru_cache(legend_style)  # Hundreds of scenes share a few.


def qgis_project(contents: FolderContents, title: str) -> bytes:
    layout = _Layout()
    for holding in contents.holdings:
        with contents.tolerating(holding):
            if holding in contents.scenes:
                layout.add_scene(holding, contents.scenes[holding])
            elif holding in contents.recordings:
                layout.add_recording(holding, contents.recordings[holding])
            elif holding in contents.analyses:
                layout.add_analysis(holding)
            else:
                layout.add_composite(holding)
    groups = [Group(name, list(layout.groups[name].values())) for name in _GROUPS]
    return project_file(title, groups, *layout.view(), _slider(contents))


class _Layout:
    def __init__(self) -> None:
        # Members by their source, since a scene's models share its imagery.
        self.groups: dict[str, dict[str, ProjectLayer | Group]] = defaultdict(dict)
        self._places: dict[pyproj.CRS | None, list[Bounds]] = defaultdict(list)

    def add_scene(self, scene: Holding, digest: SceneDigest) -> None:
        crs, title = scene.grid.crs, f"{scene.name}: {scene.key}"
        classes = tuple(shown_classes(scene.models[0]["card"]))
        self._places[crs].append(outline_of(scene.grid).bounds)
        polygons = self._vector_layers(
            scene, {scene.key: title}, {scene.key: _legend_style(classes)}
        )
        for layer in polygons:
            self._add("Polygons", layer)
        if scene.raster:
            style = _legend_style(classes, has_cloud=bool(digest.cloud), opacity=_CLASS_OPACITY)
            # Under its own polygons it would only hide the imagery, unless it has cloud to show.
            is_visible = bool(digest.cloud) or not polygons
            self._add(
                "Classes", ProjectLayer(title, scene.raster.name, crs, style, None, is_visible)
            )
        if scene.preview:
            self._add("Imagery", ProjectLayer(scene.name, scene.preview.name, crs, colour_style()))

    def add_recording(self, recording: Holding, digest: RecordingDigest) -> None:
        cards = {name: model["card"] for name, model in recording.record["models"].items()}
        styles = {name: legend_style(shown_classes(card)) for name, card in cards.items()}
        layers = self._vector_layers(recording, None, styles)
        members: list[ProjectLayer | Group] = list(layers)
        # The slider shows one point of the track at a time.
        style = outline_style(GUIDE_COLOUR, symbol="marker")
        members += [
            ProjectLayer("whole track", layer.source, layer.crs, style, "Point")
            for layer in layers
            if layer.geometry == "Point"
        ]
        for name in [*cards, "rectified"]:
            if maps := self._maps(recording, name, digest):
                some = f" ({len(maps)} of {digest.map_count:,})" * (len(maps) < digest.map_count)
                title = f"{name} maps{some}" if name in cards else f"imagery{some}"
                members.append(Group(title, maps, is_visible=name not in cards or not layers))
        self.groups["Frames"][recording.name] = Group(recording.name, members)

    def add_analysis(self, analysis: Holding) -> None:
        crs = crs_of(analysis.record["crs"])
        self._places[crs].append(analysis.record["bounds"])
        titles = {name: look["title"] for name, look in analysis.record["layers"].items()}
        for layer in self._vector_layers(analysis, titles, {}):
            self._add(analysis.kind.title(), layer)
        for file, title in analysis.record["imagery"].items():
            if (path := analysis.folder / Path(file).name).exists():
                with opened(path) as raster:
                    layer = ProjectLayer(title, path.name, grid_of(raster).crs, colour_style())
                self._add("Imagery", layer)

    def add_composite(self, composite: Holding) -> None:
        path = composite.files[0]
        with opened(path) as raster:
            grid, names = grid_of(raster), raster.descriptions
        colours = ("red", "green", "blue")
        bands = [names.index(name) + 1 if set(colours) <= set(names) else 1 for name in colours]
        self._places[grid.crs].append(outline_of(grid).bounds)
        style = colour_style(bands, _COMPOSITE_WHITE)
        self._add("Imagery", ProjectLayer(composite.name, path.name, grid.crs, style))

    def view(self) -> tuple[pyproj.CRS | None, Bounds | None]:
        """The CRS of most results, and all that lies within its reach."""
        if not self._places:
            return None, None
        crs = max(self._places, key=lambda crs: (crs is not None, len(self._places[crs])))
        boxes = [_around(np.array(self._places[crs]))]
        for own, places in self._places.items():  # One CRS may be here in several spellings.
            if own and crs and own.geodetic_crs and crs.geodetic_crs:
                boxes.append(transformer(own, crs).transform_bounds(*_around(np.array(places))))
        is_near = (np.abs(np.subtract(boxes, boxes[0])) < _FURTHEST).all(axis=1)
        west, south, east, north = _around(np.array(boxes)[is_near])
        margin = _MARGIN * max(east - west, north - south) or 1
        return crs, (west - margin, south - margin, east + margin, north + margin)

    def _add(self, group: str, layer: ProjectLayer) -> None:
        self.groups[group].setdefault(layer.source, layer)

    def _vector_layers(
        self, holding: Holding, titles: dict[str, str] | None, styles: dict[str, str]
    ) -> list[ProjectLayer]:
        """The layers in `titles`, or else all of them. Few builds of QGIS read GeoParquet."""
        layers = []
        if package := holding.file(".gpkg"):
            for layer in stored_layers(package):
                if titles is None or layer.name in titles:
                    crs, title = crs_of(layer.crs), (titles or {}).get(layer.name, layer.name)
                    style = layer.style or styles.get(layer.name) or outline_style(GUIDE_COLOUR)
                    fromstring(style)  # A damaged one fails here, and not the whole project.
                    shape = "Point" if "POINT" in layer.geometry_type.upper() else "Polygon"
                    source = f"{package.name}|layername={layer.name}"
                    layers.append(ProjectLayer(title, source, crs, style, shape))
                    if layer.bounds and holding.kind == "frames":
                        self._places[crs].append(layer.bounds)
            return layers
        own = holding.grid.crs if holding.kind == "scene" else crs_of(holding.record["crs"])
        for name, style in styles.items():
            if path := holding.file(f"_{name}.shp") or holding.file(f"_{name}.geojson"):
                crs = own if path.suffix == ".shp" else crs_of("EPSG:4326")
                title = (titles or {}).get(name, name)
                layers.append(ProjectLayer(title, path.name, crs, style, "Polygon"))
        return layers

    def _maps(
        self, recording: Holding, name: str, digest: RecordingDigest
    ) -> list[ProjectLayer | Group]:
        if not (folder := recording.file(f"_{name}")):
            return []
        files = [file for file in digest.maps if (folder / file).exists()]
        if not files:
            return []
        with opened(folder / files[0]) as raster:
            grid, white = grid_of(raster), int(np.iinfo(raster.dtypes[0]).max)
        self._places[grid.crs].append(outline_of(grid).bounds)
        style = colour_style(white=white)
        if model := recording.record["models"].get(name):
            style = legend_style(shown_classes(model["card"]), has_cloud=False)
        return [
            ProjectLayer(
                Path(file).stem, f"{folder.name}/{file}", grid.crs, during(style, digest.maps[file])
            )
            for file in files
        ]


def _around(boxes: np.ndarray) -> Bounds:
    west, south = boxes[:, :2].min(axis=0).tolist()
    east, north = boxes[:, 2:].max(axis=0).tolist()
    return west, south, east, north


def _slider(contents: FolderContents) -> Slider | None:
    timed = [
        Slider(one.start, one.end, one.step_seconds)
        for one in contents.recordings.values()
        if one.start and one.end
    ]
    if not timed:
        return None
    start, end = min(one.start for one in timed), max(one.end for one in timed)
    return Slider(start, end, min(one.step_seconds for one in timed))
