"""Models and tensor files in the forms that other tools write."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from command import FAMILIES, TARGET, refusal, report, succeed
from graphs import Array, assert_close, load_tensor
from texts import MODEL, check, function, normal, parse, refused, run, save

X = normal(2, 3)
NEGATE = "g (float[2,3] x) => (y) { y = Neg(x) }"


def save_with_external_data() -> None:
    """A file each for a weight, an attribute, a subgraph's weight and a function's attribute."""
    model = parse(f"""g (float[2,3] x) => (y) <float a = {{0}}, bool c = {{1}}> {{
        b = Constant<value = float {{0}}>()
        d = If(c) <then_branch = p () => (w) <float w = {{0}}> {{}}, else_branch = q () => (x) {{}}>
        e = local.F()
        y = Sum(x, a, b, d, e)
    }}
    {function()} F () => (y) {{ y = Constant<value = float {{0}}>() }}""")
    tensors = [
        model.graph.initializer[0],
        model.graph.node[0].attribute[0].t,
        model.graph.node[1].attribute[0].g.initializer[0],
        model.functions[0].node[0].attribute[0].t,
    ]
    Path("sub folder").mkdir()
    for index, tensor in enumerate(tensors):
        tensor.CopyFrom(numpy_helper.from_array(X * 2 ** (index + 1), tensor.name))
        Path(f"sub folder/{index}.bin").write_bytes(b"odd" + tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, f"sub folder/{index}.bin", 3, X.nbytes)
        tensor.ClearField("raw_data")
    save(model)


def test_any_tensor_may_have_external_data() -> None:
    save_with_external_data()
    assert_close(run({"x": X}), [31 * X])


@pytest.mark.parametrize("index", range(4))
def test_external_data_is_kept_safe_and_named_when_it_is_wrong(index: int) -> None:
    save_with_external_data()
    data = Path(f"sub folder/{index}.bin")
    before = data.read_bytes()
    for words in (["compile", "-o", data], ["disasm", "-o", data.with_suffix("")]):
        message = refusal(words[0], MODEL, *TARGET, "--outputs", "x", *words[1:], status=2)
        assert f"would overwrite {data}" in message
    assert data.read_bytes() == before
    data.write_bytes(before[:-1])
    assert f'external data "{data}": it has 26 bytes' in refusal("compile", MODEL, *TARGET)
    data.unlink()
    for words in (["compile", *TARGET], ["inspect"]):
        assert f'external data "{data}": cannot find it' in refusal(*words, MODEL)


def test_external_data_beyond_four_gibibytes() -> None:
    model = parse("g (float[2,3] x) => (y) <float w = {0}> { y = Add(x, w) }")
    weight, offset = model.graph.initializer[0], 5 * 2**30 + 4
    weight.CopyFrom(numpy_helper.from_array(X, "w"))
    with Path("holes.bin").open("wb") as file:
        file.seek(offset)
        file.write(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "holes.bin", offset)
    weight.ClearField("raw_data")
    save(model)
    assert_close(run({"x": X}), [2 * X])
    Path("holes.bin").unlink()


def sparse_model(indices: list[int] | list[list[int]], dims: list[int]) -> onnx.ModelProto:
    values = numpy_helper.from_array(np.float32([5, -7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)
    model = parse("g (float[2,3] x) => (y, z) { y = Add(x, w) z = Mul(x, c) }")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices: list[int]) -> None:
    check(sparse_model(indices, [2, 3]), {"x": X}, families=["systolic"])


@pytest.mark.parametrize(
    ("indices", "dims", "part"),
    [
        ([1, 6], [2, 3], "the index of its value 1 is out of range"),
        ([[0, 3], [1, 0]], [2, 3], "the index of its value 0 is out of range"),
        ([-1, 2], [2, 3], "out of range"),
        ([1, 2, 3], [2, 3], "indices for each"),
        ([1, 2], [2, -3], "negative or too large"),
        ([1, 2], [2**20, 2**19], "at most 4 GiB"),
        ([1, 2], [1] * 17, "more than 16 dimensions"),
    ],
)
def test_a_bad_sparse_tensor(indices: list[int], dims: list[int], part: str) -> None:
    for output, place in [("y", 'initializer "w"'), ("z", 'node "Constant_0"')]:
        message = refused(sparse_model(indices, dims), "--outputs", output)
        assert place in message and part in message


def test_stale_and_missing_types_and_shapes() -> None:
    save("g (x, string[1] unused) => (int8[9] y) <double[1,1] t> { t = Neg(x) y = Abs(t) }")
    assert "add --shape x=" in refusal("compile", MODEL, *TARGET)
    assert report("inspect", MODEL)["unbound_shapes"] == ["x"]
    assert_close(run({"x": X.astype(np.float16)}), [abs(X).astype(np.float16)])
    assert report("inspect", MODEL, "--shape", "x=i32[5]")["outputs"][0]["type"] == "i32"


def test_an_old_subgraph_lists_its_weights_as_inputs() -> None:
    save("""g (float[2,3] x) => (y) <bool c = {1}> {
        y = If(c) <then_branch = p (float w = {3}) => (r) { r = Mul(x, w) },
                   else_branch = q () => (x) {}>
    }""")
    assert_close(run({"x": X}), [3 * X])


@pytest.mark.parametrize("name", ["a\x1b[2J\n\t", 'q"\\%s%n', "größe\u202e", "-o", "a/b,c=d"])
def test_any_name_stays_text_in_every_report(name: str) -> None:
    """`attempt` sees to it that no control character is printed."""
    model = parse(f"""g (float[2,3] x) => (y, z) {{ t = local.F(x) y = local.G(t) z = Neg(t) }}
    {function()} F (x) => (y) {{ y = Tanh(x) }}""")
    call, unknown, _ = model.graph.node
    call.name = call.op_type = model.functions[0].name = model.functions[0].node[0].name = name
    unknown.name, unknown.op_type, unknown.domain = f"{name}?", name, name
    model.graph.input[0].name = call.input[0] = model.producer_name = name
    refused(model)
    succeed("inspect", MODEL)
    assert report("inspect", MODEL)["unsupported"][0]["node"] == f"{name}?"
    for family in FAMILIES:
        words = ["profile", MODEL, "-t", family, "--skip-unsupported"]
        succeed(*words)
        profile = report(*words)
        assert profile["skipped"][0]["operator"] == f"{name}.{name}"
        assert f"{name}/{name}" in profile["kernels"][0]["nodes"]
    assert_close(run({name: X}, "--outputs", "z"), [-np.tanh(X)])


def write_other_format(kind: str, path: Path) -> None:
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    if kind == "PyTorch":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps({}, protocol=2))
        return
    contents = {
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:12\nsize 3\n",
        "HTML": b'\xef\xbb\xbf\r\n  <!DocType html>\r\n<html lang="en">',
        "pickle": pickle.dumps({"w": [1.0]}, protocol=4),
        "safetensors": struct.pack("<Q", len(header)) + header + bytes(4),
        "TensorFlow Lite": b"\x1c\0\0\0TFL3\x14\0\x20\0" + bytes(20),
        "JSON": b'{"error": "Entry not found"}',
    }
    path.write_bytes(contents[kind])


@pytest.mark.parametrize(
    "kind", ["Git LFS", "HTML", "PyTorch", "pickle", "safetensors", "TensorFlow Lite", "JSON"]
)
def test_other_files_are_named(kind: str) -> None:
    write_other_format(kind, Path("other.onnx"))
    assert kind in refusal("compile", "other.onnx", *TARGET)
    if kind not in ("JSON", "pickle"):
        assert kind in refusal("run", save(NEGATE), *TARGET, "-i", "other.onnx")


@pytest.mark.parametrize("kind", ["Git LFS", "HTML"])
def test_a_failed_download_is_not_taken_for_weights(kind: str) -> None:
    save_with_external_data()
    data = Path("sub folder/0.bin")
    write_other_format(kind, data)
    whole = data.read_bytes()
    for contents in (whole, whole[:24]):  # with and without room for the tensor
        data.write_bytes(contents)
        message = refusal("compile", MODEL, *TARGET)
        assert f'external data "{data}": the file is a' in message and kind in message


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (f"g (float[{','.join('1' * 17)}] x) => (y) {{ y = Neg(x) }}", "more than 16 dimensions"),
        ("g (float[2000000,2000000] x) => (y) { y = Neg(x) }", 'input "x"'),
        ("g () => (y) <int64[2] s = {2000000, 2000000}> { y = ConstantOfShape(s) }", "ConstantOf"),
        ("g (float[100000000] x) => (y) { y = SplitToSequence(x) }", "at most 65536"),
    ],
)
def test_limits(text: str, part: str) -> None:
    assert part in refused(text)


def test_a_weight_whose_shape_promises_more_than_the_file_holds() -> None:
    model = parse("g (float[1] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(TensorProto(name="w", data_type=1, dims=[2**39], float_data=[1]))
    assert 'initializer "w": it holds 4 bytes, but its shape needs' in refused(model)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "i8", "u8"])
def test_tensor_files_in_any_order(dtype: str) -> None:
    value: Array = (np.arange(24).reshape(2, 3, 4) * 259).astype(dtype)
    model = parse("g (float[2,3,4] x) => (y) { y = Identity(x) }")
    model.graph.input[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(value.dtype)
    succeed("compile", save(model), *TARGET, "-o", "a.kiln")
    swapped = value.astype(f">{dtype}")
    np.save("big.npy", swapped)
    np.save("fortran.npy", np.asfortranarray(value))
    np.savez_compressed("both.npz", x=np.asfortranarray(swapped))
    for file in ("big.npy", "fortran.npy", "both.npz"):
        succeed("run", "a.kiln", "-i", file, "-o", ".", "--output-format", "pb")
        np.testing.assert_array_equal(load_tensor(Path("output_0.pb")), value, strict=True)


def test_an_input_with_a_default_is_fed_only_on_request() -> None:
    save("g (float[2,3] x, float[1] w = {2}) => (y) { y = Mul(x, w) }")
    feeds = {"x": X, "w": np.float32([3])}
    np.savez("given.npz", x=X, w=feeds["w"])
    for words in (["run", "-i", "given.npz"], ["compile", "--shape", "w=1"]):
        message = refusal(words[0], MODEL, *TARGET, *words[1:])
        assert '"w" has a default' in message and "--inputs w" in message
    assert_close(run(feeds, "--inputs", "w"), [3 * X])


def test_a_declared_size_of_zero_yields_to_a_binding() -> None:
    save("g (float[0,3] x) => (y) { y = Neg(x) }")
    assert_close(run({"x": X}, "--shape", "x=2x3"), [-X])
    assert "must be [0,3]" in refusal("compile", MODEL, *TARGET, "--shape", "x=2x4")


def test_the_advice_for_a_sequence_names_its_next_element() -> None:
    text = "g (seq(float[2,n]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }"
    assert "--shape 's[0]'=2xN and so on" in refused(text)
    assert '"s[0]" is not bound' in refused(text, "--shape", "s[1]=2x3")
    assert '"s[1]" is not bound' in refused(text, "--shape", "s[0]=2x3", "--shape", "s[2]=2x3")
