"""What a profile says of branches and loops, with and without inputs."""

import numpy as np
import pytest

from command import FAMILIES, report, succeed
from texts import MODEL, normal, save

PRODUCT = 8 * 8 * 8

SQUARINGS = """g (float[8,8] x, int64 n) => (float[8,8] y) {
    y = Loop(%s, , x) <body = b (int64 i, bool c, float[8,8] a) => (bool d, float[8,8] z) {
        d = Identity(c)
        p = MatMul(a, a)
        z = Tanh(p)
    }>
}"""

CHOICE = """g (float[8,8] x, bool c) => (float[8,8] y) {
    y = If(c) <
        then_branch = t () => (float[8,8] a) { a = Neg(x) },
        else_branch = e () => (float[8,8] b) {
            p = MatMul(x, x)
            b = MatMul(p, x)
        }
    >
}"""


def profile(family, **inputs):
    np.savez("in.npz", x=normal(8, 8), **inputs)
    return report("profile", MODEL, "-t", family, *(["-i", "in.npz"] if inputs else []))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loop_that_ends_on_data(family):
    save(SQUARINGS % "n")
    assumed = profile(family)
    assert assumed["macs"] == 8 * PRODUCT
    assert assumed["assumptions"] == ["8 turns of a loop that ends on data"]
    real = {turns: profile(family, n=turns) for turns in (0, 8, 11)}
    assert {turns: p["macs"] for turns, p in real.items()} == {t: t * PRODUCT for t in real}
    assert (real[8]["cycles"], real[8]["assumptions"]) == (assumed["cycles"], [])
    assert sum(kernel["cycles"] for kernel in real[11]["kernels"]) == real[11]["cycles"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_counted_loop_is_neither_unrolled_nor_assumed(family):
    np.save("n.npy", np.int64(50))
    save(SQUARINGS % "n")
    counted = report("profile", MODEL, "-t", family, "--const", "n=n.npy")
    assert counted["macs"] == 50 * PRODUCT
    assert ["routed" in text for text in counted["assumptions"]] == [True] * (family == "wafer")
    two, three, fifty = (profile(family, n=turns) for turns in (2, 3, 50))
    for key in ("cycles", "mesh_bytes") if family == "wafer" else ("instructions",):
        assert fifty[key] == two[key] + 48 * (three[key] - two[key])
    names = [kernel["name"] for kernel in counted["kernels"]]
    assert len(names) < 8
    assert {"Loop_0 (first)", "Loop_0/body/MatMul_1", "Loop_0 (next)"} <= set(names)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_longer_branch_is_assumed(family):
    save(CHOICE)
    assumed, short, long = profile(family), profile(family, c=True), profile(family, c=False)
    assert (short["macs"], long["macs"]) == (0, 2 * PRODUCT)
    assert short["cycles"] < long["cycles"] == assumed["cycles"]
    assert assumed["assumptions"] == ["the longer side of each branch on data"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("model", [SQUARINGS % "n", CHOICE], ids=["loop", "if"])
def test_control_survives_assembly(family, model, tmp_path):
    succeed("compile", save(model), "-t", family, "-o", "first.kiln")
    succeed("disasm", "first.kiln", "-o", "text.kasm")
    succeed("asm", "text.kasm", "-o", "second.kiln")
    assert (tmp_path / "first.kiln").read_bytes() == (tmp_path / "second.kiln").read_bytes()
