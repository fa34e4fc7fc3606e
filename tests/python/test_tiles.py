"""`--tile` and `--explain`."""

import re
from pathlib import Path

import pytest

from command import DEMO, FAMILIES, ROOT, TARGET, Word, keys_of, refusal, report, succeed
from graphs import assert_close, onnx_runtime
from networks import Builder, resnet
from texts import MODEL, run, save

WITH_PINS = ["systolic", "simt"]


def layer(m=300, k=200, n=260, name="dense"):
    b = Builder()
    x = b.op("MatMul", b.input("x", b.normal(m, k)), b.normal(k, n), name=name)
    network = b.finish(b.op("Relu", x, name="relu"))
    save(network.model)
    return network


def explained(*options: Word, family="systolic"):
    return report("compile", MODEL, "-t", family, "--explain", *options)["explanation"]["kernels"]


def fields(tile: str):
    return dict(field.split("=") for field in tile.split(","))


def cycles(*options: Word, family="systolic"):
    return report("profile", MODEL, "-t", family, *options)["cycles"]


@pytest.mark.parametrize("family", WITH_PINS)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    "tile",
    [
        "m=64,n=32,k=48,order=mn,unit=matrix,depth=2",
        "m=32,n=64,k=16,order=nm,unit=swapped,depth=3",
        "m=8,n=32,unit=vector,depth=1",
        "k=24",
    ],
)
def test_a_pin_is_kept_and_computes_the_same(tile, level, family):
    network = layer()
    options = [level, "--tile", f"dense={tile}"]
    kernel = explained(*options, family=family)[0]
    assert kernel["pinned"] and fields(tile).items() <= fields(kernel["chosen"]["tile"]).items()
    results = run(network.inputs, *options, family=family)
    assert_close(results, onnx_runtime(network.model, network.inputs))


def test_a_pin_sets_the_loops_and_the_copies():
    layer()
    pin = "relu=m=128,n=96,k=64,order=nm,depth=3"
    succeed("compile", MODEL, *TARGET, "--tile", pin, "--dump-ir", "ir")
    text = next(Path("ir").glob("*-tile.kir")).read_text()
    assert re.findall(r"to=(\d+) step=(\d+)", text) == [
        ("260", "96"),
        ("300", "128"),
        ("200", "64"),
    ]
    assert set(re.findall(r"copies=(\d)", text)) == {"3"}


@pytest.mark.parametrize("family", WITH_PINS)
def test_every_explained_tile_has_the_cycles_that_it_gets_when_pinned(family):
    layer()
    (kernel,) = explained(family=family)
    assert kernel["nodes"] == ["dense", "relu"] and kernel["axes"] == "m=300,n=260,k=200"
    assert kernel["chosen"]["cycles"] == cycles(family=family)
    assert len(kernel["runners_up"]) == 3
    for other in kernel["runners_up"]:
        assert other["cycles"] == cycles("--tile", f"dense={other['tile']}", family=family)
        assert other["cycles"] >= kernel["chosen"]["cycles"]


@pytest.mark.parametrize("family", FAMILIES)
def test_explaining_changes_nothing_and_is_in_the_manual(family):
    save(resnet().model)
    succeed("compile", MODEL, "-t", family, "-o", "plain.kiln")
    whole = report("compile", MODEL, "-t", family, "--explain", "-o", "explained.kiln")
    assert Path("plain.kiln").read_bytes() == Path("explained.kiln").read_bytes()
    assert keys_of(whole) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/commands.md").read_text()))
    text = succeed("compile", MODEL, "-t", family, "--explain")
    for kernel in whole["explanation"]["kernels"]:
        assert f"kernel {kernel['name']}\n" in text and kernel["chosen"]["tile"] in text


def test_each_cut_has_its_reason():
    b = Builder()
    x = b.op("Exp", b.input("x", b.normal(1, 4, 9, 9)), name="padded")
    x = b.op("Conv", x, b.normal(4, 4, 3, 3), pads=[1] * 4, name="product")
    x = b.op("ReduceSum", x, [3], keepdims=0, name="shared")
    save(b.finish(b.op("Sin", x), b.op("Cos", x)).model)
    reasons = {cut["node"]: cut["reason"] for k in explained() for cut in k["not_fused"]}
    assert reasons.keys() == {"padded", "product", "shared"}
    assert "windows or padding" in reasons["padded"]
    assert "already serve" in reasons["product"]
    assert "another kernel needs it" in reasons["shared"]
    unfused = [cut["reason"] for k in explained("--disable", "fuse") for cut in k["not_fused"]]
    assert set(unfused) == {"fusion is switched off"}


@pytest.mark.parametrize("family", WITH_PINS)
def test_a_pin_that_does_not_fit_is_refused_with_one_that_does(family):
    layer(2048, 2048, 2048)
    options = ["-t", family, "--set", "scratchpad.size=128KiB"]
    message = refusal("compile", MODEL, *options, "--tile", "dense=m=2048,n=2048,k=2048")
    assert 'node "dense"' in message and "does not fit" in message
    succeed("compile", MODEL, *options, "--tile", "dense=" + message.split()[-3])
    assert not Path("model.kiln.tmp").exists()


@pytest.mark.parametrize(
    ("pins", "status", "part"),
    [
        (["dens=m=8"], 1, 'no kernel has such a node; did you mean "dense"?'),
        (["dense=m=8", "relu=n=8"], 1, "for the same kernel"),
        (["dense=m=2x4"], 1, "m=300,n=260,k=200"),
        (["dense=b=2"], 1, "m=300,n=260,k=200"),
        (["dense=deal=m"], 1, "several systolic cores"),
        (["dense"], 2, "as in --tile conv1=m=256"),
        (["dense=128x128"], 2, "as in --tile conv1=m=256"),
        (["dense=q=1"], 2, "these are: b, m, n, k, order"),
        (["dense=m=0"], 2, "above 0"),
        (["dense=m=99999999999999999999"], 2, "above 0"),
        (["dense=m=8,m=8"], 2, "twice"),
        (["dense=m=8;n=8"], 2, "a comma"),
        (["dense=m=8,n"], 2, "lacks its ="),
        (["dense=depth=9"], 2, "from 1 to 8"),
        (["dense=order=km"], 2, "these are: mn, nm"),
        (["dense=unit=tensor"], 2, "these are: matrix"),
    ],
)
def test_bad_pins(pins, status, part):
    layer()
    words = [word for pin in pins for word in ("--tile", pin)]
    assert part in refusal("compile", MODEL, *TARGET, *words, status=status)
    assert not Path("model.kiln").exists()


def test_what_takes_no_pin():
    layer()
    assert "wafer" in refusal("compile", MODEL, "-t", "wafer", "--tile", "dense=m=8")
    assert "unit=vector" in refusal("compile", MODEL, *TARGET, "-O0", "--tile", "relu=unit=matrix")
    succeed("compile", MODEL, *TARGET, "--dump-ir", "ir")
    tiled = next(Path("ir").glob("*-tile.kir"))
    assert "already tiled" in refusal("compile", tiled, *TARGET, "--tile", "dense=m=8")


@pytest.mark.parametrize("typed", ["M=64, N = 32,", " m=64 ,n=32\r\n", "m=064,n=32"])
@pytest.mark.parametrize("name", ["dense", "/layer.0/a=b, c:Mat Mul é"])
def test_a_pin_as_people_type_it(typed, name):
    layer(name=name)
    chosen = fields(explained("--tile", f"{name}={typed}")[0]["chosen"]["tile"])
    assert (chosen["m"], chosen["n"]) == ("64", "32")


def test_one_number_fills_a_class_from_its_innermost_axis():
    b = Builder()
    x = b.op("Conv", b.input("x", b.normal(1, 8, 20, 30)), b.normal(8, 8, 3, 3), name="conv")
    save(b.finish(x).model)
    for pin in "conv=m=112,k=24", "conv=m=4x28,k=1x3x8", "conv=m=4\u00d728,k=24":
        chosen = fields(explained("--tile", pin)[0]["chosen"]["tile"])
        assert (chosen["m"], chosen["k"]) == ("4x28", "1x3x8")
    assert "m=18x28" in refusal("compile", MODEL, *TARGET, "--tile", "conv=m=1x2x28")


def test_a_pin_is_for_every_band():
    b = Builder()
    x = b.input("x", b.normal(1, 8, 128, 128))
    for name, wide, out in [("first", 8, 32), ("second", 32, 32), ("third", 32, 8)]:
        x = b.op("Conv", x, b.normal(out, wide, 3, 3), pads=[1] * 4, name=name)
    save(b.finish(x).model)
    machine = ["--set", "scratchpad.size=2MiB", "--set", "dram.bandwidth=10GB/s"]
    bands = [k for k in explained(*machine, "--tile", "second=n=16") if k["name"] == "second"]
    assert len(bands) > 1 and all(fields(k["chosen"]["tile"])["n"] == "16" for k in bands)


def test_a_split_along_k_is_timed_as_it_runs():
    """The finish comes last, and finds the partial sums in the L2."""
    layer(m=32, k=16384, n=64)
    chosen = explained(family="simt")[0]["chosen"]
    assert "stretches" in chosen["tile"]
    assert chosen["cycles"] == cycles(family="simt")


@pytest.mark.parametrize("family", WITH_PINS)
@pytest.mark.parametrize(("count", "tile"), [(64, "2x28"), (20, "1x20"), (28, "1x28")])
def test_one_number_is_rounded_down_to_whole_rows(count, tile, family):
    b = Builder()
    x = b.input("x", b.normal(1, 32, 28, 28))
    save(b.finish(b.op("Conv", x, b.normal(32, 32, 3, 3), pads=[1] * 4, name="conv")).model)
    kernels = explained("--tile", f"conv=m={count}", "--disable", "pack", family=family)
    assert [fields(k["chosen"]["tile"])["m"] for k in kernels if k["pinned"]] == [tile]


@pytest.mark.parametrize("family", WITH_PINS)
def test_any_tile_of_a_node_with_unlike_kernels_can_be_pinned(family):
    b = Builder()
    x = b.input("x", b.normal(1, 10, 9, 11))
    x = b.op("ConvTranspose", x, b.normal(10, 3, 3, 3), strides=[2, 2], group=2, name="up")
    save(b.finish(x).model)
    phases = [k for k in explained(family=family) if "k=" in k["axes"]]
    assert len({fields(k["axes"])["k"].count("x") for k in phases}) > 1
    for phase in phases:
        pin = "k=" + fields(phase["chosen"]["tile"])["k"]
        kernels = explained("--tile", f"up={pin}", family=family)
        assert phase["axes"] in [k["axes"] for k in kernels if k["pinned"]]


def test_a_concats_pin_is_for_its_own_kernel():
    b = Builder()
    x = b.input("x", b.normal(1, 6, 9, 14))
    parts = [b.op("Conv", x, b.normal(n, 6, 3, 3), pads=[1] * 4) for n in (5, 7)]
    save(b.finish(b.op("Concat", *parts, axis=1, name="joined")).model)
    assert [k["name"] for k in explained("--tile", "joined=depth=1") if k["pinned"]] == ["joined"]


@pytest.mark.parametrize(
    ("pin", "part"),
    [("m=300,deal=m", "has no loop of that class to deal"), ("b=4", "a pin without b would fit")],
)
def test_a_refused_pin_has_its_true_cause(pin, part):
    layer()
    options = [*TARGET, "--set", "cores.count=4", "--tile", f"dense={pin}"]
    assert part in refusal("compile", MODEL, *options)


def test_a_tile_on_chip_is_not_cut_into_short_rows_for_a_few_cycles():
    b = Builder()
    x = b.op("Conv", b.input("x", b.normal(1, 8, 112, 112)), b.normal(64, 8, 1, 1))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, name="pool")
    save(b.finish(b.op("Conv", x, b.normal(8, 64, 1, 1))).model)
    (pool,) = (k for k in explained() if k["name"] == "pool")
    assert pool["stays_on_chip"] and int(fields(pool["chosen"]["tile"])["n"]) >= 16


@pytest.mark.parametrize(
    "words", [["systolic"], ["simt"], ["systolic", "--set", "cores.count=2"], ["tpu-v4"]]
)
def test_a_program_does_not_depend_on_the_threads_that_searched(words) -> None:
    for threads in "13":
        succeed(
            "compile", DEMO, "--dim", "batch=8", "-t", *words, "--threads", threads, "-o", threads
        )
    assert Path("1").read_bytes() == Path("3").read_bytes()
