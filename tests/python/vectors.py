"""Reads the files of `kiln export --vectors` as docs/vectors.md lays them out."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from command import Word, succeed
from graphs import Array, Tensors

DRAM, CONST, STATE, SPAD, ACC, MESSAGE = range(1, 7)
REGISTER, LANE_REGISTER, PREDICATE = range(0x10, 0x13)
NOBODY = 2**32 - 1
TYPES = {"f32": "f4", "f16": "f2", "i8": "i1", "u8": "u1", "i32": "i4", "i64": "i8", "bool": "?"}

Memory = dict[int, int]


class Write(NamedTuple):
    place: int
    size: int
    writer: int
    address: int
    data: int

    def bytes(self) -> Memory:
        return dict(enumerate(self.data.to_bytes(self.size, "little"), self.address))


class Step(NamedTuple):
    queue: int
    agent: int
    instruction: int
    writes: list[Write]


def read_memh(path: Path) -> Memory:
    """The words that $readmemh sets, by address."""
    words, address = {}, 0
    for word in re.sub(r"//.*", "", path.read_text("ascii")).split():
        if word.startswith("@"):
            address = int(word[1:], 16)
        else:
            words[address], address = int(word, 16), address + 1
    return words


def read_table(path: Path, *digits: int) -> list[list[int]]:
    text = path.read_text()
    assert not re.sub("_".join(f"[0-9a-f]{{{count}}}" for count in digits) + "\n", "", text)
    return [[int(field, 16) for field in line.split("_")] for line in text.splitlines()]


def tensor_in(memory: Memory, port: Any, address: int | None = None) -> Array:
    """Every byte of it must be there."""
    dtype, start = np.dtype(TYPES[port["type"]]), port["address"] if address is None else address
    places = np.arange(start, start + port["bytes"]).reshape(*port["room"], dtype.itemsize)
    places = places[tuple(map(slice, port["shape"]))]
    return np.frombuffer(bytes(memory[at] for at in places.flat), dtype).reshape(port["shape"])


class Vectors:
    def __init__(self, folder: Word = "v") -> None:
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        writes = [Write(*row) for row in read_table(self.folder / "writes.hex", 2, 2, 8, 16, 16)]
        self.steps, end = [], 0
        for *step, first, count in read_table(self.folder / "steps.hex", 2, 8, 8, 8, 8):
            assert first == end
            end += count
            self.steps.append(Step(*step, writes[first:end]))
        assert len(self.steps) == self.manifest["step_count"]
        assert len(writes) == end == self.manifest["write_count"]
        assert all(w.address % 8 + w.size <= 8 for w in writes if w.place < REGISTER)
        code = (self.folder / "code.hex").read_text()
        self.listing = re.findall(r"^// [0-9a-f]{8} \.L\d+: (.*)", code, re.MULTILINE)

    def image(self, name: str) -> Memory:
        return read_memh(self.folder / f"{name}.hex")

    def steps_of(self, start: str) -> list[Step]:
        """Those whose assembly starts so."""
        return [step for step in self.steps if self.listing[step.instruction].startswith(start)]

    def replay(self) -> dict[int, Memory]:
        """The shared memories, after the writes are done over their images."""
        memories = {DRAM: self.image("dram"), STATE: self.image("state")}
        for step in self.steps:
            for write in step.writes:
                if write.place in memories:
                    memories[write.place] |= write.bytes()
        return memories

    def outputs(self) -> list[Array]:
        """From the replay, which must agree with the expected image."""
        dram = self.replay()[DRAM]
        assert self.image("expected_dram").items() <= dram.items()
        return [tensor_in(self.image("expected_dram"), port) for port in self.manifest["outputs"]]


def bytes_by_writer(step: Step) -> dict[int, Memory]:
    found: dict[int, Memory] = defaultdict(dict)
    for write in step.writes:
        found[write.writer] |= write.bytes()
    return dict(found)


def export(program: Word, feeds: Tensors, *options: Word, **process: Any) -> Vectors:
    np.savez("given.npz", **feeds)
    inputs = ["-i", "given.npz"] if feeds else []
    succeed("export", program, *inputs, *options, "--vectors", "v", **process)
    return Vectors()


def assemble(text: str) -> str:
    Path("p.kasm").write_text(text)
    succeed("asm", "p.kasm", "-o", "p.kiln")
    return "p.kiln"


def contents(folder: Word = "v") -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
