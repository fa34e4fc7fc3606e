"""Whatever an engine goes through element by element counts against --max-steps before it starts.

Each program runs a few dozen instructions, and over 500 x 65,536 points.
"""

from pathlib import Path

import pytest

from command import refusal, succeed

# No stride is a multiple of another, so no two runs of elements can be joined.
TANGLED_COPY = """.target "simt"
    .state 200000000
    launch [1], 32, 8, 64
    cp.async shared.f32[0: 0, 0, 0], state.f32[0: 1000, 1001, 1003], [10000, 10000, 10000]
    end halt"""
TANGLED_PRODUCT = """.target "simt"
    launch [1], 32, 9, 16384
    copy.i32 v8, 0
    cp.async.pad shared.f32[0: 1], global.f32[0: 1], [4096], [0], [0], f32(0)
    cp.commit cp.wait 0 bar
    mma frag.f32(v[0:7], 16x16, v8, v8), shared.f32[0: 0, 2, 3, 5, 7, 11], \
        shared.f32[0: 0, 0, 0, 0, 0, 0], [1], [1], [128, 128, 128, 128, 128], 0
    end halt"""
# One row is wanted, but all those before it would be decoded too.
FAR_DECODED_ROW = """.target "simt"
    launch [1], 32, 10, 64
    copy.i32 v8, 400000000
    copy.i32 v9, 0
    mma frag.f32(v[0:7], 16x16, v8, v9), shared.i8[0: 0, 0], shared.f16[0: 0, 0], \
        [400000001], [1], [1], 0
    end halt"""
# Only the first block is run, but the cache sees what each of them reads.
MANY_READERS = """.target "simt"
    .dram 400000000
    launch [100000], 32, 8, 64
    block.id r2, 0
    u.madd r3, r2, 128, 0
    cp.async shared.f32[0: 0], global.f32[r3: 1000], [60000]
    end halt"""
SUMS_OF_NOTHING = """.target "wafer"
    cores 0, 0, 512, [512, 512]
    buffer 0, 48000, 1
    coord r2, 0
    coord r3, 1
    add r2, r2, r3
    vec.reduce.add spad.u8[r2: 1, 0], spad.u8[0: 0, 0], [40000, 0], 0
    end halt"""
HUGE_MESSAGE = """.target "wafer"
    cores 0, 0, 1, []
    buffer 0, 64, 1
    send msg.u8[0: 1], spad.u8[0: 0], [400000000], 1, 0
    end
    cores 1, 0, 1, []
    buffer 0, 64, 1
    recv spad.u8[0: 1], msg.u8[0: 1], [4], 0, 0
    end halt"""
HUGE_TRANSFER = """.target "{family}"
    .chips 2
    .dram 200000000
    link.send {space}.u8[0: 1], [100000000], 1, 2, 1, 0, 0
    link.recv {space}.u8[100000000: 1], [100000000], 1, 2, 1, 0, 0
    link.wait 0
    halt"""
SPACES = {"systolic": "dram", "simt": "global", "wafer": "host"}

CASES = {
    "copy-profile": (TANGLED_COPY, ["profile"]),
    "copy-check": (TANGLED_COPY, ["run", "--check"]),
    "product-check": (TANGLED_PRODUCT, ["run", "--check"]),
    "decoding": (FAR_DECODED_ROW, ["run"]),
    "readers": (MANY_READERS, ["profile"]),
    "sums": (SUMS_OF_NOTHING, ["run"]),
    "message": (HUGE_MESSAGE, ["profile"]),
    **{
        f"link-{family}": (HUGE_TRANSFER.format(family=family, space=space), ["run"])
        for family, space in SPACES.items()
    },
}


@pytest.mark.parametrize("case", CASES)
def test_the_limit_is_met(case):
    code, words = CASES[case]
    Path("a.kasm").write_text(code + "\n")
    succeed("asm", "a.kasm")
    assert "limit of 500 steps" in refusal(*words, "a.kiln", "--max-steps", "500")
