"""The `geoaqua` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from geoaqua import __version__
from geoaqua.cli.analyses import change, report, sites, zones
from geoaqua.cli.calibrate import calibrate
from geoaqua.cli.composite import composite
from geoaqua.cli.dataset import dataset
from geoaqua.cli.demo import demo
from geoaqua.cli.display import print_error
from geoaqua.cli.evaluate import evaluate
from geoaqua.cli.frames import frames
from geoaqua.cli.inspect import inspect
from geoaqua.cli.label import label
from geoaqua.cli.label_options import SeveralPaths
from geoaqua.cli.models import models
from geoaqua.cli.predict import predict
from geoaqua.cli.run import run
from geoaqua.cli.train import train
from geoaqua.cli.vectorize import vectorize
from geoaqua.core.errors import GeoaquaError

_INTERRUPTED = 130  # the status after Ctrl-C

# Plain tracebacks: the decorated ones print local variables, which may hold signed URLs.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (predict, frames, run, composite, vectorize, calibrate, inspect, models, demo):
    app.command()(command)
app.command()(label)
app.command()(dataset)
for analysis in (zones, sites, change, report):
    app.command()(analysis)
for labelled in (train, evaluate):
    app.command(cls=SeveralPaths)(labelled)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"geoaqua {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Turn images of the sea into maps and measurements."""


def _skip_last_collection() -> None:
    """On leaving, Python would spend half a second searching the libraries for garbage."""
    if "torch" not in sys.modules:  # its extensions report what is left as leaks
        gc.freeze()


def main() -> None:
    atexit.register(_skip_last_collection)
    # A Chinese name must not end a run whose output goes to a file on Windows.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="geoaqua")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # Python would wait for the blocks under way. All that counts is saved already.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        raise
    except GeoaquaError as error:
        print_error(error)
        sys.exit(1)
