"""Collectives and graphs for several chips, against NumPy."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from command import FAMILIES, KILN, ROOT, attempt, refusal, report, succeed
from mpi import mpirun, needs_mpi
from networks import NETWORKS, save

EXAMPLE = ROOT / "examples/ir/tensor-parallel.kir"
# Each takes and gives a row for each chip.
EXPECTED = {
    "all-reduce": lambda x: np.tile(x.sum(0), (len(x), 1)),
    "all-gather": lambda x: np.tile(x.ravel(), (len(x), 1)),
    "reduce-scatter": lambda x: x.sum(0).reshape(len(x), -1),
    "all-to-all": lambda x: x.reshape(len(x), len(x), -1).swapaxes(0, 1).reshape(len(x), -1),
}


def settings(*words: str) -> list[str]:
    return [part for word in words for part in ("--set", word)]


def integers(*shape: int):
    """Their sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-20, 20, shape).astype(np.float32)


def run(x, *words):
    np.save("x.npy", x)
    succeed("run", *words, "-i", "x.npy", "-o", "out", "--check")
    return np.load("out/output_0.npy")


def collective(name: str, size: int | str, chips: int, target: str) -> list[str]:
    return ["--collective", name, "--bytes", str(size), "--chips", str(chips), "-t", target]


def run_graph(x, chips: int, lines: str, *words):
    """Every chip has a row of x, and gives one of y."""
    Path("graph.kir").write_text(
        f'graph "main" chips={chips} {{\n%x : f32[1,{x.shape[1]}] = input "x"\n{lines}\n'
        f'output "y" = %y\nshared input "x" split=[1,{chips}]\n'
        f'shared output "y" split=[1,{chips}]\n}}'
    )
    return run(x, "graph.kir", *words)


@pytest.mark.parametrize(
    ("algorithm", "chips", "system"),
    [
        ("auto", 2, []),
        ("direct", 11, []),
        ("ring", 5, ["links.topology=ring"]),
        ("ring", 12, ["links.topology=torus-2d", "links.chips=12"]),
        ("per-axis", 6, ["links.chips=2"]),
        ("halving-doubling", 8, []),
    ],
)
@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_collective_gives_what_numpy_does(family, name, algorithm, chips, system):
    count = 5 * chips + (name == "all-reduce")
    x = integers(chips, count // chips if name == "all-gather" else count)
    words = collective(f"{name}:{algorithm}", 4 * count, chips, family)
    y = run(x.ravel(), *words, *settings(*system))
    np.testing.assert_array_equal(y.reshape(chips, -1), EXPECTED[name](x))


@pytest.mark.parametrize("target", ["systolic", "simt", "tpu-v4"])
def test_chunks_are_added_as_they_arrive(target):
    slow = [
        "links.gap=0s",
        "links.topology=switch",
        "links.bandwidth=1GB/s",
        "dram.bandwidth=4GB/s",
    ]
    words = [*collective("all-reduce:direct", 12000, 3, target), *settings(*slow)]
    x = integers(3, 3000)
    np.testing.assert_array_equal(run(x.ravel(), *words)[-3000:], x.sum(0))
    assert " chunks" in attempt("profile", *words).stderr
    assert report("profile", *words)["cycles"] < report("profile", *words, "-O1")["cycles"]


@pytest.mark.parametrize("family", FAMILIES)
def test_narrow_floats_are_rounded_once_and_alike_on_every_chip(family):
    x = (integers(4, 64) * 13).astype(ml_dtypes.bfloat16)
    words = [*collective("all-reduce", 128, 4, family), "--precision", "bf16"]
    y = run(x.ravel(), *words).view(ml_dtypes.bfloat16).reshape(4, 64)
    wanted = x.astype(np.float32).sum(0).astype(ml_dtypes.bfloat16)
    assert y.tobytes() == np.tile(wanted, 4).tobytes()


@pytest.mark.parametrize(
    ("target", "size", "chips", "choice"),
    [
        ("h100", "4KiB", 8, "one-shot"),
        ("h100", "8MiB", 8, "direct"),
        ("h100", "8MiB", 32, "within nodes and then between them"),
        ("tpu-v5e", "16MiB", 256, "ring 16x16"),
    ],
)
def test_the_algorithm_follows_the_topology_and_the_size(target, size, chips, choice):
    assert choice in attempt("profile", *collective("all-reduce", size, chips, target)).stderr


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("family", FAMILIES)
def test_split_weights_and_rows_give_the_whole_product(family, level):
    x = integers(6, 2)
    up = np.array([1, 2, -3, 4, 5, -6, 7, 8]).reshape(4, 2)
    down = np.array([2, 0, 1, -1, 0, 3, -2, 1]).reshape(4, 2)
    wanted = np.maximum(x @ up.T, 0) @ down
    options = ["-t", family, level]
    succeed("compile", EXAMPLE, *options, "-o", "a.kiln", "--dump-ir", "ir")
    np.testing.assert_array_equal(run(x, "a.kiln", "--repeat", "2", "--threads", "2"), wanted)
    np.testing.assert_array_equal(run(x, max(Path("ir").glob("*.kir")), *options), wanted)
    succeed("disasm", "a.kiln", "-o", "a.kasm")
    succeed("asm", "a.kasm", "-o", "b.kiln")
    assert Path("a.kiln").read_bytes() == Path("b.kiln").read_bytes()
    profile = report("profile", "a.kiln")
    assert profile["system"]["macs"] == 4 * profile["macs"] == 2 * 6 * 2 * 4


@pytest.mark.parametrize("family", FAMILIES)
def test_groups_are_strided_and_results_feed_later_kernels(family):
    x = integers(12, 8)
    lines = """%a : f32[1,8] = all_reduce %x group=[2,3]
               %b : f32[1,8] = shift %a group=[1,2] hop=[1]
               %c : f32[2,8] = all_gather %x group=[6,2]
               %r : f32[16] = reshape %c
               %d : f32[4] = part %r group=[3,4]
               %e : f32[1,4] = reshape %d
               %f : f32[1,8] = sub %b, %x
               %y : f32[1,12] = concat %f, %e axis=[1]"""
    sums = np.repeat(x.reshape(2, 3, 2, 8).sum(1, keepdims=True), 3, 1)
    parts = [x[[c % 6, c % 6 + 6]].reshape(4, 4)[c // 3] for c in range(12)]
    wanted = np.hstack([sums[:, :, ::-1].reshape(12, 8) - x, parts])
    np.testing.assert_array_equal(run_graph(x, 12, lines, "-t", family), wanted)


@pytest.mark.parametrize("family", FAMILIES)
def test_chips_run_different_code_in_a_loop_that_passes_values_on(family):
    x = integers(4, 8)
    lines = """%yes : bool[] = constant [true]
               %all : bool[4] = constant [true, false, false, false]
               %one : bool[1] = shard %all group=[1,4]
               %first : bool[] = reshape %one
               %l : bool[] = loop %yes limit=[3]
               %c : f32[1,8] = carried %l, %x
               %i : bool[] = if %first
               %a : f32[1,8] = neg %c
               %e : bool[] = else %i, %a
               %b : f32[1,8] = add %c, %x
               %j : bool[] = end %e, %b
               %r : f32[1,8] = result %j index=[0]
               %s : f32[1,8] = shift %r group=[1,4] hop=[1]
               %n : f32[1,8] = add %s, %c
               %k : bool[] = end %l, %yes, %c, %n
               %y : f32[1,8] = result %k index=[0]"""
    wanted = x
    for _ in range(3):
        wanted = wanted + np.roll(np.vstack([-wanted[:1], wanted[1:] + x[1:]]), 1, 0)
    y = run_graph(x, 4, lines, "-t", family, "--dump-ir", "ir")
    np.testing.assert_array_equal(y, wanted)
    profile = report("profile", max(Path("ir").glob("*.kir")), "-t", family)
    assert (profile["system"]["kinds"], profile["system"]["messages"]) == (2, 12)
    assert not any("branch" in line for line in profile["assumptions"])


@pytest.mark.parametrize("family", FAMILIES)
def test_lengths_and_each_chips_state_go_through_collectives(family):
    Path("graph.kir").write_text("""graph "main" chips=2 {
        length l0 "n" from 1 to 8
        %x : f32[1,8] = input "x"
        %s : f32[1,8] = input "s"
        %m : f32[1,8] = mask %x op=add axis=[1] length=[0]
        %p : f32[1,8] = shift %s group=[1,2] hop=[1]
        %t : f32[1,8] = add %s, %m
        %u : f32[1,8] = all_reduce %t group=[1,2]
        %y : f32[1,8] = sub %u, %p
        output "y" = %y
        output "t" = %t
        port input "x" axis 1 l0
        port input "s" state 0
        port output "y" axis 1 l0
        port output "t" state 0
        shared input "x" split=[1,2]
        shared input "s" split=[1,2]
        shared output "y" split=[1,2] }""")
    x, words = integers(2, 5), ["graph.kir", "-t", family]
    y = run(x, *words, "--repeat", "2")  # which starts each time from a new state
    np.testing.assert_array_equal(y, EXPECTED["all-reduce"](x))
    run(x, *words, "--state-out", "s.npz")
    np.testing.assert_array_equal(np.load("s.npz")["s"][:, :5], x)


@pytest.mark.parametrize(("algorithm", "chips"), [(0, 2), (1, 3), (2, 11), (4, 5), (5, 4)])
@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("family", ["systolic", "simt"])
def test_messages_end_at_a_run_time_length(family, name, algorithm, chips):
    first, last = {"all-gather": (1, chips), "reduce-scatter": (chips, 1)}.get(name, (chips, chips))
    op = name.replace("-", "_")
    Path("graph.kir").write_text(f"""graph "main" chips={chips} {{
        length l0 "n" from 0 to 8
        %x : f32[{first},8,100] = input "x"
        %y : f32[{last},8,100] = {op} %x group=[1,{chips}] algorithm=[{algorithm}]
        output "y" = %y
        port input "x" axis 1 l0
        port output "y" axis 1 l0
        shared input "x" split=[1,{chips}]
        shared output "y" split=[1,{chips}] }}""")
    succeed("compile", "graph.kir", "-t", family, "-o", "graph.kiln")
    for length in (0, 3):
        x = integers(chips * first, length, 100)
        y = run(x, "graph.kiln")
        assert y.shape == (chips * last, length, 100)
    np.testing.assert_array_equal(y.reshape(chips, -1), EXPECTED[name](x.reshape(chips, -1)))
    short, long = (report("profile", "graph.kiln", "--length", f"n={n}")["system"] for n in (2, 8))
    assert long["sent_bytes"] == 4 * short["sent_bytes"] > 0


def spread_out(text: str, every: int) -> str:
    """The same graph on two chips, which swap some of its values and shard doubled weights."""
    lines = text.replace(" {", " chips=2 {", 1).splitlines()
    for index, line in enumerate(lines):
        found = re.match(r" *%(\d+) *: f32\[(\d+)(\S*) *= *(\w+)", line)
        if not found or (found[4] != "constant" and index % every):
            continue
        name, first, rest, op = found.groups()
        own, twice = f"%{name} : f32[{first}{rest}", f"%b{name} : f32[{2 * int(first)}{rest}"
        if op == "constant":
            added = f"{twice} = concat %a{name}, %a{name} axis=[0]\n{own} = shard %b{name}"
        else:
            added = f"{twice} = all_gather %a{name} group=[1,2]\n{own} = part %b{name}"
        lines[index] = f"{line.replace('%', '%a', 1)}\n{added} group=[1,2]"
    return "\n".join(lines)


@pytest.mark.release_only
@pytest.mark.parametrize("network", ["resnet", "bert"])
@pytest.mark.parametrize("target", [*FAMILIES, "tpu-v4"])
def test_a_network_keeps_its_values_with_collectives_anywhere(target, network):
    save(NETWORKS[network]())
    options = ["-t", target, "-i", "inputs.npz"]
    succeed("run", "model.onnx", *options, "-o", "one", "--dump-ir", "ir")
    Path("ir/two.kir").write_text(spread_out(min(Path("ir").glob("*.kir")).read_text(), 7))
    succeed("run", "ir/two.kir", *options, "-o", "two", "--check")
    wanted = np.load("one/output_0.npy")
    np.testing.assert_allclose(np.load("two/output_0.npy"), wanted, atol=1e-4 * abs(wanted).max())
    assert report("profile", "ir/two.kir", "-t", target)["system"]["messages"] > 0


@pytest.mark.parametrize(
    ("words", "part"),
    [
        ("--collective all-reduce --bytes 64xyz --chips 2", "expected a size"),
        ("--collective all-sum --bytes 64 --chips 2", "expected all-reduce"),
        ("--collective all-reduce:tree --bytes 64 --chips 2", "halving-doubling"),
        ("--collective all-reduce --chips 2", "go together"),
        ("--collective all-reduce --bytes 64 --chips 1", "2 to 16"),
        ("--collective all-reduce --bytes lots --chips 2", "such as 4096"),
        ("--collective all-reduce --bytes 0 --chips 2", "such as 4096"),
        ("--collective all-gather --bytes 64 --chips 3", "multiple of 12"),
        ("--collective all-reduce --bytes 64 --chips 2 m.onnx", "stands for a model"),
    ],
)
def test_bad_usage_is_refused(words, part):
    assert part in refusal("profile", *words.split(), "-t", "simt", status=2)


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("%q group=[1,2]", "%q group=[1,3]", "product divides"),
        (" chips=4", "", "several chips"),
        ("shard %up", "shard %x", "needs a constant"),
        ("all_reduce %q", "reduce_scatter %q", "first axis"),
        ('"x" split=[2,2]', '"x" split=[2,4]', "product divides"),
        (
            "all_reduce %q group=[1,2]",
            "exchange %q group=[1,2] pitches=[0,0] moves=[0,1,7,0,0,0,0]",
            "outside its tensors",
        ),
    ],
)
def test_a_bad_graph_is_refused(old, new, part):
    Path("bad.kir").write_text(EXAMPLE.read_text().replace(old, new))
    assert part in refusal("compile", "bad.kir", "-t", "simt")


def test_what_needs_one_chip_says_so():
    assert "the interpreter has one chip" in refusal("verify", EXAMPLE, "-t", "simt")
    np.save("x.npy", integers(3, 2))
    assert "2 chips can share" in refusal("run", EXAMPLE, "-t", "simt", "-i", "x.npy")


@needs_mpi
@pytest.mark.release_only
@pytest.mark.parametrize(("family", "processes"), [("systolic", 2), ("simt", 3), ("wafer", 6)])
def test_processes_give_the_bits_of_one(family, processes):
    words = collective("all-reduce:ring", 4000, 6, family)
    alone = run(np.random.default_rng(0).normal(size=6000).astype(np.float32), *words)
    done = mpirun(processes, KILN, "run", *words, "-i", "x.npy", "-o", "spread", "--check")
    assert (done.returncode, done.stdout.count("host time")) == (0, 1), done.stderr
    assert np.load("spread/output_0.npy").tobytes() == alone.tobytes()


@needs_mpi
@pytest.mark.release_only
def test_a_process_that_fails_ends_the_job():
    succeed("compile", EXAMPLE, "-t", "simt", "-o", "a.kiln")
    words = [KILN, "run", "a.kiln", "--random-inputs"]
    done = mpirun(1, *words, ":", "-n", "1", KILN, "run", "absent.kiln")
    assert done.returncode and "absent.kiln" in done.stderr
    assert "3 processes cannot share 4 chips" in mpirun(3, *words).stderr
