"""The GPU's runtime on a simulated device: the CPU, with a limit on the windows of a batch."""

import numpy as np
import pytest
import torch

from geoaqua.core.errors import DeviceError
from geoaqua.engine.runtime import Window
from geoaqua.engine.torch_runtime import TorchRuntime
from geoaqua.engine.windows import Windows
from tests.builders import function_model

REGION = np.random.default_rng(0).random((4, 8, 160), np.float32)
WINDOWS = [Window(slice(0, 8), slice(left, left + 8), False) for left in range(0, 160, 8)]


def runtime():
    torch.manual_seed(0)
    network = torch.nn.Conv2d(4, 3, 1)
    return TorchRuntime(network, function_model().card, Windows(8, 8), "cpu", half=True)


def limit_batches(monkeypatch, most):
    """Memory runs out as the batch is put together, before the network is reached."""
    stack, sizes = torch.stack, []

    def limited(windows):
        sizes.append(len(windows))
        if len(windows) > most:
            raise torch.OutOfMemoryError
        return stack(windows)

    monkeypatch.setattr(torch, "stack", limited)
    return sizes


def test_batches_shrink_until_they_fit_and_stay_so(monkeypatch):
    expected, small = runtime().blend(REGION, WINDOWS), runtime()
    sizes = limit_batches(monkeypatch, 6)
    for _ in range(2):
        np.testing.assert_allclose(small.blend(REGION, WINDOWS), expected, atol=1e-3)
    assert sizes == [20, 10, *[5] * 8]


def test_no_room_for_one_window_is_not_blamed_on_the_input(monkeypatch):
    limit_batches(monkeypatch, 0)
    with pytest.raises(DeviceError, match="too little free memory"):
        runtime().blend(REGION, WINDOWS)
