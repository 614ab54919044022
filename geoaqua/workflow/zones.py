"""Statistics of a finished run by the user's zones, and by site."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd

from geoaqua.core.classes import MapClass
from geoaqua.core.errors import InputError
from geoaqua.core.files import check_name
from geoaqua.products.analysis.inventory import Inventory, Run
from geoaqua.products.analysis.publishing import Analysis, Figure, StyledLayer
from geoaqua.products.analysis.sites import check_gap, group_sites
from geoaqua.products.analysis.zone_files import Zones
from geoaqua.products.analysis.zoning import Zoning
from geoaqua.products.destination import bucket_url
from geoaqua.products.ground import true_areas
from geoaqua.products.writer import Written
from geoaqua.workflow.handover import hand_over

Folder = str | os.PathLike[str] | None

DEFAULT_GAP = 100.0
_ZONE = MapClass(value=1, name="zone", color_hint="FFFFFF")
_SITE = MapClass(value=1, name="site", color_hint="4DE3FF")
_OUTSIDE = [
    MapClass(value=1, name="outside", color_hint="FF2BD6"),
    MapClass(value=2, name="partly outside", color_hint="B48CFF"),
]
_OVERLAP_NOTE = "Scenes overlap. Each place is counted once, from the newest scene that shows it."


@dataclass
class Findings:
    """What `zone_statistics`, `sites` and `change` give."""

    # NAME.csv, and the layers of NAME.gpkg by name.
    table: pd.DataFrame
    layers: dict[str, geopandas.GeoDataFrame]
    notes: list[str]
    # The change in each zone, where `change` was given zones.
    by_zone: pd.DataFrame | None = None
    # None without a folder to write to.
    written: Written | None = None


def zone_statistics(
    run: Run,
    zones: Any,
    folder: Folder = None,
    *,
    field: str | None = None,
    encoding: str | None = None,
    site_gap: float | None = None,
    model: str | None = None,
    name: str | None = None,
    overwrite: bool = False,
) -> Findings:
    """Hectares and counts in each zone, and the farms outside them all.

    Args:
        run: An output folder of `predict`, or one scene's NAME.gpkg in it.
        zones: A vector file, or a GeoDataFrame.
        folder: Where to write the table, the layers, the report and the project.
        field: The field with the zones' names. By default the likeliest.
        encoding: Of a shapefile that does not state it, such as "gbk".
        site_gap: Also count sites, whose structures are at most so many metres apart.
        model: Whose map to use, where the run has several.
        name: The NAME of the files. By default "zones_" and the file's name.
    """
    if site_gap is not None:
        check_gap(site_gap)
    inventory, read = Inventory.of(run, model), Zones.of(zones, field, encoding)
    zoning, farms = Zoning(read, inventory), inventory.farms()
    shares = zoning.shares(farms["geometry"].to_numpy())
    hectares, names = farms["area_m2"].to_numpy() / 1e4, _class_names(inventory, farms)

    table = zone_table(read, zoning, inventory)
    table["polygons"], table["area_ha"] = zoning.totals(shares), zoning.totals(shares, hectares)
    for kind in names:
        own = shares[(farms["class"] == kind).to_numpy()[shares["shape"]]]
        table[f"{kind}_polygons"] = zoning.totals(own)
        table[f"{kind}_area_ha"] = zoning.totals(own, hectares)

    beyond = shares[shares["zone"] == len(read.names)]
    outside = farms.iloc[beyond["shape"]].drop(columns="is_small").reset_index(drop=True)
    share = beyond["share"].to_numpy()
    outside.insert(0, "place", np.where(share.round(6) < 1, _OUTSIDE[1].name, _OUTSIDE[0].name))
    outside.insert(3, "outside_m2", share * outside["area_m2"])

    stem = re.sub(r"[^\w.+-]+", "_", Path(read.label).stem) if Path(read.label).suffix else "table"
    analysis = Analysis(
        "zones",
        name or f"zones_{stem}",
        "By zone",
        ", by ".join(filter(None, [read.label, read.field])),
        "Area is split along the zones' boundaries. A polygon counts where most of it lies. "
        "Seen is the part of a zone that was in a scene and free of cloud; nothing is known "
        "of the rest.",
        {"imagery": inventory},
        {"zones": read.label, "field": read.field, "site_gap": site_gap},
        notes=read.notes + [_OVERLAP_NOTE] * inventory.overlaps,
    )
    crs, found = inventory.ground.crs, None
    if site_gap is not None:
        found = group_sites(farms, site_gap, inventory, names)
        spread = zoning.shares(found["geometry"].to_numpy())
        table["sites"] = zoning.totals(spread)
        table["footprint_ha"] = zoning.totals(spread, found["footprint_ha"].to_numpy())
    analysis.tables[".csv"] = table
    analysis.layers["zones"] = zone_layer(read, table)
    analysis.layers["outside"] = StyledLayer("outside all zones", outside, crs, "place", _OUTSIDE)
    if found is not None:
        analysis.layers["sites"] = StyledLayer("sites", found, crs, "site", [_SITE], True)
    last = table.iloc[-1]
    analysis.figures = [
        Figure(
            int((table["area_ha"][:-1] > 0).sum()), "", f"of {len(read.names):,} zones have farms"
        ),
        Figure(max(float(hectares.sum() - last["area_ha"]), 0.0), "ha", "within a zone"),
        Figure(float(last["area_ha"]), "ha", "outside all zones", f"#{_OUTSIDE[0].color_hint}"),
        Figure(int(last["polygons"]), "", "polygons mostly outside"),
    ]
    return concluded(analysis, folder, overwrite)


def sites(
    run: Run,
    folder: Folder = None,
    *,
    gap: float = DEFAULT_GAP,
    model: str | None = None,
    name: str = "sites",
    overwrite: bool = False,
) -> Findings:
    """Groups structures at most `gap` metres apart. The rest is as in `zone_statistics`."""
    check_gap(gap)
    inventory = Inventory.of(run, model)
    farms = inventory.farms()
    found = group_sites(farms, gap, inventory, _class_names(inventory, farms))
    analysis = Analysis(
        "sites",
        name,
        "Sites",
        f"structures up to {gap:g} m apart",
        "Area is that of the structures. The footprint adds the water in the gaps between them.",
        {"imagery": inventory},
        {"gap": gap},
        {".csv": found.drop(columns="geometry")},
        {"sites": StyledLayer("sites", found, inventory.ground.crs, "site", [_SITE], True)},
        [
            Figure(len(found), "", "sites"),
            Figure(float(found["area_ha"].sum()), "ha", "of structures"),
            Figure(float(found["footprint_ha"].sum()), "ha", "of footprint"),
        ],
        [_OVERLAP_NOTE] * inventory.overlaps,
    )
    return concluded(analysis, folder, overwrite)


def zone_table(zones: Zones, zoning: Zoning, *runs: Inventory) -> pd.DataFrame:
    """Each zone's name and size, and how much of it all of `runs` saw; then the outside."""
    sizes = true_areas(zones.shapes, zones.crs)
    seen = np.minimum(100 * zoning.seen_m2(*runs) / sizes, 100).round()
    columns = {"size_ha": sizes / 1e4, "seen_percent": seen}
    return pd.DataFrame({"zone": zoning.names}).join(pd.DataFrame(columns))


def zone_layer(zones: Zones, table: pd.DataFrame) -> StyledLayer:
    rows = table[:-1].assign(geometry=zones.shapes)
    return StyledLayer(zones.label, rows, zones.crs, "zone", [_ZONE], True, is_labelled=True)


def concluded(analysis: Analysis, folder: Folder, overwrite: bool) -> Findings:
    check_name(analysis.name)
    if folder is not None and bucket_url(folder):
        raise InputError(
            f"{folder}: {analysis.kind} writes to a folder only. Upload it afterwards."
        )
    layers = {
        name: geopandas.GeoDataFrame(layer.table, geometry="geometry", crs=layer.crs)
        for name, layer in analysis.layers.items()
    }
    tables = analysis.tables
    findings = Findings(tables[".csv"], layers, analysis.notes, tables.get("_zones.csv"))
    if folder is not None:
        findings.written = analysis.write(Path(folder).expanduser(), overwrite)
        report, project, *backups = hand_over(folder)
        findings.written.files += [report, project]
        findings.written.backups += backups
    return findings


def _class_names(inventory: Inventory, farms: pd.DataFrame) -> list[str]:
    """The model's, and any that the user has typed in since."""
    known = [entry.name for entry in inventory.classes]
    return list(dict.fromkeys([*known, *sorted(farms["class"].unique())]))
