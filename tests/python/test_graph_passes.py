"""The passes that restructure a graph: results stay those of ONNX Runtime, and cycles fall."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import Word, attempt, refusal, report, succeed
from graphs import assert_close, onnx_runtime
from networks import Builder, Network, resnet, small_chip
from texts import MODEL, run, save

BF16 = ["--precision", "bf16"]
WITH_DRAM = ["systolic", "simt"]
NO_SIBLINGS = ["--disable", "siblings"]


def profile(*options: Word, family: str = "systolic"):
    """Without the conditions, which name the options."""
    return report("profile", MODEL, "-t", family, *options) | {"conditions": None}


def check(network: Network, *options: Word, family: str = "systolic"):
    save(network.model)
    results = run(network.inputs, *options, family=family)
    assert_close(results, onnx_runtime(network.model, network.inputs))


def together(timing, *nodes: str) -> bool:
    return any(set(nodes) <= set(kernel["nodes"]) for kernel in timing["kernels"])


def is_cast_apart(timing) -> bool:
    """An input that is read through windows cannot be narrowed by a prologue."""
    return not timing["kernels"][0]["nodes"]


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
    assert len(packed["kernels"]) <= len(plain["kernels"]) + is_cast_apart(packed)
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


@pytest.mark.parametrize("share", ["0, 4", "5, 4"])
def test_a_useful_share_is_a_part_of_its_whole(share):
    Path("a.kasm").write_text(f'.target "systolic"\n.kernel "k"\n.useful {share}\nhalt\n')
    assert "a positive part of a whole" in refusal("asm", "a.kasm", "-o", "a.kiln")


def attention(b: Builder, tokens: int = 400, heads: int = 3, size: int = 16) -> Network:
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
    merged, apart = (profile(*BF16, *more, family=family) for more in ([], NO_SIBLINGS))
    assert together(merged, "q", "k", "v", "q-bias", "v-bias", "q-scale", "k-scale")
    assert [sum(k["macs"] > 0 for k in p["kernels"]) for p in (merged, apart)] == [2, 4]
    assert len(merged["kernels"]) <= len(apart["kernels"]) - 2  # a lone reader may take the cast
    assert merged["cycles"] < apart["cycles"]
    assert merged["macs"] == apart["macs"]


def test_merging_siblings_changes_no_bit():
    network = attention(Builder())
    save(network.model)
    merged, apart = run(network.inputs, *BF16), run(network.inputs, *BF16, "--disable", "siblings")
    assert merged[0].tobytes() == apart[0].tobytes()


def branches(b: Builder, activations, attributes=({}, {})) -> Network:
    x = b.input("x", b.normal(1, 200, 30, 30))
    ends = []
    for i, (activation, given) in enumerate(zip(activations, attributes, strict=True)):
        wide = 24 + 8 * i
        y = b.op(
            "Conv",
            x,
            b.normal(wide, 200, 1, 1, scale=0.1),
            b.normal(wide),
            name=f"branch{i}",
            **given,
        )
        ends.append(b.op("Conv", activation(y), b.normal(48, wide, 3, 3), pads=[1] * 4))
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
    merged, apart = (profile(*BF16, *more, family=family) for more in ([], NO_SIBLINGS))
    assert len(merged["kernels"]) <= len(apart["kernels"]) - 1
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


def copies(*options: Word, family: str = "systolic") -> int:
    """How many kernels of the model that was saved last compute nothing."""
    succeed("compile", MODEL, "-t", family, *options, "--dump-ir", "ir")
    kernels = next(Path("ir").glob("*-tile.kir")).read_text().split("\n  kernel ")[1:]
    return sum(not re.search(r"^ +(map (?!copy)|multiply|dot|reduce)", k, re.M) for k in kernels)


def layer(b: Builder, x: str, wide: int, out: int, size: int = 3, stride: int = 1) -> str:
    return b.op("Relu", b.conv(x, wide, out, size, stride))


def inception(b: Builder) -> Network:
    x = layer(b, b.input("x", b.normal(1, 8, 33, 31)), 8, 96)
    for _ in range(2):
        pooled = b.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4)
        split = layer(b, x, 96, 16, 1)
        inner = b.op("Concat", layer(b, split, 16, 8), layer(b, split, 16, 24, 5), axis=1)
        deep = layer(b, layer(b, x, 96, 24, 1), 24, 24)
        parts = [layer(b, x, 96, 32, 1), inner, deep, layer(b, pooled, 96, 8, 1)]
        x = b.op("Concat", *parts, axis=1)
    return b.finish(layer(b, x, 96, 5))


def densenet(b: Builder, is_nested: bool = False) -> Network:
    features = [layer(b, b.input("x", b.normal(2, 3, 13, 11)), 3, 10)]
    x = features[0]
    for i in range(4):
        features.append(layer(b, b.op("Tanh", x), 10 + 6 * i, 6))
        x = b.op("Concat", *([x, features[-1]] if is_nested else features), axis=1)
    return b.finish(layer(b, x, 34, 5))


def unet(b: Builder) -> Network:
    skip = layer(b, b.input("x", b.normal(1, 3, 20, 18)), 3, 12)
    x = layer(b, b.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), 12, 20)
    x = b.op("ConvTranspose", x, b.normal(20, 7, 2, 2, scale=0.2), strides=[2, 2])
    return b.finish(layer(b, b.op("Concat", x, skip, axis=1), 19, 4))


JOINED = {
    "inception": inception,
    "densenet": densenet,
    "nested densenet": lambda b: densenet(b, is_nested=True),
    "unet": unet,
}


@pytest.mark.parametrize("family", WITH_DRAM)
@pytest.mark.parametrize("name", JOINED)
def test_a_concat_costs_no_copy(name, family):
    check(JOINED[name](Builder()), family=family)
    assert copies(family=family) == 0


@pytest.mark.parametrize("family", WITH_DRAM)
def test_a_part_that_cannot_be_read_in_its_concat_is_copied(family):
    b = Builder()
    part = b.op("Exp", b.input("x", b.normal(4, 6)))
    other = b.op("Tanh", b.input("y", b.normal(4, 5)))
    rows = b.op("Gather", part, b.input("i", np.array([3, 0])))
    reshaped = b.op("Neg", b.op("Reshape", other, [5, 4]))
    joined = b.op("Concat", part, other, part, axis=1)
    check(b.finish(rows, reshaped, joined, b.op("Concat", other, joined, axis=1)), family=family)


def test_a_sibling_may_lead_a_concat():
    family = "simt"
    save(inception(Builder()).model)
    merged, apart = (profile(*BF16, *more, family=family) for more in ([], NO_SIBLINGS))
    assert len(merged["kernels"]) <= len(apart["kernels"]) - 4
    assert copies(family=family) == 0
    assert merged["cycles"] < apart["cycles"]


@pytest.mark.parametrize("family", WITH_DRAM)
def test_grouped_queries_repeat_no_keys(family):
    b = Builder()
    queries, keys = b.input("q", b.normal(1, 6, 40, 16)), b.input("k", b.normal(1, 2, 1, 40, 16))
    keys = b.op("Reshape", b.op("Expand", keys, [1, 2, 3, 40, 16]), [1, 6, 40, 16])
    scores = b.op("MatMul", queries, b.op("Transpose", keys, perm=[0, 1, 3, 2]))
    check(b.finish(scores), family=family)
    assert len(profile(family=family)["kernels"]) == 1


@pytest.mark.parametrize("counts_pads", [0, 1])
def test_an_average_goes_after_a_conv_that_narrows(counts_pads):
    b = Builder()
    x = layer(b, b.input("x", b.normal(1, 4, 24, 20)), 4, 192, 1)
    x = b.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=counts_pads)
    check(b.finish(layer(b, x, 192, 16, 1)))
    after, before = profile(), profile("--disable", "pools")
    assert after["cycles"] < before["cycles"]
    assert after["macs"] == before["macs"]


@pytest.mark.parametrize(
    ("pool", "size", "out"), [("MaxPool", 1, 16), ("AveragePool", 3, 16), ("AveragePool", 1, 256)]
)
def test_other_pools_stay_in_front_of_their_convs(pool, size, out):
    b = Builder()
    x = layer(b, b.input("x", b.normal(1, 4, 12, 10)), 4, 192, 1)
    check(b.finish(layer(b, b.op(pool, x, kernel_shape=[3, 3], pads=[1] * 4), 192, out, size)))
    assert profile() == profile("--disable", "pools")


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_wide_pool_takes_one_axis_at_a_time(pool):
    b = Builder()
    x = b.input("x", b.normal(1, 128, 60, 50))
    check(b.finish(b.op(pool, x, kernel_shape=[13, 11], strides=[1, 2], pads=[6, 5, 4, 3])))
    assert profile()["cycles"] < profile("--disable", "pools")["cycles"] / 2


def dram_needed(*options: Word) -> int:
    listing = succeed("disasm", MODEL, "-t", "simt", *options)
    return int(re.findall(r"^\.dram (\w+)", listing, re.M)[0], 0)


def test_each_wide_branch_is_finished_before_the_next_starts():
    b = Builder()
    x = b.input("x", b.normal(64, 8))
    inputs = [b.op("Add", x, float(i)) for i in range(6)]
    wide = [b.op("Relu", b.op("MatMul", x, b.normal(8, 512))) for x in inputs]
    narrow = [b.op("MatMul", y, b.normal(512, 8, scale=0.05)) for y in wide]
    check(b.finish(*narrow))
    one = 64 * 512 * 4
    assert dram_needed("--disable", "order") > 6 * one
    assert dram_needed() < 2 * one


def test_the_hungrier_operand_goes_first():
    b = Builder()
    x = b.input("x", b.normal(64, 8))
    held = b.op("MatMul", x, b.normal(8, 256))
    y = b.op("MatMul", b.op("Abs", x), b.normal(8, 1024))
    y = b.op("MatMul", b.op("Transpose", y), b.normal(64, 64, scale=0.1))
    y = b.op("MatMul", b.normal(4, 1024, scale=0.03), y)
    check(b.finish(b.op("MatMul", y, held)))
    assert dram_needed("--disable", "order") - dram_needed() >= 64 * 256 * 4


def test_a_good_order_is_kept():
    save(resnet().model)
    assert profile("--disable", "order", family="simt") == profile(family="simt")


def test_independent_chains_take_turns_on_the_array():
    b = Builder()
    ends = [b.input(name, b.normal(128, 128)) for name in "xy"]
    for i in range(2):
        for _ in range(6):
            ends[i] = b.op("Relu", b.linear(ends[i], 128, 128))
    check(b.finish(*ends))
    assert profile()["cycles"] < 0.8 * profile("--disable", "order")["cycles"]


def bottlenecks(b: Builder) -> Network:
    x = layer(b, b.input("x", b.normal(1, 3, 131, 64)), 3, 16)
    y = b.op("Clip", b.conv(b.conv(x, 16, 48, 1), 48, 48, 3, group=48), 0.0, 6.0)
    x = b.op("Add", x, b.conv(y, 48, 16, 1))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = b.op("Concat", layer(b, x, 16, 24, 5), layer(b, x, 16, 16), axis=1)
    return b.finish(layer(b, x, 40, 4, 3, stride=2))


def images(b: Builder) -> Network:
    x = layer(b, layer(b, b.input("x", b.normal(13, 3, 24, 24)), 3, 32), 32, 32)
    return b.finish(b.classifier(x, 32))


def tokens(b: Builder) -> Network:
    x = b.input("x", b.normal(1, 1501, 24))
    y = b.op("LayerNormalization", x, b.positive(24), b.normal(24))
    y = b.op("Softmax", b.linear(b.op("Tanh", b.linear(y, 24, 160)), 160, 96))
    return b.finish(b.op("Add", x, b.linear(y, 96, 24)))


@pytest.mark.parametrize("family", WITH_DRAM)
@pytest.mark.parametrize("make", [bottlenecks, images, tokens])
def test_bands_keep_a_chain_on_chip(make, family):
    chip = [*small_chip(family), "--disable", "attention"]  # which would keep a softmax on chip
    check(make(Builder()), *chip, family=family)
    banded = profile(*chip, family=family)
    whole = profile(*chip, "--disable", "depth-first", family=family)
    assert banded["dram_bytes"] < whole["dram_bytes"] * 0.8
    assert banded["cycles"] < whole["cycles"]
    assert banded["macs"] == whole["macs"]


@pytest.mark.parametrize("make", [bottlenecks, images, tokens])
def test_a_second_core_keeps_the_bands(make):
    chip = [*small_chip("systolic"), "--disable", "attention"]
    check(make(Builder()), *chip, "--set", "cores.count=2")
    assert profile(*chip, "--set", "cores.count=2")["cycles"] < 1.05 * profile(*chip)["cycles"]


@pytest.mark.parametrize("family", WITH_DRAM)
def test_a_chain_that_fits_is_left_whole(family):
    save(bottlenecks(Builder()).model)
    assert profile(family=family) == profile("--disable", "depth-first", family=family)


@pytest.mark.parametrize("family", WITH_DRAM)
def test_no_band_cuts_an_axis_that_is_summed(family):
    b = Builder()
    x = b.op("Softmax", b.linear(b.input("x", b.normal(700, 8)), 8, 300), axis=0)
    x = b.op("Softmax", b.op("Mul", x, 700.0), axis=1)
    x = b.op("ReduceMax", b.linear(x, 300, 200), axes=[0])
    check(b.finish(x), *small_chip(family), family=family)


@pytest.mark.parametrize("family", WITH_DRAM)
def test_panels_move_whole_bursts(family):
    b = Builder()
    x = b.op("MatMul", b.input("x", b.normal(24, 300)), b.normal(300, 1001, scale=0.1), name="p")
    chip = [*small_chip(family), "--set", "dram.burst=256B", "--set", "scratchpad.size=48KiB"]
    check(b.finish(x), *chip, family=family)
    free, unpacked = (profile(*chip, *off, family=family) for off in ([], ["--disable", "panels"]))
    assert free["cycles"] <= unpacked["cycles"]
    chip += ["--tile", "p=m=24,n=32,k=64"]  # a tile of whole rows has nothing to gain
    packed, plain = (profile(*chip, *off, family=family) for off in ([], ["--disable", "panels"]))
    traffic = "dram_bytes" if family == "systolic" else "l2_bytes"
    assert packed[traffic] < plain[traffic] and packed["cycles"] <= plain["cycles"]
    assert family != "systolic" or packed["cycles"] < plain["cycles"]


@pytest.mark.parametrize("family", WITH_DRAM)
def test_weights_that_two_kernels_read_keep_their_rows(family):
    b = Builder()
    weights = b.op("Identity", b.normal(300, 1001, scale=0.1))
    products = [b.op("MatMul", b.input(f"x{n}", b.normal(n, 300)), weights) for n in (24, 70)]
    check(b.finish(*products), *small_chip(family), family=family)


def test_each_decision_is_explained():
    def explained(network: Network, *options: Word) -> str:
        save(network.model)
        done = attempt("compile", MODEL, *options, "--explain")
        return done.stdout + done.stderr

    text = explained(inception(Builder()), "-t", "simt")
    assert "is merged with 2 of the products of the same input" in text
    text = explained(bottlenecks(Builder()), "-t", "systolic")
    assert "with --precision it would take" in text
    text = explained(tokens(Builder()), "-t", "systolic", *small_chip("systolic"))
    assert re.search(r"ends a chain of \d+ kernels that runs in bands of \d+ along axis 1", text)


@pytest.mark.parametrize("family", WITH_DRAM)
def test_siblings_with_weights_of_two_types_stay_apart(family):
    b = Builder()
    x = b.input("x", b.random.integers(0, 9, (2048, 256)).astype(np.uint8))
    weights = [b.random.integers(0, 99, (256, 8)).astype(t) for t in (np.int8, np.uint8, np.uint8)]
    p, q, r = (b.op("MatMulInteger", x, w) for w in weights)
    check(b.finish(b.op("Add", b.op("Add", p, q), r)), family=family)


def test_a_conv_that_is_not_lowered_is_not_packed():
    b = Builder()
    x = b.input("x", b.normal(1, 3, 128, 128).astype(np.float16))
    save(b.finish(b.op("Conv", x, b.normal(16, 3, 3, 3).astype(np.float16), pads=[1] * 4)).model)
    assert profile("--precision", "tf32") == profile("--disable", "pack")
