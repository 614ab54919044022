"""Lazy resampling of a scene to another pixel size, over the same ground."""

from functools import lru_cache

import cv2
import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import Task, TaskRef
from scipy import sparse

from geoaqua.core.blocks import BLOCK_SHAPE, Blocks, Layer, Span, token
from geoaqua.core.grid import Grid


def resample(scene: xr.Dataset, shape: tuple[int, int]) -> xr.Dataset:
    """The scene in `shape` pixels: area means going coarser, cubic going finer.

    No data does not spread: a pixel is computed from the valid ones that it draws on, and is
    itself no data only where those carry less than half of its weight.
    """
    variables = {
        str(name): (("y", "x"), resample_array(da.asarray(band.data), shape), band.attrs)
        for name, band in scene.data_vars.items()
    }
    resampled = Grid.of(scene).resized(shape).dataset(variables, scene.attrs)
    if "cloud" not in scene.coords:
        return resampled
    # Well under half, so that every pixel left without a value by cloud is called cloud.
    share = resample_array(scene["cloud"].data.astype(np.float32), shape)
    return resampled.assign_coords(cloud=(("y", "x"), share > 0.25))


def resample_array(band: da.Array, shape: tuple[int, int]) -> da.Array:
    sizes = list(zip(band.shape, shape, strict=True))
    # Going finer multiplies the pixels of a chunk, so chunks are first made smaller.
    band = band.rechunk(
        {
            axis: max(BLOCK_SHAPE[axis] * old // new, 1)
            for axis, (old, new) in enumerate(sizes)
            if new > old and max(band.chunks[axis]) * new > 1.5 * BLOCK_SHAPE[axis] * old
        }
    )
    name = token(band.name, shape)
    source = Blocks.of(band)
    # Each chunk gives its share of the pixels that it reaches, so none needs its neighbours.
    shares = Blocks(
        f"resample-share-{name}",
        [_reach(*sizes[0], span) for span in source.rows],
        [_reach(*sizes[1], span) for span in source.columns],
    )
    layer: Layer = {}
    for index, rows, columns in source:
        key = shares.key(index)
        axes = (*sizes[0], rows), (*sizes[1], columns)
        layer[key] = Task(key, _share, TaskRef(source.key(index)), *axes)
    sums = shares.add_up(layer, f"resample-sum-{name}")
    result = Blocks(f"resample-{name}", sums.rows, sums.columns)
    for index, _, _ in result:
        layer[result.key(index)] = Task(result.key(index), _mean, TaskRef(sums.key(index)))
    return result.array(layer, np.float32, inputs=[band])


@lru_cache(maxsize=8)
def _weights(old: int, new: int) -> sparse.csc_array:
    """The new x old matrix that resamples one axis."""
    step = old / new
    centres = (np.arange(new)[:, None] + 0.5) * step
    radius = step / 2 if new <= old else 2
    taps = np.floor(centres - radius) + np.arange(int(2 * radius) + 2)
    if new <= old:
        weights = np.clip(
            np.minimum(taps + 1, centres + radius) - np.maximum(taps, centres - radius), 0, 1
        )
    else:  # Catmull-Rom, which keeps the gaps between narrow rafts open better than linear does
        x = np.abs(np.asarray(taps + 0.5 - centres, float)).clip(max=2)
        weights = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.repeat(np.arange(new), taps.shape[1])
    columns = np.clip(taps, 0, old - 1).astype(int).ravel()
    return sparse.csc_array((weights.astype(np.float32).ravel(), (rows, columns)), shape=(new, old))


def _reach(old: int, new: int, span: Span) -> Span:
    reached = _weights(old, new)[:, slice(*span)].indices
    return int(reached.min()), int(reached.max()) + 1


def _share(chunk: np.ndarray, *axes: tuple[int, int, Span]) -> np.ndarray:
    """The weighted sum of a chunk's valid values, and of their weights."""
    down, across = (
        _weights(old, new)[slice(*_reach(old, new, span)), slice(*span)].tocsr()
        for old, new, span in axes
    )

    def spread(values: np.ndarray) -> np.ndarray:
        # Sparse products are quick only along whole rows, and NumPy transposes slowly.
        return cv2.transpose(across @ cv2.transpose(down @ values))

    valid = np.isfinite(chunk)
    if valid.all():
        return np.stack([spread(chunk), np.outer(down.sum(axis=1), across.sum(axis=1))])
    return np.stack([spread(np.where(valid, chunk, 0)), spread(valid.astype(np.float32))])


def _mean(sums: np.ndarray) -> np.ndarray:
    total, weight = sums
    # Just under a half, so that rounding cannot decide a pixel that is exactly half valid.
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0.4993)
