"""What the commands print: progress, results and errors."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from geoaqua.core.errors import GeoaquaError

if TYPE_CHECKING:
    from rich.progress import Progress

    from geoaqua.products.writer import Written

_FITS_A_SCREEN = 5  # inputs
_ALWAYS_LISTED = 4  # Of more classes than this, such as forces, only those found are named.


def print_error(error: object) -> None:
    typer.echo(f"Error: {error}", err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of (done, total)."""
    with progress_bars() as bars:
        task = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def progress_bars() -> "Progress":
    """They draw on a terminal only."""
    from rich import progress
    from rich.console import Console

    console = Console(file=sys.stderr)
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    return progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    )


def print_written(name: str, written: "Written") -> None:
    for model, classes in written.totals.items():
        found = [
            f"{total['polygons']:,} {kind} ({total['area_m2'] / 10_000:,.2f} ha)"
            + (f", {total['fraction']:.2%} of the sea" if "fraction" in total else "")
            for kind, total in classes.items()
            if total["polygons"] or len(classes) <= _ALWAYS_LISTED
        ]
        typer.echo(f"{name}, {model}: {', '.join(found) or 'done'}")
    for verb, paths in (
        ("wrote", written.files),
        ("already done:", dict.fromkeys(written.kept)),
        ("your edited copy is now", written.backups),
    ):
        for path in paths:
            typer.echo(f"  {verb} {path}")


def for_each_input(names: Collection[str], work: Callable[[str], None]) -> None:
    """A bad input does not stop the others, but it sets the exit status."""
    failed = {}
    for name in names:
        try:
            work(name)
        except GeoaquaError as error:
            print_error(error)
            failed[name] = str(error)
    exit_with_failures(failed, len(names))


def exit_with_failures(failed: Mapping[str, str], count: int) -> None:
    """Lists them again at the end, since their messages may have scrolled by hours ago."""
    if failed and count > 1:
        typer.echo(f"{len(failed)} of {count} inputs failed: {', '.join(failed)}", err=True)
    for message in failed.values() if count - len(failed) > _FITS_A_SCREEN else ():
        typer.echo(f"  {message}", err=True)
    if failed:
        raise typer.Exit(1)
