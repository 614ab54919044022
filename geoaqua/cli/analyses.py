"""The commands that work on finished runs: report, zones, sites and change."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from geoaqua.cli import options
from geoaqua.cli.display import print_written, progress_bar

if TYPE_CHECKING:
    from geoaqua.workflow.zones import Findings

_PRINTED_ROWS = 20
_RUN_HELP = "An output folder of predict, or one scene's NAME.gpkg in it."

Run = Annotated[Path, Argument(metavar="RUN", help=_RUN_HELP)]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="DIR", help="The folder to write to.", show_default="RUN's"),
]
Field = Annotated[
    str | None, Option(help="The field with the zones' names.", show_default="the likeliest")
]
Encoding = Annotated[str | None, Option(help="Of a shapefile that does not state it, such as gbk.")]
Model = Annotated[str | None, Option("--model", "-m", help="Whose map, where there are several.")]
Name = Annotated[str, Option(help="The NAME of the files.")]


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="An output folder.")],
    forget_failures: Annotated[
        bool, Option("--forget-failures", help="No longer list the inputs that failed.")
    ] = False,
) -> None:
    """Make a folder's report and QGIS project anew, as after editing its polygons."""
    from geoaqua.products.writer import Written
    from geoaqua.workflow.handover import hand_over

    page, project, *backups = hand_over(folder, forget_failures=forget_failures)
    print_written(folder.name, Written([page, project], backups=backups))


def zones(
    run: Run,
    file: Annotated[str, Argument(metavar="ZONES", help="Polygons, in any vector format.")],
    output: Output = None,
    field: Field = None,
    encoding: Encoding = None,
    site_gap: Annotated[
        float | None,
        Option(metavar="METRES", help="Also count sites, of structures at most this far apart."),
    ] = None,
    model: Model = None,
    name: Annotated[
        str | None, Option(help="The NAME of the files.", show_default="zones_ and the file's")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Hectares and counts per district or licensed area, and the farms outside them."""
    from geoaqua.workflow.zones import zone_statistics

    with progress_bar("zones"):
        findings = zone_statistics(
            run,
            file,
            output or _folder_of(run),
            field=field,
            encoding=encoding,
            site_gap=site_gap,
            model=model,
            name=name,
            overwrite=overwrite,
        )
    _print(findings, ["zone", "seen_percent", "polygons", "area_ha", "sites", "footprint_ha"])


def sites(
    run: Run,
    output: Output = None,
    gap: Annotated[
        float, Option(metavar="METRES", help="The widest gap between a site's structures.")
    ] = 100,
    model: Model = None,
    name: Name = "sites",
    overwrite: options.Overwrite = False,
) -> None:
    """Group neighbouring structures into sites, with their area and footprint."""
    from geoaqua.workflow import zones as job

    with progress_bar("sites"):
        folder = output or _folder_of(run)
        findings = job.sites(run, folder, gap=gap, model=model, name=name, overwrite=overwrite)
    _print(findings, ["site", "polygons", "area_ha", "footprint_ha"])


def change(
    before: Annotated[Path, Argument(metavar="BEFORE", help=_RUN_HELP)],
    after: Annotated[Path, Argument(metavar="AFTER", help="The same of a later time.")],
    output: options.Output,
    drift: Annotated[float, Option(metavar="PIXELS", help="How far a farm may have moved.")] = 1,
    any_model: Annotated[
        bool, Option("--any-model", help="Compare the maps of different models too.")
    ] = False,
    any_season: Annotated[
        bool, Option("--any-season", help="Compare different or unknown seasons too.")
    ] = False,
    zones: Annotated[
        str | None, Option(metavar="FILE", help="Also give the change in each of these polygons.")
    ] = None,
    field: Field = None,
    encoding: Encoding = None,
    model: Model = None,
    name: Name = "change",
    overwrite: options.Overwrite = False,
) -> None:
    """New, removed and persisting farms between two runs."""
    from geoaqua.workflow import change as job

    with progress_bar("change"):
        findings = job.change(
            before,
            after,
            output,
            drift=drift,
            any_model=any_model,
            any_season=any_season,
            zones=zones,
            field=field,
            encoding=encoding,
            model=model,
            name=name,
            overwrite=overwrite,
        )
    _print(findings, list(findings.table))


def _folder_of(run: Path) -> Path:
    return run if run.expanduser().is_dir() else run.parent


def _print(findings: "Findings", columns: list[str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from geoaqua.products.analysis.publishing import largest_rows
    from geoaqua.products.report.page import cell

    rows = findings.table.filter(columns)
    largest = largest_rows(rows, _PRINTED_ROWS)
    table = Table(box=None, pad_edge=False)
    for name, kind in rows.dtypes.items():
        table.add_column(name, justify="left" if kind.kind == "O" else "right", overflow="fold")
    for row in largest.astype(object).where(largest.notna(), None).to_dict("records"):
        table.add_row(*(Text(cell(value, column)) for column, value in row.items()))
    Console().print(table)
    if len(largest) < len(rows):
        typer.echo(f"These are the {len(largest)} rows of {len(rows):,} with the most area.")
    for note in findings.notes:
        typer.echo(f"Note: {note}")
    assert findings.written
    print_written("", findings.written)
