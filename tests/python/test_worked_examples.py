"""Runs the commands of docs/worked-examples.md, and checks their output and the conclusions.

Run as a script, this writes the commands' present output into the page.
"""

import csv
import os
import re
import shlex
import tempfile
from pathlib import Path

import pytest

from command import ROOT, succeed

PAGE = ROOT / "docs/worked-examples.md"
EXAMPLE = re.compile(r"```sh\n(kiln [^`]*)```\n\n```text\n([^`]*)```")

pytestmark = pytest.mark.release_only


def run(command):
    if not Path("out").exists():
        Path("out").mkdir()
        Path("examples").symlink_to(ROOT / "examples")
    return succeed(*shlex.split(command.replace("\\\n", ""))[1:])


def sweep(title, *axes):
    """Gives each column of the section's table, by the values of these axes."""
    command, shown = EXAMPLE.search(PAGE.read_text().split(f"\n## {title}\n")[1]).groups()
    assert run(command) == shown, f"update the page with: python {__file__}"
    (table,) = Path("out").glob("*.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))

    def value(cell):
        return float(cell) if re.fullmatch(r"[\d.e+-]+", cell) else cell

    def place(row):
        return tuple(value(row[axis]) for axis in axes) if axes[1:] else value(row[axes[0]])

    return {name: {place(row): value(row[name]) for row in rows} for name in rows[0]}


def test_size_a_scratchpad():
    table, mib = sweep("Size a scratchpad", "scratchpad.size"), 2**20
    traffic, seconds, area = table["dram_bytes"], table["seconds"], table["area_mm2"]
    assert traffic[mib] > 10 * traffic[2 * mib]
    assert seconds[2 * mib] < 1.01 * min(seconds.values()) < seconds[mib]
    assert area[16 * mib] / area[2 * mib] == pytest.approx(1.25, abs=0.02)


def test_choose_a_dataflow():
    seconds = sweep("Choose a dataflow", "matrix.rows", "matrix.dataflow")["seconds"]
    assert 1 < seconds[32, "ws"] / seconds[32, "os"] < 1.1
    assert 1 < seconds[128, "os"] / seconds[128, "ws"] < 1.1
    assert seconds[32, "os"] > 4 * seconds[128, "os"]
    assert all(seconds[size, "is"] == seconds[size, "ws"] for size in (32, 128))


def test_batch_size_against_latency():
    table = sweep("Batch size against latency", "dim.batch")
    seconds, rate, joules = table["seconds"], table["samples_per_second"], table["energy_joules"]
    assert max((batch for batch in seconds if seconds[batch] < 30e-6), key=rate.get) == 64
    assert rate[64] == pytest.approx(64 / seconds[64])
    assert rate[64] > 7 * rate[1] and joules[64] / 64 < joules[1] / 4
    assert 1 < rate[1024] / rate[64] < 1.15 and seconds[1024] > 10 * seconds[64]


def test_one_model_on_the_three_families():
    table = sweep("One model on the three families", "target", "dim.batch")
    seconds, joules = table["seconds"], table["energy_joules"]
    assert seconds["wafer", 1] < seconds["systolic", 1] < seconds["simt", 1]
    assert seconds["wafer", 256] < seconds["simt", 256] < seconds["systolic", 256]
    for batch in (1, 256):
        for cost in (joules, table["area_mm2"]):
            assert cost["systolic", batch] < min(cost["simt", batch], cost["wafer", batch])
        assert joules["wafer", batch] > 5 * joules["systolic", batch]
    assert table["bound"]["simt", 1] == "launch"
    assert (table["pareto"]["simt", 1], table["pareto"]["simt", 256]) == (0, 1)


def with_present_output(example):
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        return f"```sh\n{example[1]}```\n\n```text\n{run(example[1])}```"


if __name__ == "__main__":
    PAGE.write_text(EXAMPLE.sub(with_present_output, PAGE.read_text()))
