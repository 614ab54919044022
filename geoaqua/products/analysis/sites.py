"""Sites: neighbouring structures, with the water between them."""

import math

import numpy as np
import pandas as pd
import shapely

from geoaqua.core.errors import InputError
from geoaqua.products.analysis.inventory import Inventory
from geoaqua.products.analysis.pixel_shapes import PixelShapes
from geoaqua.products.ground import linked_groups, unions

MAX_GAP = 2000
# A gap of exactly so many metres on the map still joins, though the ground differs a little.
_LENIENCE = 1.005
_BATCH = 5000
_NEAREST = 8


def check_gap(gap: float) -> None:
    if not (math.isfinite(gap) and 0 < gap <= MAX_GAP):
        raise InputError(f"gap {gap:g}: give the metres between structures, up to {MAX_GAP:,}.")


def group_sites(farms: pd.DataFrame, gap: float, run: Inventory, names: list[str]) -> pd.DataFrame:
    """A row per site, the largest first, with the columns of each class in `names`.

    A chain of structures with gaps of at most `gap` metres is a site. Its footprint is the
    structures with those gaps filled in.
    """
    ground = run.ground
    shapes, reach = farms["geometry"].to_numpy(), _LENIENCE * gap / ground.metres_per_unit
    site = _neighbourhoods(shapes, reach)
    count = site.max(initial=-1) + 1
    footprints = _footprints(shapes, site, count, reach, run)

    hectares = farms["area_m2"].to_numpy() / 1e4
    columns = {
        "polygons": np.bincount(site, minlength=count),
        "area_ha": np.bincount(site, hectares, count).astype(float),
        "footprint_ha": ground.areas(footprints) / 1e4,
    }
    for name in names:
        own = (farms["class"] == name).to_numpy()
        columns[f"{name}_polygons"] = np.bincount(site[own], minlength=count)
        columns[f"{name}_area_ha"] = np.bincount(site[own], hectares[own], count).astype(float)
    columns["footprint_ha"] = np.maximum(columns["footprint_ha"], columns["area_ha"])
    columns["lon"], columns["lat"] = ground.lonlat(shapely.point_on_surface(footprints)).T.round(6)
    table = pd.DataFrame(columns | {"geometry": footprints})
    table = table.sort_values("area_ha", ascending=False, kind="stable", ignore_index=True)
    table.insert(0, "site", table.index + 1)
    return table


def _footprints(
    shapes: np.ndarray, site: np.ndarray, count: int, reach: float, run: Inventory
) -> np.ndarray:
    footprints, is_left = np.full(count, None, object), np.ones(len(shapes), bool)
    if (pixels := run.pixels) is not None:
        across, down = (int(reach / math.hypot(*step)) for step in pixels.column_vectors[:2])
        pixelated, fits = PixelShapes.of(shapes, pixels, max(across, down))
        footprints = pixelated.grouped(site).closed(across, down).polygons(count)
        is_left = np.isin(site, site[~fits])
    others, own = np.unique(site[is_left], return_inverse=True)
    grown = unions(shapely.buffer(shapes[is_left], reach / 2, join_style="mitre"), own, len(others))
    footprints[others] = shapely.buffer(grown, -reach / 2, join_style="mitre")
    return footprints


def _neighbourhoods(shapes: np.ndarray, reach: float) -> np.ndarray:
    """Distances between shapes are costly, so only pairs that are not yet linked are measured."""
    group = _linked_by_corners(shapes, reach)
    # A link between two groups has an end outside the largest.
    is_asked = group != np.bincount(group, minlength=1).argmax()
    asked, tree = np.flatnonzero(is_asked), shapely.STRtree(shapes)
    links = [np.empty((2, 0), int)]
    for start in range(0, len(asked), _BATCH):
        batch = asked[start : start + _BATCH]
        around = shapely.bounds(shapes[batch]) + np.array([-1, -1, 1, 1]) * reach
        own, other = tree.query(shapely.box(*around.T))
        own = batch[own]
        is_open = (group[own] != group[other]) & ((own < other) | ~is_asked[other])
        pairs = np.stack([own[is_open], other[is_open]])
        links.append(group[pairs[:, shapely.dwithin(*shapes[pairs], reach)]])
    return linked_groups(len(shapes), *np.hstack(links))[group]


def _linked_by_corners(shapes: np.ndarray, reach: float) -> np.ndarray:
    """Groups within which shapes are linked for certain, since one corner of each is."""
    from scipy.spatial import KDTree

    points, owner = shapely.get_coordinates(shapes, return_index=True)
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    corners, owner = points[firsts], owner[firsts]
    nearest = KDTree(corners).query(corners, _NEAREST, distance_upper_bound=reach)[1]
    own, rank = np.nonzero(nearest < len(corners))
    return linked_groups(len(shapes), owner[own], owner[nearest[own, rank]])
