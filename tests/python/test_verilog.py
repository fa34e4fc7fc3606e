"""examples/verilog under Icarus Verilog: it agrees with NumPy and the profile, and can fail."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import ROOT, Done, Word, report, succeed
from graphs import Array, Graph, assert_close, onnx_runtime
from manual import check_excerpts
from texts import MODEL
from vectors import Vectors, assemble, export, read_memh, tensor_in

pytestmark = [
    pytest.mark.release_only,
    pytest.mark.skipif(not shutil.which("iverilog"), reason="the package iverilog is missing"),
]

EXAMPLE = ROOT / "examples/verilog"
TARGET = ["-t", EXAMPLE / "target.xml"]


def any_bytes(*shape: int, dtype: type = np.int8) -> Array:
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def simulate(*arguments: str, sources: Path = EXAMPLE, options: tuple[str, ...] = ()) -> Done:
    files = sorted(sources.glob("*.v"))
    subprocess.check_call(["iverilog", "-I", "v", "-I", sources, "-o", "bench", *options, *files])
    command = ["vvp", "-n", "../bench", *arguments]
    return subprocess.run(command, cwd="v", capture_output=True, text=True, timeout=120)


def failure(*arguments: str, **options) -> str:
    done = simulate(*arguments, **options)
    assert done.returncode == 1 and "PASS" not in done.stdout
    return done.stdout


def export_graph(g: Graph, *options: Word) -> tuple[Vectors, int]:
    """Also gives the array's busy cycles in the profile."""
    onnx.save(g.model(), MODEL)
    succeed("compile", MODEL, *TARGET, *options, "-o", "p.kiln")
    return export("p.kiln", g.feeds), report("profile", "p.kiln")["matrix_busy_cycles"]


def check(g: Graph, expected: Array, *options: Word) -> int:
    vectors, busy = export_graph(g, *options)
    done = simulate("+dram=../dram.hex")
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 3, done.stdout
    assert f"busy for {busy} cycles\nPASS" in done.stdout
    Path("known.hex").write_text(Path("dram.hex").read_text().replace("xx", "ee"))
    assert_close(
        [tensor_in(read_memh(Path("known.hex")), *vectors.manifest["outputs"])], [expected]
    )
    return busy


@pytest.fixture
def busy() -> str:
    """Exports a small product, and gives the argument that asks for its cycles."""
    g = Graph()
    g.add("MatMulInteger", g.feed(any_bytes(6, 9)), g.feed(any_bytes(9, 7)))
    vectors, cycles = export_graph(g)
    assert vectors.steps_of("mat.mul")
    return f"+busy={cycles}"


@pytest.mark.parametrize(
    ("m", "n", "k", "rows", "columns", "level"),
    [
        (4, 4, 4, 4, 4, 2),
        (19, 13, 37, 4, 4, 0),
        (21, 17, 23, 8, 8, 2),
        (11, 14, 10, 3, 5, 2),
        (20, 9, 30, 16, 2, 2),
        (5, 6, 7, 1, 1, 2),
        (6, 5, 300, 4, 4, 2),
    ],
)
def test_a_product_matches_numpy_and_the_profile(m, n, k, rows, columns, level) -> None:
    g, a, b = Graph(), any_bytes(m, k), any_bytes(k, n)
    a[0], b[:, 0] = -128, -128
    g.add("MatMulInteger", g.feed(a), g.feed(b))
    array = ["--set", f"matrix.rows={rows}", "--set", f"matrix.cols={columns}"]
    assert check(g, a.astype(np.int32) @ b, *array, f"-O{level}") >= m * n * k / (rows * columns)


def test_batches_of_unsigned_inputs_meet_constant_weights() -> None:
    g, a, b = Graph(), any_bytes(2, 7, 9, dtype=np.uint8), any_bytes(2, 9, 6)
    g.add("MatMulInteger", g.feed(a), b)
    assert check(g, a.astype(np.int32) @ b)


def test_a_thin_product_stays_off_the_array() -> None:
    g, a, b = Graph(), any_bytes(1, 20), any_bytes(20, 1)
    g.add("MatMulInteger", g.feed(a), g.feed(b))
    assert check(g, a.astype(np.int32) @ b) == 0


def test_a_padded_convolution_is_a_product_too() -> None:
    g = Graph()
    x = g.feed(any_bytes(1, 3, 5, 5, dtype=np.uint8))
    g.add("ConvInteger", x, any_bytes(6, 3, 3, 3, dtype=np.uint8), pads=[1, 1, 1, 1])
    assert check(g, *onnx_runtime(g.model(), g.feeds))


def flip(start: str) -> Callable[[str], str]:
    """Changes the last bit of the first line that starts so."""
    line = re.compile(f"^({start}.*)(.)$", re.MULTILINE)
    return lambda text: line.sub(lambda m: f"{m[1]}{int(m[2], 16) ^ 1:x}", text, 1)


@pytest.mark.parametrize(
    ("name", "change", "part"),
    [
        ("writes.hex", flip("05_"), "of space 5 is"),
        ("writes.hex", flip("10_"), "becomes"),
        ("writes.hex", lambda text: re.sub("(?m)^01_.*", "x", text, count=1), "is missing"),
        ("steps.hex", lambda text: text.replace("03_", "04_", 1), "runs instruction"),
        ("dram.hex", flip(r"\w"), "of space 4 is"),
        ("expected_dram.hex", flip(r"\w"), "at the end byte"),
        ("code.hex", lambda text: text.replace("00050030 ", "00050041 "), "is not implemented"),
    ],
)
def test_a_damaged_vector_fails(busy: str, name: str, change, part: str) -> None:
    Path("v", name).write_text(change(Path("v", name).read_text()))
    assert part in failure(busy)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "part"),
    [
        ("systolic_cell.v", "input signed [8:0] operand_in", "input [8:0] operand_in", "space 5"),
        ("systolic_array.v", "stages[10*r-1-:10]", "stages[9:0]", "space 5"),
        ("systolic_cell.v", "load || valid_in", "load || valid_in || valid_out", "busy cycles"),
        ("unit.v", "i < points", "i < points - 1", "of space 4 is not written"),
        ("unit.v", "write(to, ", "write(700, 0); write(to, ", "bytes are written, expected"),
    ],
)
def test_a_damaged_design_fails(busy: str, name: str, right: str, wrong: str, part: str) -> None:
    damaged = Path(shutil.copytree(EXAMPLE, "rtl"), name)
    assert right in damaged.read_text()
    damaged.write_text(damaged.read_text().replace(right, wrong))
    assert part in failure(busy, sources=Path("rtl"))


def test_another_array_gives_the_same_values_in_other_cycles(busy: str) -> None:
    assert simulate(busy).returncode == 0
    message = failure(busy, options=("-Ptestbench.ROWS=2",))
    assert re.search("match\nthe 2 x 4 array was busy.*\n.*expected .* busy cycles", message)


@pytest.mark.parametrize(
    ("line", "part"),
    [
        ("vec.neg spad.i8[0], spad.i8[0], []", "opcode 0x20b is not implemented"),
        ("vec.cast spad.f32[4], spad.i8[0], []", "type 1 is not implemented"),
    ],
)
def test_what_the_testbench_lacks_is_named(line: str, part: str) -> None:
    text = f""".target "{TARGET[1]}" .output "y\\x0a`error */" i8[] at 0
        vec.copy spad.i8[0], i8(-3), [] {line} fence dma.store dram.i8[0], spad.i8[0], [] halt"""
    export(assemble(text), {})
    assert f"instruction 1: {part}" in failure()


def test_the_commands_of_the_manual() -> None:
    page = (ROOT / "docs/vectors.md").read_text()
    check_excerpts(re.sub(r"^```verilog.*?^```$", "", page, flags=re.MULTILINE | re.DOTALL))
