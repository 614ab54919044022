import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
from torch.nn import Conv2d, Upsample

import geoaqua
from geoaqua.engine.runner import Runner
from geoaqua.engine.runtime import Window
from geoaqua.engine.torch_runtime import TorchRuntime
from geoaqua.engine.windows import Windows
from geoaqua.training.simulation.scene import demo_scene
from tests.builders import scene_of, small_network, torch_model

# The half-precision path is the same code on either device, so it is tested without a GPU too.
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def blend(runtime, image, size):
    places = [
        slice(start, start + size) for start in Windows(size, size // 2).starts(image.shape[1])
    ]
    windows = [Window(rows, columns, has_gaps=True) for rows in places for columns in places]
    weights = Windows(size, size // 2).summed_taper(image.shape[1])
    return runtime.blend(image.copy(), windows) / np.outer(weights, weights)


def torch_runtime(model, size, device="cpu", half=False):
    return TorchRuntime(model.network(), model.card, Windows(size, size // 2), device, half=half)


def chosen_runtime(model, size, window_count=1000):
    return Runner.plan(model, Windows(size, size // 2), "cpu", window_count).runtime()


@pytest.fixture(scope="module")
def bay():
    image = demo_scene(256)[0]
    image[:, :40, :70] = np.nan
    return image


@pytest.fixture(params=["shipped", "own"])
def model(request):
    if request.param == "own":
        return torch_model(small_network())
    return geoaqua.Model.load("aquaculture")


def test_the_exported_graph_agrees_with_float32_torch(model, bay):
    runtime = chosen_runtime(model, 128)
    assert runtime.name == "ONNX Runtime"
    expected = blend(torch_runtime(model, 128), bay, 128)
    np.testing.assert_allclose(blend(runtime, bay, 128), expected, atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_batches_agree_with_float32_torch(model, bay, device):
    expected = blend(torch_runtime(model, 128), bay, 128)
    found = blend(torch_runtime(model, 128, device, half=True), bay, 128)
    assert 0 < np.abs(found - expected).max() < 0.02 * np.abs(expected).max()
    assert np.mean((found > 0) == (expected > 0)) > 0.998


@pytest.mark.parametrize("device", DEVICES)
def test_threads_that_share_a_runtime_get_their_own_answers(model, bay, device):
    images = [np.roll(bay, 9 * shift, axis=2) for shift in range(8)]
    plain, shared = torch_runtime(model, 128), torch_runtime(model, 128, device, half=True)
    with ThreadPoolExecutor(8) as pool:
        blended = list(pool.map(lambda image: blend(shared, image[:, :192, :192], 128), images))
        whole = list(pool.map(lambda image: shared.logits(image[:, :64, :96], True), images))
    for image, sums, logits in zip(images, blended, whole, strict=True):
        expected = blend(plain, image[:, :192, :192], 128), plain.logits(image[:, :64, :96], True)
        for found, wanted in zip((sums, logits), expected, strict=True):
            assert np.abs(found - wanted).max() < 0.02 * np.abs(wanted).max()


class Overflowing(torch.nn.Conv2d):
    def forward(self, windows):
        return super().forward(windows * 1e7) / 1e7


class Viewing(torch.nn.Conv2d):
    def forward(self, windows):
        logits = super().forward(windows)
        return logits.view(len(logits), -1).view(logits.shape)


class Hungry(torch.nn.Conv2d):
    def forward(self, windows):
        if len(windows) > 2:
            raise torch.OutOfMemoryError
        return super().forward(windows)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layer", [Overflowing, Viewing, Hungry])
def test_awkward_modules_survive_the_half_precision_path(layer, device, bay):
    model = torch_model(layer(4, 3, 1))
    found = blend(torch_runtime(model, 128, device, half=True), bay, 128)
    np.testing.assert_allclose(found, blend(torch_runtime(model, 128), bay, 128), atol=5e-3)


class Branching(torch.nn.Module):
    def forward(self, windows):
        return windows[:, :3] if windows.mean().item() > 0.1 else -windows[:, :3]


def test_a_module_that_cannot_be_exported_runs_in_torch(caplog, capfd):
    scene = scene_of(np.array([0.02, 0.01, 0.03, 0.02])[:, None, None] * np.ones((80, 80)))
    with caplog.at_level(logging.INFO, "geoaqua"):
        result = geoaqua.predict(scene, torch_model(Branching()), window=16, device="cpu").compute()
    assert (result["classes"] == 1).all()
    assert "runs on torch float32 on cpu" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_short_job_does_not_wait_for_an_export():
    runtime = chosen_runtime(torch_model(small_network()), 32, window_count=4)
    assert runtime.name == "torch float32 on cpu"


class OneLogit(torch.nn.Module):
    def forward(self, windows):
        return {"aux": windows, "out": windows[:, :1] - 0.5}


def test_one_logit_in_a_mapping_stands_for_two_classes():
    image = np.random.default_rng(0).uniform(0, 1, (4, 20, 20))
    image[0, :16, :16] = 0.9  # A whole window of logits that could pass for probabilities.
    model = torch_model(OneLogit(), classes=["background", "kelp"])
    result = geoaqua.predict(scene_of(image), model, window=16, device="cpu")
    np.testing.assert_array_equal(result["classes"], image[0] > 0.5)


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_an_absent_device_is_refused(device):
    with pytest.raises(geoaqua.InputError, match=f"device {device}"):
        geoaqua.predict(
            scene_of(np.ones((4, 8, 8))), torch_model(small_network()), device=device
        ).compute()


def test_a_cached_graph_needs_no_torch_and_sends_no_telemetry(tmp_path):
    chosen_runtime(geoaqua.Model.load("aquaculture"), 64)
    program = """
import os, sys, geoaqua
from geoaqua.engine.runner import Runner, Windows
Runner.plan(geoaqua.Model.load("aquaculture"), Windows(64, 32), "cpu", 1).runtime()
print("torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["False", "1"]


def test_a_damaged_cache_entry_is_exported_again(tmp_path, monkeypatch):
    from geoaqua.engine.graph_cache import exported_graph
    from geoaqua.models.session import open_graph

    monkeypatch.setenv("GEOAQUA_CACHE", str(tmp_path))
    model = geoaqua.Model.load("aquaculture")
    exported_graph(model, 32)
    (entry,) = tmp_path.rglob("*.graph")
    entry.write_bytes(entry.read_bytes()[:1000])
    forward = open_graph(exported_graph(model, 32), "aquaculture")
    assert forward(np.ones((1, 4, 32, 32), np.float32)).shape == (1, 3, 32, 32)


def test_a_final_sigmoid_is_refused():
    module = torch.nn.Sequential(torch.nn.Conv2d(4, 1, 1), torch.nn.Sigmoid())
    result = geoaqua.predict(
        scene_of(np.ones((4, 8, 8))), torch_model(module, classes=["sea", "kelp"])
    )
    with pytest.raises(geoaqua.InputError, match="sigmoid"):
        result.compute()


def test_digital_numbers_do_not_pass_for_reflectance(bay):
    with pytest.raises(geoaqua.InputError, match="not reflectance"):
        geoaqua.predict(scene_of(bay * 10_000)).compute()


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.join = torch.nn.Conv2d(4, 64, 2, 2), torch.nn.Conv2d(68, 3, 3, padding=1)

    def forward(self, windows):
        doubled = torch.nn.functional.interpolate(self.down(windows), scale_factor=2)
        return self.join(torch.cat([doubled, windows], dim=1))


def test_doubling_is_folded_into_the_next_convolution(bay):
    from geoaqua.engine.graph_cache import exported_graph

    model = torch_model(Decoder())
    operations = {
        node.op_type for node in onnx.load_from_string(exported_graph(model, 64)).graph.node
    }
    assert "Transpose" in operations and "Resize" not in operations
    expected = blend(torch_runtime(model, 64), bay, 64)
    np.testing.assert_allclose(blend(chosen_runtime(model, 64), bay, 64), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "gone"),
    [
        (lambda: [Conv2d(4, 3, 1)], "Conv"),
        (lambda: [Conv2d(4, 3, 1, bias=False)], "Conv"),
        (lambda: [Conv2d(4, 32, 2, 2), Upsample(scale_factor=2), Conv2d(32, 3, 3, 1, 1)], "Resize"),
        (lambda: [Conv2d(4, 16, 3, 1, 1), torch.nn.ReLU(), Conv2d(16, 3, 3, 1, 1)], "DepthToSpace"),
        (lambda: [Conv2d(4, 3, 3, 1, 2, dilation=2)], "Identity"),
    ],
)
def test_rewritten_graphs_give_the_same_logits(layers, gone, bay):
    """The export refuses a graph that differs from torch, and would fall back to torch."""
    from geoaqua.engine.graph_cache import exported_graph

    model = torch_model(torch.nn.Sequential(*layers()))
    nodes = onnx.load_from_string(exported_graph(model, 64)).graph.node
    assert gone not in {node.op_type for node in nodes}
    expected = blend(torch_runtime(model, 64), bay, 64)
    np.testing.assert_allclose(blend(chosen_runtime(model, 64), bay, 64), expected, atol=1e-5)


class Chaotic(torch.nn.Conv2d):
    def forward(self, windows):
        return torch.sin(super().forward(windows) * 1e6)


def test_a_network_that_magnifies_rounding_is_still_exported():
    assert chosen_runtime(torch_model(Chaotic(4, 3, 3, padding=1)), 32).name == "ONNX Runtime"


def test_one_graph_takes_whole_frames_of_any_size_as_torch_does():
    model = geoaqua.Model.load("whitecap")
    runtime = Runner.plan(model, Windows(512, 256), "cpu", 1, "whole").runtime()
    assert runtime.name == "ONNX Runtime"
    network = model.network()
    for shape in ((64, 64), (288, 480), (352, 96)):
        image = np.random.default_rng(0).random((3, *shape), np.float32)
        with torch.no_grad():
            expected = network(torch.from_numpy(image)[None])[0]
        np.testing.assert_allclose(runtime.logits(image), expected, atol=2e-3)
