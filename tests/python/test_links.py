"""The link instructions: their faults, and times that are worked out by hand from docs/links.md."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from command import FAMILIES, ROOT, refusal, report, succeed

SPACES = {"systolic": "dram", "simt": "global", "wafer": "host"}
# A cycle is a nanosecond, and a link moves a byte in one.
PLAIN = ["clock.frequency=1GHz", "links.chips=16"] + [
    f"{level}.{setting}"
    for level in ("links", "network")
    for setting in ("bandwidth=1GB/s", "sustained=1", "latency=1us", "gap=0s")
]


def assemble(family: str, chips: int, code: str, *settings: str) -> str:
    """MEM stands for the memory off chip. Each chip has a row of x and of y."""
    Path("links.kasm").write_text(
        f'.target "{family}"\n'
        + "".join(f'.set "{setting}"\n' for setting in [*PLAIN, *settings])
        + f'.chips {chips}\n.dram 1000000\n.input "x" f32[1, 4] at 0 split=[1,{chips}]\n'
        + f'.output "y" f32[1, 4] at 64 split=[1,{chips}]\n'
        + code.replace("MEM", SPACES[family])
        + "\nhalt\n"
    )
    succeed("asm", "links.kasm", "-o", "links.kiln")
    return "links.kiln"


SEND = "link.send MEM.f32[0: 1], [4], 1, 3, 1, 0, 0\n"
RECEIVE = "link.recv MEM.f32[64: 1], [4], 1, 3, 1, 0, 0\n"
WAIT = "link.wait 0\n"


@pytest.mark.parametrize("family", FAMILIES)
def test_each_chip_has_its_index(family):
    """Chip 3 - r is 3 - 2r places on from chip r."""
    prefix = "u." if family == "simt" else ""
    code = f"""{prefix}madd r5, r0, -2, 3
               {prefix}sub r6, 0, r5
               link.send MEM.f32[0: 1], [4], 1, 4, r5, 0, 0
               link.recv MEM.f32[64: 1], [4], 1, 4, r6, 0, 0
               {WAIT}"""
    x = np.arange(16, dtype=np.float32).reshape(4, 4)
    np.save("x.npy", x)
    succeed("run", assemble(family, 4, code), "-i", "x.npy", "-o", "out", "--check")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), x[::-1])
    assert report("profile", "links.kiln")["system"]["kinds"] == 4


@pytest.mark.parametrize(
    ("code", "part"),
    [
        (SEND + WAIT + RECEIVE + WAIT, "deadlock: chip 0 waits for its send to chip 1"),
        (SEND + RECEIVE.replace("[4]", "[3]") + WAIT, "sends f32[4], but chip 1 receives f32[3]"),
        (SEND + RECEIVE.replace("f32", "i32") + WAIT, "a mismatched message"),
        (SEND + RECEIVE, "chip 0 halts without waiting for its send to chip 1"),
        (SEND.replace("1, 3", "1, 2"), "3 chips do not divide into groups of 2"),
        (SEND.replace("1, 0, 0", "1, 124999, 0"), "source"),
        (SEND.replace("[4]", "[0]"), "rows of a positive size"),
        (SEND.replace(": 1], [4]", ": 1, 1], [2, 2]"), "rows of a positive size that follow"),
        (
            SEND.replace(": 1], [4]", ": 2, 1], [2, 2]") + RECEIVE + WAIT,
            "sends f32[2,2], but chip 1",
        ),
    ],
)
@pytest.mark.parametrize("family", FAMILIES)
def test_both_engines_find_a_fault(family, code, part):
    assert part in refusal("run", assemble(family, 3, code), "--random-inputs")
    assert part in refusal("profile", "links.kiln")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_rows_of_two_messages_may_interleave(family):
    """Even places come from one neighbour, and odd ones from the other."""
    code = "".join(
        f"link.send MEM.f32[{8 * i}: 1, 1], [2, 1], 1, 3, {hop}, 0, 0\n"
        f"link.recv MEM.f32[{64 + 4 * i}: 2, 1], [2, 1], 1, 3, {hop}, 0, 0\n"
        for i, hop in enumerate([1, -1])
    )
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.save("x.npy", x)
    succeed("run", assemble(family, 3, code + WAIT), "-i", "x.npy", "-o", "out", "--check")
    expected = np.stack([np.roll(x, 1, 0)[:, :2], np.roll(x, -1, 0)[:, 2:]], -1)
    np.testing.assert_array_equal(np.load("out/output_0.npy"), expected.reshape(3, 4))
    assemble(family, 3, code.replace("[68: 2", "[68: 1") + WAIT)
    assert "address 72 is used before" in refusal("run", "links.kiln", "-i", "x.npy", "--check")


def test_a_message_that_nobody_sends_is_unmatched():
    assemble("systolic", 3, f"branch.ne r0, 2, .done\n{RECEIVE}{WAIT}.done:")
    for words in (["run", "--random-inputs"], ["profile"]):
        assert "an unmatched message: chip 2 waits" in refusal(*words, "links.kiln")


TOUCHES = {
    "systolic": (
        "dma.load spad.f32[0: 1], dram.f32[FROM: 1], [1]\nfence\n"
        "dma.store dram.f32[TO: 1], spad.f32[0: 1], [1]\n"
    ),
    "simt": "launch [1], 1, 1, 0\nld.f32 v0, global[FROM]\nst.f32 global[TO], v0\nend\n",
    "wafer": (
        "cores 0, 0, 1, [1]\nbuffer 0, 4, 1\nin spad.f32[0], host.f32[FROM], [], 0\n"
        "out host.f32[TO], spad.f32[0], [], 0\nend\n"
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_checked_run_finds_races_with_transfers(family):
    def program(source: int, result: int) -> list[str]:
        touch = TOUCHES[family].replace("FROM", str(source)).replace("TO", str(result))
        return ["run", assemble(family, 3, SEND + RECEIVE + touch + WAIT), "--random-inputs"]

    succeed(*program(0, 16), "--check")
    assert "address 76 is used before its receive" in refusal(*program(76, 16), "--check")
    assert "address 12 is written before its send" in refusal(*program(0, 12), "--check")
    assemble(family, 3, SEND + RECEIVE + RECEIVE + WAIT)
    assert "a race" in refusal("run", "links.kiln", "--random-inputs", "--check")
    assemble(family, 3, SEND.replace("[0:", "[4:"))
    assert "16, which is unwritten" in refusal("run", "links.kiln", "--random-inputs", "--check")


def test_links_need_several_chips_and_stand_between_kernels():
    Path("a.kasm").write_text('.target "simt"\nlink.wait 0\nhalt')
    succeed("asm", "a.kasm")
    assert ".chips N" in refusal("run", "a.kiln")
    Path("a.kasm").write_text('.target "simt"\nlaunch [1], 1, 1, 0\nlink.wait 0\nend\nhalt')
    assert "inside a launch" in refusal("asm", "a.kasm")
    assert "links.chips" in refusal("targets", "mi300x", "--set", "links.chips=65")


def messages(chips: int, *hops: int) -> str:
    """Every chip sends 10,000 bytes so many places on."""
    return "".join(
        f"link.send MEM.i8[0: 1], [10000], 1, {chips}, {hop}, 0, 0\n"
        f"link.recv MEM.i8[{20000 * (i + 1)}: 1], [10000], 1, {chips}, {hop}, 0, 0\n"
        for i, hop in enumerate(hops)
    )


RING = "links.topology=ring"


@pytest.mark.parametrize(
    ("chips", "hops", "settings", "microseconds", "hops_each"),
    [
        (4, [1], [], 10 + 1, 1),
        (4, [1, 2, 3], [], 3 * 10 + 1, 3),  # one port
        (4, [1, 2, 3], ["links.topology=full"], 10 + 1, 3),
        (4, [1, 2, 3], ["links.topology=full", "links.gap=2us"], 3 * 2 + 10 + 1, 3),
        (4, [1], ["links.sustained=0.5", "links.pair=0.8"], 25 + 1, 1),
        (4, [1], ["links.handshake=3us"], 3 + 10 + 1, 1),
        (4, [1], ["links.handshake=30us"], 10 / 0.5 + 1, 1),  # eager
        (8, [1, -1], [RING], 10 + 1, 2),
        (8, [3], [RING], 3 * 10 + 3, 3),  # three messages on each link
        (8, [1], [RING, "links.wrap=9"], 10 + 7, 14 / 8),  # the last goes all the way back
        (16, [4], ["links.topology=torus-2d"], 10 + 1, 1),
        (8, [4], ["links.chips=4", "network.bandwidth=0.5GB/s", "network.latency=5us"], 25, 1),
    ],
)
def test_the_time_follows_the_routes(chips, hops, settings, microseconds, hops_each):
    profile = report("profile", assemble("simt", chips, messages(chips, *hops) + WAIT, *settings))
    assert profile["cycles"] == pytest.approx(1000 * microseconds, abs=10)
    assert profile["system"]["link_bytes"] == 10000 * chips * hops_each
    assert profile["system"]["sent_bytes"] == 10000 * chips * len(hops)


@pytest.mark.parametrize("family", FAMILIES)
def test_waiting_and_energy_are_charged(family):
    profile = report("profile", assemble(family, 4, messages(4, 1) + WAIT))
    assert profile["cycles_by_bound"]["interconnect"] == pytest.approx(11000, abs=5)
    assert profile["joules_by_part"]["interconnect"] == pytest.approx(10000 * 80e-12)
    assert profile["dram_bytes"] == (0 if family == "wafer" else 20000)
    assert profile["system"]["energy_joules"] == pytest.approx(4 * profile["energy_joules"])
    assert profile["system"]["busiest_link_cycles"] == 10000
    succeed("profile", "links.kiln", "--html", "page.html", "--trace", "trace.json")


def test_kernels_overlap_transfers_but_share_dram_with_them():
    def cycles(code: str, *settings: str) -> int:
        return int(report("profile", assemble("systolic", 2, code, *settings))["cycles"])

    load = "dma.load spad.i8[0: 1], dram.i8[64000: 1], [16000]\n"
    send, slow = messages(2, 1), "dram.bandwidth=2GB/s"
    assert cycles(send + WAIT + load, "dram.bandwidth=4GB/s") == pytest.approx(15400, abs=30)
    assert cycles(send + load + WAIT, "dram.bandwidth=4GB/s") == pytest.approx(11000, abs=30)
    assert cycles(send + load + WAIT, slow) == pytest.approx((16000 + 20000) / 2, abs=30)


def test_a_late_chip_holds_up_the_others():
    code = f"""branch.lt r0, 3, .ready
               dma.load spad.i8[0: 1], dram.i8[64000: 1], [600000]
               .ready: {messages(4, 1)}{WAIT}"""
    profile = report("profile", assemble("systolic", 4, code))
    assert profile["system"]["kinds"] == 2
    assert profile["cycles"] == pytest.approx(1000 + 400 + 11000, abs=30)


@pytest.mark.release_only
def test_the_all_reduces_have_the_errors_that_the_manual_states():
    script = ROOT / "benchmarks/validate_links.py"
    table = subprocess.check_output([sys.executable, script], text=True)
    errors = re.findall(r"([\d.]+)% of 32", table)
    assert len(errors) == 3 and all(float(error) < 10 for error in errors)
    stated = re.findall(r"([\d.]+)% of 32", (ROOT / "docs/validation.md").read_text())
    assert [*map(float, errors)] == pytest.approx([*map(float, stated)], abs=0.5)
