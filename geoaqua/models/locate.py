"""Finds a model from a shipped name, a path, a plug-in's name or a Hugging Face id."""

import os
import re
from importlib.metadata import EntryPoint
from pathlib import Path

from geoaqua.core.errors import InputError, root_cause
from geoaqua.models.plugins import plugins

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
GRAPH_FILE = "graph.onnx"
SHIPPED = Path(__file__).parent / "shipped"


def model_names() -> list[str]:
    """Those that come with geoaqua, then those of plug-ins."""
    return list(dict.fromkeys([*_shipped_names(), *sorted(plugins())]))


def _shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD_FILE}"))


def locate(model: str | os.PathLike[str]) -> Path | EntryPoint:
    """A shipped name wins over a folder so named, which is `./NAME`, and that over a plug-in."""
    if isinstance(model, str) and model.lower() in _shipped_names():
        return SHIPPED / model.lower()
    path = Path(model).expanduser()
    folder = path.parent if path.is_file() and path.name in _MODEL_FILES else path
    if (folder / CARD_FILE).is_file():
        return folder
    if isinstance(model, str) and (entry := plugins().get(model.lower())):
        return entry
    if path.exists():
        raise InputError(
            f"{model}: not a model folder, since it has no {CARD_FILE}. "
            "Make one with `geoaqua train`, or with Model.from_torch(...).save(folder)."
        )
    # A mistyped path under an existing folder is no reason to ask the hub.
    if isinstance(model, str) and _HUB_ID.fullmatch(model) and not path.parent.exists():
        return _download(model)
    raise InputError(
        f"{model}: no such model. Give a name ({', '.join(model_names())}), "
        "a model folder or a Hugging Face id."
    )


_MODEL_FILES = [CARD_FILE, WEIGHTS_FILE, GRAPH_FILE]
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def _download(repository: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repository, allow_patterns=_MODEL_FILES))
    except Exception as error:  # The hub's client raises its transport's errors as well as its own.
        raise InputError(
            f"{repository}: not a folder here, and Hugging Face did not give it "
            f"({root_cause(error)}). Check the spelling and the connection."
        ) from error
    if not (folder / CARD_FILE).is_file():
        raise InputError(f"{repository}: this Hugging Face repository has no {CARD_FILE}.")
    return folder
