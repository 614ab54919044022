"""Whether the fast runtimes give what float32 torch gives on the CPU, on real pictures.

usage: python benchmarks/agreement.py [cpu|cuda] [MODEL_FOLDER ...]

It prints each class's IoU, and fails below 0.99. Further models are scored on the scenes. The
imagery is read from GEOAQUA_DATA.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace

import av
import numpy as np

import geoaqua
from geoaqua.core.blocks import BLOCK_SHAPE
from geoaqua.engine.inference import segment
from geoaqua.engine.runner import Runner
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage, prepare
from geoaqua.training.paths import data_folder

LEAST_IOU = 0.99
FEWEST_PIXELS = 1000  # A class with fewer is too small for its IoU to say anything.


def scene_maps(model: geoaqua.Model, device: str) -> Iterable[list[np.ndarray]]:
    farms, windows = data_folder() / "farms", PixelStage.of(model).windows
    sizes = {farms / "sansha_bay/bay_16m.png": 16}
    sizes |= dict.fromkeys(sorted((farms / "haizhou_rafts/images").glob("*.png")), 10)
    fast = Runner.plan(model, windows, device, 1000)
    for path, size in sizes.items():
        scene = prepare(geoaqua.open_scene(path, pixel_size=size), model.card)
        bands = [scene[band].data if band in scene else None for band in model.card.bands]
        yield [segment(bands, runner, BLOCK_SHAPE)[0].compute() for runner in (fast, plain(fast))]


def frame_maps(model: geoaqua.Model, device: str) -> Iterable[list[np.ndarray]]:
    fast = FrameStage.of(PixelStage.of(model, device=device), 1000)
    stages = fast, replace(fast, runner=plain(fast.runner))
    with av.open(data_folder() / "sea/schwendeman_ship_2014/video/flea83.mp4") as video:
        for number, frame in enumerate(video.decode(video=0)):
            if number % 25 == 0:
                image = frame.to_ndarray(format="rgb24")
                yield [stage(image, np.ones(image.shape[:2], bool)).classes for stage in stages]


def plain(runner: Runner) -> Runner:
    return replace(runner, device="cpu", exports=False)


def main(device: str = "cpu", *others: str) -> None:
    jobs = [*((name, scene_maps) for name in ("aquaculture", *others)), ("whitecap", frame_maps)]
    worst = 1.0
    for name, maps in jobs:
        model = geoaqua.Model.load(name)
        fast, slow = (
            np.concatenate(side, axis=None) for side in zip(*maps(model, device), strict=True)
        )
        for entry in model.card.classes:
            one, other = fast == entry.value, slow == entry.value
            if (either := np.count_nonzero(one | other)) >= FEWEST_PIXELS:
                worst = min(worst, iou := np.count_nonzero(one & other) / either)
                print(f"{model.card.name}, {entry.name}: {iou:.4f} over {either:,} pixels")
    if worst < LEAST_IOU:
        raise SystemExit(f"an IoU is below {LEAST_IOU}")


if __name__ == "__main__":
    main(*sys.argv[1:])
