"""Train the demo CNN on Fashion-MNIST and write model.onnx, images.npy and labels.txt.

Training is seeded and runs on one thread, so one PyTorch build on one CPU type always gives the
same weights. The test images play no part in it.
"""

import argparse
import math
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

import fashion_mnist
from fashion_mnist import CLASS_NAMES, Split

SEED = 0
EPOCHS = 5
BATCH_SIZE = 128
PEAK_LEARNING_RATE = 5e-3
OPSET = 17
SAMPLE_COUNT = 8


def conv_block(channels_in: int, channels_out: int) -> list[nn.Module]:
    return [
        nn.Conv2d(channels_in, channels_out, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]


def build_network() -> nn.Module:
    return nn.Sequential(
        *conv_block(1, 16),  # 28x28 -> 14x14
        *conv_block(16, 32),  # -> 7x7
        *conv_block(32, 64),  # -> 3x3
        nn.Flatten(),
        nn.Linear(64 * 3 * 3, len(CLASS_NAMES)),
    )


def train(network: nn.Module, data: Split) -> None:
    images, labels = torch.from_numpy(data.images), torch.from_numpy(data.labels)
    network.to(memory_format=torch.channels_last).train()  # the faster layout on CPUs
    optimiser = torch.optim.AdamW(network.parameters())
    steps = EPOCHS * math.ceil(len(images) / BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_LEARNING_RATE, steps)
    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total_loss += loss.item() * len(batch)
        print(f"epoch {epoch}/{EPOCHS}: loss {total_loss / len(images):.4f}", flush=True)
    network.eval()


def test_accuracy(network: nn.Module, data: Split) -> float:
    with torch.no_grad():
        batches = torch.from_numpy(data.images).split(BATCH_SIZE)
        predictions = torch.cat([network(batch).argmax(dim=1) for batch in batches])
    return float(np.mean(predictions.numpy() == data.labels))


def write_model(network: nn.Module, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, 28, 28),),
            str(path),
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
            opset_version=OPSET,
            do_constant_folding=False,  # leaves the batch norms for Kiln to fold
            dynamo=False,
        )


def write_samples(data: Split, directory: Path) -> None:
    np.save(directory / "images.npy", data.images[:SAMPLE_COUNT])
    lines = [f"{label} {CLASS_NAMES[label]}\n" for label in data.labels[:SAMPLE_COUNT]]
    (directory / "labels.txt").write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=fashion_mnist.DATA_DIRECTORY, metavar="DIR")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent, metavar="DIR")
    args = parser.parse_args()
    try:
        training = fashion_mnist.load("train", args.data)
        test = fashion_mnist.load("test", args.data)
        args.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(str(error))

    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    network = build_network()
    train(network, training)
    print(f"test accuracy: {test_accuracy(network, test):.2%}")
    write_model(network, args.output / "model.onnx")
    write_samples(test, args.output)


if __name__ == "__main__":
    main()
