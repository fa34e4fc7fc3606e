"""Each instruction as printed source, against the host's engine, with which it shares no code.

KILN_SEEDS=N tries so many more random programs of copies and products.
"""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

from command import succeed
from devices import DEVICES, PROGRAM, run_on
from simt_programs import PROGRAMS, Program, control, copies, numpy_type, products

MORE = {
    f"{make.__name__} {seed}": functools.partial(make, seed)
    for seed in range(2, 2 + int(os.environ.get("KILN_SEEDS", "0")))
    for make in (copies, products)
}
# OpenCL allows 16 units in the last place for `pow` and `erf`. Narrow types may round either way.
UNITS = {
    "f64": 16 * 2.0**-52,
    "f32": 16 * 2.0**-23,
    "tf32": 2.0**-10,
    "f16": 2.0**-10,
    "bf16": 2.0**-7,
}


def assemble(program: Program) -> None:
    Path("program.kasm").write_text(program.text())
    succeed("asm", "program.kasm", "-o", PROGRAM)


def compare(program: Program, device: str) -> None:
    """Bit for bit, but for which NaN it is and for the device's own transcendental functions."""
    assemble(program)
    [outputs], [references] = (run_on(where, program.inputs()) for where in (device, "host"))
    wrong = []
    for result, got, expected in zip(program.results, outputs, references, strict=True):
        dtype = numpy_type(result.type)
        is_same = got.view(f"u{dtype.itemsize}") == expected.view(f"u{dtype.itemsize}")
        with np.errstate(all="ignore"):
            got, expected = (x.view(dtype).astype(np.float64) for x in (got, expected))
            is_same |= np.isnan(got) & np.isnan(expected)
            if result.is_rounded:
                tiny = 2.0**-24 if result.type == "f16" else 2.0**-126
                is_same |= np.isclose(got, expected, UNITS[result.type], tiny)
        if not is_same.all():
            at = np.flatnonzero(~is_same)
            wrong.append(f"{result.what}: at {at[:4]} it is {got[at[:4]]}, not {expected[at[:4]]}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PROGRAMS | MORE)
def test_a_device_computes_what_the_host_does(name: str, device: str) -> None:
    compare((PROGRAMS | MORE)[name](), device)


@pytest.mark.release_only
def test_opencl_emulates_warps_of_other_widths() -> None:
    compare(control(8), "opencl")
    compare(products(2, 64), "opencl")


@pytest.mark.parametrize("kind", ["--cuda", "--opencl"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_launch_is_a_kernel(name: str, kind: str) -> None:
    program = PROGRAMS[name]()
    assemble(program)
    succeed("export", PROGRAM, kind, "out")
    source = "".join(path.read_text() for path in Path("out").glob("kernels*"))
    assert source.count("\nKERNEL(") == program.text().count("\nlaunch ")
