"""Export or fetch well-known models as ONNX files, each with sample inputs.

Every NAME gives DIR/NAME.onnx, which holds its own weights, and DIR/NAME.npz, which holds one
array per model input. To add a model, add a row to MODELS.
"""

import argparse
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import timm
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

Inputs = dict[str, NDArray[Any]]

OPSET = 17
SEED = 0
SEQUENCE_LENGTH = 128
CALIBRATION_IMAGES = 16

# Shorter than SEQUENCE_LENGTH, so that a wrongly applied attention mask changes the result.
SAMPLE_TEXT = (
    "A potter shapes wet clay on a wheel, lets it dry for several days and then stacks it in a "
    "kiln. The first firing drives out the remaining water and leaves the pot hard but porous. "
    "After it has been dipped in glaze, it goes back in at a much higher temperature, where the "
    "coating melts into a thin layer of glass. Nobody can be sure of the colours until the door "
    "is opened the next morning, and a pot that cools too quickly may crack."
)


def random_images(count: int, shape: Sequence[int]) -> NDArray[np.float32]:
    """Seeded noise with the mean and variance of normalised photographs."""
    return np.random.default_rng(SEED).standard_normal((count, *shape), dtype=np.float32)


def tokenise_sample(repository: str) -> Inputs:
    tokenizer = AutoTokenizer.from_pretrained(repository)
    encoded = tokenizer(
        [SAMPLE_TEXT], padding="max_length", truncation=True, max_length=SEQUENCE_LENGTH
    )
    return {name: np.array(values, dtype=np.int64) for name, values in encoded.items()}


def calibrate_batch_norm(model: Any, images: NDArray[np.float32]) -> None:
    """Set every batch norm's statistics to those it sees on `images`.

    With the initial statistics, the activations of an untrained network shrink layer by layer
    until the output no longer depends on the input, and comparing outputs would prove nothing.
    """
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.from_numpy(images))


def trace(
    model: Any,
    inputs: Inputs,
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    path: Path,
) -> None:
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model.eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            str(path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=dynamic_axes,
            opset_version=OPSET,
            dynamo=False,
        )


def trace_classifier(model: Any, path: Path) -> Inputs:
    inputs = {"image": random_images(1, model.pretrained_cfg["input_size"])}
    trace(model, inputs, ["logits"], {"image": {0: "batch"}, "logits": {0: "batch"}}, path)
    return inputs


def export_classifier(repository: str, path: Path) -> Inputs:
    return trace_classifier(timm.create_model(f"hf-hub:{repository}", pretrained=True), path)


def export_classifier_or_untrained(repository: str, path: Path) -> Inputs:
    """Like export_classifier, but falls back on seeded random weights if the download fails."""
    try:
        model = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    except OSError:
        print(f"cannot download {repository}: using seeded RANDOM weights", file=sys.stderr)
        torch.manual_seed(SEED)
        model = timm.create_model(repository.removeprefix("timm/"), pretrained=False)
        shape = model.pretrained_cfg["input_size"]
        calibrate_batch_norm(model, random_images(CALIBRATION_IMAGES, shape))
    return trace_classifier(model, path)


class PositionalEncoder(torch.nn.Module):
    """Gives a Transformers encoder the positional inputs and single output that tracing needs."""

    def __init__(self, encoder: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.encoder = encoder
        self.input_names = input_names

    def forward(self, *tensors: Any) -> Any:
        return self.encoder(**dict(zip(self.input_names, tensors, strict=True))).last_hidden_state


def export_encoder(repository: str, path: Path) -> Inputs:
    inputs = tokenise_sample(repository)
    encoder = AutoModel.from_pretrained(repository, attn_implementation="eager")
    outputs = ["last_hidden_state"]
    axes = {name: {0: "batch", 1: "sequence"} for name in [*inputs, *outputs]}
    trace(PositionalEncoder(encoder, list(inputs)), inputs, outputs, axes, path)
    return inputs


def fetch_encoder(repository: str, path: Path) -> Inputs:
    """Copy the ONNX file that the repository publishes, unchanged."""
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
    return tokenise_sample(repository)


class Model(NamedTuple):
    repository: str  # on the Hugging Face Hub
    write: Callable[[str, Path], Inputs]  # writes the ONNX file and returns sample inputs


MODELS = {
    "resnet50": Model("timm/resnet50.a1_in1k", export_classifier),
    "mobilenetv2": Model("timm/mobilenetv2_100.ra_in1k", export_classifier_or_untrained),
    "bert-base": Model("google-bert/bert-base-uncased", export_encoder),
    "minilm": Model("Xenova/all-MiniLM-L6-v2", fetch_encoder),
}


def export(name: str, model: Model, directory: Path) -> Path:
    """Write NAME.onnx and NAME.npz. An interrupted export leaves no partial file."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as staging:
        model_path, inputs_path = Path(staging, f"{name}.onnx"), Path(staging, f"{name}.npz")
        inputs = model.write(model.repository, model_path)
        onnx.checker.check_model(model_path)
        # Tensors that are given without names are taken in the model's order.
        order = [value.name for value in onnx.load(model_path).graph.input]
        np.savez(inputs_path, allow_pickle=False, **{key: inputs[key] for key in order})
        inputs_path.replace(directory / inputs_path.name)
        return model_path.replace(directory / model_path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=MODELS, metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    args = parser.parse_args()
    for name in args.names:
        try:
            path = export(name, MODELS[name], args.output)
        except OSError as error:
            sys.exit(f"cannot export {name}: {error}")
        print(f"{path}: {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
