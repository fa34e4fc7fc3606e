"""The test cases that come with the onnx package, on every family.

A case is in scope unless it has strings, maps, an operator of another domain, randomness or a shape
that depends on data. What Kiln supports has no say in that.
"""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import onnx
import pytest
from onnx import TensorProto, numpy_helper

from command import FAMILIES, ROOT, Word, attempt, report
from graphs import Array, assert_close, load_tensor

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]

RANDOM = "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
OUT_OF_SCOPE = {*RANDOM.split(), "ImageDecoder"}

# The cases in scope that fail, with the cause.
MISSES = {
    "test_loop13_seq": "a sequence that is an input cannot be bound as empty",
    "test_optional_has_element_empty_optional_input": "an optional input is taken as present",
}


class Case(NamedTuple):
    folder: Path
    operators: set[str]
    inputs: list[onnx.ValueInfoProto]
    outputs: list[onnx.ValueInfoProto]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)


def read_case(folder: Path) -> Case:
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    operators = {
        f"{node.domain}.{node.op_type}".removeprefix("ai.onnx.").lstrip(".")
        for node in all_nodes(graph)
    }
    inputs = [port for port in graph.input if port.name not in weights]
    return Case(folder, operators, inputs, list(graph.output))


def is_numeric(kind: onnx.TypeProto) -> bool:
    for wrapper in ("optional_type", "sequence_type"):
        if kind.HasField(wrapper):
            return is_numeric(getattr(kind, wrapper).elem_type)
    return kind.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


def is_in_scope(case: Case) -> bool:
    is_random = "training_dropout" in case.folder.name and "zero_ratio" not in case.folder.name
    return (
        not is_random
        and not any("." in name or name in OUT_OF_SCOPE for name in case.operators)
        and all(is_numeric(port.type) for port in [*case.inputs, *case.outputs])
    )


@cache
def cases() -> list[Case]:
    folders = [folder for suite in SUITES for folder in sorted((DATA / suite).iterdir())]
    return [case for case in map(read_case, folders) if is_in_scope(case)]


def test_the_scope_has_every_case_on_plain_tensors() -> None:
    def is_plain(case: Case) -> bool:
        names = " ".join(case.operators - {"ReverseSequence"})
        return (
            not re.search("Sequence|Optional", names)
            and "training_dropout" not in case.folder.name
            and all(port.type.HasField("tensor_type") for port in [*case.inputs, *case.outputs])
        )

    assert sum(is_plain(case) for case in cases() if case.folder.parent.name == "node") == 1662
    assert MISSES.keys() <= {case.folder.name for case in cases()}


def test_the_manual_accounts_for_every_standard_operator() -> None:
    standard, _, rest = (ROOT / "docs/operators.md").read_text().partition("## ONNX Runtime's")
    taken = set(re.findall(r"^\| `(\S+)`", standard, re.MULTILINE))
    refused = set(re.findall(r"^\| (\w+) \| (?:it|nothing)", rest, re.MULTILINE))
    schemas = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert taken | refused == schemas
    assert all("String" in name or "Regex" in name for name in refused - OUT_OF_SCOPE)
    covered = set().union(*(case.operators for case in cases()))
    assert taken - covered == {"GlobalLpPool", "MaxRoiPool"}


def load_value(path: Path, port: onnx.ValueInfoProto) -> dict[str, Array]:
    """Under the names that Kiln gives the tensors."""
    if port.type.HasField("tensor_type"):
        return {port.name: load_tensor(path)}
    if port.type.HasField("sequence_type"):
        value = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    else:
        value = numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    if isinstance(value, list):
        return {f"{port.name}[{index}]": tensor for index, tensor in enumerate(value)}
    return {} if value is None else {port.name: value}


def flags(case: Case) -> tuple[list[Word], list[Word]]:
    """Those to compile and to run with. An input is a constant only if inspect asks for that."""
    files: dict[str, Path] = {}
    shapes: list[Word] = []
    for index, port in enumerate(case.inputs):
        path = case.folder / f"test_data_set_0/input_{index}.pb"
        for name, value in load_value(path, port).items():
            files[name] = path if port.type.HasField("tensor_type") else Path(f"{len(files)}.pb")
            if files[name] != path:
                onnx.save_tensor(numpy_helper.from_array(value), files[name])
            shapes += ["--shape", f"{name}={value.shape}"]
    while needed := report("inspect", case.folder / "model.onnx", *shapes)["needed_constants"]:
        for name in needed:
            assert load_tensor(files[name]).size <= 16, "that is data, not a shape"
            shapes += ["--const", f"{name}={files.pop(name)}"]
    return shapes, [word for name, path in files.items() for word in ("-i", f"{name}={path}")]


def as_parameter(case: Case) -> object:
    cause = MISSES.get(case.folder.name)
    marks = [pytest.mark.xfail(reason=cause, strict=True)] if cause else []
    return pytest.param(case, id=case.folder.name, marks=marks)


@pytest.mark.parametrize("case", [as_parameter(case) for case in cases()])
def test_case(case: Case) -> None:
    expected: dict[str, Array] = {}
    for index, port in enumerate(case.outputs):
        value = load_value(case.folder / f"test_data_set_0/output_{index}.pb", port)
        expected |= {f"output {index}, {name}": tensor for name, tensor in value.items()}
    bindings, inputs = flags(case)
    for family in FAMILIES:
        words = [*bindings, *inputs, "-t", family, "-o", family, "--output-format", "pb"]
        done = attempt("run", case.folder / "model.onnx", *words, "--check", "--threads", "1")
        assert done.returncode == 0, f"on {family}: {done.stderr}"
        count = len(list(Path(family).iterdir()))
        results = [load_tensor(Path(family, f"output_{index}.pb")) for index in range(count)]
        assert_close(results, list(expected.values()), [f"{name} on {family}" for name in expected])
