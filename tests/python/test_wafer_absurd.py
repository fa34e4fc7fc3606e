"""Wafer instructions with absurd operands give values or a fault. `attempt` catches the rest."""

import re
from pathlib import Path
from random import Random

import pytest

from command import attempt, succeed

HUGE = [1 << 41, -(1 << 41), 1 << 61, 1 << 62, -(1 << 62), (1 << 63) - 1, -(1 << 63)]
INSTRUCTIONS = [
    "in spad.T, host.T, S, 0",
    "in.pad spad.T, host.T, S, B, B, i32(1), 0",
    "out host.i32[r9: D, D], spad.T, S, 0",
    "send msg.T, spad.T, S, 1, 0  buffer 512, 256, 1  recv spad.i32[512: D, D], msg.T, S, 0, 0",
    "send msg.i32[r8: 1], spad.i32[0: 1], [8], 1, 0  buffer 512, 256, 1"
    "  recv.pad spad.i32[512: D, D], msg.T, S, B, B, i32(1), 0, 0",
    "vec.add spad.T, spad.T, spad.T, S",
    "vec.dot spad.i32[A: D, 0], spad.T, spad.T, S, V",
    "vec.reduce.max spad.i32[A: 0, D], spad.T, S, V",
    "vec.reduce.add spad.i32[A: 0, 0], spad.T, S, V",
    "vec.iota spad.T, S, V, [V, V]",
    "vec.pick spad.i32[A: D, 0], spad.T, spad.i32[A: D, 0], S, 0, V, V",
    "multicast spad.T, S, 1, 1",
    "reduce.add spad.T, S, 1",
]


def write(body):
    ports = '.input "x" i32[64] at 0  .output "y" i32[64] at 256'
    Path("case.kasm").write_text(f'.target "wafer" {ports} cores 0, 0, 2, [4, 2] {body} end halt')
    succeed("asm", "case.kasm", "-o", "case.kiln")


def made_up_body(random):
    """One row of cores has sound operands, and the others often have nothing to do."""
    row = random.randrange(4)
    body = f"""
        coord r2, 0  sub r2, r2, {row}  madd r8, r1, 32, 0
        madd r3, r2, r2, 0  min r3, r3, 1  sub r4, 1, r3 // r4 is 1 in the row, and r3 elsewhere
        madd r5, r2, {random.choice(HUGE)}, 0  madd r6, r3, {random.choice(HUGE)}, 1
        madd r11, r3, {1 << 38}, 1  add r7, r4, r4  add r9, r5, 256  set r10, {random.choice(HUGE)}
        buffer 0, 256, 1  in spad.i32[0: 1], host.i32[0: 1], [64], 0
    """
    body += random.choice(["", "buffer 0, 256, 1 ", "vec.copy spad.i32[r8], i32(0), [] "])
    body += random.choice(INSTRUCTIONS).replace(".T", ".i32[A: D, D]")
    body += " out host.i32[256: 1], spad.i32[0: 1], [r7], 0"
    sizes = ["r4", "r7", "r4", "r7", "r6", "1", "2", "0", "r10"]
    shape = random.choices(sizes, k=2) if random.random() < 0.8 else ["r11", "r7"]
    choices = {
        "S": ["[{}, {}]".format(*random.sample(shape, 2))],
        "A": ["0", "r5", "r5"],
        "D": ["0", "1", "1", "2", "2", "r10"],
        "B": [f"[{a}, {b}]" for a in ("0", "r5", "r10", "r4") for b in ("0", "r5", "r10", "2")],
        "V": ["0", "1", "r5", "r10"],
    }
    return re.sub("[SADBV]", lambda letter: random.choice(choices[letter[0]]), body)


def try_every_way(body):
    write(body)
    run = ["run", "case.kiln", "--random-inputs"]
    return [attempt(*words) for words in (run, [*run, "--check"], ["profile", "case.kiln"])]


@pytest.mark.parametrize("step", HUGE)
def test_the_address_on_an_idle_core_does_not_matter(step):
    body = f"""
        coord r2, 0  sub r2, r2, 3  madd r3, r2, {step}, 0  add r2, r2, 1  max r2, r2, 0
        buffer 0, 4, 1  in spad.i32[0: 1], host.i32[r3: 1], [r2], 0
        among [3, 0], [4, 1]  out host.i32[256: 1], spad.i32[0: 0], [64], 0
    """
    assert [done.stderr for done in try_every_way(body) if done.returncode] == []


@pytest.mark.parametrize(("stride", "size"), [(1 << 39, 2), (1, 1 << 38)])
def test_a_message_is_no_longer_than_the_mesh_holds(stride, size):
    body = f"""
        among [0, 0], [1, 1]  buffer 0, 4, 1  vec.copy spad.i32[0], i32(1), []
        send msg.i32[0: {stride}], spad.i32[0: 0], [{size}], 1, 0
        buffer 4, 4, 1  recv spad.i32[4], msg.i32[0], [], 0, 0
    """
    for done in try_every_way(body):
        assert "more than the whole mesh holds" in done.stderr


@pytest.mark.parametrize("seed", range(40))
def test_made_up_operands(seed):
    for done in try_every_way(made_up_body(Random(seed))):
        assert "out of memory" not in done.stderr
