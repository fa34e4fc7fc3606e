"""What each instruction writes in exported vectors, against worked values and a model of the wafer.
The Verilog example does the same for compiled systolic programs."""

from collections import defaultdict

import numpy as np
import pytest

import wafer_model
from command import ROOT, succeed
from graphs import assert_close
from vectors import (
    ACC,
    DRAM,
    LANE_REGISTER,
    MESSAGE,
    NOBODY,
    PREDICATE,
    REGISTER,
    SPAD,
    Step,
    Write,
    assemble,
    bytes_by_writer,
    export,
)
from wafer_programs import Case


def test_systolic_steps_come_as_units_run_them_and_tiles_ascend() -> None:
    program = assemble(""".target "systolic" .input "x" u8[12] at 0 .output "y" u8[3] at 64
        set r7, -2
        wait vector, s0, 1
        vec.reduce.add acc.u8[9: -2, 0], spad.u8[5: 4, 1], [3, 4], 0
        dma.load spad.u8[5: 1], dram.u8[0: 1], [12]
        signal load, s0, 1
        fence
        dma.store dram.u8[64: 1], acc.u8[9: r7], [3]
        halt""")
    sums = [Write(ACC, 1, 0, 5, 42), Write(ACC, 1, 0, 7, 26), Write(ACC, 1, 0, 9, 10)]
    loaded = [Write(SPAD, 3, 0, 5, 0x030201), Write(SPAD, 8, 0, 8, 0x0B0A090807060504)]
    assert export(program, {"x": np.arange(1, 13, dtype=np.uint8)}).steps == [
        Step(0, 0, 0, [Write(REGISTER, 8, 0, 7, 2**64 - 2)]),
        Step(1, 0, 3, [*loaded, Write(SPAD, 1, 0, 16, 12)]),
        Step(1, 0, 4, []),
        Step(4, 0, 1, []),
        Step(4, 0, 2, sums),
        Step(0, 0, 5, []),
        Step(2, 0, 6, [Write(DRAM, 3, 0, 64, 0x2A1A0A)]),
        Step(0, 0, 7, []),
    ]


def test_simt_steps_have_the_writes_of_the_lanes_that_take_part() -> None:
    program = assemble(""".target "simt" .set "cores.warp=4" .set "matrix.count=0"
        .input "x" i32[1] at 0 .output "x" i32[1] at 0
        u.set r2, 5
        launch [2], 6, 6, 0
            for r3, 0, 0, 1
            end
            for r3, 7, 9, 1
            end
            thread.id v0
            lt.i32 p0, v0, 5
            @p0 lt.i32 p0, 2, v0
            if p0
                cast.i64.i32 v[2:3], v0
                add.i32 v4, v5, 1
                atom.add.i32 global[0], v0
            end
        end
        halt""")

    def block(number: int, total: int) -> list[Step]:
        wide = [Write(LANE_REGISTER, 4, t, v, t * (v == 2)) for t in (3, 4) for v in (2, 3)]
        steps = [
            (2, []),
            (4, [Write(REGISTER, 8, NOBODY, 3, 7)]),
            (5, [Write(REGISTER, 8, NOBODY, 3, 8)]),
            (5, []),
            (6, [Write(LANE_REGISTER, 4, t, 0, t) for t in range(6)]),
            (7, [Write(PREDICATE, 1, t, 0, t < 5) for t in range(6)]),
            (8, [Write(PREDICATE, 1, t, 0, t > 2) for t in range(5)]),
            (9, []),
            (10, wide),
            (11, [Write(LANE_REGISTER, 0, t, 4, 0) for t in (3, 4)]),
            (12, [Write(DRAM, 4, t, 0, total) for t in (3, 4)]),
            (13, []),
            (14, []),
        ]
        return [Step(0, number, *step) for step in steps]

    assert export(program, {"x": np.int32([100])}).steps == [
        Step(0, NOBODY, 0, [Write(REGISTER, 8, NOBODY, 2, 5)]),
        Step(0, NOBODY, 1, []),
        *block(0, 107),
        *block(1, 114),
        Step(0, NOBODY, 15, []),
    ]


def test_simt_tiles_and_fragments_hold_parts_of_the_product() -> None:
    succeed("asm", ROOT / "examples/assembly/simt-matmul.kasm", "-o", "p.kiln")
    random = np.random.default_rng(0)
    a, b, bias = (np.float32(random.integers(-9, 9, s)) for s in [(64, 64), (64, 96), 96])
    vectors = export("p.kiln", {"a": a, "b": b, "bias": bias})
    assert_close(vectors.outputs(), [np.maximum(a @ b + bias, 0)])

    copied = {80 * r + i: byte for r in range(32) for i, byte in enumerate(a[r, :16].tobytes())}
    assert bytes_by_writer(vectors.steps_of("cp.async")[0]) == {NOBODY: copied}
    for turn, step in enumerate(vectors.steps_of("mma")[:4], 1):
        sums = (a[:, : 16 * turn] @ b[: 16 * turn] + 0).view(np.uint32)
        assert len(step.writes) == 32 * 32
        for write in step.writes:
            warp, lane = divmod(write.writer, 32)
            row, column = divmod((write.address - 4) * 32 + lane, 16)
            assert write.data == sums[warp // 2 * 16 + row, warp % 2 * 16 + column]
    assert {*bytes_by_writer(vectors.steps_of("frag.st")[0])} == {0, 32, 64, 96}


class Witness(wafer_model.Machine):
    """Runs a model's programs again, and lists what each core of each writes, an instruction at a
    time."""

    def __init__(self, machine):
        programs = [wafer_model.Program(*p.rectangle) for p in machine.programs]
        super().__init__(programs, machine.sources["host"], machine.sources["const"])
        twins = dict(zip(machine.programs, programs, strict=True))
        for old, new in twins.items():
            new.code = old.code
        self.senders = {c: [twins[p] for p in senders] for c, senders in machine.senders.items()}
        self.seen = defaultdict(list)
        self.run()

    def note(self, p, core, place, data):
        (x, y, width, _), number = p.rectangle, p.cores.index(core)
        writer = (y + number // width) << 16 | x + number % width
        self.seen[self.programs.index(p), writer].append((place, data))

    def step(self, p):
        op, *operands = p.code[p.next]
        has_moved = super().step(p)
        for core in p.cores if op in [*wafer_model.SCALAR, "coord"] else []:
            value = core.registers[operands[0]] % 2**64
            self.note(p, core, REGISTER, (int(operands[0][1:]), value))
        return has_moved

    def write(self, p, core, tensor, data, written=True):
        super().write(p, core, tensor, data, written)
        op, *operands = p.code[p.next]
        is_root = op == "multicast" and core.coordinates[operands[3]] == core.value(operands[2])
        if data and written and not is_root:
            tiles = [enumerate(value, wafer_model.place(tensor, i)) for i, value in data.items()]
            found = dict(pair for tile in tiles for pair in tile)
            self.note(p, core, DRAM if tensor.space == "host" else SPAD, found)


@pytest.mark.parametrize("seed", range(16))
def test_each_core_of_a_wafer_writes_what_its_model_does(seed: int) -> None:
    case = Case(seed)
    model = Witness(case.machine)
    vectors = export(assemble(case.text()), {"x": np.frombuffer(model.sources["host"], np.uint8)})
    programs = [i for i, line in enumerate(vectors.listing) if line.startswith("cores")]
    seen = defaultdict(list)
    for step in vectors.steps:
        if step.writes and step.writes[0].place == REGISTER:
            found = {write.writer: (write.address, write.data) for write in step.writes}
        else:
            found = bytes_by_writer(step)
        for writer, data in found.items() if found and step.writes[0].place != MESSAGE else []:
            seen[programs.index(step.agent), writer].append((step.writes[0].place, data))
    assert seen == model.seen


def test_a_send_writes_its_part_of_the_message() -> None:
    program = assemble(""".target "wafer" .output "y" u8[2] at 0
        cores 3, 1, 1, [2]
            buffer 0, 1, 1
            vec.iota spad.u8[0], [], r1, []
            send msg.u8[r1], spad.u8[0], [], 1, 0
        end
        cores 0, 0, 1, []
            buffer 0, 2, 1
            recv spad.u8[0: 1], msg.u8[1: -1], [2], 0, 0
            out host.u8[0: 1], spad.u8[0: 1], [2], 0
        end
        halt""")
    vectors = export(program, {})
    sent = [Write(MESSAGE, 1, 0x1_0003, 0, 0), Write(MESSAGE, 1, 0x2_0003, 1, 1)]
    assert vectors.steps_of("send") == [Step(0, 0, 3, sent)]
    assert vectors.steps_of("recv") == [Step(0, 5, 7, [Write(SPAD, 2, 0, 0, 0x0001)])]
    assert vectors.steps[-1] == Step(0, NOBODY, 10, [])
