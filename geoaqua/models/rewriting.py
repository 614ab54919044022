"""Rewrites an exported graph into one that gives the same logits for less work on a CPU."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from geoaqua.models.session import IN_CELLS

# How three taps fall on two pixels, for the odd and then the even output positions.
_TAPS = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)
# With fewer channels, shuffling the outputs costs more than the arithmetic saved.
_FEWEST_CHANNELS = 32
# ONNX Runtime pads channels to 8 or 16, so this few leave most of each instruction empty.
_NARROW = 4

Nodes = list[onnx.NodeProto]


def rewrite(model: onnx.ModelProto, *, portable: bool) -> None:
    """A graph that is not `portable` may leave its last pixel shuffle to `open_graph`."""
    graph = model.graph
    rewriter = _Rewriter(graph)
    nodes = [new for node in graph.node for new in rewriter.faster(node, portable) or [node]]
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    if nodes != list(graph.node):
        del graph.node[:]
        graph.node.extend(reversed(kept))
    if not portable:
        _leave_last_shuffle(graph)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {output: node for node in graph.node for output in node.output}
        self._shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info)
        }

    def faster(self, conv: onnx.NodeProto, portable: bool) -> Nodes | None:
        if conv.op_type != "Conv" or not set(conv.input[1:]) <= self._stored.keys():
            return None
        kernel, *bias = (numpy_helper.to_array(self._stored[name]) for name in conv.input[1:])
        shape, settings = self._shapes.get(conv.input[0], []), _settings(conv)
        plain = {"strides": [1, 1], "dilations": [1, 1], "group": 1}
        plain["pads"] = [kernel.shape[-1] // 2] * 4
        # A free side is given as 0.
        if len(shape) != 4 or not all(shape) or any(settings.get(k) != v for k, v in plain.items()):
            return None
        if kernel.shape[2:] == (1, 1) and max(kernel.shape[:2]) <= 2 * _NARROW:
            return self._as_product(conv, kernel, bias, shape)
        if kernel.shape[2:] != (3, 3):
            return None
        if folded := self._without_doubling(conv, kernel, bias):
            return folded
        is_head = conv.output[0] == self._graph.output[0].name and len(kernel) <= _NARROW
        if is_head and not portable and shape[2] % 2 == shape[3] % 2 == 0:
            return self._as_cells(conv, kernel, bias)
        return None

    def _as_product(
        self, conv: onnx.NodeProto, kernel: np.ndarray, bias: list[np.ndarray], shape: list[int]
    ) -> Nodes:
        """A few bands mixed pixel by pixel need no padded layout."""
        name = conv.output[0]
        flat = self._constant(np.array([*shape[:2], -1]))
        whole = self._constant(np.array([shape[0], -1, *shape[2:]]))
        offsets = bias[0][:, None] if bias else np.zeros((1, 1), kernel.dtype)
        return [
            helper.make_node("Reshape", [conv.input[0], flat], [f"{name}.flat"]),
            helper.make_node(
                "MatMul", [self._constant(kernel[..., 0, 0]), f"{name}.flat"], [f"{name}.mixed"]
            ),
            helper.make_node("Add", [f"{name}.mixed", self._constant(offsets)], [f"{name}.sum"]),
            helper.make_node("Reshape", [f"{name}.sum", whole], [name]),
        ]

    def _as_cells(self, conv: onnx.NodeProto, kernel: np.ndarray, bias: list[np.ndarray]) -> Nodes:
        """A head of few classes gives 2 x 2 pixels at a time, as four times as many channels."""
        name = conv.output[0]
        wide = np.zeros((len(kernel), 2, 2, kernel.shape[1], 4, 4), kernel.dtype)
        for row, column in np.ndindex(2, 2):
            wide[:, row, column, :, row : row + 3, column : column + 3] = kernel
        stored = [wide.reshape(-1, *wide.shape[3:]), *(one.repeat(4) for one in bias)]
        inputs = [conv.input[0], *map(self._constant, stored)]
        return [
            helper.make_node("Conv", inputs, [f"{name}.cells"], pads=[1] * 4, strides=[2, 2]),
            helper.make_node("DepthToSpace", [f"{name}.cells"], [name], blocksize=2, mode="CRD"),
        ]

    def _without_doubling(
        self, conv: onnx.NodeProto, kernel: np.ndarray, bias: list[np.ndarray]
    ) -> Nodes | None:
        """After nearest-neighbour doubling, a 3 x 3 kernel only ever sees 2 x 2 distinct pixels.

        So each of the four positions in an output cell is a 2 x 2 convolution of the small image.
        """
        name, resize = conv.output[0], self._makers.get(conv.input[0])
        skips: list[str] = []
        if resize is not None and resize.op_type == "Concat" and _settings(resize)["axis"] == 1:
            first, *skips = resize.input
            resize = self._makers.get(first)
        if resize is None or len(skips) > 1 or not self._is_doubling(resize):
            return None
        count, channels, height, width = self._shapes[resize.input[0]]
        phases = np.einsum("pyi,qxj,ocij->opqcyx", _TAPS, _TAPS, kernel[:, :channels])
        stored = [phases.reshape(-1, channels, 2, 2), *(one.repeat(4) for one in bias)]
        inputs = [resize.input[0], *map(self._constant, stored)]
        nodes = [helper.make_node("Conv", inputs, [f"{name}.0"], pads=[1] * 4)]
        # A pixel shuffle as two transposes, which take less than half of DepthToSpace's time.
        rows, columns = height + 1, width + 1
        steps = [
            ("Reshape", [[-1, 2, rows * columns]], {}),
            ("Transpose", [], {"perm": [0, 2, 1]}),
            ("Reshape", [[-1, 2, rows, 2 * columns]], {}),
            ("Transpose", [], {"perm": [0, 2, 1, 3]}),
            ("Reshape", [[count, -1, 2 * rows, 2 * columns]], {}),
            ("Slice", [[1, 1], [-1, -1], [2, 3]], {}),
        ]
        for number, (kind, lists, settings) in enumerate(steps, start=1):
            inputs = [nodes[-1].output[0], *(self._constant(np.array(one)) for one in lists)]
            nodes.append(helper.make_node(kind, inputs, [f"{name}.{number}"], **settings))  # type: ignore[arg-type]
        if not skips:
            nodes[-1].output[0] = name
            return nodes
        inputs = [*skips, self._constant(kernel[:, channels:])]
        return [
            *nodes,
            helper.make_node("Conv", inputs, [f"{name}.side"], pads=[1] * 4),
            helper.make_node("Add", [f"{name}.side", nodes[-1].output[0]], [name]),
        ]

    def _is_doubling(self, node: onnx.NodeProto) -> bool:
        if node.op_type != "Resize" or _settings(node).get("mode") != b"nearest":
            return False
        small, large = self._shapes.get(node.input[0], []), self._shapes.get(node.output[0])
        return (
            len(small) == 4
            and small[1] >= _FEWEST_CHANNELS
            and large == [*small[:2], 2 * small[2], 2 * small[3]]
        )

    def _constant(self, values: np.ndarray) -> str:
        name = f"rewritten.{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.ascontiguousarray(values), name))
        return name


def _leave_last_shuffle(graph: onnx.GraphProto) -> None:
    last = graph.node[-1]
    is_shuffle = last.op_type == "DepthToSpace" and last.output[0] == graph.output[0].name
    if is_shuffle and _settings(last) == {"blocksize": 2, "mode": b"CRD"}:
        last.CopyFrom(helper.make_node("Identity", last.input, [IN_CELLS]))
        cells = helper.make_tensor_value_info(IN_CELLS, onnx.TensorProto.FLOAT, None)
        graph.output[0].CopyFrom(cells)


def _settings(node: onnx.NodeProto) -> dict:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
