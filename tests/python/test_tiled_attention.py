"""Attention as one kernel: results stay those of ONNX Runtime, and the scores stay on chip."""

import numpy as np
import pytest

from command import Word, report
from graphs import assert_close, onnx_runtime
from networks import Builder, Network
from texts import MODEL, run, save

FAMILIES = ["systolic"]
SMALL = ["--set", "scratchpad.size=96KiB"]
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
