"""Read Fashion-MNIST from its gzipped IDX files, as Debian's dataset-fashion-mnist ships them."""

import gzip
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

DATA_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
CLASS_NAMES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)

IDX_UNSIGNED_BYTES = b"\x00\x00\x08"


class Split(NamedTuple):
    images: NDArray[np.float32]  # [count, 1, 28, 28], from 0 (background) to 1
    labels: NDArray[np.int64]  # [count], indices into CLASS_NAMES


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An IDX file is a type tag, a rank, big-endian extents and then the elements."""
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; install the package dataset-fashion-mnist")
    data = gzip.decompress(path.read_bytes())
    if not data.startswith(IDX_UNSIGNED_BYTES):
        raise OSError(f"{path} is not an IDX file of unsigned bytes")
    rank = data[3]
    shape = np.frombuffer(data, ">u4", count=rank, offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape)


def load(split: Literal["train", "test"], directory: Path = DATA_DIRECTORY) -> Split:
    prefix = {"train": "train", "test": "t10k"}[split]
    pixels = read_idx(directory / f"{prefix}-images-idx3-ubyte.gz")
    labels = read_idx(directory / f"{prefix}-labels-idx1-ubyte.gz")
    images = pixels[:, np.newaxis].astype(np.float32)
    images /= 255
    return Split(images, labels.astype(np.int64))
