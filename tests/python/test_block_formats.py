"""--precision w8, w4, mxfp8, mxfp4 and nvfp4, and --prune, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from command import FAMILIES, TARGET, attempt, report
from lowering import calibrate, dense, least_sqnr_db
from networks import NETWORKS
from texts import MODEL, normal, run, save, with_constants

BITS = {"w8": 8, "w4": 4, "mxfp8": 8, "mxfp4": 4, "nvfp4": 4}
E4M3, E2M1, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16


def to(dtype, x):
    top = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x, -top, top).astype(dtype).astype(np.float32)


def quantized_block(block, name):
    """The blocks run down the columns."""
    peak = np.abs(block).max(axis=0)
    if name in ("w8", "w4"):
        lowest = -(2 ** (BITS[name] - 1))
        extreme = np.where(block.max(axis=0) < peak, -peak, peak)
        scale = to(BF16, np.where(peak > 0, extreme / lowest, 1))
        return np.clip(np.rint(block / scale), lowest, -lowest - 1) * scale
    if name == "nvfp4":
        scale = to(E4M3, np.maximum(peak / 6, 2**-9))
        return to(E2M1, block / scale) * scale
    dtype, largest_exponent = (E4M3, 8) if name == "mxfp8" else (E2M1, 2)
    scale = np.float32(2) ** (np.frexp(peak)[1] - 1 - largest_exponent)
    return to(dtype, block / scale) * scale


def quantized(w, name, group=128, factor=None):
    """Gives the values, and the factor of the whole tensor."""
    size = {"mxfp8": 32, "mxfp4": 32, "nvfp4": 16}.get(name, group)
    factor = factor or (np.abs(w).max() / np.float32(6 * 448) if name == "nvfp4" else 1)
    blocks = [quantized_block(w[k : k + size] / factor, name) for k in range(0, len(w), size)]
    return np.concatenate(blocks).astype(np.float32), factor


def weights(depth):
    w = normal(depth, 10) * np.logspace(-1, 1, depth, dtype=np.float32)[:, None]
    w[:, 3] = w[:32, 4] = 0
    return w


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("depth", [256, 300])
@pytest.mark.parametrize("name", BITS)
def test_weights_are_quantized_in_blocks_and_converted_to_bf16(name, depth, family):
    x, w = normal(6, depth), weights(depth)
    dense(w)
    (y,) = run({"x": x}, "--precision", name, family=family)
    values, factor = quantized(w, name)
    expected = to(BF16, x).astype(np.float64) @ to(BF16, values) * factor
    np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("group", [32, 50, 0])
def test_the_size_of_a_group_can_be_chosen(group):
    x, w = normal(6, 200), weights(200)
    dense(w)
    (y,) = run({"x": x}, "--precision", "w4", "--group-size", str(group))
    expected = to(BF16, x) @ to(BF16, quantized(w, "w4", group or 200)[0])
    np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("family", ["systolic", "simt"])
@pytest.mark.parametrize("name", ["mxfp8", "mxfp4", "nvfp4"])
def test_a_unit_that_has_the_format_takes_activations_in_it_too(name, family):
    x, w = normal(6, 96), weights(96)
    dense(w)
    options = ["--precision", name, "--set", f"matrix.format[{name}].rate=4"]
    (y,) = run({"x": x}, *options, family=family)
    values, factor = quantized(w, name)
    expected = quantized(x.T, name, factor=1)[0].T.astype(np.float64) @ values * factor
    np.testing.assert_allclose(y, expected, atol=1e-5 * np.abs(expected).max())
    assert "only weights" not in attempt("compile", MODEL, "-t", family, *options).stderr
    assert "only weights" in attempt("compile", MODEL, "-t", family, *options[:2]).stderr


@pytest.mark.parametrize("name", BITS)
def test_values_are_stored_packed(name):
    dense(normal(1024, 512))
    constants = report("compile", MODEL, *TARGET, "--precision", name)["constant_bytes"]
    assert constants * 8 / (1024 * 512) == pytest.approx(BITS[name] + 0.3, abs=0.25)


def test_a_unit_without_fp8_converts_the_weights(tmp_path):
    (tmp_path / "old.xml").write_text(
        """<target family="systolic"><clock frequency="1GHz"/><vector lanes="64"/>
        <matrix rows="16" cols="16"><format input="f16"/></matrix><accumulator size="64KiB"/>
        <scratchpad size="1MiB"/><dram size="1GiB" bandwidth="8GB/s"/></target>"""
    )
    x, w = normal(6, 256), normal(256, 64)
    dense(w)
    (y,) = run({"x": x}, "--precision", "fp8", family="old.xml")
    scale = np.abs(w).max(axis=0) * np.float32(1 / 448)
    expected = to(np.float16, x) @ to(np.float16, to(E4M3, w / scale) * scale)
    np.testing.assert_allclose(y, expected, atol=1e-3)
    profile = report("profile", MODEL, "-t", "old.xml", "--precision", "fp8")
    assert profile["macs_by_type"].keys() == {"f16"}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("name", "least_db"), [("w8", 32), ("w4", 12), ("nvfp4", 12)])
def test_a_network_keeps_the_accuracy_of_its_weights(network, name, least_db):
    model, inputs = NETWORKS[network]()
    save(model)
    assert least_db < least_sqnr_db(inputs, "--precision", name) < least_db + 20


def after_a_norm():
    """Three channels have large gains and larger offsets, as at the end of GPT-2."""
    gains, offsets = np.ones((2, 256), np.float32) * np.float32([[1], [0]])
    gains[[3, 90, 200]], offsets[[3, 90, 200]] = 15, 100
    text = """g (float[64,256] x) => (float[?,?] y) {
        n = LayerNormalization(x, gains, offsets)  y = MatMul(n, w) }"""
    w = normal(256, 40)
    w[[3, 90, 200]] /= 30
    save(with_constants(text, gains=gains, offsets=offsets, w=w))
    return {"x": normal(64, 256)}


@pytest.mark.parametrize("name", ["w4", "w8"])
def test_large_channels_are_protected_with_and_without_calibration(name):
    feeds, options = after_a_norm(), ["--precision", name]
    plain = least_sqnr_db(feeds, *options, "--outliers", "none")
    by_gains = least_sqnr_db(feeds, *options)
    measured = least_sqnr_db(feeds, *options, *calibrate({"x": normal(200, 256)}))
    assert plain + 8 < by_gains < measured


@pytest.mark.parametrize("name", ["int8", "fp8", "nvfp4"])
def test_the_error_of_a_mean_is_added_back(name):
    x = np.tile(normal(1, 64), (6, 1))
    x = np.sign(x) * np.float32(448 / 2)
    dense(normal(64, 20))
    options = ["--precision", name, *calibrate({"x": x})]
    assert least_sqnr_db({"x": x}, *options) > 45


def pruned(w, axis):
    groups = np.moveaxis(w, axis, -1).reshape(-1, 4).copy()
    np.put_along_axis(groups, np.argsort(-np.abs(groups), kind="stable")[:, 2:], 0, axis=1)
    return np.moveaxis(groups.reshape(np.moveaxis(w, axis, -1).shape), -1, axis)


@pytest.mark.parametrize("family", FAMILIES)
def test_pruning_keeps_the_two_largest_of_four(family):
    text = """g (float[6,64] x, float[1,8,5,5] i)
        => (float[?,?] y, float[?,?] z, float[?,?,?,?] c) {
        y = MatMul(x, w)  z = Gemm<transB=1>(v, x)  c = Conv(i, k) }"""
    w, v, k = np.rint(2 * normal(64, 9)), normal(3, 64), normal(4, 8, 3, 3)
    feeds = {"x": normal(6, 64), "i": normal(1, 8, 5, 5)}
    save(with_constants(text, w=pruned(w, 0), v=pruned(v, 1), k=pruned(k, 1)))
    expected = run(feeds, "-O0")
    save(with_constants(text, w=w, v=v, k=k))
    for got, want in zip(run(feeds, "--prune", "2:4", family=family), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


def test_pruning_leaves_quantized_weights_and_says_so():
    text = """g (float[6,64] x) => (float[?,?] y) {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
        v = DequantizeLinear(w, s, z)  y = MatMul(d, v) }"""
    w = np.clip(128 + 40 * normal(64, 9), 0, 255).astype(np.uint8)
    save(with_constants(text, w=w, s=np.float32(1 / 32), z=np.uint8(128)))
    assert least_sqnr_db({"x": normal(6, 64)}, "--prune", "2:4") > 100
    assert "not pruned" in attempt("profile", MODEL, *TARGET, "--prune", "2:4").stderr


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("columns", [9, 128])
def test_pruning_leaves_weights_that_are_dequantized_at_compile_time(columns, level):
    text = """g (float[6,64] x) => (float[?,?] y) {
        v = DequantizeLinear(w, s)  y = MatMul(x, v) }"""
    save(with_constants(text, w=np.int8(20 * normal(64, columns)), s=np.float32(1 / 32)))
    assert least_sqnr_db({"x": normal(6, 64)}, "--prune", "2:4", level) > 100
    assert "not pruned" in attempt("profile", MODEL, *TARGET, "--prune", "2:4", level).stderr


@pytest.mark.parametrize("name", BITS)
def test_a_model_of_f16_takes_each_format(name):
    text = "g (float16[6,64] x) => (float16[?,?] y) { y = MatMul(x, w) }"
    save(with_constants(text, w=normal(64, 9).astype(np.float16)))
    assert least_sqnr_db({"x": normal(6, 64).astype(np.float16)}, "--precision", name) > 15
