"""What the tests of quantizing share."""

import numpy as np
import onnx

from graphs import Array, Tensors, onnx_runtime
from texts import MODEL, run, save, with_constants

SAMPLES = "samples.npz"


def calibrate(samples: Tensors) -> list[str]:
    """Saves the samples, and gives the option that reads them."""
    np.savez(SAMPLES, allow_pickle=False, **samples)
    return ["--calibrate", SAMPLES]


def dense(w: Array, rows: int = 6) -> None:
    """Saves y = x w."""
    text = f"g (float[{rows},{len(w)}] x) => (float[?,?] y) {{ [dense] y = MatMul(x, w) }}"
    save(with_constants(text, w=w))


def sqnr_db(got: Array, expected: Array) -> float:
    expected = expected.astype(np.float64)
    noise = np.linalg.norm(got - expected)
    return float(20 * np.log10(np.linalg.norm(expected) / noise)) if noise else np.inf


def least_sqnr_db(feeds: Tensors, *options: str, family: str = "systolic") -> float:
    """Of the outputs of the model that was saved last, against ONNX Runtime."""
    expected = onnx_runtime(onnx.load(MODEL), feeds)
    results = run(feeds, *options, family=family)
    assert [(y.dtype, y.shape) for y in results] == [(y.dtype, y.shape) for y in expected]
    return min(sqnr_db(*pair) for pair in zip(results, expected, strict=True))
