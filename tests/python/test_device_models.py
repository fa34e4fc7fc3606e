"""Whole models through OpenCL and through exported CUDA."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import ROOT, Word, succeed
from decoders import open_session, whole_logits
from devices import DEVICES, PROGRAM, build, build_with_cmake, call, input_words, need, run_on
from graphs import assert_close, onnx_runtime
from networks import NETWORKS, Builder, Network
from texts import normal, parse, save

FEW_CORES = ["--set", "cores.count=2"]  # for tiles as large as those of real models


def compile_model(model: onnx.ModelProto, *options: Word) -> None:
    succeed("compile", save(model), "-t", "simt", *options, "-o", PROGRAM)


def distance(got, expected) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_matches_onnx_runtime(name: str, device: str) -> None:
    network = NETWORKS[name]()
    compile_model(network.model)
    assert_close(run_on(device, network.inputs)[0], onnx_runtime(*network))


def layers() -> Network:
    """A convolution of few channels, one of many, a product and attention. Each takes inputs, so
    that no rounding that falls the other way is carried on."""
    b = Builder()
    first = b.conv(b.input("image", b.normal(1, 3, 21, 19)), 3, 24, 7, stride=2)
    second = b.conv(b.input("map", b.normal(1, 32, 9, 11)), 32, 40, 3)
    product = b.op("Relu", b.linear(b.input("x", b.normal(45, 128)), 128, 72))
    q, k, v = (
        b.input(name, b.normal(2, *sizes, scale=0.5))
        for name, sizes in [("q", (40, 32)), ("k", (32, 70)), ("v", (70, 32))]
    )
    return b.finish(
        first, second, product, b.op("MatMul", b.op("Softmax", b.op("MatMul", q, k)), v)
    )


CALIBRATED = ["--calibrate", "samples"]
FORMATS = {
    "bf16": ["--precision", "bf16"],
    "f16": ["--precision", "f16"],
    "tf32": ["--precision", "tf32"],
    "int8": ["--precision", "int8", *CALIBRATED],
    "fp8": ["--precision", "fp8", *CALIBRATED],
    "w4": ["--precision", "w4", "--group-size", "32"],
    "mxfp4": ["--precision", "mxfp4", "--set", "matrix.format[mxfp4].rate=4"],
    "sparse": ["--precision", "bf16", "--prune", "2:4"],
}


def compile_layers(name: str) -> Network:
    network = layers()
    Path("samples").mkdir()
    np.savez("samples/0.npz", **network.inputs)
    compile_model(network.model, *FORMATS[name], *FEW_CORES)
    return network


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FORMATS)
def test_a_format_gives_what_the_host_gives(name: str, device: str) -> None:
    """Far nearer to that than the format is to f32."""
    network = compile_layers(name)
    [outputs], [references] = (run_on(where, network.inputs) for where in (device, "host"))
    for got, expected, exact in zip(outputs, references, onnx_runtime(*network), strict=True):
        assert distance(got, expected) <= max(distance(expected, exact) / 10, 1e-5)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("name", "instruction"),
    [("bf16", "bf16.bf16"), ("f16", "f16.f16"), ("tf32", "tf32.tf32"), ("int8", "[su]8.[su]8")],
)
def test_cuda_compiles_cleanly_to_tensor_cores(name: str, instruction: str) -> None:
    need("nvcc")
    compile_layers(name)
    succeed("export", PROGRAM, "--cuda", "out")
    for architecture in ("sm_80", "sm_90"):
        options = [
            f"-arch={architecture}",
            "-Werror=all-warnings",
            "-Xptxas=-warn-spills",
            "--keep",
        ]
        done = call("nvcc", *options, "-cubin", *Path("out").glob("*.cu"))
        assert not done.stdout + done.stderr
        code = "".join(path.read_text() for path in Path().glob("*.ptx"))
        assert re.search(rf"mma\.sync\S+{instruction}", code)
        assert "cp.async" in code
        assert "ldmatrix" in code


@pytest.mark.release_only
def test_the_cmake_file_builds_cuda_for_both_generations() -> None:
    need("nvcc")
    compile_model(NETWORKS["bert"]().model, "--precision", "bf16")
    succeed("export", PROGRAM, "--cuda", "out")
    assert len(list(Path("out").glob("*.cu"))) > 1
    driver = build_with_cmake(Path("out"), "-DCMAKE_CUDA_FLAGS=-Werror=all-warnings")
    assert "input   ids  i64[2,37]\n" in call(driver, "--help").stdout
    assert not re.search("cublas|cudnn", call("ldd", driver).stdout)
    words = input_words(NETWORKS["bert"]().inputs)
    assert "no CUDA device" in call("env", "CUDA_VISIBLE_DEVICES=", driver, *words, status=1).stderr


STEERED = """g (float[n,3] x, int64[2] rows, float limit)
    => (doubled, places, picked, ranked, sums) {
    go = Constant <value = bool {1}> ()
    doubled = Loop ("", go, x) <body = body (int64 i, bool c, float[n,3] y) => (more, twice) {
        twice = Add(y, y)
        peak = ReduceMax <keepdims = 0> (twice)
        more = Less(peak, limit) }>
    signs = Relu(x)
    places = NonZero(signs)
    picked = Gather(x, rows)
    two = Constant <value = int64[1] {2}> ()
    ranked, order = TopK(x, two)
    one = Constant <value = int64 {1}> ()
    sums = CumSum(x, one) }"""


@pytest.mark.parametrize("device", DEVICES)
def test_data_steers_loops_and_sizes(device: str) -> None:
    model = parse(STEERED)
    compile_model(model, "--dim", "n=4")
    cases = [
        {"x": normal(4, 3) + shift, "rows": np.array([3, -4]), "limit": np.float32(limit)}
        for shift, limit in [(0, 1000), (0.5, 1)]
    ]
    for outputs, inputs in zip(run_on(device, *cases), cases, strict=True):
        assert_close(outputs, onnx_runtime(model, {k: np.asarray(v) for k, v in inputs.items()}))


@pytest.mark.parametrize("device", DEVICES)
def test_lengths_change_from_run_to_run(device: str) -> None:
    model = parse("g (float[2,n,5] x) => (y, z) { y = Softmax <axis = 1> (x) z = Transpose(x) }")
    compile_model(model, "--dim", "n=0..70")
    cases = [{"x": normal(2, n, 5)} for n in (70, 33, 0)]
    for outputs, inputs in zip(run_on(device, *cases), cases, strict=True):
        assert_close(outputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_a_decoder_keeps_its_cache_on_the_device(device: str, decoder: Path) -> None:
    succeed("compile", decoder, "-t", "simt", "--dim", "past=0..7", "-o", PROGRAM)
    driver = build(device, ROOT / "tests/python/generate_exported.c")
    done = call(driver, driver.with_name("weights.bin"))
    expected = whole_logits(open_session(decoder), [7 * np.arange(8) + 1])[0, 4:]
    logits = np.loadtxt(done.stdout.splitlines(), np.float32)
    assert_close([logits], [np.concatenate([expected, expected])])
    assert '"past" is 8, but the model was compiled for 0..7' in done.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_a_bad_index_is_an_error_of_the_driver(device: str) -> None:
    b = Builder()
    network = b.finish(
        b.op("Gather", b.normal(9, 64), b.input("ids", np.array([1, 2**40])), name="look up")
    )
    compile_model(network.model)
    message = call(build(device), *input_words(network.inputs), status=1).stderr
    assert f'index {2**40} is outside -9..8, in "look up"' in message
