"""Time a sweep of 100 systolic designs beside the same points as separate profiles.

The profiles run as many at a time as the sweep has threads, and must give the sweep's cycles and
energy. The sweep is then run again, killed half way and resumed, and must give the same bytes.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from common import (
    BenchmarkError,
    Command,
    add_precision,
    kiln_command,
    markdown_table,
    positive_integer,
    run_json,
    run_main,
)

AXES = {
    "scratchpad.size": ["1MiB", "2MiB", "4MiB", "8MiB", "16MiB"],
    "matrix.rows,matrix.cols": ["32", "64", "128", "256"],
    "dram.bandwidth": ["75GB/s", "150GB/s", "300GB/s", "600GB/s", "1200GB/s"],
}
POINTS = list(product(*AXES.values()))


def start(command: Command) -> subprocess.Popen[bytes]:
    return subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)


def time_sweep(command: Command) -> dict[str, float]:
    started = time.perf_counter()
    process = start(command)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise BenchmarkError(f"the sweep failed with status {process.returncode}")
    return {"seconds": time.perf_counter() - started, "peak_bytes": usage.ru_maxrss * 1024}


def time_profiles(options: Command, jobs: int, table: Path) -> float:
    def profile(values: tuple[str, ...]) -> Any:
        pairs = zip(AXES, values, strict=True)
        settings = [f"--set={name}={value}" for names, value in pairs for name in names.split(",")]
        return run_json(kiln_command("profile", *options, *settings, "--json"))

    started = time.perf_counter()
    with ThreadPoolExecutor(jobs) as pool:
        profiles = list(pool.map(profile, POINTS))
    seconds = time.perf_counter() - started
    for row, own in zip(csv.DictReader(table.read_text().splitlines()), profiles, strict=True):
        if any(float(row[key]) != own[key] for key in ("cycles", "energy_joules")):
            raise BenchmarkError(f"point {row['point']} differs from its profile")
    return seconds


def kill_and_resume(command: Command, whole: Path) -> int:
    """Returns how many points were kept."""
    table = whole.with_name("resumed.csv")
    journal = whole.with_name("resumed.csv.partial")
    with start([*command, "-o", table]) as process:
        while process.poll() is None and count_lines(journal) <= len(POINTS) // 2:
            time.sleep(0.001)
        process.kill()
    kept = int(run_json([*command, "-o", table, "--json"])["reused_count"])
    if table.read_bytes() != whole.read_bytes():
        raise BenchmarkError("the resumed sweep gave another table")
    return kept


def count_lines(path: Path) -> int:
    try:
        return path.read_bytes().count(b"\n")
    except FileNotFoundError:
        return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N")
    parser.add_argument("--jobs", type=positive_integer, default=2, help="default: %(default)s")
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    add_precision(parser)
    arguments = parser.parse_args()
    options = [arguments.model, "-t", "systolic", "--precision", arguments.precision]
    options += [f"--dim={dim}" for dim in arguments.dim]
    axes = [f"--set={names}={','.join(values)}" for names, values in AXES.items()]
    command = kiln_command("sweep", *options, *axes, "--threads", arguments.jobs)
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "whole.csv")
        result = time_sweep([*command, "-o", table])
        result["profiles_seconds"] = time_profiles(options, arguments.jobs, table)
        result["kept_points"] = kill_and_resume(command, table)
    if arguments.json:
        print(json.dumps(result | {"points": len(POINTS)}, indent=2))
        return
    cells = {
        "Model": arguments.model.stem,
        "Points": str(len(POINTS)),
        "Sweep": f"{result['seconds']:.1f} s",
        "Separate profiles": f"{result['profiles_seconds']:.1f} s",
        "Ratio": f"{result['seconds'] / result['profiles_seconds']:.2f}",
        "Sweep's peak memory": f"{result['peak_bytes'] / 2**20:.0f} MiB",
        "Kept after a kill": str(result["kept_points"]),
    }
    print(markdown_table(list(cells), [list(cells.values())]))


if __name__ == "__main__":
    run_main(main)
