"""Products of packed, scaled and sparse operands, in IR text, against NumPy and ml_dtypes."""

import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from command import FAMILIES, report, succeed
from graphs import load_tensor

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "u8": np.uint8,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "i2": ml_dtypes.int2,
    "u2": ml_dtypes.uint2,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}
SMALL = {
    "systolic": ["--set", "scratchpad.size=4KiB", "--set", "cores.count=2"],
    "simt": ["--set", "scratchpad.size=2KiB"],
    "wafer": ["--set", "mesh.rows=12", "--set", "mesh.cols=12"],
}
BARE_SIMT = ["--set", "matrix.count=0"]


class Text:
    """Collects `graph.kir`, and what its outputs should be."""

    def __init__(self):
        self.lines, self.outputs, self.expected, self.flags = [], [], [], []
        self.bytes = bytearray()
        self.random = np.random.default_rng(0)

    def values(self, name, *shape):
        if name[0] in "iu":
            limits = ml_dtypes.iinfo(TYPES[name])
            return self.random.integers(limits.min, limits.max + 1, shape).astype(TYPES[name])
        return (2 * self.random.standard_normal(shape)).astype(TYPES[name])

    def scales(self, name, *shape):
        return self.random.uniform(0.25, 3, shape).astype(TYPES[name])

    def emit(self, name, shape, rest):
        self.lines.append(f"%{len(self.lines)} : {name}{list(shape)} = {rest}")
        return f"%{len(self.lines) - 1}"

    def constant(self, x):
        place, self.bytes = len(self.bytes), self.bytes + x.tobytes()
        return self.emit(NAMES[x.dtype], x.shape, f'constant "constants.bin" at {place}')

    def input(self, x):
        name = f"x{len(self.lines)}"
        onnx.save_tensor(numpy_helper.from_array(x), f"{name}.pb")
        self.flags += ["-i", f"{name}={name}.pb"]
        return self.emit(NAMES[x.dtype], x.shape, f'input "{name}"')

    def output(self, value, expected):
        self.outputs.append(f'output "y{len(self.outputs)}" = {value}')
        self.expected.append(expected)

    def matmul(self, a, b, read="f32", constant=1):
        """Each is its values, or those with a block, scales, and perhaps zero points."""
        sides = [x if isinstance(x, tuple) else (x, 1) for x in (a, b)]
        add = [self.constant if side == constant else self.input for side in (0, 1)]
        inputs, fields, reals = [add[i](sides[i][0]) for i in (0, 1)], [], []
        for side, (values, block, *extras) in enumerate(sides):
            real, axis = values.astype(np.float32), values.ndim - 1 - side
            for kind, extra in reversed(list(enumerate(extras))):
                inputs.append(add[side](extra))
                fields += [side, kind, axis, block]
                each = extra.astype(np.float32).take(np.arange(real.shape[axis]) // block, axis)
                real = real - each if kind else real * each
            reals.append(real.astype(TYPES[read]).astype(np.float64))
        y = reals[0] @ reals[1]
        sums = "i32" if read == "i8" else "f32"
        self.output(self.emit(sums, y.shape, f"matmul {', '.join(inputs)} scales={fields}"), y)

    def save(self):
        Path("constants.bin").write_bytes(self.bytes)
        Path("graph.kir").write_text("\n".join(['graph "main" {', *self.lines, *self.outputs, "}"]))
        return "graph.kir"

    def run(self, *words, **options):
        succeed("run", *words, *self.flags, "-o", "out", "--output-format", "pb", **options)
        return [load_tensor(Path(f"out/output_{i}.pb")) for i in range(len(self.expected))]

    def check(self, family, *options):
        """Returns the disassembly."""
        succeed("compile", self.save(), "-t", family, *options, "-o", "program.kiln")
        for got, want in zip(self.run("program.kiln", "--check"), self.expected, strict=True):
            atol = 1e-5 * np.abs(want[np.isfinite(want)]).max()
            np.testing.assert_allclose(got, want, 0, atol)
        return succeed("disasm", "program.kiln")


def macs_by_type(*words):
    return report("profile", *words)["macs_by_type"]


def weight_formats():
    t = Text()
    for x, w, scale, zero, block, depth in [
        ("bf16", "i4", "bf16", None, 32, 96),
        ("f16", "u4", "f16", "u4", 16, 75),
        ("f32", "u2", "f32", "f32", 8, 40),
        ("bf16", "i2", "f32", None, 3, 9),
        ("bf16", "f4e2m1", "f8e8m0", None, 32, 300),
        ("f32", "f4e2m1", "f8e4m3fn", None, 16, 33),
        ("f16", "u8", "f32", "u8", 50, 50),
        ("bf16", "f8e5m2", "f32", None, 7, 21),
    ]:
        count = -(-depth // block)
        extras = [t.scales(scale, count, 37)] + ([t.values(zero, count, 37)] if zero else [])
        t.matmul(t.values(x, 19, depth), (t.values(w, depth, 37), block, *extras), x)
    t.matmul(t.values("bf16", 1, 5), t.values("i4", 5, 70), "bf16")
    t.matmul(t.values("f8e4m3fn", 2, 9, 40), t.values("f8e5m2", 1, 40, 20))
    left = (t.values("i4", 3, 20, 64), 16, t.scales("f16", 3, 20, 4))
    t.matmul(left, t.values("f16", 3, 64, 2), "f16", constant=0)
    both = [(t.values("u8", *s), 4, t.scales("f32", *c), t.values("u8", *c)) for s, c in BOTH]
    t.matmul(*both)
    return t


BOTH = [((5, 8), (5, 2)), ((8, 6), (2, 1))]


@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_weights_are_converted_by_the_product(family, is_small):
    text = weight_formats().check(family, *SMALL[family] * is_small)
    assert all(f".{name}[" in text for name in ("i4x2", "u4x2", "u2x4", "i2x4", "f4e2m1x2"))
    assert not re.search(r"\bcast\b", text)


@pytest.mark.parametrize("options", [["simt", *BARE_SIMT], ["systolic", "-O0"]])
def test_the_least_of_machines_and_of_passes(options):
    weight_formats().check(*options)


@pytest.mark.parametrize("family", FAMILIES)
def test_text_and_threads_change_no_bit(family):
    t = weight_formats()
    t.matmul(t.values("bf16", 40, 640), (t.values("i4", 640, 1200), 640, t.scales("f32", 1, 1200)))
    succeed("compile", t.save(), "-t", family, "-o", "first.kiln", "--dump-ir", "ir")
    succeed("disasm", "first.kiln", "-o", "text.kasm")
    succeed("asm", "text.kasm", "-o", "second.kiln")
    assert Path("first.kiln").read_bytes() == Path("second.kiln").read_bytes()
    for name in ("decompose", "tile"):
        succeed("verify", max(Path("ir").glob(f"*-{name}.kir")), "-t", family, *t.flags)
    results = [
        t.run("first.kiln", "--threads", threads, env={**os.environ, "KILN_SIMD": level})
        for threads, level in [("1", "scalar"), ("3", "avx2"), ("2", "")]
    ]
    assert len({b"".join(y.tobytes() for y in outputs) for outputs in results}) == 1


@pytest.mark.parametrize("name", ["f8e4m3fn", "f8e5m2", "f4e2m1", "f8e8m0", "i4", "u8"])
def test_every_code_is_read_as_ml_dtypes_does(name):
    t = Text()
    codes = np.arange(16 if name in ("f4e2m1", "i4") else 256, dtype=np.uint8).view(TYPES[name])
    values = np.stack([codes, np.zeros_like(codes, np.uint8).view(codes.dtype)])
    if name == "f8e8m0":
        values = (np.ones((2, 256), np.int8), 2, codes[None])
    with np.errstate(invalid="ignore"):
        t.matmul(np.array([[1, 0]], np.float32), values)
    np.testing.assert_array_equal(t.run(t.save(), "-t", "systolic")[0], t.expected[0])


@pytest.mark.parametrize("family", ["systolic", "simt"])
@pytest.mark.parametrize(
    ("name", "values", "scale", "block"),
    [
        ("mxfp8", "f8e4m3fn", "f8e8m0", 32),
        ("mxfp4", "f4e2m1", "f8e8m0", 32),
        ("nvfp4", "f4e2m1", "f8e4m3fn", 16),
    ],
)
def test_formats_with_blocks_run_where_they_are_described(family, name, values, scale, block):
    t = Text()
    count = -(-200 // block)
    t.matmul(
        (t.values(values, 300, 200), block, t.scales(scale, 300, count)),
        (t.values(values, 200, 40), block, t.scales(scale, count, 40)),
    )
    t.check(family, "--set", f"matrix.format[{name}].rate=4")
    native, plain = report("profile", "program.kiln"), report("profile", "graph.kir", "-t", family)
    assert native["macs_by_type"] == {name: 300 * 200 * 40}
    assert plain["macs_by_type"] == {"f32": 300 * 200 * 40}
    assert native["matrix_busy_cycles"] < plain["matrix_busy_cycles"] / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_eight_bit_floats_count_as_f8(family):
    t = Text()
    t.matmul(t.values("f8e5m2", 64, 48), t.values("f8e4m3fn", 48, 32))
    assert macs_by_type(t.save(), "-t", family) == {"f8": 64 * 48 * 32}


def test_a_unit_without_f8_takes_a_wider_format():
    Path("chip.xml").write_text(
        '<target version="1" family="systolic"><clock frequency="1 GHz"/>'
        '<matrix rows="8" cols="8"><format input="f16"/></matrix><vector lanes="8"/>'
        '<accumulator size="8 KiB"/><scratchpad size="8 KiB"/>'
        '<dram size="1 GiB" bandwidth="8 GB/s"/></target>'
    )
    t = Text()
    t.matmul(t.values("f8e5m2", 64, 48), t.values("f8e4m3fn", 48, 32))
    assert "const.f8e4m3fn[" in t.check("chip.xml")
    assert macs_by_type("program.kiln") == {"f16": 64 * 48 * 32}


def test_four_bits_take_a_quarter_of_the_time_of_sixteen():
    """Where DRAM is the limit. The weights are absent."""
    lines = ['%x : bf16[1,4096] = input "x"', "%s : bf16[32,4096] = constant absent"]
    cycles = []
    for name, rest in [("bf16", ""), ("i4", ", %s scales=[1,0,0,128]")]:
        own = [f"%w : {name}[4096,4096] = constant absent", "%y : f32[1,4096] = matmul %x, %w"]
        text = "\n".join(['graph "main" {', *lines, *own]) + rest + '\noutput "y" = %y }'
        Path("graph.kir").write_text(text)
        options = ["-t", "systolic", "--set", "dram.bandwidth=50GB/s"]
        cycles.append(report("profile", "graph.kir", *options)["cycles"])
    assert cycles[0] < 4096 * 4096 * 2 / 50 / 0.9
    assert 0.25 * cycles[0] < cycles[1] < 0.28 * cycles[0]


def pruned(t, name, depth, columns):
    """With none, one or two of each four kept."""
    keys = t.random.random((depth // 4, 4, columns))
    is_kept = (keys.argsort(1).argsort(1) < 2) & (keys < 0.6)
    values = t.values(name, depth, columns)
    return np.where(is_kept.reshape(depth, columns), values, np.zeros_like(values))


SLOW = {
    "systolic": ["--set", "dram.bandwidth=1GB/s"],
    "simt": ["--set", "dram.bandwidth=1GB/s"],
    "wafer": ["--arrange", "streamed", "--set", "io.bandwidth=1GB/s"],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_weights_give_the_bits_of_dense_ones(family):
    t = Text()
    for name in ("f32", "bf16", "f16", "i8", "f8e4m3fn"):
        t.matmul(t.values(name, 3, 328), pruned(t, name, 328, 50), name)
    t.matmul(pruned(t, "f16", 64, 90).T, t.values("f16", 64, 1), "f16", constant=0)
    scaled = (pruned(t, "i8", 128, 70), 32, t.scales("bf16", 4, 70))
    t.matmul(t.values("bf16", 2, 128), scaled, "bf16")
    assert t.check(family, *SLOW[family]).count(".positions=") == 7
    options = ["graph.kir", "-t", family, *SLOW[family]]
    sparse, dense = report("profile", *options), report("profile", *options, "--disable=sparse")
    assert sparse["macs_by_type"] == dense["macs_by_type"]
    assert sparse["cycles"] < 0.8 * dense["cycles"]
    succeed("compile", *options, "--dump-ir", "ir")
    for name in ("sparse", "tile"):
        succeed("verify", max(Path("ir").glob(f"*-{name}.kir")), *options[1:], *t.flags)


@pytest.mark.parametrize("flaw", ["three of four", "across N", "all zero", "plus one"])
def test_other_weights_stay_dense(flaw):
    t = Text()
    weights = pruned(t, "f32", 64, 64)
    if flaw == "three of four":
        weights[-4:-1, -1] = 1
    x = t.input(t.values("f32", 1, 64))
    w = t.constant({"across N": weights.T, "all zero": weights * 0}.get(flaw, weights))
    if flaw == "plus one":
        w = t.emit("f32", (64, 64), f"add {w}, {t.constant(np.ones((), np.float32))}")
    t.output(t.emit("f32", (1, 64), f"matmul {x}, {w}"), None)
    assert "positions" not in succeed("disasm", t.save(), "-t", "systolic", *SLOW["systolic"])


def test_siblings_with_the_same_blocks_merge_with_their_scales():
    t = Text()
    x = t.values("f32", 16, 64)
    shared, chain, expected = t.input(x), None, np.eye(16)
    for block in (16, 16, 32, 16):
        w, scale = t.values("i4", 64, 16), t.scales("f32", 64 // block, 16)
        inputs = f"{shared}, {t.constant(w)}, {t.constant(scale)}"
        y = t.emit("f32", (16, 16), f"matmul {inputs} scales=[1, 0, 0, {block}]")
        chain = t.emit("f32", (16, 16), f"matmul {chain}, {y}") if chain else y
        expected = expected @ x @ (w.astype(np.float32) * scale.repeat(block, 0))
    t.output(chain, expected)
    t.check("simt")
    remarks = succeed("compile", "graph.kir", "-t", "simt", "--explain", "-o", "program.kiln")
    assert "is merged with 2 of the products" in remarks


def test_a_product_may_have_any_number_of_scales():
    """Merging siblings and imitating a precision each copy all of them."""
    t, count = Text(), 20
    x = t.values("f32", 16, 64)
    shared, chain, expected = t.input(x), None, np.eye(16)
    for _ in range(3):
        w = t.values("i4", 64, 16)
        scales = 2 ** t.random.integers(-1, 2, (count, 1, 16)).astype(np.float32)
        inputs = ", ".join([shared, t.constant(w), *map(t.constant, scales)])
        y = t.emit("f32", (16, 16), f"matmul {inputs} scales={[1, 0, 0, 64] * count}")
        chain = t.emit("f32", (16, 16), f"matmul {chain}, {y}") if chain else y
        expected = expected @ x @ (w.astype(np.float32) * scales.prod(axis=0))
    t.output(chain, expected)
    t.check("simt")
    assert "is merged with 2" in succeed("compile", "graph.kir", "-t", "simt", "--explain")
    assert report("verify", "graph.kir", "-t", "simt", "--precision", "bf16", *t.flags)["matches"]
