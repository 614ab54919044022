"""On one GPU: batches of full tiles beside the peers, and the whitecap paper's network on video.

usage: python benchmarks/gpu.py tiles [--count 12] [--rounds 3] [--peers MONAI,geoai]
       python benchmarks/gpu.py video VIDEO [--frames 6000]

`tiles` takes the aquaculture paper's network from equal_training.py. Several peers get a tile each,
to find the fastest. They run in this environment, which needs peers.txt.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import cv2
import inputs
import numpy as np
import torch
from beside_peers import HERE, PEERS, compared
from equal_training import trained
from frames import CAMERA, repeat
from process import measure

import geoaqua
from geoaqua.networks.registry import build_network


def tiles(scratch: Path, count: int, rounds: int, peers: list[str]) -> None:
    model, tile = inputs.for_peers(trained("paper", "real")), inputs.cog_tile()
    (batch := scratch / "tiles").mkdir()
    for number in range(count):
        os.link(tile, batch / f"tile_{number:02}.tif")
    environment = os.environ | {"PEER_DEVICE": "cuda"}

    def seconds(peer: str, source: Path, output: Path) -> float:
        command = [sys.executable, HERE / "peers.py", peer, source, model, output]
        return measure(command, environment).seconds

    if "geo-inference" in peers:
        seconds("script", tile, scratch / "script")
    if len(peers) > 1:
        trials = {peer: seconds(peer, tile, scratch / peer) for peer in peers}
        print("one tile:", ", ".join(f"{peer} {taken:.1f} s" for peer, taken in trials.items()))
        peers = [min(trials, key=trials.get)]
    ratios = []
    for number in range(rounds):
        ours, theirs = scratch / f"ours_{number}", scratch / f"theirs_{number}"
        cost = measure([sys.executable, "-m", "geoaqua", "predict", batch, "-m", model, "-o", ours])
        ends = sorted(record.stat().st_mtime for record in ours.glob("tile_*.json"))
        print(
            f"geoaqua: {cost.seconds:.1f} s for {count} tiles, {cost.gibibytes:.1f} GiB, "
            f"{cost.cores:.1f} cores; a tile every {(ends[-1] - ends[0]) / (count - 1):.2f} s",
            flush=True,
        )
        for peer in peers:
            ratios.append((taken := seconds(peer, batch, theirs)) / cost.seconds)
            agreed = compared(ours, theirs / "tile_00", 0.999, "tile_00")
            print(f"{peer}: {taken:.1f} s, so {ratios[-1]:.2f}x; {agreed}", flush=True)
    if ratios:
        print(f"median: {median(ratios):.2f}x")


def whitecap_network(video: Path, folder: Path) -> Path:
    """The paper's, untrained. Its bias is set so that it calls 1% of a frame foam."""
    torch.manual_seed(0)
    network = build_network("ema_se_resunet", {}, bands=3, classes=2, normalization="none").cuda()
    with av.open(video) as container:
        image = next(container.decode(video=0)).to_ndarray(format="rgb24")
    height = 736 * image.shape[0] // image.shape[1]
    boxed = np.full((736, 736, 3), 128, np.uint8)
    sea = slice(368 - height // 2, 368 - height // 2 + height)
    boxed[sea] = cv2.resize(image, (736, height), interpolation=cv2.INTER_AREA)
    frame = torch.from_numpy(boxed).cuda().permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        network.train()(frame)
        background, foam = network.eval()(frame)[0, :, sea]
        network.head.bias[1] -= (foam - background).quantile(0.99)
    card = geoaqua.Model.load("whitecap").card.updated(
        architecture="ema_se_resunet",
        classes=["sea", "whitecap"],
        not_sea=[],
        feed="letterboxed",
        window=736,
    )
    return geoaqua.Model.from_network(network, card).save(folder)


def video(scratch: Path, source: Path, wanted: int, rounds: int) -> None:
    """In one process, so the first round pays for loading, and the others do not."""
    model = geoaqua.Model.load(whitecap_network(source, scratch / "whitecap"))
    count = repeat(source, long := scratch / "long.mp4", wanted)
    for number in range(rounds + 1):
        started, used = time.perf_counter(), time.process_time()
        written = geoaqua.process_frames(
            long, scratch / str(number), model, geoaqua.Camera(**CAMERA)
        )
        taken, polygons = time.perf_counter() - started, written.totals["whitecap"]["whitecap"]
        print(
            f"{'next' if number else 'first'}: {count / taken:.0f} frames/s, {taken:.1f} s, "
            f"{(time.process_time() - used) / taken:.1f} cores; {written.frames}, "
            f"{polygons['polygons'] / count:.0f} polygons a frame",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["tiles", "video"])
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--peers", type=lambda names: names.split(",") if names else [], default=PEERS
    )
    given = parser.parse_args()
    print(torch.cuda.get_device_name(), f"and {os.cpu_count()} cores", flush=True)
    inputs.WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs.WORK) as scratch:
        if given.job == "tiles":
            tiles(Path(scratch), given.count, given.rounds, given.peers)
        else:
            video(Path(scratch), given.video, given.frames, given.rounds)


if __name__ == "__main__":
    main()
