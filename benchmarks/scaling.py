"""Measure how the time and memory of each command grow with ten times the batch or the layers.

The batch is that of the models which are given. The layers are those of a Llama-like decoder with
random weights. The small and the large case take turns, and a figure is the median over the rounds.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from common import (
    Command,
    argument_parser,
    kiln_command,
    load_inputs,
    markdown_table,
    positive_integer,
    run_command,
    run_json,
    run_main,
    shape_options,
)

HERE = Path(__file__).resolve().parent
FACTOR = 10
COMMANDS = ["compile", "run", "profile"]
DECODER = ["--width", "512", "--heads", "8", "--kv-heads", "8", "--feed-forward", "2048"]
DECODER_DIMS = [f"--dim={size}" for size in ("batch=1", "sequence=128", "past=0", "total=128")]

Growth = dict[str, dict[str, float]]


def batch_cases(model: Path) -> list[Command]:
    inputs = load_inputs(model)
    return [
        [model, *shape_options({name: np.concatenate([x] * count) for name, x in inputs.items()})]
        for count in (1, FACTOR)
    ]


def layer_cases(layers: int, folder: Path) -> list[Command]:
    cases: list[Command] = []
    for count in (layers, FACTOR * layers):
        model = folder / f"{count}.onnx"
        script = HERE.parent / "examples/models/llama.py"
        run_command(
            [sys.executable, script, *DECODER, "--layers", count, "--random-weights", "-o", model]
        )
        cases.append([model, *DECODER_DIMS])
    return cases


def measure_once(case: Command, target: str, program: Path) -> Growth:
    """A run's time is that of its last repeat, and the others' that of the whole process."""
    words: dict[str, Command] = {
        "compile": [*case, "-t", target, "-o", program],
        "run": [program, "--random-inputs", "--repeat", 2],
        "profile": [program],
    }
    costs = {}
    for command in COMMANDS:
        measurer: Command = [sys.executable, "-S", HERE / "measure_process.py"]
        done = run_json([*measurer, *kiln_command(command, *words[command], "--json")])
        seconds = done["output"]["run_seconds"][-1] if command == "run" else done["seconds"]
        costs[command] = {"time": seconds, "memory": done["peak_bytes"]}
    return costs


def measure(cases: Sequence[Command], target: str, rounds: int, folder: Path) -> Growth:
    runs = [
        [measure_once(case, target, folder / "a.kiln") for case in cases] for _ in range(rounds)
    ]
    return {
        command: {
            kind: median(large[command][kind] / small[command][kind] for small, large in runs)
            for kind in ("time", "memory")
        }
        for command in COMMANDS
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--layers", type=positive_integer, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=positive_integer, default=3, help="default: %(default)s")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cases = {f"{model.stem}, batch": batch_cases(model) for model in args.models}
        cases["decoder, layers"] = layer_cases(args.layers, Path(name))
        results = {
            key: measure(pair, args.target, args.rounds, Path(name)) for key, pair in cases.items()
        }
    rows = [
        [key, *(f"{growth[c]['time']:.1f}x / {growth[c]['memory']:.1f}x" for c in COMMANDS)]
        for key, growth in results.items()
    ]
    header = [f"{FACTOR} times, on `{args.target}`", *(f"`{c}`: time / memory" for c in COMMANDS)]
    print(json.dumps(results, indent=2) if args.json else markdown_table(header, rows))


if __name__ == "__main__":
    run_main(main)
