"""Models written in ONNX's text format, for tests of their structure."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike
from onnx import numpy_helper

from command import FAMILIES, TARGET, Word, refusal, succeed
from graphs import Array, Tensors, assert_close, load_tensor, onnx_runtime

MODEL = Path("model.onnx")


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    domains = '"local": 1, "com.microsoft": 1'
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, {domains}]> {text}'
    )


def function(opset: int = 21, more: str = "") -> str:
    """The header of a function of the domain `local`."""
    return f'<domain: "local", {more} opset_import: ["": {opset}, "local": 1]>'


def save(model: str | onnx.ModelProto, opset: int = 21) -> Path:
    MODEL.write_bytes(
        (parse(model, opset) if isinstance(model, str) else model).SerializeToString()
    )
    return MODEL


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def run(feeds: Tensors, *options: Word, family: str = "systolic") -> list[Array]:
    """Compiles and runs the model that was saved last."""
    folder = Path(mkdtemp(dir="."))
    words: list[Word] = []
    for index, (name, value) in enumerate(feeds.items()):
        np.save(folder / f"{index}.npy", value)
        words += ["-i", f"{name}={folder}/{index}.npy"]
    output = ["-o", str(folder), "--output-format", "pb"]
    succeed("run", MODEL, "-t", family, *options, *words, *output, "--check")
    count = len(list(folder.glob("*.pb")))
    return [load_tensor(folder / f"output_{index}.pb") for index in range(count)]


def flatten(values: Sequence[Array | list[Array] | None]) -> list[Array]:
    """As Kiln gives sequences and empty optionals."""
    lists = [v if isinstance(v, list) else [v] for v in values if v is not None]
    return [tensor for tensors in lists for tensor in tensors]


def check(
    model: str | onnx.ModelProto,
    *cases: dict[str, ArrayLike],
    opset: int = 21,
    families: Sequence[str] = FAMILIES,
) -> None:
    """Compares with ONNX Runtime, for each set of inputs."""
    save(model, opset)
    for case in cases:
        feeds = {name: np.asarray(value) for name, value in case.items()}
        expected = flatten(onnx_runtime(onnx.load(MODEL), feeds))
        for family in families:
            assert_close(run(feeds, family=family), expected)


def refused(model: str | onnx.ModelProto, *options: Word, opset: int = 21) -> str:
    return refusal("compile", save(model, opset), *TARGET, *options)


def imported_ops(*options: Word) -> list[str]:
    """The IR's ops as the model that was saved last is imported."""
    succeed("compile", MODEL, *TARGET, *options, "--dump-ir", "ir")
    return re.findall(r"%\d+ +: \S+ += +(\w+)", Path("ir/00-import.kir").read_text())


def ops_after(name: str, *options: Word) -> list[str]:
    """The same after the last pass of that name."""
    succeed("compile", MODEL, *TARGET, *options, "--dump-ir", "ir")
    return re.findall(r"%\d+ +: \S+ += +(\w+)", max(Path("ir").glob(f"*-{name}.kir")).read_text())


def with_constants(text: str, opset: int = 21, **constants: ArrayLike) -> onnx.ModelProto:
    """Gives the model those of the constants that it reads."""
    model = parse(text, opset)
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & constants.keys()):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(constants[name]), name))
    return model
