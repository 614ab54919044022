"""What `evaluate` does and prints for a folder per class."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from geoaqua.cli.display import progress_bar
from geoaqua.cli.label_options import print_note
from geoaqua.cli.tables import print_table
from geoaqua.core.errors import InputError

if TYPE_CHECKING:
    from geoaqua.training.sea_state.evaluation import PictureEvaluation
    from geoaqua.training.sea_state.scores import Share


def score_class_folders(
    folders: Sequence[str],
    models: Sequence[str] | None,
    *,
    cropped: bool | None,
    device: str,
    output: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    from geoaqua.training.sea_state.evaluation import evaluate_pictures
    from geoaqua.training.sea_state.settings import DEFAULT_START

    if len(folders) != 1 or not Path(folders[0]).expanduser().is_dir():
        raise InputError(
            "--labels is missing: give --images and --labels, or as --images one folder that "
            "holds a folder for each class."
        )
    for model in models or [DEFAULT_START]:
        with progress_bar(model) as progress:
            evaluation = evaluate_pictures(
                folders[0],
                model=model,
                cropped=cropped,
                device=device,
                progress=progress,
                note=print_note,
            )
        if as_json:
            typer.echo(json.dumps(evaluation.to_dict()))
        else:
            _print_scores(evaluation)
        if output:
            print_note(f"wrote {evaluation.save(output, overwrite=overwrite)}")


def _print_scores(evaluation: "PictureEvaluation") -> None:
    scores, counts = evaluation.scores, evaluation.scores.matrix.sum(axis=1)
    typer.echo(f"\n{evaluation.model.card.name} on {counts.sum():,} pictures")
    if evaluation.unanswered:
        typer.echo(f"{len(evaluation.unanswered):,} more show no usable sea, and got no answer.")
    constant = scores.constant.summary
    print_table(
        ["", "model", f"always {scores.classes[int(counts.argmax())]}"],
        ([name, f"{value:.3f}", f"{constant[name]:.3f}"] for name, value in scores.summary.items()),
    )
    shares = zip(scores.class_accuracy.items(), counts, strict=True)
    rows = [_row(name, count, share) for (name, share), count in shares if count]
    print_table(
        ["Class", "pictures", "accuracy", "95% interval"],
        [*rows, _row("all", int(counts.sum()), scores.accuracy)],
    )
    print_table(
        ["Labelled \\ predicted", *scores.classes],
        (
            [name, *(f"{n:,}" for n in row)]
            for name, row in zip(scores.classes, scores.matrix, strict=True)
        ),
    )


def _row(name: str, count: int, share: "Share") -> list[str]:
    return [name, f"{count:,}", f"{share.value:.1%}", f"{share.low:.1%} to {share.high:.1%}"]
