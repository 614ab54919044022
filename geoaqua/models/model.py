"""A model: a card, and the network or function that it describes."""

from __future__ import annotations

import copy
import hashlib
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geoaqua.core.documents import load_document, validated
from geoaqua.core.errors import InputError, OutputError
from geoaqua.core.files import atomic_path
from geoaqua.models.card import ModelCard
from geoaqua.models.locate import CARD_FILE, GRAPH_FILE, WEIGHTS_FILE, locate, model_names
from geoaqua.models.plugins import call_plugin

if TYPE_CHECKING:
    import numpy as np
    from torch import nn


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A card with exactly one body. Make one with `load` or a `from_` method.

    torch is imported only by the methods that need it: a model whose graph is
    already in the cache runs without it.
    """

    card: ModelCard
    weights: bytes | None = None  # safetensors, for the architecture that the card names
    graph: bytes | None = None  # ONNX
    module: nn.Module | None = None
    function: Callable[[np.ndarray], np.ndarray] | None = None
    _instance: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def load(cls, model: str | os.PathLike[str] | Model) -> Model:
        """A shipped or plug-in model by name, a model folder, or a Hugging Face repository."""
        if isinstance(model, Model):
            return model
        if not isinstance(model, str | os.PathLike):
            raise InputError(
                f"a {type(model).__name__} is not a model. Wrap a module with Model.from_torch."
            )
        folder = locate(model)
        if not isinstance(folder, Path):
            made, instance = call_plugin(folder)
            if not isinstance(made, Model):
                raise InputError(f"model {model}: its plug-in {folder.value} must return a Model.")
            return replace(made, _instance=f"{instance} {made.sha256}")
        card = load_document(folder / CARD_FILE, ModelCard)
        is_graph = card.architecture == "onnx"
        body = folder / (GRAPH_FILE if is_graph else WEIGHTS_FILE)
        if not body.is_file():
            raise InputError(f"{folder}: {body.name} is missing. Copy the whole model folder.")
        content = body.read_bytes()
        return cls(card, graph=content) if is_graph else cls(card, weights=content)

    @classmethod
    def from_torch(
        cls,
        module: nn.Module,
        *,
        name: str,
        bands: Sequence[str],
        classes: Sequence[str],
        **card_fields: Any,
    ) -> Model:
        """A copy of a module that maps N x bands x H x W float32 reflectance to logits.

        The first class is the background. With two classes, one logit may stand for the second.
        `card_fields` are further fields of the card, such as `resolution` in metres.
        """
        card = _card("torch", name, bands, classes, card_fields)
        return cls(card, module=copy.deepcopy(module).cpu().float().eval())

    @classmethod
    def from_function(
        cls,
        function: Callable[[np.ndarray], np.ndarray],
        *,
        name: str,
        bands: Sequence[str],
        classes: Sequence[str],
        **card_fields: Any,
    ) -> Model:
        """Like `from_torch`, for a function of NumPy arrays such as a threshold."""
        return cls(_card("function", name, bands, classes, card_fields), function=function)

    @classmethod
    def from_network(cls, network: nn.Module, card: ModelCard, *, half: bool = False) -> Model:
        """The present weights of a network that `card` can rebuild, in float16 if `half`."""
        from geoaqua.models.weights import pack_weights

        return cls(card, weights=pack_weights(network, half=half))

    def network(self) -> nn.Module:
        """A fresh float32 torch module in evaluation mode, which the caller may change."""
        if self.module is not None:
            return copy.deepcopy(self.module)
        if self.weights is None:
            raise InputError(
                f"model {self.card.name}: it is not a torch network ({self.card.architecture}), "
                "so it can be neither trained nor run on a GPU."
            )
        from geoaqua.models.weights import restore_network

        return restore_network(self.card, self.weights)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes a model folder, which `load` and `--model` take."""
        folder = Path(folder)
        if (folder / CARD_FILE).exists() and not overwrite:
            raise OutputError(
                f"{folder}: already holds a model. Pass overwrite=True to replace it."
            )
        stored = self._storable()
        with atomic_path(folder) as draft:
            draft.mkdir()
            for name, content in ((WEIGHTS_FILE, stored.weights), (GRAPH_FILE, stored.graph)):
                if content is not None:
                    (draft / name).write_bytes(content)
            (draft / CARD_FILE).write_text(stored.card.model_dump_json(indent=2) + "\n", "utf-8")
        return folder

    @cached_property
    def sha256(self) -> str | None:
        """The hash of the weights or graph; a function has none."""
        content = self.weights or self.graph
        if self.module is not None:
            from geoaqua.models.weights import pack_weights

            content = pack_weights(self.module, half=False)
        return hashlib.sha256(content).hexdigest() if content else None

    @cached_property
    def identity(self) -> str:
        """Equal only for models that give equal results.

        Code in memory can differ in ways that no hash sees, so it equals only itself,
        unless a plug-in made it.
        """
        if self.weights is None and self.graph is None:
            return self._instance
        prose = {"description", "training_data", "scores", "limits", "license"}
        behaviour = self.card.model_dump_json(exclude=prose)
        return hashlib.sha256(f"{self.sha256}{behaviour}".encode()).hexdigest()[:32]

    def _storable(self) -> Model:
        if self.function is not None:
            raise InputError(f"model {self.card.name}: a plain function cannot be saved.")
        if self.module is None:
            return self
        from geoaqua.models.export import export_graph
        from geoaqua.models.weights import rebuilding_card

        if card := rebuilding_card(self.module, self.card):
            return Model.from_network(self.module, card)
        graph = export_graph(self.module, self.card, self.card.window)
        return Model(self.card.updated(architecture="onnx"), graph=graph)

    def __repr__(self) -> str:
        return (
            f"Model({self.card.name!r}, bands={self.card.bands}, classes={self.card.class_names})"
        )


def list_models() -> list[ModelCard]:
    """The cards of the models that come with geoaqua or with its plug-ins."""
    return [Model.load(name).card for name in model_names()]


def _card(
    architecture: str,
    name: str,
    bands: Sequence[str],
    classes: Sequence[str],
    fields: dict[str, Any],
) -> ModelCard:
    given = {"architecture": architecture, "name": name, "bands": bands, "classes": classes}
    return validated(ModelCard, given | fields, source=f"model {name}")
