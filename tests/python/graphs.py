"""Builds small ONNX models, runs them through the `kiln` command, and compares the results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from command import FAMILIES, attempt
from command import ROOT as ROOT

Array = NDArray[Any]
Tensors = Mapping[str, Array]

BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)

# A few roundings of each type. ONNX's f64 test data is no more accurate than its f32 data.
TOLERANCES = {"float64": 1e-5, "float32": 1e-4, "float16": 2.0**-9, "bfloat16": 2.0**-6}


class KilnError(Exception):
    """The command refused its input, with this message."""


class Graph:
    """Collects a model. An operand is a value's name, "" if omitted, or a constant."""

    def __init__(self, opset: int = 22) -> None:
        self.opset = opset
        self.feeds: dict[str, Array] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._outputs: list[str] = []
        self._random = np.random.default_rng(0)

    def random(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        """Floats around zero, small integers or bools."""
        kind = np.dtype(dtype).kind
        if kind in "iub":
            low, high = {"i": (-9, 10), "u": (0, 10), "b": (0, 2)}[kind]
            return np.asarray(self._random.integers(low, high, shape)).astype(dtype)
        return np.asarray(self._random.standard_normal(shape)).astype(dtype)

    def feed(self, value: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """Adds an input, whose value the compiler does not see."""
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(value, dtype)
        return name

    def input(self, *shape: int, dtype: DTypeLike = np.float32) -> str:
        return self.feed(self.random(*shape, dtype=dtype))

    def add(self, op: str, *operands: str | ArrayLike, outputs: int = 1, **attributes: Any) -> str:
        """Adds a node whose results are all outputs of the model, and names the first."""
        names = [f"{op}{len(self._nodes)}_{i}" for i in range(outputs)]
        inputs = [v if isinstance(v, str) else self._constant(v) for v in operands]
        domain, _, op = op.rpartition(".")
        self._nodes.append(helper.make_node(op, inputs, names, domain=domain or None, **attributes))
        self._outputs += names
        return names[0]

    def _constant(self, value: ArrayLike) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self._weights)}"))
        return self._weights[-1].name

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self._outputs]
        graph = helper.make_graph(self._nodes, "test", inputs, outputs, self._weights)
        opsets = [helper.make_opsetid("", self.opset)]
        domains = sorted({node.domain for node in self._nodes if node.domain})
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, folder: Path, family: str) -> list[Array]:
        onnx.save(self.model(), folder / "model.onnx")
        return compile_and_run(folder / "model.onnx", folder, family, self.feeds)

    def check(self, folder: Path, expected: Sequence[ArrayLike] | None = None) -> None:
        """Compares each family with `expected`, which by default comes from ONNX Runtime."""
        if expected is None:
            expected = onnx_runtime(self.model(), self.feeds)
        labels = [helper.printable_node(node) for node in self._nodes for _ in node.output]
        for family in FAMILIES:
            named = [f"{label} on {family}" for label in labels]
            assert_close(self.run(folder, family), expected, named)


def angles(g: Graph, *shape: int) -> tuple[Array, Array]:
    """Random cosines, and their sines."""
    angle = g.random(*shape)
    return np.cos(angle), np.sin(angle)


def kiln(*arguments: str | Path) -> None:
    done = attempt(*arguments)
    if done.returncode == 1:
        raise KilnError(done.stderr)
    assert done.returncode == 0, done.stderr


def load_tensor(path: Path) -> Array:
    return numpy_helper.to_array(onnx.load_tensor(path))


def _tensor_flags(flag: str, tensors: Tensors, folder: Path) -> list[str]:
    flags = []
    for index, (name, value) in enumerate(tensors.items()):
        path = folder / f"{flag.lstrip('-')}{index}.pb"
        onnx.save_tensor(numpy_helper.from_array(value), path)
        flags += [flag, f"{name}={path}"]
    return flags


def compile_and_run(
    model: Path, folder: Path, family: str, inputs: Tensors, constants: Tensors | None = None
) -> list[Array]:
    """Works in `folder`, which holds no outputs of that family yet."""
    program, results = folder / "program.kiln", folder / family
    bound = _tensor_flags("--const", constants or {}, folder)
    kiln("compile", model, "-t", family, "-o", program, *bound)
    fed = _tensor_flags("-i", inputs, folder)
    kiln("run", program, *fed, "-o", results, "--output-format", "pb", "--check")
    count = len(list(results.glob("output_*.pb")))
    return [load_tensor(results / f"output_{index}.pb") for index in range(count)]


def onnx_runtime(model: onnx.ModelProto, inputs: Tensors) -> list[Array]:
    """Its graph rewrites are off, because they change some answers."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return list(session.run(None, dict(inputs)))


def reference(model: onnx.ModelProto, inputs: Tensors) -> list[Array]:
    """ONNX's own evaluator."""
    return list(ReferenceEvaluator(model).run(None, dict(inputs)))


def assert_close(
    results: Sequence[Array], expected: Sequence[ArrayLike], labels: Sequence[str] = ()
) -> None:
    """Types, shapes, integers and the places of NaNs must be the same."""
    assert len(results) == len(expected)
    for index, (got, value) in enumerate(zip(results, expected, strict=True)):
        want = np.asarray(value)
        label = labels[index] if labels else f"output {index}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), label
        if want.dtype.name not in TOLERANCES:
            if want.dtype.name.startswith("float"):  # NumPy cannot tell their NaNs
                got, want = got.astype(np.float32), want.astype(np.float32)
            np.testing.assert_array_equal(got, want, err_msg=label)
            continue
        tolerance = TOLERANCES[want.dtype.name]
        got, want = got.astype(np.float64), want.astype(np.float64)
        typical = np.median(np.abs(want[np.isfinite(want)])) if np.isfinite(want).any() else 0
        np.testing.assert_allclose(got, want, tolerance, 1e-6 + tolerance * typical, err_msg=label)
