"""run --trap-nan names the node that ONNX Runtime shows to be the first, and spares masks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from command import FAMILIES, ROOT, TARGET, attempt, refusal, succeed
from networks import NETWORKS, Builder, Network, every_value, save

WORDS = ["-i", "inputs.npz", "--trap-nan"]


def with_one(b: Builder, value: float, *shape: int) -> str:
    """An input of positive numbers, but for its very last element."""
    x = b.random.uniform(0.5, 1.5, shape).astype(np.float32)
    x.flat[-1] = value
    return b.input("x", x)


def hidden_by_a_choice(b: Builder) -> str:
    x = with_one(b, -1, 5, 37)
    return b.op("Where", b.op("Greater", x, 0.0), b.op("Sqrt", x), x)


def hidden_by_a_tanh(b: Builder) -> str:
    product = b.op("MatMul", with_one(b, 200, 33, 19), np.eye(19, 21, dtype=np.float32))
    return b.op("Tanh", b.op("Exp", b.op("Relu", product)))


def in_a_product(b: Builder) -> str:
    return b.op("Sigmoid", b.op("MatMul", with_one(b, 3e38, 7, 300), 2 + b.normal(300, 5) ** 2))


def in_a_sum_of_parts(b: Builder) -> str:
    return b.op("Tanh", b.op("ReduceSum", b.op("Mul", with_one(b, 1, 3, 5000), 1e35), [1]))


def after_a_long_sum(b: Builder) -> str:
    return b.op("Log", b.op("ReduceSum", with_one(b, -1e5, 3, 5000), [1]))


def before_a_softmax(b: Builder) -> str:
    return b.op("Softmax", b.op("Log", with_one(b, 0, 4, 9)))


def later_tile_of_an_earlier_node(b: Builder) -> str:
    return b.op("Log", b.op("Sub", b.op("Sqrt", with_one(b, -1, 700, 3000)), 1.0))


FAULTS: list[tuple[Callable[[Builder], str], str, str]] = [
    (hidden_by_a_choice, "Sqrt_1", "NaN"),
    (hidden_by_a_tanh, "Exp_2", "infinity"),
    (in_a_product, "MatMul_0", "infinity"),
    (in_a_sum_of_parts, "ReduceSum_1", "infinity"),
    (after_a_long_sum, "Log_1", "NaN"),
    (before_a_softmax, "Log_0", "-infinity"),
    (later_tile_of_an_earlier_node, "Sqrt_0", "NaN"),
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("build", "node", "what"), FAULTS)
def test_the_first_node_is_named(
    family: str, build: Callable[[Builder], str], node: str, what: str
) -> None:
    b = Builder()
    network = b.finish(build(b))
    values = every_value(network)
    assert next(name for name in values if not np.isfinite(values[name]).all()) == node
    save(network)
    succeed("compile", "model.onnx", "-t", family)
    messages = {refusal("run", "model.kiln", *WORDS, "--threads", count) for count in "13"}
    assert len(messages) == 1 and f'node "{node}" gives {what}\n' in messages.pop()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cause_of_a_bad_index_comes_before_it(family: str) -> None:
    b = Builder()
    places = b.op("Cast", b.op("Reciprocal", with_one(b, 0, 6)), to=7)
    save(b.finish(b.op("Gather", b.normal(3, 4), places)))
    words = ["run", "model.onnx", "-t", family, *WORDS]
    assert "Gather" in refusal(*words[:-1]) and "infinity" not in refusal(*words[:-1])
    assert 'node "Reciprocal_0" gives infinity' in refusal(*words)


def test_idle_rows_of_a_sum_across_warps_are_no_fault() -> None:
    for last in [1, -1e5]:
        b = Builder()
        save(b.finish(b.op("Neg", b.op("Log", b.op("ReduceSum", with_one(b, last, 3000, 5), [0])))))
        done = attempt("run", "model.onnx", "-t", "simt", *WORDS)
        assert done.returncode == (last < 0) == ('node "Log_1"' in done.stderr)


def masked_attention(keys: int = 37) -> Network:
    """With a mask as an input, a constant one, and two whose sum overflows."""
    b = Builder()
    x, lowest = b.input("x", b.normal(2, keys, 12)), np.finfo(np.float32).min
    later = np.triu(np.ones((keys, keys), bool), 1)
    given = b.input("mask", np.where(np.arange(keys) < keys - 5, 0, -np.inf).astype(np.float32))
    padding = b.input("padding", np.where(np.arange(keys) < keys - 9, 0, lowest).astype(np.float32))
    for hide in [
        lambda scores: b.op("Add", scores, given),
        lambda scores: b.op("Add", scores, np.where(later, -np.inf, 0).astype(np.float32)),
        lambda scores: b.op("Add", b.op("Where", later, lowest, scores), padding),
    ]:
        scores = b.op("MatMul", x, b.op("Transpose", x, perm=[0, 2, 1]))
        x = b.op("MatMul", b.op("Softmax", hide(scores)), x)
    return b.finish(x)


def fills_and_inner_steps() -> Network:
    b = Builder()
    x = b.input("x", b.normal(3, 5, 9, 7, scale=200))
    pooled = b.op("MaxPool", x, kernel_shape=[3, 3], pads=[2] * 4)
    kept = b.op("ReduceMax", b.op("Where", b.op("Less", x, 100.0), x, -np.inf), axes=[2, 3])
    rows = b.op("ReduceSum", b.op("Abs", b.input("rows", b.normal(7, 3000))), [1])
    gates = [b.op(op, x) for op in ("Sigmoid", "Softplus", "Elu", "LogSoftmax")]
    return b.finish(pooled, kept, b.op("Log", rows), b.op("Div", x, b.op("Abs", x)), *gates)


HEALTHY = {"masks": masked_attention, "fills": fills_and_inner_steps, "bert": NETWORKS["bert"]}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_passes_with_the_same_bits(family: str, level: str, name: str) -> None:
    save(HEALTHY[name]())
    succeed("compile", "model.onnx", "-t", family, level)
    succeed("run", "model.kiln", *WORDS, "-o", "trapped")
    succeed("run", "model.kiln", *WORDS[:2], "-o", "plain")
    for path in Path("plain").iterdir():
        assert np.isfinite(np.load(path)).all()
        assert path.read_bytes() == Path("trapped", path.name).read_bytes()


@pytest.mark.parametrize("family", FAMILIES)
def test_watches_survive_text_and_a_hidden_row_is_a_fault(family: str) -> None:
    network = masked_attention()
    network.inputs["mask"][:] = -np.inf
    save(network)
    succeed("compile", "model.onnx", "-t", family, "--dump-ir", "ir")
    succeed("compile", *Path("ir").glob("*-tile.kir"), "-t", family, "-o", "resumed.kiln")
    succeed("disasm", "resumed.kiln", "-o", "model.kasm")
    succeed("asm", "model.kasm", "-o", "again.kiln")
    assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()
    assert 'node "Softmax_3"' in refusal("run", "again.kiln", *WORDS)


@pytest.mark.parametrize(("name", "value"), [("x", -np.inf), ("mask", np.inf), ("mask", np.nan)])
def test_an_input_that_holds_one_is_named(name: str, value: float) -> None:
    network = masked_attention()
    network.inputs[name].flat[30] = value
    save(network)
    message = refusal("run", "model.onnx", *TARGET, *WORDS)
    assert f'input "{name}" holds' in message and "element 30" in message


def test_an_overflow_of_the_chosen_precision_is_caught() -> None:
    b = Builder()
    large = b.op("Exp", with_one(b, 12, 4, 8))
    save(b.finish(b.op("Tanh", b.op("MatMul", large, b.normal(8, 8)))))
    succeed("run", "model.onnx", *TARGET, *WORDS)
    message = refusal("run", "model.onnx", *TARGET, *WORDS, "--precision", "f16")
    assert f'node "{large}" gives infinity' in message


def test_merged_nodes_are_named_together_and_apart_at_level_0() -> None:
    b = Builder()
    save(b.finish(b.op("Add", b.op("Mul", with_one(b, 3e38, 4, 8), b.positive(8) + 1), 1.0)))
    words = ["run", "model.onnx", *TARGET, *WORDS]
    assert 'node "Mul_0" or "Add_1" gives infinity' in refusal(*words)
    assert 'node "Mul_0" gives infinity' in refusal(*words, "-O0")


def test_a_program_without_watches_has_its_outputs_checked() -> None:
    text = (ROOT / "docs/assembly.md").read_text().split("```")[1]
    Path("add.kasm").write_text(text.replace("1, 2, 3, 4", "1, 2, inf, 4"))
    succeed("asm", "add.kasm")
    message = refusal("run", "add.kiln", "--random-inputs", "--trap-nan")
    assert 'output "y" holds infinity, first in element 2' in message
