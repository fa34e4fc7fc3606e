"""Attention as one kernel: results stay those of ONNX Runtime, and the scores stay on chip."""

import numpy as np
import pytest

from command import Word, report
from graphs import assert_close, onnx_runtime
from networks import Builder, Network
from texts import MODEL, run, save

FAMILIES = ["systolic", "simt"]
SMALL = ["--set", "scratchpad.size=128KiB"]
# A SIMT machine joins attention only where that saves time, which these make sure of.
SLOW_LAUNCHES = ["--set", "cores.launch=1ms"]
LOWEST = np.finfo(np.float32).min


def causal(queries, keys, fill=-np.inf, horizon=None):
    horizon = keys - queries if horizon is None else horizon
    return np.triu(np.full((queries, keys), fill, np.float32), horizon + 1)


def attention(mask=None, heads=3, queries=300, keys=300, size=20, groups=1, dtype=np.float32):
    """`mask` takes the builder and the scores."""
    b = Builder()
    q = b.input("q", b.normal(1, heads, queries, size).astype(dtype))
    k, v = (b.input(n, b.normal(1, heads // groups, keys, size).astype(dtype)) for n in "kv")
    if groups > 1:
        spread, merged = [1, heads // groups, groups, keys, size], [1, heads, keys, size]
        k, v = (
            b.op("Reshape", b.op("Expand", b.op("Unsqueeze", x, [2]), spread), merged)
            for x in (k, v)
        )
    scores = b.op("MatMul", q, b.op("Transpose", k, perm=[0, 1, 3, 2]), name="scores")
    scores = b.op("Mul", scores, np.array(size**-0.5, dtype))
    weights = b.op("Softmax", mask(b, scores) if mask else scores, axis=-1, name="softmax")
    return b.finish(b.op("MatMul", weights, v, name="mix"))


def check(network: Network, family: str, *options: Word):
    """Returns the profile."""
    save(network.model)
    if family == "simt":
        options += tuple(SLOW_LAUNCHES)
    results = run(network.inputs, *options, family=family)
    assert_close(results, onnx_runtime(network.model, network.inputs))
    return report("profile", MODEL, "-t", family, *options)


def is_one_kernel(timing) -> bool:
    return any({"scores", "softmax", "mix"} <= set(k["nodes"]) for k in timing["kernels"])


def added(mask):
    return lambda b, scores: b.op("Add", scores, mask)


def padding(b: Builder, keys=300):
    return b.input("seen", (np.arange(keys) % 7 != 3).reshape(1, 1, 1, keys))


def padded(b, scores):
    return b.op("Where", padding(b), scores, float("-inf"))


def padded_and_causal(fill):
    def mask(b, scores):
        seen = b.op("And", padding(b), causal(300, 300) == 0)
        return b.op("Add", scores, b.op("Where", seen, 0.0, float(fill)))

    return mask


def first_key_hidden_too(b, scores):
    """The first query then sees nothing, and all its keys weigh the same."""
    bias = np.where(np.arange(300) == 0, LOWEST, 0).astype(np.float32)
    return b.op("Where", causal(300, 300) == 0, b.op("Add", scores, bias), float(LOWEST))


def with_a_hole():
    mask = causal(300, 300)
    mask[2, 280] = 0
    return mask


SKIPPING = {
    "added": added(causal(300, 300)),
    "lowest": added(causal(300, 300, LOWEST)),
    "selected": lambda b, scores: b.op("Where", causal(300, 300) == 0, scores, float(LOWEST)),
    "inverted": lambda b, scores: b.op("Where", causal(300, 300) != 0, float("-inf"), scores),
    "with a bias": added(causal(300, 300) + np.linspace(0, 1, 300, dtype=np.float32)),
    "with padding": padded_and_causal(-np.inf),
}
WHOLE = {
    "no mask": None,
    "padding": padded,
    "mild fill": added(causal(300, 300, -3)),
    "hole": added(with_a_hole()),
    "anticausal": added(causal(300, 300).T.copy()),
    "finite with padding": padded_and_causal(LOWEST),
    "blind query": first_key_hidden_too,
}
ALL_MACS = 2 * 3 * 300 * 300 * 20
TILES = ["--tile", "mix=m=64,k=64"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", [*SKIPPING, *WHOLE])
def test_only_causal_masks_skip_tiles(name, family):
    network = attention({**SKIPPING, **WHOLE}[name])
    for options in [], SMALL, TILES:
        timing = check(network, family, *options)
        assert is_one_kernel(timing)
    rows = [min(64, 300 - first) for first in range(0, 300, 64)]
    pairs = sum(count * end for count, end in zip(rows, np.cumsum(rows), strict=True))
    assert timing["macs"] == (2 * 3 * pairs * 20 if name in SKIPPING else ALL_MACS)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("queries", "keys"), [(1, 700), (70, 400), (515, 515), (33, 2)])
@pytest.mark.parametrize("groups", [1, 3])
def test_grouped_queries_and_earlier_keys(queries, keys, groups, family):
    mask = added(causal(queries, keys)) if queries <= keys else None
    network = attention(mask, 6, queries, keys, groups=groups)
    for options in [], SMALL:
        assert is_one_kernel(check(network, family, *options))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tile_of_hidden_keys_makes_no_nans(family):
    hidden = np.where(np.arange(300) < 200, -np.inf, 0).astype(np.float32)
    assert is_one_kernel(check(attention(added(hidden)), family, *TILES))


@pytest.mark.parametrize("family", FAMILIES)
def test_long_attention_moves_little_more_than_its_operands(family):
    save(attention(heads=8, queries=8192, keys=8192, size=64, dtype=np.float16).model)
    timing = report("profile", MODEL, "-t", family)
    assert timing["dram_bytes"] <= 2 * 4 * (8 * 8192 * 64 * 2)
    assert timing["macs"] == 2 * 8 * 8192 * 8192 * 64
    apart = report("profile", MODEL, "-t", family, "--disable", "attention")
    assert timing["cycles"] < apart["cycles"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_causal_mask_is_not_stored(family):
    save(attention(added(causal(2048, 2048)), queries=2048, keys=2048, size=64).model)
    assert report("compile", MODEL, "-t", family)["constant_bytes"] < 2048 * 16


@pytest.mark.parametrize("axis", [-1, -2])
def test_weights_that_are_needed_or_across_the_queries_are_stored(axis):
    b = Builder()
    q, k, v = (b.input(name, b.normal(2, 40, 40)) for name in "qkv")
    weights = b.op("Softmax", b.op("MatMul", q, k, name="scores"), axis=axis, name="softmax")
    mix = b.op("MatMul", weights, v, name="mix")
    network = b.finish(mix, weights) if axis == -1 else b.finish(mix)
    assert not is_one_kernel(check(network, "systolic"))


SIMT_MACHINES = {
    "wide warps": ["cores.warp=64"],
    "narrow warps": ["cores.warp=8"],
    "warps narrower than the matrix unit": ["cores.warp=4"],
    "an odd matrix unit": ["matrix.shape=12x8x8"],
    "few registers": ["cores.registers=64KiB"],
    "little shared memory": ["scratchpad.size=12KiB"],
}


@pytest.mark.parametrize("machine", SIMT_MACHINES)
@pytest.mark.parametrize("size", [7, 48])
def test_other_simt_machines(machine, size):
    network = attention(added(causal(150, 263)), 2, 150, 263, size)
    options = [word for setting in SIMT_MACHINES[machine] for word in ("--set", setting)]
    assert is_one_kernel(check(network, "simt", *options))


@pytest.mark.parametrize("unit", ["matrix", "vector"])
@pytest.mark.parametrize("depth", [1, 3])
def test_simt_counts_only_the_products_before_the_horizon(unit, depth):
    pin = f"mix=m=64,k=32,unit={unit},depth={depth}"
    timing = check(attention(added(causal(300, 300))), "simt", "--tile", pin)
    pairs = 64 * (64 + 128 + 192 + 256) + 44 * 300
    assert timing["macs"] == 2 * 3 * pairs * 20
    assert (timing["matrix_busy_cycles"] > 0) == (unit == "matrix")


def test_a_simt_thread_holds_a_head_of_128():
    network = attention(heads=2, queries=200, keys=200, size=128)
    timing = check(network, "simt")
    assert is_one_kernel(timing)
    assert timing["matrix_busy_cycles"] > 0


@pytest.mark.parametrize(("queries", "is_joined"), [(1, False), (40, False), (2048, True)])
def test_simt_joins_only_where_enough_queries_share_the_work(queries, is_joined):
    save(attention(heads=8, queries=queries, keys=2048, size=64, dtype=np.float16).model)
    assert is_one_kernel(report("profile", MODEL, "-t", "simt")) == is_joined


@pytest.mark.parametrize(("heads", "cores"), [(1, 3), (7, 4), (4, 2)])
@pytest.mark.parametrize("mask", [None, added(causal(515, 515))])
def test_cores_keep_their_own_heads_or_queries(heads, cores, mask):
    b = Builder()
    q, k, v = (b.input(name, b.normal(heads, 515, 16)) for name in "qkv")
    q = b.op("MatMul", q, b.normal(16, 16, scale=0.1))
    scores = b.op("MatMul", q, b.op("Transpose", k, perm=[0, 2, 1]), name="scores")
    weights = b.op("Softmax", mask(b, scores) if mask else scores, axis=-1, name="softmax")
    y = b.op("MatMul", b.op("MatMul", weights, v, name="mix"), b.normal(16, 16))
    machine = ["matrix.rows=16", "matrix.cols=16", f"cores.count={cores}", "dram.latency=40us"]
    machine += ["vector.lanes=16"]  # or one core alone may be faster
    options = [word for setting in machine for word in ("--set", setting)]
    for pin in [], TILES:
        assert is_one_kernel(check(b.finish(y), "systolic", *options, *pin))
    kernels = report("compile", MODEL, "-t", "systolic", *options, "--explain")["explanation"]
    assert [k["fixed_cores"] for k in kernels["kernels"]] == [cores] * 3
