"""Kills a batch at random moments, and fills its disk, and checks that nothing is lost.

usage: python benchmarks/crashes.py kill|disk [TRIALS] [SEED]   (Linux; `disk` needs `unshare`)

A trial breaks off a workflow of scenes and frames; every other one is replacing earlier results.
Each file that then has a final name must equal that of a whole run, old or new. The workflow is
run again, which must leave exactly what an uninterrupted run does.
"""

import hashlib
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyogrio
import rasterio
import xarray as xr
from PIL import Image

from geoaqua.workflow import samples

WORKFLOW = """
output: unused
steps:
  - predict: {{inputs: [a, b], min_area: {area}, probability: true, format: [gpkg, shp]}}
  - frames: {{inputs: photos, model: threshold, masks: true, min_area: {area}}}
"""
DISK_BYTES = 200 * 2**20
_PROCESSES = multiprocessing.get_context("forkserver")
# Each run starts with these loaded, so that the moments fall in the work and not in the imports.
_PROCESSES.set_forkserver_preload(
    [f"geoaqua.{name}" for name in ("cli.app", "workflow.workflows", "workflow.handover")]
)


class Batch:
    """The inputs, and what whole runs make of them with the old and the new settings."""

    def __init__(self, folder: Path, *, blocks: int) -> None:
        self.folder = folder
        for seed, path in enumerate(["a/bay.tif", "b/bay.tif", "b/cove.tif"]):
            samples.write_bay(folder / path, seed=seed, size=256)
        _stack(folder / "a/bay.tif", folder / "a/coast.tif", 4 * blocks)
        (folder / "photos").mkdir()
        for number in range(4):
            foam = np.random.default_rng(number).random((12, 16)) > 0.9
            picture = np.kron(60 + 180 * foam, np.ones((10, 10))).astype(np.uint8)
            Image.fromarray(picture).save(folder / f"photos/20240501_12000{number}.png")
        self.whole = {}
        for age, area in (("old", 0), ("new", 900)):
            (folder / f"{age}.yaml").write_text(WORKFLOW.format(area=area))
            self.seconds = self.finish(folder / age / "out", age)
            self.whole[age] = contents(folder / age / "out")

    def start(self, out: Path, age: str = "new", *options: str) -> Any:
        arguments = ["run", str(self.folder / f"{age}.yaml"), "-o", str(out), *options]
        process = _PROCESSES.Process(target=_command, args=(arguments, self.folder / "errors.txt"))
        process.start()
        return process

    def finish(self, out: Path, age: str = "new", *options: str) -> float:
        """Runs it to the end, and returns the CPU seconds that it took."""
        process = self.start(out, age, *options)
        seconds = _wait(process, float("inf"))
        process.join()
        assert process.exitcode == 0, self.errors
        return seconds

    @property
    def errors(self) -> str:
        return (self.folder / "errors.txt").read_text()

    def trial(self, out: Path, moment: float, replacing: bool, harm: Callable[[Any], None]) -> int:
        """Does `harm` when that share of the work is done. Returns the run's exit status."""
        options = ["--overwrite"] * replacing
        if replacing:
            shutil.copytree(self.folder / "old" / "out", out)
        process = self.start(out, "new", *options)
        _wait(process, moment * self.seconds)
        harm(process)
        process.join()
        assert "Traceback" not in self.errors, self.errors
        for name, content in contents(out).items():
            allowed = [self.whole[age].get(name) for age in ["new", "old"][: 1 + replacing]]
            # A run that outlives a failure merges the scenes that it has.
            assert content in allowed or (name.startswith("merged") and process.exitcode == 1), name

        self.finish(out, "new", *options)
        found = contents(out)
        assert found.keys() == self.whole["new"].keys(), found.keys() ^ self.whole["new"].keys()
        assert found == self.whole["new"], [k for k in found if found[k] != self.whole["new"][k]]
        assert not list(out.glob(".*")), list(out.glob(".*"))
        shutil.rmtree(out)
        return int(process.exitcode)


def contents(folder: Path) -> dict[str, Any]:
    """What each file with a final name holds, without the times at which it was made."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    names = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: _content(path) for name, path in names.items() if name[0] != "."}


def _content(path: Path) -> Any:
    if path.suffix in (".gpkg", ".shp"):
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        return {name: pyogrio.read_arrow(path, name)[1].to_pydict() for name in layers}
    if path.suffix == ".json":
        varying = ("created", "seconds", "products")
        results = json.loads(path.read_bytes())["results"].values()
        return [{key: one[key] for key in one if key not in varying} for one in results]
    if path.suffix == ".nc":
        return xr.load_dataset(path).to_dataframe().to_csv()
    if path.suffix == ".html":
        return b"</html>" in path.read_bytes()
    if path.suffix == ".qgz":
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    return hashlib.sha256(path.read_bytes()[4 * (path.suffix == ".dbf") :]).hexdigest()


def _stack(source: Path, path: Path, times: int) -> None:
    """A tall scene, so that runs are also broken off between its blocks."""
    with rasterio.open(source) as bay:
        profile = bay.profile | {"height": times * bay.height}
        with rasterio.open(path, "w", **profile) as tall:
            tall.write(np.tile(bay.read(), (1, times, 1)))
            tall.descriptions, tall.scales = bay.descriptions, bay.scales


def _command(arguments: list[str], errors: Path) -> None:
    from geoaqua.cli.app import main

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    sys.argv = ["geoaqua", *arguments]
    main()


def _wait(process: Any, seconds: float) -> float:
    """By its CPU time, so that a busy machine does not shift the moments."""
    used = 0.0
    with suppress(psutil.Error):
        watched = psutil.Process(process.pid)
        while process.is_alive() and used < seconds:
            time.sleep(0.004)
            used = max(used, sum(watched.cpu_times()[:2]))
    return used


def kill_trials(batch: Batch, count: int, seed: int) -> int:
    """Returns how many runs were killed; one that ends before its moment is not counted."""
    draw, killed, out = random.Random(seed), 0, batch.folder / "trial" / "out"
    for _ in range(2 * count):
        if killed < count:
            killed += batch.trial(out, draw.random(), killed % 2 == 1, lambda run: run.kill()) < 0
    return killed


def disk_trials(batch: Batch, count: int, seed: int) -> int:
    """Returns how many runs failed for lack of space."""
    draw, disk = random.Random(seed), batch.folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", disk], check=True)

    def fill(run: Any) -> None:
        spare = int(2 ** draw.uniform(10, 22))
        with (disk / "ballast").open("wb") as ballast:
            while run.is_alive():  # It also takes the space that the run frees.
                if (extra := shutil.disk_usage(disk).free - spare) > 0:
                    with suppress(OSError):
                        os.posix_fallocate(ballast.fileno(), 0, ballast.seek(0, 2) + extra)
                time.sleep(0.05)
        (disk / "ballast").unlink()

    try:
        return sum(batch.trial(disk / "out", draw.random(), n % 2 == 1, fill) for n in range(count))
    finally:
        subprocess.run(["umount", disk], check=True)


def main(kind: str, count: int = 50, seed: int = 0) -> None:
    if kind == "disk" and not os.environ.get("OWN_MOUNTS"):
        # A small disk that only this process can see, and that needs no privileges.
        command = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        raise SystemExit(subprocess.run(command, env=os.environ | {"OWN_MOUNTS": "1"}).returncode)
    with tempfile.TemporaryDirectory() as scratch:
        batch = Batch(Path(scratch), blocks=4)
        broken = {"kill": kill_trials, "disk": disk_trials}[kind](batch, count, seed)
    print(
        f"{kind}: {broken} runs broken off, of {batch.seconds:.1f} CPU seconds and "
        f"{len(batch.whole['new'])} files. No partial file had a final name, and each resumed run "
        "equalled an uninterrupted one."
    )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
