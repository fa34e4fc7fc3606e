"""Prologues and packed groups on a SIMT machine."""

import re

import numpy as np
import onnx
import pytest

from command import Word, report, succeed
from graphs import onnx_runtime
from networks import Builder, Network
from texts import MODEL, run, save

BF16 = ["--precision", "bf16"]
FEW_CORES = ["--set", "cores.count=4"]


def profile(*options: Word):
    """Without the conditions, which name the options."""
    return report("profile", MODEL, "-t", "simt", *options) | {"conditions": None}


def check(network: Network, *options: Word):
    """The numbers are small and whole, so no order of sums and no narrowing changes them."""
    save(network.model)
    results = run(network.inputs, *options, family="simt")
    for got, expected in zip(results, onnx_runtime(*network), strict=True):
        np.testing.assert_array_equal(got, expected)
    return profile(*options)


def whole(b: Builder, *shape: int, dtype: type = np.float32):
    return b.random.integers(-3, 4, shape).astype(dtype)


def two_prologues(m: int, n: int, k: int) -> Network:
    """Neither gives zero for zero, and their scales lie along each of the axes."""
    b = Builder()
    x = b.op("Add", b.op("Abs", b.input("x", whole(b, m, k))), b.input("row", whole(b, m, 1)))
    x = b.op("Mul", x, b.input("gain", whole(b, k)))
    w = b.op("Cast", b.input("w", whole(b, k, n, dtype=np.int8)), to=onnx.TensorProto.FLOAT)
    w = b.op("Mul", b.op("Add", w, 1.0), b.input("scale", whole(b, n)))
    return b.finish(b.op("Add", b.op("MatMul", x, w, name="product"), whole(b, n)))


@pytest.mark.parametrize(
    "options",
    [
        ["-O1"],
        ["--set", "cores.warp=64"],
        ["--set", "matrix.count=0"],
        ["--tile", "product=m=48,n=24,k=32,unit=matrix,depth=3"],
        ["--tile", "product=m=24,n=32,k=20,unit=swapped,depth=1"],
        ["--tile", "product=m=1,n=16,k=75,unit=swapped"],
        ["--tile", "product=m=8,n=16,k=8,unit=vector,depth=2"],
    ],
    ids=" ".join,
)
def test_both_operands_are_computed_in_the_product(options):
    kernels = check(two_prologues(53, 45, 75), *options)["kernels"]
    assert all(kernel["name"].startswith("product") for kernel in kernels)


def test_widened_weights_never_reach_global_memory():
    kernels = check(two_prologues(2, 16, 16384))["kernels"]
    assert kernels[0]["name"] == "product" and kernels[-1]["name"] == "product (finish)"
    save(two_prologues(1, 2048, 2048).model)
    assert profile()["l2_bytes"] < 2048 * 2048 * 4


def test_a_costly_prologue_that_many_blocks_would_repeat_is_a_launch_of_its_own():
    b = Builder()
    x = b.op("Tanh", b.op("Exp", b.input("x", b.normal(256, 256))))
    save(b.finish(b.op("MatMul", x, b.input("w", np.zeros((256, 8192), np.float32)))).model)
    assert len(profile(*FEW_CORES)["kernels"]) == 2


def test_padding_comes_after_the_work_on_an_operand():
    b = Builder()
    x = b.op("Add", b.op("Abs", b.input("x", whole(b, 1, 5, 9, 9))), 1.0)
    check(b.finish(b.op("Conv", x, whole(b, 8, 5, 3, 3), pads=[1] * 4)))


def grouped(width: int) -> Network:
    """Channels come last, as they do within a network."""
    b = Builder()
    x = b.op("Transpose", b.input("x", whole(b, 1, 24, 24, 32)), perm=[0, 3, 1, 2])
    weights = whole(b, 32, width, 3, 3)
    x = b.op("Conv", x, weights, pads=[1] * 4, group=32 // width)
    return b.finish(b.op("Transpose", x, perm=[0, 2, 3, 1]))


@pytest.mark.parametrize("width", [1, 2, 4])
def test_narrow_groups_are_packed_and_count_no_zeros(width):
    packed = check(grouped(width), *FEW_CORES, *BF16)
    plain = profile(*FEW_CORES, *BF16, "--disable", "pack")
    assert packed["cycles"] < plain["cycles"] and packed["macs"] == plain["macs"]


@pytest.mark.parametrize(
    ("width", "options"), [(8, BF16), (4, []), (1, [*BF16, "--set", "matrix.macs=32"])]
)
def test_other_groups_are_not_packed(width, options):
    save(grouped(width).model)
    assert profile(*options) == profile(*options, "--disable", "pack")


def test_an_infinity_stays_in_its_group_by_default():
    b = Builder()
    image = whole(b, 1, 32, 24, 24)
    image[0, 1, 5, 5] = np.inf
    weights = abs(whole(b, 32, 4, 3, 3)) + 1
    check(b.finish(b.op("Conv", b.input("x", image), weights, pads=[1] * 4, group=8)))


def test_an_operand_that_fills_the_cache_comes_from_dram_about_once() -> None:
    m, n, k = 3840, 51200, 512
    profile = report("profile", "--gemm", f"{m}x{n}x{k}", "--precision", "bf16", "-t", "h100")
    assert profile["dram_bytes"] < 1.2 * 2 * (m * k + k * n + m * n)


def tile_rows(m: int, n: int, k: int, *options: Word) -> set[int]:
    """The lengths that copies cut the rows of a bf16 product's operands to."""
    b = Builder()
    save(b.finish(b.op("MatMul", b.input("x", whole(b, m, k)), whole(b, k, n))).model)
    text = succeed("disasm", MODEL, "-t", "simt", *BF16, *options)
    lengths = re.findall(
        r"cp\.async +shared\.bf16\[\w+: (\d+), 1\].*\[\w+, (\w+)\]$", text, re.MULTILINE
    )
    steps = dict(re.findall(r"u\.min +(\w+), \w+, (\d+)$", text, re.MULTILINE))
    return {int(steps.get(length, length)) for _, length in lengths} - {n, k}


def test_rows_are_cut_as_the_description_aligns_them() -> None:
    shapes = [(49, 512, 2048), (7, 1000, 600), (200, 330, 520)]
    free, aligned = (
        set().union(*(tile_rows(*shape, "--set", f"matrix.alignment={size}") for shape in shapes))
        for size in ("1B", "16B")
    )
    assert any(length % 8 and 8 % length for length in free)
    assert aligned and not any(length % 8 and 8 % length for length in aligned)


def test_sums_leave_registers_for_operands() -> None:
    """Without that rule, this product would keep 240."""
    save("g (bfloat16[128,768] x, bfloat16[768,50257] w) => (y) { y = MatMul(x, w) }")
    [kernel] = re.findall(
        r"mma +frag\.f32\(v\[(\d+):(\d+)\]", succeed("disasm", MODEL, "-t", "h100")
    )
    assert 96 < int(kernel[1]) - int(kernel[0]) + 1 <= 192
