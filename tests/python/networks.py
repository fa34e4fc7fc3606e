"""Small seeded networks with the structure of well-known ones, and sizes that fit no tile."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from graphs import Array, Tensors, onnx_runtime


class Network(NamedTuple):
    model: onnx.ModelProto
    inputs: Tensors


def save(network: Network) -> None:
    """As model.onnx and inputs.npz."""
    onnx.save(network.model, "model.onnx")
    arrays: dict[str, Any] = dict(network.inputs)
    np.savez("inputs.npz", **arrays)


def every_value(network: Network) -> dict[str, Array]:
    """What ONNX Runtime gives for each output of a node."""
    model = onnx.ModelProto()
    model.CopyFrom(network.model)
    names = [name for node in model.graph.node for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return dict(zip(names, onnx_runtime(model, network.inputs), strict=True))


class Builder:
    """An operand is a value's name or a constant."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(1)
        self._inputs: dict[str, Array] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def input(self, name: str, value: Array) -> str:
        self._inputs[name] = value
        return name

    def normal(self, *shape: int, scale: float = 1) -> Array:
        return (scale * self.random.standard_normal(shape)).astype(np.float32)

    def positive(self, size: int) -> Array:
        return self.random.uniform(0.5, 1.5, size).astype(np.float32)

    def op(self, op: str, *operands: str | ArrayLike, name: str = "", **attributes: Any) -> str:
        result = f"{op}_{len(self._nodes)}"
        inputs = [v if isinstance(v, str) else self._constant(v) for v in operands]
        self._nodes.append(helper.make_node(op, inputs, [result], name or result, **attributes))
        return result

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._weights.append(numpy_helper.from_array(array, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def conv(self, x: str, wide: int, out: int, size: int, stride: int = 1, group: int = 1) -> str:
        """With its batch norm."""
        depth = wide // group
        weights = self.normal(out, depth, size, size, scale=(depth * size * size) ** -0.5)
        x = self.op("Conv", x, weights, strides=[stride] * 2, pads=[size // 2] * 4, group=group)
        statistics = self.normal(out, scale=0.1), self.positive(out)
        return self.op("BatchNormalization", x, self.positive(out), self.normal(out), *statistics)

    def linear(self, x: str, wide: int, out: int) -> str:
        product = self.op("MatMul", x, self.normal(wide, out, scale=wide**-0.5))
        return self.op("Add", product, self.normal(out, scale=0.1))

    def classifier(self, x: str, wide: int) -> str:
        x = self.op("Flatten", self.op("GlobalAveragePool", x))
        return self.op("Gemm", x, self.normal(11, wide), self.normal(11), transB=1)

    def finish(self, *outputs: str) -> Network:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self._inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "network", inputs, results, self._weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
        return Network(model, self._inputs)


def resnet() -> Network:
    b = Builder()
    x = b.op("Relu", b.conv(b.input("image", b.normal(2, 3, 61, 53)), 3, 20, 7, stride=2))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for wide, out, stride in [(20, 72, 1), (72, 72, 1), (72, 140, 2)]:
        y = b.op("Relu", b.conv(x, wide, out // 4, 1))
        y = b.op("Relu", b.conv(y, out // 4, out // 4, 3, stride))
        y = b.conv(y, out // 4, out, 1)
        x = b.op("Relu", b.op("Add", y, x if wide == out else b.conv(x, wide, out, 1, stride)))
    return b.finish(b.classifier(x, 140), x)


def mobilenet() -> Network:
    b = Builder()
    x = b.op("Clip", b.conv(b.input("image", b.normal(1, 3, 59, 67)), 3, 14, 3, stride=2), 0.0, 6.0)
    for wide, out, stride in [(14, 22, 2), (22, 22, 1), (22, 30, 2)]:
        y = b.op("Clip", b.conv(x, wide, 6 * wide, 1), 0.0, 6.0)
        y = b.op("Clip", b.conv(y, 6 * wide, 6 * wide, 3, stride, group=6 * wide), 0.0, 6.0)
        y = b.conv(y, 6 * wide, out, 1)
        x = b.op("Add", x, y) if wide == out else y
    return b.finish(b.classifier(x, 30), x)


def attention(b: Builder, x: str, mask: str, heads: int, depth: int) -> str:
    def split(order: Sequence[int]) -> str:
        projected = b.linear(x, heads * depth, heads * depth)
        return b.op("Transpose", b.op("Reshape", projected, [0, 0, heads, depth]), perm=order)

    scores = b.op("Div", b.op("MatMul", split([0, 2, 1, 3]), split([0, 2, 3, 1])), math.sqrt(depth))
    mixed = b.op("MatMul", b.op("Softmax", b.op("Add", scores, mask)), split([0, 2, 1, 3]))
    joined = b.op("Reshape", b.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
    return b.linear(joined, heads * depth, heads * depth)


def bert() -> Network:
    b = Builder()
    length, heads, depth, hidden, inner = 37, 3, 20, 60, 150

    def add_and_norm(x: str, y: str | Array) -> str:
        total = b.op("Add", x, y)
        return b.op("LayerNormalization", total, b.positive(hidden), b.normal(hidden, scale=0.1))

    ids = b.input("ids", b.random.integers(0, 301, (2, length)))
    seen = b.input("mask", (np.arange(length) < np.array([[length], [23]])).astype(np.int64))
    hidden_tokens = b.op("Sub", 1.0, b.op("Cast", seen, to=TensorProto.FLOAT))
    mask = b.op("Mul", b.op("Unsqueeze", hidden_tokens, [1, 2]), -10000.0)
    x = add_and_norm(b.op("Gather", b.normal(301, hidden), ids), b.normal(length, hidden))
    for _ in range(2):
        x = add_and_norm(x, attention(b, x, mask, heads, depth))
        y = b.linear(x, hidden, inner)
        gate = b.op("Add", b.op("Erf", b.op("Div", y, math.sqrt(2))), 1.0)
        x = add_and_norm(x, b.linear(b.op("Mul", b.op("Mul", y, gate), 0.5), inner, hidden))
    return b.finish(x, b.op("Tanh", b.linear(b.op("Gather", x, 0, axis=1), hidden, hidden)))


NETWORKS = {"resnet": resnet, "mobilenet": mobilenet, "bert": bert}


SMALL_CHIPS = {
    "systolic": ["matrix.rows=16", "matrix.cols=16", "scratchpad.size=256KiB", "vector.lanes=256"],
    "simt": ["cores.count=4", "cache.size=256KiB", "cores.launch=100ns"],
}


def small_chip(family: str) -> list[str]:
    """Options for a machine on which these networks' tensors do not fit, and DRAM is slow."""
    settings = [*SMALL_CHIPS[family], "dram.bandwidth=4GB/s"]
    return [word for setting in settings for word in ("--set", setting)]
