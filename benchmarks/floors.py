"""The least time that a job could take here, with every core at one part of it at a time."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyogrio
import rasterio
import rasterio.shutil
import torch
from torch.utils.flop_counter import FlopCounterMode


def decoding(path: Path) -> float:
    with rasterio.open(path, num_threads="all_cpus") as raster:
        strips = [((top, top + 1024), (0, raster.width)) for top in range(0, raster.height, 1024)]
        return _seconds(lambda: [raster.read(window=strip).shape for strip in strips])


def arithmetic(network: torch.nn.Module, windows: int) -> float:
    """Its convolutions, as written, at the rate of one wide float32 convolution."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(torch.ones(1, 4, 512, 512))
    features = torch.ones(8, 256, 64, 64).to(memory_format=torch.channels_last)
    kernel = torch.ones(256, 256, 3, 3).to(memory_format=torch.channels_last)
    best = min(_seconds(lambda: torch.conv2d(features, kernel, padding=1)) for _ in range(10))
    rate = 2 * kernel.numel() * 8 * 64 * 64 / best
    return windows * counter.get_total_flops() / rate


def writing(results: Path) -> float:
    """GDAL compressing the finished raster and storing the polygons, were both parallel."""
    meta, table = pyogrio.read_arrow(next(results.glob("*.gpkg")), layer=0)
    layout = {key: meta[key] for key in ("geometry_name", "geometry_type", "crs")}
    with tempfile.TemporaryDirectory(dir=results) as scratch:
        seconds = _seconds(lambda: pyogrio.write_arrow(table, f"{scratch}/a.gpkg", **layout))
        for raster in results.glob("*[!w].tif"):  # not the preview
            copy = raster, f"{scratch}/a.tif", "COG"
            seconds += _seconds(
                lambda copy=copy: rasterio.shutil.copy(*copy, compress="deflate", level=3)
            )
    return seconds / (os.cpu_count() or 1)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
