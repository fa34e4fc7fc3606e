"""examples/models/llama.py, which writes decoders of any size."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

from command import FAMILIES, report, succeed
from decoders import attempt_decoder, open_session, step_inputs, whole_logits, write_decoder

pytestmark = pytest.mark.release_only

BASE = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 48,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "intermediate_size": 80,
    "vocab_size": 100,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {},
    "llama3": {
        "head_dim": 16,
        "tie_word_embeddings": True,
        "rms_norm_eps": 0.01,
        "rope_theta": 500.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "mistral": {
        "model_type": "mistral",
        "sliding_window": 5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
    },
    "mixtral": {"model_type": "mixtral", "num_local_experts": 5, "num_experts_per_tok": 2},
}

# What Transformers 5.17 gives with the same weights: examples/models/llama_reference.py prints it.
TOKENS = np.array([[3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46, 26]])
LAST_LOGITS = {
    "llama": [1.13950, -0.62159, -0.10646, 0.89418, -0.53829, -1.13310],
    "llama3": [-2.83578, -1.08561, -1.32330, 1.06082, 0.31222, -0.44893],
    "mistral": [-0.09652, -0.30902, -0.03578, 1.44438, 0.09729, -1.58250],
    "mixtral": [1.61845, -1.23007, -0.01139, 2.25685, 0.35944, 0.30320],
}
FORMS = [(name, "gather") for name in CONFIGS] + [("mixtral", "dispatch"), ("mixtral", "dense")]


def from_config(name: str, *options: str) -> Path:
    Path("config.json").write_text(json.dumps(BASE | CONFIGS[name]))
    return write_decoder("model.onnx", "config.json", "--random-weights", *options)


def dims(sequence: int, past: int) -> list[str]:
    sizes = {"batch": 1, "sequence": sequence, "past": past, "total": past + sequence}
    return [f"--dim={name}={size}" for name, size in sizes.items()]


@pytest.mark.parametrize(("name", "routing"), FORMS)
def test_it_matches_transformers_whole_and_through_the_cache(name: str, routing: str) -> None:
    model = from_config(name, "--routing", routing)
    onnx.checker.check_model(model, full_check=True)
    session, cache, pieces = open_session(model), None, []
    whole = whole_logits(session, TOKENS)
    np.testing.assert_allclose(whole[0, -1, :6], LAST_LOGITS[name], atol=5e-5)
    for tokens in np.split(TOKENS, [7, 11], axis=1):
        logits, *cache = session.run(None, step_inputs(session, tokens, cache))
        pieces.append(logits)
    np.testing.assert_allclose(np.concatenate(pieces, axis=1), whole, atol=5e-5)


@pytest.mark.parametrize("routing", ["gather", "dispatch", "dense"])
def test_padding_and_other_rows_change_nothing(routing: str) -> None:
    session = open_session(from_config("mixtral", "--routing", routing))
    inputs = step_inputs(session, [np.arange(15), [7, 8, 9, *TOKENS[0]]])
    inputs["attention_mask"][1, :3] = 0
    inputs["position_ids"][1] = np.maximum(np.arange(15) - 3, 0)
    (logits,) = session.run(["logits"], inputs)
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits[1, -1, :6], LAST_LOGITS["mixtral"], atol=5e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("routing", ["gather", "dispatch", "dense"])
def test_kiln_matches_transformers(routing: str, family: str) -> None:
    session = open_session(from_config("mixtral", "--routing", routing))
    _, *cache = session.run(None, step_inputs(session, TOKENS[:, :9]))
    np.savez("inputs.npz", **step_inputs(session, TOKENS[:, 9:], cache))
    succeed("run", "model.onnx", "-t", family, "-i", "inputs.npz", "-o", "out")
    logits = np.load("out/output_0.npy")
    np.testing.assert_allclose(logits[0, -1, :6], LAST_LOGITS["mixtral"], atol=2e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [("bf16", 0.1), ("f16", 0.02)])
def test_a_narrow_type_comes_close(dtype: str, tolerance: float) -> None:
    inputs = step_inputs(open_session(from_config("llama")), TOKENS)
    np.savez("inputs.npz", **{name: array for name, array in inputs.items() if array.size > 0})
    model = from_config("llama", "--dtype", dtype)
    onnx.checker.check_model(model, full_check=True)
    options = ["-i", "inputs.npz", "--random-inputs", "-o", "out", "--output-format", "pb"]
    succeed("run", model, "-t", "systolic", *dims(12, 0), *options)
    logits = onnx.numpy_helper.to_array(onnx.load_tensor("out/output_0.pb"))
    assert logits.dtype.name == {"bf16": "bfloat16", "f16": "float16"}[dtype]
    np.testing.assert_allclose(logits[0, -1, :6].astype("f4"), LAST_LOGITS["llama"], atol=tolerance)


def test_work_and_traffic_follow_the_experts_chosen() -> None:
    def profile(experts: int, chosen: int) -> Any:
        sizes = ["--layers=1", f"--experts={experts}", f"--experts-per-token={chosen}"]
        model = write_decoder("model.onnx", "moe-tiny", "--random-weights", *sizes)
        return report("profile", model, "-t", "systolic", *dims(1, 7))

    base, more_chosen, more_experts = profile(4, 2), profile(4, 3), profile(16, 2)
    expert, router_column = 3 * 64 * 96, 64
    assert more_chosen["macs"] - base["macs"] == expert
    assert more_chosen["dram_bytes"] - base["dram_bytes"] >= 4 * expert
    assert more_experts["macs"] - base["macs"] == 12 * router_column
    assert more_experts["dram_bytes"] - base["dram_bytes"] < 4 * expert


# The models are named, or described by their makers, with these numbers.
@pytest.mark.parametrize(
    ("preset", "billions"), [("llama-8b", 8.03), ("llama-70b", 70.55), ("mixtral-8x7b", 46.7)]
)
def test_a_preset_has_its_size_and_no_weights(preset: str, billions: float) -> None:
    path = write_decoder("model.onnx", preset, "--dtype", "bf16")
    assert list(Path().iterdir()) == [path] and path.stat().st_size < 2**21
    end = 0
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        if onnx.external_data_helper.uses_external_data(tensor):
            place = onnx.external_data_helper.ExternalDataInfo(tensor)
            assert (place.offset, place.length) == (end, 2 * math.prod(tensor.dims))
            end += 2 * math.prod(tensor.dims)
    assert end / 2e9 == pytest.approx(billions, abs=0.005)


def test_the_seed_decides_the_weights() -> None:
    files = [from_config("llama", "--seed", seed).read_bytes() for seed in "112"]
    assert files[0] == files[1] != files[2]


@pytest.mark.parametrize(
    ("words", "config", "message"),
    [
        (["llama-9b"], None, "neither a file nor one of llama-tiny"),
        (["--layers=0"], None, "layers is 0"),
        (["--layers=1000000000"], None, "the limit is 4096"),
        (["--heads=5"], None, "a width of 64 cannot be split over 5 heads"),
        (["--kv-heads=3"], None, "4 heads cannot share 3 KV heads"),
        (["--head-size=7"], None, "need an even one"),
        (["--experts=4"], None, "cannot choose 0 of 4 experts"),
        (["--experts=4", "--experts-per-token=5"], None, "cannot choose 5 of 4 experts"),
        (["llama-8b", "--random-weights"], None, "the weights take 32.1 GB"),
        (["config.json"], [1], "not the config.json of a Llama-like model"),
        (["config.json"], {"model_type": "llama"}, "has no 'num_hidden_layers'"),
        (["config.json"], BASE | {"hidden_size": "48"}, "width is '48'"),
        (["config.json"], BASE | {"model_type": "gpt2"}, "model_type is 'gpt2'"),
        (["config.json"], BASE | {"rope_scaling": {"type": "yarn"}}, "rope_type is 'yarn'"),
    ],
)
def test_bad_sizes_are_refused(words: list[str], config: Any, message: str) -> None:
    Path("config.json").write_text(json.dumps(config))
    done = attempt_decoder(*words, "-o", "model.onnx")
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1
    assert not Path("model.onnx").exists()
