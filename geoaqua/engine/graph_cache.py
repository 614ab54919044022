"""Exported graphs on disk, so that a stored model needs torch only the first time."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from geoaqua import models, networks
from geoaqua.core.blocks import token
from geoaqua.core.errors import OutputError
from geoaqua.core.files import atomic_path, cache_folder
from geoaqua.models.model import Model

_BUILDERS = ("torch", "timm", "segmentation-models-pytorch", "onnxruntime")
_DIGEST_BYTES = 32


def exported_graph(model: Model, window: int) -> bytes:
    """The model's ONNX graph for this window size. Raises ExportError if it can have none."""
    if model.graph is not None:
        return model.graph
    window = model.card.window if model.card.feed == "whole" else window
    path = _path(model, window) if model.weights is not None else None
    if path and path.is_file():
        content = path.read_bytes()
        graph, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        if hashlib.sha256(graph).digest() == digest:
            return graph
    from geoaqua.models.export import export_graph

    graph = export_graph(model.network(), model.card, window, portable=False)
    if path:
        with suppress(OutputError), atomic_path(path) as draft:  # A cache is only a saving.
            draft.write_bytes(graph + hashlib.sha256(graph).digest())
    return graph


def _path(model: Model, window: int) -> Path:
    homes = (Path(package.__path__[0]) for package in (networks, models))
    code = [file.read_bytes() for home in homes for file in sorted(home.glob("*.py"))]
    key = token(model.identity, window, code, [version(package) for package in _BUILDERS])
    return cache_folder() / "graphs" / f"{key}.graph"
