"""RNN, GRU and LSTM, against ONNX Runtime unless a test says otherwise."""

from itertools import product

import numpy as np
import onnx
import pytest

from command import succeed
from graphs import Graph, KilnError, onnx_runtime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
TIME, BATCH, SIZE, HIDDEN = 5, 3, 4, 6


def operands(g, op, direction, lengths=None, time=TIME):
    """All of them, as arrays but for omitted lengths."""
    count, width = 1 + (direction == "bidirectional"), GATES[op] * HIDDEN
    shapes = [(count, width, SIZE), (count, width, HIDDEN), (count, 2 * width)]
    weights = [g.random(*shape) / 2 for shape in shapes]
    rest = [g.random(count, BATCH, HIDDEN)]
    if op == "LSTM":
        rest += [g.random(count, BATCH, HIDDEN), g.random(count, 3 * HIDDEN)]
    lengths = "" if lengths is None else np.int32(lengths)
    return [g.random(time, BATCH, SIZE), *weights, lengths, *rest]


def add(g, op, values, **attributes):
    """The weights are constants, and the rest inputs."""
    fed = [x if i in (1, 2, 3) or isinstance(x, str) else g.feed(x) for i, x in enumerate(values)]
    g.add(op, *fed, hidden_size=HIDDEN, outputs=2 + (op == "LSTM"), **attributes)


@pytest.mark.parametrize("op", GATES)
def test_directions_and_lengths(op, tmp_path):
    g = Graph(14)
    for direction, lengths in product(["forward", "reverse", "bidirectional"], [None, [2, 5, 0]]):
        add(g, op, operands(g, op, direction, lengths), direction=direction)
    add(g, op, operands(g, op, "forward", time=1)[:3])
    g.check(tmp_path)


def test_attributes(tmp_path):
    g = Graph(7)
    for op in GATES:
        add(g, op, operands(g, op, "forward"), clip=0.6)
    add(
        g,
        "GRU",
        operands(g, "GRU", "reverse", [1, 4, 5]),
        direction="reverse",
        linear_before_reset=1,
    )
    add(g, "LSTM", operands(g, "LSTM", "forward"), input_forget=1)
    chosen = {
        "RNN": (["LeakyRelu", "ScaledTanh"], [0.2, 1.5], [0.7, 0.7]),
        "GRU": (["HardSigmoid", "Softsign", "Sigmoid", "Elu"], [0.3, 0.8], [0.4]),
        "LSTM": (
            ["Sigmoid", "Affine", "Tanh", "HardSigmoid", "Relu", "ScaledTanh"],
            [0.5, 0.1, 1.2],
            [0.2, 0.6, 0.9],
        ),
    }
    for op, (names, alphas, betas) in chosen.items():
        activations = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
        add(g, op, operands(g, op, "bidirectional"), direction="bidirectional", **activations)
    g.check(tmp_path)


def test_batch_first(tmp_path):
    """ONNX Runtime has only the other layout."""
    g, plain = Graph(), Graph()
    for op in GATES:
        values = operands(g, op, "bidirectional", [3, 5, 1])
        add(plain, op, values, direction="bidirectional")
        swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(values)]
        add(g, op, swapped, direction="bidirectional", layout=1)
    g.check(tmp_path, [np.moveaxis(y, -2, 0) for y in onnx_runtime(plain.model(), plain.feeds)])


def test_the_code_does_not_grow_with_time(tmp_path):
    lines = []
    for time in (50, 5000):
        g = Graph()
        add(g, "LSTM", operands(g, "LSTM", "forward", time=time))
        onnx.save(g.model(), tmp_path / "model.onnx")
        lines.append(succeed("disasm", tmp_path / "model.onnx", "-t", "systolic").count("\n"))
    assert lines[1] < 2 * lines[0]


def test_a_length_beyond_the_input_is_an_error(tmp_path):
    g = Graph()
    add(g, "GRU", operands(g, "GRU", "forward", [1, TIME + 1, 2]))
    with pytest.raises(KilnError, match="out of range"):
        g.run(tmp_path, "systolic")
