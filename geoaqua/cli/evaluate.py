import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoaqua.cli import label_options, options
from geoaqua.cli.class_scores import score_class_folders
from geoaqua.cli.display import progress_bar
from geoaqua.cli.tables import print_table

if TYPE_CHECKING:
    from geoaqua.training.coverage_scores import CoverageScores
    from geoaqua.training.evaluation import Evaluation


def evaluate(
    images: label_options.Images,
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
    model: options.Models = None,
    window: options.Window = None,
    stride: options.Stride = None,
    device: options.Device = "auto",
    corners: Annotated[
        str | None,
        typer.Option(
            metavar="'X,Y X,Y X,Y X,Y'",
            help="A rectangle on the sea, in pixels: scores whitecap coverage without perspective.",
        ),
    ] = None,
    cropped: Annotated[
        bool | None,
        typer.Option(
            help="Whether pictures in class folders show only sea.", show_default="if square"
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder or a .json file for all the scores."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier scores.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score a model's maps against labels, or its sea states against a folder per force."""
    if not labels:
        score_class_folders(
            images or [],
            model,
            cropped=cropped,
            device=device,
            output=output,
            overwrite=overwrite,
            as_json=as_json,
        )
        return
    from geoaqua.stages.pixel import DEFAULT_MODEL
    from geoaqua.training.evaluation import evaluate
    from geoaqua.training.metrics import plain

    first = None
    for one in model or [DEFAULT_MODEL]:
        with progress_bar(one) as progress:
            evaluation = evaluate(
                images,
                labels,
                model=one,
                window=window,
                stride=stride,
                device=device,
                corners=corners,
                progress=progress,
                note=label_options.print_note,
                classes=classes,
                class_field=class_field,
                layer=layer,
                coverage=coverage,
                area=area,
                bands=bands,
                scale=scale,
                offset=offset,
                pixel_size=pixel_size,
            )
        tests: dict[str, tuple[float, float]] = {}
        if first and first.coverage and evaluation.coverage:
            tests = evaluation.coverage.paired_test(first.coverage)
        first = first or evaluation
        if as_json:
            paired = {
                name: {"difference": plain(change, 9), "p": plain(p, 9)}
                for name, (change, p) in tests.items()
            }
            typer.echo(json.dumps(evaluation.to_dict() | ({"paired": paired} if tests else {})))
        else:
            _print_scores(evaluation)
            if evaluation.coverage:
                _print_coverage(evaluation.coverage, tests, first.model.card.name)
        if output:
            label_options.print_note(f"wrote {evaluation.save(output, overwrite=overwrite)}")


def _print_scores(evaluation: "Evaluation") -> None:
    total = evaluation.total
    pixels, scenes = total.pixels, evaluation.scenes
    typer.echo(
        f"\n{evaluation.model.card.name} on {pixels.matrix.sum():,} pixels of {len(scenes)} "
        f"scene{'s' * (len(scenes) > 1)}: overall accuracy {_share(pixels.accuracy)}, "
        f"kappa {_share(pixels.kappa)}"
    )
    columns = pixels.precision, pixels.recall, pixels.f1, pixels.iou
    rows = [[name, *(_share(c[n]) for c in columns)] for n, name in enumerate(pixels.classes)]
    rows.append(["mean of labelled classes", *(_share(pixels.mean(c)) for c in columns)])
    print_table(["Pixels", "precision", "recall", "F1", "IoU"], rows)
    print_table(
        ["Labelled \\ predicted", *pixels.classes],
        (
            [name, *(f"{n:,}" for n in row)]
            for name, row in zip(pixels.classes, pixels.matrix, strict=True)
        ),
    )
    print_table(
        [
            "Patches" if evaluation.coverage else "Farms",
            "labelled",
            "found",
            "missed",
            "merged",
            "split",
            "false",
            "area error",
            "per patch" if evaluation.coverage else "per farm",
        ],
        (
            [
                name,
                *(f"{n:,}" for n in (f.farms, f.found, f.missed, f.merged, f.split, f.false)),
                _share(f.total_area_error, "+.1%"),
                _share(f.median_area_error, ".1%"),
            ]
            for name, f in total.farms.items()
        ),
    )
    if len(scenes) > 1:
        print_table(
            ["Scene", "accuracy", *(f"{name} IoU" for name in pixels.classes[1:])],
            (
                [name, *map(_share, (scores.pixels.accuracy, *scores.pixels.iou[1:]))]
                for name, scores in scenes.items()
            ),
        )


def _print_coverage(
    scores: "CoverageScores", tests: dict[str, tuple[float, float]], first: str
) -> None:
    header = ["Whitecap", "pooled", "mean per image", "deviation"]
    rows = []
    for key, name, style in (("iou", "IoU", ".4f"), ("f1", "F1", ".4f"), ("pae", "PAE", ".4%")):
        rows.append([name, *(_share(x, style) for x in (scores.pooled[key], *scores.spread(key)))])
        if tests:
            rows[-1] += [_share(tests[key][0], f"+{style}"), _share(tests[key][1], ".2g")]
    print_table(header + [f"minus {first}", "paired p"] * bool(tests), rows)
    of, fit = "the rectangle's area" if scores.areas else "sea pixels", scores.agreement
    typer.echo(f"\nCoverage of {of}: RMSE {_share(fit['rmse'], '.4%')}, R2 {_share(fit['r2'])}")


def _share(value: float, style: str = ".4f") -> str:
    return "-" if math.isnan(value) else format(value, style)
