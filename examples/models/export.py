"""Export or fetch well-known models as ONNX files, each with sample inputs.

Every NAME gives DIR/NAME.onnx, which holds its own weights, and DIR/NAME.npz, which holds one
array per model input. With --dynamo the model is DIR/NAME.dynamo.onnx. A model with a cache of
keys and values also gives DIR/NAME.tokenizer.json.
To add a model, add a row to MODELS.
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
import torchvision  # type: ignore[import-not-found, import-untyped, unused-ignore]
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import (
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    AutoModelForObjectDetection,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForSpeechSeq2Seq,
    AutoTokenizer,
    DynamicCache,
)

from untrained import calibrate_batch_norm, calibrate_single_shot, calibrate_two_stage

Inputs = dict[str, NDArray[Any]]
Axes = Mapping[str, Mapping[int, str]]  # the names of each input's symbolic dimensions

TORCHSCRIPT_OPSET = 17
SEED = 0
SEQUENCE_LENGTH = 128
DECODED_LENGTH = 16
CACHED_LENGTH = 24
CALIBRATION_IMAGES = 16
DETECTOR_IMAGE = (3, 480, 640)
SMALL_DETECTOR_IMAGE = (3, 320, 320)
DETECTIONS = ["boxes", "scores", "labels"]

# Shorter than SEQUENCE_LENGTH, so that a wrongly applied attention mask changes the result.
SAMPLE_TEXT = (
    "A potter shapes wet clay on a wheel, lets it dry for several days and then stacks it in a "
    "kiln. The first firing drives out the remaining water and leaves the pot hard but porous. "
    "After it has been dipped in glaze, it goes back in at a much higher temperature, where the "
    "coating melts into a thin layer of glass. Nobody can be sure of the colours until the door "
    "is opened the next morning, and a pot that cools too quickly may crack."
)


class Job(NamedTuple):
    repository: str
    path: Path
    dynamo: bool  # which of PyTorch's exporters to use


def random_images(count: int, shape: Sequence[int]) -> NDArray[np.float32]:
    """Seeded noise with the mean and variance of normalised photographs."""
    return np.random.default_rng(SEED).standard_normal((count, *shape), dtype=np.float32)


def tokenise_sample(repository: str) -> Inputs:
    tokenizer = AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    encoded = tokenizer(
        [SAMPLE_TEXT], padding="max_length", truncation=True, max_length=SEQUENCE_LENGTH
    )
    return {name: np.array(values, dtype=np.int64) for name, values in encoded.items()}


def trace(model: Any, inputs: Inputs, outputs: Sequence[str], axes: Axes, job: Job) -> Inputs:
    """Write the model's file, and hand `inputs` back."""
    options: dict[str, Any] = {"opset_version": TORCHSCRIPT_OPSET, "dynamic_axes": axes}
    if job.dynamo:
        options = {"external_data": False, "verbose": False}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model.eval(),
            tuple(torch.from_numpy(array) for array in inputs.values()),
            str(job.path),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=job.dynamo,
            **options,
        )
    return inputs


def trace_classifier(model: Any, job: Job) -> Inputs:
    inputs = {"image": random_images(1, model.pretrained_cfg["input_size"])}
    return trace(model, inputs, ["logits"], {"image": {0: "batch"}, "logits": {0: "batch"}}, job)


def export_classifier(job: Job) -> Inputs:
    return trace_classifier(timm.create_model(f"hf-hub:{job.repository}", pretrained=True), job)


def export_classifier_or_untrained(job: Job) -> Inputs:
    """Like export_classifier, but falls back on seeded random weights if the download fails."""
    try:
        model = timm.create_model(f"hf-hub:{job.repository}", pretrained=True)
    except OSError:
        print(f"cannot download {job.repository}: using seeded RANDOM weights", file=sys.stderr)
        torch.manual_seed(SEED)
        model = timm.create_model(job.repository.removeprefix("timm/"), pretrained=False)
        shape = model.pretrained_cfg["input_size"]
        calibrate_batch_norm(model, random_images(CALIBRATION_IMAGES, shape))
    return trace_classifier(model, job)


class Positional(torch.nn.Module):
    """Gives a Transformers model the positional inputs and outputs that tracing needs."""

    def __init__(self, model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Any) -> Any:
        arguments = dict(zip(self.inputs, tensors, strict=True))
        if "encoder_hidden_states" in arguments:
            arguments["encoder_outputs"] = (arguments.pop("encoder_hidden_states"),)
            arguments["use_cache"] = False
            # Without a mask Transformers calls torch.diff, which TorchScript cannot export.
            arguments["decoder_attention_mask"] = torch.ones_like(arguments["decoder_input_ids"])
        results = self.model(**arguments)
        return tuple(results[name] for name in self.outputs)


def load(kind: Any, job: Job) -> Any:
    model = kind.from_pretrained(job.repository, attn_implementation="eager", dtype=torch.float32)
    model.config.use_cache = False
    return model


def trace_transformer(
    model: Any, inputs: Inputs, outputs: Sequence[str], job: Job, lengths: Sequence[str] = ()
) -> Inputs:
    """`lengths` names the second dimension of each input and output in turn."""
    axes = {name: {0: "batch"} for name in [*inputs, *outputs]}
    for named, length in zip(axes.values(), lengths, strict=False):
        named[1] = length
    return trace(Positional(model, list(inputs), outputs), inputs, outputs, axes, job)


def trace_text_model(model: Any, output: str, job: Job) -> Inputs:
    inputs = tokenise_sample(job.repository)
    return trace_transformer(model, inputs, [output], job, ["sequence"] * (len(inputs) + 1))


def export_encoder(job: Job) -> Inputs:
    return trace_text_model(load(AutoModel, job), "last_hidden_state", job)


def export_language_model(job: Job) -> Inputs:
    return trace_text_model(load(AutoModelForCausalLM, job), "logits", job)


class Cached(torch.nn.Module):
    """Gives a language model its cache as plain tensors: the keys, then the values, by layer."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any, position_ids: Any, *past: Any) -> Any:
        cache = DynamicCache(config=self.model.config)
        # Filling it through update() would put a Concat with an empty tensor in the graph.
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=False):
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def sample_step(tokens: NDArray[np.int64], start: int, end: int) -> Inputs:
    return {
        "input_ids": tokens[:, start:end],
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end, dtype=np.int64)[np.newaxis],
    }


def export_cached_language_model(job: Job) -> Inputs:
    """The sample continues a text whose start is in the cache."""
    model = Cached(load(AutoModelForCausalLM, job)).eval()
    tokens = tokenise_sample(job.repository)["input_ids"]
    with torch.no_grad():
        _, *cache = model(*map(torch.from_numpy, sample_step(tokens, 0, CACHED_LENGTH).values()))

    inputs = sample_step(tokens, CACHED_LENGTH, CACHED_LENGTH + DECODED_LENGTH)
    outputs = ["logits"]
    axes = {name: {0: "batch", 1: "sequence"} for name in [*inputs, *outputs]}
    axes["attention_mask"][1] = "total"
    for index, tensor in enumerate(cache):
        part = f"{index // 2}.{('key', 'value')[index % 2]}"
        inputs[f"past_key_values.{part}"] = tensor.numpy()
        outputs.append(f"present.{part}")
        axes[f"past_key_values.{part}"] = {0: "batch", 2: "past"}
        axes[f"present.{part}"] = {0: "batch", 2: "total"}

    tokenizer = job.path.with_name(f"{job.path.name.partition('.')[0]}.tokenizer.json")
    shutil.copyfile(hf_hub_download(job.repository, "tokenizer.json"), tokenizer)
    return trace(model, inputs, outputs, axes, job)


def export_text_classifier(job: Job) -> Inputs:
    inputs = tokenise_sample(job.repository)
    inputs.pop("token_type_ids", None)
    model = load(AutoModelForSequenceClassification, job)
    return trace_transformer(model, inputs, ["logits"], job, ["sequence"] * len(inputs))


def export_image_transformer(job: Job) -> Inputs:
    model = load(AutoModelForImageClassification, job)
    inputs = {"pixel_values": random_images(1, (3, *[model.config.image_size] * 2))}
    return trace_transformer(model, inputs, ["logits"], job)


def export_detector(job: Job) -> Inputs:
    model = load(AutoModelForObjectDetection, job)
    inputs = {"pixel_values": random_images(1, DETECTOR_IMAGE)}
    return trace_transformer(model, inputs, ["logits", "pred_boxes"], job)


class FirstDetections(torch.nn.Module):
    """Gives what a torchvision detector finds in its first image, as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Any) -> Any:
        found = self.model([images[0]])[0]
        return tuple(found[name] for name in DETECTIONS)


def export_untrained_detector(job: Job) -> Inputs:
    """With its post-processing, so that the number of detections depends on the image."""
    torch.manual_seed(SEED)
    name = job.repository.removeprefix("torchvision/")
    model = torchvision.models.get_model(name, weights=None, weights_backbone=None)
    shape = (CALIBRATION_IMAGES, *SMALL_DETECTOR_IMAGE)
    images = np.random.default_rng(SEED).random(shape, dtype=np.float32)
    calibrate_batch_norm(model, images)
    calibrate = calibrate_two_stage if hasattr(model, "rpn") else calibrate_single_shot
    calibrate(model, images[:1])
    axes = {output: {0: "detections"} for output in DETECTIONS}
    return trace(FirstDetections(model), {"image": images[:1]}, DETECTIONS, axes, job)


def hear_sample(repository: str) -> Inputs:
    """The spectrogram of a tone that rises for five seconds."""
    extractor = AutoFeatureExtractor.from_pretrained(repository)
    seconds = np.arange(5 * extractor.sampling_rate) / extractor.sampling_rate
    tone = np.sin(2 * np.pi * (200 + 300 * seconds) * seconds)
    return dict(extractor(tone, sampling_rate=extractor.sampling_rate, return_tensors="np"))


def export_speech_encoder(job: Job) -> Inputs:
    encoder = load(AutoModelForSpeechSeq2Seq, job).get_encoder()
    return trace_transformer(encoder, hear_sample(job.repository), ["last_hidden_state"], job)


def export_text_encoder(job: Job) -> Inputs:
    encoder = load(AutoModelForSeq2SeqLM, job).get_encoder()
    return trace_text_model(encoder, "last_hidden_state", job)


def decoder_inputs(model: Any, source: Inputs, job: Job) -> Inputs:
    """The start of the sample text, and what the model's own encoder makes of `source`."""
    with torch.no_grad():
        encoded = model.get_encoder()(**{key: torch.from_numpy(x) for key, x in source.items()})
    return {
        "decoder_input_ids": tokenise_sample(job.repository)["input_ids"][:, :DECODED_LENGTH],
        "encoder_hidden_states": encoded.last_hidden_state.numpy(),
    }


def export_speech_decoder(job: Job) -> Inputs:
    model = load(AutoModelForSpeechSeq2Seq, job)
    inputs = decoder_inputs(model, hear_sample(job.repository), job)
    return trace_transformer(model, inputs, ["logits"], job, ["decoded", "sequence", "decoded"])


def export_text_decoder(job: Job) -> Inputs:
    model, source = load(AutoModelForSeq2SeqLM, job), tokenise_sample(job.repository)
    inputs = decoder_inputs(model, source, job) | {"attention_mask": source["attention_mask"]}
    lengths = ["decoded", "sequence", "sequence", "decoded"]
    return trace_transformer(model, inputs, ["logits"], job, lengths)


def fetch_encoder(job: Job) -> Inputs:
    """Copy the ONNX file that the repository publishes, unchanged."""
    shutil.copyfile(hf_hub_download(job.repository, "onnx/model.onnx"), job.path)
    return tokenise_sample(job.repository)


class Model(NamedTuple):
    repository: str  # on the Hugging Face Hub, or torchvision/ and its name there
    write: Callable[[Job], Inputs]  # writes the ONNX file and returns sample inputs


MODELS = {
    "resnet18": Model("timm/resnet18.a1_in1k", export_classifier),
    "resnet50": Model("timm/resnet50.a1_in1k", export_classifier),
    "mobilenetv2": Model("timm/mobilenetv2_100.ra_in1k", export_classifier_or_untrained),
    "inception-v3": Model("timm/inception_v3.tv_in1k", export_classifier_or_untrained),
    "bert-base": Model("google-bert/bert-base-uncased", export_encoder),
    "distilbert-sst2": Model(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", export_text_classifier
    ),
    "minilm": Model("Xenova/all-MiniLM-L6-v2", fetch_encoder),
    "gpt2": Model("openai-community/gpt2", export_language_model),
    "smollm2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", export_language_model),
    "gpt2-cache": Model("openai-community/gpt2", export_cached_language_model),
    "smollm2-cache": Model("HuggingFaceTB/SmolLM2-135M-Instruct", export_cached_language_model),
    "vit": Model("google/vit-base-patch16-224", export_image_transformer),
    "detr": Model("facebook/detr-resnet-50", export_detector),
    "ssdlite": Model("torchvision/ssdlite320_mobilenet_v3_large", export_untrained_detector),
    "fasterrcnn": Model(
        "torchvision/fasterrcnn_mobilenet_v3_large_320_fpn", export_untrained_detector
    ),
    "whisper-encoder": Model("openai/whisper-tiny", export_speech_encoder),
    "whisper-decoder": Model("openai/whisper-tiny", export_speech_decoder),
    "t5-encoder": Model("google-t5/t5-small", export_text_encoder),
    "t5-decoder": Model("google-t5/t5-small", export_text_decoder),
}


def export(name: str, model: Model, directory: Path, dynamo: bool) -> Path:
    """Write NAME.onnx and its companions. An interrupted export leaves no partial file."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as staging:
        model_path = Path(staging, f"{name}.dynamo.onnx" if dynamo else f"{name}.onnx")
        inputs_path = Path(staging, f"{name}.npz")
        inputs = model.write(Job(model.repository, model_path, dynamo))
        onnx.checker.check_model(model_path)
        # Tensors that are given without names are taken in the model's order.
        order = [value.name for value in onnx.load(model_path).graph.input]
        np.savez(inputs_path, allow_pickle=False, **{key: inputs[key] for key in order})
        for companion in set(Path(staging).iterdir()) - {model_path}:
            companion.replace(directory / companion.name)
        return model_path.replace(directory / model_path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=MODELS, metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--dynamo",
        action="store_true",
        help="use PyTorch's newer exporter, at its own opset and with the sample's shapes",
    )
    args = parser.parse_args()
    for name in args.names:
        try:
            path = export(name, MODELS[name], args.output, args.dynamo)
        except OSError as error:
            sys.exit(f"cannot export {name}: {error}")
        print(f"{path}: {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
