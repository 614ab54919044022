"""The stages of a job on frames, and the record of them."""

import json
from collections.abc import Sequence
from typing import Any

from geoaqua.core.errors import InputError
from geoaqua.products.frame_tables import FOOTPRINTS, TRACK
from geoaqua.products.rectified import IMAGERY
from geoaqua.products.tile_columns import TileColumns
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.tile import TileStage
from geoaqua.workflow.frame_settings import FrameSettings


def chosen_models(settings: FrameSettings) -> list[PixelStage]:
    chosen = [
        PixelStage.of(model, settings.window, settings.stride, settings.device)
        for model in settings.models
    ]
    names = [one.model.card.name.lower() for one in chosen] + [FOOTPRINTS, TRACK, IMAGERY]
    if len(set(names)) < len(names):
        raise InputError(
            "each model needs a name of its own, and not footprints, track or rectified."
        )
    if settings.overlay and not chosen:
        raise InputError("--overlay shows what a model counted. Give a model.")
    return chosen


def frame_stages(
    chosen: Sequence[PixelStage], frame_count: int, scale: float | None
) -> tuple[tuple[FrameStage, ...], tuple[TileStage, ...]]:
    tiles = [one for one in chosen if one.model.card.is_tile_model]
    stages = tuple(FrameStage.of(one, frame_count, scale) for one in chosen if one not in tiles)
    return stages, tuple(TileStage.of(one, frame_count, scale, stages) for one in tiles)


def tile_columns(tiles: Sequence[TileStage]) -> tuple[TileColumns, ...]:
    """The first model of sea state gets the plain names."""
    first = next((tile.card for tile in tiles if tile.card.scale), None)
    return tuple(
        TileColumns(
            card.name,
            tuple(card.class_names),
            ("" if card is first else f"{card.name}_") if card.scale else None,
        )
        for card in (tile.card for tile in tiles)
    )


def model_records(stages: Sequence[FrameStage]) -> dict[str, Any]:
    return {
        stage.card.name: {
            "sha256": stage.runner.model.sha256,
            "card": json.loads(stage.card.model_dump_json()),
            "window": stage.runner.windows.size,
            "stride": stage.runner.windows.stride,
        }
        for stage in stages
    }


def scale_notes(stages: Sequence[FrameStage]) -> list[str]:
    return [
        f"model {card.name} was made for pixels of {card.resolution:g} m, and sees frames at their "
        "own scale"
        for card in (stage.card for stage in stages)
        if card.resolution and card.feed == "tiled"
    ]
