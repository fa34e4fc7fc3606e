"""ONNX Runtime's fused float layers: against its own kernels, against NumPy where those run only on
a GPU, and in models that its optimisers wrote."""

from itertools import product
from math import erf

import numpy as np
import onnx
import onnxruntime
import pytest

from command import FAMILIES
from graphs import Graph, assert_close, compile_and_run, onnx_runtime
from networks import NETWORKS

MS = "com.microsoft."


def gelu(x):
    return x * (1 + np.vectorize(erf)(x / np.sqrt(2))) / 2


def test_products(tmp_path):
    g = Graph()
    x, weights = g.input(2, 4, 6, 5), g.random(6, 2, 3, 3)
    window = {"group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]}
    listed = {
        "Relu": None,
        "Tanh": None,
        "Sigmoid": None,
        "LeakyRelu": [0.3],
        "Clip": [-1.0, 2.0],
        "HardSigmoid": [0.1, 0.4],
    }
    for (name, parameters), addend in product(listed.items(), ["", g.input(2, 6, 3, 3)]):
        g.add(
            MS + "FusedConv",
            x,
            weights,
            g.random(6),
            addend,
            activation=name,
            activation_params=parameters,
            **window,
        )
    named = {
        "Relu": {},
        "Softplus": {},
        "Softsign": {},
        "Elu": {"activation_alpha": 0.7},
        "ThresholdedRelu": {"activation_alpha": 0.5},
        "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.2},
        "HardSigmoid": {"activation_alpha": 0.1, "activation_beta": 0.4},
        "ScaledTanh": {"activation_alpha": 2.0, "activation_beta": 0.3},
        "ParametricSoftplus": {"activation_alpha": 2.0, "activation_beta": 0.3},
    }
    for name, parameters in named.items():
        operands = [g.input(3, 5), g.random(4, 5), g.random(4)]
        g.add(
            MS + "FusedGemm",
            *operands,
            transB=1,
            alpha=0.5,
            beta=2.0,
            activation=name,
            **parameters,
        )
    for flags in product([0, 1], repeat=4):
        operands = []
        for matrix, batch, shape in zip(flags[:2], flags[2:], [(5, 6), (6, 7)], strict=True):
            rows, columns = shape[::-1] if matrix else shape
            operands.append(g.input(rows, 2, 3, columns) if batch else g.input(2, 3, rows, columns))
        names = ["transA", "transB", "transBatchA", "transBatchB"]
        g.add(MS + "FusedMatMul", *operands, alpha=0.25, **dict(zip(names, flags, strict=True)))
    g.add(MS + "FusedMatMul", g.input(5), g.input(2, 3, 5), transA=1, transB=1)
    g.add(MS + "TransposeMatMul", g.input(2, 5, 3), g.input(5, 4), transA=1, alpha=3.0)
    g.check(tmp_path)


def test_gelus_and_layer_norms(tmp_path):
    g = Graph()
    x, vectors = g.input(2, 3, 10), [g.random(10) for _ in range(3)]
    for op, count in [
        ("Gelu", 0),
        ("FastGelu", 0),
        ("FastGelu", 1),
        ("BiasGelu", 1),
        ("QuickGelu", 0),
    ]:
        g.add(MS + op, x, *vectors[:count])
    g.add(MS + "QuickGelu", x, alpha=0.5)
    for shape, count in product([(2, 3, 10), (1, 3, 10), (3, 10)], [1, 2, 3]):
        g.add(
            MS + "SkipLayerNormalization",
            x,
            g.input(*shape),
            *vectors[:count],
            epsilon=0.1,
            outputs=4,
        )
        g.add(
            MS + "SkipSimplifiedLayerNormalization",
            x,
            g.input(*shape),
            *vectors[: min(count, 2)],
            outputs=4,
        )
    g.add("SimplifiedLayerNormalization", x, vectors[0], outputs=2)
    g.add("SimplifiedLayerNormalization", x, g.random(3, 10), axis=1, epsilon=0.5)
    g.check(tmp_path)


def test_embeddings(tmp_path):
    g = Graph()
    ids, segments, places = (
        g.feed(g.random(2, 5, dtype=np.uint8) % n, np.int32) for n in (10, 2, 7)
    )
    mask = g.feed([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
    for has_segments, has_mask, positions in product([0, 1], [0, 1], ["", places]):
        tables = [g.random(10, 6), g.random(7, 6), g.random(2, 6) if has_segments else ""]
        operands = [
            ids,
            segments * has_segments,
            *tables,
            g.random(6),
            g.random(6),
            mask * has_mask,
            positions,
        ]
        g.add(MS + "EmbedLayerNormalization", *operands, outputs=3)
    g.check(tmp_path)


def test_layers_of_diffusion_models(tmp_path):
    g, plain = Graph(), Graph()
    x, skip, bias, scale, shift = (
        g.random(*shape) for shape in [(2, 5, 6), (2, 5, 6), [6], [6], [6]]
    )
    g.add(MS + "BiasAdd", g.feed(x), bias, g.feed(skip))
    g.add(MS + "BiasSplitGelu", g.feed(x), bias)
    expected = [x + bias + skip, (x + bias)[..., :3] * gelu((x + bias)[..., 3:])]

    weights = g.random(6, 4)
    g.add(MS + "GemmFastGelu", g.feed(x), weights, bias[:4])
    plain.add("Gelu", x @ weights + bias[:4], approximate="tanh")
    image, filters = g.random(2, 5, 4, 6), g.random(6, 3, 2, 6)
    first, standard = image.transpose(0, 3, 1, 2), filters.transpose(0, 3, 1, 2)
    g.add(MS + "NhwcConv", g.feed(image), filters, bias, pads=[1, 0, 1, 1])
    g.add(
        MS + "NhwcFusedConv",
        g.feed(image),
        standard,
        bias,
        g.feed(image),
        pads=[1, 0, 1, 1],
        activation="Relu",
    )
    plain.add("Conv", first, standard, bias, pads=[1, 0, 1, 1])
    curve, convolved = onnx_runtime(plain.model(), {})
    convolved = convolved.transpose(0, 2, 3, 1)
    expected += [curve, convolved, np.maximum(convolved + image, 0)]

    def normalise(y):
        grouped = y.reshape(2, 20, 3, 2)
        centred = grouped - grouped.mean((1, 3), keepdims=True)
        return (centred / np.sqrt(grouped.var((1, 3), keepdims=True) + 1e-5)).reshape(
            y.shape
        ) * scale + shift

    g.add(MS + "GroupNorm", g.feed(first), scale, shift, groups=3, activation=0, channels_last=0)
    expected.append(normalise(image).transpose(0, 3, 1, 2))
    for addend in (g.random(2, 5, 4, 6), g.random(2, 6)):
        g.add(
            MS + "SkipGroupNorm",
            g.feed(image),
            scale,
            shift,
            g.feed(addend),
            bias,
            groups=3,
            activation=1,
            outputs=2,
        )
        total = image + (addend if addend.ndim == 4 else addend[:, None, None]) + bias
        expected += [normalise(total) / (1 + np.exp(-normalise(total))), total]
    g.check(tmp_path, [y.astype(np.float32) for y in expected])


@pytest.mark.parametrize(
    ("name", "fused"),
    [("mobilenet", {"FusedConv"}), ("bert", {"Gelu", "FusedMatMul", "FusedGemm"})],
)
def test_what_the_optimiser_writes(name, fused, tmp_path):
    network, path = NETWORKS[name](), tmp_path / "optimised.onnx"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(network.model.SerializeToString(), options)
    assert fused <= {node.op_type for node in onnx.load(path).graph.node}
    expected = onnx_runtime(network.model, network.inputs)
    for family in FAMILIES:
        assert_close(compile_and_run(path, tmp_path, family, network.inputs), expected)
