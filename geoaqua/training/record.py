"""The folder of a run: who may write there, what it holds, and the record of how it was made."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel
from torch import nn

from geoaqua import __version__
from geoaqua.core.documents import load_document
from geoaqua.core.errors import OutputError
from geoaqua.core.files import writing_to
from geoaqua.models.card import ModelCard, Score
from geoaqua.models.locate import CARD_FILE
from geoaqua.models.weights import pack_weights
from geoaqua.training.recipe import Recipe

RECORD_FILE = "training.json"
# These count only where they are set, so that runs from before they existed are still recognised.
_LATER_KEYS = {
    "loss": {"focal", "dice_per_image"},
    "augmentation": {"angle", "hue", "saturation", "value"},
}


class TrainingRecord(BaseModel):
    """The content of `training.json`: how a model was made, and how it scored."""

    version: int = 1
    geoaqua: str = __version__
    fingerprint: str
    """Of the recipe, the starting weights, and the pixels and labels that were read."""
    recipe: dict[str, Any]
    start: str | None
    """The model that was fine-tuned."""
    device: str
    steps: int
    seconds: float
    kept_step: int
    """The step whose weights were kept. 0 means that training did not improve on the start."""
    kept_change: float
    """The share of the change up to that step that was kept."""
    held_out: str
    """What `before` and `after` were measured on; empty if there was no labelled validation."""
    before: dict[str, float]
    after: dict[str, float]


@contextmanager
def workspace(output: Path) -> Iterator[Path]:
    """A scratch folder inside `output`, which one run at a time may use."""
    scratch, lock, is_new = output / ".tiles", output / ".training.lock", not output.exists()
    with writing_to(output):
        output.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(blocking=False)
        except Timeout:
            raise OutputError(f"{output}: another run is training there. Wait for it.") from None
        try:
            with held:
                shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
                yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.unlink(missing_ok=True)
            if is_new and not any(output.iterdir()):
                output.rmdir()


def fingerprint_of(recipe: Recipe, card: ModelCard, network: nn.Module, tiles: Path) -> str:
    """Leaves out paths and how fast the run goes, so that it can move to another machine."""
    speed = {"workers", "precision", "cuda_graph"}
    paths = {"images", "labels", "area"}
    settings = recipe.model_dump(
        mode="json",
        exclude={"start": True, "validation": True, "schedule": speed, "data": {"__all__": paths}},
    )
    settings.get("sea_state", {}).pop("pictures", None)
    for section, keys in _LATER_KEYS.items():
        for key in keys - getattr(recipe, section).model_fields_set:
            del settings[section][key]
    digest = hashlib.sha256(json.dumps([settings, card.class_names]).encode())
    if recipe.starting_model:
        digest.update(pack_weights(network, half=False))
    for file in sorted(tiles.rglob("*.npy")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def earlier_run(output: Path, fingerprint: str, checkpoint: Path) -> TrainingRecord | None:
    """This very run, if it is finished. Any other that `output` holds is not ours to replace."""
    if checkpoint.exists():
        return None
    fix = "Choose another folder, or pass --overwrite to replace it."
    if (output / CARD_FILE).exists():
        if (output / RECORD_FILE).exists():
            record = load_document(output / RECORD_FILE, TrainingRecord)
            if record.fingerprint == fingerprint:
                return record
        raise OutputError(f"{output}: holds a model from other data or settings. {fix}")
    if any(output.glob("checkpoint-*.safetensors")):
        raise OutputError(f"{output}: holds an unfinished run with other data or settings. {fix}")
    return None


def scored_card(card: ModelCard, record: TrainingRecord) -> ModelCard:
    chose = ", which also chose the weights" if record.recipe["schedule"]["keep"] == "best" else ""
    scores = [
        Score(metric=name, value=round(value, 4), measured_on=record.held_out + chose)
        for name, value in record.after.items()
        if not name.startswith("simulated")
    ]
    return card.updated(scores=[*card.scores, *scores])
