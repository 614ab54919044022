"""One GeoPackage with the polygons of every scene in a folder."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyproj
import shapely

from geoaqua.core.blocks import token
from geoaqua.core.errors import InputError
from geoaqua.core.files import writing_to
from geoaqua.products.feature_rows import FeatureRows
from geoaqua.products.features import SCHEMA
from geoaqua.products.holdings import Holding, find_holdings, reprojected, shapes_of, shown_classes
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.saved_farms import SavedFarms
from geoaqua.products.styles import legend_style
from geoaqua.products.vector_files import VectorLayer, geopackage_layers, new_layer
from geoaqua.products.writer import WRITE_FAILURES, Written

MERGED = "merged"
_LONLAT = pyproj.CRS(4326)


class DraftLayer(NamedTuple):
    """A GeoPackage that holds one finished layer."""

    path: Path
    stamps: list[str]  # of its scenes


def write_merged(folder: Path, ready: DraftLayer | None = None) -> tuple[Written, dict[str, str]]:
    """Writes merged.gpkg, a layer per model, if the folder holds several scenes with a CRS.

    It follows the scenes' files, edits included. Also returns why any scene is left out.
    `ready` serves as the first layer if its scenes are still those.
    """
    holdings, _ = find_holdings(folder)
    scenes = list(filter(is_merged, holdings))
    earlier = {one.kind for one in holdings if one.name.lower() == MERGED}
    is_wanted = len({scene.name for scene in scenes}) > 1 or (scenes and earlier)
    if not is_wanted or earlier - {MERGED}:  # The name may have been given to an input.
        return Written(), {}
    path, key = folder / f"{MERGED}.gpkg", token([scene.stamp for scene in scenes])
    layers: dict[str, list[Holding]] = defaultdict(list)
    for scene in scenes:
        layers[scene.key].append(scene)
    with writing_to(folder, *WRITE_FAILURES), OutputFolder.claim(folder, MERGED) as output:
        if path.exists() and output.recorded_key(MERGED, path.name) == key:
            return Written(kept=[path]), output.provenance["results"][MERGED]["left_out"]
        geopackage_layers(path)  # refuses one that is open in another program
        left_out: dict[str, str] = {}
        for number, parts in enumerate(layers.values()):
            if ready and not number and ready.stamps == [scene.stamp for scene in parts]:
                ready.path.rename(output.drafts / path.name)
                continue
            crs = parts[0].grid.crs if len({one.grid.crs for one in parts}) == 1 else _LONLAT
            left_out |= draft_layer(output.drafts / path.name, parts[0], parts, crs)
        record = {
            "kind": MERGED,
            "layers": {model: [one.name for one in parts] for model, parts in layers.items()},
            "left_out": left_out,
            "products": {path.name: key},
        }
        return Written([path], backups=output.publish({MERGED: record}, {path.name})), left_out


def is_merged(holding: Holding) -> bool:
    return bool(holding.kind == "scene" and holding.polygons and holding.grid.crs)


def draft_layer(
    path: Path, first: Holding, scenes: Iterable[Holding], crs: pyproj.CRS | None
) -> dict[str, str]:
    """With the name and style of the `first` scene. Returns why any scene is left out."""
    style = legend_style(shown_classes(first.record["model"]["card"]))
    with new_layer(path, VectorLayer(first.key, SCHEMA, crs, style)) as rows:
        return {one.name: cause for one in scenes if (cause := _add_scene(rows, one, crs))}


def _add_scene(rows: FeatureRows, scene: Holding, crs: pyproj.CRS | None) -> str | None:
    """Returns why it cannot be added, if so."""
    try:
        if scene.grid.crs == crs and (path := scene.unedited_package) and rows.copy(path):
            return None
        table = SavedFarms.of(scene, SCHEMA.names[:-1]).table.cast(SCHEMA)
    except (InputError, pa.ArrowException) as error:  # The user may have changed its fields.
        return str(error)
    if scene.grid.crs != crs:
        shapes = reprojected(shapes_of(table), scene.grid.crs, crs)
        west, _, east, _ = shapely.bounds(shapes).T
        across = east - west > 180  # the antimeridian; their longitudes go on past 180
        shapes[across] = shapely.transform(
            shapes[across], lambda x, y: (x % 360, y), interleaved=False
        )
        wkb = pa.array(shapely.to_wkb(shapes), pa.binary())
        table = table.set_column(len(SCHEMA) - 1, "geometry", wkb)
    rows.add(table)
    return None
