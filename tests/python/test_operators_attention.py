"""Attention in all its spellings, against ONNX Runtime, or ONNX's reference where that has no
kernel. Each test puts many nodes in one model."""

from itertools import product

import numpy as np
import onnx
import pytest

from command import FAMILIES
from graphs import Graph, KilnError, angles, assert_close, compile_and_run, onnx_runtime, reference
from texts import run, save

BATCH, HEADS, SIZE = 2, 4, 16
HIDDEN = HEADS * SIZE


def test_attention(tmp_path):
    g = Graph(24)
    for groups, is_causal, past, mask in product([1, 4], [0, 1], [0, 3], ["", "bool", "float"]):
        keys = 5 + past
        masks = {
            "bool": g.feed(np.arange(5 * keys).reshape(5, keys) % keys % 3 != 1),
            "float": g.input(BATCH, 1, 5, keys),
        }
        pasts = [g.input(BATCH, groups, past, size) if past else "" for size in (SIZE, 6)]
        q, k, v = (g.input(BATCH, 5, size) for size in (HIDDEN, groups * SIZE, groups * 6))
        heads = {"q_num_heads": HEADS, "kv_num_heads": groups}
        operands = [q, k, v, masks.get(mask, ""), *pasts]
        g.add("Attention", *operands, is_causal=is_causal, outputs=3 if past else 1, **heads)
    q, k, v = g.input(BATCH, HEADS, 3, SIZE), g.input(BATCH, 2, 7, SIZE), g.input(BATCH, 2, 7, 5)
    for mode in range(4):
        extra = {"softcap": 1.5, "scale": 0.4, "qk_matmul_output_mode": mode}
        g.add("Attention", q, k, v, g.input(3, 7), outputs=4, **extra)
    g.add("Attention", q, k, v, "", "", "", g.feed([2, 7]))
    g.check(tmp_path)


def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    g = Graph(24)
    q, k, v = (g.input(1, 2, 3, 4) for _ in range(3))
    g.add("Attention", q, k, v, g.feed(np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], bool)))
    expected = onnx_runtime(g.model(), g.feeds)
    assert not expected[0][:, :, 1].any()
    g.check(tmp_path, expected)


def test_rotary_embeddings(tmp_path):
    g = Graph(23)
    positions = g.feed([[4, 0, 8], [1, 2, 3]])
    shapes = [(BATCH, HEADS, 3, SIZE), (BATCH, 3, HIDDEN)]
    for shape, interleaved, span in product(shapes, [0, 1], [0, 6]):
        x, pairs = g.input(*shape), (span or SIZE) // 2
        attributes = {"interleaved": interleaved, "rotary_embedding_dim": span, "num_heads": HEADS}
        g.add("RotaryEmbedding", x, *angles(g, 9, pairs), positions, **attributes)
        g.add("RotaryEmbedding", x, *angles(g, BATCH, 3, pairs), **attributes)
        attributes["num_heads"] = HEADS if span else 0
        for where in (positions, g.feed([5])):
            g.add("com.microsoft.RotaryEmbedding", x, where, *angles(g, 9, pairs), **attributes)
    g.check(tmp_path)


def test_causal_conv(tmp_path):
    g = Graph(27)
    for length, taps, has_past in product([1, 9], [1, 4], [False, True]):
        past = g.input(2, 5, taps - 1) if has_past else ""
        operands = [g.input(2, 5, length), g.random(5, 1, taps), g.random(5), past]
        g.add(
            "CausalConvWithState", *operands, activation="silu" if has_past else "none", outputs=2
        )
    g.check(tmp_path, reference(g.model(), g.feeds))


def test_linear_attention(tmp_path):
    g = Graph(27)
    rules = [("linear", 0, 0), ("gated", 2, 0), ("delta", 0, 1), ("gated_delta", 8, 2)]
    for (rule, decays, rates), (length, heads) in product(rules, [(1, 2), (5, 6)]):
        q, k, v = (g.input(3, length, size) for size in (heads * 4, 8, 6))
        decay = g.feed(-abs(g.random(3, length, decays))) if decays else ""
        rate = g.feed(abs(g.random(3, length, rates)) / 4) if rates else ""
        state = g.input(3, 2, 4, 3) if length == 1 else ""
        attributes = {"q_num_heads": heads, "kv_num_heads": 2, "update_rule": rule}
        g.add("LinearAttention", q, k, v, state, decay, rate, outputs=2, **attributes)
    g.check(tmp_path, reference(g.model(), g.feeds))


def runtime_masks(g, queries, keys):
    """One of each kind. The second batch of the last has no key at all."""
    masks = [[keys - 2, keys], [keys, keys - 1, 0, 2], g.random(BATCH, queries, keys, dtype=bool)]
    masks[2][..., 0] = True
    masks.append([np.arange(keys) % 3 != 1, np.zeros(keys)])
    return ["", *(g.feed(mask, np.int32) for mask in masks)]


def test_runtime_attention(tmp_path):
    g = Graph()
    x, weights, bias = g.input(BATCH, 5, 12), g.random(12, 3 * HIDDEN) / 4, g.random(3 * HIDDEN)
    for unidirectional, past in product([0, 1], [0, 3]):
        attributes = {"num_heads": HEADS, "unidirectional": unidirectional}
        cache = g.input(2, BATCH, HEADS, past, SIZE) if past else ""
        for mask in runtime_masks(g, 5, 5 + past):
            operands = [x, weights, bias, mask, cache]
            g.add(
                "com.microsoft.Attention",
                *operands,
                outputs=2,
                mask_filter_value=-30.0,
                **attributes,
            )
    sizes = {"qkv_hidden_sizes": [80, 80, 32], "scale": 0.3}
    for shape in [(BATCH, HEADS, 5, 5), (1, 1, 5, 5)]:
        operands = [x, weights, bias, g.feed([3, 5], np.int32), "", g.input(*shape)]
        g.add("com.microsoft.Attention", *operands, num_heads=HEADS, **sizes)
    g.check(tmp_path)


def test_runtime_attention_beyond_the_cpu_kernel(tmp_path):
    """Rotation, a shared buffer and a square mask, against the same in ONNX's own operators."""
    g, plain = Graph(), Graph(24)
    x, weights, past = (
        g.random(BATCH, 3, 12),
        g.random(12, 3 * HIDDEN) / 4,
        g.random(2, BATCH, HEADS, 9, SIZE),
    )
    square = np.tril(np.ones((BATCH, 1, 12, 12), np.int32))
    operands = [g.feed(x), weights, "", g.feed(square), g.feed(past), "", g.feed([4], np.int32)]
    attributes = {"do_rotary": 1, "rotary_embedding_dim": 8, "past_present_share_buffer": 1}
    g.add("com.microsoft.Attention", *operands, num_heads=HEADS, outputs=2, **attributes)

    q, k, v = (x @ weights).reshape(BATCH, 3, 3, HEADS, SIZE).transpose(2, 0, 3, 1, 4).copy()
    turns = np.exp(1j * np.arange(4, 7)[:, None] / 10000 ** (np.arange(4) / 4))
    for part in (q, k):
        turned = (part[..., :4] + 1j * part[..., 4:8]) * turns
        part[..., :4], part[..., 4:8] = turned.real, turned.imag
    plain.add("Attention", q, k, v, "", *past[..., :4, :], is_causal=1, outputs=3)
    y = reference(plain.model(), {})[0].transpose(0, 2, 1, 3).reshape(BATCH, 3, HIDDEN)
    present = past.copy()
    present[..., 4:7, :] = k, v
    g.check(tmp_path, [y, present])


def test_multi_head_attention(tmp_path):
    g = Graph()
    op, bias = "com.microsoft.MultiHeadAttention", g.random(2 * HIDDEN + 24)
    q, k, v = g.input(BATCH, 5, HIDDEN), g.input(BATCH, 5, HIDDEN), g.input(BATCH, 5, 24)
    for unidirectional, index in product([0, 1], [0, 1, 3, 4]):
        attributes = {
            "num_heads": HEADS,
            "unidirectional": unidirectional,
            "mask_filter_value": -30.0,
        }
        g.add(op, q, k, v, bias, runtime_masks(g, 5, 5)[index], **attributes)
        pasts = [g.input(BATCH, HEADS, 3, SIZE) for _ in range(2)]
        operands = [q, k, k, "", runtime_masks(g, 5, 8)[index], g.input(1, HEADS, 5, 8), *pasts]
        g.add(op, *operands, outputs=3, **attributes)
    cached = [g.input(BATCH, HEADS, 7, SIZE) for _ in range(2)]
    g.add(op, q, *cached, g.random(3 * HIDDEN), num_heads=HEADS, scale=0.1)
    g.add(op, q, k, k, "", "", g.input(1, 1, 5, 12), *cached, num_heads=HEADS, outputs=4)
    model = g.model()
    model.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT  # not inferred
    g.check(tmp_path, onnx_runtime(model, g.feeds))


def test_packed_multi_head_attention(tmp_path):
    g, apart = Graph(), Graph()
    op, packed, bias = (
        "com.microsoft.MultiHeadAttention",
        g.random(BATCH, 5, HEADS, 3, SIZE),
        g.random(3 * HIDDEN),
    )
    q, k, v = (packed[:, :, :, i].reshape(BATCH, 5, HIDDEN) for i in range(3))
    g.add(op, g.feed(packed), "", "", bias, num_heads=HEADS)
    g.add(op, g.feed(q), g.feed(packed[:, :, :, 1:]), num_heads=HEADS)
    apart.add(op, q, k, v, bias, num_heads=HEADS)
    apart.add(op, q, k, v, num_heads=HEADS)
    g.check(tmp_path, onnx_runtime(apart.model(), {}))


def add_group_query(g, length, rows, totals, extra=(), packed=False, known=True, **attributes):
    """`rows` is the size of the past, and `totals` has the number of keys in each batch."""
    batch, total = len(totals), np.int32(max(totals))
    fresh = [g.input(batch, length, heads * SIZE) for heads in (HEADS, 2, 2)]
    if packed:
        fresh = [g.input(batch, length, (HEADS + 4) * SIZE), "", ""]
    pasts = ["" if rows is None else g.input(batch, 2, rows, SIZE) for _ in range(2)]
    lengths = [g.feed(np.array(totals) - 1, np.int32), total if known else g.feed(total)]
    attributes = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3} | attributes
    g.add("com.microsoft.GroupQueryAttention", *fresh, *pasts, *lengths, *extra, **attributes)


# A prompt, a later chunk and a token, with a cache that grows and one that has room to spare.
STEPS = [
    (5, None, [5, 5]),
    (5, 0, [5]),
    (5, 9, [5, 5]),
    (3, 4, [7]),
    (3, 9, [6]),
    (1, 6, [7, 4]),
    (1, 9, [2, 8]),
]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"packed": True, "local_window_size": 2, "softcap": 2.0},
        {"do_rotary": 1, "scale": 0.2, "smooth_softmax": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "packed": True},
    ],
    ids=lambda attributes: "-".join(attributes),
)
def test_group_query_attention(attributes, tmp_path):
    g = Graph()
    tables = angles(g, 12, SIZE // 2) if "do_rotary" in attributes else ()
    for step in STEPS:
        add_group_query(g, *step, tables, **attributes)
    add_group_query(g, 1, 6, [7, 4], tables, known=False, **attributes)
    g.check(tmp_path)


def test_group_query_attention_with_further_operands(tmp_path):
    g = Graph()
    for length, rows, totals in STEPS:
        positions = g.feed(g.random(len(totals), length, dtype=np.uint8), np.int64)
        bias, sinks = g.input(1, HEADS, length, max(totals)), g.random(HEADS)
        extra = [*angles(g, 16, SIZE // 2), positions, bias, sinks]
        add_group_query(g, length, rows, totals, extra, do_rotary=1)
        add_group_query(g, length, rows, totals, causal=0)
        for stage in (1, 2):
            add_group_query(g, length, rows, totals, qk_output=stage, outputs=4)
    g.check(tmp_path)


@pytest.mark.parametrize(("totals", "counts"), [([2, 4], None), ([7, 3], [2, 3])])
def test_group_query_attention_with_padded_queries(totals, counts, tmp_path):
    """What stands for padding, in the output and in the cache, is not specified."""
    g = Graph()
    extra = [*angles(g, 12, SIZE // 2), *([""] * 7 + [g.feed(counts, np.int32)] if counts else [])]
    add_group_query(g, 4, 9, totals, extra, do_rotary=1)

    def in_use(y, key, value):
        rows = [y[i, :count] for i, count in enumerate(counts or totals)]
        return rows + [x[i, :, :total] for x in (key, value) for i, total in enumerate(totals)]

    expected = in_use(*onnx_runtime(g.model(), g.feeds))
    for family in FAMILIES:
        assert_close(in_use(*g.run(tmp_path, family)), expected)


def test_group_query_attention_normalises_heads(tmp_path):
    g, plain = Graph(), Graph()
    weights = [g.random(SIZE), g.random(SIZE)]
    add_group_query(g, 3, 4, [7], [""] * 7 + weights, k_norm_epsilon=0.5)
    add_group_query(plain, 3, 4, [7])
    feeds = dict(g.feeds)
    for name, weight, epsilon in zip(feeds, weights, [1e-6, 0.5], strict=False):
        heads = feeds[name].reshape(3, -1, SIZE)
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight
        feeds[name] = heads.reshape(1, 3, -1)
    g.check(tmp_path, onnx_runtime(plain.model(), feeds))


def test_a_cache_keeps_the_size_that_the_model_declares(tmp_path):
    g = Graph()
    add_group_query(g, 1, 9, [2, 8], known=False)
    model = g.model()
    present = model.graph.output[1]
    present.CopyFrom(
        onnx.helper.make_tensor_value_info(
            present.name, onnx.TensorProto.FLOAT, ["batch", 2, 9, SIZE]
        )
    )
    onnx.save(model, tmp_path / "model.onnx")
    results = compile_and_run(tmp_path / "model.onnx", tmp_path, "systolic", g.feeds)
    assert_close(results, onnx_runtime(model, g.feeds))


@pytest.mark.parametrize(
    ("symbol", "total", "options"),
    [("past", 8, []), ("total", 8, ["--dim", "total=9"]), ("total", 10, [])],
)
def test_a_cache_with_a_symbolic_size(symbol, total, options):
    g = Graph()
    add_group_query(g, 1, 9, [total], known=False)
    model = g.model()
    for values, rows in [(model.graph.input[3:5], "past"), (model.graph.output[1:], symbol)]:
        for value in values:
            shape = [1, 2, rows, SIZE]
            value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, 1, shape))
    save(model)
    assert_close(run(g.feeds, *options), onnx_runtime(model, g.feeds))


def test_a_length_beyond_the_cache_is_an_error(tmp_path):
    g = Graph()
    add_group_query(g, 1, 4, [5])
    g.feeds[list(g.feeds)[-1]][0] = 5
    with pytest.raises(KilnError, match="out of range"):
        g.run(tmp_path, "systolic")
