"""What verify says of accuracy and speed, in all and for each layer."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from command import FAMILIES, ROOT, TARGET, attempt, keys_of, report, succeed
from graphs import Array
from networks import Builder, Network, every_value, save

WORDS = ["model.onnx", "-i", "inputs.npz"]


def verify(network: Network, *words: str) -> Any:
    save(network)
    return json.loads(attempt("verify", *WORDS, "--json", *words).stdout)


def sqnr(got: Array, expected: Array) -> float:
    return float(10 * np.log10(np.sum(expected**2) / np.sum((got - expected) ** 2)))


def perceptron(offset: float = 0) -> Network:
    """The weights of the node "cancels" sum to zero, so it must cancel any offset."""
    b = Builder()
    x = b.op("Tanh", b.linear(b.input("x", b.normal(16, 32)), 32, 32))
    weights = b.normal(16, 32, scale=0.2)
    x = b.op("MatMul", b.op("Add", x, offset), np.vstack([weights, -weights]), name="cancels")
    return b.finish(b.linear(b.op("Relu", x), 32, 8))


@pytest.mark.parametrize("family", FAMILIES)
def test_figures_are_those_of_the_traced_values_and_the_plain_programs(family: str) -> None:
    network, target, lowered = perceptron(1.0), ["-t", family], ["--precision", "bf16"]
    result = verify(network, *target, *lowered, "--layers")
    succeed("run", *WORDS, *target, *lowered, "--trace-values", "values")
    expected = every_value(network)
    assert [layer["name"] for layer in result["layers"]] == list(expected)
    for layer in result["layers"] + result["outputs"]:
        got, want = np.load(f"values/{layer['name']}.npy"), expected[layer["name"]]
        cosine = np.sum(got * want) / np.linalg.norm(got) / np.linalg.norm(want)
        assert layer["sqnr_db"] == pytest.approx(sqnr(got, want), abs=0.01)
        assert layer["cosine"] == pytest.approx(cosine, abs=1e-6)
        assert layer.get("saturation") is None
    assert result["matches"] and result["first_divergent"] is None
    assert result["cycles"] == report("profile", "model.onnx", *target, *lowered)["cycles"]
    assert result["baseline_cycles"] == report("profile", "model.onnx", *target)["cycles"]
    assert result["speedup"] == result["baseline_cycles"] / result["cycles"]
    manual = (ROOT / "docs/commands.md").read_text()
    assert keys_of(result) <= set(re.findall(r"`(\w+)`", manual))


@pytest.mark.parametrize(
    ("offset", "precision", "floor"), [(300.0, "bf16", 20), (1e5, "f32", 60)], ids=["bf16", "f32"]
)
def test_the_layer_that_does_the_damage_is_named(offset: float, precision: str, floor: int) -> None:
    words = ["-t", "wafer", "--precision", precision, "--layers"]
    result = verify(perceptron(offset), *words)
    assert result["first_divergent"] == {"name": "MatMul_4", "node": "cancels"}
    assert result["floor_db"] == floor and ("cycles" in result) == (precision != "f32")
    assert re.search(r'diverges at .*"cancels"', attempt("verify", *WORDS, *words).stdout)


def test_the_last_straw_is_not_blamed() -> None:
    b = Builder()
    weights = b.normal(16, 32, scale=0.2)
    x = b.op("Add", b.input("x", b.normal(64, 32)), 33.0)
    damaged = b.op("MatMul", x, np.vstack([weights, -weights]))
    straw = b.op("Sin", b.op("Mul", damaged, 1.7))
    result = verify(b.finish(straw), *TARGET, "--precision", "bf16", "--layers")
    assert result["first_below_floor"] == straw
    assert result["first_divergent"]["name"] == damaged


@pytest.mark.parametrize("zero", [0, -128])
def test_saturation_in_a_quantized_model_leaves_out_a_relu(zero: int) -> None:
    b = Builder()
    x, by = b.normal(40, 50), (np.float32(2**-7), np.int8(zero))
    q = b.op("QuantizeLinear", b.input("x", x), *by)
    result = verify(b.finish(b.op("Neg", b.op("DequantizeLinear", q, *by))), *TARGET, "--layers")
    steps = np.rint(x / by[0]) + zero
    clipped = np.mean((steps > 127) | ((steps < -128) & (zero == 0)))
    assert clipped > 0.01
    assert [layer["saturation"] for layer in result["layers"]][:3] == [pytest.approx(clipped)] * 3
    assert all(layer["exact"] for layer in result["layers"])


def test_an_overflow_is_not_reported_as_a_small_error() -> None:
    b = Builder()
    x = b.normal(4, 8)
    x[0, 0] = 1e5
    product = b.op("MatMul", b.input("x", x), b.normal(8, 8))
    words = [*TARGET, "--precision", "f16", "--layers"]
    result = verify(b.finish(b.op("Neg", product)), *words)
    output = result["outputs"][0]
    assert (output["nonfinite_mismatch_count"], output["largest_error"]) == (8, None)
    assert (output["sqnr_db"], output["exact"]) == (None, False)
    assert result["first_divergent"]["name"] == product
    done = attempt("verify", *WORDS, *words)
    assert done.returncode == 1
    assert "8 NaN or infinite" in done.stdout and "largest error" not in done.stdout


def calibrated(network: Network, **inputs: Array) -> list[str]:
    """Options for int8, with ranges from these inputs in place of the network's own."""
    Path("samples").mkdir()
    arrays: dict[str, Any] = {**network.inputs, **inputs}
    np.savez("samples/0.npz", **arrays)
    return ["--precision", "int8", "--calibrate", "samples", "--range-method", "minmax"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_range_that_is_too_narrow_shows_as_saturation(family: str) -> None:
    b = Builder()
    x = b.normal(64, 32)
    hidden = b.op("Relu", b.linear(b.op("Tanh", b.input("x", x)), 32, 32))
    network = b.finish(b.linear(b.op("Relu", b.linear(hidden, 32, 32)), 32, 8))
    words = ["-t", family, *calibrated(network, x=x / 4), "--outliers", "none"]
    layers = {layer["name"]: layer for layer in verify(network, *words, "--layers")["layers"]}
    narrow = every_value(Network(network.model, {"x": x / 4}))["Tanh_0"]
    half_step = np.ptp(narrow) / 510
    beyond = (np.tanh(x) > narrow.max() + half_step) | (np.tanh(x) < narrow.min() - half_step)
    assert layers["Tanh_0"]["saturation"] == pytest.approx(beyond.mean(), abs=0.005)
    assert beyond.mean() > 0.2 and layers[hidden]["saturation"] < 0.1
    assert np.mean(every_value(network)[hidden] == 0) > 0.3
    assert verify(network, *words, "--layers")["first_divergent"]["name"] == "Tanh_0"


@pytest.mark.parametrize("family", [*FAMILIES, "integer"])
def test_a_quantized_input_shows_its_saturation(family: str) -> None:
    b = Builder()
    x = b.normal(64, 32)
    network = b.finish(b.linear(b.input("x", x), 32, 8))
    words = ["-t", family, *calibrated(network, x=np.abs(x)), "--outliers", "none"]
    row = verify(network, *words, "--layers")["layers"][0]
    assert (row["name"], row["operator"]) == ("x", "input")
    assert row["saturation"] == pytest.approx(np.mean(x < -np.abs(x).max() / 510), abs=0.005)


@pytest.mark.parametrize("fill", [-np.inf, np.finfo(np.float32).min, -1e9])
@pytest.mark.parametrize(("target", "precision"), [("integer", "int8"), ("systolic", "w4")])
def test_a_mask_is_neither_signal_nor_noise(fill: float, target: str, precision: str) -> None:
    b = Builder()
    is_seen = np.tri(32, dtype=bool)
    scores = b.op("MatMul", b.input("x", b.normal(32, 32)), b.normal(32, 32, scale=0.2))
    masked = b.op("Add", scores, np.where(is_seen, 0, fill).astype(np.float32))
    network = b.finish(b.op("Softmax", masked))
    save(network)
    words = ["-t", target, "--precision", precision, "--calibrate", "inputs.npz"]
    succeed("run", *WORDS, *words, "--trace-values", "values")
    got, expected = np.load(f"values/{masked}.npy"), every_value(network)[masked]
    layers = {layer["name"]: layer for layer in verify(network, *words, "--layers")["layers"]}
    wanted = sqnr(got[is_seen], expected[is_seen])
    assert layers[masked]["sqnr_db"] == pytest.approx(wanted, abs=0.01)


def test_each_smoothed_channel_has_a_range_of_its_own() -> None:
    b = Builder()
    x = b.random.uniform(-1, 1, (200, 8)).astype(np.float32) * np.float32([30, 30, *[5] * 6])
    scaled = b.op("Neg", b.input("x", x))
    network = b.finish(b.op("MatMul", scaled, b.random.choice(np.float32([-1, 1]), (8, 8))))
    words = [*TARGET, *calibrated(network), "--layers"]
    assert verify(network, *words)["layers"][0]["saturation"] == 0
    x[:50, 7] = 25  # within the tensor's range, but not this channel's
    assert verify(network, *words)["layers"][0]["saturation"] == 50 / x.size
