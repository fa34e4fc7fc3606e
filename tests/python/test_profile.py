"""The reports of `kiln profile`: text, JSON, CSV, traces, comparisons and annotated assembly."""

import csv
import io
import json
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import DEMO, FAMILIES, ROOT, TARGET, keys_of, refusal, report, succeed
from manual import check_excerpts
from texts import MODEL, function, parse, save

MANUAL = (ROOT / "docs/profiling.md").read_text()
BATCH = ["--dim", "batch=8"]
MACHINES = [*FAMILIES, "tpu-v4"]

LOOP = """m (float[4,64] x, bool c) => (float[4,64] y) <int64 n = {5}, bool go = {1}> {
    looped = Loop(n, go, x) <body = g (int64 i, bool a, float[4,64] v) => (bool b, float[4,64] w) {
        b = Identity(a)  s = Softmax(v)  w = Add(s, v) }>
    y = If(c) <then_branch = t () => (float[4,64] p) { p = Relu(looped) },
               else_branch = e () => (float[4,64] q) { q = Softmax(looped) }> }"""

# DRAM moves 64 bytes a cycle, and the lanes take 16 elements.
BY_HAND = """.target "systolic"
.set "dram.bandwidth=64GB/s"  .set "dram.sustained=1"  .set "dram.latency=100ns"
.set "vector.lanes=16"
.dram 64000
.kernel "fetch" nodes "a"
    dma.load spad.f32[0: 1], dram.f32[0: 1], [16000]
    signal load, s0, 1
.kernel "add" nodes "b", "add"
    dma.load spad.f32[64000: 1], dram.f32[0: 1], [800]
    wait vector, s0, 1
    vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [8000]
    fence
.end
    halt
"""


def assemble(text):
    Path("a.kasm").write_text(text)
    succeed("asm", "a.kasm")
    return "a.kiln"


def table(*words):
    return list(csv.DictReader(io.StringIO(succeed("profile", *words, "--csv"))))


def slices(*words):
    """Those of each track of a trace, by the names of its process and thread."""
    succeed("profile", *words, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    processes = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[processes[event["pid"]], threads[event["tid"]]].append(event)
    for track in tracks.values():
        for a, b in pairwise(track):
            assert round(1000 * a["ts"]) + round(1000 * a["dur"]) <= round(1000 * b["ts"])
    return tracks


def busy(track):
    return sum(event["args"]["busy_cycles"] for event in track)


def test_bounds_and_overlap_of_a_program_worked_out_by_hand():
    profile = report("profile", assemble(BY_HAND))
    fetch, add = profile["kernels"]
    # The first load holds DRAM from cycle 1 to 1001, and arrives at 1101. The second follows it.
    assert fetch["cycles_by_bound"] == {"dram": 1050, "latency": 50, "issue": 1}
    assert (fetch["bound"], fetch["operations_per_byte"]) == ("dram", 0)
    assert (add["start_cycle"], add["end_cycle"]) == (1001, 1601)
    assert (add["cycles_by_bound"], add["overlap_cycles"]) == ({"vector": 500}, 100)
    assert (add["operations"], add["operations_per_byte"]) == (8000, 8000 / 3200)
    assert profile["outside_kernels"]["cycles_by_bound"] == {"issue": 1}
    assert profile["bandwidth_use"] == pytest.approx(67200 / 64 / 1602)
    fates = [(node["name"], node["fate"], node["cycles"]) for node in profile["nodes"]]
    assert fates == [("a", "computed", 1101), ("b", "fused", 0), ("add", "computed", 500)]
    rows = [" ".join(line.split()) for line in succeed("profile", "a.kiln").splitlines()]
    assert {"1,101 68.7% 0 0.000 dram 95% latency 5% 0 fetch", "1 0.1% outside kernels"} < {*rows}
    assert rows[rows.index("500 31.2% 100 2.50 vector 100% 1 add") + 1] == "+ b"


def test_its_trace_and_its_assembly_have_the_same_times():
    tracks = slices(assemble(BY_HAND))
    spans = {name: [(e["ts"], e["dur"], e["name"]) for e in tracks[name]] for name in tracks}
    assert spans["systolic", "dram"] == [(0.001, 1, "fetch"), (1.001, 0.05, "add")]
    assert spans["core 0", "load"] == [(0.001, 1.1, "fetch"), (1.101, 0.05, "add")]
    assert spans["core 0", "vector"] == [(1.101, 0.5, "add")]
    assert tracks["core 0", "vector"][0]["args"]["opcode"] == "vec.add"
    text = succeed("disasm", "a.kiln")
    assert "// kernel 1: 500 cycles (31.2%), after 100 that overlap; bound by vector 100%" in text
    assert re.search(r"wait .*// idle 1,101 cycles\n.*vec\.add .*// busy 500 cycles\n", text)


@pytest.mark.parametrize("cores", [1, 2])
def test_the_warm_up_goes_to_the_kernel_that_waits_for_it(cores):
    """The second kernel's load runs meanwhile, and is no reason for the first one's wait."""
    head = f'.target "systolic" .set "cores.warmup=2us" .set "cores.count={cores}" .cores {cores}'
    first = '.kernel "first" vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [1]'
    second = '.dram 64000 .kernel "second" dma.load spad.f32[64: 1], dram.f32[0: 1], [16000] halt'
    waits, loads = report("profile", assemble(f"{head} {first} {second}"))["kernels"]
    assert waits["cycles_by_bound"] == {"launch": 2000, "vector": 1}
    assert "launch" not in loads["cycles_by_bound"]


def test_the_peak_of_the_mfu_is_named():
    profile = report("profile", "--gemm", "256x256x256", "--precision", "bf16", *TARGET)
    assert profile["peak_operations_per_second"] == pytest.approx(2 * 128 * 128 * 1e9)
    assert "formats, 8.19 TOP/s" in succeed("profile", "--gemm", "256x256x256", *TARGET)


def test_a_branch_is_not_charged_for_the_work_within_it():
    nodes = {n["name"]: n for n in report("profile", save(LOOP), *TARGET)["nodes"]}
    assert nodes["If_1/then_branch/Relu_0"]["fate"] == "computed"


def test_a_core_without_work_is_no_bound():
    code = "branch.ne r1, 0, .rest  vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [16000]"
    head = '.target "systolic" .set "cores.count=4" .set "vector.lanes=16" .cores 4'
    profile = report("profile", assemble(f'{head} .kernel "k" {code}\n.rest: halt'))
    assert profile["bound"] == "vector"
    assert profile["cycles_by_bound"]["imbalance"] == pytest.approx(750, abs=3)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("has_loop", [False, True])
def test_kernels_add_up_to_the_totals(machine, has_loop):
    words = [*([save(LOOP)] if has_loop else [DEMO, *BATCH]), "-t", machine]
    profile = report("profile", *words)
    kernels = profile["kernels"]
    assert profile["outside_kernels"] is None
    for key in {"cycles", "macs", "instructions", *(k for k in profile if k.endswith("_bytes"))}:
        if isinstance(kernels[0].get(key), int):
            assert sum(kernel[key] for kernel in kernels) == profile[key], key
    for key in ("energy_joules", "seconds"):
        assert sum(kernel[key] for kernel in kernels) == pytest.approx(profile[key], rel=1e-12)
    for key in ("cycles_by_bound", "joules_by_part"):
        for name, total in profile[key].items():
            assert sum(k[key].get(name, 0) for k in kernels) == pytest.approx(total, rel=1e-12)
    for part in [profile, *kernels]:
        assert sum(part["cycles_by_bound"].values()) == part["cycles"]
        for name, held in part["memory_bytes"].items():
            assert 0 <= held <= profile["memory_bytes"][name] <= profile["capacity_bytes"][name]
    for kernel in kernels:
        span = (kernel["end_cycle"] or 0) - (kernel["start_cycle"] or 0)
        assert kernel["cycles"] + kernel["overlap_cycles"] <= span
        has_pauses = has_loop or machine == "tpu-v4"
        assert has_pauses or kernel["cycles"] + kernel["overlap_cycles"] == span
    copies = [kernel for kernel in kernels if kernel["node"] is None]
    assert sum(part["cycles"] for part in profile["nodes"] + copies) == profile["cycles"]
    assert keys_of(profile) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/commands.md").read_text()))
    tracks = slices(*words)
    assert busy(tracks[machine, "kernels"]) == profile["cycles"]
    assert busy(tracks[machine, "dram"]) == profile["dram_busy_cycles"]


def test_kernels_overlap_only_where_the_compiler_lets_them():
    def overlap(*words):
        kernels = report("profile", DEMO, *BATCH, *words)["kernels"]
        return sum(kernel["overlap_cycles"] for kernel in kernels)

    assert overlap(*TARGET) > 0
    assert overlap(*TARGET, "--disable", "overlap") == overlap("-t", "simt") == 0


@pytest.mark.parametrize("machine", ["systolic", "simt"])
def test_no_kernel_lies_above_the_roofline(machine):
    profile = report("profile", DEMO, *BATCH, "-t", machine, "--set", "dram.bandwidth=10GB/s")
    (target,) = report("targets", machine)["targets"]
    peaks = {"f32": target["peak_macs_per_second"]["f32"], "lanes": target["lane_macs_per_second"]}
    roofline = profile["roofline"]
    assert roofline["peaks"] == pytest.approx({name: 2 * peak for name, peak in peaks.items()})
    assert roofline["bytes_per_second"] == 10e9
    for kernel in profile["kernels"]:
        assert kernel["operations_per_second"] <= sum(roofline["peaks"].values())
        assert kernel["operations_per_second"] <= (kernel["operations_per_byte"] or np.inf) * 10e9


def test_memory_follows_the_lives_of_tensors():
    """Each tensor has 4 KiB, and the first sum is needed until the end."""
    text = "a = Add(x, x)  b = Exp(a)  c = Neg(b)  y = Mul(a, c)"
    save(f"m (float[1024] x) => (float[1024] y) {{ {text} }}")
    kernels = report("profile", MODEL, *TARGET, "-O0")["kernels"]
    assert [kernel["memory_bytes"]["dram"] / 4096 for kernel in kernels] == [3, 4, 5, 4]


NODES = f"""m (float[n,8] x) => (float[n,8] y) <bool no = {{0}}> {{
    [shape] s = Shape(x)
    [idle] unread = Tanh(x)
    [copy] same = Identity(x)
    [flat] flat = Reshape(same, s)
    [call] e = local.Twice(flat)
    [choose] r = If(no) <then_branch = t () => (float[n,8] p) {{ [never] p = Neg(e) }},
                         else_branch = f () => (float[n,8] q) {{ [always] q = Relu(e) }}>
    [last] y = Sqrt(r) }}
{function()} Twice (a) => (b) {{ [sum] b = Add(a, a) }}"""


@pytest.mark.parametrize("machine", FAMILIES)
def test_every_node_has_a_fate(machine):
    succeed("compile", save(NODES), "-t", machine, "--dim", "n=3", "--dump-ir", "ir")
    nodes = report("profile", "model.kiln")["nodes"]
    assert {node["name"]: (node["operator"], node["fate"]) for node in nodes} == {
        "shape": ("Shape", "folded"),
        "idle": ("Tanh", "unused"),
        "copy": ("Identity", "removed"),
        "flat": ("Reshape", "removed"),
        "call": ("local.Twice", "expanded"),
        "call/sum": ("Add", "fused"),
        "choose": ("If", "expanded"),
        "choose/then_branch/never": ("Neg", "unused"),
        "choose/else_branch/always": ("Relu", "fused"),
        "last": ("Sqrt", "computed"),
    }
    assert {node["fused_into"] for node in nodes if node["fate"] == "fused"} == {"last"}
    assert "fused     call/sum (Add), into last\n" in succeed("profile", "model.kiln", "--nodes")
    assert "10: 1 computed, 2 fused, 1 folded, 2 removed" in succeed("profile", "model.kiln")
    succeed("disasm", "model.kiln", "-o", "again.kasm")
    succeed("asm", "again.kasm")
    assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()
    assert report("profile", max(Path("ir").glob("*-fuse.kir")), "-t", machine)["nodes"] == nodes


def test_nodes_that_a_pass_or_the_user_takes_out():
    text = """m (float[4,8] x) => (float[4,8] y, float[4,8] z) {
        [turn] t = Transpose(x)  [back] u = Transpose(t)  [act] y = Relu(u)
        [odd] z = local.F(x) }"""
    profile = report("profile", save(text), *TARGET, "--skip-unsupported")
    assert [(node["fate"], node["pass"]) for node in profile["nodes"]] == [
        ("view", "simplify"),
        ("view", "simplify"),
        ("computed", None),
        ("skipped", "import"),
    ]
    assert "1 node" in table(MODEL, *TARGET, "--skip-unsupported")[0]["assumptions"]


@pytest.mark.parametrize("options", [["-O0"], ["--precision", "int8"], ["-t", "tpu-v4"]])
def test_the_nodes_are_the_models(options):
    nodes = report("profile", DEMO, *BATCH, *TARGET, *options)["nodes"]
    listed = [(node["name"], node["operator"]) for node in nodes]
    assert listed == [(node.name, node.op_type) for node in onnx.load(DEMO).graph.node]


def test_every_report_of_a_stored_program_states_its_conditions():
    options = ["--set", "scratchpad.size=2MiB", "--precision", "bf16", "--precision", "/0/*=f32"]
    options += ["-O1", "--disable", "fuse"]
    succeed("compile", DEMO, *TARGET, "--shape", "image=4x1x28x28", *options)
    conditions = {
        "target": "systolic",
        "family": "systolic",
        "changes": ["scratchpad.size=2 MiB"],
        "precision": "bf16, /0/*=f32",
        "options": "-O1 --disable fuse",
        "batch": 4,
        "dims": {"batch": 4},
        "inputs": [{"name": "image", "type": "f32", "shape": [4, 1, 28, 28]}],
    }
    profile = report("profile", "model.kiln", "--trace", "trace.json")
    assert profile["conditions"] == conditions
    assert profile["samples_per_second"] == pytest.approx(4 / profile["seconds"])
    assert json.loads(Path("trace.json").read_text())["otherData"]["conditions"] == conditions
    for words in (["profile"], ["disasm"], ["profile", "--compare", "model.kiln"]):
        text = " ".join(succeed(*words, "model.kiln").split())
        for line in (
            "systolic with scratchpad.size=2 MiB",
            "precision bf16,",
            "options -O1",
            "batch 4;",
        ):
            assert line in text
    for row in table("model.kiln") + table("model.kiln", "--nodes"):
        stated = [row[key] for key in ("target", "changes", "precision", "batch")]
        assert stated == ["systolic", "scratchpad.size=2 MiB", "bf16, /0/*=f32", "4"]


@pytest.mark.parametrize(
    ("shapes", "batch"), [("[3,4] x, float[3,4] w", 3), ("[4] x, float[4] w", None)]
)
def test_a_batch_without_a_name(shapes, batch):
    save(f"m (float{shapes}) => (y) {{ y = Add(x, w) }}")
    assert report("profile", MODEL, *TARGET)["conditions"]["batch"] == batch


def test_the_manual_shows_what_its_commands_print():
    check_excerpts(MANUAL)


def documented(heading):
    rows = MANUAL.split(f"| {heading} |")[1].split("\n\n")[0].splitlines()[2:]
    return [name for row in rows for name in re.findall(r"`(\w+)`", row.split(" | ")[0])]


@pytest.mark.parametrize("machine", FAMILIES)
def test_csv_has_the_documented_columns_and_the_figures_of_json(machine):
    succeed("compile", DEMO, *BATCH, "-t", machine)
    rows, kernels = table("model.kiln"), report("profile", "model.kiln")["kernels"]
    assert list(rows[0]) == documented("Kernel columns")
    assert list(table("model.kiln", "--nodes")[0]) == documented("Node columns")
    for row, kernel in zip(rows, kernels, strict=True):
        for key in row.keys() & kernel.keys():
            value = kernel[key]
            if isinstance(value, int | float):
                assert float(row[key]) == value
            else:
                assert row[key] == (" | ".join(value) if isinstance(value, list) else value or "")
        bounds = [int(row[key]) for key in row if key.endswith("_bound_cycles")]
        joules = [float(row[key]) for key in row if key.endswith("_joules")]
        assert sum(bounds) == kernel["cycles"]
        assert sum(joules[1:]) == pytest.approx(joules[0])


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ('-a,"b";+c', "'-a,\"b\";'+c"),
        ("\t=x\r\n\x1b[2J", r"\x09=x\x0d\x0a\x1b[2J"),
        ("a\u202eb", r"a\xe2\x80\xaeb"),
        ("</script>é\u009b", r"</script>é\xc2\x9b"),
    ],
)
def test_names_stay_text(name, cell):
    """Every command's output is checked for control characters as well."""
    model = parse("m (float[batch,4] x) => (y) { a = Exp(x)  y = Relu(a) }")
    model.graph.node[0].name, model.graph.node[1].name = name + "2", name
    succeed("compile", save(model), *TARGET, "--dim", "batch=2", "--precision", "bf16")
    assert table("model.kiln")[0]["name"] == cell
    assert table("model.kiln", "--nodes")[0]["fused_into"] == cell
    assert table("--compare", "model.kiln", "model.kiln")[1]["name"] == cell
    assert report("profile", "model.kiln")["kernels"][0]["name"] == name
    assert slices("model.kiln")["systolic", "kernels"][0]["name"] == name
    succeed("profile", "model.kiln", "--all")
    succeed("profile", "--compare", "model.kiln", "model.kiln", "--all")
    succeed("disasm", "model.kiln", "-o", "again.kasm")
    succeed("asm", "again.kasm")
    assert Path("again.kiln").read_bytes() == Path("model.kiln").read_bytes()


def test_a_long_trace_is_merged_and_keeps_its_busy_cycles():
    """Each turn has another length, so that none is skipped: 1 + 2 + ... cycles."""
    turns = 40000
    add = "vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [r2]"
    head = '.target "systolic" .set "vector.lanes=1" .kernel "k"'
    loop = f".top: add r2, r2, 1  {add}  branch.lt r2, {turns}, .top  halt"
    tracks = slices(assemble(f"{head}\n{loop}"))
    assert 10000 < sum(map(len, tracks.values())) <= 30000
    assert busy(tracks["core 0", "vector"]) == turns * (turns + 1) // 2
    assert Path("trace.json").stat().st_size < 7e6


def test_a_skipped_loop_is_traced_and_annotated_whole():
    add = "vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [10]"
    head = '.target "systolic" .set "vector.lanes=1" .kernel "k"'
    program = assemble(f"{head}\n.top: add r2, r2, 1  {add}  branch.lt r2, 5000000, .top  halt")
    assert busy(slices(program)["core 0", "vector"]) == 50_000_000
    assert "// busy 50,000,000 cycles in 5,000,000 runs" in succeed("disasm", program)


@pytest.mark.release_only
@pytest.mark.parametrize("code", ["wait load, s0, 1  halt", ".top: jump .top"])
def test_a_program_that_does_not_end_is_still_disassembled(code):
    text = succeed("disasm", assemble(f'.target "systolic" .kernel "k"\n{code}'))
    assert text.startswith("// No cycles are given")
    assemble(text)


@pytest.mark.parametrize("machine", ["simt", "wafer"])
def test_nor_is_a_long_loop_timed_for_its_disassembly(machine):
    text = succeed("disasm", save(LOOP.replace("{5}", "{1000000000}")), "-t", machine)
    assert text.startswith("// No cycles are given: it starts its kernels more than")


def test_a_node_is_bound_by_what_most_of_all_its_cycles_went_to():
    def kernel(code):
        return f'.kernel "k" nodes "n" {code} fence'

    load = kernel("dma.load spad.f32[0: 1], dram.f32[0: 1], [4800]")
    add = kernel("vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [6400]")
    program = assemble(BY_HAND.split(".kernel")[0] + f"{add} {load} {load} halt")
    (node,) = report("profile", "--compare", program, program)["nodes"]
    assert (node["a"]["bound"], node["a"]["cycles_by_bound"]["dram"]) == ("dram", 600)


@pytest.mark.release_only
def test_memory_is_still_traced_where_kernels_are_merged():
    count = 20000
    add = "vec.add spad.f32[0: 1], spad.f32[0: 1], f32(1), [1]"
    kernels = "".join(
        f'.kernel "k" {add} fence .tiles {k} holds 0, 0, {k}, 0\n' for k in range(count)
    )
    slices(assemble(f'.target "systolic" {kernels} halt'))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    held = [event["args"]["scratchpad"] for event in events if event["ph"] == "C"]
    assert len(held) > 1000 and held == sorted(set(held)) and held[-1] > 0.99 * count


def test_a_comparison_adds_up_however_each_side_is_fused():
    succeed("compile", DEMO, *BATCH, *TARGET, "-O0", "-o", "plain.kiln")
    words = ["--compare", "plain.kiln", DEMO, *BATCH, "-t", "simt"]
    both, rows = report("profile", *words), table(*words)
    alone = {"a": report("profile", "plain.kiln"), "b": report("profile", *words[2:])}
    assert both["speedup"] == alone["a"]["seconds"] / alone["b"]["seconds"]
    assert [row["name"] for row in both["nodes"]] == [n.name for n in onnx.load(DEMO).graph.node]
    for side, profile in alone.items():
        assert both[side] == profile | {"program": both[side]["program"]}
        for key in ("cycles", "seconds", "energy_joules", "dram_bytes", "macs"):
            assert sum(row[side][key] for row in both["nodes"]) == pytest.approx(profile[key])
            assert [float(row[f"{key}_{side}"]) for row in rows] == [
                row[side][key] for row in both["nodes"]
            ]
    assert re.search(r"fused .* /2/Relu, which B fuses into /0/Conv", succeed("profile", *words))
    assert keys_of(both) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/commands.md").read_text()))


def test_one_model_on_two_targets_and_two_models_on_one():
    both = report("profile", "--compare", DEMO, *BATCH, "-t", "wafer", "-t", "simt")
    assert (both["a"]["target"], both["b"]["target"]) == ("wafer", "simt")
    save("m (float[batch,4] x) => (y) { [only] y = Relu(x) }")
    last = report("profile", "--compare", DEMO, MODEL, *BATCH, *TARGET)["nodes"][-1]
    assert (last["name"], last["a"], last["b"]["fate"]) == ("only", None, "computed")
    assert table("--compare", DEMO, MODEL, *BATCH, *TARGET)[-1]["cycles_a"] == ""


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("--compare demo.kiln", "two programs"),
        ("--compare demo.kiln demo.kiln demo.kiln", "two programs"),
        ("--compare demo.kiln demo.kiln --html a.html", "for one program"),
        ("--compare demo.kiln demo.kiln -t simt", "already compiled"),
        ("demo.kiln --trace ./demo.kiln", "would overwrite"),
        ("demo.kiln --html other.onnx", "is a program or a model"),
        ("demo.kiln --html a --trace ./a", "the same file"),
        ("--gemm 8x8x8 -t simt --dot demo.kiln", "is a program or a model"),
        ("--gemm 8x8x8 -t chip.xml --trace chip.xml", "would overwrite"),
    ],
)
def test_bad_usage(words, part, program):
    Path("chip.xml").write_text(succeed("targets", "systolic"))
    assert part in refusal("profile", *words.split(), status=2)


def test_a_file_that_cannot_be_written(program):
    assert "absent/a" in refusal("profile", program, "--trace", "absent/a")
    assert "absent/a" in refusal("profile", program, "--html", "absent/a")
