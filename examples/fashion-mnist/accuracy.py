"""Compare the demo model's test accuracy under Kiln and under ONNX Runtime.

The KILN environment variable names the binary (default: build/kiln in this checkout). The exit
status is 1 if the two accuracies differ, unless --precision lowers Kiln's. That is calibrated on
the first training images.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import fashion_mnist

HERE = Path(__file__).resolve().parent
MODEL = HERE / "model.onnx"
DEFAULT_KILN = HERE.parents[1] / "build" / "kiln"

# All 10,000 images at once would need 500 MB for the first layer's output alone.
BATCH_SIZE = 1000
CALIBRATION_IMAGES = 1000

Floats = NDArray[np.float32]


class Comparison(NamedTuple):
    images: int
    kiln_correct: int
    onnxruntime_correct: int
    differing_predictions: int
    largest_logit_difference: float


def batches(images: Floats) -> list[Floats]:
    return [images[start : start + BATCH_SIZE] for start in range(0, len(images), BATCH_SIZE)]


def kiln_logits(images: Floats, target: str = "systolic", lowering: Sequence[str] = ()) -> Floats:
    binary = os.environ.get("KILN", str(DEFAULT_KILN))
    logits = []
    for batch in batches(images):
        with tempfile.TemporaryDirectory() as directory:
            tensor = Path(directory, "image.npy")
            np.save(tensor, batch)
            options = ["-t", target, *lowering, "-i", f"image={tensor}", "-o", directory]
            command = [binary, "run", str(MODEL), *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            logits.append(np.load(Path(directory, "output_0.npy")))
    return np.concatenate(logits)


def onnxruntime_logits(images: Floats) -> Floats:
    session = onnxruntime.InferenceSession(str(MODEL), providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {"image": batch})[0] for batch in batches(images)])


def compare(
    target: str = "systolic", data: Path = fashion_mnist.DATA_DIRECTORY, precision: str = ""
) -> Comparison:
    """Classify the whole test set with both runtimes."""
    images, labels = fashion_mnist.load("test", data)
    with tempfile.TemporaryDirectory() as samples:
        if precision:
            np.save(
                Path(samples, "train.npy"),
                fashion_mnist.load("train", data)[0][:CALIBRATION_IMAGES],
            )
        lowering = ["--precision", precision, "--calibrate", samples] if precision else []
        actual, expected = kiln_logits(images, target, lowering), onnxruntime_logits(images)
    actual_classes, expected_classes = actual.argmax(axis=1), expected.argmax(axis=1)
    return Comparison(
        images=len(images),
        kiln_correct=int(np.sum(actual_classes == labels)),
        onnxruntime_correct=int(np.sum(expected_classes == labels)),
        differing_predictions=int(np.sum(actual_classes != expected_classes)),
        largest_logit_difference=float(np.max(np.abs(actual - expected))),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-t", "--target", default="systolic")
    parser.add_argument("--data", type=Path, default=fashion_mnist.DATA_DIRECTORY, metavar="DIR")
    parser.add_argument("--precision", default="", help="such as int8")
    args = parser.parse_args()
    try:
        result = compare(args.target, args.data, args.precision)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    print(f"test images               {result.images}")
    print(f"accuracy, Kiln            {result.kiln_correct / result.images:.2%}")
    print(f"accuracy, ONNX Runtime    {result.onnxruntime_correct / result.images:.2%}")
    print(f"differing predictions     {result.differing_predictions}")
    print(f"largest logit difference  {result.largest_logit_difference:.2g}")
    if result.kiln_correct != result.onnxruntime_correct and not args.precision:
        sys.exit("the accuracies differ")


if __name__ == "__main__":
    main()
