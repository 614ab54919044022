from typing import Annotated

import typer

from geoaqua.cli import options
from geoaqua.cli.display import progress_bar


def label(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Videos, photos or folders of them.")
    ],
    output: options.Output,
    model: Annotated[
        str, typer.Option("--model", "-m", help="Draws the masks: threshold, or any pixel model.")
    ] = "whitecap",
    count: Annotated[
        int | None,
        typer.Option(help="Frames from each video or folder, evenly spread.", show_default="20"),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="STEP", help="Or a frame every 2s, 5min or 10frames.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="2024-05-01T12:00Z, or 1:30 from the first frame."),
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="WHEN", help="The first moment not wanted.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(help="1 over the value of white: 0.000244 for 12 bits.")
    ] = None,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace masks, with any corrections in them.")
    ] = False,
) -> None:
    """Export frames with starting masks, to correct and then train or score on."""
    from geoaqua.training.class_table import some
    from geoaqua.training.starting_masks import label

    with progress_bar("labelling") as progress:
        masks = label(
            inputs,
            output,
            model,
            count=count,
            every=every,
            start=start,
            end=end,
            scale=scale,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    typer.echo(f"Wrote {len(masks.written)} frames and their masks to {output}.")
    if masks.kept:
        typer.echo(f"Kept {len(masks.kept)} masks that were there; --overwrite replaces them.")
    if masks.damaged:
        typer.echo(f"Note: passed over damaged {some(masks.damaged)}.", err=True)
    typer.echo(
        "Correct the masks with a hard pencil, in their own colours. Then: geoaqua train "
        f'--model whitecap --images "{output / "images"}" --labels "{output / "masks"}" -o DIR'
    )
