"""Builds an ONNX graph node by node, with weights that are absent or seeded random numbers."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
IR_VERSION = 8
MOST_INLINE_BYTES = 2_000_000_000  # a protobuf message ends at 2 GiB


class Weight(NamedTuple):
    name: str
    shape: Sequence[int]
    mean: float  # of its random values
    deviation: float


class GraphWriter:
    """Values are known by their names, which tell the scope and the operator that made them."""

    def __init__(self, dtype: int) -> None:
        self.dtype = dtype
        self.numpy_dtype = helper.tensor_dtype_to_np_dtype(dtype)
        self.model = helper.make_model(
            onnx.GraphProto(name="model"),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        self.graph = self.model.graph
        self.weights: dict[str, Weight] = {}
        self.constants: dict[bytes, str] = {}
        self.prefix = ""
        self.uses: dict[str, int] = {}

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        outer, self.prefix = self.prefix, f"{self.prefix}{name}."
        yield
        self.prefix = outer

    def node(self, op: str, inputs: Sequence[str], results: int, **attributes: Any) -> list[str]:
        stem = self.prefix + op
        self.uses[stem] = self.uses.get(stem, 0) + 1
        name = f"{stem}_{self.uses[stem]}"
        outputs = [f"{name}_{index}" for index in range(results)]
        self.graph.node.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.node(op, inputs, 1, **attributes)[0]

    def cast(self, x: str, source: int, target: int) -> str:
        return x if source == target else self("Cast", x, to=target)

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        tensor = numpy_helper.from_array(np.array(value, dtype))
        key = tensor.SerializeToString()
        if key not in self.constants:
            tensor.name = self.constants[key] = f"constant_{len(self.constants)}"
            self.graph.initializer.append(tensor)
        return self.constants[key]

    def weight(self, name: str, shape: Sequence[int], mean: float, deviation: float) -> str:
        name = f"{self.prefix}{name}.weight"
        self.weights[name] = Weight(name, shape, mean, deviation)
        return name

    def input(self, name: str, dtype: int, shape: Sequence[int | str]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, dtype: int, shape: Sequence[int | str]) -> str:
        """Makes the newest node's result, which nothing has used yet, an output of this name."""
        self.graph.node[-1].output[0] = name
        self.graph.output.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def parameter_count(self) -> int:
        return sum(math.prod(weight.shape) for weight in self.weights.values())

    def weight_bytes(self) -> int:
        return self.parameter_count() * self.numpy_dtype.itemsize

    def add_absent_weights(self, location: str) -> None:
        offset = 0
        for name, shape, _, _ in self.weights.values():
            length = math.prod(shape) * self.numpy_dtype.itemsize
            tensor = self.graph.initializer.add(name=name, dims=shape, data_type=self.dtype)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in [("location", location), ("offset", offset), ("length", length)]:
                tensor.external_data.add(key=key, value=str(value))
            offset += length

    def add_random_weights(self, seed: int) -> None:
        """A weight's values depend on its name and shape, and not on the rest of the graph."""
        if self.weight_bytes() > MOST_INLINE_BYTES:
            size = f"{self.weight_bytes() / 1e9:.1f} GB"
            raise ValueError(f"the weights take {size}, but random ones must fit in 2 GB")
        for name, shape, mean, deviation in self.weights.values():
            generator = np.random.default_rng([seed, zlib.crc32(name.encode())])
            values = mean + deviation * generator.standard_normal(shape, dtype=np.float32)
            tensor = numpy_helper.from_array(values.astype(self.numpy_dtype), name)
            self.graph.initializer.append(tensor)
