"""Frames of 736 x 736 a second on this CPU: the shipped whitecap network, and the paper's.

    python benchmarks/whitecap_speed.py

Weights do not change the time, so the paper's network has random ones.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from geoaqua.models.model import Model
from geoaqua.networks.ema_se_resunet import EmaSeResUnet
from geoaqua.stages.frames import FrameStage
from geoaqua.stages.pixel import PixelStage
from geoaqua.stages.sighting import Sighting

SIDE = 736


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one run that is not counted."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


@torch.inference_mode()
def in_torch(name: str, network: torch.nn.Module, repeats: int) -> float:
    frame = torch.rand(1, 3, SIDE, SIDE)
    with FlopCounterMode(display=False) as counter:
        network(frame)
    parameters = sum(weights.numel() for weights in network.parameters())
    print(
        f"{name}: {parameters / 1e6:.3f} M parameters, {counter.get_total_flops() / 1e9:.1f} GFLOP"
    )
    return seconds(lambda: network(frame), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="whitecap")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    model, repeats = Model.load(arguments.model), arguments.repeats
    torch.set_num_threads(1)  # `frames` gives each frame one core

    paper = EmaSeResUnet(in_channels=3, classes=2).eval().requires_grad_(False)
    times = {
        "the paper's, plain torch": in_torch("paper", paper, repeats),
        "shipped, plain torch": in_torch(
            "shipped", model.network().requires_grad_(False), 10 * repeats
        ),
    }
    stage = FrameStage.of(PixelStage.of(model, device="cpu"), 1000)
    image = np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8)
    wanted = np.ones((SIDE, SIDE), bool)
    times["shipped, from pixels to classes and quality as in `frames`"] = seconds(
        lambda: Sighting.of(stage, image, wanted), 10 * repeats
    )
    slowest = next(iter(times.values()))
    for name, each in times.items():
        print(f"{name}: {1000 * each:.1f} ms, {1 / each:.2f} frames/s, {slowest / each:.0f}x")


if __name__ == "__main__":
    main()
