"""Element types, extreme values, and the forms that ONNX Runtime lacks, mostly against NumPy."""

from itertools import product

import numpy as np
import pytest
from onnx import helper

from command import FAMILIES
from graphs import BFLOAT16, Graph, KilnError, onnx_runtime

FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
ALL_TYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]

ACTIVATIONS = """Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu LogSoftmax Mish Relu
    Selu Shrink Sigmoid Sin Sinh Softmax Softplus Softsign Tan Tanh ThresholdedRelu Asinh"""


def float_formulas(dtype, narrow):
    """A graph in `dtype` on values that the type `narrow` holds exactly."""
    g = Graph()

    def values(*shape):
        return g.random(*shape).astype(narrow).astype(dtype)

    x, long = g.feed(values(2, 4, 5, 6)), g.feed(values(3, 3000))
    for op in [*ACTIVATIONS.split(), "GlobalAveragePool", "LpNormalization"]:
        g.add(op, x)
    for op in ["ReduceSum", "ReduceMean", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare"]:
        g.add(op, long, [1])
    g.add("CumSum", x, 3)
    g.add("Mean", x, values(6), x)
    g.add("MatMul", long, values(3000, 2))
    g.add("Gemm", long, values(2, 3000), values(2), transB=1, alpha=0.3)
    g.add("Einsum", x, x, values(5), equation="abcd,aecd,c->be")
    g.add("Conv", x, values(6, 2, 3, 3), values(6), group=2)
    g.add("ConvTranspose", x, values(4, 2, 3, 3), values(2), strides=[2, 2])
    g.add("AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    g.add("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    g.add("BatchNormalization", x, values(4), values(4), values(4), abs(values(4)))
    g.add("InstanceNormalization", x, values(4), values(4))
    g.add("LayerNormalization", long, values(3000), values(3000))
    g.add("Resize", x, "", "", [2, 4, 7, 9], mode="linear")
    return g


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_formulas_round_once(dtype, tmp_path):
    exact = float_formulas(np.float32, dtype)
    expected = [y.astype(dtype) for y in onnx_runtime(exact.model(), exact.feeds)]
    if dtype == np.float64:  # the reference is only as good as f32
        for family in FAMILIES:
            results = float_formulas(dtype, np.float32).run(tmp_path, family)
            for got, want in zip(results, expected, strict=True):
                assert got.dtype == dtype
                np.testing.assert_allclose(got, want, 1e-4, 1e-4)
    else:
        float_formulas(dtype, dtype).check(tmp_path, expected)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
def test_arithmetic(dtype, tmp_path):
    g = Graph()
    a, b = g.random(3, 1, 5, dtype=dtype), g.random(4, 5, dtype=dtype)
    b[b == 0] = 3
    x, y = g.feed(a), g.feed(b)
    quotient = a / b if dtype in FLOATS else np.trunc(a / b).astype(dtype)
    expected = {"Add": a + b, "Sub": a - b, "Mul": a * b, "Div": quotient, "Equal": a == b}
    expected |= {"Less": a < b, "Greater": a > b, "LessOrEqual": a <= b, "GreaterOrEqual": a >= b}
    expected |= {"Max": np.maximum(a, b), "Min": np.minimum(a, b)}
    if dtype in INTEGERS:
        expected |= {"Mod": a % b, "BitwiseAnd": a & b, "BitwiseOr": a | b, "BitwiseXor": a ^ b}
    for op in expected:
        g.add(op, x, y)
    g.add("Mod", x, y, fmod=1)
    g.add("Sign", x)
    g.add("Abs", x)
    g.add("Clip", x, dtype.type(1), g.feed(4, dtype))
    g.add("ReduceMax", y, [0], keepdims=0)
    g.add("ArgMin", y, keepdims=0)
    others = [np.fmod(a, b), np.sign(a), abs(a), np.clip(a, 1, 4).astype(dtype), b.max(0)]
    g.check(tmp_path, [*expected.values(), *others, b.argmin(0)])


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_casts_and_moves(dtype, tmp_path):
    g = Graph()
    a = (abs(g.random(3, 4)) * 3).round(0 if dtype.kind == "b" else 2).astype(dtype)
    x, mask = g.feed(a), g.random(3, 1, dtype=bool)
    for target in ALL_TYPES:
        g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(target))
    g.add("Where", g.feed(mask), x, a[0])
    g.add("Gather", x, g.feed([2, -3]))
    g.add("Concat", x, a, axis=1)
    g.add("Pad", x, [1, 0, 0, 2], g.feed(1, dtype))
    g.add("Trilu", x)
    moved = [np.where(mask, a, a[0]), a[[2, -3]], np.hstack([a, a])]
    moved += [np.pad(a, [(1, 0), (0, 2)], constant_values=1), np.triu(a)]
    g.check(tmp_path, [*(a.astype(target) for target in ALL_TYPES), *moved])


def test_pow_with_mixed_types(tmp_path):
    g = Graph()
    expected = []
    for base, exponent in product([*FLOATS, np.int32, np.int64], [*FLOATS, np.uint8, np.int64]):
        g.add("Pow", g.feed([-3, 2, 5, 0], base), g.feed([3, 10, 0, 2], exponent))
        expected.append(np.array([-27, 1024, 1, 0], base))
    g.add("Pow", g.feed([9, 10], np.int32), np.float32(0.5))
    g.add("Pow", g.feed([3], np.int64), np.int32(39))
    g.check(tmp_path, [*expected, np.array([3, 3], np.int32), np.array([3**39])])


def test_integer_reductions_and_products(tmp_path):
    g = Graph()
    a = np.array([[2**30, 2**30, 2**30 + 2], [-3, -4, 0]], np.int32)
    small = g.random(3, 3, dtype=np.int64)
    g.add("ReduceMean", g.feed(a), [1], keepdims=0)
    g.add("ReduceL2", g.feed(a[1]), keepdims=0)
    g.add("Gemm", g.feed(small), small, small[0], alpha=2.0, beta=-1.0)
    g.add("Range", -(2**63), 2**63 - 1, 2**62)
    means, quarters = np.array([2**30, -2], np.int32), np.array([-2, -1, 0, 1]) * 2**62
    g.check(tmp_path, [means, np.int32(5), 2 * small @ small - small[0], quarters])


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


EXTREME_FUNCTIONS = {
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Sign": np.sign,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": sigmoid,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Swish": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


@pytest.mark.parametrize("op", EXTREME_FUNCTIONS)
def test_relative_error_at_extremes(op, tmp_path):
    sizes = [0, 1e-30, 1e-6, 0.5, 1 - 2**-20, 1, 1 + 2**-20, 20, 80, 89.2, 200, 1e20, 3e38, np.inf]
    x = np.array([*sizes, *(-size for size in sizes), np.nan], np.float32)
    g = Graph(opset=24)
    g.add(op, g.feed(x))
    with np.errstate(all="ignore"):
        expected = EXTREME_FUNCTIONS[op](x.astype(np.float64)).astype(np.float32)
    for family in FAMILIES:
        np.testing.assert_allclose(g.run(tmp_path, family)[0], expected, 2e-6, 1e-36)


def test_log_sum_exp_at_extremes(tmp_path):
    x = np.array([[1000, 999], [-1000, -1001], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    g = Graph()
    g.add("ReduceLogSumExp", g.feed(x), [1], keepdims=0)
    g.add("LogSoftmax", g.feed(x[:2]))
    logs = np.array([[-0.31326169, -1.31326169]] * 2, np.float32)
    g.check(tmp_path, [np.logaddexp(x[:, 0], x[:, 1]), logs])


def test_a_nan_is_the_peak(tmp_path):
    x = np.array([[1, np.nan, 7, np.nan], [-np.inf] * 4], np.float32)
    g = Graph()
    g.add("ArgMax", g.feed(x), axis=1, keepdims=0)
    g.add("ArgMin", g.feed(x), axis=1, keepdims=0)
    g.check(tmp_path, [x.argmax(1), x.argmin(1)])


EINSUMS = [
    ("ij->", (3, 4)),
    ("iji->j", (3, 2, 3)),
    ("iii", (3, 3, 3)),
    ("ba", (2, 3)),
    ("aB", (2, 3)),
    ("i,j", (3,), (4,)),
    (",i->i", (), (3,)),
    ("ij,ij->ij", (3, 1), (1, 4)),
    ("ij,jk", (3, 1), (4, 5)),
    ("ij,kl->il", (2, 3), (4, 5)),
    ("b h q d, b h k d -> b q h k", (2, 3, 4, 5), (2, 3, 6, 5)),
    ("abcd,dcxy->yaxb", (2, 3, 4, 5), (5, 4, 2, 3)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...j,j->...i", (2, 3, 4, 5), (5,)),
    ("ij,jk,kl,j->li", (2, 3), (3, 4), (4, 5), (3,)),
    ("ij,jk->ik", (3, 0), (0, 2)),
]


def test_einsum(tmp_path):
    g = Graph()
    expected = []
    for equation, *shapes in EINSUMS:
        operands = [g.random(*shape) for shape in shapes]
        g.add("Einsum", *map(g.feed, operands), equation=equation)
        expected.append(np.einsum(equation, *operands))
    g.check(tmp_path, expected)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_by_any_amount(mode, tmp_path):
    g = Graph()
    expected = []
    for size, before, after in product([1, 2, 4], [0, 1, 3, 9], [0, 2, 4]):
        a = g.random(size, 5)
        g.add("Pad", g.feed(a), [-1, before, 2, after], "", [1, 0], mode=mode)
        expected.append(np.pad(a[:, 1:], [(before, after), (0, 2)], mode))
    g.check(tmp_path, expected)


def test_scalars_and_empty_tensors(tmp_path):
    g = Graph()
    empty, one = g.input(2, 0, 3), g.feed(2, np.float32)
    for op in ["Relu", "Softmax", "Transpose", "Flatten", "Size", "ReduceSum", "ReduceProd"]:
        g.add(op, empty)
    for op in ["Sigmoid", "Transpose", "Squeeze", "Shape", "ReduceMean"]:
        g.add(op, one)
    g.add("Gather", g.input(3, 2), g.input(0, dtype=np.int64))
    g.add("Slice", empty, [-1], [-9], [1], [-1])
    g.check(tmp_path)


@pytest.mark.parametrize(
    ("op", "indices"),
    [("Gather", [3]), ("Gather", [-4]), ("GatherElements", [[0, 3]]), ("GatherND", [[0, 4]])],
)
def test_an_index_out_of_range_is_an_error(op, indices, tmp_path):
    g = Graph()
    g.add(op, g.input(3, 4), g.feed(indices))
    for family in FAMILIES:
        with pytest.raises(KilnError, match="index"):
            g.run(tmp_path, family)
