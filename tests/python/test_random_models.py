"""Random ONNX models with control flow, against ONNX Runtime."""

import os

import onnx.printer
import pytest

from command import FAMILIES
from graphs import onnx_runtime
from random_models import random_model
from texts import run, save

FIRST_SEED = int(os.environ.get("KILN_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KILN_SEEDS", "90")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model_matches(seed):
    model, inputs = random_model(seed)
    print(onnx.printer.to_text(model), inputs)
    save(model)
    results = run(inputs, f"-O{seed // 3 % 3}", family=FAMILIES[seed % 3])
    assert [y.tolist() for y in results] == [y.tolist() for y in onnx_runtime(model, inputs)]
