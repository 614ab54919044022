"""Exports a torch network as an ONNX graph, and checks the graph against it."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from geoaqua.core.errors import root_cause
from geoaqua.models.card import SIDE_STEP, ModelCard
from geoaqua.models.rewriting import rewrite
from geoaqua.models.session import ExportError, open_graph
from geoaqua.models.weights import probe_window

_TOLERANCE = 1e-3  # of the largest logit


class Logits(nn.Module):
    """Picks the logits out of the tuples and mappings that some networks return."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        output: Any = self.network(windows)
        if isinstance(output, dict):
            output = [output[key] for key in ("out", "logits", *output) if key in output]
        return output[0] if isinstance(output, tuple | list) else output


def export_graph(
    network: nn.Module, card: ModelCard, window: int, *, portable: bool = True
) -> bytes:
    """A graph for one window at a time, or for any size if the card feeds frames whole.

    One that is not `portable` may be faster, and is only for `open_graph`.
    """
    network = Logits(network)
    probe = probe_window(card, window)
    if card.takes_gaps:
        probe[..., : window // 4, : window // 3] = torch.nan
    traced, sides = probe.clone(), None
    if card.feed == "whole":
        steps = (torch.export.Dim(name, min=2) for name in ("rows", "columns"))
        sides = (dict(enumerate((SIDE_STEP * step for step in steps), start=2)),)
        # Checking it at another size shows that the graph has kept no trace of this one.
        traced = torch.rand(1, len(card.bands), 7 * SIDE_STEP, 9 * SIDE_STEP)
    try:
        with torch.no_grad():
            expected = network(probe.clone()).numpy()
        with _quiet():
            program = torch.onnx.export(
                network, (traced,), dynamic_shapes=sides, dynamo=True, verbose=False
            )
        assert program is not None
        exported = program.model_proto
        rewrite(exported, portable=portable)
        graph: bytes = exported.SerializeToString()
        difference = np.abs(open_graph(graph, card.name)(probe.numpy()) - expected).max()
    except Exception as error:  # The user's code and three libraries raise what they like.
        raise ExportError(
            f"model {card.name}: its network cannot be exported ({root_cause(error)})."
        ) from error
    # Far from its training data a deep network magnifies rounding, and then differs from itself.
    if not difference <= _TOLERANCE * max(np.abs(expected).max(), 1) and not (
        difference <= 10 * _rounding_effect(network, probe, expected)
    ):
        raise ExportError(f"model {card.name}: its exported graph gives other logits than torch.")
    return graph


@torch.no_grad()
def _rounding_effect(network: nn.Module, probe: torch.Tensor, expected: np.ndarray) -> float:
    return float(np.abs(network(probe * (1 + 1e-6)).numpy() - expected).max())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter talks about its own internals, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
