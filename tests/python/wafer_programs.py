"""Makes up wafer programs a step at a time, and takes back each step that the model refuses."""

import math
from random import Random

from wafer_model import (
    SIZES,
    IllegalError,
    Immediate,
    Machine,
    Program,
    Tensor,
    encode,
    require,
)
from wafer_operands import Tile, Writer, dense

TYPES = ["i8", "u8", "i16", "i32", "i64", "f32"]
ELEMENTS = 256  # of each type, in the input and in the constants
STARTS = {type: i * ELEMENTS * 8 for i, type in enumerate(TYPES)}
OUTPUTS = {type: (i + 1) << 20 for i, type in enumerate(SIZES)}
RESIDENTS = 3200
FOLDS = ["add", "add", "mul", "max", "min"]


def spell(operand):
    if isinstance(operand, Tensor):
        space, type, address, strides = operand
        return f"{space}.{type}[{address}{': ' * bool(strides)}{spell(strides)[1:]}"
    if isinstance(operand, Immediate):
        return f"{operand.type}({operand.value})"
    return f"[{', '.join(map(spell, operand))}]" if isinstance(operand, list) else str(operand)


def copy_fields(fields):
    mutable = list, dict, set, bytearray
    return {name: x.copy() if type(x) in mutable else x for name, x in fields.items()}


def made_up_data(random):
    arrays = [[encode(type, n) for n in range(-9, 10)] for type in TYPES]
    return b"".join(b"".join(random.choices(a, k=ELEMENTS)).ljust(ELEMENTS * 8) for a in arrays)


class Case:
    """A program, its input and what it must give. With `flawed`, one step may fail `--check`."""

    def __init__(self, seed, flawed=False):
        self.random = random = Random(seed)
        self.types = random.sample(TYPES, random.choice([1, 1, 2, 3]))
        programs = []
        for i in range(random.choice([1, 1, 2, 2, 3, 4])):
            rank = random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4])
            grid = [random.randint(1, [0, 7, 4, 3, 2][rank]) for _ in range(rank)]
            width = random.randint(1, min(8, math.prod(grid)))
            programs.append(
                Program(8 * random.randint(i // 2, i), random.randrange(2), width, grid)
            )
        self.machine = Machine(programs, made_up_data(random), made_up_data(random))
        self.writers = [Writer(random, self.machine, p, random.choice([0, 1600])) for p in programs]
        self.ended, self.resident, self.allowed = 0, RESIDENTS, 0
        self.channels = []  # (senders, receiver), as indices of writers
        self.messages = {}  # by channel, the arrays that wait to be received
        self.outputs = dict.fromkeys(OUTPUTS, 0)  # elements so far
        while self.ended < len(programs):
            for _ in range(random.randint(4, 18)):
                self.allowed = flawed and self.random.random() < 0.5
                self.attempt(self.loop if self.random.random() < 0.08 else self.step)
            self.finish()

    def attempt(self, action, *arguments, tries=4):
        machine, flaws = self.machine, len(self.machine.flaws)
        cores = [core for p in machine.programs for core in p.cores]
        parts = [self, machine, *self.writers, *machine.programs, *machine.sends.values(), *cores]
        states = [copy_fields(vars(part)) for part in parts]
        for _ in range(tries):
            try:
                action(*arguments)
                require(len(machine.flaws) == flaws or (self.allowed and not flaws))
                return True
            except IllegalError:
                for part, state in zip(parts, states, strict=True):
                    part.__dict__ = copy_fields(state)
        return False

    def running(self):
        """The programs that have not ended and do not wait for their cores."""
        sites = [p.sites for p in self.machine.programs]
        rest = range(self.ended, len(sites))
        return [i for i in rest if not any(sites[i] & other for other in sites[self.ended : i])]

    def finish(self):
        """Ends the first program that has not, once it has received and shown what it can."""
        self.allowed = False
        self.drain([c for c in self.messages if self.channels[c][1] == self.ended])
        for i in range(len(self.writers[self.ended].tiles))[-6:]:
            self.attempt(self.show, self.ended, i, tries=1)
        self.ended += 1

    def drain(self, channels):
        for channel in channels:
            while channel in self.messages:
                if not self.attempt(self.receive, channel):
                    self.receive(channel, nothing=True)

    def step(self):
        random = self.random
        i = random.choice(self.running())
        w = self.writers[i]
        ready = [c for c in self.messages if self.channels[c][1] in self.running()]
        if ready and w.chance(0.4):
            self.receive(random.choice(ready))
        elif not w.tiles or w.chance(0.15):
            self.load(w)
        elif w.chance(0.2):
            self.send()
        elif w.chance(0.1) and not w.counter:
            self.show(i, random.randrange(len(w.tiles)))
        else:
            tile = w.tile()
            w.among(w.part(w.everywhere if w.odd(0.2) else tile.among))
            random.choice([self.map, self.map, self.fold, self.collective, self.pick])(w, tile)

    def loop(self):
        """A loop in every running program, so that they may exchange messages within it."""
        running, count = self.running(), self.random.randint(2, 3)
        self.drain([c for c in self.messages if self.channels[c][1] in running])
        for w in (self.writers[i] for i in running):
            w.counter = w.define("set", 0, count - 1, 0)
            w.emit(f".{w.counter}_{self.writers.index(w)}:")
            w.emit("among", *w.box)
        for _ in range(self.random.randint(1, 4)):
            self.attempt(self.step)
        self.drain([c for c in self.messages if self.channels[c][1] in running])
        for i in running:
            w = self.writers[i]
            w.program.code.append(("add", w.counter, w.counter, 1))
            w.program.code.append(("branch.lt", w.counter, count, f".{w.counter}_{i}"))
            w.counter = None
        self.machine.run()

    def keep(self, w, tensor, shape):
        w.tiles.append(Tile(tensor, shape, w.box))

    def fetch(self, w, op, array, shape, *rest):
        type, padding = array.tensor.type, ([], []) if w.chance(0.35) else None
        source, result = w.view(array, shape, padding=padding), w.result(type, shape)
        extra = [*padding, Immediate(type, w.random.randrange(9))] if padding else []
        w.emit(
            op + ".pad" * bool(padding), result, source, shape, *extra, int(w.chance(0.5)), *rest
        )
        self.keep(w, result, shape)

    def load(self, w):
        type, space = w.random.choice(self.types), w.random.choice(["host", "const"])
        whole = w.random.choice([[256], [16, 16], [7, 12], [6, 6, 7], [4, 4, 4, 4]])
        array = Tile(Tensor(space, type, STARTS[type], dense(whole)), whole)
        w.among(w.part(w.everywhere))
        shape = w.shape()
        if w.chance(0.15):
            result, steps = w.result(type, shape), [w.random.randint(-3, 3) for _ in shape]
            w.emit("vec.iota", result, shape, w.varying(-9, 30), steps)
        elif space == "const" and w.chance(0.5) and not w.counter:
            span = self.resident, self.resident + (w.layout(shape)[2] + w.odd()) * SIZES[type]
            require(span[1] <= 4096)
            self.resident += -(-(span[1] - span[0]) // 8) * 8
            w.emit("resident", span[0], span[1] - span[0])
            result = w.anywhere(span, type, shape)
            w.emit("preload", result, w.view(array, shape), shape)
        else:
            return self.fetch(w, "in", array, shape)
        self.keep(w, result, shape)

    def operand(self, w, type, shape):
        if w.chance(0.2) and type != "bool":
            return Immediate(type, w.random.randrange(9))
        return w.view(w.tile(type), shape, type)

    def map(self, w, tile):
        type = w.random.choice(self.types) if w.odd(0.3) else tile.tensor.type
        shape = w.shape(tile.shape)
        op = w.random.choice(["copy", "cast", "neg", "add", "sub", "mul", "max", "xor", "lt", "eq"])
        op = "select" if type == "bool" else op
        require(op != "xor" or type != "f32")
        sources = [w.view(tile, shape, type)]
        if op in ("cast", "select"):
            type = w.random.choice(self.types)
        for _ in range({"copy": 0, "cast": 0, "neg": 0, "select": 2}.get(op, 1)):
            sources.append(self.operand(w, type, shape))
        type = "bool" if op in ("lt", "eq") else type
        in_place = sources[0].type == type and w.chance(0.25)
        result = sources[0] if in_place else w.result(type, shape)
        w.emit(f"vec.{op}", result, *sources, shape)
        self.keep(w, result, shape)

    def fold(self, w, tile):
        type, shape = tile.tensor.type, w.shape(tile.shape)
        require(type != "bool")
        op, sources = f"vec.reduce.{w.random.choice(FOLDS)}", [w.view(tile, shape)]
        if w.chance(0.5):
            op, sources = "vec.dot", [*sources, w.view(w.tile(type), shape, type)]
            type = type if SIZES[type] >= 4 else "i32"
        folded = [w.chance(0.45) for _ in shape]
        kept = [n for n, gone in zip(shape, folded, strict=True) if not gone]
        result = w.result(type, kept)
        steps = iter(result.strides)
        whole = result._replace(strides=[0 if gone else next(steps) for gone in folded])
        for accumulate in w.random.choice([[0], [0], [1], [0, 1], [w.counter or 0]]):
            w.emit(op, whole, *sources, shape, accumulate)
        self.keep(w, result, kept)

    def pick(self, w, tile):
        type, shape = tile.tensor.type, w.shape(tile.shape)
        require(shape and type != "bool")
        table, kept, limit = w.view(tile, shape), shape[:-1], w.random.randint(6, 12)
        indices = w.fresh(w.random.choice(["i32", "i64"]), kept)
        w.emit("vec.iota", indices, kept, w.varying(-4, 4), [w.random.randint(-1, 1) for _ in kept])
        result = w.result(type, kept)
        whole, indices = (t._replace(strides=[*t.strides, 0]) for t in (result, indices))
        for accumulate in w.random.choice([[0], [1], [0, 1]]):
            first = w.varying(0, 5, w.most(shape[-1]) or 1)
            w.emit("vec.pick", whole, table, indices, shape, accumulate, first, limit)
        self.keep(w, result, kept)

    def collective(self, w, tile):
        require(w.grid and tile.tensor.type != "bool")
        d = w.random.randrange(len(w.grid))
        tensor, shape = tile.tensor, tile.shape
        if w.chance(0.4):
            shape = w.shape(shape)
            tensor = w.view(tile, shape)
        low, high = w.box
        require(low[d] < high[d])
        root = w.random.randrange(low[d], high[d])
        if w.chance(0.6):
            w.emit(f"reduce.{w.random.choice(FOLDS)}", tensor, shape, d)
            root = high[d] - 1
            if w.chance(0.5):
                w.tiles.append(Tile(tensor, shape, ([*low[:d], root, *low[d + 1 :]], high)))
                return
        if w.chance(0.4):
            w.among(([*low[:d], 0, *low[d + 1 :]], [*high[:d], w.grid[d], *high[d + 1 :]]))
        w.emit("multicast", tensor, shape, root, d)
        self.keep(w, tensor, shape)

    def send(self):
        random, running = self.random, self.running()
        channel = random.randint(0, len(self.channels))
        if channel == len(self.channels):
            senders = random.sample(running, random.randint(1, len(running)))
            self.channels.append((senders, random.randrange(self.ended, len(self.writers))))
            self.machine.senders[channel] = [self.machine.programs[i] for i in senders]
        senders, receiver = self.channels[channel]
        require(set(senders) <= set(running) and receiver >= self.ended)
        arrays, type, count, rounds = (
            [],
            None,
            random.choice([0, 0, 5]),
            random.choice([1, 1, 2, 3]),
        )
        for w in (self.writers[i] for i in senders):
            tile = w.tile(type)
            type = type or tile.tensor.type
            require(type != "bool")
            w.among(w.part(tile.among))
            if w.chance(0.3) or type != tile.tensor.type:
                shape = w.shape(tile.shape)
                tile = Tile(w.view(tile, shape, type), shape)
            result, array = w.spread(tile, "msg", count * SIZES[type])
            w.emit("send", result, tile.tensor, tile.shape, rounds, channel)
            arrays.append(array)
            count += math.prod(array.shape)
        start = arrays[0].tensor.address
        flat = Tile(Tensor("msg", type, start, [1]), [count - start // SIZES[type]])
        self.messages[channel] = [random.choice([*arrays, *arrays, flat]) for _ in range(rounds)]

    def receive(self, channel, nothing=False):
        w, (array, *later) = self.writers[self.channels[channel][1]], self.messages.pop(channel)
        if later:
            self.messages[channel] = later
        if nothing:
            source = array.tensor._replace(strides=[1])
            return w.emit("recv", source._replace(space="spad", address=0), source, [0], 0, channel)
        w.among(w.part(w.everywhere))
        shape = [w.size(min(n, 5)) for n in array.shape if n > 1 and w.chance(0.9)]
        self.fetch(w, "recv", array, shape, channel)

    def show(self, writer, index):
        """Appends a tile to the output of its type, with sevens beyond its ragged sizes."""
        w = self.writers[writer]
        tile = w.tiles[index]
        type, most = tile.tensor.type, [w.most(n) for n in tile.shape]
        w.among(tile.among)
        result, array = w.spread(tile, "host", OUTPUTS[type] + self.outputs[type] * SIZES[type])
        self.outputs[type] += math.prod(array.shape)
        w.emit("out", result, tile.tensor, tile.shape, int(w.chance(0.5)))
        for j, n in enumerate(tile.shape):
            if isinstance(n, str):
                require(type != "bool")
                seven = w.fresh(type, [])
                w.emit("vec.copy", seven, Immediate(type, 7), [])
                at = w.madd(n, result.strides[j] * SIZES[type], result.address)
                shape = [*tile.shape[:j], w.madd(n, -1, most[j]), *most[j + 1 :]]
                source = seven._replace(strides=[0] * len(shape))
                w.emit("out", result._replace(address=at), source, shape, 0)

    def expected(self):
        """The bytes of each output."""
        return [
            b"".join(self.machine.output[OUTPUTS[type] + i * SIZES[type]] for i in range(count))
            for type, count in self.outputs.items()
            if count
        ]

    def text(self):
        host, const = (self.machine.sources[space] for space in ("host", "const"))
        lines = ['.target "wafer"', f'.input "x" u8[{len(host)}] at 0']
        lines += [f'.output "{t}" {t}[{n}] at {OUTPUTS[t]}' for t, n in self.outputs.items() if n]
        lines.append(f'.hex "{const.hex()}"')
        for i, p in enumerate(self.machine.programs):
            code = [("cores.streamed" if i % 3 == 2 else "cores", *p.rectangle), *p.code, ("end",)]
            lines += [f"{op} {', '.join(map(spell, operands))}" for op, *operands in code]
        return "\n".join([*lines, "halt\n"])
