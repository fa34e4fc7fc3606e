"""How tensors find their inputs, and how awkward names stay text."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import KILN, TARGET, refusal, report, succeed
from networks import Builder

FIRST, SECOND = np.array([[10, 20, 30]], np.float32), np.array([[1, 2, 4]], np.float32)
AWKWARD = ['a"b\\c', "x=y=z", "two\nlines", "\x1b[2J\x07\x9b", "%s%n // {", "$(no) it's", "窯 🔥"]


def write_difference(first: str = "a", second: str = "b", node: str = "", dim: str = "n") -> None:
    """Writes model.onnx, whose output is first - second, and the files 1.npy and 2.npy."""
    b = Builder()
    model = b.finish(b.op("Sub", b.input(first, FIRST), b.input(second, SECOND), name=node)).model
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = dim
    onnx.save(model, "model.onnx")
    np.save("1.npy", FIRST)
    np.save("2.npy", SECOND)


def assert_difference(*words: str) -> None:
    succeed("run", *words, "-o", "out")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), FIRST - SECOND)


@pytest.mark.parametrize(
    "words",
    [
        "-i 1.npy -i 2.npy",
        "-i 1.npy 2.npy",
        "-i b=2.npy -i a=1.npy",
        "-i 2.npy -i a=1.npy",
        "-i named.npz",
        "-i unnamed.npz",
        "-i a=1.npy -i b=named.npz",
        "-i 1.npy -i 2.pb",
        "-i 1.npy -i k=v.npy",
        "-i 1.npy -i b=k=v.npy",
    ],
)
def test_tensors_find_their_inputs(words: str) -> None:
    write_difference()
    np.savez_compressed("named.npz", b=SECOND, a=FIRST)
    np.savez("unnamed.npz", FIRST, SECOND)
    np.save("k=v.npy", SECOND)
    onnx.save_tensor(onnx.numpy_helper.from_array(SECOND), "2.pb")
    assert_difference("model.onnx", *TARGET, *words.split())
    succeed("compile", "model.onnx", *TARGET, "--dim", "n=1")
    assert_difference("model.kiln", *words.split())


def test_a_constant_is_no_longer_an_input() -> None:
    write_difference()
    assert_difference("model.onnx", *TARGET, "--const", "a=1.npy", "-i", "2.npy")


@pytest.mark.parametrize("shape", ["1x3", "1X3", "1,3", "(1, 3)", "[1,3]", "1x3\r\n", "f32:1x3"])
def test_shapes_are_read_as_people_write_them(shape: str) -> None:
    write_difference()
    written = report("compile", "model.onnx", *TARGET, "--shape", f"a={shape}")
    assert [port["shape"] for port in written["entries"][0]["inputs"]] == [[1, 3], [1, 3]]


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("-i 1.npy", 'no tensor is given for "b"'),
        ("-i c=1.npy", 'no input "c"; the inputs are "a", "b"'),
        ("-i a=1.npy -i a=2.npy", 'two tensors are given for the input "a"'),
        ("-i 1.npy 2.npy 2.npy", "more tensors"),
        ("-i a=absent.npy", "cannot open absent.npy"),
        ("-i a=other.npz", 'none is called "a"'),
        ("-i model.kiln", "model.kiln"),
    ],
)
def test_mismatched_tensors_are_refused(words: str, part: str) -> None:
    write_difference()
    np.savez("other.npz", c=FIRST, d=SECOND)
    succeed("compile", "model.onnx", *TARGET, "--dim", "n=1")
    assert part in refusal("run", "model.kiln", *words.split())


@pytest.mark.parametrize("name", AWKWARD, ids=ascii)
def test_awkward_names_stay_text(name: str) -> None:
    """Every call also checks that no control character is printed."""
    write_difference(second=name, node=name, dim=name)
    inputs = ["-i", f"{name}=2.npy", "-i", "1.npy"]
    succeed("inspect", "model.onnx")
    assert report("inspect", "model.onnx")["inputs"][1]["name"] == name
    succeed("compile", "model.onnx", *TARGET, "--dim", f"{name}=1", "--dump-ir", "ir")
    assert_difference("model.kiln", *inputs)
    refusal("run", "model.kiln", "-i", "1.npy")
    succeed("profile", "model.kiln")
    succeed("disasm", "model.kiln")
    succeed("disasm", "model.kiln", "-o", "again.kasm")
    succeed("asm", "again.kasm")
    assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()
    for dump in Path("ir").glob("*.kir"):
        assert report("profile", dump, *TARGET)["kernels"][0]["nodes"] == [name]


@pytest.mark.parametrize("name", AWKWARD, ids=ascii)
def test_the_suggested_flag_can_be_pasted_into_a_shell(name: str) -> None:
    write_difference(dim=name)
    flag = refusal("compile", "model.onnx", *TARGET).split(": add ")[1].replace("=N", "=5")
    script = f'"$0" compile model.onnx -t systolic --json {flag}'
    written = json.loads(subprocess.check_output(["bash", "-c", script, KILN]))
    assert written["entries"][0]["outputs"][0]["shape"] == [5, 3]


def test_a_name_that_is_not_utf8_is_escaped() -> None:
    write_difference(node="SOME NODE")
    model = Path("model.onnx")
    model.write_bytes(model.read_bytes().replace(b"SOME NODE", b"SOME\xffNODE"))
    profile = report("profile", model, *TARGET, "--dim", "n=1")
    assert profile["kernels"][0]["nodes"] == ["SOME\\xffNODE"]
