from typing import Annotated

import typer

from geoaqua.cli import options
from geoaqua.cli.display import progress_bar
from geoaqua.cli.label_options import print_note
from geoaqua.cli.tables import print_table
from geoaqua.training.sea_state.dataset_settings import DatasetSettings


@options.with_settings
def dataset(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Videos, or folders of videos or photos."),
    ],
    output: options.Output,
    settings: DatasetSettings,
) -> None:
    """Make a sea-state data set, a folder per force, from videos and a wind log."""
    from geoaqua.training.sea_state.dataset import make_dataset

    with progress_bar("cropping") as progress:
        record = make_dataset(
            inputs, output, progress=progress, note=print_note, **settings.values()
        )
    splits = record.pictures
    print_table(
        ["Force", *splits],
        (
            [force, *(f"{counts.get(force, 0):,}" for counts in splits.values())]
            for force in splits["train"]
        ),
    )
    typer.echo(f'\nTrain on it with: geoaqua train --images "{output}" -o my-model')
