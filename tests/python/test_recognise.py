"""Layers in the forms that exporters write, and formulas that only look like them. Values come from
ONNX Runtime or NumPy; the dumps show whether a rule fired."""

import numpy as np
import onnx
import pytest

from command import FAMILIES, TARGET, report
from graphs import assert_close, onnx_runtime
from texts import MODEL, check, normal, ops_after, run, save, with_constants

FLOATS = {"zero": 0, "one": 1, "two": 2, "three": 3, "half": 0.5, "minus_half": -0.5, "ten": 10}
FLOATS |= {"eps": 1e-3, "root2": 2**0.5, "inverse_root2": 0.5**0.5, "minus_root": -(0.5**0.5)}
FLOATS |= {"cubic": 0.044715, "slope": 0.7978846, "quick": 1.702, "lowest": -np.inf}
LISTS = {"last": [-1], "first": [0], "second": [1], "at0": [0], "at1": [1], "at2": [2], "at4": [4]}
LISTS |= {"at6": [6], "at8": [8], "square": [8, 8], "pairs": [8, 4, 2], "whole": [3, 8, 8]}
CONSTANTS = {name: np.float32(value) for name, value in FLOATS.items()}
CONSTANTS |= {name: np.array(value, np.int64) for name, value in LISTS.items()}
CONSTANTS |= {"gain": normal(8), "shift": normal(1, 8), "w": normal(8, 8) / 3}
CONSTANTS |= {"cos": np.cos(normal(8, 8)), "sin": np.sin(normal(8, 8))}
CONSTANTS |= {"c": np.cos(normal(8, 4)), "s": np.sin(normal(8, 4))}
X = {"x": 2 * normal(8, 8) + 1}


def formula(body, opset=18, dtype="float", more=""):
    """From x to y. `also` is a second output."""
    outputs = f"{dtype}[?,?] y" + (f", {dtype}[?,?] also" if "also =" in body else "")
    return with_constants(f"g ({dtype}[8,8] x{more}) => ({outputs}) {{{body}}}", opset, **CONSTANTS)


def ops_of(body, after="recognise", opset=18):
    check(formula(body, opset), X)
    return ops_after(after)


SHIFT = "m = ReduceMax(x, last) d = Sub(x, m) "
POWERS = SHIFT + "e = Exp(d) t = ReduceSum(e, last) "
SOFTMAXES = [
    POWERS + "y = Div(e, t)",
    POWERS + "r = Reciprocal(t) y = Mul(r, e)",
    POWERS.replace("last", "first") + "y = Div(e, t)",
    SHIFT + "y = Softmax(d)",
    """k = ReduceMax<keepdims=0>(x, last) u = Unsqueeze(k, last) m = Max(lowest, u) d = Sub(x, m)
       e = Exp(d) t = ReduceSum(e, last) y = Div(e, t)""",
]
NO_SOFTMAXES = [
    SHIFT + "e = Exp(d) t = ReduceSum(e, first) y = Div(e, t)",
    SHIFT + "e = Exp(d) t = ReduceSum<keepdims=0>(e, last) y = Div(e, t)",
    SHIFT + "e = Exp(d) t = ReduceMean(e, last) y = Div(e, t)",
    SHIFT + "e = Exp(d) f = Exp(x) t = ReduceSum(f, last) y = Div(e, t)",
    POWERS + "u = Add(t, one) y = Div(e, u)",
    POWERS + "r = Div(two, t) y = Mul(e, r)",
    POWERS + "y = Div(t, e)",
    POWERS + "y = Div(e, t) also = Log(t)",
    POWERS.replace("ReduceMax", "ReduceMin") + "y = Div(e, t)",
    "e = Exp(x) t = ReduceSum(e, last) y = Div(e, t)",
]


@pytest.mark.parametrize("body", SOFTMAXES)
def test_a_softmax_is_one_op(body):
    assert ops_of(body) == ["input", "softmax"]


@pytest.mark.parametrize("body", NO_SOFTMAXES)
def test_what_looks_like_a_softmax_stays(body):
    assert "softmax" not in ops_of(body)


CENTRE = "m = ReduceMean(x, last) d = Sub(x, m) "
SPREAD = "q = Pow(d, two) v = ReduceMean(q, last) a = Add(v, eps) "
DEVIATION = SPREAD + "r = Sqrt(a) "
RMS = "d = Identity(x) " + DEVIATION
FOLDED = CENTRE + DEVIATION + "i = Reciprocal(r) k = Mul(i, gain) p = Mul(x, k) "
MOMENTS = CENTRE + "q = Mul(x, x) n = ReduceMean(q, last) mm = Mul(m, m) u = Sub(n, mm) "
NORMS = [
    CENTRE + DEVIATION + "y = Div(d, r)",
    (CENTRE + DEVIATION).replace("last", "first") + "y = Div(d, r)",
    CENTRE + SPREAD + "i = Pow(a, minus_half) y = Mul(i, d)",
    RMS + "i = Div(one, r) n = Mul(x, i) y = Mul(gain, n)",
    RMS + "y = Div(x, r)",
    FOLDED + "o = Mul(m, k) b = Sub(shift, o) y = Add(p, b)",
    MOMENTS + "v = Max(zero, u) a = Add(v, eps) r = Sqrt(a) k = Div(gain, r) y = Mul(d, k)",
]
NO_NORMS = [
    CENTRE + DEVIATION + "y = Div(x, r)",
    CENTRE + DEVIATION.replace("two", "three") + "y = Div(d, r)",
    CENTRE + DEVIATION.replace("ReduceMean", "ReduceSum") + "y = Div(d, r)",
    CENTRE + DEVIATION.replace("ReduceMean", "ReduceMean<keepdims=0>") + "y = Div(d, r)",
    CENTRE + DEVIATION + "y = Div(d, r) also = Neg(v)",
    CENTRE + DEVIATION + "y = Mul(d, r)",
    CENTRE + SPREAD + "y = Div(d, a)",
    CENTRE + "q = Mul(d, d) v = ReduceMean(q, last) r = Sqrt(v) a = Add(r, eps) y = Div(d, a)",
    RMS.replace("v = ReduceMean(q, last)", "t = ReduceSum(q, last) v = Div(t, ten)")
    + "y = Div(x, r)",
    FOLDED + "o = Mul(m, i) b = Sub(shift, o) y = Add(p, b)",
    MOMENTS + "v = Max(three, u) a = Add(v, eps) r = Sqrt(a) y = Div(d, r)",
]


@pytest.mark.parametrize("body", NORMS)
def test_a_norm_is_one_op(body):
    ops = ops_of(body)
    assert "norm" in ops
    assert "reduce" not in ops


@pytest.mark.parametrize("body", NO_NORMS)
def test_what_looks_like_a_norm_stays(body):
    assert "norm" not in ops_of(body)


def test_a_norm_of_an_older_opset():
    body = (CENTRE + DEVIATION).replace("ReduceMean", "ReduceMean<axes=[-1]>").replace(", last", "")
    assert ops_of(body + "y = Div(d, r)", opset=11) == ["input", "constant", "norm"]


@pytest.mark.parametrize(
    "centre",
    [CENTRE.replace("last", "first"), CENTRE + "also = Neg(m) ", CENTRE + "also = Neg(d) "],
)
def test_a_mean_that_is_not_the_norms_own_stays_outside_it(centre):
    ops = ops_of(centre + DEVIATION + "y = Div(d, r)")
    assert [ops.count(op) for op in ("reduce", "sub", "norm")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (POWERS + "y = Div(e, t)", "softmax"),
        (CENTRE + "q = Mul(d, d) v = ReduceMean(q, last) small = CastLike(eps, x) "
         "a = Add(v, small) r = Sqrt(a) y = Div(d, r)", "norm"),
    ],
)  # fmt: skip
def test_formulas_in_f16(body, op):
    x = X["x"].astype(np.float16)
    (expected,) = onnx_runtime(formula(body), {"x": x.astype(np.float32)})
    save(formula(body, dtype="float16"))
    assert_close(run({"x": x}), [expected.astype(np.float16)])
    assert op in ops_after("recognise")


ERF = "u = Div(x, root2) e = Erf(u) "
TANH = "p = Pow(x, three) q = Mul(p, cubic) r = Add(x, q) u = Mul(r, slope) e = Tanh(u) "
GELUS = [
    ERF + "g = Add(e, one) a = Mul(x, g) y = Mul(a, half)",
    ERF + "g = Add(e, one) a = Mul(half, g) y = Mul(x, a)",
    ERF + "a = Mul(e, half) g = Add(half, a) y = Mul(g, x)",
    "u = Mul(x, minus_root) e = Erf(u) g = Sub(one, e) h = Mul(half, x) y = Mul(h, g)",
    "u = Mul(x, three) e = Erf(u) g = Add(e, one) h = Div(x, ten) y = Mul(h, g)",
    TANH + "g = Add(e, one) h = Mul(x, half) y = Mul(h, g)",
    TANH + "g = Add(one, e) a = Mul(x, g) y = Div(a, two)",
    """a = Mul(x, cubic) b = Mul(a, x) f = Add(b, one) k = Mul(x, slope) u = Mul(k, f) e = Tanh(u)
       g = Add(e, one) h = Mul(x, half) y = Mul(h, g)""",
    "y = Gelu(x)",
    'y = Gelu<approximate="tanh">(x)',
]
NO_GELUS = [
    ERF + "g = Add(e, two) h = Mul(x, half) y = Mul(h, g)",
    ERF + "g = Add(e, one) h = Abs(x) y = Mul(h, g)",
    ERF + "g = Add(e, one) y = Div(g, x)",
    ERF + "g = Add(e, one) y = Mul(x, g) also = Neg(e)",
    ERF + "f = Mul(e, e) g = Add(f, one) y = Mul(x, g)",
    "u = Add(x, one) e = Erf(u) g = Add(e, one) y = Mul(x, g)",
    TANH.replace("three", "two") + "g = Add(e, one) y = Mul(x, g)",
    "g = Sigmoid(x) y = Mul(x, g)",
]


@pytest.mark.parametrize("body", GELUS)
def test_gelu_takes_the_fewest_operations(body):
    ops = [op for op in ops_of(body, opset=20) if op not in ("input", "constant")]
    cubic = ["mul", "mul", "muladd", "mul", "tanh", "muladd"]
    assert ops == (cubic if "tanh" in body.lower() else ["mul", "mul", "erf", "muladd"])


@pytest.mark.parametrize("body", NO_GELUS)
def test_what_looks_like_gelu_stays(body):
    assert "muladd" not in ops_of(body)


@pytest.mark.parametrize(
    ("body", "slope"),
    [
        ("g = Sigmoid(x) y = Mul(x, g)", 1),
        ("u = Mul(x, quick) g = Sigmoid(u) y = Mul(g, x)", 1.702),
    ],
)
def test_silu_has_one_slow_operation_at_a_lowered_precision(body, slope):
    x = np.linspace(-30, 30, 64, dtype=np.float32).reshape(8, 8)
    save(formula(body))
    (y,) = run({"x": x}, "--precision", "bf16")
    assert np.all(np.abs(y - x / (1 + np.exp(-slope * x.astype(float)))) <= 2.0**-22 * np.abs(x))
    assert {"exp", "div", "tanh"} & {*ops_after("recognise", "--precision", "bf16")} == {"tanh"}


HALVES = "a = Slice(x, at0, at4, last) b = Slice(x, at4, at8, last) "
ALTERNATE = "a = Slice(x, at0, at8, last, at2) b = Slice(x, at1, at8, last, at2) "
UNBOUND = """p = Reshape(x, pairs) pa, pb = Split<axis=-1, num_outputs=2>(p)
             a = Squeeze(pa, last) b = Squeeze(pb, last) """
MIX = "k = Mul(x, cos) t = Mul(r, sin) y = Add(k, t)"
CROSS = (
    "ac = Mul(a, c) bs = Mul(b, s) u = Sub(ac, bs) as = Mul(s, a) bc = Mul(b, c) v = Add(as, bc) "
)


def stack(first, second, result):
    return f"""f = Unsqueeze({first}, last) g = Unsqueeze({second}, last)
               h = Concat<axis=-1>(f, g) {result} = Reshape(h, square) """


ROTATIONS = [
    HALVES + "n = Neg(b) r = Concat<axis=-1>(n, a) " + MIX,
    "a, b = Split<axis=1, num_outputs=2>(x) n = Neg(b) r = Concat<axis=1>(n, a) " + MIX,
    ALTERNATE + "n = Neg(b) " + stack("n", "a", "r") + MIX,
    UNBOUND + "n = Neg(b) " + stack("n", "a", "r") + MIX,
    HALVES + CROSS + "y = Concat<axis=-1>(u, v)",
    ALTERNATE + CROSS + stack("u", "v", "y"),
]
NO_ROTATIONS = [
    HALVES + "n = Neg(a) r = Concat<axis=-1>(n, b) " + MIX,
    HALVES + "n = Neg(b) r = Concat<axis=-1>(a, n) " + MIX,
    HALVES.replace("at4, at8", "at2, at6") + "n = Neg(b) r = Concat<axis=-1>(n, a) " + MIX,
    HALVES.replace("at4", "at2") + "n = Neg(b) r = Concat<axis=-1>(n, a) " + MIX,
    HALVES + "n = Neg(b) r = Concat<axis=-1>(n, a) also = Abs(r) " + MIX,
    HALVES + "n = Neg(b) " + stack("n", "a", "r") + MIX,
    ALTERNATE + "n = Neg(b) r = Concat<axis=-1>(n, a) " + MIX,
    HALVES + CROSS.replace("Mul(s, a)", "Mul(c, a)") + "y = Concat<axis=-1>(u, v)",
    HALVES + CROSS + stack("u", "v", "y"),
    ALTERNATE + CROSS + "y = Concat<axis=-1>(u, v)",
]


@pytest.mark.parametrize("body", ROTATIONS)
def test_a_rotary_embedding_is_one_kernel(body):
    assert "concat" not in ops_of(body)
    assert len(report("profile", MODEL, *TARGET)["kernels"]) == 1


@pytest.mark.parametrize("body", NO_ROTATIONS)
def test_what_looks_like_a_rotary_embedding_stays(body):
    assert "concat" in ops_of(body)


GUARDED = "p = Softmax(x) n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)"


@pytest.mark.parametrize("spoils_values", [False, True])
def test_a_guard_against_nans_moves_behind_the_product_and_still_works(spoils_values):
    x, v = X["x"].copy(), normal(8, 4)
    x[1], x[2, 3], x[3, 0], x[4, :5] = -np.inf, np.nan, np.inf, -np.inf
    if spoils_values:
        v[0, 1], v[7, 2] = np.nan, np.inf
    check(formula(GUARDED, more=", float[8,4] v"), {"x": x, "v": v})
    ops = ops_after("recognise")
    assert ops.index("softmax") < ops.index("matmul") < ops.index("select")


@pytest.mark.parametrize(
    "body",
    [
        GUARDED.replace("zero", "one"),
        GUARDED.replace("Softmax", "Softmax<axis=0>"),
        GUARDED + " also = Neg(g)",
    ],
)
def test_any_other_guard_stays(body):
    x = X["x"].copy()
    x[1, 2] = np.nan
    check(formula(body, more=", float[8,4] v"), {"x": x, "v": normal(8, 4)})
    ops = ops_after("recognise")
    assert ops.index("select") < ops.index("matmul")


def test_grouped_attention_has_its_softmax_directly_before_the_product():
    text = """g (float[1,4,6,8] q, float[1,2,5,8] k) => (float[1,4,6,8] y)
              { y = Attention<is_causal=1>(q, k, k) }"""
    check(text, {"q": normal(1, 4, 6, 8), "k": normal(1, 2, 5, 8)}, opset=23)
    ops = ops_after("recognise")
    assert ops[ops.index("softmax") + 1] == "matmul"


def lane_cycles():
    """Of one lane, beside an array that the products fill."""
    machine = ["--set=vector.lanes=1", "--set=matrix.rows=8", "--set=matrix.cols=8"]
    return report("profile", MODEL, *TARGET, *machine)["vector_busy_cycles"]


LINEAR = "p = MatMul(x, w) "
BIASED = LINEAR + "q = Add(p, shift) "


@pytest.mark.parametrize(
    ("body", "operations"),
    [
        (LINEAR + "q = Div(p, three) y = Relu(q)", 1),
        (BIASED + "y = Div(q, three)", 1),
        (BIASED + "y = Gelu(q)", 1 + 1 + 8 + 1),
        (BIASED + "t = Transpose(x) z = MatMul(q, t) y = Mul(z, slope)", 1),
        (BIASED + "k = Mul(x, half) y = MatMul(q, k)", 1),
        ("a = Mul(x, half) b = Mul(x, slope) y = MatMul(a, b)", 1),
        ("a = Mul(x, gain) y = Mul(a, half)", 1),
        ("a = Mul(x, gain) y = Sub(a, shift)", 1),
        ("y = Div(x, gain)", 1),
        ("five = Add(two, three) y = Pow(x, five)", 3),
        # Neither a value that is used twice nor one that reaches a step may change.
        (LINEAR + "y = Mul(p, half) also = Identity(p)", 1),
        ("a = Mul(x, gain) y = Add(a, shift) also = Identity(a)", 2),
        ("a = Div(x, three) y = Floor(a)", 8 + 1),
        ("a = Mul(x, three) b = Add(a, half) y = Round(b)", 3),
    ],
)
def test_lane_operations_for_each_element(body, operations):
    check(formula(body, 20), X)
    assert lane_cycles() == 64 * operations


@pytest.mark.parametrize("family", FAMILIES)
def test_exact_results_stay_exact_where_a_step_follows(family):
    """41 * (1 / 41) is below 1 in f32, and a fused x * x - x * x is not 0."""
    x = np.arange(64, dtype=np.float32).reshape(8, 8) * 41
    body = """n = Constant<value_float=41.0>() a = Div(x, n) y = Floor(a)
              p = Mul(x, slope) t = Transpose(x) q = Mul(t, slope) d = Sub(p, q) e = Abs(d)
              also = Sqrt(e)"""
    save(formula(body))
    y, also = run({"x": x}, family=family)
    np.testing.assert_array_equal(y, x / 41)
    np.testing.assert_array_equal(np.diag(also), 0)


def test_every_node_of_a_formula_is_named_by_its_kernel():
    model = formula(
        NORMS[0].replace("y =", "n =") + ERF.replace("(x", "(n") + "g = Add(e, one) y = Mul(n, g)"
    )
    for index, node in enumerate(model.graph.node):
        node.name = f"node{index}"
    onnx.save(model, MODEL)
    (kernel,) = report("profile", MODEL, *TARGET)["kernels"]
    assert set(kernel["nodes"]) == {node.name for node in model.graph.node}
