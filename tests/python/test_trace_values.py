"""run --trace-values, against ONNX Runtime and NumPy."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from command import DEMO, DEMO_OPTIONS, FAMILIES, IMAGES, TARGET, refusal, report, succeed
from graphs import BFLOAT16, Array, assert_close, load_tensor, onnx_runtime
from networks import Builder, Network, every_value, save

WORDS = ["model.onnx", "-i", "inputs.npz"]


def read_trace(folder: str = "values") -> tuple[dict[str, Array], dict[str, str]]:
    """The values, and the reason for each that is missing."""
    index = json.loads(Path(folder, "index.json").read_text())
    files = {value["name"]: Path(folder, value["file"]) for value in index["values"]}
    values = {k: load_tensor(v) if v.suffix == ".pb" else np.load(v) for k, v in files.items()}
    return values, {value["name"]: value["reason"] for value in index["missing"]}


def trace(network: Network, *words: str) -> tuple[dict[str, Array], dict[str, str]]:
    save(network)
    succeed("run", *WORDS, "--trace-values", "values", "--check", *words)
    return read_trace()


def small_network() -> Network:
    b = Builder()
    x = b.op("Relu", b.conv(b.input("x", b.normal(2, 3, 9, 7)), 3, 6, 3))
    x = b.op("MaxPool", x, kernel_shape=[2, 2])
    x = b.op("Add", b.conv(x, 6, 6, 1), x)
    x = b.op("Transpose", b.op("Reshape", x, [2, 6, 48]), perm=[0, 2, 1])
    gate = b.op("Add", b.op("Erf", b.op("Div", x, 2**0.5)), 1.0)
    x = b.op("Mul", b.op("Mul", x, gate), 0.5)
    scores = b.op("Softmax", b.op("MatMul", x, b.op("Transpose", x, perm=[0, 2, 1])))
    return b.finish(b.op("Identity", b.op("MatMul", scores, x)))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_values_have_the_names_and_layouts_of_onnx(family: str, level: str) -> None:
    network = small_network()
    values, missing = trace(network, "-t", family, level)
    expected = every_value(network)
    assert list(values) == [name for name in expected if name not in missing]
    assert_close(list(values.values()), [expected[name] for name in values], list(values))
    if level == "-O0":
        assert not missing
    else:
        assert "simplify" in missing["Conv_0"] and "recognise" in missing["Erf_10"]
        assert {"BatchNormalization_1", "Relu_2", "MaxPool_3", "Softmax_16"} <= values.keys()


@pytest.mark.parametrize("family", FAMILIES)
def test_tracing_rounds_what_the_program_rounds(family: str) -> None:
    b = Builder()
    x, first, second = b.normal(5, 24), b.normal(24, 16), b.normal(16, 16)
    hidden = b.op("Relu", b.op("MatMul", b.input("x", x), first))
    scaled = b.op("Mul", b.op("MatMul", hidden, second), b.normal(16))
    words = ["-t", family, "--precision", "bf16"]
    values, _ = trace(b.finish(b.op("Add", scaled, hidden)), *words, "-o", "traced")

    def rounded(value: Array) -> Array:
        return value.astype(BFLOAT16).astype(np.float32)

    assert_close([values["MatMul_0"]], [rounded(x) @ rounded(first)])
    np.testing.assert_array_equal(values[hidden], rounded(np.maximum(values["MatMul_0"], 0)))
    succeed("run", *WORDS, *words, "-o", "plain")
    assert [path.name for path in Path("traced").iterdir()] == ["output_0.npy"]
    np.testing.assert_array_equal(np.load("traced/output_0.npy"), np.load("plain/output_0.npy"))


@pytest.mark.parametrize("family", FAMILIES)
def test_int8_values_are_real_numbers_and_the_outputs_stay(family: str) -> None:
    b = Builder()
    hidden = b.op("Relu", b.conv(b.input("x", b.normal(2, 8, 9, 7)), 8, 16, 3))
    network = b.finish(b.conv(b.op("Relu", b.conv(hidden, 16, 16, 3)), 16, 4, 1))
    Path("samples").mkdir()
    np.save("samples/x.npy", network.inputs["x"])
    words = ["-t", family, "--precision", "int8", "--calibrate", "samples"]
    values, missing = trace(network, *words, "-o", "traced")
    assert list(missing) == ["Conv_0", "Conv_3", "Conv_6"]
    for name, expected in every_value(network).items():
        assert name in missing or 0 < np.std(values[name] - expected) < 0.03 * np.std(expected)
    assert len(np.unique(values[hidden])) <= 256
    succeed("run", *WORDS, *words, "-o", "plain")
    np.testing.assert_array_equal(np.load("traced/output_0.npy"), np.load("plain/output_0.npy"))


def test_a_dequantization_that_no_product_reads_is_still_there() -> None:
    b = Builder()
    by = np.float32(0.05), np.int8(3)
    x = b.op("DequantizeLinear", b.op("QuantizeLinear", b.input("x", b.normal(4, 8)), *by), *by)
    weights = b.op("DequantizeLinear", b.random.integers(-9, 9, (8, 5), np.int8), 0.1)
    network = b.finish(b.op("MatMul", x, weights))
    values, missing = trace(network, *TARGET)
    assert_close(list(values.values()), [every_value(network)[name] for name in values])
    assert x in values and list(missing) == [weights] and "constant" in missing[weights]


def test_a_value_of_which_only_the_shape_is_read_is_missing() -> None:
    b = Builder()
    turned = b.op("Transpose", b.input("x", b.normal(2, 3)))
    values, missing = trace(b.finish(b.op("Reshape", "x", b.op("Shape", turned))), *TARGET)
    assert list(values) == ["Reshape_2"] and "shape" in missing[turned]


def test_any_name_gives_a_file_of_its_own_in_the_directory() -> None:
    names = ["../up", "/a/b:0", "Y", "y", "%59", "Kept", ".", "-o", "index", "é \n", "not UTF-8 @@"]
    names += ["long" * 100 + "a", "long" * 100 + "b"]
    nodes = [
        helper.make_node("Add", [x, "x"], [y]) for x, y in zip(["x", *names], names, strict=False)
    ]
    ports = [helper.make_tensor_value_info(n, TensorProto.FLOAT, [1]) for n in ("x", names[-1])]
    model = helper.make_model(helper.make_graph(nodes, "names", ports[:1], ports[1:]))
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"@@", b"\xff\xfe"))
    np.save("x.npy", np.ones(1, np.float32))
    succeed("run", "model.onnx", *TARGET, "-i", "x.npy", "--trace-values", "in/values")
    files = [v["file"] for v in json.loads(Path("in/values/index.json").read_text())["values"]]
    assert {path.name for path in Path("in").rglob("*")} == {"values", "index.json", *files}
    assert len({file.lower() for file in files}) == len(names) and "Kept.npy" in files
    assert [np.load(Path("in/values", file))[0] for file in files] == list(range(2, len(names) + 2))
    for name, file in zip(names[:-2], files, strict=False):
        assert unquote_to_bytes(file[:-4]) == name.encode().replace(b"@@", b"\xff\xfe")


def test_the_inside_of_a_loop_is_listed_as_missing() -> None:
    def port(name: str, dtype: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, dtype, [3] if dtype == TensorProto.FLOAT else [])

    go = port("go", TensorProto.BOOL)
    inner = [helper.make_node("Sin", ["v"], ["inner"])]
    body = helper.make_graph(
        inner, "body", [port("i", TensorProto.INT64), go, port("v")], [go, port("inner")]
    )
    b = Builder()
    unused = b.op("Neg", b.input("x", b.normal(3)))
    looped = b.op("Loop", b.input("turns", np.array(3)), np.array(True), "x", body=body)
    network = b.finish(b.op("Abs", looped))
    values, missing = trace(network, *TARGET)
    assert_close([values[looped]], [np.sin(np.sin(np.sin(network.inputs["x"])))])
    assert "loop" in missing["inner"] and "no output" in missing[unused]


def test_a_program_keeps_its_values_only_on_request(program: Path) -> None:
    words = ["-i", str(IMAGES), "--output-format", "pb", "--trace-values", "values"]
    assert "--keep-values" in refusal("run", program, *words, status=2)
    succeed("compile", DEMO, *DEMO_OPTIONS, "--keep-values", "-o", "kept.kiln")
    succeed("disasm", "kept.kiln", "-o", "kept.kasm")
    succeed("asm", "kept.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path("kept.kiln").read_bytes()
    result = report("run", "kept.kiln", *words)
    values, missing = read_trace()
    assert len(result["outputs"]) == 1
    counts = {"saved_count": len(values), "missing_count": len(missing)}
    assert result["trace"] == {"index": "values/index.json", **counts}
    assert_close([values["logits"]], onnx_runtime(onnx.load(DEMO), {"image": np.load(IMAGES)}))


def test_bad_requests_lose_nothing() -> None:
    Path("logits.npy").write_bytes(IMAGES.read_bytes())
    words = ["run", str(DEMO), *TARGET, "-i", "image=logits.npy", "--trace-values"]
    assert "would overwrite logits.npy" in refusal(*words, ".", status=2)
    assert "logits.npy" in refusal(*words, "logits.npy")
    assert Path("logits.npy").read_bytes() == IMAGES.read_bytes()
    succeed("compile", DEMO, *DEMO_OPTIONS, "--dump-ir", "ir")
    assert "ONNX model" in refusal("compile", "ir/00-import.kir", *TARGET, "--keep-values")
