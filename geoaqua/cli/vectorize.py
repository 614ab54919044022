from typing import Annotated

import typer

from geoaqua.cli import options
from geoaqua.workflow.settings import VectorizeSettings


@options.with_settings
def vectorize(
    inputs: Annotated[
        list[str], typer.Argument(metavar="RASTER...", help="Class or probability rasters.")
    ],
    output: options.Destination,
    settings: VectorizeSettings,
) -> None:
    """Make polygons from saved rasters, without running the network."""
    from geoaqua.cli.batches import run_batch
    from geoaqua.workflow.raster_batch import raster_jobs

    run_batch(raster_jobs(inputs, settings), output, settings, "cpu")
