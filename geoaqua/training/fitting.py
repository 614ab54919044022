"""From a recipe and prepared tiles to trained weights. No geospatial package is needed here."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import nn

from geoaqua.core.errors import InputError
from geoaqua.models.card import SIDE_STEP, ModelCard
from geoaqua.networks.ndwi_svm import NdwiSvm
from geoaqua.stages import whitecap_classes
from geoaqua.training.augmentation import Augmentation, Augmented
from geoaqua.training.loop import History, Validator, fit
from geoaqua.training.losses import SegmentationLoss
from geoaqua.training.recipe import Recipe, Simulated, Whitecaps
from geoaqua.training.samples import Mixture, Renamed, Sample, Source, Unlabelled
from geoaqua.training.schedule import Schedule
from geoaqua.training.simulation.settings import SimulationSettings
from geoaqua.training.simulation.simulator import Simulator
from geoaqua.training.tiles import Tile, TileSource
from geoaqua.training.validation import TileValidator, as_fed
from geoaqua.training.whitecaps.settings import WhitecapSettings

SIMULATED_BANDS = ("red", "green", "blue", "nir")
SIMULATED_CLASSES = ("background", "cage", "raft")
# Simulated samples that are scored at each check, from a stream that training never draws on.
CHECK_SAMPLES, CHECK_SIZE, CHECK_STREAM = 48, 192, 2
SMALLER_CHANGES = (0.5, 0.75)
# Defaults for models of camera frames: the sky is up, and telling it from the sea takes room.
UPRIGHT = {"flips": "horizontal", "angle": 10}
CAMERA_CROP, CAMERA_BATCH = 320, 4


@dataclass
class Tiles:
    """The labelled data of a run."""

    training: list[list[Tile]] = field(default_factory=list)
    """For each label set of the recipe."""
    validation: list[Tile] = field(default_factory=list)
    held_out: str = ""
    """What the validation tiles are, in words."""
    can_rank: bool = True
    """False where validation cannot tell which weights are best for the user's labels."""


@dataclass(frozen=True)
class _GapsFilled:
    """For a network that cannot take NaN."""

    source: Source
    card: ModelCard

    def sample(self, rng: np.random.Generator, size: int) -> Sample:
        sample = self.source.sample(rng, size)
        return sample._replace(image=as_fed(sample.image, self.card))


def _replays(recipe: Recipe, card: ModelCard) -> bool:
    """Whether simulated samples are mixed in, so that the model keeps what they taught it."""
    only_labels = len(recipe.label_sets) == len(recipe.data)
    taught = recipe.starting_model is not None and "simulat" in card.training_data.lower()
    return only_labels and taught and recipe.replay > 0 and card.feed == "tiled"


def _simulated(settings: SimulationSettings, card: ModelCard) -> Source:
    return Renamed(
        Simulator(settings),
        bands=SIMULATED_BANDS,
        classes=SIMULATED_CLASSES,
        to_bands=card.bands,
        to_classes=card.class_names,
    )


def _composed(settings: WhitecapSettings, card: ModelCard) -> Source:
    from geoaqua.training.whitecaps.simulator import WhitecapSimulator  # it needs pandas and PyAV

    return Renamed(
        WhitecapSimulator(settings),
        bands=SIMULATED_BANDS[:3],
        classes=whitecap_classes.NAMES,
        to_bands=card.bands,
        to_classes=card.class_names,
    )


def _sources(recipe: Recipe, card: ModelCard, tiles: Tiles) -> tuple[Source, Source | None]:
    """The mixture to learn from, and its simulated part."""
    shares: dict[Source, float] = {
        Augmented(TileSource(part), _augmentation(recipe, card)): labels.share
        for labels, part in zip(recipe.label_sets, tiles.training, strict=True)
    }
    simulations = [(s.simulation, s.share) for s in recipe.data if isinstance(s, Simulated)]
    simulated = {_simulated(settings, card): share for settings, share in simulations}
    simulated |= {
        _composed(s.whitecaps, card): s.share for s in recipe.data if isinstance(s, Whitecaps)
    }
    shares |= simulated
    checked = next(iter(simulated), None)
    if _replays(recipe, card):
        checked = _simulated(SimulationSettings(), card)
        shares[Unlabelled(checked)] = sum(shares.values()) * recipe.replay / (1 - recipe.replay)
    return Mixture(list(shares), list(shares.values())), checked


def _class_weights(recipe: Recipe, names: Sequence[str]) -> list[float]:
    for name in set(recipe.loss.class_weights) - set(names):
        raise InputError(f"loss.class_weights: '{name}' is none of {', '.join(names)}.")
    return [recipe.loss.class_weights.get(name, 1.0) for name in names]


def schedule_for(recipe: Recipe, card: ModelCard, tiles: Tiles) -> Schedule:
    changes: dict[str, object] = {} if tiles.can_rank else {"keep": "last"}
    if card.feed != "tiled":
        sides = (min(tile.image().shape[1:]) for part in tiles.training for tile in part)
        side = min(max(sides, default=CAMERA_CROP), CAMERA_CROP)
        defaults = {"crop": max(side // SIDE_STEP, 2) * SIDE_STEP, "batch_size": CAMERA_BATCH}
        changes |= defaults | recipe.schedule.model_dump(include=set(defaults), exclude_unset=True)
    return recipe.full_schedule.model_copy(update=changes)


def _augmentation(recipe: Recipe, card: ModelCard) -> Augmentation:
    given = recipe.augmentation.model_dump(exclude_unset=True)
    return Augmentation.model_validate((UPRIGHT if card.feed != "tiled" else {}) | given)


def _objective(recipe: Recipe, card: ModelCard, start: nn.Module | None) -> SegmentationLoss:
    loss = recipe.loss
    return SegmentationLoss(
        loss.dice,
        _class_weights(recipe, card.class_names),
        start,
        focal=(loss.focal.alpha, loss.focal.gamma) if loss.focal else None,
        dice_per_image=loss.dice_per_image,
    )


def fit_recipe(
    recipe: Recipe,
    card: ModelCard,
    network: nn.Module,
    tiles: Tiles,
    *,
    checkpoint: Path,
    device: str,
    progress: Callable[[History], None] | None = None,
    note: Callable[[str], None] = print,
) -> History:
    """Train `network` in place."""
    schedule = schedule_for(recipe, card, tiles)
    source, simulated = _sources(recipe, card, tiles)
    checks = [
        simulated.sample(np.random.default_rng([schedule.seed, number, CHECK_STREAM]), CHECK_SIZE)
        for number in range(CHECK_SAMPLES)
        if simulated
    ]
    validate = TileValidator(card, tiles.validation, checks)

    if isinstance(network, NdwiSvm):
        from geoaqua.training.svm import fit_svm  # scikit-learn takes a second to import

        note(fit_svm(network, source, card.bands, schedule.seed))
        return History(share=1, kept_scores=validate(network))

    start = copy.deepcopy(network) if recipe.starting_model and recipe.label_sets else None
    history = fit(
        network,
        source if card.takes_gaps else _GapsFilled(source, card),
        schedule,
        objective=_objective(recipe, card, start),
        folder=checkpoint.parent,
        checkpoint=checkpoint.name,
        device=device,
        validate=validate if tiles.validation or checks else None,
        progress=progress,
        upright=card.feed != "tiled",
    )
    if start is not None and schedule.keep == "best" and history.kept_step:
        keep_least_change(network.to(device), start.to(device), validate, history)
        network.cpu()
    return history


def keep_least_change(
    network: nn.Module, start: nn.Module, validate: Validator, history: History
) -> None:
    """Move fine-tuned weights back towards the start, as far as validation allows.

    What a few scenes teach is partly their own habits, such as how tightly farms are outlined.
    Weights in between do better on other scenes.
    """
    between, before = copy.deepcopy(network), start.state_dict()
    for change in SMALLER_CHANGES:
        weights = {
            name: before[name].lerp(after, change) if after.is_floating_point() else after
            for name, after in network.state_dict().items()
        }
        between.load_state_dict(weights)
        if history.is_among_best(scores := validate(between)):
            network.load_state_dict(weights)
            history.kept_scores, history.kept_change = scores, change
            return
