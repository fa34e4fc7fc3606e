"""Bad input gets a clear message and status 1, and costs the user no file."""

import contextlib
import functools
import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import DEMO, DEMO_OPTIONS, IMAGES, KILN, TARGET, attempt, refusal, report, succeed
from networks import Builder


@pytest.mark.parametrize(
    ("contents", "part"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(DEMO.read_bytes()[:5000], "truncated", id="truncated"),
        pytest.param(b"<!DOCTYPE html><title>404</title>", "HTML", id="web page"),
        pytest.param(IMAGES.read_bytes(), "NumPy", id="tensor"),
        pytest.param(b'<target name="mine"/>', "kiln targets", id="description"),
        pytest.param(b"hello world", "not an ONNX model", id="text"),
    ],
)
def test_a_file_that_is_no_model(contents: bytes, part: str) -> None:
    Path("bad.onnx").write_bytes(contents)
    for words in (["compile", *TARGET], ["run", *TARGET, "-i", IMAGES], ["inspect"]):
        message = refusal(words[0], "bad.onnx", *words[1:])
        assert message.startswith("bad.onnx: ") and part in message


def test_an_unbound_dimension_is_named_with_its_flag() -> None:
    assert "--dim batch=N" in refusal("compile", DEMO, *TARGET)
    assert 'did you mean "batch"?' in refusal("compile", DEMO, *TARGET, "--dim", "bach=1")


def test_slips_on_the_command_line() -> None:
    assert "--dim batch is given twice" in refusal("compile", DEMO, *DEMO_OPTIONS, "--dim=batch=77")
    assert "inputs follow -i" in refusal("run", DEMO, IMAGES, *TARGET, status=2)
    for words in (["compile", DEMO, *DEMO_OPTIONS], ["targets", "simt"]):
        assert "lacks an =" in refusal(*words, "--set", "scratchpad.size", status=2)
    b = Builder()
    model = b.finish(b.op("Relu", b.input("x", b.normal(3)))).model
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, "n.onnx")
    assert "add --dim N=SIZE" in refusal("compile", "n.onnx", *TARGET)


def test_unsupported_operators_are_listed_together() -> None:
    b = Builder()
    x = b.op("Relu", b.op("Glaze", b.input("x", b.normal(3)), name="first"))
    onnx.save(b.finish(b.op("Fire", x, name="second", domain="pottery")).model, "a.onnx")
    message = refusal("compile", "a.onnx", *TARGET)
    assert all(part in message for part in ["Glaze", '"first"', "Fire", '"second"'])
    assert [use["supported"] for use in report("inspect", "a.onnx")["operators"]].count(False) == 2


@pytest.mark.parametrize(
    ("shape", "dtype", "shown"),
    [
        ((8, 1, 28, 27), np.float32, "f32[8,1,28,27]"),
        ((8, 28, 28), np.float32, "f32[8,28,28]"),
        ((8, 1, 28, 28), np.float64, "f64[8,1,28,28]"),
    ],
)
def test_a_wrong_input(shape: tuple[int, ...], dtype: type, shown: str, program: Path) -> None:
    np.save("x.npy", np.zeros(shape, dtype))
    assert f'"image" is {shown}, expected f32[8,1,28,28]' in refusal("run", program, "-i", "x.npy")
    assert f'"image" is {shown}, expected f32[' in refusal("run", DEMO, *TARGET, "-i", "x.npy")


def test_a_misspelt_attribute_has_its_line_and_a_suggestion() -> None:
    Path("chip.xml").write_text(
        '<target version="1" name="a" extends="systolic">\n<scratchpad sise="1 MiB"/>\n</target>'
    )
    message = refusal("compile", DEMO, "-t", "chip.xml")
    assert message.startswith("chip.xml:2: ") and '"sise"; did you mean "size"?' in message


@pytest.mark.parametrize(
    "setting", ["matrix.rows=0", "scratchpad.size=16B", "clock.frequency=-1GHz", "dram.size=1KiB"]
)
def test_an_impossible_machine(setting: str) -> None:
    assert setting.split("=")[0] in refusal("compile", DEMO, *DEMO_OPTIONS, "--set", setting)


@pytest.mark.parametrize("length", [0, 7, 100, 3000, -1])
def test_a_truncated_program(length: int, program: Path) -> None:
    program.write_bytes(program.read_bytes()[:length])
    for words in (["run", "--random-inputs"], ["profile"], ["inspect"], ["disasm"]):
        assert refusal(*words, program).startswith("demo.kiln: ")


def test_a_changed_byte_is_refused_or_changes_nothing(program: Path) -> None:
    """Only the padding between sections is outside every checksum."""
    whole = program.read_bytes()
    expected = report("run", program, "-i", IMAGES)["outputs"]
    generator = random.Random(0)
    for at in [*generator.sample(range(4000), 30), len(whole) // 2]:
        program.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        done = attempt("run", program, "-i", IMAGES, "--check")
        if done.returncode == 0:
            assert whole[at] == 0 and report("run", program, "-i", IMAGES)["outputs"] == expected
        else:
            assert done.returncode == 1 and "demo.kiln" in done.stderr


def test_a_full_disk(program: Path) -> None:
    Path("output_0.npy").symlink_to("/dev/full")
    for words in (
        ["compile", DEMO, *DEMO_OPTIONS, "-o", "/dev/full"],
        ["disasm", program, "-o", "/dev/full"],
        ["run", program, "-i", IMAGES, "-o", "."],
    ):
        assert "No space left on device" in refusal(*words)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([KILN, "targets"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1 and b"standard output" in done.stderr


def test_an_output_survives_a_failed_compile(program: Path) -> None:
    def fill_the_disk_early() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    before = program.read_bytes()
    refusal("compile", DEMO, *TARGET, "-o", program)
    words = ["compile", DEMO, *DEMO_OPTIONS, "-O0", "-o", program]
    assert "cannot write demo.kiln" in refusal(*words, preexec_fn=fill_the_disk_early)
    assert program.read_bytes() == before and list(Path().iterdir()) == [program]


def is_writing(process: subprocess.Popen[bytes], folder: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        for link in Path(f"/proc/{process.pid}/fd").iterdir():
            if link.readlink().parent == folder and link.stat().st_size > 0:
                return True
    return False


def signal_while_writing(words: list[str], folder: Path, number: int) -> bool:
    """Stops the process to look at it, so that it cannot finish between the look and the signal."""
    # A shell has its background jobs ignore interrupts.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([KILN, *words], preexec_fn=heed) as process:
        while process.poll() is None and not is_writing(process, folder):
            pass
        process.send_signal(signal.SIGSTOP)
        if process.returncode is None:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        was_caught = process.returncode is None and is_writing(process, folder)
        process.send_signal(number if was_caught else signal.SIGKILL)
        process.send_signal(signal.SIGCONT)
    return was_caught and process.returncode == -number


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_output_survives_a_killed_compile(number: int) -> None:
    b = Builder()
    weights = b.op("Neg", np.ones((2048, 4096), np.float32))
    onnx.save(b.finish(b.op("MatMul", b.input("x", b.normal(1, 2048)), weights)).model, "a.onnx")
    output = Path("out/a.kiln").resolve()
    output.parent.mkdir()
    for _ in range(20):
        output.write_text("the old program")
        if signal_while_writing(
            ["compile", "a.onnx", *TARGET, "-o", str(output)], output.parent, number
        ):
            break
    else:
        pytest.fail("the compile was never caught while it wrote")
    assert output.read_text() == "the old program"
    succeed("compile", "a.onnx", *TARGET, "-o", output)
    succeed("run", output, "--random-inputs", "--check")


def test_dumps_do_not_overwrite_the_text_being_compiled() -> None:
    succeed("compile", DEMO, *DEMO_OPTIONS, "--dump-ir", "ir")
    before = {path: path.read_bytes() for path in Path("ir").iterdir()}
    message = refusal("compile", "ir/03-simplify.kir", *TARGET, "--dump-ir", "./ir/")
    assert "dump into another directory" in message
    assert {path: path.read_bytes() for path in Path("ir").iterdir()} == before


def test_an_input_that_contradicts_a_bound_dimension() -> None:
    message = refusal("run", DEMO, *TARGET, "--dim", "batch=2", "-i", IMAGES)
    assert '"image" is f32[8,1,28,28], expected f32[2,1,28,28]' in message
