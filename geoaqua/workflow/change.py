"""The change in farms between two finished runs."""

from typing import Any

import pandas as pd

from geoaqua.core.classes import MapClass
from geoaqua.core.errors import InputError
from geoaqua.products.analysis.changes import CHANGES, check_comparable, compare
from geoaqua.products.analysis.inventory import Inventory, Run
from geoaqua.products.analysis.publishing import Analysis, Figure, StyledLayer
from geoaqua.products.analysis.zone_files import Zones
from geoaqua.products.analysis.zoning import Zoning
from geoaqua.products.ground import Ground
from geoaqua.products.holdings import days
from geoaqua.workflow.zones import Findings, Folder, concluded, zone_layer, zone_table

MAX_DRIFT = 20
_COLOURS = dict(zip(CHANGES, ("00E5FF", "FF3B30", "F5EFC9", "8A8F98"), strict=True))
_LEGEND = [MapClass(value=1, name=name, color_hint=colour) for name, colour in _COLOURS.items()]


def change(
    before: Run,
    after: Run,
    folder: Folder = None,
    *,
    drift: float = 1,
    any_model: bool = False,
    any_season: bool = False,
    zones: Any = None,
    field: str | None = None,
    encoding: str | None = None,
    model: str | None = None,
    name: str = "change",
    overwrite: bool = False,
) -> Findings:
    """New, removed and persisting farms. Ground that either run did not see is never a change.

    Args:
        before: An output folder of `predict`, or one scene's NAME.gpkg in it.
        after: The same of a later time.
        folder: Where to write the table, the layer, the report and the project.
        drift: How many pixels a farm may have moved.
        any_model: Compare the maps of different models too.
        any_season: Compare scenes of different seasons too, or without dates.
        zones: Also give the change in each of these. The rest is as in `zone_statistics`.
    """
    check_drift(drift)
    old, new = _on_one_ground(Inventory.of(before, model), Inventory.of(after, model))
    notes = check_comparable(old, new, any_model=any_model, any_season=any_season)
    if not all(scene.has_cloud_mask for scene in old.scenes + new.scenes):
        notes.append("Not every scene came with a cloud mask. Cloud there can pass for change.")
    read = None if zones is None else Zones.of(zones, field, encoding)
    zoning = Zoning(read, new) if read else None
    farms = compare(old, new, drift)

    analysis = Analysis(
        "change",
        name,
        "Change",
        f"from {_when(old)} to {_when(new)}",
        f"A farm persists if most of it lies within {drift:g} px of where it was. It is unseen, "
        "and no change, if it is in one run only and the other has cloud or no data there. "
        "The change of persisting farms is their growth, which includes the model's noise.",
        {"after": new, "before": old},
        {"drift": drift, "any_model": any_model, "any_season": any_season},
        {".csv": _by_class(farms, [entry.name for entry in new.classes])},
        notes=notes,
    )
    if read and zoning:
        table = _by_zone(farms, zoning, zone_table(read, zoning, old, new))
        analysis.tables["_zones.csv"], analysis.layers["zones"] = table, zone_layer(read, table)
        analysis.settings |= {"zones": read.label, "field": read.field}
        analysis.notes += read.notes
    analysis.layers["change"] = StyledLayer("change", farms, new.ground.crs, "change", _LEGEND)
    for kind, colour in _COLOURS.items():
        areas = farms["area_m2"][farms["change"] == kind]
        label = f"{kind}, {len(areas):,} polygon{'s' * (len(areas) != 1)}"
        analysis.figures.append(Figure(float(areas.sum()) / 1e4, "ha", label, f"#{colour}"))
    return concluded(analysis, folder, overwrite)


def check_drift(drift: float) -> None:
    if not 0 <= drift <= MAX_DRIFT:
        raise InputError(f"drift {drift:g}: give pixels, from 0 to {MAX_DRIFT}.")


def _on_one_ground(old: Inventory, new: Inventory) -> tuple[Inventory, Inventory]:
    grids = [scene.grid for scene in new.scenes + old.scenes]
    is_placed = all(grid.is_on_earth for grid in grids)
    if not is_placed and any(grid != grids[0] for grid in grids):
        raise InputError(
            f"{old.label} and {new.label}: without a CRS, only images of the same size and "
            "pixels can be compared. Georeference them."
        )
    ground = Ground.under(grids)
    return old.on(ground), new.on(ground)


def _when(run: Inventory) -> str:
    known = sorted(day for one in run.scenes if one.acquired for day in one.acquired.split("/"))
    return days(f"{known[0]}/{known[-1]}").replace(" to ", "/") if known else run.scenes[0].name


def _by_class(farms: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    rows = []
    for name in dict.fromkeys([*classes, *sorted(farms["class"].unique())]):
        for kind in CHANGES:
            own = farms[(farms["class"] == name) & (farms["change"] == kind)]
            rows.append((name, kind, len(own), *own[["area_m2", "change_m2"]].sum() / 1e4))
    return pd.DataFrame(rows, columns=["class", "change", "polygons", "area_ha", "change_ha"])


def _by_zone(farms: pd.DataFrame, zoning: Zoning, table: pd.DataFrame) -> pd.DataFrame:
    shares = zoning.shares(farms["geometry"].to_numpy())
    for kind in CHANGES:
        own = shares[(farms["change"] == kind).to_numpy()[shares["shape"]]]
        table[kind] = zoning.totals(own)
        table[f"{kind}_ha"] = zoning.totals(own, farms["area_m2"].to_numpy() / 1e4)
    return table.assign(change_ha=zoning.totals(shares, farms["change_m2"].to_numpy() / 1e4))
