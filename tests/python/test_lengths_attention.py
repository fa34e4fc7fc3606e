"""The fused attention operators with run-time lengths, against ONNX Runtime."""

from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import FAMILIES, TARGET, refusal, report, succeed
from decoders import open_session, step_inputs
from graphs import Graph, angles, assert_close, onnx_runtime
from runs import PROGRAM, run_program, step
from texts import MODEL, normal, refused, save, with_constants

HEADS, SIZE = 4, 16
HIDDEN = HEADS * SIZE

# A model is built for these, and every dimension of such a size becomes the symbol.
SYMBOLS = {5: "batch", 7: "tokens", 11: "past", 18: "total", 10: "ends"}
RANGES = {
    "batch": "1..5",
    "tokens": "1..7",
    "past": "0..11",
    "total": "past+tokens",
    "ends": "batch+batch",
}
RUNS = [(5, 1, 11), (2, 3, 0), (1, 7, 11), (3, 1, 9)]


def padding_mask(g, batch, keys, dtype):
    return g.feed((np.arange(batch * keys).reshape(batch, keys) + 1) % 4 > 0, dtype)


def standard_attention(g, batch, tokens, past):
    q, k, v = (g.input(batch, tokens, size) for size in (HIDDEN, 2 * SIZE, 2 * SIZE))
    pasts = [g.input(batch, 2, past, SIZE) for _ in range(2)]
    heads = {"q_num_heads": HEADS, "kv_num_heads": 2}
    seen = g.feed(g.random(batch, 1, tokens, past + tokens, dtype=np.uint8) > 3)
    for is_causal, mask in [(1, ""), (0, seen), (1, g.input(tokens, past + tokens))]:
        g.add("Attention", q, k, v, mask, *pasts, is_causal=is_causal, outputs=3, **heads)
    g.add("Attention", q, k, v, "", "", "", g.feed(1 + np.arange(batch) % tokens), **heads)


def rotary_embeddings(g, batch, tokens, _):
    positions = g.feed(g.random(batch, tokens, dtype=np.uint8), np.int64)
    tables = angles(g, 12, SIZE // 2)
    for x in (g.input(batch, HEADS, tokens, SIZE), g.input(batch, tokens, HIDDEN)):
        g.add("RotaryEmbedding", x, *tables, positions, num_heads=HEADS)
        own = [g.feed(table) for table in angles(g, batch, tokens, 3)]
        g.add("RotaryEmbedding", x, *own, num_heads=HEADS, rotary_embedding_dim=6, interleaved=1)
        for where in (positions, g.feed([12 - tokens])):  # the padding lies beyond the tables
            g.add("com.microsoft.RotaryEmbedding", x, where, *tables)


def runtime_attention(g, batch, tokens, past):
    x, weights, bias = g.input(batch, tokens, 12), g.random(12, 3 * HIDDEN) / 4, normal(3 * HIDDEN)
    cache, total = g.input(2, batch, HEADS, past, SIZE), past + tokens
    ends = total - np.arange(batch) % 2
    masks = [g.feed(mask, np.int32) for mask in (ends, [*ends, *[1] * batch])]
    for mask, is_causal in zip(
        [*masks, padding_mask(g, batch, total, np.int32)], [1, 0, 0], strict=True
    ):
        attributes = {"num_heads": HEADS, "unidirectional": is_causal, "outputs": 2}
        g.add("com.microsoft.Attention", x, weights, bias, mask, cache, **attributes)


def multi_head_attention(g, batch, tokens, past):
    op, total = "com.microsoft.MultiHeadAttention", past + tokens
    q, k, v = (g.input(batch, tokens, HIDDEN) for _ in range(3))
    pasts = [g.input(batch, HEADS, past, SIZE) for _ in range(2)]
    masks = [padding_mask(g, batch, total, np.int32), g.input(1, HEADS, tokens, total)]
    g.add(op, q, k, v, normal(3 * HIDDEN), *masks, *pasts, num_heads=HEADS, outputs=3)
    g.add(op, q, k, v, "", "", "", *pasts, num_heads=HEADS, unidirectional=1, outputs=3)
    other = g.input(batch, total, HIDDEN)
    g.add(op, q, other, other, num_heads=HEADS)


def group_query_attention(g, batch, tokens, past):
    """In a step of one token, the sequences have different lengths."""
    op, total = "com.microsoft.GroupQueryAttention", past + tokens
    bias = g.input(1, HEADS, tokens, total)
    counted = g.add("Cast", g.add("Shape", bias, start=3), to=onnx.TensorProto.INT32)
    last = g.feed(total - 1 - np.arange(batch) * (tokens == 1), np.int32)
    fresh = [g.input(batch, tokens, heads * SIZE) for heads in (HEADS, 2, 2)]
    pasts = [g.input(batch, 2, past, SIZE) for _ in range(2)]
    packed, tables = [g.input(batch, tokens, 8 * SIZE), "", ""], angles(g, 18, SIZE // 2)
    positions = g.feed(g.random(batch, tokens, dtype=np.uint8), np.int64)
    heads = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3, "do_rotary": 1}
    g.add(op, *fresh, *pasts, last, counted, *tables, positions, bias, normal(HEADS), **heads)
    given = g.feed(total, np.int32)
    g.add(op, *packed, *pasts, last, given, *tables, local_window_size=3, **heads)
    buffers = [g.input(batch, 2, 20, SIZE) for _ in range(2)]
    g.add(op, *fresh, *buffers, last, counted, *tables, **heads)


def embeddings(g, batch, tokens, _):
    ids = g.feed(g.random(batch, tokens, dtype=np.uint8), np.int32)
    tables = [normal(10, 12), normal(7, 12), "", normal(12), normal(12)]
    for mask in ("", g.feed(np.arange(tokens) <= np.arange(batch)[:, None], np.int32)):
        g.add("com.microsoft.EmbedLayerNormalization", ids, "", *tables, mask, outputs=2)


BUILDERS = [
    standard_attention,
    rotary_embeddings,
    runtime_attention,
    multi_head_attention,
    group_query_attention,
    embeddings,
]


def build(builder, sizes):
    g = Graph(24)
    builder(g, *sizes)
    return g


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("builder", BUILDERS)
def test_an_operator_takes_every_length(builder, family):
    model = build(builder, (5, 7, 11)).model()
    dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
    for dim in dims:
        if dim.dim_value in SYMBOLS:
            dim.dim_param = SYMBOLS[dim.dim_value]
    ranges = sorted({f"--dim={d.dim_param}={RANGES[d.dim_param]}" for d in dims if d.dim_param})
    succeed("compile", save(model), "-t", family, *ranges, "-o", PROGRAM)
    for sizes in RUNS:
        feeds = build(builder, sizes).feeds
        assert_close(run_program(feeds), onnx_runtime(model, feeds))


@pytest.mark.parametrize(
    ("shape", "node", "axis"),
    [
        ("1,2,3,n", "Attention(x, x, x)", 3),
        ("1,n,3,4", "Attention(x, x, x)", 1),
        ("1,3,n", "com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x)", 2),
    ],
)
def test_the_heads_and_their_size_must_be_fixed(shape, node, axis):
    text = f"g (float[{shape}] x) => (y) {{ y = {node} }}"
    assert f"a fixed size along axis {axis}" in refused(text, "--dim", "n=2..8", opset=24)


# The attention of a decoder's layer, from q, k and v to a and the cache.
CACHE = '"past_key_values.0.key", "past_key_values.0.value"'
RESULTS = 'a, "present.0.key", "present.0.value"'
LAYERS = {
    "GroupQueryAttention": f"""
        sums = ReduceSum(attention_mask, one)
        ends = Sub(sums, one)
        last = Cast<to = 6>(ends)
        shape = Shape(attention_mask)
        length = Gather(shape, second)
        total = Cast<to = 6>(length)
        {RESULTS} = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 4,
            do_rotary = 1>(q, k, v, {CACHE}, last, total, cos, sin)""",
    "MultiHeadAttention": f"""
        mask = Cast<to = 6>(attention_mask)
        rq = com.microsoft.RotaryEmbedding(q, position_ids, cos, sin)
        rk = com.microsoft.RotaryEmbedding(k, position_ids, cos, sin)
        {RESULTS} = com.microsoft.MultiHeadAttention<num_heads = 4, unidirectional = 1>(
            rq, rk, v, "", mask, "", {CACHE})""",
    "Attention": f"""
        rq = RotaryEmbedding<num_heads = 4>(q, cos, sin, position_ids)
        rk = RotaryEmbedding<num_heads = 4>(k, cos, sin, position_ids)
        {RESULTS} = Attention<q_num_heads = 4, kv_num_heads = 4, is_causal = 1>(
            rq, rk, v, "", {CACHE})""",
}
CACHE_BYTES_PER_TOKEN = 2 * HIDDEN * 4


def save_decoder(layer):
    def caches(name, rows):
        return ", ".join(f'float[batch,4,{rows},16] "{name}.0.{x}"' for x in ("key", "value"))

    text = f"""g (int64[batch,sequence] input_ids, int64[batch,total] attention_mask,
                  int64[batch,sequence] position_ids, {caches("past_key_values", "past")})
        => (logits, {caches("present", "total")}) {{
        x = Gather(table, input_ids)
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        {LAYERS[layer]}
        logits = MatMul(a, wo)
    }}"""
    weights = dict(zip(["wq", "wk", "wv", "wo"], normal(4, HIDDEN, HIDDEN) / 8, strict=True))
    cos, sin = angles(Graph(), 4096, SIZE // 2)
    constants = {"table": normal(20, HIDDEN), "one": [1], "second": np.int64(1)}
    return open_session(save(with_constants(text, 24, cos=cos, sin=sin, **weights, **constants)))


def check_step(session, feeds, entry):
    expected = session.run(None, feeds)
    succeed(*step(feeds, "--entry", entry))
    assert_close([np.load("out/output_0.npy"), *np.load("state.npz").values()], expected)
    return expected[1:]


@pytest.mark.parametrize(("layer", "family"), list(product(LAYERS, FAMILIES)))
def test_a_decoder_keeps_its_cache_as_state(layer, family):
    session, cache = save_decoder(layer), None
    succeed("compile", MODEL, "-t", family, "--dim", "past=0..11", "-o", PROGRAM)
    for count, entry in [(5, "prefill"), (1, "decode"), (3, "prefill"), (1, "decode")]:
        tokens = np.random.default_rng(count).integers(0, 20, (1, count))
        cache = check_step(session, step_inputs(session, tokens, cache), entry)


@pytest.mark.parametrize(("how", "batch"), [("tensor", 1), ("tensor", 2), ("data", 2)])
@pytest.mark.parametrize("layer", LAYERS)
def test_chips_share_out_the_cache(layer, how, batch):
    session = save_decoder(layer)
    options = [MODEL, *TARGET, "--dim", "past=0..255", "--dim", f"batch={batch}"]
    one = report("compile", *options)
    two = report("compile", *options, "--chips", "2", "--parallel", how, "-o", PROGRAM)
    assert two["state_bytes"] == one["state_bytes"] // 2
    for count, entry in [(5, "prefill"), (1, "decode")]:
        feeds = step_inputs(session, np.arange(batch * count).reshape(batch, count))
        given = {name: x for name, x in feeds.items() if "past" not in name}
        assert_close(run_program(given, "--entry", entry), session.run(["logits"], feeds))


@pytest.mark.parametrize(("layer", "family"), list(product(LAYERS, ["systolic", "simt"])))
def test_a_step_reads_the_cache_once_and_only_as_far_as_it_is_filled(layer, family):
    save_decoder(layer)
    succeed(
        "compile",
        MODEL,
        "-t",
        family,
        "--dim",
        "past=0..4000",
        "--dim",
        "sequence=1",
        "-o",
        PROGRAM,
    )
    few, many = (report("profile", PROGRAM, "--length", f"past={past}") for past in (0, 2048))
    assert many["macs"] - few["macs"] == 2048 * 2 * HIDDEN
    assert 0.9 < (many["dram_bytes"] - few["dram_bytes"]) / (2048 * CACHE_BYTES_PER_TOKEN) < 1.2


def test_grouped_sequences_of_a_batch_may_differ_in_length():
    session = save_decoder("GroupQueryAttention")
    succeed("compile", MODEL, *TARGET, "--dim", "past=0..11", "--dim", "batch=1..3", "-o", PROGRAM)
    cache = check_step(session, step_inputs(session, [[1, 2, 3, 4], [5, 6, 7, 8]]), "prefill")
    feeds = step_inputs(session, [[9], [10]], cache)
    feeds["attention_mask"][1, 2:4] = 0
    check_step(session, feeds, "decode")


def test_a_single_grouped_sequence_must_go_on_from_the_end_of_its_cache():
    session = save_decoder("GroupQueryAttention")
    succeed("compile", MODEL, *TARGET, "--dim", "past=0..11", "-o", PROGRAM)
    cache = check_step(session, step_inputs(session, [[1, 2, 3, 4]]), "prefill")
    before, feeds = Path("state.npz").read_bytes(), step_inputs(session, [[9]], cache)
    feeds["attention_mask"][0, 3] = 0
    assert "out of range" in refusal(*step(feeds, "--entry", "decode"))
    assert Path("state.npz").read_bytes() == before
