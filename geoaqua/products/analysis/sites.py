"""Sites: neighbouring structures, with the water between them."""

import math

import numpy as np
import pandas as pd
import shapely

from geoaqua.core.errors import InputError
from geoaqua.products.ground import Ground, linked_groups, unions

MAX_GAP = 2000
# A gap of exactly so many metres on the map still joins, though the ground differs a little.
_LENIENCE = 1.005
_BATCH = 5000


def check_gap(gap: float) -> None:
    if not (math.isfinite(gap) and 0 < gap <= MAX_GAP):
        raise InputError(f"gap {gap:g}: give the metres between structures, up to {MAX_GAP:,}.")


def group_sites(farms: pd.DataFrame, gap: float, ground: Ground, names: list[str]) -> pd.DataFrame:
    """A row per site, the largest first, with the columns of each class in `names`.

    A chain of structures with gaps of at most `gap` metres is a site. Its footprint is the
    structures with those gaps filled in.
    """
    shapes, reach = farms["geometry"].to_numpy(), _LENIENCE * gap / ground.metres_per_unit
    site = _neighbourhoods(shapes, reach)
    count = site.max(initial=-1) + 1
    grown = unions(shapely.buffer(shapes, reach / 2, join_style="mitre"), site, count)
    footprints = shapely.buffer(grown, -reach / 2, join_style="mitre")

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


def _neighbourhoods(shapes: np.ndarray, reach: float) -> np.ndarray:
    """Only one link to each neighbouring group is kept, as a wide gap makes very many pairs."""
    tree, links = shapely.STRtree(shapes), [np.empty((2, 0), int)]
    for start in range(0, len(shapes), _BATCH):
        own, other = tree.query(shapes[start : start + _BATCH], "dwithin", reach)
        members, pairs = np.unique([own + start, other], return_inverse=True)
        groups = linked_groups(len(members), *pairs.reshape(2, -1))
        leaders = np.unique(groups, return_index=True)[1]
        links.append(np.stack([members, members[leaders[groups]]]))
    return linked_groups(len(shapes), *np.hstack(links))
