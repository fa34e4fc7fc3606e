"""Machines without floats: fixed point against ONNX Runtime, and bit for bit against integers."""

import math
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import FAMILIES, attempt, refusal, report, succeed
from graphs import onnx_runtime
from lowering import calibrate, least_sqnr_db
from networks import NETWORKS
from texts import MODEL, normal, run, save, with_constants

NO_FLOATS = ["--set", "arithmetic.floats=no"]
INTEGER = ["-t", "integer"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_has_no_float_instruction(network, family):
    model, inputs = NETWORKS[network]()
    save(model)
    options = [*NO_FLOATS, "--precision", "int8", *calibrate(inputs)]
    assert least_sqnr_db(inputs, *options, family=family) > 25
    listing = succeed("disasm", MODEL, "-t", family, *options)
    code = [line for line in listing.splitlines() if not line.lstrip().startswith((".", "<", "//"))]
    assert any("rescale" in line for line in code)
    assert not [line for line in code if re.search(r"\b(b?f16|t?f32|f64)\b", line)]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("network", NETWORKS)
def test_fixed_point_keeps_up_with_int16(network, level):
    model, inputs = NETWORKS[network]()
    save(model)
    options = [level, "--precision", "int16", *calibrate(inputs)]
    assert least_sqnr_db(inputs, *options, family="integer") > 60


FORMULAS = [
    *(f"y = {op}(x)" for op in ["Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "Elu", "Selu"]),
    *(f"y = {op}(x)" for op in ["Gelu", "Mish", "HardSwish", "HardSigmoid", "LeakyRelu", "Celu"]),
    *(f"y = {op}(x)" for op in ["Exp", "Sin", "Cos", "Atan", "Abs", "Neg", "Sinh", "Asinh"]),
    *(f"y = {op}(x)" for op in ["Softmax", "LogSoftmax", "LpNormalization", "ReduceL2"]),
    *(f"y = {op}(x, last)" for op in ["ReduceMean", "ReduceMax", "ReduceLogSumExp"]),
    *(f"y = {op}(x, z)" for op in ["Add", "Sub", "Mul", "Max", "Min", "PRelu"]),
    *(f"y = {op}(p)" for op in ["Sqrt", "Log", "Reciprocal"]),
    "s = Mul(x, ten)  y = Elu(s)",
    "s = Mul(x, ten)  y = Sigmoid(s)",
    "s = Mul(x, ten)  y = Softplus(s)",
    "y = Div(x, p)",
    "y = Pow(p, c)",
    "y = Pow(c, x)",
    "y = Sub(row, x)",
    "y = Max(x, row)",
    "y = CumSum(x, one)",
    "y = Concat<axis=0>(x, z, p)",
    "y = Pad(x, pads, c)",
    "t = Mul(x, row)  y = Transpose(t)",
    "r = Relu(x)  t = Mul(r, row)  y = Add(t, z)",
    "k = Clip(x, n, c)  t = Mul(k, n)  y = Add(t, c)",
    "y = LayerNormalization(x, row, row)",
    "s = Mul(x, tiny)  y = LayerNormalization(s, row)",
    "y, i = TopK(x, three)",
    "m = Less(z, zero)  s = Where(m, minus_infinity, x)  y = Softmax(s)",
    "m = Less(z, zero)  f = Cast<to=1>(m)  h = Mul(f, lowest)  s = Add(x, h)  y = Softmax(s)",
    "m = Less(z, zero)  s = Where(m, mask, x)  y = ReduceMax(s, last)",
    "s = Add(x, masks)  y = Sigmoid(s)",
    "s = Add(x, masks)  t = LogSoftmax(s)  y = Exp(t)",
    "m = Less(z, zero)  s = Where(m, mask, x)  t = Add(s, s)  y = ReduceMax(t, last)",
    "i = ArgMax<axis=1, keepdims=0>(x)  y = Gather(table, i)",
    "h = Cast<to=10>(x)  t = Tanh(h)  y = Cast<to=1>(t)",
]


def save_formula(body):
    constants = {"c": 1.7, "n": -0.6, "tiny": 1e-3, "ten": 10, "zero": 0, "row": normal(40)}
    constants |= {"minus_infinity": -np.inf, "lowest": np.finfo("f").min, "table": normal(40, 3)}
    constants |= {"mask": -1e9, "masks": [0, 0, 0, -1e9] * 10}
    integers = {"last": [1], "one": 1, "three": [3], "pads": [1, 0, 0, 2]}
    inputs = ", ".join(f"float[9,40] {name}" for name in "xzp")
    model = with_constants(
        f"g ({inputs}) => (float y) {{ {body} }}",
        **{name: np.float32(value) for name, value in constants.items()},
        **{name: np.int64(value) for name, value in integers.items()},
    )
    model.graph.output[0].ClearField("type")
    save(model)


@pytest.mark.parametrize("body", FORMULAS)
def test_an_operator_works_in_fixed_point(body):
    save_formula(body)
    x = 1.5 * normal(9, 40)
    feeds = {"x": x, "z": np.roll(x, 1), "p": np.exp(np.roll(x, 2) / 2)}
    assert least_sqnr_db(feeds, *calibrate(feeds), family="integer") > 55


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("body", "number"),
    [
        *(("s = Mul(x, n)  y = Sin(s)", n) for n in [0.37, 25]),
        ("s = Mul(x, n)  t = Cos(s)  y = Exp(t)", 0.37),
        *(("a = Abs(x)  y = Pow(a, n)", n) for n in [-0.5, -0.1, -1.7]),
        *(("y = Pow(x, n)", n) for n in [-1, -2, -3]),
    ],
)
def test_periods_and_poles_take_wide_ranges(body, number, level):
    """The arguments are whole, so that the input's 16 bits hold them exactly."""
    save(with_constants(f"g (float[2000] x) => (float[?] y) {{ {body} }}", n=np.float32(number)))
    feeds = {"x": np.delete(np.arange(-1000, 1001, dtype=np.float32), 1000)}
    assert least_sqnr_db(feeds, level, *calibrate(feeds), family="integer") > 55


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("op", ["LogSoftmax(g)", "ReduceLogSumExp(g, last)"])
def test_exp_is_right_after_a_maximum_is_subtracted(op, seed):
    """The ranges of the two operands leave room above 0, which the difference never reaches."""
    random = np.random.default_rng(seed)
    text = f"g (float[8,32] x) => (float[?,?] y) {{ g = MatMul(x, w)  y = {op} }}"
    save(with_constants(text, w=random.standard_normal((32, 1000), "f") / 2, last=np.int64([1])))
    x = random.standard_normal((128, 32), "f")
    options = ["--precision", "int8", *calibrate({"x": x})]
    assert least_sqnr_db({"x": x[:8]}, *options, family="integer") > 35


@pytest.mark.parametrize("product", ["MatMul(x, z)", "MatMul(x, column)"])
@pytest.mark.parametrize(
    "function", ["y = Tanh(m)", "s = Sigmoid(m)  y = Mul(s, m)", "y = Elu(m)", "y = Sin(m)"]
)
def test_a_function_follows_a_product_that_has_one_scale(product, function):
    """Its table must start from the calibrated product, and not from the sums of integers."""
    text = f"g (float[9,40] x, float[40,9] z) => (float[?,?] y) {{ m = {product}  {function} }}"
    save(with_constants(text, column=normal(40, 1) / 2))
    feeds = {"x": normal(9, 40) / 3, "z": normal(40, 9) / 2}
    assert least_sqnr_db(feeds, "--precision", "int8", *calibrate(feeds), family="integer") > 30


def save_features(spread):
    """A model that normalises features of very different sizes itself. Gives samples."""
    sizes = np.geomspace(1, spread, 8, dtype=np.float32)
    text = "g (float[4,8] x) => (float[?,?] y) { d = Div(x, sizes)  y = MatMul(d, w) }"
    save(with_constants(text, sizes=sizes, w=normal(8, 8)))
    return {"x": normal(64, 8) * sizes}


@pytest.mark.parametrize("spread", [10, 1e6])
def test_a_large_loss_in_fixed_point_is_noted(spread):
    samples = save_features(spread)
    options = ["--precision", "int8", *calibrate(samples)]
    is_lost = least_sqnr_db({"x": samples["x"][:4]}, *options, family="integer") < 20
    done = attempt("compile", MODEL, *INTEGER, *options)
    assert is_lost == (spread > 10) == ("fixed point raises" in done.stderr)


def test_max_error_sees_fixed_point():
    options = ["--precision", "int8", "--max-error", "5%", *calibrate(save_features(1e6))]
    succeed("compile", MODEL, "-t", "systolic", *options)
    assert "cannot be met" in refusal("compile", MODEL, *INTEGER, *options)


def test_scores_that_fixed_point_clips_are_noted():
    save_formula("s = Mul(x, p)  y = Softmax(s)")
    for size, is_noted in [(10, False), (200, True)]:
        samples = calibrate(dict.fromkeys("xzp", size * normal(9, 40)))
        done = attempt("compile", MODEL, *INTEGER, *samples, "-o", "model.kiln")
        assert (done.returncode, "clips" in done.stderr) == (0, is_noted)


def test_per_token_scales_are_refused():
    save_formula("y = MatMul(x, table)")
    options = ["--precision", "int8", "--outliers", "per-token"]
    assert "smooth or none" in refusal("profile", MODEL, *INTEGER, *options)


@pytest.mark.parametrize("op", ["Floor", "Ceil", "Round", "Sign", "Cast<to=6>", "Cast<to=9>"])
def test_whole_numbers_are_exact(op):
    save_formula(f"y = {op}(x)")
    x = np.float32(np.arange(360).reshape(9, 40) - 180) / 8
    feeds = dict.fromkeys("xzp", x)
    options = [*calibrate(feeds), "--set", "arithmetic.rounding=half-even"]
    (expected,) = onnx_runtime(onnx.load(MODEL), feeds)
    np.testing.assert_array_equal(run(feeds, *options, family="integer")[0], expected)


def test_branches_and_loops_carry_fixed_point():
    text = """g (float[4,20] x, bool flag, float[5,4,20] s) => (float[?,?] y, float[?,?,?] all) {
        b = If(flag) <then_branch = t () => (float[?,?] u) { u = Mul(x, x) },
                      else_branch = e () => (float[?,?] v) { v = Tanh(x) }>
        y, all = Scan<num_scan_inputs = 1, body = l (float[4,20] h, float[4,20] row) =>
            (float[?,?] next, float[?,?] out) { m = Tanh(h)  next = Add(m, row)  out = Neg(next) }>
            (b, s) }"""
    save(text)
    samples = {"x": normal(2, 4, 20), "flag": np.array([True, False]), "s": normal(2, 5, 4, 20)}
    for i in range(2):
        feeds = {name: np.asarray(value[i]) for name, value in samples.items()}
        assert least_sqnr_db(feeds, *calibrate(samples), family="integer") > 60


def half_away(x):
    return int(math.copysign(math.floor(abs(x) + Fraction(1, 2)), x))


ROUNDINGS = {
    "half-up": lambda x, shift: math.floor(Fraction(x, 2**shift) + Fraction(1, 2)),
    "half-even": lambda x, shift: round(Fraction(x, 2**shift)),
    "half-away": lambda x, shift: half_away(Fraction(x, 2**shift)),
    "floor": lambda x, shift: x >> shift,
    "truncate": lambda x, shift: int(Fraction(x, 2**shift)),
    "double": lambda x, shift: half_away(Fraction((x + 2**30) >> 31, 2 ** (shift - 31))),
}
STEPS = np.float32([1 / 8, 1 / 16, 0.0371, 0.0113])


def save_quantized_layer():
    """Gives the weights and the bias."""
    random = np.random.default_rng(0)
    w, bias = random.integers(-4, 5, (30, 4), np.int8), random.integers(-99, 99, 4, np.int32)
    text = """g (float[50,30] x) => (float[?,?] y) {
        q = QuantizeLinear(x, half, zero)  d = DequantizeLinear(q, half, zero)
        k = DequantizeLinear<axis=1>(w, steps)  c = DequantizeLinear<axis=0>(bias, products)
        g = Gemm(d, k, c)  r = QuantizeLinear(g, half, three)
        y = DequantizeLinear(r, half, three) }"""
    numbers = {"half": np.float32(0.5), "zero": np.int8(-5), "three": np.int8(3)}
    save(with_constants(text, w=w, bias=bias, steps=STEPS, products=STEPS / 2, **numbers))
    return w, bias


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantization_is_a_bias_a_multiplier_and_a_shift(rounding, family):
    w, bias = save_quantized_layer()
    q = np.random.default_rng(1).integers(-128, 128, (50, 30), np.int8)
    sums = (q.astype(int) + 5) @ w + bias
    expected = np.zeros_like(sums)
    for (row, column), total in np.ndenumerate(sums):
        fraction, exponent = math.frexp(STEPS[column])
        product = int(total) * round(fraction * 2**31)
        expected[row, column] = ROUNDINGS[rounding](product, 31 - exponent) + 3
    options = [*NO_FLOATS, "--set", f"arithmetic.rounding={rounding}"]
    succeed("compile", MODEL, "-t", family, *options)
    np.save("q.npy", q)
    succeed("run", "model.kiln", "-i", "q.npy", "--raw", "--check", "-o", ".")
    assert np.load("output_0.npy").dtype == np.int8
    np.testing.assert_array_equal(np.load("output_0.npy"), np.clip(expected, -128, 127))
    (y,) = run({"x": (np.float32(q) + 5) / 2}, *options, family=family)
    np.testing.assert_array_equal(y, (np.clip(expected, -128, 127) - 3) / 2)


def test_the_signature_carries_the_scales_through_every_form():
    save_quantized_layer()
    (entry,) = report("compile", MODEL, *INTEGER, "--dump-ir", "ir")["entries"]
    ports = [
        (p["type"], p["real_type"], p["scale"], p["zero_point"])
        for p in entry["inputs"] + entry["outputs"]
    ]
    assert ports == [("i8", "f32", 0.5, -5), ("i8", "f32", 0.5, 3)]
    succeed("disasm", "model.kiln", "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()
    for stage in ["fixed-point", "tile"]:
        dump = next(Path("ir").glob(f"*-{stage}.kir"))
        assert report("compile", dump, *INTEGER, "-o", "dump.kiln")["entries"] == [entry]
        assert report("verify", dump, *INTEGER)["outputs"][0]["exact"]
    text = Path("model.kasm").read_text()
    Path("model.kasm").write_text(text.replace("scale 0.5", "scale 0"))
    assert "positive scale" in refusal("asm", "model.kasm")


def test_a_function_of_a_byte_is_one_exact_table():
    text = """g (uint8[256] q) => (uint8[?] y) {
        y = com.microsoft.QLinearSigmoid(q, a, zero, b) }"""
    save(with_constants(text, a=np.float32(0.05), zero=np.uint8(120), b=np.float32(1 / 256)))
    q = np.arange(256, dtype=np.uint8)
    expected = np.floor(256 / (1 + np.exp(-0.05 * (q - 120.0))) + 0.5)
    np.testing.assert_array_equal(run({"q": q}, family="integer")[0], np.minimum(expected, 255))


def test_what_has_no_integer_form_is_listed_at_once():
    text = """g (float[4,4] x) => (float[?,?] y) {
        [one] a = MatMul(x, x)  [two] b = Pow(a, x)  [three] c = Pow(b, row)
        [four] y = ReduceProd(c) }"""
    message = refusal("compile", save(with_constants(text, row=normal(4))), *INTEGER)
    assert "--precision int8" in message
    assert re.findall(r'node "(\w+)"', message) == ["one", "two", "three", "four"]
    assert "--calibrate DIR" in refusal(
        "compile", save("g (float[4] x) => (float[4] y) { y = Exp(x) }"), *INTEGER
    )


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        ("double", "v = Cast<to=11>(w)", "f64"),
        ("float", "v = DequantizeLinear(w, step)", "only its weights"),
    ],
)
def test_a_product_that_cannot_be_quantized_says_why(kind, body, cause):
    text = f"g ({kind}[4,64] x) => ({kind}[?,?] y) {{ {body}  y = MatMul(x, v) }}"
    save(with_constants(text, w=np.int8(20 * normal(64, 64)), step=np.float32(0.1)))
    message = refusal("profile", MODEL, *INTEGER, "--precision", "int8")
    assert cause in message and "--precision" not in message
