"""`train`: from a recipe, or just images and labels, to a model folder."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.core.files import atomic_path
from geoaqua.engine.device import resolve_device
from geoaqua.models.card import ModelCard
from geoaqua.models.model import Model
from geoaqua.training.class_table import ClassTable, some
from geoaqua.training.fitting import (
    SIMULATED_BANDS,
    SIMULATED_CLASSES,
    Tiles,
    fit_recipe,
    schedule_for,
)
from geoaqua.training.label_set import LabelSet, listed
from geoaqua.training.loop import History
from geoaqua.training.recipe import Recipe, load_recipe
from geoaqua.training.record import (
    RECORD_FILE,
    TrainingRecord,
    earlier_run,
    fingerprint_of,
    scored_card,
    workspace,
)
from geoaqua.training.schedule import Schedule
from geoaqua.training.tiles import count_values
from geoaqua.training.trainee import (
    continued_network,
    make_card,
    model_name,
    new_network,
    with_classes,
)

logger = logging.getLogger("geoaqua")


def train(
    recipe: str | os.PathLike[str] | Recipe | None = None,
    *,
    output: str | os.PathLike[str],
    device: str = "auto",
    overwrite: bool = False,
    progress: Callable[[History], None] | None = None,
    note: Callable[[str], None] = logger.warning,
    **changes: Any,
) -> TrainingRecord:
    """Train a model into the folder `output`, which `predict` then takes as a model.

    Without a recipe, `train(images=..., labels=..., output=...)` fine-tunes the shipped model.
    `changes` are keys of a label set, of the schedule or of the recipe, and override the recipe's.
    The same call again resumes an unfinished run, and returns at once from a finished one.
    """
    recipe, output = changed_recipe(recipe, changes), Path(output).expanduser()
    device = resolve_device(device)
    with workspace(output) as scratch:
        prepare, fit = _steps(recipe)
        card, network, tiles = prepare(recipe, model_name(output.resolve().name), scratch, note)
        fingerprint = fingerprint_of(recipe, card, network, scratch)
        checkpoint = output / f"checkpoint-{fingerprint}.safetensors"
        if not overwrite and (finished := earlier_run(output, fingerprint, checkpoint)):
            note(f"{output} already holds this model.")
            return finished
        if checkpoint.exists():
            note("Resuming the unfinished run.")
        history = fit(
            recipe,
            card,
            network,
            tiles,
            checkpoint=checkpoint,
            device=device,
            progress=progress,
            note=note,
        )
        record = TrainingRecord(
            fingerprint=fingerprint,
            recipe=recipe.model_copy(
                update={"schedule": schedule_for(recipe, card, tiles)}
            ).model_dump(mode="json"),
            start=recipe.starting_model,
            device=device,
            steps=history.step,
            seconds=round(history.seconds, 1),
            kept_step=history.kept_step,
            kept_change=history.kept_change,
            held_out=tiles.held_out if tiles.validation or recipe.sea_state else "",
            before=history.first_scores,
            after=history.kept_scores,
        )
        model = Model.from_network(network, scored_card(card, record), half=recipe.half)
        model.save(output, overwrite=True)
        with atomic_path(output / RECORD_FILE) as draft:
            draft.write_text(record.model_dump_json(indent=2) + "\n", "utf-8")
        for stale in output.glob("checkpoint-*.safetensors"):
            stale.unlink()
    return record


def _steps(
    recipe: Recipe,
) -> tuple[Callable[..., tuple[ModelCard, nn.Module, Tiles]], Callable[..., History]]:
    """How a run is prepared and fitted: on masks, or on pictures with one label each."""
    if recipe.sea_state is None:
        return prepare_run, fit_recipe
    from geoaqua.training.sea_state.run import fit_pictures, prepare_pictures

    return prepare_pictures, fit_pictures


def _class_folder(labels: dict[str, Any], recipe: Recipe) -> Path | None:
    """Images that come without labels may be labelled by their folders."""
    folders = [Path(one).expanduser() for one in listed(labels.get("images", []))]
    if labels.keys() != {"images"} or len(folders) != 1:
        return None
    return folders[0] if recipe.sea_state or any(folders[0].glob("*/*")) else None


def changed_recipe(
    recipe: str | os.PathLike[str] | Recipe | None, changes: dict[str, Any]
) -> Recipe:
    """The recipe with each of `changes` put in the section that has such a key."""
    if not isinstance(recipe, Recipe):
        recipe = load_recipe(Path(recipe)) if recipe else Recipe()
    changes = {key: value for key, value in changes.items() if value is not None}
    labels = {key: changes.pop(key) for key in LabelSet.model_fields if key in changes}
    schedule = {key: changes.pop(key) for key in Schedule.model_fields if key in changes}
    if folder := _class_folder(labels, recipe):
        changes["sea_state"] = changes.get("sea_state", {}) | {"pictures": folder}
    elif labels and recipe.sea_state:
        raise InputError("This recipe takes only --images, with a folder for each class.")
    elif labels.keys() & {"images", "labels"}:
        for missing in {"images", "labels"} - labels.keys():
            raise InputError(f"--{missing} is missing: give both --images and --labels.")
        changes["data"] = [labels]
    elif labels and recipe.label_sets:
        dumps = [source.model_dump(exclude_unset=True) for source in recipe.data]
        changes["data"] = [dump | labels if "images" in dump else dump for dump in dumps]
    if schedule:
        changes["schedule"] = changes.get("schedule", {}) | schedule
    if "start" in changes:
        changes["start"] = os.fspath(changes["start"])
    recipe = recipe.updated(changes)
    if not recipe.data and not recipe.sea_state:
        raise InputError(
            "Nothing to train on: give --images and --labels, or a recipe with `data`."
        )
    return recipe


def prepare_run(
    recipe: Recipe, name: str, folder: Path, note: Callable[[str], None]
) -> tuple[ModelCard, nn.Module, Tiles]:
    """The card, the untrained network, and the tiles, which are written into `folder`."""
    start = Model.load(recipe.starting_model) if recipe.starting_model else None
    defaults: dict[str, Any] = {"name": name}
    if start is None:
        defaults |= {"bands": SIMULATED_BANDS, "classes": SIMULATED_CLASSES}
    if not recipe.label_sets and not recipe.validation:
        card = make_card(start, defaults, recipe.model)
        return card, _network(recipe, start, card), Tiles()

    # Imported late, so that training on simulated farms needs no geospatial package.
    from geoaqua.training.labelled_scenes import first_bands, read_label_set
    from geoaqua.training.preparation import prepare_tiles

    only_labels = start is None and len(recipe.label_sets) == len(recipe.data)
    if only_labels and "bands" not in recipe.model:
        defaults["bands"] = first_bands(recipe.label_sets[0], SIMULATED_BANDS)
    card = make_card(start, defaults, recipe.model)
    from_labels = only_labels and "classes" not in recipe.model
    table = ClassTable(() if from_labels else card.class_names, note=note, card=card)
    training = [read_label_set(labels, card, table) for labels in recipe.label_sets]
    validation = [s for labels in recipe.validation for s in read_label_set(labels, card, table)]
    if len(table.names) < 2:
        raise InputError("The labels hold no farms, so a new model has nothing to learn.")
    if start and (new := table.names[len(start.card.classes) :]):
        known = start.card.mapped_classes[-1].name
        note(
            f"New to the model: {some(new)}. If it has another name there, "
            f"pass --class NAME={known}."
        )
    card = card.updated(classes=table.names) if from_labels else with_classes(card, table.names)
    if training and "training_data" not in recipe.model:
        scenes = some(scene.path.stem for part in training for scene in part)
        origin = f" Before that, as {start.card.name}: {card.training_data}" if start else ""
        card = card.updated(training_data=f"Labelled scenes: {scenes}.{origin}")
    network = _network(recipe, start, card)
    tiles = prepare_tiles(
        recipe, card, training, validation, folder, start=network if start else None, note=note
    )
    # The starting weights would rank best on validation data that lacks the class to be learnt.
    validated = count_values(tiles.validation).sum(axis=0)
    added = validated[len(start.card.classes) : len(card.classes)] if start else []
    tiles.can_rank = bool(tiles.validation) and all(added)
    return card, network, tiles


def _network(recipe: Recipe, start: Model | None, card: ModelCard) -> nn.Module:
    if start:
        return continued_network(start, card)
    return new_network(card, pretrained=recipe.pretrained, seed=recipe.schedule.seed)
