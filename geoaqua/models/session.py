"""Runs an ONNX graph."""

import os
from collections.abc import Callable

import cv2
import numpy as np

from geoaqua.core.errors import InputError, root_cause

# ONNX Runtime reports usage to its maker unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()

# The name of an output that holds each class's 2 x 2 pixels as four planes of half the size.
IN_CELLS = "geoaqua.logits_in_cells"


class ExportError(InputError):
    """A network has no faithful ONNX form."""


def open_graph(graph: bytes, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """The graph as a function. A call uses one core, and threads may call it side by side."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Failures are raised; they need not be printed as well.
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its errors share no base class.
        raise InputError(
            f"model {name}: its graph cannot be loaded ({root_cause(error)})."
        ) from error
    input_name = session.get_inputs()[0].name
    is_in_cells = session.get_outputs()[0].name == IN_CELLS

    def forward(windows: np.ndarray) -> np.ndarray:
        logits: np.ndarray = session.run(None, {input_name: windows})[0]
        return _interleaved(logits) if is_in_cells else logits

    return forward


def _interleaved(cells: np.ndarray) -> np.ndarray:
    """A pixel shuffle, which OpenCV does ten times as fast as ONNX Runtime."""
    count, _, height, width = cells.shape
    planes = cells.reshape(-1, 2, 2, height, width)
    pixels = np.empty((len(planes), height, 2, width, 2), cells.dtype)
    for plane, row in np.ndindex(len(planes), 2):
        cv2.merge(list(planes[plane, row]), pixels[plane, :, row])
    return pixels.reshape(count, -1, 2 * height, 2 * width)
