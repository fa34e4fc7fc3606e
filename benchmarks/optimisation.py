"""Compare simulated cycles and DRAM traffic at -O0 and -O2.

The figures describe the target, so they are the same on every host.
"""

import json
from pathlib import Path
from typing import NamedTuple

from common import argument_parser, markdown_table, profile, run_main

HEADER = ["Model", "Cycles -O0", "Cycles -O2", "Gain", "DRAM bytes -O0", "DRAM bytes -O2", "Gain"]


class Profile(NamedTuple):
    cycles: int
    dram_bytes: int


class Result(NamedTuple):
    model: str
    literal: Profile  # -O0
    optimised: Profile  # -O2


def measure(model: Path, target: str) -> Result:
    reports = [profile(model, target, level) for level in ("-O0", "-O2")]
    return Result(model.stem, *(Profile(r["cycles"], r["dram_bytes"]) for r in reports))


def table_row(result: Result) -> list[str]:
    cells = [result.model]
    for before, after in zip(result.literal, result.optimised, strict=True):
        cells += [f"{before:,}", f"{after:,}", f"{before / after:.2f}x" if after else "-"]
    return cells


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    results = [measure(model, args.target) for model in args.models]
    if args.json:
        models = [
            {"model": model, "O0": literal._asdict(), "O2": optimised._asdict()}
            for model, literal, optimised in results
        ]
        print(json.dumps({"target": args.target, "models": models}, indent=2))
    else:
        print(f"Simulated on `{args.target}`.\n")
        print(markdown_table(HEADER, [table_row(result) for result in results]))


if __name__ == "__main__":
    run_main(main)
