from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from geoaqua.cli import label_options, options
from geoaqua.cli.display import progress_bar

if TYPE_CHECKING:
    from geoaqua.training.loop import History
    from geoaqua.training.record import TrainingRecord

# A fall in IoU on simulated farms beyond this is more than the noise of the check.
_NOTABLE_FALL = 0.1


def _option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Training", **settings)


def train(
    output: options.Output,
    recipe: Annotated[
        Path | None, typer.Argument(metavar="[RECIPE.yaml]", help="Options override its keys.")
    ] = None,
    images: label_options.Images = None,
    labels: label_options.Labels = None,
    classes: label_options.Classes = None,
    class_field: label_options.ClassField = None,
    layer: label_options.Layer = None,
    coverage: label_options.Coverage = None,
    area: label_options.Area = None,
    bands: options.Bands = None,
    scale: options.Scale = None,
    offset: options.Offset = None,
    pixel_size: options.PixelSize = None,
    start: Annotated[
        str | None,
        _option("--model", "-m", help="The model to fine-tune.", show_default="aquaculture"),
    ] = None,
    minutes: Annotated[float | None, _option(help="Train for this long.")] = None,
    steps: Annotated[
        int | None, _option(help="Or for this many steps.", show_default="1000")
    ] = None,
    hold_out: Annotated[
        float | None, _option(help="The share of labels kept for validation.", show_default="0.2")
    ] = None,
    seed: Annotated[int | None, _option(help="Of all random draws.", show_default="0")] = None,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace the model in DIR.", rich_help_panel="Output"),
    ] = False,
) -> None:
    """Fine-tune the shipped model on your labels, or train from a recipe."""
    from geoaqua.training.run import train

    with progress_bar("training") as bar:

        def show(history: "History") -> None:
            bar(round(1000 * history.share), 1000)
            if history.checked:
                label_options.print_note(_check_line(history))

        record = train(
            recipe,
            output=output,
            device=device,
            overwrite=overwrite,
            progress=show,
            note=label_options.print_note,
            images=images,
            labels=labels,
            classes=classes,
            class_field=class_field,
            layer=layer,
            coverage=coverage,
            area=area,
            bands=bands,
            scale=scale,
            offset=offset,
            pixel_size=pixel_size,
            start=start,
            minutes=minutes,
            steps=steps,
            hold_out=hold_out,
            seed=seed,
        )
    _print_outcome(record, output)


def _check_line(history: "History") -> str:
    row = history.rows[-1]
    scores = [f"{name} {row[name]:.3f}" for name in history.first_scores if "mean" not in name]
    minutes, seconds = divmod(round(history.seconds), 60)
    figures = ", ".join([f"loss {row['loss']:.3f}", *scores])
    return f"{history.share:4.0%}  step {history.step}, {minutes}:{seconds:02}  {figures}"


def _print_outcome(record: "TrainingRecord", output: Path) -> None:
    from geoaqua.core.documents import load_document
    from geoaqua.models.card import ModelCard
    from geoaqua.models.locate import CARD_FILE

    if record.after:
        places = [record.held_out] * bool(record.held_out)
        places += ["simulated samples"] * any("simulated" in name for name in record.after)
        typer.echo(f"On {' and on '.join(places)}:")
    for name, after in record.after.items():
        before = record.before.get(name) if record.start else None
        change = "" if before is None else f"{before:.3f} -> "
        fell = " (notably worse)" * (
            before is not None and "IoU" in name and before - after > _NOTABLE_FALL
        )
        typer.echo(f"  {name:24}{change}{after:.3f}{fell}")
    if record.steps and not record.kept_step:
        typer.echo(
            "Training never did better than its start, so the starting weights were kept. "
            "Check the labels, or label more."
        )
    elif record.start and record.after.get("mean IoU", 1) < record.before.get("mean IoU", 0):
        typer.echo(f"On what was held out, this model is worse than {record.start}. Label more.")
    elif record.start and not record.held_out:
        typer.echo(
            "No labels were held out, so whether this model is better is not known. "
            "Score it on other scenes with `geoaqua evaluate`."
        )
    # A bare name that is also a shipped model's would mean that one.
    folder = str(output) if len(output.parts) != 1 else f"./{output}"
    card = load_document(output / CARD_FILE, ModelCard)
    command = "predict" if card.feed == "tiled" and not card.scale else "frames"
    typer.echo(f'The model is in {output}. Use it with: geoaqua {command} --model "{folder}" ...')
