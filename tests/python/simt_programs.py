"""SIMT programs in assembly that between them use every instruction, in ways that the compiler does
not. Each reads bytes from its input "x", and has an output for each result."""

import itertools
import math
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from graphs import Array

FLOATS = ["f32", "f16", "bf16", "tf32", "f64"]
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
STORAGE = [
    "f8e4m3fn",
    "f8e4m3fnuz",
    "f8e5m2",
    "f8e5m2fnuz",
    "f8e8m0",
    "f4e2m1",
    "i4",
    "u4",
    "i2",
    "u2",
]
TYPES = [*FLOATS, *INTEGERS, "bool", *STORAGE]
ROUNDED = [
    "pow",
    "exp",
    "log",
    "tanh",
    "erf",
    "sin",
    "cos",
    "expm1",
    "log1p",
    "asin",
    "acos",
    "atan",
]


def numpy_type(name: str) -> np.dtype:
    kinds = {"f": "FLOAT", "i": "INT", "u": "UINT"}
    names = {"f32": "FLOAT", "tf32": "FLOAT", "f64": "DOUBLE", "bf16": "BFLOAT16", "bool": "BOOL"}
    onnx_name = names.get(name) or kinds[name[0]] + name[1:].upper()
    return np.dtype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, onnx_name)))


def size_of(name: str) -> int:
    return 1 if "x" in name else numpy_type(name).itemsize


class Result(NamedTuple):
    what: str
    type: str
    is_rounded: bool = False  # by a function of the device's own library


class Program:
    """Inputs lie in the first MiB. Outputs are words, of which each result says the true type."""

    def __init__(self, *settings: str) -> None:
        self.settings, self.code, self.data = settings, [], bytearray()
        self.results: list[Result] = []
        self.ports: list[str] = []
        self.end = 1 << 20

    def give(self, values: Array, skew: int = 0) -> int:
        """Returns their address, which is `skew` past a multiple of 16."""
        self.data += bytes(-len(self.data) % 16 + skew) + values.tobytes()
        return len(self.data) - values.nbytes

    def result(self, result: Result, count: int) -> int:
        address, size = self.end, count * size_of(result.type)
        self.ports.append(f'.output "y{len(self.ports)}" u8[{size}] at {address}')
        self.results.append(result)
        self.end += size + -size % 16
        return address

    def add(self, *lines: str) -> None:
        self.code += lines

    def text(self) -> str:
        head = ['.target "simt"', *(f'.set "{setting}"' for setting in self.settings)]
        head += [f'.input "x" u8[{len(self.data)}] at 0', *self.ports]
        return "\n".join([*head, *self.code, "halt", ""])

    def inputs(self) -> dict[str, Array]:
        return {"x": np.frombuffer(self.data, np.uint8)}


THREADS = 256


def awkward_values(name: str, seed: int) -> Array:
    """Special values, ties, the edges of other types, and random bits."""
    draw, dtype = np.random.default_rng(seed), numpy_type(name)
    if name in STORAGE or name == "bool":
        count = 2 if name == "bool" else 2 ** int(name[1])
        return draw.permutation(np.arange(THREADS) % count).astype(np.uint8)
    whole = [
        s * 2**e + d for e in (0, 7, 8, 15, 24, 31, 32, 62) for d in (-1, 0, 1) for s in (1, -1)
    ]
    whole += [2**40 + 2**32 + 1, 2**25 + 2**17 + 1, -(2**63), *draw.integers(-9, 70, 90)]
    if name in FLOATS:
        halves = [*np.arange(-9, 10) / 2, 1 + 2.0**-8 + 2.0**-30, 1 + 2.0**-11, 448, 464, 65520]
        reals = [*whole[:60], *halves, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 1e300]
        with np.errstate(all="ignore"):
            chosen = np.array([*reals, *draw.standard_normal(100) * 3], np.float64).astype(dtype)
    else:
        chosen = np.array(whole, np.int64).astype(dtype)
    noise = np.frombuffer(draw.bytes((THREADS - len(chosen)) * dtype.itemsize), dtype)
    return draw.permutation(np.concatenate([chosen, noise]))


def registers(first: int, name: str) -> str:
    return f"v[{first}:{first + 1}]" if size_of(name) == 8 else f"v{first}"


def operations_of(name: str) -> list[tuple[str, str, str]]:
    """Each as a mnemonic, the type of its result, and its operands among a, b and c."""
    unary, binary, other = ["copy"], [], [("select", name, "p0, b, c")]
    if name not in STORAGE:
        binary += ["max", "min"]
    if name in FLOATS + INTEGERS:
        unary += ["neg", "abs"]
        binary += ["add", "sub", "mul", "div", "rem", "pow"]
        other += [("lt", "bool", "a, b"), ("le", "bool", "a, b"), ("lt", "bool", "a, 0")]
        other += [(op, name, "a, 3") for op in ("div", "rem", "mul", "max")] + [
            ("div", name, "a, r9")
        ]
    if name in FLOATS:
        unary += ["floor", "ceil", "round", "sqrt", *ROUNDED[1:]]
        other += [("muladd", name, "a, b, c"), ("sub", name, "-inf, a"), ("sub", name, "a, -0.5")]
    if name in [*INTEGERS, "bool"]:
        unary += ["not"]
        binary += ["and", "or", "xor"]
    if name in INTEGERS:
        binary += ["shl", "shr"]
        other += [("shl", name, "a, 7"), ("shr", name, "a, 7"), ("le", "bool", "0, a")]
    if name == "i32":
        other += [
            ("rescale", name, "a, b, v9"),
            ("div", name, "a, -1"),
            ("add", name, "a, -2147483648"),
        ]
    if name in ("i32", "u64"):
        other += [("mad", name, "a, b, c"), ("fma", name, "a, b, c")]
    other += [(op, "bool", "a, b") for op in ("eq", "ne")]
    other += [(op, name, "a") for op in unary] + [(op, name, "a, b") for op in binary]
    return [(f"{op}.{name}", result, operands) for op, result, operands in other]


def conversions_of(name: str) -> list[tuple[str, str, str]]:
    """The storage types all convert through one path, so they meet only some of the others."""
    targets = ["f32", "f64", "i8", "u64", "bool", name] if name in STORAGE else TYPES
    found = [(f"cast.{to}.{name}", to, "a") for to in targets]
    if name != "bool":
        found += [(f"saturate.{to}.{name}", to, "a") for to in targets if to != "bool"]
    twin = {"f32": "u32", "bf16": "i16", "i64": "f64", "u8": "f8e5m2"}.get(name)
    return found + ([(f"bitcast.{twin}.{name}", twin, "a")] if twin else [])


def on_lanes(names: list[str], list_instructions: Callable) -> Program:
    p = Program()
    for name in names:
        p.add(f"launch [1], {THREADS}, 12, 0", "thread.id v10", "u.set r9, 0", "mul.i32 v9, v10, 5")
        p.add("rem.i32 v9, v9, 400", "lt.i32 p0, v9, 200", f"mul.i32 v11, v10, {size_of(name)}")
        for index in range(3):
            address = p.give(awkward_values(name, index))
            p.add(f"ld.{name} {registers(2 * index, name)}, global[v11 + {address}]")
        for mnemonic, to, operands in list_instructions(name):
            words = [
                registers(2 * "abc".index(x), name) if x in "abc" else x
                for x in operands.split(", ")
            ]
            what = Result(
                f"{mnemonic} {operands}", to, mnemonic.split(".")[0] in ROUNDED and to in FLOATS
            )
            p.add(
                f"{mnemonic} {registers(6, to)}, {', '.join(words)}",
                f"mul.i32 v11, v10, {size_of(to)}",
            )
            p.add(f"st.{to} global[v11 + {p.result(what, THREADS)}], {registers(6, to)}")
        p.add("end")
    return p


def accesses() -> Program:
    """Every width of load and store, each atomic, and a grid that is too tall for CUDA."""
    p, draw = Program(), np.random.default_rng(0)
    p.add("launch [1], 40, 20, 0", "thread.id v16")
    for name, count in itertools.product(["bool", "i8", "f16", "u32", "i64"], [2, 4, 8, 16]):
        size = count * size_of(name)
        if size <= 16:
            values = f"v[0:{count * (2 if name == 'i64' else 1) - 1}]"
            source = p.give(draw.integers(0, 2 if name == "bool" else 120, 40 * size, np.uint8))
            p.add(f"mul.i32 v17, v16, {size}", "cast.i64.i32 v[18:19], v17")
            p.add(
                f"ld.{name} {values}, global[v[18:19] + {source}]",
                f"max.{name} {values}, {values}, {values}",
            )
            target = p.result(Result(f"{count} {name}", name), 40 * count)
            p.add(f"st.{name} global[v17 + {target}], {values}")
    p.add("end")
    for name in ["i32", "u32", "i64", "u64"]:
        ops, value = ["add", "min", "max", "and", "or", "xor"], registers(0, name)
        places = [p.result(Result(f"atom.{op}.{name}", name), 1) for op in ops]
        p.add("launch [1], 1, 1, 0", *(f"st.{name} global[{at}], 1234567" for at in places), "end")
        p.add("launch [2], 7, 3, 0", "thread.id v2", f"mul.i32 v2, v2, {size_of(name)}")
        p.add(
            f"ld.{name} {value}, global[v2 + {p.give(awkward_values(name, 1))}]", "block.id r2, 0"
        )
        p.add(f"add.{name} {value}, {value}, r2")
        p.add(
            *(
                f"atom.{op}.{name} global[{at}], {value}"
                for op, at in zip(ops, places, strict=True)
            ),
            "end",
        )
    p.add(
        "launch [1, 66000, 2], 1, 1, 0",
        "block.id r2, 1",
        "block.id r3, 2",
        "u.madd r2, r3, 66000, r2",
    )
    p.add(
        "u.madd r3, r2, 4, 0",
        f"st.i32 global[r3 + {p.result(Result('tall', 'i32'), 132000)}], r2",
        "end",
    )
    return p


def control(warp: int) -> Program:
    """Shuffles and barriers in divergent regions, with registers that come from the stream."""
    p, threads = Program(f"cores.warp={warp}"), 2 * warp
    source = p.give(np.random.default_rng(0).integers(1, 50, threads, np.int32))

    def keep(what: str, register: str = "v2") -> str:
        return f"st.i32 global[r5 + v1 + {p.result(Result(what, 'i32'), 2 * threads)}], {register}"

    p.add(
        "u.set r6, 5",
        "for r4, 0, 2, 1",
        f"u.madd r5, r4, {4 * threads}, 0",
        "u.madd r6, r6, r6, -40",
    )
    p.add(
        f"launch [1], {threads}, 10, {4 * threads}",
        "thread.id v0",
        "shl.i32 v1, v0, 2",
        "lane.id v4",
    )
    p.add(
        f"ld.i32 v3, global[v1 + {source}]",
        "u.div r7, r6, r4",
        "u.rem r8, r6, -7",
        "u.max r7, r7, r8",
    )
    p.add(keep("uniforms", "r7"), "sub.i32 v5, v3, 20")
    for kind, which in itertools.product(["idx", "xor", "up", "down"], ["3", "v5"]):
        p.add(f"shfl.{kind}.i32 v2, v3, {which}", keep(f"shfl.{kind} {which}"))
    p.add(
        "mul.i32 v7, v3, 3",
        "copy.i32 v6, v0",
        "shfl.xor.i64 v[8:9], v[6:7], 1",
        "add.i32 v2, v8, v9",
    )
    p.add(keep("a wide shuffle"), "and.i32 v5, v4, 2", "eq.i32 p0, v5, 0", "copy.i32 v2, -1")
    p.add("@p0 shfl.xor.i32 v2, v3, 1", keep("a guarded shuffle"))
    p.add(
        "if !p0",
        "shfl.xor.i32 v2, v3, 1",
        "else",
        "lt.i32 p1, v3, 25",
        "if p1",
        "add.i32 v2, v2, 100",
    )
    p.add("end", "end", keep("a shuffle in a branch"))
    p.add(
        "copy.i32 v2, 0",
        "copy.i32 v5, v3",
        "loop",
        "le.i32 p1, v5, 1",
        "break p1",
        "and.i32 v6, v5, 1",
    )
    p.add("eq.i32 p1, v6, 0", "if p1", "shr.i32 v5, v5, 1", "else", "mad.i32 v5, v5, 3, 1", "end")
    p.add("add.i32 v2, v2, 1", "end", keep("a loop"))
    p.add(
        "copy.i32 v2, v3",
        "shr.i32 v5, v0, 1",
        "loop",
        "shfl.xor.i32 v6, v2, 1",
        "add.i32 v2, v2, v6",
    )
    p.add("lt.i32 p1, v5, 9", "if p1", "lt.i32 p2, v5, 4", "break p2", "add.i32 v2, v2, 7", "end")
    p.add("sub.i32 v5, v5, 4", "end", keep("a shuffle in a loop"))
    p.add(
        "le.i32 p1, 0, v0",
        "if p1",
        "st.i32 shared[v1], v3",
        "bar",
        f"sub.i32 v5, {4 * threads - 4}, v1",
    )
    p.add("ld.i32 v2, shared[v5]", "end", keep("a barrier in a branch"), "end", "end")
    return p


def corners() -> Program:
    """What holds of a register only on some paths, counters at their limits, a fill from a
    register, a matrix without rows, and wide values that are stored as narrow ones."""
    p = Program()
    source = p.give(np.arange(1, 9, dtype=np.int32))

    def keep(what: str, value: str) -> None:
        p.add(f"st.i32 global[v1 + {p.result(Result(what, 'i32'), 32)}], {value}")

    p.add("u.set r6, 1", "for r6, 16, r1, 16", "end", "u.rem r7, r6, 16", "if.lt r7, 1", "else")
    p.add("launch [2], 32, 8, 64", "block.id r2, 0", "if.lt r2, 1", "thread.id v0")
    p.add("shl.i32 v1, v0, 2", "u.set r3, 4", "if.lt 1, r2", "u.set r3, 16", "else")
    p.add("u.rem r4, r3, 16", "end", "u.rem r5, r3, 16", "u.add r4, r4, r5")
    keep("after a branch", "r4")
    p.add("u.madd r8, r2, 5, 1234", f"u.add r3, r3, {source}")
    for name, count in [("u8", 32), ("u32", 8)]:
        tensors = f"shared.{name}[{32 * (count == 8)}: 1], global.{name}[r3: 1]"
        p.add(f"cp.async.pad {tensors}, [{count}], [0], [{count // 2}], {name}(r8)")
    p.add("cp.commit", "cp.wait 0", "bar", "and.i32 v2, v1, 63", "ld.i32 v2, shared[v2]")
    keep("a fill from a register", "v2")
    p.add("u.set r4, 0", f"for r5, 0, {2**63 - 1}, {2**62}", "u.add r4, r4, 1", "end")
    keep("turns up to the last number", "r4")
    for limit in (1, 0):
        p.add("u.set r4, 99", f"lt.i32 p0, v0, {limit}", "if p0", "for r4, 0, 3, 1", "end", "end")
        keep(f"a counter that {limit} lanes come to", "r4")
    p.add("end", "end", "end")
    p.add("launch [2], 32, 5, 0", "block.id r2, 0", "copy.i32 v4, 0", "copy.i64 v[0:3], 5")
    target = f"global.i32[{p.result(Result('wide values', 'i32'), 128)}: 64, 8, 1]"
    p.add("u.madd r3, r2, 8, 0")
    p.add(f"frag.st {target}, frag.i32(v[0:3], 16x8, v4, v4), [2, r3], [8]", "end")
    return p


def dense_strides(
    sizes: list[int], order: list[int], pad: Callable[[int], int]
) -> tuple[list[int], int]:
    """The last of `order` is adjacent. Also returns the elements in all."""
    strides, step = [0] * len(sizes), 1
    for d in reversed(order):
        strides[d] = step
        step = pad(step * sizes[d])
    return strides, step


def items(values) -> str:
    return ", ".join(map(str, values))


def unknown(p: Program, draw: random.Random, values: list[int], first: int) -> list[str]:
    """Some of the numbers move into registers, where only a range of each can be foreseen."""
    words = []
    for register, value in enumerate(values, first):
        factor = draw.choice([0, 0, 1, 8])
        if factor:
            p.add(f"u.madd r{register}, r3, {factor}, {value}")
        words.append(f"r{register}" if factor else str(value))
    return words


def start_once(p: Program, launch: str) -> None:
    """Of two blocks only the first works, and there r3 is 0."""
    p.add(launch, "block.id r2, 0", "u.sub r3, 0, r2", "if.lt r2, 1")


def copies(seed: int, count: int = 8) -> Program:
    p, draw = Program(), random.Random(seed)
    for _ in range(count):
        name, rank = draw.choice(["u8", "u16", "u32", "u64"]), draw.randint(1, 3)
        size, threads = size_of(name), draw.choice([32, 96, 7])
        shape = [*(draw.randint(1, 5) for _ in range(rank - 1)), draw.choice([3, 16, 24, 37, 200])]
        unit = draw.choice([1, 2, 16, 16])
        order = draw.sample(range(rank), rank) if draw.random() < 0.2 else list(range(rank))
        to, room = dense_strides(shape, list(range(rank)), lambda n, unit=unit: n + -n % unit)
        strides, span = dense_strides(shape, order, lambda n, unit=unit: n + -n % unit + unit)
        source = p.give(
            np.frombuffer(draw.randbytes(span * size), np.uint8), draw.choice([0, 0, 0, 1, size])
        )
        words = (room * size + 3) // 4
        start_once(p, f"launch [2], {threads}, 3, {4 * words}")
        each_word = ["thread.id v0", "shl.i32 v0, v0, 2", f"for r4, 0, {4 * words}, {4 * threads}"]
        each_word += ["add.i32 v1, v0, r4", f"lt.i32 p0, v1, {4 * words}"]
        p.add(*each_word, "@p0 st.u32 shared[v1], 0", "end", "bar")
        operands = f"shared.{name}[0: {items(to)}], global.{name}[{source}: {items(strides)}], "
        operands += f"[{items(unknown(p, draw, shape, 10))}]"
        if draw.random() < 0.6:
            low = unknown(p, draw, [draw.choice([-1, 0, 1, 8]) % n for n in shape], 20)
            high = unknown(p, draw, [n - draw.choice([-2, 0, 1, n // 16 * 8]) for n in shape], 30)
            operands += f", [{items(low)}], [{items(high)}], {name}(201)"
        instruction = f"cp.async{'.pad' * ('(' in operands)} {operands}"
        p.add(instruction, "cp.commit", "cp.wait 0", "bar", *each_word, "@p0 ld.u32 v2, shared[v1]")
        p.add(
            f"@p0 st.u32 global[v1 + {p.result(Result(instruction, 'u32'), words)}], v2",
            "end",
            "end",
            "end",
        )
    return p


def add_product(p: Program, draw: random.Random, types: tuple[str, str], warp: int) -> None:
    """Small whole numbers, so that no order of sums shows. Memory between them holds NaNs."""
    rows, columns = draw.choice([16, 32, 48]), draw.choice([8, 16, 24, 32, 32, 64])
    rows = 16 if types[0] == "f64" else rows  # whose values take two registers
    nests = [draw.choice([[2 * rows], [2 * rows - 5], [3, 7], [2, 8], []])]
    nests += [draw.choice([[2 * columns], [2 * columns - 3], [2, 8], [5]])]
    nests += [draw.choice([[32], [64], [40], [5], [3, 16], [3, 14], [2, 3, 8], [3, 7]])]
    sums = "i32" if types[0] in INTEGERS else "f64" if types[0] == "f64" else "f32"
    tensors, image, unit = [], b"", draw.choice([16, 16, 16, 1])
    for name, sizes, split in [
        (types[0], nests[0] + nests[2], len(nests[0])),
        (types[1], nests[2] + nests[1], len(nests[2])),
    ]:
        order = list(range(len(sizes)))
        order = draw.choice([order, order[split:] + order[:split]])
        strides, span = dense_strides(sizes, order, lambda n: n + -n % unit)
        values = np.full(span, 99 if name in INTEGERS else np.nan)
        view = np.lib.stride_tricks.as_strided(values, sizes, [8 * s for s in strides])
        view[...] = np.random.default_rng(draw.getrandbits(9)).integers(
            -3 * (name != "u8"), 4, sizes
        )
        image += b"\xff" * (-len(image) % 16 + draw.choice([0, 0, 0, 0, 1, 8]))
        tensors.append(f"shared.{name}[{len(image)}: {items(strides)}]")
        image += values.astype(numpy_type(name)).tobytes()
    count, size = rows * columns // warp * (1 + (sums == "f64")), size_of(sums)
    start_once(p, f"launch [2], {4 * warp}, {2 * count + 3}, {len(image)}")
    source = p.give(np.frombuffer(image, np.uint8))
    p.add(f"cp.async shared.u8[0: 1], global.u8[{source}: 1], [{len(image)}]")
    top, left, spare = (f"v{2 * count + i}" for i in range(3))
    p.add(
        "cp.commit",
        "cp.wait 0",
        "bar",
        f"warp.id {left}",
        f"shr.i32 {top}, {left}, 1",
        f"and.i32 {left}, {left}, 1",
    )
    p.add(f"mul.i32 {top}, {top}, {rows}", f"mul.i32 {left}, {left}, {columns}")
    if draw.random() < 0.4:  # which ties the kernel to the stated layout
        p.add(f"lane.id {spare}", f"add.i32 {left}, {left}, {spare}")
    lists = [f"[{items(unknown(p, draw, nest, 10 + 4 * i))}]" for i, nest in enumerate(nests)]
    own, other = f"v[0:{count - 1}]", f"v[{count}:{2 * count - 1}]"
    fragment, second = (f"frag.{sums}({v}, {rows}x{columns}, {top}, {left})" for v in (own, other))
    product = f"mma {fragment}, {items(tensors)}, {items(lists)}, r4"
    p.add("for r4, 0, 2, 1", product, "end")
    sizes = nests[0] + nests[1]
    strides, total = dense_strides(sizes, list(range(len(sizes))), lambda n: n)
    bias = p.give(
        (np.arange(math.prod(nests[1])) % 5).astype(numpy_type(sums)), draw.choice([0, 0, size, 1])
    )
    along = items([0] * len(nests[0]) + strides[len(nests[0]) :])
    p.add(
        f"frag.ld {second}, global.{sums}[{bias}: {along}], {items(lists[:2])}",
        f"add.{sums} {own}, {own}, {other}",
    )
    for place in ["row", "col"] * (sums != "f64"):
        p.add(f"frag.{place} {other}, {fragment}", f"cast.{sums}.i32 {other}, {other}")
        p.add(f"add.{sums} {own}, {own}, {own}", f"add.{sums} {own}, {own}, {other}")
    stored = sums if sums == "f64" else draw.choice([sums, "i16", "i16", "u8"])
    target = p.result(Result(product, stored), total)
    p.add(f"cast.{stored}.{sums} {own}, {own}")
    tensor = f"global.{stored}[{target}: {items(strides)}]"
    p.add(f"frag.st {tensor}, {fragment.replace(sums, stored)}, {items(lists[:2])}")
    p.add("end", "end")


def products(seed: int, warp: int = 32, *settings: str) -> Program:
    formats = [f"matrix.format[{name}].rate=1" for name in ("f64", "i16")]
    p, draw = Program(f"cores.warp={warp}", *formats, *settings), random.Random(seed)
    pairs = [(name, name) for name in ("bf16", "bf16", "f16", "tf32", "f32", "f64", "i8", "i16")]
    pairs += [("u8", "i8"), ("i8", "u8"), ("f8e4m3fn", "f8e5m2"), ("bf16", "i8")]
    for types in pairs:
        add_product(p, draw, types, warp)
    return p


PROGRAMS: dict[str, Callable[[], Program]] = {
    "operations": lambda: on_lanes(TYPES, operations_of),
    "conversions": lambda: on_lanes(TYPES, conversions_of),
    "accesses": accesses,
    "control": lambda: control(32),
    "corners": corners,
    "copies": lambda: copies(0, 16),
    "products": lambda: products(0),
    "products that saturate": lambda: products(
        1, 32, "arithmetic.sum=8 bit", "arithmetic.overflow=saturate"
    ),
}
