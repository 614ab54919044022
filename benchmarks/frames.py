"""Frames a second beside the decoder alone, and memory over a long video.

usage: python benchmarks/frames.py speed|memory|stages VIDEO

`stages` times the shipped models; the others use a threshold on one band. The long video is VIDEO
repeated, without encoding it again.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
from process import measure

import geoaqua

CAMERA = {"field_of_view": 80, "height": 12, "tilt": 70}


def threshold(level: float = 0.7):
    return geoaqua.Model.from_function(
        lambda windows: 20 * (windows - level),
        name="foam",
        bands=["red"],
        classes=["sea", "foam"],
        feed="whole",
    )


def repeat(video: Path, path: Path, wanted: float) -> int:
    frames = 0
    with av.open(video) as source, av.open(path, "w") as target:
        stream = source.streams.video[0]
        copy = target.add_stream_from_template(stream)
        for turn in range(max(round(wanted / stream.frames), 1)):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.size:
                    packet.pts += turn * stream.duration
                    packet.dts += turn * stream.duration
                    packet.stream = copy
                    target.mux(packet)
                    frames += 1
    return frames


def decode(video: Path, threads: str) -> None:
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_type = threads
        for frame in container.decode(video=0):
            frame.to_ndarray(format="rgb24")


def process(video: Path, model=None, **camera) -> None:
    with tempfile.TemporaryDirectory() as folder:
        geoaqua.process_frames(video, folder, model, geoaqua.Camera(**camera))


def speed(video: Path, path: Path) -> None:
    process(video, threshold(), **CAMERA)  # loads the libraries
    frames = repeat(video, path, 900)
    jobs = {
        "PyAV to RGB, as it comes": lambda: decode(path, "SLICE"),
        "PyAV to RGB, frame threads": lambda: decode(path, "AUTO"),
        "no model": lambda: process(path, **CAMERA),
        "threshold that finds nothing": lambda: process(path, threshold(1.1), **CAMERA),
        "threshold, polygons on the sea": lambda: process(path, threshold(), **CAMERA),
        "the same, by the horizon": lambda: process(path, threshold(), **CAMERA, horizon=True),
    }
    for label, job in jobs.items():
        started, used = time.perf_counter(), time.process_time()
        job()
        rate = frames / (time.perf_counter() - started)
        cost = 1000 * (time.process_time() - used) / frames
        print(f"{label:32} {rate:5.0f} frames/s {cost:5.1f} ms of CPU a frame", flush=True)


def stages(video: Path, _: Path) -> None:
    """What sea state adds to whitecaps, in five rounds of one after the other."""
    jobs = {"whitecap": ["whitecap"], "both": ["whitecap", "seastate"]}
    with tempfile.TemporaryDirectory() as folder:
        geoaqua.process_frames(video, folder, end=1)  # exports the graphs
    seconds = {name: [] for name in jobs}
    for _ in range(5):
        for name, models in jobs.items():
            started = time.perf_counter()
            process(video, models, **CAMERA)
            seconds[name].append(time.perf_counter() - started)
    with av.open(video) as container:
        frames = container.streams.video[0].frames
    for name, own in seconds.items():
        print(f"{name:10}{frames / median(own):5.1f} frames/s")
    added = sorted(both / alone - 1 for alone, both in zip(*seconds.values(), strict=True))
    print(f"sea state adds {median(added):.1%} ({added[0]:.1%} to {added[-1]:.1%})")


def memory(video: Path, path: Path) -> None:
    with av.open(video) as container:
        rate = container.streams.video[0].average_rate
    for minutes in (5, 60):
        frames = repeat(video, path, 60 * minutes * rate)
        cost = measure([sys.executable, __file__, "once", path])
        print(f"{minutes} min, {frames} frames: {cost.gibibytes:.2f} GiB", flush=True)


if __name__ == "__main__":
    job, video = sys.argv[1], Path(sys.argv[2])
    if job == "once":
        process(video, threshold(), **CAMERA)
    else:
        with tempfile.TemporaryDirectory() as folder:
            {"speed": speed, "memory": memory, "stages": stages}[job](
                video, Path(folder, "long.mp4")
            )
