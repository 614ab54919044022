"""Pixel stages: a model that gives each pixel of a scene a class."""

import json
import os
from dataclasses import dataclass
from typing import Self

import dask.array as da
import numpy as np
import xarray as xr

from geoaqua.core.bands import band_name
from geoaqua.core.blocks import BLOCK_SHAPE
from geoaqua.core.classes import CLOUD, NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.core.grid import Grid
from geoaqua.engine.device import parse_device
from geoaqua.engine.inference import segment
from geoaqua.engine.runner import Runner
from geoaqua.engine.windows import Windows
from geoaqua.models.card import ModelCard
from geoaqua.models.model import Model
from geoaqua.products.preview import SCENE_KEY
from geoaqua.sources.planes import chunked_plane, with_usual_axes

DEFAULT_MODEL = "aquaculture"
# Nearer to the model's resolution than this, resampling would blur more than it helps.
RESOLUTION_TOLERANCE = 0.1
MAX_UPSAMPLING = 8

ModelLike = str | os.PathLike | Model


def predict(
    scene: xr.Dataset | str | os.PathLike[str],
    model: ModelLike = DEFAULT_MODEL,
    window: int | None = None,
    stride: int | None = None,
    *,
    device: str = "auto",
    block: int | tuple[int, int] = BLOCK_SHAPE,
) -> xr.Dataset:
    """Lazy `classes` (y, x; 254 cloud, 255 no data) and `probability` (class, y, x).

    Args:
        scene: Reflectance with a variable per band, or anything that `open_scene` opens.
        model: A Model, a shipped name, a model folder or a Hugging Face id.
        window: The side of a window in pixels. By default the model's.
        stride: Pixels from one window to the next. By default the model's overlap.
        device: "auto" (CUDA if there is one), "cpu", "cuda" or "cuda:N".
        block: The pixels that one Dask task owns. It changes speed and memory, not results.
    """
    stage = PixelStage.of(model, window, stride, device)
    if isinstance(scene, xr.Dataset) and "frame" in scene.coords and "time" in scene.dims:
        from geoaqua.stages.frames import FrameStage

        return FrameStage.of(stage, scene.sizes["time"]).predict(scene)
    if isinstance(scene, str | os.PathLike) or (isinstance(scene, xr.Dataset) and _is_raw(scene)):
        from geoaqua.sources.reading import Reading
        from geoaqua.sources.scene import read_scene

        scene = read_scene(scene, Reading(wanted=stage.model.card.bands))
    return stage(scene, block)


def _is_raw(scene: xr.Dataset) -> bool:
    """Whether it holds stored values, as odc-stac loads them, rather than reflectance."""
    bands = [band for band in scene.data_vars.values() if band.ndim >= 2]
    return any(band.dtype.kind != "f" or band.ndim > 2 or "nodata" in band.attrs for band in bands)


@dataclass(frozen=True)
class PixelStage:
    """A model with its settings. Calling it on a scene gives a lazy result."""

    model: Model
    windows: Windows
    device: str = "auto"

    @classmethod
    def of(
        cls,
        model: ModelLike,
        window: int | None = None,
        stride: int | None = None,
        device: str = "auto",
    ) -> Self:
        model = Model.load(model)
        window = model.card.window if window is None else window
        if stride is None:
            stride = max(window * min(model.card.stride, model.card.window) // model.card.window, 1)
        return cls(model, Windows(window, stride), device)

    def __call__(self, scene: xr.Dataset, block: int | tuple[int, int] = BLOCK_SHAPE) -> xr.Dataset:
        card = self.model.card
        block = (block, block) if isinstance(block, int) else block
        if min(block) < 1:
            raise InputError(f"block {block}: give a size of at least one pixel.")
        prepared = prepare(scene, card)
        grid = Grid.of(prepared)
        if card.is_tile_model:
            from geoaqua.stages.tile_grid import TileGrid

            tiles = TileGrid.of(self, grid.shape)
            card, (grid, variables) = tiles.card, tiles(prepared, block)
        else:
            variables = self._segmented(prepared, block)
        settings = {
            "window": self.windows.size,
            "stride": self.windows.stride,
            "device": parse_device(self.device),
        }
        attrs = scene.attrs | {
            "model": card.name,
            "model_card": card.model_dump_json(),
            "model_sha256": self.model.sha256 or "",
            "settings": json.dumps(settings, default=int),
            "bands": json.dumps(
                {band: prepared.variables[band].attrs for band in prepared}, default=str
            ),
        }
        result = grid.dataset(variables, attrs, **{"class": card.class_names})
        result.encoding[SCENE_KEY] = prepared  # for the preview that `write` keeps
        return result

    def _segmented(self, prepared: xr.Dataset, block: tuple[int, int]) -> dict[str, tuple]:
        count = self.windows.count((prepared.sizes["y"], prepared.sizes["x"]))
        runner = Runner.plan(self.model, self.windows, self.device, count)
        bands = [
            prepared.variables[band].data if band in prepared else None
            for band in self.model.card.bands
        ]
        classes, probability = segment(bands, runner, block)
        if "cloud" in prepared.coords:
            cloud = prepared["cloud"].data.rechunk(classes.chunks)
            classes = da.where(cloud & (classes == NO_DATA), np.uint8(CLOUD), classes)
        return {"classes": (("y", "x"), classes), "probability": (("class", "y", "x"), probability)}


def prepare(scene: xr.Dataset, card: ModelCard) -> xr.Dataset:
    """The bands that the model will see, under its names and at its resolution; still lazy.

    They are NaN under the coordinate `cloud`, if the scene has one.
    """
    if not isinstance(scene, xr.Dataset):
        raise InputError("a scene must be an xarray.Dataset with one variable per band.")
    label = scene.attrs.get("source", "the scene")
    available = {band_name(str(name)): name for name in scene.data_vars}
    fed = card.match_bands(available)
    if fed is None:
        needs = " or ".join(",".join(bands) for bands in card.band_sets or [card.bands])
        raise InputError(
            f"{label}: model {card.name} needs the bands {needs}, but it has "
            f"{','.join(available)}. If they are misnamed, name them with --bands."
        )
    if empty := set(card.bands) & set(scene.attrs.get("empty_bands", "").split(",")):
        raise InputError(f"{label}: the file of its {min(empty)} band is empty. Download it again.")
    cloud = scene.coords.get("cloud")
    if masks := [name for name in ("cloud", "clear_looks") if name in scene.variables]:
        scene = scene.drop_vars(masks)
    scene = with_usual_axes(scene)
    sources = {
        band: (scene[available[name]], name)
        for band, name in zip(card.bands, fed, strict=True)
        if name
    }
    if any(band.dtype.kind != "f" for band, _ in sources.values()):
        raise InputError(f"{label}: holds integers, not reflectance. Open it with open_scene.")
    grid = Grid.of(scene)
    chosen = grid.dataset(
        {
            name: (("y", "x"), chunked_plane(band, label), band.attrs | {"source_band": own})
            for name, (band, own) in sources.items()
        },
        scene.attrs,
    )
    shape = _shape_at(grid, card, label)
    if cloud is not None:
        mask = da.asarray(cloud.data)
        clear = {
            name: da.map_blocks(
                _hide, band.data, mask.rechunk(band.data.chunks), meta=band.data._meta
            )
            for name, band in chosen.items()
        }
        chosen = chosen.copy(data=clear).assign_coords(cloud=(("y", "x"), mask))
    if shape == grid.shape:
        return chosen
    from geoaqua.sources.resampling import resample

    return resample(chosen, shape)


def _hide(band: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    return np.where(cloud, np.nan, band) if cloud.any() else band


def _shape_at(grid: Grid, card: ModelCard, label: str) -> tuple[int, int]:
    if card.resolution or card.coarsest_gsd:
        grid.require_scale(label)
    if card.coarsest_gsd and max(grid.pixel_size) > card.coarsest_gsd * (1 + RESOLUTION_TOLERANCE):
        subject = "waves" if card.scale else f"a {card.mapped_classes[-1].name}"
        raise InputError(
            f"{label}: its pixels of {max(grid.pixel_size):.4g} m are too coarse to show "
            f"{subject}; model {card.name} needs {card.coarsest_gsd:g} m or finer. "
            "Use drone or aerial imagery."
        )
    if card.resolution is None:
        return grid.shape
    factors = [side / card.resolution for side in grid.pixel_size]
    if max(factors) > MAX_UPSAMPLING:
        raise InputError(
            f"{label}: its pixels of {max(grid.pixel_size):.4g} m are too coarse for model "
            f"{card.name}, which was made for {card.resolution:g} m. Use finer imagery."
        )
    height, width = (
        size if abs(factor - 1) <= RESOLUTION_TOLERANCE else max(round(size * factor), 1)
        for size, factor in zip(grid.shape, factors, strict=True)
    )
    return height, width
