"""--precision int8, int16 and fp8, against NumPy and ONNX Runtime."""

import json
import re
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from command import FAMILIES, TARGET, attempt, refusal, report, succeed
from lowering import calibrate, dense, least_sqnr_db, sqnr_db
from networks import NETWORKS, Builder
from texts import MODEL, normal, run, save, with_constants

each_family = pytest.mark.parametrize("family", FAMILIES)
INT8 = ["--precision", "int8"]
PLAIN = ["--range-method", "minmax", "--outliers", "none"]


def int8_weights(w):
    scale = np.abs(w).max(axis=0) / 127
    return np.rint(w / scale) * scale


def share(profile, dtype):
    return profile["macs_by_type"].get(dtype, 0) / profile["macs"]


@each_family
def test_int8_has_a_scale_for_each_channel_and_a_zero_point(family):
    x, w = normal(6, 50) + 1, normal(50, 9) * np.logspace(-3, 3, 9, dtype=np.float32)
    dense(w)
    (y,) = run({"x": x}, *INT8, *PLAIN, *calibrate({"x": x}), family=family)
    step = (x.max() - x.min()) / 255
    zero = np.rint(-x.min() / step)
    expected = (np.clip(np.rint(x / step) + zero, 0, 255) - zero) * step @ int8_weights(w)
    np.testing.assert_allclose(y / w.std(axis=0), expected / w.std(axis=0), atol=1e-4)


def test_a_conv_is_padded_with_its_zero_point():
    x = np.random.default_rng(0).integers(-100, 156, (1, 3, 7, 6)).astype(np.float32)
    x.flat[:2] = -100, 155
    w = np.random.default_rng(1).integers(-127, 128, (4, 3, 3, 3)).astype(np.float32)
    w[:, 0, 0, 0] = 127
    text = "g (float[1,3,7,6] x) => (float[?,?,?,?] y) { y = Conv<pads=[1,2,0,1]>(x, w) }"
    save(with_constants(text, w=w))
    assert least_sqnr_db({"x": x}, *INT8, *PLAIN, *calibrate({"x": x})) > 130


@each_family
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    ("precision", "dtype", "least_db"),
    [("int8", "i8", 25), ("int16", "i16", 60), ("fp8", "f8", 14)],
)
def test_a_network_runs_in_the_format(network, precision, dtype, least_db, family):
    model, inputs = NETWORKS[network]()
    save(model)
    options = ["--precision", precision, *calibrate(inputs)]
    assert least_sqnr_db(inputs, *options, family=family) > least_db
    profile = report("profile", MODEL, "-t", family, *options)
    assert share(profile, dtype) > (0.8 if network == "bert" else 0.999)


@pytest.mark.parametrize("level", ["-O0", "-O1"])
@pytest.mark.parametrize("network", NETWORKS)
def test_any_level_quantizes(network, level):
    model, inputs = NETWORKS[network]()
    save(model)
    assert least_sqnr_db(inputs, *INT8, level, *calibrate(inputs)) > 25


def test_tensors_stay_bytes_between_convolutions():
    model, inputs = NETWORKS["resnet"]()
    del model.graph.output[1]
    save(model)
    succeed("compile", MODEL, *TARGET, *INT8, *calibrate(inputs), "--dump-ir", "ir")
    tiles = next(Path("ir").glob("*-tile.kir")).read_text()
    assert set(re.findall(r"tensor @\d+ +(?:temporary|resident) +(\w+)", tiles)) == {"u8"}
    stem = tiles[tiles.index('kernel "Conv_0"', tiles.index("multiply") - 2000) :]
    stem = stem[stem.index("multiply") :].split("kernel")[0]
    assert re.findall(r"map (\w+)", stem) == ["cast", "muladd", "saturate"]


def test_profile_needs_no_calibration_and_says_so():
    model, inputs = NETWORKS["resnet"]()
    save(model)
    assumed = report("profile", MODEL, *TARGET, *INT8)
    calibrated = report("profile", MODEL, *TARGET, *INT8, *calibrate(inputs))
    assert assumed["cycles"] == pytest.approx(calibrated["cycles"], rel=0.02)
    assert any("ranges" in line for line in assumed["assumptions"])
    assert not calibrated["assumptions"]
    assert "--calibrate DIR" in refusal("compile", MODEL, *TARGET, *INT8)


@pytest.mark.parametrize("target", ["systolic", "integer"])
@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("value", [0, 3, -3, 1e-40])
def test_zero_channels_and_constant_activations_are_quantized(value, precision, target):
    w, bias = normal(20, 4), normal(4)
    w[:, 1] = w[3] = 0
    text = "g (float[6,20] x) => (float[?,?] y) { h = Gemm(x, w, b)  y = MatMul(h, v) }"
    save(with_constants(text, w=w, b=bias, v=np.eye(4, dtype=np.float32)))
    x = np.full((6, 20), value, np.float32)
    (y,) = run({"x": x}, "--precision", precision, *calibrate({"x": x}), family=target)
    expected = x @ w + bias
    np.testing.assert_allclose(y, expected, atol=0.03 * np.abs(expected).max())


def test_sums_of_int16_do_not_overflow():
    x, w = np.abs(normal(6, 3000)) + 4, np.abs(normal(3000, 5)) + 4
    text = "g (float[6,3000] x, float[3000,5] v) => (float[?,?] y, float[?,?] z) {%s}"
    save(with_constants(text % "y = MatMul(x, w)  z = MatMul(x, v)", w=w))
    feeds = {"x": x, "v": w}
    options = ["--precision", "int16", *calibrate(feeds)]
    assert least_sqnr_db({"x": 3 * x, "v": w}, *options) > 55


@pytest.mark.parametrize("precision", ["int8", "int16"])
def test_very_long_sums_do_not_overflow(precision):
    dense(np.ones((140_000, 2), np.float32), rows=1)
    feeds = {"x": 1 - np.abs(normal(1, 140_000)) / 40}
    assert least_sqnr_db(feeds, "--precision", precision, *calibrate(feeds)) > 40


@pytest.mark.parametrize("overflow", ["wrap", "saturate"])
def test_operands_make_room_in_a_short_accumulator(overflow):
    dense(normal(64, 9))
    feeds = {"x": normal(6, 64) + 1}
    short = ["--set", "arithmetic.sum=16bit", "--set", f"arithmetic.overflow={overflow}"]
    assert least_sqnr_db(feeds, *INT8, *calibrate(feeds), *short, family="integer") > 25


@pytest.mark.parametrize(("bits", "least_db"), [(16, 20), (20, 33)])
def test_scales_by_token_make_room_for_any_sum(bits, least_db):
    w = normal(64, 9)
    dense(w)
    options = [*INT8, "--outliers", "per-token", "--set", f"arithmetic.sum={bits}bit"]
    assert least_sqnr_db({"x": np.sign(w.T[:6]).copy()}, *options) > least_db


def test_max_error_sees_the_accumulator():
    """An edited range hides how large the sums get, so they overflow."""
    dense(normal(64, 9))
    options = [*INT8, "--set", "arithmetic.sum=16bit", *calibrate({"x": normal(60, 64)})]
    succeed("compile", MODEL, *TARGET, *options, "--save-ranges", "ranges.json")
    content = json.loads(Path("ranges.json").read_text())
    options += ["--max-error", "0.2", "--ranges", "ranges.json"]
    assert "0 of 1 layers" in attempt("compile", MODEL, *TARGET, *options).stderr
    content["ranges"]["dense:matmul"] = {"min": -0.01, "max": 0.01}
    Path("ranges.json").write_text(json.dumps(content))
    assert "1 of 1 layers" in attempt("compile", MODEL, *TARGET, *options).stderr


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("pool", ["Identity", "MaxPool<kernel_shape=[2,2]>"])
def test_a_conv_is_corrected_for_the_mean_of_its_input(pool, groups):
    """Where each channel is constant and on the grid, that leaves no error."""
    text = f"""g (float[1,8,6,6] x) => (float[?,?,?,?] y) {{
        c = Conv(x, eye)  r = Relu(c)  p = {pool}(r)  y = Conv<group={groups}>(p, w) }}"""
    eye = np.eye(8, dtype=np.float32)[:, :, None, None]
    save(with_constants(text, eye=eye, w=normal(16, 8 // groups, 3, 3)))
    levels = np.float32([255, 3, 80, 17, 0, 200, 41, 9])
    feeds = {"x": np.tile(levels[:, None, None], (1, 1, 6, 6))}
    options = [*INT8, "--range-method", "minmax", *calibrate(feeds)]
    assert least_sqnr_db(feeds, *options) > 100
    assert least_sqnr_db(feeds, *options, "--outliers", "none") < 70


@each_family
@pytest.mark.parametrize(("name", "dtype"), [("fp8", "float8_e4m3fn"), ("fp8-e5m2", "float8_e5m2")])
def test_fp8_without_calibration_saturates_and_scales_only_weights(name, dtype, family):
    def rounded(x):
        top = float(ml_dtypes.finfo(dtype).max)
        return np.clip(x, -top, top).astype(dtype).astype(np.float64)

    x, w = normal(6, 40), normal(40, 7)
    x[0, 0] = 1e6
    dense(w)
    scale = np.abs(w).max(axis=0) * np.float32(1 / float(ml_dtypes.finfo(dtype).max))
    (y,) = run({"x": x}, "--precision", name, family=family)
    np.testing.assert_allclose(y, rounded(x) @ rounded(w / scale) * scale, 1e-5, 1e-5)


def with_outliers():
    x = normal(512, 96)
    x[:, [5, 70]] *= 60
    w = normal(96, 30)
    w[[5, 70]] /= 60
    dense(w, rows=512)
    return {"x": x}


def test_smoothing_moves_outliers_into_the_weights():
    feeds = with_outliers()
    options = [*INT8, *calibrate(feeds)]
    assert least_sqnr_db(feeds, *options, "--outliers", "none") < 12
    assert least_sqnr_db(feeds, *options) > 30


@each_family
def test_per_token_scales_need_no_calibration(family):
    x, w = normal(6, 50) * np.logspace(-4, 4, 6, dtype=np.float32)[:, None], normal(50, 9)
    x[2] = 0
    dense(w)
    (y,) = run({"x": x}, *INT8, "--outliers", "per-token", family=family)
    steps = np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-30) / 127
    np.testing.assert_allclose(y / steps, np.rint(x / steps) @ int8_weights(w), atol=1e-2)


def test_attention_stays_in_floats_unless_it_is_named():
    model, inputs = NETWORKS["bert"]()
    save(model)
    options = [*INT8, *calibrate(inputs)]
    assert report("profile", MODEL, *TARGET, *options)["macs_by_type"].keys() == {"i8", "bf16"}
    options += ["--precision", "*=int8"]
    assert report("profile", MODEL, *TARGET, *options)["macs_by_type"].keys() == {"i8"}
    assert least_sqnr_db(inputs, *options) > 25


def test_a_model_of_f16_is_quantized():
    x, w = normal(6, 40).astype(np.float16), normal(40, 40).astype(np.float16)
    text = (
        "g (float16[6,40] x) => (float16[?,?] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }"
    )
    save(with_constants(text, w=w))
    options = [*INT8, *calibrate({"x": x})]
    assert 30 < least_sqnr_db({"x": x}, *options) < 50
    assert report("profile", MODEL, *TARGET, *options)["macs_by_type"].keys() == {"i8"}


def test_weights_may_be_on_the_left_or_be_inputs():
    text = """g (float[30,7] x, float[7,9] v) => (float[?,?] z) {
        y = MatMul(w, x)  z = MatMul(y, v) }"""
    save(with_constants(text, w=normal(5, 30) * np.float32([[1], [9], [1], [3], [1]])))
    feeds = {"x": normal(30, 7), "v": normal(7, 9)}
    assert 28 < least_sqnr_db(feeds, *INT8, *calibrate(feeds)) < 50


def chain(widths=(40, 50, 60, 70)):
    b = Builder()
    x = b.input("x", b.normal(8, widths[0]))
    for i, pair in enumerate(pairwise(widths)):
        x = b.op("Relu", b.op("MatMul", x, b.normal(*pair, scale=0.2), name=f"layer={i}"))
    model, inputs = b.finish(x)
    save(model)
    return inputs


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["int8", "layer=1=f32"], ["i8", "f32", "i8"]),
        (["layer=0=int8", "layer=2=f16"], ["i8", "f32", "f16"]),
        (["bf16", "lay*=int16", "*2=fp8"], ["i16", "i16", "f8"]),
        (["f16", "layer=1=bf16", "layer=2=int8"], ["f16", "bf16", "i8"]),
    ],
)
def test_a_node_may_have_its_own_precision(words, expected):
    inputs = chain()
    options = [*(f"--precision={word}" for word in words), *calibrate(inputs)]
    macs = dict.fromkeys(expected, 0)
    for dtype, count in zip(expected, [8 * 40 * 50, 8 * 50 * 60, 8 * 60 * 70], strict=True):
        macs[dtype] += count
    assert report("profile", MODEL, *TARGET, *options)["macs_by_type"] == macs
    assert least_sqnr_db(inputs, *options) > 22


@pytest.mark.parametrize("usual", ["int8", "bf16"])
def test_a_wide_node_gets_its_operand_unrounded(usual):
    text = """g (float[6,40] x) => (float[?,?] y, float[?,?] z) {
        r = Relu(x)  t = Transpose(r)  y = MatMul(r, w)  [wide] z = MatMul(v, t) }"""
    x, v = normal(6, 40), normal(3, 40)
    save(with_constants(text, w=normal(40, 5), v=v))
    _, z = run({"x": x}, "--precision", usual, "--precision", "wide=f32", *calibrate({"x": x}))
    assert sqnr_db(z, v @ np.maximum(x, 0).T) > 120


def test_an_override_must_name_a_product():
    chain()
    message = refusal("compile", MODEL, *TARGET, "--precision", "layer=7=bf16")
    assert re.search('"layer=7".*did you mean "layer=', message)


def test_a_machine_without_floats_lists_what_it_can_run():
    chain()
    for precision in ["bf16", "w4", "layer=0=fp8"]:
        message = refusal("compile", MODEL, "-t", "integer", "--precision", precision)
        assert message.endswith("it can run: int16, int8")


def fragile_network(rows):
    """The third layer's input is small differences on a large offset, which 8 bits lose."""
    b = Builder()
    x = b.input("x", b.normal(rows, 32))
    for i in range(5):
        w = b.normal(32, 32, scale=32**-0.5)
        if i == 2:
            x, w = b.op("Add", x, 40.0), w - w.mean(axis=0)
        x = b.op("Tanh", b.op("MatMul", x, w, name=f"layer{i}"))
    return b.finish(x)


@pytest.mark.parametrize(
    ("target", "error", "widened"),
    [("systolic", "9%", 1), ("systolic", "0.001", 5), ("integer", "0.09", 1), ("wafer", "2", 0)],
)
def test_max_error_holds_on_unseen_inputs(target, error, widened):
    model, inputs = fragile_network(200)
    save(model)
    samples = calibrate({"x": normal(300, 32)})
    options = [*INT8, *samples, "--max-error", error]
    (y,), (expected,) = run(inputs, *options, family=target), run(inputs)
    limit = float(error[:-1]) / 100 if "%" in error else float(error)
    assert (np.linalg.norm(y - expected, axis=1) / np.linalg.norm(expected, axis=1)).max() < limit
    note = attempt("compile", MODEL, "-t", target, *options).stderr
    assert (
        f"{widened} of 5 layers are widened{': ' + chr(34) + 'layer2' if widened else ''}" in note
    )


def test_max_error_says_what_it_lacks():
    save(fragile_network(4).model)
    base = ["compile", MODEL, "-t", "integer", "--max-error"]
    assert "--calibrate DIR" in refusal(*base, "0.1", *INT8)
    assert "--precision" in refusal(*base, "0.1", *calibrate({"x": normal(8, 32)}))
    assert "cannot be met" in refusal(*base, "1e-7", *INT8, *calibrate({"x": normal(8, 32)}))
    assert "holds 3 samples" in refusal(*base, "0.1", *INT8, *calibrate({"x": normal(3, 32)}))
    for word in ["0", "-1", "nan", "much", ""]:
        assert "expected a positive number" in refusal(*base, word, status=2)


def test_verify_reports_what_int8_costs():
    model, inputs = NETWORKS["mobilenet"]()
    save(model)
    options = [*INT8, *calibrate(inputs)]
    result = report("verify", MODEL, *TARGET, *options, "-i", "samples.npz")
    assert result["matches"] and result["speedup"] > 1
    least = min(output["sqnr_db"] for output in result["outputs"])
    assert least == pytest.approx(least_sqnr_db(inputs, *options), abs=0.1)


def test_quantized_siblings_are_merged_and_have_a_short_epilogue():
    model, inputs = NETWORKS["bert"]()
    save(model)
    options = ["-t", "simt", *INT8, *calibrate(inputs), "--dump-ir", "ir"]
    assert "is merged with 2 of the products" in succeed("compile", MODEL, *options, "--explain")
    assert not re.search(r"i32\[2,37,\d+\] += sub", next(Path("ir").glob("*-fuse.kir")).read_text())
