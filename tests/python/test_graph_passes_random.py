"""Random convolutional networks on chips too small for them, and on an array too wide."""

import os

import numpy as np
import pytest

from command import report
from graphs import assert_close, onnx_runtime
from networks import Builder, Network, small_chip
from texts import MODEL, run, save

FIRST_SEED = int(os.environ.get("KILN_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KILN_SEEDS", "12")))
GRAPH_PASSES = "pools,siblings,pack,depth-first,order,panels"


class Grower(Builder):
    """Every image holds small whole numbers, so neither bf16 nor the order of a sum changes one."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = np.random.default_rng(seed)
        shape = self.pick(1, 1, 3), self.pick(3, 8), self.pick(48, 61, 90), self.pick(32, 37)
        self.shapes = {self.input("x", self.whole(*shape)): shape}
        self.unread = {"x"}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def whole(self, *shape: int):
        return self.random.integers(-1, 2, shape).astype(np.float32)

    def read(self, fits=lambda shape: True) -> str:
        name = self.pick(*[name for name, shape in self.shapes.items() if fits(shape)][-3:])
        self.unread.discard(name)
        return name

    def window(self, shape, channels: int, most_dilation: int):
        sizes = [self.pick(1, 1, 3, 2, 5) for _ in range(2)]
        dilation, stride = self.pick(1, 1, most_dilation), self.pick(1, 1, 1, 1, 2)
        pads = [(size - 1) // 2 for size in sizes] + [size // 2 for size in sizes]
        pads = [pad * dilation for pad in pads]
        if min(shape[2:]) > 16:
            pads = self.pick(pads, pads, pads, [0] * 4)
        space = [
            (shape[2 + i] + pads[i] + pads[2 + i] - (sizes[i] - 1) * dilation - 1) // stride + 1
            for i in range(2)
        ]
        given = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads}
        return {"kernel_shape": sizes, **given}, (shape[0], channels, *space)

    def convs(self):
        x = self.read()
        inputs = self.shapes[x][1]
        group = self.pick(*[g for g in (1, 1, 1, 2, 4, inputs) if inputs % g == 0])
        window, shape = self.window(self.shapes[x], 0, 2)
        for _ in range(self.pick(1, 1, 2, 3)):
            outputs = -(-self.pick(4, 6, 16) // group) * group
            weights = self.whole(outputs, inputs // group, *window["kernel_shape"])
            bias = self.pick([], [self.whole(outputs)])
            y = self.op("Conv", x, weights, *bias, group=group, **window)
            yield self.op("Clip", y, self.pick(0.0, -4.0), 5.0), (shape[0], outputs, *shape[2:])

    def pool(self):
        x = self.read()
        window, shape = self.window(self.shapes[x], self.shapes[x][1], 1)
        yield self.op("MaxPool", x, **window), shape

    def concat(self):
        parts = [self.read()]
        shape = self.shapes[parts[0]]
        for _ in range(self.pick(1, 2)):
            parts.append(self.read(lambda other: other[2:] == shape[2:]))
        channels = sum(self.shapes[part][1] for part in parts)
        yield self.op("Concat", *parts, axis=1), (shape[0], channels, *shape[2:])

    def residual(self):
        x = self.read()
        y = self.read(lambda other: other == self.shapes[x])
        yield self.op("Min", self.op("Abs", self.op("Add", x, y)), 7.0), self.shapes[x]

    def grow(self) -> Network:
        for _ in range(self.pick(4, 7, 10)):
            step = self.pick(*[self.convs] * 4, self.pool, self.concat, self.concat, self.residual)
            for name, shape in list(step()):
                self.shapes[name] = shape
                self.unread.add(name)
        return self.finish(*sorted(self.unread))


@pytest.mark.parametrize("seed", SEEDS)
def test_results_and_work_stay_the_same(seed):
    network = Grower(seed).grow()
    save(network.model)
    family = "simt" if seed % 3 == 0 else "systolic"
    options = [*(small_chip(family) if seed % 3 < 2 else []), "--precision", "bf16"]
    assert_close(run(network.inputs, *options, family=family), onnx_runtime(*network))
    changed, plain = (
        report("profile", MODEL, "-t", family, *options, *more)
        for more in ([], ["--disable", GRAPH_PASSES])
    )
    assert changed["macs"] == pytest.approx(plain["macs"], rel=0.05)  # bands skip unread rows


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_several_cores_give_the_same_results(seed):
    network = Grower(seed).grow()
    save(network.model)
    machine = ["matrix.rows=8", "matrix.cols=8", "vector.lanes=8", "dram.bandwidth=4GB/s"]
    machine += [f"cores.count={2 + seed // 2 % 4}", f"scratchpad.size={128 << seed // 2 % 3}KiB"]
    options = [word for setting in machine for word in ("--set", setting)]
    assert_close(run(network.inputs, *options), onnx_runtime(*network))
