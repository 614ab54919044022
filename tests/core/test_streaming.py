import random

import dask
import numpy as np
import pytest
from dask.task_spec import DataNode, Task, TaskRef

from geoaqua.core import streaming


def test_reads_stay_close_behind_the_consumer():
    started, leads = [], []
    layer = {}
    for i in range(50):
        layer["read", i] = Task(("read", i), started.append, i)
        layer["use", i] = Task(("use", i), id, TaskRef(("read", i)))
    with dask.config.set(num_workers=3):
        streaming.stream(
            layer,
            [],
            [("use", i) for i in range(50)],
            lambda *_: leads.append(len(started) - len(leads)),
        )
    assert len(leads) == 50
    assert max(leads) <= 3


@pytest.mark.parametrize("threads", [1, 2])
def test_arrays_past_the_budget_wait_on_disk(tmp_path, monkeypatch, threads):
    """Twenty arrays wait for a second use, and the budget holds five."""
    monkeypatch.setattr(streaming, "_BYTES_PER_THREAD", 4000 // threads)
    layer = {("read", i): Task(("read", i), np.full, 100, i) for i in range(40)}
    for i in range(40):
        layer["use", i] = Task(("use", i), np.add, TaskRef(("read", i)), TaskRef(("read", i % 20)))
    sums, files = {}, []

    def consume(position, value):
        sums[position] = value[0]
        files.append(len(list(tmp_path.rglob("*.npy"))))

    with dask.config.set(num_workers=threads):
        streaming.stream(layer, [], [("use", i) for i in range(40)], consume, scratch=tmp_path)
    assert sums == {i: i + i % 20 for i in range(40)}
    # A second thread may use the first arrays up before the last are read.
    assert max(files) == 15 if threads == 1 else 0 < max(files) <= 15
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(30))
def test_a_fused_graph_gives_the_same_values_and_runs_each_task_once(seed):
    draw, calls, layer = random.Random(seed), [], {}

    def work(key, *given):
        calls.append(key)
        return hash((key, given))

    for number in range(60):
        key = draw.choice(["read-", "part-", "infer-", "other-"]), number
        given = draw.sample(list(layer)[-8:], min(draw.randrange(4), len(layer)))
        layer[key] = Task(key, work, number, *map(TaskRef, given))
        if draw.random() < 0.1:
            layer[key] = DataNode(key, number)
    keys, found = draw.sample(list(layer), 12), {}
    expected = dict(enumerate(dask.get(layer, keys)))
    needed = sorted(calls)
    calls.clear()
    streaming.stream(layer, [], keys, found.__setitem__)
    assert (found, sorted(calls)) == (expected, needed)
