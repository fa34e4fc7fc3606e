"""Energy, the power cap and area, against figures worked out from docs/energy.md."""

from typing import Any

import pytest

from command import DEMO, FAMILIES, refusal, report, succeed

PICO = 1e-12
SMALL_MESH = ["mesh.rows=32", "mesh.cols=32"]


def options(target: str, *settings: str) -> list[str]:
    settings = (*SMALL_MESH, *settings) if target == "wafer" else settings
    return ["-t", target, *(word for setting in settings for word in ("--set", setting))]


def product(shape: str, target: str, *settings: str, precision: str = "bf16") -> Any:
    return report("profile", "--gemm", shape, "--precision", precision, *options(target, *settings))


def demo(target: str, *settings: str) -> Any:
    return report("profile", DEMO, "--dim", "batch=2", *options(target, *settings))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("precision", "picojoules"), [("f32", 1.69), ("bf16", 0.59), ("f16", 0.72), ("int8", 0.1)]
)
def test_multiply_adds_are_priced_by_their_type(family: str, precision: str, picojoules: float):
    profile = product("128x128x128", family, precision=precision)
    assert profile["joules_by_part"]["macs"] == pytest.approx(128**3 * picojoules * PICO)


@pytest.mark.parametrize(
    ("target", "part", "attribute", "counter"),
    [
        ("systolic", "dram", "dram", "dram_bytes"),
        ("simt", "dram", "dram", "dram_bytes"),
        ("simt", "cache", "cache", "l2_bytes"),
        ("tpu-v4", "sram", "sram", "sram_bytes"),
        ("wafer", "mesh", "mesh", "mesh_bytes"),
        ("wafer", "io", "io", "io_bytes"),
    ],
)
def test_a_byte_costs_what_the_description_says(target, part, attribute, counter):
    settings = [f"energy.{attribute}=2 pJ/bit"]
    if part == "sram":
        settings.append("scratchpad.size=16KiB")
    profile = demo(target, *settings)
    assert profile[counter] > 0
    assert profile["joules_by_part"][part] == pytest.approx(profile[counter] * 16 * PICO)


@pytest.mark.parametrize(
    ("family", "own_parts"),
    [
        ("systolic", {"accumulator", "dram"}),
        ("simt", {"registers", "cache", "dram"}),
        ("wafer", {"mesh", "io"}),
    ],
)
def test_parts_and_kernels_add_up(family: str, own_parts: set[str]):
    profile = demo(family, "power.static=3W")
    parts, total = profile["joules_by_part"], profile["energy_joules"]
    assert parts.keys() == own_parts | {
        "macs",
        "operations",
        "instructions",
        "scratchpad",
        "static",
    }
    assert list(parts.values()) == sorted(parts.values(), reverse=True)
    assert parts["static"] == pytest.approx(3 * profile["seconds"])
    assert sum(parts.values()) == pytest.approx(total)
    assert sum(k["energy_joules"] for k in profile["kernels"]) == pytest.approx(total, rel=1e-3)
    assert profile["watts"] == pytest.approx(total / profile["seconds"])


@pytest.mark.parametrize("family", FAMILIES)
def test_scale_reaches_only_what_is_spent_on_the_chip(family: str):
    plain, scaled = demo(family), demo(family, "energy.scale=3")
    assert scaled["cycles"] == plain["cycles"]
    for part, joules in plain["joules_by_part"].items():
        factor = 1 if part in ("dram", "io", "static") else 3
        assert scaled["joules_by_part"][part] == pytest.approx(factor * joules)


def test_a_stream_of_inputs_shares_the_static_power():
    profile = report(
        "profile", DEMO, "--dim", "batch=2", *options("wafer"), "--arrange", "side-by-side"
    )
    parts = profile["joules_by_part"]
    share = profile["interval_cycles"] / profile["cycles"]
    assert share < 0.9
    expected = profile["energy_joules"] - (1 - share) * parts["static"]
    assert profile["pipelined_energy_joules"] == pytest.approx(expected)


# 128 x 128 multiply-adds a nanosecond at 10 pJ each are 163.84 W, beside 15 W of static power.
ONLY_MACS = [
    "energy.mac.bf16=10pJ",
    *(f"energy.{memory}=0pJ/B" for memory in ("dram", "scratchpad", "accumulator")),
]


@pytest.mark.parametrize(
    ("dynamic_share", "clock_share"), [(1.01, 1), (0.8**3, 0.8), (0.6**2 * 0.3, 0.3)]
)
def test_the_cap_lowers_the_clock_by_the_cube_law_and_then_linearly(dynamic_share, clock_share):
    cap = 15 + 163.84 * dynamic_share
    free = product("4096x4096x4096", "systolic", *ONLY_MACS)
    held = product("4096x4096x4096", "systolic", *ONLY_MACS, f"power.cap={cap}W")
    assert held["clock_hz"] == pytest.approx(1e9 * clock_share)
    assert held["watts"] <= cap
    assert held["seconds"] == pytest.approx(free["seconds"] / clock_share, rel=0.005)
    assert held["seconds"] == pytest.approx(held["cycles"] / held["clock_hz"])
    assert held["mfu"] == pytest.approx(4096**3 / held["seconds"] / (128 * 128 * 1e9))


def test_a_lower_clock_leaves_dram_as_fast_as_it_was():
    slow = [*ONLY_MACS, "dram.bandwidth=10GB/s"]
    free = product("128x4096x4096", "systolic", *slow)
    held = product("128x4096x4096", "systolic", *slow, f"power.cap={(15 + free['watts']) / 2}W")
    assert held["clock_hz"] == pytest.approx(1e9 * 0.5**0.5, rel=0.01)
    assert held["seconds"] == pytest.approx(free["seconds"], rel=0.01)


def test_a_mesh_keeps_within_the_cap_while_its_inputs_overlap():
    def stream_watts(profile: Any) -> Any:
        return profile["pipelined_energy_joules"] * profile["inputs_per_second"]

    free = demo("wafer", "power.static=0W")
    assert stream_watts(free) > 1.5 * free["watts"]
    cap = (free["watts"] + stream_watts(free)) / 2
    held = demo("wafer", "power.static=0W", f"power.cap={cap}W")
    assert 0.9 * cap < stream_watts(held) <= cap


def test_a_speedup_under_the_cap_is_one_of_time():
    words = [DEMO, "--dim=batch=8", *options("systolic", "power.cap=16W")]
    wide, narrow = (report("profile", *words, f"--precision={p}") for p in ("f32", "bf16"))
    assert narrow["clock_hz"] < 0.9 * wide["clock_hz"]
    speedup = report("verify", *words, "--precision=bf16")["speedup"]
    assert speedup == pytest.approx(wide["seconds"] / narrow["seconds"])


def test_a_cap_that_cannot_be_kept_is_reported():
    profile = product("512x512x512", "systolic", "power.cap=15.001W")
    assert profile["clock_hz"] == pytest.approx(50e6)
    assert any("power cap is exceeded" in line for line in profile["assumptions"])
    words = options("systolic", "power.cap=15W")
    assert "power.cap leaves nothing above power.static" in refusal("targets", *words[1:])


def test_the_text_has_the_energy_the_clock_and_a_labelled_area():
    words = options("systolic", *ONLY_MACS, f"power.cap={15 + 163.84 * 0.8**3}W")
    text = succeed("profile", "--gemm", "4096x4096x4096", "--precision", "bf16", *words)
    assert "lowered from 1.00 GHz to 800 MHz by the cap of 98.9 W" in text
    assert "spent on    macs 85%, static 15%\n" in text
    assert "area        72 mm2, as a rough estimate" in text


def test_area_follows_the_structure_and_the_process():
    on_chip, pins = 1.5 * (16384 * 1.2 * 0.0007 + 1024 * 0.004 + 20 * 0.7), 600 * 0.04
    for settings, expected in [
        ([], on_chip + pins),
        (["scratchpad.size=26MiB"], on_chip + 1.5 * 7 + pins),
        (["process.node=28nm"], 8 * on_chip + pins),
    ]:
        assert product("8x8x8", "systolic", *settings)["area_mm2"] == pytest.approx(expected)


@pytest.mark.parametrize(("family", "peak"), [("systolic", 128 * 128), ("simt", 108 * 1024)])
def test_products_reach_the_sustained_share_of_an_unchanged_peak(family: str, peak: int):
    profile = product("3456x4096x2048", family, "matrix.sustained=0.5")
    assert 0.47 < profile["macs"] / profile["cycles"] / peak <= 0.5
    assert profile["mfu"] == pytest.approx(profile["macs"] / profile["cycles"] / peak)
