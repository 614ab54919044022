"""A real scheduler and worker processes, on loopback."""

import os
import socket
from functools import partial

import dask
import geopandas
import numpy as np
import psutil
import pytest
import rasterio
from distributed import Client, get_task_stream

import geoaqua
from benchmarks.crashes import contents
from geoaqua.core.errors import ClusterError
from geoaqua.engine.runner import Runner
from geoaqua.workflow import cluster
from geoaqua.workflow.settings import BatchSettings
from tests.builders import RGBN, patchy_numbers, scene_of, write_raster

CLASSES = ["background", "cage", "raft"]


@pytest.fixture(scope="module")
def client():
    """Two workers as `--workers 2` starts them, which is not Dask's scheduler until asked."""
    with cluster.cluster_for(BatchSettings(workers=2), "cpu"):
        started = Client.current()
        with dask.config.set(scheduler="threads"):
            yield started


def network(fuse=None):
    """Made here, so that it is pickled by value and the workers need not import the tests."""

    def blurred(windows):
        if fuse and os.getpid() != fuse[0]:
            with open(fuse[1], "ab") as calls:  # noqa: PTH123
                calls.write(b".")
                calls.flush()
                if calls.tell() == fuse[2]:
                    psutil.Process().kill()
        return 64 * (windows[:, :3] + np.roll(windows[:, :3], 5, axis=3))

    return blurred


def model(fuse=None, bands=RGBN, **card):
    return geoaqua.Model.from_function(
        network(fuse), name="mine", bands=bands, classes=CLASSES, **card
    )


def maps(folder):
    """All but the records, and the rasters as pixels: their tags name a model in memory."""
    found = {name: one for name, one in contents(folder).items() if not name.endswith(".json")}
    for path in folder.rglob("*.tif"):
        with rasterio.open(path) as raster:
            found[path.relative_to(folder).as_posix()] = raster.read().tobytes()
    return found


def test_scenes_on_workers_equal_a_local_run_when_a_worker_is_killed(client, tmp_path):
    for seed, shape in enumerate([(3300, 128), (100, 90), (64, 2200)]):
        write_raster(tmp_path / f"{seed}.tif", patchy_numbers(shape, seed), scale=1e-4)
    calls, before = tmp_path / "calls", set(client.run(os.getpid).values())
    mine = model((os.getpid(), str(calls), 250), window=64, stride=32)
    process = partial(geoaqua.process_scenes, tmp_path, model=mine, probability=True)
    process(tmp_path / "local")
    assert not process(tmp_path / "workers", scheduler=client.scheduler.address).failed
    assert maps(tmp_path / "workers") == maps(tmp_path / "local")
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_frames_on_workers_equal_a_local_run_when_a_worker_is_killed(client, tmp_path):
    from tests.footage import PLACED, counting_frames, write_camera, write_video

    frames = [np.roll(frame, 1, axis=2) * np.uint8([0, 1, 0]) for frame in counting_frames(150)]
    video = write_video(tmp_path / "bow.mp4", frames)
    camera = write_camera(
        tmp_path / "bow.yaml", **PLACED | {"size": [64, 48], "focal_px": [60, 60]}
    )
    before = set(client.run(os.getpid).values())
    mine = model((os.getpid(), str(tmp_path / "calls"), 80), RGBN[:3], window=64)
    process = partial(geoaqua.process_frames, video, model=mine, camera=camera, masks=True)
    process(tmp_path / "local")
    with client.as_current(), dask.config.set(scheduler=client):
        process(tmp_path / "workers")
    assert len(geopandas.read_file(tmp_path / "local" / "bow.gpkg", layer="mine")) >= 150
    assert maps(tmp_path / "workers") == maps(tmp_path / "local")
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_a_hundred_tasks_load_a_model_twice_and_reach_the_scheduler_a_few_at_a_time(
    client, tmp_path
):
    def loads():
        from geoaqua.engine.runner import _load

        return _load.cache_info().misses

    def watch(done, total):
        held.append(len(client.cluster.scheduler.tasks))

    mine, held, before = model(), [], sum(client.run(loads).values())
    with dask.config.set(scheduler=client), get_task_stream(client) as ran:
        for seed in range(2):
            bands = scene_of(patchy_numbers((32 * 50, 32), seed) / 1e4, chunks=32)
            result = geoaqua.predict(bands, mine, window=32, stride=32, block=32)
            geoaqua.write(result, tmp_path, name=str(seed), progress=watch)
    names = [str(task["key"]) for task in ran.data]
    assert sum(name.startswith("('infer-") for name in names) == 100
    assert sum(client.run(loads).values()) - before == 2
    assert max(held) < len(names) / 5


def test_workers_need_neither_the_models_folder_nor_the_output(client, pixel_model, tmp_path):
    def record_opened_files():
        import sys

        sys.opened = []
        sys.addaudithook(lambda event, given: event == "open" and sys.opened.append(str(given[0])))

    bay = write_raster(tmp_path / "bay.tif", patchy_numbers((40, 40)), scale=1e-4)
    client.run(record_opened_files)
    address, out = client.scheduler.address, tmp_path / "out"
    outcome = geoaqua.process_scenes(bay, out, model=pixel_model, scheduler=address)
    assert outcome.written["bay"].totals["pixelwise"]["cage"]["polygons"]
    opened = " ".join(map(str, client.run(lambda: __import__("sys").opened).values()))
    assert ".py" in opened
    assert str(pixel_model) not in opened
    assert str(out) not in opened


def test_what_we_start_listens_on_loopback_only(client):
    family = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [one for process in family for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_bad_input_fails_alone_on_workers(client, tmp_path):
    write_raster(tmp_path / "good.tif", patchy_numbers((64, 64)), scale=1e-4)

    def fussy(windows):
        if windows.min() > 0.29:
            raise ValueError("too bright")
        return windows[:, :3]

    write_raster(tmp_path / "bad.tif", np.full((4, 64, 64), 3000, np.uint16), scale=1e-4)
    mine = geoaqua.Model.from_function(fussy, name="m", bands=RGBN, classes=CLASSES, window=64)
    with dask.config.set(scheduler=client):
        outcome = geoaqua.process_scenes(tmp_path, tmp_path / "out", model=mine, offset=0)
    assert list(outcome.written) == ["good"]
    assert "too bright" in outcome.failed["bad"]


@pytest.mark.parametrize(
    ("visible", "device", "expected"),
    [
        (None, "auto", ["0", "1", "2"]),
        ("4, 6,GPU-7f", "cuda", ["4", "6", "GPU-7f"]),
        (None, "cuda:1", ["0,1,2"]),
        (None, "cpu", []),
    ],
)
def test_each_simulated_gpu_gets_a_worker_of_its_own(monkeypatch, visible, device, expected):
    monkeypatch.setattr(cluster, "gpu_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    specs = cluster.worker_specs(2, device).values()
    seen = [(spec["env"]["CUDA_VISIBLE_DEVICES"], "GPU" in spec["resources"]) for spec in specs]
    assert seen == [("", False)] * 2 + [(one, True) for one in expected]


def test_networks_run_on_simulated_gpu_workers_and_the_rest_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(Runner, "may_use_gpu", True)
    monkeypatch.setattr(cluster, "gpu_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    bands = scene_of(patchy_numbers((32 * 24, 32)) / 1e4, chunks=32)
    result = geoaqua.predict(bands, model(), window=32, stride=16, block=32)
    expected = result["classes"].compute(scheduler="threads")
    with cluster.cluster_for(BatchSettings(), "auto", is_command=True):
        client = Client.current()
        devices = client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
        with dask.config.set(scheduler=client), get_task_stream(client) as ran:
            written = geoaqua.write(result, tmp_path)
    assert sorted(devices.values())[-3:] == ["", "0", "1"]
    places = {
        (str(task["key"]).startswith("('infer-"), bool(devices[task["worker"]]))
        for task in ran.data
        if not str(task["key"]).startswith("runner-")
    }
    assert places == {(True, True), (False, False)}
    saved = geoaqua.open_result(written.files[0])["classes"].compute(scheduler="threads")
    np.testing.assert_array_equal(saved, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"workers": "many"}, "give auto, or a number"),
        ({"workers": 2, "scheduler": "absent.json"}, "one of them"),
        ({"scheduler": "absent.json"}, "no such file"),
    ],
)
def test_bad_cluster_settings(settings, message, tmp_path):
    with pytest.raises(geoaqua.InputError, match=message):
        geoaqua.process_scenes("bay.tif", tmp_path, **settings)


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:  # bound, so no other program has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="cannot be reached"):
            geoaqua.process_scenes(
                "bay.tif", tmp_path, scheduler=f"127.0.0.1:{ours.getsockname()[1]}"
            )
