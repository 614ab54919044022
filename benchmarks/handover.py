"""CPU seconds of the report and project, on large generated results.

usage: python benchmarks/handover.py [SHARE]   (of the full sizes; 1 by default)
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine

import geoaqua

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.builders import UTM, result_of
from tests.footage import PLACED, foam_model, rendered_sea, write_video

_PITCH = 15  # pixels from one farm to the next


def timed(label, work):
    started = time.process_time()
    work()
    print(f"{label}: {time.process_time() - started:.2f} s", flush=True)


def hand_over_twice(label, folder):
    timed(f"{label}, first report", lambda: geoaqua.hand_over(folder))
    timed(f"{label}, next report", lambda: geoaqua.hand_over(folder))
    print(f"{label}: {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")


def farms(across, seed):
    """Straight and slanting farms; each seed lacks another twentieth of them."""
    rng, kinds = np.random.default_rng(seed), np.zeros((3, _PITCH, _PITCH), np.uint8)
    kinds[1, 3:7, 3:11] = 1
    kinds[2, 2:12, 2:12] = 2 * (np.tri(10, k=1) - np.tri(10, k=-2))
    layout = np.random.default_rng(0).integers(1, 3, (across, across))
    layout[rng.random(layout.shape) < 0.05] = 0
    return np.roll(kinds[layout].swapaxes(1, 2).reshape(across * _PITCH, -1), seed, axis=1)


def write(folder, classes, name="bay", **place):
    import dask.array as da

    lazy = da.from_array(classes, (1024, 2048))
    probability = da.stack([(lazy == value) * np.float32(0.9) for value in range(3)])
    attrs = {"name": name, "acquired": "2021-02-01"}
    result = result_of(classes, (1024, 2048), probability=probability, attrs=attrs, **place)
    shade = (("y", "x"), np.float32(0.06) - (lazy > 0) * np.float32(0.03))
    result.encoding["scene"] = result.drop_vars(list(result)).assign(red=shade)
    geoaqua.write(result, folder)


def tile(work, count):
    write(work / "tile", farms(round((count / 0.95) ** 0.5), 1))
    hand_over_twice(f"{count:,} farms", work / "tile")


def scenes(work, count):
    for number in range(count):
        place = UTM["transform"] @ Affine.translation(number % 25 * 510, number // 25 * 510)
        write(work / "scenes", farms(34, number), f"scene{number}", transform=place)
    hand_over_twice(f"{count} scenes", work / "scenes")


def frames(work, count):
    """The table of one frame, drawn out: the report reads no more of a long recording."""
    picture = rendered_sea((320, 240), 300, 20, (90, 45, 0), [(20, 0, 2)])
    video = write_video(work / "mast.mp4", [picture])
    geoaqua.process_frames(video, work / "frames", foam_model(), geoaqua.Camera(**PLACED))
    rows = pd.read_csv(work / "frames/mast.csv").iloc[[0] * count]
    rows["time"] = pd.date_range("2024-05-01", periods=count, freq="200ms").strftime("%FT%T.%fZ")
    rows["whitecap_fraction"] *= np.random.default_rng(0).lognormal(size=count)
    rows.to_csv(work / "frames/mast.csv", index=False)
    hand_over_twice(f"{count:,} frames", work / "frames")


if __name__ == "__main__":
    share = float(sys.argv[1]) if sys.argv[1:] else 1
    for job, size in ((frames, 18_000), (scenes, 500), (tile, 500_000)):
        with tempfile.TemporaryDirectory() as work:
            job(Path(work), round(size * share))
