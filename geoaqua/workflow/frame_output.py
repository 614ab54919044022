"""One recording's files: which are still to be made, and making them from the saved runs."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from geoaqua.core.errors import InputError, OutputError
from geoaqua.products.frame_files import read_rows, write_layer, write_rows
from geoaqua.products.frame_summaries import WIND_PLOT, Summaries
from geoaqua.products.frame_tables import FOOTPRINTS, PICTURES, ROWS, TRACK
from geoaqua.products.output_folder import OutputFolder
from geoaqua.products.overlays import write_sheet, write_video
from geoaqua.products.rectified import IMAGERY
from geoaqua.products.saved_blocks import SavedBlocks
from geoaqua.products.time_means import clock_of
from geoaqua.products.vector_files import WRITERS, geopackage_layers
from geoaqua.products.writer import Written
from geoaqua.stages.frame_survey import FrameSurvey

RECORD = "frames"  # the entry of NAME.json
_LISTED_DAMAGE = 1000
# The overlay plays in real time where that is between these numbers of frames a second.
_SLOWEST, _FASTEST = 2, 60


@dataclass
class FramesWritten(Written):
    """What `process_frames` did."""

    # The number of frames of each `quality`.
    frames: dict[str, int] = field(default_factory=dict)
    # The number of frames with each value of `missing`.
    missing: dict[str, int] = field(default_factory=dict)
    # The first thousand damaged frames, as file and frame number.
    damaged: list[tuple[str, int]] = field(default_factory=list)
    # What was assumed, or could not be done.
    notes: list[str] = field(default_factory=list)
    # By column, the mean over the frames that have a value: of fractions, and of forces.
    means: dict[str, float] = field(default_factory=dict)


class FrameOutput:
    def __init__(
        self,
        output: OutputFolder,
        survey: FrameSurvey,
        summaries: Summaries,
        formats: list[str],
        has_shapes: bool,
        has_video: bool,
    ) -> None:
        self._output, self._tables, self._summaries = output, survey.tables, summaries
        self._wanted: dict[str, str] = {}
        self._replaced: set[str] = set()
        self._outdated: list[str] = []
        self.written = FramesWritten()
        name, models = survey.tables.name, list(survey.tables.classes)
        if "geojson" in formats and models and not survey.tables.crs:
            raise InputError(
                f"{name}: GeoJSON holds longitude and latitude, and these frames have none. "
                "Choose another --format."
            )
        self._table = f"{name}.csv"
        # Each file or folder, with its kind and the layer in it.
        self._products = {self._table: ("csv", ROWS)}
        for kind in formats if has_shapes else ():
            if kind == "gpkg":
                self._products[f"{name}.gpkg"] = kind, ""
            else:
                self._products |= {f"{name}_{model}.{kind}": (kind, model) for model in models}
        folders = [IMAGERY, *models] if survey.maps else []
        folders += [f"{model}_masks" for model in models] if survey.masks else []
        self._products |= {f"{name}_{folder}": ("folder", folder) for folder in folders}
        self._products |= {name + ending: ("summary", ending) for ending in summaries.endings}
        if survey.readers:
            self._products[f"{name}_sheet.jpg"] = "sheet", PICTURES
        if has_video:
            self._products[f"{name}_overlay.mp4"] = "video", PICTURES

    def plan(self, key: str, maps_key: str, overwrite: bool, dry: bool = False) -> bool:
        """Whether the frames must be read. The keys say what the files are to be made from.

        Summaries alone, as for another wind record, are made at once from the table that is there.
        """
        for file, (kind, layer) in self._products.items():
            path, recorded = self._output.folder / file, self._output.recorded_key(RECORD, file)
            own = maps_key if kind == "folder" and not layer.endswith("_masks") else key
            own = f"{key}-{self._summaries.identity}" if kind == "summary" else own
            if kind == "gpkg":
                geopackage_layers(path)  # refuses one that is open in another program
            if path.exists() and recorded == own and not overwrite:
                self.written.kept.append(path)
                continue
            is_summary_of_these = kind == "summary" and str(recorded).startswith(key)
            if path.exists() and (overwrite or is_summary_of_these):
                self._replaced.add(file)
            elif path.exists():
                raise OutputError(
                    f"{path}: already holds a result from other frames, models or settings. "
                    "Replace it with --overwrite, or choose another folder with -o."
                )
            self._wanted[file] = own
        if dry:
            self.written.files = [self._output.folder / file for file in self._wanted]
            return False
        record = self._output.provenance["results"].get(RECORD, {})
        self._outdated = [
            file
            for file, own in record.get("products", {}).items()
            if file not in self._products and (not own.startswith(key) or file.endswith(WIND_PLOT))
        ]
        # A sheet is not worth reading every frame again.
        if set(self._wanted) - {*self._wanted_of("summary"), *self._wanted_of("sheet")}:
            return True
        if summaries := self._wanted_of("summary"):
            if not self._output.is_as_written(self._table):
                return True
            self._wanted = {file: self._wanted[file] for file in summaries}
            self._hand_out(
                read_rows(self._output.folder / self._table, self._tables.row_fields), record
            )
        self._summarize(record)
        return False

    def publish(self, saved: SavedBlocks, count: int, work: Path, record: dict[str, Any]) -> None:
        """Builds the files from `count` saved runs and from the folders in `work`."""

        def tables(name: str) -> Iterator[pa.Table]:
            return (saved.table(position, name) for position in range(count))

        drafts, classes, crs = self._output.drafts, self._tables.classes, self._tables.crs
        table = self._tables.smoothed(pa.concat_tables(tables(ROWS)))
        rows = table.to_pandas()
        for file in self._wanted:
            kind, layer = self._products[file]
            if kind == "csv":
                with (drafts / file).open("w", encoding="utf-8", newline="") as text:
                    write_rows(text, table)
            elif kind == "sheet":
                chosen = (part.filter(part["is_on_sheet"]) for part in tables(PICTURES))
                write_sheet(drafts / file, list(_pictures(chosen)))
            elif kind == "video":
                write_video(drafts / file, _pictures(tables(PICTURES)), _frame_rate(rows))
            elif kind in WRITERS:
                placed = [TRACK] if self._tables.is_placed else []
                for name in [layer] if layer else [*classes, FOOTPRINTS, *placed]:
                    write_layer(drafts / file, kind, name, tables(name), crs, classes.get(name, ()))
        record = record | self._totals(rows)
        self._hand_out(rows, record, work)
        self._summarize(record)

    def _wanted_of(self, kind: str) -> list[str]:
        return [file for file in self._wanted if self._products[file][0] == kind]

    def _hand_out(
        self, rows: pd.DataFrame, record: dict[str, Any], work: Path | None = None
    ) -> None:
        drafts = self._output.drafts
        if endings := [self._products[file][1] for file in self._wanted_of("summary")]:
            self._summaries.write(drafts, endings, rows)
        if work:
            # From here the saved runs would promise folders that have moved.
            finished = work.with_name("finished")
            shutil.rmtree(finished, ignore_errors=True)
            work.rename(finished)
            try:
                for file in self._wanted_of("folder"):
                    (folder := finished / self._products[file][1]).mkdir(exist_ok=True)
                    folder.rename(drafts / file)
            finally:
                shutil.rmtree(finished)
        record = record | {"summaries": self._summaries.settings, "products": self._wanted}
        self.written.backups = self._output.publish({RECORD: record}, self._replaced)
        # Left under their names, files of the earlier result would pass for part of this one.
        self.written.backups += self._output.set_aside(self._outdated)
        self.written.files = [self._output.folder / file for file in self._wanted]
        self.written.files.append(self._output.provenance_path)

    def _totals(self, rows: pd.DataFrame) -> dict[str, Any]:
        is_damaged = rows["quality"] == "damaged"
        listed = rows[is_damaged].head(_LISTED_DAMAGE)
        totals = {
            model: {
                entry.name: {
                    "polygons": int(rows[f"{one}_count"].sum()),
                    "area_m2": float(rows[f"{one}_area_m2"].sum()),
                }
                for entry, one in zip(classes[1:], self._tables.prefixes[model], strict=True)
            }
            for model, classes in self._tables.classes.items()
            if rows["sea_area_m2"].sum()
        }
        lacks = rows["missing"][~is_damaged & (rows["missing"] != "")]
        return {
            "frames": rows["quality"].value_counts(sort=False).to_dict(),
            "missing": lacks.value_counts(sort=False).to_dict(),
            "damaged": list(zip(listed["file"], listed["frame"].tolist(), strict=True)),
            "totals": totals,
            "means": rows.filter(regex="(_fraction|beaufort_mean)$").mean().dropna().to_dict(),
        }

    def _summarize(self, record: dict[str, Any]) -> None:
        written = self.written
        written.frames, written.totals, written.notes, written.missing = (
            record[key] for key in ("frames", "totals", "notes", "missing")
        )
        written.damaged = [(file, number) for file, number in record["damaged"]]
        written.notes = [*written.notes, *self._summaries.notes]
        written.means = record.get("means", {})


def _pictures(tables: Iterator[pa.Table]) -> Iterator[bytes]:
    return (picture.as_py() for table in tables for picture in table["jpeg"])


def _frame_rate(rows: pd.DataFrame) -> float:
    steps = clock_of(rows).diff()
    step = steps[steps > 0].median()
    return _SLOWEST if pd.isna(step) else min(max(round(1 / step, 2), _SLOWEST), _FASTEST)
