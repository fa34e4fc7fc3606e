"""What earlier releases promised still holds. scripts/test-released runs their programs."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from command import report, succeed
from released import RELEASED, present_names, reference_outputs


def label(path):
    return str(path.relative_to(RELEASED))


PROGRAMS = sorted(RELEASED.glob("*/*/program.kiln"))


@pytest.mark.release_only
@pytest.mark.parametrize("folder", sorted(RELEASED.glob("*/")), ids=label)
def test_no_name_is_lost(folder):
    promised = set((folder / "names.txt").read_text().splitlines())
    assert len(promised) > 1000 and promised - present_names(folder) == set()


@pytest.mark.parametrize("description", sorted(RELEASED.glob("*/*.xml")), ids=label)
def test_a_description_has_the_same_values_and_compiles(description):
    promised = json.loads(description.with_suffix(".json").read_text())
    assert promised.items() <= report("targets", description)["targets"][0]["attributes"].items()
    assert report("verify", description.with_name("image.onnx"), "-t", description)["matches"]


@pytest.mark.parametrize("program", PROGRAMS, ids=label)
def test_the_stored_outputs_are_those_of_onnx_runtime(program):
    _, model, *kind = program.parent.name.split("-")
    tolerance = 0.05 if kind in (["bf16"], ["int8"], ["w8"]) else 1e-5
    for index, expected in enumerate(reference_outputs(program.parents[1], model)):
        stored = np.load(program.with_name(f"output_{index}.npy"))
        assert (stored.dtype, stored.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(stored, expected, atol=tolerance * np.abs(expected).max())


def parts_of(path):
    """Its sections, as docs/program-file.md lays them out, and each field of its target."""
    data, parts = path.read_bytes(), set()
    for index in range(struct.unpack_from("<I", data, 12)[0]):
        tag, _, at, size = struct.unpack_from("<4sIQQ", data, 24 + 24 * index)
        end = at + size
        while at < end:
            size = 8 + struct.unpack_from("<I", data, at + 4)[0] if tag == b"TRGT" else size
            parts.add((tag, data[at : at + size]))
            at += size
    return parts


@pytest.mark.parametrize("program", PROGRAMS, ids=label)
def test_a_program_opens_whole(program):
    """Nothing of it is lost on the way through assembly. Its target may gain fields."""
    succeed("disasm", program, "-o", "again.kasm")
    succeed("asm", "again.kasm")
    assert len(parts_of(program)) > 50 and parts_of(program) <= parts_of(Path("again.kiln"))
