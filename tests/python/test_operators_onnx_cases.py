"""The test cases that come with the onnx package, for the operators in docs/operators.md."""

import re
from pathlib import Path

import onnx
import pytest

from command import FAMILIES
from graphs import ROOT, assert_close, compile_and_run, load_tensor

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]

OPERATORS = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/operators.md").read_text(), re.MULTILINE))
REFUSED_TYPES = ["UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"]
TYPES = {number for name, number in onnx.TensorProto.DataType.items() if name not in REFUSED_TYPES}

# These operators read their inputs at compile time, from the given position on.
FROM_SECOND = (
    "CumProd CumSum Dropout Expand Reshape Resize Slice Split Squeeze Tile Unsqueeze Upsample"
)
FIRST_CONSTANT_INPUT = {"ConstantOfShape": 0, "Range": 0} | {
    name: 1 for name in OPERATORS if name in FROM_SECOND.split() or name.startswith("Reduce")
}


def constant_operands(node: onnx.NodeProto) -> list[str]:
    if node.op_type in ("OneHot", "Pad"):
        return list(node.input[1::2])
    return list(node.input[FIRST_CONSTANT_INPUT.get(node.op_type, len(node.input)) :])


def needed_at_compile_time(graph: onnx.GraphProto) -> set[str]:
    needed: set[str] = set()
    for node in reversed(graph.node):
        needed.update(name for name in constant_operands(node) if name)
        if not needed.isdisjoint(node.output):
            read = {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type)
            needed.update(name for name in node.input[:read] if name)
    return needed


def is_supported(folder: Path) -> bool:
    graph = onnx.load(folder / "model.onnx").graph
    is_random = "training_dropout" in folder.name and "zero_ratio" not in folder.name
    return (
        not is_random
        and all(node.op_type in OPERATORS and not node.domain for node in graph.node)
        and all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output])
    )


CASES = [
    folder
    for suite in SUITES
    for folder in sorted((DATA / suite).iterdir())
    if is_supported(folder)
]


def test_nearly_every_operator_has_a_case() -> None:
    graphs = [onnx.load(folder / "model.onnx").graph for folder in CASES]
    covered = {node.op_type for graph in graphs for node in graph.node}
    assert OPERATORS - covered == {"GlobalLpPool", "SimplifiedLayerNormalization"}


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder: Path, tmp_path: Path) -> None:
    graph, data = onnx.load(folder / "model.onnx").graph, folder / "test_data_set_0"
    weights = {tensor.name for tensor in graph.initializer}
    names = [port.name for port in graph.input if port.name not in weights]
    inputs = {name: load_tensor(data / f"input_{i}.pb") for i, name in enumerate(names)}
    needed = needed_at_compile_time(graph)
    constants = {name: inputs.pop(name) for name in names if name in needed}
    expected = [load_tensor(data / f"output_{i}.pb") for i in range(len(graph.output))]
    for family in FAMILIES:
        results = compile_and_run(folder / "model.onnx", tmp_path, family, inputs, constants)
        assert_close(results, expected, [f"{port.name} on {family}" for port in graph.output])
