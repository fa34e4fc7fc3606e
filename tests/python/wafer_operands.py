"""Makes up the operands of one wafer program: values that differ between cores, and tiles."""

import math
from typing import NamedTuple

from wafer_model import SIZES, Tensor, require

BUFFERS = 1536  # bytes, after which a program's buffers start again at its base


class Tile(NamedTuple):
    """Elements that were written once, on the cores of a box."""

    tensor: Tensor
    shape: list
    among: tuple = ()


def dense(shape):
    return [math.prod(shape[i + 1 :]) for i in range(len(shape))]


class Writer:
    """Appends to a program, which the model runs as it grows."""

    def __init__(self, random, machine, program, base):
        self.random, self.machine, self.program = random, machine, program
        self.grid, self.base, self.free = program.grid, base, 0
        self.everywhere = self.box = program.among
        self.bounds = {"r1": (0, len(program.cores) - 1)}  # the least and most of each register
        self.axes = {}  # for a ragged size, the dimension of the grid that it follows
        self.tiles, self.counter = [], None
        self.irregular = random.choice([0, 0.1, 0.3, 0.6])
        self.coordinates = [self.define("coord", 0, n - 1, d) for d, n in enumerate(self.grid)]

    def chance(self, probability):
        return self.random.random() < probability

    def odd(self, weight=1.0):
        return self.chance(self.irregular * weight)

    def emit(self, *instruction):
        self.program.code.append(instruction)
        self.machine.run()

    def among(self, box):
        if box != self.box:
            self.box = box
            beyond = self.random.choice([0, 2])
            low = [a or -beyond for a in box[0]]
            high = [b + beyond * (b == n) for b, n in zip(box[1], self.grid, strict=True)]
            self.emit("among", low, high)

    def part(self, box):
        """The box, or some of it."""
        low, high = map(list, box)
        for d in range(len(low)):
            if self.odd(0.5) and low[d] < high[d]:
                low[d] = self.random.randrange(low[d], high[d])
                high[d] = self.random.randint(low[d] + self.chance(0.95), high[d])
        return low, high

    def least(self, value):
        return self.bounds[value][0] if isinstance(value, str) else value

    def most(self, value):
        return self.bounds[value][1] if isinstance(value, str) else value

    def define(self, op, least, most, *operands):
        name = f"r{len(self.bounds) + 1}"
        require(len(self.bounds) < 255)
        self.bounds[name] = least, most
        self.emit(op, name, *operands)
        return name

    def madd(self, a, factor, c):
        if not factor or a == 0:
            return c
        low, high = sorted([self.least(a) * factor, self.most(a) * factor])
        if isinstance(a, int) and isinstance(c, int):
            return low + c
        return self.define("madd", low + self.least(c), high + self.most(c), a, factor, c)

    def clamp(self, value, low, high):
        for op, limit in (max, low), (min, high):
            bounds = op(self.least(value), limit), op(self.most(value), limit)
            if bounds != (self.least(value), self.most(value)):
                value = self.define(op.__name__, *bounds, value, limit)
        return value

    def varying(self, low, high, step=1):
        """A value from low to high, which likes to go up by step from core to core."""
        random, names = self.random, self.coordinates + [self.counter] * bool(self.counter)
        if low >= high or not names or self.chance(0.25):
            return random.randint(low, max(low, high))
        if self.chance(0.25):
            middle = random.randint(low, high)
            return self.madd(self.varying(0, high - middle, step), 1, self.varying(low, middle))
        x = random.choice(names)
        if self.odd(0.5):
            x = self.define("madd", 0, self.most(x) ** 2, x, x, 0)
        factor = random.choice([step, step, 1, 2, -1, -step])
        slack = high - low - abs(factor) * self.most(x)
        if slack < 0 and not self.odd(2):
            return random.randint(low, high)
        start = random.randint(0, slack) if slack >= 0 else random.randint(-1, 1)
        start = low + start if factor > 0 else high - start
        return self.clamp(self.madd(x, factor, start), low, high)

    def size(self, most=4):
        n = 0 if self.odd(0.04) else self.random.randint(1, max(most, 1))
        if self.odd(0.3):
            return self.varying(0, n)
        if self.grid and n and self.odd():
            d = self.random.randrange(len(self.grid))
            total = max(n, n * self.grid[d] - self.random.randint(1, n + 1))
            n = self.clamp(self.madd(self.coordinates[d], -n, total), 0, n)
            self.axes[n] = d
        return n

    def shape(self, like=None):
        if like is None:
            rank, most = self.random.choice([(0, 0), (1, 4), (1, 18), (2, 3), (2, 4), (3, 3)])
            rank, most = (self.random.randint(5, 8), 2) if self.chance(0.03) else (rank, most)
            return [self.size(most) for _ in range(rank)]
        shape = [self.size(self.least(n)) if self.chance(0.25) else n for n in like]
        if self.chance(0.2):
            self.random.shuffle(shape)
        if shape and self.chance(0.1):
            shape.pop()
        if len(shape) < 4 and self.chance(0.15):
            shape.insert(self.random.randint(0, len(shape)), self.size(3))
        return shape

    def layout(self, shape):
        """Strides that do not overlap, the place of index zero, and the extent, in elements."""
        order, strides = list(range(len(shape)))[::-1], [0] * len(shape)
        if self.chance(0.25):
            self.random.shuffle(order)
        origin, extent = 0, 1
        for i in order:
            last, stride = max(self.most(shape[i]), 1) - 1, extent + self.odd(0.3)
            strides[i], extent = stride, extent + stride * last
            if self.odd(0.3):
                strides[i], origin = -stride, origin + stride * last
        return strides, origin, extent

    def anywhere(self, span, type, shape):
        """A tensor within a buffer, whatever that holds."""
        (strides, origin, extent), size = self.layout(shape), SIZES[type]
        start = -(-span[0] // size)
        slack = span[1] // size - start - extent
        require(slack >= 0)
        offset = self.varying(0, slack) if self.odd() else self.random.randint(0, slack)
        return Tensor("spad", type, self.madd(offset, size, (start + origin) * size), strides)

    def claim(self, size):
        require(size <= BUFFERS // 2)
        if self.free + size > BUFFERS or self.chance(0.05):
            self.free = 8 * self.random.randrange(8)
        copies, start = 1 + self.chance(0.1), self.base + self.free
        self.emit("buffer", start, size, copies)
        self.free += -(-size // 8) * 8 * copies
        return start, start + size

    def fresh(self, type, shape):
        strides, origin, extent = self.layout(shape)
        slack, size = self.random.randint(1, 6) * self.odd(), SIZES[type]
        start, _ = self.claim((extent + slack) * size)
        unit = 1 if self.odd(0.3) else size  # addresses need not be aligned
        address = self.madd(self.varying(0, slack), unit, start + origin * size)
        return Tensor("spad", type, address, strides)

    def result(self, type, shape):
        """A new buffer, all or part of an old tile, or any part of an old buffer."""
        if self.tiles and self.chance(0.3):
            return self.view(self.tile(type), shape, type)
        if self.tiles and self.odd(0.5):
            return self.anywhere(self.random.choice([*self.program.buffers][-4:]), type, shape)
        return self.fresh(type, shape)

    def tile(self, type=None):
        tiles = [tile for tile in self.tiles if type in (None, tile.tensor.type)]
        tiles = self.tiles if self.odd(0.2) else tiles
        require(tiles)
        return self.random.choice(tiles[-self.random.choice([1, 3, 10]) :])

    def view(self, tile, shape, type=None, padding=None):
        """A tensor that probably stays within the tile. Bounds go into padding, if given."""
        space, old, address, steps = tile.tensor
        if space == "spad" and (self.odd(0.2) or type not in (None, old)):
            at = self.most(address)
            spans = [span for span in self.program.buffers if span[0] <= at < span[1]]
            require(spans)
            return self.anywhere(spans[0], type or old, shape)
        unused, strides = list(range(len(steps))), []
        for n in shape:
            fits = [j for j in unused if tile.shape[j] == n]
            fits = fits or [j for j in unused if self.least(tile.shape[j]) >= self.most(n)]
            fits = unused if padding else fits
            j = (self.random.choice(fits) if self.chance(0.2) else fits[0]) if fits else None
            low, high, stride = 0, n, 0
            if j is not None:
                unused.remove(j)
                room, stride = self.least(tile.shape[j]), steps[j]
                slack, halo = room - self.most(n), 2 * bool(padding)
                offset = self.varying(-halo, slack + halo, self.most(n) or 1)
                if padding:
                    low, high = self.madd(offset, -1, 0), self.madd(offset, -1, room)
                elif self.odd(0.4):
                    offset, stride = self.madd(n, 1, self.madd(offset, 1, -1)), -stride
                elif slack >= self.most(n) and self.chance(0.2):
                    offset, stride = self.varying(0, slack - self.most(n)), 2 * stride
                address = self.madd(offset, steps[j] * SIZES[old], address)
            if padding:
                padding[0].append(self.madd(self.varying(0, 2), 1, low) if self.odd() else low)
                padding[1].append(self.madd(self.varying(0, 2), -1, high) if self.odd() else high)
            strides.append(stride)
        for j in unused:
            offset = self.varying(0, self.least(tile.shape[j]) - 1)
            address = self.madd(offset, steps[j] * SIZES[old], address)
        return Tensor(space, old, address, strides)

    def spread(self, tile, space, start):
        """Gives each core's tile a place of its own in a dense array; returns both."""
        (low, high), inner = self.box, [self.most(n) for n in tile.shape]
        whole, digits = [1, *inner], []
        for d in self.random.sample(range(len(low)), len(low)):
            ragged = [j + 1 for j, n in enumerate(tile.shape) if self.axes.get(n) == d]
            j = ragged[0] if ragged else self.random.randrange(len(whole))
            digits.append((d, j, whole[j]))
            whole[j] *= high[d] - low[d]
        strides, type, address = dense(whole), tile.tensor.type, start
        for d, j, weight in digits:
            step, origin = weight * strides[j] * SIZES[type], low[d]
            if self.odd(0.2):
                step, origin = -step, high[d] - 1
            address = self.madd(self.coordinates[d], step, self.madd(origin, -step, address))
        array = Tile(Tensor(space, type, start, strides), whole)
        return Tensor(space, type, address, strides[1:]), array
