import json
from typing import Annotated

import typer

from geoaqua.cli import options


def models(
    model: Annotated[
        str | None, typer.Argument(help="A shipped name, a model folder or a Hugging Face id.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the shipped and plug-in models, or show one model's card."""
    from geoaqua.models.model import Model, list_models

    cards = [Model.load(model).card] if model else list_models()
    if as_json:
        described = [card.model_dump() for card in cards]
        typer.echo(json.dumps(described[0] if model else described, indent=2, ensure_ascii=False))
        return
    for card in cards:
        typer.echo(f"{card.name}: {card.description or card.architecture}")
        facts = {
            "classes": [", ".join(card.class_names)],
            "bands": [
                " or ".join(
                    ",".join(bands)
                    for bands in dict.fromkeys(map(tuple, [card.bands, *card.band_sets]))
                )
            ],
            "resolution": [f"{card.resolution:g} m" if card.resolution else "the image's own"],
        }
        if model:
            facts |= {
                "network": [f"{card.architecture}, window {card.window}, stride {card.stride}"],
                "trained on": [card.training_data] if card.training_data else [],
                "score": [f"{s.metric} {s.value:g} on {s.measured_on}" for s in card.scores],
                "limit": card.limits,
            }
        for label, lines in facts.items():
            for line in lines:
                typer.echo(f"  {label:<12}{line}")
