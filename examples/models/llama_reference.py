"""Compare a graph from llama.py with Transformers' own model, given the same weights.

It prints Transformers' first logits for the last of a few tokens, which the tests have on record,
and the largest difference from those of ONNX's reference evaluator, which goes through the cache.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from transformers import AutoConfig, AutoModelForCausalLM

TOKENS = np.array([[3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46, 26]])
PIECES = [7, 4, 1]
TOLERANCE = 1e-4


def state_of(graph: onnx.GraphProto) -> dict[str, Any]:
    """The weights under Transformers' names, and in its layouts."""
    state = {}
    for tensor in graph.initializer:
        if tensor.name.endswith(".weight"):
            weight = torch.tensor(onnx.numpy_helper.to_array(tensor))
            is_matrix = weight.ndim > 1 and tensor.name != "embed_tokens.weight"
            state[f"model.{tensor.name}"] = weight.mT if is_matrix else weight
    state["lm_head.weight"] = state.pop("model.lm_head.weight", state["model.embed_tokens.weight"])
    suffix = "gate_proj.weight"
    for stem in [key.removesuffix(suffix) for key in state if key.endswith(f"experts.{suffix}")]:
        gate, up, down = (state.pop(f"{stem}{name}_proj.weight") for name in ["gate", "up", "down"])
        state |= {f"{stem}gate_up_proj": torch.cat([gate, up], 1), f"{stem}down_proj": down}
    return state


def logits_in_pieces(model: onnx.ModelProto) -> NDArray[Any]:
    evaluator, logits, start = ReferenceEvaluator(model), [], 0
    names = [value.name for value in model.graph.input]
    _, heads, _, size = (dim.dim_value for dim in model.graph.input[3].type.tensor_type.shape.dim)
    cache: list[Any] = [np.zeros((1, heads, 0, size), np.float32) for _ in names[3:]]
    for end in np.cumsum(PIECES):
        step = [TOKENS[:, start:end], np.ones((1, end), np.int64), np.arange(start, end)[None]]
        piece, *cache = evaluator.run(None, dict(zip(names, step + cache, strict=True)))
        logits.append(piece)
        start = end
    return np.concatenate(logits, axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, metavar="config.json")
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="in f32, with weights")
    args = parser.parse_args()
    model = onnx.load(args.model)
    reference = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(args.config))
    reference.load_state_dict(state_of(model.graph))
    with torch.no_grad():
        expected = reference.float().eval()(torch.from_numpy(TOKENS)).logits.numpy()
    difference = np.abs(logits_in_pieces(model) - expected).max()
    print("logits:", ", ".join(f"{logit:.5f}" for logit in expected[0, -1, :6]))
    print(f"largest difference: {difference:.2g}")
    sys.exit(0 if difference < TOLERANCE else 1)


if __name__ == "__main__":
    main()
