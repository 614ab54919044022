from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from geoaqua.cli import options
from geoaqua.workflow.frame_settings import FrameSettings

if TYPE_CHECKING:
    from geoaqua.workflow.frame_output import FramesWritten

_NAMED_DAMAGE = 5


@options.with_settings
def frames(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Videos, photos, folders of them, rtsp://... or device:0."
        ),
    ],
    output: options.Destination,
    settings: FrameSettings,
) -> None:
    """Measure whitecaps and sea state in video and photos, and put them on the map."""
    from geoaqua.cli.batches import run_batch
    from geoaqua.workflow.frame_batch import recording_jobs

    run_batch(recording_jobs(inputs, settings), output, settings, settings.device)


def print_frames(name: str, written: "FramesWritten") -> None:
    counts = [f"{count:,} {quality}" for quality, count in written.frames.items()]
    typer.echo(f"{name}: {sum(written.frames.values()):,} frames ({', '.join(counts)})")
    if means := _means(written.means):
        typer.echo(f"{name}, on average: {', '.join(means)}")
    lacks = [
        f"{count:,} frames are not on the map, for lack of {', '.join(missing.split())}"
        for missing, count in written.missing.items()
    ]
    for note in [*written.notes, *lacks, *_damage(written.damaged)]:
        typer.echo(f"Note: {name}: {note}.", err=True)


def _means(means: dict[str, float]) -> list[str]:
    phrases = []
    for column, mean in means.items():
        subject = column.removesuffix("_fraction").removesuffix("_pixel").removesuffix("_mean")
        if column.endswith("_mean"):
            phrases.append(f"{subject} {mean:.1f}")
        elif column == f"{subject}_fraction":
            phrases.append(f"{subject} {mean:.2%} of the sea's area")
        elif f"{subject}_fraction" not in means:
            phrases.append(f"{subject} {mean:.2%} of the sea's pixels")
    return phrases


def _damage(damaged: Sequence[tuple[str, int]]) -> list[str]:
    named = [f"{file} frame {number}" for file, number in damaged[:_NAMED_DAMAGE]]
    more = " and more, marked in the table" * (len(damaged) > _NAMED_DAMAGE)
    return [f"passed over damaged {', '.join(named)}{more}"] if named else []
