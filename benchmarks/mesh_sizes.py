"""Compare a model's simulated latency and throughput on wafers of several sizes.

The figures describe the target, so they are the same on every host.
"""

import json
from pathlib import Path
from typing import NamedTuple

from common import (
    argument_parser,
    kiln_command,
    load_inputs,
    markdown_table,
    positive_integer,
    run_json,
    run_main,
    shape_options,
)


class Profile(NamedTuple):
    side: int
    cycles: int
    interval_cycles: int


def profile(model: Path, target: str, side: int) -> Profile:
    options = [f"--set=mesh.rows={side}", f"--set=mesh.cols={side}"]
    options += shape_options(load_inputs(model))
    report = run_json(kiln_command("profile", model, "-t", target, *options, "--json"))
    return Profile(side, report["cycles"], report["interval_cycles"])


def parse_sides(text: str) -> list[int]:
    return [positive_integer(word) for word in text.split(",")]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(target="wafer")
    parser.add_argument(
        "--sides", type=parse_sides, default="64,128,256,512", help="default: %(default)s"
    )
    args = parser.parse_args()
    results = [
        (model.stem, [profile(model, args.target, side) for side in args.sides])
        for model in args.models
    ]
    if args.json:
        models = [{"model": name, "meshes": [p._asdict() for p in row]} for name, row in results]
        print(json.dumps({"target": args.target, "models": models}, indent=2))
    else:
        rows = [
            [name, *(f"{p.cycles:,} / {p.interval_cycles:,}" for p in row)] for name, row in results
        ]
        print(f"Simulated on `{args.target}`, in cycles: latency / interval between inputs.\n")
        print(markdown_table(["Model", *(f"{side}x{side}" for side in args.sides)], rows))


if __name__ == "__main__":
    run_main(main)
