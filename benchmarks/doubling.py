"""Simulate models as the scratchpad or the bandwidth doubles, which should never cost cycles.

Each goes from a quarter of the target's own to four times that. A cell is the largest ratio of the
cycles after a doubling to those before it.
"""

import json
from itertools import pairwise
from pathlib import Path

from common import (
    add_precision,
    argument_parser,
    kiln_command,
    markdown_table,
    profile,
    run_json,
    run_main,
)

UNITS = {"scratchpad.size": "B", "dram.bandwidth": "B/s"}
FACTORS = [0.25, 0.5, 1, 2, 4]


def sweep(model: Path, target: str, precision: str, attribute: str) -> list[int]:
    own = run_json(kiln_command("targets", target, "--json"))["targets"][0]["attributes"][attribute]
    settings = [f"{attribute}={int(own * factor)}{UNITS[attribute]}" for factor in FACTORS]
    return [
        profile(model, target, "--precision", precision, "--set", s)["cycles"] for s in settings
    ]


def worst_step(cycles: list[int]) -> str:
    return f"{max(after / before for before, after in pairwise(cycles)):.3f}"


def main() -> None:
    parser = argument_parser(__doc__)
    add_precision(parser)
    args = parser.parse_args()
    cycles = {
        model.stem: {name: sweep(model, args.target, args.precision, name) for name in UNITS}
        for model in args.models
    }
    if args.json:
        print(json.dumps({"target": args.target, "factors": FACTORS, "cycles": cycles}, indent=2))
        return
    print(f"Simulated on `{args.target}`, in {args.precision}.\n")
    rows = [[model, *map(worst_step, sweeps.values())] for model, sweeps in cycles.items()]
    print(markdown_table(["Model", *UNITS], rows))


if __name__ == "__main__":
    run_main(main)
