"""--precision: what is rounded and what is not, against NumPy."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from command import FAMILIES, TARGET, attempt, refusal, report, succeed
from graphs import assert_close, onnx_runtime
from networks import NETWORKS
from texts import MODEL, normal, parse, refused, run, save, with_constants

FORMATS = ["bf16", "f16", "tf32"]
each_format = pytest.mark.parametrize("precision", FORMATS)
each_family = pytest.mark.parametrize("family", FAMILIES)
LOWEST = np.finfo(np.float32).min


def rounded(x, precision):
    """To nearest, ties to even. tf32 has the 11 digits of f16 and the range of f32."""
    if precision == "tf32":
        fraction, exponent = np.frexp(x.astype(np.float64))
        return np.ldexp(np.rint(fraction * 2**11), exponent - 11)
    return x.astype(ml_dtypes.bfloat16 if precision == "bf16" else np.float16).astype(np.float64)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def product(w, rows=5):
    return with_constants(
        f"g (float[{rows},?] x) => (float[?,?] y) {{ [dense] y = MatMul(x, w) }}", w=w
    )


@each_family
@each_format
def test_operands_are_rounded_once_and_sums_are_not(precision, family):
    x, w = normal(5, 700), normal(700, 9)
    save(product(w))
    (y,) = run({"x": x}, "--precision", precision, family=family)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, rounded(x, precision) @ rounded(w, precision), atol=2e-4)
    assert np.abs(y - x @ w).max() > 4e-3
    profile = report("profile", MODEL, "-t", family, "--shape=x=5x700", "--precision", precision)
    assert profile["macs_by_type"] == {precision: 5 * 700 * 9}


@each_family
@each_format
def test_ties_go_to_even(precision, family):
    x = (1 + np.arange(4096) / 4096).astype(np.float32).reshape(-1, 2) * np.float32([1, -64])
    save(product(np.eye(2, dtype=np.float32), len(x)))
    (y,) = run({"x": x}, "--precision", precision, family=family)
    np.testing.assert_array_equal(y, rounded(x, precision))


@each_family
@each_format
def test_a_depthwise_convolution(precision, family):
    x, w = normal(1, 20, 9, 9), normal(20, 1, 3, 3)
    text = """g (float[1,20,9,9] x) => (float[1,20,9,9] y)
              { y = Conv<group=20, pads=[1,1,1,1]>(x, w) }"""
    narrow = [rounded(v, precision).astype(np.float32) for v in (x, w)]
    expected = onnx_runtime(with_constants(text, w=narrow[1]), {"x": narrow[0]})
    save(with_constants(text, w=w))
    assert_close(run({"x": x}, "--precision", precision, family=family), expected)


@each_format
def test_norms_and_softmaxes_stay_wide(precision):
    """A mean far from zero would drown these rows in any narrow format."""
    x, w = 100 + normal(4, 64) / 8, normal(64, 64) / 8
    text = """g (float[4,64] x) => (float[4,64] n, float[4,64] p, float[4,64] y)
              { a = Abs(x) n = LayerNormalization(a, gain) p = Softmax(a) y = MatMul(a, w) }"""
    model = with_constants(text, w=w, gain=np.ones(64, np.float32))
    save(model)
    n, p, _ = run({"x": x}, "--precision", precision)
    wide = x.astype(np.float64)
    centred = wide - wide.mean(-1, keepdims=True)
    np.testing.assert_allclose(n, centred / np.sqrt(centred.var(-1)[:, None] + 1e-5), atol=1e-3)
    np.testing.assert_allclose(p, softmax(wide), rtol=1e-4)


@each_format
def test_an_input_and_an_output_stay_exact_for_their_other_users(precision):
    x = normal(4, 8)
    text = """g (float[4,8] x) => (float[4,8] a, float[4,8] b, float[4,8] y)
              { a = Neg(x) b = Abs(a) p = MatMul(a, w) q = MatMul(x, w) y = Add(p, q) }"""
    save(with_constants(text, w=normal(8, 8)))
    a, b, _ = run({"x": x}, "--precision", precision)
    np.testing.assert_array_equal([a, b], [-x, np.abs(x)])


@each_format
def test_the_angles_of_a_rotary_embedding_stay_wide(precision):
    frequencies, positions = np.float32([[1], [0.1]]), np.float32([[4099, 30001]])
    text = "g (float[1,2] x) => (float[2,2] y) { a = MatMul(w, x) y = Sin(a) }"
    save(with_constants(text, w=frequencies))
    assert_close(run({"x": positions}, "--precision", precision), [np.sin(frequencies * positions)])


@each_family
@each_format
@pytest.mark.parametrize(
    "masking",
    ["m = Mul(hidden, lowest) z = Add(s, m)", "z = Where(hides, lowest, s)", "z = Add(s, bias)"],
)
def test_masks_of_the_lowest_float(masking, precision, family):
    """The first query sees no key, and so all of them alike."""
    hides = np.triu(np.ones((6, 6), bool))
    text = f"""g (float[6,8] x, float[6,6] hidden) => (float[6,8] y) {{
                 t = Transpose(x) s = MatMul(x, t) {masking} p = Softmax(z) y = MatMul(p, x) }}"""
    save(with_constants(text, lowest=LOWEST, hides=hides, bias=hides * LOWEST))
    x = normal(6, 8) / 2
    (y,) = run(
        {"x": x, "hidden": hides.astype(np.float32)}, "--precision", precision, family=family
    )
    np.testing.assert_allclose(y, softmax(np.where(hides, LOWEST, x @ x.T)) @ x, atol=2.0**-6)


def test_a_constant_that_overflows_f16_is_reported_with_its_node():
    w = normal(4, 3)
    w[2, 1] = -65520
    message = refused(product(w), "--shape=x=5x4", "--precision", "f16")
    assert all(part in message for part in ('"dense"', "-65520", "overflows f16", "bf16"))
    w[2, 1] = -65519  # rounds to the largest f16
    save(product(w))
    (y,) = run({"x": np.eye(5, 4, dtype=np.float32)}, "--precision", "f16")
    assert y[2, 1] == -65504


@pytest.mark.parametrize(("largest", "overflows"), [(65, False), (66, True)])
def test_a_quantized_weight_that_overflows_f16_is_reported(largest, overflows):
    w = np.ones((64, 64), np.int8)
    w[2, 1] = largest
    text = """g (float[5,64] x) => (float[5,64] y) {
                d = DequantizeLinear(w, scale) [dense] y = MatMul(x, d) }"""
    model = with_constants(text, w=w, scale=np.float32(1000))
    if overflows:
        assert "holds 66000, which overflows f16" in refused(model, "--precision", "f16")
    else:
        save(model)
        (y,) = run({"x": np.eye(5, 64, dtype=np.float32)}, "--precision", "f16")
        assert y[2, 1] == np.float16(65000)


def test_so_is_one_that_overflows_only_once_it_is_folded():
    text = """g (float[1,2,4] x) => (float[1,2,4] y) { v = Mul(w, s) [filter] y = Conv(x, v) }"""
    model = with_constants(text, w=np.full((2, 2, 1), 300, np.float32), s=np.float32(300))
    assert '"filter"' in refused(model, "--precision", "f16")


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_the_largest_float_stays_finite_in_the_formats_of_its_range(precision):
    save(product(np.float32([[LOWEST], [1]]), 2))
    (y,) = run({"x": np.float32([[0, 2], [1, 0]])}, "--precision", precision)
    np.testing.assert_allclose(y, [[2], [LOWEST]], rtol=2.0**-7)


@each_family
def test_a_loop_carries_its_state_wide(family):
    x, w = normal(4, 8), normal(8, 8) / 64
    model = parse("""g (float[4,8] x, float[8,8] w, int64 n) => (float[4,8] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[4,8] h) => (bool on, float[4,8] k) {
            on = Identity(go) p = MatMul(h, w) k = Add(h, p) }> }""")
    save(model)
    (y,) = run({"x": x, "w": w, "n": np.array(3)}, "--precision", "bf16", family=family)
    for _ in range(3):
        x = x + rounded(x, "bf16") @ rounded(w, "bf16")
    np.testing.assert_allclose(y, x, atol=1e-5)


@each_family
def test_tf32_survives_dumps_and_assembly(family):
    save(product(normal(4, 3)))
    options = ["-t", family, "--precision", "tf32"]
    succeed("compile", MODEL, "--shape=x=5x4", *options, "--dump-ir", "ir", "-o", "a.kiln")
    for dump in Path("ir").glob("*.kir"):
        succeed("verify", dump, *options)
    succeed("disasm", "a.kiln", "-o", "a.kasm")
    succeed("asm", "a.kasm", "-o", "b.kiln")
    assert report("profile", "b.kiln")["macs_by_type"] == {"tf32": 5 * 4 * 3}


def saved_network(name):
    network = NETWORKS[name]()
    onnx.save(network.model, MODEL)
    np.savez("in.npz", **network.inputs)
    return network


@each_format
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_verify(name, precision):
    saved_network(name)
    family = FAMILIES[(FORMATS.index(precision) + len(name)) % len(FAMILIES)]
    result = report("verify", MODEL, "-t", family, "-i", "in.npz", "--precision", precision)
    for output in result["outputs"]:
        assert output["largest_error"] <= 0.05 * output["largest_value"]


@each_family
@each_format
def test_every_simd_level_gives_the_same_bits(precision, family, monkeypatch):
    """Some weights are so small that bf16 flushes their sums."""
    w = normal(24, 24, 3, 3) * np.logspace(0, -40, 24, dtype=np.float32).reshape(24, 1, 1, 1)
    text = """g (float[1,24,12,12] x) => (float[1,24,12,12] c, float[1,24,8,8] y) {
                c = Conv<pads=[1,1,1,1]>(x, w) d = Conv<group=24>(c, taps)
                p = MaxPool<kernel_shape=[3,3]>(d) t = Transpose<perm=[0,1,3,2]>(p)
                y = MatMul(p, t) }"""
    save(with_constants(text, w=w, taps=normal(24, 1, 3, 3)))
    results = []
    for level in ("scalar", "avx512"):
        monkeypatch.setenv("KILN_SIMD", level)
        outputs = run({"x": normal(1, 24, 12, 12)}, "--precision", precision, family=family)
        results.append([y.tobytes() for y in outputs])
    assert results[0] == results[1]


def test_the_tensors_between_layers_are_narrow_and_need_no_kernel_of_their_own():
    text = """g (float[1,16,32,32] x) => (float[1,16,15,15] y) {
                a = Relu(x) b = Conv(a, w) c = Relu(b) d = Conv<pads=[1,1,1,1]>(c, w) e = Add(d, c)
                f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)
                y = Conv<pads=[1,1,1,1]>(f, w) }"""
    save(with_constants(text, w=normal(16, 16, 3, 3)))
    wide, narrow = (
        report("profile", MODEL, *TARGET, "-O1", "--precision", p) for p in ("f32", "bf16")
    )
    assert len(narrow["kernels"]) == len(wide["kernels"])
    ends = 4 * 16 * (32 * 32 + 15 * 15)
    assert narrow["dram_bytes"] - ends <= 0.55 * (wide["dram_bytes"] - ends)


def test_verify_measures_what_rounding_does_to_this_model():
    x, w = normal(5, 64), normal(64, 9)
    save(product(w))
    np.save("x.npy", x)
    (output,) = report("verify", MODEL, *TARGET, "-i", "x.npy", "--precision", "bf16")["outputs"]
    y = rounded(rounded(x, "bf16") @ rounded(w, "bf16"), "bf16")
    assert output["rounding_error"] == pytest.approx(np.abs(y - x @ w).max(), rel=1e-3)
    assert report("verify", MODEL, *TARGET, "-i", "x.npy")["outputs"][0]["rounding_error"] == 0


def test_verify_fails_when_an_activation_overflows_f16():
    save(product(normal(4, 3)))
    np.save("x.npy", normal(5, 4) * 1e6)
    done = attempt("verify", MODEL, *TARGET, "-i", "x.npy", "--precision", "f16", "--json")
    assert (done.returncode, json.loads(done.stdout)["matches"]) == (1, False)


def test_an_unknown_precision_lists_the_known():
    save(product(normal(4, 3)))
    message = refusal("compile", MODEL, *TARGET, "--precision", "fp6", status=2)
    assert "f32, tf32, bf16, f16, int16, int8, fp8" in message


def test_tf32_is_no_type_of_an_input():
    model = product(normal(4, 3))
    assert "tf32" in refused(model, "--shape=x=tf32:5x4")
    model.graph.input[0].type.tensor_type.elem_type = 48
    assert refused(model, "--shape=x=5x4")


def test_the_part_that_no_product_reads_stays_wide():
    x, w = normal(8, 64), normal(32, 5)
    x[:, 32:] *= 1e6
    body = "p = Neg(x) a, b = Split<axis=1, num_outputs=2>(p) y = MatMul(a, w) z = Neg(b)"
    save(with_constants(f"g (float[8,64] x) => (float[?,?] y, float[?,?] z) {{ {body} }}", w=w))
    np.testing.assert_array_equal(run({"x": x}, "--precision", "f16")[1], x[:, 32:])


def test_a_count_that_a_product_reads_too_stays_exact():
    x = np.arange(1000, 1064, dtype=np.float32).reshape(1, 64)
    body = "p = Neg(x) y = MatMul(p, w) i = Cast<to=7>(p)"
    text = f"g (float[1,64] x) => (float[?,?] y, int64[?,?] i) {{ {body} }}"
    save(with_constants(text, w=normal(64, 3)))
    np.testing.assert_array_equal(run({"x": x}, "--precision", "bf16")[1], -x)


@pytest.mark.parametrize(("precision", "size"), [("f16", 1e5), ("f32", 1e37)])
def test_a_scale_that_prevents_overflow_stays_in_front(precision, size):
    feeds = {"x": np.full((64, 64), size, np.float32), "w": np.ones((64, 64), np.float32)}
    body = "s = Mul(x, c) y = MatMul(s, w)"
    text = f"g (float[64,64] x, float[64,64] w) => (float[?,?] y) {{ {body} }}"
    save(with_constants(text, c=np.float32(1 / 16)))
    np.testing.assert_allclose(run(feeds, "--precision", precision)[0], 4 * size, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-7, 1e6])
def test_a_channel_scale_is_not_folded_into_f16_weights(scale):
    x, w = normal(1, 4, 6, 6), normal(3, 4, 3, 3)
    text = "g (float[1,4,6,6] x) => (float[?,?,?,?] y) { c = Conv(x, w) y = Mul(c, s) }"
    model = with_constants(text, w=w, s=np.full((3, 1, 1), scale, np.float32))
    save(model)
    (expected,), (got,) = onnx_runtime(model, {"x": x}), run({"x": x}, "--precision", "f16")
    np.testing.assert_allclose(got, expected, atol=2e-3 * abs(expected).max())
