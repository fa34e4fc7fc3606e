"""What gpu.py times: each workload as an ONNX file, and as a function of PyTorch on the GPU.

The models have the architectures that they are named for, and seeded random weights.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import torch
import torchvision
from onnx import helper, numpy_helper
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

WIDTH, HEADS, LAYERS, TOKENS = 768, 12, 12, 128


class Workload(NamedTuple):
    options: list[str]
    input: Any  # a tensor of the host, in the type that the file has
    peer: Callable[[Any], Any]
    reference: Callable[[Any], Any]  # in full f32


def to_numpy(tensor: Any) -> Any:
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    kind = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    return tensor.view(torch.int16).numpy().view(kind)


def product(m: int, n: int, k: int, precision: str, path: Path) -> Workload:
    is_integer = precision == "int8"
    dtype = {"int8": torch.int8, "bf16": torch.bfloat16}.get(precision, torch.float32)
    x, w = ((torch.randn(size) * (20 if is_integer else 1)).to(dtype) for size in [(m, k), (k, n)])
    weights = numpy_helper.from_array(to_numpy(w), "w")
    node = helper.make_node(
        "MatMulInteger" if is_integer else "MatMul", ["x", "w"], ["y"], "product"
    )
    inputs = [helper.make_tensor_value_info("x", weights.data_type, [m, k])]
    graph = helper.make_graph(
        [node], "product", inputs, [helper.make_empty_tensor_value_info("y")], [weights]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    w = w.t().contiguous().cuda().t()  # the layout that cuBLAS likes best
    multiply = torch._int_mm if is_integer else torch.mm
    options = ["--precision", "tf32"] if precision == "tf32" else []
    return Workload(options, x, lambda a: multiply(a, w), lambda a: a.float() @ w.float())


class Layer(torch.nn.Module):
    """GPT-2's normalises before each half and masks the future. BERT's normalises after."""

    def __init__(self, is_decoder: bool) -> None:
        super().__init__()
        sizes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
        self.split, self.join, self.up, self.down = (torch.nn.Linear(*size) for size in sizes)
        self.norms = torch.nn.ModuleList(torch.nn.LayerNorm(WIDTH) for _ in range(2))
        self.is_decoder = is_decoder

    def attend(self, x: Any) -> Any:
        parts = (
            y.view(-1, TOKENS, HEADS, WIDTH // HEADS).transpose(1, 2)
            for y in self.split(x).split(WIDTH, 2)
        )
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=self.is_decoder)
        return self.join(mixed.transpose(1, 2).reshape(-1, TOKENS, WIDTH))

    def widen(self, x: Any) -> Any:
        return self.down(
            functional.gelu(self.up(x), approximate="tanh" if self.is_decoder else "none")
        )

    def forward(self, x: Any) -> Any:
        for half, norm in zip((self.attend, self.widen), self.norms, strict=True):
            x = x + half(norm(x)) if self.is_decoder else norm(x + half(x))
        return x


class Transformer(torch.nn.Module):
    def __init__(self, is_decoder: bool) -> None:
        super().__init__()
        self.words = torch.nn.Embedding(50257 if is_decoder else 30522, WIDTH)
        self.places = torch.nn.Parameter(torch.randn(TOKENS, WIDTH))
        layers = [torch.nn.LayerNorm(WIDTH), *(Layer(is_decoder) for _ in range(LAYERS))]
        if is_decoder:
            layers = [*layers[1:], layers[0], torch.nn.Linear(WIDTH, 50257, bias=False)]
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, ids: Any) -> Any:
        return self.layers(self.words(ids) + self.places)


def network(name: str, batch: int, path: Path) -> Workload:
    """The peer has everything in bf16, batch norms folded, and channels last."""
    is_image = name == "resnet50"

    def make() -> Any:
        torch.manual_seed(0)
        return (
            fuse(torchvision.models.resnet50().eval())
            if is_image
            else Transformer(name == "gpt2").eval()
        )

    x = torch.randn(batch, 3, 224, 224) if is_image else torch.randint(30000, (batch, TOKENS))
    exact = make()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(exact, (x,), str(path), input_names=["x"], opset_version=20, dynamo=False)
    fast = make().to("cuda", torch.bfloat16, memory_format=torch.channels_last)

    def peer(x: Any) -> Any:
        return fast(x.to(torch.bfloat16, memory_format=torch.channels_last) if is_image else x)

    return Workload(["--precision", "bf16"], x, peer, exact.cuda())


WORKLOADS: dict[str, Callable[[Path], Workload]] = {
    f"{m}x{n}x{k}-{precision}": partial(product, m, n, k, precision)
    for m, n, k, precision in [
        (4096, 4096, 4096, "bf16"),
        (512, 3072, 768, "bf16"),
        (16, 8192, 8192, "bf16"),
        (4096, 4096, 4096, "tf32"),
        (4096, 4096, 4096, "int8"),
    ]
} | {
    f"{name}-{batch}": partial(network, name, batch)
    for name, batches in [("resnet50", [1, 32]), ("bert-base", [1, 32]), ("gpt2", [1, 8])]
    for batch in batches
}
