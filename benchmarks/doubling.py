"""Simulate models as the scratchpad or the bandwidth doubles, which should never cost cycles.

Each goes from a quarter of the target's own to four times that. A cell is the largest ratio of the
cycles after a doubling to those before it. A wafer has its links in place of DRAM, and three
figures: for the latency, the interval between inputs, and the blend of the two.
"""

import json
import math
from collections.abc import Callable
from itertools import pairwise, product
from operator import itemgetter
from pathlib import Path
from typing import Any

from common import (
    add_precision,
    argument_parser,
    kiln_command,
    markdown_table,
    profile,
    run_json,
    run_main,
)

UNITS = {"scratchpad.size": "B", "dram.bandwidth": "B/s", "mesh.link": "bit"}
FACTORS = [0.25, 0.5, 1, 2, 4]

Measures = dict[str, Callable[[Any], float]]
Sweeps = dict[str, dict[str, list[float]]]


def sweep(model: Path, target: str, precision: str, attribute: str, own: float) -> list[Any]:
    settings = [f"{attribute}={int(own * factor)}{UNITS[attribute]}" for factor in FACTORS]
    return [profile(model, target, "--precision", precision, "--set", s) for s in settings]


def blend(report: Any) -> float:
    """What a wafer's placement makes least: half the interval is worth four times the latency."""
    return math.cbrt(report["cycles"] * report["interval_cycles"] ** 2)


MEASURES: Measures = {"cycles": itemgetter("cycles")}
MESH_MEASURES: Measures = {
    **MEASURES,
    "interval_cycles": itemgetter("interval_cycles"),
    "blend": blend,
}


def worst_step(cycles: list[float]) -> str:
    return f"{max(after / before for before, after in pairwise(cycles)):.3f}"


def main() -> None:
    parser = argument_parser(__doc__)
    add_precision(parser)
    args = parser.parse_args()
    own = run_json(kiln_command("targets", args.target, "--json"))["targets"][0]["attributes"]
    names = [name for name in UNITS if name in own]
    measures = MESH_MEASURES if "mesh.link" in own else MEASURES
    figures: dict[str, Sweeps] = {
        key: {model.stem: {} for model in args.models} for key in measures
    }
    for model, name in product(args.models, names):
        reports = sweep(model, args.target, args.precision, name, own[name])
        for key, measure in measures.items():
            figures[key][model.stem][name] = [measure(report) for report in reports]
    if args.json:
        print(json.dumps({"target": args.target, "factors": FACTORS, **figures}, indent=2))
        return
    print(f"Simulated on `{args.target}`, in {args.precision}: {' / '.join(measures)}.\n")
    rows = [
        [m.stem, *(" / ".join(worst_step(f[m.stem][n]) for f in figures.values()) for n in names)]
        for m in args.models
    ]
    print(markdown_table(["Model", *names], rows))


if __name__ == "__main__":
    run_main(main)
