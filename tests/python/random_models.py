"""Seeded ONNX models of operators within branches, loops and scans that capture outer values.

Every value is a small whole number in f32, so results are exact and no condition is near a tie.
"""

import itertools
import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
MOST_DEPTH, MOST_ELEMENTS = 3, 2000


class Value(NamedTuple):
    name: str
    shape: tuple[int, ...] = ()
    type: int = FLOAT

    def info(self):
        return helper.make_tensor_value_info(self.name, self.type, self.shape)


def without(shape, axis):
    return shape[:axis] + shape[axis + 1 :]


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


class Body:
    """A graph under construction. Each step makes values from `x` and any others in reach."""

    def __init__(self, draw, serials, values, depth=0):
        self.draw, self.serials, self.values, self.depth = draw, serials, list(values), depth
        self.nodes, self.weights = [], []

    def name(self):
        return f"v{next(self.serials)}"

    def several(self, count, op, *operands, **attributes):
        names = [self.name() for _ in range(count)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def one(self, op, *operands, **attributes):
        return self.several(1, op, *operands, **attributes)[0]

    def constant(self, value):
        if self.draw.random() < 0.5:
            return self.one("Constant", value=numpy_helper.from_array(np.asarray(value)))
        self.weights.append(numpy_helper.from_array(np.asarray(value), self.name()))
        return self.weights[-1].name

    def pick(self):
        return self.draw.choice(self.values[-4:] if self.draw.random() < 0.6 else self.values)

    def shaped(self, shape):
        fitting = [value.name for value in self.values if value.shape == shape]
        if fitting and self.draw.random() < 0.9:
            return self.draw.choice(fitting[-4:])
        if self.draw.random() < 0.4:
            return self.constant(numbers(self.draw, shape))
        largest = self.one("ReduceMax", self.pick().name, keepdims=0)
        return self.one("Expand", largest, np.int64(shape))

    def condition(self):
        if self.draw.random() < 0.15:
            return self.constant(self.draw.random() < 0.7)
        total = self.one("ReduceSum", self.pick().name, keepdims=0)
        return self.one("Greater", total, np.float32(self.draw.choice([-100.5, -8.5, -0.5, 0.5])))

    def small(self, name, shape):
        rest = self.one("Mod", self.one("Abs", name), np.float32(7), fmod=1)
        return [Value(self.one("Sub", rest, np.float32(3)), shape)]

    def index(self, size):
        return self.one("Mod", self.one("Cast", self.shaped(()), to=INT64), size)

    def grow(self, least=0):
        for _ in range(self.draw.randint(least, least + 4)):
            x = self.pick()
            steps = [self.unary, self.binary, self.convert, self.transpose]
            if x.shape:
                steps += [self.along_axis] * 5
            if self.depth < MOST_DEPTH:
                steps += [self.branch, self.loop, *[self.scan] * bool(x.shape)] * 2
            made = self.draw.choice(steps)(x)
            self.values += [v for v in made if np.prod(v.shape) <= MOST_ELEMENTS]
        return self

    def inner(self, inputs=()):
        return Body(self.draw, self.serials, [*self.values, *inputs], self.depth + 1)

    def graph(self, inputs, outputs):
        outputs = [value._replace(name=self.one("Identity", value.name)) for value in outputs]
        ports = ([value.info() for value in values] for values in (inputs, outputs))
        return helper.make_graph(self.nodes, self.name(), *ports, self.weights)

    def like(self, values):
        return [Value(self.shaped(value.shape), value.shape) for value in values]

    def fresh(self, values):
        return [Value(self.name(), value.shape) for value in values]

    def results(self, shapes, op, *operands, **attributes):
        return list(map(Value, self.several(len(shapes), op, *operands, **attributes), shapes))

    def unary(self, x):
        return self.results([x.shape], self.draw.choice(["Neg", "Relu", "Sign", "Round"]), x.name)

    def binary(self, x):
        op = self.draw.choice(["Add", "Mul", "Sub", "Max", "Min", "PRelu"])
        other = self.shaped(x.shape[self.draw.randint(0, len(x.shape)) :])
        return self.small(self.one(op, x.name, other), x.shape)

    def convert(self, x):
        to = TensorProto.DataType.Value(self.draw.choice(["BOOL", "INT8", "FLOAT16", "DOUBLE"]))
        # ONNX Runtime drops a pair of casts even if a subgraph reads their result.
        converted = self.one("Identity", self.one("Cast", x.name, to=to))
        return self.results([x.shape], "Cast", converted, to=FLOAT)

    def transpose(self, x):
        return self.results([x.shape[::-1]], "Transpose", x.name)

    def along_axis(self, x):
        axis = self.draw.randrange(len(x.shape))
        steps = [self.multiply, self.reduce, self.accumulate, self.top, self.pad, self.shift]
        return self.draw.choice([*steps, self.gather, self.scatter, self.through_sequence])(x, axis)

    def multiply(self, x, _):
        return self.small(self.one("MatMul", x.name, self.shaped(x.shape[-1:] * 2)), x.shape)

    def reduce(self, x, axis):
        op = self.draw.choice(["ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1"])
        return self.small(self.one(op, x.name, [axis], keepdims=0), without(x.shape, axis))

    def accumulate(self, x, axis):
        flags = {name: self.draw.randint(0, 1) for name in ("exclusive", "reverse")}
        return self.small(self.one("CumSum", x.name, axis, **flags), x.shape)

    def top(self, x, axis):
        k, largest = self.draw.randint(1, x.shape[axis]), self.draw.randint(0, 1)
        best, _ = self.several(2, "TopK", x.name, [k], axis=axis, largest=largest)
        return [Value(best, resized(x.shape, axis, k))]

    def pad(self, x, axis):
        shape = resized(x.shape, axis, x.shape[axis] + 1)
        pads, mode = self.draw.choice([[0, 1], [1, 0]]), self.draw.choice(["constant", "edge"])
        return self.results([shape], "Pad", x.name, pads, "", [axis], mode=mode)

    def shift(self, x, axis):
        both = self.one("Concat", x.name, self.shaped(x.shape), axis=axis)
        return self.results([x.shape], "Slice", both, [1], [1 + x.shape[axis]], [axis])

    def gather(self, x, axis):
        index = self.index(x.shape[axis])
        return self.results([without(x.shape, axis)], "Gather", x.name, index, axis=axis)

    def scatter(self, x, axis):
        shape = resized(x.shape, axis, self.draw.choice([1, 2]))
        operands = self.one("Expand", self.index(x.shape[axis]), shape), self.shaped(shape)
        fold = self.draw.choice(["none", "add", "max"])
        y = self.one("ScatterElements", x.name, *operands, axis=axis, reduction=fold)
        return self.small(y, x.shape)

    def through_sequence(self, x, axis):
        parts = self.one("SplitToSequence", x.name, axis=axis, keepdims=0)
        return self.results(
            [without(x.shape, axis)], "SequenceAt", parts, self.index(x.shape[axis])
        )

    def branch(self, x):
        models = [x, self.pick()]
        first, second = (
            side.graph([], side.like(models)) for side in (self.inner().grow(), self.inner().grow())
        )
        shapes = [value.shape for value in models]
        return self.results(shapes, "If", self.condition(), then_branch=first, else_branch=second)

    def loop(self, x):
        firsts = [x, *(self.pick() for _ in range(self.draw.randint(0, 2)))]
        turn, goes_on = Value(self.name(), (), INT64), Value(self.name(), (), BOOL)
        carried = self.fresh(firsts)
        body = self.inner(carried)
        body.values.append(Value(body.one("Cast", turn.name, to=FLOAT)))
        body.grow()
        ending = self.draw.choice(["count", "count", "data", "condition"])
        count = self.draw.choice([0, 1, 2, 3, 5])
        rows = [body.pick()] if ending == "count" and count else []
        more = Value(body.condition(), (), BOOL) if ending == "condition" else goes_on
        graph = body.graph([turn, goes_on, *carried], [more, *body.like(firsts), *rows])
        limit = self.one("Cast", self.shaped(()), to=INT64) if ending == "data" else count
        starts = self.condition() if ending == "condition" else self.draw.choice(["", True])
        shapes = [value.shape for value in firsts] + [(count, *row.shape) for row in rows]
        return self.results(shapes, "Loop", limit, starts, *(v.name for v in firsts), body=graph)

    def scan(self, x):
        axis = self.draw.randrange(len(x.shape))
        firsts = [self.pick() for _ in range(self.draw.randint(0, 2))]
        inputs = [*self.fresh(firsts), Value(self.name(), without(x.shape, axis))]
        body = self.inner(inputs).grow()
        row = body.pick()
        place = self.draw.randint(0, len(row.shape))
        return self.results(
            [*(v.shape for v in firsts), (*row.shape[:place], x.shape[axis], *row.shape[place:])],
            "Scan",
            *(value.name for value in [*firsts, x]),
            body=body.graph(inputs, [*body.like(firsts), row]),
            num_scan_inputs=1,
            scan_input_axes=[axis],
            scan_input_directions=[self.draw.randint(0, 1)],
            scan_output_axes=[place],
            scan_output_directions=[self.draw.randint(0, 1)],
        )


def numbers(draw, shape):
    return np.float32(draw.choices(range(-3, 4), k=int(np.prod(shape)))).reshape(shape)


def random_model(seed):
    """Gives a model and its inputs."""
    draw = random.Random(seed)
    rows, columns = draw.choice([1, 2, 3, 4]), draw.choice([2, 3, 4, 17])
    inputs = list(map(Value, "xyzs", [(rows, columns), (columns, columns), (columns,), ()]))
    body = Body(draw, itertools.count(), inputs).grow(least=3)
    graph = body.graph(inputs, body.values[-4:])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model, {value.name: numbers(draw, value.shape) for value in inputs}
