"""The Dask graph of sliding-window inference.

A task runs the windows that end in its block, and hands what they add beyond its own pixels to
its neighbours. So each window runs once, and nothing depends on where the blocks lie.
"""

from collections.abc import Sequence

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from geoaqua.core.blocks import Blocks, Layer, Pieces, paste, token
from geoaqua.core.classes import NO_DATA
from geoaqua.core.errors import InputError
from geoaqua.core.graphs import INFERENCE, MODEL
from geoaqua.engine.runner import Runner
from geoaqua.engine.runtime import Window

_ABOVE_ANY_REFLECTANCE = 10
_STRIP_PIXELS = 2**16  # at a time, which stay in the processor's cache
# Larger odds would overflow, and smaller probabilities be denormal, which is slow.
_MOST_LOG_ODDS = np.float32(40)


def segment(
    bands: Sequence[da.Array | None], runner: Runner, block: tuple[int, int]
) -> tuple[da.Array, da.Array]:
    """Lazy classes (y, x) and probability (class, y, x) from bands; absent ones are None."""
    present = [band for band in bands if band is not None]
    shape, windows = present[0].shape, runner.windows
    names = [None if band is None else band.name for band in bands]
    name = token(names, runner.identity, windows, runner.device, block)
    row_runs, column_runs = (windows.runs(*axis) for axis in zip(shape, block, strict=True))
    shares = Blocks(
        INFERENCE + name,
        [(run[0], min(run[-1] + windows.size, shape[0])) for run in row_runs],
        [(run[0], min(run[-1] + windows.size, shape[1])) for run in column_runs],
    )
    sources = [None if band is None else Blocks.of(band) for band in bands]
    # One key for the model, so that a cluster sends it to each worker once.
    runner_key = MODEL + runner.name
    layer: Layer = {runner_key: DataNode(runner_key, runner)}
    for (i, j), rows, columns in shares:
        pieces = List(*(source and source.pieces(layer, rows, columns) for source in sources))
        extent = rows[1] - rows[0], columns[1] - columns[0]
        key = shares.key((i, j))
        layer[key] = Task(
            key, _infer, TaskRef(runner_key), pieces, extent, row_runs[i], column_runs[j]
        )

    sums = shares.add_up(layer, f"blend-{name}")
    classes = Blocks(f"classes-{name}", sums.rows, sums.columns)
    probability = Blocks(f"probability-{name}", sums.rows, sums.columns, leading=(0,))
    row_weights, column_weights = map(windows.summed_taper, shape)
    for index, rows, columns in sums:
        blended = TaskRef(sums.key(index))
        weights = row_weights[slice(*rows)], column_weights[slice(*columns)]
        layer[classes.key(index)] = Task(classes.key(index), best_class, blended)
        layer[probability.key(index)] = Task(probability.key(index), softmax, blended, *weights)
    depth = len(runner.model.card.classes)
    return classes.array(layer, np.uint8, present), probability.array(
        layer, np.float32, present, depth
    )


def _infer(
    runner: Runner,
    bands: Sequence[Pieces | None],
    extent: tuple[int, int],
    row_starts: list[int],
    column_starts: list[int],
) -> np.ndarray:
    """The weighted sums of one block's windows, NaN where there is no data."""
    card, size = runner.model.card, runner.windows.size
    height, width = extent
    # An image smaller than a window is padded with no data.
    region, valid = pasted(bands, extent, (max(height, size), max(width, size)))
    is_whole = bool(valid.all())

    lacks_a_band = any(pieces is None for pieces in bands)
    windows = []
    for top in np.subtract(row_starts, row_starts[0]).tolist():
        for left in np.subtract(column_starts, column_starts[0]).tolist():
            place = slice(top, top + size), slice(left, left + size)
            if is_whole or valid[place].any():
                has_gaps = lacks_a_band or not (is_whole or valid[place].all())
                windows.append(Window(*place, has_gaps))
    if not windows:
        return np.full((len(card.classes) - 1, height, width), np.nan, np.float32)

    if card.takes_gaps:  # geoaqua's own networks; what a user's takes is for the user to say
        _check_is_reflectance(region)
    sums = runner.runtime().blend(region, windows)
    if not np.isfinite(sums).all(where=is_whole or valid):
        raise InputError(
            f"model {card.name}: it gave NaN or infinite logits for valid pixels. "
            "Check that it can take negative and zero reflectance."
        )
    if not is_whole:
        np.copyto(sums, np.nan, where=~valid)
    return sums[:, :height, :width]


def pasted(
    bands: Sequence[Pieces | None], extent: tuple[int, int], shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Bands x `shape`, and where it is valid. It is NaN elsewhere, as it is beyond `extent`."""
    region, valid = np.empty((len(bands), *shape), np.float32), np.zeros(shape, bool)
    valid[: extent[0], : extent[1]] = True
    for plane, pieces in zip(region, bands, strict=True):
        if pieces is None:
            plane[:] = np.nan
        else:
            valid &= np.isfinite(paste(pieces, onto=plane))
    if not valid.all():
        np.copyto(region, np.nan, where=~valid)
    return region, valid


def _check_is_reflectance(region: np.ndarray) -> None:
    thinned = region[:, ::16, ::16]
    if np.count_nonzero(thinned > _ABOVE_ANY_REFLECTANCE) > np.count_nonzero(thinned >= 0) / 2:
        raise InputError(
            f"the scene holds values such as {np.nanmax(thinned):g}, not reflectance. "
            "Read it with open_scene, and check --scale."
        )


def best_class(margins: np.ndarray) -> np.ndarray:
    """The argmax, with the background's margin at zero. Planes at a time beat `np.argmax`."""
    classes = (margins[0] > 0).astype(np.uint8)
    best = np.maximum(margins[0], 0)
    for value, margin in enumerate(margins[1:], start=2):
        np.maximum(classes, (margin > best) * np.uint8(value), out=classes)
        np.maximum(best, margin, out=best)
    np.copyto(classes, NO_DATA, where=np.isnan(best))
    return classes


def softmax(margins: np.ndarray, row_weights: np.ndarray, column_weights: np.ndarray) -> np.ndarray:
    probability = np.empty((len(margins) + 1, *margins.shape[1:]), np.float32)
    step, across = max(_STRIP_PIXELS // margins.shape[2], 1), 1 / column_weights
    for rows in (slice(top, top + step) for top in range(0, margins.shape[1], step)):
        odds = probability[:, rows]
        np.multiply(margins[:, rows], np.outer(1 / row_weights[rows], across), out=odds[1:])
        odds[0], unknown = 1, odds[1:]
        if (odds > _MOST_LOG_ODDS).any():  # rare, and shifting costs the background an exponential
            odds[0], unknown = 0, odds
            odds -= odds.max(axis=0)
        np.exp(np.maximum(unknown, -_MOST_LOG_ODDS, out=unknown), out=unknown)
        odds /= odds.sum(axis=0)
    return probability
