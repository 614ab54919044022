"""The parts of `train` that differ for pictures with one label each."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.models.card import TILE_TASK, ModelCard
from geoaqua.models.model import Model
from geoaqua.networks.classifiers import Tempered, WaveTexture
from geoaqua.sources.frames import CHANNELS
from geoaqua.stages.sea_crops import PAPER_CROP
from geoaqua.training.class_table import some
from geoaqua.training.fitting import Tiles
from geoaqua.training.loop import History, fit
from geoaqua.training.recipe import Recipe
from geoaqua.training.schedule import Schedule
from geoaqua.training.sea_state import buoy_pictures as buoys
from geoaqua.training.sea_state.dataset_record import crop_of_dataset
from geoaqua.training.sea_state.head import solve_head
from geoaqua.training.sea_state.pictures import (
    PAPER_WINDOW,
    Picture,
    are_forces,
    class_names,
    frame_crops,
    read_class_folders,
)
from geoaqua.training.sea_state.samples import PictureSource, picture_logits, picture_loss
from geoaqua.training.sea_state.scores import ClassScores, answers
from geoaqua.training.sea_state.settings import SeaState
from geoaqua.training.sea_state.splits import hold_out, independent_groups
from geoaqua.training.trainee import make_card, new_network

# A finer sea than this, in metres a pixel, is needed to see the waves of low forces at all.
COARSEST_GSD = 0.5
# For orthomosaics: about that of a buoy's view of the sea, 40 m away.
GSD = 0.1
MOST_VALIDATED = 2000
MOST_CHECKS = 1000
TEMPERATURES = (0.25, 20.0)


@dataclass
class PictureSets(Tiles):
    """In place of tiles."""

    learnt: list[Picture] = field(default_factory=list)
    checked: list[Picture] = field(default_factory=list)


def prepare_pictures(
    recipe: Recipe, name: str, scratch: Path, note: Callable[[str], None]
) -> tuple[ModelCard, nn.Module, PictureSets]:
    """The card, the untrained network and the pictures. Frames' crops are written to `scratch`."""
    settings = recipe.sea_state or SeaState()
    if (folder := settings.pictures) is None:
        raise InputError("Nothing to train on: give --images with a folder for each class.")
    start = Model.load(recipe.starting_model) if recipe.starting_model else None
    if start and not start.card.is_tile_model:
        raise InputError(f"model {start.card.name}: it learns from masks. Give --labels as well.")
    scratch.mkdir(exist_ok=True)
    if buoys.holds_strips(folder):
        strips = buoys.labelled_strips(folder, settings.leave_out)
        names = [str(force) for force in sorted({strip.force or 0 for strip in strips})]
        card = _card(recipe, start, name, names, {})
        sets = PictureSets(learnt=buoys.buoy_pictures(strips, card, scratch))
    else:
        splits = read_class_folders(folder)
        learnt = splits.get("train") or splits.get("", [])
        own: dict[str, Any] = {}
        if learnt and learnt[0].is_crop(settings.cropped):
            own["crop"] = crop_of_dataset(folder) or PAPER_CROP
            own |= {} if start and start.card.crop == own["crop"] else {"window": PAPER_WINDOW}
        card = _card(recipe, start, name, class_names(learnt), own)
        checked = _of_known_classes(splits.get("validation", []), card, note)
        sets = PictureSets(
            learnt=_cut(learnt, card, settings, scratch / "train", note),
            checked=_cut(checked, card, settings, scratch / "validation", note),
        )
    if missing := set(card.class_names) - {picture.label for picture in sets.learnt}:
        raise InputError(f"{folder}: no usable picture of class {some(sorted(missing))}. Add some.")
    _write_digest([*sets.learnt, *sets.checked], scratch)
    network = _network(recipe, start, card)
    _divide(sets, recipe, is_solved=isinstance(network, WaveTexture))
    return card, network, sets


def fit_pictures(
    recipe: Recipe,
    card: ModelCard,
    network: nn.Module,
    sets: Tiles,
    *,
    checkpoint: Path,
    device: str,
    progress: Callable[[History], None] | None = None,
    note: Callable[[str], None] = print,
) -> History:
    """Train `network` in place, and calibrate it."""
    assert isinstance(sets, PictureSets)
    settings = recipe.sea_state or SeaState()
    source = PictureSource(sets.learnt, card.class_names, settings.augmentation)
    checked = sets.checked[:: math.ceil(len(sets.checked) / MOST_VALIDATED) or 1]

    def validate(network: nn.Module) -> dict[str, float]:
        return _scores(picture_logits(network, checked, card.window), checked, card)

    if isinstance(network, WaveTexture):
        if recipe.schedule.steps or recipe.schedule.minutes:
            note("This network's head is solved for directly, so the budget does not apply.")
        report = progress or (lambda history: None)
        unseen = solve_head(
            network.to(device).eval(),
            source,
            card.window,
            recipe.schedule.seed,
            lambda share: report(History(share=share)),
        )
        scores = validate(network) if checked else _scores(unseen, sets.learnt, card)
        network.cpu()
        return History(share=1, kept_scores=scores)

    history = fit(
        network,
        source,
        _schedule(recipe, settings, card, sets),
        objective=picture_loss,
        folder=checkpoint.parent,
        checkpoint=checkpoint.name,
        device=device,
        validate=validate if checked else None,
        progress=progress,
    )
    if checked and isinstance(network, Tempered):
        logits = picture_logits(network, checked, card.window)
        factor = minimize_scalar(
            lambda one: -_likelihood(logits / one, checked, card), bounds=TEMPERATURES
        ).x
        network.temperature *= factor
        history.kept_scores = _scores(logits / factor, checked, card)
    return history


def _card(
    recipe: Recipe, start: Model | None, name: str, classes: list[str], own: dict[str, Any]
) -> ModelCard:
    folder = recipe.sea_state and recipe.sea_state.pictures
    if len(classes) < 2:
        raise InputError(f"{folder}: has pictures of fewer than two classes to train on. Add more.")
    is_scale = are_forces(classes)
    architecture = start.card.architecture if start else recipe.model["architecture"]
    if architecture == "wave_texture" and not is_scale:
        raise InputError(
            f"{folder}: its folders ({some(classes)}) are not Beaufort forces. Name them 1, 2, 3 "
            "and so on; for other classes use a recipe with `architecture: timm`, and for scenes "
            "give --labels."
        )
    defaults = {
        "name": name,
        "description": "",
        "tasks": [TILE_TASK],
        "bands": CHANNELS,
        "classes": classes,
        "scale": "beaufort" if is_scale else None,
        "resolution": GSD if is_scale else None,
        "coarsest_gsd": COARSEST_GSD if is_scale else None,
        "training_data": f"The pictures in {folder and folder.name}.",
        "limits": [f"It has seen forces {some(classes, 13)}, and gives no other."] * is_scale,
    }
    defaults |= ({} if start else {"window": PAPER_WINDOW}) | (own if is_scale else {})
    card = make_card(start, defaults, recipe.model)
    if card.class_names != classes:
        raise InputError("model.classes: the classes are the folders' names. Leave the key out.")
    return card.updated(stride=card.window)


def _network(recipe: Recipe, start: Model | None, card: ModelCard) -> nn.Module:
    seed = recipe.schedule.seed
    network = new_network(card, pretrained=recipe.pretrained and not start, seed=seed)
    if not isinstance(network, WaveTexture | Tempered):
        raise InputError(
            f"{card.architecture}: it gives masks, not one class for a picture. Use musenet, "
            "googlenet, timm or wave_texture, or give --labels."
        )
    if start:  # all but a head for other classes
        wanted, known = network.state_dict(), start.network().state_dict()
        network.load_state_dict(
            wanted | {key: part for key, part in known.items() if part.shape == wanted[key].shape}
        )
    return network


def _of_known_classes(
    pictures: list[Picture], card: ModelCard, note: Callable[[str], None]
) -> list[Picture]:
    if unknown := {picture.label for picture in pictures} - set(card.class_names):
        note(f"Not validated on, since training has none of it: class {some(sorted(unknown))}.")
    return [picture for picture in pictures if picture.label not in unknown]


def _cut(
    pictures: list[Picture],
    card: ModelCard,
    settings: SeaState,
    scratch: Path,
    note: Callable[[str], None],
) -> list[Picture]:
    """The pictures, with each whole frame replaced by its crops of the sea."""
    scratch.mkdir()
    kept, empty = [], []
    for number, picture in enumerate(pictures):
        if not card.scale or picture.is_crop(settings.cropped):
            kept.append(picture)
        elif len(crops := frame_crops(picture.pixels(), card)):
            kept.append(picture.with_crops(crops, scratch / f"{number}.npy"))
        else:
            empty.append(picture.path.name)
    if empty:
        note(f"Left out, since they show no usable sea: {some(empty)}.")
    return kept


def _write_digest(pictures: Sequence[Picture], scratch: Path) -> None:
    """A run is known by the arrays in its scratch folder, and photos are not copied there."""
    digest = hashlib.sha256()
    for picture in pictures:
        digest.update(f"{picture.label} {picture.group} {picture.force} {picture.weight}".encode())
        digest.update(picture.path.read_bytes())
    np.save(scratch / "digest.npy", np.frombuffer(digest.digest(), np.uint8))


def _divide(sets: PictureSets, recipe: Recipe, is_solved: bool) -> None:
    """Settles what is validated on, and says so."""
    if sets.checked:
        sets.held_out = f"{len(sets.checked):,} pictures of the validation folder"
        return
    groups = len(set(independent_groups(sets.learnt)))
    grouped = f" in {groups} groups" if groups < len(sets.learnt) else ", taken as unrelated"
    if is_solved:
        sets.held_out = (
            f"{len(sets.learnt):,} pictures{grouped}, each held out in turn, which also chose "
            "the penalty and the calibration"
        )
        return
    count = len(sets.learnt)
    sets.learnt, sets.checked = hold_out(sets.learnt, recipe.hold_out, recipe.schedule.seed)
    if sets.checked:
        sets.held_out = f"{len(sets.checked):,} held out of {count:,} pictures{grouped}"


def _schedule(recipe: Recipe, settings: SeaState, card: ModelCard, sets: PictureSets) -> Schedule:
    schedule = recipe.full_schedule
    changes: dict[str, Any] = {"crop": card.window, "reuse": 1}  # reuse ignores `flip`
    if not schedule.steps and not schedule.minutes:
        crops = sum(picture.crop_count for picture in sets.learnt)
        changes["steps"] = math.ceil(settings.epochs * crops / schedule.batch_size)
    steps = changes.get("steps", schedule.steps)
    if steps and "checks" not in recipe.schedule.model_fields_set:
        changes["checks"] = int(np.clip(steps // settings.validate_every, 1, MOST_CHECKS))
    return schedule.model_copy(update=changes)


def _likelihood(logits: np.ndarray, pictures: Sequence[Picture], card: ModelCard) -> float:
    """The geometric mean of the probability given to the label: e to the minus loss."""
    labels = [card.class_names.index(picture.label) for picture in pictures]
    logs = log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return math.exp(np.average(logs, weights=[picture.weight for picture in pictures]))


def _scores(logits: np.ndarray, pictures: Sequence[Picture], card: ModelCard) -> dict[str, float]:
    labels = [picture.label for picture in pictures]
    scores = ClassScores.of(labels, answers(softmax(logits, axis=1), card))
    return {"likelihood": _likelihood(logits, pictures, card)} | scores.summary
