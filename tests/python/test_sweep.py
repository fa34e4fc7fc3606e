"""kiln sweep: its rows against kiln profile, and what it keeps, reuses and refuses."""

import csv
import fcntl
import io
import json
import os
import pty
import resource
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from command import DEMO, IMAGES, KILN, ROOT, attempt, refusal, report, succeed

FIGURES = ["cycles", "seconds", "inputs_per_second", "samples_per_second", "energy_joules"]
FIGURES += ["watts", "area_mm2", "mfu", "dram_bytes", "bound", "assumptions"]
SMALL = ["sweep", "m.onnx", "-t", "systolic", "-o", "s.csv"]
SIX = [*SMALL, "--dim=batch=1,8", "--set=matrix.rows=16..64:x2"]
TABLE, JOURNAL = Path("s.csv"), Path("s.csv.partial")


def save_model(path="m.onnx", batch="batch", width=48, op="Relu", name="last", **options):
    weights = np.random.default_rng(0).standard_normal((64, width)).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node(op, ["p"], ["y"], name)],
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, 64])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "w")],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **options
    )


@pytest.fixture(autouse=True)
def small_model(work_in_an_empty_directory):
    save_model()


def rows(path=TABLE):
    return list(csv.DictReader(io.StringIO(Path(path).read_text())))


def column(name, path=TABLE):
    return [row[name] for row in rows(path)]


def files():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def options_of(result, point):
    """The model and the options that give the point to kiln profile."""
    words = []
    for axis, index in zip(result["axes"], point["at"], strict=True):
        text = axis["values"][index]["text"]
        flag = {"dim": "--dim", "attribute": "--set"}.get(axis["kind"])
        if flag and text != "n/a":
            words += [f"{flag}={name}={text}" for name in axis["name"].split(",")]
        elif axis["kind"] in ("target", "precision"):
            words.append(f"--{axis['kind']}={text}")
    return words


def assert_rows_are_profiles(model, axes, common=()):
    result = report("sweep", model, *axes, *common, "-o", TABLE)
    for point, row in zip(result["points"], rows(), strict=True):
        profile = report("profile", model, *options_of(result, point), *common)
        assert {key: point[key] for key in FIGURES} == {key: profile[key] for key in FIGURES}
        for key in FIGURES[:-2]:
            assert (float(row[key]) if row[key] else None) == profile[key]
        assert row["bound"] == profile["bound"]
        assert row["assumptions"] == " | ".join(profile["assumptions"])
    return result


@pytest.mark.parametrize("model", ["m.onnx", pytest.param(DEMO, marks=pytest.mark.release_only)])
def test_each_row_is_the_profile_on_every_family(model):
    axes = ["-t", "systolic,simt", "-t", "wafer", "--precision=f32,int8", "--dim=batch=2"]
    result = assert_rows_are_profiles(model, [*axes, "--set=cores.count=4"])
    assert result["point_count"] == 6
    assert [bool(text) for text in column("assumptions")] == [False] * 3 + [True] * 3


def test_common_options_hold_for_every_point():
    common = ["-O1", "--disable", "fuse", "--precision", "*MatMul*=bf16"]
    axes = ["-t", "systolic", "--dim=batch=1,9", "--set=matrix.format[bf16].rate=0.5,2"]
    assert_rows_are_profiles("m.onnx", [*axes, "--set=matrix.dataflow=ws,os"], common)
    assert set(column("options")) == {"'-O1 --disable fuse --precision '*MatMul*=bf16'"}


@pytest.mark.release_only
@pytest.mark.parametrize("more", [[], ["--max-error", "2%"]])
def test_shared_calibration_gives_each_machine_its_own_profile(more):
    axes = ["-t", "systolic,v100,integer", "--dim=batch=2", "--precision=int8"]
    axes += ["--set=dram.bandwidth=1GB/s,900GB/s"]
    assert_rows_are_profiles(DEMO, axes, ["--calibrate", IMAGES, *more])


@pytest.mark.parametrize("stage", ["import", "tile"])
def test_ir_text_is_a_model_too(stage):
    succeed("compile", "m.onnx", "-t", "systolic", "--dim=batch=4", "--dump-ir", "ir")
    (path,) = Path("ir").glob(f"*-{stage}.kir")
    assert_rows_are_profiles(path, ["-t", "systolic", "--set=dram.latency=1ns,1us"])


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("scratchpad.size=256KiB..1.5MiB:x2", [2**18, 2**19, 2**20]),
        ("scratchpad.size= 1 MiB .. 2 MiB : +512 KiB , 3MB", [2**20, 3 * 2**19, 2**21, 3 * 2**20]),
        ("matrix.rows=8,1..4:+1,4..16:x2", [8, 1, 2, 3, 4, 16]),
        ("matrix.rows=1..4:x1.3", [1, 2, 3, 4]),
        ("matrix.format[i8].rate=0.1..0.3:+0.1", [0.1, 0.2, 0.3]),
        ("clock.frequency=1MHz..1GHz:x10", [1e6, 1e7, 1e8, 1e9]),
        ("dram.latency=100ns..0.3us:+100ns", [1e-7, 2e-7, 3e-7]),
    ],
)
def test_values_are_numbers_in_base_units(setting, values):
    succeed(*SMALL, "--dim=batch=1", "--set", setting)
    assert [float(cell) for cell in column(setting.partition("=")[0])] == values


def test_names_may_move_together_and_the_last_axis_is_the_fastest():
    succeed(
        *SMALL, "--set=matrix.rows,matrix.cols=8,16", "--set=cores.count=1,2", "--dim=batch=3,4"
    )
    names = ["dim.batch", "matrix.rows", "matrix.cols", "cores.count"]
    expected = [[b, n, n, c] for b, n, c in product("34", ["8", "16"], "12")]
    assert [[row[name] for name in names] for row in rows()] == expected
    assert column("point") == list("01234567")


def test_a_list_of_cores_keeps_its_commas():
    succeed(
        *SMALL[:2], "-t", "wafer", "--dim=batch=1", "--set=defects.dead=3,0 1,2|0,1", "-o", TABLE
    )
    assert (column("defects.dead"), column("status")) == (["3,0 1,2", "0,1"], ["ok", "ok"])


def test_who_lacks_an_axis_gets_one_row_and_an_empty_cell():
    save_model("fixed.onnx", batch=4)
    result = report(*SMALL, "fixed.onnx", "-t", "simt", "--dim=batch=1,2", "--set=matrix.rows=8,16")
    workloads = [("m.onnx", "1"), ("m.onnx", "2"), ("fixed.onnx", "")]
    machines = [("systolic", "8"), ("systolic", "16"), ("simt", "")]
    got = [((r["model"], r["dim.batch"]), (r["target"], r["matrix.rows"])) for r in rows()]
    assert got == list(product(workloads, machines))
    assert result["axes"][3]["values"][-1] == {"text": "n/a", "number": None}
    assert result["points"][-1]["at"] == [1, 1, 0, 2, 2]


def test_the_front_is_that_of_each_workload():
    axes = ["--dim=batch=1,256", "--set=matrix.rows=8,64,256", "--set=scratchpad.size=16KiB,4MiB"]
    points = report(*SMALL, *axes, "--set=target.name=a,b")["points"]
    costs = [np.array([p["seconds"], p["energy_joules"], p["area_mm2"]]) for p in points]
    front = [
        not any(
            (other <= own).all() and (other < own).any() and q["at"][3] == p["at"][3]
            for q, other in zip(points, costs, strict=True)
        )
        for p, own in zip(points, costs, strict=True)
    ]
    assert [p["pareto"] for p in points] == front == [cell == "1" for cell in column("pareto")]
    assert 4 < sum(front) < len(front)


def test_a_long_table_is_cut_to_the_front():
    words = [*SMALL, "--dim=batch=1", "--set=dram.latency=100ns..3us:+100ns"]
    short = succeed(*words)
    assert "only the front; --all lists all 30" in short and short.count(" KiB ") == 1
    assert succeed(*words, "--all").count(" KiB ") == 30
    assert succeed(*words, "--csv") == TABLE.read_text()


def test_a_point_that_cannot_work_is_a_row_with_its_reason():
    name = '=cmd|"a,\\b";+1\n\x1b[31m<b>'
    save_model("=odd.onnx", op="Unheard", name=name)
    words = [*SMALL, "=odd.onnx", "-t", "integer", "--dim=batch=1", "--set=power.cap=0W,1W"]
    first = report(*words)
    reasons = [point["reason"] for point in first["points"]]
    assert reasons[0] is None and "power.cap leaves nothing" in reasons[1]
    assert reasons[2] in refusal("profile", "m.onnx", "-t", "integer", "--dim=batch=1")
    assert f"=odd.onnx: {reasons[4]}" == refusal(
        "profile", "=odd.onnx", *SMALL[2:4], "--dim=batch=1"
    )
    assert column("status") == ["ok"] + ["failed"] * 7 and column("cycles")[1:] == [""] * 7
    assert not any(cell[:1] in tuple("=+-@") for row in rows() for cell in row.values())
    table = TABLE.read_bytes()
    assert table.count(b"\n") == 9
    assert report(*words) == first | {"reused_count": 8} and TABLE.read_bytes() == table
    assert "failed      7 points in all" in succeed(*words)


def test_unsupported_nodes_may_be_left_out():
    save_model(op="Unheard")
    (point,) = report(*SMALL, "--dim=batch=1", "--skip-unsupported")["points"]
    profile = report("profile", *SMALL[1:4], "--dim=batch=1", "--skip-unsupported")
    assert point["cycles"] == profile["cycles"]
    assert point["assumptions"] == ["no time for 1 node that cannot be compiled"]


@pytest.mark.parametrize(
    ("words", "status", "part"),
    [
        ("--set scratchpad.sise=1MiB", 1, 'did you mean "size"'),
        ("--set scratchpad=1MiB", 1, 'did you mean "scratchpad.size"'),
        ("--set mesh.rowz=4 -t wafer", 1, 'did you mean "rows"'),
        ("--set mesh.rows=4", 1, "belongs to the wafer family"),
        ("--set matrix.dataflow=ws,oss", 1, 'did you mean "os"'),
        ("--set matrix.format[i9].rate=1", 1, "i8"),
        ("--set matrix.rows=0,8", 1, "out of range"),
        ("--set power.cap=1W,2W", 1, "power.cap leaves nothing"),
        ("--set matrix.rows", 2, "lacks an ="),
        ("--set matrix.rows=8,", 2, "empty"),
        ("--set matrix.rows=8..64", 2, "8..64:x2 doubles, and 8..64:+8 adds"),
        ("--set matrix.rows=8..64:8", 2, "needs a step"),
        ("--set matrix.rows=64..8:x2", 2, "descends"),
        ("--set matrix.rows=8..64:x1", 2, "never reach"),
        ("--set matrix.rows=8..64:+0", 2, "never reach"),
        ("--set matrix.rows=1,024", 2, "do not group digits"),
        ("--set scratchpad.size=1,2MiB", 2, "1 has no unit"),
        ("--set dram.bandwidth=1..4GB/s:x2", 2, "the unit is missing"),
        ("--set matrix.rows=8 --set matrix.rows=9", 2, "given twice"),
        ("--set matrix.rows,clock.frequency=8", 2, "different values"),
        ("--set matrix.rows=1..200:+1 --set matrix.cols=1..200:+1", 2, "--max-points 40000"),
        ("--set dram.size=1B..1TiB:+1B", 2, "1,099,511,627,776 points"),
        ("--set dram.size=1B..1TiB:+1B --set sram.size=1B..1TiB:+1B", 2, "about 1.2e+24 points"),
        ("--set matrix.rows=1..3:+1 --max-points 2", 2, "3 points (3 of matrix.rows)"),
        ("--dim bach=2", 1, 'did you mean "batch"'),
        ("--shape x=2x64", 1, 'makes the dimension "batch" 2'),
        ("--precision bf16,int88", 2, 'did you mean "int8"'),
        ("--max-error 1%", 1, "add --calibrate"),
        ("--calibrate absent", 1, "cannot open absent"),
        ("-t simtt", 1, "simt"),
        ("n.onnx", 1, "cannot open n.onnx"),
        ("--shard 2/2", 2, "from 0 to N - 1"),
        ("--merge absent.csv", 1, "cannot open absent.csv"),
        ("--merge m.onnx", 1, "not the heading of a sweep's table"),
        ("-o m.onnx", 2, "would overwrite m.onnx"),
        ("-o notes.csv --restart", 2, "notes.csv, which no sweep wrote"),
        ("-o notes", 2, "notes.partial, which no sweep wrote"),
        ("-o absent/s.csv", 1, "cannot write absent/s.csv"),
        ("--html m.onnx", 2, "would overwrite m.onnx"),
        ("--html=", 2, "needs a file's name"),
        ("--html ./s.csv", 2, "would overwrite"),
        ("--html absent/s.html", 1, "cannot write absent/s.html"),
    ],
)
def test_a_mistake_fails_before_any_file_is_touched(words, status, part):
    Path("notes.csv").write_text("a,b\n1,2\n")
    Path("notes.partial").write_text("mine")
    before = files()
    assert part in refusal(*SMALL, "--dim=batch=1", *words.split(), status=status)
    assert files() == before


def test_an_open_dimension_fails_before_the_start():
    assert "add --dim batch=N" in refusal(*SMALL)
    assert "whole number" in refusal(*SMALL, "--dim=batch=1.5", status=2)
    assert not TABLE.exists()


def test_a_dry_run_counts_and_writes_nothing():
    before = files()
    result = report(*SIX, "--dry-run", "--html", "s.html")
    assert (result["point_count"], "points" in result, files()) == (6, False, before)


def cut_short(size, *words):
    """Runs a sweep whose files cannot grow beyond a size, as on a full disk."""
    limit = (size, size)
    done = attempt(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert JOURNAL.stat().st_size == size and not TABLE.exists()


@pytest.mark.parametrize("lines", [0, 1, 4])
def test_a_sweep_that_stops_within_a_line_resumes_to_the_same_bytes(lines):
    succeed(*SIX, "--threads=3", "-o", "whole.csv")
    whole = Path("whole.csv").read_bytes()
    size = sum(map(len, whole.splitlines(keepends=True)[:lines])) + 9
    cut_short(size, *SIX, "--threads=1")
    cut_short(size + 5, *SIX, "--threads=1")
    assert report(*SIX, "--threads=2")["reused_count"] == max(lines - 1, 0)
    assert TABLE.read_bytes() == whole and not JOURNAL.exists()


LONG = ["sweep", "long.onnx", "-t", "systolic", "--dim=batch=4", "--set=matrix.rows=8..400:+1"]


def start_long_sweep(**options):
    """Returns once it has done a point."""
    shutil.copy(DEMO, "long.onnx")
    process = subprocess.Popen([KILN, *LONG, "-o", TABLE, "--threads=1"], **options)
    while not JOURNAL.exists() or JOURNAL.read_bytes().count(b"\n") < 2:
        assert process.poll() is None
    return process


@pytest.mark.release_only
def test_a_killed_sweep_resumes_to_the_same_bytes():
    with start_long_sweep() as process:
        process.kill()
    assert not TABLE.exists()
    few = [*LONG[:-1], "--set=matrix.rows=8..24:+1"]
    assert report(*few, "-o", TABLE)["reused_count"] > 0
    succeed(*few, "-o", "whole.csv")
    assert TABLE.read_bytes() == Path("whole.csv").read_bytes()


def test_a_model_that_is_replaced_stops_the_sweep():
    with start_long_sweep(stderr=subprocess.PIPE) as process:
        Path("m.onnx").replace("long.onnx")
        assert b"long.onnx changed while the sweep ran" in process.communicate()[1]


def test_a_terminal_shows_the_points_done_and_the_time_left():
    terminal, device = pty.openpty()
    with start_long_sweep(stderr=device, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(device)
        seen = b""
        while b" left" not in seen:
            seen += os.read(terminal, 100)
        process.kill()
    os.close(terminal)
    assert b"/393 points, " in seen


def test_a_second_sweep_into_the_same_file_is_refused():
    succeed(*SIX)
    with JOURNAL.open("w") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        before = files()
        assert "another sweep is writing s.csv" in refusal(*SIX, "--restart")
        assert files() == before


def test_a_wider_sweep_reuses_what_is_done():
    succeed(*SIX)
    wider = [*SMALL, "--set=matrix.cols=128,32", "--set=matrix.rows=8..64:x2", "--dim=batch=8,1"]
    assert report(*wider)["reused_count"] == 6
    resumed = TABLE.read_bytes()
    assert report(*wider, "--restart")["reused_count"] == 0
    assert TABLE.read_bytes() == resumed


def flip_last_byte(path):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def write_chip(path, base, lanes=""):
    Path(path).write_text(f'<target version="1" name="c" extends="{base}">{lanes}</target>')


def test_nothing_is_reused_once_what_it_came_from_has_changed():
    save_model(save_as_external_data=True, location="weights.bin")
    write_chip("base.xml", "systolic")
    write_chip("chip.xml", "base.xml")
    Path("samples/more").mkdir(parents=True)
    np.save("samples/more/x.npy", np.ones((2, 64), np.float32))
    words = [
        *SMALL[:2],
        "-t",
        "chip.xml",
        "--dim=batch=1",
        "--precision=int8",
        "--calibrate=samples",
    ]
    assert [report(*words)["reused_count"] for _ in range(2)] == [0, 1]
    for change in [
        lambda: flip_last_byte("weights.bin"),
        lambda: flip_last_byte("samples/more/x.npy"),
        lambda: write_chip("base.xml", "systolic", '<vector lanes="64"/>'),
        lambda: save_model(width=40),
        lambda: words.append("-O1"),
    ]:
        change()
        assert report(*words)["reused_count"] == 0


@pytest.mark.release_only
def test_another_build_of_kiln_reuses_nothing():
    with Path(shutil.copy(KILN, "rebuilt")).open("ab") as binary:
        binary.write(b"\0")
    subprocess.run(["./rebuilt", *SIX], check=True, capture_output=True)
    assert report(*SIX)["reused_count"] == 0


def test_shards_merge_into_the_whole():
    whole = report(*SIX, "--html", "whole.html")
    words = [*SIX[:4], *SIX[6:]]
    shards = [report(*words, f"--shard={i}/4") for i in range(4)]
    assert [[p["point"] for p in shard["points"]] for shard in shards] == [[0, 4], [1, 5], [2], [3]]
    tables = [shard["file"] for shard in shards]
    assert tables == [f"m.sweep-{i}-of-4.csv" for i in range(4)]
    merged = report(*words, "--html", "merged.html", "--merge", *tables)
    assert merged == whole | {"reused_count": 6, "file": "m.sweep.csv"}
    assert Path("m.sweep.csv").read_bytes() == TABLE.read_bytes()
    assert Path("merged.html").read_bytes() == Path("whole.html").read_bytes()
    assert "lack 1 of the 6 points" in attempt(*words, "--restart", "--merge", *tables[:3]).stderr
    assert "has none of these points" in attempt(*words, "-O0", "--merge", tables[0]).stderr
    assert report(*words, "--shard=7/8")["points"] == []


def test_a_shard_does_not_replace_another():
    succeed(*SIX, "--shard=0/2")
    before = files()
    assert "holds points of other shards" in refusal(*SIX, "--shard=1/2", status=2)
    assert files() == before


def resave(change):
    """As a spreadsheet would, with the rows sorted otherwise."""
    heading, *body = csv.reader(io.StringIO(TABLE.read_text()))
    with TABLE.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(change, [heading, *body[::-1], []]))


def test_a_table_that_was_only_saved_again_is_still_read():
    succeed(*SIX)
    whole = TABLE.read_bytes()
    resave(list)
    assert report(*SIX)["reused_count"] == 6 and TABLE.read_bytes() == whole


@pytest.mark.parametrize(
    "change",
    [
        lambda row: [f"{float(c):.3g}" if c[:2] == "0." else c for c in row],
        lambda row: [*row, "my note"],
        lambda row: [{"watts": "mfu", "mfu": "watts"}.get(c, c) for c in row],
    ],
    ids=["rounded", "annotated", "relabelled"],
)
def test_a_table_that_was_edited_is_neither_believed_nor_lost(change):
    succeed(*SIX)
    whole = TABLE.read_bytes()
    resave(change)
    edited = TABLE.read_bytes()
    assert "s.csv:2: this was changed after a sweep wrote it" in refusal(*SIX)
    assert "s.csv:2: " in attempt(*SIX, "-o", "new.csv", "--merge", TABLE).stderr
    assert (TABLE.read_bytes(), Path("new.csv").read_bytes()) == (edited, whole)
    succeed(*SIX, "--restart")
    assert TABLE.read_bytes() == whole


def test_the_table_may_go_to_a_device():
    before = files()
    assert "points      6\n" in succeed(*SIX, "-o", os.devnull)
    assert files() == before


def test_the_manual_lists_the_columns_in_their_order():
    succeed(*SMALL, "--shape=x=1x64")
    section = (ROOT / "docs/sweeps.md").read_text().split("## Columns")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    listed = [name for cell in cells for name in cell.split("`")[1::2] if "." not in name]
    assert listed == list(rows()[0])


@pytest.mark.release_only
def test_the_benchmark_checks_its_points():
    command = [sys.executable, ROOT / "benchmarks/sweep.py", "m.onnx", "--dim=batch=1", "--json"]
    result = json.loads(subprocess.check_output(command))
    assert result["points"] == 100 and 50 <= result["kept_points"] <= 100


def test_another_sweep_leaves_an_interrupted_ones_points():
    succeed(*SIX)
    whole = TABLE.read_bytes()
    TABLE.rename(JOURNAL)
    assert "s.csv.partial stays" in attempt(*SMALL, "--dim=batch=3").stderr
    assert report(*SIX)["reused_count"] == 6
    assert TABLE.read_bytes() == whole


@pytest.mark.parametrize(
    ("words", "names"),
    [([], ["native"]), (["--precision", "fp32,native,bf16"], ["f32", "bf16"])],
)
def test_the_models_own_precision_is_one_point(words, names):
    axes = report("sweep", DEMO, "-t", "systolic", "--dim", "batch=1", "--dry-run", *words)["axes"]
    assert [value["text"] for value in axes[2]["values"]] == names
