"""Simulate models with each optional pass disabled in turn.

The figures describe the target, so they are the same on every host.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from common import (
    BenchmarkError,
    add_precision,
    argument_parser,
    inputs_path,
    kiln_command,
    markdown_table,
    profile,
    run_json,
    run_main,
)

ALL = "(none)"
# Of an output's largest value. Passes may move roundings, and no more.
TOLERANCE = 1e-4


def optional_passes(model: Path, target: str) -> list[str]:
    """Kiln lists them when it is asked to disable something else."""
    words = kiln_command("profile", model, "-t", target, "--disable", "?", "--json")
    done = subprocess.run([str(word) for word in words], capture_output=True, check=False)
    return str(json.loads(done.stdout)["error"]["message"]).partition("these can: ")[2].split(", ")


def without(name: str) -> list[str]:
    return [] if name == ALL else ["--disable", name]


def check_results(model: Path, target: str, names: list[str]) -> None:
    """Runs in f32 under --check, and compares with the results of all passes."""
    expected: list[NDArray[Any]] = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            run = ["run", model, "-t", target, "-i", inputs_path(model), "-o", folder, "--check"]
            run_json(kiln_command(*map(str, run), *without(name), "--json"))
            outputs = [np.load(path) for path in sorted(Path(folder).glob("*.npy"))]
        expected = outputs if name == ALL else expected
        for got, wanted in zip(outputs, expected, strict=True):
            if not np.allclose(got, wanted, rtol=0, atol=TOLERANCE * np.abs(wanted).max()):
                raise BenchmarkError(f"{model} gives other results without {name}")


def main() -> None:
    parser = argument_parser(__doc__)
    add_precision(parser)
    parser.add_argument("--check", action="store_true", help="also run each, and compare results")
    args = parser.parse_args()
    names = [ALL, *optional_passes(args.models[0], args.target)]
    cycles = {}
    for model in args.models:
        options = [args.target, "--precision", args.precision]
        cycles[model.stem] = {n: profile(model, *options, *without(n))["cycles"] for n in names}
        if args.check:
            check_results(model, args.target, names)
    if args.json:
        print(json.dumps({"target": args.target, "cycles": cycles}, indent=2))
        return
    print(f"Simulated on `{args.target}`, in {args.precision}.\n")
    rows = [[name, *(f"{column[name]:,}" for column in cycles.values())] for name in names]
    print(markdown_table(["Disabled", *cycles], rows))


if __name__ == "__main__":
    run_main(main)
