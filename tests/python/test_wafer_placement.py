"""How well kernels are placed side by side on a wafer, and what `--explain` says of it."""

import math
import re
from itertools import pairwise

import pytest

from command import Word, report
from networks import Builder, bert
from texts import MODEL, save

LANES = 4
TOKENS, NARROW, WIDE, BLOCKS = 64, 16, 256, 9
MACS = 2 * BLOCKS * TOKENS * NARROW * WIDE


def mesh(rows: int, cols: int) -> list[Word]:
    return ["-t", "wafer", f"--set=mesh.rows={rows}", f"--set=mesh.cols={cols}"]


def save_bottlenecks() -> None:
    """Products of equal work, whose results are wide and narrow by turns."""
    b = Builder()
    x = b.input("x", b.normal(TOKENS, NARROW))
    for _ in range(BLOCKS):
        x = b.op("Relu", b.op("MatMul", x, b.normal(NARROW, WIDE)))
        x = b.op("MatMul", x, b.normal(WIDE, NARROW))
    save(b.finish(x).model)


def test_a_pipeline_keeps_a_third_of_the_peak_and_gains_from_every_larger_mesh():
    save_bottlenecks()
    intervals = {s: report("profile", MODEL, *mesh(s, s))["interval_cycles"] for s in (40, 48, 56)}
    assert all(after < before for before, after in pairwise(intervals.values()))
    for side, interval in intervals.items():
        assert interval <= 3 * MACS / (LANES * side * side)


@pytest.mark.parametrize(("rows", "cols"), [(96, 15), (128, 21)])
def test_bands_turn_where_the_tensors_are_narrow(rows, cols):
    save_bottlenecks()
    profile = report("profile", MODEL, *mesh(rows, cols))
    assert profile["interval_cycles"] <= 3 * MACS / (LANES * rows * cols)
    boxes = pairwise(kernel["rectangle"] for kernel in profile["kernels"])
    turns = [i for i, (a, b) in enumerate(boxes, 1) if b["y"] >= a["y"] + a["height"]]
    assert turns and all(kernels_before % 2 == 0 for kernels_before in turns)


def test_the_placement_that_is_timed_as_best_is_the_one_that_runs():
    save(bert().model)
    explanation = report("compile", MODEL, *mesh(48, 48), "--explain", "-o", "a.kiln")[
        "explanation"
    ]
    profile = report("profile", "a.kiln")
    chosen, *others = [(p["cycles"], p["interval_cycles"]) for p in explanation["placements"]]
    assert chosen == (profile["cycles"], profile["interval_cycles"]) and len(others) == 3
    scores = [latency * interval**2 for latency, interval in [chosen, *others]]
    assert scores == sorted(scores)
    assert any("revised" in p["placement"] for p in explanation["placements"])
    for kernel, timed in zip(explanation["kernels"], profile["kernels"], strict=True):
        assert kernel["chosen"]["cycles"] == timed["interval_cycles"]
        assert len(kernel["runners_up"]) == len(others)
        rectangle, *fields = kernel["chosen"]["tile"].split("; ")
        assert rectangle == "{width}x{height} at ({x}, {y})".format(**timed["rectangle"])
        split = fields[0] if timed["cores"] > 1 else ""
        assert math.prod(map(int, re.findall(r"\d+", split))) == timed["cores"]


@pytest.mark.parametrize("option", ["--arrange=streamed", "--disable=tile-search"])
def test_a_placement_without_rivals_is_timed_to_explain_it(option):
    save_bottlenecks()
    options = [*mesh(16, 16), option]
    (only,) = report("compile", MODEL, *options, "--explain")["explanation"]["placements"]
    assert only["cycles"] == report("profile", MODEL, *options)["cycles"]
    assert (only["placement"] == "streamed") == ("streamed" in option)
