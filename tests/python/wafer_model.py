"""A plain, slow model of the wafer instruction set, which visits every core and every element.

It follows docs/isa-wafer.md and shares no idea with the functional engine. Floats are modelled
only while they are small whole numbers, so that the order of a sum cannot matter.
"""

import itertools
import math
import operator
import struct
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

CODES = {"i8": "b", "u8": "B", "i16": "h", "i32": "i", "i64": "q", "f32": "f", "bool": "?"}
SIZES = {name: struct.calcsize(code) for name, code in CODES.items()}
MEMORY = 4096

SCALAR = {"set": int, "add": operator.add, "sub": operator.sub, "min": min, "max": max}
SCALAR["madd"] = lambda a, b, c: a * b + c
MAPS = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "xor", "lt", "eq")}
MAPS |= {"min": min, "max": max, "cast": lambda a: a}


class Tensor(NamedTuple):
    space: str
    type: str
    address: int | str  # a string names a register
    strides: list


class Immediate(NamedTuple):
    type: str
    value: int


class IllegalError(Exception):
    """The program breaks a rule, or leaves what is modelled."""


def require(condition):
    if not condition:
        raise IllegalError


def exact(value):
    require(abs(value) < 4096 and value == int(value) and repr(value) != "-0.0")
    return value


def decode(type, data):
    require(type != "bool" or data[0] < 2)
    value = struct.unpack(CODES[type], data)[0]
    return exact(value) if type == "f32" else value


def encode(type, value):
    if type in ("f32", "bool"):
        return struct.pack(CODES[type], value if math.isinf(value) else exact(value))
    require(isinstance(value, int))
    return (value % 256 ** SIZES[type]).to_bytes(SIZES[type], "little")


def identity(op, type):
    half = math.inf if type == "f32" else 256 ** SIZES[type] // 2
    low, high = (0, 255) if type == "u8" else (-half, half - 1)
    return {"add": 0, "mul": 1, "max": low, "min": high}[op]


def points(shape):
    require(all(size >= 0 for size in shape))
    return list(itertools.product(*map(range, shape)))


def place(tensor, index):
    return tensor.address + SIZES[tensor.type] * sum(map(operator.mul, tensor.strides, index))


def within(index, low, high):
    return all(a <= i < b for a, i, b in zip(low, index, high, strict=True))


def meet(a, b):
    return max(a[0], b[0]) < min(a[1], b[1])


class Core:
    def __init__(self, number, coordinates):
        self.coordinates = coordinates
        self.registers = {"r1": number}
        self.memory, self.written = bytearray(MEMORY), bytearray(MEMORY)

    def value(self, operand):
        if isinstance(operand, Tensor):
            return operand._replace(address=self.value(operand.address))
        if isinstance(operand, list):
            return [self.value(item) for item in operand]
        return self.registers.get(operand, 0) if isinstance(operand, str) else operand


class Program:
    def __init__(self, x, y, width, grid):
        self.rectangle, self.grid = (x, y, width, grid), grid
        self.cores = [Core(*pair) for pair in enumerate(points(grid))]
        self.sites = {(x + n % width, y + n // width) for n in range(len(self.cores))}
        self.code, self.next = [], 0
        self.among = [0] * len(grid), grid
        self.buffers = {}  # for the (start, end) of each, that of all its copies
        self.residents = set()
        self.knows = set()  # the sends that it can be sure are over, however fast others go


@dataclass(eq=False)
class Send:
    sender: Program
    rounds: int
    knows: set
    elements: list = field(default_factory=list)  # (place, bytes)
    span: tuple = (0, 0)  # of what it reads on any core


class Machine:
    def __init__(self, programs, host, const):
        self.programs = programs
        self.sources = {"host": host, "const": const}
        self.output = {}  # bytes by address
        self.senders = {}  # by channel, the programs
        self.sends = {}  # by channel and program, the latest
        self.touched = {}  # by operand, the span that the current instruction reaches
        self.flaws = []  # words from the message with which `--check` must fail

    def run(self):
        """Takes every program to the end of the code that it has so far."""
        while waiting := [p for p in self.programs if p.next < len(p.code)]:
            require(sum(map(self.step, waiting)))

    def step(self, p):
        """Returns false if the program must wait."""
        op, *operands = p.code[p.next]
        if op in SCALAR:
            for core in p.cores:
                core.registers[operands[0]] = SCALAR[op](*core.value(operands[1:]))
        elif op == "coord":
            for core in p.cores:
                core.registers[operands[0]] = core.coordinates[operands[1]]
        elif op == "branch.lt":
            if operator.lt(*p.cores[0].value(operands[:2])):
                p.next = p.code.index((operands[2] + ":",))
        elif op == "among":
            p.among = p.cores[0].value(operands)
        elif op in ("buffer", "resident"):
            if not self.declare(p, *operands):
                return False
        elif not op.endswith(":") and not self.tile(p, op, operands):
            return False
        p.next += 1
        return True

    def readers(self, p, span):
        return {s for s in self.sends.values() if s.sender.sites & p.sites and meet(s.span, span)}

    def declare(self, p, start, size, copies=None):
        whole = start, start + size * (copies or 1)
        if any(send.rounds for send in self.readers(p, whole)):
            return False
        p.knows |= self.readers(p, whole)
        p.buffers = {first: span for first, span in p.buffers.items() if not meet(span, whole)}
        p.buffers[start, start + size] = whole
        p.residents |= set() if copies else {whole}
        for core in p.cores:
            core.written[start : start + size] = bytes(size)
        return True

    def tile(self, p, op, operands):
        cores = [core for core in p.cores if within(core.coordinates, *p.among)]
        sends, self.touched = [], {}
        if op == "send":
            return self.send(p, cores, operands)
        if op.startswith("recv"):
            sends = [self.sends.get((operands[-1], q)) for q in self.senders[operands[-1]]]
            if not all(send and send.rounds for send in sends):
                return False
            self.sources["msg"] = dict(pair for send in sends for pair in send.elements)
            require(len(self.sources["msg"]) == sum(len(send.elements) for send in sends))
        if op.startswith(("multicast", "reduce")):
            self.collective(p, cores, op, operands)
        else:
            for core in cores:
                result, *rest = core.value(operands)
                self.write(p, core, result, self.compute(p, core, op, result, rest))
        if span := self.touched.get("result"):
            require(any(meet(span, other) for other in p.residents) == (op == "preload"))
            require(self.readers(p, span) <= p.knows)
        for send in sends:
            send.rounds -= 1
            p.knows |= send.knows | (set() if send.rounds else {send})
        return True

    def send(self, p, cores, operands):
        if last := self.sends.get((operands[4], p)):
            if last.rounds:
                return False
            p.knows.add(last)
        send = self.sends[operands[4], p] = Send(p, operands[3], set(p.knows))
        for core in cores:
            result, source, shape = core.value(operands[:3])
            if nest := points(shape):
                places = [place(result, i) for i in nest]
                require(min(places) >= 0)
                send.elements += zip(places, self.read(p, core, source, nest), strict=True)
                send.span = self.touch(p, "source", source, nest)
        return True

    def collective(self, p, cores, op, operands):
        d, lines = operands[-1], {}
        for core in cores:
            lines.setdefault(core.coordinates[:d] + core.coordinates[d + 1 :], []).append(core)
        for line in lines.values():
            tensor, shape, *rest = line[0].value(operands)
            require(all(core.value(operands) == [tensor, shape, *rest] for core in line))
            nest, type = points(shape), tensor.type
            if op == "multicast":
                roots = [core for core in line if core.coordinates[d] == rest[0]]
                require(roots)
                data = self.read(p, roots[0], tensor, nest)
            else:
                tiles = [self.numbers(p, core, tensor, nest) for core in line]
                data = [encode(type, reduce(MAPS[op[7:]], x)) for x in zip(*tiles, strict=True)]
            for core in line:
                written = op == "multicast" or core is line[-1]
                self.write(p, core, tensor, dict(zip(nest, data, strict=True)), written)

    def compute(self, p, core, op, result, operands):
        """Returns the bytes of the result by index."""
        count = next(i for i, operand in enumerate(operands) if isinstance(operand, list))
        sources, (shape, *rest) = operands[:count], operands[count:]
        nest, type = points(shape), result.type
        if op.endswith(".pad"):
            inner = [i for i in nest if within(i, rest[0], rest[1])]
            data = zip(inner, self.read(p, core, sources[0], inner), strict=True)
            return dict.fromkeys(nest, encode(*rest[2])) | dict(data)
        if op in ("in", "out", "preload", "recv", "vec.copy"):
            return dict(zip(nest, self.read(p, core, sources[0], nest), strict=True))
        if op == "vec.iota":
            return {i: encode(type, rest[0] + sum(map(operator.mul, i, rest[1]))) for i in nest}
        if op == "vec.pick":
            return self.pick(p, core, result, *operands)
        rows = zip(nest, *(self.numbers(p, core, s, nest) for s in sources), strict=True)
        if op == "vec.select":
            return {i: encode(type, b if a else c) for i, a, b, c in rows}
        if op[4:] in MAPS:
            return {i: encode(type, MAPS[op[4:]](*x)) for i, *x in rows}
        fold = "add" if op == "vec.dot" else op.removeprefix("vec.reduce.")
        kept = points([n if stride else 1 for n, stride in zip(shape, result.strides, strict=True)])
        sums = dict.fromkeys(kept, identity(fold, type))
        if rest[0]:
            sums = dict(zip(kept, self.numbers(p, core, result, kept), strict=True))
        for index, *x in rows:
            i = tuple(n if stride else 0 for n, stride in zip(index, result.strides, strict=True))
            sums[i] = MAPS[fold](sums[i], math.prod(x))
        return {i: encode(type, value) for i, value in sums.items()}

    def pick(self, p, core, result, table, indices, shape, accumulate, first, limit):
        require(
            all(stride or n == 1 for stride, n in zip(result.strides, shape[:-1], strict=False))
        )
        kept = points([*shape[:-1], 1])
        data = dict.fromkeys(kept, encode(result.type, identity("max", result.type)))
        if accumulate:
            data = dict(zip(kept, self.read(p, core, result, kept), strict=True))
        self.read(p, core, table, points(shape))
        for i, row in zip(kept, self.numbers(p, core, indices, kept), strict=True):
            require(-limit <= row < limit)
            if 0 <= row % limit - first < shape[-1]:
                [data[i]] = self.read(p, core, table, [(*i[:-1], row % limit - first)])
        return data

    def touch(self, p, role, tensor, nest):
        """Returns the span of an operand on all the cores so far, which must be in one buffer."""
        places = [place(tensor, i) for i in nest]
        ends = [min(places), max(places) + SIZES[tensor.type], *self.touched.get(role, [])]
        self.touched[role] = min(ends), max(ends)
        require(any(start <= min(ends) and max(ends) <= end for start, end in p.buffers))
        return self.touched[role]

    def numbers(self, p, core, tensor, nest):
        return [decode(tensor.type, data) for data in self.read(p, core, tensor, nest)]

    def read(self, p, core, tensor, nest):
        if isinstance(tensor, Immediate) or not nest:
            return [encode(*tensor) for _ in nest]
        size, places = SIZES[tensor.type], [place(tensor, i) for i in nest]
        if tensor.space == "spad":
            self.touch(p, id(tensor.strides), tensor, nest)
            if not all(all(core.written[at : at + size]) for at in places):
                self.flaws.append("unwritten")
            return [bytes(core.memory[at : at + size]) for at in places]
        source = self.sources[tensor.space]
        if tensor.space == "msg":
            require(min(places) >= 0 and max(places) <= max(source, default=-1))
            if not all(at in source for at in places):
                self.flaws.append("no core sends")
            return [source.get(at, bytes(size)) for at in places]
        require(min(places) >= 0 and max(places) + size <= len(source))
        return [source[at : at + size] for at in places]

    def write(self, p, core, tensor, data, written=True):
        size = SIZES[tensor.type]
        if tensor.space == "host":
            require(not any(place(tensor, i) in self.output for i in data))
            self.output |= {place(tensor, i): value for i, value in data.items()}
        elif data:
            self.touch(p, "result", tensor, data)
            reach = 0
            for stride, last in sorted(zip(map(abs, tensor.strides), max(data), strict=True)):
                require(not last or stride > reach)
                reach += stride * last
            for i, value in data.items():
                at = place(tensor, i)
                core.memory[at : at + size] = value
                core.written[at : at + size] = [written] * size
