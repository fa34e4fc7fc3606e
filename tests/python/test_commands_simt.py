"""What the commands show of SIMT programs, and what they refuse."""

import re
from pathlib import Path

import numpy as np
import pytest

from command import DEMO, IMAGES, ROOT, keys_of, refusal, report, succeed

OPTIONS = ["-t", "simt", "--dim", "batch=8"]
MATMUL = ROOT / "examples/assembly/simt-matmul.kasm"

# A block has 4 warps and 40 KiB, so four fit a core's 164 KiB, and 432 make a wave.
# Each warp reads one word from each of 32 sectors, and stores all 32 in one bank.
WASTEFUL = """
.target "simt"
.input "x" f32[4096] at 0
.kernel "wasteful"
    launch [864], 128, 8, 40960
        thread.id v0
        mul.i32   v0, v0, 128
        ld.f32    v1, global[v0]
        st.f32    shared[v0], v1
    end
    halt
"""


def assemble(text: str) -> str:
    Path("a.kasm").write_text(text)
    succeed("asm", "a.kasm")
    return "a.kiln"


def test_a_profile_shows_a_launch_and_its_waste() -> None:
    program = assemble(WASTEFUL)
    (kernel,) = report("profile", program)["kernels"]
    assert kernel["launch"] == {
        "grid": [864, 1, 1],
        "threads": 128,
        "registers": 8,
        "shared_bytes": 40960,
        "blocks_per_core": 4,
        "occupancy": 16 / 64,
        "occupancy_limit": "shared",
    }
    assert (kernel["blocks"], kernel["waves"], kernel["launch_cycles"]) == (864, 2, 2800)
    assert kernel["coalescing"] == 4 / 32
    assert kernel["bank_conflict_cycles"] == 864 // 108 * 4 * 31
    assert (kernel["l2_bytes"], kernel["dram_bytes"]) == (864 * 128 * 32, 128 * 32)
    assert kernel["l2_hit_rate"] == pytest.approx(863 / 864)
    rows = [" ".join(line.split()) for line in succeed("profile", program).splitlines()]
    assert "864 128 8 40 KiB 25% shared 2 0 wasteful" in rows
    assert "12% 992 3.4 MiB 100% 4 KiB 0 wasteful" in rows


def test_a_profile_adds_up_and_the_manual_has_its_keys() -> None:
    profile = report("profile", DEMO, *OPTIONS)
    for counter in ("cycles", "launches", "waves", "l2_bytes", "dram_bytes"):
        assert sum(kernel[counter] for kernel in profile["kernels"]) == profile[counter]
    for part in [profile, *profile["kernels"]]:
        assert sum(part["cycles_by_bound"].values()) == part["cycles"]
    assert keys_of(profile) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/commands.md").read_text()))


def test_a_program_without_a_launch_takes_only_its_halt() -> None:
    program = assemble('.target "simt" .kernel "idle" halt')
    profile = report("profile", program)
    assert (profile["cycles"], profile["mfu"], profile["bound"]) == (1, 0, "launch")
    assert profile["kernels"][0]["launch"] is None
    assert "nan" not in succeed("profile", program)


def test_the_example_multiplies() -> None:
    random = np.random.default_rng(0)
    a, b, bias = (random.integers(-9, 9, size).astype("f") for size in [(64, 64), (64, 96), 96])
    np.savez("in.npz", a=a, b=b, bias=bias)
    succeed("run", assemble(MATMUL.read_text()), "-i", "in.npz", "--check", "-o", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), np.maximum(a @ b + bias, 0))


def test_check_catches_each_barrier_removed_from_a_model() -> None:
    succeed("disasm", DEMO, *OPTIONS, "-o", "whole.kasm")
    text = Path("whole.kasm").read_text()
    barriers = list(re.finditer(r"^ *bar$", text, re.MULTILINE))
    assert len(barriers) >= 4  # one for each product
    for barrier in barriers:
        program = assemble(text[: barrier.start()] + text[barrier.end() :])
        assert "a race at shared address" in refusal("run", program, "-i", IMAGES, "--check")


@pytest.mark.parametrize(
    ("needs", "attribute"),
    [
        ("1025, 8, 40960", "cores.threads"),
        ("1024, 65, 40960", "cores.registers"),
        ("128, 8, 167937", "scratchpad.size"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(needs: str, attribute: str) -> None:
    Path("a.kasm").write_text(WASTEFUL.replace("128, 8, 40960", needs))
    message = refusal("asm", "a.kasm")
    assert "a.kasm:5" in message and attribute in message
    assert not Path("a.kiln").exists()
