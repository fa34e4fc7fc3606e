"""Every element type through every family. ml_dtypes and NumPy say what the values are."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from command import FAMILIES, refusal, report, succeed
from graphs import Graph, KilnError
from texts import MODEL, save

NUMBERS = {
    helper.tensor_dtype_to_np_dtype(number): number
    for name, number in onnx.TensorProto.DataType.items()
    if name not in ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
}
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
FLOATS = [t for t in NUMBERS if t.name.startswith(("float8", "float4"))]
INTEGERS = [t for t in NUMBERS if t.name.endswith(("int4", "int2"))]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def bits_of(dtype):
    return (ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits


def every_value(dtype):
    return np.arange(2 ** bits_of(dtype), dtype=np.uint8).view(dtype)


def test_storage_types_widen_exactly(tmp_path):
    g, expected = Graph(26), []
    for dtype in FLOATS + INTEGERS:
        values = every_value(dtype)
        for operand in (g.feed(values), values):
            g.add("Cast", operand, to=onnx.TensorProto.DOUBLE)
            expected.append(values.astype(np.float64))
    for family in FAMILIES:
        for got, want in zip(g.run(tmp_path, family), expected, strict=True):
            np.testing.assert_array_equal(got, want)


def test_every_tie_and_its_neighbours_round_as_in_ml_dtypes(tmp_path):
    g, expected = Graph(26), []
    for dtype in [t for t in FLOATS if t != E8M0]:
        values = every_value(dtype).astype(np.float32)
        values = np.unique(values[np.isfinite(values)])
        beyond = 2 * values[-1] - values[-2]
        ties = np.convolve([-beyond, *values, beyond], np.float32([0.5, 0.5]), "valid")
        near = [np.nextafter(ties, side) for side in np.float32([-np.inf, np.inf])]
        x = np.concatenate([values, ties, *near, np.float32([np.inf, -np.inf, 3e38, 1e-40])])
        fed = g.feed(x)
        g.add("Cast", fed, to=NUMBERS[dtype], saturate=0)
        g.add("Cast", fed, to=NUMBERS[dtype])
        expected += [x.astype(dtype), np.clip(x, values[0], values[-1]).astype(dtype)]
    g.check(tmp_path, expected)


def test_a_double_is_rounded_once(tmp_path):
    """As an f32, each of these would be the tie between 1 and 1.125."""
    g, dtype = Graph(26), np.dtype(ml_dtypes.float8_e4m3fn)
    g.add("Cast", g.feed([1.0625 + 2.0**-40, 1.0625 - 2.0**-40]), to=NUMBERS[dtype])
    g.check(tmp_path, [np.array([1.125, 1], dtype)])


def test_powers_of_two_round_in_each_mode(tmp_path):
    g, expected = Graph(26), []
    x = np.array([0, 1e-44, 2.0**-127, 0.3, 1, 1.25, 1.5, 1.75, 3, 2.0**127, 3e38, np.inf, np.nan])
    held = np.log2(np.clip(x, 2.0**-127, 2.0**127))
    modes = {
        "up": np.ceil(held),
        "down": np.floor(held),
        "nearest": np.floor(held + np.log2(4 / 3) + 1e-9),
    }
    for mode, exponents in modes.items():
        for saturate in (0, 1):
            g.add(
                "Cast", g.feed(x, np.float32), to=NUMBERS[E8M0], round_mode=mode, saturate=saturate
            )
            fits = saturate | (x >= 2.0**-127) & (x <= 2.0**127)
            expected.append(np.where(fits, 2.0**exponents, np.nan).astype(E8M0))
    g.check(tmp_path, expected)


def test_narrow_integers_round_to_even_and_wrap(tmp_path):
    g, expected = Graph(26), []
    x = np.float32([-9, -2.5, -1.5, -0.6, 0.5, 1.5, 2.7, 7, 8, 17])
    for dtype in INTEGERS:
        g.add("Cast", g.feed(x), to=NUMBERS[dtype])
        g.add("Cast", g.feed(np.arange(-20, 21)), to=NUMBERS[dtype])
        expected += [np.rint(x).astype(np.int8).astype(dtype), np.arange(-20, 21).astype(dtype)]
    g.check(tmp_path, expected)


def test_each_type_is_moved_as_a_tensor_a_scalar_and_nothing(tmp_path):
    g, expected = Graph(26), []
    for dtype in NUMBERS:
        x = np.resize([1, 1, 0, 2, 4], (3, 7)).astype(dtype)
        fed, one, none = g.feed(x), g.feed(x[0, 0]), g.feed(x[:0])
        g.add("Transpose", fed)
        g.add("Concat", fed, none, x, axis=0)
        g.add("Pad", fed, [0, 1, 0, 0], x[0, 0])
        g.add("Gather", fed, g.feed([2, 0]))
        g.add("CastLike", one, np.float32(0))
        g.add("Identity", one)
        g.add("Identity", none)
        expected += [x.T, np.concatenate([x, x]), np.concatenate([x[[0, 0, 0], :1], x], 1)]
        expected += [x[[2, 0]], np.float32(1), x[0, 0], x[:0]]
    g.check(tmp_path, expected)


def test_bit_casts_keep_every_bit(tmp_path):
    g, expected = Graph(26), []
    pairs = [(np.uint64, np.float64), (np.int32, np.float32), (np.uint16, np.float16)]
    for integer, real in pairs:
        x = np.array([0, 1, np.iinfo(integer).max, np.iinfo(integer).max // 3], integer)
        g.add("BitCast", g.feed(x), to=NUMBERS[np.dtype(real)])
        g.add("BitCast", g.feed(x.view(real)), to=NUMBERS[np.dtype(integer)])
        expected += [x.view(real), x]
    g.add("BitCast", g.feed(every_value(ml_dtypes.uint4)), to=onnx.TensorProto.INT4)
    expected.append(every_value(ml_dtypes.int4))
    for family in FAMILIES:
        assert [y.tobytes() for y in g.run(tmp_path, family)] == [y.tobytes() for y in expected]


def test_wide_integers_are_exact(tmp_path):
    g, expected = Graph(26), []
    for dtype in (np.int64, np.uint64):
        top = np.iinfo(dtype).max
        x = np.array([[top, top - 1, 2**53 + 1], [top - 2, 2**62 + 1, 3]], dtype)
        fed, odd, small = g.feed(x), dtype(2**53 + 1), np.array([[1], [0], [1]], dtype)
        cases = [
            (["Sub", fed, odd], x - odd),
            (["Mul", fed, dtype(3)], x * dtype(3)),
            (["Div", fed, dtype(7)], x // dtype(7)),
            (["Mod", fed, odd], x % odd),
            (["Clip", fed, odd, dtype(top - 1)], np.clip(x, odd, top - 1)),
            (["Equal", fed, dtype(top - 1)], x == top - 1),
            (["Pow", fed, np.int64(2)], x * x),
            (["Sign", fed], np.sign(x)),
            (["MatMul", fed, small], x @ small),
            (["Gemm", fed, small, odd], x @ small + odd),
            (["ReduceSum", fed, [0]], x.sum(0, keepdims=True)),
            (["ReduceMin", fed, [1]], x.min(1, keepdims=True)),
            (["CumSum", fed, 1], x.cumsum(1)),
            (["ArgMin", fed], x.argmin(0, keepdims=True)),
            (["Pad", fed, [0, 1, 0, 0], odd], np.hstack([np.full((2, 1), odd), x])),
            (["OneHot", g.feed([1]), 2, x[0, :2]], x[:1, :2]),
        ]
        for operands, value in cases:
            g.add(*operands)
            expected.append(value)
    g.add("Range", 2**62 + 1, 2**62 + 6, 2)
    g.check(tmp_path, [*expected, np.arange(3) * 2 + 2**62 + 1])


def test_doubles_keep_their_digits(tmp_path):
    g = Graph(26)
    x = np.tanh(g.random(4, 5, dtype=np.float64))
    fed = g.feed(x)
    cases = [
        (["Asin", fed], np.arcsin(x)),
        (["Acos", fed], np.arccos(x)),
        (["Atan", fed], np.arctan(x)),
        (["Sigmoid", fed], 1 / (1 + np.exp(-x))),
        (["Softplus", fed], np.log1p(np.exp(x))),
        (["Softmax", fed], np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (["MatMul", fed, x.T], x @ x.T),
        (["ReduceL2", fed], np.linalg.norm(x, keepdims=True)),
        (["ReduceMean", fed, [1]], x.mean(1, keepdims=True)),
    ]
    for operands, _ in cases:
        g.add(*operands)
    for family in FAMILIES:
        for got, (_, want) in zip(g.run(tmp_path, family), cases, strict=True):
            np.testing.assert_allclose(got, want, 1e-13, strict=True)


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("Neg", {}, "the element types do not suit the op"),
        ("BitCast", {"to": onnx.TensorProto.UINT8}, "i4 has 4 bits, but u8 has 8"),
        ("Cast", {"to": NUMBERS[E8M0], "round_mode": "odd"}, "must be up, down or nearest"),
    ],
)
def test_refusals(op, attributes, message, tmp_path):
    g = Graph(26)
    g.add(op, g.feed([1], ml_dtypes.int4), **attributes)
    with pytest.raises(KilnError, match=message):
        g.run(tmp_path, "systolic")


def test_commands_take_the_storage_types():
    g = Graph(26)
    for dtype in FLOATS + INTEGERS:
        values = every_value(dtype)
        g.add("Concat", g.feed(values[:3]), values, values[1:2], axis=0)
    onnx.save(g.model(), "model.onnx")
    for family in FAMILIES:
        succeed("compile", "model.onnx", "-t", family, "-o", "a.kiln", "--dump-ir", "ir")
        succeed("verify", sorted(Path("ir").glob("*.kir"))[-1], "-t", family)
        succeed("disasm", "a.kiln", "-o", "a.kasm")
        succeed("asm", "a.kasm", "-o", "b.kiln")
        assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()
    assert "f8e4m3fnuz[260]" in succeed("run", "a.kiln", "--random-inputs")
    outputs = report("run", "a.kiln", "--random-inputs", "-o", ".")["outputs"]
    for dtype, output in zip(FLOATS + INTEGERS, outputs, strict=True):
        saved = np.load(output["file"]).view(dtype)
        assert saved[3:-1].tobytes() == every_value(dtype).tobytes()
        assert np.all(np.abs(saved[:3].astype(np.float32)) <= 2)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_a_storage_type_is_read_from_npy(dtype):
    values = every_value(dtype)
    np.save("x.npy", values)
    save(f"g (float[n] x) => (y) {{ y = Cast<to = {onnx.TensorProto.FLOAT}>(x) }}")
    message = refusal("run", MODEL, "-t", "simt", "-i", "x.npy")
    assert ("f8e5m2" if dtype == ml_dtypes.float8_e5m2 else "use a .pb file") in message
    model = onnx.load(MODEL)
    model.graph.input[0].type.tensor_type.elem_type = NUMBERS[dtype]
    save(model)
    succeed("compile", MODEL, "-t", "simt", "--dim", f"n={values.size}", "-o", "a.kiln")
    compiled = [MODEL, "-t", "simt"]
    for words in (["a.kiln", "-i"], [*compiled, "-i"], [*compiled, "--const"]):
        succeed("run", *words, "x=x.npy", "-o", ".")
        np.testing.assert_array_equal(np.load("output_0.npy"), values.astype(np.float32))


def test_packed_elements_come_from_lists_and_other_files():
    values = np.array([-2, 1, 0, -1, 1])
    for dtype in (onnx.TensorProto.INT4, onnx.TensorProto.INT2):
        array = values.astype(helper.tensor_dtype_to_np_dtype(dtype))
        g = Graph(26)
        g.add("Concat", g.feed(array), array, array, axis=0)
        model = g.model()
        model.graph.initializer[0].CopyFrom(helper.make_tensor("w0", dtype, [5], values))
        onnx.save(model, f"{dtype}.onnx", save_as_external_data=True, size_threshold=0)
        onnx.save_tensor(helper.make_tensor("x0", dtype, [5], values), "x.pb")
        succeed("run", f"{dtype}.onnx", "-t", "simt", "-i", "x.pb", "-o", ".")
        assert np.load("output_0.npy").tobytes() == np.tile(array, 3).tobytes()
