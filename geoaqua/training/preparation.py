"""Turns the label sets of a recipe into tiles for training and validation."""

from collections.abc import Callable, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from scipy import ndimage
from torch import nn

from geoaqua.core.classes import BACKGROUND, NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.models.card import ModelCard
from geoaqua.training.class_table import some
from geoaqua.training.fitting import Tiles
from geoaqua.training.footprints import window_of
from geoaqua.training.labelled_scenes import LabelledScene
from geoaqua.training.recipe import Recipe
from geoaqua.training.samples import AS_BEFORE
from geoaqua.training.splits import PlacedTile, Window, cut, hold_out
from geoaqua.training.tiles import PRESUMED, Tile, count_values
from geoaqua.training.validation import classify

# Open sea is much alike: tiles without farms are kept up to twice those with, or this many.
FEWEST_EMPTY_TILES = 32
TILES_PER_READ = 16
WHOLE_FRAME = 2048


def prepare_tiles(
    recipe: Recipe,
    card: ModelCard,
    training: list[list[LabelledScene]],
    validation: list[LabelledScene],
    folder: Path,
    *,
    start: nn.Module | None,
    note: Callable[[str], None],
) -> Tiles:
    """Write the tiles into `folder`. `start` is the network that is about to be fine-tuned."""
    seed, size = recipe.schedule.seed, max(card.window, recipe.schedule.crop)
    if card.feed == "whole":
        size = WHOLE_FRAME
    _refuse_overlap([scene for part in training for scene in part], validation)
    parts = [write_tiles(part, size, seed, folder / f"set{n}") for n, part in enumerate(training)]
    placed = [tile for part in parts for tile in part]
    tiles = Tiles([[tile.tile for tile in part] for part in parts])

    if placed:
        counts = count_values([tile.tile for tile in placed]).sum(axis=0)
        _report_labels(
            counts, card, is_new=start is None and len(parts) == len(recipe.data), note=note
        )
    if validation:
        tiles.validation = [
            t.tile for t in write_tiles(validation, size, seed, folder / "validation")
        ]
        tiles.held_out = f"validation scenes ({some(scene.path.stem for scene in validation)})"
    elif placed and recipe.hold_out:
        tiles.validation, tiles.held_out = hold_out(
            placed, recipe.hold_out, recipe.split, seed, folder / "validation"
        )
    if placed and start is not None:
        complete = {scene.path for part in training for scene in part if scene.complete}
        # Labels of background alone can only mean that everything found there is wrong.
        farms = counts[1 : len(card.classes)]
        unlabelled = (1 + np.flatnonzero((farms == 0) & farms.any())).tolist()
        # Masks of whitecaps alone show sky and ship as background, which does not make them sea.
        unmarked = [e.value for e in card.classes if e.name in card.not_sea and not counts[e.value]]
        unlabelled = [value for value in unlabelled if value not in unmarked]
        for tile in placed:
            _spare_farms(tile.tile, start, card, [] if tile.image in complete else unlabelled)
        for each in [tile.tile for tile in placed] + tiles.validation if unmarked else ():
            mask = each.mask()
            seen = classify(start, each.image(), card)
            spared = np.isin(seen, unmarked)
            # Glint that covers labelled foam is the very mistake to be unlearnt.
            glint = np.isin(seen, [e.value for e in card.classes if e.name == "glint"])
            marked = (mask != BACKGROUND) & (mask < AS_BEFORE)
            spared &= ~ndimage.binary_propagation(glint & marked, mask=glint)
            each.write(np.where(spared & (mask == BACKGROUND), np.uint8(AS_BEFORE), mask))
    for label_set, part in zip(recipe.label_sets, tiles.training, strict=True):
        if not count_values(part)[:, :NO_DATA].any():
            raise InputError(
                f"{some(label_set.labels)}: nothing is left to train on once the validation data "
                "is set apart. Label more, or pass --hold-out 0."
            )
    return tiles


def write_tiles(
    scenes: Sequence[LabelledScene], size: int, seed: int, folder: Path
) -> list[PlacedTile]:
    """The labelled parts of `scenes`, as tiles of at most `size` pixels a side."""
    tiles: list[PlacedTile] = []
    for scene, group in groupby(_useful_windows(scenes, size, seed), key=lambda item: item[0]):
        # Neighbours share chunks of the file, so they are read together.
        while windows := [window for _, window in islice(group, TILES_PER_READ)]:
            for window, image in zip(windows, scene.images(windows), strict=True):
                mask = np.where(np.isnan(image).all(axis=0), NO_DATA, scene.mask(*window))
                if (mask != NO_DATA).any():
                    tile = Tile(folder / str(len(tiles))).write(mask, image)
                    tiles.append(PlacedTile(tile, scene.path, window_of(scene.grid, *window)))
    if not tiles:
        raise InputError(
            f"{some(scene.path.name for scene in scenes)}: no pixel has both data and a label. "
            "Check --class and --area, and that the labels are those of these images."
        )
    return tiles


def _useful_windows(
    scenes: Sequence[LabelledScene], size: int, seed: int
) -> list[tuple[LabelledScene, Window]]:
    """Every window with a farm, and some without: labelled ones before presumed ones."""
    windows = [(scene, window) for scene in scenes for window in cut(scene.grid.shape, size)]
    farms, empty, presumed = [], [], []
    for index, (scene, window) in enumerate(windows):
        counts = np.bincount(scene.mask(*window).ravel(), minlength=256)
        if counts[1:PRESUMED].any():
            farms.append(index)
        elif counts[BACKGROUND]:
            empty.append(index)
        elif counts[PRESUMED]:
            presumed.append(index)
    rng = np.random.default_rng(seed)
    others = [*rng.permutation(empty), *rng.permutation(presumed)]
    kept = farms + others[: max(FEWEST_EMPTY_TILES, 2 * len(farms))]
    return [windows[index] for index in sorted(kept)]


def _refuse_overlap(training: list[LabelledScene], validation: list[LabelledScene]) -> None:
    for scene in validation:
        for twin in (other for other in training if other.path == scene.path):
            for window in cut(scene.grid.shape, 2048):
                if ((scene.mask(*window) != NO_DATA) & (twin.mask(*window) != NO_DATA)).any():
                    raise InputError(
                        f"{scene.path}: the same pixels are in both `data` and `validation`. "
                        "Use other scenes, give each its own `area`, or drop `validation`."
                    )


def _report_labels(
    counts: np.ndarray, card: ModelCard, *, is_new: bool, note: Callable[[str], None]
) -> None:
    pixels = [f"{counts[value]:,} {name}" for value, name in enumerate(card.class_names)]
    note(f"Labelled pixels: {', '.join(pixels)}.")
    if counts[PRESUMED]:
        note(
            "Far from any polygon the scenes may be unlabelled, so they count for little there. "
            "If every farm is labelled, pass --coverage whole."
        )
    if not counts[BACKGROUND] + counts[PRESUMED]:
        raise InputError(
            "The labels hold no background, so a model would learn that everything is a farm. "
            "Label some as 'background', or 0 in a mask."
        )
    if is_new and not counts[1:PRESUMED].any():
        raise InputError("The labels hold no farms, so a new model has nothing to learn.")


def _spare_farms(tile: Tile, start: nn.Module, card: ModelCard, unlabelled: list[int]) -> None:
    """Do not teach as background what the starting model sees and the labels may have skipped.

    Farms far from any label are ignored. Farms of a class that the labels lack stay as they were.
    """
    mask = tile.mask()
    if not unlabelled and not (mask == PRESUMED).any():
        return
    seen = classify(start, tile.image(), card)
    skipped = np.isin(seen, unlabelled)
    # One that overlaps a labelled farm was not skipped: the labels give it another class.
    labelled = (mask != BACKGROUND) & (mask < PRESUMED)
    skipped &= ~ndimage.binary_propagation(skipped & labelled, mask=skipped)
    mask[(mask == BACKGROUND) & ndimage.maximum_filter(skipped, 3)] = AS_BEFORE
    mask[(mask == PRESUMED) & ndimage.maximum_filter(seen != BACKGROUND, 3)] = NO_DATA
    tile.write(mask)
