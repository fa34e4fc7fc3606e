"""Measure how the time and memory of compiling grow with the number of nodes.

Each model is a chain of small nodes. The short and the long chain take turns, and a figure is the
median over the rounds. The least would be unfair, since only a short run fits into a quiet moment
of a shared host.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import helper, numpy_helper

from common import kiln_command, markdown_table, positive_integer, run_json, run_main

WIDTH = 8

# The operator of a node, and its operands after the first: "w" is a matrix of its own, "b" a row of
# its own, and "skip" the value from two nodes before.
Step = tuple[str, list[str]]
CHAINS: dict[str, Callable[[int], Step]] = {
    "unary": lambda i: (("Relu", "Neg", "Tanh")[i % 3], []),
    "biases": lambda i: (("Add", "Mul")[i % 2], ["b"]),
    "layers": lambda i: [("MatMul", ["w"]), ("Softmax", []), ("Add", ["skip"])][i % 3],
    "views": lambda i: (("Transpose", "Identity", "Flatten")[i % 3], []),
}


def make_chain(kind: str, count: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(count):
        operator, roles = CHAINS[kind](i)
        operands = [f"v{i - 2}" if role == "skip" else f"{role}{i}" for role in roles]
        for role in set(roles) - {"skip"}:
            values = random.standard_normal((WIDTH, WIDTH) if role == "w" else WIDTH, np.float32)
            weights.append(numpy_helper.from_array(values, f"{role}{i}"))
        nodes.append(helper.make_node(operator, [f"v{i}", *operands], [f"v{i + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [WIDTH, WIDTH])
        for i in (0, count)
    )
    graph = helper.make_graph(nodes, kind, [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def measure(models: list[Path], target: str, rounds: int) -> dict[str, list[float]]:
    measurer: list[str | Path] = [sys.executable, Path(__file__).with_name("measure_process.py")]
    runs = [
        [
            run_json(
                [*measurer, *kiln_command("compile", m, "-t", target, "-o", f"{m}.kiln", "--json")]
            )
            for m in models
        ]
        for _ in range(rounds)
    ]
    return {
        key: [median(run[key] for run in series) for series in zip(*runs, strict=True)]
        for key in ("seconds", "peak_bytes")
    }


def cells(figures: list[float], scale: float, digits: int) -> list[str]:
    short, long = figures
    return [f"{short * scale:.{digits}f} / {long * scale:.{digits}f}", f"{long / short:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-t", "--target", default="systolic", help="default: %(default)s")
    parser.add_argument(
        "--nodes",
        type=positive_integer,
        default=10_000,
        help="a tenth of the long chain (default: %(default)s)",
    )
    parser.add_argument("--rounds", type=positive_integer, default=9, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    args = parser.parse_args()
    counts, results = [args.nodes, 10 * args.nodes], {}
    with tempfile.TemporaryDirectory() as folder:
        models = [Path(folder) / f"{count}.onnx" for count in counts]
        for kind in CHAINS:
            for count, path in zip(counts, models, strict=True):
                onnx.save(make_chain(kind, count), path)
            results[kind] = measure(models, args.target, args.rounds)
    if args.json:
        print(json.dumps({"target": args.target, "nodes": counts, "chains": results}, indent=2))
        return
    rows = [
        [kind, *cells(result["seconds"], 1, 2), *cells(result["peak_bytes"], 1e-6, 0)]
        for kind, result in results.items()
    ]
    print(f"Measured for `{args.target}`, with {counts[0]:,} / {counts[1]:,} nodes.\n")
    print(markdown_table(["Chain", "Compile (s)", "Ratio", "Peak memory (MB)", "Ratio"], rows))


if __name__ == "__main__":
    run_main(main)
