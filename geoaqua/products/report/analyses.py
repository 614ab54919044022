"""The report's maps of zones, sites and change."""

from pathlib import Path

import numpy as np

from geoaqua.core.classes import MapClass
from geoaqua.products.contents import FolderContents
from geoaqua.products.ground import Ground
from geoaqua.products.holdings import Holding, crs_of, read_features, shapes_of, stored_layers
from geoaqua.products.report.maps import Map
from geoaqua.products.report.scenes import MAX_PICTURES, MAX_POINTS, MAX_SIDE

_MAX_LABELS = 30
_MAX_MAPS = 6


def analysis_maps(contents: FolderContents) -> dict[Holding, Map]:
    maps = {}
    for analysis in contents.analyses[:_MAX_MAPS]:
        with contents.tolerating(analysis):
            if package := analysis.file(".gpkg"):
                maps[analysis] = _map(analysis, package)
    return maps


def is_outdated(analysis: Holding, contents: FolderContents) -> bool:
    """Whether the maps beside it have been edited, replaced or added to since."""
    for run in (run for run in analysis.record["input"].values() if run["is_here"]):
        areas = {
            scene.name: sum(total.area_m2 for total in digest.totals.values())
            for scene, digest in contents.scenes.items()
            if scene.key == run["model"]
            and (run["is_whole_folder"] or scene.name in run["area_m2"])
        }
        if areas.keys() != run["area_m2"].keys() or not all(
            np.isclose(area, run["area_m2"][name], rtol=1e-5) for name, area in areas.items()
        ):
            return True
    return False


def _map(analysis: Holding, package: Path) -> Map:
    record = analysis.record
    drawn = Map(Ground(crs_of(record["crs"]), record["metres_per_unit"]), record["bounds"])
    paths = [analysis.folder / Path(file).name for file in record["backdrop"]]
    for path in reversed(paths) if len(paths) <= MAX_PICTURES else ():
        if path.exists():
            drawn.add_imagery(path, MAX_SIDE / 2 / len(paths) ** 0.5)
    crs = {layer.name: crs_of(layer.crs) for layer in stored_layers(package)}
    for layer, look in reversed(record["layers"].items()):
        table = read_features(package, layer, [look["field"]])
        shapes, names = shapes_of(table), np.array(table[look["field"]].to_pylist(), str)
        shapes = drawn.ground.near(shapes, crs[layer], record["bounds"])
        legend = [MapClass(**entry) for entry in look["legend"]]
        if look["is_outline"]:
            name, rgb = legend[0].name, legend[0].rgb
            drawn.add_shapes(name, shapes, rgb, MAX_POINTS, names.tolist(), is_filled=False)
            if look["is_labelled"] and len(names) <= _MAX_LABELS:
                drawn.add_labels(shapes, names.tolist())
            continue
        for entry in reversed(legend):
            drawn.add_shapes(entry.name, shapes[names == entry.name], entry.rgb, MAX_POINTS / 2)
    drawn.legend = dict(reversed(drawn.legend.items()))
    return drawn
