"""The IR for reading: dumps and their index, pictures, and resuming from a dump."""

import json
import re
import shutil
import subprocess
from collections import Counter
from itertools import pairwise
from pathlib import Path

import onnx
import pytest

from command import (
    DEMO,
    FAMILIES,
    IMAGES,
    ROOT,
    TARGET,
    attempt,
    refusal,
    report,
    succeed,
)
from manual import check_excerpts

BATCH = ["--dim", "batch=1"]
COMPILE = ["compile", DEMO, *TARGET, *BATCH]
INT8 = ["--precision", "int8", "--calibrate", IMAGES]

CONTROL = """graph "main" {
  %x : f32[64] = input "x"
  %go : bool[] = input "go"
  %loop : bool[] = loop %go limit=[20] from "Loop"
  %old : f32[64] = carried %loop, %x
  %new : f32[64] = sqrt %old from "Sqrt"
  %top : f32[1] = reduce %new op=max axes=[0] from "Max"
  %peak : f32[] = reshape %top
  %bound : f32[] = constant [1.5]
  %more : bool[] = lt %bound, %peak from "Less"
  %done : bool[] = end %loop, %more, %old, %new
  %last : f32[64] = result %done index=[0]
  %if : bool[] = if %go from "If"
  %a : f32[64] = exp %last from "Exp"
  %else : bool[] = else %if, %a
  %b : f32[64] = neg %last from "Neg"
  %end : bool[] = end %else, %b
  %y : f32[64] = result %end index=[0]
  output "y" = %y
}
"""


def control() -> Path:
    Path("control.kir").write_text(CONTROL)
    return Path("control.kir")


def dumps() -> list[Path]:
    return sorted(Path("ir").glob("*.kir"))


def index() -> dict[str, str]:
    """What is said of each stage, on one line."""
    entries = re.split(r"^(\d\d-\S+)", Path("ir/index.txt").read_text(), flags=re.MULTILINE)
    return {
        name: " ".join(text.split())
        for name, text in zip(entries[1::2], entries[2::2], strict=True)
    }


def plain(text: str) -> str:
    """Without the list of the model's nodes, and the places of constants."""
    text = re.sub(r'"[^"]*" at \d+ hash', "hash", text.partition("\nmodel {")[0])
    return " ".join(text.split())


def ops(dump: Path) -> Counter[str]:
    return Counter(re.findall(r"^  %\d+ +: \S+ +=\s+(\w+)", dump.read_text(), flags=re.MULTILINE))


@pytest.mark.parametrize("options", [*(["-t", t] for t in FAMILIES), ["-t", "integer", *INT8]])
def test_the_index_agrees_with_the_dumps(options):
    succeed("compile", DEMO, *BATCH, *options, "--dump-ir", "ir")
    said, files = index(), dumps()
    assert list(said) == [dump.name for dump in files]
    for before, after in pairwise(files):
        entry = said[after.name]
        assert (entry == "unchanged") == (plain(before.read_text()) == plain(after.read_text()))
        if after.stem.endswith("-tile"):
            assert f"kernels {after.read_text().count('  kernel ')} " in entry
            break
        told = Counter()
        for line in re.findall(r"ops \d+ -> \d+: ((?:\w+ [+-]\d+,? ?)+)", entry):
            for op, change in re.findall(r"(\w+) ([+-]\d+)", line):
                told[op] += int(change)
        expected = ops(after)
        expected.subtract(ops(before))
        assert told == expected
    for before, after in pairwise(files[-5:]):
        assert (said[after.name] == "unchanged") == (before.read_text() == after.read_text())
    first = Path("ir/index.txt").read_bytes()
    succeed("compile", DEMO, *BATCH, *options, "--dump-ir", "ir")
    assert Path("ir/index.txt").read_bytes() == first


def test_the_index_tells_of_changes_that_keep_the_counts():
    succeed("compile", DEMO, *BATCH, "-t", "wafer", "--dump-ir", "ir")
    assert "copies of buffers" in index()["25-schedule.kir"]
    shutil.move("ir", "first")
    planned = Path("first/27-overlap.kir")
    planned.write_text(re.sub(r"(tensor @2 .* at) 0 ", r"\1 64 ", planned.read_text()))
    succeed("compile", planned, "-t", "wafer", "--dump-ir", "ir")
    assert index()["03-plan-memory.kir"] == "changed addresses"


def test_the_index_names_the_pass_that_failed():
    message = refusal(*COMPILE, "--precision", "int8", "--dump-ir", "ir")
    *_, (name, entry) = index().items()
    assert name == "10-quantize" and dumps()[-1].name == "09-prune.kir"
    assert entry.startswith("failed ") and message.endswith(entry.removeprefix("failed "))


def test_another_index_is_not_overwritten():
    Path("ir").mkdir()
    Path("ir/index.txt").write_text("my list\n")
    assert "not an index of dumps" in refusal(*COMPILE, "--dump-ir", "ir")
    assert {path.name: path.read_text() for path in Path("ir").iterdir()} == {
        "index.txt": "my list\n"
    }


def test_chosen_dumps_keep_their_numbers():
    succeed(*COMPILE, "--dump-ir", "ir")
    whole = {dump.name: plain(dump.read_text()) for dump in dumps()}
    done = attempt(*COMPILE, "--dump-ir=ir", "--dump-after=simplify,import", "--dump-after=tile")
    names = ["00-import.kir", "03-simplify.kir", "07-simplify.kir", "23-tile.kir"]
    assert {d.name: plain(d.read_text()) for d in dumps()} == {n: whole[n] for n in names}
    assert len(index()) == len(whole) and done.stderr == ""
    succeed("verify", dumps()[-1], *TARGET)


@pytest.mark.parametrize("stage", ["import", "fuse", "overlap"])
def test_a_dump_on_standard_error_can_be_profiled(stage):
    done = attempt(
        "profile", DEMO, *TARGET, *BATCH, "--group-size=7", "--dump-after", stage, "--json"
    )
    assert re.match(rf"// \d\d-{stage}\n", done.stderr)
    assert "constant absent" in done.stderr and "// kiln: note: --group-size" in done.stderr
    Path("saved.kir").write_text(done.stderr)
    assert report("profile", "saved.kir", *TARGET)["cycles"] == json.loads(done.stdout)["cycles"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dump-after", "fuze"], "did you mean fuse"),
        (["--dump-after", "schedule", "-O1"], "needs -O2"),
        (["--dump-after", "fuse", "--disable", "fuse"], "is disabled"),
        (["--dump-after", ","], "needs the name of a pass"),
        (["--dot", "a.kiln", "-o", "a.kiln"], "both name"),
    ],
)
def test_what_cannot_be_dumped_is_refused_before_the_model_is_read(options, cause):
    assert cause in refusal("compile", "missing.onnx", *TARGET, *options, status=2)


def test_tile_ir_leaves_no_dump_of_a_graph_pass():
    succeed(*COMPILE, "--dump-ir", "ir", "--dump-after", "tile")
    assert "already tiled" in refusal("compile", *dumps(), *TARGET, "--dump-after", "fuse")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("demo", [*TARGET, *INT8]),
        ("demo", [*TARGET, "-O1", "--disable", "layout"]),
        ("demo", ["-t", "simt", "--precision", "bf16", "--disable", "tile-search"]),
        ("demo", ["-t", "wafer", "--precision", "w4", "--arrange", "in-turns"]),
        *(("control", ["-t", family]) for family in FAMILIES),
    ],
)
def test_opt_goes_on_from_every_dump_to_the_last(model, options):
    source = [DEMO, *BATCH] if model == "demo" else [control()]
    succeed("compile", *source, *options, "--dump-ir", "ir")
    files, said = dumps(), index()
    for place, dump in enumerate(files):
        if said[dump.name] != "unchanged":
            done = report("opt", dump, *options, "--passes", "..", "-o", "last.kir")
            assert done["passes"] == [later.stem[3:] for later in files[place + 1 :]]
            assert plain(Path("last.kir").read_text()) == plain(files[-1].read_text())


def test_fixed_point_finds_its_ranges_again():
    options = ["-t", "integer", *INT8]
    Path("soft.kir").write_text("""graph "main" {
      %x : f32[8,1,28,28] = input "image"
      %p : f32[8,1,28,28] = matmul %x, %x
      %c : f32[] = constant [1e-05]
      %z : f32[8,1,28,28] = norm %p, %c axes=[3] centred=[1]
      output "z" = %z
    }""")
    succeed("compile", "soft.kir", *options, "--dump-ir", "ir")
    assert "needs the ranges" in refusal(
        "opt", "ir/10-quantize.kir", "--target=integer", "--passes=.."
    )
    for dump in ["ir/10-quantize.kir", "ir/12-fixed-point.kir"]:
        assert "tiles {" in succeed("opt", dump, *options, "--passes", "..")
        succeed("compile", dump, *options)


def test_stretches_of_the_pipeline():
    def passes(text, *options):
        return report("opt", control(), "--passes", text, *options)["passes"]

    assert passes("..simplify") == ["narrow", "keep-weights", "simplify"]
    assert passes("layout..pools") == ["layout", "simplify", "pools"]
    assert passes("layout,simplify..pools") == ["layout", "simplify", "pools"]
    assert passes("decompose,..fuse", "-O1") == ["decompose", "muladd", "fuse"]
    assert passes("fuse", "-O0") == ["fuse"]
    for text, cause in [("fuse..layout", "backwards"), ("..fuze", "mean fuse"), ("x..", "no pass")]:
        assert cause in refusal("opt", control(), "--passes", text, status=2)
    assert "needs a target" in refusal("opt", control(), "--passes", "..")
    assert "needs a target" in refusal("opt", control(), "--tile", "Exp=m=1", status=2)


needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="the package graphviz is missing")


def drawn(path="a.dot"):
    """The lines that Graphviz draws: of nodes, clusters with their nodes, and edges' ends."""
    done = subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True)
    assert done.stderr == b""
    layout = json.loads(done.stdout)
    objects = layout["objects"]
    lines = [[step["text"] for step in o["_ldraw_"] if step["op"] == "T"] for o in objects]
    count = layout["_subgraph_cnt"]
    clusters = [(lines[c][0], [lines[n] for n in objects[c]["nodes"]]) for c in range(count)]
    return lines[count:], clusters, [(lines[e["tail"]], lines[e["head"]]) for e in layout["edges"]]


def op_names(nodes):
    return [lines[0].partition(" = ")[2] for lines in nodes]


@needs_dot
@pytest.mark.parametrize("family", FAMILIES)
def test_the_picture_has_a_cluster_for_each_kernel(family):
    profile = report("profile", DEMO, "-t", family, *BATCH, "--dot", "a.dot")
    nodes, clusters, edges = drawn()
    names = {re.sub(r" \(\w+\)$", "", kernel["name"]) for kernel in profile["kernels"]}
    assert sorted(name for name, _ in clusters) == sorted(names)
    members = dict(clusters)["/4/Conv"]
    assert op_names(members)[1:] == ["matmul", "add", "max"]
    assert members[-1][1:] == ["f32[1,14,14,32]", "with constant 0", "from /6/Relu"]
    assert len(edges) == len(nodes) - 1


@needs_dot
def test_regions_are_clusters():
    succeed("opt", control(), "--dot", "a.dot")
    _, clusters, edges = drawn()
    assert {name: op_names(nodes) for name, nodes in clusters} == {
        "each turn, at most 20": ["carried", "sqrt", "reduce max", "reshape", "lt"],
        "then": ["exp"],
        "else": ["neg"],
    }
    assert ["result", "neg"] in map(op_names, edges)
    succeed("opt", control(), *TARGET, "--passes", "..", "--dot", "a.dot")
    kernels = {name: {lines[0] for lines in nodes} for name, nodes in drawn()[1]}
    assert "kernel Sqrt" in kernels["repeat Loop, at most 20"] and len(kernels) == 3


@needs_dot
def test_tile_ir_is_drawn_as_kernels_and_tensors():
    succeed(*COMPILE, "--dump-ir", "ir", "--dump-after", "tile")
    succeed("compile", *dumps(), *TARGET, "--dot", "a.dot")
    following = {tail[0]: head[0] for tail, head in drawn()[2]}
    chain = ["@0 input image"]
    while chain[-1] in following:
        chain.append(following[chain[-1]])
    heavy = [n.name for n in onnx.load(DEMO).graph.node if n.op_type in ("Conv", "MaxPool", "Gemm")]
    assert chain[1::2] == [f"kernel {name}" for name in heavy] and chain[-1] == "@1 output logits"


@needs_dot
@pytest.mark.parametrize("passes", ["fuse", ".."])
@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (r"\"]; x -> y [\"", '"]; x -> y ["'),
        (r"\\N\\G\\l\\", r"\\N\\G\\l\\"),
        ("<b>&amp;&#65;</b>{a|b}", "<b>&amp;&#65;</b>{a|b}"),
        (r"a\x0a\x1b[0m\xff\xc3\xa9", r"a\x0a\x1b[0m\xff" + "é"),
        ("é" * 20000, "é" * 8 + "..." + "é" * 22),
    ],
    ids=["quotes", "escapes", "markup", "bytes", "long"],
)
def test_names_stay_text(written, shown, passes):
    Path("a.kir").write_text(f"""graph "{written}" {{
      %x : f32[4] = input "{written}"
      %e : f32[4] = exp %x from "{written}"
      %y : f32[4] = neg %e from "{written}"
      output "{written}" = %y
    }}""")
    succeed("opt", "a.kir", *TARGET, "--passes", passes, "--dot", "a.dot")
    nodes, clusters, _ = drawn()
    assert [name for name, _ in clusters] == [shown] * (passes == "fuse")
    assert len(nodes) == (4 if passes == "fuse" else 3)
    assert all(any(line.endswith(f" {shown}") for line in lines) for lines in nodes)


def test_a_picture_overwrites_no_input():
    shutil.copy(DEMO, "model.onnx")
    succeed("compile", "model.onnx", *TARGET, *BATCH, "--dump-ir", "ir", "--dump-after", "fuse")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for words in [
        ["compile", "model.onnx", *TARGET, *BATCH, "--dot", "./model.onnx"],
        ["opt", "ir/22-fuse.kir", "--dot", "ir/22-fuse.kir"],
        ["opt", "ir/22-fuse.kir", "--dot", "ir/constants.bin"],
        ["profile", "ir/22-fuse.kir", *TARGET, "--dot", "ir/constants.bin"],
    ]:
        assert "would overwrite" in refusal(*words, status=2)
    assert "nowhere/a.dot" in refusal(*COMPILE, "--dot", "nowhere/a.dot")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_the_worked_example_shows_what_its_commands_print():
    page = (ROOT / "docs/one-convolution.md").read_text()
    check_excerpts(page)
    idle = re.findall(r"`([a-z][a-z-]+)`", page.partition("| Passes |")[2].partition("\n\n")[0])
    told = re.findall(r"-([a-z-]+)\.kir +unchanged", Path("out/conv/index.txt").read_text())
    assert sorted(idle) == sorted(told)
