"""geoaqua beside four peers: whole processes from a file to a GeoPackage, whose answers must agree.

usage: python benchmarks/beside_peers.py [JOB ...] [--rounds 3] [--peers MONAI,geoai]

The first round runs every peer, and later ones the fastest. The peers get an environment of their
own in benchmarks/work/peers, which is made from peers.txt on the first use.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import floors
import inputs
import numpy as np
import pyogrio
import rasterio
import torch
from equal_training import trained
from process import Cost, measure

import geoaqua
from geoaqua.engine.windows import Windows

HERE = Path(__file__).parent
PEERS = ["MONAI", "torchgeo", "geoai", "geo-inference"]
# Untrained, the U-Net's answer depends much on where its windows lie. geoai has our windows and
# blends them in its own way; torchgeo and geo-inference lay theirs out differently, and pad them.
UNET_AGREEMENT = {"MONAI": 0.9999, "geoai": 0.9, "torchgeo": 0.6, "geo-inference": 0.6}
OURS, FIRST_USE = "geoaqua", "geoaqua, first use of the model"


@dataclass(frozen=True)
class Job:
    raster: Path
    model: Path  # the peers'
    command: list
    # By peer, the least share of pixels or polygons that must equal ours.
    peers: dict[str, float]
    is_same_network: bool = True


def same_network(name: str, shape: tuple[int, int], peers: dict[str, float]) -> Job:
    scene, model = inputs.scene(*shape), inputs.model(name)
    windows = ["--window", 512, "--stride", 256, "--device", "cpu"]
    return Job(scene, model, ["predict", scene, "-m", model, *windows], peers)


def defaults() -> Job:
    """The shipped model, against peers with the paper's network."""
    scene = inputs.scene(10980, 10980, watery=True)
    with rasterio.open(scene) as raster:
        green, nir = raster.read([2, 4], out_shape=(2, 1098, 1098))
    print(f"{(water := np.mean(green > nir)):.0%} of the tile is water by its NDWI", flush=True)
    if water < 0.8:
        raise SystemExit(f"{scene.name} has too much land. Delete it, and it is made again.")
    command = ["predict", scene, "--device", "cpu"]
    model = inputs.for_peers(trained("paper", "real"))
    return Job(scene, model, command, dict.fromkeys(PEERS, 0), is_same_network=False)


JOBS: dict[str, Callable[[], Job]] = {
    "unet": lambda: same_network("unet", (4000, 4100), UNET_AGREEMENT),
    "pixelwise": lambda: same_network("pixelwise", (10980, 10980), dict.fromkeys(PEERS, 0.9999)),
    "defaults": defaults,
    "polygons": lambda: Job(inputs.farms(), HERE, ["vectorize", inputs.farms()], {"rasterio": 1}),
}


def peers_python() -> Path:
    folder = inputs.WORK / "peers"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "peers.txt"], check=True)
    return python


def compared(ours: Path, theirs: Path, least: float, name: str = "") -> str:
    layers = next(ours.glob(f"{name}*.gpkg")), next(theirs.glob("*.gpkg"))
    counts = [pyogrio.read_info(layer, layer=0)["features"] for layer in layers]
    if rasters := list(theirs.glob("*.tif")):
        with (
            rasterio.open(next(ours.glob(f"{name}*[!w].tif"))) as one,
            rasterio.open(rasters[0]) as other,
        ):
            equal, of = np.mean(one.read(1) == other.read(1)), "pixels"
    else:
        areas = [np.sort(pyogrio.read_dataframe(layer, layer=0).area) for layer in layers]
        equal, of = counts[0] == counts[1] and np.mean(np.isclose(*areas)), "areas"
    if equal < least:
        raise SystemExit(f"{theirs.name} disagrees: only {equal:.3%} of {of} are equal")
    return f"{equal:.3%} of {of} equal; {counts[1]:,} polygons against {counts[0]:,}"


def check_corner(job: Job, theirs: Path) -> None:
    """A peer with another network than ours must find the farms that we find with its network."""
    corner = geoaqua.open_scene(job.raster).isel(y=slice(2048), x=slice(2048))
    ours = geoaqua.predict(corner, job.model, device="cpu").classes.values[:1536, :1536] > 0
    with rasterio.open(next(theirs.glob("*.tif"))) as raster:
        other = raster.read(1, window=((0, 1536), (0, 1536))) > 0
    iou = np.count_nonzero(ours & other) / np.count_nonzero(ours | other)
    print(f"  {theirs.name}'s farms in a corner: IoU {iou:.3f} with ours from the same network")
    if iou < 0.8:
        raise SystemExit(f"{theirs.name} disagrees")


def run(name: str, rounds: int, chosen: list[str] | None) -> None:
    job, costs, notes = JOBS[name](), defaultdict(list), {}
    peers = [peer for peer in job.peers if peer in (chosen or job.peers)] or list(job.peers)
    with tempfile.TemporaryDirectory(dir=inputs.WORK) as scratch:
        environment = os.environ | {"GEOAQUA_CACHE": scratch, "PYTHONPATH": str(HERE.parent)}
        ours = [sys.executable, "-m", "geoaqua", *job.command, "-o"]
        if "geo-inference" in peers:
            untimed = [peers_python(), HERE / "peers.py", "script", job.raster, job.model]
            measure([*untimed, Path(scratch, "script")], environment)
        costs[FIRST_USE].append(measure([*ours, Path(scratch, "first")], environment))
        for number in range(rounds):
            result = Path(scratch, str(number), OURS)
            costs[OURS].append(measure([*ours, result], environment))
            for peer in peers:
                command = [peers_python(), HERE / "peers.py", peer, job.raster, job.model]
                costs[peer].append(measure([*command, result.with_name(peer)], environment))
                notes[peer] = compared(result, result.with_name(peer), job.peers[peer])
                taken = (f"{tool} {costs[tool][-1].seconds:.1f} s" for tool in (OURS, peer))
                print(f"{name}, round {number + 1}:", ", ".join(taken), flush=True)
            peers = [min(peers, key=lambda peer: costs[peer][0].seconds)]
        report(name, costs, peers[0], notes)
        print_floors(job, result)
        if not job.is_same_network:
            check_corner(job, result.with_name(peers[0]))


def report(name: str, costs: dict[str, list[Cost]], fastest: str, notes: dict[str, str]) -> None:
    ratios = [p.seconds / o.seconds for p, o in zip(costs[fastest], costs[OURS], strict=True)]
    each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"{name}: {median(ratios):.2f}x {fastest}, the median of {each}")
    for tool, runs in costs.items():
        seconds, memory, cores = (median(values) for values in zip(*runs, strict=True))
        figures = f"{seconds:7.1f} s{memory:6.2f} GiB{cores:5.1f} cores"
        print(f"  {tool:<32}{figures}  {notes.get(tool, '')}", flush=True)


def print_floors(job: Job, result: Path) -> None:
    parts = {"decoding": floors.decoding(job.raster), "writing": floors.writing(result)}
    if job.command[0] == "predict":
        is_shipped = "-m" not in job.command
        shipped = geoaqua.Model.load("aquaculture")
        module = job.model / "peer_module.pt"
        network = shipped.network() if is_shipped else torch.load(module, weights_only=False)
        with rasterio.open(job.raster) as raster:
            count = Windows(512, shipped.card.stride if is_shipped else 256).count(raster.shape)
        parts["arithmetic"] = floors.arithmetic(network, count)
    listed = ", ".join(f"{part} {seconds:.1f}" for part, seconds in parts.items())
    print(f"  {'floor':<32}{sum(parts.values()):7.1f} s: {listed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", type=lambda names: names.split(","))
    arguments = parser.parse_args()
    for name in arguments.jobs or JOBS:
        run(name, arguments.rounds, arguments.peers)


if __name__ == "__main__":
    main()
