"""A tile stage over a scene: a coarse grid with one answer in each cell."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef
from scipy.special import softmax

from geoaqua.core.blocks import Blocks, Layer, Pieces, extent, token
from geoaqua.core.classes import NO_DATA, MapClass
from geoaqua.core.graphs import INFERENCE, MODEL
from geoaqua.core.grid import Grid
from geoaqua.engine.inference import pasted
from geoaqua.engine.runner import Runner
from geoaqua.models.card import ModelCard
from geoaqua.products.tile_columns import answer
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sighting import Sighting
from geoaqua.stages.tile import TileStage, tile_logits

# Sea state takes each cell as a frame, and cuts its crops from that.
SEA_STATE_CELL = 512
_LEAST_DATA = 0.5  # of a window's pixels
# From calm to hurricane.
_FORCE_COLOURS = (
    "F7FBFF C6DBEF 9ECAE1 66C2A4 A6D96A FEE08B FDAE61 F46D43 D73027 A50026 7A0177 49006A 1A0030"
)


@dataclass(frozen=True)
class TileGrid:
    runner: Runner
    sea_state: TileStage | None

    @classmethod
    def of(cls, stage: PixelStage, shape: tuple[int, int]) -> Self:
        count = stage.windows.count(shape)
        if not stage.model.card.scale:
            return cls(Runner.plan(stage.model, stage.windows, stage.device, count), None)
        sea_state = TileStage.of(stage, count)
        return cls(sea_state.reader.runner, sea_state)

    @property
    def may_use_gpu(self) -> bool:
        return self.runner.may_use_gpu

    @property
    def cell(self) -> int:
        return SEA_STATE_CELL if self.sea_state else self.runner.windows.size

    @property
    def card(self) -> ModelCard:
        """The model's, as that of a map: class 0 is no answer, and the others follow."""
        card, colours = self.runner.model.card, _FORCE_COLOURS.split()
        classes = [MapClass(value=0, name="no answer")]
        for entry in card.classes:
            own = {"value": entry.value + 1}
            force = {"name": f"force {entry.name}"} if card.scale else {}
            hint = {"color_hint": colours[int(entry.name)]} if card.scale else {}
            classes.append(entry.model_copy(update=own | force | hint))
        return card.model_copy(update={"classes": classes})

    def __call__(self, scene: xr.Dataset, block: tuple[int, int]) -> tuple[Grid, dict[str, tuple]]:
        """The grid of cells, and its lazy `classes` and `probability`, from the model's bands."""
        fine, cell, card = Grid.of(scene), self.cell, self.runner.model.card
        down, across = (_window_starts(side, cell) for side in fine.shape)
        grid = fine.resized((len(down), len(across)))
        bands = [scene[band].data if band in scene else None for band in card.bands]
        present = [band for band in bands if band is not None]
        finder = self.sea_state and self.sea_state.finder
        identity = token(self.runner.name, cell, finder and finder.runner.identity)
        name = token([band.name for band in present], identity, block)
        per_block = [max(side // cell, 1) for side in block]
        answers = Blocks.even(f"{INFERENCE}tiles-{name}", grid.shape, per_block, leading=(0,))
        layer: Layer = {MODEL + identity: DataNode(MODEL + identity, self)}
        sources = [None if band is None else Blocks.of(band) for band in bands]
        for index, rows, columns in answers:
            starts = down[slice(*rows)], across[slice(*columns)]
            spans = [
                (own[0], min(own[-1] + cell, side))
                for own, side in zip(starts, fine.shape, strict=True)
            ]
            pieces = List(*(source and source.pieces(layer, *spans) for source in sources))
            key, model = answers.key(index), TaskRef(MODEL + identity)
            layer[key] = Task(key, _block, model, pieces, extent(*spans), *starts)
        classes = replace(answers, name=f"classes-{name}", leading=())
        for index, _, _ in classes:
            key = classes.key(index)
            layer[key] = Task(key, _answers, TaskRef(answers.key(index)), bool(card.scale))
        probability = answers.array(layer, np.float32, present, len(card.classes) + 1)
        return grid, {
            "classes": (("y", "x"), classes.array(layer, np.uint8, present)),
            "probability": (("class", "y", "x"), probability),
        }

    def probability(self, planes: np.ndarray, valid: np.ndarray) -> np.ndarray | None:
        """Of each class in one cell; `planes` are NaN where it is not `valid`."""
        if not self.sea_state:
            whole = np.full((len(planes), self.cell, self.cell), np.nan, np.float32)
            whole[:, : valid.shape[0], : valid.shape[1]] = planes
            return softmax(tile_logits(self.runner, whole, bool(np.isnan(whole).any())))
        # The network has never seen a black border, so gaps get the cell's own colour.
        filled = np.where(valid, planes, planes[:, valid].mean(axis=1)[:, None, None])
        image = np.dstack(list(np.rint(255 * filled.clip(0, 1)).astype(np.uint8)))
        assert self.sea_state.finder
        return self.sea_state(image, Sighting.of(self.sea_state.finder, image, valid))


def _window_starts(length: int, size: int) -> list[int]:
    """Equal cells of `size` or less fill an axis exactly; each has a window around it."""
    count = -(-length // size)
    centres = (np.arange(count) + 0.5) * length / count
    return np.rint(centres - size / 2).clip(0, max(length - size, 0)).astype(int).tolist()


def _block(
    stage: TileGrid,
    bands: list[Pieces | None],
    shape: tuple[int, int],
    tops: list[int],
    lefts: list[int],
) -> np.ndarray:
    region, valid = pasted(bands, shape, shape)
    depth = len(stage.runner.model.card.classes) + 1
    found = np.full((depth, len(tops), len(lefts)), np.nan, np.float32)
    for i, j in np.ndindex(len(tops), len(lefts)):
        top, left = tops[i] - tops[0], lefts[j] - lefts[0]
        place = slice(top, top + stage.cell), slice(left, left + stage.cell)
        if valid[place].mean() >= _LEAST_DATA:
            probability = stage.probability(region[:, *place], valid[place])
            found[:, i, j] = np.eye(depth)[0] if probability is None else [0, *probability]
    return found


def _answers(probability: np.ndarray, is_ordered: bool) -> np.ndarray:
    classes = np.apply_along_axis(answer, 0, np.nan_to_num(probability), is_ordered=is_ordered)
    return np.where(np.isnan(probability[0]), NO_DATA, classes).astype(np.uint8)
