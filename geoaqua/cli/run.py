from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoaqua.cli import options
from geoaqua.cli.display import exit_with_failures, print_error
from geoaqua.core.errors import GeoaquaError, redact
from geoaqua.workflow.settings import BatchSettings

if TYPE_CHECKING:
    from geoaqua.workflow.workflows import Planned


@options.with_settings
def run(
    file: Annotated[Path, typer.Argument(metavar="WORKFLOW.yaml", help="What to do, in steps.")],
    settings: BatchSettings,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder to write to, or s3://BUCKET/PREFIX.",
            show_default="the file's",
            rich_help_panel="Output",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the scenes, windows and outputs.")
    ] = False,
    online: Annotated[
        bool, typer.Option("--online", help="Let a dry run search, and open what is remote.")
    ] = False,
) -> None:
    """Run a workflow file, with inputs named in data_catalog.yaml."""
    from geoaqua.cli.batches import Printer, print_outcome
    from geoaqua.workflow.workflows import Workflow

    printer = Printer()
    workflow = Workflow.read(file, output, settings, printer)
    if dry_run:
        _print_plan(workflow.plan(online=online))
        return
    with printer.drawing():
        outcome = workflow.run(is_command=True)
    print_outcome(outcome)


def _print_plan(planned: Iterable["Planned"]) -> None:
    last, failed, count, windows, files = None, {}, 0, 0, 0
    for step, output, name, plan in planned:
        if step is not last:
            typer.echo(f"{step.kind}, to {output}")
            for entry in step.entries:
                credit = ", ".join(filter(None, [entry.credit.source, entry.credit.licence]))
                typer.echo(f"  from {entry.name}" + f" ({redact(credit)})" * bool(credit))
        last, count = step, count + 1
        if isinstance(plan, GeoaquaError):
            print_error(plan)
            failed[name] = str(plan)
            continue
        windows, files = windows + (plan.windows or 0), files + len(plan.files)
        sizes = [plan.extent, *([_some(plan.windows, "window")] if plan.windows else [])]
        typer.echo(f"  {name}: {', '.join(sizes)}")
        for verb, names in (("reads", plan.sources), ("writes", plan.files), ("keeps", plan.kept)):
            if names:
                typer.echo(f"    {verb} {', '.join(dict.fromkeys(names))}")
    counts = {"input": count, "window": windows, "new file": files}
    totals = [_some(number, noun) for noun, number in counts.items() if number]
    typer.echo(f"In all: {', '.join(totals)}. Each folder also gets a report and a QGIS project.")
    exit_with_failures(failed, count)


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
