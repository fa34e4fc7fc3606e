"""Lowerings that must not make the chip look better, or much worse, than the model deserves."""

import numpy as np
import onnx

from command import TARGET, report
from graphs import Graph


def profile(graph):
    onnx.save(graph.model(), "model.onnx")
    return report("profile", "model.onnx", *TARGET)


def test_conv_transpose_multiplies_no_made_up_taps():
    g = Graph()
    x, weights = g.input(1, 16, 12, 12), g.random(16, 8, 3, 3)
    g.add("ConvTranspose", x, weights, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    assert profile(g)["macs"] == 12 * 12 * weights.size


def test_linear_resize_fetches_rows_and_not_elements():
    g = Graph()
    g.add("Resize", g.input(1, 64, 32, 32), "", np.float32([1, 1, 2, 2]), mode="linear")
    image_bytes = 4 * 64 * 32 * 32
    # A copy, then for each axis two taps read and one result written: 2 + (4 + 2) + (8 + 4).
    assert profile(g)["dram_bytes"] < 21 * image_bytes
