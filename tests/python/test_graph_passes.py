"""The passes that restructure a graph: results stay those of ONNX Runtime, and cycles fall."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from command import Word, report, succeed
from graphs import assert_close, onnx_runtime
from networks import Builder, Network
from texts import MODEL, run, save

BF16 = ["--precision", "bf16"]
WITH_DRAM = ["systolic", "simt"]


def profile(*options: Word, family: str = "systolic"):
    return report("profile", MODEL, "-t", family, *options)


def check(network: Network, *options: Word, family: str = "systolic"):
    save(network.model)
    results = run(network.inputs, *options, family=family)
    assert_close(results, onnx_runtime(network.model, network.inputs))


def together(timing, *nodes: str) -> bool:
    return any(set(nodes) <= set(kernel["nodes"]) for kernel in timing["kernels"])


class Exact(Builder):
    """Its numbers are small and whole, so bf16 operands lose nothing."""

    def whole(self, *shape: int):
        return self.random.integers(-2, 3, shape).astype(np.float32)

    def image(self, *shape: int) -> str:
        return self.input("x", self.whole(*shape))


PACKED = {
    "stem": ((1, 3, 96, 96), (64, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "pointwise": ((2, 32, 48, 48), (32, 32, 1, 1), {}),
    "only rows divide": ((1, 8, 64, 61), (16, 8, 3, 3), {"pads": [1] * 4}),
    "lopsided": ((1, 8, 65, 66), (16, 8, 2, 3), {"pads": [0, 0, 1, 2], "dilations": [2, 1]}),
    "groups": ((1, 256, 24, 24), (256, 16, 3, 3), {"pads": [1] * 4, "group": 16}),
    "pointwise groups": ((1, 128, 47, 47), (128, 32, 1, 1), {"group": 4}),
    "line": ((1, 4, 8192), (16, 4, 5), {"pads": [2, 2]}),
    "volume": ((1, 2, 16, 16, 16), (16, 2, 3, 3, 3), {"pads": [1] * 6}),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_conv_is_faster_and_counts_no_zeros(name):
    image, weights, attributes = PACKED[name]
    b = Exact()
    x = b.op("Conv", b.image(*image), b.whole(*weights), b.whole(weights[0]), **attributes)
    network = b.finish(b.op("Relu", x))
    check(network, *BF16)
    packed, plain = profile(*BF16), profile(*BF16, "--disable", "pack")
    assert packed["cycles"] < plain["cycles"]
    assert len(packed["kernels"]) == len(plain["kernels"])
    (result,) = onnx_runtime(*network)
    assert packed["macs"] == result.size * np.prod(weights[1:])
    assert packed["mfu"] == pytest.approx(packed["macs"] / packed["cycles"] / 128**2, rel=1e-3)


def test_a_packed_conv_may_overhang_if_a_conv_reads_it():
    b = Exact()
    x = b.op("Conv", b.image(1, 3, 73, 73), b.whole(16, 3, 3, 3), b.whole(16), name="first")
    x = b.op("Conv", b.op("Clip", x, 0.0, 6.0), b.whole(128, 16, 3, 3), pads=[1] * 4)
    check(b.finish(x), *BF16)
    packed, plain = profile(*BF16), profile(*BF16, "--disable", "pack")
    assert packed["cycles"] < plain["cycles"]
    assert len(packed["kernels"]) == len(plain["kernels"])
    assert packed["macs"] == 71 * 71 * 9 * (3 * 16 + 16 * 128)


def test_integer_convs_are_packed_unasked():
    b = Builder()
    x = b.input("x", b.random.integers(-128, 128, (1, 3, 64, 64)).astype(np.int8))
    weights = b.random.integers(-128, 128, (16, 3, 3, 3)).astype(np.int8)
    x = b.op("Cast", b.op("ConvInteger", x, weights, pads=[1] * 4), to=onnx.TensorProto.FLOAT)
    check(b.finish(x))
    assert profile()["cycles"] < profile("--disable", "pack")["cycles"]


def test_an_infinity_stays_in_its_windows_by_default():
    b = Exact()
    image = b.whole(1, 3, 64, 64)
    image[0, 1, 20, 21] = np.inf
    check(b.finish(b.op("Conv", b.input("x", image), b.normal(16, 3, 3, 3), pads=[1] * 4)))


@pytest.mark.parametrize("weights", [(128, 128, 3, 3), (128, 1, 3, 3)], ids=["dense", "depthwise"])
def test_a_conv_that_gains_nothing_is_not_packed(weights):
    b = Exact()
    x = b.image(1, 128, 32, 32)
    save(b.finish(b.op("Conv", x, b.whole(*weights), pads=[1] * 4, group=128 // weights[1])).model)
    assert profile(*BF16) == profile(*BF16, "--disable", "pack")


def test_the_useful_share_survives_files_and_text():
    b = Exact()
    save(b.finish(b.op("Conv", b.image(1, 3, 66, 66), b.whole(16, 3, 3, 3))).model)
    succeed("compile", MODEL, "-t", "systolic", *BF16, "-o", "a.kiln", "--dump-ir", "ir")
    succeed("disasm", "a.kiln", "-o", "a.kasm")
    succeed("asm", "a.kasm", "-o", "b.kiln")
    dumps = [next(Path("ir").glob(f"*-{name}.kir")) for name in ("pack", "tile")]
    for words in [["a.kiln"], ["b.kiln"], *([dump, "-t", "systolic"] for dump in dumps)]:
        assert report("profile", *words)["macs"] == 64 * 64 * 27 * 16


def attention(b: Builder, tokens: int = 40, heads: int = 3, size: int = 16) -> Network:
    """As exporters write it: the keys have no bias, and the values no scale."""
    wide = heads * size
    x = b.input("x", b.normal(1, tokens, wide))
    parts = []
    for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        part = b.op("MatMul", x, b.normal(wide, wide, scale=wide**-0.5), name=name)
        if name != "k":
            part = b.op("Add", b.normal(wide), part, name=f"{name}-bias")
        part = b.op("Transpose", b.op("Reshape", part, [1, tokens, heads, size]), perm=order)
        parts.append(part if name == "v" else b.op("Mul", part, 0.6, name=f"{name}-scale"))
    scores = b.op("Softmax", b.op("MatMul", parts[0], parts[1]))
    return b.finish(b.op("MatMul", scores, parts[2]))


@pytest.mark.parametrize("family", WITH_DRAM)
def test_q_k_and_v_become_one_kernel_with_their_epilogues(family):
    network = attention(Builder())
    check(network, family=family)
    merged, apart = profile(family=family), profile("--disable", "siblings", family=family)
    assert together(merged, "q", "k", "v", "q-bias", "v-bias", "q-scale", "k-scale")
    assert len(merged["kernels"]) == len(apart["kernels"]) - 2
    assert merged["cycles"] < apart["cycles"]
    assert merged["macs"] == apart["macs"]


def test_merging_siblings_changes_no_bit():
    network = attention(Builder())
    save(network.model)
    merged, apart = run(network.inputs, *BF16), run(network.inputs, *BF16, "--disable", "siblings")
    assert merged[0].tobytes() == apart[0].tobytes()


def branches(b: Builder, activations, attributes=({}, {})) -> Network:
    x = b.input("x", b.normal(1, 40, 24, 24))
    ends = []
    for i, (activation, given) in enumerate(zip(activations, attributes, strict=True)):
        wide = 24 + 8 * i
        y = b.op("Conv", x, b.normal(wide, 40, 1, 1), b.normal(wide), name=f"branch{i}", **given)
        ends.append(b.op("Conv", activation(y), b.normal(9, wide, 3, 3), pads=[1] * 4))
    return b.finish(*ends)


@pytest.mark.parametrize("family", WITH_DRAM)
@pytest.mark.parametrize("kind", ["relu and none", "relu and clip", "swish"])
def test_sibling_convs_keep_their_activations(kind, family):
    b = Builder()
    activations = {
        "relu and none": [lambda y: b.op("Relu", y), lambda y: y],
        "relu and clip": [lambda y: b.op("Relu", y), lambda y: b.op("Clip", y, -1.0, 2.0)],
        "swish": [lambda y: b.op("Mul", y, b.op("Sigmoid", y))] * 2,
    }[kind]
    check(branches(b, activations), family=family)
    merged, apart = profile(family=family), profile("--disable", "siblings", family=family)
    assert len(merged["kernels"]) == len(apart["kernels"]) - 1
    assert merged["cycles"] < apart["cycles"]


@pytest.mark.parametrize("other", [{"strides": [2, 2]}, {"pads": [1, 0, 0, 1]}])
def test_convs_with_other_windows_are_no_siblings(other):
    b = Builder()
    check(branches(b, [lambda y: y] * 2, ({}, other)))
    assert profile() == profile("--disable", "siblings")


@pytest.mark.parametrize("family", WITH_DRAM)
def test_siblings_stay_apart_if_they_would_lose_their_epilogues(family):
    b = Builder()
    x = b.input("x", b.normal(256, 128))
    products = [b.op("MatMul", x, b.normal(128, 128, scale=0.1), name=name) for name in "ab"]
    check(b.finish(b.op("Tanh", products[0]), b.op("Erf", products[1])), family=family)
    assert not together(profile(family=family), "a", "b")
