"""What a batch costs beyond its windows, how fast it is planned, and what a second worker gives.

usage: python benchmarks/batches.py overhead [SCENES] [MODEL]   500 scenes of 1024 x 1024
       python benchmarks/batches.py plan [TILES]                500 tiles of 10980 x 10980
       python benchmarks/batches.py workers [SCENES] [MODEL] [SIDE] [ROUNDS]
                                                        3 of 4096 x 4096, three times; Linux

MODEL is aquaculture, as shipped, or paper: the aquaculture paper's network, untrained.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from dask.system import CPU_COUNT
from distributed import Client

import geoaqua
from geoaqua.engine.runner import Runner
from geoaqua.engine.runtime import Window
from geoaqua.stages.pixel import PixelStage
from geoaqua.workflow import samples
from geoaqua.workflow.cluster import cluster_for
from geoaqua.workflow.scene_batch import scene_jobs
from geoaqua.workflow.settings import BatchSettings, PredictSettings

GEOAQUA = [sys.executable, "-m", "geoaqua"]
WORK = Path(__file__).parent / "work"


def model_folder(name: str) -> str:
    folder = WORK / "untrained_improved_unet"
    if name == "paper" and not folder.exists():
        import torch

        from geoaqua.networks.registry import build_network

        torch.manual_seed(0)
        changes = {"architecture": "improved_unet", "options": {}, "stride": 256, "name": name}
        card = geoaqua.Model.load("aquaculture").card.updated(**changes)
        network = build_network(
            card.architecture, {}, bands=4, classes=3, normalization=card.normalization
        )
        geoaqua.Model.from_network(network, card).save(folder)
    return str(folder) if name == "paper" else name


def bays() -> list[Path]:
    paths = [WORK / f"bay_{seed}.tif" for seed in range(5)]
    return [
        path if path.exists() else samples.write_bay(path, seed=n) for n, path in enumerate(paths)
    ]


def linked(sources: list[Path], folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        os.link(sources[number % len(sources)], folder / f"scene_{number:04}.tif")
    return folder


def windows_alone(model: str, count: int) -> tuple[float, float]:
    """Seconds and CPU seconds to run and blend that many scenes' windows, from memory."""
    stage = PixelStage.of(model, device="cpu")
    scene, size = geoaqua.open_scene(bays()[0]), stage.windows.size
    region = np.stack([scene[band].values for band in stage.model.card.bands])
    starts = [slice(start, start + size) for start in stage.windows.starts(region.shape[1])]
    windows = [Window(rows, columns, False) for rows in starts for columns in starts]
    runtime = Runner.plan(stage.model, stage.windows, "cpu", len(windows)).runtime()
    runtime.blend(region, windows)
    started, used = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(3) as pool:  # several at once, so that no core waits
        list(pool.map(lambda _: runtime.blend(region, windows).size, range(count)))
    return time.perf_counter() - started, time.process_time() - used


def overhead(scratch: Path, count: int = 500, model: str = "aquaculture") -> None:
    model = model_folder(model)
    sampled = min(count, 100 if model == "aquaculture" else 15)
    alone = [value * count / sampled for value in windows_alone(model, sampled)]
    scenes = linked(bays(), scratch / "scenes", count)
    command = [*GEOAQUA, "predict", scenes, "-o", scratch / "out", "-m", model, "--device", "cpu"]
    started, memory, used = time.perf_counter(), [], 0.0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            memory.append(job.memory_info().rss / 2**30)
            used = sum(job.cpu_times()[:2])
            time.sleep(0.1)
    assert job.returncode == 0
    whole = time.perf_counter() - started, used
    for unit, ours, floor in zip(("s", "CPU s"), whole, alone, strict=True):
        print(
            f"{count} scenes: {ours:.1f} {unit}; their windows {floor:.1f}: {ours / floor - 1:+.0%}"
        )
    peaks = ", ".join(f"{part.max():.2f}" for part in np.array_split(np.array(memory), 4))
    print(f"peak memory in each quarter of the run: {peaks} GiB")


def plan(scratch: Path, count: int = 500) -> None:
    import inputs

    tiles = linked([inputs.scene(10980, 10980)], scratch / "tiles", count)
    file = scratch / "coast.yaml"
    file.write_text("output: out\nsteps:\n  - predict: {inputs: tiles}\n")
    started = time.perf_counter()
    jobs = scene_jobs([tiles], PredictSettings())(scratch / "out")
    print(f"{len(jobs)} tiles listed and named: {time.perf_counter() - started:.1f} s")
    started, used = time.perf_counter(), sum(os.times()[2:4])
    printed = subprocess.check_output([*GEOAQUA, "run", file, "--dry-run"], text=True)
    seconds, used = time.perf_counter() - started, sum(os.times()[2:4]) - used
    print(f"dry run, opening each: {seconds:.1f} s, {used:.1f} CPU s. {printed.splitlines()[-1]}")


def workers(
    scratch: Path, count: int = 3, model: str = "aquaculture", side: int = 4096, rounds: int = 3
) -> None:
    """Each worker has one thread, on a core of its own. This process is client and scheduler.

    With two workers it must share their cores. With one, it is timed sharing and not sharing.
    """
    import inputs

    assert CPU_COUNT == 2, "start this under `taskset -c 0,1`"
    model, cores = model_folder(model), sorted(os.sched_getaffinity(0))[:2]
    scenes = linked([inputs.scene(side, side)], scratch / "scenes", count)
    # By the number of workers and of cores: seconds, the workers' CPU seconds, the client's.
    timed: dict[tuple[int, int], list] = {(2, 2): [], (1, 2): [], (1, 1): []}
    for _ in range(rounds):
        _pin(cores)
        with cluster_for(BatchSettings(workers=2), "cpu"):
            client = Client.current()
            addresses = list(client.nthreads())
            for core, address in zip(cores, addresses, strict=True):
                client.run(_pin, [core], workers=[address])
            _timed_batch(client, bays()[:4], scratch / "out", model)
            for size, shared in timed:
                if len(client.nthreads()) > size:
                    client.retire_workers(addresses[size:])
                    time.sleep(2)
                assert list(client.nthreads().values()) == [1] * size
                _pin(cores[:shared])
                timed[size, shared].append(_timed_batch(client, scenes, scratch / "out", model))
    for (size, shared), runs in timed.items():
        seconds, theirs, own = np.median(runs, axis=0)
        print(
            f"{size} worker(s), {shared} core(s) in all: {seconds:.1f} s "
            f"({', '.join(f'{run[0]:.1f}' for run in runs)}), "
            f"{seconds / np.median(timed[2, 2], axis=0)[0]:.2f} times two workers'. "
            f"CPU s: workers {theirs:.1f}, client {own:.1f}"
        )


def _timed_batch(client: Client, scenes: Path | list[Path], out: Path, model: str) -> np.ndarray:
    def clocks() -> list[float]:
        return [
            time.perf_counter(),
            sum(client.run(time.process_time).values()),
            time.process_time(),
        ]

    started = clocks()
    assert not geoaqua.process_scenes(scenes, out, model=model).failed
    spent = np.subtract(clocks(), started)
    shutil.rmtree(out)
    return spent


def _pin(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        arguments = [int(one) if one.isdigit() else one for one in sys.argv[2:]]
        {"overhead": overhead, "plan": plan, "workers": workers}[sys.argv[1]](
            Path(folder), *arguments
        )
