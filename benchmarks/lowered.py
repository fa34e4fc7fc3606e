"""What the accuracy benchmarks share: a lowered model that runs on many inputs."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from common import Inputs, kiln_command, run_json, shape_options

Floats = NDArray[np.float32]


def batches(inputs: Inputs, size: int) -> list[Inputs]:
    """Rows beyond the last whole batch are left out."""
    count = len(next(iter(inputs.values())))
    return [
        {name: array[start : start + size] for name, array in inputs.items()}
        for start in range(0, count - size + 1, size)
    ]


def reference_outputs(model: Path, inputs: Sequence[Inputs]) -> Iterator[Floats]:
    """The first output for each batch, from ONNX Runtime without its rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    return (session.run(None, dict(batch))[0] for batch in inputs)


class Program(NamedTuple):
    path: Path

    def run(self, batch: Inputs) -> Floats:
        """Gives the first output."""
        directory = self.path.parent
        np.savez(directory / "inputs.npz", allow_pickle=False, **batch)
        run_json(
            kiln_command(
                "run", self.path, "-i", directory / "inputs.npz", "-o", directory, "--json"
            )
        )
        output: Floats = np.load(directory / "output_0.npy")
        return output

    def run_all(self, inputs: Sequence[Inputs]) -> Floats:
        return np.concatenate([self.run(batch) for batch in inputs])

    def report(self, command: str) -> Any:
        return run_json(kiln_command(command, self.path, "--json"))


@contextmanager
def compiled(
    model: Path, like: Inputs, samples: Inputs, options: Sequence[str]
) -> Iterator[Program]:
    """Compiles for the shapes of `like`, calibrated on `samples`."""
    with tempfile.TemporaryDirectory() as name:
        path, calibration = Path(name, "model.kiln"), Path(name, "samples.npz")
        np.savez(calibration, allow_pickle=False, **samples)
        words = [*options, *shape_options(like), "--calibrate", str(calibration), "--json"]
        run_json(kiln_command("compile", model, *words, "-o", path))
        yield Program(path)


def relative_errors(got: Floats, expected: Floats) -> NDArray[np.float64]:
    """For each row, the norm of its error over its own."""
    rows = expected.reshape(len(expected), -1).astype(np.float64)
    errors = np.linalg.norm(got.reshape(rows.shape) - rows, axis=1) / np.linalg.norm(rows, axis=1)
    return np.asarray(errors, np.float64)


def sqnr_db(got: Floats, expected: Floats) -> float:
    return float(20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(got - expected)))
