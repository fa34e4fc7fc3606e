"""`kiln targets`: the list, the comparison and the schema, against figures worked by hand."""

import re
from pathlib import Path

import pytest

from command import ROOT, refusal, report, succeed

# 2 cores x 3 arrays x 10 x 20 cells at 500 MHz are 0.6e12 multiply-adds a second.
ARRAY = """<target name="array" family="systolic"><clock frequency="500 MHz"/><cores count="2"/>
    <matrix count="3" rows="10" cols="20">
    <format input="f16"/><format input="i8" rate="2"/></matrix>
    <vector lanes="50"/><accumulator size="1 MiB"/><scratchpad size="3 MiB"/>
    <sram size="2 MiB" bandwidth="1 TB/s"/><dram size="3 GiB" bandwidth="40 GB/s" sustained="0.5"/>
    <validation points="1200" error="0.0712"/></target>"""
# 20 cores x 8 lanes at 1 GHz are 0.16e12.
MESH = """<target name="mesh" family="wafer"><clock frequency="1 GHz"/><mesh rows="4" cols="5"/>
    <vector lanes="8"/><scratchpad size="32 KiB"/><io bandwidth="1 GB/s">
    <tier name="far" size="7 GiB" bandwidth="10 GB/s"/>
    <tier name="near" size="1 GiB" bandwidth="80 GB/s"/></io></target>"""
FILES = ["array.xml", "mesh.xml"]


@pytest.fixture(autouse=True)
def write_files(work_in_an_empty_directory):
    Path("array.xml").write_text(ARRAY)
    Path("mesh.xml").write_text(MESH)


def cells(line):
    return re.split(r"  +", line.strip())


def test_the_figures_follow_from_the_structure():
    array, mesh = report("targets", *FILES)["targets"]
    assert array["peak_macs_per_second"] == {"f16": 0.6e12, "i8": 1.2e12}
    assert array["ridge_operations_per_byte"] == {"f16": 30, "i8": 60}
    assert (array["lane_macs_per_second"], array["on_chip_bytes"]) == (50e9, 10 << 20)
    assert mesh["peak_macs_per_second"] == dict.fromkeys(["f32", "bf16", "f16", "i16", "i8"], 16e10)
    assert (mesh["dram_capacity_bytes"], mesh["dram_bytes_per_second"]) == (8 << 30, 80e9)
    assert (array["validated"], mesh["validated"]) == (True, False)


def test_several_stand_side_by_side():
    head, *lines = succeed("targets", *FILES).splitlines()
    rows = {title: values for title, *values in map(cells, lines)}
    assert cells(head) == ["array", "mesh"]
    assert rows["matrix units a core"] == ["3 of 10x20", "-"]
    assert [rows[f"{name}, TOP/s"] for name in ("f32", "f16", "i8", "lanes")] == [
        ["-", "0.32"],
        ["1.2", "0.32"],
        ["2.4", "0.32"],
        ["0.1", "0.32"],
    ]
    assert "f8, TOP/s" not in rows
    assert (rows["on-chip memory"], rows["DRAM"]) == (["10 MiB", "640 KiB"], ["3 GiB", "8 GiB"])
    assert rows["ridge, operations/B"] == ["30", "4"]
    assert (rows["measurements"], rows["mean error on those"]) == (["1,200", "-"], ["7.1%", "-"])


def test_a_setting_changes_them_all_and_voids_their_validation():
    array, mesh = report("targets", *FILES, "--set", "vector.lanes=1")["targets"]
    assert (array["lane_macs_per_second"], mesh["lane_macs_per_second"]) == (1e9, 20e9)
    assert not array["validated"]
    assert "did you mean" in refusal("targets", "array.xml", "h10")


def test_a_description_is_written_to_a_file_but_not_over_its_source():
    assert report("targets", "array.xml", "-o", "copy.xml")["file"] == "copy.xml"
    assert Path("copy.xml").read_text() == succeed("targets", "array.xml")
    assert "did you mean" in refusal("targets", "h10", "-o", "copy.xml")
    assert Path("copy.xml").read_text() == succeed("targets", "array.xml")
    assert "would overwrite" in refusal("targets", "array.xml", "-o", "array.xml", status=2)
    assert "name one target" in refusal("targets", *FILES, "-o", "both.xml", status=2)


def test_the_list_has_every_chip_and_fits_a_terminal():
    table, _ = succeed("targets").split("\n\n")
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines()[1:]}
    assert rows.keys() == {path.stem for path in (ROOT / "targets/chips").glob("*.xml")}
    assert max(map(len, table.splitlines())) <= 100
    # 128 x 128 cells at 1 GHz, a quarter as fast in f32, with 16 + 4 MiB and 600 GB/s.
    expected = "systolic 8.19 32.8 32.8 32.8 20 MiB 32 GiB 600 54.6"
    assert " ".join(rows["systolic"][:-2]) == expected


def test_the_schema_is_the_committed_one():
    committed = (ROOT / "docs/target.xsd").read_text()
    assert succeed("targets", "--schema") == report("targets", "--schema")["text"] == committed
