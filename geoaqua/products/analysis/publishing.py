"""Writes an analysis: its tables, its styled layers, and a record for the report."""

import csv
import hashlib
import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyproj
import shapely

from geoaqua.core.blocks import token
from geoaqua.core.classes import MapClass
from geoaqua.core.errors import OutputError
from geoaqua.core.files import writing_to
from geoaqua.products.analysis.inventory import Inventory
from geoaqua.products.ground import multipolygons
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.preview import PREVIEW_ENDING
from geoaqua.products.provenance import versions
from geoaqua.products.spreadsheets import as_text_cells
from geoaqua.products.styles import legend_style, outline_style
from geoaqua.products.vector_files import VectorLayer, geopackage_layers, write_geopackage
from geoaqua.products.writer import WRITE_FAILURES, Written

_REPORTED_ROWS = 300
_DIGITS = 6  # of a hectare: a hundredth of a square metre


class Figure(NamedTuple):
    """A headline number."""

    value: float
    unit: str
    label: str
    colour: str | None = None


@dataclass(frozen=True)
class StyledLayer:
    title: str
    table: pd.DataFrame  # with shapes in `geometry`
    crs: pyproj.CRS | None
    field: str  # whose values are in the legend; for outlines, their names
    legend: list[MapClass]
    is_outline: bool = False
    is_labelled: bool = False

    @property
    def style(self) -> str:
        if self.is_outline:
            return outline_style(self.legend[0].rgb, self.field if self.is_labelled else None)
        return legend_style(self.legend, self.field)


@dataclass
class Analysis:
    kind: str
    name: str
    title: str
    subtitle: str
    method: str
    runs: dict[str, Inventory]  # by what their imagery is called, the one to show on top first
    settings: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by the end of the file's name
    layers: dict[str, StyledLayer] = field(default_factory=dict)  # from the top down
    figures: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def write(self, folder: Path, overwrite: bool) -> Written:
        with writing_to(folder, *WRITE_FAILURES), OutputFolder.claim(folder, self.name) as output:
            if output.provenance["results"].keys() - {self.kind}:
                raise OutputError(f"{output.provenance_path}: is a scene's. Give another --name.")
            for ending, table in self.tables.items():
                write_table(output.drafts / f"{self.name}{ending}", table)
            imagery = self._imagery(folder)
            copies = {file: path for file, (path, _, _) in imagery.items() if path != folder / file}
            files = [*(self.name + ending for ending in self.tables), f"{self.name}.gpkg", *copies]
            key = self._key(output.drafts)

            geopackage_layers(folder / f"{self.name}.gpkg")  # refuses one that is open
            present = [file for file in files if (folder / file).exists()]
            outdated = [file for file in present if output.recorded_key(self.kind, file) != key]
            if outdated and not overwrite:
                raise OutputError(
                    f"{folder / outdated[0]}: exists, from other maps or settings. "
                    "Replace it with --overwrite, or give another --name."
                )
            if present == files and not overwrite:
                return Written(kept=[folder / file for file in files])

            for name, layer in self.layers.items():
                _write_layer(output.drafts / f"{self.name}.gpkg", name, layer)
            for file, path in copies.items():
                shutil.copyfile(path, output.drafts / file)
            earlier = output.provenance["results"].pop(self.kind, {}).get("products", {})
            record = self._record(folder, imagery) | {"products": dict.fromkeys(files, key)}
            backups = output.publish({self.kind: record}, set(present))
            backups += output.set_aside([file for file in earlier if file not in files])
            return Written(
                [*(folder / file for file in files), output.provenance_path], [], backups
            )

    def _key(self, drafts: Path) -> str:
        digest = hashlib.sha256()
        for path in sorted(drafts.iterdir()):
            digest.update(path.read_bytes())
        for layer in self.layers.values():
            digest.update(shapely.bounds(layer.table["geometry"].to_numpy()).tobytes())
        return token(digest.hexdigest(), self.settings, self.subtitle)

    def _imagery(self, folder: Path) -> dict[str, tuple[Path, str, bool]]:
        """By its name in `folder`: each preview, its title, and whether it is the top run's."""
        found = {}
        for position, (role, run) in enumerate(self.runs.items()):
            for scene in run.scenes:
                if path := scene.preview:
                    file = f"{self.name}.{role}.{scene.name}{PREVIEW_ENDING}"
                    if scene.folder.samefile(folder):
                        file, path = path.name, folder / path.name
                    title = f"{role}: {scene.name}" if len(self.runs) > 1 else scene.name
                    found[file] = path, title, position == 0
        return found

    def _record(self, folder: Path, imagery: dict[str, tuple[Path, str, bool]]) -> dict[str, Any]:
        top = next(iter(self.runs.values()))
        return {
            "kind": self.kind,
            "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            **{key: getattr(self, key) for key in ("title", "subtitle", "method", "notes")},
            "input": {role: _described(run, folder) for role, run in self.runs.items()},
            "models": {
                f"{role} {scene.models[0]['sha256']}": scene.models[0]
                for role, run in self.runs.items()
                for scene in run.scenes
            },
            "settings": self.settings,
            "crs": top.ground.crs and top.ground.crs.to_string(),
            "metres_per_unit": top.ground.metres_per_unit,
            "bounds": top.bounds,
            "figures": [figure._asdict() for figure in self.figures],
            "tables": [_reported(self.name + end, table) for end, table in self.tables.items()],
            "layers": {
                name: {
                    **{
                        k: getattr(layer, k)
                        for k in ("title", "field", "is_outline", "is_labelled")
                    },
                    "legend": [entry.model_dump() for entry in layer.legend],
                }
                for name, layer in self.layers.items()
            },
            "imagery": {file: title for file, (_, title, _) in imagery.items()},
            "backdrop": [file for file, (_, _, is_top) in imagery.items() if is_top],
            "versions": versions(),
        }


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV file that a spreadsheet opens in any language, and runs nothing of."""
    table = table.round(_DIGITS)
    for column in table.columns[[kind.kind == "O" for kind in table.dtypes]]:
        table[column] = as_text_cells(table[column].astype("str"))
    table.to_csv(
        path,
        header=list(as_text_cells(table.columns)),
        index=False,
        encoding="utf-8-sig",
        lineterminator="\n",
        quoting=csv.QUOTE_NONNUMERIC,
    )


def largest_rows(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """Those with the most hectares of farms, in their own order."""
    hectares = table.filter(regex="_ha$").drop(columns="size_ha", errors="ignore")
    return table.loc[hectares.abs().sum(axis=1).nlargest(count).index].sort_index()


def _write_layer(path: Path, name: str, layer: StyledLayer) -> None:
    fields = layer.table.drop(columns="geometry").round(_DIGITS)
    columns = {
        column: pa.array(values, pa.string() if values.dtype.kind == "O" else None).cast(
            pa.string() if values.dtype.kind == "O" else pa.from_numpy_dtype(values.dtype)
        )
        for column, values in fields.items()
    }
    shapes = multipolygons(layer.table["geometry"].to_numpy())
    table = pa.table(columns | {"geometry": pa.array(shapely.to_wkb(shapes), pa.binary())})
    described = VectorLayer(name, table.schema, layer.crs, layer.style, "MultiPolygon")
    write_geopackage(path, [table], described)


def _described(run: Inventory, folder: Path) -> dict[str, Any]:
    return {
        "source": str(Path(run.label).absolute()),
        "model": run.scenes[0].key,
        # With these the report can tell when the maps have changed since.
        "is_here": run.folder.samefile(folder),
        "is_whole_folder": run.is_whole_folder,
        "area_m2": run.areas_read,
    }


def _reported(file: str, table: pd.DataFrame) -> dict[str, Any]:
    shown = (
        largest_rows(table, _REPORTED_ROWS)
        .drop(columns=["lon", "lat"], errors="ignore")
        .round(_DIGITS)
    )
    return {
        "file": file,
        "count": len(table),
        "columns": {column: values.dtype.kind != "O" for column, values in shown.items()},
        "rows": shown.astype(object).where(shown.notna(), None).to_numpy().tolist(),
    }
