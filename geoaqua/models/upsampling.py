"""Folds a decoder's doubling into the convolution after it, which saves much of its work.

After nearest-neighbour doubling, a 3 x 3 kernel only ever sees 2 x 2 distinct pixels. So each of
the four positions in an output cell is a 2 x 2 convolution of the small image.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from geoaqua.models.session import IN_CELLS

# How three taps fall on two pixels, for the odd and then the even output positions.
_TAPS = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)
# With fewer channels, shuffling the outputs costs more than the arithmetic saved.
_FEWEST_CHANNELS = 64


def fold_upsampling(model: onnx.ModelProto) -> None:
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    makers = {output: node for node in graph.node for output in node.output}
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in graph.value_info
    }
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        resize = None
        skips: list[str] = []
        if _is_plain_3x3(node) and node.input[1] in stored:
            resize = makers.get(node.input[0])
        if resize is not None and resize.op_type == "Concat" and _settings(resize)["axis"] == 1:
            first, *skips = resize.input
            resize = makers.get(first)
        if resize and len(skips) == 1 and _is_doubling(resize, shapes):
            kernel = numpy_helper.to_array(stored[node.input[1]])
            nodes += _folded(
                graph, node, resize.input[0], shapes[resize.input[0]][1], skips, kernel
            )
        else:
            nodes.append(node)
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(reversed(kept))


def leave_last_shuffle(model: onnx.ModelProto) -> None:
    """Ends the graph before a final pixel shuffle, which `open_graph` then does itself."""
    graph, last = model.graph, model.graph.node[-1]
    is_shuffle = last.op_type == "DepthToSpace" and last.output[0] == graph.output[0].name
    if is_shuffle and _settings(last) == {"blocksize": 2, "mode": b"CRD"}:
        last.CopyFrom(helper.make_node("Identity", last.input, [IN_CELLS]))
        graph.output[0].CopyFrom(
            helper.make_tensor_value_info(IN_CELLS, onnx.TensorProto.FLOAT, None)
        )


def _settings(node: onnx.NodeProto) -> dict:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def _is_plain_3x3(node: onnx.NodeProto) -> bool:
    plain = {"pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1], "group": 1}
    return node.op_type == "Conv" and all(_settings(node).get(k) == v for k, v in plain.items())


def _is_doubling(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> bool:
    if node.op_type != "Resize" or _settings(node).get("mode") != b"nearest":
        return False
    small, large = shapes.get(node.input[0], []), shapes.get(node.output[0])
    return (
        len(small) == 4
        and all(small)  # A free side is given as 0.
        and small[1] >= _FEWEST_CHANNELS
        and large == [*small[:2], 2 * small[2], 2 * small[3]]
    )


def _folded(
    graph: onnx.GraphProto,
    conv: onnx.NodeProto,
    small: str,
    channels: int,
    skips: list[str],
    kernel: np.ndarray,
) -> list[onnx.NodeProto]:
    name = conv.output[0]

    def constant(label: str, values: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(values, f"{name}.{label}"))
        return f"{name}.{label}"

    phases = np.einsum("pyi,qxj,ocij->opqcyx", _TAPS, _TAPS, kernel[:, :channels])
    weights = constant("phases", np.ascontiguousarray(phases.reshape(-1, channels, 2, 2)))
    crop = [
        constant(k, np.array(v)) for k, v in (("from", [1, 1]), ("to", [-1, -1]), ("axes", [2, 3]))
    ]
    skip = constant("skip", np.ascontiguousarray(kernel[:, channels:]))
    return [
        helper.make_node("Conv", [small, weights], [f"{name}.cells"], pads=[1] * 4),
        helper.make_node(
            "DepthToSpace", [f"{name}.cells"], [f"{name}.wide"], blocksize=2, mode="CRD"
        ),
        helper.make_node("Slice", [f"{name}.wide", *crop], [f"{name}.up"]),
        helper.make_node("Conv", [*skips, skip, *conv.input[2:]], [f"{name}.side"], pads=[1] * 4),
        helper.make_node("Add", [f"{name}.side", f"{name}.up"], [name]),
    ]
