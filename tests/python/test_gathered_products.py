"""Products of one row with a matrix that data chooses, as a token's are with its experts."""

import numpy as np
import pytest

from command import report
from texts import MODEL, check, normal, save, with_constants

CHOSEN = np.array([4, -1, 0])
RIGHT = """g (float[3,1,300] x, int64[3] chosen) => (y) {
    w = Gather(stack, chosen) z = MatMul(x, w) y = Relu(z) }"""
LEFT = """g (float[3,130,1] x, int64[3] chosen) => (y) {
    w = Gather(stack, chosen) y = MatMul(w, x) }"""
COLUMNS = """g (float[6,1,300] x, int64[3] chosen) => (y) {
    w = Gather <axis = 2> (stack, chosen) y = MatMul(x, w) }"""
ROWS = """g (float[6,1,3] x, int64[3] chosen) => (y) {
    w = Gather <axis = 1> (stack, chosen) y = MatMul(x, w) }"""
SCALED = """g (float[3,1,300] x, int64[3] chosen) => (y) {
    q = Gather(codes, chosen) w = DequantizeLinear(q, scale) y = MatMul(x, w) }"""
CONSTANTS = {
    "stack": normal(6, 300, 130),
    "codes": (normal(6, 300, 130) * 20).astype(np.int8),
    "scale": np.float32(0.01),
}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        (RIGHT, (3, 1, 300)),
        (LEFT, (3, 130, 1)),
        (COLUMNS, (6, 1, 300)),
        (ROWS, (6, 1, 3)),
        (SCALED, (3, 1, 300)),
    ],
)
def test_they_match_onnx_runtime(text: str, shape: tuple[int, ...]) -> None:
    check(with_constants(text, **CONSTANTS), {"x": normal(*shape), "chosen": CHOSEN})


def test_each_chosen_matrix_crosses_the_bus_once() -> None:
    save(with_constants(RIGHT.replace("300", "512"), stack=normal(6, 512, 512)))
    profile = report("profile", MODEL, "-t", "systolic", "--set", "scratchpad.size=256KiB")
    assert profile["dram_bytes"] == pytest.approx(3 * 512 * 512 * 4, rel=0.02)
