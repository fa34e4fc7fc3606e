"""The commands around exported source and OpenCL: their files, options and errors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import DEMO, IMAGES, KILN, ROOT, refusal, report, succeed
from devices import LEAKY, PROGRAM, build, call, input_words, load_outputs, need, run_on
from graphs import BFLOAT16, Graph, assert_close, onnx_runtime
from networks import Builder
from texts import normal, parse, save

SIMT = ["-t", "simt", "--dim", "batch=8"]
ON_OPENCL = ["run", PROGRAM, "--random-inputs", "--device", "opencl"]
DOUBLING = "g (float[5] x) => (y) { y = Add(x, x) }"


def compile_text(text: str, *options: str) -> None:
    succeed("compile", save(text), "-t", "simt", *options, "-o", PROGRAM)


def assemble(*lines: str) -> None:
    head = ['.target "simt"', '.input "x" i32[4] at 0', '.output "y" i32[4] at 16']
    Path("a.kasm").write_text("\n".join([*head, *lines, "halt"]))
    succeed("asm", "a.kasm", "-o", PROGRAM)


def contents(folder: str) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("kind", ["--cuda", "--opencl"])
def test_an_export_is_the_same_from_a_model_and_from_its_program(kind: str) -> None:
    succeed("compile", DEMO, *SIMT, "-o", PROGRAM)
    files = report("export", PROGRAM, kind, "a")["files"]
    succeed("export", DEMO, *SIMT, kind, "b")
    assert contents("a") == contents("b")
    written = {Path(file["file"]).name: file["bytes"] for file in files}
    assert written.items() < {name: len(data) for name, data in contents("a").items()}.items()
    assert contents("a")["weights.bin"][:-8] in PROGRAM.read_bytes()


def test_an_export_replaces_only_what_it_wrote() -> None:
    compile_text(DOUBLING)
    Path("out").mkdir()
    Path("out/main.c").write_text("mine")
    assert "out/main.c was not written" in refusal("export", PROGRAM, "--cuda", "out")
    assert contents("out") == {"main.c": b"mine"}
    Path("out/main.c").rename("out/mine.c")
    succeed("export", PROGRAM, "--cuda", "out")
    assemble(*["launch [1], 1, 0, 0", "end"] * 20)
    succeed("export", PROGRAM, "--cuda", "out")
    assert {"mine.c", "kernels_01.cu"} <= contents("out").keys()
    assert "kernels.cu" not in contents("out")
    Path("out/kernels_01.cu").write_text("tuned")
    before = contents("out")
    assert "has been changed" in refusal("export", PROGRAM, "--cuda", "out")
    assert "another kind" in refusal("export", PROGRAM, "--opencl", "out")
    assert contents("out") == before


@pytest.mark.parametrize(
    ("options", "kind", "part"),
    [
        ("-t systolic", "--cuda", "for a systolic machine, but CUDA needs"),
        ("-t wafer", "--opencl", "for a wafer machine, but OpenCL needs"),
        ("-t mi300x", "--cuda", "warps of 64 lanes"),
        ("-t simt --chips 2", "--opencl", "for several chips"),
    ],
)
def test_a_program_that_has_no_source_is_refused(options: str, kind: str, part: str) -> None:
    assert part in refusal("export", DEMO, "--dim", "batch=2", *options.split(), kind, "out")
    assert not Path("out").exists()


def test_a_program_without_weights_is_refused() -> None:
    assemble(".absent 64")
    assert "no weights" in refusal("export", PROGRAM, "--cuda", "out")


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("export P", "needs one of --cuda"),
        ("export P --cuda a --opencl b", "only one"),
        ("export P --cuda a --random-inputs", "is for --vectors"),
        ("run P --device gpu", "expected host, opencl or opencl:N"),
        ("run P --device opencl:x", "expected host, opencl or opencl:N"),
        ("run P --device cuda", "kiln export --cuda"),
        ("targets simt --detect", "finds its own target"),
        ("targets --detect --device host", "not the host"),
        ("targets --device opencl", "is for --detect"),
    ],
)
def test_bad_usage(words: str, part: str) -> None:
    compile_text(DOUBLING)
    assert part in refusal(*(PROGRAM if word == "P" else word for word in words.split()), status=2)


HOSTILE = 'a */ #error "x" \n#error y \\\r ??/\n%n \u202e \x1b[2J /* \\'


@pytest.mark.release_only
@pytest.mark.parametrize("device", ["opencl", "emulated"])
def test_names_stay_text(device: str) -> None:
    b = Builder()
    network = b.finish(b.op("Neg", b.input(HOSTILE, b.normal(3)), name=HOSTILE))
    succeed("compile", save(network.model), "-t", "simt", "-o", PROGRAM)
    driver = build(device)
    printed = call(driver, *input_words(network.inputs), "-o", "out").stdout
    assert_close(load_outputs("out"), [-network.inputs[HOSTILE]])
    assert "\x1b" not in printed + call(driver, "--help").stdout
    for path in [*Path().glob("*/kernels*"), *Path().glob("*/program.c")]:
        assert re.fullmatch(r"[ -~\n]*", path.read_text())


@pytest.mark.release_only
def test_the_driver_reads_files_as_numpy_saves_them_and_refuses_others() -> None:
    g = Graph()
    x, y = normal(3, 4, 2), normal(5).astype(BFLOAT16)
    g.add("Neg", g.feed(x))
    g.add("Neg", g.feed(y))
    succeed("compile", save(g.model()), "-t", "simt", "-o", PROGRAM)
    driver = build("emulated")
    np.save("y.npy", y)
    for index, form in enumerate([x, np.asfortranarray(x), x.astype(">f4")]):
        with Path("x.npy").open("wb") as file:
            np.lib.format.write_array(file, form, version=(1 + index, 0))
        call(driver, "x1=y.npy", "x.npy", "-o", "a/b/", "--repeat=2")
        first, second = load_outputs("a/b")
        assert_close([first, second.view(BFLOAT16)], [-x, -y])
    np.save("double.npy", x.astype(np.float64))
    np.save("flat.npy", x.ravel())
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    for words, status, part in [
        ("x.npy", 1, 'the input "x1" is missing'),
        ("x.npy y.npy y.npy", 1, "one input too many"),
        ("double.npy y.npy", 1, 'has the type <f8, but "x0" is f32'),
        ("flat.npy y.npy", 1, '"x0" has the shape [24], expected [3,4,2]'),
        ("short.npy y.npy", 1, "cut short"),
        ("program.kiln y.npy", 1, "not a plain array"),
        ("q=x.npy y.npy", 1, "names no input"),
        ("absent.npy y.npy", 1, "cannot read absent.npy"),
        ("x.npy y.npy --weights x.npy", 1, "not have the weights"),
        ("--entry other", 2, 'no entry "other"'),
        ("--repeat 0", 2, "expected a number"),
        ("--fast yes", 2, "unknown option"),
        ("-o", 2, "needs a value"),
    ]:
        assert part in call(driver, *words.split(), status=status).stderr


@pytest.mark.release_only
def test_an_export_starts_each_kind_of_length_as_the_host_does() -> None:
    lengths = ['"n" from 1 to 4', '"m" from 0 to 20 = "n" * 3 + 1', '"k" from 2 to 4 found at 64']
    lines = ['.target "simt"', ".dram 72", *(f".length {length}" for length in lengths)]
    lines += [
        '.input "x" i32["n" <= 4] at 0',
        '.output "y" i32["k" <= 4] at 16',
        "launch [1], 1, 0, 0",
    ]
    lines += [f"st.i32 global[{16 + 4 * i}], r{2 + i}" for i in range(3)]
    Path("a.kasm").write_text("\n".join([*lines, "st.i64 global[64], 3", "end", "halt"]))
    succeed("asm", "a.kasm", "-o", PROGRAM)
    for device in ("host", "emulated"):
        assert run_on(device, {"x": np.zeros(2, np.int32)})[0][0].tolist() == [2, 7, 4]


@pytest.mark.release_only
def test_a_driver_refuses_other_weights_of_the_same_size() -> None:
    assemble(".data i32 1, 2")
    driver = build("emulated")
    assemble(".data i32 1, 3")
    succeed("export", PROGRAM, "--cuda", "other")
    words = [*input_words({"x": np.zeros(4, np.int32)}), "--weights", "other/weights.bin"]
    assert "not have the weights" in call(driver, *words, status=1).stderr


def test_kiln_links_no_gpu_library() -> None:
    assert not re.search("libopencl|libcuda", call("ldd", KILN).stdout, re.IGNORECASE)


def test_no_platform_is_an_error() -> None:
    compile_text(DOUBLING)
    Path("none").mkdir()
    environment = LEAKY | {"OCL_ICD_VENDORS": str(Path("none").resolve()), "OCL_ICD_FILENAMES": ""}
    for words in (ON_OPENCL, ["targets", "--detect"]):
        assert "no OpenCL platform" in refusal(*words, env=environment)


@pytest.fixture(scope="module")
def poor_device(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    """An environment in which mock_opencl.c is OpenCL. What is never reached has no body."""
    folder = tmp_path_factory.mktemp("mock")
    source = ROOT / "tests/python/mock_opencl.c"
    names = re.findall(
        r"^ +X\(\w+, (\w+),", (ROOT / "runtime/kit/opencl.h").read_text(), re.MULTILINE
    )
    absent = [
        f"-Wl,--defsym=cl{name}=clGetDeviceIDs"
        for name in names
        if f"cl{name}(" not in source.read_text()
    ]
    call("cc", "-shared", "-fPIC", "-I", ROOT, source, *absent, "-o", folder / "libOpenCL.so.1")
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    ("lines", "part"),
    [
        (
            ["launch [1], 1, 2, 0", "sqrt.f64 v[0:1], 2", "end"],
            "needs f64 (cl_khr_fp64), which Poor",
        ),
        (["launch [1], 1, 0, 0", "atom.max.i64 global[16], 1", "end"], "atomics of 64 bits"),
        (
            ["launch [1], 256, 0, 0", "end"],
            "needs 256 threads in a block, but Poor --> ?<GPU> allows 128",
        ),
        (["launch [1], 1, 0, 16400", "end"], "16400 bytes of local memory"),
        ([".dram 786432"], "too little memory: the program needs 0.8 MiB"),
        ([], "reserving memory failed"),
    ],
)
def test_what_a_device_lacks_is_named(lines: list[str], part: str, poor_device) -> None:
    assemble(*lines)
    assert part in refusal(*ON_OPENCL, env=poor_device)


def test_a_detected_description_has_what_the_device_reports(poor_device) -> None:
    succeed("targets", "--detect", "-o", "device.xml", env=poor_device)
    [target] = report("targets", "device.xml")["targets"]
    assert [target] == report("targets", "--detect", env=poor_device)["targets"]
    expected = {"cores.count": 6, "cores.warp": 64, "cores.threads": 128, "clock.frequency": 7e8}
    expected |= {"dram.size": 1 << 20, "scratchpad.size": 14 << 10}
    assert target["name"] == "poor-gpu"
    assert expected.items() <= target["attributes"].items()
    assert "0: Poor" in refusal("targets", "--detect", "--device", "opencl:1", env=poor_device)


def test_opencl_keeps_state_and_runs_after_a_check() -> None:
    need("opencl")
    compile_text(
        "g (float[3] x, float[3] h) => (y, n) { n = Add(h, x) y = Neg(n) }", "--state", "n=h"
    )
    x, h = normal(2, 3)
    np.savez("h.npz", h=h)
    state = ["--state-in", "h.npz", "--state-out", "h.npz", "--device", "opencl", "--check"]
    result = report("run", PROGRAM, *input_words({"x": x}), *state, "-o", "out", env=LEAKY)
    assert result["device"] not in ("host", "")
    assert_close([*load_outputs("out"), np.load("h.npz")["h"]], [-(h + x), h + x])


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("access", "part"),
    [
        ("st.i32 global[v0 + 4000000000], 1", "out of bounds or misaligned"),
        ("ld.i32 v[0:3], shared[v0]", "out of bounds or misaligned"),
        ("st.i32 shared[60], 1", "out of bounds or misaligned"),
        ("check.i32 v0, 0, 3", "index 3 is outside 0..2"),
    ],
)
def test_a_fault_on_the_device_is_an_error(access: str, part: str) -> None:
    need("opencl")
    assemble("launch [1], 4, 4, 60", "thread.id v0", access, "end")
    assert part in refusal(*ON_OPENCL)


@pytest.mark.release_only
def test_a_program_without_kernels_runs() -> None:
    model = parse("g (float[0] x) => (y) { y = Relu(x) }")
    succeed("compile", save(model), "-t", "simt", "-o", PROGRAM)
    inputs = {"x": normal(0)}
    assert_close(run_on("opencl", inputs)[0], onnx_runtime(model, inputs))
    assert call(build("opencl"), *input_words(inputs)).stdout.startswith("output  y  f32[0]\n")


@pytest.mark.release_only
def test_the_commands_of_the_manual_run() -> None:
    """With --opencl for --cuda, as the manual allows."""
    need("opencl")
    blocks = re.findall(
        r"^```sh\n(kiln .*?)^```", (ROOT / "docs/gpus.md").read_text(), re.MULTILINE | re.DOTALL
    )
    Path("examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{KILN.parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(blocks).replace("--cuda", "--opencl").replace("-t h100", "-t device.xml")
    subprocess.run(["sh", "-ec", script], env=environment, check=True, capture_output=True)
    [expected] = onnx_runtime(onnx.load(DEMO), {"image": np.load(IMAGES)})
    np.testing.assert_allclose(load_outputs("out")[0], expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.release_only
def test_the_gpu_benchmark_says_that_it_is_skipped_without_one() -> None:
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/gpu.py"],
        env={"PATH": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == "gpu.py: skipped: there is no NVIDIA GPU\n"
