from pathlib import Path

import typer

from geoaqua.cli import options
from geoaqua.cli.display import print_written, progress_bar


def demo(output: options.Output = Path("demo")) -> None:
    """Farms, whitecaps and sea state on generated inputs, offline."""
    from geoaqua.cli.frames import print_frames
    from geoaqua.workflow.demo import STEPS
    from geoaqua.workflow.frame_output import FramesWritten

    typer.echo("The inputs are generated: a simulated bay and a simulated sea, not real images.")
    for title, step in STEPS.items():
        typer.echo(f"\n{title}")
        with progress_bar(title) as progress:
            name, written = step(output.expanduser(), progress)
        if isinstance(written, FramesWritten):
            written.notes = []
            print_frames(name, written)
        print_written(name, written)
    typer.echo(
        f"\nOpen {output / 'report.html'} in a browser, or {output / 'project.qgz'} in QGIS."
    )
