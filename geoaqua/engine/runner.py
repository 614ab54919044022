"""Chooses a model's runtime, and loads it once in each process."""

import logging
import threading
from dataclasses import dataclass, field
from functools import lru_cache

from geoaqua.core.blocks import token
from geoaqua.engine.cpu_runtime import CpuRuntime
from geoaqua.engine.device import parse_device, resolve_device
from geoaqua.engine.graph_cache import exported_graph
from geoaqua.engine.runtime import Runtime
from geoaqua.engine.windows import Windows
from geoaqua.models.model import Model

# A module in memory is exported anew in every process, which takes as long as this many windows.
_WINDOWS_THAT_REPAY_EXPORT = 48
_LOADING = threading.Lock()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    """The reference to a model that tasks carry. Equal runners share one loaded runtime."""

    model: Model = field(compare=False)
    identity: str
    windows: Windows
    device: str
    exports: bool
    feed: str = "tiled"

    @classmethod
    def plan(
        cls, model: Model, windows: Windows, device: str, window_count: int, feed: str = "tiled"
    ) -> "Runner":
        exports = model.module is None or window_count >= _WINDOWS_THAT_REPAY_EXPORT
        return cls(model, model.identity, windows, parse_device(device), exports, feed)

    @property
    def name(self) -> str:
        """The same for equal runners, in every process."""
        return token(self.identity, self.windows, self.device, self.exports, self.feed)

    @property
    def may_use_gpu(self) -> bool:
        is_for_cpu = self.model.function is not None or (self.model.graph and self.device == "auto")
        return self.device != "cpu" and not is_for_cpu

    def runtime(self) -> Runtime:
        with _LOADING:
            return _load(self)


@lru_cache(maxsize=8)
def _load(runner: Runner) -> Runtime:
    runtime = _choose(runner)
    log.info("model %s runs on %s", runner.model.card.name, runtime.name)
    return runtime


def _choose(runner: Runner) -> Runtime:
    model, windows, device = runner.model, runner.windows, runner.device
    if model.function is not None:
        return CpuRuntime("NumPy", model.function, model.card, windows)
    device = resolve_device(device) if runner.may_use_gpu else "cpu"
    if device == "cpu" and runner.exports and (runtime := _graph_runtime(model, windows)):
        return runtime
    from geoaqua.engine.torch_runtime import TorchRuntime

    return TorchRuntime(model.network(), model.card, windows, device, half=device != "cpu")


def _graph_runtime(model: Model, windows: Windows) -> Runtime | None:
    from geoaqua.models.session import ExportError, open_graph

    try:
        graph = exported_graph(model, windows.size)
    except ExportError as error:
        log.info("%s It runs in torch instead.", error)
        return None
    return CpuRuntime("ONNX Runtime", open_graph(graph, model.card.name), model.card, windows)
