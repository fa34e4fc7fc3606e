"""Small language models with a cache of keys and values, from examples/models/llama.py."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from command import ROOT, Done, Word

# Of llama-tiny: 2 layers, each with keys and values of 2 heads of 16.
CACHE_BYTES_PER_TOKEN = 2 * 2 * 2 * 16 * 4


def attempt_decoder(*words: Word) -> Done:
    command = [sys.executable, ROOT / "examples/models/llama.py", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def write_decoder(path: Word, *words: Word) -> Path:
    done = attempt_decoder(*words, "-o", path)
    assert (done.returncode, done.stderr) == (0, "")
    return Path(path)


def open_session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def step_inputs(session: Any, tokens: Any, cache: list[Any] | None = None) -> dict[str, Any]:
    """For tokens that follow those in the cache, which is empty by default."""
    batch, sequence = np.shape(tokens)
    parts = [value for value in session.get_inputs() if value.name.startswith("past_key_values")]
    _, heads, _, size = parts[0].shape
    cache = cache or [np.zeros((batch, heads, 0, size), np.float32)] * len(parts)
    past = cache[0].shape[2]
    return {
        "input_ids": np.array(tokens, np.int64),
        "attention_mask": np.ones((batch, past + sequence), np.int64),
        "position_ids": np.tile(np.arange(past, past + sequence), (batch, 1)),
    } | {part.name: array for part, array in zip(parts, cache, strict=True)}


def whole_logits(session: Any, tokens: Any) -> NDArray[np.float32]:
    """Computes every position at once, with no use of the cache."""
    return session.run(["logits"], step_inputs(session, tokens))[0]
