"""The wafer's functional engine against a core-by-core model, on made-up programs."""

from pathlib import Path

import numpy as np
import pytest

from command import attempt, succeed
from wafer_programs import Case

RUN = ["run", "case.kiln", "-i", "x.npy"]


def compare(case):
    Path("case.kasm").write_text(case.text())
    np.save("x.npy", np.frombuffer(case.machine.sources["host"], np.uint8))
    succeed("asm", "case.kasm", "-o", "case.kiln")
    if case.machine.flaws:
        attempt(*RUN)
        done = attempt(*RUN, "--check")
        assert done.returncode == 1
        assert any(flaw in done.stderr for flaw in case.machine.flaws)
        return
    for options in ["--threads", "1", "--check"], ["--threads", "2", "--repeat", "2"]:
        succeed(*RUN, "-o", "out", *options)
        for i, expected in enumerate(case.expected()):
            assert np.load(f"out/output_{i}.npy").tobytes() == expected, f"output {i}"
    succeed("profile", "case.kiln")


@pytest.mark.parametrize("seed", range(80))
def test_made_up_programs(seed):
    compare(Case(seed, flawed=seed % 4 == 3))
