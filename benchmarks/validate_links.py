"""Compare simulated all-reduces with measured ones, or fit a chip's links to them.

The table has the columns chip, chips, bytes and latency_us.
"""

import argparse
import csv
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from common import BenchmarkError, kiln_command, markdown_table, run_json, run_main
from fit_chip import Knob, fit
from measurements import Numbers, mean_error

SHIPPED = Path(__file__).parent / "measured_allreduce.csv"
MICROSECONDS = Knob("us", 1e-6, guess=1e-5)
KNOBS = {
    "links.sustained": Knob(highest=1),
    "links.pair": Knob(highest=1),
    "links.latency": MICROSECONDS,
    "links.gap": MICROSECONDS,
    "links.handshake": MICROSECONDS,
    "links.eager": Knob(highest=1),
}


@dataclass(frozen=True, order=True)
class Row:
    seconds: float
    chips: int
    size: int
    chip: str


def read_rows(path: Path) -> list[Row]:
    """From the quickest to the slowest."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    try:
        return sorted(
            Row(float(row["latency_us"]) * 1e-6, int(row["chips"]), int(row["bytes"]), row["chip"])
            for row in csv.DictReader(lines)
        )
    except (KeyError, TypeError, ValueError):
        raise BenchmarkError(f"{path} needs rows of chip,chips,bytes,latency_us") from None


def ratios(rows: Sequence[Row], settings: Sequence[str] = ()) -> Numbers:
    """Simulated over measured time."""
    options = [word for setting in settings for word in ("--set", setting)]

    def one(row: Row) -> float:
        words = ["--collective", "all-reduce", "--bytes", str(row.size), "--chips", str(row.chips)]
        profile = run_json(kiln_command("profile", *words, "-t", row.chip, *options, "--json"))
        return float(profile["seconds"] / row.seconds)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.array(list(pool.map(one, rows)))


def compare(rows: Sequence[Row]) -> list[str]:
    found = ratios(rows)
    cells = [rows[0].chip, f"{mean_error(found):.1%} of {len(rows)}", f"{max(abs(found - 1)):.0%}"]
    for chosen in ([row.size < 2**20 for row in rows], [row.size >= 2**20 for row in rows]):
        part = found[np.array(chosen)]
        cells.append(f"{mean_error(part):.0%}, {np.mean(part) - 1:+.0%}" if len(part) else "")
    return cells


def fit_links(rows: Sequence[Row], holds_out: bool) -> list[str]:
    described = run_json(kiln_command("targets", "--json", "--", rows[0].chip))["targets"][0]
    fitted, held_out = (rows[0::2], rows[1::2]) if holds_out else (rows, [])
    start = {name: described["attributes"][name] for name in KNOBS}
    values = fit(start, partial(ratios, fitted), KNOBS)
    settings = [f"{name}={value}" for name, value in values.items()]
    errors = [
        f"{mean_error(ratios(part, settings)):.1%} of {len(part)}" if part else ""
        for part in (fitted, held_out)
    ]
    return [rows[0].chip, *values.values(), *errors]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="KILN may name the binary.")
    parser.add_argument("table", type=Path, nargs="?", default=SHIPPED, metavar="TIMES.csv")
    parser.add_argument("--chip", help="take only its rows; it may be an XML file")
    parser.add_argument(
        "--fit", choices=["all", "half"], help="fit to all rows, or hold every other one out"
    )
    arguments = parser.parse_args()
    rows = read_rows(arguments.table)
    chips = sorted({row.chip for row in rows if arguments.chip in (None, row.chip)})
    if not chips:
        raise BenchmarkError(f"{arguments.table} has no rows to take")
    groups = [[row for row in rows if row.chip == chip] for chip in chips]
    if arguments.fit:
        header = ["Chip", *(name.partition(".")[2] for name in KNOBS), "Fitted", "Held out"]
        table = [fit_links(group, arguments.fit == "half") for group in groups]
    else:
        header = ["Chip", "Mean error", "Worst", "Under 1 MiB", "From 1 MiB"]
        table = [compare(group) for group in groups]
    print(markdown_table(header, table))


if __name__ == "__main__":
    run_main(main)
