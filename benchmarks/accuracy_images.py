"""Compare an ImageNet classifier's int8 logits with those of ONNX Runtime's static quantizer.

Both are calibrated on crops of half of the photographs that scikit-image ships, and measured on
crops of the other half. The noise is against the f32 model in ONNX Runtime.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import skimage
from onnxruntime import quantization

from common import Inputs, markdown_table, run_main
from lowered import Floats, batches, compiled, reference_outputs, relative_errors, sqnr_db

PHOTOGRAPHS = [
    *("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg", "motorcycle_left.png"),
    *("retina.jpg", "hubble_deep_field.jpg", "ihc.png", "camera.png", "coins.png"),
    *("brick.png", "grass.png"),
]
CROPS, SIDE, INPUT = 8, 224, "image"
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def crops(names: Sequence[str]) -> Inputs:
    """Seeded squares with half to all of a photograph's shorter side."""
    rng, images = np.random.default_rng(0), []
    for name in names:
        photograph = skimage.io.imread(Path(skimage.data.data_dir, name))
        if photograph.ndim == 2:
            photograph = skimage.color.gray2rgb(photograph)
        for _ in range(CROPS):
            side = int(min(photograph.shape[:2]) * rng.uniform(0.5, 1))
            top, left = (rng.integers(0, size - side + 1) for size in photograph.shape[:2])
            square = photograph[top : top + side, left : left + side, :3]
            images.append((skimage.transform.resize(square, (SIDE, SIDE)) - MEAN) / DEVIATION)
    return {INPUT: np.array(images, np.float32).transpose(0, 3, 1, 2)}


class Reader:
    def __init__(self, samples: Inputs) -> None:
        self.left = iter(batches(samples, 1))

    def get_next(self) -> Inputs | None:
        return next(self.left, None)


def peer_logits(model: Path, samples: Inputs, tests: Sequence[Inputs], method: str) -> Floats:
    """QDQ with a scale for each channel of the weights, and unsigned activations."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "peer.onnx")
        quantization.quantize_static(
            model,
            path,
            Reader(samples),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
        )
        return np.concatenate(list(reference_outputs(path, tests)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-t", "--target", default="systolic")
    parser.add_argument("--max-error", nargs="*", default=[], metavar="E", help="rows to add")
    args = parser.parse_args()
    samples, tests = crops(PHOTOGRAPHS[::2]), batches(crops(PHOTOGRAPHS[1::2]), CROPS)
    expected = np.concatenate(list(reference_outputs(args.model, tests)))
    results = {
        f"ONNX Runtime, {method}": peer_logits(args.model, samples, tests, method)
        for method in ("MinMax", "Percentile")
    }
    choices = [("--range-method", method) for method in ("minmax", "percentile", "mse")]
    for choice in choices + [("--max-error", error) for error in args.max_error]:
        options = ["-t", args.target, "--precision", "int8", *choice]
        with compiled(args.model, tests[0], samples, options) as program:
            results[f"Kiln, `{' '.join(choice)}`"] = program.run_all(tests)
    rows = [
        [
            name,
            f"{sqnr_db(logits, expected):.1f}",
            f"{relative_errors(logits, expected).max():.4f}",
            f"{np.mean(logits.argmax(1) == expected.argmax(1)):.0%}",
        ]
        for name, logits in results.items()
    ]
    print(markdown_table(["Quantizer", "SQNR, dB", "Worst error", "Same class"], rows))


if __name__ == "__main__":
    run_main(main)
