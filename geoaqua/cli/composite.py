from typing import Annotated

import typer

from geoaqua.cli import options
from geoaqua.workflow.settings import CompositeSettings


@options.with_settings
def composite(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR|FILE.tif", help="Where to write it.")
    ],
    settings: CompositeSettings,
    inputs: options.Scenes = None,
) -> None:
    """Make a cloud-free median of a place and a season, with a count of clear looks."""
    from geoaqua.cli.batches import run_batch
    from geoaqua.products.imagery import split_raster_path
    from geoaqua.workflow.scene_batch import composite_jobs

    folder, file = split_raster_path(output)
    run_batch(composite_jobs(inputs or [], settings, file), folder, settings, "cpu")
